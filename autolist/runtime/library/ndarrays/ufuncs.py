"""NumPy's universal functions, and so its operators."""

from __future__ import annotations

from typing import cast

import jax
import jax.numpy as jnp
import numpy as np

from autolist.runtime.core import faults
from autolist.runtime.heap import storage
from autolist.runtime.library import ufuncs
from autolist.runtime.library.ndarrays import operands
from autolist.runtime.library.ndarrays.operands import DType, as_array, no_rule, on_jax
from autolist.runtime.numeric import integers, numbers
from autolist.runtime.values.padded import AnyArray, is_array

_NAMES = """absolute add arccos arccosh arcsin arcsinh arctan arctan2 arctanh bitwise_and bitwise_or
    bitwise_xor cbrt ceil conjugate copysign cos cosh deg2rad degrees divide equal exp exp2 expm1
    fabs float_power floor floor_divide fmax fmin fmod greater greater_equal heaviside hypot invert
    isfinite isinf isnan left_shift less less_equal log log10 log1p log2 logaddexp logical_and
    logical_not logical_or logical_xor matmul maximum minimum multiply negative not_equal positive
    power rad2deg radians reciprocal remainder right_shift rint sign signbit sin sinh sqrt square
    subtract tan tanh trunc"""
UFUNCS: frozenset[np.ufunc] = frozenset(getattr(np, name) for name in _NAMES.split())
_DIVISIONS = np.floor_divide, np.remainder, np.fmod
#: Up to this exponent a power is a few products, and no less accurate.
_SMALL_POWER = 16


def apply(ufunc: np.ufunc, *args: object) -> AnyArray:
    if ufunc is np.power:
        operands.require_constant(args[1])
    *dtypes, result = ufunc.resolve_dtypes((*map(operands.promotion_type, args), None))
    if ufunc.__name__.startswith("logical"):
        dtypes = [result] * len(args)
    elif len(set(dtypes)) > 1 or ufunc is np.reciprocal and result.kind in "iu":
        raise no_rule(f"`np.{ufunc.__name__}` of {' and '.join(map(str, dtypes))}")
    arrays = [as_array(arg, operands.checked_dtype(dtype)) for arg, dtype in zip(args, dtypes)]
    if ufunc is np.power or ufunc is np.float_power:
        value = _power(arrays[0], arrays[1], args[1])
    elif ufunc is np.divide:
        value = quotient(*arrays)
    elif ufunc in _DIVISIONS and (result.kind == "f" or not _is_ordinary(args[1])):
        value = _divided(ufunc, *arrays)
    elif ufunc is np.conjugate and result.kind != "c":
        value = on_jax(jnp.copy, *arrays)
    else:
        value = on_jax(getattr(jnp, ufunc.__name__), *arrays)
    return operands.unboxed(as_array(value, result))


def _is_ordinary(divisor: object) -> bool:
    return isinstance(divisor, int | float) and divisor != 0


def _divided(ufunc: np.ufunc, a: AnyArray, b: AnyArray) -> AnyArray:
    """NumPy gives 0 for an int over zero, and for a float what `/` would."""
    twin, is_zero = getattr(jnp, ufunc.__name__), apply(np.equal, b, 0)
    if a.dtype.kind != "f":
        return on_jax(jnp.where, is_zero, 0, on_jax(twin, a, on_jax(jnp.where, is_zero, 1, b)))
    if ufunc is np.fmod:
        return on_jax(twin, a, b)
    if ufunc is np.remainder:
        return on_jax(jnp.copysign, on_jax(twin, a, b), b)
    exact = quotient(a, b)
    return on_jax(jnp.where, is_zero, exact, on_jax(jnp.copysign, on_jax(twin, a, b), exact))


def quotient(a: AnyArray, b: AnyArray) -> AnyArray:
    """XLA would multiply by the reciprocal of a scalar, and `49 / 49` would be less than 1.

    So the divisor is made to depend on each element, in a way that changes no result.
    """
    if a.dtype.kind == "c":
        is_safe = operands.as_flags(b)
        operands.leave_to_numpy_unless(is_safe, "a complex number over zero", "Mask the zeros")
        return on_jax(jnp.divide, a, b)
    divisor = on_jax(jnp.where, on_jax(jnp.isnan, a), np.ones((), a.dtype), b)
    return on_jax(jnp.divide, a, divisor)


