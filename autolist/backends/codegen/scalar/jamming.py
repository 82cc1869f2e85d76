"""Unroll and jam: running several iterations of a loop side by side, through the loops inside it.

    for j in range(n):                          for j in range(0, n, 2):
        for k in range(m):              ->          for k in range(m):
            c[i, j] += a[i, k] * b[k, j]                c[i, j] += a[i, k] * b[k, j]
                                                        c[i, j + 1] += a[i, k] * b[k, j + 1]

On the left each addition waits for the last. On the right they become the lanes of one vector,
which is how a library multiplies matrices. Every sum keeps its order, so no result changes.

An inner `while` that ends at different times runs until its last lane has ended. The others keep
their state meanwhile.
"""

from __future__ import annotations

import collections
import functools
from collections.abc import Iterator, MutableMapping, Sequence

from autolist.backends.codegen.scalar import demand, independence, induction
from autolist.backends.codegen.scalar.builder import param
from autolist.backends.codegen.scalar.code import (
    FLOATS,
    PARTS,
    Allocation,
    Code,
    Fork,
    Store,
    Value,
    While,
    stored_to,
    walk,
)
from autolist.backends.codegen.scalar.copier import Copier

#: The most lanes, and the most statements in all of them together.
_LANES, _STATEMENTS = 16, 480
#: Lanes that wait for the slowest do work that is thrown away.
_UNEVEN_LANES = 4
_USUAL_TRIPS = 32
_DIVISIONS = frozenset("sdiv udiv srem urem".split())
#: With fewer lanes or less work, the time to compile would not be won back.
_FEWEST_LANES, _LEAST_WORK = 4, 2**14

Lane = MutableMapping[Value, Value]


def jammed(code: Code, outputs: Sequence[Allocation]) -> Code:
    chosen = dict(_choose(code, 1))
    return _Jammer(chosen).run(code, outputs) if chosen else code


def _choose(code: Code, runs: int) -> Iterator[tuple[While, int]]:
    """The innermost loops that suit, each with its lanes. `runs` is how often `code` runs."""
    for loop in code:
        if isinstance(loop, While) and any(isinstance(part, While) for part in loop.body):
            if inner := list(_choose(loop.body, runs * _trips(loop))):
                yield from inner
            elif (lanes := _lanes_for(loop, runs)) >= _FEWEST_LANES:
                yield loop, lanes


def _trips(loop: While) -> int:
    return found[1] if (found := induction.constant_count(loop)) else _USUAL_TRIPS


