"""Cutting a loop down to the iterations that matter, so that `x[i:j]` costs `j - i`.

An array of traced size is padded to its bound, and its loops test each position:

    for k in range(bound):                          for k in range(i, j):
        t[k] = exp(x[k])                                t[k] = exp(x[k])
    for k in range(bound):                    ->    for k in range(i, j):
        total += t[k] if i <= k < j else 0              total += t[k]

The second loop changes nothing outside `i <= k < j`, so it is cut. Then nothing reads `t` there,
so the first is cut too. That is why the code is gone through backwards.
"""

from __future__ import annotations

import collections
import math
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import NamedTuple

from autolist.backends.codegen.scalar import demand, induction, intervals
from autolist.backends.codegen.scalar.builder import Builder
from autolist.backends.codegen.scalar.code import (
    Allocation,
    Code,
    Fork,
    Statement,
    Store,
    Value,
    While,
    bare,
    inside,
    is_const,
    made_in,
    memory_of,
    operands,
    stored_to,
    walk,
)

#: For an operation, the operand that leaves the other one as it is.
_NEUTRAL = {"fadd": 0, "fmul": 1, "llvm.maximum": -math.inf, "llvm.minimum": math.inf}
#: For a comparison, the left operand with which it never holds.
_NEVER = {"ogt": -math.inf, "olt": math.inf}


class _Limit(NamedTuple):
    """The positions below `edge`, or else those from `edge` on."""

    edge: Value
    is_below: bool

    def __invert__(self) -> _Limit:
        return _Limit(self.edge, not self.is_below)


class _Axis(NamedTuple):
    stride: int
    length: int


class _Need(NamedTuple):
    """No element is read that is outside this limit."""

    axis: _Axis
    limit: _Limit


_Needs = Mapping[Allocation, Sequence[_Need]]


def trim(code: Code, outputs: Sequence[Allocation]) -> dict[Value, Value]:
    """Cut the loops in place. Gives a constant for each flag that this settles."""
    trimmer = _Trimmer(code, outputs)
    if trimmer.has_work:
        trimmer.visit(code, {})
    return trimmer.settled


def _counter(loop: While) -> tuple[Value, int] | None:
    found = induction.constant_count(loop)
    return found if found and found[0].type == "i64" else None


def _uncast(value: Value) -> Value:
    while value.op in ("narrow", "sext", "trunc") and value.args[0].type != "i1":
        if not intervals.fits((value.args[0].lo, value.args[0].hi), value.type):
            break
        value = value.args[0]
    return value


def _terms(index: Value) -> Iterator[tuple[Value, int]]:
    """The index as a sum of values times constants, none of which overflows."""
    is_exact = index.op in ("add", "mul") and intervals.fits(
        intervals.unwrapped(index.op, *index.args), index.type
    )
    if is_exact and index.op == "add":
        yield from (term for part in index.args for term in _terms(part))
    elif is_exact and index.args[1].op == "const":
        yield index.args[0], int(index.args[1].number)
    else:
        yield index, 1


