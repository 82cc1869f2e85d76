"""Writing scalar code a second time, through a builder that knows more than it did the first."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, MutableMapping, Sequence

from autolist.backends.codegen.scalar import induction, pruning
from autolist.backends.codegen.scalar.builder import Builder, param
from autolist.backends.codegen.scalar.code import (
    FLOATS,
    Allocation,
    Code,
    Fork,
    Statement,
    Store,
    Value,
    While,
    operands,
)


class Copier:
    def __init__(self, replaced: Mapping[Value, Value]) -> None:
        self.builder, self.replaced = Builder(), replaced
        self.copies: MutableMapping[Value, Value] = {}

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

        self.builder.loop(inits, test, step, params, loop.sharing, loop.has_lanes)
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
