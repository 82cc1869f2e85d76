"""Sums, extremes and statistics."""

from __future__ import annotations

import math
from typing import cast

import numpy as np

from autolist.runtime.library.ndarrays import operands, ufuncs
from autolist.runtime.library.ndarrays.functions.common import (
    DOUBLE,
    INDEX,
    inexact,
    real,
    twin,
)
from autolist.runtime.library.ndarrays.functions.moving import diagonal
from autolist.runtime.library.ndarrays.operands import (
    DType,
    as_array,
    as_flags,
    boxed,
    checked_dtype,
    dtype_of,
)
from autolist.runtime.library.ndarrays.table import rule
from autolist.runtime.values.padded import AnyArray


def _summed(array: AnyArray, dtype: object) -> DType:
    if dtype is not None:
        return checked_dtype(dtype)
    return np.dtype(
        {"b": np.int64, "i": np.int64, "u": np.uint64}.get(array.dtype.kind, array.dtype)
    )


@rule("sum prod nansum")
def _sum(
    name: str, a: object, axis: object = None, dtype: object = None, *, keepdims: bool = False
) -> AnyArray:
    wide = _summed(array := as_array(a), dtype)
    result = twin(name, as_array(array, wide), axis=axis, dtype=wide, keepdims=keepdims)
    return operands.unboxed(result)


@rule("cumsum cumprod")
def _running(name: str, a: object, axis: object = None, dtype: object = None) -> AnyArray:
    wide = _summed(array := as_array(a), dtype)
    return twin(name, as_array(array, wide), axis=axis, dtype=wide)


@rule("trace")
def _trace(name: str, a: object, offset: object = 0) -> AnyArray:
    return _sum("sum", diagonal("diagonal", a, offset), -1)


@rule("max min amax amin")
def _bounded(
    name: str, a: object, axis: object = None, *, keepdims: bool = False, initial: object = None
) -> AnyArray:
    array = real(name, as_array(a))
    return operands.unboxed(twin(name, array, axis=axis, keepdims=keepdims, initial=initial))


@rule("ptp any all nanmax nanmin")
def _extreme(name: str, a: object, axis: object = None, *, keepdims: bool = False) -> AnyArray:
    array = as_flags(a) if name in ("any", "all") else real(name, as_array(a))
    return operands.unboxed(twin(name, array, axis=axis, keepdims=keepdims))


@rule("argmax argmin count_nonzero")
def _position(name: str, a: object, axis: object = None, *, keepdims: bool = False) -> AnyArray:
    return as_array(twin(name, real(name, as_array(a)), axis=axis, keepdims=keepdims), INDEX)


@rule("mean nanmean median")
def _mean(name: str, a: object, axis: object = None, *, keepdims: bool = False) -> AnyArray:
    (array,) = inexact(a)
    if name == "mean" and array.dtype in (np.float32, DOUBLE):
        total = _sum("sum", array, axis, keepdims=keepdims)
        axes = range(array.ndim) if axis is None else np.atleast_1d(cast(int, axis))
        count = math.prod(array.shape[i] for i in axes)
        return ufuncs.quotient(total, as_array(count, array.dtype))
    result = twin(name, array, axis=axis, keepdims=keepdims)
    return operands.unboxed(as_array(result, array.dtype))


@rule("std var")
def _spread(
    name: str, a: object, axis: object = None, *, ddof: object = 0, keepdims: bool = False
) -> AnyArray:
    result = twin(name, *inexact(a), axis=axis, ddof=ddof, keepdims=keepdims)
    if ddof not in (0, 1):
        is_number = ufuncs.apply(np.equal, result, result)
        operands.leave_to_numpy_unless(is_number, "too few values, or a NaN", "Lower `ddof`")
    return result


@rule("cov")
def _covariance(name: str, m: object, *, rowvar: bool = True, bias: bool = False) -> AnyArray:
    array = as_array(m, np.result_type(dtype_of(m), DOUBLE))
    return boxed(twin(name, array, rowvar=rowvar, bias=bias))
