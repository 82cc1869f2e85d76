"""Reads of a variable that may be unbound -> `al.bound(lambda: x)`.

In a block such a read would raise `NameError`, not `UnboundLocalError`, and after a staged branch
only the runtime knows whether the variable was assigned.
"""

from __future__ import annotations

import gast

from autolist.converters import tree
from autolist.converters.context import Pass
from autolist.converters.flow import Flow, Summary
from autolist.converters.tree import Node
from autolist.facts import Exit


def find_unbound(function: Node, flow: Flow) -> set[Node]:
    """The reads in `function` that definite assignment cannot vouch for."""
    found: set[Node] = set()

    def after(summary: Summary, bound: int) -> int:
        return (bound | summary.exits.get(Exit.NEXT, 0)) & ~summary.deletes

    def step(node: Node, bound: int) -> int:
        walked = flow.step(node)
        found.update(name for name in walked.reads if flow.bit(name.id) & flow.own & ~bound)
        return after(walked.summary, bound)

    def block(statements: list[Node], bound: int) -> int:
        for statement in statements:
            visit(statement, bound)
            bound = after(flow.statement(statement), bound)
        return bound

    def visit(node: Node, bound: int) -> None:
        if isinstance(node, (gast.If, gast.While)):
            if isinstance(node, gast.While):
                bound &= ~flow.iteration(node).deletes
            bound = step(node.test, bound)
            block(node.body, bound)
            block(node.orelse, bound)
        elif isinstance(node, gast.For):
            bound = step(node.iter, bound) & ~flow.iteration(node).deletes
            block(node.body, step(node.target, bound))
            block(node.orelse, bound)
        elif isinstance(node, gast.With):
            block(node.body, step(node.items[0], bound))
        elif isinstance(node, gast.Match):
            bound = step(node.subject, bound)
            for case in node.cases:
                block(case.body, step(case.guard, step(case.pattern, bound)))
        elif isinstance(node, tree.TRIES):
            block(node.orelse, block(node.body, bound))
            for handler in node.handlers:
                caught = step(handler.type, bound & ~flow.block(node.body).deletes)
                block(handler.body, step(handler.name, caught))
            block(node.finalbody, bound & ~flow.statement(node).deletes)
        else:
            step(node, bound)

    block(function.body, flow.mask(parameter.id for parameter in tree.parameters(function)))
    # A continuation is passed variables that may have no value. Its reads are marked beforehand.
    marked = [node for node in tree.walk(*function.body) if hasattr(node, "is_unbound")]
    return found.difference(marked).union(node for node in marked if node.is_unbound)


class Unbound(Pass):
    def visit_Name(self, node: Node) -> Node:
        if node in self.context.unbound and isinstance(node.ctx, gast.Load):
            return self._checked(node)
        return node

    def visit_Delete(self, node: Node) -> Node:
        statements = []
        for target in node.targets:
            if isinstance(target, gast.Name) and target in self.context.unbound:
                statements += self.statements("CHECK", node, CHECK=self._checked(target))
            statements += self.statements("del TARGET", node, TARGET=self.visit(target))
        return statements

    def _checked(self, name: Node) -> Node:
        return self.expression("al.bound(lambda: NAME)", name, NAME=name.id)
