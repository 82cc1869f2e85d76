"""`a, b = value` -> `a, b = al.unpack(value, (None, None))`."""

from __future__ import annotations

import gast

from autolist.converters import templates, tree
from autolist.converters.context import Pass
from autolist.converters.tree import Node


def pattern_of(target: Node) -> Node:
    """The shape of a target: None for a plain one, a tuple for a nested one, `...` for a star."""
    if isinstance(target, tree.SEQUENCES):
        elements = [pattern_of(element) for element in target.elts]
        return gast.copy_location(gast.Tuple(elements, gast.Load()), target)
    return templates.constant(... if isinstance(target, gast.Starred) else None, target)


def _matches(target: Node, value: Node) -> bool:
    """Whether assigning `value` to `target` iterates over nothing but tuple displays."""
    if not isinstance(target, tree.SEQUENCES):
        return True
    if not isinstance(value, gast.Tuple) or len(value.elts) != len(target.elts):
        return False
    if any(isinstance(element, gast.Starred) for element in target.elts + value.elts):
        return False
    return all(map(_matches, target.elts, value.elts))


class Unpacking(Pass):
    def visit_Assign(self, node: Node) -> Node:
        if all(_matches(target, node.value) for target in node.targets):
            return node
        if len(node.targets) == 1:
            return self._assign(node.targets[0], node.value, node)
        name = self.context.fresh("value")
        code = self.statements("NAME = VALUE", node, NAME=name, VALUE=node.value)
        for target in node.targets:
            code += self._assign(target, name, node)
        return code + self.statements("del NAME", node, NAME=name)

    def visit_With(self, node: Node) -> Node:
        self.descend(node)
        [item] = node.items
        if isinstance(target := item.optional_vars, tree.SEQUENCES):
            name = self.context.fresh("value")
            item.optional_vars = templates.variable(name, gast.Store, target)
            unpack = self._assign(target, name, target)
            node.body = unpack + self.statements("del NAME", target, NAME=name) + node.body
        return node

    def _assign(self, target: Node, value: Node, at: Node) -> list[Node]:
        if isinstance(target, tree.SEQUENCES):
            value = self.expression("al.unpack(X, SHAPE)", at, X=value, SHAPE=pattern_of(target))
        return self.statements("TARGET = X", at, TARGET=target, X=value)
