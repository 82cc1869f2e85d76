"""Moving a progress bar's reports out of a loop's body, to between stretches of iterations.

Even a callback that is never taken keeps XLA from compiling a small body to one kernel, which
makes it ten times slower.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from autolist.backends.lax import emit
from autolist.backends.lax.emit import Runner, Stretch, WhileState
from autolist.ir.loop import Loop, Operands, Results
from autolist.ir.program import Program, variables
from autolist.runtime.core import avals, buffer

#: The name of a report's equation. Its last operand says whether the report is due.
REPORT = "staged_progress"
#: A long loop reports once for each of this many parts of its count.
PARTS = 50

Report = Callable[[Array], object]
#: The index of a block's first iteration, and the carry.
_Start = tuple[Array, list[Array]]


def _without_reports(loop: Loop, consts: Sequence[Any]) -> tuple[Loop, Report | None]:
    """The loop without its own reports, and a function that makes them for an index."""
    reports = [eqn for eqn in loop.eqns if eqn.params.get("name") == REPORT]
    flags = variables(eqn.invars[-1] for eqn in reports)
    if not flags:
        return loop, None
    rest = [eqn for eqn in loop.eqns if eqn.params.get("name") != REPORT]
    values = [eqn.invars[0] for eqn in reports]
    inputs = [*loop.inputs.consts, loop.inputs.counter, *flags]
    needed = Program(inputs, [eqn for eqn in rest if not eqn.effects], values).pruned()
    if not needed.used() <= {*inputs, *(var for eqn in needed.eqns for var in eqn.outvars)}:
        return loop, None
    program = Program(inputs, [*needed.eqns, *reports], [])
    body = Program(loop.inputs.flat(), rest, loop.outputs.flat()).pruned()
    return (
        dataclasses.replace(loop, eqns=body.eqns),
        lambda index: program(*consts, index, *[np.True_] * len(flags)),
    )


def paced(runner: Runner) -> Runner:
    def run(loop: Loop, stretch: Stretch) -> tuple[list[Any], list[Any]]:
        quiet, report = _without_reports(loop, stretch.consts)
        if report is None or stretch.length < 2 * PARTS:
            return runner(loop, stretch)

        def block(state: _Start, rows: list[Array], length: int) -> tuple[_Start, list[Array]]:
            first, carry = state
            report(first)
            carry, stacked = runner(quiet, Stretch(stretch.consts, first, length, rows, carry))
            return (avals.plus(first, length), avals.retyped(carry, loop.inputs.carry)), stacked

        start, most = (stretch.first, list(stretch.carry)), stretch.length // PARTS
        (_, carry), stacked = emit.in_blocks(block, start, list(stretch.rows), stretch.length, most)
        return carry, stacked

    return run


def as_while(loop: Loop, operands: Operands) -> Results:
    loop, report = _without_reports(loop, operands.consts)
    if report is None:
        return emit.as_while(loop, operands)
    most = loop.length if operands.trips is None else operands.trips

    def while_loop(
        running: Callable[[WhileState], Array],
        step: Callable[[WhileState], WhileState],
        start: WhileState,
    ) -> WhileState:
        def stretch(state: WhileState) -> WhileState:
            first = state[0]
            report(first)
            with buffer.precision(first.dtype):
                # Short at first, as `break` may come long before the end.
                size = first >> 1 if most is None else jnp.minimum(first >> 1, most // PARTS)
                size = jnp.maximum(size, 1)

            def within(state: WhileState) -> jax.Array:
                with buffer.precision(first.dtype):
                    goes_on = state[0] - first < size
                return running(state) & goes_on

            return lax.while_loop(within, step, state)

        return lax.while_loop(running, stretch, start)

    return emit.as_while(loop, operands, while_loop)
