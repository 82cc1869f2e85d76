"""A call sees the present, and keeps nothing that the caller may change."""

import io
import math
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from tqdm import tqdm

import autolist
from autolist import convert
from tests.faults.support import assert_close, assert_same, both_ways, staged

XS = jnp.arange(20.0)


def warmed_up(fn, *args):
    converted = convert(fn)
    for _ in range(3):
        converted(*args)
    return converted


@pytest.mark.parametrize(
    ("target", "value"), [("jax.numpy.sin", jnp.cos), ("math.pi", 3.0)], ids=["function", "number"]
)
def test_a_later_call_sees_a_patched_library(target, value):
    def total(xs):
        result = 0.0
        for x in xs:
            result += jnp.sin(x) * math.pi
        return result

    converted = warmed_up(total, XS)
    with mock.patch(target, value):
        assert_close(converted(XS), total(XS))


def test_a_later_call_sees_that_a_jitted_helper_cleared_its_cache():
    factor = 1.0
    scaled = jax.jit(lambda x: x * factor)

    def total(xs):
        result = 0.0
        for x in xs:
            result += scaled(x)
        return result

    converted = warmed_up(total, XS)
    factor = 2.0
    scaled.clear_cache()
    assert_close(converted(XS), total(XS))


def aligned_ones(size):
    """A NumPy array at a multiple of 64 bytes, which JAX can use without a copy."""
    raw = np.ones(size + 16, np.float32)
    start = -raw.ctypes.data % 64 // raw.itemsize
    return raw[start : start + size]


def test_changing_a_numpy_argument_after_the_call_leaves_the_result_alone():
    def relax(state, gains):
        for _ in range(200):
            state = jnp.tanh(state @ state) * gains
            if state.sum() < 0:
                state = -state
        return state

    def outcome(fn):
        gains = aligned_ones(256)
        result = fn(jnp.ones((256, 256)), gains)
        gains[:] = 5
        return result

    assert_close(outcome(convert(relax)), outcome(relax))


@pytest.mark.parametrize(
    ("target", "value"),
    [("jax.numpy.linalg.norm", jnp.sum), ("jax.nn.relu", lambda x: -x), ("numpy.e", 1.0)],
    ids=["submodule", "by a lambda", "numpy"],
)
def test_a_later_call_sees_a_patch_behind_a_helper(target, value):
    def score(x):
        return jnp.linalg.norm(jnp.stack([x, -x])) + jax.nn.relu(x) * np.e

    def total(xs):
        result = 0.0
        for x in xs:
            result += score(x)
        return result

    converted = warmed_up(total, XS)
    with mock.patch(target, value):
        assert_close(converted(XS), total(XS))
    assert_close(converted(XS), total(XS))


def test_a_list_does_not_share_memory_with_a_numpy_argument():
    def scaled(xs, gains):
        return [(x * gains, jnp.asarray(gains)) for x in xs]

    gains = aligned_ones(256)
    result = staged(scaled)(XS, gains)
    gains[:] = 5
    assert [float(part.max()) for part in result[3]] == [3, 1]


@pytest.mark.filterwarnings("ignore::autolist.StagingWarning")
@both_ways
def test_a_progress_bars_count_moves_with_the_loop(way):
    def total_of_counts(x):
        bar = tqdm(range(20), file=io.StringIO(), mininterval=0, miniters=1)
        for _ in bar:
            x += bar.n
        return x

    x = jnp.zeros(())
    assert_same(way(autolist.convert(total_of_counts))(x), way(total_of_counts)(x))


@both_ways
def test_a_progress_bars_count_is_right_after_the_loop(way):
    def scaled(x):
        bar = tqdm(range(20), file=io.StringIO())
        for _ in bar:
            x += 1
        return x * bar.n

    assert way(staged(scaled))(jnp.zeros(())) == 400


@both_ways
def test_a_progress_bar_does_not_count_the_iteration_that_breaks(way):
    def scaled(x):
        bar = tqdm(range(20), file=io.StringIO())
        for i in bar:
            x += 1
            if i == 14:
                break
        return x * bar.n

    assert way(staged(scaled))(jnp.zeros(())) == scaled(jnp.zeros(()))
