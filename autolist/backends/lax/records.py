"""What a loop's gradient keeps of each iteration: its records, or its inputs to compute them again.

Records are the operands of whatever is not linear. Either can be far larger than the other: an
input may be a matrix of which an inner loop reads one row, and a record may be the matrix
`a[:, i:]`, for which the only input that varies is `i`.
"""

from __future__ import annotations

from jax.extend.core import JaxprEqn

from autolist.backends.lax import masking, pacing
from autolist.ir import motion, traversal
from autolist.ir.loop import Loop
from autolist.ir.program import Operand, Program, variables
from autolist.passes import cotangents, forwarding, speculation
from autolist.runtime.core import avals

#: Records of fewer elements, or of less than so many times the inputs, are not worth recomputing.
_FEW, _TIMES = 2**14, 32


def may_recompute(loop: Loop) -> bool:
    """Not if that would print an iteration's lines again."""
    return all(
        motion.is_repeatable(eqn) or eqn.params.get("name") == pacing.REPORT for eqn in loop.eqns
    )


def core_of(loop: Loop) -> Program:
    """What would be recomputed. The writes to carried arrays are not a part of it."""
    return forwarding.reads_forwarded(masking.core_of(loop))


def are_less_than_inputs(loop: Loop, core: Program) -> bool:
    eqns = [eqn for eqn in traversal.every_equation(core.eqns) if not traversal.bodies(eqn)]
    records = sum(avals.size(x) for eqn in eqns for x in _recorded(eqn)) * loop.inner_trips
    return not loop.checkpoint and _inputs(loop, core) >= max(records, avals.LARGE)


def dwarf_inputs(loop: Loop) -> bool:
    """Whether an iteration's records are so much larger than its inputs that it is recomputed."""
    kept = loop.varying.intersection(x for eqn in loop.eqns for x in _recorded(eqn))
    records = sum(map(avals.size, kept))
    if records < _FEW or not may_recompute(loop):
        return False
    return records >= _TIMES * _inputs(loop, core_of(loop))


def _inputs(loop: Loop, core: Program) -> int:
    """Of an array from which the core reads small parts, only those count."""
    reads, rest = speculation.split_at_reads(core)
    parts = {var for eqn in reads.eqns for var in eqn.outvars}
    return sum(avals.size(var) for var in rest.inputs if var in loop.varying or var in parts)


def _recorded(eqn: JaxprEqn) -> list[Operand]:
    if eqn.primitive.name in cotangents.LINEAR:
        return []
    return [var for var in variables(eqn.invars) if avals.is_inexact(var.aval)]
