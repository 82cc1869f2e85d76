"""Rewriting a body's reads and writes of large arrays so that their gradient is linear."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.extend import core
from jax.extend.core import JaxprEqn

from autolist.ir import primitives
from autolist.ir.loop import Loop, Operands
from autolist.ir.program import Program, bind, read
from autolist.runtime.core import avals


def _touches_little(eqn: JaxprEqn) -> bool:
    """Whether this reads or writes a small part of a large array of floats."""
    name = eqn.primitive.name
    if name not in ("dynamic_slice", "dynamic_update_slice") or isinstance(
        eqn.invars[0], core.Literal
    ):
        return False
    data, block = eqn.invars[0], eqn.outvars[0] if name == "dynamic_slice" else eqn.invars[1]
    # The fence is a loop, which knows nothing of meshes.
    is_local = all(avals.is_local(avals.of(atom)) for atom in eqn.invars)
    return avals.is_inexact(data.aval) and avals.is_small_part(block, data) and is_local


def is_needed(loop: Loop) -> bool:
    return any(map(_touches_little, loop.eqns))


def with_read_arrays_carried(
    loop: Loop, operands: Operands, moving: Sequence[bool]
) -> tuple[Loop, Operands]:
    """Carry the differentiated constants that are only read in parts, to thread those too."""
    partly = {
        eqn.invars[0]
        for eqn in loop.eqns
        if eqn.primitive.name == "dynamic_slice" and _touches_little(eqn)
    }
    others = [eqn for eqn in loop.eqns if eqn.primitive.name != "dynamic_slice"]
    partly -= Program([], others, loop.outputs.flat()).used()
    chosen = [
        var in partly and moves for var, moves in zip(loop.inputs.consts, moving, strict=True)
    ]

    def where(values: Sequence[Any], flag: bool) -> list[Any]:
        return [value for value, is_chosen in zip(values, chosen, strict=True) if is_chosen == flag]

    carried = where(loop.inputs.consts, True)
    inputs = loop.inputs._replace(
        consts=where(loop.inputs.consts, False), carry=[*loop.inputs.carry, *carried]
    )
    loop = loop.rewired(inputs, loop.outputs._replace(carry=[*loop.outputs.carry, *carried]))
    return loop, operands._replace(
        consts=where(operands.consts, False), carry=[*operands.carry, *where(operands.consts, True)]
    )


def threaded(fn: Callable[..., Any], args: Sequence[Any], carried: range) -> list[Any]:
    """`fn(*args)`, with each part of a carried array read and written by our own primitives."""
    closed = jax.make_jaxpr(fn)(*args)
    jaxpr = closed.jaxpr
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*closed.consts, *args], strict=True))
    buffers = {jaxpr.invars[position] for position in carried}
    for eqn in jaxpr.eqns:
        operands = read(values, eqn.invars)
        if not _touches_little(eqn) or eqn.invars[0] not in buffers:
            results = bind(eqn, operands)
        elif eqn.primitive.name == "dynamic_slice":
            values[eqn.invars[0]], *results = primitives.peek.bind(
                *operands, shape=eqn.outvars[0].aval.shape
            )
        else:
            results = primitives.put.bind(*operands, shape=eqn.invars[1].aval.shape)
            buffers.add(eqn.outvars[0])
        values.update(zip(eqn.outvars, results, strict=True))
    return read(values, jaxpr.outvars)
