"""Python's rules for an index, which may be symbolic."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import export

from autolist import causes
from autolist.runtime.core import buffer, context, faults
from autolist.runtime.core.refusal import Refusal
from autolist.runtime.core.symbolic import StagedValue
from autolist.runtime.numeric import arithmetic, like_numpy, numbers, numpy_views
from autolist.runtime.numeric.arithmetic import where
from autolist.runtime.numeric.numbers import Number, span_of
from autolist.runtime.numeric.spans import Span

OUT_OF_BOUNDS = "array index out of bounds"
#: Gives row `index` of an array. A staged loop passes one that can scan over the array.
Reader = Callable[[jax.Array, int | Number], jax.Array]


def is_symbolic(index: object) -> bool:
    return isinstance(index, Number | jax.core.Tracer)


def has_symbolic(key: object) -> bool:
    """Whether any part of a subscript is symbolic."""
    if type(key) is slice:
        return any(map(is_symbolic, (key.start, key.stop, key.step)))
    return any(map(has_symbolic, key)) if type(key) is tuple else is_symbolic(key)


def is_integer(part: object) -> bool:
    if type(part) is Number:
        return part.kind is int or (
            part.kind not in (bool, float) and part.kind.dtype.kind in "iu" and not part.kind.shape
        )
    return type(part) is int or (
        isinstance(part, np.integer | jax.Array)
        and not part.ndim
        and jnp.issubdtype(part.dtype, jnp.integer)
    )


def as_index(value: Any) -> Any:
    """`operator.index`, for a value that may be symbolic."""
    if type(value) is Number:
        if value.kind in (bool, int):
            return numbers.linear((1, value))
        if is_integer(value):
            return arithmetic.apply(int, value)
    elif not isinstance(value, jax.core.Tracer):
        return as_size(value) if export.is_symbolic_dim(value) else operator.index(value)
    elif value.ndim == 0 and jnp.issubdtype(value.dtype, jnp.integer):
        return numbers.from_array(value, int)
    raise TypeError("only integers and scalar integer arrays can be used as an index")


def as_size(size: Any) -> Any:
    """A dimension as an int, which is traced if `jax.export` has left it symbolic."""
    is_open = type(size) not in (int, Number) and export.is_symbolic_dim(size)
    return numbers.from_array(jnp.asarray(size), int, Span(lo=0)) if is_open else size


def length_of(value: StagedValue) -> int | Number:
    """`len(value)`."""
    length, most = as_index(value._length_()), value._most_()
    return length if most is None else numbers.limited(length, Span(0, most))


def checked_index(index: object, size: int | Number, message: str) -> int | Number:
    """`index` counted from the start, once it is sure to be in range."""
    index, size = as_index(index), as_size(size)
    if type(index) is Number and span_of(size).hi == 0:
        raise IndexError(message)
    position = where(index < 0, index + size, index)
    shown = message + " (index {0}, length {1})" if "index" in message else message
    values = (index, size) if "index" in message else ()
    faults.require(arithmetic.both(position >= 0, position < size), IndexError, shown, *values)
    return numbers.limited(position, Span(0, max(span_of(size).hi - 1, 0)))


def axes_of(array: jax.Array, key: tuple[Any, ...]) -> list[tuple[int, Any]]:
    """Each part of an index into an array, with the axis that it starts at."""

    def width(part: object) -> int:
        if part is None or part is ... or numbers.kind_of(part) is bool:
            return 0
        return (
            len(getattr(part, "shape", ())) if getattr(part, "dtype", None) == np.dtype(bool) else 1
        )

    spare = array.ndim - sum(map(width, key))
    if spare < 0:
        raise IndexError(f"too many indices for an array of {array.ndim} dimensions")
    result, axis = [], 0
    for part in key:
        result.append((axis, part))
        axis += spare if part is ... else width(part)
    return result


def require_within(array: jax.Array, key: tuple[Any, ...]) -> None:
    """NumPy's check of an index made of plain values and arrays."""
    for axis, part in axes_of(array, key):
        if type(part) is int or hasattr(part, "dtype") and jnp.issubdtype(part.dtype, jnp.integer):
            size = array.shape[axis]
            module: ModuleType = jnp if isinstance(part, jax.core.Tracer) else np
            signed = module.asarray(part).astype(np.int32)
            faults.require(((signed >= -size) & (signed < size)).all(), IndexError, OUT_OF_BOUNDS)


def checked_read(array: jax.Array, key: tuple[Any, ...]) -> jax.Array:
    """`array[key]`, raising where NumPy would."""
    parts, vectors = [], []
    for axis, part in axes_of(array, key):
        is_scalar = type(part) is Number and not getattr(part.kind, "shape", ())
        if is_scalar:
            part = numbers.array_of(checked_index(part, array.shape[axis], OUT_OF_BOUNDS), np.int32)
        parts.append(part.weak() if type(part) is Number else part)
        vectors.append(slice(None) if is_scalar else parts[-1])
    require_within(array, tuple(vectors))
    with buffer.precision(array.dtype):
        return array[tuple(parts)]


def read_row(array: jax.Array, index: int | Number) -> jax.Array:
    return buffer.read(array, numbers.array_of(index, np.int32))


def numpy_subscript(array: object, key: object) -> object:
    """`array[key]` for a NumPy value, either of which may be symbolic."""
    parts = key if type(key) is tuple else (key,)
    if not any(type(part) is slice and has_symbolic(part) for part in parts):
        return numpy_item(array, parts)
    # A window that moves is read as it is from an array of JAX's.
    dtype, getitem = numbers.kind_of(array).dtype, context.gate().call(operator.getitem)
    numpy_views.note_base(array)
    with buffer.precision(dtype):
        window = getitem(numbers.array_of(array, dtype), parts)
    if not isinstance(window, jax.Array):
        raise Refusal(causes.CHANGING_SLICE)
    with buffer.precision(dtype):
        return like_numpy.of(window)


def numpy_item(array: Any, key: tuple[Any, ...], read: Reader = read_row) -> object:
    """The same, for a key with no symbolic slice."""
    key = tuple(like_numpy.of(part) if isinstance(part, jax.Array) else part for part in key)
    kind = numbers.kind_of(array)
    if kind is None:
        raise Refusal(causes.INDEXES_OBJECTS.of(dtype=array.dtype))
    # Any index will do to find the result's type, and 0 is in range if any is.
    anywhere = tuple(numbers.sample(part) * 0 if type(part) is Number else part for part in key)
    if type(array) is np.ndarray and np.may_share_memory(array[anywhere], array):
        numpy_views.note_base(array)
    if all(map(numbers.is_static, (array, *key))):
        example = None if type(array) is Number else array[anywhere]
        return numbers.on_host(lambda whole, *at: whole[at], [array, *key], example)
    with contextlib.nullcontext() if type(array) is Number else jax.core.eval_context():
        whole = numbers.array_of(array, kind.dtype)
    span = span_of(array)
    if type(array) is not Number and kind.dtype.kind in "iu" and array.size:
        span = Span(int(array.min()), int(array.max()))
    if len(key) == 1 and read is not read_row:
        return like_numpy.of(read(whole, key[0]), span)
    numbers.sample(array)[anywhere]  # NumPy's own error for an index of the wrong form.
    return like_numpy.of(checked_read(whole, key), span)
