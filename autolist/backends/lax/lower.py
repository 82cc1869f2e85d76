"""Replacing the nodes of a nest by `lax`, inner before outer.

How a loop is best run depends on what XLA will find in its body, so that is lowered first.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

import jax
from jax import Array
from jax.extend.core import JaxprEqn

from autolist.backends.lax import guarded, strategy
from autolist.ir import nodes, traversal
from autolist.ir.loop import Loop, Operands, Results
from autolist.ir.program import Program, as_traced, bind
from autolist.passes import cells, invariants
from autolist.runtime.core import avals


def run(program: Program, args: Sequence[Array]) -> list[Array]:
    """`program(*args)`, in the current trace."""
    return program.interpret(_evaluate, args)


def _evaluate(eqn: JaxprEqn, args: Sequence[Array]) -> Sequence[Array]:
    if not nodes.is_node(eqn):
        return bind(eqn, args)
    with as_traced(eqn):
        body = traversal.rewritten(eqn.params["body"], lambda node: functools.partial(_emit, node))
        return _emit(nodes.with_body(eqn, body), args)


def _emit(node: JaxprEqn, args: Sequence[Array]) -> list[Array]:
    """The results of a node that has no node in its body."""
    if (loop := nodes.loop_of(node)) is None:
        fallbacks = {k: at for k, at in enumerate(node.params["fallbacks"]) if at is not None}
        return guarded.under_cond(args[0], node.params["body"], args[1:], fallbacks)
    results = _emit_loop(loop, nodes.operands_of(node, args))
    return avals.retyped(jax.tree.leaves(results), node.outvars)


def _emit_loop(loop: Loop, operands: Operands) -> Results:
    if loop.optimize and loop.has_inner_loop:
        # An inner loop that was unrolled or vectorised has left plain arithmetic in this body.
        loop = loop.with_body(cells.read_directly(loop.body))
        if (hoisted := invariants.hoist(loop, strategy.run)) is not None:
            return hoisted(operands)
    return strategy.run(loop, operands)
