"""Spells out what depends on the frame or class that code is in, before code moves to blocks."""

from __future__ import annotations

import sys

import gast

from autolist.converters import scopes, templates, tree
from autolist.converters.context import Pass
from autolist.converters.tree import Node


class Normalize(Pass):
    """Mangles private names, completes `super()`, and drops what never runs."""

    def run(self, function: Node) -> None:
        for parameter in tree.parameters(function):
            parameter.annotation = None
            self.visit(parameter)
        function.decorator_list, function.returns, function.type_params = [], None, []
        self.positional = function.args.posonlyargs + function.args.args
        super().run(function)

    def visit_Name(self, node: Node) -> Node:
        node.id = scopes.mangle(node.id, self.context.class_name)
        return node

    def visit_Attribute(self, node: Node) -> Node:
        node.attr = scopes.mangle(node.attr, self.context.class_name)
        return self.descend(node)

    def visit_Call(self, node: Node) -> Node:
        bare = tree.is_name(node.func, "super") and not node.args and not node.keywords
        if bare and self.context.is_builtin("super"):
            return self.expression("super(__class__, SELF)", node, SELF=self.positional[0].id)
        return self.descend(node)

    def visit_AnnAssign(self, node: Node) -> Node:
        # A `nonlocal` name cannot be annotated.
        target = self.visit(node.target)
        if node.value is not None:
            return self.statements("TARGET = X", node, TARGET=target, X=self.visit(node.value))
        if isinstance(target, gast.Name):
            return []
        return self.statements("OWNER", node, OWNER=target.value)

    def visit_Assert(self, node: Node) -> Node:
        return [] if sys.flags.optimize else self.descend(node)

    def visit_Global(self, node: Node) -> Node:
        return []  # Declared again, at the top of the function and of each block.

    visit_Nonlocal = visit_Global

    def visit_With(self, node: Node) -> Node:
        # One manager a statement: an outer one may swallow what an inner one raises.
        if len(node.items) > 1:
            inner = gast.With(node.items[1:], node.body, None)
            gast.copy_location(inner, templates.start_of(node.items[1].context_expr))
            node.items, node.body = node.items[:1], [inner]
        return self.descend(node)
