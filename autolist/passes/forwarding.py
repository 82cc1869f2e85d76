"""Answering a read of a large array from the write before it.

The writes of a branch, or of an iteration that may not count, are redone outside it, in place. One
that it also reads from would have to be done inside as well, on a copy of the whole array.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence

import jax
import numpy as np
from jax import Array, lax
from jax.extend.core import JaxprEqn, Var

from autolist.ir.program import Program, bind, spliced, variables
from autolist.runtime.core import avals


def reads_forwarded(program: Program) -> Program:
    """The same program, without the writes that only reads need."""
    writes = _avoidable_writes(program)
    if not writes:
        return program
    eqns = []
    for eqn in program.eqns:
        chain: list[JaxprEqn] = []
        data = _read_from(eqn)
        while data in writes:
            chain.insert(0, writes[data])
            (data,) = variables(chain[0].invars[:1])
        if chain and data is not None:
            inputs = [data, *eqn.invars[1:], *(x for write in chain for x in write.invars[1:])]
            eqns += spliced(functools.partial(_forwarded, eqn), inputs, eqn.outvars)
        else:
            eqns.append(eqn)
    return dataclasses.replace(program, eqns=eqns).pruned()


def _read_from(eqn: JaxprEqn) -> Var | None:
    is_read = eqn.primitive.name == "dynamic_slice"
    return next(iter(variables(eqn.invars[:1])), None) if is_read else None


def _avoidable_writes(program: Program) -> dict[Var, JaxprEqn]:
    """By their results, the writes that lead to nothing but small reads."""
    needed = set(variables(program.outputs))
    writes = {}
    for eqn in reversed(program.eqns):
        if _is_small_write(eqn) and eqn.outvars[0] not in needed:
            writes[eqn.outvars[0]] = eqn
        elif _read_from(eqn) is None or not avals.is_small_part(eqn.outvars[0], eqn.invars[0]):
            needed.update(variables(eqn.invars[:1]))
        needed.update(variables(eqn.invars[1:]))
    return writes


def _is_small_write(eqn: JaxprEqn) -> bool:
    if eqn.primitive.name != "dynamic_update_slice" or not variables(eqn.invars[:1]):
        return False
    data, block = eqn.invars[:2]
    return (
        avals.size(block) > 0
        and avals.is_small_part(block, data)
        and not jax.dtypes.issubdtype(avals.of(data).dtype, jax.dtypes.extended)
        and all(avals.is_local(avals.of(atom)) for atom in eqn.invars)
    )


def _forwarded(read: JaxprEqn, data: Array, *rest: Array) -> list[Array]:
    """`rest` has the read's starts, then the block and the starts of each write."""
    starts, aval = rest[: data.ndim], avals.of(read.outvars[0])
    (value,) = bind(read, [data, *starts])
    for first in range(data.ndim, len(rest), data.ndim + 1):
        block, *places = rest[first : first + data.ndim + 1]
        offsets = [
            _clamped(start, whole - size) - _clamped(place, whole - written)
            for start, place, whole, size, written in zip(
                starts, places, data.shape, value.shape, block.shape, strict=True
            )
        ]
        value = _overlaid(value, block, offsets)
    return [avals.typed(value, aval)]


def _clamped(start: Array, last: int) -> Array | np.int32:
    """Where a slice really starts."""
    if last == 0:
        return np.int32(0)
    return start.clip(0, min(last, np.iinfo(start.dtype).max)).astype(np.int32)


def _overlaid(value: Array, block: Array, offsets: Sequence[Array | np.int32]) -> Array:
    """`value`, with `block[i + offset]` at each index `i` for which the block has that element."""
    inside: list[Array] = []
    # The axes that shrink go first, so that nothing grows beyond the larger of the two.
    for axis in sorted(range(value.ndim), key=lambda k: value.shape[k] - block.shape[k]):
        size, written, offset = value.shape[axis], block.shape[axis], offsets[axis]
        if isinstance(offset, np.int32):  # Both span the axis.
            continue
        if size == 1:
            index = offset
        else:
            index = lax.broadcasted_iota(np.int32, value.shape, axis) + offset
        inside.append(index == 0 if written == 1 else (index >= 0) & (index < written))
        if written > 1:
            margins = [
                (size - 1, size - 1, 0) if k == axis else (0, 0, 0) for k in range(block.ndim)
            ]
            block = lax.pad(block, np.zeros((), block.dtype), margins) if size > 1 else block
            block = lax.dynamic_slice_in_dim(
                block, offset + np.int32(size - 1), size, axis, allow_negative_indices=False
            )
    block = lax.broadcast_in_dim(block, value.shape, range(value.ndim))
    return lax.select(functools.reduce(lax.bitwise_and, inside), block, value)
