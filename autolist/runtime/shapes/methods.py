"""The operators, methods and attributes of a `PaddedArray`."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable

import jax
import jax.numpy as jnp

from autolist.runtime.core import context
from autolist.runtime.heap import storage
from autolist.runtime.numeric import numbers
from autolist.runtime.numeric.numbers import Number
from autolist.runtime.shapes import lifting, subscripts
from autolist.runtime.shapes.lifting import Callee, Trust
from autolist.runtime.values import padded
from autolist.runtime.values.padded import PaddedArray

#: The methods that are `jax.numpy`'s functions of the same name, with the array first.
_FUNCTIONS = frozenset(
    """all any argmax argmin argpartition argsort astype choose clip conj conjugate copy cumprod
    cumsum diagonal dot max mean min nonzero prod ptp ravel repeat round searchsorted sort squeeze
    std sum swapaxes take trace var""".split()
)
_PROPERTIES = {"T": jnp.transpose, "mT": jnp.matrix_transpose, "real": jnp.real, "imag": jnp.imag}


def operate(self: PaddedArray, op: Callable[..., object], *operands: object) -> object:
    def plain(position: int, operand: object) -> object:
        if not isinstance(operand, Number):
            return storage.latest(operand)
        # An exponent stays an int, as the derivative of `x ** 0.0` is NaN at 0.
        return operand.weak(None if op is operator.pow and position else self.data)

    for operand in operands:
        is_array = isinstance(operand, jax.Array | complex) or padded.is_padded(operand)
        if not is_array and numbers.kind_of(operand) is None:
            return NotImplemented
    callee = Callee(op, op.__name__.strip("_"), Trust.UNIFORM)
    return lifting.call(callee, *(plain(*pair) for pair in enumerate(operands)))


def _call(fn: Callable[..., object], *args: object, **options: object) -> object:
    return context.gate().call(fn)(*args, **options)


def _as_tuple(items: tuple[object, ...]) -> object:
    """`x.reshape(2, 3)` means `x.reshape((2, 3))`."""
    return items[0] if len(items) == 1 else items


def attribute(self: PaddedArray, name: str) -> object:
    if name.startswith("_") or not hasattr(self.data, name):
        raise AttributeError(f"'Array' object has no attribute {name!r}")
    if name in _FUNCTIONS:
        return functools.partial(_call, getattr(jnp, name), self)
    if name in _PROPERTIES:
        return _call(_PROPERTIES[name], self)
    match name:
        case "at":
            return subscripts.At(self)
        case "itemsize":
            return self.dtype.itemsize
        case "tolist" if not any(extent.is_traced for extent in self.extents[1:]):
            rows = slice(self.shape[0])
            return lambda: _call(operator.getitem, _call(padded.at_front(self).tolist), rows)
        case "flatten":
            return lambda *args, **options: _call(
                jnp.copy, _call(jnp.ravel, self, *args, **options)
            )
        case "reshape":
            return lambda *shape, **options: _call(jnp.reshape, self, _as_tuple(shape), **options)
        case "transpose":
            return lambda *axes: _call(jnp.transpose, self, _as_tuple(axes) if axes else None)
    self._refuse_()
