"""Writing scalar code a second time, through a builder that knows more than it did the first."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Iterator, Mapping, Sequence

from autolist.backends.cpu.scalar import (
    branches,
    demand,
    guesses,
    induction,
    pruning,
    trimming,
    vector_math,
)
from autolist.backends.cpu.scalar.builder import Builder, param
from autolist.backends.cpu.scalar.code import (
    BITS,
    FLOATS,
    PARTS,
    Allocation,
    Code,
    Fork,
    Guard,
    Statement,
    Store,
    Value,
    While,
    operands,
    walk,
)
from autolist.backends.cpu.scalar.intervals import Interval

#: A shorter sum is not worth splitting over the lanes of a vector.
_LONG_SUM = 32


def simplified(code: Code, outputs: Sequence[Allocation]) -> Code:
    """Without the checks, clamps and selects that are provably needless."""
    branches.skip_idle_stores(code)
    pruning.prune(code, outputs)
    code = _Copier(demand.settled_selects(code)).run(code, outputs)
    settled = trimming.trim(code, outputs)
    return _Copier(settled).run(code, outputs) if settled else code


def tuned(code: Code, outputs: Sequence[Allocation]) -> Code:
    """With a fast path for each stretch that has guesses, and with loops fit to be vectorised."""
    code = _Tuner(code).run(code, outputs)
    branches.restore(code)
    return code


class _Copier:
    def __init__(self, replaced: Mapping[Value, Value]) -> None:
        self.builder, self.replaced = Builder(), replaced
        self.copies: dict[Value, Value] = {}

    def run(self, code: Code, outputs: Sequence[Allocation]) -> Code:
        self.copy(code)
        pruning.prune(self.builder.code, outputs)
        return self.builder.code

    def current(self, value: Value) -> Value:
        if value.op == "const":
            return self.builder.const(value.type, value.number)
        return self.copies.get(value, value)

    def copy(self, code: Code) -> None:
        for statement in code:
            self.copy_one(statement)

    def copy_one(self, statement: Statement) -> None:
        if isinstance(statement, Value):
            self.copies[statement] = self.computed(statement)
        elif isinstance(statement, Store):
            self.builder.store(statement.target, *map(self.current, operands(statement)))
        elif isinstance(statement, While):
            self.copy_loop(statement)
        else:
            assert isinstance(statement, Fork) and statement.condition is not None
            self.copy_fork(statement, self.current(statement.condition))

    def computed(self, value: Value) -> Value:
        if value in self.replaced:
            return self.current(self.replaced[value])
        args = tuple(map(self.current, value.args))
        if value.op in ("fadd", "fsub"):
            args = tuple(map(self._converted_here, args))
        if value.source is not None:
            return self.builder.load(value.source, args[0])
        if value.op == "narrow":
            return self.builder.narrow(args[0], value.lo, value.hi)
        return self.builder.emit(value.op, value.type, args, value.detail)

    def _converted_here(self, x: Value) -> Value:
        """A check for overflow adds ints as floats. A guess only helps if it sees the ints."""
        if x.op == "sitofp" and x.args[0].type == "i64":
            self.builder.code.append(x := dataclasses.replace(x))
        return x

    def copy_loop(self, loop: While) -> None:
        bounds = induction.bounds(loop, self.current)
        inits = list(map(self.current, loop.inits))
        params = [param(old.type, at_test) for old, (at_test, _) in zip(loop.params, bounds)]
        # A param that never changes is its first value.
        state = [
            init if after is old else new
            for old, after, init, new in zip(loop.params, loop.nexts, inits, params, strict=True)
        ]

        def test(_: list[Value]) -> Value:
            self.copies.update(zip(loop.params, state, strict=True))
            self.copy(loop.head)
            return self.current(loop.condition)

        def step(_params: list[Value]) -> list[Value]:
            for old, new, (_, in_body) in zip(loop.params, state, bounds, strict=True):
                if new.type not in FLOATS:
                    self.copies[old] = self.builder.narrow(new, *in_body)
            self.copy(loop.body)
            return list(map(self.current, loop.nexts))

        self.builder.loop(inits, test, step, params, loop.sharing)
        self.copies.update(zip(loop.params, state, strict=True))

    def copy_fork(self, fork: Fork, condition: Value) -> None:
        if condition.op == "const":
            taken = 0 if condition.number else 1
            self.copy(fork.sides[taken])
            results = list(map(self.current, fork.yields[taken]))
        else:
            sides: tuple[Code, Code] = [], []
            yields: tuple[list[Value], list[Value]] = [], []
            for k in 0, 1:
                with self.builder.block(sides[k]):
                    self.copy(fork.sides[k])
                    yields[k].extend(map(self.current, fork.yields[k]))
            results = self.builder.join(condition, sides, yields)
        self.copies.update(zip(fork.results, results, strict=True))


class _Tuner(_Copier):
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
        uses = collections.Counter(value for part in loop.body for value in operands(part))
        uses.update(loop.nexts)
        is_long = loop.condition.args[1].lo >= _LONG_SUM
        waits = False
        for state, after in zip(loop.params, loop.nexts, strict=True):
            # `total += x` and no other use of `total`. A compensated sum reads it twice.
            is_sum = after.op == "fadd" and state in after.args and uses[state] == uses[after] == 1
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
                if value.detail == "llvm.fptosi.sat":
                    self._cast_in_range(value)
                else:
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

    def _cast_in_range(self, cast: Value) -> None:
        """A float that fits an int needs no saturation, which takes three comparisons."""
        builder, x = self.builder, self.current(cast.args[0])
        size = builder.call("llvm.fabs", x)
        builder.code.append(Guard(builder.compare("olt", size, 2.0 ** (BITS[cast.type] - 1))))
        self.copies[cast] = builder.cast("fptosi", x, cast.type)

    def _guard(self, old: Value, bounds: Interval) -> None:
        builder, value = self.builder, self.current(old)
        lo, hi = bounds
        if value.lo < lo or hi < value.hi:
            if value.type == "i1":
                holds = builder.op("xor", value, 1 - lo)
            else:
                holds = builder.compare("ule", builder.op("sub", value, lo), hi - lo)
            builder.code.append(Guard(holds))
            self.copies[old] = builder.narrow(value, lo, hi)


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
