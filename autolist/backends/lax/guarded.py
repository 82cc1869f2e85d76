"""Running a program only if a traced flag is set."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import core

from autolist.ir import batch_flags, motion
from autolist.ir.program import Program, bind, every_equation, read, variables
from autolist.passes import cotangents
from autolist.runtime.core import avals, buffer

#: A branch that computes at most this many numbers is cheaper to run always than to jump over.
_CHEAP = 2048
_COSTLY = frozenset(["while", "scan", "cond", "sort", "conv_general_dilated"])
#: Given operands that are finite, these make no NaN and divide by nothing.
_TOTAL = frozenset(["add", "sub", "neg", "mul", "max", "min", "square", "reduce_sum"])
#: An array of this many numbers is worth keeping out of a `cond`, which may copy it.
LARGE = 256


def is_small_part(block: Any, data: Any) -> bool:
    return avals.size(data) >= max(LARGE, 16 * avals.size(block))


def is_cheap(program: Program) -> bool:
    work = 0
    for eqn in every_equation(program.eqns):
        name = eqn.primitive.name
        if name in _COSTLY:
            return False
        if motion.has_our_rule(eqn):
            continue  # What it wraps comes next.
        reads_little = name in ("dynamic_slice", "slice", "gather", "jit")
        size = max(
            map(avals.size, eqn.outvars if reads_little else [*eqn.invars, *eqn.outvars]), default=0
        )
        work += size * (200 if name.startswith("random_") else 1)
    return work <= _CHEAP and all(map(motion.is_plain, program.eqns))


def gated(flag: jax.Array, value: object) -> Any:
    """`value`, through which no derivative passes unless `flag` is set, not even a NaN."""
    if not isinstance(value, jax.core.Tracer) or not avals.is_inexact(jax.typeof(value)):
        return value
    with buffer.precision(value.dtype):
        return lax.select(flag, value, lax.stop_gradient(value))


def always(flag: Any, program: Program, args: Sequence[Any]) -> list[Any]:
    """Run the program whatever the flag. If that is clear, risky arithmetic is done on ones.

    So `log(x)` under `if x > 0` makes no NaN, for a gradient or for `checkify` to find.
    """
    if flag is True:
        return program(*args)
    values = dict(zip(program.inputs, args, strict=True))
    #: The values that are finite if the flag is clear.
    tame: dict[core.Var, jax.Array] = {}
    results: Sequence[jax.Array]
    for eqn in program.eqns:
        name, operands = eqn.primitive.name, read(values, eqn.invars)
        inner = eqn.params.get("jaxpr") if name == "jit" else None
        if inner is not None and not inner.consts:
            body = Program(inner.jaxpr.invars, inner.jaxpr.eqns, inner.jaxpr.outvars)
            results = always(flag, body, operands)
        elif name in _TOTAL and avals.is_inexact(eqn.outvars[0].aval):
            for var in variables(eqn.invars):
                tame[var] = tame[var] if var in tame else _finite_unless(flag, values[var])
            results = bind(eqn, read(tame, eqn.invars))
        elif name in ("div", "rem") or _is_nonlinear(eqn):
            results = bind(eqn, [_one_unless(flag, operand) for operand in operands])
        else:
            results = bind(eqn, operands)
        values.update(zip(eqn.outvars, results, strict=True))
    return read(values, program.outputs)


def _is_nonlinear(eqn: core.JaxprEqn) -> bool:
    makes_floats = any(avals.is_inexact(var.aval) for var in eqn.outvars)
    return makes_floats and eqn.primitive.name not in cotangents.LINEAR


def _finite_unless(flag: jax.Array, value: jax.Array) -> jax.Array:
    """A CPU jumps to choose a float. On the flag alone it would guess wrong half of the time."""
    if not isinstance(value, jax.Array) and np.all(np.isfinite(value)):
        return value
    with buffer.precision(jax.typeof(value).dtype):
        # A sum, because LLVM takes an `or` apart again, into a jump on the flag and another.
        reasons = jnp.isfinite(value).astype(np.int32) + jnp.asarray(flag, np.int32)
        return _one_unless(reasons.astype(bool), value)


def _one_unless(flag: jax.Array, value: jax.Array) -> jax.Array:
    aval = jax.typeof(value)
    is_known = not isinstance(value, jax.Array) and np.all(np.asarray(value) > 0)
    if is_known or not jnp.issubdtype(aval.dtype, jnp.number):
        return value
    with buffer.precision(aval.dtype):
        return buffer.cast(jnp.where(flag, value, 1), aval.dtype, aval.weak_type)


def sometimes(
    flag: jax.Array,
    program: Program,
    args: Sequence[Any],
    otherwise: Mapping[int, Any] = {},
    remat: bool = False,
) -> list[Any]:
    """Run the program under a `cond`. With `remat`, a gradient keeps only its inputs.

    If the flag is clear, a result means nothing, unless `otherwise` has an array for its position.
    """
    reads, program = _split_off_reads(program)
    args = always(flag, reads, args)
    # XLA works in place only if both sides take the array as the same operand.
    args += [array for array in otherwise.values() if not any(array is arg for arg in args)]
    places = {k: list(map(id, args)).index(id(array)) for k, array in otherwise.items()}

    def run(flag: Any, *args: Any) -> Any:
        types = [atom.aval for atom in program.outputs]
        asked, gate = (flag, None) if motion.uses_refs(program.eqns) else decided_for_all(flag)
        given = args if gate is None else [gated(gate, value) for value in args]
        results = lax.cond(
            asked,
            lambda: list(map(avals.typed, program(*given[: len(program.inputs)]), types)),
            lambda: [
                given[places[k]] if k in places else avals.blank(aval)
                for k, aval in enumerate(types)
            ],
        )
        if gate is None:
            return results
        for k, place in places.items():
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


def _split_off_reads(program: Program) -> tuple[Program, Program]:
    """The reads from large inputs, and the rest. Neither XLA nor a gradient then copies those."""
    given = set(program.inputs)
    early: list[Any] = []
    for eqn in program.eqns:
        if (
            eqn.primitive.name == "dynamic_slice"
            and eqn.invars[0] in given
            and avals.size(eqn.invars[0]) >= LARGE
        ):
            needed = program.feeding(eqn.invars[1:])
            if is_cheap(Program([], needed, [])):
                early += [*needed, eqn]
    return program.cut(early)
