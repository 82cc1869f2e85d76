"""Running a loop as `lax.scan` or `lax.while_loop`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax import lax

from autolist.runtime.lists import buffer
from autolist.runtime.lowering.guarded import blank, typed
from autolist.runtime.lowering.loop import Inputs, Loop, Operands, Results, Stride


def scanned_rows(array: Any, stride: Stride, length: int) -> Any:
    """The rows that `length` iterations read, in order."""
    first, last = stride.start, stride.start + stride.step * (length - 1)
    with buffer.precision(array.dtype):
        rows = lax.slice_in_dim(array, min(first, last), max(first, last) + 1, abs(stride.step))
        return rows if stride.step > 0 else lax.rev(rows, (0,))


def row_at(array: Any, stride: Stride, index: Any) -> Any:
    at = buffer.cast(index, np.int32)
    at = at if stride == (0, 1) else stride.start + stride.step * at
    with buffer.precision(array.dtype):
        return buffer.read(array, at)


def first_index(loop: Loop) -> Any:
    return blank(loop.inputs.index.aval)


def successor(index: Any) -> Any:
    with buffer.precision(index.dtype):
        return lax.add(index, index.dtype.type(1))


def retyped(loop: Loop, carry: Sequence[Any]) -> list[Any]:
    return [typed(value, var.aval) for value, var in zip(carry, loop.inputs.carry, strict=True)]


def as_scan(loop: Loop, operands: Operands) -> Results:
    assert loop.length is not None
    counted = loop.inputs.index in loop.body.used()

    def step(state: Any, rows: Any) -> Any:
        index, carry = state
        outputs = loop.step(Inputs(operands.consts, index, np.True_, rows, carry))
        return (successor(index) if counted else None, retyped(loop, outputs.carry)), list(
            outputs.emitted
        )

    rows = [
        scanned_rows(array, stride, loop.length)
        for array, stride in zip(operands.arrays, loop.strides, strict=True)
    ]
    start = first_index(loop) if counted else None, retyped(loop, operands.carry)
    (_, carry), stacked = lax.scan(step, start, rows, length=loop.length)
    return Results(carry, stacked)


def within_count(loop: Loop, count: Any, index: Any, go: Any) -> Any:
    """Whether iteration `index` runs."""
    with buffer.precision(index.dtype):
        for limit in (count, None if loop.length is None else index.dtype.type(loop.length)):
            go = go if limit is None else lax.bitwise_and(go, lax.lt(index, limit))
    return go


def as_while(loop: Loop, operands: Operands) -> Results:
    def running(state: Any) -> Any:
        return within_count(loop, operands.count, state[0], state[1])

    def step(state: Any) -> Any:
        index, go, carry, stacked = state
        rows = [
            row_at(array, stride, index)
            for array, stride in zip(operands.arrays, loop.strides, strict=True)
        ]
        outputs = loop.step(Inputs(operands.consts, index, running(state), rows, carry))
        at = buffer.cast(index, np.int32)
        written = []
        for data, row in zip(stacked, outputs.emitted, strict=True):
            with buffer.precision(data.dtype):
                written.append(buffer.write(data, at, row))
        go = go if outputs.go is None else typed(outputs.go, jax.typeof(go))
        return successor(index), go, retyped(loop, outputs.carry), written

    stacked = [blank(atom.aval, loop.length) for atom in loop.outputs.emitted]
    start = first_index(loop), first_go(loop, operands), retyped(loop, operands.carry), stacked
    if loop.length == 0:
        return Results(start[2], stacked, *start[:2])
    trips, go, carry, stacked = lax.while_loop(running, step, start)
    return Results(carry, stacked, trips, go)


def first_go(loop: Loop, operands: Operands) -> Any:
    go = jax.numpy.asarray(True) if operands.go is None else operands.go
    return go if loop.outputs.go is None else typed(go, loop.outputs.go.aval)
