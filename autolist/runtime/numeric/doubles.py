"""Python's operations that take or give a float, on numbers that may be symbolic."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from autolist.runtime.numeric import integers, numbers, subnormals, wide
from autolist.runtime.numeric.numbers import Number, array_of, kind_of, span_of
from autolist.runtime.numeric.spans import ANY, Span

_EXACT_IN_DOUBLE = Span(-(2**53), 2**53)
_DOUBLE, _LONG = np.dtype(np.float64), np.dtype(np.int64)


def apply(
    op: Callable[..., Array], args: Sequence[object], kind: type, can_raise: bool
) -> Number | bool:
    """`op(*args)`, which is of this `kind`. A divisor has been checked for zero."""
    is_static, name = all(map(numbers.is_static, args)), op.__name__
    if op in wide.COMPARISONS:
        if any(map(is_infinity, args)) and any(kind_of(arg) is int for arg in args):
            return bool(op(*map(numbers.sample, args)))
        # A decision on doubles must come from the host: XLA may round them differently.
        compare = None if is_static else lambda a, b: _compare(op, a, b)
        return numbers.derived(kind, ANY, op, args, compare)
    sizes, is_rounded = list(map(numbers.size_of, args)), any(map(_would_round, args))
    are_ints = all(kind_of(arg) is not float for arg in args)

    def run(*arrays: Array) -> Array:
        return wide.as_written(wide.on_doubles(op), arrays)

    def on_device(*values: object) -> Array:
        if op is operator.truediv and are_ints and is_rounded and all(map(_fits_long, values)):
            longs = [array_of(value, _LONG) for value in values]
            with jax.enable_x64(True):
                return integers.divide(*longs)
        arrays = [array_of(value, _DOUBLE) for value in values]
        with jax.enable_x64(True):
            return subnormals.guarded(name, run, arrays, sizes)

    is_exact = kind is float and not is_rounded and op not in wide.DIVISIONS[1:]
    # The host needs no check: it gives even a subnormal result.
    is_safe = subnormals.needs_no_check(name, sizes)
    to_host = is_static and not (is_exact and is_safe)
    result = numbers.derived(kind, ANY, op, args, None if to_host else on_device, can_raise)
    checked = 0.0 if is_static or is_safe else sys.float_info.min
    result.atom.least = max(subnormals.least_result(name, sizes), checked)
    return result


def is_infinity(value: object) -> bool:
    """Whether this is known to be beyond every int, as the start of a search for the least is."""
    return isinstance(value, float) and math.isinf(value)


def _would_round(value: object) -> bool:
    return kind_of(value) is int and not span_of(value) <= _EXACT_IN_DOUBLE


def _fits_long(value: object) -> bool:
    return type(value) is not int or -(2**63) <= value < 2**63


def _compare(op: Callable[..., Array], a: object, b: object) -> Array:
    """Python compares an int with a float exactly, however large it is."""
    if _would_round(b):
        return _compare(lambda x, y: op(y, x), b, a)
    y = array_of(b, _DOUBLE)
    tie = None
    if type(a) is int and _would_round(a):
        nearest = float(a) if abs(a) < sys.float_info.max else math.inf * (1 if a > 0 else -1)
        a, tie = nearest, op(a, nearest)
    x, sizes = array_of(a, _DOUBLE), [numbers.size_of(a), numbers.size_of(b)]
    long = array_of(a, _LONG) if _would_round(a) else None
    with jax.enable_x64(True):
        result = subnormals.compare(op, x, y, sizes)
        if long is not None:
            return jnp.where(long == 0, result, integers.compare(op, long, y))
        return result if tie is None else jnp.where(x == y, tie, result)
