"""`and`, `or`, `not`, conditional expressions and comparisons -> operators."""

from __future__ import annotations

import gast

from autolist.converters import chains, templates, tree
from autolist.converters.context import Pass
from autolist.converters.tree import Node

_SYMBOLS = {
    gast.Eq: "==",
    gast.NotEq: "!=",
    gast.Lt: "<",
    gast.LtE: "<=",
    gast.Gt: ">",
    gast.GtE: ">=",
    gast.Is: "is",
    gast.IsNot: "is not",
    gast.In: "in",
    gast.NotIn: "not in",
}


class Logic(Pass):
    _comprehension_depth = 0

    def visit_ListComp(self, node: Node) -> Node:
        self._comprehension_depth += 1
        self.descend(node)
        self._comprehension_depth -= 1
        return node

    visit_SetComp = visit_DictComp = visit_GeneratorExp = visit_ListComp

    def _can_defer(self, operands: list[Node]) -> bool:
        """A deferred walrus needs a `def`, which could not see a comprehension's variables."""
        if not self._comprehension_depth:
            return True
        return not any(tree.contains(operand, gast.NamedExpr) for operand in operands)

    def _decided(self, node: Node) -> Node:
        return self.expression("al.decide(X)", node, X=node)

    def visit_BoolOp(self, node: Node) -> Node:
        is_test = node in self.context.tests
        if is_test and len(node.values) > chains.LONGEST_NESTED:
            node = self.test(chains.grouped(node.op, node.values))
        if is_test:
            self.context.tests.update(node.values)
        first, *others = self.descend(node).values
        if not self._can_defer(others):
            node.values = list(map(self._decided, node.values)) if is_test else node.values
            return node
        if isinstance(node.op, gast.And):
            snippet = "al.both(X, OTHERS)" if is_test else "al.and_(X, OTHERS)"
        else:
            snippet = "al.either(X, OTHERS)" if is_test else "al.or_(X, OTHERS)"
        return self.expression(snippet, node, X=first, OTHERS=list(map(self.lazy, others)))

    def visit_UnaryOp(self, node: Node) -> Node:
        if not isinstance(node.op, gast.Not):
            return self.descend(node)
        return self.expression("al.not_(X)", node, X=self.visit(self.test(node.operand)))

    def visit_IfExp(self, node: Node) -> Node:
        self.test(node.test)
        if node in self.context.tests:
            self.context.tests.update([node.body, node.orelse])
        self.descend(node)
        if not self._can_defer([node.body, node.orelse]):
            node.test = self._decided(node.test)
            return node
        branches = [self.lazy(node.body), self.lazy(node.orelse)]
        return self.expression("al.if_exp(X, BRANCHES)", node, X=node.test, BRANCHES=branches)

    def visit_Compare(self, node: Node) -> Node:
        self.descend(node)
        second, *others = node.comparators
        symbols = [_SYMBOLS[type(op)] for op in node.ops]
        if not self._can_defer(others):
            return node
        arguments = [node.left]
        for symbol, operand in zip(symbols, [second, *map(self.lazy, others)], strict=True):
            arguments += [templates.constant(symbol, node), operand]
        return self.expression("al.compare(ARGUMENTS)", node, ARGUMENTS=arguments)
