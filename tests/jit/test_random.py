"""Compiled draws are Python's, and leave the generator where Python would."""

import random

import jax
import numpy as np
import pytest

import autolist
from tests.jit.support import assert_same


def by_a_generator(rng, steps):
    out = []
    for i in range(steps):
        if rng.random() < 0.7:
            out.append(rng.normal(1.0, 2.0) + rng.integers(i + 1))
    return out, rng.uniform([0, 5], 9), rng.integers(-3, 2**31 + 5, (2, 3)), rng.integers(7)


def by_numpys_own(_, steps):
    out = []
    for i in range(steps):
        out.append((np.random.rand(), np.random.randn(), np.random.randint(i + 1)))
    return (
        out,
        np.random.normal(size=(2, 2)),
        np.random.exponential(2.0),
        np.random.randint(2, 9, 3),
    )


def by_pythons_own(_, steps):
    out = []
    for i in range(steps):
        out.append(
            (random.random(), random.gauss(1, 2), random.randint(-1, i), random.uniform(2, 5))
        )
    return out, random.choice([1.5, 2.5, 3.5]), random.randrange(8), random.expovariate(3.0)


def by_a_random_state(_, steps):
    np.random.seed(4)
    own, total = np.random.RandomState(5), 0.0
    for _ in range(steps):
        total += own.uniform(-1, 1) * np.random.random()
    return total


def afterwards(fn, steps):
    np.random.seed(1), random.seed(2)
    rng = np.random.default_rng(3)
    results = [fn(rng, steps), fn(rng, 1)]
    later = rng.integers(9, size=3), np.random.randn(3), random.gauss(0, 1), random.random()
    return results, later


@pytest.mark.parametrize("fn", [by_a_generator, by_numpys_own, by_pythons_own, by_a_random_state])
def test_the_stream_and_the_state_afterwards_are_pythons(fn):
    assert_same(afterwards(autolist.jit(fn, strict=True), 201), afterwards(fn, 201))


def test_normals_from_every_layer_and_from_the_tail():
    jitted = autolist.jit(lambda rng: rng.standard_normal(200_000), strict=True)
    got, expected = jitted(np.random.default_rng(0)), np.random.default_rng(0).normal(size=200_000)
    assert (np.abs(expected) > 3.66).sum() > 20
    np.testing.assert_allclose(got, expected, rtol=1e-12)


def test_an_error_leaves_the_generator_where_python_would():
    def fn(rng, xs):
        for i in range(20):
            xs[i] = rng.random()

    rng = np.random.default_rng(0)
    with pytest.raises(IndexError):
        autolist.jit(fn, strict=True)(rng, np.zeros(10))
    assert rng.random() == np.random.default_rng(0).random(12)[-1]


def walk(drift, rng=None):
    rng, x = rng or np.random.default_rng(7), 1.0
    for _ in range(50):
        x *= 1 + drift + 0.1 * rng.standard_normal()
    return x


def test_a_seeded_simulation_has_a_gradient():
    expected = (walk(0.01 + 1e-6) - walk(0.01 - 1e-6)) / 2e-6
    assert jax.grad(autolist.jit(walk))(0.01) == pytest.approx(expected, 1e-4)
    with pytest.raises(autolist.ConversionError, match=r"test_random.py:\d+: .*from a seed"):
        jax.grad(autolist.jit(walk))(0.01, np.random.default_rng(0))


def test_two_generators_on_one_state_run_in_python():
    bits, expected = np.random.PCG64(0), np.random.default_rng(0).random(2)
    jitted = autolist.jit(lambda a, b: [a.random(), b.random()])
    with pytest.warns(autolist.StagingWarning, match="share their state"):
        assert jitted(np.random.Generator(bits), np.random.Generator(bits)) == list(expected)
