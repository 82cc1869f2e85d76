"""Finding the loops whose iterations can run in any order, so that threads can share them.

Such a loop carries nothing but counters, and each iteration has its own part of every array that
is written. So the result does not depend on how the iterations are dealt out.
"""

from __future__ import annotations

import collections
import functools
from collections.abc import Mapping
from typing import NamedTuple

from autolist.backends.codegen.scalar import induction, intervals
from autolist.backends.codegen.scalar.code import (
    Allocation,
    Code,
    Sharing,
    Statement,
    Value,
    While,
    bare,
    inside,
    made_in,
    memory_of,
    operands,
    stored_to,
    walk,
)

#: A loop of fewer operations is over before a thread has started.
_LEAST_WORK = 2**20
#: A guess at the iterations of a `while`. It may be generous, as the kernel looks at the clock.
_TRIPS = 1024
#: The most bytes of temporaries for all threads together.
_MOST_PRIVATE = 2**22


class _Affine(NamedTuple):
    """`stride * i + r + fixed` in iteration `i`, for some `r` from `lo` to `hi`."""

    stride: float
    lo: float
    hi: float
    #: Values from outside the loop, each with its factor.
    fixed: tuple[tuple[Value, float], ...] = ()

    def times(self, factor: float) -> _Affine:
        lo, hi = sorted([self.lo * factor, self.hi * factor])
        return _Affine(self.stride * factor, lo, hi, tuple((x, k * factor) for x, k in self.fixed))

    def loosened(self) -> _Affine:
        """With `fixed` as a part of `r`."""
        parts = [self, *(_Affine(0, x.lo, x.hi).times(factor) for x, factor in self.fixed)]
        return _Affine(self.stride, sum(x.lo for x in parts), sum(x.hi for x in parts))


def mark(code: Code, threads: int) -> None:
    """Give the outermost of such loops their `sharing`, if they are long enough."""
    accesses = collections.Counter(map(memory_of, walk(code)))

    def is_shared(loop: While) -> bool:
        private = temporaries(loop, accesses)
        fits = sum(memory.bytes for memory in private) * threads <= _MOST_PRIVATE
        if fits and (count := trips(loop)) and is_independent(loop, private):
            loop.sharing = Sharing(count, threads, private)
        return loop.sharing is not None

    pending = list(code) if threads > 1 else []
    while pending:
        if work(part := pending.pop()) >= _LEAST_WORK:
            if not (isinstance(part, While) and is_shared(part)):
                pending += [statement for inner in inside(part) for statement in inner]


def temporaries(loop: While, accesses: Mapping[Allocation | None, int]) -> frozenset[Allocation]:
    """The memory of which each iteration may have its own copy. `accesses` counts the kernel's."""
    own = collections.Counter(map(memory_of, walk([loop])))
    return frozenset(x for x in stored_to(loop.body) if x.is_temporary and own[x] == accesses[x])


def trips(loop: While) -> int | None:
    return found[1] if (found := induction.constant_count(loop)) else None


def work(statement: Statement) -> int:
    """About how many operations it takes."""
    total = 1 + sum(work(part) for code in inside(statement) for part in code)
    return total * (trips(statement) or _TRIPS) if isinstance(statement, While) else total


def is_independent(loop: While, private: frozenset[Allocation] = frozenset()) -> bool:
    if not (count := trips(loop)):
        return False
    for param, init, after in zip(loop.params, loop.inits, loop.nexts, strict=True):
        is_wide = param.type in ("i32", "i64")
        if not (is_wide and init.op == "const" and induction.drift(after, param) == (1, 1)):
            return False
        if not intervals.fits((init.number, init.number + count), param.type):
            return False
    affine, shared = Places(loop).of, stored_to(loop.body) - private
    places: dict[Allocation, list[_Affine]] = collections.defaultdict(list)
    for part in walk(loop.body):
        if (memory := memory_of(part)) is not None and memory in shared:
            places[memory].append(affine(operands(part)[0]))
    return all(map(_are_apart, places.values()))


def _are_apart(places: list[_Affine]) -> bool:
    """Whether no two iterations have one of these in common."""
    if len({x.fixed for x in places}) > 1:
        places = [x.loosened() for x in places]
    width = max(x.hi for x in places) - min(x.lo for x in places)
    return len({x.stride for x in places}) == 1 and width < abs(places[0].stride)


class Places:
    """Indices, in terms of the iteration of a loop whose params all count from a constant."""

    def __init__(self, loop: While) -> None:
        self.firsts = {x: init.number for x, init in zip(loop.params, loop.inits, strict=True)}
        self.own = made_in([loop])
        self.of = functools.cache(self._of)

    def _of(self, value: Value, depth: int = 16) -> _Affine:
        found = self._exact(bare(value), depth - 1) if depth else None
        is_telling = found is not None and (found.stride or found.fixed)
        return found if found and is_telling else _Affine(0, value.lo, value.hi)

    def _exact(self, value: Value, depth: int) -> _Affine | None:
        if value in self.firsts:
            return _Affine(1, self.firsts[value], self.firsts[value])
        if value not in self.own and value.op != "const":
            return _Affine(0, 0, 0, ((value, 1),))
        if value.op == "sext" and value.args[0].type != "i1":
            return self.of(value.args[0], depth)
        if value.op == "trunc" and intervals.fits((value.args[0].lo, value.args[0].hi), value.type):
            return self.of(value.args[0], depth)
        if value.op not in ("add", "sub", "mul"):
            return None
        if not intervals.fits(intervals.unwrapped(value.op, *value.args), value.type):
            return None
        x, y = (self.of(arg, depth) for arg in value.args)
        if value.op == "mul":
            return None if y.stride or y.fixed or y.lo != y.hi else x.times(y.lo)
        y = y.times(-1) if value.op == "sub" else y
        return _Affine(x.stride + y.stride, x.lo + y.lo, x.hi + y.hi, x.fixed + y.fixed)
