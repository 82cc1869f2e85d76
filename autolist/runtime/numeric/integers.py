"""Operations on arrays of ints that JAX gets wrong near the limits of their dtype."""

from __future__ import annotations

import functools
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from autolist.runtime.core import buffer


def power(base: Array, exponent: Array, bits: int) -> Array:
    """`base ** exponent`, wrapping around. JAX would read only six of the exponent's `bits`."""
    result = lax.full_like(base, 1)
    # By then the squares of an odd base have all become 1, and those of an even one 0.
    width = min(bits, 8 * base.dtype.itemsize)
    for bit in range(width):
        with buffer.precision(exponent.dtype):
            rest = exponent >> bit
            is_set = rest != 0 if bit == width - 1 else rest & 1 == 1
        with buffer.precision(base.dtype):
            result, base = jnp.where(is_set, result * base, result), base * base
    return result


def _magnitude(value: Array) -> Array:
    """Unsigned, as the most negative int has no opposite in its own dtype."""
    return jnp.abs(value).astype(f"uint{8 * value.dtype.itemsize}")


def gcd(*values: Array) -> Array:
    return functools.reduce(jnp.gcd, map(_magnitude, values)).astype(values[0].dtype)


def lcm(a: Array, b: Array) -> Array:
    x, y = _magnitude(a), _magnitude(b)
    return (x // jnp.maximum(jnp.gcd(x, y), 1) * y).astype(a.dtype)


def compare(op: Callable[..., Array], a: Array, b: Array) -> Array:
    """`op(a, b)` for a 64-bit int and one that is unsigned or a double. No dtype holds both."""
    if a.dtype != np.int64:
        return compare(lambda x, y: op(y, x), b, a)
    if b.dtype == np.uint64:
        return jnp.where(a < 0, op(-1, 0), op(a.astype(np.uint64), b))
    rounded = a.astype(float)
    tied = jnp.where(b < 2.0**63, op(a, b.astype(np.int64)), op(0, 1))
    return jnp.where(rounded == b, tied, op(rounded, b))


def divide(a: Array, b: Array) -> Array:
    """`a / b` for ints that doubles would round, which must not spoil a whole quotient."""
    x, y = _magnitude(a), jnp.maximum(_magnitude(b), 1)
    rounded = lax.div(*lax.optimization_barrier((a.astype(float), b.astype(float))))
    return jnp.where(x % y == 0, jnp.copysign((x // y).astype(float), rounded), rounded)
