"""The functions that compute with arrays. `tests/jit/test_rules.py` compares each with NumPy."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np

from autolist.runtime.branching import conditions
from autolist.runtime.core import faults
from autolist.runtime.heap import births
from autolist.runtime.library.ndarrays import making, operands, ufuncs
from autolist.runtime.library.ndarrays.operands import (
    DType,
    as_array,
    as_flags,
    boxed,
    checked_dtype,
    common_dtype,
    dtype_of,
    no_rule,
    on_jax,
    require_constant,
)
from autolist.runtime.library.ndarrays.table import rule
from autolist.runtime.values import containers
from autolist.runtime.values.padded import AnyArray

_INDEX, _DOUBLE = np.dtype(np.int64), np.dtype(np.float64)


def _twin(name: str, *arrays: object, **options: object) -> AnyArray:
    """`jax.numpy`'s function of this name, with options that must be constants."""
    require_constant(options)
    if operands.is_traced(options):
        raise no_rule(f"`np.{name}` with an option that depends on the data")
    return on_jax(operator.attrgetter(name)(jnp), *arrays, **options)


def _together(*values: object) -> list[AnyArray]:
    """As arrays of one dtype. A Python number counts as the array that it makes."""
    dtype = np.result_type(*map(dtype_of, values))
    return [as_array(value, dtype) for value in values]


def _inexact(*values: object) -> list[AnyArray]:
    arrays = _together(*values)
    return arrays if arrays[0].dtype.kind in "fc" else [as_array(x, _DOUBLE) for x in arrays]


def _real(name: str, array: AnyArray) -> AnyArray:
    if array.dtype.kind == "c":
        raise no_rule(f"`np.{name}` of complex numbers")
    return array


def _indices(result: object) -> tuple[AnyArray, ...]:
    return tuple(as_array(part, _INDEX) for part in cast(Sequence[AnyArray], result))


@rule("shape ndim size")
def _measure(name: str, a: object) -> object:
    return getattr(as_array(a), name)


@rule("isscalar")
def _is_scalar(name: str, element: object) -> bool:
    is_number = operands.is_array_like(element) and not isinstance(element, list | tuple)
    return is_number and not as_array(element).ndim and not operands.is_boxed(element)


@rule("iscomplexobj isrealobj")
def _is_complex(name: str, x: object) -> bool:
    return (dtype_of(x).kind == "c") == (name == "iscomplexobj")


# Moving elements.


@rule("reshape")
def _reshape(name: str, a: object, shape: object) -> AnyArray:
    return boxed(on_jax(jnp.reshape, as_array(a), making.as_shape(shape)))


@rule("transpose")
def _transpose(name: str, a: object, axes: object = None) -> AnyArray:
    return _twin(name, as_array(a), axes=axes)


@rule("flip expand_dims")
def _along(name: str, a: object, axis: object = None) -> AnyArray:
    return _twin(name, as_array(a), axis=axis)


@rule("squeeze")
def _squeeze(name: str, a: object, axis: object = None) -> AnyArray:
    array = as_array(a)
    return boxed(_twin(name, array, axis=axis)) if array.ndim else array


@rule("swapaxes")
def _swap(name: str, a: object, axis1: object, axis2: object) -> AnyArray:
    return _twin(name, as_array(a), axis1=axis1, axis2=axis2)


@rule("moveaxis")
def _move(name: str, a: object, source: object, destination: object) -> AnyArray:
    return _twin(name, as_array(a), source=source, destination=destination)


@rule("fliplr flipud atleast_1d atleast_2d real imag")
def _plainly(name: str, a: object, /) -> AnyArray:
    if name in ("real", "imag") and not operands.is_array(a):
        raise no_rule(f"`np.{name}` of a Python number")
    return _twin(name, as_array(a))


@rule("diag tril triu")
def _by_diagonal(name: str, m: object, /, k: object = 0) -> AnyArray:
    return _twin(name, as_array(m), k=k)


@rule("diagonal")
def _diagonal(name: str, a: object, offset: object = 0) -> AnyArray:
    return _twin(name, as_array(a), offset=offset)


