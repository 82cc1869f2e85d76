"""Primitives that a kernel has no code for, written in terms of those that it has."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import JaxprEqn
from jax.extend.random import threefry_prng_impl as threefry

from autolist.backends.codegen import linear_algebra
from autolist.backends.codegen.instructions import Unsuitable
from autolist.ir.program import Program
from autolist.runtime.core import avals

#: Takes the equation and its operands, and gives its results.
Definition = Callable[..., Sequence[Array]]
#: Primitives of the `lax` back end, which have their meaning as their implementation.
_OURS = "add put forward_only scale enter leave if_batched".split()


def _split(eqn: JaxprEqn, x: Array) -> list[Array]:
    ends = [0, *itertools.accumulate(map(int, eqn.params["sizes"]))]
    return [
        lax.slice_in_dim(x, *part, axis=eqn.params["axis"]) for part in itertools.pairwise(ends)
    ]


def _stack(eqn: JaxprEqn, *xs: Array) -> list[Array]:
    axis = eqn.params["axis"]
    return [lax.concatenate([lax.expand_dims(x, (axis,)) for x in xs], axis)]


def _unstack(eqn: JaxprEqn, x: Array) -> list[Array]:
    axis = eqn.params["axis"]
    return [lax.index_in_dim(x, k, axis, keepdims=False) for k in range(x.shape[axis])]


def _tile(eqn: JaxprEqn, x: Array) -> list[Array]:
    shape = [n for pair in zip(eqn.params["reps"], x.shape, strict=True) for n in pair]
    spread = lax.broadcast_in_dim(x, shape, range(1, 2 * x.ndim, 2))
    return [lax.reshape(spread, avals.of(eqn.outvars[0]).shape)]


def _top_k(eqn: JaxprEqn, x: Array) -> list[Array]:
    axis, key = eqn.params.get("axis", x.ndim - 1), x
    if jnp.issubdtype(x.dtype, jnp.floating):  # By sign and magnitude, which orders NaNs too.
        bits = lax.bitcast_convert_type(x, np.dtype(f"i{x.dtype.itemsize}"))
        key = lax.select(bits < 0, bits ^ jnp.iinfo(bits.dtype).max, bits)
    places = lax.broadcasted_iota(avals.of(eqn.outvars[1]).dtype, x.shape, axis)
    ordered = lax.sort((~key, x, places), axis, num_keys=1)[1:]
    return [lax.slice_in_dim(part, 0, eqn.params["k"], axis=axis) for part in ordered]


def _reduce_precision(eqn: JaxprEqn, x: Array) -> list[Array]:
    info, word = jnp.finfo(x.dtype), np.dtype(f"u{x.dtype.itemsize}").type
    if eqn.params["exponent_bits"] < info.nexp or not eqn.params["mantissa_bits"]:
        raise Unsuitable("there is no native code for this `reduce_precision`")
    if (dropped := info.nmant - eqn.params["mantissa_bits"]) <= 0:
        return [x]
    bits = lax.bitcast_convert_type(x, word)
    to_even = (bits >> word(dropped)) & word(1)
    bits = (bits + to_even + word(2 ** (dropped - 1) - 1)) & ~word(2**dropped - 1)
    return [lax.select(x != x, x, lax.bitcast_convert_type(bits, x.dtype))]


def _for_each(fn: Callable[..., Array], rank: int) -> Callable[..., Array]:
    for _ in range(rank):
        fn = jax.vmap(fn)
    return fn


def _keys(words: Array) -> list[Array]:
    return [jax.random.wrap_key_data(words, impl=threefry.name)]


def _random_bits(eqn: JaxprEqn, keys: Array) -> list[Array]:
    def draw(words: Array) -> Array:
        return threefry.random_bits(words, eqn.params["bit_width"], eqn.params["shape"])

    return [_for_each(draw, keys.ndim)(jax.random.key_data(keys))]


def _random_split(eqn: JaxprEqn, keys: Array) -> list[Array]:
    split = _for_each(lambda words: threefry.split(words, eqn.params["shape"]), keys.ndim)
    return _keys(split(jax.random.key_data(keys)))


def _random_fold_in(eqn: JaxprEqn, keys: Array, data: Array) -> list[Array]:
    shape = avals.of(eqn.outvars[0]).shape
    words = jnp.broadcast_to(jax.random.key_data(keys), (*shape, 2))
    return _keys(_for_each(threefry.fold_in, len(shape))(words, jnp.broadcast_to(data, shape)))


def _counts_in_two_words(eqn: JaxprEqn) -> list[Array]:
    shape = eqn.params["shape"]
    counts = functools.reduce(
        lax.add,
        (
            lax.broadcasted_iota(np.uint64, shape, axis) * np.uint64(math.prod(shape[axis + 1 :]))
            for axis in range(len(shape))
        ),
    )
    return [(counts >> np.uint64(32)).astype(np.uint32), counts.astype(np.uint32)]


def _ours(eqn: JaxprEqn, *args: Array) -> Sequence[Array]:
    results = eqn.primitive.impl(*args, **eqn.params)
    return results if eqn.primitive.multiple_results else [results]


def _peek(eqn: JaxprEqn, data: Array, *starts: Array) -> Sequence[Array]:
    """A kernel does its reads in order, so it needs no fence."""
    if eqn.params.get("batches"):
        return _ours(eqn, data, *starts)
    block = lax.dynamic_slice(data, starts, eqn.params["shape"], allow_negative_indices=False)
    if eqn.primitive.name == "autolist_take":
        zeros = jnp.zeros_like(block)
        data = lax.dynamic_update_slice(data, zeros, starts, allow_negative_indices=False)
    return [data, block]


def while_any(eqn: JaxprEqn, *args: Array) -> list[Array]:
    """A loop that `vmap` has given a flag for each example."""
    test, body = (eqn.params[name] for name in ("cond_jaxpr", "body_jaxpr"))
    split = eqn.params["cond_nconsts"]
    first = split + eqn.params["body_nconsts"]

    def flags(state: list[Array]) -> Array:
        return Program.of(test.jaxpr)(*test.consts, *args[:split], *state)[0]

    def step(state: list[Array]) -> list[Array]:
        going, after = (
            flags(state),
            Program.of(body.jaxpr)(*body.consts, *args[split:first], *state),
        )
        return [
            avals.select(lax.broadcast_in_dim(going, old.shape, range(going.ndim)), new, old)
            for new, old in zip(after, state, strict=True)
        ]

    return lax.while_loop(lambda state: flags(state).any(), step, list(args[first:]))


DEFINITIONS: dict[str, Definition] = {
    **linear_algebra.DEFINITIONS,
    "split": _split,
    "stack": _stack,
    "unstack": _unstack,
    "tile": _tile,
    "top_k": _top_k,
    "reduce_precision": _reduce_precision,
    "one_minus_square": lambda eqn, x: [(1 - x) * (1 + x)],
    **dict.fromkeys(["empty", "empty2"], lambda eqn: [avals.blank(avals.of(eqn.outvars[0]))]),
    "random_bits": _random_bits,
    "random_split": _random_split,
    "random_fold_in": _random_fold_in,
    "random_seed": lambda eqn, seeds: _keys(_for_each(threefry.seed, seeds.ndim)(seeds)),
    "iota_2x32_shape": _counts_in_two_words,
    **dict.fromkeys(["autolist_peek", "autolist_take"], _peek),
    **{f"autolist_{name}": _ours for name in _OURS},
}
