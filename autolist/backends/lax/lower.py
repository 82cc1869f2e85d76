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
from autolist.backends.target import Target
from autolist.ir import nodes, traversal
from autolist.ir.loop import Loop, Operands, Results
from autolist.ir.program import Program, as_traced, bind
from autolist.passes import cells, invariants
from autolist.runtime.core import avals


def run(target: Target | None, program: Program, *args: Array) -> list[Array]:
    """`program(*args)`, in the current trace, with the rewrites that pay on this target."""
    return program.interpret(functools.partial(_evaluate, target), args)


def _evaluate(target: Target | None, eqn: JaxprEqn, args: Sequence[Array]) -> Sequence[Array]:
    if not nodes.is_node(eqn):
        return bind(eqn, args)
    with as_traced(eqn):
        emit = functools.partial(_emit, target)
        body = traversal.rewritten(eqn.params["body"], lambda node: functools.partial(emit, node))
        return emit(nodes.with_body(eqn, body), args)


def _emit(target: Target | None, node: JaxprEqn, args: Sequence[Array]) -> list[Array]:
    """The results of a node that has no node in its body."""
    if (loop := nodes.loop_of(node)) is None:
        fallbacks = {k: at for k, at in enumerate(node.params["fallbacks"]) if at is not None}
        return guarded.under_cond(args[0], node.params["body"], args[1:], fallbacks)
    results = _emit_loop(target, loop, nodes.operands_of(node, args))
    return avals.retyped(jax.tree.leaves(results), node.outvars)


def _emit_loop(target: Target | None, loop: Loop, operands: Operands) -> Results:
    run = functools.partial(strategy.run, target)
    if loop.optimize and loop.has_inner_loop:
        # An inner loop that was unrolled or vectorised has left plain arithmetic in this body.
        loop = loop.with_body(cells.read_directly(loop.body))
        if (hoisted := invariants.hoist(loop, run)) is not None:
            return hoisted(operands)
    return run(loop, operands)
