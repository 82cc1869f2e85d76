"""The functions of `jax.numpy` that make an array of traced size, or look at a size themselves."""

from __future__ import annotations

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from autolist.runtime.core import context, reach
from autolist.runtime.core.rules import Function, Library
from autolist.runtime.dispatch import escape, foreign
from autolist.runtime.library.overloading import Overloads
from autolist.runtime.looping.sources import Range
from autolist.runtime.numeric import indexing, memo, numbers
from autolist.runtime.shapes import lifting, parts, reshaping, sizes, subscripts
from autolist.runtime.shapes.lifting import Callee, Trust
from autolist.runtime.shapes.sizes import Size
from autolist.runtime.values import padded
from autolist.runtime.values.extents import Extent, int32
from autolist.runtime.values.padded import AnyArray

overloads = Overloads()

#: For each function, the parameters that take a size or a shape.
_SIZES: dict[Callable[..., object], str] = {
    **dict.fromkeys([jnp.zeros, jnp.ones, jnp.empty, jnp.full, jnp.broadcast_to], "shape"),
    **dict.fromkeys([jnp.zeros_like, jnp.ones_like, jnp.empty_like, jnp.full_like], "shape"),
    **dict.fromkeys([jnp.linspace, jnp.logspace, jnp.geomspace], "num"),
    **dict.fromkeys([jnp.eye, jnp.tri], "N M"),
    **dict.fromkeys([jax.random.uniform, jax.random.normal, jax.random.bernoulli], "shape"),
    **dict.fromkeys([jax.random.exponential, jax.random.randint], "shape"),
    jnp.identity: "n",
    jnp.tile: "reps",
    jnp.pad: "pad_width",
}


def _is_traced_int(value: object) -> bool:
    return indexing.is_symbolic(value) and indexing.is_integer(value)


def _ruler(size: Size) -> AnyArray:
    """An array that only has a length, which becomes a symbol when a call is lifted."""
    return padded.first_rows(jnp.zeros(Extent(size).bound, bool), size)


def _lifted(original: Function, fn: Callable[..., object], *args: object) -> object:
    callee = Callee(fn, getattr(original, "__name__", ""))
    return escape.with_plain_values(args, lambda plain: lifting.call(callee, *plain), arrays=False)


@overloads(*_SIZES)
def _with_sizes(original: Function, *args: object, **options: object) -> object:
    if context.is_direct():
        return foreign.wrapped(original)(*args, **options)
    given = dict(zip(reach.signature_of(original).parameters, args), **options)
    shapes = {name: given.pop(name) for name in _SIZES[original].split() if name in given}
    leaves, tree = jax.tree.flatten(shapes)
    traced = {i: x for i, x in enumerate(leaves) if _is_traced_int(x)}
    if not traced:
        return foreign.wrapped(original)(*args, **options)

    def call(rulers: dict[int, jax.Array], given: dict[str, object]) -> object:
        dims = (rulers[i].shape[0] if i in rulers else leaf for i, leaf in enumerate(leaves))
        named = {**given, **jax.tree.unflatten(tree, dims)}
        first = [
            named.pop(name) for name in list(reach.signature_of(original).parameters)[: len(args)]
        ]
        return original(*first, **named)

    rulers = {i: _ruler(sizes.bounded(sizes.as_int(size))) for i, size in traced.items()}
    return _lifted(original, call, rulers, given)


@overloads(jnp.arange)
def _arange(original: Function, *args: object, **options: object) -> object:
    ends = args[:3]
    is_whole = all(map(indexing.is_integer, ends)) and options.keys() <= {"dtype"}
    if not (is_whole and any(map(indexing.is_symbolic, ends))):
        return foreign.wrapped(original)(*args, **options)
    start, stop, step = (*([0] if len(ends) == 1 else []), *map(sizes.as_int, ends), 1)[:3]
    count = memo.shared("range", [start, stop, step], lambda: Range(start, stop, step).count)
    count = sizes.bounded(count)
    whole = jnp.result_type(*(x if hasattr(type(x), "dtype") else int for x in ends))
    ranks = jnp.arange(Extent(count).bound, dtype=whole)
    data = numbers.array_of(start, whole) + numbers.array_of(step, whole) * ranks
    dtype = args[3] if args[3:] else options.get("dtype")
    return padded.first_rows(data if dtype is None else data.astype(dtype), count)


@overloads(jnp.reshape)
def _reshape(original: Function, *args: object, **options: object) -> object:
    given = dict(zip(("a", "shape", "order"), args), **options)
    shape = given.get("shape")
    shape = tuple(shape) if isinstance(shape, tuple | list) else (shape,)
    is_traced = padded.is_padded(given.get("a")) or any(map(_is_traced_int, shape))
    if (
        not is_traced
        or given.get("order", "C") != "C"
        or not given.keys() <= {"a", "shape", "order"}
    ):
        return foreign.wrapped(original)(*args, **options)
    return reshaping.reshaped(subscripts.as_array(given["a"]), list(map(sizes.as_int, shape)))


@overloads(jnp.nonzero, jnp.where)
def _nonzero(original: Function, *args: object, **options: object) -> object:
    is_traced = len(args) == 1 and not options and not escape.is_calm() and escape.is_unknown(args)
    if not is_traced or not (array := subscripts.as_array(args[0])).ndim:
        return foreign.wrapped(original)(*args, **options)
    return parts.nonzero(array)


@overloads(jnp.searchsorted)
def _search(original: Function, *args: object, **options: object) -> object:
    given = dict(zip(("a", "v", "side", "sorter"), args), **options)
    if not padded.is_padded(table := given.pop("a", None)) or table.ndim != 1:
        return foreign.wrapped(original)(*args, **options)
    if (sorter := given.pop("sorter", None)) is not None:
        table = subscripts.read(table, sorter)
    data, size = padded.at_front(table), table.shape[0]
    last: ArrayLike
    if jnp.issubdtype(data.dtype, jnp.inexact):
        last = complex(np.nan, np.nan) if jnp.iscomplexobj(data) else np.nan
    else:
        last = True if data.dtype == bool else np.array(jnp.iinfo(data.dtype).max, data.dtype)
    filled = jnp.where(Extent(size).flags(len(data)), data, last)
    places = foreign.wrapped(original)(filled, **given)
    return lifting.call(Callee(jnp.minimum, "minimum", Trust.UNIFORM), places, int32(size))


LIBRARY = Library(overloads=overloads)
