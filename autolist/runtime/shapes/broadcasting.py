"""Making sizes agree that only the data can show to be equal."""

from __future__ import annotations

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from autolist.runtime.core import faults
from autolist.runtime.numeric import arithmetic, numbers
from autolist.runtime.numeric.numbers import span_of
from autolist.runtime.numeric.spans import Span
from autolist.runtime.shapes.sizes import Size
from autolist.runtime.values import padded
from autolist.runtime.values.extents import Extent, int32, moved, same_size, taken
from autolist.runtime.values.padded import AnyArray

_MISMATCH = "the shapes of these arrays do not match: one has length {0}, and the other {1}"


def require_equal(a: Size, b: Size, or_one: bool, kind: type[Exception] = ValueError) -> None:
    """Raise unless `a` is `b`, or with `or_one`, can be broadcast to it."""
    if not same_size(a, b):
        faults.require(arithmetic.either(a == b, or_one and a == 1), kind, _MISMATCH, a, b)


def common(a: Size, b: Size, a_stretches: bool, b_stretches: bool) -> Size:
    """The one size of two axes, each of which may be allowed to be 1 instead."""
    is_a_one, is_b_one = a_stretches and a == 1, b_stretches and b == 1
    fits = arithmetic.either(a == b, arithmetic.either(is_a_one, is_b_one))
    faults.require(fits, ValueError, _MISMATCH, a, b)
    if is_a_one is False and is_b_one is False:
        return b if type(b) is int else numbers.limited(a, span_of(b))
    if is_a_one is False or is_b_one is False:
        return a if is_a_one is False else b
    return numbers.limited(arithmetic.where(is_a_one, b, a), Span(lo=0))


def stretched(
    data: jax.Array,
    axis: int,
    source: Extent,
    target: Extent,
    rows: int,
    may_broadcast: bool = True,
) -> jax.Array:
    """As `moved`, where `source` may turn out to have one element for all."""
    result = moved(data, axis, source, target, rows)
    if not may_broadcast or same_size(source.size, target.size) or 1 not in span_of(source.size):
        return result
    first = jnp.argmax(source.mask) if source.mask is not None else int32(source.offset)
    is_one = numbers.array_of(source.size == 1, np.bool_)
    return jnp.where(is_one, taken(data, axis, jnp.reshape(first, 1)), result)


def spread_over(value: AnyArray, extents: Sequence[Extent], shape: Sequence[int]) -> jax.Array:
    """Data of this `shape` that has `value`, broadcast as for an assignment, at `extents`."""
    data, own = padded.data_of(value), list(padded.extents_of(value))
    while len(own) > len(extents):
        require_equal(own[0].size, 1, or_one=False)
        data = moved(data, 0, own.pop(0), Extent(1), 1)[0]
    for axis, source in enumerate(own):
        theirs = axis + len(extents) - len(own)
        if not same_size(source.size, 1):
            require_equal(source.size, extents[theirs].size, or_one=True)
            data = stretched(data, axis, source, extents[theirs], shape[theirs])
    return jnp.broadcast_to(data, shape)
