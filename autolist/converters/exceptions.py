"""`try`, `with` and `assert`: tells the runtime what may catch an exception."""

from __future__ import annotations

import builtins

import gast

from autolist.converters import templates, tree
from autolist.converters.context import Context, Pass
from autolist.converters.tree import Node


def _caught(statement: Node) -> list[Node]:
    """The types in a `try`'s handlers, with None for a bare `except`."""
    types: list[Node] = []
    for handler in statement.handlers:
        types += handler.type.elts if isinstance(handler.type, gast.Tuple) else [handler.type]
    return types


def catches_everything(statement: Node, context: Context) -> bool:
    """Whether a handler might catch more than `Exception`."""

    def is_ordinary(node: Node) -> bool:
        if not isinstance(node, gast.Name) or not context.is_builtin(node.id):
            return False
        kind = getattr(builtins, node.id, None)
        return isinstance(kind, type) and issubclass(kind, Exception)

    return not all(map(is_ordinary, _caught(statement)))


class Exceptions(Pass):
    def visit_Try(self, node: Node) -> Node:
        self.descend(node)
        if not node.handlers:
            return node
        at = templates.start_of(node)
        snippet = "with al.catching(lambda: TYPES): BODY"
        node.body = self.statements(snippet, at, TYPES=self._types(node, at), BODY=node.body)
        if catches_everything(node, self.context):
            at = templates.start_of(node.handlers[0])
            [guard] = self.statements("try: pass\nexcept al.Abandon: raise", at)
            node.handlers = guard.handlers + node.handlers
        return node

    visit_TryStar = visit_Try

    def _types(self, node: Node, at: Node) -> Node:
        types = _caught(node)
        # Anything but a name could have effects, and so must not be evaluated early.
        if not all(map(tree.dotted_root, types)):
            visible = self.context.is_builtin("BaseException")
            # If the user has rebound the name, the class is found among the bases of ours.
            return self.expression("BaseException" if visible else "al.Abandon.__mro__[-2]", at)
        types = [templates.copy_at(kind, at) for kind in types]
        return types[0] if len(types) == 1 else self.expression("(TYPES,)", at, TYPES=types)

    def visit_withitem(self, node: Node) -> Node:
        manager = node.context_expr
        node.context_expr = self.expression("al.context(MANAGER)", manager, MANAGER=manager)
        return node

    def visit_Assert(self, node: Node) -> Node:
        arguments = [self.test(node.test), *([self.lazy(node.msg)] if node.msg else [])]
        return self.statements("al.assert_(ARGUMENTS)", node, ARGUMENTS=arguments)
