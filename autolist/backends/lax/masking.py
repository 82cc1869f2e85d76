"""Iterations that run without counting: past a loop's end in its derivative, or under `vmap`.

JAX batches a `while_loop` by selecting between all of its old and new state, which makes a loop
with a list quadratic. So such a loop asks whether any example goes on, and masks by the row.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.extend.core import Var

from autolist.ir.loop import Loop
from autolist.ir.program import Program, variables
from autolist.runtime.core import avals, updates


def masked(
    loop: Loop,
    args: Sequence[Any],
    active: jax.typing.ArrayLike,
    run: Callable[[Program], list[Any]],
) -> list[Any]:
    """The body's results, with the carry left as it is unless `active`.

    `run` evaluates a part of the body on `args`.
    """
    given = dict(zip(loop.inputs.flat(), args, strict=True))
    writers = {
        eqn.outvars[0]: eqn for eqn in loop.eqns if eqn.primitive.name == "dynamic_update_slice"
    }
    ends = list(zip(loop.inputs.carry, loop.outputs.carry, strict=True))
    chains = [_writes_between(*pair, writers) for pair in ends]
    wanted: list[Any] = []
    for chain, output in zip(chains, loop.outputs.carry, strict=True):
        wanted += [output] if chain is None else [x for eqn in chain for x in eqn.invars[1:]]
    others = loop.outputs.flat()[len(chains) :]
    values = iter(run(Program(loop.inputs.flat(), loop.eqns, [*wanted, *others]).pruned()))
    carry = []
    for chain, var in zip(chains, loop.inputs.carry, strict=True):
        value = avals.select(active, next(values), given[var]) if chain is None else given[var]
        for eqn in chain or ():
            block, *starts = (avals.typed(next(values), atom.aval) for atom in eqn.invars[1:])
            value = updates.applied(updates.Write(value, block, starts, active))
        carry.append(value)
    return [*carry, *values]


def _writes_between(start: Var, end: Var, writers: dict[Any, Any]) -> list[Any] | None:
    """The writes that make `end` from `start`, if that is all that happens to it."""
    chain: list[Any] = []
    while end is not start:
        if not variables([end]) or end not in writers:
            return None
        chain.insert(0, writers[end])
        end = chain[0].invars[0]
    return chain
