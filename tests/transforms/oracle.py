"""The unconverted function on NumPy's doubles, and its derivatives by finite differences."""

import types

import jax
import jax.numpy as jnp
import numpy as np


def floats(*shape, seed=0):
    return jnp.asarray(np.random.default_rng(seed).standard_normal(shape), jnp.float32)


def in_numpy(fn):
    """`fn` with NumPy for its `jnp`, which is quick and allows `a[i] = x`."""
    twin = types.FunctionType(
        fn.__code__, {**fn.__globals__, "jnp": np}, None, fn.__defaults__, fn.__closure__
    )

    def widened(x):
        is_float = hasattr(x, "dtype") and x.dtype.kind == "f"
        return np.array(x, float) if is_float else np.array(x) if hasattr(x, "dtype") else x

    return lambda *args: twin(*map(widened, args))


def slope(fn, x, direction, step=1e-5):
    x, direction = np.asarray(x, float), np.asarray(direction, float)
    return (fn(x + step * direction) - fn(x - step * direction)) / (2 * step)


def gradient(fn, x):
    units = np.eye(x.size).reshape(-1, *x.shape)
    return np.reshape([slope(fn, x, unit) for unit in units], x.shape)


def assert_close(got, want, tolerance=1e-4):
    got, want = np.asarray(got, complex), np.asarray(want, complex)
    assert np.isfinite(want).all()
    scale = max(np.abs(want).max(initial=0), 1e-3)
    np.testing.assert_allclose(got, want, tolerance, tolerance * scale, strict=True)


def equations(jaxpr):
    """Every equation, those of nested programs included. A kernel's `lax` form counts once."""
    for eqn in jaxpr.eqns:
        if eqn.primitive.name == "custom_jvp_call" and not eqn.outvars and not eqn.effects:
            continue  # The copy that is there for `checkify`.
        yield eqn
        for inner in jax.tree.leaves([x for key, x in eqn.params.items() if key != "by_example"]):
            if hasattr(inner, "eqns"):
                yield from equations(inner)


def primitives(fn, *args):
    return [eqn.primitive.name for eqn in equations(jax.make_jaxpr(fn)(*args))]


def temporary_bytes(fn, *args):
    return jax.jit(fn).lower(*args).compile().memory_analysis().temp_size_in_bytes
