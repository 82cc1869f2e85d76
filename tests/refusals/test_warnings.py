"""Loops that give Python's answer without being compiled, and the rewrites that compile them."""

import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import autolist
from tests.refusals.support import XS


def warned(message):
    """Makes a test of `fn(xs, fixed)`, which warns as first written, and not with `fixed`."""

    def as_test(fn):
        def run(fixed):
            return jax.jit(autolist.convert(fn), static_argnums=1)(jnp.array(XS), fixed)

        def test():
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", autolist.StagingWarning)
                results = [run(False)]
            assert any(message in str(warning.message) for warning in caught)
            with warnings.catch_warnings():
                warnings.simplefilter("error", autolist.StagingWarning)
                results.append(run(True))
            np.testing.assert_allclose(results, fn(XS, False), rtol=1e-5)

        return test

    return as_test


@warned("the arrays in `prefixes` differ in length")
def test_ragged_list(xs, fixed):
    prefixes = []
    for i in range(len(xs)):
        prefixes.append(xs[: i + 1].sum() if fixed else xs[: i + 1])
    return prefixes[5].sum()


@warned("a list (`layers`) whose items differ")
def test_unlike_items(xs, fixed):
    layers, total = [xs[:1], xs[:2]] * 6, 0.0
    if fixed:
        layers = [jnp.pad(xs[:1], (0, 1)), xs[:2]] * 6
    for layer in layers:
        total += layer.sum()
    return total


@warned("keeps one of them in `best`. Keep its index")
def test_keeping_an_item(xs, fixed):
    agents = [{"score": score} for score in XS.tolist()]
    best = 0 if fixed else agents[0]
    for i, agent in enumerate(agents):
        if agent["score"] * xs[0] > (agents[best] if fixed else best)["score"]:
            best = i if fixed else agent
    return (agents[best] if fixed else best)["score"]


@warned("a dict (`weights`), whose items are taken one by one")
def test_dict_with_fixed_keys(xs, fixed):
    weights, total = dict.fromkeys(range(12)), 0.0
    for i in list(weights) if fixed else weights:
        total += xs[i]
    return total


def places(count):
    yield from range(count)


def places_and_count(count):
    yield from range(count)
    return count


@warned("`places_and_count` cannot be compiled, as the generator returns a value")
def test_generator_that_returns_a_value(xs, fixed):
    total = 0.0
    for i in (places if fixed else places_and_count)(12):
        total += xs[i]
    return total


def countdown(n):
    if n == 0:
        raise ValueError("lift-off")
    return 1 + countdown(n - 1)


def test_an_exception_deep_in_a_recursion_needs_no_rewrite():
    with warnings.catch_warnings():
        warnings.simplefilter("error", autolist.StagingWarning)
        with pytest.raises(ValueError, match="lift-off"):
            autolist.convert(countdown)(jnp.array(60))
