"""A kernel writes in place, puts writes off and drops checks. None of that may ever show."""

import os
import random

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from autolist.backends.codegen.scalar.builder import Builder
from tests.kernels.guard_pages import stays_in_bounds
from tests.kernels.support import as_kernel, routine_of

SIZE = 24
PROGRAMS = int(os.environ.get("AUTOLIST_KERNEL_PROGRAMS", 25))


class OnNumPy:
    """The oracle: the few functions that the programs use, with a copy for every write."""

    where = staticmethod(np.where)

    def read(self, a, i, n):
        return a[(start := np.clip(i, 0, SIZE - n)) : start + n]

    def write(self, a, i, block):
        a = a.copy()
        self.read(a, i, len(block))[:] = block
        return a

    def cond(self, flag, yes, no, state):
        return (yes if flag else no)(state)

    def repeat(self, count, step, state):
        for i in range(count):
            state = step(np.int32(i), state)
        return state


class OnJax:
    where = staticmethod(lax.select)
    cond = staticmethod(lax.cond)

    def read(self, a, i, n):
        return lax.dynamic_slice(a, [i], [n], allow_negative_indices=False)

    def write(self, a, i, block):
        return lax.dynamic_update_slice(a, block, [i], allow_negative_indices=False)

    def repeat(self, count, step, state):
        return lax.fori_loop(np.int32(0), count, step, state)


def block(xp, seed, depth, state):
    """Random statements on three arrays and three ints. Any earlier value may be used again."""
    r, arrays, ints = random.Random(seed), list(state[0]), list(state[1])

    def array():
        return r.choice(arrays[-4:])

    def number():
        return r.choice(ints[-6:])

    def index():
        return number() % 31 - 3

    def inner():
        seed = r.random()
        return lambda state: block(xp, seed, depth - 1, state)

    def some():
        return [array() for _ in range(3)], [number() for _ in range(3)]

    for _ in range(r.randrange(3, 9)):
        kind, flag = r.randrange(11 if depth else 9), number() % 3 > 0
        if kind == 0:
            ints.append(xp.read(array(), index(), 1)[0] + number())
        elif kind in (1, 2):
            source = xp.read(array(), index(), r.choice([1, 1, 2, 5, 20]))
            arrays.append(xp.write(array(), index(), source + number() if kind == 1 else source))
        elif kind == 3:
            a, i = array(), index()
            arrays.append(xp.write(a, i, xp.where(flag, number()[None], xp.read(a, i, 1))))
        elif kind == 4:
            a = array()
            sides = [xp.write(a, index(), number()[None]), r.choice([a, array()])]
            arrays.append(xp.where(flag, *r.sample(sides, 2)))
        elif kind == 5:
            arrays.append(array()[:: r.choice([1, -1])] + array() * r.choice([0, 3]))
        elif kind == 6:
            guarded = xp.where(flag | (number() > 0), number(), np.int32(1))
            ints.append(xp.where(r.choice([flag, ~flag]), guarded // (index() % 5 + 1), number()))
        elif kind == 7:
            ints.append(xp.where(flag & (xp.where(flag, index(), number()) > 9), number(), index()))
        elif kind == 8:
            ints.append(array().sum(dtype=np.int32) + number())
        else:
            if kind == 9:
                after = xp.cond(flag, inner(), r.choice([inner(), lambda state: state]), some())
            else:
                step, count = inner(), r.choice([3, number() % 4])
                after = xp.repeat(
                    count, lambda i, s, f=step: f((s[0], [*s[1][1:], s[1][0] + i])), some()
                )
            arrays += after[0]
            ints += after[1]
    return [arrays[-1], array(), array()], [ints[-1], number(), number()]


def program(xp, seed):
    def run(*values):
        state = list(values[:3]), list(values[3:])
        arrays, ints = xp.repeat(4, lambda i, state: block(xp, seed, 2, state), state)
        return [*arrays, *ints]

    return run


def operands(seed):
    numbers = np.random.default_rng(seed).integers(-50, 50, (4, SIZE), np.int32)
    return [*numbers[:3], *numbers[3, :3]]


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_random_reads_and_writes(seed):
    args = list(map(jnp.asarray, operands(seed)))
    with np.errstate(over="ignore"):
        want = program(OnNumPy(), seed)(*operands(seed))
    for got, expected in zip(as_kernel(program(OnJax(), seed), *args), want, strict=True):
        np.testing.assert_array_equal(got, expected)
    assert all(np.array_equal(*pair) for pair in zip(args, operands(seed)))


@pytest.mark.parametrize("seed", range(PROGRAMS // 5))
def test_hostile_operands_touch_no_other_memory(seed):
    assert stays_in_bounds(routine_of(program(OnJax(), seed), *operands(seed))[0], seed)


def test_guard_pages_catch_a_kernel_that_does_not_clamp(monkeypatch):
    routine, _ = routine_of(lambda a, at: a.at[at].get(mode="clip"), *operands(0)[:2])
    assert stays_in_bounds(routine, 0)
    monkeypatch.setattr(Builder, "clamp", lambda self, x, lo, hi: x)
    assert not stays_in_bounds(routine, 0)
