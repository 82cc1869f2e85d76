"""`gather` and `scatter`, whose indices must be judged by the real size and not by the bound."""

from __future__ import annotations

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import JaxprEqn

from autolist.runtime.core import avals
from autolist.runtime.shapes.dimensions import is_open
from autolist.runtime.shapes.interpreter import Application, Shape, rule
from autolist.runtime.values.extents import along, fitted

_DROP, _CLIP = lax.GatherScatterMode.FILL_OR_DROP, lax.GatherScatterMode.CLIP
_NOWHERE = np.iinfo(np.int32).max


def _judged(op: Application, axes: Sequence[int], window: Shape, drops: bool) -> jax.Array:
    """The indices, with each that is out of range clamped, or sent far enough to be dropped."""
    indices = op.args[1] if op.args[1].dtype.itemsize >= 4 else op.args[1].astype(np.int32)
    if not axes:
        return indices
    last = jnp.stack([op.frame.size(op.shape()[axis] - window[axis]) for axis in axes])
    last = lax.broadcast(last.astype(indices.dtype), indices.shape[:-1])
    return jnp.where(indices <= last, indices, _NOWHERE) if drops else jnp.clip(indices, 0, last)


def _picked(eqn: JaxprEqn) -> Shape:
    """Only the axes that are picked from have an order. The indices may lie anywhere."""
    numbers, window = eqn.params["dimension_numbers"], eqn.params["slice_sizes"]
    pairs = enumerate(zip(avals.of(eqn.invars[0]).shape, window, strict=True))
    return [
        dim
        for axis, pair in pairs
        if pair[0] != pair[1] and axis not in numbers.operand_batching_dims
        for dim in pair
    ]


@rule("gather", _picked)
def _gather(op: Application) -> Sequence[jax.Array]:
    data, window = op.args[0], op.params["slice_sizes"]
    axes, bounds = op.params["dimension_numbers"].start_index_map, op.frame.bounds(window)
    for axis, (whole, part) in enumerate(zip(op.shape(), window, strict=True)):
        # A window that is padded must fit wherever it starts, or XLA would move it.
        may_move = is_open(part) and axis in axes and whole != part
        data = fitted(data, axis, max(data.shape[axis] + may_move * bounds[axis], bounds[axis]))
    drops = op.params["mode"] == _DROP
    return op.bind(
        data,
        _judged(op, axes, window, drops),
        slice_sizes=bounds,
        mode=_DROP if drops else _CLIP,
        indices_are_sorted=False,
        unique_indices=False,
    )


def _written(eqn: JaxprEqn) -> Shape:
    """The operand's axes and the windows have an order. The indices may lie anywhere."""
    operand, _, updates = (avals.of(atom).shape for atom in eqn.invars)
    return [*operand, *(updates[k] for k in eqn.params["dimension_numbers"].update_window_dims)]


@rule("scatter scatter-add scatter-sub scatter-mul scatter-min scatter-max", _written)
@rule("scatter_add scatter_sub scatter_mul scatter_min scatter_max", _written)
def _scatter(op: Application) -> Sequence[jax.Array]:
    """Each element of the update gets a whole index of its own, so that padding can be dropped."""
    numbers, frame, shape = op.params["dimension_numbers"], op.frame, op.shape(2)
    ndim, bounds, axes = len(op.shape()), frame.bounds(shape), numbers.scatter_dims_to_operand_dims
    squeezed = (*numbers.inserted_window_dims, *numbers.operand_batching_dims)
    spread = (axis for axis in range(ndim) if axis not in squeezed)
    # For an axis of the operand, the axis of the update that runs along it.
    runs = dict(zip(spread, numbers.update_window_dims, strict=True))
    window = [shape[runs[axis]] if axis in runs else 1 for axis in range(ndim)]
    batch = [axis for axis in range(len(shape)) if axis not in numbers.update_window_dims]
    batched = zip(numbers.operand_batching_dims, numbers.scatter_indices_batching_dims, strict=True)
    runs |= {axis: batch[theirs] for axis, theirs in batched}

    starts = _judged(op, axes, window, drops=op.params["mode"] != _CLIP)
    is_inside = ((starts >= 0) & (starts != _NOWHERE)).all(-1)
    is_real = frame.flags(shape) & lax.broadcast_in_dim(is_inside, bounds, batch)
    places = []
    for axis in range(ndim):
        place = jnp.zeros(bounds, np.int32)
        if axis in axes:
            start = starts[..., axes.index(axis)].astype(np.int32)
            place += lax.broadcast_in_dim(start, bounds, batch)
        if axis in runs:
            place += along(frame.positions(shape[runs[axis]]), runs[axis], len(shape))
        places.append(jnp.where(is_real, place, _NOWHERE))
    every = tuple(range(ndim))
    indices, updates = jnp.stack(places, -1), op.filled(2)
    if updates.size == 1:  # See `buffer.put_or_drop`.
        indices = jnp.stack([indices, jnp.full_like(indices, _NOWHERE)])
        updates = jnp.stack([updates, updates])
    return op.bind(
        op.filled(0),
        indices,
        updates,
        dimension_numbers=lax.ScatterDimensionNumbers((), every, every),
        mode=_DROP,
        indices_are_sorted=False,
    )
