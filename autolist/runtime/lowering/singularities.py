"""Keeping an infinite slope out of the gradient, in the iterations whose result goes unused.

Python computes `d = norm(r)` and then skips `if d > 0: total += d`, so `norm` is never
differentiated at 0. A loop differentiates every iteration, and zero times infinity is NaN.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_derivatives import SymbolicZero

from autolist.runtime.core import avals, buffer
from autolist.runtime.lowering import primitives
from autolist.runtime.lowering.program import Program, bind

_SINGULAR = frozenset("sqrt rsqrt cbrt log log1p pow asin acos acosh atanh atan2".split())


def _is_singular(eqn: Any) -> bool:
    if eqn.primitive.name == "jit":
        inner = eqn.params["jaxpr"]
        is_simple = not (inner.consts or eqn.effects) and all(
            avals.is_local(atom.aval) for atom in eqn.invars
        )
        return is_simple and any(map(_is_singular, inner.jaxpr.eqns))
    return eqn.primitive.name in _SINGULAR and all(map(_is_plain_real, [*eqn.invars, *eqn.outvars]))


def _is_plain_real(atom: Any) -> bool:
    return avals.is_local(atom.aval) and bool(jnp.issubdtype(atom.aval.dtype, jnp.floating))


def guarded(program: Program) -> Program:
    """The same program, in which a cotangent of zero stays zero."""
    eqns = [_wrapped(eqn) if _is_singular(eqn) else eqn for eqn in program.eqns]
    return Program(program.inputs, eqns, program.outputs)


def _wrapped(eqn: Any) -> Any:
    """One equation with the same ends, which has our derivative."""
    types = [
        jax.ShapeDtypeStruct(aval.shape, aval.dtype, weak_type=aval.weak_type)
        for aval in (atom.aval for atom in eqn.invars)
    ]
    (call,) = jax.make_jaxpr(_with_derivative(eqn))(*types).eqns
    return call.replace(invars=eqn.invars, outvars=eqn.outvars, source_info=eqn.source_info)


def _with_derivative(eqn: Any) -> Callable[..., Any]:
    @jax.custom_jvp
    def run(*args: Any) -> Any:
        return list(bind(eqn, args))

    def rule(args: Any, tangents: Any) -> Any:
        if eqn.primitive.name == "jit":
            inner = eqn.params["jaxpr"].jaxpr
            program = guarded(Program(inner.invars, inner.eqns, inner.outvars))
            return primitives.jvp_of_some(program, args, tangents)
        (result,) = run(*args)
        parts = [
            _along(eqn, args, i, tangent, result.shape)
            for i, tangent in enumerate(tangents)
            if type(tangent) is not SymbolicZero
        ]
        return [result], [functools.reduce(lax.add, parts)]

    run.defjvp(rule, symbolic_zeros=True)
    return run


def _along(eqn: Any, args: Any, position: int, tangent: Any, shape: tuple[int, ...]) -> Any:
    def of_one(value: Any) -> Any:
        return bind(eqn, [*args[:position], value, *args[position + 1 :]])[0]

    with buffer.precision(tangent.dtype):
        _, slope = jax.jvp(of_one, [args[position]], [jnp.ones_like(args[position])])
        return primitives.scale.bind(jnp.broadcast_to(tangent, shape), slope)[0]
