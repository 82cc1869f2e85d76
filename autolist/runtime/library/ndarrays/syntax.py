"""Operators, subscripts, attributes and builtins, as NumPy's arrays answer them."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np

from autolist.runtime.branching import distribute
from autolist.runtime.core.rules import Function
from autolist.runtime.dispatch import special, views
from autolist.runtime.heap import storage
from autolist.runtime.library import builtins
from autolist.runtime.library.ndarrays import functions, operands, ufuncs
from autolist.runtime.library.ndarrays.operands import as_array, no_rule, on_jax, refusing
from autolist.runtime.library.overloading import Overloads
from autolist.runtime.numeric import arithmetic, indexing, like_numpy, numbers
from autolist.runtime.values.padded import AnyArray, is_array

#: The methods that are NumPy's functions of the same name, with the array first.
_FUNCTIONS = frozenset(
    """all any argmax argmin argsort clip cumprod cumsum diagonal dot max mean min
    nonzero prod ravel repeat round searchsorted squeeze std sum swapaxes take trace var""".split()
)
_UFUNCS = like_numpy.UFUNCS | {operator.abs: np.absolute}


def type_of(array: AnyArray) -> type:
    return np.ndarray if array.ndim or operands.is_boxed(array) else array.dtype.type


class NumpyArrays:
    """The `ArrayRules` under `autolist.jit`."""

    def holds_for(self, value: object) -> bool:
        return is_array(value)

    @refusing
    def operate(self, op: Function, *given: object) -> object:
        has_axes = [is_array(x) and type_of(x) is np.ndarray for x in given]
        if not all(map(operands.is_array_like, given)):
            if any(has_axes) and (
                has_axes[0] or not special.defines(given[0], *special.CALCULATING)
            ):
                raise no_rule("an operation on an array and an object that is no number")
            return NotImplemented
        if not any(has_axes) and any(isinstance(x, list | tuple) for x in given):
            raise no_rule("an operation on a NumPy scalar and a list")
        if op is operator.pow and has_axes[0] and type(given[1]) is int and given[1] == 2:
            return ufuncs.apply(np.square, given[0])  # NumPy's own short cut, with its own dtype.
        return ufuncs.apply(_UFUNCS[op], *given)

    @refusing
    def augment(self, target: object, op: Function, operand: object, in_place: bool) -> object:
        if type_of(cast(AnyArray, target)) is not np.ndarray:
            return NotImplemented
        result = ufuncs.fitted(cast(AnyArray, self.operate(op, target, operand)), target)
        return ufuncs.stored(target, result) if in_place else result

    def subscript(self, array: object, key: object) -> object:
        array = cast(AnyArray, array)
        parts = tuple(map(_as_part, key if type(key) is tuple else (key,)))
        is_whole = sum(map(indexing.is_integer, parts)) == array.ndim and not _has(parts, None)
        if not array.ndim and not _has(parts, None) or is_whole and _has(parts, ...):
            raise no_rule("an index that makes or reads an array of no dimensions")
        checked = tuple(
            _checked(part, array.shape[axis] if axis < array.ndim else 0)
            for axis, part in indexing.axes_of(cast(jax.Array, array), parts)
        )
        return checked if type(key) is tuple else checked[0]

    @refusing
    @distribute.on(3)
    def content(self, array: object, key: object, value: object) -> object:
        parts = key if type(key) is tuple else (key,)
        is_one = sum(map(indexing.is_integer, parts)) == len(parts) == cast(AnyArray, array).ndim
        if is_one and (isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0):
            raise no_rule("storing a sequence in one element")
        dtype = operands.dtype_of(array)
        is_scalar = is_array(value) and type_of(value) is not np.ndarray
        if is_scalar and dtype.kind in "iu" and not np.can_cast(operands.dtype_of(value), dtype):
            # NumPy stores a scalar as the Python number that it holds, which must fit.
            return builtins.python_number(cast(jax.Array, value))
        if numbers.kind_of(value) in numbers.PYTHON_KINDS:
            return value
        if operands.dtype_of(value).kind == "c" and dtype.kind != "c":
            raise no_rule("storing complex numbers in a real array")
        return as_array(value, dtype)

    def attribute(self, array: object, name: str) -> object:
        array = storage.latest(cast(AnyArray, array))
        if name == "__class__":
            return type_of(array)
        if not hasattr(type_of(array), name):
            raise AttributeError(f"{type_of(array).__name__!r} object has no attribute {name!r}")
        if name in ("shape", "ndim", "size", "dtype"):
            return getattr(array, name)
        if name in ("T", "real", "imag"):
            if isinstance(array, jax.Array):
                return views.of_attribute(array, name)
            return getattr(array, name)
        if name == "itemsize":
            return array.dtype.itemsize
        if name in _FUNCTIONS:
            return _Method(operands.rule_for(getattr(np, name)), array)
        if name in _METHODS:
            return _Method(refusing(_METHODS[name]), array)
        raise no_rule(f"the attribute `{name}` of an array")

    def printable(self, array: object) -> object:
        if not isinstance(array, jax.Array) or array.dtype.kind == "c" or operands.is_boxed(array):
            raise no_rule("formatting this array")
        return like_numpy.of(storage.latest(array))


class _Method:
    """A method that sees what is written to its array before the call, as in `a.dot(step(a))`."""

    def __init__(self, fn: Function, array: AnyArray) -> None:
        self.fn, self.array = fn, array

    def __call__(self, /, *args: object, **options: object) -> object:
        return self.fn(storage.latest(self.array), *args, **options)


def _has(parts: tuple[object, ...], marker: object) -> bool:
    return any(part is marker for part in parts)


def _as_part(part: object) -> object:
    if type(part) is slice:
        ends = [special.as_index(end) for end in (part.start, part.stop)]
        known = [indexing.as_index(end) for end in ends if end is not None]
        operands.require_constant(numbers.difference(*known) if known[1:] else known, part.step)
        return part
    if part is None or part is ... or indexing.is_integer(part):
        return part
    if not operands.is_array_like(part):
        raise no_rule("this index")
    if type(part) is list and not part:
        return np.zeros(0, int)
    if not (vector := refusing(as_array)(part)).ndim:
        raise no_rule("an index that is a float or a bool")
    return vector


def _checked(part: object, size: object) -> object:
    if indexing.is_integer(part):
        return indexing.checked_index(part, cast(int, size), indexing.OUT_OF_BOUNDS)
    if is_array(part) and part.dtype != bool:
        refusing(ufuncs.require_within)(part, size)
    return part


def _as_tuple(items: tuple[object, ...]) -> object:
    """`a.reshape(2, 3)` means `a.reshape((2, 3))`."""
    return items[0] if len(items) == 1 else items


def _astype(array: AnyArray, dtype: object, *, copy: bool = True) -> AnyArray:
    result = as_array(array, operands.checked_dtype(dtype))
    result = on_jax(jnp.copy, result) if copy and result is array else result
    return operands.boxed(result) if operands.is_boxed(array) else result


def _conjugate(array: AnyArray) -> AnyArray:
    """Unlike the function, the method gives a real array back as it is."""
    return ufuncs.apply(np.conjugate, array) if array.dtype.kind == "c" else array


def _sort(array: AnyArray, *args: object, **options: object) -> None:
    ufuncs.stored(array, functions.searching.sort("sort", array, *args, **options))


def _fill(array: AnyArray, value: object) -> None:
    if as_array(value).ndim:
        raise no_rule("`fill` with an array")
    ufuncs.stored(array, value)


_METHODS: dict[str, Callable[..., object]] = {
    "astype": _astype,
    "conj": _conjugate,
    "conjugate": _conjugate,
    "copy": lambda array: _astype(array, array.dtype),
    "fill": _fill,
    "flatten": lambda array: on_jax(jnp.copy, on_jax(jnp.ravel, array)),
    "item": lambda array: on_jax(array.item),
    "reshape": lambda array, *shape: operands.rule_for(np.reshape)(array, _as_tuple(shape)),
    "sort": _sort,
    "tolist": lambda array: on_jax(array.tolist),
    "transpose": lambda array, *axes: operands.rule_for(np.transpose)(
        array, _as_tuple(axes) if axes else None
    ),
}

overloads = Overloads()


def _otherwise(original: Function) -> Function:
    return builtins.overloads[id(original)]


@overloads(isinstance)
def _isinstance(original: Function, value: object, kinds: type, /) -> object:
    answer = _otherwise(original)(value, kinds)  # It refuses what only the data could answer.
    return issubclass(type_of(value), kinds) if is_array(value) else answer


@overloads(type)
def _type(original: Function, *args: object, **options: object) -> object:
    answer = _otherwise(original)(*args, **options)
    return type_of(args[0]) if len(args) == 1 and is_array(args[0]) else answer


@overloads(abs)
def _abs(original: Function, value: object, /) -> object:
    return special.UNARY["abs"](value) if is_array(value) else _otherwise(original)(value)


@overloads(divmod)
def _divmod(original: Function, a: object, b: object, /) -> object:
    if not is_array(a) and not is_array(b):
        return _otherwise(original)(a, b)
    return special.BINARY["//"](a, b), special.BINARY["%"](a, b)


@overloads(round)
def _round(original: Function, number: object, ndigits: object = None) -> object:
    if not is_array(number):
        return _otherwise(original)(number, *([] if ndigits is None else [ndigits]))
    if type_of(number) is np.ndarray or number.dtype.kind not in "iuf":
        raise no_rule("`round` of an array")
    if ndigits is not None:
        return operands.rule_for(np.round)(number, ndigits)
    return arithmetic.apply(round, builtins.python_number(cast(jax.Array, number)))
