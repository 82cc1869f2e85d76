"""Making values of exactly the type that a traced program expects."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import export, lax
from jax.extend.core import Literal, Var

from autolist.runtime.core import buffer

#: What a symbolic dimension of `jax.export` is taken to be, where sizes only guide a choice.
_TYPICAL_DIMENSION = 4096


def size(atom: Var | Literal) -> int:
    return estimated_size(getattr(atom.aval, "shape", ()))


def estimated_size(shape: Sequence[int]) -> int:
    return math.prod(_TYPICAL_DIMENSION if export.is_symbolic_dim(n) else n for n in shape)


def bytes_of(atom: Var | Literal) -> int:
    return size(atom) * atom.aval.dtype.itemsize if hasattr(atom.aval, "dtype") else 0


def described(atom: Any) -> jax.core.ShapedArray:
    """What to trace a function with, in place of `atom`."""
    return atom.aval


def is_inexact(aval: object) -> bool:
    """Whether it is an array of real or complex floats, which a Ref to one is not."""
    return isinstance(aval, jax.core.ShapedArray) and bool(jnp.issubdtype(aval.dtype, jnp.inexact))


def is_local(aval: Any) -> bool:
    """Whether the type says nothing of a mesh."""
    return not (aval.manual_axis_type.varying or any(aval.sharding.spec))


def blank(aval: Any, rows: int | None = None) -> jax.Array:
    """Zeros of this type, or a stack of `rows` of them."""
    with buffer.precision(aval.dtype):
        zeros = buffer.allocate(aval.shape, aval.dtype, buffer.sharding_of(aval))
        return typed(zeros if rows is None else lax.broadcast(zeros, (rows,)), aval)


def typed(value: object, aval: Any) -> Any:
    """`value` with the dtype, weakness and mesh variance of `aval`."""
    if isinstance(value, jax.Ref):
        return value
    if not isinstance(value, jax.Array) or jax.typeof(value).weak_type != aval.weak_type:
        value = buffer.cast(value, aval.dtype, aval.weak_type)
    return varying(value, aval.manual_axis_type.varying)


def broadcast_like(value: jax.typing.ArrayLike, other: jax.Array) -> jax.Array:
    """`value` with the shape of `other`, and its place on the mesh."""
    aval = jax.typeof(other)
    spread = jnp.broadcast_to(value, aval.shape, out_sharding=buffer.sharding_of(aval))
    return varying(spread, aval.manual_axis_type.varying)


def varying(value: object, axes: frozenset[Any]) -> Any:
    """Inside `shard_map`, a value that starts as a constant must be cast before it can vary."""
    missing = axes and axes - jax.typeof(value).manual_axis_type.varying
    return lax.pcast(value, tuple(missing), to="varying") if missing else value
