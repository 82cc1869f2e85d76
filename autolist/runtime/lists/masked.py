"""`a[mask]` for a traced mask: like the stack of a list, an array of traced length."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from autolist.runtime.core import context, faults
from autolist.runtime.lists.stacking import Stack
from autolist.runtime.numeric import numbers
from autolist.runtime.numeric.numbers import Number
from autolist.runtime.numeric.spans import Span


def is_mask(part: object) -> bool:
    return isinstance(part, jax.core.Tracer) and part.dtype == bool and part.ndim > 0


def _count(mask: jax.Array) -> int | Number:
    """The same number each time, so that two selections are known to be of one length."""
    counts = context.region().numbers
    if (id(mask), bool) not in counts:
        count = numbers.from_array(mask.sum(dtype=np.int32), int, Span(0, mask.size))
        if not context.is_current(context.region()):
            return count
        counts[id(mask), bool] = mask, count
    return counts[id(mask), bool][1]


def _candidates(array: jax.Array, mask: jax.Array) -> jax.Array:
    """One row for each flag."""
    if mask.shape != array.shape[: mask.ndim]:
        raise IndexError(
            f"a boolean index of shape {mask.shape} does not match an array of shape {array.shape}"
        )
    return array.reshape(mask.size, *array.shape[mask.ndim :])


def selected(array: jax.Array, mask: jax.Array) -> jax.Array | Stack:
    rows = _candidates(array, mask)
    if not mask.size:
        return rows
    (places,) = jnp.nonzero(mask.ravel(), size=mask.size)
    return Stack.of(rows[places], _count(mask))


def assigned(array: jax.Array, mask: jax.Array, value: Any) -> jax.Array:
    """`array` after `array[mask] = value`, where `value` is one row or a `Stack` of them."""
    rows, flags = _candidates(array, mask), mask.ravel()
    if type(value) is Stack:
        if value.ndim != rows.ndim:
            value._refuse_()
        size = value.run.length
        fits = (size == _count(mask)) | (size == 1)
        faults.require(fits, ValueError, "the values do not match the mask in number")
        places = jnp.minimum(jnp.cumsum(flags), numbers.array_of(size, np.int32)) - 1
        value = value.run.gather(places)[0].astype(array.dtype)
    flags = flags.reshape(-1, *[1] * (rows.ndim - 1))
    return jnp.where(flags, value, rows).reshape(array.shape)
