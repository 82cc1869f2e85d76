"""The methods of `Number` that need the rest of this package."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import jax

from autolist.runtime.core import faults
from autolist.runtime.core.symbolic import Symbolic
from autolist.runtime.numeric import arithmetic, integers, like_numpy, numbers, wide
from autolist.runtime.numeric.numbers import Number
from autolist.runtime.numeric.spans import INT64


def operate(self: Number, op: Callable[..., Any], *operands: object) -> object:
    if len(operands) != 2 or op is round:
        return arithmetic.apply(op, *operands)
    reflected = operands[0] is not self
    other = operands[not reflected]
    if isinstance(other, jax.Array):
        if reflected and op is operator.pow and self.kind is int and other.dtype.kind in "iub":
            return _whole_power(other, self)
        # An exponent stays an int, as the derivative of `x ** 0.0` is NaN at 0.
        mine = self.weak(None if reflected and op is operator.pow else other)
        return op(other, mine) if reflected else op(mine, other)
    if numbers.kind_of(other) is not None:
        return arithmetic.apply(op, *operands)
    if isinstance(other, Symbolic) or other is None:
        return NotImplemented
    if isinstance(other, complex):
        return op(other, self.weak()) if reflected else op(self.weak(), other)
    # An object gets its turn at arithmetic, but a declined `==` would quietly be false.
    if op in wide.COMPARISONS:
        declines = type(other) is str
    else:
        declines = hasattr(other, "__dict__") and not reflected
    return NotImplemented if declines else self._refuse_()


def _whole_power(base: jax.Array, exponent: Number) -> jax.Array:
    """JAX lets a traced exponent of ints be negative."""
    faults.require(exponent >= 0, TypeError, "integers cannot be raised to negative powers")
    bits = int(max(min(exponent.span.hi, INT64.hi), 0)).bit_length()
    return integers.power(base**1, exponent.array(), bits)


def attribute(self: Number, name: str) -> object:
    if name.startswith("_") or not hasattr(example := numbers.sample(self), name):
        raise AttributeError(f"{self._type_().__name__!r} object has no attribute {name!r}")
    if name in ("shape", "dtype", "ndim", "size"):
        return getattr(example, name)
    if name in ("fill", "put", "sort", "resize", "partition", "tofile"):
        self._refuse_()
    if not callable(getattr(example, name)):
        return like_numpy.call(operator.attrgetter(name), [self])
    if name == "item" and not self.is_static and not example.ndim:
        return lambda: like_numpy.as_python_number(self)
    return lambda *args, **options: like_numpy.call_method(name, [self, *args], options)
