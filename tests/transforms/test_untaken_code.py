"""Code that Python would not run puts no NaN into a gradient."""

import jax
import jax.numpy as jnp
import pytest

import autolist
from tests.transforms.oracle import assert_close, gradient, in_numpy

pytestmark = pytest.mark.filterwarnings("error::autolist.StagingWarning")

XS = jnp.array([1.0, 2.0, 0.5, 3.0, -1.0, 0.0, 4.0, -2.0, 0.0, 1.5] * 2)


def cheap_branch(xs):
    total = 0.0
    for x in xs:
        if x > 0.1:
            total += jnp.sqrt(x) * total + jnp.log(x)
        elif x < -0.1:
            total += 1 / x
    return total


def costly_branch(xs):
    total = 0.0
    for x in xs:
        if x > 0.1:
            total += jnp.sqrt(x * jnp.linspace(1, 2, 3000)).mean()
    return total


def stateless_choice(xs):
    return sum([jnp.log(x) if x > 0.1 else x * x for x in xs])


def skipped_append(xs):
    kept = []
    for x in xs:
        if x < 0.1:
            continue
        kept.append(jnp.log(x))
    return jnp.stack(kept).sum()


def after_break(xs):
    total = 1.0
    for x in xs:
        if x < 0:
            break
        total *= jnp.sqrt(x)
    return total


def after_return(xs):
    total = 1.0
    for x in xs:
        total *= jnp.sqrt(x + 0.5)
        if x > 2.5:
            return total
    return 0.0


def past_the_end_of_a_while(xs):
    y = 5 + xs[0]
    while y > 0:
        y = y - 1 - jnp.sqrt(y)
    return y


def invariant_of_a_loop_that_never_runs(xs):
    y = xs * xs
    while y.sum() < 0:
        y = y + jnp.sqrt(xs)
    return y.sum()


def invariant_of_an_untaken_branch(xs):
    y = xs * xs
    for x in xs:
        if x > 100:
            y = y + jnp.sqrt(xs)
    return y.sum()


def invariant_after_a_first_break(xs):
    y = xs * xs
    for x in xs:
        if x > 0:
            break
        y = y * jnp.sqrt(xs)
    return y.sum()


def iterating_over_a_padded_list(xs):
    kept = [x for x in xs if x > 0.1]
    return sum([jnp.log(x) for x in kept])


PROGRAMS = [
    cheap_branch,
    costly_branch,
    stateless_choice,
    skipped_append,
    after_break,
    after_return,
    past_the_end_of_a_while,
    invariant_of_a_loop_that_never_runs,
    invariant_of_an_untaken_branch,
    invariant_after_a_first_break,
    iterating_over_a_padded_list,
]


@pytest.mark.parametrize("fn", PROGRAMS, ids=lambda fn: fn.__name__)
def test_gradient_is_pythons(fn):
    got = jax.jit(jax.grad(autolist.convert(fn, capacity=24)))(XS)
    assert_close(got, gradient(in_numpy(fn), XS), 1e-3)


@pytest.mark.parametrize("fn", [cheap_branch, skipped_append], ids=lambda fn: fn.__name__)
def test_gradient_is_pythons_with_the_rewrites_for_a_gpu(fn, monkeypatch):
    monkeypatch.setenv("AUTOLIST_TARGET", "gpu")
    assert_close(jax.jit(jax.grad(autolist.convert(fn)))(XS), gradient(in_numpy(fn), XS), 1e-3)


@pytest.mark.parametrize("fn", [costly_branch, past_the_end_of_a_while], ids=lambda fn: fn.__name__)
def test_gradient_is_pythons_where_another_example_takes_the_branch(fn):
    batch, ours = jnp.stack([XS, 9 + XS]), autolist.convert(fn, capacity=24)
    got = jax.jit(jax.grad(lambda batch: jax.vmap(ours)(batch).sum()))(batch)
    assert_close(got, [gradient(in_numpy(fn), xs) for xs in batch], 1e-3)


def guarded_norms(rows):
    total = 0.0
    for row in rows:
        distance = jnp.linalg.norm(row)
        if distance > 0:
            total += distance**1.5
    return total


def largest_norm(rows):
    return max(jnp.linalg.norm(row) for row in rows)


def last_logarithm(rows):
    return [jnp.log(row @ row) for row in rows][-1]


def polynomial(rows):
    return sum(rows[5, 0] ** i for i in range(12))


def poles_before_their_guard(rows):
    total = 0.0
    for row in rows:
        x = row @ row
        terms = 1 / x + x**-2 + x * jnp.log(x)
        if x > 0:
            total += terms
    return total


@pytest.mark.parametrize(
    "fn", [guarded_norms, largest_norm, last_logarithm, polynomial, poles_before_their_guard]
)
def test_a_result_that_goes_unused_has_no_slope(fn):
    rows = jnp.outer(XS[:10], jnp.array([1.0, 2.0]))
    assert_close(jax.grad(autolist.convert(fn))(rows), jax.grad(fn)(rows))


def test_second_derivatives_pass_the_guard():
    def scaled(fn):
        return lambda scale: fn(jnp.outer(XS[:10] + 0.25, jnp.array([1.0, scale])))

    got = jax.hessian(scaled(autolist.convert(guarded_norms)))(2.0)
    assert_close(got, jax.hessian(scaled(guarded_norms))(2.0))


def test_an_infinite_slope_that_is_used_stays():
    roots = autolist.convert(lambda xs: sum(jnp.sqrt(x) for x in xs))
    assert jax.grad(roots)(jnp.arange(12.0))[0] == jnp.inf


def test_item_passes_no_gradient():
    assert jax.grad(autolist.convert(lambda x: x * x.item()))(jnp.array(3.0)) == 3
