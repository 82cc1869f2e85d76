"""Functions of floats, as accurate as Python's and NumPy's.

XLA's `log10(1000)` is 2.9999999999999996, so that `int` of it is 2. Each function here replaces
the one of its name in `jax.numpy`, and runs with 64-bit mode on.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

Function = Callable[..., Array]
#: Keeps XLA from rewriting a formula into one that rounds differently.
_as_is = lax.optimization_barrier
#: The logarithm of 2: its first 32 bits, and the rest.
_LOG2_HIGH, _LOG2_LOW = 0.6931471803691238, 1.9082149292705877e-10


def function(name: str) -> Function:
    """`jax.numpy`'s function of this name, corrected if it needs to be."""
    rough: Function = _REPLACED.get(name) or getattr(jnp, name)
    if name not in _BETTER:
        return rough

    def corrected(*args: Array) -> Array:
        # JAX's own function still gives the derivative, the infinities and the NaNs.
        estimate = rough(*args)
        doubles = [lax.stop_gradient(arg).astype(float) for arg in args]
        better = _BETTER[name](*doubles).astype(estimate.dtype)
        zero = lax.stop_gradient(estimate) - estimate
        return jnp.where(jnp.isfinite(estimate) & jnp.isfinite(better), better - zero, estimate)

    return corrected


def _log(x: Array) -> Array:
    """Rounded correctly, all but always, as `int(log(n) / log(2))` hangs on the last bit.

    With x = 2**k * (1 + f) and s = f / (2 + f), it is k log 2 + 2 (s + s**3 / 3 + s**5 / 5 + ...).
    The leading terms are kept in two parts, of which the first is short enough to be exact.
    """
    bits = lax.bitcast_convert_type(x, np.int64)
    exponent = (bits - np.sqrt(0.5).view(np.int64)) >> 52  # So that 1 + f is as near 1 as can be.
    f, k = lax.bitcast_convert_type(bits - (exponent << 52), float) - 1, exponent.astype(float)
    s = f / _as_is(2 + f)
    s_high, f_high = _shortened(s), _shortened(f)
    s_low = (f - 2 * s_high - s_high * f_high - s_high * (f - f_high)) / (2 + f)
    series = functools.reduce(lambda rest, n: (rest + 1 / n) * (s * s), range(25, 1, -2), 0 * s)
    high = k * _LOG2_HIGH + 2 * s_high
    lost = k * _LOG2_HIGH - high + 2 * s_high
    return high + (lost + k * _LOG2_LOW + 2 * (s_low + s * series))


def _shortened(x: Array) -> Array:
    """Rounded to so few bits that the product of two such numbers is exact."""
    return lax.reduce_precision(x, exponent_bits=11, mantissa_bits=20)


def _logarithm(base: float, x: Array) -> Array:
    """Measured from the nearest whole power, so that the error vanishes there."""
    most = int(1022 / math.log2(base))
    whole = jnp.clip(jnp.rint(jnp.log(x) / math.log(base)), -most, most)
    return whole + jnp.log(x / _as_is(base**whole)) / math.log(base)


def _log1p(x: Array) -> Array:
    rounded = _as_is(1 + x)
    return jnp.where(rounded == 1, x, jnp.log(rounded) * (x / (rounded - 1)))


def _power(base: Array, exponent: Array) -> Array:
    """`10.0 ** -5` as 1 / 100000, which is rounded only once. NaN leaves the others to JAX."""
    inverse = _as_is(base**-exponent)
    is_whole = (jnp.rint(base) == base) & (jnp.rint(exponent) == exponent) & (exponent < 0)
    return jnp.where(is_whole & (jnp.abs(inverse) < 2.0**53), 1 / inverse, jnp.nan)


def _cbrt(x: Array) -> Array:
    root = jnp.cbrt(x)
    root -= (root - x / (root * root)) / 3  # One step of Newton's method.
    short = _shortened(root)
    return jnp.where(short * short * short == x, short, root)


def _rough_hypot(*sides: Array) -> Array:
    return functools.reduce(jnp.hypot, sides[1:], jnp.abs(sides[0]))


def _hypot(*sides: Array) -> Array:
    """One step of Newton's method, on squares that are split so as to cancel exactly."""
    root = _rough_hypot(*sides)
    unit = _as_is(2.0 ** jnp.clip(jnp.rint(jnp.log2(root)), -1000, 1000))

    def square(value: Array) -> Array:
        scaled = value / unit
        high = jnp.rint(scaled * 2.0**24) * 2.0**-24
        return jnp.stack([high * high, (scaled - high) * (scaled + high)])

    high, low = sum(map(square, sides)) - square(root)
    return (root / unit + (high + low) / (2 * root / unit)) * unit


def _hyperbolic(sign: int, x: Array) -> Array:
    half = _as_is(jnp.exp(jnp.abs(x) / 2))  # The whole would overflow before the result does.
    return _as_is(half / 2) * half + sign * 0.5 / half / half


def _tanh(x: Array) -> Array:
    grown = jnp.expm1(2 * jnp.minimum(jnp.abs(x), 40))
    return jnp.copysign(jnp.where(grown > 2, 1 - 2 / (grown + 2), grown / (grown + 2)), x)


def _near_zero_itself(fn: Function) -> Function:
    """For a function that halves its argument on the way, which may then be subnormal."""
    return lambda x: jnp.where(jnp.abs(x) < 1e-9, x, fn(x))


def _floor_divide(a: Array, b: Array) -> Array:
    quotient = jnp.floor_divide(a, b)
    return jnp.where(quotient == 0, jnp.copysign(0.0, a / b), quotient)


def _ldexp(x: Array, exponent: Array) -> Array:
    """JAX's calls `frexp`, which newer versions expand only after 64-bit mode has ended."""
    whole = jnp.clip(exponent.astype(float), -2200, 2200)
    third = jnp.trunc(whole / 3)  # The whole power of 2 may not fit where the result does.
    result = x.astype(float)
    for part in (third, third, whole - 2 * third):
        result = _as_is(result * 2.0**part)
    return result.astype(x.dtype)


_REPLACED: dict[str, Function] = {"hypot": _rough_hypot, "ldexp": _ldexp}
_BETTER: dict[str, Function] = {
    "log": _log,
    "log2": functools.partial(_logarithm, 2.0),
    "log10": functools.partial(_logarithm, 10.0),
    "log1p": _log1p,
    "exp2": lambda x: _as_is(jnp.full_like(x, 2)) ** x,
    "power": _power,
    "cbrt": _cbrt,
    "hypot": _hypot,
    "sinh": lambda x: jnp.where(jnp.abs(x) < 1, jnp.sinh(x), jnp.sign(x) * _hyperbolic(-1, x)),
    "cosh": functools.partial(_hyperbolic, 1),
    "tanh": _tanh,
    "arcsin": _near_zero_itself(jnp.arcsin),
    "arctanh": _near_zero_itself(lambda x: (_log1p(x) - _log1p(-x)) / 2),
    # These differ from JAX's in the sign of a zero alone.
    "remainder": lambda a, b: jnp.copysign(jnp.remainder(a, b), b),
    "floor_divide": _floor_divide,
    "sign": lambda x: jnp.where(x == 0, 0.0, jnp.sign(x)),
}
