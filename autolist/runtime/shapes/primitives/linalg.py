"""Factorisations. The padding becomes a diagonal block of its own, apart from the real one."""

from __future__ import annotations

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from autolist.runtime.shapes.dimensions import Dim, is_open
from autolist.runtime.shapes.interpreter import Application, NoRule, rule
from autolist.runtime.values.extents import fitted, taken

Arrays = Sequence[jax.Array]
_SIGNS = "the signs of its vectors would depend on the padding"


def _square(op: Application, diagonal: jax.Array | float = 1.0) -> jax.Array:
    """The first operand, with this diagonal in its padding."""
    matrix, shape = op.args[0], op.shape()
    if shape[-1] != shape[-2] and any(map(is_open, shape[-2:])):
        raise NoRule(f"`{op.eqn.primitive.name}` only has a rule for square matrices")
    padding = jnp.where(np.eye(matrix.shape[-2], matrix.shape[-1], dtype=bool), diagonal, 0).astype(
        matrix.dtype
    )
    return jnp.where(op.frame.flags(shape), matrix, padding)


def _above_all(matrix: jax.Array) -> jax.Array:
    """A value for each column, above every singular value. Equal ones would give NaN gradients."""
    norm = jnp.linalg.norm(lax.stop_gradient(matrix), axis=(-2, -1), keepdims=True)
    columns = matrix.shape[-1]
    return jnp.where(norm > 0, norm, 1) * (2 + jnp.arange(columns, dtype=norm.dtype) / columns)


@rule("cholesky lu")
def _factorise(op: Application) -> Arrays:
    return op.bind(_square(op))


@rule("triangular_solve")
def _substitute(op: Application) -> Arrays:
    return op.bind(_square(op), op.filled(1))


@rule("eigh")
def _eigenvalues(op: Application) -> Arrays:
    """Those of the padding are the largest, and so come last."""
    if is_open(op.shape()[-1]) and not op.frame.ignores_signs:
        raise NoRule(_SIGNS)
    return op.bind(_square(op, _above_all(op.filled())))


def _is_surely(at_least: Dim, other: Dim) -> bool:
    try:
        return bool(at_least >= other)
    except jax.errors.InconclusiveDimensionOperation:
        return False


def _tall(matrix: jax.Array, rows: jax.Array, columns: jax.Array) -> jax.Array:
    """A matrix that is padded with zeros, given full rank by a diagonal below and to the right."""
    taller = fitted(matrix, matrix.ndim - 2, sum(matrix.shape[-2:]))
    row, column = (lax.broadcasted_iota(np.int32, taller.shape[-2:], axis) for axis in (0, 1))
    is_diagonal = (column >= columns) & (row - rows == column - columns)
    return jnp.where(is_diagonal, _above_all(matrix).astype(matrix.dtype), taller)


@rule("qr")
def _orthogonalise(op: Application) -> Arrays:
    *_, rows, columns = op.shape()
    if not (is_open(rows) or is_open(columns)):
        return op.bind(_square(op))
    is_thin = rows == columns or _is_surely(rows, columns) and not op.params["full_matrices"]
    if op.params["pivoting"] or not is_thin or any(map(is_open, op.shape()[:-2])):
        raise NoRule("`qr` only has a rule for the reduced form of a matrix that is surely tall")
    matrix = _tall(op.filled(), op.frame.size(rows), op.frame.size(columns))
    return op.bind(matrix, full_matrices=False)


@rule("svd")
def _singular_values(op: Application) -> Arrays:
    *batch, rows, columns = op.shape()
    if not op.params["compute_uv"]:
        return op.bind(op.filled())  # Zeros only add singular values of 0, which come last.
    if not (is_open(rows) or is_open(columns)):
        return op.bind(_square(op, _above_all(op.filled())))
    if op.params["full_matrices"] or not op.frame.ignores_signs or any(map(is_open, batch)):
        raise NoRule(_SIGNS)
    m, n, rank = op.frame.size(rows), op.frame.size(columns), min(op.args[0].shape[-2:])

    def of_tall(matrix: jax.Array, m: jax.Array, n: jax.Array) -> Arrays:
        last = matrix.ndim - 1
        s, u, vh = op.bind(_tall(fitted(matrix, last, rank), m, n))
        real = jnp.arange(rank, dtype=np.int32) + rank - n  # Those of the padding came first.
        u = fitted(taken(u, last, real), last - 1, matrix.shape[-2])
        return (
            taken(s, last - 1, real),
            u,
            fitted(taken(vh, last - 1, real), last, matrix.shape[-1]),
        )

    def if_tall(matrix: jax.Array) -> Arrays:
        return of_tall(matrix, m, n)

    def if_wide(matrix: jax.Array) -> Arrays:
        s, v, uh = of_tall(matrix.mT, n, m)
        return s, uh.mT, v.mT

    if _is_surely(rows, columns) or _is_surely(columns, rows):
        return (if_tall if _is_surely(rows, columns) else if_wide)(op.filled())
    return lax.cond(m >= n, if_tall, if_wide, op.filled())
