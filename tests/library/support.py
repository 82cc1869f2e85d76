"""Comparing a converted function with the undecorated one."""

import importlib
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import autolist


def library(name):
    """The module, or a skip. Some use JAX's private names, so a new JAX can break them."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        pytest.skip(f"{name} cannot be imported: {error}", allow_module_level=True)


def floats(*shape, seed=0):
    return jnp.asarray(np.random.default_rng(seed).normal(size=shape), np.float32)


def assert_close(actual, expected):
    def plain(value):
        is_key = jnp.issubdtype(getattr(value, "dtype", float), jax.dtypes.prng_key)
        return np.asarray(jax.random.key_data(value) if is_key else value)

    for x, y in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(plain(x), plain(y), rtol=2e-4, atol=2e-5)


def staged(fn, **options):
    """`fn` converted, such that a loop that is not staged is an error."""
    converted = autolist.convert(fn, strict=True, **options)

    def run(*args):
        with warnings.catch_warnings(action="error", category=autolist.StagingWarning):
            return converted(*args)

    return run


def assert_staged(fn, *args):
    """It gives Python's answer with its loops staged, directly and under `jit`."""
    expected = fn(*args)
    assert_close(staged(fn)(*args), expected)
    assert_close(jax.jit(staged(fn))(*args), expected)


def assert_left_to_python(make, message):
    """`make()` gives a function that is refused, and that without `strict` runs as Python would."""
    with pytest.raises(autolist.ConversionError, match=message):
        staged(make())()
    with warnings.catch_warnings(action="ignore", category=autolist.StagingWarning):
        actual = autolist.convert(make())()
    assert_close(actual, make()())
