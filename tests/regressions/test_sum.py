"""`sum` rounds as the running Python does, which differs between 3.11, 3.12 and 3.14."""

import enum
import random
from fractions import Fraction

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import autolist
from tests.regressions.like_python import assert_like_python, cases, collector

Level = enum.IntEnum("Level", ["LOW", "HIGH", "TOP"])

FLOATS = [0.1, 0.1, 0.3, 1.0, 1e16, -1e16, 1e-16, -0.0]
OTHERS = [
    [],
    [1, 3, True, 10**16, -(10**16), Level.TOP],
    [2**63, -(2**63), 2**62, 10**30, -(10**30)],
    [0.1 + 0.1j, 1e16j, -1e16j, 1j, complex(-0.0, -0.0), 3],
    [Fraction(1, 3), np.float64(0.1), 0.1j],
    [float("inf"), 1e308, -1e308, 10**400],
]


def total_of(items, start):
    return sum((item for item in items), start)


def outcome(fn, *args):
    try:
        with np.errstate(all="ignore"):
            return repr(fn(*args))
    except (OverflowError, TypeError) as error:
        return type(error)


@pytest.mark.parametrize("others", OTHERS, ids="floats ints big complex foreign limits".split())
def test_any_mixture_of_numbers_gives_pythons_digits(others):
    converted, choose = autolist.convert(total_of), random.Random(0)
    for _ in range(400):
        items = choose.choices(FLOATS + others, k=choose.randrange(9))
        start = choose.choice([0, 0, 0, 0.0, -0.0, False, *others])
        assert outcome(converted, items, start) == outcome(total_of, items, start), (items, start)


@pytest.mark.parametrize("start", ["", b"", bytearray()])
def test_text_is_not_summed(start):
    assert outcome(autolist.convert(total_of), [start], start) is TypeError


STAGED, staged = collector()


@staged
def ints_among_floats(xs):
    found = []
    for x in xs:
        one = 1 if x > 0 else 3
        found.append(int(sum([1e16, one, -1e16])))
    return found


@staged
def ints_after_a_large_start(xs):
    return int(sum((1 if x > 0 else 3 for x in xs), 1e16) - 1e16)


@staged
def floats_after_a_bool(xs):
    return int(
        sum((1e16 if i == 0 else 1.0 if x > 0 else 3.0 for i, x in enumerate(xs)), False) % 64
    )


@staged
def floats_after_an_int(xs):
    return int(sum(1e16 if i == 0 else 1.0 if x > 0 else 3.0 for i, x in enumerate(xs)) % 64)


@cases(STAGED)
def test_staged_numbers_round_as_in_python(fn, jit):
    assert_like_python(fn, jit, strict=True)


def test_complex_arrays_are_summed_in_one_loop():
    def spectrum(xs):
        return sum((x * 1j for x in xs), 1 + 1j)

    xs = jnp.arange(20.0)
    assert jax.jit(autolist.convert(spectrum, strict=True))(xs) == spectrum(xs)
