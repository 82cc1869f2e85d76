"""Sorting, searching and counting."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np

from autolist.runtime.core import faults
from autolist.runtime.library.ndarrays import making, operands, ufuncs
from autolist.runtime.library.ndarrays.functions.common import (
    DOUBLE,
    INDEX,
    real,
    together,
    twin,
)
from autolist.runtime.library.ndarrays.operands import (
    as_array,
    as_flags,
    no_rule,
    on_jax,
    require_constant,
)
from autolist.runtime.library.ndarrays.table import rule
from autolist.runtime.values.padded import AnyArray


def _indices(result: object) -> tuple[AnyArray, ...]:
    return tuple(as_array(part, INDEX) for part in cast(Sequence[AnyArray], result))


@rule("sort")
def sort(name: str, a: object, axis: object = -1, kind: object = None) -> AnyArray:
    return twin("sort", real(name, as_array(a)), axis=axis)


@rule("argsort")
def _argsort(name: str, a: object, axis: int = -1, kind: object = None) -> AnyArray:
    array = real(name, as_array(a))
    if kind not in ("stable", "mergesort"):
        rows = on_jax(jnp.moveaxis, sort(name, array, axis), axis, 0)
        differ = _each_with_the_next(np.less, rows)
        operands.leave_to_numpy_unless(differ, "ties in `argsort`", "Pass `kind='stable'`")
    return as_array(twin(name, array, axis=axis), INDEX)


@rule("searchsorted")
def _search(name: str, a: object, v: object, side: str = "left") -> AnyArray:
    table, values = together(a, v)
    in_order = _each_with_the_next(np.less_equal, table)
    operands.leave_to_numpy_unless(in_order, "an array that is not sorted", "Sort it first")
    return as_array(twin(name, real(name, table), values, side=side), INDEX)


def _each_with_the_next(ufunc: np.ufunc, rows: AnyArray) -> AnyArray:
    """`ufunc(rows[:-1], rows[1:])`."""
    earlier, later = (on_jax(operator.getitem, rows, x) for x in (np.s_[:-1], np.s_[1:]))
    return ufuncs.apply(ufunc, earlier, later)


@rule("nonzero")
def nonzero(name: str, a: object) -> tuple[AnyArray, ...]:
    return _indices(twin(name, as_flags(a)))


@rule("flatnonzero argwhere")
def _places(name: str, a: object) -> AnyArray:
    return as_array(twin(name, as_flags(a)), INDEX)


@rule("unique")
def _unique(name: str, ar: object, *, return_counts: bool = False) -> object:
    result = twin(name, real(name, as_array(ar)), return_counts=return_counts)
    if not return_counts:
        return result
    values, counts = cast(Sequence[AnyArray], result)
    return values, as_array(counts, INDEX)


@rule("bincount")
def _bincount(name: str, x: object, /, weights: object = None, minlength: object = 0) -> AnyArray:
    values = as_array(x)
    if not np.can_cast(values.dtype, INDEX):
        raise TypeError("`np.bincount` counts ints")
    values = as_array(values, INDEX)
    is_counted = on_jax(jnp.all, ufuncs.apply(np.greater_equal, values, 0))
    faults.require(is_counted, ValueError, "`np.bincount` of a negative number")
    given = None if weights is None else as_array(weights, DOUBLE)
    counts = twin(name, values, given, minlength=minlength)
    return as_array(counts, INDEX if weights is None else DOUBLE)


@rule("histogram")
def _histogram(
    name: str, a: object, bins: object = 10, range: object = None, *, weights: object = None
) -> tuple[AnyArray, AnyArray]:
    require_constant(bins)
    values, given = as_array(a), as_array(1 if weights is None else weights)
    is_plain = isinstance(values, jax.Array) and isinstance(given, jax.Array)
    if type(bins) is not int or bins < 1 or not is_plain or values.dtype != DOUBLE:
        raise no_rule("`np.histogram` with these arguments")
    values, given = cast(jax.Array, values), cast(jax.Array, given)
    ends = (values.min(), values.max()) if range is None else cast(Sequence[object], range)
    least, most = (cast(jax.Array, as_array(end, DOUBLE)) for end in ends)
    is_wide = jnp.isfinite(most - least) & (least < most)
    operands.leave_to_numpy_unless(is_wide, "a range that is empty or infinite", "Pass `range`")
    edges = cast(jax.Array, making.linspace(name, least, most, bins + 1))
    place = jnp.minimum(jnp.searchsorted(edges, values, side="right") - 1, bins - 1)
    kept = jnp.where((values >= least) & (values <= most), given, jnp.zeros((), given.dtype))
    return jnp.zeros(bins, given.dtype).at[place].add(kept), edges
