"""A kernel under `vmap`.

Examples that all take the same steps run side by side, in the lanes of vectors. Examples that
branch, stop early or write at places of their own run one after another, each to its own end.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import Jaxpr, Primitive
from jax.interpreters import batching

from autolist.backends.codegen.instructions import Unsuitable
from autolist.backends.native import kernel, outlining
from autolist.ir.program import Program
from autolist.ir.traversal import every_equation

Axes = Sequence[int | None]
_DIVERGING = frozenset(["while", "cond", "dynamic_update_slice", "autolist_put", "autolist_add"])

#: Tells its `note` which of its operands `vmap` has batched.
_PROBE = Primitive("autolist_probe")
_PROBE.multiple_results = True
_PROBE.def_abstract_eval(lambda *operands, note: [])


def _probed(args: Sequence[Array], axes: Axes, note: Callable[[Axes], None]) -> tuple[Axes, Axes]:
    note(axes)
    return [], []


batching.primitive_batchers[_PROBE] = _probed


def batched(
    args: Sequence[Array], axes: Axes, *, jaxpr: Jaxpr, by_example: Jaxpr | None, in_loop: bool
) -> tuple[Sequence[Array], Axes]:
    found: list[int | None] = []

    def one(*values: Array) -> list[Array]:
        results = Program.of(jaxpr)(*values)
        _PROBE.bind(*results, note=lambda axes: found.extend(axes))
        return results

    def shared(results: Sequence[Array]) -> list[Array]:
        """A result that is the same for all examples has no batch axis."""
        found[:] = found or [None] * len(results)
        return [x[0] if axis is None and len(x) else x for x, axis in zip(results, found)]

    def in_turn(*values: Array) -> list[Array]:
        rows = {k: jnp.moveaxis(values[k], at, 0) for k, at in enumerate(axes) if at is not None}
        program = Program.of(by_example or jaxpr)
        return shared(lax.map(lambda row: program(*(dict(enumerate(values)) | row).values()), rows))

    types = list(map(jax.typeof, args))
    size = next(x.shape[axis] for x, axis in zip(types, axes) if axis is not None)
    if not isinstance(size, int) or not size or not all(x.sharding.mesh.empty for x in types):
        return jax.vmap(Program.of(jaxpr), tuple(axes))(*args), [0] * len(jaxpr.outvars)
    together, consts = kernel.traced(lambda *xs: shared(jax.vmap(one, tuple(axes))(*xs)), types)
    result_axes = [None if axis is None else 0 for axis in found]
    apart = None
    if any(eqn.primitive.name in _DIVERGING for eqn in every_equation(jaxpr.eqns)):
        apart, own = kernel.traced(
            lambda *xs: in_turn(*xs[len(consts) :]), [*map(jax.typeof, consts), *types]
        )
        apart = None if own or not _is_suitable(apart) else apart
    forms = {"jaxpr": kernel.jaxpr_of(together), "by_example": apart and kernel.jaxpr_of(apart)}
    return kernel.KERNEL.bind(*consts, *args, **forms, in_loop=in_loop), result_axes


def _is_suitable(program: Program) -> bool:
    try:
        outlining.suitable(program)
    except Unsuitable:
        return False
    return True
