"""Running a branch as a `lax.cond`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import jax
from jax import Array, lax
from jax.typing import ArrayLike

from autolist.ir import batch_flags, motion
from autolist.ir.program import Program
from autolist.runtime.core import avals, buffer


def gated(flag: jax.Array, value: Array) -> Array:
    """`value`, through which no derivative passes unless `flag` is set, not even a NaN."""
    if not isinstance(value, jax.core.Tracer) or not avals.is_inexact(jax.typeof(value)):
        return value
    with buffer.precision(value.dtype):
        return lax.select(flag, value, lax.stop_gradient(value))


def under_cond(
    flag: ArrayLike,
    program: Program,
    args: Sequence[Array],
    fallbacks: Mapping[int, int],
    remat: bool = False,
) -> list[Array]:
    """Run the program if `flag` is set. With `remat`, a gradient keeps only its inputs.

    If the flag is clear, a result means nothing, unless `fallbacks` names an argument for it. XLA
    works in place only if both sides take that array as the same operand.
    """

    def run(flag: ArrayLike, *args: Array) -> list[Array]:
        types = [atom.aval for atom in program.outputs]
        asked, gate = (flag, None) if motion.uses_refs(program.eqns) else decided_for_all(flag)
        given = args if gate is None else [gated(gate, value) for value in args]
        results: list[Array] = lax.cond(
            asked,
            lambda: list(map(avals.typed, program(*given), types)),
            lambda: [
                given[fallbacks[k]] if k in fallbacks else avals.blank(aval)
                for k, aval in enumerate(types)
            ],
        )
        if gate is None:
            return results
        for k, place in fallbacks.items():
            with buffer.precision(types[k].dtype):
                results[k] = lax.select(gate, results[k], args[place])
        return results

    return list((jax.checkpoint(run, prevent_cse=False) if remat else run)(flag, *args))


def decided_for_all(flag: object) -> tuple[Any, Any]:
    """A flag for a `cond` that `vmap` leaves a jump, and one for its gates, if it needs any.

    JAX cannot transpose a `cond` that was batched after it was differentiated, which is the order
    in which a loop's derivative meets them.
    """
    if not (isinstance(flag, jax.core.Tracer) and avals.is_local(jax.typeof(flag))):
        return flag, None
    return batch_flags.in_any_example.bind(flag), batch_flags.only_if_batched.bind(flag)