@rule("roll")
def _roll(name: str, a: object, shift: object, axis: object = None) -> AnyArray:
    require_constant(axis)
    by = as_array(shift) if operands.is_traced(shift) else shift
    return on_jax(jnp.roll, as_array(a), by, axis)


@rule("tile")
def _tile(name: str, A: object, reps: object) -> AnyArray:
    return on_jax(jnp.tile, as_array(A), making.as_shape(reps))


@rule("repeat")
def _repeat(name: str, a: object, repeats: object, axis: object = None) -> AnyArray:
    require_constant(repeats)
    if type(repeats) is not int or repeats < 0:
        raise no_rule("`np.repeat` by an array")
    return _twin(name, as_array(a), repeats=repeats, axis=axis)


@rule("pad")
def _pad(name: str, array: object, pad_width: object, mode: str = "constant") -> AnyArray:
    if mode not in ("constant", "edge", "wrap"):
        raise no_rule(f"`np.pad` with mode={mode!r}")
    return _twin(name, as_array(array), pad_width=pad_width, mode=mode)


@rule("take")
def _take(name: str, a: object, indices: object, axis: int | None = None) -> AnyArray:
    array, places = as_array(a), as_array(indices)
    array = on_jax(jnp.ravel, array) if axis is None else array
    require_constant(axis)
    ufuncs.require_within(places, array.shape[axis or 0])
    return _twin(name, array, places, axis=axis or 0)


def _joined(name: str, arrays: object, **options: object) -> AnyArray:
    if containers.has_runs(arrays):
        dtype = dtype_of(arrays)
        if (result := _twin(name, arrays, **options)).dtype != dtype:
            raise no_rule(f"`np.{name}` of a list whose elements differ in dtype")
        return as_array(result)
    if type(arrays) not in (list, tuple):
        raise no_rule(f"`np.{name}` of what is not a list or a tuple")
    return _twin(name, _together(*cast(Sequence[object], arrays)), **options)


@rule("concatenate stack")
def _join(name: str, arrays: object, axis: object = 0) -> AnyArray:
    return _joined(name, arrays, axis=axis)


@rule("hstack vstack column_stack")
def _pile(name: str, tup: object) -> AnyArray:
    return _joined(name, tup)


@rule("append")
def _append(name: str, arr: object, values: object, axis: object = None) -> AnyArray:
    return _twin(name, *_together(arr, values), axis=axis)


# Element by element.


@rule("where")
def _where(name: str, condition: object, /, *options: object) -> object:
    if not options:
        return _nonzero("nonzero", condition)
    dtype = common_dtype(*options)
    return boxed(on_jax(jnp.where, as_flags(condition), *(as_array(x, dtype) for x in options)))


@rule("clip")
def _clip(
    name: str,
    a: object,
    a_min: object = None,
    a_max: object = None,
    *,
    min: object = None,
    max: object = None,
) -> AnyArray:
    sides: list[np.ufunc] = [np.maximum, np.minimum] * 2
    limits = [pair for pair in zip(sides, (a_min, a_max, min, max)) if pair[1] is not None]
    array = as_array(a)
    array = on_jax(jnp.copy, as_array(array, common_dtype(array, *(x for _, x in limits))))
    for ufunc, limit in limits:
        array = ufuncs.apply(ufunc, _real(name, array), limit)
    return array


@rule("round around")
def rounded(name: str, a: object, decimals: object = 0) -> AnyArray:
    if (array := as_array(a)).dtype == bool:
        raise no_rule("`np.round` of bools")
    require_constant(decimals)
    if array.dtype.kind == "f" and type(decimals) is int and 0 < decimals < 16:
        scale = as_array(10.0**decimals, array.dtype)
        return ufuncs.quotient(
            ufuncs.apply(np.rint, ufuncs.apply(np.multiply, array, scale)), scale
        )
    return operands.unboxed(_twin("round", array, decimals=decimals))


