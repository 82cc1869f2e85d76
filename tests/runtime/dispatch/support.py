"""Programs that must be staged, each compared with Python in several ways."""

import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import autolist
from tests.corpus.harness import compare, equations, numbers, on_device, outcome, over_arrays


def ints(n=24, high=9, seed=0):
    return np.random.default_rng(seed).integers(0, high, n).astype(np.int32)


def floats(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape or 24).astype(np.float32)


class Programs(list):
    """`@programs(args)` adds a function. `args()` makes its arguments anew, as NumPy's values."""

    def __call__(self, args, modes="direct jit", capacity=None):
        def add(fn):
            for mode in modes.split():
                self.append(pytest.param(fn, args, mode, capacity, id=f"{fn.__name__}-{mode}"))
            return fn

        return add

    @property
    def each(self):
        return pytest.mark.parametrize(("fn", "args", "mode", "capacity"), self)


def assert_staged(fn, args, mode, capacity):
    with warnings.catch_warnings():
        warnings.simplefilter("error", autolist.StagingWarning)
        if mode == "rolled":
            small, large = (_size(fn, args(n), capacity) for n in (24, 96))
            assert large < 1.5 * small
        else:
            _assert_same(*_MODES[mode](fn, args, capacity))


def _size(fn, args, capacity):
    call, arrays = over_arrays(autolist.convert(fn, capacity=capacity), args)
    return equations(jax.make_jaxpr(call)(*arrays))


def _assert_same(want, got):
    (want_value, want_error, want_text), (value, error, text) = want, got
    if want_error is not None:
        assert type(want_error).__name__ in f"{error!r} {error}", error
    elif error is not None:
        raise error
    else:
        compare(want_value, value, 1e-4)
        assert text == want_text


def _with_arguments(fn, args):
    result, error, text = outcome(fn, args)
    return (result, args), error, text


def _direct(fn, args, capacity):
    return [_with_arguments(f, on_device(args())) for f in (fn, autolist.convert(fn))]


def _numpy(fn, args, capacity):
    return [_with_arguments(f, args()) for f in (fn, autolist.jit(fn, strict=True))]


def _traced(transform, of_python=lambda fn: fn):
    def run(fn, args, capacity):
        plain, arrays = over_arrays(fn, args())
        converted, _ = over_arrays(autolist.convert(fn, capacity=capacity), args())
        return outcome(of_python(plain), arrays), outcome(jax.jit(transform(converted)), arrays)

    return run


def _gradient(fn):
    def loss(*arrays):
        return sum(jnp.sum(jnp.sin(jnp.asarray(x, jnp.float32))) for x in numbers(fn(*arrays)))

    def gradient(*arrays):
        wrt = tuple(i for i, x in enumerate(arrays) if x.dtype.kind == "f")
        return jax.grad(loss, wrt)(*arrays)

    return gradient


def _second_of_a_batch(fn):
    def run(*arrays):
        batch = (jnp.stack([x[::-1] if x.ndim else x // 2, x]) for x in arrays)
        return jax.tree.map(lambda leaf: leaf[1], jax.vmap(fn)(*batch))

    return run


_MODES = {
    "direct": _direct,
    "numpy": _numpy,
    "jit": _traced(lambda fn: fn),
    "grad": _traced(_gradient, _gradient),
    "vmap": _traced(_second_of_a_batch),
}
