"""The passes, in the order in which they run."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable

import jax
from jax.extend.core import JaxprEqn

from autolist.ir import history, nodes, traversal, verifier
from autolist.ir.loop import Loop, Operands, Results
from autolist.ir.program import Program
from autolist.passes import cells, cotangents, invariants, sinking

VERIFY_VARIABLE = "AUTOLIST_VERIFY"


@dataclasses.dataclass(frozen=True)
class LoopPass:
    name: str
    #: Gives None to leave a loop alone, a new body for it, or a function to trace in its place.
    rewrite: Callable[[Loop], Program | Callable[[Operands], Results] | None]
    #: Whether results depend on it, so that it runs under `optimize=False` too.
    is_required: bool = False

    def apply(self, node: JaxprEqn) -> JaxprEqn | traversal.Expansion:
        loop = nodes.loop_of(node)
        new = self.rewrite(loop) if loop and (loop.optimize or self.is_required) else None
        if new is None:
            return node
        if isinstance(new, Program):
            return nodes.with_body(node, new) if new.eqns != node.params["body"].eqns else node
        return lambda values: jax.tree.leaves(new(nodes.operands_of(node, values)))


PASSES = (
    LoopPass("fuse-reads", lambda loop: cells.read_directly(loop.body)),
    # Before `hoist`, as what leaves a loop needs its guard just as much.
    LoopPass("guard-gradients", cotangents.guard, is_required=True),
    LoopPass("hoist", invariants.hoist),
    LoopPass("sink", sinking.sink),
)
STAGES = history.TRACE, *(step.name for step in PASSES)


def optimised(program: Program) -> Program:
    """The program after every pass. Each goes over the whole nest before the next begins."""
    stages = history.stages_of(program)
    for step in PASSES:
        program = stages[step.name] = traversal.rewritten(program, step.apply)
    if os.environ.get(VERIFY_VARIABLE):
        for name, stage in stages.items():
            try:
                verifier.verify(stage)
            except verifier.InvalidProgram as error:
                error.args = (f"after {name}: {error}",)
                raise
    return program
