"""Keeps every variable in the function's own frame, whichever block assigns it."""

from __future__ import annotations

import gast

from autolist.converters import calls, scopes, templates, tree
from autolist.converters.context import Pass
from autolist.converters.tree import Node


class Hoisting(Pass):
    """A generated lambda with a walrus becomes a `def`, which can declare its target."""

    def run(self, function: Node) -> None:
        self.hoisted: list[Node] = []
        if any(tree.contains(statement, gast.NamedExpr) for statement in function.body):
            super().run(function)

    def visit(self, node: Node) -> Node:
        if not isinstance(node, gast.stmt):
            return super().visit(node)
        outer, self.hoisted = self.hoisted, []
        node = super().visit(node)
        hoisted, self.hoisted = self.hoisted, outer
        return [*hoisted, node]

    def visit_Lambda(self, node: Node) -> Node:
        if not tree.is_generated(node) or not tree.contains(node.body, gast.NamedExpr):
            return self.descend(node)
        name = self.context.fresh("operand")
        body = self.visit_all(self.statements("return X", node, X=node.body))
        [function] = self.statements("def NAME(): BODY", node, NAME=name, BODY=body)
        function.args = node.args
        self.hoisted.append(function)
        return self.expression("NAME", node, NAME=name)


class Declarations(Pass):
    def run(self, function: Node) -> None:
        context, at = self.context, templates.start_of(function)
        self.debugged = any(map(calls.is_breakpoint, tree.walk(*function.body)))
        super().run(function)
        bound = scopes.bound_names([*tree.parameters(function), *function.body], context.class_name)
        lines = templates.declarations(context.globals, context.nonlocals, at)
        for name in sorted(context.variables - bound):
            lines += self.statements("NAME: object", at, NAME=name)
        start = int(tree.is_docstring(function.body[0]))
        function.body[start:start] = lines

    def visit(self, node: Node) -> Node:
        return node if isinstance(node, gast.expr) else super().visit(node)

    def visit_FunctionDef(self, node: Node) -> Node:
        if not tree.is_generated(node):
            return node
        context = self.context
        bound = scopes.bound_names(self.descend(node).body, context.class_name)
        if self.debugged:
            bound |= context.variables  # A debugger shows only the names that its frame has.
        bound -= {parameter.id for parameter in tree.parameters(node)}
        shared = {name for name in bound if name in context.variables or name in context.nonlocals}
        node.body[:0] = templates.declarations(bound & context.globals, shared, node)
        return node
