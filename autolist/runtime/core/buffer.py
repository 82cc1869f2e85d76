"""Rows in a preallocated array: the storage under every kind of list.

`Segment`, for Python's lists and `TensorList`, and `Packed`, for `TensorArray` and `list_ops`, say
which rows hold elements and what those mean. Both move rows with these functions. A segment
writes a row with `updates.py`, and `Packed` with `values/row_write.py`. Nothing here checks an
index. Callers do, and pass one that is not negative.
"""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.core import ShapedArray
from jax.sharding import NamedSharding
from jax.typing import ArrayLike, DTypeLike

from autolist import causes
from autolist.runtime.core.refusal import Refusal

WIDE_DTYPES = frozenset(map(np.dtype, ("int64", "uint64", "float64", "complex128")))

#: An array with one row for each element, or for each of several indices.
Rows: TypeAlias = "jax.Array | np.ndarray[Any, Any]"
#: The number of a row: an int, or an int32 scalar.
Row: TypeAlias = int | np.int32 | jax.Array


def precision(dtype: object) -> contextlib.AbstractContextManager[Any]:
    """The mode in which JAX leaves `dtype` as it is."""
    return jax.enable_x64(True) if dtype in WIDE_DTYPES else contextlib.nullcontext()


def sharding_of(aval: ShapedArray) -> NamedSharding | None:
    """The sharding that is part of this type, on a mesh with explicit axes, or else None."""
    return aval.sharding if any(aval.sharding.spec) else None


def allocate(
    shape: tuple[int, ...], dtype: DTypeLike, sharding: NamedSharding | None = None
) -> jax.Array:
    """Zeros of any dtype, PRNG keys and 64-bit numbers included."""
    with precision(dtype):
        return lax.full(shape, 0, dtype, sharding=sharding)


def read(data: Rows, index: Row) -> jax.Array:
    """Row `index`."""
    starts = starts_of(data, index)
    row = lax.dynamic_slice(data, starts, (1, *data.shape[1:]), allow_negative_indices=False)
    return lax.squeeze(row, (0,))


def starts_of(data: Rows, index: Row) -> list[ArrayLike]:
    first = np.int32(index) if isinstance(index, int) else index
    return [first, *[first.dtype.type(0)] * (data.ndim - 1)]


def write_rows(data: jax.Array, index: Row, rows: jax.Array) -> jax.Array:
    """`data` with `rows` laid over it from row `index` on."""
    return lax.dynamic_update_slice(
        data, rows, starts_of(data, index), allow_negative_indices=False
    )


def gather(data: Rows, indices: Rows) -> jax.Array:
    """The rows at `indices`."""
    within_a_row = tuple(range(indices.ndim, indices.ndim + data.ndim - 1))
    axes = lax.GatherDimensionNumbers(within_a_row, collapsed_slice_dims=(0,), start_index_map=(0,))
    starts = indices.reshape(*indices.shape, 1)
    with precision(data.dtype):
        return lax.gather(data, starts, axes, (1, *data.shape[1:]), mode="clip")


def scatter(data: Rows, indices: Rows, rows: jax.Array, enabled: jax.Array) -> jax.Array:
    """`data` with each of `rows` at its index, if it is `enabled`. Those must not collide."""
    with precision(data.dtype):
        return put_or_drop(jnp.asarray(data), jnp.where(enabled, indices, len(data)), rows)


def put_or_drop(data: jax.Array, places: jax.Array, rows: jax.Array, axis: int = 0) -> jax.Array:
    """`data` with each of `rows` at its place along an axis, unless that is out of range."""
    if places.shape == (1,):
        # In JAX 0.10, dropping the only row of a scatter into a slice gives the wrong elements.
        places = jnp.append(places, np.array(data.shape[axis], places.dtype))
    return data.at[(*[slice(None)] * axis, places)].set(
        rows, mode="drop", wrap_negative_indices=False
    )


def mask(rows: int, length: Row) -> jax.Array:
    """Which of `rows` rows are among the first `length`."""
    return jnp.arange(rows, dtype=np.int32) < length


def resize(data: jax.Array, rows: int) -> jax.Array:
    """The first `rows` rows, padded with zeros if there are fewer."""
    if rows <= len(data):
        return data if rows == len(data) else lax.slice_in_dim(data, 0, rows)
    shape = rows - len(data), *data.shape[1:]
    return lax.concatenate([data, allocate(shape, data.dtype, sharding_of(jax.typeof(data)))], 0)


def stack(rows: Sequence[jax.Array]) -> jax.Array:
    """Arrays of one shape and dtype as one array, in time linear in their number."""
    on_host = len(rows) > 16 and not any(isinstance(row, jax.core.Tracer) for row in rows)
    if on_host and not jnp.issubdtype(rows[0].dtype, jax.dtypes.extended):
        # XLA compiles a concatenation anew for each count, and slowly for a long one.
        with precision(rows[0].dtype):
            return jnp.asarray(np.stack([np.asarray(row) for row in rows]))
    with precision(rows[0].dtype):
        return lax.stack(list(rows), 0)


def _on_host(value: object, dtype: np.dtype[Any]) -> np.ndarray[Any, Any]:
    result = np.array(value, dtype)  # A copy, as JAX may use it after the user has changed it.
    if (
        dtype.kind in "iu"
        and np.asarray(value).dtype.kind in "iu"
        and not np.array_equal(result, np.asarray(value))
    ):
        raise Refusal(causes.INT_DOES_NOT_FIT.of(dtype=dtype))
    return result


def cast(value: object, dtype: DTypeLike, weak: bool = False) -> Any:
    """`value` as `dtype`, whatever the 64-bit mode."""
    is_wide = False
    if isinstance(value, jax.Array):
        aval = jax.typeof(value)
        if aval.dtype == dtype and aval.weak_type == weak:
            return value
        is_wide = aval.dtype in WIDE_DTYPES
    is_wide = is_wide or np.dtype(dtype) in WIDE_DTYPES
    with jax.enable_x64(True) if is_wide else contextlib.nullcontext():
        if not isinstance(value, jax.Array):
            value = jnp.asarray(_on_host(value, np.dtype(dtype)))
            if not weak:
                return value
        return lax.convert_element_type_p.bind(
            value, new_dtype=np.dtype(dtype), weak_type=weak, sharding=None
        )
