"""f-strings and `%` formatting -> operators, so that a staged `print` can show values."""

from __future__ import annotations

import gast

from autolist.converters import templates
from autolist.converters.context import Pass
from autolist.converters.tree import Node


class Strings(Pass):
    def visit_JoinedStr(self, node: Node) -> Node:
        parts = self.descend(node).values
        if all(isinstance(part, gast.Constant) for part in parts):
            return templates.constant("".join(part.value for part in parts), node)
        return self.expression("al.join(PARTS)", node, PARTS=parts)

    def visit_FormattedValue(self, node: Node) -> Node:
        self.descend(node)
        arguments = [node.value]
        if node.conversion != -1 or node.format_spec:
            conversion = "" if node.conversion == -1 else chr(node.conversion)
            arguments.append(templates.constant(conversion, node))
        if node.format_spec:
            arguments.append(node.format_spec)
        return self.expression("al.field(ARGUMENTS)", node, ARGUMENTS=arguments)

    def visit_Interpolation(self, node: Node) -> Node:
        """A field of a template string, whose format must stay an f-string to be printed."""
        node.value = self.visit(node.value)
        for part in node.format_spec.values if node.format_spec else ():
            if isinstance(part, gast.FormattedValue):
                self.visit_Interpolation(part)
        return node

    def visit_BinOp(self, node: Node) -> Node:
        is_text = isinstance(node.left, gast.Constant) and isinstance(node.left.value, str)
        self.descend(node)
        if is_text and isinstance(node.op, gast.Mod):
            return self.expression("al.percent(TEXT, X)", node, TEXT=node.left, X=node.right)
        return node
