"""Each polyfill against CPython's own function, on seeded random data with many ties."""

import bisect
import functools
import heapq
import itertools
import math
import operator
import random
import traceback

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from autolist import ConversionError, convert

SIZE = 12


def searches_an_array(xs, x):
    return bisect.bisect_left(xs, x), bisect.bisect(xs, x, 2, 9), bisect.bisect_left(xs, x, 0, -1)


def searches_a_table_in_a_loop(xs, x):
    edges = [-3, -1, 0, 0, 2, 4]
    return [bisect.bisect_right(edges, y + x, key=lambda edge: 2 * edge) for y in xs]


def sorts_by_insertion(xs, x):
    left, right = [], []
    for i, y in enumerate(xs):
        if y != x:
            bisect.insort_left(left, (y, i), key=operator.itemgetter(0))
            bisect.insort(right, (y, i), key=lambda pair: pair[0])
    return left, right


def reduces(xs, x):
    kept = [y for y in xs if y > x]
    return (
        functools.reduce(lambda a, b: a - b if a > b else b, xs),
        functools.reduce(lambda a, b: 2 * a + b, kept, x),
    )


def multiplies(xs, x):
    return math.prod(xs), math.prod([y for y in xs if y != 0], start=x)


def accumulates(xs, x):
    kept = [y for y in xs if y > x]
    return list(itertools.accumulate(kept)), list(itertools.accumulate(xs, max, initial=x))


def keeps_the_largest(xs, x):
    heap, dropped = [x], []
    for y in xs:
        if len(heap) < 7:
            heapq.heappush(heap, y)
        else:
            dropped.append(heapq.heappushpop(heap, y))
    return heap, dropped


class Job:
    """Ties leave the order to the algorithm, and `number` shows it."""

    def __init__(self, due, number):
        self.due, self.number = due, number

    def __lt__(self, other):
        return self.due < other.due


def drains_a_heap(xs, x):
    heap = [Job(y, i) for i, y in enumerate(xs)]
    heapq.heapify(heap)
    order = []
    for _ in range(SIZE):
        if heap[0].due <= x:
            order.append(heapq.heappop(heap).number)
    return order, [job.number for job in heap]


def plain(value):
    if np.isscalar(value) or getattr(value, "ndim", None) == 0:
        return int(value)
    return [plain(part) for part in value]


@pytest.mark.parametrize(
    "program",
    [
        *(searches_an_array, searches_a_table_in_a_loop, sorts_by_insertion),
        *(reduces, multiplies, accumulates, keeps_the_largest, drains_a_heap),
    ],
    ids=lambda fn: fn.__name__,
)
def test_agrees_with_cpython(program):
    compiled, rng = jax.jit(convert(program, strict=True)), random.Random(13)
    for _ in range(60):
        xs, x = [rng.randint(-4, 4) for _ in range(SIZE)], rng.randint(-5, 5)
        if rng.random() < 0.5:
            xs.sort()
        assert plain(compiled(jnp.array(xs), x)) == plain(program(xs, x)), (xs, x)


def test_a_loop_of_a_direct_call_is_staged():
    xs = [3, -1, 4, 1, -5, 9, 2, 6, 5, 3, 5, 8]
    got = convert(sorts_by_insertion, strict=True)(jnp.array(xs), 5)
    assert plain(got) == plain(sorts_by_insertion(xs, 5))


def test_a_long_fold_is_one_loop():
    def fold(xs):
        return functools.reduce(operator.sub, xs) + math.prod(xs)

    sizes = {len(jax.make_jaxpr(convert(fold))(jnp.ones(n)).eqns) for n in (20, 200)}
    assert len(sizes) == 1


def test_a_fold_over_objects_stays_in_python():
    layers = [lambda x, k=k: jnp.append(x, k) for k in range(12)]
    run = convert(lambda x: functools.reduce(lambda x, layer: layer(x), layers, x), strict=True)
    assert plain(jax.jit(run)(jnp.array([7]))) == [7, *range(12)]


def test_accumulate_takes_no_item_early():
    def first_two(xs):
        seen = []
        sums = itertools.accumulate(xs, lambda a, b: seen.append(b) or a + b)
        return next(sums), next(sums), len(seen)

    assert plain(jax.jit(convert(first_two))(jnp.arange(1, 20))) == [1, 3, 1]


def test_known_values_get_the_original():
    def search(x):
        return x + bisect.bisect_left(["a", "b"], "b", lo="0")

    with pytest.raises(TypeError, match="cannot be interpreted as an integer"):
        jax.jit(convert(search))(1)


def test_known_priorities_stay_known_and_a_tie_is_traced():
    def least(x, priorities):
        heap = []
        for i in range(3):
            heapq.heappush(heap, (priorities[i], x - i))
        return heapq.heappop(heap)

    def shaped(x):
        size, value = least(x, (5, 2, 3))
        return jnp.full(size, value)

    assert plain(jax.jit(convert(shaped))(7)) == [6, 6]
    assert plain(jax.jit(convert(lambda x: least(x, (2, 2, 3))))(7)) == [2, 6]


def test_a_traceback_has_the_users_frames_only():
    def key(y):
        raise KeyError("no key")

    def search(xs):
        return bisect.bisect_left(xs, 1, key=key)

    with pytest.raises(KeyError) as caught:
        jax.jit(convert(search))(jnp.arange(4))
    frames = traceback.extract_tb(caught.value.__traceback__)
    assert [frame.name for frame in frames[-2:]] == ["search", "key"]
    assert {frame.filename for frame in frames} == {__file__}


def at(fn, lines_down):
    return rf"test_polyfills\.py:{fn.__code__.co_firstlineno + lines_down}\b"


def test_a_refusal_names_the_users_line():
    def search(x):
        return bisect.bisect_left([1.0, 2.0, 3.0], x, key=np.random.normal)

    with pytest.raises(ConversionError, match=at(search, 1)):
        jax.jit(convert(lambda xs: [search(x) for x in xs], strict=True))(jnp.ones(20))


def test_a_run_time_error_names_the_users_line():
    def least_positive(xs):
        heap = [x for x in xs if x > 0]
        return heapq.heappop(heap)

    with pytest.raises(Exception, match=at(least_positive, 2) + ".*index out of range"):
        jax.jit(convert(least_positive))(-jnp.ones(12)).block_until_ready()
        jax.effects_barrier()
