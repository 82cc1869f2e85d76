"""Floats so small that they have lost their leading bit, such as 1e-320.

XLA's CPU back end stores and selects them intact, but its arithmetic takes them for zero and gives
zero in their place. So conversions and comparisons work on their bits, and any other operation
that could be affected reports a fault. Operations go by name, in Python's spelling or NumPy's.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

from autolist import causes
from autolist.runtime.core import buffer, faults

_SUMS = frozenset(["add", "sub", "subtract"])
_PRODUCTS = frozenset(["mul", "multiply"])
_QUOTIENTS = frozenset(["truediv", "divide"])
_REMAINDERS = frozenset(["mod", "remainder", "fmod", "floordiv", "floor_divide"])
#: These change the sign at most.
_COPIES = frozenset("float neg negative positive conjugate abs absolute fabs copysign".split())
#: These give the same for a subnormal operand as for zero.
_INDIFFERENT = frozenset("isnan isinf isfinite signbit int trunc round rint cos cosh".split())
_REARRANGEMENTS = frozenset("copy reshape ravel flatten transpose squeeze swapaxes view".split())


def _log2(value: Array) -> Array:
    return jnp.log2(jnp.abs(value))


#: For what else can underflow: about the binary logarithm of the true result's magnitude.
_EXPONENTS: dict[str, Callable[..., Array]] = {
    "exp": lambda x: x / math.log(2),
    "exp2": lambda x: x,
    "square": lambda x: 2 * _log2(x),
    "reciprocal": lambda x: -_log2(x),
    "spacing": jnp.zeros_like,
    "ldexp": lambda x, n: _log2(x) + n,
    "logaddexp": lambda x, y: jnp.minimum(x, y) / math.log(2),
    "logaddexp2": jnp.minimum,
    **dict.fromkeys(["pow", "power", "float_power"], lambda x, y: y * _log2(x)),
    **dict.fromkeys(["atan2", "arctan2"], lambda y, x: _log2(y) - _log2(x)),
    **dict.fromkeys(["radians", "deg2rad"], _log2),
}


class Size(NamedTuple):
    """Bounds on the magnitude of a number that is not zero, which prove most checks away."""

    least: float = 0.0
    most: float = math.inf
    is_never_zero: bool = False


def least_result(name: str, sizes: Sequence[Size], dtype: DTypeLike = float) -> float:
    """A `Size.least` for the result."""
    (a, b), tiny = (sizes[0], sizes[-1]), _tiny(dtype)
    if name in _COPIES:
        return a.least
    if name in _SUMS:
        # A sum that all but cancels still has the last bit of an operand.
        constants = [size.least for size in sizes if size.is_never_zero]
        return max([min(a.least, b.least), *constants]) * float(jnp.finfo(dtype).eps) / 4
    if min(a.least, b.least) < tiny or name not in _PRODUCTS | _QUOTIENTS:
        return 0.0
    return (a.least * b.least if name in _PRODUCTS else min(a.least, 1.0) / b.most) / 2


def needs_no_check(name: str, sizes: Sequence[Size], dtype: DTypeLike = float) -> bool:
    if name in _COPIES or name in _INDIFFERENT:
        return True
    if name in _SUMS and max(size.least for size in sizes) >= _absorbing(dtype):
        return True
    return least_result(name, sizes, dtype) >= _tiny(dtype)


def guarded(
    name: str, fn: Callable[..., Array], operands: Sequence[Array], sizes: Sequence[Size]
) -> Array:
    """`fn(*operands)`, with a fault wherever a subnormal would be lost."""
    dtype = operands[0].dtype
    doubtful = [i for i, size in enumerate(sizes) if size.least < _tiny(dtype)]
    if needs_no_check(name, sizes, dtype):
        if name in _SUMS and doubtful and least_result(name, sizes, dtype) < _tiny(dtype):
            # The other operand is either zero, or so large that a subnormal makes no difference.
            (i,) = doubtful
            alone = -operands[i] if i and name != "add" else operands[i]
            return jnp.where(_is_subnormal(alone) & (operands[1 - i] == 0), alone, fn(*operands))
        return fn(*operands)
    values = [lax.stop_gradient(operand) for operand in operands]
    if doubtful:  # Before `fn`, which may have an error of its own for what it takes for zero.
        lost = functools.reduce(jnp.logical_or, (_is_subnormal(values[i]) for i in doubtful))
        if name in _SUMS:
            lost &= jnp.abs(values[0]) + jnp.abs(values[1]) < _absorbing(dtype)
        _require_none(lost, dtype)
    result = fn(*operands)
    if (lost_result := _underflow(name, values, lax.stop_gradient(result))) is not None:
        _require_none(lost_result, dtype)
    return result


def check_method(name: str, operands: Sequence[object], result: Array) -> None:
    """For a method of a NumPy array, or a matrix product, which combine many numbers at once."""
    doubles = [jnp.asarray(x) for x in operands if getattr(x, "dtype", None) == np.float64]
    for array in map(lax.stop_gradient, doubles if name not in _REARRANGEMENTS else ()):
        lost = _is_subnormal(array).any()
        if name in ("sum", "mean", "max", "min"):
            lost &= jnp.abs(result) < _absorbing(float)
        elif name == "prod" and result.size == 1:
            lost |= (result == 0) & (_log2(array).sum() > -1075)
        _require_none(lost, float)


def sort_keys(column: Array) -> list[Array]:
    """Keys that order these doubles, where a sort would take all subnormals for equal."""
    return [column, jnp.where(_is_subnormal(column), _lifted(column), 0)]


def _require_none(lost: Array, dtype: DTypeLike) -> None:
    faults.refuse_unless(~lost.any(), causes.SUBNORMAL.of(tiny=_tiny(dtype)))


def _underflow(name: str, operands: Sequence[Array], result: Array) -> Array | None:
    """Where the true result is subnormal. One that is too small even for that is rightly zero."""
    a, b, info = operands[0], operands[-1], jnp.finfo(operands[0].dtype)
    if name in _REMAINDERS:
        # With unlike signs, `%` adds the divisor to this.
        rest = jnp.fmod(a, b)
        return _is_subnormal(rest) | (jnp.abs(rest + b) < info.tiny) & (b != 0)
    if name in _SUMS:
        is_not_zero = jnp.abs(a) != jnp.abs(b)
    elif name in _PRODUCTS or name in _QUOTIENTS:
        lifted = lax.optimization_barrier(a * 2.0 ** (info.nmant + 1))
        is_not_zero = jnp.abs(lifted * b if name in _PRODUCTS else lifted / b) >= info.tiny
    elif name in _EXPONENTS:
        is_not_zero = _EXPONENTS[name](*operands) > info.minexp - info.nmant - 1
    else:
        return None
    return (jnp.abs(result) < info.tiny) & is_not_zero


def compare(op: Callable[..., Array], a: Array, b: Array, sizes: Sequence[Size]) -> Array:
    """`op(a, b)` for a comparison."""
    tiny = _tiny(a.dtype)
    is_normal = [size.least >= tiny for size in sizes]
    if all(is_normal) or any(size.is_never_zero and size.least >= tiny for size in sizes):
        return op(a, b)
    are_small = (jnp.abs(a) < tiny) & (jnp.abs(b) < tiny)
    return jnp.where(are_small, op(_lifted(a), _lifted(b)), op(a, b))


def cast(value: Array, dtype: DTypeLike) -> Array:
    """`value` as `dtype`, keeping what is subnormal in the narrower of two float dtypes."""
    result = buffer.cast(value, dtype)
    narrow = value.dtype if result.dtype == np.float64 else result.dtype
    if np.float64 not in (value.dtype, result.dtype) or narrow not in (np.float32, jnp.bfloat16):
        return result
    with buffer.precision(np.dtype(float)):
        if result.dtype == np.float64:
            small = _lifted(value).astype(float) * _tiny(narrow)
            return jnp.where(_is_subnormal(value), small, result)
        step = float(jnp.finfo(narrow).smallest_subnormal)
        steps = jnp.rint(jnp.abs(value) / step).astype(f"int{8 * narrow.itemsize}")
        small = jnp.copysign(lax.bitcast_convert_type(steps, narrow), result)
        return jnp.where((jnp.abs(value) < _tiny(narrow)) & (value != 0), small, result)


def _tiny(dtype: DTypeLike) -> float:
    return float(jnp.finfo(dtype).tiny)


def _absorbing(dtype: DTypeLike) -> float:
    """From this magnitude on, adding a subnormal changes nothing."""
    return 8 * _tiny(dtype) / float(jnp.finfo(dtype).eps)


def _with_leading_one(value: Array) -> Array:
    """For a subnormal or zero: the float from 1 to 2 in magnitude with the same sign and fraction.

    A plain test of the bits would not do, as LLVM turns that into a comparison of the floats.
    """
    whole = np.dtype(f"int{8 * value.dtype.itemsize}")
    bits = lax.bitcast_convert_type(value, whole) | np.ones((), value.dtype).view(whole)
    return lax.bitcast_convert_type(bits, value.dtype)


def _lifted(value: Array) -> Array:
    """A subnormal divided by the least normal float, which is exact."""
    with_one = _with_leading_one(value)
    return with_one - jnp.sign(with_one)


def _is_subnormal(value: Array) -> Array:
    return (jnp.abs(value) < _tiny(value.dtype)) & (jnp.abs(_with_leading_one(value)) > 1)
