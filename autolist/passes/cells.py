"""Reading `table[i][j]` straight from the table, and not by way of a copy of its row."""

from __future__ import annotations

from typing import Any

from jax.extend import core
from jax.extend.core import JaxprEqn

from autolist.ir.program import Program, variables
from autolist.runtime.core import avals


def read_directly(program: Program) -> Program:
    """The same program, or one in which such rows are read only if something else needs them."""
    #: The reads of whole rows, by their result; and by the squeezed row, with its squeeze.
    blocks: dict[Any, Any] = {}
    rows: dict[Any, tuple[Any, Any]] = {}
    #: Arrays that may have been written since. Reading one now would make XLA copy all of it.
    spent: set[Any] = set()
    eqns = []
    for eqn in program.eqns:
        name, first = eqn.primitive.name, next(iter(variables(eqn.invars[:1])), None)
        if name == "dynamic_slice" and first in rows and _may_join(rows[first][0], eqn, spent):
            eqns += _joined(*rows[first], eqn)
            continue
        if name != "dynamic_slice":
            spent.update(variables(eqn.invars))
        elif first is not None and eqn.params["slice_sizes"] == (1, *first.aval.shape[1:]):
            blocks[eqn.outvars[0]] = eqn
        if name == "squeeze" and first in blocks and eqn.params["dimensions"] == (0,):
            rows[eqn.outvars[0]] = blocks[first], eqn
        eqns.append(eqn)
    if len(eqns) == len(program.eqns):
        return program
    return Program(program.inputs, eqns, program.outputs).pruned()


def _may_join(of_row: JaxprEqn, of_cell: JaxprEqn, spent: set[Any]) -> bool:
    return (
        of_row.invars[0] not in spent
        and avals.is_small_part(of_cell.outvars[0], of_row.invars[0])
        and avals.of(of_row.invars[1]).dtype == avals.of(of_cell.invars[-1]).dtype
        and all(avals.is_local(avals.of(atom)) for atom in (*of_row.invars, *of_cell.invars))
    )


def _joined(of_row: JaxprEqn, squeeze: JaxprEqn, of_cell: JaxprEqn) -> list[Any]:
    sizes = 1, *of_cell.params["slice_sizes"]
    block = core.Var(of_row.outvars[0].aval.update(shape=sizes))
    return [
        of_row.replace(
            invars=[*of_row.invars[:2], *of_cell.invars[1:]],
            outvars=[block],
            params={**of_row.params, "slice_sizes": sizes},
        ),
        squeeze.replace(invars=[block], outvars=of_cell.outvars),
    ]
