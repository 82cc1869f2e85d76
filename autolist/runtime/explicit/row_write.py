"""Writing one row of a buffer, so that a loop of such writes and its gradient stay linear."""

from __future__ import annotations

from typing import Any

import jax
from jax.typing import ArrayLike

from autolist.ir import primitives
from autolist.runtime.core import avals, updates
from autolist.runtime.core.context import here


def write_row(data: ArrayLike, index: Any, row: ArrayLike) -> jax.Array:
    """`data` with row `index` replaced. `index` is an int or an int32 tracer."""
    write = updates.of_row(data, index, row)
    if here.region is not None and here.region.predicate is not None:
        # A staged branch merges a write that it knows of by the row, not by the buffer.
        return updates.perform(write)
    types = [jax.typeof(value) for value in (data, index, row)]
    is_float = avals.is_inexact(types[0])
    if isinstance(index, jax.core.Tracer) and is_float and all(map(avals.is_local, types)):
        return primitives.put.bind(data, write.block, *write.starts, shape=write.block.shape)[0]
    return updates.applied(write)
