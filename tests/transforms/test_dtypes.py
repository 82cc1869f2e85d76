"""Uncommon types as state and as elements, called directly and under `jit`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import autolist
from tests.transforms.oracle import assert_close, floats

pytestmark = pytest.mark.filterwarnings("error::autolist.StagingWarning")

WAYS = pytest.mark.parametrize("wrap", [lambda fn: fn, jax.jit], ids=["direct", "jit"])
TOLERANCES = {"bfloat16": 4e-2, "float16": 5e-3, "complex64": 1e-5, "float64": 1e-13}


@pytest.fixture(params=list(TOLERANCES))
def xs(request):
    with jax.enable_x64(request.param == "float64"):
        values = floats(20).astype(request.param) / 3
        yield values * (1 + 1j) if request.param == "complex64" else values


def smooth(xs):
    level, every, kept = 0.0, [], [xs[0]]
    for x in xs:
        level = 0.5 * level + x * kept[-1] + x
        every.append(level)
        if x.real > 0:
            kept.append(level)
        if x.real < -0.7:
            break
    return level, every, kept


@WAYS
def test_state_and_elements_keep_their_type(xs, wrap):
    for got, want in zip(wrap(autolist.convert(smooth))(xs), smooth(xs), strict=True):
        assert np.asarray(got).dtype == xs.dtype
        assert_close(np.asarray(got), jnp.array(want), TOLERANCES[xs.dtype.name])


def reads_back(xs):
    ys = [jnp.full(16, xs[0])]
    for i, x in enumerate(xs):
        ys.append(0.5 * ys[i // 2] * x + x)
        if x.real < -0.7:
            break
    return abs(sum(ys).sum())


def test_gradient_keeps_its_type(xs):
    got = jax.jit(jax.grad(autolist.convert(reads_back)))(xs)
    assert got.dtype == xs.dtype
    assert_close(got, jax.grad(reads_back)(xs), TOLERANCES[xs.dtype.name])


def draw_keys(key):
    keys, total = [key], 0.0
    while total < 6:
        key, sub = jax.random.split(key)
        step = jax.random.uniform(sub)
        total += step
        if step > 0.3:
            keys.append(jax.random.fold_in(keys[len(keys) // 2], len(keys)))
    return key, keys


@WAYS
@pytest.mark.parametrize("make", [jax.random.key, jax.random.PRNGKey], ids=["typed", "raw"])
def test_keys_as_state_and_elements(make, wrap):
    def bits(key, keys):
        return [(k.dtype, jax.random.key_data(k).tolist()) for k in (key, *keys)]

    got = wrap(autolist.convert(draw_keys, capacity=32))(make(0))
    assert bits(*got) == bits(*draw_keys(make(0)))


def test_gradient_through_a_loop_that_carries_a_key():
    def walk(scale, key):
        total = 0.0
        while total < 3:
            key, sub = jax.random.split(key)
            total += scale * jax.random.uniform(sub)
        return total

    got = jax.jit(jax.grad(autolist.convert(walk, capacity=32)))(0.5, jax.random.key(0))
    assert_close(got, jax.grad(walk)(0.5, jax.random.key(0)))


@WAYS
def test_64_bit_integers_are_exact(wrap):
    def powers(n):
        out = [n]
        while out[-1] < 2**60:
            out.append(3 * out[-1] + len(out))
        return out

    with jax.enable_x64(True):
        got = np.asarray(wrap(autolist.convert(powers, capacity=64))(jnp.array(1)))
    assert got.dtype == np.int64
    assert got.tolist() == powers(1)
