"""Running a program only if a traced flag is set."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from autolist.runtime.lists import buffer
from autolist.runtime.lowering.program import Program, every_equation

#: A branch that computes at most this many numbers is cheaper to run always than to jump over.
_CHEAP = 2048
_COSTLY = frozenset(
    ["while", "scan", "cond", "sort", "conv_general_dilated", "ffi_call", "pure_callback"]
)
#: Zero cotangents pass through these as zeros, whatever the values.
_HARMLESS = frozenset(
    "add sub neg select_n convert_element_type broadcast_in_dim reshape squeeze slice concatenate "
    "dynamic_slice dynamic_update_slice gather jit stop_gradient optimization_barrier abs".split()
)


def is_cheap(program: Program) -> bool:
    work = 0
    for eqn in every_equation(program.eqns):
        name = eqn.primitive.name
        if eqn.effects or name in _COSTLY:
            return False
        reads_little = name in ("dynamic_slice", "slice", "gather", "jit")
        atoms = eqn.outvars if reads_little else [*eqn.invars, *eqn.outvars]
        size = max((math.prod(getattr(atom.aval, "shape", ())) for atom in atoms), default=0)
        work += size * (200 if name.startswith("random_") else 1)
    return work <= _CHEAP


def _is_inexact(aval: Any) -> bool:
    return bool(jnp.issubdtype(aval.dtype, jnp.inexact))


def run_if(flag: Any, program: Program, args: Sequence[Any], inline: bool) -> list[Any]:
    """The program's results where `flag` is set. Elsewhere they mean nothing, and their
    derivatives are zero, never NaN."""
    if not program.eqns or inline:
        risky = any(
            eqn.primitive.name not in _HARMLESS
            and any(_is_inexact(var.aval) for var in eqn.outvars)
            for eqn in every_equation(program.eqns)
        )
        return program(*(_gated(flag, arg) if risky else arg for arg in args))
    blanks = [atom.aval for atom in program.outputs]
    results: list[Any] = lax.cond(
        flag, lambda: list(map(typed, program(*args), blanks)), lambda: list(map(blank, blanks))
    )
    return results


def _gated(flag: Any, value: Any) -> Any:
    if not isinstance(value, jax.core.Tracer) or not _is_inexact(value):
        return value
    with buffer.precision(value.dtype):
        return lax.select(flag, value, lax.stop_gradient(value))


def blank(aval: Any, rows: int | None = None) -> Any:
    """Zeros of exactly this type, or a stack of `rows` of them."""
    with buffer.precision(aval.dtype):
        zeros = lax.full_like(aval, 0)
        return typed(zeros if rows is None else lax.broadcast(zeros, (rows,)), aval)


def typed(value: Any, aval: Any) -> Any:
    """`value` with the dtype, weakness and mesh variance of `aval`."""
    if jax.typeof(value).weak_type != aval.weak_type or not isinstance(value, jax.Array):
        value = buffer.cast(value, aval.dtype, aval.weak_type)
    missing = aval.manual_axis_type.varying - jax.typeof(value).manual_axis_type.varying
    return lax.pcast(value, tuple(missing), to="varying") if missing else value
