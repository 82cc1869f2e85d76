"""A window too long for its elements to be found to change one trace at a time."""

from collections import deque

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import autolist

WIDTH = 40


def popped(xs):
    window, total = [0.0] * WIDTH, 0.0
    for x in xs:
        window.append(x)
        total += x * window.pop(0)
    return total, window


def on_a_condition(xs):
    window = [0.1 * i for i in range(WIDTH)]
    for x in xs:
        if x > -0.9:
            window.insert(0, x)
            window.pop()
    return sum(window), window


def rebound(xs):
    window, total = (0,) * WIDTH, 0
    for i, x in enumerate(xs):
        total += window[0]
        window = (*window[1:], i if x > 0 else 1)
    return total, window


def bounded_deque(xs):
    window, total = deque([0.0] * WIDTH, maxlen=WIDTH), 0.0
    for x in xs:
        total += x * window[0]
        window.append(x)
    return total, list(window)


def empty_at_first(xs):
    window, total = [None] * WIDTH, 0.0
    for x in xs:
        window.append((x, 1))
        if (old := window.pop(0)) is not None:
            total += old[0]
    return total, [len(window)]


@pytest.mark.parametrize("jit", [False, True])
@pytest.mark.parametrize("fn", [popped, on_a_condition, rebound, bounded_deque, empty_at_first])
def test_is_staged_and_gives_pythons_answer(fn, jit):
    xs = jnp.sin(jnp.arange(100.0))
    converted = autolist.convert(fn, strict=True)
    total, window = (jax.jit(converted) if jit else converted)(xs)
    want = fn(np.asarray(xs))
    np.testing.assert_allclose(total, want[0], rtol=1e-4)
    np.testing.assert_allclose(list(window), want[1], rtol=1e-4)
