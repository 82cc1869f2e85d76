"""Working out after a loop the ints that follow from its count, such as the `i` of a `break`.

In a loop of a few scalar operations, each carried value costs 10 to 20% of the time.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import jax.numpy as jnp

from autolist.ir import history, nodes
from autolist.ir.loop import Loop, Operands, Results, all_but
from autolist.ir.program import Program, variables
from autolist.runtime.core import avals

#: These are harmless for any index, even if the loop never ran.
_AFFINE = frozenset(["add", "sub", "mul", "neg", "convert_element_type"])


def sink(loop: Loop) -> Callable[[Operands], Results] | None:
    if not (places := _places(loop)):
        return None
    history.note(loop, "ints that follow from the count are worked out afterwards")
    return functools.partial(_sunk, loop, places)


def _places(loop: Loop) -> list[int]:
    """The positions of the carried ints that the body only sets, and from its counter alone."""
    if loop.is_fixed or not avals.is_local(loop.inputs.counter.aval):
        return []
    used, known = loop.body.used(), {*loop.inputs.consts, loop.inputs.counter}
    for eqn in loop.eqns:
        if eqn.primitive.name in _AFFINE and known.issuperset(variables(eqn.invars)):
            known.update(eqn.outvars)
    return [
        place
        for place, (before, after) in enumerate(zip(loop.inputs.carry, loop.outputs.carry))
        if before not in used
        and known.issuperset(variables([after]))
        and jnp.issubdtype(before.aval.dtype, jnp.integer)
        and not before.aval.shape
        and avals.is_local(before.aval)
    ]


def _sunk(loop: Loop, places: list[int], operands: Operands) -> Results:
    """The loop's results, without carrying the values at `places`."""
    fewer = operands._replace(carry=all_but(places, operands.carry))
    results = nodes.bind_loop(loop.without_carry(places), fewer)
    ends = [loop.outputs.carry[place] for place in places]
    last = Program([*loop.inputs.consts, loop.inputs.counter], loop.body.feeding(ends), ends)
    carry, ran = list(results.carry), results.trips.astype(bool)
    for place, value in zip(places, last(*operands.consts, avals.plus(results.trips, -1))):
        first = avals.typed(operands.carry[place], loop.inputs.carry[place].aval)
        carry.insert(place, avals.select(ran, value, first))
    return results._replace(carry=carry)
