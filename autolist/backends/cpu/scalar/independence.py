"""Finding the outermost loops whose iterations threads can share.

Such a loop carries nothing but counters, and each iteration has its own part of every array that
is written. So the result does not depend on how the iterations are dealt out.
"""

from __future__ import annotations

import collections
import functools
from collections.abc import Mapping
from typing import NamedTuple

from autolist.backends.cpu.scalar import induction, intervals
from autolist.backends.cpu.scalar.code import (
    Allocation,
    Code,
    Sharing,
    Statement,
    Value,
    While,
    bare,
    inside,
    is_const,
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
    """`stride * i + r` in iteration `i`, for some `r` from `lo` to `hi`."""

    stride: float
    lo: float
    hi: float


def mark(code: Code, threads: int) -> None:
    """Give each such loop its `sharing`."""
    for loop in code:
        if threads > 1 and isinstance(loop, While) and _work(loop) >= _LEAST_WORK:
            outside = {memory_of(part) for part in walk([x for x in code if x is not loop])}
            private = frozenset(x for x in stored_to(loop.body) - outside if x.is_temporary)
            fits = sum(memory.bytes for memory in private) * threads <= _MOST_PRIVATE
            if fits and (count := _count(loop)) and _is_independent(loop, private):
                loop.sharing = Sharing(count, threads, private)


def _count(loop: While) -> int | None:
    """Its iterations, if it counts from 0 to a constant."""
    test = loop.condition
    if loop.head == [test] and test.op == "icmp" and test.args[1].op == "const":
        if any(is_const(loop.inits[k], 0) for k, _ in induction.counters(loop)):
            return max(int(test.args[1].number), 0)
    return None


def _work(statement: Statement) -> int:
    total = 1 + sum(_work(part) for code in inside(statement) for part in code)
    return total * (_count(statement) or _TRIPS) if isinstance(statement, While) else total


def _is_independent(loop: While, private: frozenset[Allocation]) -> bool:
    firsts = {}
    for param, init, after in zip(loop.params, loop.inits, loop.nexts, strict=True):
        is_wide = param.type in ("i32", "i64")
        if not (is_wide and init.op == "const" and induction.drift(after, param) == (1, 1)):
            return False
        if not intervals.fits((init.number, init.number + (_count(loop) or 0)), param.type):
            return False
        firsts[param] = init.number
    affine, shared = _Places(firsts).of, stored_to(loop.body) - private
    places: dict[Allocation, list[_Affine]] = collections.defaultdict(list)
    for part in walk(loop.body):
        if (memory := memory_of(part)) is not None and memory in shared:
            places[memory].append(affine(operands(part)[0]))
    return all(
        len({x.stride for x in found}) == 1
        and max(x.hi for x in found) - min(x.lo for x in found) < abs(found[0].stride)
        for found in places.values()
    )


class _Places:
    def __init__(self, firsts: Mapping[Value, float]) -> None:
        self.firsts = firsts
        self.of = functools.cache(self._of)

    def _of(self, value: Value, depth: int = 16) -> _Affine:
        found = self._exact(bare(value), depth - 1) if depth else None
        return found if found is not None and found.stride else _Affine(0, value.lo, value.hi)

    def _exact(self, value: Value, depth: int) -> _Affine | None:
        if value in self.firsts:
            return _Affine(1, self.firsts[value], self.firsts[value])
        if value.op == "sext" and value.args[0].type != "i1":
            return self.of(value.args[0], depth)
        if value.op == "trunc" and intervals.fits((value.args[0].lo, value.args[0].hi), value.type):
            return self.of(value.args[0], depth)
        if value.op not in ("add", "sub", "mul"):
            return None
        if not intervals.fits(intervals.unwrapped(value.op, *value.args), value.type):
            return None
        x, y = (self.of(arg, depth) for arg in value.args)
        if value.op == "add":
            return _Affine(x.stride + y.stride, x.lo + y.lo, x.hi + y.hi)
        if value.op == "sub":
            return _Affine(x.stride - y.stride, x.lo - y.hi, x.hi - y.lo)
        if y.stride or y.lo != y.hi:
            return None
        return _Affine(x.stride * y.lo, *sorted([x.lo * y.lo, x.hi * y.lo]))
