"""Running code whether or not its condition holds, where that is cheaper than a jump."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import core

from autolist.ir import motion, nodes
from autolist.ir.program import Program, bind, read, variables
from autolist.ir.traversal import every_equation
from autolist.passes import cotangents
from autolist.runtime.core import avals, buffer

#: A branch that computes at most this many numbers is cheaper to run always than to jump over.
_CHEAP = 2048
_COSTLY = frozenset(["while", "scan", "cond", "sort", "conv_general_dilated"])
#: Given operands that are finite, these make no NaN and divide by nothing.
_TOTAL = frozenset(["add", "sub", "neg", "mul", "max", "min", "square", "reduce_sum"])


def is_cheap(program: Program) -> bool:
    work = 0
    for eqn in every_equation(program.eqns):
        name = eqn.primitive.name
        if name in _COSTLY or nodes.is_node(eqn):
            return False
        if motion.has_our_rule(eqn):
            continue  # What it wraps comes next.
        reads_little = name in ("dynamic_slice", "slice", "gather", "jit")
        size = max(
            map(avals.size, eqn.outvars if reads_little else [*eqn.invars, *eqn.outvars]), default=0
        )
        work += size * (200 if name.startswith("random_") else 1)
    return work <= _CHEAP and all(map(motion.is_plain, program.eqns))


def always(flag: jax.Array | bool, program: Program, args: Sequence[Any]) -> list[Any]:
    """Run the program whatever the flag. If that is clear, risky arithmetic is done on ones.

    So `log(x)` under `if x > 0` makes no NaN, for a gradient or for `checkify` to find.
    """
    if isinstance(flag, bool):
        return program(*args)
    values = dict(zip(program.inputs, args, strict=True))
    #: The values that are finite if the flag is clear.
    tame: dict[core.Var, jax.Array] = {}
    results: Sequence[jax.Array]
    for eqn in program.eqns:
        name, operands = eqn.primitive.name, read(values, eqn.invars)
        inner = eqn.params.get("jaxpr") if name == "jit" else None
        if inner is not None and not inner.consts:
            results = always(flag, Program.of(inner.jaxpr), operands)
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
    """`value`, with 1 in place of what is not finite if the flag is clear.

    A CPU chooses between floats by a jump. It predicts one that also asks whether the value is
    finite, but would guess one on the flag alone wrong half of the time.
    """
    if not isinstance(value, jax.Array) and np.all(np.isfinite(value)):
        return value
    with buffer.precision(jax.typeof(value).dtype):
        # A sum, because LLVM takes an `or` apart again, into a jump on the flag and another.
        is_real = jnp.issubdtype(jax.typeof(value).dtype, jnp.floating)
        reasons = lax.is_finite(value) if is_real else jnp.isfinite(value), flag
        count = lax.add(*(lax.convert_element_type(reason, np.int32) for reason in reasons))
        return _one_unless(lax.ne(count, np.int32(0)), value)


def _one_unless(flag: jax.Array, value: jax.Array) -> jax.Array:
    aval = jax.typeof(value)
    is_known = not isinstance(value, jax.Array) and np.all(np.asarray(value) > 0)
    if is_known or not jnp.issubdtype(aval.dtype, jnp.number):
        return value
    with buffer.precision(aval.dtype):
        if aval.shape or np.ndim(flag):
            return buffer.cast(jnp.where(flag, value, 1), aval.dtype, aval.weak_type)
        # Most are scalars, for which this is several times quicker to trace.
        chosen = lax.select(flag, value, np.ones((), aval.dtype))
        return buffer.cast(chosen, aval.dtype, aval.weak_type)


def reads_first(
    flag: jax.Array, program: Program, args: Sequence[jax.Array]
) -> tuple[Program, list[jax.Array]]:
    """Do the reads from large inputs whatever the flag. Gives the rest, and its arguments.

    Neither XLA nor a gradient then copies those arrays for the branch.
    """
    reads, rest = split_at_reads(program)
    return rest, always(flag, reads, args)


def split_at_reads(program: Program) -> tuple[Program, Program]:
    """The reads from large inputs whose places are cheap to compute, and the rest."""
    given = set(program.inputs)
    early: list[Any] = []
    for eqn in program.eqns:
        if (
            eqn.primitive.name == "dynamic_slice"
            and eqn.invars[0] in given
            and avals.size(eqn.invars[0]) >= avals.LARGE
        ):
            needed = program.feeding(eqn.invars[1:])
            if is_cheap(Program([], needed, [])):
                early += [*needed, eqn]
    return program.cut(early)
