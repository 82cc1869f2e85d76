"""The optimiser changes no gradient and no effect."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import autolist
from tests.faults.support import assert_same, cases, staged
from tests.transforms.conftest import verified  # noqa: F401

XS = jnp.linspace(2.0, 3.0, 20)


@jax.custom_vjp
def clip_gradient(x):
    return x


clip_gradient.defvjp(lambda x: (x, None), lambda _, g: (jnp.clip(g, -1, 1),))


def clipped_in_a_sum(w):
    total = 0.0
    for x in XS:
        total += (clip_gradient(w) * x).sum()
    return total


def clipped_in_a_comprehension(w):
    first = w[0]
    return jnp.stack([clip_gradient(first) * x for x in XS]).sum()


@cases("loss", clipped_in_a_sum, clipped_in_a_comprehension)
def test_a_custom_vjp_sees_each_iterations_cotangent(loss):
    w = jnp.ones(3)
    assert_same(jax.jit(jax.grad(autolist.convert(loss)))(w), jax.jit(jax.grad(loss))(w))


def test_a_gradient_is_not_summed_in_the_bfloat16_that_a_weight_is_cast_to():
    def loss(w, xs):
        total = 0.0
        for x in xs:
            total += (w.astype(jnp.bfloat16).T @ x).astype(jnp.float32).sum()
        return total

    args = jnp.ones((3, 3)), jnp.ones((300, 3), jnp.bfloat16)
    assert_same(jax.grad(autolist.convert(loss))(*args), jax.grad(loss)(*args))


def test_a_backward_rule_that_cannot_be_batched_still_runs():
    @jax.custom_vjp
    def sine(x):
        return jnp.sin(x)

    def backward(x, g):
        return (g * jax.pure_callback(np.cos, jax.ShapeDtypeStruct(x.shape, x.dtype), x),)

    sine.defvjp(lambda x: (jnp.sin(x), x), backward)

    def loss(xs):
        return jnp.stack([sine(x) for x in xs]).sum()

    assert_same(jax.jit(jax.grad(autolist.convert(loss)))(XS), jax.jit(jax.grad(loss))(XS))


def test_rng_uniform_draws_anew_in_each_iteration():
    def noise(x):
        out = []
        for _ in range(12):
            out.append(x + lax.rng_uniform(0.0, 1.0, (4,)))
        return jnp.stack(out)

    def distinct_rows(fn):
        return len(np.unique(jax.jit(fn)(0.0), axis=0))

    assert distinct_rows(autolist.convert(noise)) == distinct_rows(noise)


@pytest.fixture(params=["cpu", "gpu"])
def each_target(request, monkeypatch):
    monkeypatch.setenv("AUTOLIST_TARGET", request.param)


def clipped_in_a_jitted_helper(w):
    helper, total = jax.jit(lambda w: clip_gradient(2 * w)), 0.0
    for x in XS:
        total += (helper(w) * x).sum()
    return total


def clipped_before_a_break(w):
    total = 0.0
    for x in XS:
        total += (clip_gradient(w) * x).sum()
        if total > 90:
            break
    return total


def clipped_in_an_inner_loop(w):
    total = 0.0
    for x in XS[:10]:
        for y in XS[:9]:
            total += (clip_gradient(w) * x * y).sum()
    return total


def clipped_in_a_branch(w):
    total = 0.0
    for x in XS:
        if x > 2.5:
            total += (clip_gradient(w) * x).sum()
    return total


@cases(
    "loss",
    clipped_in_a_jitted_helper,
    clipped_before_a_break,
    clipped_in_an_inner_loop,
    clipped_in_a_branch,
)
def test_a_custom_vjp_stays_in_its_iteration(loss, each_target):
    w = jnp.ones(3)
    assert_same(jax.jit(jax.grad(staged(loss)))(w), jax.grad(loss)(w))


def test_a_custom_vjp_is_differentiated_after_vmap():
    def gradient(loss):
        return jax.grad(lambda ws: jax.vmap(loss)(ws).sum())(jnp.ones((2, 3)))

    assert_same(gradient(staged(clipped_in_a_sum)), gradient(clipped_in_a_sum))


@pytest.mark.parametrize(
    "narrowed",
    [
        lambda w: w.astype(jnp.bfloat16) * 2,
        jax.jit(lambda w: jnp.tanh(w.astype(jnp.bfloat16) - 1)),
        lambda w: lax.reduce_precision(w, 8, 2),
    ],
    ids=["cast", "jitted", "rounded"],
)
def test_a_gradient_is_summed_in_the_weights_own_precision(narrowed, each_target):
    def loss(w, xs):
        return jnp.stack([(narrowed(w) * x).astype(jnp.float32).sum() for x in xs]).sum()

    w, xs = jnp.ones(3), jnp.ones((301, 3), jnp.bfloat16)
    expected = 301 * jax.grad(loss)(w, xs[:1])
    assert_same(jax.jit(jax.grad(staged(loss)))(w, xs), expected)


def test_a_forward_rule_that_cannot_be_batched_still_runs():
    @jax.custom_jvp
    def sine(x):
        return jnp.sin(x)

    @sine.defjvp
    def rule(primals, tangents):
        (x,) = primals
        slope = jax.pure_callback(np.cos, jax.ShapeDtypeStruct(x.shape, x.dtype), x)
        return jnp.sin(x), tangents[0] * slope

    def loss(xs):
        return jnp.stack([sine(x) for x in xs]).sum()

    assert_same(jax.jit(jax.grad(staged(loss)))(XS), jnp.cos(XS))


@pytest.mark.parametrize("options", [{}, {"checkpoint": True}, {"optimize": False}], ids=str)
def test_a_gradient_sees_each_iterations_draw_once(options):
    def weighted(w):
        total, draws = 0.0, []
        for _ in range(30):
            draws.append(lax.rng_uniform(0.0, 1.0, (4,)))
            total += (w * draws[-1]).sum()
        return total, jnp.stack(draws)

    gradient, draws = jax.jit(jax.grad(staged(weighted, **options), has_aux=True))(jnp.ones(4))
    assert len(np.unique(draws, axis=0)) == 30
    assert_same(gradient, draws.sum(0))


def kahan(xs):
    total = lost = 0.0
    for x in xs:
        corrected = x - lost
        new = total + corrected
        lost, total = (new - total) - corrected, new
    return total


def neumaier(xs):
    total = lost = 0.0
    for x in xs:
        new = total + x
        lost += (total - new) + x
        total = new
    return total + lost


@cases("fn", kahan, neumaier)
def test_a_compensated_sum_is_not_reordered(fn, each_target):
    xs = jnp.concatenate([jnp.array([2.0**24]), jnp.full(256, 0.75)])
    assert jax.jit(staged(fn))(xs) == 2**24 + 192


def test_a_loop_that_is_linear_can_be_transposed():
    def weighted(v):
        total = 0.0
        for x in XS:
            total = 0.5 * total + x * v
        return total

    assert_same(*(jax.linear_transpose(fn, 1.0)(1.0) for fn in (staged(weighted), weighted)))


def test_the_gate_of_a_custom_vjp_stays_in_its_iteration():
    @jax.custom_vjp
    def ratio(w, x):
        return w / x

    ratio.defvjp(lambda w, x: (w / x, x), lambda x, g: (g / x, None))

    def loss(w):
        total = 0.0
        for x in jnp.arange(12.0):
            term = ratio(w, x).sum()
            if x > 0:
                total += term
        return total

    assert_same(jax.jit(jax.grad(staged(loss)))(jnp.ones(3)), jax.grad(loss)(jnp.ones(3)))
