"""What is not staged says so, with a line and advice that is safe to follow."""

import inspect
import itertools
import logging
import operator
import random
import re
import time
import warnings

import equinox.internal
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import autolist
from autolist import ConversionError, StagingWarning, convert
from tests.faults.support import both_ways, cases, jitted, staged
from tests.transforms.conftest import quick_compiles  # noqa: F401

XS = jnp.arange(20.0)


def over_layers(count):
    layers = [{"w": jnp.eye(2) * k, "b": jnp.ones(2), f"layer {k}": k} for k in range(count)]

    def forward(x):
        for layer in layers:
            x = jnp.tanh(layer["w"] @ x + layer["b"])
        return x

    return forward


def over_a_generator(count):
    def rates():
        yield from itertools.islice(itertools.cycle([0.1, 0.2]), count)

    def decay(x):
        for rate in rates():
            x = x - rate * jnp.tanh(x)
        return x

    return decay


def over_a_dict(count):
    rates = {f"rate {k}": k / count for k in range(count)}
    return lambda x: [x * rate for rate in rates.values()][-1]


def over_numbered_layers(count):
    layers = [(jnp.ones(2), jnp.ones(k)) for k in range(count)]

    def forward(x):
        for i, (w, _) in enumerate(layers):
            x = x * w + i
        return x

    return forward


def over_combinations(count):
    def total(x):
        for i, j in itertools.combinations(range(count // 2), 2):
            x += i * j
        return x

    return total


def into_a_dict(count):
    return lambda x: {f"{k}" * k: x * k for k in range(count)}["1"]


def warnings_of(fn, *args):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fn(*args)
    return [warning for warning in caught if warning.category is StagingWarning]


@both_ways
@pytest.mark.parametrize("strict", [False, True])
@cases(
    "make",
    over_layers,
    over_a_generator,
    over_a_dict,
    over_numbered_layers,
    over_combinations,
    into_a_dict,
)
def test_a_long_loop_that_is_not_staged_warns_once(make, strict, way):
    assert warnings_of(way(convert(make(8), strict=strict)), jnp.ones(2)) == []
    converted = convert(make(12), strict=strict)
    (warning,) = warnings_of(way(converted), jnp.ones(2))
    assert warning.filename == __file__
    assert warnings_of(way(converted), jnp.zeros(2)) == []


def test_a_dict_comprehension_only_warns_even_if_strict():
    numbered = jax.jit(convert(lambda x: {k: x * k for k in range(12)}, strict=True))
    with pytest.warns(StagingWarning):
        assert numbered(2.0) == {k: 2.0 * k for k in range(12)}


@both_ways
def test_a_loop_that_touches_no_array_does_not_warn(way):
    def scaled(x):
        letters = 0
        for name in "the quick brown fox jumps over the lazy dog again".split():
            letters += len(name)
        return x * letters * len({k: k * k for k in range(20)})

    assert warnings_of(way(convert(scaled)), jnp.ones(2)) == []


@autolist.do_not_convert
def counted(log):
    log.append(1)


@pytest.mark.parametrize(
    "effect",
    [
        lambda: operator.setitem([0], 0, 1),
        lambda: np.random.normal(),
        lambda: random.random(),
        lambda: time.time(),
        lambda: logging.getLogger("faults").debug("step"),
        lambda: counted([]),
        lambda: jax.grad(lambda x: x)(1.0) + jax.random.normal(KEYS()),
    ],
    ids=["setitem", "numpy", "random", "time", "logging", "the user's", "keys"],
)
def test_pure_is_not_suggested_for_what_has_effects(effect):
    def total(xs):
        for x in xs:
            effect()
            xs += x
        return xs

    with pytest.raises(
        ConversionError, match="Move it out of the loop|draw the numbers before"
    ) as caught:
        staged(total)(XS)
    assert "pure" not in str(caught.value).rpartition(".py")[2]


KEYS = equinox.internal.GetKey(0)


def until_large(xs):
    total = 0.0
    for x in xs:
        try:
            total += x
        finally:
            if total > 5:
                return total  # noqa: B012


def reading_its_frame(xs):
    if xs[0] > 0:
        return len(locals())


def length_of_a_traced_list(xs):
    return len(convert(lambda xs: [x for x in xs if x > 3])(xs))


@pytest.mark.parametrize(
    ("fn", "wrap"),
    [(until_large, jitted), (reading_its_frame, jitted), (length_of_a_traced_list, jax.jit)],
)
def test_a_refusal_in_unconverted_code_names_the_file_and_line(fn, wrap):
    lines, first = inspect.getsourcelines(fn)
    with pytest.raises(ConversionError) as caught:
        wrap(fn)(XS)
    place = re.match(rf"{re.escape(__file__)}:(\d+)", str(caught.value))
    assert place and first <= int(place[1]) < first + len(lines)