def _power(base: AnyArray, exponent: AnyArray, given: object) -> AnyArray:
    is_whole = base.dtype.kind in "iu"
    if isinstance(given, int | float) and abs(given) <= _SMALL_POWER:
        if given == int(given) and (given >= 0 or not is_whole):
            return on_jax(jnp.power, base, int(given))
        if given == 0.5 and base.ndim:
            return on_jax(jnp.sqrt, base)
    if base.dtype.kind == "c":
        is_safe = operands.as_flags(base)
        operands.leave_to_numpy_unless(is_safe, "a complex power of zero", "Mask the zeros")
    if not is_whole:
        if is_array(given) and given.dtype.kind == "i" and base.dtype.kind == "f":
            exponent = as_array(given)  # With a float, the derivative of `x ** 0` is NaN at 0.
        return on_jax(jnp.power, base, exponent)
    if not isinstance(base, jax.Array) or not isinstance(exponent, jax.Array):
        raise no_rule("a power of ints in an array of traced size")
    faults.require((exponent >= 0).all(), ValueError, "an integer to a negative power")
    bits = int(min(numbers.span_of(given).magnitude, 2**63)).bit_length()
    base, exponent = jnp.broadcast_arrays(base, exponent)
    return integers.power(base, exponent, bits)


def call(ufunc: np.ufunc, *args: object, out: object = None, **options: object) -> object:
    """`ufunc(*args, out=out)`."""
    if len(args) == ufunc.nin + 1 and out is None:
        *given, out = args
        args = tuple(given)
    if options or len(args) != ufunc.nin:
        raise no_rule(f"`np.{ufunc.__name__}` with these arguments")
    result = apply(ufunc, *args)
    return result if out is None else stored(out, fitted(result, out))


def fitted(result: AnyArray, target: object) -> AnyArray:
    """`result` as a ufunc would put it in `target`."""
    if not is_array(target) or not target.ndim:
        raise no_rule("changing this in place")
    ufuncs.require_fit(result, target)
    return as_array(result, cast(DType, target.dtype))


def stored(target: object, value: object) -> object:
    """`target[...] = value`. Gives the array that its holders now have."""
    if not is_array(target) or not target.ndim:
        raise no_rule("changing this in place")
    return ufuncs.stored(target, value)


_REDUCTIONS: dict[np.ufunc, object] = {
    np.add: np.sum, np.multiply: np.prod, np.maximum: np.max, np.minimum: np.min,
    np.logical_and: np.all, np.logical_or: np.any,
}  # fmt: skip
_SCANS: dict[np.ufunc, object] = {np.add: np.cumsum, np.multiply: np.cumprod}


def method(ufunc: np.ufunc, name: str, *args: object, **options: object) -> object:
    if name == "outer" and len(args) == 2 and not options:
        a, b = map(as_array, args)
        return apply(ufunc, on_jax(jnp.expand_dims, a, tuple(range(a.ndim, a.ndim + b.ndim))), b)
    if name == "at" and ufunc is np.add and len(args) == 3 and not options:
        _add_at(*args)
        return None
    same = {"reduce": _REDUCTIONS, "accumulate": _SCANS}.get(name, {}).get(ufunc)
    is_running = name == "accumulate" and ufunc in (np.maximum, np.minimum)
    if not 1 <= len(args) <= 2 or options.keys() - {"axis"} or not (same or is_running):
        raise no_rule(f"`np.{ufunc.__name__}.{name}` with these arguments")
    array, axis = as_array(args[0]), args[1] if args[1:] else options.get("axis", 0)
    if same is not None:
        return operands.rule_for(same)(array, axis)
    scan = jax.lax.cummax if ufunc is np.maximum else jax.lax.cummin
    return on_jax(scan, array, cast(int, axis) % array.ndim)


def _add_at(target: object, key: object, value: object) -> None:
    parts = [as_array(part) for part in (key if type(key) is tuple else (key,))]
    arrays = [storage.latest(target), *parts]
    if not all(isinstance(x, jax.Array) for x in arrays) or any(x.dtype == bool for x in parts):
        raise no_rule("`np.add.at` with these arguments")
    array = cast(jax.Array, arrays[0])
    if operands.common_dtype(array, as_array(value)) != array.dtype:
        raise no_rule("`np.add.at` with values of a wider dtype than the array's")
    for part, size in zip(parts, array.shape):
        require_within(part, size)
    stored(array, array.at[tuple(parts)].add(cast(jax.Array, as_array(value, array.dtype))))


def require_within(indices: AnyArray, size: object) -> None:
    if indices.dtype.kind not in "iu":
        raise TypeError("arrays used as indices must be of integer or boolean type")
    signed = as_array(indices, np.dtype(np.int64))
    least = 0 if indices.dtype.kind == "u" else -cast(int, size)
    tests = apply(np.greater_equal, signed, least), apply(np.less, signed, size)
    within = on_jax(jnp.all, apply(np.logical_and, *tests))
    faults.require(within, IndexError, "array index out of bounds")
