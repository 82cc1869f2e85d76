"""`x[i]` -> `al.item(x, i)` and `x.a` -> `al.attr(x, 'a')`."""

from __future__ import annotations

import gast

from autolist.converters import calls, scopes, templates, tree
from autolist.converters.context import Pass
from autolist.converters.tree import Node


def _summands(node: Node | None) -> set[str]:
    if isinstance(node, gast.BinOp):
        return _summands(node.left) | _summands(node.right)
    return {node.id} if isinstance(node, gast.Name) else set()


class Reads(Pass):
    def run(self, function: Node) -> None:
        # Comprehensions may reuse a module's name for a variable of their own.
        names = [node for node in tree.walk(*function.body) if isinstance(node, gast.Name)]
        rebound = set(map(scopes.name_bound_by, names))
        self.modules = self.context.surroundings.modules - self.context.variables - rebound
        super().run(function)

    def _is_generated_path(self, node: Node) -> bool:
        root = tree.root_of(node)
        return self.is_operators(root) or self.operator_of(root) in ("at", "on")

    def visit_Call(self, node: Node) -> Node:
        if not isinstance(callee := node.func, gast.Attribute):
            node.func = self.visit(callee)
        elif not calls.is_breakpoint(node):
            if not self.operator_of(node):
                gast.copy_location(node, templates.last_name_of(callee, node))
            node.func = self._read(callee, "al.method(X, NAME)")
        node.args, node.keywords = self.visit_all(node.args), self.visit_all(node.keywords)
        return node

    def visit_Attribute(self, node: Node) -> Node:
        return self._read(node, "al.attr(X, NAME)")

    def _read(self, node: Node, snippet: str) -> Node:
        native = self._is_generated_path(node) or tree.dotted_root(node) in self.modules
        self.descend(node)
        if native:
            return node
        at = templates.last_name_of(node, node)
        return self.expression(snippet, at, X=node.value, NAME=templates.constant(node.attr, at))

    def visit_Slice(self, node: Node) -> Node:
        """Mark the `i` of `x[i:i + 4]`, so that the width is plain even if `i` is an array."""
        self.descend(node)
        shared = _summands(node.lower) & _summands(node.upper)
        node.lower, node.upper = self._marked(node.lower, shared), self._marked(node.upper, shared)
        return node

    def _marked(self, node: Node, names: set[str]) -> Node:
        if isinstance(node, gast.BinOp):
            node.left, node.right = self._marked(node.left, names), self._marked(node.right, names)
        elif isinstance(node, gast.Name) and node.id in names:
            return self.expression("al.whole(X)", node, X=node)
        return node

    def visit_Subscript(self, node: Node) -> Node:
        if self._is_generated_path(node):
            return self.descend(node)
        # Joining `x[i][j]` evaluates `j` before `x[i]`.
        can_join = not tree.contains(node.slice, gast.Call, gast.NamedExpr)
        can_join = can_join and isinstance(node.value, gast.Subscript)
        self.descend(node)
        index = node.slice
        parts = index.elts if isinstance(index, gast.Tuple) else [index]
        if any(isinstance(part, gast.Slice) for part in parts):
            index = self.expression("al.index[INDEX]", node, INDEX=index)
        before = node.value.args if can_join else [node.value]
        return self.expression("al.item(BEFORE, INDEX)", node, BEFORE=before, INDEX=index)
