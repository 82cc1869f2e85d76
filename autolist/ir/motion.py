"""Which equations a pass may move, batch, repeat, or run when Python would not."""

from __future__ import annotations

import os
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend import core
from jax.extend.core import primitives

from autolist import facts
from autolist.ir.loop import Loop
from autolist.ir.primitives import enter, leave
from autolist.ir.program import variables
from autolist.ir.traversal import every_equation
from autolist.runtime.core import avals, effects

_JAX, _AUTOLIST = (os.path.join(os.path.dirname(m.__file__ or ""), "") for m in (jax, facts))

#: These draw new numbers each time, though JAX gives them no effect.
_DRAWS = frozenset(["rng_uniform"])

#: JAX's own operations, but for those that may run the user's backward rule or a draw. A backward
#: rule need not be linear: one that clips gives 1 for a summed cotangent, and 20 for twenty of 1.
_PLAIN = {
    primitive.name
    for module in (primitives, lax, lax.linalg)
    for primitive in vars(module).values()
    if isinstance(primitive, core.Primitive)
}.union(
    "optimization_barrier platform_index pvary random_clone random_unwrap random_wrap".split(),
    "reshard split stack tile unstack".split(),
) - {"custom_vjp_call", "custom_lin", *_DRAWS}


def draws(eqn: core.JaxprEqn) -> bool:
    return any(inner.primitive.name in _DRAWS for inner in every_equation([eqn]))


def uses_refs(eqns: Sequence[core.JaxprEqn]) -> bool:
    """JAX allows no `Ref` inside a `custom_jvp`, and only JAX can mask a batch's writes to one."""
    effectful = every_equation(eqn for eqn in eqns if eqn.effects)
    return any(eqn.primitive.name in effects.ON_REFS for eqn in effectful)


def is_repeatable(eqn: core.JaxprEqn) -> bool:
    """Whether running it a second time gives the same result, and does nothing else."""
    return not eqn.effects and not draws(eqn)


def is_plain(eqn: core.JaxprEqn) -> bool:
    """Whether it and its derivative are only arithmetic, so that any pass may handle it."""
    return not eqn.effects and all(map(_is_known, every_equation([eqn])))


def _is_known(eqn: core.JaxprEqn) -> bool:
    if eqn.primitive.name == "custom_jvp_call":  # The user's rule may hold anything.
        return _has_rule_from(eqn, _JAX, _AUTOLIST)
    if eqn.primitive in (enter, leave):  # A gate judges one iteration's cotangents, not their sum.
        return False
    return eqn.primitive.name in _PLAIN or eqn.primitive.name.startswith("autolist_")


def _has_rule_from(call: core.JaxprEqn, *folders: str) -> bool:
    parts = call.params["call_jaxpr"].jaxpr, call.params["jvp_jaxpr_fun"]
    return all((part.debug_info.func_filename or "").startswith(folders) for part in parts)


def has_our_rule(eqn: core.JaxprEqn) -> bool:
    return eqn.primitive.name == "custom_jvp_call" and _has_rule_from(eqn, _AUTOLIST)


def may_leave(loop: Loop, eqn: core.JaxprEqn) -> bool:
    """Whether it may run outside the loop: once, or for many iterations at a time."""
    if not is_plain(eqn):
        return False
    # Outside, the iterations' cotangents for `w.astype(bfloat16)` would be summed in bfloat16.
    return loop.derivative is None or not (
        any(x not in loop.varying and avals.is_inexact(x.aval) for x in variables(eqn.invars))
        and any(map(_narrows, every_equation([eqn])))
    )


def _narrows(eqn: core.JaxprEqn) -> bool:
    given, made = (
        [jnp.finfo(x.aval.dtype).nmant for x in variables(atoms) if avals.is_inexact(x.aval)]
        for atoms in (eqn.invars, eqn.outvars)
    )
    is_cast = bool(given and made) and min(made) < max(given)
    return is_cast or eqn.primitive.name == "reduce_precision"
