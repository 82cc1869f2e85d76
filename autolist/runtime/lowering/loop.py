"""A loop, as a traced body and the few facts needed to run it."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from autolist.runtime.lowering.program import Program


class Stride(NamedTuple):
    """Iteration `k` reads row `start + step * k` of an array."""

    start: int
    step: int


class Operands(NamedTuple):
    consts: Sequence[Any]
    arrays: Sequence[Any]
    carry: Sequence[Any]
    #: How many iterations at most, if that is only known at run time.
    count: Any = None
    #: Whether to run the first iteration, if that is only known at run time.
    go: Any = None


class Results(NamedTuple):
    carry: Sequence[Any]
    stacked: Sequence[Any]
    #: The number of iterations, and whether there would have been more; None for a fixed count.
    trips: Any = None
    go: Any = None


class Inputs(NamedTuple):
    consts: Sequence[Any]
    index: Any
    #: False only for an example that has finished while the rest of its batch goes on.
    active: Any
    rows: Sequence[Any]
    carry: Sequence[Any]

    def flat(self) -> list[Any]:
        return [*self.consts, self.index, self.active, *self.rows, *self.carry]


class Outputs(NamedTuple):
    carry: Sequence[Any]
    emitted: Sequence[Any]
    #: Whether to go on; None in a loop that never stops early.
    go: Any

    def flat(self) -> list[Any]:
        return [*self.carry, *self.emitted, *([] if self.go is None else [self.go])]


@dataclasses.dataclass(frozen=True)
class Derivative:
    """How to differentiate a loop whose length is only known at run time."""

    #: The most iterations to keep records of, or None if nothing bounds them.
    bound: int | None
    #: Called with a flag that is set if the loop needs more.
    exceeded: Callable[[Any], None]
    #: The error for reverse mode without a bound.
    unbounded: Callable[[], Exception]


@dataclasses.dataclass(frozen=True)
class Loop:
    inputs: Inputs
    eqns: Sequence[Any]
    outputs: Outputs
    strides: Sequence[Stride]
    #: The most iterations, which is the number of rows of each stacked output. None for no limit.
    length: int | None
    #: Whether it always runs exactly `length` times.
    is_fixed: bool
    checkpoint: bool = False
    derivative: Derivative | None = None

    @property
    def body(self) -> Program:
        return Program(self.inputs.flat(), self.eqns, self.outputs.flat())

    def split(self, values: Sequence[Any]) -> Outputs:
        """The body's results, by role."""
        carried, emitted = len(self.outputs.carry), len(self.outputs.emitted)
        return Outputs(
            values[:carried],
            values[carried : carried + emitted],
            None if self.outputs.go is None else values[-1],
        )

    def step(self, inputs: Inputs) -> Outputs:
        return self.split(self.body(*inputs.flat()))
