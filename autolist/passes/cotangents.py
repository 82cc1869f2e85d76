"""Keeping out of a gradient the work whose result goes unused.

    ratio = w / d
    if d > 0:
        total += ratio

Python never differentiates the division where `d` is 0. A loop differentiates every iteration,
the unused ones with a cotangent of zero, and zero times infinity is NaN. So each operation that
is not linear gets a derivative in which zero stays zero.
"""

from __future__ import annotations

import contextlib
import functools
import weakref
from collections.abc import Callable, Sequence
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero
from jax.extend import core

from autolist.ir import motion, nodes, primitives, traversal
from autolist.ir.loop import Loop
from autolist.ir.program import Program, bind, spliced, variables
from autolist.runtime.core import avals, buffer
from autolist.runtime.core.recent import Recent

Operation = Callable[..., list[Array]]
Tangents = Sequence[Array | SymbolicZero]
#: Gives the results' tangents from the operation, its operands, its results and their tangents.
Rule = Callable[[Operation, Sequence[Array], Sequence[Array], Tangents], list[Array]]

#: Zero cotangents pass through these as zeros, whatever the values.
LINEAR = frozenset(
    """add add_any sub neg abs sign floor ceil round max min clamp select_n convert_element_type
    reduce_precision real imag complex conj copy broadcast_in_dim reshape squeeze transpose rev pad
    slice split concatenate stack unstack tile dynamic_slice dynamic_update_slice gather scatter
    scatter-add sort top_k reduce_sum reduce_window_sum cumsum fft stop_gradient device_put name
    optimization_barrier sharding_constraint reshard pvary psum psum_invariant""".split()
)
_ELEMENTWISE = frozenset(
    """div rem pow integer_pow square sqrt rsqrt cbrt exp exp2 expm1 log log2 log1p logistic sin cos
    tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh erf erfc erf_inv lgamma
    digamma""".split()
)
#: These are differentiated through their bodies, so the guards go inside.
_CALLS = frozenset("jit closed_call eval_jaxpr remat2 cond scan while shard_map".split())

_calls = Recent(1024)
_bodies = weakref.WeakKeyDictionary[core.Jaxpr, Sequence[core.JaxprEqn]]()


def guard(loop: Loop) -> Program | None:
    """A body that computes the same, and in which a cotangent of zero stays zero."""
    return None if loop.derivative is None else _with_guards(loop.body)


def _with_guards(program: Program) -> Program:
    eqns = [new for eqn in program.eqns for new in _guarded(eqn)]
    return Program(program.inputs, eqns, program.outputs)


def _guarded(eqn: core.JaxprEqn) -> list[core.JaxprEqn]:
    name = eqn.primitive.name
    if eqn.primitive is nodes.BRANCH:  # An inner loop has had its own turn.
        return [nodes.with_body(eqn, _with_guards(eqn.params["body"]))]
    if name in _CALLS:
        return [traversal.within(eqn, _guarded_body)]
    if (
        name in LINEAR
        or name.startswith("autolist_")
        or motion.has_our_rule(eqn)
        or motion.uses_refs([eqn])
        or not any(avals.is_inexact(var.aval) for var in variables(eqn.invars))
        or not any(avals.is_inexact(var.aval) for var in eqn.outvars)
        or (name in ("mul", "div") and any(map(_is_harmless_factor, eqn.invars[name == "div" :])))
    ):
        return [eqn]
    if not motion.is_plain(eqn):
        # Inside a rule of ours it would be differentiated before `vmap` saw it, which a
        # `custom_vjp` does not allow.
        operation = functools.partial(_gated, lambda *args: list(bind(eqn, args)))
        return spliced(operation, eqn.invars, eqn.outvars)
    call = _with_our_rule(eqn)
    return [call.replace(invars=eqn.invars, outvars=eqn.outvars, source_info=eqn.source_info)]


def _is_harmless_factor(atom: core.Var | core.Literal) -> bool:
    return isinstance(atom, core.Literal) and bool(np.all(np.isfinite(atom.val) & (atom.val != 0)))


def _guarded_body(jaxpr: core.Jaxpr) -> Sequence[core.JaxprEqn]:
    if jaxpr not in _bodies:
        _bodies[jaxpr] = _with_guards(Program.of(jaxpr)).eqns
    return _bodies[jaxpr]


def _with_our_rule(eqn: core.JaxprEqn) -> core.JaxprEqn:
    """One equation that computes the same, and has our derivative."""
    name, types = eqn.primitive.name, tuple(map(avals.of, eqn.invars))
    key = eqn.primitive, types, tuple(eqn.params.items()), eqn.ctx
    if (known := _calls.get(key)) is not None:
        return known
    rule: Rule = _as_a_whole
    result = avals.of(eqn.outvars[0])
    if all(jnp.issubdtype(aval.dtype, jnp.floating) for aval in (types[0], result)):
        if name == "mul" and types[0].dtype == types[1].dtype == result.dtype:
            rule = _of_a_product
        elif name in ("dot_general", "conv_general_dilated"):
            rule = _of_a_contraction
        elif name in _ELEMENTWISE:
            rule = _by_element
    operation = _differentiated_by(rule, lambda *args: list(bind(eqn, args)))
    with _precision(types):
        (call,) = jax.make_jaxpr(operation)(*types).eqns
    _calls.put(key, call)
    return call


