"""List comprehensions, and generator expressions that are consumed in place -> `al.each`."""

from __future__ import annotations

import gast

from autolist.converters import scopes, templates, tree
from autolist.converters.context import Pass
from autolist.converters.tree import Node
from autolist.converters.unpacking import pattern_of


def _names(target: Node) -> list[str] | None:
    """The names in a target, in order; None if it has anything else."""
    if isinstance(target, gast.Starred):
        return [target.value.id] if isinstance(target.value, gast.Name) else None
    if not isinstance(target, tree.SEQUENCES):
        return [target.id] if isinstance(target, gast.Name) else None
    names: list[str] = []
    for element in target.elts:
        if (inner := _names(element)) is None:
            return None
        names += inner
    return names


class Comprehensions(Pass):
    def visit_Call(self, node: Node) -> Node:
        if self.operator_of(node) in (None, "for_"):
            node.args = [
                self._each(arg) if isinstance(arg, gast.GeneratorExp) and self._fits(arg) else arg
                for arg in node.args
            ]
        return self.descend(node)

    def visit_ListComp(self, node: Node) -> Node:
        if self._fits(node):
            node = self.expression("al.list_(EACH)", node, EACH=self._each(node))
        return self.descend(node)

    def visit_comprehension(self, node: Node) -> Node:
        self.descend(node)
        node.iter = self.expression("al.iterate(X)", node.iter, X=node.iter)
        node.ifs = [self.expression("al.decide(X)", test, X=self.test(test)) for test in node.ifs]
        return node

    def _fits(self, node: Node) -> bool:
        """Whether it means the same with a fresh set of variables for each item."""
        if tree.contains(node, gast.NamedExpr):
            return False
        later: set[str] = set()
        for clause in reversed(node.generators):
            if (names := _names(clause.target)) is None:
                return False
            if any(later & self._uses(test) for test in clause.ifs):
                return False
            later.update(names)
            if clause is not node.generators[0] and later & self._uses(clause.iter):
                return False
        first, *others = node.generators
        return not later & self.context.captured_in([node.elt, *first.ifs, *others])

    def _uses(self, node: Node) -> set[str]:
        return scopes.free_names(node, self.context.class_name)

    def _each(self, node: Node) -> Node:
        result = node.elt
        for clause in reversed(node.generators):
            options = {}
            if clause.ifs:
                both = gast.copy_location(gast.BoolOp(gast.And(), clause.ifs), clause.ifs[0])
                test = self.test(both if len(clause.ifs) > 1 else clause.ifs[0])
                options["when"] = self._function(clause.target, test)
            if not isinstance(clause.target, gast.Name):
                options["unpack"] = pattern_of(clause.target)
            if result is not node.elt:
                options["nested"] = templates.constant(True, node)
            element = self._function(clause.target, result)
            result = self.expression("al.each(X, F)", node, X=clause.iter, F=element)
            result.keywords = [
                gast.copy_location(gast.keyword(*option), node) for option in options.items()
            ]
        return result

    def _function(self, target: Node, value: Node) -> Node:
        names = _names(target) or []
        # Of a repeated name, as in `for _, _, x in rows`, the last one counts.
        names = [self.context.fresh("_") if n in names[i + 1 :] else n for i, n in enumerate(names)]
        function = self.lazy(value)
        function.args.args = [
            gast.copy_location(gast.Name(name, gast.Param(), None, None), target) for name in names
        ]
        return function
