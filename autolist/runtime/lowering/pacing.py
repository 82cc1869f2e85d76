"""Moving a progress bar's reports out of a loop's body, to between stretches of iterations.

Even a callback that is never taken keeps XLA from compiling a small body to one kernel, which
makes it ten times slower.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from autolist.runtime.lists import buffer
from autolist.runtime.lowering.loop import Loop, Operands
from autolist.runtime.lowering.program import Program, variables

#: The name of a report's equation. Its last operand says whether the report is due.
REPORT = "staged_progress"
#: A long loop reports once for each of this many parts of its count.
PARTS = 100

Report = Callable[[Any], Any]


def _without_reports(loop: Loop, operands: Operands) -> tuple[Loop, Report | None]:
    """The loop without its own reports, and a function that makes them for an index."""
    reports = [eqn for eqn in loop.eqns if eqn.params.get("name") == REPORT]
    flags = variables(eqn.invars[-1] for eqn in reports)
    if not flags:
        return loop, None
    rest = [eqn for eqn in loop.eqns if eqn.params.get("name") != REPORT]
    values = [eqn.invars[0] for eqn in reports]
    inputs = [*loop.inputs.consts, loop.inputs.index, *flags]
    needed = Program(inputs, [eqn for eqn in rest if not eqn.effects], values).pruned()
    if not needed.used() <= {*inputs, *(var for eqn in needed.eqns for var in eqn.outvars)}:
        return loop, None
    program = Program(inputs, [*needed.eqns, *reports], [])
    body = Program(loop.inputs.flat(), rest, loop.outputs.flat()).pruned()
    return (
        dataclasses.replace(loop, eqns=body.eqns),
        lambda index: program(*operands.consts, index, *[np.True_] * len(flags)),
    )


def scan_for(loop: Loop, operands: Operands) -> tuple[Loop, Callable[..., Any]]:
    """The loop to run, and what to call in place of `lax.scan`."""
    if loop.length is None or loop.length < 2 * PARTS:
        return loop, lax.scan
    loop, report = _without_reports(loop, operands)
    dtype = loop.inputs.index.aval.dtype
    return loop, lax.scan if report is None else functools.partial(_scan, report, dtype)


def _scan(report: Report, dtype: Any, step: Any, state: Any, rows: Any, length: int) -> Any:
    size = length // PARTS
    parts, left = divmod(length, size)

    def stretch(state: Any, inputs: Any) -> Any:
        report(inputs[0])
        return lax.scan(step, state, inputs[1], length=size)

    def each(fn: Callable[..., Any], *lists: Any) -> list[Any]:
        results = []
        for arrays in zip(*lists, strict=True):
            with buffer.precision(arrays[0].dtype):
                results.append(fn(*arrays))
        return results

    whole = parts * size
    starts = buffer.cast(np.arange(0, whole, size), dtype)
    heads = each(lambda x: x[:whole].reshape(parts, size, *x.shape[1:]), rows)
    state, stacked = lax.scan(stretch, state, (starts, heads))
    stacked = each(lambda x: x.reshape(whole, *x.shape[2:]), stacked)
    if left:
        state, last = lax.scan(step, state, each(lambda x: x[whole:], rows), length=left)
        stacked = each(lambda x, y: lax.concatenate([x, y], 0), stacked, last)
    return state, stacked


def while_for(loop: Loop, operands: Operands) -> tuple[Loop, Callable[..., Any]]:
    """The same for `lax.while_loop`, whose state starts with the index."""
    loop, report = _without_reports(loop, operands)
    if report is None:
        return loop, lax.while_loop
    most = loop.length if operands.count is None else operands.count

    def while_loop(running: Any, step: Any, start: Any) -> Any:
        def stretch(state: Any) -> Any:
            first = state[0]
            report(first)
            with buffer.precision(first.dtype):
                # Short at first, as `break` may come long before the end.
                size = first >> 1 if most is None else jnp.minimum(first >> 1, most // PARTS)
                size = jnp.maximum(size, 1)

            def within(state: Any) -> Any:
                with buffer.precision(first.dtype):
                    goes_on = state[0] - first < size
                return running(state) & goes_on

            return lax.while_loop(within, step, state)

        return lax.while_loop(running, stretch, start)

    return loop, while_loop
