"""A library's effect happens once an iteration, and what has none is staged."""

import fractions
import heapq
import importlib
import io
import itertools
import operator
import random
import statistics

import equinox as eqx
import equinox.internal
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import autolist
from autolist import convert
from tests.faults.support import assert_same, both_ways, cases, direct, staged
from tests.transforms.conftest import quick_compiles  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore::autolist.StagingWarning")

# Effects inside libraries. Each function here starts a stream of draws afresh.


def vectorize():
    ticks = itertools.count()
    shifted = np.vectorize(lambda x: x + next(ticks), otypes=[float])
    return lambda: shifted(1.0)


def normal_dist():
    random.seed(0)
    normal = statistics.NormalDist()
    return lambda: normal.samples(1)[0]


def matlib_rand():
    np.random.seed(0)
    matlib = importlib.import_module("numpy.matlib")
    return lambda: matlib.rand(1)[0, 0]


def get_key():
    keys = equinox.internal.GetKey(0)
    return lambda: jax.random.normal(keys())


def load_from_an_open_file():
    file = io.BytesIO()
    for value in range(12):
        np.save(file, np.float32(value))
    file.seek(0)
    return lambda: jnp.load(file=file)


def methodcaller():
    stack, pop = list(range(12)), operator.methodcaller("pop")
    return lambda: pop(stack)


def python_ufunc():
    ticks = itertools.count()
    shifted = np.frompyfunc(lambda x: x + next(ticks), 1, 1)
    return lambda: shifted(1.0)


def swapped_in_place():
    value = np.array([1], np.int16)
    return lambda: float(value.byteswap(True)[0])


def array_iterator():
    flat = np.arange(12.0).flat
    return lambda: flat.__next__()


def special_method():
    value = np.zeros(1)
    return lambda: value.__iadd__(1)[0]


def callback_by_keyword():
    ticks = itertools.count()

    def fill(vector, *_):
        vector[0] = next(ticks)

    return lambda: np.pad(np.ones(1), 1, mode=fill)[0]


def mapped_over_a_tree():
    np.random.seed(0)
    return lambda: jax.tree.map(np.random.rand, [1])[0][0]


def behind_a_transformation():
    np.random.seed(0)
    importlib.import_module("numpy.matlib")
    scaled = jax.grad(lambda x: x * np.matlib.rand(1)[0, 0])
    return lambda: scaled(1.0)


def key_behind_a_transformation():
    keys = equinox.internal.GetKey(0)
    scaled = jax.grad(lambda x: x * jax.random.normal(keys()))
    return lambda: scaled(1.0)


def samples_behind_a_transformation():
    random.seed(0)
    scaled = jax.grad(lambda x: x * statistics.NormalDist().samples(1)[0])
    return lambda: scaled(1.0)


@both_ways
@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@cases(
    "start",
    vectorize,
    normal_dist,
    matlib_rand,
    get_key,
    load_from_an_open_file,
    methodcaller,
    python_ufunc,
    swapped_in_place,
    array_iterator,
    special_method,
    callback_by_keyword,
    mapped_over_a_tree,
    behind_a_transformation,
    key_behind_a_transformation,
    samples_behind_a_transformation,
)
def test_a_librarys_effect_happens_once_an_iteration(start, way):
    def run(convert):
        draw = start()

        def draws(x):
            out = []
            for _ in range(12):
                out.append(x + draw())
            return jnp.stack(out)

        return way(convert(draws))(jnp.zeros(()))

    expected = run(direct)
    assert_same(run(autolist.convert), expected)


def test_tree_pprint_prints_once_an_iteration(capsys):
    def count(x):
        for _ in range(12):
            eqx.tree_pprint({"x": x})
            x += 1
        return x

    def printed(fn):
        fn(jnp.ones(2))
        jax.effects_barrier()
        return capsys.readouterr().out.splitlines()

    assert printed(autolist.convert(count)) == printed(count)


@both_ways
def test_checked_functions_stay_staged(way):
    line = np.poly1d([2.0, 1.0])

    def total(x):
        for _ in range(12):
            x += np.linalg.norm(np.ones(4)) + statistics.fmean([1, 2]) + line(1.0)
            x += np.arange(3).sum() + float(fractions.Fraction(1, 2)) + np.add.reduce([1, 2])
        return x

    assert_same(way(staged(total))(jnp.zeros(())), total(jnp.zeros(())))


def test_pure_does_not_hide_a_change_to_an_argument():
    push = autolist.pure(heapq.heappush)

    def queue_up(x):
        heap = []
        for _ in range(12):
            push(heap, 1)
            x += 1
        return x, len(heap)

    assert convert(queue_up)(jnp.zeros(())) == (12, 12)
