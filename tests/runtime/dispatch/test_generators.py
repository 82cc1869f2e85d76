"""Generators are fused into the loop that reads them, or advanced with their variables as state."""

import inspect
import itertools
import operator
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import autolist
from tests.runtime.dispatch.support import Programs, assert_staged, floats, ints

programs = Programs()
ROLLED = "direct jit rolled"


def vector(n=24):
    return (floats(n),)


def smoothed(xs, rate=0.5):
    level = 0.0
    for x in xs:
        level += rate * (x - level)
        yield level


def positives(xs):
    for x in xs:
        if x > 0:
            yield x


def orbit(x):
    while True:
        x = jnp.cos(x)
        yield x


def batches(xs, size):
    while True:
        for start in range(0, len(xs), size):
            yield xs[start : start + size]


@programs(vector, ROLLED + " grad vmap numpy")
def pipeline(xs):
    return sum(x * x for x in smoothed(positives(smoothed(xs))))


@programs(vector, ROLLED + " numpy")
def collects(xs):
    return list(positives(xs)), max(smoothed(xs)), sorted(positives(xs))[0]


@programs(vector, ROLLED + " numpy")
def jumps_in_the_reader(xs):
    total = 0.0
    for i, x in enumerate(smoothed(xs), 1):
        if x < -0.2:
            continue
        if i > 10 and x > 0.3:
            break
        total += x
    else:
        return -1.0, 0
    return total, i


@programs(vector, ROLLED)
def returns_from_the_reader(xs):
    for x in positives(xs):
        if x > 1.2:
            return x
    return xs[0]


@programs(vector, ROLLED + " grad")
def asks_for_each_batch(xs):
    stream, weight = batches(xs, 4), 0.0
    for _ in range(len(xs)):
        weight = 0.9 * weight + next(stream).sum()
    return weight, next(stream)


@programs(vector, ROLLED + " numpy")
def asks_on_a_condition(xs):
    supply, total = positives(xs), 0.0
    for x in xs:
        if x < 0:
            total = 0.5 * total + next(supply, -1.0)
    return total


@programs(vector, "direct jit numpy")
def runs_out(xs):
    supply, total = positives(xs), 0.0
    for _ in xs:
        total += next(supply)
    return total


@programs(vector, ROLLED)
def goes_on_after_a_break(xs):
    stream = smoothed(xs)
    for first in stream:
        if first < -0.3:
            break
    rest = 0.0
    for x in stream:
        rest += x
    return first, rest


@programs(vector, ROLLED + " numpy")
def zips_two_generators(xs):
    total = 0.0
    for i, a, b in zip(range(len(xs) - 2), positives(xs), smoothed(xs)):
        total += i * a * b
    return total


@programs(vector, ROLLED + " grad")
def slices_an_endless_one(xs):
    return jnp.stack(list(itertools.islice(orbit(xs[0]), 2, len(xs), 3)))


@programs(vector, ROLLED + " numpy")
def uses_itertools(xs):
    rising = itertools.takewhile(lambda x: x < 1.0, itertools.dropwhile(lambda x: x > 0, xs))
    sums = itertools.accumulate(itertools.chain(rising, positives(xs)), initial=1.0)
    steps = itertools.starmap(operator.sub, itertools.pairwise(sums))
    kept = itertools.filterfalse(lambda step: step > 0.5, map(abs, steps))
    return sum(kept) + sum(itertools.compress(xs, (x > 0 for x in xs)))


@programs(vector, ROLLED)
def cycles_and_counts(xs):
    total = 0.0
    for x, sign, t in zip(xs, itertools.cycle((1.0, -1.0, 0.5)), itertools.count(0.0, 0.25)):
        total += sign * x * t
    return total + sum(a * b for a, b in itertools.combinations(xs, 2))


@programs(vector, ROLLED + " numpy")
def names_its_expressions(xs):
    squares = (x * x for x in xs)
    large = (x for x in squares if x > 0.5)
    total = 0.0
    for x in large:
        if total > 6:
            break
        total += x
    return total


class Loader:
    def __init__(self, xs):
        self.xs, self.given = xs, 0

    def __iter__(self):
        yield self.xs[:2]
        yield from self.rows()

    def rows(self):
        for i in range(len(self.xs) // 2):
            self.given += 1
            yield self.xs[2 * i : 2 * i + 2]


@programs(vector, ROLLED + " numpy")
def reads_an_object(xs):
    loader, total = Loader(xs), 0.0
    for _ in range(10):
        for row in loader:
            total = total / 2 + row[0] * row[1]
    return total, loader.given


def rows_of(m):
    yield from m


@programs(lambda: (floats(12, 3),), "numpy")
def writes_through_what_it_yields(m):
    for row in rows_of(m):
        row[0] = row[1] + m[0, 0]
    return m


def chatty(xs):
    for i, x in enumerate(xs):
        print("made", i)
        yield x
    print("done")


@programs(lambda: (ints(12),), "direct jit numpy")
def prints_in_turn(xs):
    for x in chatty(xs):
        print("got", x)
    for i, x in zip(range(10), chatty(xs)):
        print(i, x)
    for x, i in zip(chatty(xs), range(10)):
        print(i, x)


@programs(vector, ROLLED)
def advances_an_iterator_of_rows(xs):
    rows, total = iter(xs), 0.0
    for _ in range(len(xs) // 2):
        total += next(rows) * next(rows)
    return total


@programs(vector, "jit")
def makes_one_in_a_branch(xs):
    values = orbit(xs[0])
    if xs[1] > 0:
        values = orbit(xs[2] + 1)
    return next(values) + next(values)


@programs(vector, "direct jit rolled")
def zips_two_expressions(xs):
    return sum(a * b for a, b in zip((x for x in xs if x > 0), (2 * x for x in xs if x < 1)))


@programs.each
def test_generator_is_staged(fn, args, mode, capacity):
    assert_staged(fn, args, mode, capacity)


def test_a_generator_that_leaves_the_call_goes_on_where_it_was():
    @autolist.convert
    def started(xs):
        stream, total = smoothed(xs), 0.0
        for _ in range(12):
            total += next(stream)
        return stream, smoothed(xs)

    xs = jnp.asarray(floats())
    begun, fresh = started(xs)
    assert inspect.isgenerator(begun) and isinstance(fresh, types.GeneratorType)
    want = list(smoothed(xs))
    np.testing.assert_allclose([*begun, *fresh], want[12:] + want, rtol=1e-5)


def test_effects_in_a_generator_happen_once_an_item():
    def noisy(xs, random):
        for x in xs:
            yield x + random.normal()

    def fn(xs):
        return sum(noisy(xs, np.random.default_rng(0)))

    xs = jnp.asarray(floats())
    with pytest.warns(autolist.StagingWarning):
        np.testing.assert_allclose(jax.jit(autolist.convert(fn, strict=True))(xs), fn(xs), 1e-5)


def test_a_generator_with_cleanup_still_runs_it():
    def guarded(xs, log):
        try:
            yield from xs
        finally:
            log.append("closed")

    def fn(xs, log):
        for x in guarded(xs, log):
            if x > 1:
                break
        return x

    assert autolist.convert(fn)(jnp.arange(5), log := []) == 2 and log == ["closed"]
