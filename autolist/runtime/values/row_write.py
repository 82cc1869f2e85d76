"""Writing into a list's buffer, so that a loop of such writes and its gradient stay linear.

JAX's own transpose of a write copies the buffer in each iteration, and that of `primitives.put`
does not. A staged loop swaps one for the other by itself, but the user's `lax.scan` does not.
"""

from __future__ import annotations

import jax

from autolist.ir import primitives
from autolist.runtime.core import avals, buffer, context, updates


def written(
    data: buffer.Rows, index: buffer.Row, block: buffer.Rows, *, opaque: bool = False
) -> jax.Array:
    """`data` with the rows of `block` laid over it from row `index` on.

    An `opaque` write is a `put` in a staged loop too. The loop's passes then leave it alone, and
    the loop needs no derivative of its own, which would keep JAX from dropping unused state.
    """
    write = updates.Write(data, block, buffer.starts_of(data, index))
    if isinstance(index, jax.core.Tracer) and not _must_be_seen(opaque):
        types = [jax.typeof(value) for value in (data, index, block)]
        if avals.is_inexact(types[0]) and all(map(avals.is_local, types)):
            return primitives.put.bind(data, block, *write.starts, shape=block.shape)[0]
    return updates.perform(write)


def _must_be_seen(opaque: bool) -> bool:
    if (region := context.staged_region()) is None:
        return False
    # A staged branch merges a write that it knows of by the row, not by the buffer.
    return region.predicate is not None or not opaque
