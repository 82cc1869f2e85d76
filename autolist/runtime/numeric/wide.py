"""Python's arithmetic on 64-bit arrays, for numbers that depend on the data.

Each operation takes booleans, 64-bit integers or doubles, and runs with 64-bit mode on. Where
Python would raise, it reports a fault.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from autolist import causes
from autolist.runtime.core import faults
from autolist.runtime.numeric import accurate, integers

_TOO_LARGE = "a Python int that depends on traced data does not fit in 64 bits"


def require(fits: Array) -> None:
    faults.require(fits, OverflowError, _TOO_LARGE)


def unwrapped(result: Array, estimate: Array) -> Array:
    """An int `result`, once it is sure not to have wrapped around.

    `estimate` is the same in floating point. That is too coarse to hold against the limit itself,
    but wrapping moves a result by 2**64 or more.
    """
    require(jnp.abs(estimate - result.astype(float)) < 2.0**62)
    return result


def _power(base: jax.Array, exponent: jax.Array) -> jax.Array:
    is_pole = (base == 0) & (exponent < 0) & jnp.isfinite(exponent)
    faults.require(~is_pole, ZeroDivisionError, "0 to a negative power")
    if jnp.issubdtype(base.dtype, jnp.integer):
        faults.refuse_unless(exponent >= 0, causes.NEGATIVE_POWER)
        # Past 63 only 0, 1 and -1 have a power that fits, and only the parity matters to it.
        small = jnp.minimum(exponent, 62 + exponent % 2)
        return unwrapped(integers.power(base, small, 6), base.astype(float) ** exponent)
    result = accurate.function("power")(base, exponent)
    complex_result = (base < 0) & jnp.isfinite(base) & (exponent % 1 > 0)
    faults.refuse_unless(~complex_result, causes.COMPLEX_POWER)
    overflowed = jnp.isinf(result) & jnp.isfinite(base) & jnp.isfinite(exponent)
    faults.require(~overflowed, OverflowError, "result too large")
    return result


def _shift_left(value: jax.Array, count: jax.Array) -> jax.Array:
    faults.require(count >= 0, ValueError, "negative shift count")
    return unwrapped(value << count, jnp.where(value == 0, 0.0, value * 2.0**count))


def _shift_right(value: jax.Array, count: jax.Array) -> jax.Array:
    faults.require(count >= 0, ValueError, "negative shift count")
    return value >> jnp.minimum(count, 63)


def _to_integer(rounding: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def convert(value: jax.Array) -> jax.Array:
        faults.require(~jnp.isnan(value), ValueError, "cannot convert float NaN to integer")
        require((value >= -(2.0**63)) & (value < 2.0**63))
        return rounding(value).astype(np.int64)

    return convert


def _gcd(*values: jax.Array) -> jax.Array:
    result = integers.gcd(*values)
    require(result >= 0)
    return result


def _integer_root(value: jax.Array) -> jax.Array:
    faults.require(value >= 0, ValueError, "isqrt() argument must be nonnegative")
    # In doubles it may be off by one either way. Squaring the one above could overflow.
    root = jnp.sqrt(jnp.maximum(value, 0).astype(float)).astype(np.int64)
    root -= root * root > value
    return root + (root + 1 <= value // (root + 1))


def _real(fn: Callable[..., Any], infinite: type[Exception]) -> Callable[..., Any]:
    """A `math` function, which raises where JAX's gives NaN or infinity."""

    def checked(*args: jax.Array) -> jax.Array:
        result, values = fn(*args), jnp.stack(args)
        faults.require(
            ~jnp.isnan(result) | jnp.isnan(values).any(), ValueError, "math domain error"
        )
        faults.require(~jnp.isinf(result) | jnp.isinf(values).any(), infinite, "math range error")
        return result

    return checked


def _real_power(base: Array, exponent: Array) -> Array:
    is_pole = (base == 0) & (exponent < 0) & jnp.isfinite(exponent)
    faults.require(~is_pole, ValueError, "math domain error")
    return accurate.function("power")(base, exponent)


def _logarithm(value: Array, base: Array | None = None) -> Array:
    natural = _real(accurate.function("log"), ValueError)
    if base is None:
        return natural(value)
    above, below = natural(value), natural(base)
    faults.require(below != 0, ZeroDivisionError, "division by zero")
    return as_written(operator.truediv, [above, below])


def on_doubles(op: Callable[..., object]) -> Callable[..., Array]:
    """The function for `op` where its operands are doubles."""
    if op is operator.floordiv or op is operator.mod:
        return accurate.function("remainder" if op is operator.mod else "floor_divide")
    return TOTAL.get(op) or PARTIAL[op]


COMPARISONS = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)
DIVISIONS = (operator.truediv, operator.floordiv, operator.mod)
BITWISE = (operator.and_, operator.or_, operator.xor)
ROUNDINGS = {
    int: jnp.trunc,
    math.trunc: jnp.trunc,
    math.floor: jnp.floor,
    math.ceil: jnp.ceil,
    round: jnp.rint,
}

#: What cannot fail once a divisor is known not to be 0 and the result to fit.
TOTAL: dict[Any, Callable[..., Any]] = {
    **{op: op for op in (*COMPARISONS, *DIVISIONS, *BITWISE)},
    **{op: op for op in (operator.add, operator.sub, operator.mul, operator.neg, abs)},
    float: lambda value: value,
    math.fabs: jnp.abs,
    math.isnan: jnp.isnan,
    math.isinf: jnp.isinf,
    math.isfinite: jnp.isfinite,
    math.tanh: accurate.function("tanh"),
    math.hypot: accurate.function("hypot"),
    math.atan: jnp.arctan,
    math.atan2: jnp.arctan2,
    math.copysign: jnp.copysign,
}

#: What checks its own arguments.
PARTIAL: dict[Any, Callable[..., Any]] = {
    operator.pow: _power,
    operator.lshift: _shift_left,
    operator.rshift: _shift_right,
    math.gcd: _gcd,
    math.isqrt: _integer_root,
    math.fmod: _real(jnp.fmod, ValueError),
    math.pow: _real(_real_power, OverflowError),
    math.log: _logarithm,
    math.asin: _real(accurate.function("arcsin"), ValueError),
    **{op: _to_integer(rounding) for op, rounding in ROUNDINGS.items()},
    **{
        getattr(math, name): _real(accurate.function(name), OverflowError)
        for name in ("exp", "exp2", "expm1", "sinh", "cosh")
    },
    **{
        getattr(math, name): _real(accurate.function(name), ValueError)
        for name in ("sqrt", "log2", "log10", "log1p", "sin", "cos", "tan", "acos")
    },
}


def as_written(fn: Callable[..., Any], operands: Sequence[Any]) -> jax.Array:
    """`fn(*operands)` on doubles, rounded as Python rounds it.

    XLA would multiply by the reciprocal of a constant divisor, regroup constants, and fuse a
    product with the sum that follows it.
    """
    if len(operands) == 1:
        return fn(*operands)
    result = fn(*map(lax.optimization_barrier, operands))
    if fn not in (operator.mul, jnp.multiply):
        return result
    return lax.select(result != result, lax.full_like(result, np.nan), result)
