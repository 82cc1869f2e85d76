"""Computing once what is the same in every iteration."""

from __future__ import annotations

from autolist.backends.lax import guarded
from autolist.ir import motion
from autolist.ir.loop import Loop, Operands
from autolist.ir.program import Program, every_equation
from autolist.runtime.core import avals

#: These fuse into whatever uses them, and storing their result would only cost memory.
_FREE = frozenset(
    [
        "broadcast_in_dim",
        "iota",
        "convert_element_type",
        "reshape",
        "squeeze",
        "stop_gradient",
        "optimization_barrier",
        "pvary",
    ]
)


def hoisted(loop: Loop, operands: Operands) -> tuple[Loop, Operands] | None:
    # A loop that may not run at all must not start one that may not end.
    stuck = [
        eqn
        for eqn in loop.eqns
        if not motion.may_leave(loop, eqn)
        or (
            not loop.is_fixed
            and any(inner.primitive.name == "while" for inner in every_equation([eqn]))
        )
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
    made = {var for eqn in early for var in eqn.outvars}
    rest = loop.rewired(loop.inputs, loop.outputs, without=early)
    used = rest.body.used()
    results = [var for eqn in early for var in eqn.outvars if var in used and var in made]
    program = Program(loop.inputs.consts, early, results)
    if loop.is_fixed:
        values = program(*operands.consts)
    else:
        runs = True if operands.go is None else operands.go
        values = guarded.always(
            runs if operands.trips is None else runs & (operands.trips.astype(bool)),
            program,
            operands.consts,
        )
    values = [avals.typed(value, var.aval) for value, var in zip(values, results, strict=True)]
    inputs = loop.inputs._replace(consts=[*loop.inputs.consts, *results])
    return rest.rewired(inputs, rest.outputs), operands._replace(consts=[*operands.consts, *values])
