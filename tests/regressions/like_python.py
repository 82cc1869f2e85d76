"""Runs a small function converted, and compares it with what Python makes of it."""

import inspect

import jax
import jax.numpy as jnp
import pytest

import autolist
from tests.corpus.harness import compare, outcome

DATA = {
    "xs": [1, -2, 3, 0.5, 4, -1, 2, -3, 0, 2.5, -0.5, 1.5],
    "ks": [2, 0, 5, 1, 3, 3, 4, 0, 1, 5, 2, 4],
}


def cases(functions):
    """Parametrize a test over `functions`, each called directly and under `jit`."""
    return pytest.mark.parametrize(
        ("fn", "jit"),
        [
            pytest.param(fn, jit, id=f"{fn.__name__}-{'jit' if jit else 'direct'}")
            for fn in functions
            for jit in (False, True)
        ],
    )


def collector():
    """A list, and a decorator that adds to it."""
    functions = []
    return functions, lambda fn: functions.append(fn) or fn


def assert_like_python(fn, jit, *, refused=False, **options):
    """`refused` is for what cannot be compiled yet: it must then be refused, with its line."""
    args = [jnp.asarray(DATA[name]) for name in inspect.signature(fn).parameters]
    want, python_error, want_text = outcome(fn, args)
    assert python_error is None
    converted = autolist.convert(fn, capacity=64, **options)
    got, error, text = outcome(jax.jit(converted) if jit else converted, args)
    if refused:
        assert isinstance(error, autolist.ConversionError)
        assert f"{fn.__code__.co_filename}:" in str(error)
        return
    if error is not None:
        raise error
    compare(want, got, 1e-5)
    assert text == want_text
