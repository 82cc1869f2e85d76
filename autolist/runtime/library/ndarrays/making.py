"""The functions that make an array."""

from __future__ import annotations

from typing import cast

import jax.numpy as jnp
import numpy as np

from autolist.runtime.core import context, provenance
from autolist.runtime.library.ndarrays import operands, table, ufuncs
from autolist.runtime.library.ndarrays.operands import (
    as_array,
    boxed,
    checked_dtype,
    no_rule,
    on_jax,
    require_constant,
)
from autolist.runtime.library.ndarrays.table import rule
from autolist.runtime.numeric import indexing, numbers
from autolist.runtime.values import padded
from autolist.runtime.values.padded import AnyArray

_SCALARS = """bool_ int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64
    complex64 complex128"""


def as_shape(shape: object) -> tuple[object, ...]:
    require_constant(shape)
    sizes = shape if isinstance(shape, tuple | list) else (shape,)
    return tuple(map(indexing.as_index, sizes))


@rule("zeros ones empty ndarray", on_host=False)
def _blank(name: str, shape: object, dtype: object = None) -> AnyArray:
    return _full(name, shape, int(name == "ones"), checked_dtype(dtype))


@rule("full", on_host=False)
def _full(name: str, shape: object, fill_value: object, dtype: object = None) -> AnyArray:
    value = as_array(fill_value, None if dtype is None else checked_dtype(dtype))
    return boxed(on_jax(jnp.full, as_shape(shape), value, value.dtype))


@rule("zeros_like ones_like empty_like")
def _blank_like(name: str, a: object, dtype: object = None, *, shape: object = None) -> AnyArray:
    return _full_like(name, a, int(name == "ones_like"), dtype, shape=shape)


@rule("full_like")
def _full_like(
    name: str, a: object, fill_value: object, dtype: object = None, *, shape: object = None
) -> AnyArray:
    like = as_array(a)
    value = as_array(fill_value, checked_dtype(like.dtype if dtype is None else dtype))
    sizes = None if shape is None else as_shape(shape)
    return boxed(on_jax(jnp.full_like, like, value, value.dtype, shape=sizes))


@rule("eye", on_host=False)
def _eye(name: str, N: object, M: object = None, k: object = 0, dtype: object = None) -> AnyArray:
    require_constant(k)
    sizes = as_shape((N, N if M is None else M))
    return on_jax(jnp.eye, *sizes, k=k, dtype=checked_dtype(dtype))


@rule("identity", on_host=False)
def _identity(name: str, n: object, dtype: object = None) -> AnyArray:
    return _eye(name, n, dtype=dtype)


@rule("arange", on_host=False)
def _arange(name: str, *ends: object, dtype: object = None) -> object:
    if 2 <= len(ends) <= 3 and all(map(indexing.is_integer, ends)):
        require_constant(numbers.difference(*map(indexing.as_index, ends[:2])), ends[2:])
    else:
        require_constant(ends)
    if not 1 <= len(ends) <= 3 or not all(map(indexing.is_integer, ends)):
        return table.by_numpy(np.arange, ends, {"dtype": dtype})
    if any(operands.dtype_of(end) == np.uint64 for end in ends):
        raise no_rule("`np.arange` of uint64")
    whole = on_jax(jnp.arange, *map(indexing.as_index, ends), dtype=np.int64)
    return as_array(whole, np.dtype(np.int64) if dtype is None else checked_dtype(dtype))


@rule("linspace")
def linspace(
    name: str,
    start: object,
    stop: object,
    num: object = 50,
    endpoint: bool = True,
    *,
    dtype: object = None,
) -> AnyArray:
    require_constant(num)
    inexact = operands.common_dtype(start, stop, 0.0)
    first, last = as_array(start, inexact), as_array(stop, inexact)
    is_rounded = dtype is not None and checked_dtype(dtype).kind not in "fc"
    if first.ndim or last.ndim or not isinstance(num, int) or num < 0 or is_rounded:
        raise no_rule("`np.linspace` with these arguments")
    width = ufuncs.apply(np.subtract, last, first)
    step = ufuncs.apply(np.divide, width, max(num - bool(endpoint), 1))
    points = jnp.arange(num, dtype=inexact) * step + first
    points = points.at[-1].set(last) if endpoint and num > 1 else points
    return as_array(points, inexact if dtype is None else checked_dtype(dtype))


@rule("array")
def array(name: str, object: object, dtype: object = None, *, copy: bool = True) -> AnyArray:
    if copy is not True:
        raise no_rule("`np.array` with `copy=`")
    result = as_array(object, None if dtype is None else checked_dtype(dtype))
    return boxed(on_jax(jnp.copy, result))


@rule("copy")
def _copy(name: str, a: object) -> AnyArray:
    return array(name, a)


@rule("asarray asanyarray")
def _asarray(name: str, a: object, dtype: object = None) -> AnyArray:
    result = as_array(a, None if dtype is None else checked_dtype(dtype))
    return result if operands.is_boxed(result) else boxed(result)


@rule("ascontiguousarray")
def _contiguous(name: str, a: object, dtype: object = None) -> AnyArray:
    whole = _asarray(name, a, dtype)
    flat = ravel(name, whole)
    return flat if whole.ndim <= 1 else on_jax(jnp.reshape, flat, whole.shape)


@rule("ravel")
def ravel(name: str, a: object) -> AnyArray:
    whole = as_array(a)
    if whole.ndim != 1 or not context.session().has_transposed or padded.is_padded(whole):
        return on_jax(jnp.ravel, whole)
    # It may be an argument with gaps between its elements, of which NumPy makes a copy.
    return provenance.view(on_jax(jnp.copy, whole), whole)


@rule(_SCALARS)
def _scalar(name: str, value: object, /) -> AnyArray:
    result = as_array(value, np.dtype(getattr(np, name)))
    return operands.unboxed(result)


@rule("meshgrid")
def _meshgrid(name: str, *xi: object, indexing: str = "xy") -> tuple[AnyArray, ...]:
    grids = on_jax(jnp.meshgrid, *map(as_array, xi), indexing=indexing)
    return tuple(on_jax(jnp.copy, grid) for grid in cast(list[AnyArray], grids))
