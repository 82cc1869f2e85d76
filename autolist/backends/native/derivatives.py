"""The derivatives of a kernel, which are kernels too.

The results and their tangents come from two kernels, so JAX never has to split one. The second
repeats the loop. Its transpose runs the loop forwards and then backwards, and keeps its records in
memory of its own.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

import jax
from jax import Array
from jax.core import ShapedArray
from jax.extend.core import Jaxpr
from jax.interpreters import ad
from jax.interpreters import partial_eval as pe

from autolist.backends.native import kernel
from autolist.ir import motion
from autolist.ir.program import Program
from autolist.runtime.core import avals


def _with(args: Sequence[object], places: Sequence[int], values: Sequence[Array]) -> list[object]:
    return list((dict(enumerate(args)) | dict(zip(places, values, strict=True))).values())


def _pruned(program: Program, args: Sequence[Array], first: int = 0) -> tuple[Program, list[Array]]:
    """With only its outputs from `first` on, and the arguments that those need."""
    wanted = [k >= first for k in range(len(program.outputs))]
    jaxpr, needed = pe.dce_jaxpr(kernel.jaxpr_of(program), wanted)
    return Program.of(jaxpr), [x for x, is_needed in zip(args, needed, strict=True) if is_needed]


def jvp(
    primals: Sequence[Array],
    tangents: Sequence[Array | ad.Zero],
    *,
    jaxpr: Jaxpr,
    by_example: Jaxpr | None,
    in_loop: bool,
) -> tuple[list[Array], list[Array | ad.Zero]]:
    program, count, types = Program.of(jaxpr), len(primals), list(map(avals.of, jaxpr.invars))
    moving = [
        k for k, x in enumerate(tangents) if type(x) is not ad.Zero and avals.is_inexact(types[k])
    ]
    moved: list[int] = []

    def both(*args: Array) -> list[Array]:
        def of_moving(*values: Array) -> list[Array]:
            results = program(*_with(args[:count], moving, values))
            # The others keep a symbolic zero, which no later infinity can turn into NaN.
            moved[:] = [
                k
                for k, x in enumerate(results)
                if isinstance(x, ad.JVPTracer) and type(x.tangent) is not ad.Zero
                if avals.is_inexact(jaxpr.outvars[k].aval)
            ]
            return results

        results, changes = jax.jvp(of_moving, [args[k] for k in moving], list(args[count:]))
        return [*results, *(changes[k] for k in moved)]

    given = [*primals, *(cast(Array, tangents[k]) for k in moving)]
    joint, consts = kernel.traced(both, list(map(jax.typeof, given)))
    given, made = [*consts, *given], len(jaxpr.outvars)
    # The user's own rule must run once, and may change the results. In a loop of XLA's, a record
    # of the kernel's operands for each iteration could take far more memory than the `lax` form's.
    is_plain = all(map(motion.is_plain, program.eqns)) and not any(x.effects for x in joint.eqns)
    if in_loop or not is_plain:
        flat = joint(*given)
        results, changes = flat[:made], flat[made:]
    else:
        kernel.show_to_checkify(program, primals)
        results = kernel.KERNEL.bind(*primals, jaxpr=jaxpr, by_example=by_example, in_loop=False)
        changes = kernel.bind(*_pruned(joint, given, made)) if moved else []
    zeros = [ad.Zero(atom.aval.to_tangent_aval()) for atom in jaxpr.outvars]
    return results, cast(list[Array | ad.Zero], _with(zeros, moved, changes))


def transpose(
    cotangents: Sequence[Array | ad.Zero],
    *args: Array | ad.UndefinedPrimal,
    jaxpr: Jaxpr,
    **_: object,
) -> list[object]:
    linear = [k for k, x in enumerate(args) if ad.is_undefined_primal(x)]
    known = [k for k in range(len(args)) if k not in linear]
    reached = [k for k, x in enumerate(cotangents) if type(x) is not ad.Zero]
    if not reached:
        return [None] * len(args)

    def backwards(*values: Array) -> Sequence[Array]:
        fixed = _with(args, known, values[: len(known)])

        def forwards(*unknown: Array) -> list[Array]:
            results = Program.of(jaxpr)(*_with(fixed, linear, unknown))
            return [results[k] for k in reached]

        types: list[ShapedArray] = [avals.of(jaxpr.invars[k]) for k in linear]
        return jax.linear_transpose(forwards, *types)(list(values[len(known) :]))

    given = cast(list[Array], [*(args[k] for k in known), *(cotangents[k] for k in reached)])
    program, consts = kernel.traced(backwards, list(map(jax.typeof, given)))
    kernel.show_to_checkify(program, given := [*consts, *given])
    return _with([None] * len(args), linear, kernel.bind(*_pruned(program, given)))
