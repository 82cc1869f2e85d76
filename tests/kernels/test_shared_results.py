"""Under `vmap`, a kernel gives a result no batch axis only if all the examples have the same."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import autolist
from tests.kernels.support import kernel_calls

#: The first example takes no branch and leaves every loop at once.
XS = jnp.array([-1.0, 2.0, 3.0, -4.0])


def in_a_branch(x, n):
    def factor(n):
        if x > 0:
            for _ in range(50):
                n = (n * 3 + 1) % 1001
            return n
        return 7

    return x * factor(n)


def in_an_else(x, n):
    if x < 0:
        y = 2.0
    else:
        y = jnp.float32(1)
        for _ in range(20):
            y = jnp.cos(y) + n
    return x * y


def in_a_branch_of_a_loop(x, n):
    total = 0 * x
    for i in range(10):
        if x > 0:
            m = n + i
            while m > 1:
                m = m // 2 - 1
            total += x * m
    return total


def one_by_one(fn):
    return [fn(x, jnp.int32(5)) for x in XS]


@pytest.mark.parametrize("fn", [in_a_branch, in_an_else, in_a_branch_of_a_loop])
def test_what_a_branch_makes_of_shared_values(fn):
    converted, args = autolist.convert(fn, capacity=8), (XS, jnp.int32(5))
    batch = jax.vmap(converted, (0, None))
    assert kernel_calls(batch, *args)
    np.testing.assert_allclose(jax.jit(batch)(*args), one_by_one(fn), 1e-6)
    slopes = jax.vmap(jax.grad(converted), (0, None)), jax.grad(lambda *xs: batch(*xs).sum())
    for slope in slopes:
        np.testing.assert_allclose(jax.jit(slope)(*args), one_by_one(jax.grad(fn)), 1e-6)


def test_rows_of_shared_values_in_blocks_that_an_example_skips():
    def taken(x, ws):
        out = []
        for w in ws:
            out.append(w)
            if x < 0:
                break
        return x * sum(out)

    ws, converted = jnp.ones(1100), autolist.convert(taken)
    got = jax.jit(jax.vmap(lambda x: jax.jvp(converted, (x, ws), (x, ws))[1]))(XS)
    np.testing.assert_array_equal(got, [-2, 4400, 6600, -8])


@pytest.mark.parametrize("size", [0, 4])
def test_a_shared_result_has_no_batch_axis(size):
    def both(x, n):
        for _ in range(20):
            x, n = jnp.sin(x), (n * 3 + 1) % 1001
        return x, n

    batch = jax.vmap(autolist.convert(both), (0, None), (0, None))
    xs, n = jax.jit(batch)(XS[:size], jnp.int32(5))
    assert xs.shape == (size,) and n == both(0.0, 5)[1]