@rule("nan_to_num")
def _nan_to_num(name: str, x: object, *, nan: object = 0.0) -> AnyArray:
    return on_jax(jnp.copy, _twin(name, as_array(x), nan=nan))


@rule("angle sinc")
def _of_floats(name: str, x: object, /) -> AnyArray:
    if dtype_of(x).kind not in "fc":
        raise no_rule(f"`np.{name}` of ints")
    return _twin(name, as_array(x))


@rule("isclose allclose")
def _close(name: str, a: object, b: object, rtol: object = 1e-5, atol: object = 1e-8) -> object:
    dtype = common_dtype(a, b, 1.0)
    limits = as_array(rtol, _DOUBLE), as_array(atol, _DOUBLE)
    close = on_jax(jnp.isclose, as_array(a, dtype), as_array(b, dtype), *limits)
    return close if name == "isclose" else conditions.truth(on_jax(jnp.all, close))


@rule("array_equal")
def _array_equal(name: str, a1: object, a2: object) -> object:
    return conditions.truth(_twin(name, *_together(a1, a2)))


@rule("diff")
def _diff(name: str, a: object, n: object = 1, axis: object = -1) -> AnyArray:
    require_constant(n)
    return as_array(a) if type(n) is int and n == 0 else _twin(name, as_array(a), n=n, axis=axis)


@rule("interp")
def _interp(name: str, x: object, xp: object, fp: object) -> AnyArray:
    points, knots, values = (as_array(_real(name, as_array(v)), _DOUBLE) for v in (x, xp, fp))
    rises = ufuncs.apply(np.greater, on_jax(jnp.diff, knots), 1e-30)
    operands.leave_to_numpy_unless(rises, "points that do not increase", "Sort `xp`")
    finite = on_jax(jnp.isfinite, on_jax(jnp.add, knots, values))
    operands.leave_to_numpy_unless(finite, "a point that is not finite", "Drop it")
    result = _twin(name, points, knots, values)
    return on_jax(jnp.where, on_jax(jnp.isnan, points), points, result)


# Reductions.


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
    result = _twin(name, as_array(array, wide), axis=axis, dtype=wide, keepdims=keepdims)
    return operands.unboxed(result)


@rule("cumsum cumprod")
def _running(name: str, a: object, axis: object = None, dtype: object = None) -> AnyArray:
    wide = _summed(array := as_array(a), dtype)
    return _twin(name, as_array(array, wide), axis=axis, dtype=wide)


@rule("trace")
def _trace(name: str, a: object, offset: object = 0) -> AnyArray:
    return _sum("sum", _diagonal("diagonal", a, offset), -1)


@rule("max min amax amin")
def _bounded(
    name: str, a: object, axis: object = None, *, keepdims: bool = False, initial: object = None
) -> AnyArray:
    array = _real(name, as_array(a))
    return operands.unboxed(_twin(name, array, axis=axis, keepdims=keepdims, initial=initial))


@rule("ptp any all nanmax nanmin")
def _extreme(name: str, a: object, axis: object = None, *, keepdims: bool = False) -> AnyArray:
    array = as_flags(a) if name in ("any", "all") else _real(name, as_array(a))
    return operands.unboxed(_twin(name, array, axis=axis, keepdims=keepdims))


@rule("argmax argmin count_nonzero")
def _position(name: str, a: object, axis: object = None, *, keepdims: bool = False) -> AnyArray:
    return as_array(_twin(name, _real(name, as_array(a)), axis=axis, keepdims=keepdims), _INDEX)


@rule("mean nanmean median")
def _mean(name: str, a: object, axis: object = None, *, keepdims: bool = False) -> AnyArray:
    (array,) = _inexact(a)
    if name == "mean" and array.dtype in (np.float32, _DOUBLE):
        total = _sum("sum", array, axis, keepdims=keepdims)
        axes = range(array.ndim) if axis is None else np.atleast_1d(cast(int, axis))
        count = math.prod(array.shape[i] for i in axes)
        return ufuncs.quotient(total, as_array(count, array.dtype))
    result = _twin(name, array, axis=axis, keepdims=keepdims)
    return operands.unboxed(as_array(result, array.dtype))


