"""A list takes room only for the elements that are used."""

import jax.numpy as jnp
import pytest

import autolist
from tests.backends.support import assert_same, rewrites
from tests.transforms.oracle import floats, in_numpy, temporary_bytes

Y = floats(256)


def last(y, steps):
    ys = [y]
    for _ in range(steps):
        ys.append(jnp.sin(ys[-1]))
    return ys[-1]


def last_two(y, steps):
    ys = [y, y]
    for _ in range(steps):
        ys.append(jnp.sin(ys[-1]) - 0.5 * ys[-2])
    return ys[-1] + ys[-2]


def last_before_a_break(y, steps):
    ys = [y]
    for _ in range(steps):
        ys.append(jnp.sin(ys[-1]))
        if ys[-1].max() < 0.3:
            break
    return ys[-1]


def last_of_a_while(y, steps):
    ys = [y]
    while ys[-1].max() > 0.3:
        ys.append(jnp.sin(ys[-1]))
    return ys[-1]


def every_hundredth(y, steps):
    ys = []
    for i in range(steps):
        y = jnp.sin(y)
        if i % 100 == 0:
            ys.append(y)
    return jnp.stack(ys)


@pytest.mark.parametrize(
    "fn", [last, last_two, last_before_a_break, last_of_a_while, every_hundredth]
)
def test_no_row_for_every_step(fn):
    converted = autolist.convert(fn, capacity=10_000)
    assert temporary_bytes(lambda y: converted(y, 10_000), Y) < 10_000 * Y.nbytes / 20
    assert_same(lambda y: fn(y, 250), Y, oracle=lambda y: in_numpy(fn)(y, 250), capacity=250)


def path(y, steps):
    ys = [y, 2 * y]
    for _ in range(steps):
        ys.append(jnp.sin(ys[-1]))
    return jnp.stack(ys)


def test_first_elements_are_written_without_copying_the_result():
    assert "written in place" in rewrites(path, Y, 1000)
    assert "written in place" not in rewrites(path, Y, 20)
    converted = autolist.convert(path)
    assert temporary_bytes(lambda y: converted(y, 1000), Y) < 1000 * Y.nbytes / 20
    assert_same(lambda y: path(y, 1000), Y, oracle=lambda y: in_numpy(path)(y, 1000))
