"""Primitives that make or rearrange elements by their positions."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import JaxprEqn

from autolist.runtime.core import avals
from autolist.runtime.shapes.dimensions import Dim, is_open
from autolist.runtime.shapes.interpreter import (
    Application,
    NoRule,
    Shape,
    SizeFrame,
    dims_of,
    in_any_order,
    rule,
)
from autolist.runtime.values.extents import along, fitted, taken


@rule("iota", lambda eqn: [eqn.params["shape"][eqn.params["dimension"]]])
@rule("broadcast_in_dim empty", in_any_order)
def _with_shape(op: Application) -> Sequence[jax.Array]:
    return op.bind(*op.args, shape=op.frame.bounds(op.params["shape"]))


def _outline(shape: Shape) -> list[Dim]:
    """The traced dimensions of a shape, with the number of elements between each two."""
    outline = [1]
    for dim in shape:
        outline[-1:] = [outline[-1], dim, 1] if is_open(dim) else [outline[-1] * dim]
    return outline


def _reordered(eqn: JaxprEqn) -> Shape:
    old, new = (avals.of(atom).shape for atom in (eqn.invars[0], eqn.outvars[0]))
    return () if _outline(old) == _outline(new) and not eqn.params["dimensions"] else dims_of(eqn)


def reshaped(frame: SizeFrame, data: jax.Array, old: Shape, new: Shape) -> jax.Array:
    bounds = frame.bounds(new)
    if _outline(old) == _outline(new):
        return data.reshape(bounds)
    if any(map(is_open, old[1:])):  # There is padding between the rows.
        places: list[jax.Array] = []
        rest = jnp.arange(data.size, dtype=np.int32)
        for dim in reversed(old):
            rest, place = jnp.divmod(rest, jnp.maximum(frame.size(dim), 1))
            places.insert(0, place)
        data = data.at[tuple(places)].get(mode="clip")
    if not any(map(is_open, new[1:])):
        return fitted(data.ravel(), 0, math.prod(bounds)).reshape(bounds)
    flat = jnp.zeros((), np.int32)
    for dim in new:
        flat = flat[..., None] * frame.size(dim) + frame.positions(dim)
    return taken(data.ravel(), 0, flat)


@rule("reshape", _reordered)
def _reshape(op: Application) -> Sequence[jax.Array]:
    order = op.params["dimensions"] or range(len(op.shape()))
    old = [op.shape()[axis] for axis in order]
    return [reshaped(op.frame, lax.transpose(op.args[0], order), old, op.result_shape)]


@rule("rev", lambda eqn: [avals.of(eqn.invars[0]).shape[i] for i in eqn.params["dimensions"]])
def _reverse(op: Application) -> Sequence[jax.Array]:
    (data,) = op.args
    for axis in op.params["dimensions"]:
        data = op.frame.backwards(data, axis, op.shape()[axis])
    return [data]


def _resized(eqn: JaxprEqn) -> Shape:
    """The dimensions of the axes that an operation does not pass through whole."""
    old, new = (avals.of(atom).shape for atom in (eqn.invars[0], eqn.outvars[0]))
    return [dim for pair in zip(old, new, strict=True) if pair[0] != pair[1] for dim in pair]


@rule("slice", _resized)
def _slice(op: Application) -> Sequence[jax.Array]:
    (data,), frame = op.args, op.frame
    steps = op.params["strides"] or [1] * data.ndim
    for axis, (start, step) in enumerate(zip(op.params["start_indices"], steps, strict=True)):
        length = op.result_shape[axis]
        if step == 1:
            data = frame.shifted(data, axis, start, length)
        else:
            data = taken(data, axis, frame.size(start) + frame.size(step) * frame.positions(length))
    return [data]


@rule("split")
def _split(op: Application) -> Sequence[jax.Array]:
    lengths = op.params["sizes"]
    starts = itertools.accumulate(lengths, initial=0)
    return [op.frame.shifted(op.args[0], op.params["axis"], *x) for x in zip(starts, lengths)]


@rule("tile", _resized)
def _tile(op: Application) -> Sequence[jax.Array]:
    (data,), frame = op.args, op.frame
    for axis, (old, new) in enumerate(zip(op.shape(), op.result_shape, strict=True)):
        if old != new:
            data = taken(data, axis, frame.positions(new) % jnp.maximum(frame.size(old), 1))
    return [data]


def _joined(eqn: JaxprEqn) -> Shape:
    return [avals.of(atom).shape[eqn.params["dimension"]] for atom in eqn.invars]


@rule("concatenate", _joined)
def _concatenate(op: Application) -> Sequence[jax.Array]:
    axis, lengths = op.params["dimension"], _joined(op.eqn)
    (data,) = op.bind(*op.args)
    # Each part is laid over the padding of the one before.
    for count, part in enumerate(op.args):
        if any(map(is_open, lengths[:count])):
            start = op.frame.size(sum(lengths[:count]))
            data = lax.dynamic_update_slice_in_dim(data, part, start, axis)
    return [data]


@rule("pad")
def _pad(op: Application) -> Sequence[jax.Array]:
    (data, filler), frame = op.args, op.frame
    for axis, (low, high, gap) in enumerate(op.params["padding_config"]):
        if (low, high, gap) != (0, 0, 0):
            places = frame.positions(op.result_shape[axis]) - frame.size(low)
            places, between = jnp.divmod(places, frame.size(gap) + 1)
            is_kept = (between == 0) & (places >= 0) & (places < frame.size(op.shape()[axis]))
            data = jnp.where(along(is_kept, axis, data.ndim), taken(data, axis, places), filler)
    return [data]


def _start(op: Application, index: jax.Array, whole: Dim, part: Dim) -> jax.Array:
    """XLA moves a window that sticks out back inside, which must mean inside the real elements."""
    return jnp.clip(index, 0, op.frame.size(whole - part)).astype(np.int32)


@rule("dynamic_slice", _resized)
def _window(op: Application) -> Sequence[jax.Array]:
    data, *starts = op.args
    for axis, (whole, part) in enumerate(zip(op.shape(), op.result_shape, strict=True)):
        if whole != part:
            start = _start(op, starts[axis], whole, part)
            data = taken(data, axis, start + op.frame.positions(part))
    return [data]


@rule("dynamic_update_slice")
def _with_window(op: Application) -> Sequence[jax.Array]:
    data, update, *starts = op.args
    is_new = jnp.ones((), bool)
    for axis, (whole, part) in enumerate(zip(op.shape(0), op.shape(1), strict=True)):
        places = op.frame.positions(whole) - _start(op, starts[axis], whole, part)
        is_new &= along((places >= 0) & (places < op.frame.size(part)), axis, data.ndim)
        update = taken(update, axis, places)
    return [jnp.where(is_new, update, data)]


@rule("random_bits")
def _random(op: Application) -> Sequence[jax.Array]:
    """With JAX's default generator, the bits at a flat position do not depend on the shape."""
    (key,), shape = op.args, op.result_shape
    is_default = jax.config.jax_threefry_partitionable  # type: ignore[attr-defined]
    if key.ndim or not is_default or str(jax.random.key_impl(key)) != "threefry2x32":
        raise NoRule("this generator's numbers depend on the shape that is asked for")
    (bits,) = op.bind(key, shape=(math.prod(op.frame.bounds(shape)),))
    return [reshaped(op.frame, bits, [math.prod(shape)], shape)]
