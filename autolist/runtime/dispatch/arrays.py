"""Reading from arrays at symbolic indices, and the array that `a[i] = x` leaves."""

from __future__ import annotations

import functools
import itertools
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike, DTypeLike

from autolist.runtime.core import buffer, context, updates
from autolist.runtime.core.symbolic import stands_for
from autolist.runtime.dispatch import escape, views
from autolist.runtime.heap import storage
from autolist.runtime.lists import stacking
from autolist.runtime.numeric import arithmetic, indexing, numbers
from autolist.runtime.numeric.arithmetic import maximum, minimum, where
from autolist.runtime.numeric.numbers import Number, span_of
from autolist.runtime.numeric.spans import INT32
from autolist.runtime.shapes import subscripts
from autolist.runtime.values import padded
from autolist.runtime.values.padded import AnyArray


def is_basic(key: object) -> bool:
    """Whether NumPy would give a view."""
    return all(
        type(part) is slice or part is None or part is ... or indexing.is_integer(part)
        for part in _parts(key)
    )


def _parts(key: object) -> tuple[Any, ...]:
    """The index for each axis, with lists made arrays as in NumPy."""
    parts = key if type(key) is tuple else (key,)
    return tuple(_as_vector(part) if type(part) is list else part for part in parts)


def _as_vector(indices: list[Any]) -> AnyArray | np.ndarray[Any, Any]:
    if escape.is_unknown(indices):
        return subscripts.as_array(stacking.as_any_array(indices))
    return np.asarray(indices, None if indices else int)


def read(array: jax.Array, key: object) -> Any:
    array, parts = storage.latest(array), _parts(key)
    result = _read(key, array)
    if not isinstance(result, jax.Array) or not result.ndim:
        return result
    if not is_basic(parts):
        context.session().has_transposed |= len(parts) > 1  # As in NumPy's `a[:, order]`.
        return views.distinct(result, array)
    made = storage.now() if indexing.has_symbolic(parts) else 0
    step = storage.Step(functools.partial(_read, key), None, parts, _is_contiguous(parts), made)
    return storage.view(result, array, step)


def _is_contiguous(parts: tuple[object, ...]) -> bool:
    """Whether the index takes one block of memory, as `a[i, 2:5, :]` does."""
    first, *rest = [*itertools.dropwhile(indexing.is_integer, parts), None]
    is_block = type(first) is not slice or first.step is None
    return is_block and all(
        part is None or part is ... or type(part) is slice and _is_everything(part) for part in rest
    )


def _is_everything(part: slice) -> bool:
    return part.start is None and part.stop is None and part.step is None


def _read(key: object, array: jax.Array) -> Any:
    parts = _parts(key)
    if subscripts.is_needed(array, parts):
        return subscripts.read(array, parts)
    first = (
        indexing.as_index(parts[0])
        if parts
        and indexing.is_integer(parts[0])
        and len(parts) < array.ndim + 1
        and (not isinstance(parts[0], jax.Array) or indexing.is_symbolic(parts[0]))
        else None
    )
    if (
        any(map(indexing.is_symbolic, parts))
        and all(map(indexing.is_integer, parts))
        and len(parts) <= array.ndim
        and 0 not in array.shape
    ):
        indices = [
            first if first is not None else indexing.as_index(parts[0]),
            *map(indexing.as_index, parts[1:]),
        ]
        starts = [_clamped(index, size) for index, size in zip(indices, array.shape, strict=False)]
        rest = array.shape[len(parts) :]
        block = lax.dynamic_slice(
            array,
            [*starts, *[np.int32(0)] * len(rest)],
            [*[1] * len(parts), *rest],
            allow_negative_indices=False,
        )
        result = lax.squeeze(block, range(len(parts)))
    else:
        key = parts if type(key) in (tuple, list) else key
        result = (
            array[key] if escape.is_calm() else escape.with_plain_values(key, array.__getitem__)
        )
    return result


def _clamped(index: int | Number, size: int) -> ArrayLike:
    """JAX's rule for a read. XLA does the clamping, once the index fits 32 bits."""
    size = indexing.as_size(size)
    index = where(index < 0, index + size, index)
    if not span_of(index) <= INT32:
        index = minimum(maximum(index, 0), size)
    return numbers.array_of(index, np.int32)


def _as_content(value: object, dtype: DTypeLike) -> Any:
    """NumPy's rule for a write: the value takes the array's dtype."""
    if stands_for(value, *numbers.TYPES):
        if not jnp.issubdtype(dtype, jnp.integer):
            return numbers.array_of(value, dtype)
        if value._type_() is not np.ndarray:
            return arithmetic.as_whole(value, dtype)
    if type(value) in numbers.PYTHON_KINDS:
        return np.array(value, dtype)
    value = stacking.as_any_array(value)
    value = value if padded.is_padded(value) else jnp.asarray(value)
    return value if value.dtype == dtype else value.astype(dtype)


def _write_block(
    array: jax.Array,
    value: Any,
    starts: list[Any],
    widths: tuple[int, ...],
    dropped: tuple[int, ...],
) -> jax.Array:
    """Lay `value` over a block of the array. It lacks the axes in `dropped`."""
    shape = tuple(width for axis, width in enumerate(widths) if axis not in dropped)
    while np.ndim(value) > len(shape) and np.shape(value)[0] == 1:
        value = value[0]
    block = jnp.broadcast_to(value, shape)
    if block.weak_type != array.weak_type:
        block = buffer.cast(block, array.dtype, array.weak_type)
    return updates.perform(updates.Write(array, lax.expand_dims(block, dropped), starts))


#: Eagerly, each of its steps would be dispatched by itself.
_write_block_at_once = jax.jit(_write_block, static_argnums=(3, 4))


def written(array: jax.Array, key: object, value: object) -> jax.Array:
    """A copy of `array` after `array[key] = value`."""
    parts, value = _parts(key), _as_content(value, array.dtype)
    if subscripts.is_needed(array, parts) or padded.is_padded(value):
        value = value if padded.is_padded(value) else jnp.asarray(value)
        return cast(jax.Array, subscripts.updated(array, parts, value))
    axes = indexing.axes_of(array, parts)
    if all(
        indexing.is_integer(part) or part is ... or (type(part) is slice and part.step in (None, 1))
        for part in parts
    ):
        starts: list[Any] = [0] * array.ndim
        widths, dropped = list(array.shape), []
        for axis, part in axes:
            if type(part) is slice:
                start, stop, _ = part.indices(array.shape[axis])
                starts[axis], widths[axis] = start, max(stop - start, 0)
            elif part is not ...:
                starts[axis], widths[axis] = (
                    indexing.checked_index(part, array.shape[axis], indexing.OUT_OF_BOUNDS),
                    1,
                )
                dropped.append(axis)
        write = _write_block_at_once if context.is_direct() else _write_block
        at = [numbers.array_of(start, np.int32) for start in starts]
        return write(array, value, at, tuple(widths), tuple(dropped))
    parts = escape.with_plain_values(parts, lambda plain: plain)
    indexing.require_within(array, parts)
    return views.distinct(array.at[parts].set(value), array, value)
