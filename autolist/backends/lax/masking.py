"""Iterations that run without counting: past a loop's end in its derivative, or under `vmap`.

JAX batches a `while_loop` by selecting between all of its old and new state, which makes a loop
with a list quadratic. So such a loop asks whether any example goes on, and masks by the row.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
from jax.extend.core import JaxprEqn, Var

from autolist.ir.loop import Loop
from autolist.ir.program import Operand, Program, variables
from autolist.runtime.core import avals, updates


def core_of(loop: Loop) -> Program:
    """The body, giving the blocks and starts of a carried array's writes in place of the array."""
    wanted: list[Operand] = []
    for chain, output in zip(_chains(loop), loop.outputs.carry, strict=True):
        wanted += [output] if chain is None else [x for eqn in chain for x in eqn.invars[1:]]
    others = loop.outputs.flat()[len(loop.outputs.carry) :]
    return Program(loop.inputs.flat(), loop.eqns, [*wanted, *others]).pruned()


def masked(
    loop: Loop, args: Sequence[Any], active: jax.typing.ArrayLike, results: Sequence[jax.Array]
) -> list[Any]:
    """The body's results, from those of its core, with the carry left as it is unless `active`."""
    given, values = dict(zip(loop.inputs.flat(), args, strict=True)), iter(results)
    carry = []
    for chain, var in zip(_chains(loop), loop.inputs.carry, strict=True):
        value = avals.select(active, next(values), given[var]) if chain is None else given[var]
        for eqn in chain or ():
            block, *starts = (avals.typed(next(values), avals.of(atom)) for atom in eqn.invars[1:])
            value = updates.applied(updates.Write(value, block, starts, active))
        carry.append(value)
    return [*carry, *values]


def _chains(loop: Loop) -> list[list[JaxprEqn] | None]:
    writers = {
        eqn.outvars[0]: eqn for eqn in loop.eqns if eqn.primitive.name == "dynamic_update_slice"
    }
    ends = zip(loop.inputs.carry, loop.outputs.carry, strict=True)
    return [_writes_between(*pair, writers) for pair in ends]


def _writes_between(start: Var, end: Var, writers: dict[Any, Any]) -> list[Any] | None:
    """The writes that make `end` from `start`, if that is all that happens to it."""
    chain: list[Any] = []
    while end is not start:
        if not variables([end]) or end not in writers:
            return None
        chain.insert(0, writers[end])
        end = chain[0].invars[0]
    return chain
