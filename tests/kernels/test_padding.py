"""A kernel skips the padding of an array of traced size, and nothing else."""

import os
import random

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import autolist
from autolist.backends.codegen.scalar.code import While, walk
from autolist.backends.cpu import compiler
from tests.kernels.guard_pages import stays_in_bounds
from tests.kernels.support import assert_like_xla, routine_of, routines

PROGRAMS = int(os.environ.get("AUTOLIST_KERNEL_PROGRAMS", 25))
ROWS, COLUMNS = 18, 20


def windows(seed):
    """Random work on matrices, under ranges of rows and columns that may or may not agree."""

    def step(state, ends):
        r, arrays, total = random.Random(seed), list(state[0]), state[1]
        ends = list(ends)
        ranges = [[r.randrange(2), *r.sample(ends, 2)] for _ in range(2)]

        def array():
            return r.choice(arrays[-3:])

        def flags():
            axis, lo, hi = r.choice(ranges)
            at = lax.broadcasted_iota(np.int32, (ROWS, COLUMNS), axis)
            return r.choice([at < hi, ~(at < lo), (at < hi) & ~(at < lo), (at >= lo) | (at < hi)])

        def filled(filler=0):
            return jnp.where(flags(), array(), filler)

        statements = [
            lambda: array() * array() % 13,
            lambda: filled(r.choice([0, 1])) + array(),
            lambda: jnp.where(flags(), array(), array()),
            lambda: jnp.cumsum(filled(), r.randrange(2)) % 11,
            lambda: filled().sum(r.randrange(2), keepdims=True) % 7 + array(),
            lambda: (array()[:, 0] @ filled()) % 5 + array(),
            lambda: jnp.flip(array() % 9, r.randrange(2)),
            lambda: jnp.roll(array() % 8, r.choice(ends), r.randrange(2)),
            lambda: lax.dynamic_update_slice(a := array(), jnp.where(flags(), array(), a), (0, 0)),
            lambda: (a := array()).at[2:].set(jnp.where(flags()[2:], array()[:-2], a[2:])),
        ]
        for _ in range(r.randrange(2, 7)):
            arrays.append(r.choice(statements)())
            if r.random() < 0.5:
                found = r.choice([filled().sum(), filled(-99).max(), (filled() * filled()).sum()])
                total += found
                ranges.append([r.randrange(2), r.choice(ends), found.astype(np.int32) % 23])
        after = [jnp.where(flags(), array(), old) for old in state[0]]
        return (after, total), filled().sum(1)

    def run(a, b, ends):
        (arrays, total), sums = lax.scan(step, ([a, b], a[0, 0]), ends)
        return {"a": arrays[0], "b": arrays[1], "total": total, "sums": sums}

    return run


def operands(seed):
    numbers = np.random.default_rng(seed)
    a, b = numbers.integers(-9, 9, (2, ROWS, COLUMNS)).astype([np.int32, np.float32][seed % 2])
    return a, b, numbers.integers(-2, 23, (6, 3), np.int32)


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_random_work_under_ranges(seed):
    assert_like_xla(windows(seed), *operands(seed), rtol=1e-4)


@pytest.mark.parametrize("seed", range(PROGRAMS // 5))
def test_hostile_ranges_touch_no_other_memory(seed):
    assert stays_in_bounds(routine_of(windows(seed), *operands(seed))[0], seed)


def sparse_product(starts, columns, values):
    out = jnp.zeros(len(starts) - 1)
    for i in range(len(out)):
        row = slice(starts[i], starts[i + 1])
        out[i] = values[row] @ values[columns[row]]
    return out


def means(starts, columns, values):
    return jnp.stack([jnp.tanh(values[a:b]).mean() for a, b in zip(starts[:-1], starts[1:])])


def softmax_in_place(starts, columns, values):
    values = values.copy()
    for a, b in zip(starts[:-1], starts[1:]):
        weights = jnp.exp(values[a:b] - values[a:b].max())
        values[a:b] = weights / weights.sum()
    return values


def statistics(starts, columns, values):
    total = 0.0
    for a, b in zip(starts[:-1], starts[1:]):
        part = values[a:b]
        total += jnp.cumsum(part).std() + jnp.argmax(part) + part[part > 0.5].sum()
    return total


def trailing_columns(starts, columns, values):
    table, out = jnp.outer(values[:20], values), jnp.zeros_like(values)
    for a in starts:
        out[a:] += values[:20] @ table[:, a:]
    return out


@pytest.mark.parametrize(
    "fn", [sparse_product, means, softmax_in_place, statistics, trailing_columns]
)
def test_no_inner_loop_runs_over_the_bound(fn):
    numbers = np.random.default_rng(0)
    starts = np.cumsum(numbers.integers(2, 9, 30), dtype=np.int32)
    args = starts, numbers.integers(0, 200, 200, np.int32), numbers.random(200, np.float32)
    converted = autolist.convert(fn, strict=True)
    (routine,) = routines(converted, *args)
    nests = (part for part in compiler.scalar_form(routine).code if isinstance(part, While))
    inner = [x for nest in nests for x in walk(nest.body) if isinstance(x, While)]
    assert inner
    for loop in inner:
        counter, end = loop.condition.args
        assert end.number < 200 or loop.inits[loop.params.index(counter)].op != "const"
    args = list(map(jnp.asarray, args))
    as_written = autolist.convert(fn, strict=True, optimize=False)
    np.testing.assert_allclose(converted(*args), as_written(*args), rtol=1e-5)
