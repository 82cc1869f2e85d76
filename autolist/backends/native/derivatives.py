"""The derivatives of a kernel, which are kernels too.

The results and their tangents come from two kernels, so JAX never has to split one. The second
repeats the loop. Its transpose runs the loop forwards and then backwards, and keeps its records in
memory of its own.

A CPU differentiates the `lax` form. A GPU also differentiates the form `by_example`, so that the
gradient of a batch has a thread for each example too.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import cast

import jax
from jax import Array
from jax.core import ShapedArray
from jax.extend.core import Jaxpr
from jax.interpreters import ad

from autolist.backends.native import batches, kernel, outlining
from autolist.backends.native.kernel import KernelCall
from autolist.backends.target import Platform
from autolist.ir import motion
from autolist.ir.program import Program
from autolist.runtime.core import avals


def _with(args: Sequence[object], places: Sequence[int], values: Sequence[Array]) -> list[object]:
    return list((dict(enumerate(args)) | dict(zip(places, values, strict=True))).values())


def jvp(
    primals: Sequence[Array],
    tangents: Sequence[Array | ad.Zero],
    *,
    jaxpr: Jaxpr,
    by_example: Jaxpr | None,
    platform: Platform,
    in_loop: bool,
) -> tuple[list[Array], list[Array | ad.Zero]]:
    program, count, types = Program.of(jaxpr), len(primals), list(map(avals.of, jaxpr.invars))
    moving = [
        k for k, x in enumerate(tangents) if type(x) is not ad.Zero and avals.is_inexact(types[k])
    ]
    moved: list[int] = []

    def both(form: Jaxpr, *args: Array) -> list[Array]:
        def of_moving(*values: Array) -> list[Array]:
            results = Program.of(form)(*_with(args[:count], moving, values))
            # The others keep a symbolic zero, which no later infinity can turn into NaN.
            moved.extend(
                k
                for k, x in enumerate(results)
                if form is jaxpr and avals.is_inexact(jaxpr.outvars[k].aval)
                if isinstance(x, ad.JVPTracer) and type(x.tangent) is not ad.Zero
            )
            return results

        results, changes = jax.jvp(of_moving, [args[k] for k in moving], list(args[count:]))
        return [*results, *(changes[k] for k in moved)]

    given = [*primals, *(cast(Array, tangents[k]) for k in moving)]
    joint, made = KernelCall.of(functools.partial(both, jaxpr), given), len(jaxpr.outvars)
    # The user's own rule must run once, and may change the results. In a loop of XLA's, a record
    # of the kernel's operands for each iteration could take far more memory than the `lax` form's.
    has_effects = any(eqn.effects for eqn in joint.program.eqns)
    is_plain = all(map(motion.is_plain, program.eqns)) and not has_effects
    if in_loop or not is_plain or platform == "cuda" and _is_for_xla(by_example, program, primals):
        flat = joint.program(*joint.args)
        results, changes = flat[:made], flat[made:]
    else:
        kernel.show_to_checkify(program, primals)
        results = kernel.KERNEL.bind(
            *primals, jaxpr=jaxpr, by_example=by_example, platform=platform, in_loop=False
        )
        if platform == "cuda" and by_example is not None:
            joint = joint.with_form(functools.partial(both, by_example), len(given))
        changes = joint.from_output(made).bind(platform) if moved else []
    zeros = [ad.Zero(atom.aval.to_tangent_aval()) for atom in jaxpr.outvars]
    return results, cast(list[Array | ad.Zero], _with(zeros, moved, changes))


def _is_for_xla(by_example: Jaxpr | None, program: Program, args: Sequence[Array]) -> bool:
    """Whether it has no threads, and is not about to get any. XLA need not run it twice then."""
    form = program if by_example is None else Program.of(by_example)
    return not batches.is_any_batched(args) and outlining.as_threads(form, program) is None


def transpose(
    cotangents: Sequence[Array | ad.Zero],
    *args: Array | ad.UndefinedPrimal,
    jaxpr: Jaxpr,
    by_example: Jaxpr | None,
    platform: Platform,
    **_: object,
) -> list[object]:
    linear = [k for k, x in enumerate(args) if ad.is_undefined_primal(x)]
    known = [k for k in range(len(args)) if k not in linear]
    reached = [k for k, x in enumerate(cotangents) if type(x) is not ad.Zero]
    if not reached:
        return [None] * len(args)

    def backwards(form: Jaxpr, *values: Array) -> Sequence[Array]:
        fixed = _with(args, known, values[: len(known)])

        def forwards(*unknown: Array) -> list[Array]:
            results = Program.of(form)(*_with(fixed, linear, unknown))
            return [results[k] for k in reached]

        types: list[ShapedArray] = [avals.of(jaxpr.invars[k]) for k in linear]
        return jax.linear_transpose(forwards, *types)(list(values[len(known) :]))

    given = cast(list[Array], [*(args[k] for k in known), *(cotangents[k] for k in reached)])
    call = KernelCall.of(functools.partial(backwards, jaxpr), given)
    kernel.show_to_checkify(call.program, call.args)
    if platform == "cuda" and by_example is not None:
        call = call.with_form(functools.partial(backwards, by_example), len(given))
    return _with([None] * len(args), linear, call.from_output(0).bind(platform))
