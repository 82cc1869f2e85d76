"""`f(x)` -> `al.call(f)(x)`, so that the runtime sees each callee before it runs."""

from __future__ import annotations

import gast

from autolist.converters import tree
from autolist.converters.context import Pass
from autolist.converters.tree import Node


def is_breakpoint(node: Node) -> bool:
    """Whether `node` is a call that starts a debugger in its caller's frame."""
    if not isinstance(node, gast.Call):
        return False
    if getattr(node.func, "attr", None) == "set_trace":
        return getattr(node.func.value, "id", None) in ("pdb", "ipdb", "pudb")
    return tree.is_name(node.func, "breakpoint")


class Calls(Pass):
    def visit_Call(self, node: Node) -> Node:
        callee, args = node.func, node.args
        only_star = len(args) == 1 and isinstance(args[0], gast.Starred) and not node.keywords
        if only_star and tree.is_name(callee, "zip"):
            rows = self.visit(args[0].value)
            return self.expression("al.unzip(ZIP, ROWS)", node, ZIP=callee, ROWS=rows)
        self.descend(node)
        if self._stays_native(node):
            return node
        node.func = self.expression("al.call(F)", node, F=node.func)
        return node

    def _stays_native(self, call: Node) -> bool:
        name = getattr(call.func, "id", "")
        is_ours = self.operator_of(call) or self.operator_of(call.func) == "method"
        if is_ours or name in self.context.blocks:
            return True
        # These must be called from the user's own frame.
        if name in ("super", "globals", "breakpoint"):
            return self.context.is_builtin(name)
        return is_breakpoint(call)

    def visit_Starred(self, node: Node) -> Node:
        self.descend(node)
        if isinstance(node.ctx, gast.Load):
            node.value = self.expression("al.star(X)", node, X=node.value)
        return node

    def visit_List(self, node: Node) -> Node:
        for index, element in enumerate(node.elts):
            if isinstance(element, gast.Starred) and isinstance(element.ctx, gast.Load):
                element.value = self.expression(
                    "al.splice(X)", element, X=self.visit(element.value)
                )
            else:
                node.elts[index] = self.visit(element)
        return node

    def visit_FunctionDef(self, node: Node) -> Node:
        self.descend(node)
        # Applying a decorator is a call too, and may have effects.
        node.decorator_list = [self.expression("al.call(F)", d, F=d) for d in node.decorator_list]
        return node

    visit_AsyncFunctionDef = visit_ClassDef = visit_FunctionDef
