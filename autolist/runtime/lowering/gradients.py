"""Derivatives of loops. The loop itself leaves early; only its derivative is a `scan`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
from jax import lax
from jax.custom_derivatives import SymbolicZero

from autolist.runtime.lowering import emit
from autolist.runtime.lowering.guarded import blank, typed
from autolist.runtime.lowering.loop import Inputs, Loop, Operands, Results

Runner = Callable[[Loop, Operands], Results]


def with_derivative(plain: Runner, loop: Loop, operands: Operands) -> Results:
    leaves, tree = jax.tree.flatten(operands)

    @jax.custom_jvp
    def run(*values: Any) -> Results:
        return plain(loop, tree.unflatten(values))

    def rule(values: Any, tangents: Any) -> Any:
        moving = [i for i, tangent in enumerate(tangents) if type(tangent) is not SymbolicZero]

        def of_moving(*changed: Any) -> Results:
            merged = dict(enumerate(values)) | dict(zip(moving, changed, strict=True))
            return _differentiable(loop, tree.unflatten(merged.values()))

        return jax.jvp(of_moving, [values[i] for i in moving], [tangents[i] for i in moving])

    run.defjvp(rule, symbolic_zeros=True)
    results: Results = run(*leaves)
    return results


def _differentiable(loop: Loop, operands: Operands) -> Results:
    derivative = loop.derivative
    assert derivative is not None
    length = derivative.bound if loop.length is None else loop.length
    if length is None:
        return emit.as_while(loop, operands)
    results = _as_masked_scan(loop, operands, length)
    if loop.length is None:
        derivative.exceeded(emit.within_count(loop, operands.count, results.trips, results.go))
    return results


def _as_masked_scan(loop: Loop, operands: Operands, length: int) -> Results:
    def step(state: Any, rows: Any) -> Any:
        index, go, _ = state
        active = emit.within_count(loop, operands.count, index, go)

        def iterate() -> Any:
            outputs = loop.step(Inputs(operands.consts, index, active, rows, state[2]))
            going = go if outputs.go is None else typed(outputs.go, jax.typeof(go))
            emitted = [
                typed(x, atom.aval)
                for x, atom in zip(outputs.emitted, loop.outputs.emitted, strict=True)
            ]
            return (emit.successor(index), going, emit.retyped(loop, outputs.carry)), emitted

        return lax.cond(
            active, iterate, lambda: (state, [blank(atom.aval) for atom in loop.outputs.emitted])
        )

    rows = [
        emit.scanned_rows(array, stride, length)
        for array, stride in zip(operands.arrays, loop.strides, strict=True)
    ]
    start = (
        emit.first_index(loop),
        emit.first_go(loop, operands),
        emit.retyped(loop, operands.carry),
    )
    (trips, go, carry), stacked = lax.scan(step, start, rows, length=length)
    return Results(carry, stacked, trips, go)
