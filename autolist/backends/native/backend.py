"""Running a nest as a kernel where that pays, and telling `explain` what it got."""

from __future__ import annotations

from collections.abc import Sequence

import jax
from jax import Array
from jax.core import ShapedArray
from jax.interpreters import ad, batching

from autolist.backends import target
from autolist.backends.codegen.instructions import Routine, Unsuitable
from autolist.backends.cpu import machine
from autolist.backends.lax import lower
from autolist.backends.native import batches, derivatives, kernel, outlining
from autolist.ir import history, traversal
from autolist.ir.program import Program, is_in_a_body
from autolist.runtime.core import avals

ad.primitive_jvps[kernel.KERNEL] = derivatives.jvp
ad.primitive_transposes[kernel.KERNEL] = derivatives.transpose
batching.primitive_batchers[kernel.KERNEL] = batches.batched


def run(nest: Program, args: Sequence[Array]) -> list[Array]:
    """`nest(*args)`, in the current trace."""
    if (reason := _obstacle(nest)) is not None:
        history.note_backend(nest, f"XLA, as {reason}" if reason else "")
        return lower.run(nest, args)
    program, consts = kernel.traced(lambda *xs: lower.run(nest, xs), [*map(avals.of, nest.inputs)])
    args = [*consts, *args]
    try:
        routine = outlining.suitable(program)
    except Unsuitable as reason:
        parts = outlining.in_parts(program, _launch)
        extent = "XLA" if parts is program else "native kernels for some loops and XLA for the rest"
        history.note_backend(nest, f"{extent}, as {reason}")
        return parts(*args)
    history.note_backend(nest, "a native kernel")
    return _launch(program, routine, False, args)


def _launch(
    program: Program, routine: Routine, in_loop: bool, args: Sequence[Array]
) -> list[Array]:
    kernel.show_to_checkify(program, args)
    return kernel.bind(program, args, routine, in_loop)


def _obstacle(nest: Program) -> str | None:
    """Why it is not worth asking whether the nest can be a kernel. Empty if none is to be told."""
    loops = traversal.loops(nest)
    # Under a transformation in the body of another loop, it becomes a part of that loop's kernel.
    if not loops or is_in_a_body():
        return ""
    if not all(loop.optimize for loop in loops):
        return "`optimize` is False"
    if target.current().launches_kernels:
        return "the device is not a CPU"
    if not target.current().is_native:
        return f"{target.BACKEND_VARIABLE} is lax"
    types = [var.aval for var in nest.inputs if isinstance(var.aval, ShapedArray)]
    if len(types) < len(nest.inputs):
        return "it uses a `Ref`"
    if not (jax.sharding.get_abstract_mesh().empty and all(x.sharding.mesh.empty for x in types)):
        return "it is on a mesh of devices"
    return machine.problem()
