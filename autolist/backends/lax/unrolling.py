"""Deciding which loops gain by running several iterations in one step."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from autolist.backends.lax import emit, ordering
from autolist.backends.lax.emit import Stretch
from autolist.ir import history
from autolist.ir.loop import Loop
from autolist.ir.program import variables
from autolist.ir.traversal import every_equation
from autolist.runtime.core import avals

_SHORT = 16
_MOST_UNROLLED_EQUATIONS = 2000
_MOST_CHAINED_CLAMPS = 8


def suits_whole(loop: Loop) -> bool:
    assert loop.length is not None
    # Unrolled, XLA recomputes a chain of arrays for each row that is stacked from it.
    is_stacked_chain = loop.outputs.emitted and any(
        avals.size(var) > 1 for var in loop.inputs.carry
    )
    return (
        loop.length <= _SHORT
        and suits_in_part(loop, loop.length)
        and not (is_stacked_chain or _moves_within(loop, ["dynamic_slice"]))
        and _conditional_clamps(loop) * loop.length <= _MOST_CHAINED_CLAMPS
        and ordering.ordered(loop) is None
    )


def suits_in_part(loop: Loop, factor: int) -> bool:
    names = [eqn.primitive.name for eqn in every_equation(loop.eqns)]
    is_innermost = not (loop.has_inner_loop or "scan" in names or "while" in names)
    is_small = len(names) * factor <= _MOST_UNROLLED_EQUATIONS
    return is_innermost and is_small and not _moves_within(loop, ["gather", "scatter"])


def _conditional_clamps(loop: Loop) -> int:
    """At most how many steps like `x = where(c, max(x, 0), x)` the state goes through.

    JAX 0.10 fails to compile ten of them in a row, with "Unknown MLIR failure".
    """
    fed = every_equation(loop.body.fed_by(set(loop.inputs.carry)))
    names = Counter(eqn.primitive.name for eqn in fed)
    return min(names["select_n"], names["max"] + names["abs"] + names["clamp"])


def _moves_within(loop: Loop, operations: Sequence[str]) -> bool:
    """Whether one of `operations` works on carried arrays, at places that the data decides.

    Unrolled, XLA fuses a chain of those into one expression, whose size doubles with each link.
    """
    arrays = {var for var in loop.inputs.carry if avals.size(var) > 1}
    moving = loop.body.reached_from({*loop.inputs.carry, *loop.inputs.rows})
    return any(
        any(inner.primitive.name in operations for inner in every_equation([eqn]))
        and any(
            var in moving and not avals.is_inexact(var.aval) for var in variables(eqn.invars[1:])
        )
        for eqn in loop.body.fed_by(arrays)
    )


def partly(factor: int, loop: Loop, stretch: Stretch) -> tuple[list[Any], list[Any]]:
    history.note(loop, f"{factor} iterations run in each step")
    return emit.scan(loop, stretch, factor)
