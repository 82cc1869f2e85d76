"""Python's rules for an index, which may be symbolic."""

from __future__ import annotations

import operator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import export

from autolist.runtime.core import buffer, faults
from autolist.runtime.numeric import arithmetic, numbers
from autolist.runtime.numeric.arithmetic import where
from autolist.runtime.numeric.numbers import Number, span_of
from autolist.runtime.numeric.spans import Span

OUT_OF_BOUNDS = "array index out of bounds"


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
        if value.kind is not float and value.kind.dtype.kind in "iu" and not value.kind.shape:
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

    def width(part: Any) -> int:
        if part is None or part is ... or numbers.kind_of(part) is bool:
            return 0
        return int(part.ndim) if getattr(part, "dtype", None) == np.dtype(bool) else 1

    spare = array.ndim - sum(map(width, key))
    if spare < 0:
        raise IndexError(f"too many indices for an array of {array.ndim} dimensions")
    result, axis = [], 0
    for part in key:
        result.append((axis, part))
        axis += spare if part is ... else width(part)
    return result


def require_within(array: Any, key: tuple[Any, ...]) -> None:
    """NumPy's check of an index made of plain values and arrays."""
    for axis, part in axes_of(array, key):
        if type(part) is int or hasattr(part, "dtype") and jnp.issubdtype(part.dtype, jnp.integer):
            size = array.shape[axis]
            module: Any = jnp if isinstance(part, jax.core.Tracer) else np
            signed = module.asarray(part).astype(np.int32)
            faults.require(((signed >= -size) & (signed < size)).all(), IndexError, OUT_OF_BOUNDS)


def checked_read(array: jax.Array, key: tuple[Any, ...]) -> Any:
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
