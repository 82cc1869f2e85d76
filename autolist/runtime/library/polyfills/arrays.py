"""The functions of `jax.numpy` whose result has a length that depends on the values given.

JAX's own need those values, or the length of an argument, while they are traced. These are written
with masks and `arange`, which converted code can do without knowing either.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from autolist.runtime.core import reach
from autolist.runtime.core.rules import Function, Library
from autolist.runtime.dispatch import escape, padded_calls
from autolist.runtime.library.overloading import Overloads

F = TypeVar("F", bound=Function)
overloads = Overloads()


def _instead_of(original: Function, traced: str = "", padded: str = "") -> Callable[[F], F]:
    """For calls with options that the polyfill has, and one of these arguments traced or padded."""

    def register(fn: F) -> F:
        def when(*args: object, **options: object) -> bool:
            try:
                given = reach.signature_of(fn).bind(*args, **options).arguments
            except TypeError:
                return False
            return escape.is_unknown([given.get(name) for name in traced.split()]) or (
                padded_calls.is_needed([given.get(name) for name in padded.split()])
            )

        return overloads.polyfill(original, when)(fn)

    return register


@_instead_of(jnp.flatnonzero, traced="a")
def flatnonzero(a: ArrayLike) -> Array:
    return jnp.nonzero(jnp.ravel(a))[0]


@_instead_of(jnp.argwhere, traced="a")
def argwhere(a: ArrayLike) -> Array:
    places = jnp.stack(jnp.nonzero(jnp.atleast_1d(a)), axis=1)
    return places[:, : jnp.ndim(a)]


@_instead_of(jnp.tril_indices_from, padded="arr")
def tril_indices_from(arr: Array, k: int = 0) -> tuple[Array, ...]:
    rows, columns = arr.shape
    return jnp.nonzero(jnp.arange(rows)[:, None] + k >= jnp.arange(columns))


@_instead_of(jnp.triu_indices_from, padded="arr")
def triu_indices_from(arr: Array, k: int = 0) -> tuple[Array, ...]:
    rows, columns = arr.shape
    return jnp.nonzero(jnp.arange(rows)[:, None] + k <= jnp.arange(columns))


def _along(a: Array, axis: int, key: object) -> Array:
    if not -a.ndim <= axis < a.ndim:
        raise ValueError(f"axis {axis} is out of bounds for array of dimension {a.ndim}")
    return a[(*[slice(None)] * (axis % a.ndim), key)]


@_instead_of(jnp.compress, traced="condition", padded="a")
def compress(condition: ArrayLike, a: ArrayLike, axis: int | None = None) -> Array:
    flags, rows = (
        jnp.asarray(condition).astype(bool),
        jnp.ravel(a) if axis is None else jnp.asarray(a),
    )
    if flags.ndim != 1:
        raise ValueError("condition must be a 1D array")
    count = rows.shape[axis or 0]
    if flags[count:].any():
        raise ValueError("condition contains entries that are out of bounds")
    return _along(_along(rows, axis or 0, slice(len(flags))), axis or 0, flags[:count])


@_instead_of(jnp.extract, traced="condition", padded="arr")
def extract(condition: ArrayLike, arr: ArrayLike) -> Array:
    return jnp.compress(jnp.ravel(condition), jnp.ravel(arr))


@_instead_of(jnp.delete, traced="obj", padded="arr")
def delete(arr: ArrayLike, obj: ArrayLike | slice, axis: int | None = None) -> Array:
    rows = jnp.ravel(arr) if axis is None else jnp.asarray(arr)
    count = rows.shape[axis or 0]
    is_kept = jnp.ones(count, bool)
    is_kept[obj] = False
    if isinstance(obj, slice) or jnp.asarray(obj).ndim:
        return _along(rows, axis or 0, is_kept)
    ranks = jnp.arange(max(count - 1, 0))  # Exactly one goes, so the length may even be known.
    return _along(rows, axis or 0, ranks + (ranks >= jnp.argmin(is_kept)))


@_instead_of(jnp.insert, padded="arr values")
def insert(arr: ArrayLike, obj: int | Array, values: ArrayLike, axis: int | None = None) -> Array:
    rows = jnp.moveaxis(jnp.ravel(arr) if axis is None else jnp.asarray(arr), axis or 0, 0)
    new = jnp.array(values, dtype=rows.dtype, ndmin=rows.ndim)
    if jnp.ndim(obj):
        new = jnp.moveaxis(new, axis or 0, 0)
        places = jnp.asarray(obj)
        places = jnp.clip(jnp.where(places < 0, places + len(rows), places), 0, len(rows))
        places = jnp.broadcast_arrays(places, jnp.zeros(len(new), int))[0]
    else:
        new = jnp.moveaxis(jnp.moveaxis(new, 0, axis or 0), axis or 0, 0)
        places = jnp.full(len(new), len(rows[:obj]))
    new = jnp.broadcast_to(new, (len(places), *rows.shape[1:]))
    order = jnp.argsort(jnp.concatenate([places, jnp.arange(len(rows))]))
    return jnp.moveaxis(jnp.concatenate([new, rows])[order], 0, axis or 0)


@_instead_of(jnp.repeat, traced="repeats")
def repeat(a: ArrayLike, repeats: ArrayLike, axis: int | None = None) -> Array:
    rows = jnp.ravel(a) if axis is None else jnp.asarray(a)
    count = rows.shape[axis or 0]
    if isinstance(repeats, int):
        return _along(
            rows, axis or 0, jnp.arange(len(jnp.ones(count * repeats))) // max(repeats, 1)
        )
    times = jnp.broadcast_to(jnp.ravel(jnp.asarray(repeats)), count)
    if (times < 0).any():
        raise ValueError("repeats may not contain negative values")
    ranks = jnp.arange(times.sum())
    return _along(rows, axis or 0, jnp.searchsorted(jnp.cumsum(times), ranks, side="right"))


@_instead_of(jnp.trim_zeros, traced="filt")
def trim_zeros(filt: ArrayLike, trim: str = "fb") -> Array:
    array = jnp.asarray(filt)
    is_set = array != 0
    for axis in range(array.ndim):
        flags = is_set.any(tuple(other for other in range(array.ndim) if other != axis))
        ranks = jnp.arange(len(flags))
        stop = jnp.max(ranks + 1, where=flags, initial=0)
        start = jnp.where(flags, ranks, stop).min(initial=stop)
        stop = stop if "b" in trim.lower() else jnp.where(stop > 0, len(flags), 0)
        array = _along(array, axis, slice(start if "f" in trim.lower() else None, stop))
    return array


@_instead_of(jnp.unique, traced="ar")
def unique(
    ar: ArrayLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
) -> Array | tuple[Array, ...]:
    rows = jnp.ravel(ar) if axis is None else jnp.moveaxis(ar, axis, 0)
    others = tuple(range(1, rows.ndim))
    order = jnp.lexsort(jax.vmap(jnp.ravel)(rows).T[::-1]) if others else jnp.argsort(rows)
    ranks, ordered = jnp.arange(len(rows)), rows[order]
    before = ordered[jnp.maximum(ranks - 1, 0)]
    differs = ordered != before
    if equal_nan:
        differs &= ~(jnp.isnan(ordered) & jnp.isnan(before))
    is_first = differs.any(others) | (ranks == 0)
    groups = jnp.cumsum(is_first) - 1
    results = [jnp.moveaxis(ordered[is_first], 0, axis or 0)]
    if return_index:
        results.append(order[is_first])
    if return_inverse:
        inverse = jnp.zeros_like(groups).at[order].set(groups)
        results.append(inverse.reshape(jnp.shape(ar)) if axis is None else inverse)
    if return_counts:
        results.append(jnp.zeros_like(groups).at[groups].add(1)[groups][is_first])
    return tuple(results) if len(results) > 1 else results[0]


@_instead_of(jnp.unique_values, traced="x")
def unique_values(x: ArrayLike, /) -> Array:
    return jnp.unique(x, equal_nan=False)


# The classes of these results are private, so each starts from a result for a fixed size.


@_instead_of(jnp.unique_counts, traced="x")
def unique_counts(x: ArrayLike, /) -> tuple[Array, ...]:
    values, counts = jnp.unique(x, return_counts=True, equal_nan=False)
    return jnp.unique_counts(np.zeros(1), size=1)._replace(values=values, counts=counts)


@_instead_of(jnp.unique_inverse, traced="x")
def unique_inverse(x: ArrayLike, /) -> tuple[Array, ...]:
    values, inverse = jnp.unique(x, return_inverse=True, equal_nan=False)
    return jnp.unique_inverse(np.zeros(1), size=1)._replace(values=values, inverse_indices=inverse)


@_instead_of(jnp.unique_all, traced="x")
def unique_all(x: ArrayLike, /) -> tuple[Array, ...]:
    values, indices, inverse, counts = jnp.unique(x, True, True, True, equal_nan=False)
    return jnp.unique_all(np.zeros(1), size=1)._replace(
        values=values, indices=indices, inverse_indices=inverse, counts=counts
    )


@_instead_of(jnp.union1d, traced="ar1 ar2")
def union1d(ar1: ArrayLike, ar2: ArrayLike) -> Array:
    return jnp.unique(jnp.concatenate([jnp.ravel(ar1), jnp.ravel(ar2)]))


def _as_set(array: ArrayLike, assume_unique: bool) -> Array:
    return jnp.ravel(array) if assume_unique else jnp.unique(array)


@_instead_of(jnp.setdiff1d, traced="ar1 ar2")
def setdiff1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False) -> Array:
    first = _as_set(ar1, assume_unique)
    return first[~jnp.isin(first, ar2)]


@_instead_of(jnp.intersect1d, traced="ar1 ar2")
def intersect1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False) -> Array:
    both = jnp.sort(jnp.concatenate([_as_set(ar1, assume_unique), _as_set(ar2, assume_unique)]))
    return both[:-1][both[1:] == both[:-1]]


@_instead_of(jnp.setxor1d, traced="ar1 ar2")
def setxor1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False) -> Array:
    both = jnp.sort(jnp.concatenate([_as_set(ar1, assume_unique), _as_set(ar2, assume_unique)]))
    return both[(both[:, None] == both).sum(axis=1) < 2]


@_instead_of(jnp.bincount, traced="x")
def bincount(x: Array, weights: ArrayLike | None = None, minlength: int = 0) -> Array:
    if x.ndim != 1 or not (x.dtype == bool or jnp.issubdtype(x.dtype, jnp.integer)):
        raise TypeError("the argument of bincount must be a vector of integers")
    if weights is not None and len(jnp.asarray(weights)) != len(x):
        raise ValueError("the weights must have the shape of x")
    places, amounts = jnp.maximum(x.astype(int), 0), 1 if weights is None else weights
    counts = jnp.zeros(jnp.max(places + 1, initial=minlength), jnp.result_type(amounts))
    return counts.at[places].add(amounts)


@_instead_of(jnp.array_equal, padded="a1 a2")
def array_equal(a1: ArrayLike, a2: ArrayLike, equal_nan: bool = False) -> Array:
    a, b = jnp.asarray(a1), jnp.asarray(a2)
    if a.shape != b.shape:
        return jnp.array(False)
    return ((a == b) | equal_nan & jnp.isnan(a) & jnp.isnan(b)).all()


@_instead_of(jnp.array_equiv, padded="a1 a2")
def array_equiv(a1: ArrayLike, a2: ArrayLike) -> Array:
    a, b = jnp.asarray(a1), jnp.asarray(a2)
    if any(m != n and m != 1 and n != 1 for m, n in zip(a.shape[::-1], b.shape[::-1])):
        return jnp.array(False)
    return (a == b).all()


@_instead_of(jnp.digitize, padded="bins")
def digitize(x: ArrayLike, bins: Array, right: bool = False) -> Array:
    side = "left" if right else "right"
    rises = (bins[-1:] >= bins[:1]).all()
    from_the_end = len(bins) - jnp.searchsorted(bins[::-1], x, side=side)
    return jnp.where(rises, jnp.searchsorted(bins, x, side=side), from_the_end)


@_instead_of(jnp.squeeze, padded="a")
def squeeze(a: Array) -> Array:
    for axis in reversed(range(a.ndim)):
        if a.shape[axis] == 1:
            a = _along(a, axis, 0)
    return a


def _inexact(*arrays: ArrayLike) -> list[Array]:
    dtype = jnp.result_type(*arrays, 1.0)
    return [jnp.asarray(array, dtype) for array in arrays]


@_instead_of(jnp.interp, padded="xp fp")
def interp(
    x: ArrayLike,
    xp: ArrayLike,
    fp: ArrayLike,
    left: ArrayLike | str | None = None,
    right: ArrayLike | str | None = None,
) -> Array:
    (points, knots), (heights,) = _inexact(x, xp), _inexact(fp)
    if knots.ndim != 1 or knots.shape != heights.shape:
        raise ValueError("xp and fp must be one-dimensional arrays of equal size")
    after = jnp.clip(jnp.searchsorted(knots, points, side="right"), 1, len(knots) - 1)
    start, low = knots[after - 1], heights[after - 1]
    width = knots[after] - start
    is_narrow = jnp.abs(width) <= np.spacing(jnp.finfo(knots.dtype).eps)  # As JAX has it.
    share = (points - start) / jnp.where(is_narrow, 1, width)
    result = jnp.where(is_narrow, low, low + share * (heights[after] - low))
    for fill, end, is_beyond in (left, 0, points < knots[0]), (right, -1, points > knots[-1]):
        if not isinstance(fill, str):
            result = jnp.where(is_beyond, heights[end] if fill is None else fill, result)
        elif fill != "extrapolate":
            raise ValueError("the only string that `left` and `right` may be is 'extrapolate'")
    return result


@_instead_of(jnp.polyfit, padded="x y")
def polyfit(x: ArrayLike, y: ArrayLike, deg: int) -> Array:
    points, heights = _inexact(x, y)
    if len(points) == 0:
        raise TypeError("expected non-empty vector for x")
    powers = jnp.vander(points, deg + 1)
    scale = jnp.sqrt((powers * powers).sum(axis=0))
    rcond = len(points) * float(jnp.finfo(points.dtype).eps)
    return (jnp.linalg.lstsq(powers / scale, heights, rcond)[0].T / scale).T


def _convolved(a: Array, v: Array, mode: str, rounds_up: bool) -> Array:
    """`rounds_up` says which side of an even kernel is the longer, for the mode "same"."""
    if a.ndim != 1 or v.ndim != 1 or mode not in ("full", "same", "valid"):
        raise ValueError("the arrays must be vectors, and mode one of 'full', 'same' and 'valid'")
    short, long = min(len(a), len(v)), max(len(a), len(v))
    if short == 0:
        raise ValueError("inputs cannot be empty")
    if mode == "same":
        outputs = jnp.arange(long) + (short - 1 + rounds_up) // 2
    else:
        outputs = jnp.arange(short - 1, long) if mode == "valid" else jnp.arange(long + short - 1)
    places = outputs[:, None] - jnp.arange(len(v))
    return jnp.where((places >= 0) & (places < len(a)), a[places] * v, 0).sum(axis=1)


@_instead_of(jnp.convolve, padded="a v")
def convolve(a: ArrayLike, v: ArrayLike, mode: str = "full") -> Array:
    signal, kernel = _inexact(a, v)
    return _convolved(signal, kernel, mode, False)


@_instead_of(jnp.correlate, padded="a v")
def correlate(a: ArrayLike, v: ArrayLike, mode: str = "valid") -> Array:
    signal, kernel = _inexact(a, v)
    return _convolved(signal, jnp.conj(kernel[::-1]), mode, len(signal) < len(kernel))


LIBRARY = Library(overloads=overloads)