class _Trimmer:
    def __init__(self, code: Code, outputs: Sequence[Allocation]) -> None:
        self.settled: dict[Value, Value] = {}
        #: By counter: how far it goes, and the limits that its loop has been cut to.
        self.lengths: dict[Value, int] = {}
        self.cuts: dict[Value, list[_Limit]] = collections.defaultdict(list)
        #: By position: the flags that compare it, each with the limit within which it is set.
        self.tests: dict[Value, dict[Value, _Limit]] = collections.defaultdict(dict)
        self.accesses: dict[Allocation, list[Statement]] = collections.defaultdict(list)
        self.uses: dict[Value, list[Statement]] = collections.defaultdict(list)
        self.outputs = outputs
        for part in walk(code):
            if isinstance(part, While) and (found := _counter(part)):
                self.lengths[found[0]] = found[1]
            elif isinstance(part, Value) and part.detail in ("slt", "sge"):
                if (edge := bare(part.args[1])).op != "const":
                    self.tests[_uncast(part.args[0])][part] = _Limit(edge, part.detail == "slt")
        self.has_work = not self.tests.keys().isdisjoint(self.lengths)
        if self.has_work:
            self.needed_if = demand.conditions(code)
            for part in walk(code):
                if (memory := memory_of(part)) is not None:
                    self.accesses[memory].append(part)
                for value in operands(part):
                    self.uses[value].append(part)

    def visit(self, code: Code, outer: _Needs) -> None:
        # Memory that only this block touches carries nothing from one run of it to the next.
        here = set(walk(code))
        for statement in [part for part in code[::-1] if isinstance(part, While | Fork)]:
            needs = dict(outer)
            for memory in stored_to([statement]).difference(self.outputs):
                if here.issuperset(self.accesses[memory]):
                    needs[memory] = self._needed(memory, code, statement)
            for inner in inside(statement):
                self.visit(inner, needs)
            if isinstance(statement, While) and (found := _counter(statement)):
                self._cut(code, statement, found[0], needs)

    def _needed(self, memory: Allocation, code: Code, writer: Statement) -> list[_Need]:
        """The limits that all later reads of `memory` keep to, and that `writer` can know."""
        after = set(walk(code[code.index(writer) :]))
        loads = [x for x in self.accesses[memory] if isinstance(x, Value) and x in after]
        loads = [x for x in loads if not self._only_updates(x)]
        if not loads or not set(walk([writer])).isdisjoint(loads):
            return []
        first, *others = map(self._limits_on, loads)
        common = [need for need in first if all(need in other for other in others)]
        return [need for need in common if _moved_before(code, writer, need.limit.edge)]

    def _only_updates(self, load: Value) -> bool:
        """Whether it is the `t[k]` of `t[k] += x`."""
        users = self.uses[load]
        if len(users) == 1 and isinstance(users[0], Value):
            users = self.uses[users[0]]
        store = users[0] if len(users) == 1 else None
        is_same = isinstance(store, Store) and store.target is load.source
        return is_same and operands(users[0])[0] is load.args[0]

    def _limits_on(self, load: Value) -> list[_Need]:
        facts = self.needed_if.get(load, frozenset())
        found = []
        for position, axis in self._coordinates(load.args[0]):
            limits = list(self.cuts[position])
            for flag, limit in self.tests[position].items():
                limits += [limit] * ((flag, True) in facts) + [~limit] * ((flag, False) in facts)
            found += [_Need(axis, limit) for limit in limits]
        return list(dict.fromkeys(found))

    def _coordinates(self, index: Value) -> Iterator[tuple[Value, _Axis]]:
        """Each value that is exactly `index // stride % length`."""
        terms = list(_terms(index))
        for k, (value, stride) in enumerate(terms):
            if value.lo >= 0 and stride > 0:
                length = int(value.hi) + 1
                rest = [x for x in terms[:k] + terms[k + 1 :] if x[1] % (stride * length)]
                is_natural = all(x.lo >= 0 and factor > 0 for x, factor in rest)
                if is_natural and sum(x.hi * factor for x, factor in rest) < stride:
                    yield _uncast(value), _Axis(stride, length)

    def _cut(self, code: Code, loop: While, counter: Value, needs: _Needs) -> None:
        tests, within = self.tests[counter], set(walk([loop]))
        unread: dict[_Limit, set[Store]] = collections.defaultdict(set)
        for store in (part for part in walk(loop.body) if isinstance(part, Store)):
            for axis, limit in needs.get(store.target, ()):
                if (counter, axis) in self._coordinates(store.index):
                    unread[limit].add(store)
        candidates = dict.fromkeys([*unread, *(x for y in tests.values() for x in (y, ~y))])
        is_read = {state: not within.issuperset(self.uses[state]) for state in loop.params}
        if not candidates or is_read[counter]:
            return
        own, k = made_in([loop]), loop.params.index(counter)
        for limit in (limit for limit in candidates if limit.edge not in own):
            flags = [flag for flag, test in tests.items() if test.edge is limit.edge]
            idle = _Idle(self.lengths, unread[limit])
            idle.known = {x: idle.b.const("i1", tests[x] != limit) for x in flags}
            if idle.runs(loop.body) and all(
                idle.value(after) is state or state is counter or limit.is_below > is_read[state]
                for state, after in zip(loop.params, loop.nexts, strict=True)
            ):
                self.cuts[counter].append(limit)
                for store in unread[limit]:
                    store.target.has_gaps = True
                self.settled |= {x: idle.b.const("i1", tests[x] == limit) for x in flags}
        if self.cuts[counter]:
            b = Builder()
            start, end = loop.inits[k], loop.condition.args[1]
            for edge, is_below in self.cuts[counter]:
                edge = b.clamp(b.resized(edge, "i64", True), 0, self.lengths[counter])
                if is_below:
                    end = b.call("llvm.smin", end, edge)
                else:
                    start = b.call("llvm.smax", start, edge)
            code[code.index(loop) : code.index(loop)] = b.code
            loop.inits[k], loop.condition.args = start, (loop.condition.args[0], end)


