"""The passes over scalar code, in their order, and the one that tunes each loop."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Sequence

from autolist.backends.codegen.scalar import (
    branches,
    demand,
    guesses,
    induction,
    pruning,
    trimming,
    vector_math,
)
from autolist.backends.codegen.scalar.code import (
    FLOATS,
    PARTS,
    Allocation,
    Code,
    Fork,
    Guard,
    Store,
    Value,
    While,
    memory_of,
    operands,
    walk,
)
from autolist.backends.codegen.scalar.copier import Copier
from autolist.backends.codegen.scalar.intervals import Interval

#: A shorter sum is not worth splitting over the lanes of a vector.
_LONG_SUM = 32


def simplified(code: Code, outputs: Sequence[Allocation]) -> Code:
    """Without the checks, clamps and selects that are provably needless."""
    branches.skip_idle_stores(code)
    pruning.prune(code, outputs)
    code = Copier(demand.settled_selects(code)).run(code, outputs)
    branches.join_stores(code)
    settled = trimming.trim(code, outputs)
    return Copier(settled).run(code, outputs) if settled else code


def tuned(code: Code, outputs: Sequence[Allocation]) -> Code:
    """With a fast path for each stretch that has guesses, and with loops fit to be vectorised."""
    code = _Tuner(code).run(code, outputs)
    branches.restore(code)
    return code


class _Tuner(Copier):
    def __init__(self, code: Code) -> None:
        super().__init__({})
        self.uses = collections.Counter(value for part in walk(code) for value in operands(part))
        #: Whether the code is in a loop that will not be vectorised, so that guards cost little.
        self.may_guess = False
        #: The additions that may be reordered, and the calls that would keep a loop scalar.
        self.sums: set[Value] = set()
        self.calls: set[Value] = set()

    def copy(self, code: Code) -> None:
        for stretch in _stretches(code):
            guessed = guesses.within(stretch) if self.may_guess else {}
            if guessed:
                self.copy_twice(stretch, guessed)
            else:
                super().copy(stretch)

    def computed(self, value: Value) -> Value:
        if value in self.sums:
            x, y = map(self.current, value.args)
            return self.builder.op(value.op, x, y, "reassoc")
        if value in self.calls:
            return vector_math.inlined(self.builder, value.detail, self.current(value.args[0]))
        return super().computed(value)

    def copy_loop(self, loop: While) -> None:
        outer, self.may_guess = self.may_guess, not self._prepared_for_vectors(loop)
        super().copy_loop(loop)
        self.may_guess = outer

    def _prepared_for_vectors(self, loop: While) -> bool:
        is_counted = loop.condition.op == "icmp" and any(induction.counters(loop))
        is_straight = all(isinstance(part, Value | Store) for part in loop.body)
        if not (is_counted and is_straight) or guesses.within(loop.body, with_clamps=False):
            return False
        if _walks_by_the_data(loop):
            return False
        is_long = loop.condition.args[1].hi >= _LONG_SUM and not loop.has_lanes
        waits, sums = False, induction.sums(loop)
        for state, after in zip(loop.params, loop.nexts, strict=True):
            is_sum = state in sums
            if is_sum and is_long:
                self.sums.add(after)
            elif (state.type in FLOATS or state.type in PARTS) and not (is_sum and after.detail):
                waits = True
        if not waits:
            values = (part for part in loop.body if isinstance(part, Value))
            self.calls.update(filter(vector_math.covers, values))
        return not waits

    def copy_twice(self, stretch: Code, guessed: dict[Value, Interval]) -> None:
        """First under the guesses, and then in general for when one of them fails."""
        values = [part for part in stretch if isinstance(part, Value)]
        inner = collections.Counter(value for part in stretch for value in operands(part))
        outputs = [value for value in values if self.uses[value] > inner[value]]
        own = set(values)
        before = {value: self.current(value) for value in guessed if value not in own}
        with self.builder.block() as fast:
            for value in before:
                self._guard(value, guessed[value])
            for value in values:
                self.copy_one(value)
                if value in guessed:
                    self._guard(value, guessed[value])
            # After the last guard, so that the other side starts from unchanged memory.
            super().copy([part for part in stretch if isinstance(part, Store)])
            likely = list(map(self.current, outputs))
        self.copies.update(before)
        with self.builder.block() as slow:
            super().copy(stretch)
            general = list(map(self.current, outputs))
        results = self.builder.join(None, (fast, slow), (likely, general))
        self.copies.update(zip(outputs, results, strict=True))

    def _guard(self, old: Value, bounds: Interval) -> None:
        builder, value = self.builder, self.current(old)
        lo, hi = bounds
        if value.lo < lo or hi < value.hi:
            if value.type == "i1":
                holds = builder.op("xor", value, 1 - lo)
            elif value.type in FLOATS:
                holds = builder.compare("ole", builder.call("llvm.fabs", value), min(hi, -lo))
            else:
                holds = builder.compare("ule", builder.op("sub", value, lo), hi - lo)
            builder.code.append(Guard(holds))
            self.copies[old] = builder.narrow(value, lo, hi)


def _walks_by_the_data(loop: While) -> bool:
    """Whether an index depends on the last iteration's work, as in merging two sorted arrays."""
    steps = map(induction.drift, loop.nexts, loop.params)
    fed = {x for x, step in zip(loop.params, steps) if step is None or step[0] != step[1]}
    for part in loop.body:
        if memory_of(part) is not None and operands(part)[0] in fed:
            return True
        if isinstance(part, Value) and not fed.isdisjoint(part.args):
            fed.add(part)
    return False


def _stretches(code: Code) -> Iterator[Code]:
    """The code in parts: a loop, a branch, or straight code in which the stores can come last."""
    stretch: Code = []
    written: set[Allocation] = set()
    for statement in code:
        is_control = isinstance(statement, While | Fork)
        if is_control or isinstance(statement, Value) and statement.source in written:
            yield stretch
            stretch, written = [], set()
        if is_control:
            yield [statement]
            continue
        stretch.append(statement)
        if isinstance(statement, Store):
            written.add(statement.target)
    yield stretch
