"""Ordering a body's reads of a large array before its write, so that XLA need not copy the array.

XLA fuses a read into whatever uses it. If that is not the write, nothing says which comes first,
and the copy that XLA then makes in each iteration leaves the loop quadratic. It does not fuse
across a `cond`, so the read goes in one that is always taken, and the write waits for that.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import core

from autolist.ir import motion
from autolist.ir.loop import Loop
from autolist.ir.program import Program, bind, spliced, variables
from autolist.ir.traversal import every_equation
from autolist.runtime.core import avals

_READS = frozenset(["dynamic_slice", "slice", "gather"])
_CONTROL = frozenset(["while", "scan", "cond"])
#: What `guarded.gated` puts between an array and a branch.
_GATE = frozenset(["select_n", "stop_gradient"])


def ordered(loop: Loop) -> Loop | None:
    """The loop with its reads in order, or None if XLA needs no help."""
    replacements: dict[int, list[Any]] = {}
    for position, write in enumerate(loop.eqns):
        if not (written := _written_by(loop, write)) or (at := _an_int_among(write.invars)) is None:
            continue
        operands, waits = list(write.invars), []
        for eqn in _loose_reads(loop, position, written):
            if id(eqn) in replacements:
                continue
            replacements[id(eqn)], zero = _behind_a_fence(loop, eqn)
            place = core.Var(operands[at].aval)
            waits += spliced(_after, [operands[at], zero], [place])
            operands[at] = place
        if waits:
            replacements[id(write)] = [*waits, write.replace(invars=operands)]
    if not replacements:
        return None
    eqns = [new for eqn in loop.eqns for new in replacements.get(id(eqn), [eqn])]
    return dataclasses.replace(loop, eqns=eqns)


def _is_control(eqn: core.JaxprEqn) -> bool:
    # A staged loop is inside a `custom_jvp_call` if it may be differentiated.
    parts = every_equation([eqn]) if eqn.primitive.name == "custom_jvp_call" else [eqn]
    return any(part.primitive.name in _CONTROL for part in parts)


def _written_by(loop: Loop, eqn: core.JaxprEqn) -> set[Any]:
    """The arrays that this equation may update in place."""
    name = eqn.primitive.name
    if not _is_control(eqn):
        is_write = name == "dynamic_update_slice" or name.startswith("scatter")
        return set(variables(eqn.invars[:1])) if is_write else set()
    results = {(avals.of(var).shape, avals.of(var).dtype) for var in eqn.outvars}
    written = {var for var in variables(eqn.invars) if (var.aval.shape, var.aval.dtype) in results}
    for gate in reversed(loop.eqns):
        if gate.primitive.name in _GATE and gate.outvars[0] in written:
            written.update(variables(gate.invars))
    return written - set(loop.inputs.consts)


def _an_int_among(operands: Sequence[Any]) -> int | None:
    """The position of the smallest int operand, to which zero can be added."""
    ints = [i for i, atom in enumerate(operands) if jnp.issubdtype(atom.aval.dtype, jnp.integer)]
    small = [i for i in ints if avals.size(operands[i]) < avals.LARGE]
    return min(small, key=lambda i: avals.size(operands[i]), default=None)


def _loose_reads(loop: Loop, position: int, written: set[Any]) -> list[Any]:
    """The reads before the write at `position` whose results go elsewhere too."""
    before, (write, *after) = loop.eqns[:position], loop.eqns[position:]
    reads = [
        eqn
        for eqn in before
        if eqn.primitive.name in _READS
        and not written.isdisjoint(variables(eqn.invars[:1]))
        and avals.is_small_part(eqn.outvars[0], eqn.invars[0])
    ]
    if not reads or not all(
        avals.is_local(avals.of(atom))
        for atom in (loop.inputs.counter, *(x for eqn in (*reads, write) for x in eqn.invars))
    ):
        return []
    # What reaches a use through a loop or a branch that the write waits for is in order already.
    awaited = loop.body.feeding(write.invars)
    fences = {id(eqn) for eqn in awaited if _is_control(eqn)}
    rest = [eqn for eqn in (*before, *after) if id(eqn) not in fences]
    elsewhere = Program([], rest, loop.outputs.flat()).pruned().used()
    return [eqn for eqn in reads if eqn.outvars[0] in elsewhere]


def with_draws_pinned(loop: Loop) -> list[core.JaxprEqn]:
    """The body's equations, with each draw made to depend on the counter.

    When JAX differentiates a `scan`, it computes just once whatever does not.
    """
    eqns = []
    for eqn in loop.eqns:
        eqns += _behind_a_fence(loop, eqn)[0] if motion.draws(eqn) else [eqn]
    return eqns


def _behind_a_fence(loop: Loop, eqn: core.JaxprEqn) -> tuple[list[core.JaxprEqn], core.Var]:
    """Equations to put in place of `eqn`, and a zero that is only ready once they have run."""
    inputs, zero = [loop.inputs.counter, *eqn.invars], core.Var(jax.typeof(np.int32(0)))
    return spliced(functools.partial(_fenced, eqn), inputs, [zero, *eqn.outvars]), zero


def _fenced(eqn: core.JaxprEqn, counter: jax.Array, *operands: jax.Array) -> list[Any]:
    """A zero, and the equation's results, from a `cond` that is always taken."""
    always = lax.ne(lax.bitwise_or(counter, counter.dtype.type(1)), counter.dtype.type(0))
    types = list(map(avals.of, eqn.outvars))
    return list(
        lax.cond(
            always,
            lambda: [np.int32(0), *map(avals.typed, bind(eqn, operands), types)],
            lambda: [np.int32(1), *map(avals.blank, types)],
        )
    )


def _after(place: jax.Array, zero: jax.Array) -> list[Any]:
    return [avals.typed(lax.add(place, zero.astype(place.dtype)), jax.typeof(place))]
