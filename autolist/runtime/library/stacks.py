"""What runs in place of the array functions that take a list."""

from __future__ import annotations

from collections import deque
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from autolist.runtime.branching import distribute
from autolist.runtime.core import faults, provenance
from autolist.runtime.core.rules import Function, Library
from autolist.runtime.dispatch import escape, foreign
from autolist.runtime.dispatch.comprehensions import Each, list_
from autolist.runtime.library import summaries
from autolist.runtime.library.overloading import Overloads
from autolist.runtime.lists import stacking, stacking_like_numpy
from autolist.runtime.lists.tensor_list import TensorList
from autolist.runtime.numeric import arithmetic, like_numpy, numbers
from autolist.runtime.numeric.numbers import Number
from autolist.runtime.shapes import lifting
from autolist.runtime.shapes.lifting import Callee, Trust
from autolist.runtime.values import containers, padded
from autolist.runtime.values.choice import Choice
from autolist.runtime.values.containers import contents
from autolist.runtime.values.forms import Scalar
from autolist.runtime.values.padded import AnyArray, PaddedArray
from autolist.runtime.values.segment import Segment

overloads = Overloads()
_NUMPY_SCALARS = "int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64"


def _is_staged_list(value: object) -> bool:
    return containers.has_runs(contents(value)) or type(value) is TensorList and bool(value._parts)


def _with_whole_numbers(value: object, dtype: DTypeLike) -> object:
    """Python's floats as ints, which they must not become by way of 32-bit floats."""
    if type(value) is Number and not np.ndim(numbers.sample(value)):
        return arithmetic.as_whole(value, dtype)
    if type(value) is Choice:
        return distribute.over(value, lambda option: _with_whole_numbers(option, dtype))
    if containers.has_runs(parts := contents(value)):
        leaves = [x for part in parts if type(part) is Segment for x in part.form.leaves]
        if any(isinstance(leaf, Scalar) and leaf.stored.dtype == float for leaf in leaves):
            return list_(Each(parts, lambda item: _with_whole_numbers(item, dtype)))
        return value
    if type(value) is list or type(value) is tuple:
        return [_with_whole_numbers(item, dtype) for item in value]
    return value


@overloads(*(getattr(jnp, f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)))
def _whole_scalar(original: Function, *args: object, **options: object) -> object:
    if len(args) != 1 or options:
        return original(*args, **options)
    return _stack(jnp.asarray, args[0], np.dtype(cast(type, original)))


@overloads(*(getattr(np, name) for name in _NUMPY_SCALARS.split()))
def _numpy_scalar(original: type[np.generic], *args: object, **options: object) -> object:
    value = args[0] if len(args) == 1 and not options else None
    if type(value) is not Number or value.is_static or value.kind not in numbers.PYTHON_KINDS:
        return foreign.wrapped(original)(*args, **options)
    dtype = np.dtype(original)
    if dtype.kind != "f" and value.kind is float:
        value = arithmetic.apply(int, value)
    return like_numpy.of(like_numpy.as_dtype(value, dtype))


@overloads(
    jnp.stack,
    jnp.array,
    jnp.asarray,
    jnp.concatenate,
    jnp.vstack,
    jnp.hstack,
    np.array,
    np.asarray,
    np.stack,
)
def _stack(original: Function, *args: Any, **options: Any) -> object:
    is_numpy = original in (np.array, np.asarray, np.stack)
    otherwise = foreign.wrapped(original)
    if not args or escape.is_calm() and type(args[0]) is not TensorList:
        return otherwise(*args, **options)
    first, *rest = args
    is_list = isinstance(contents(first), list | tuple | deque)
    if is_numpy and is_list and not rest and not options and stacking_like_numpy.is_traced(first):
        return summaries.as_numpy_value(stacking_like_numpy.as_numpy_would(first))
    if padded.is_padded(first) and original is jnp.asarray and not rest and not options:
        return first
    dtype = (
        (rest[0] if rest else options.get("dtype"))
        if original in (jnp.array, jnp.asarray)
        else None
    )
    if dtype is not None and jnp.issubdtype(dtype, jnp.integer):
        first = _with_whole_numbers(first, jax.dtypes.canonicalize_dtype(dtype))
        args = (first, *rest)
    if not _is_staged_list(first):
        nested = (
            isinstance(first, list | tuple) and not is_numpy and any(map(_is_staged_list, first))
        )
        return otherwise(
            [stacking.as_any_array(contents(item)) for item in first] if nested else first,
            *rest,
            **options,
        )
    parts = contents(first)
    if original not in (jnp.concatenate, jnp.vstack, jnp.hstack):
        stacking.require_one_shape(parts)
    if not stacking.is_uniform(parts) or (is_numpy and not stacking.holds_only_arrays(parts)):
        return otherwise(*args, **options)
    if original not in (jnp.array, jnp.asarray, np.array, np.asarray):
        faults.require(containers.length(parts) > 0, ValueError, "need at least one array to stack")
    data = _anew(stacking.stack(parts, weak=original not in (jnp.array, jnp.asarray)))
    if padded.is_padded(data):
        return _of_traced_length(original, data, *rest, **options)
    if original in (jnp.array, jnp.asarray):
        data = data.astype(data.dtype if dtype is None else dtype)
        return original(data, *rest, **options) if rest[1:] or options.keys() - {"dtype"} else data
    if original is jnp.hstack or original is jnp.vstack:
        axis = int(original is jnp.hstack and data.ndim > 2)
        is_flat = data.ndim <= (2 if original is jnp.vstack else 1)
        return (
            (data.reshape(len(data), -1) if original is jnp.vstack else data)
            if is_flat
            else jnp.concatenate(data, axis, *rest, **options)
        )
    if original is np.stack and not rest and not options:
        return np.array(data)
    return (
        data
        if original is jnp.stack and not rest and not options
        else original(data, *rest, **options)
    )


def _of_traced_length(
    original: Function, rows: PaddedArray, *args: object, **options: Any
) -> object:
    """`original` of a list, given the stack of its elements."""
    if original in (np.array, np.asarray, np.stack) or options.get("out") is not None:
        rows._refuse_()
    if original in (jnp.array, jnp.asarray):
        strong = rows.astype(rows.dtype)
        return foreign.wrapped(original)(strong, *args, **options) if args or options else strong

    def joined(rows: jax.Array, axis: int | None = 0, dtype: DTypeLike | None = None) -> jax.Array:
        rows = rows if dtype is None else rows.astype(dtype)
        if original is jnp.stack:
            return jnp.moveaxis(rows, 0, cast(int, axis))
        if original is jnp.hstack:
            return rows if rows.ndim == 1 else jnp.concatenate(rows, int(rows.ndim > 2))
        if original is jnp.vstack:
            return jnp.concatenate(jax.vmap(jnp.atleast_2d)(rows))
        return rows.ravel() if axis is None else jnp.concatenate(rows, axis)

    if args and original in (jnp.hstack, jnp.vstack):
        args, options = args[1:], {**options, "dtype": args[0]}
    return lifting.call(Callee(joined, original.__name__, Trust.UNIFORM), rows, *args, **options)


def _anew(stack: AnyArray) -> Any:
    """A list's rows may be at hand as one array, but two stacks of it must not be one object."""
    if not isinstance(stack, jax.Array):
        return stack
    known = provenance.of(stack)
    was_given, known.is_stack = known.is_stack or known.link is not None, True
    return stack.copy() if was_given else stack


LIBRARY = Library(overloads=overloads)
