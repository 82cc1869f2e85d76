"""A value that nothing uses puts no NaN into a gradient."""

import functools

import jax
import jax.numpy as jnp
import pytest

from tests.faults.support import assert_same, cases, staged
from tests.transforms.conftest import quick_compiles  # noqa: F401

#: The first row is singular, and the second has missing data.
ROWS = jnp.linspace(0.5, 2.0, 60).reshape(20, 3).at[0].set(0.0).at[1, 1].set(jnp.nan)
W = jnp.array([0.3, 0.2, 0.4])


@jax.custom_vjp
def unit_gradient(x):
    return x


unit_gradient.defvjp(lambda x: (x, None), lambda _, g: (g / jnp.linalg.norm(g),))

TERMS = {
    "quotient": lambda w, row: (w / row).sum(),
    "wave": lambda w, row: jnp.sin(w / row).sum(),
    "residual": lambda w, row: ((w * row - 1) ** 2).sum(),
    "overflow": lambda w, row: jnp.tanh(jnp.exp(w + 1 / (row + 1e-3)) * w).sum(),
    "dot": lambda w, row: jnp.tanh(w @ (1 / row)),
    "matrix": lambda w, row: (jnp.outer(1 / row, row) @ w).sum(),
    "weights": lambda w, row: (jnp.outer(w, w) @ jnp.log(row)).sum(),
    "maximum": lambda w, row: (w + row).max(),
    "product": lambda w, row: jnp.prod(w / row),
    "softplus": lambda w, row: jnp.logaddexp(w, row).sum() + jax.nn.logsumexp(w * row),
    "solve": lambda w, row: jnp.linalg.solve(jnp.diag(row) * w, w * w).sum(),
    "jitted": jax.jit(lambda w, row: jnp.cos(w / row).sum()),
    "custom": lambda w, row: unit_gradient(w * row).sum(),
}


def dropped_by_a_branch(term, w):
    total = 0.0
    for row in ROWS:
        value = term(w, row)
        if row.sum() > 0:
            total += value
    return total


def overwritten(term, w):
    for row in ROWS:
        value = term(w, row)
    return value


def never_read(term, w):
    return [term(w, row) for row in ROWS][5]


def after_the_best(term, w):
    best = 0.0
    for row in ROWS[::-1]:
        value = term(w, row)
        if not row.sum() > 0:
            break
        best = value
    return best


@pytest.mark.parametrize("name", TERMS)
@cases("loop", dropped_by_a_branch, never_read)
def test_an_unused_term_has_no_slope(loop, name):
    check(loop, name)


@pytest.mark.parametrize("name", ["quotient", "dot", "product"])
@cases("loop", overwritten, after_the_best)
def test_nor_has_one_that_is_replaced(loop, name):
    check(loop, name)


def check(loop, name):
    expected = jax.grad(loop, 1)(TERMS[name], W)
    assert_same(jax.jit(jax.grad(lambda w: staged(loop)(TERMS[name], w)))(W), expected)


@pytest.mark.parametrize("name", ["residual", "dot", "weights", "maximum"])
def test_a_term_that_is_used_keeps_its_nan(name):
    def total(w):
        return sum(TERMS[name](w, row) for row in ROWS)

    assert jnp.isnan(jax.grad(total)(W)).any() and jnp.isnan(jax.grad(staged(total))(W)).any()


@pytest.mark.parametrize("name", ["wave", "residual"])
def test_a_hessian_has_no_nan_either(name):
    def hessian(loop):
        return jax.hessian(lambda w: loop(TERMS[name], w))(W)

    assert_same(hessian(staged(dropped_by_a_branch)), hessian(dropped_by_a_branch))


def test_a_second_derivative_is_right_where_the_first_is_zero():
    def loss(w):
        return sum(
            (jnp.prod(w * row) - jnp.prod(W * row)) ** 2 + (w - W) @ (w - W) for row in ROWS[2:]
        )

    assert_same(jax.hessian(staged(loss))(W), jax.hessian(loss)(W))


@pytest.mark.parametrize("name", ["wave", "matrix", "softplus"])
def test_vmap_may_come_before_or_after_the_gradient(name):
    ws, loss = jnp.stack([W, 2 * W, 3 * W]), functools.partial(dropped_by_a_branch, TERMS[name])
    expected = jnp.stack([jax.grad(loss)(w) for w in ws])
    assert_same(jax.vmap(jax.grad(staged(loss)))(ws), expected)
    assert_same(jax.grad(lambda ws: jax.jit(jax.vmap(staged(loss)))(ws).sum())(ws), expected)


def test_a_state_may_overflow_after_the_part_that_is_read():
    def fifth(x):
        path = [x]
        for _ in range(20):
            path.append(path[-1] * path[-1])
        return path[4]

    assert_same(jax.grad(staged(fifth))(1.5), jax.grad(fifth)(1.5))
