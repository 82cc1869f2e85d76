"""Bounds on a loop's counters, from its test and from how far each moves in an iteration."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterator

from autolist.backends.codegen.scalar import intervals
from autolist.backends.codegen.scalar.code import (
    FLOATS,
    Value,
    While,
    bare,
    is_const,
    operands,
    walk,
)
from autolist.backends.codegen.scalar.intervals import Interval

#: How many operations back `drift` looks.
_DEPTH = 8


def conjuncts(condition: Value) -> Iterator[Value]:
    if condition.op == "and":
        for part in condition.args:
            yield from conjuncts(part)
    else:
        yield condition


def drift(value: Value, start: Value, depth: int = _DEPTH) -> Interval | None:
    """Bounds on what was added to `start` to make `value`, if that is how it was made."""
    value = bare(value)
    if value is start:
        return 0, 0
    if depth and value.op == "select":
        yes, no = (drift(side, start, depth - 1) for side in value.args[1:])
        return yes and no and (min(yes[0], no[0]), max(yes[1], no[1]))
    if depth and value.op in ("add", "sub"):
        base, step = value.args
        if (moved := drift(base, start, depth - 1)) is not None:
            lo, hi = (step.lo, step.hi) if value.op == "add" else (-step.hi, -step.lo)
            return moved[0] + lo, moved[1] + hi
    return None


def counters(loop: While) -> Iterator[tuple[int, Value]]:
    """The position of each param that goes up by one while it is below a limit, and the limit."""
    for test in conjuncts(loop.condition):
        if test.op == "icmp" and test.detail == "slt" and bare(test.args[0]) in loop.params:
            position = loop.params.index(counter := bare(test.args[0]))
            if drift(loop.nexts[position], counter) == (1, 1):
                yield position, test.args[1]


def constant_count(loop: While) -> tuple[Value, int] | None:
    """The param that goes from 0 to a constant, and that constant, if only that ends the loop."""
    test = loop.condition
    if loop.head == [test] and test.op == "icmp" and test.args[1].op == "const":
        for k, limit in counters(loop):
            if is_const(loop.inits[k], 0):
                return loop.params[k], max(int(limit.number), 0)
    return None


def sums(loop: While) -> set[Value]:
    """Each float `total` that has `total += x` and no other use. A compensated sum has another."""
    uses = collections.Counter(value for part in walk(loop.body) for value in operands(part))
    uses.update(loop.nexts)
    return {
        state
        for state, after in zip(loop.params, loop.nexts, strict=True)
        if after.op == "fadd" and state in after.args and uses[state] == uses[after] == 1
    }


def bounds(loop: While, current: Callable[[Value], Value]) -> list[tuple[Interval, Interval]]:
    """For each param, its bounds at the test and in the body.

    `current` gives the best that is known of a value.
    """
    inits = list(map(current, loop.inits))
    limits = [current(limit).hi - inits[k].lo for k, limit in counters(loop)]
    trips = max(min(limits), 0) if limits else None
    found = []
    for param, init, after in zip(loop.params, inits, loop.nexts, strict=True):
        at_test = in_body = param.lo, param.hi
        step = None if param.type in FLOATS or param.type == "i1" else drift(after, param)
        if step is not None and trips is not None:
            reach = _reach(init, step, trips)
            if intervals.fits(reach, param.type):
                at_test = max(reach[0], param.lo), min(reach[1], param.hi)
                in_body = _reach(init, step, max(trips - 1, 0))
        found.append((at_test, in_body))
    for k, limit in counters(loop):  # Below its limit, a counter cannot overflow.
        (lo, hi), top = found[k][0], current(limit).hi
        found[k] = (max(lo, inits[k].lo), hi), (inits[k].lo, min(found[k][1][1], top - 1))
    return found


def _reach(init: Value, step: Interval, trips: float) -> Interval:
    return init.lo + min(step[0], 0) * trips, init.hi + max(step[1], 0) * trips
