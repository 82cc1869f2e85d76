"""What runs in place of the array functions that take a list, or the stack of one."""

from __future__ import annotations

from collections.abc import Callable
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
from autolist.runtime.library.overloading import Overloads
from autolist.runtime.lists import stacking
from autolist.runtime.lists.stacking import Stack
from autolist.runtime.lists.tensor_list import TensorList
from autolist.runtime.numeric import arithmetic, like_numpy, numbers
from autolist.runtime.numeric.numbers import Number
from autolist.runtime.values import containers
from autolist.runtime.values.choice import Choice
from autolist.runtime.values.containers import contents
from autolist.runtime.values.forms import Scalar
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
    if type(first) is Stack and original in (jnp.array, jnp.asarray):
        dtype = rest[0] if rest else options.get("dtype")
        return first if dtype is None else first.astype(dtype)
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
            [stacking.as_array(contents(item)) for item in first] if nested else first,
            *rest,
            **options,
        )
    parts = contents(first)
    if not stacking.is_uniform(parts) or (is_numpy and not stacking.holds_only_arrays(parts)):
        return otherwise(*args, **options)
    if original not in (jnp.array, jnp.asarray, np.array, np.asarray):
        faults.require(containers.length(parts) > 0, ValueError, "need at least one array to stack")
    data = _anew(stacking.stack(parts, weak=original not in (jnp.array, jnp.asarray)))
    if original in (jnp.array, jnp.asarray):
        data = data.astype(data.dtype if dtype is None else dtype)
        return (
            data
            if type(data) is Stack or not (rest[1:] or options.keys() - {"dtype"})
            else original(data, *rest, **options)
        )
    if type(data) is Stack:
        if (
            original is jnp.stack
            and (rest or [options.get("axis", 0)])[0] == 0
            and options.keys() <= {"axis"}
        ):
            return data
        data._refuse_()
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


def _anew(stack: Stack | jax.Array) -> Any:
    """A list's rows may be at hand as one array, but two stacks of it must not be one object."""
    if not isinstance(stack, jax.Array):
        return stack
    known = provenance.of(stack)
    was_given, known.is_stack = known.is_stack or known.link is not None, True
    return stack.copy() if was_given else stack


@overloads(*(getattr(jnp, name) for name in stacking.REDUCTIONS))
def _reduce(original: Function, *args: object, **options: object) -> object:
    if args and type(args[0]) is Stack:
        return args[0].reduce(original.__name__, *args[1:], **options)
    return foreign.wrapped(original)(*args, **options)


def _median(stack: Stack, axis: int | None, keepdims: bool) -> jax.Array:
    has_nan = stacking.elementwise(jnp.isnan, stack).any(axis, keepdims=keepdims)
    middle = jnp.nanmedian(stack.padded_with(jnp.nan), axis, keepdims=keepdims)
    return jnp.where(has_nan, jnp.nan, middle)


#: Reductions over the first axis that JAX gives no `where`.
_COMPOSED: dict[object, Callable[[Stack, Any, bool], object]] = {
    jnp.count_nonzero: lambda stack, axis, keep: stack.astype(bool).sum(axis, keepdims=keep),
    jnp.ptp: lambda stack, axis, keep: (
        stack.max(axis, keepdims=keep) - stack.min(axis, keepdims=keep)
    ),
    jnp.median: _median,
}


@overloads(*_COMPOSED)
def _composed(original: Function, *args: object, **options: Any) -> object:
    axis = args[1] if args[1:] else options.get("axis")
    is_plain = len(args) in (1, 2) and options.keys() <= {"axis", "keepdims"} and axis in (None, 0)
    if is_plain and type(args[0]) is Stack:
        return _COMPOSED[original](args[0], axis, options.get("keepdims", False))
    return foreign.wrapped(original)(*args, **options)


_ELEMENTWISE = (
    "abs sqrt square exp expm1 log log1p log2 log10 sin cos tan tanh sign floor ceil isnan "
    "isfinite maximum minimum where"
)


@overloads(*(getattr(jnp, name) for name in _ELEMENTWISE.split()))
def _elementwise(original: Function, *args: object, **options: object) -> object:
    if Stack in map(type, args) and not options and (original is not jnp.where or len(args) == 3):
        return stacking.elementwise(original, *args)
    return foreign.wrapped(original)(*args, **options)


LIBRARY = Library(overloads=overloads)
