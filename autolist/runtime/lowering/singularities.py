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
from autolist.runtime.lowering.program import Program, bind, variables

_SINGULAR = frozenset("sqrt rsqrt cbrt log log1p pow asin acos acosh atanh atan2".split())
_PRODUCTS = frozenset(["mul", "div", "integer_pow", "square"])


def _is_singular(eqn: Any, is_conditional: bool) -> bool:
    name = eqn.primitive.name
    if not any(avals.is_inexact(var.aval) for var in variables(eqn.invars)):
        return False
    if name == "jit":
        inner = eqn.params["jaxpr"]
        is_local = all(avals.is_local(atom.aval) for atom in eqn.invars)
        is_simple = is_local and not (inner.consts or eqn.effects)
        return is_simple and any(_is_singular(part, is_conditional) for part in inner.jaxpr.eqns)
    has_pole = (name == "div" and bool(variables(eqn.invars[1:]))) or name == "exp"
    has_pole |= name == "integer_pow" and eqn.params["y"] < 0
    return (name in _SINGULAR or is_conditional and has_pole) and _is_plain_real(eqn)


def _is_plain_real(eqn: Any) -> bool:
    types = [atom.aval for atom in (*eqn.invars, *eqn.outvars)]
    return all(avals.is_local(aval) and jnp.issubdtype(aval.dtype, jnp.floating) for aval in types)


def guarded(program: Program, is_conditional: bool = False) -> Program:
    """The same program, in which a cotangent of zero stays zero."""
    # Guarding every product costs time, so it is only done where a branch may drop a result.
    is_conditional |= any(eqn.primitive.name in ("select_n", "cond") for eqn in program.eqns)
    unbounded: set[Any] = set()
    eqns = []
    for eqn in program.eqns:
        is_fed = not unbounded.isdisjoint(variables(eqn.invars))
        is_singular = _is_singular(eqn, is_conditional)
        if is_conditional and (is_fed or is_singular):
            unbounded.update(eqn.outvars)
        is_product = is_fed and eqn.primitive.name in _PRODUCTS and _is_plain_real(eqn)
        eqns.append(_wrapped(eqn, is_conditional) if is_singular or is_product else eqn)
    return Program(program.inputs, eqns, program.outputs)


def _wrapped(eqn: Any, is_conditional: bool) -> Any:
    """One equation with the same ends, which has our derivative."""
    types = map(avals.described, eqn.invars)
    (call,) = jax.make_jaxpr(_with_derivative(eqn, is_conditional))(*types).eqns
    return call.replace(invars=eqn.invars, outvars=eqn.outvars, source_info=eqn.source_info)


def _with_derivative(eqn: Any, is_conditional: bool) -> Callable[..., Any]:
    @jax.custom_jvp
    def run(*args: Any) -> Any:
        return list(bind(eqn, args))

    def rule(args: Any, tangents: Any) -> Any:
        if eqn.primitive.name == "jit":
            inner = eqn.params["jaxpr"].jaxpr
            program = guarded(Program(inner.invars, inner.eqns, inner.outvars), is_conditional)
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