def _lanes_for(loop: While, runs: int) -> int:
    parts, count = list(walk(loop.body)), _trips(loop)
    inner = [part for part in parts if isinstance(part, While)]
    longest = max(map(_trips, inner))
    # Vectors have no calls, and a loop that has them may be vectorised as it is.
    calls = (x for x in parts if isinstance(x, Value) and x.op == "call")
    if runs * count * longest < _LEAST_WORK or any(not x.detail.startswith("llvm.") for x in calls):
        return 0
    if any(isinstance(part, Fork) for part in parts) or not independence.is_independent(loop):
        return 0
    varying, places = _varying(loop), independence.Places(loop)
    uneven = [x for x in inner if x.condition in varying]
    if not all(map(_may_idle, uneven)) or not any(_waits(x, places) for x in inner):
        return 0
    most = min(_UNEVEN_LANES if uneven else _LANES, count, _STATEMENTS // len(parts))
    return 1 << max(most, 1).bit_length() - 1


def _may_idle(loop: While) -> bool:
    """Whether it can go on for a lane that has ended, and gains by it: it only computes."""
    moving = _varying(loop)
    return all(
        isinstance(part, Value)
        and (part.op == "narrow" or not demand.is_partial(part))
        and (part.op not in _DIVISIONS or part.args[1].op == "const")
        and (part.source is None or part.args[0] not in moving)
        for part in (*loop.head, *loop.body)
    )


def _varying(loop: While) -> set[Value]:
    """The values that may differ between lanes."""
    found, written, size = set(loop.params), stored_to(loop.body), 0
    while size < (size := len(found)):
        for part in walk(loop.body):
            if isinstance(part, While):
                triples = zip(part.params, part.inits, part.nexts, strict=True)
                found.update(x for x, *ys in triples if not found.isdisjoint([*ys, part.condition]))
            elif isinstance(part, Value):
                if part.source in written or not found.isdisjoint(part.args):
                    found.add(part)
    return found


def _waits(inner: While, places: independence.Places) -> bool:
    """Whether each iteration waits for a float from the last, and has no better way to vectors."""
    if any(isinstance(part, While) for part in inner.body):
        return False
    moving = _varying(inner)
    for store in (part for part in inner.body if isinstance(part, Store)):
        if store.index not in moving and _is_inexact(store.value):
            return True
    # The sums of `jnp.sum` and `@` may be reordered, and their loops are in the best order.
    pairs = zip(inner.params, inner.nexts, strict=True)
    floats = {state for state, after in pairs if _is_inexact(state) and not after.detail}
    loads = (part for part in inner.body if isinstance(part, Value) and part.source is not None)
    # A plain sum over consecutive elements is split among lanes anyway. One down a column is not.
    is_across = any(x.args[0] in moving and places.of(x.args[0]).stride == 1 for x in loads)
    return bool(floats if is_across else floats - induction.sums(inner))


def _is_inexact(value: Value) -> bool:
    return value.type in FLOATS or value.type in PARTS


class _Jammer(Copier):
    def __init__(self, chosen: dict[While, int]) -> None:
        super().__init__({})
        self.chosen, self.may_idle = chosen, False

    def copy_loop(self, loop: While) -> None:
        if (lanes := self.chosen.get(loop)) is None:
            super().copy_loop(loop)
            return
        b, varying = self.builder, _varying(loop)
        count = _trips(loop)

        def group(first: Value, width: int) -> list[Value]:
            outer, each = self.copies, []
            for k in range(width):
                counters = {
                    state: b.cast("trunc", b.op("add", first, k + init.number), state.type)
                    for state, init in zip(loop.params, loop.inits, strict=True)
                }
                each.append(collections.ChainMap(counters, outer))
            self._together(loop.body, each, varying)
            self.copies = outer
            return []

        b.repeat(count // lanes, [], lambda k, _: group(b.op("mul", k, lanes), lanes))
        if left := count % lanes:
            group(b.index(count - left), left)
        for state, init in zip(loop.params, loop.inits, strict=True):
            self.copies[state] = b.const(state.type, init.number + count)

    def _together(self, code: Code, lanes: Sequence[Lane], varying: set[Value]) -> None:
        for statement in code:
            if isinstance(statement, While):
                self._as_one_loop(statement, lanes, varying)
            elif isinstance(statement, Value) and statement.op == "narrow" and self.may_idle:
                for self.copies in lanes:  # It need not hold in a lane that has ended.
                    self.copies[statement] = self.current(statement.args[0])
            elif isinstance(statement, Value) and statement not in varying:
                self.copies = lanes[0]
                shared = self.computed(statement)
                for lane in lanes:
                    lane[statement] = shared
            else:
                for self.copies in lanes:
                    self.copy_one(statement)

    def _as_one_loop(self, loop: While, lanes: Sequence[Lane], varying: set[Value]) -> None:
        b, going = self.builder, dict[int, Value]()
        # Each new param stands for an old one, in one lane or in all.
        roles = [
            (k, group)
            for k, state in enumerate(loop.params)
            for group in ([[lane] for lane in lanes] if state in varying else [lanes])
        ]

        def values(old: Sequence[Value]) -> list[Value]:
            found = []
            for k, group in roles:
                self.copies = group[0]
                found.append(self.current(old[k]))
            return found

        def test(state: list[Value]) -> Value:
            for (k, group), new in zip(roles, state, strict=True):
                for lane in group:
                    lane[loop.params[k]] = new
            self._together(loop.head, lanes, varying)
            for self.copies in lanes:
                going[id(self.copies)] = self.current(loop.condition)
            return functools.reduce(functools.partial(b.op, "or"), going.values())

        def step(state: list[Value]) -> list[Value]:
            self.may_idle = is_uneven = loop.condition in varying
            self._together(loop.body, lanes, varying)
            self.may_idle, after = False, values(loop.nexts)
            flags = (going[id(group[0])] for _, group in roles)
            return list(map(b.select, flags, after, state)) if is_uneven else after

        olds = (loop.params[k] for k, _ in roles)
        params = [param(old.type, (old.lo, old.hi)) for old in olds]
        b.loop(values(loop.inits), test, step, params, has_lanes=True)
