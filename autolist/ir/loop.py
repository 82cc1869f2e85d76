"""A loop, as a traced body and the few facts needed to run it."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple, TypeVar

from jax import Array
from jax.extend import core

from autolist.errors import Location
from autolist.ir.program import Program

T = TypeVar("T")


def all_but(places: Collection[int], values: Sequence[T]) -> list[T]:
    return [value for place, value in enumerate(values) if place not in places]


class Stride(NamedTuple):
    """Iteration `k` reads row `start + step * k` of an array."""

    start: int
    step: int


class Operands(NamedTuple):
    consts: Sequence[Any]
    arrays: Sequence[Any]
    carry: Sequence[Any]
    #: For each stacked output, rows to put before the first iteration's, or None.
    heads: Sequence[Any]
    #: How many iterations at most, if that is only known at run time.
    trips: Any = None
    #: Whether to run the first iteration, if that is only known at run time.
    go: Any = None
    #: For a loop that was paused: the next index, and the stacked outputs so far.
    paused: tuple[Array, Sequence[Array]] | None = None


class Results(NamedTuple):
    carry: Sequence[Any]
    stacked: Sequence[Any]
    #: The number of iterations, and whether there would have been more; None for a fixed count.
    trips: Any = None
    go: Any = None
    #: The last iteration's row of each stacked output, if the loop `keeps_last`.
    last: Sequence[Any] = ()


class Inputs(NamedTuple):
    consts: Sequence[Any]
    counter: Any
    #: False only for an example that has finished while the rest of its batch goes on.
    active: Any
    rows: Sequence[Any]
    carry: Sequence[Any]

    def flat(self) -> list[Any]:
        return [*self.consts, self.counter, self.active, *self.rows, *self.carry]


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
    #: Checks the results, given a flag that is set if the loop needs more.
    exceeded: Callable[[Results, Any], Results]
    #: The message for reverse mode without a bound.
    unbounded: str


@dataclasses.dataclass(frozen=True, eq=False)
class Loop:
    inputs: Inputs
    eqns: Sequence[core.JaxprEqn]
    outputs: Outputs
    strides: Sequence[Stride]
    #: The most iterations, which is the number of rows of each stacked output. None for no limit.
    length: int | None
    #: Whether it always runs exactly `length` times.
    is_fixed: bool
    checkpoint: bool = False
    #: None if the loop is sure not to be differentiated.
    derivative: Derivative | None = None
    #: Whether its results include `last`.
    keeps_last: bool = False
    #: Whether the body is sure to stop it within `length` iterations.
    ends_itself: bool = False
    #: Whether its body has a staged loop, which may have been unrolled there.
    has_inner_loop: bool = False
    #: The most times that an innermost body runs in one iteration, of those that have a bound.
    inner_trips: int = 1
    #: False to run it as it was written.
    optimize: bool = True
    where: Location | None = None

    @property
    def body(self) -> Program:
        return Program(self.inputs.flat(), self.eqns, self.outputs.flat())

    @property
    def bound(self) -> int | None:
        """The most iterations that a gradient keeps records of."""
        return self.derivative.bound if self.length is None and self.derivative else self.length

    @functools.cached_property
    def varying(self) -> set[core.Var]:
        """The values that may differ from one iteration to the next."""
        return self.body.reached_from(set(self.inputs.flat()) - set(self.inputs.consts))

    def with_body(self, body: Program) -> Loop:
        """The same loop around other equations, which take the same inputs."""
        return dataclasses.replace(self, eqns=body.eqns, outputs=self.split(body.outputs))

    def rewired(self, inputs: Inputs, outputs: Outputs, without: Sequence[Any] = ()) -> Loop:
        """The same equations between other ends, less those that are no longer needed."""
        dropped = set(map(id, without))
        eqns = [eqn for eqn in self.eqns if id(eqn) not in dropped]
        body = Program(inputs.flat(), eqns, outputs.flat()).pruned()
        return dataclasses.replace(self, inputs=inputs, eqns=body.eqns, outputs=outputs)

    def without_carry(self, places: Collection[int]) -> Loop:
        """The loop, less the carried values at these positions."""
        return self.rewired(
            self.inputs._replace(carry=all_but(places, self.inputs.carry)),
            self.outputs._replace(carry=all_but(places, self.outputs.carry)),
        )

    def split(self, values: Sequence[Any]) -> Outputs:
        """The body's results, by role."""
        carried, emitted = len(self.outputs.carry), len(self.outputs.emitted)
        go = None if self.outputs.go is None else values[-1]
        return Outputs(values[:carried], values[carried : carried + emitted], go)

    def step(self, inputs: Inputs) -> Outputs:
        return self.split(self.body(*inputs.flat()))
