"""A kernel under `vmap`.

On a CPU, examples that all take the same steps run side by side, in the lanes of vectors.
Examples that branch, stop early, write at places of their own or draw many numbers run one after
another, each to its own end. On a GPU each example is a thread.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import Jaxpr, JaxprEqn, Primitive
from jax.interpreters import ad, batching, mlir

from autolist.backends import target
from autolist.backends.codegen.instructions import Unsuitable
from autolist.backends.native import kernel, outlining
from autolist.ir.program import Program
from autolist.ir.traversal import every_equation
from autolist.runtime.core import avals

Axes = Sequence[int | None]
_DIVERGING = frozenset(["while", "cond", "dynamic_update_slice", "autolist_put", "autolist_add"])

#: Tells its `note` which of its operands `vmap` has batched.
_PROBE = Primitive("autolist_probe")
_PROBE.multiple_results = True
_PROBE.def_abstract_eval(lambda *operands, note: [])
_PROBE.def_impl(lambda *operands, note: [])
mlir.register_lowering(_PROBE, lambda *_, note: [])
ad.primitive_jvps[_PROBE] = lambda primals, _, note: (_PROBE.bind(*primals, note=note), [])


def _probed(args: Sequence[Array], axes: Axes, note: Callable[[Axes], None]) -> tuple[Axes, Axes]:
    note(axes)
    return [], []


batching.primitive_batchers[_PROBE] = _probed


def is_any_batched(values: Sequence[Array]) -> bool:
    found: list[Axes] = []
    _PROBE.bind(*values, note=found.append)
    return bool(found)


def batched(
    args: Sequence[Array],
    axes: Axes,
    *,
    jaxpr: Jaxpr,
    by_example: Jaxpr | None,
    platform: target.Platform,
    in_loop: bool,
) -> tuple[Sequence[Array], Axes]:
    found: list[int | None] = []

    def one(*values: Array) -> list[Array]:
        results = Program.of(jaxpr)(*values)
        _PROBE.bind(*results, note=lambda axes: found.extend(axes))
        return results

    def result_axes() -> Axes:
        return [None if axis is None else 0 for axis in found or [None] * len(jaxpr.outvars)]

    def shared(results: Sequence[Array]) -> list[Array]:
        """A result that is the same for all examples has no batch axis."""
        return [x[0] if axis is None else x for x, axis in zip(results, result_axes())]

    def in_turn(*values: Array) -> list[Array]:
        rows = {k: jnp.moveaxis(values[k], at, 0) for k, at in enumerate(axes) if at is not None}
        program = Program.of(by_example or jaxpr)
        return shared(lax.map(lambda row: program(*(dict(enumerate(values)) | row).values()), rows))

    types = list(map(jax.typeof, args))
    size = next(x.shape[axis] for x, axis in zip(types, axes) if axis is not None)
    if not isinstance(size, int) or not size or not all(x.sharding.mesh.empty for x in types):
        kernel.traced(jax.vmap(one, tuple(axes)), types)  # Only so that the probe fills `found`.
        return jax.vmap(Program.of(jaxpr), tuple(axes), result_axes())(*args), result_axes()
    call = kernel.KernelCall.of(lambda *xs: shared(jax.vmap(one, tuple(axes))(*xs)), args)
    if platform == "cuda" or any(_parts_examples(eqn, size) for eqn in every_equation(jaxpr.eqns)):
        apart = call.with_form(in_turn, len(args))
        assert apart.by_example is not None
        with contextlib.suppress(Unsuitable):
            outlining.suitable(apart.by_example, platform)
            call = apart
    return call.bind(platform, in_loop=in_loop), result_axes()


def _parts_examples(eqn: JaxprEqn, size: int) -> bool:
    """Whether so many examples had better run one after another, if each has this equation."""
    if eqn.primitive.name == "random_bits":  # Drawn ahead for a block of one example's iterations.
        return size * avals.bytes_of(eqn.outvars[0]) > target.CPU.largest_block
    return eqn.primitive.name in _DIVERGING
