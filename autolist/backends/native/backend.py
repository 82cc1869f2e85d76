"""Running a nest as a kernel where that pays, and telling `explain` what it got."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import jax
from jax import Array
from jax.core import ShapedArray
from jax.interpreters import ad, batching

from autolist.backends import target
from autolist.backends.codegen.instructions import Routine, Unsuitable
from autolist.backends.cpu import machine
from autolist.backends.cuda import launcher
from autolist.backends.lax import lower
from autolist.backends.native import batches, derivatives, kernel, launch, outlining
from autolist.ir import history, traversal
from autolist.ir.program import Program, is_in_a_body
from autolist.runtime.core import avals

ad.primitive_jvps[kernel.KERNEL] = derivatives.jvp
ad.primitive_transposes[kernel.KERNEL] = derivatives.transpose
batching.primitive_batchers[kernel.KERNEL] = batches.batched


def run(nest: Program, args: Sequence[Array]) -> list[Array]:
    """`nest(*args)`, in the current trace."""
    chosen = target.current()
    lowered = functools.partial(lower.run, chosen, nest)
    if (reason := _obstacle(nest, chosen)) is not None:
        history.note_backend(nest, f"XLA, as {reason}" if reason else "")
        return lowered(*args)
    platform = chosen.native
    assert platform is not None
    program, consts = kernel.traced(lowered, [*map(avals.of, nest.inputs)])
    call = kernel.KernelCall(program, [*consts, *args])
    try:
        routine = outlining.suitable(program, platform)
    except Unsuitable as reason:
        parts = outlining.in_parts(program, platform, functools.partial(_outlined, platform))
        extent = "XLA" if parts is program else "native kernels for some loops and XLA for the rest"
        history.note_backend(nest, f"{extent}, as {reason}")
        return parts(*call.args)
    kernel.show_to_checkify(program, call.args)
    if platform == "cuda":
        # The rewrites that spare XLA a launch, such as vectorising, would only burden a thread.
        with history.recording(None):
            call = call.with_form(functools.partial(lower.run, None, nest), len(args))
    if history.is_recording():
        history.note_backend(nest, _described(call))
    return call.bind(platform, routine)


def _outlined(
    platform: target.Platform, part: Program, routine: Routine, in_loop: bool
) -> launch.Caller:
    def call(*args: Array) -> list[Array]:
        kernel.show_to_checkify(part, args)
        return kernel.KernelCall(part, args).bind(platform, routine, in_loop)

    return call


def _described(call: kernel.KernelCall) -> str:
    if call.by_example is None:
        return "a native kernel"
    chosen = outlining.as_threads(call.by_example, call.program)
    if not outlining.has_loop((chosen := chosen or outlining.with_threads(call.program)).eqns):
        return "a CUDA kernel"
    extent = "XLA" if chosen is call.program else "CUDA kernels for some loops and XLA for the rest"
    return f"{extent}, as its iterations cannot be threads; under `vmap`, on a CUDA kernel"


def _obstacle(nest: Program, chosen: target.Target) -> str | None:
    """Why it is not worth asking whether the nest can be a kernel. Empty if none is to be told."""
    loops = traversal.loops(nest)
    # Under a transformation in the body of another loop, it becomes a part of that loop's kernel.
    # On a GPU that loop is likely to be XLA's, and the transformation a `vmap` that wants threads.
    if not loops or is_in_a_body() and chosen.native != "cuda":
        return ""
    if not all(loop.optimize for loop in loops):
        return "`optimize` is False"
    if chosen.native is None:
        return f"{target.BACKEND_VARIABLE} is {'not cuda' if chosen.launches_kernels else 'lax'}"
    types = [var.aval for var in nest.inputs if isinstance(var.aval, ShapedArray)]
    if len(types) < len(nest.inputs):
        return "it uses a `Ref`"
    if not (jax.sharding.get_abstract_mesh().empty and all(x.sharding.mesh.empty for x in types)):
        return "it is on a mesh of devices"
    return launcher.problem() if chosen.native == "cuda" else machine.problem()
