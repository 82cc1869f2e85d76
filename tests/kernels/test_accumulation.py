"""Gradients of small reads, in any mixture of loops and branches, are those that XLA gives."""

import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from tests.kernels.support import assert_like_xla

MATRIX = np.random.default_rng(0).normal(size=(20, 16)).astype(np.float32)


def reader(rng, depth):
    """A function of the matrix and an index, which gives a number."""
    row, column = rng.randrange(18), rng.randrange(14)
    leaves = [
        lambda a, i: jnp.sin(a[i, column]),
        lambda a, i: jnp.sin(a[row : row + 2, column:]).sum(),
        lambda a, i: jnp.cos(a[i]) @ a[row],
        lambda a, i: jnp.sin(a[jnp.stack([i, i, i + 30]), column]).sum(),
        lambda a, i: jnp.sin(a[::3, 1::5]).sum(),
        lambda a, i: jnp.sin(a).mean(),
        lambda a, i: jnp.float32(1),
    ]
    if not depth:
        return rng.choice(leaves)
    f, g = reader(rng, depth - 1), reader(rng, rng.randrange(depth))

    def changing(state, i):
        a, total = state
        return (a.at[i, column].add(f(a, i) / 9), jnp.sin(total) + g(a, i)), None

    def after_changes(a, i):
        (changed, total), _ = lax.scan(changing, (a, 0.0), jnp.arange(3) + i)
        return total + g(changed, i) + f(a, i)

    return rng.choice(
        [
            lambda a, i: f(a, i) * g(a, i + 1),
            lambda a, i: g(a, i) + lax.cond(a[i, 0] > 0, f, g, a, i),
            lambda a, i: f(a, i) + lax.fori_loop(0, 3, lambda k, x: jnp.sin(x) + g(a, i + k), 0.0),
            lambda a, i: lax.fori_loop(0, 3, lambda k, x: jnp.sin(x) + f(a, k), g(a, i)) * g(a, i),
            after_changes,
        ]
    )


@pytest.mark.parametrize("seed", range(12))
def test_gradient(seed):
    gradient = jax.grad(reader(random.Random(seed), 2 + seed % 2))
    assert_like_xla(lambda *args: {"": gradient(*args)}, MATRIX, np.int32(3), rtol=1e-3, atol=1e-4)
