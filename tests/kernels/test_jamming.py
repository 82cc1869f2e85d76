"""Iterations that run side by side give exactly what they give one after another."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import autolist
from autolist.backends.codegen.scalar.code import While, walk
from autolist.backends.cpu import compiler
from tests.kernels.guard_pages import stays_in_bounds
from tests.kernels.support import routines
from tests.regressions.like_python import collector

JAMMED, jammed = collector()
DEPENDENT, dependent = collector()
#: Not a multiple of any number of lanes.
N = 37


@jammed
def product_in_memory(a, xp):
    c = xp.zeros_like(a)
    for i in range(N):
        for j in range(N):
            for k in range(N):
                c[i, j] += a[i, k] * a[k, j]
    return c


@jammed
def triangle_in_a_register(a, xp):
    c = xp.zeros_like(a)
    for i in range(N):
        for j in range(2, N):
            total = a[i, j]
            for k in range(i):
                total += a[i, k] * a[k, j]
            c[i, j - 1] = total
    return c


@jammed
def recurrences(a, xp):
    c = xp.zeros_like(a)
    for i in range(N):
        for j in range(N):
            x, v = a[i, j], a[j, i]
            for k in range(N):
                x, v = v - x, x + a[0, k]
            c[i, j] = x - v
    return c


@jammed
def lanes_end_at_different_times(a, xp):
    c = xp.zeros_like(a)
    for i in range(N):
        for j in range(N):
            x, steps = a[i, j], 0
            while abs(x) < 40 and steps < 9:
                x, steps = 2 * x + a[j, i], steps + 1
            c[i, j] = x + 1000 * steps
    return c


@dependent
def reads_the_column_before(a, xp):
    c = xp.zeros_like(a)
    for i in range(N):
        for j in range(1, N):
            for k in range(N):
                c[i, j] += a[i, k] * a[k, j] + (c[i, j - 1] > 0)
    return c


@dependent
def writes_what_it_reads(a, xp):
    c = a.copy()
    for i in range(N):
        for j in range(N):
            for k in range(N):
                c[i, j] += a[k, j] * (c[i, k] > 0)
    return c


@dependent
def columns_share_a_place(a, xp):
    c = xp.zeros_like(a)
    for i in range(N):
        for j in range(N):
            for k in range(N):
                c[i, j // 2] = a[k, j] - c[i, j // 2]
    return c


@pytest.mark.parametrize("fn", [*JAMMED, *DEPENDENT])
def test_the_result_is_numpys(fn):
    a = np.random.default_rng(0).integers(-3, 4, (N, N)).astype(np.float32)  # Sums are then exact.
    converted = autolist.convert(lambda a: fn(a, jnp), strict=True)
    np.testing.assert_array_equal(jax.jit(converted)(a), fn(a, np))
    (routine,) = routines(converted, a)
    loops = (x for x in walk(compiler.scalar_form(routine).code) if isinstance(x, While))
    assert any(loop.has_lanes for loop in loops) == (fn in JAMMED)
    assert stays_in_bounds(routine, 0)
