"""Writing one row of a buffer, so that a loop of such writes and its gradient stay linear."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from autolist.runtime.core import buffer, updates
from autolist.runtime.core.context import here


def write_row(data: Any, index: Any, row: Any) -> jax.Array:
    """`data` with row `index` replaced. `index` is an int or an int32 tracer."""
    if here.region is not None and here.region.predicate is not None:
        # A staged branch merges a write that it knows of by the row, not by the buffer.
        starts = [np.int32(index) if type(index) is int else index, *[np.int32(0)] * np.ndim(row)]
        return updates.perform(updates.Write(data, lax.expand_dims(row, (0,)), starts))
    if isinstance(index, jax.core.Tracer) and jnp.issubdtype(data.dtype, jnp.inexact):
        return _fenced_write(data, index, row)
    return buffer.write(data, index, row)


@jax.custom_jvp
def _fenced_write(data: jax.Array, index: jax.Array, row: jax.Array) -> jax.Array:
    return buffer.write(data, index, row)


@_fenced_write.defjvp
def _fenced_write_jvp(primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    # The transpose reads a row of the cotangent and then clears it. To keep that order XLA would
    # copy the whole buffer at each step, unless the read stands in a computation of its own.
    index, (data, _, row) = primals[1], tangents
    cleared = buffer.write(data, index, jnp.zeros_like(row))
    return _fenced_write(*primals), lax.cond(index >= 0, _add_row, _add_row, cleared, index, row)


def _add_row(data: jax.Array, index: jax.Array, row: jax.Array) -> jax.Array:
    return data.at[index].add(row, mode="clip", wrap_negative_indices=False)