def _precision(types: Sequence[jax.core.ShapedArray]) -> contextlib.AbstractContextManager[object]:
    wide = [aval.dtype for aval in types if aval.dtype in buffer.WIDE_DTYPES]
    return buffer.precision(wide[0] if wide else None)


def _differentiated_by(rule: Rule, operation: Operation) -> Operation:
    @jax.custom_jvp
    def run(*args: Array) -> list[Array]:
        return operation(*args)

    def jvp(args: Sequence[Array], tangents: Tangents) -> tuple[list[Array], list[Array]]:
        with _precision([jax.typeof(arg) for arg in args]):
            results = run(*args)
            return results, rule(operation, args, results, tangents)

    run.defjvp(jvp, symbolic_zeros=True)
    return run


def _moving(tangents: Tangents) -> list[tuple[int, Array]]:
    return [(i, x) for i, x in enumerate(tangents) if not isinstance(x, SymbolicZero)]


def _scaled(tangent: Array, slope: Array, result: Array) -> Array:
    tangent, slope = avals.broadcast_like(tangent, result), avals.broadcast_like(slope, result)
    return primitives.scale.bind(tangent, slope)[0]


def _of_a_product(
    operation: Operation, args: Sequence[Array], results: Sequence[Array], tangents: Tangents
) -> list[Array]:
    parts = [_scaled(tangent, args[1 - i], results[0]) for i, tangent in _moving(tangents)]
    return [functools.reduce(lax.add, parts)]


def _by_element(
    operation: Operation, args: Sequence[Array], results: Sequence[Array], tangents: Tangents
) -> list[Array]:
    def slope(i: int) -> Array:
        def along(value: Array) -> Array:
            return operation(*args[:i], value, *args[i + 1 :])[0]

        return cast(Array, jax.jvp(along, [args[i]], [jnp.ones_like(args[i])])[1])

    parts = [_scaled(tangent, slope(i), results[0]) for i, tangent in _moving(tangents)]
    return [functools.reduce(lax.add, parts)]


def _of_a_contraction(
    operation: Operation, args: Sequence[Array], results: Sequence[Array], tangents: Tangents
) -> list[Array]:
    """Only the smaller operand is inspected, so that a matrix of weights costs nothing more."""
    parts = []
    for i, tangent in _moving(tangents):
        other = args[1 - i]
        if avals.estimated_size(tangent.shape) < avals.estimated_size(jnp.shape(other)):
            zero = SymbolicZero(jax.typeof(other))
            parts += _as_a_whole(
                operation, args, results, (zero, tangent) if i else (tangent, zero)
            )
            continue
        is_finite = jnp.isfinite(other)
        tamed = lax.select(is_finite, other, lax.full_like(other, 0))
        (part,) = operation(tamed, tangent) if i else operation(tangent, tamed)
        # If the result is used after all, its gradient must not pass for finite.
        # XLA's CPU back end has a ready-made sum, but would compile two kernels for `all`.
        is_whole = (~is_finite).astype(np.float32).sum() == 0
        one, nan = (np.array(x, part.dtype) for x in (1, np.nan))
        parts.append(_scaled(part, lax.select(is_whole, one, nan), part))
    return [functools.reduce(lax.add, parts)]


def _as_a_whole(
    operation: Operation, args: Sequence[Array], results: Sequence[Array], tangents: Tangents
) -> list[Array]:
    places, moving = zip(*_moving(tangents))
    # `vmap` must give each example a gate of its own. This is batched if the result is, and empty,
    # so that keeping it for the backward pass is free.
    witness = lax.broadcast(results[0], (0,))
    axes = jax.typeof(witness).manual_axis_type.varying

    def linear(*moving: Array) -> list[Array]:
        given = dict(enumerate(tangents)) | dict(zip(places, moving))
        return primitives.jvp_of_some(operation, args, list(given.values()))[1]

    return _gated(
        linear, *(primitives.batched_like.bind(avals.varying(x, axes), witness)[0] for x in moving)
    )


def _gated(operation: Operation, *args: Array) -> list[Array]:
    """`operation(*args)`. If every result's cotangent is zero, no operand's is NaN or infinite."""
    entered, token = list(args), np.float32(0)
    for i, arg in enumerate(args):
        if avals.is_inexact(jax.typeof(arg)):
            entered[i], zeros = primitives.enter.bind(arg)
            token = token + zeros.sum()
    return [
        primitives.leave.bind(x, avals.broadcast_like(token, x))[0]
        if avals.is_inexact(jax.typeof(x))
        else x
        for x in operation(*entered)
    ]
