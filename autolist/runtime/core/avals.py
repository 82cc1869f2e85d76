"""Making values of exactly the type that a traced program expects."""

from __future__ import annotations

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from autolist.runtime.core import buffer


def size(atom: Any) -> int:
    return math.prod(getattr(atom.aval, "shape", ()))


def bytes_of(atom: Any) -> int:
    return size(atom) * atom.aval.dtype.itemsize if hasattr(atom.aval, "dtype") else 0


def described(atom: Any) -> jax.ShapeDtypeStruct:
    """What to trace a function with, in place of `atom`."""
    return jax.ShapeDtypeStruct(atom.aval.shape, atom.aval.dtype, weak_type=atom.aval.weak_type)


def is_inexact(aval: Any) -> bool:
    return hasattr(aval, "dtype") and bool(jnp.issubdtype(aval.dtype, jnp.inexact))


def is_local(aval: Any) -> bool:
    """Whether the type says nothing of a mesh."""
    return not (aval.manual_axis_type.varying or any(aval.sharding.spec))


def blank(aval: Any, rows: int | None = None) -> Any:
    """Zeros of this type, or a stack of `rows` of them."""
    with buffer.precision(aval.dtype):
        zeros = buffer.allocate(aval.shape, aval.dtype, buffer.sharding_of(aval))
        return typed(zeros if rows is None else lax.broadcast(zeros, (rows,)), aval)


def typed(value: Any, aval: Any) -> Any:
    """`value` with the dtype, weakness and mesh variance of `aval`."""
    if not isinstance(value, jax.Array) or jax.typeof(value).weak_type != aval.weak_type:
        value = buffer.cast(value, aval.dtype, aval.weak_type)
    return varying(value, aval.manual_axis_type.varying)


def varying(value: Any, axes: frozenset[Any]) -> Any:
    """Inside `shard_map`, a value that starts as a constant must be cast before it can vary."""
    missing = axes and axes - jax.typeof(value).manual_axis_type.varying
    return lax.pcast(value, tuple(missing), to="varying") if missing else value
