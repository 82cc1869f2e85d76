"""Primitives that combine the elements along an axis: reductions, products, scans and sorts."""

from __future__ import annotations

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from autolist.runtime.shapes.dimensions import is_open
from autolist.runtime.shapes.interpreter import Application, NoRule, in_any_order, rule


def _extreme(dtype: np.dtype[np.generic], above: bool) -> ArrayLike:
    """A value that no other is above, or below."""
    if dtype == np.dtype(bool):
        return above
    if jnp.issubdtype(dtype, jnp.integer):
        return np.array(jnp.iinfo(dtype).max if above else jnp.iinfo(dtype).min, dtype)
    end = np.inf if above else -np.inf
    return complex(end, end) if jnp.issubdtype(dtype, jnp.complexfloating) else end


def _identity(op: Application) -> ArrayLike:
    """The value that leaves the result as it is."""
    name, dtype = op.eqn.primitive.name, op.args[0].dtype
    if name.endswith(("min", "max", "top_k")):
        return _extreme(dtype, above=name.endswith("min"))
    return ~np.zeros((), dtype) if name == "reduce_and" else int(name.endswith("prod"))


@rule("argmax argmin top_k")  # A tie goes to the first, so never to the padding at the end.
@rule(
    "reduce_sum reduce_prod reduce_max reduce_min reduce_and reduce_or reduce_xor cumsum cumprod",
    in_any_order,
)
def _reduce(op: Application) -> Sequence[jax.Array]:
    if is_open(op.params.get("k")):
        raise NoRule("`top_k` needs a fixed `k`")
    return op.bind(op.filled(0, _identity(op)))


@rule("cummax cummin cumlogsumexp")
def _running(op: Application) -> Sequence[jax.Array]:
    # Their infinite identities would give NaN gradients. Padding that comes last needs none.
    axis, frame, shape = op.params["axis"], op.frame, op.shape()
    if not op.params["reverse"]:
        return op.bind(op.filled())
    turned = frame.filled(frame.backwards(op.args[0], axis, shape[axis]), shape)
    return [frame.backwards(op.bind(turned, reverse=False)[0], axis, shape[axis])]


@rule("dot_general", in_any_order)
def _product(op: Application) -> Sequence[jax.Array]:
    return op.bind(op.filled(0), op.filled(1))


@rule("conv_general_dilated")
def _convolution(op: Application) -> Sequence[jax.Array]:
    """Zeros at the end of the signal are like the zeros that it is padded with anyway."""
    params, frame = op.params, op.frame
    numbers, counts = params["dimension_numbers"], ("feature_group_count", "batch_group_count")
    is_grouped = any(params[count] != 1 for count in counts) and any(
        is_open(op.shape(side)[axis]) for side in (0, 1) for axis in numbers[side][:2]
    )
    lows, taps = [low for low, _ in params["padding"]], [op.shape(1)[i] for i in numbers[1][2:]]
    if is_grouped or any(map(is_open, [*lows, *taps])):
        raise NoRule("this convolution has no rule for padding")
    padding = []
    for i, (low, _) in enumerate(params["padding"]):
        rows, taps = (op.args[side].shape[numbers[side][i + 2]] for side in (0, 1))
        wanted = frame.bound(op.result_shape[numbers.out_spec[i + 2]])
        reach = (wanted - 1) * params["window_strides"][i] + (taps - 1) * params["rhs_dilation"][i]
        padding.append((low, max(reach - low - (rows - 1) * params["lhs_dilation"][i], 0)))
    return op.bind(op.filled(0), op.filled(1), padding=tuple(padding))


@rule("sort")
def _sort(op: Application) -> Sequence[jax.Array]:
    if not is_open(op.shape()[op.params["dimension"]]):
        return op.bind(*op.args)
    is_padding = ~op.frame.flags(op.shape())
    return op.bind(is_padding, *op.args, num_keys=op.params["num_keys"] + 1)[1:]


@rule("fft")
def _fourier(op: Application) -> Sequence[jax.Array]:
    if any(map(is_open, op.params["fft_lengths"])):
        raise NoRule("a Fourier transform needs a fixed length")
    return op.bind(*op.args)
