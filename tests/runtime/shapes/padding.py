"""Runs an expression on arrays that are padded with NaN, and on the true size, and compares."""

import re

import jax
import jax.numpy as jnp
import numpy as np

import autolist
from tests.converters.helpers import define

BOUND = 6
SIZES = 0, 1, 2, 4, BOUND
#: How the real elements are picked: a prefix, a window that starts anywhere, or a mask.
LAYOUTS = {"prefix": "slice(n)", "window": "slice(start, stop)", "mask": "flags"}
#: No result has more elements.
_ROOM = 256

_SOURCE = """
def results(floats, ints, n, start, stop, flags):
    at = {layout}
    x, y, m, t = (floats[name][at] for name in "xymt")
    k, j, b, u = (ints[name][at] for name in "kjbu")
    s = floats["s"][at][:, at]
    return {call}

def flat(*args):
    return jax.tree.map(summary, results(*args))

def summary(value):
    if not isinstance(value, (jax.Array, np.ndarray, int, float)):
        return None
    value = jnp.asarray(value)
    room = jnp.zeros({room}, value.dtype)
    return jnp.array(value.shape, int), room.at[: value.size].set(value.ravel())
"""


def arguments(random, size, layout):
    start = random.integers(0, BOUND - size + 1) if layout == "window" else 0
    flags = np.roll(np.arange(BOUND) < size, start)
    flags = random.permutation(flags) if layout == "mask" else flags
    shapes = {"x": (), "y": (), "m": (3,), "t": (2, 2), "s": (BOUND,)}
    floats = {name: random.uniform(0.1, 0.9, (BOUND, *shape)) for name, shape in shapes.items()}
    floats["s"] = floats["s"] @ floats["s"].T / BOUND + np.diag(1 + np.arange(BOUND))
    floats["s"][:, ~flags] = np.nan
    ints = {name: random.integers(0, 4, BOUND, np.int32) for name in "kj"}
    ints["k"] = np.minimum(ints["k"], max(size - 1, 0))
    for array in floats.values():
        array[~flags] = np.nan
    for array in ints.values():
        array[~flags] = 77
    ints["b"], ints["u"] = (random.random(BOUND) < 0.5) | ~flags, ints["j"].astype(np.uint8)
    floats = {name: array.astype(np.float32) for name, array in floats.items()}
    return floats, ints, size, int(start), int(start + size), flags


def program(fn, call, layout):
    source = _SOURCE.format(layout=LAYOUTS[layout], call=call, room=_ROOM)
    # Only the arrays that the call names are made.
    for names in ("xymt", "kjbu"):
        used = "".join(name for name in names if re.search(rf"\b{name}\b", call))
        targets = "(" + "".join(f"{name}, " for name in used) + ")"
        source = source.replace(", ".join(names), targets).replace(f'"{names}"', f'"{used}"')
    if not re.search(r"\bs\b", call):
        source = source.replace('s = floats["s"][at][:, at]', "")
    namespace = define(f"{source}\ndef f():\n    pass", jax=jax, jnp=jnp, np=np).__globals__
    namespace["f"] = fn
    return namespace["flat"]


def with_gradient(flat):
    def loss(floats, *rest):
        result = flat(floats, *rest)
        leaves = [x for x in jax.tree.leaves(result) if jnp.issubdtype(x.dtype, jnp.inexact)]
        weights = np.cos(np.arange(_ROOM, dtype=np.float32))
        return sum((jnp.real(x) * weights).sum() for x in leaves) + 0.0, result

    return jax.grad(loss, has_aux=True)


def is_refused(fn, call):
    converted = autolist.convert(program(fn, call, "prefix"), capacity=64)
    try:
        jax.eval_shape(converted, *arguments(np.random.default_rng(0), 4, "prefix"))
    except autolist.ConversionError as error:
        assert re.search(r"<cell \d+>:\d+", str(error))
        return True
    return False


def on_true_size(fn, args):
    """One compilation if it can be had, as each operation by itself would take one too."""
    floats, ints, *rest = args
    try:
        return jax.jit(lambda floats, ints: fn(floats, ints, *rest))(floats, ints)
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError):
        return fn(*jax.tree.map(jnp.asarray, (floats, ints)), *rest)


def assert_sees_no_padding(fn, call, layout, seed=0, sizes=SIZES):
    random, flat = np.random.default_rng(seed), program(fn, call, layout)
    plain, converted = flat, autolist.convert(flat, capacity=64)
    try:
        on_true_size(with_gradient(flat), arguments(np.random.default_rng(0), 4, layout))
        flat, converted = with_gradient(flat), with_gradient(converted)
    except (NotImplementedError, ValueError):  # JAX has no derivative for it.
        on_true_size(flat, arguments(np.random.default_rng(0), 4, layout))
    compiled = jax.jit(converted)
    for size in sizes:
        args = arguments(random, size, layout)
        try:
            want = on_true_size(flat, args)
        except Exception as error:
            assert size < 4, error
            try:
                jax.block_until_ready(compiled(*args))
            except Exception as ours:
                assert re.search(r"Error at <cell \d+>:\d+", str(ours)), ours
                continue
            on_true_size(plain, args)  # Only JAX's own derivative may have failed.
            continue
        got = compiled(*args)
        assert jax.tree.structure(got) == jax.tree.structure(want)
        for ours, theirs in zip(*map(jax.tree.leaves, (got, want)), strict=True):
            assert ours.dtype == theirs.dtype
            np.testing.assert_allclose(ours, theirs, rtol=2e-3, atol=2e-4, err_msg=f"size {size}")
