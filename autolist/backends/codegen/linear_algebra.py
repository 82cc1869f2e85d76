"""Factorisations and solves of small matrices, where calling LAPACK costs more than the work."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import JaxprEqn

from autolist.backends.codegen.instructions import TooLarge, Unsuitable

_LARGEST = 16


def _each_matrix(fn: Callable[..., list[Array]], *arrays: Array, rank: int = 2) -> list[Array]:
    if max(arrays[0].shape[-rank:]) > _LARGEST:
        raise TooLarge("LAPACK is quicker for a matrix of this size")
    if jnp.iscomplexobj(arrays[0]):
        raise Unsuitable("there is no native code for factoring a complex matrix")
    if arrays[0].ndim == rank:
        return fn(*arrays)
    return lax.map(lambda parts: _each_matrix(fn, *parts, rank=rank), arrays)


def _at(x: Array, k: Array, axis: int = 0) -> Array:
    return lax.dynamic_index_in_dim(x, k, axis, keepdims=False, allow_negative_indices=False)


def _with(x: Array, part: Array, k: Array, axis: int = 0) -> Array:
    return lax.dynamic_update_index_in_dim(x, part, k, axis, allow_negative_indices=False)


def _swapped(x: Array, i: Array, j: Array) -> Array:
    first, second = _at(x, i), _at(x, j)
    return _with(_with(x, second, i), first, j)


def _steps(
    count: int,
    step: Callable[[Array, list[Array]], list[Array]],
    state: list[Array],
    reverse: bool = False,
) -> list[Array]:
    places = lax.iota(np.int32, count)
    return lax.scan(lambda state, k: (step(k, state), None), state, places, reverse=reverse)[0]


def _cholesky(a: Array) -> list[Array]:
    rows = lax.iota(np.int32, len(a))

    def step(k: Array, state: list[Array]) -> list[Array]:
        lower, is_definite = state
        column = _at(a, k, 1) - lower @ _at(lower, k)
        pivot = _at(column, k)
        column = jnp.where(rows >= k, column / jnp.sqrt(pivot), 0)
        return [_with(lower, column, k, 1), is_definite & (pivot > 0)]

    lower, is_definite = _steps(len(a), step, [jnp.zeros_like(a), jnp.asarray(True)])
    return [jnp.where(is_definite, lower, np.nan)]


def _lu(a: Array) -> list[Array]:
    """With partial pivoting. A column of zeros is left as it is, as LAPACK leaves it."""
    rows, columns = (lax.iota(np.int32, n) for n in a.shape)

    def step(k: Array, state: list[Array]) -> list[Array]:
        a, pivots, order = state
        best = lax.argmax(jnp.where(rows >= k, jnp.abs(_at(a, k, 1)), -1), 0, np.int32)
        a = _swapped(a, k, best)
        row, column = _at(a, k), _at(a, k, 1)
        pivot = _at(row, k)
        column = jnp.where((rows > k) & (pivot != 0), column / pivot, column)
        a = jnp.where((rows > k)[:, None] & (columns > k)[None], a - jnp.outer(column, row), a)
        return [_with(a, column, k, 1), _with(pivots, best, k), _swapped(order, k, best)]

    return _steps(min(a.shape), step, [a, jnp.zeros(min(a.shape), np.int32), rows])


def _permutation(size: int, pivots: Array) -> list[Array]:
    def step(k: Array, state: list[Array]) -> list[Array]:
        return [_swapped(state[0], k, _at(pivots, k))]

    return _steps(len(pivots), step, [lax.iota(pivots.dtype, size)])


def _triangular_solve(eqn: JaxprEqn, a: Array, b: Array) -> list[Array]:
    is_left, is_lower = eqn.params["left_side"], eqn.params["lower"]
    # `x @ a = b` is `a.T @ x.T = b.T`.
    if eqn.params["transpose_a"] == is_left:
        a, is_lower = a.T, not is_lower
    rows = lax.iota(np.int32, len(a))

    def step(k: Array, state: list[Array]) -> list[Array]:
        (x,), column = state, _at(a, k, 1)
        row = _at(x, k) if eqn.params["unit_diagonal"] else _at(x, k) / _at(column, k)
        is_later = rows > k if is_lower else rows < k
        return [_with(jnp.where(is_later[:, None], x - jnp.outer(column, row), x), row, k)]

    (x,) = _steps(len(a), step, [b if is_left else b.T], reverse=not is_lower)
    return [x if is_left else x.T]


DEFINITIONS: dict[str, Callable[..., Sequence[Array]]] = {
    "cholesky": lambda eqn, a: _each_matrix(_cholesky, a),
    "lu": lambda eqn, a: _each_matrix(_lu, a),
    "lu_pivots_to_permutation": lambda eqn, pivots: _each_matrix(
        functools.partial(_permutation, eqn.params["permutation_size"]), pivots, rank=1
    ),
    "triangular_solve": lambda eqn, a, b: _each_matrix(
        functools.partial(_triangular_solve, eqn), a, b
    ),
}