@rule("std var")
def _spread(
    name: str, a: object, axis: object = None, *, ddof: object = 0, keepdims: bool = False
) -> AnyArray:
    result = _twin(name, *_inexact(a), axis=axis, ddof=ddof, keepdims=keepdims)
    if ddof not in (0, 1):
        is_number = ufuncs.apply(np.equal, result, result)
        operands.leave_to_numpy_unless(is_number, "too few values, or a NaN", "Lower `ddof`")
    return result


@rule("cov")
def _covariance(name: str, m: object, *, rowvar: bool = True, bias: bool = False) -> AnyArray:
    array = as_array(m, np.result_type(dtype_of(m), _DOUBLE))
    return boxed(_twin(name, array, rowvar=rowvar, bias=bias))


# Sorting and searching.


@rule("sort")
def sort(name: str, a: object, axis: object = -1, kind: object = None) -> AnyArray:
    return _twin("sort", _real(name, as_array(a)), axis=axis)


@rule("argsort")
def _argsort(name: str, a: object, axis: int = -1, kind: object = None) -> AnyArray:
    array = _real(name, as_array(a))
    if kind not in ("stable", "mergesort"):
        rows = on_jax(jnp.moveaxis, sort(name, array, axis), axis, 0)
        earlier, later = (on_jax(operator.getitem, rows, x) for x in (np.s_[:-1], np.s_[1:]))
        differ = ufuncs.apply(np.less, earlier, later)
        operands.leave_to_numpy_unless(differ, "ties in `argsort`", "Pass `kind='stable'`")
    return as_array(_twin(name, array, axis=axis), _INDEX)


@rule("searchsorted")
def _search(name: str, a: object, v: object, side: str = "left") -> AnyArray:
    table, values = _together(a, v)
    in_order = _is_sorted(table)
    operands.leave_to_numpy_unless(in_order, "an array that is not sorted", "Sort it first")
    return as_array(_twin(name, _real(name, table), values, side=side), _INDEX)


def _is_sorted(vector: AnyArray) -> AnyArray:
    earlier, later = (on_jax(operator.getitem, vector, x) for x in (np.s_[:-1], np.s_[1:]))
    return ufuncs.apply(np.less_equal, earlier, later)


@rule("nonzero")
def _nonzero(name: str, a: object) -> tuple[AnyArray, ...]:
    return _indices(_twin(name, as_flags(a)))


@rule("flatnonzero argwhere")
def _places(name: str, a: object) -> AnyArray:
    return as_array(_twin(name, as_flags(a)), _INDEX)


@rule("unique")
def _unique(name: str, ar: object, *, return_counts: bool = False) -> object:
    result = _twin(name, _real(name, as_array(ar)), return_counts=return_counts)
    if not return_counts:
        return result
    values, counts = cast(Sequence[AnyArray], result)
    return values, as_array(counts, _INDEX)


@rule("bincount")
def _bincount(name: str, x: object, /, weights: object = None, minlength: object = 0) -> AnyArray:
    values = as_array(x)
    if not np.can_cast(values.dtype, _INDEX):
        raise TypeError("`np.bincount` counts ints")
    values = as_array(values, _INDEX)
    is_counted = on_jax(jnp.all, ufuncs.apply(np.greater_equal, values, 0))
    faults.require(is_counted, ValueError, "`np.bincount` of a negative number")
    given = None if weights is None else as_array(weights, _DOUBLE)
    counts = _twin(name, values, given, minlength=minlength)
    return as_array(counts, _INDEX if weights is None else _DOUBLE)


