"""Making values of exactly the type that a traced program expects."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, cast

import jax
import jax.numpy as jnp
from jax import export, lax
from jax.core import ShapedArray
from jax.extend.core import Literal, Var
from jax.typing import ArrayLike

from autolist.runtime.core import buffer

#: What a symbolic dimension of `jax.export` is taken to be, where sizes only guide a choice.
_TYPICAL_DIMENSION = 4096
#: An array of this many numbers is worth not copying, as a `cond` or a gradient might.
LARGE = 256


def of(atom: Var | Literal) -> ShapedArray:
    """The type of an operand that is an array."""
    return cast(ShapedArray, atom.aval)


def size(atom: Var | Literal) -> int:
    return estimated_size(getattr(atom.aval, "shape", ()))


def estimated_size(shape: Sequence[int]) -> int:
    return math.prod(_TYPICAL_DIMENSION if export.is_symbolic_dim(n) else n for n in shape)


def bytes_of(atom: Var | Literal) -> int:
    return size(atom) * atom.aval.dtype.itemsize if hasattr(atom.aval, "dtype") else 0


def is_small_part(block: Var | Literal, data: Var | Literal) -> bool:
    return size(data) >= max(LARGE, 16 * size(block))


def is_inexact(aval: object) -> bool:
    """Whether it is an array of real or complex floats, which a Ref to one is not."""
    return isinstance(aval, ShapedArray) and bool(jnp.issubdtype(aval.dtype, jnp.inexact))


def is_local(aval: ShapedArray) -> bool:
    """Whether the type says nothing of a mesh."""
    return not (aval.manual_axis_type.varying or any(aval.sharding.spec))


def blank(aval: ShapedArray, rows: int | None = None) -> jax.Array:
    """Zeros of this type, or a stack of `rows` of them."""
    with buffer.precision(aval.dtype):
        zeros = buffer.allocate(aval.shape, aval.dtype, buffer.sharding_of(aval))
        return typed(zeros if rows is None else lax.broadcast(zeros, (rows,)), aval)


def typed(value: object, aval: ShapedArray) -> Any:
    """`value` with the dtype, weakness and mesh variance of `aval`."""
    if isinstance(value, jax.Ref):
        return value
    if not isinstance(value, jax.Array) or jax.typeof(value).weak_type != aval.weak_type:
        value = buffer.cast(value, aval.dtype, aval.weak_type)
    return varying(value, aval.manual_axis_type.varying)


def retyped(values: Sequence[object], atoms: Sequence[Var | Literal]) -> list[jax.Array]:
    return [typed(value, of(atom)) for value, atom in zip(values, atoms, strict=True)]


def select(flag: ArrayLike, new: object, old: jax.Array) -> jax.Array:
    """`new` if `flag` is set and otherwise `old`, with the type of `old`."""
    with buffer.precision(old.dtype):
        return lax.select(flag, typed(new, jax.typeof(old)), old)


def plus(index: jax.Array, amount: int) -> jax.Array:
    with buffer.precision(index.dtype):
        return lax.add(index, index.dtype.type(amount))


def broadcast_like(value: ArrayLike, other: jax.Array) -> jax.Array:
    """`value` with the shape of `other`, and its place on the mesh."""
    aval = jax.typeof(other)
    spread = jnp.broadcast_to(value, aval.shape, out_sharding=buffer.sharding_of(aval))
    return varying(spread, aval.manual_axis_type.varying)


def varying(value: object, axes: frozenset[Any]) -> Any:
    """Inside `shard_map`, a value that starts as a constant must be cast before it can vary."""
    missing = axes and axes - jax.typeof(value).manual_axis_type.varying
    return lax.pcast(value, tuple(missing), to="varying") if missing else value
