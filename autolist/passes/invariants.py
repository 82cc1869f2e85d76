"""Computing once what is the same in every iteration."""

from __future__ import annotations

from collections.abc import Callable

from jax.extend.core import JaxprEqn

from autolist.ir import history, motion, nodes
from autolist.ir.loop import Loop, Operands, Results
from autolist.ir.program import Program
from autolist.ir.traversal import every_equation
from autolist.passes import speculation
from autolist.runtime.core import avals

#: These fuse into whatever uses them, and storing their result would only cost memory.
_FREE = frozenset(
    """broadcast_in_dim iota convert_element_type reshape squeeze stop_gradient optimization_barrier
    pvary""".split()
)


def hoist(
    loop: Loop, run: Callable[[Loop, Operands], Results] = nodes.bind_loop
) -> Callable[[Operands], Results] | None:
    """A function that does the invariant work, and leaves the rest of the loop to `run`."""
    # A loop that may not run at all must not start one that may not end.
    stuck = [
        eqn
        for eqn in loop.eqns
        if not motion.may_leave(loop, eqn)
        or (not loop.is_fixed and any(map(_may_not_end, every_equation([eqn]))))
    ]
    varying = loop.varying.union(*(eqn.outvars for eqn in stuck))
    moving = set(map(id, [*stuck, *loop.body.fed_by(varying)]))
    work = [
        var
        for eqn in loop.eqns
        if id(eqn) not in moving and eqn.primitive.name not in _FREE
        for var in eqn.outvars
        if avals.size(var) > 1
    ]
    if not work:
        return None
    early = loop.body.feeding(work)
    rest = loop.rewired(loop.inputs, loop.outputs, without=early)
    used = rest.body.used()
    results = [var for eqn in early for var in eqn.outvars if var in used]
    program = Program(loop.inputs.consts, early, results)
    consts = [var for var in (*loop.inputs.consts, *results) if var in used]
    rest = rest.rewired(loop.inputs._replace(consts=consts), rest.outputs)
    history.note(loop, "work that is the same in every iteration is done once")

    def hoisted(operands: Operands) -> Results:
        runs = True if operands.go is None else operands.go
        if operands.trips is not None:
            runs &= operands.trips.astype(bool)
        values = avals.retyped(speculation.always(runs, program, operands.consts), results)
        known = dict(zip([*loop.inputs.consts, *results], [*operands.consts, *values]))
        return run(rest, operands._replace(consts=[known[var] for var in consts]))

    return hoisted


def _may_not_end(eqn: JaxprEqn) -> bool:
    loop = nodes.loop_of(eqn)
    return eqn.primitive.name == "while" if loop is None else not loop.is_fixed
