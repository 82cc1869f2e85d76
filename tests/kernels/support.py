"""Running any JAX function as a kernel, and looking at the kernels of a converted one."""

import jax
import numpy as np

import autolist
from autolist.backends.codegen import flatten
from autolist.backends.native import kernel, launch
from autolist.ir.program import Program
from tests.transforms.oracle import equations


def routine_of(fn, *args):
    """The function's routine, with all its operands."""
    program, consts = kernel.traced(lambda *xs: jax.tree.leaves(fn(*xs)), [*map(jax.typeof, args)])
    return flatten.routine_of(program), [*consts, *args]


def as_kernel(fn, *args):
    routine, operands = routine_of(fn, *args)
    return jax.jit(launch.on_cpu(routine))(*operands)


def assert_like_xla(fn, *args, rtol=0.0, atol=0.0):
    """`fn` gives a dict of arrays."""
    want = jax.jit(fn)(*args)
    for name, got in zip(sorted(want), as_kernel(fn, *args), strict=True):
        assert got.dtype == want[name].dtype, name
        if rtol and got.dtype.kind in "fc":
            np.testing.assert_allclose(got, want[name], rtol, atol, err_msg=name, strict=True)
        else:
            np.testing.assert_array_equal(got, want[name], name, strict=True)


def routines(fn, *args):
    """Those of the kernels in the trace of `fn`."""
    found = [x for x in equations(jax.make_jaxpr(fn)(*args)) if x.primitive is kernel.KERNEL]
    forms = [eqn.params["by_example"] or eqn.params["jaxpr"] for eqn in found]
    return [flatten.routine_of(Program.of(jaxpr)) for jaxpr in forms]


def backends(fn, *args, **options):
    """What `explain` says runs each loop, under `jit`."""
    (run,) = autolist.explain(jax.jit(autolist.convert(fn, **options)), *args).runs
    return [row.backend for row in run.rows if row.backend]


def kernel_calls(fn, *args):
    """How many kernels the program for the CPU calls."""
    return jax.jit(fn).lower(*args).as_text().count("custom_call @autolist_")