class _Idle:
    """Follows an iteration, with some flags known, to see if it stores anything that counts."""

    def __init__(self, counters: Container[Value], unread: Container[Store]) -> None:
        self.counters, self.unread, self.b = counters, unread, Builder()
        self.known: dict[Value, Value] = {}
        #: The loads of this iteration, since which nothing that counts has been stored.
        self.fresh: set[Value] = set()

    def value(self, value: Value) -> Value:
        return self.known.get(value, value)

    def runs(self, code: Code) -> bool:
        return all(map(self._is_idle, code))

    def _is_idle(self, part: Statement) -> bool:
        if isinstance(part, Value):
            if part.source is not None:
                self.fresh.add(part)
            elif part not in self.known and part.op != "narrow":
                self.known[part] = self._computed(part)
            return True
        if isinstance(part, Store):
            value = self.value(part.value)
            is_unchanged = value.source is part.target and value.args[0] is part.index
            is_skipped = part.when is not None and is_const(self.value(part.when), 0)
            return is_skipped or part in self.unread or is_unchanged and value in self.fresh
        if isinstance(part, While):
            if not (any(x in self.counters for x in part.params) and self.runs(part.body)):
                return False
            for state, init, after in zip(part.params, part.inits, part.nexts, strict=True):
                if self.value(after) is state:
                    self.known[state] = self.value(init)
            return True
        assert isinstance(part, Fork) and part.condition is not None
        if (condition := self.value(part.condition)).op != "const":
            return all(map(self.runs, part.sides))
        side = 0 if condition.number else 1
        is_idle = self.runs(part.sides[side])
        self.known.update(zip(part.results, map(self.value, part.yields[side]), strict=True))
        return is_idle

    def _computed(self, value: Value) -> Value:
        args = tuple(map(self.value, value.args))
        if args == value.args:
            return value
        name = value.detail if value.op in ("call", "fcmp") else value.op
        for kept, other in (args, args[::-1]) if name in _NEUTRAL else ():
            if is_const(other, _NEUTRAL[name]):
                return kept
        if name == "fmul" and all(arg.op == "const" for arg in args):
            if 0 in (numbers := [arg.number for arg in args]) and all(map(math.isfinite, numbers)):
                return self.b.const(value.type, 0)
        if name in _NEVER and args[0].op == "const" and args[0].number == _NEVER[name]:
            return self.b.const("i1", 0)
        if name == "uno" and all(arg.op == "const" for arg in args):
            return self.b.const("i1", any(math.isnan(arg.number) for arg in args))
        if name in ("sitofp", "uitofp", "fpext") and is_const(args[0], 0):
            return self.b.const(value.type, 0)
        return self.b.emit(value.op, value.type, args, value.detail)


def _moved_before(code: Code, statement: Statement, value: Value) -> bool:
    """Have `value` computed before `statement`, if it only takes arithmetic to do so."""
    start = code.index(statement)
    later, movable = made_in(code[start:]), set(code[start:])
    moved, pending = set[Statement](), [value]
    while pending:
        if (part := pending.pop()) in later and part not in moved:
            if part not in movable or part.source is not None:
                return False
            moved.add(part)
            pending += part.args
    code[start:] = sorted(code[start:], key=lambda part: part not in moved)
    return True
