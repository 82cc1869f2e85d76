"""Running a branch as a `lax.cond`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import jax
from jax import Array, lax
from jax.typing import ArrayLike

from autolist.ir import batch_flags, motion, primitives
from autolist.ir.program import Program
from autolist.runtime.core import avals, buffer


def gated(flag: jax.Array, value: Array) -> Array:
    """`value`, through which no derivative passes unless `flag` is set, not even a NaN."""
    if not _may_move(value):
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
        asked, gate = (flag, None) if motion.uses_refs(program.eqns) else decided_for_all(flag)
        given = args if gate is None else [gated(gate, value) for value in args]
        results = _cond(asked, program, given, fallbacks)
        if gate is None:
            return results
        for k, result in enumerate(results):
            with buffer.precision(result.dtype):
                if k in fallbacks:
                    results[k] = lax.select(gate, result, args[fallbacks[k]])
                else:
                    results[k] = for_each_example(flag, result)
        return results

    return list((jax.checkpoint(run, prevent_cse=False) if remat else run)(flag, *args))


def in_place(
    flag: ArrayLike, program: Program, args: Sequence[Array], fallbacks: Mapping[int, int]
) -> list[Array]:
    """`under_cond`, for a gradient that keeps the program's records and so none of its inputs."""

    def unless(flag: Array, value: Array, other: Array) -> Array:
        with buffer.precision(value.dtype):
            return lax.select(batch_flags.only_if_batched.bind(flag), value, other)

    if motion.uses_refs(program.eqns) or (decided := decided_for_all(flag))[1] is None:
        return under_cond(flag, program, args, fallbacks)
    # Outside `vmap` the gate is the constant True, and a compiler drops these selects. Saved as a
    # residual it would be data, and each select would copy an array. So it is recomputed instead.
    choose = jax.checkpoint(unless, prevent_cse=False)
    given = [choose(flag, x, lax.stop_gradient(x)) if _may_move(x) else x for x in args]
    results = _cond(decided[0], program, given, fallbacks)
    return [
        choose(flag, x, args[fallbacks[k]]) if k in fallbacks else for_each_example(flag, x)
        for k, x in enumerate(results)
    ]


def _cond(
    flag: ArrayLike, program: Program, args: Sequence[Array], fallbacks: Mapping[int, int]
) -> list[Array]:
    types = [atom.aval for atom in program.outputs]
    results: list[Array] = lax.cond(
        flag,
        lambda: list(map(avals.typed, program(*args), types)),
        lambda: [
            args[fallbacks[k]] if k in fallbacks else avals.blank(x) for k, x in enumerate(types)
        ],
    )
    return results


def _may_move(value: Array) -> bool:
    return isinstance(value, jax.core.Tracer) and avals.is_inexact(jax.typeof(value))


def decided_for_all(flag: object) -> tuple[Any, Any]:
    """A flag for a `cond` that `vmap` leaves a jump, and one for its gates, if it needs any.

    JAX cannot transpose a `cond` that was batched after it was differentiated, which is the order
    in which a loop's derivative meets them.
    """
    if not (isinstance(flag, jax.core.Tracer) and avals.is_local(jax.typeof(flag))):
        return flag, None
    return batch_flags.in_any_example.bind(flag), batch_flags.only_if_batched.bind(flag)


def for_each_example(flag: ArrayLike, result: Array) -> Array:
    """A result of a `cond` that was `decided_for_all`, which `vmap` must batch with the flag.

    Otherwise it could pass for a value that all examples share. A kernel that runs them one by one
    takes such a value from the first, which may have skipped the branch.
    """
    batched: Array = primitives.batched_like.bind(result, flag)[0]
    return batched