@rule("histogram")
def _histogram(
    name: str, a: object, bins: object = 10, range: object = None, *, weights: object = None
) -> tuple[AnyArray, AnyArray]:
    require_constant(bins)
    values, given = as_array(a), as_array(1 if weights is None else weights)
    is_plain = isinstance(values, jax.Array) and isinstance(given, jax.Array)
    if type(bins) is not int or bins < 1 or not is_plain or values.dtype != _DOUBLE:
        raise no_rule("`np.histogram` with these arguments")
    values, given = cast(jax.Array, values), cast(jax.Array, given)
    ends = (values.min(), values.max()) if range is None else cast(Sequence[object], range)
    least, most = (cast(jax.Array, as_array(end, _DOUBLE)) for end in ends)
    is_wide = jnp.isfinite(most - least) & (least < most)
    operands.leave_to_numpy_unless(is_wide, "a range that is empty or infinite", "Pass `range`")
    edges = cast(jax.Array, making.linspace(name, least, most, bins + 1))
    place = jnp.minimum(jnp.searchsorted(edges, values, side="right") - 1, bins - 1)
    kept = jnp.where((values >= least) & (values <= most), given, jnp.zeros((), given.dtype))
    return jnp.zeros(bins, given.dtype).at[place].add(kept), edges


# Products and linear algebra.


@rule("dot inner outer vdot kron cross")
def _product(name: str, a: object, b: object) -> AnyArray:
    x, y = _together(a, b)
    result = as_array(_twin(name, x, y), x.dtype)
    return boxed(result) if name == "cross" else result


@rule("tensordot")
def _tensordot(name: str, a: object, b: object, axes: object = 2) -> AnyArray:
    return boxed(_twin(name, *_together(a, b), axes=axes))


@rule("einsum")
def _einsum(name: str, subscripts: str, /, *arrays: object, optimize: object = False) -> AnyArray:
    given = _together(*arrays)
    if type(subscripts) is not str or given[0].dtype.kind not in "fc" and given[0].dtype != _INDEX:
        raise no_rule("`np.einsum` with these arguments")
    return on_jax(jnp.einsum, subscripts, *given)


@rule("convolve")
def _convolve(name: str, a: object, v: object, mode: str = "full") -> AnyArray:
    x, y = _together(a, v)
    if x.dtype.kind not in "fc":
        raise no_rule("`np.convolve` of ints")
    return _twin(name, x, y, mode=mode)


@rule("linalg.norm")
def _norm(
    name: str, x: object, ord: object = None, axis: object = None, keepdims: bool = False
) -> AnyArray:
    return _twin(name, *_inexact(x), ord=ord, axis=axis, keepdims=keepdims)


@rule("linalg.det")
def _determinant(name: str, a: object) -> AnyArray:
    return _twin(name, *_inexact(a))


@rule("linalg.solve linalg.inv linalg.cholesky")
def _solved(name: str, /, *arrays: object) -> AnyArray:
    given = _together(*(x for array in arrays for x in _inexact(array)))
    options = {"symmetrize_input": False} if name == "linalg.cholesky" else {}
    result = _twin(name, *given, **options)
    finite = on_jax(jnp.isfinite, result)
    operands.leave_to_numpy_unless(finite, "a singular matrix, or a NaN", "Check the matrix")
    return result


@rule("fft.fft fft.ifft fft.rfft fft.irfft")
def _transform(name: str, a: object, n: object = None, axis: object = -1) -> AnyArray:
    return _twin(name, *_inexact(a), n=n, axis=axis)


@rule("fft.fft2 fft.ifft2 fft.fftn fft.ifftn")
def _transform_all(name: str, a: object) -> AnyArray:
    return _twin(name, *_inexact(a))


@rule("fft.fftshift fft.ifftshift")
def _shifted(name: str, x: object, axes: object = None) -> AnyArray:
    return _twin(name, as_array(x), axes=axes)


@rule("split array_split")
def _split(name: str, ary: object, indices_or_sections: object, axis: object = 0) -> object:
    parts = _twin(name, as_array(ary), indices_or_sections=indices_or_sections, axis=axis)
    return births.new(list(cast(Sequence[AnyArray], parts)))


@rule("copyto", on_host=False)
def _copy_to(name: str, dst: object, src: object) -> None:
    ufuncs.stored(dst, ufuncs.fitted(as_array(src, common_dtype(dst, src)), dst))
