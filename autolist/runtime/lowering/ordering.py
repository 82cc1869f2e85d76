"""Ordering a body's reads of a large array before its write, so that XLA need not copy the array.

XLA fuses a read into whatever uses it. If that is not the write, nothing says which comes first,
and the copy that XLA then makes in each iteration leaves the loop quadratic. It does not fuse
across a `cond`, so the read goes in one that is always taken, and the write waits for that.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.extend import core

from autolist.runtime.core import avals
from autolist.runtime.lowering.guarded import is_small_part
from autolist.runtime.lowering.loop import Loop
from autolist.runtime.lowering.program import Program, bind, variables

_READS = frozenset(["dynamic_slice", "slice", "gather"])


def ordered(loop: Loop) -> Loop | None:
    """The loop with its reads in order, or None if XLA needs no help."""
    replacements: dict[int, list[Any]] = {}
    for position, write in enumerate(loop.eqns):
        if (at := _place_among_operands(write)) is None:
            continue
        operands, waits = list(write.invars), []
        for eqn in _loose_reads(loop, position):
            if id(eqn) in replacements:
                continue
            zero, place = core.Var(jax.typeof(np.int32(0))), core.Var(operands[at].aval)
            replacements[id(eqn)] = _spliced(
                functools.partial(_fenced, eqn),
                [loop.inputs.counter, *eqn.invars],
                [zero, *eqn.outvars],
            )
            waits += _spliced(_after, [operands[at], zero], [place])
            operands[at] = place
        if waits:
            replacements[id(write)] = [*waits, write.replace(invars=operands)]
    if not replacements:
        return None
    eqns = [new for eqn in loop.eqns for new in replacements.get(id(eqn), [eqn])]
    return dataclasses.replace(loop, eqns=eqns)


def _place_among_operands(eqn: Any) -> int | None:
    """Which operand says where, if this is a write."""
    name = eqn.primitive.name
    if name == "dynamic_update_slice":
        return 2 if len(eqn.invars) > 2 else None
    return 1 if name.startswith("scatter") else None


def _loose_reads(loop: Loop, position: int) -> list[Any]:
    """The reads before the write at `position` whose results go elsewhere too."""
    before, (write, *after) = loop.eqns[:position], loop.eqns[position:]
    data = write.invars[0]
    reads = [
        eqn
        for eqn in before
        if eqn.primitive.name in _READS
        and eqn.invars[0] is data
        and is_small_part(eqn.outvars[0], data)
    ]
    if not reads or not all(
        avals.is_local(atom.aval)
        for atom in (loop.inputs.counter, *(x for eqn in (*reads, write) for x in eqn.invars))
    ):
        return []
    # What reaches a use through a loop or a branch that the write waits for is in order already.
    awaited = loop.body.feeding(write.invars)
    fences = {id(eqn) for eqn in awaited if eqn.primitive.name in ("while", "scan", "cond")}
    rest = [eqn for eqn in (*before, *after) if id(eqn) not in fences]
    elsewhere = Program([], rest, loop.outputs.flat()).pruned().used()
    return [eqn for eqn in reads if eqn.outvars[0] in elsewhere]


def _fenced(read: Any, counter: Any, *operands: Any) -> list[Any]:
    """A zero, and the read's result."""
    always = lax.ne(lax.bitwise_or(counter, counter.dtype.type(1)), counter.dtype.type(0))
    return list(
        lax.cond(
            always,
            lambda: [np.int32(0), avals.typed(bind(read, operands)[0], read.outvars[0].aval)],
            lambda: [np.int32(1), avals.blank(read.outvars[0].aval)],
        )
    )


def _after(place: Any, zero: Any) -> list[Any]:
    return [avals.typed(lax.add(place, zero.astype(place.dtype)), jax.typeof(place))]


def _spliced(fn: Callable[..., Any], inputs: Sequence[Any], outputs: Sequence[Any]) -> list[Any]:
    """Equations that compute `outputs` as `fn(*inputs)`."""
    with jax.enable_x64(True):  # Or 64-bit inputs would be narrowed.
        jaxpr = jax.make_jaxpr(fn)(*map(avals.described, inputs)).jaxpr
    names = dict(zip([*jaxpr.invars, *jaxpr.outvars], [*inputs, *outputs], strict=True))

    def renamed(atoms: Sequence[Any]) -> list[Any]:
        return [names.get(atom, atom) if variables([atom]) else atom for atom in atoms]

    return [
        eqn.replace(invars=renamed(eqn.invars), outvars=renamed(eqn.outvars)) for eqn in jaxpr.eqns
    ]
