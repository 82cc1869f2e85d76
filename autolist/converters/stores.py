"""Changes in place: item and attribute stores, augmented assignment and `append`."""

from __future__ import annotations

import gast

from autolist.converters import scopes, templates, tree
from autolist.converters.context import Pass
from autolist.converters.tree import Node

_SYMBOLS = {
    gast.Add: "+",
    gast.Sub: "-",
    gast.Mult: "*",
    gast.MatMult: "@",
    gast.Div: "/",
    gast.FloorDiv: "//",
    gast.Mod: "%",
    gast.Pow: "**",
    gast.LShift: "<<",
    gast.RShift: ">>",
    gast.BitOr: "|",
    gast.BitXor: "^",
    gast.BitAnd: "&",
}


class Stores(Pass):
    def visit_Attribute(self, node: Node) -> Node:
        self.descend(node)
        return node if isinstance(node.ctx, gast.Load) else self._recorded(node)

    visit_Subscript = visit_Attribute

    def _recorded(self, path: Node) -> Node:
        """`a.b[i]` -> `al.at(lambda: a).b[i]`. The runtime can rebind `a` through the lambda."""
        if isinstance(path, tree.ACCESSES):
            path.value = self._recorded(path.value)
            return path
        if isinstance(path, gast.Name):
            return self.expression("al.at(lambda: NAME)", path, NAME=path.id)
        return self.expression("al.on(VALUE)", path, VALUE=path)

    def visit_AugAssign(self, node: Node) -> Node:
        self.descend(node)
        target = node.target
        if not isinstance(target, gast.Name):
            return node
        target.ctx = gast.Load()  # The same node, so that it is still known if it may be unbound.
        symbol = templates.constant(_SYMBOLS[type(node.op)], node)
        snippet = "NAME = al.inplace(OLD, SYMBOL, X)"
        return self.statements(
            snippet, node, NAME=target.id, OLD=target, SYMBOL=symbol, X=node.value
        )

    def visit_Expr(self, node: Node) -> Node:
        self.descend(node)
        if not _is_append(node.value):
            return node
        owner, [value] = node.value.func.value, node.value.args
        if not isinstance(tree.root_of(owner), gast.Name):
            return node
        name = owner.id if isinstance(owner, gast.Name) else None
        if name in self.context.variables and name not in self.context.captured:
            snippet = "NAME = al.dynamic_list_append(LIST, X)"
            return self.statements(snippet, node, NAME=name, LIST=owner, X=value)
        snippet = "al.dynamic_list_append(LIST, X)"
        return self.statements(snippet, node, LIST=self._recorded(owner), X=value)


def _is_append(call: Node) -> bool:
    if not isinstance(call, gast.Call) or getattr(call.func, "attr", None) != "append":
        return False
    if call.keywords or len(call.args) != 1 or isinstance(call.args[0], gast.Starred):
        return False
    # `xs.append(xs := ...)` appends to the old list, and must leave the new one in `xs`.
    root = tree.root_of(call.func)
    return not (isinstance(root, gast.Name) and root.id in scopes.bound_names(call.args))
