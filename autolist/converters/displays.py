"""`[a, b]` -> `al.new([a, b])`, so that the runtime knows which containers a block made."""

from __future__ import annotations

import itertools

import gast

from autolist.converters import tree
from autolist.converters.context import Pass
from autolist.converters.tree import Node


class Displays(Pass):
    def visit_List(self, node: Node) -> Node:
        self.descend(node)
        is_target = not isinstance(getattr(node, "ctx", gast.Load()), gast.Load)
        return node if is_target else self.expression("al.new(X)", node, X=node)

    visit_Dict = visit_Set = visit_List

    def visit_Assign(self, node: Node) -> Node:
        """Python makes the list in `first, *rest = xs` by itself."""
        stars = [x.value for x in tree.walk(*node.targets) if isinstance(x, gast.Starred)]
        names = [x.id for x in stars if isinstance(x, gast.Name) and isinstance(x.ctx, gast.Store)]
        notes = (self.statements("al.new(NAME)", node, NAME=name) for name in names)
        return [self.descend(node), *itertools.chain(*notes)]

    def visit_Call(self, node: Node) -> Node:
        """What is only handed to a library, as in `jnp.array([[1, 2]])`, is left as it is."""
        root = tree.root_of(node.func)
        if not isinstance(root, gast.Name) or root.id not in self.context.surroundings.modules:
            return self.descend(node)
        node.args, node.keywords = list(map(self._bare, node.args)), self.visit_all(node.keywords)
        return node

    def _bare(self, node: Node) -> Node:
        if not isinstance(node, gast.List):
            return self.visit(node)
        node.elts = list(map(self._bare, node.elts))
        return node
