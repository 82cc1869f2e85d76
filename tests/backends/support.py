"""Running a function with the optimiser, without it, and unconverted."""

import jax
import numpy as np

import autolist
from tests.transforms.oracle import assert_close, equations


def rewrites(fn, *args, **options):
    """What `explain` says of the function's loops under `jit`, as one text."""
    (run,) = autolist.explain(jax.jit(autolist.convert(fn, **options)), *args).runs
    assert not run.problem
    assert "unrolled" not in [row.became for row in run.rows], "a loop was not staged"
    return "; ".join(note for row in run.rows for note in row.rewrites)


def assert_same(fn, *args, oracle=None, **options):
    """The function gives an array or a list of arrays, the same however it is run."""
    want = np.asarray((oracle or fn)(*args))
    for optimize in True, False:
        got = np.asarray(jax.jit(autolist.convert(fn, optimize=optimize, **options))(*args))
        if want.dtype.kind in "iu":
            np.testing.assert_array_equal(got, want)
        else:
            assert_close(got, want)


def traced(fn, *args, **options):
    return jax.make_jaxpr(autolist.convert(fn, **options))(*args)


def names(jaxpr):
    return [eqn.primitive.name for eqn in equations(jaxpr)]


def loops(jaxpr):
    return [eqn for eqn in equations(jaxpr) if eqn.primitive.name in ("scan", "while")]


def in_loops(jaxpr):
    """The names of the operations that run once an iteration."""
    bodies = (eqn.params.get("jaxpr") or eqn.params["body_jaxpr"] for eqn in loops(jaxpr))
    return [name for body in bodies for name in names(body)]
