"""`[a, b]` -> `al.new([a, b])`, so that the runtime knows which containers a block made."""

from __future__ import annotations

import itertools

import gast

from autolist.converters import tree
from autolist.converters.context import Pass
from autolist.converters.tree import Node


def _are_plain(keys: list[Node]) -> bool:
    """Whether they are all constants, or one is a `**mapping`, which only Python can unpack."""
    return None in keys or all(isinstance(key, gast.Constant) for key in keys)


class Displays(Pass):
    def visit_List(self, node: Node) -> Node:
        self.descend(node)
        is_target = not isinstance(getattr(node, "ctx", gast.Load()), gast.Load)
        return node if is_target else self.expression("al.new(X)", node, X=node)

    def visit_Set(self, node: Node) -> Node:
        if _are_plain(node.elts):
            return self.visit_List(node)
        return self.expression("al.set_((X,))", node, X=self.visit_all(node.elts))

    def visit_Dict(self, node: Node) -> Node:
        """Python would ask for the hash of a key that is traced."""
        if _are_plain(node.keys):
            return self.visit_List(node)
        pairs = [
            self.expression("KEY, X", key, KEY=self.visit(key), X=self.visit(value))
            for key, value in zip(node.keys, node.values, strict=True)
        ]
        return self.expression("al.dict_((X,))", node, X=pairs)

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
