"""Comprehensions, and generator expressions that are read in the function -> `al.each`."""

from __future__ import annotations

import gast

from autolist.converters import scopes, templates, tree
from autolist.converters.context import Pass
from autolist.converters.tree import Node
from autolist.converters.unpacking import pattern_of

_BUILDERS = {
    gast.ListComp: "al.list_(EACH)",
    gast.SetComp: "al.set_(EACH)",
    gast.DictComp: "al.dict_(EACH)",
}


def _element(node: Node) -> Node:
    if not isinstance(node, gast.DictComp):
        return node.elt
    return gast.copy_location(gast.Tuple([node.key, node.value], gast.Load()), node)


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
    #: How many of the comprehensions around this code stay Python's own.
    _native_depth = 0

    def run(self, function: Node) -> None:
        if any(tree.contains(statement, *tree.COMPREHENSIONS) for statement in function.body):
            self.in_use = set(self.context.variables).union(*map(self._uses, function.body))
            super().run(function)

    def visit_Call(self, node: Node) -> Node:
        if self.operator_of(node) in (None, "for_"):
            node.args = [
                self._each(arg) if isinstance(arg, gast.GeneratorExp) and self._fits(arg) else arg
                for arg in node.args
            ]
        return self.descend(node)

    def visit_Assign(self, node: Node) -> Node:
        """`squares = (x * x for x in xs)`, as one stage of a pipeline."""
        is_named = all(isinstance(target, gast.Name) for target in node.targets)
        if is_named and isinstance(node.value, gast.GeneratorExp) and self._fits(node.value):
            node.value = self._each(node.value)
        return self.descend(node)

    def visit_List(self, node: Node) -> Node:
        for element in node.elts:
            inner = element.value if isinstance(element, gast.Starred) else None
            if isinstance(inner, gast.GeneratorExp) and self._fits(inner):
                element.value = self._each(inner)
        return self.descend(node)

    def visit_ListComp(self, node: Node) -> Node:
        if not self._fits(node):
            return self._unrolled(node)
        return self.descend(self.expression(_BUILDERS[type(node)], node, EACH=self._each(node)))

    visit_SetComp = visit_DictComp = visit_ListComp

    def _unrolled(self, node: Node) -> Node:
        # Python 3.12 and 3.13 inline these, and then mix up their variables with closure
        # variables of the same name, which is what a block makes of all the user's.
        first = node.generators[0]
        inside = [first.target, *first.ifs, *[c for c in tree.children(node) if c is not first]]
        names = scopes.bound_names(clause.target for clause in node.generators)
        for name in sorted(names & self.in_use):
            self._rename(inside, name, self.context.fresh(name))
        self.in_use |= names
        return self.expression("al.unrolled(X)", node, X=self._native(node))

    def _rename(self, nodes: list[Node], old: str, new: str) -> None:
        owner = self.context.class_name
        for node in tree.walk(*nodes):
            if isinstance(node, gast.Name) and scopes.mangle(node.id, owner) == old:
                node.id = new
            elif tree.is_user_scope(node) and old not in scopes.local_names(node, owner):
                self._rename([node.body], old, new)

    def visit_GeneratorExp(self, node: Node) -> Node:
        self.in_use |= scopes.bound_names(clause.target for clause in node.generators)
        return self._native(node)

    def _native(self, node: Node) -> Node:
        self._native_depth += 1
        self.descend(node)
        self._native_depth -= 1
        return node

    def visit_comprehension(self, node: Node) -> Node:
        self.descend(node)
        node.iter = self.expression("al.iterate(X)", node.iter, X=node.iter)
        node.ifs = [self.expression("al.decide(X)", test, X=self.test(test)) for test in node.ifs]
        return node

    def _fits(self, node: Node) -> bool:
        """Whether it means the same with a fresh set of variables for each item."""
        # A walrus needs a `def`, which could not see the variables of a comprehension around it.
        if self._native_depth and tree.contains(node, gast.NamedExpr):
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
        return not later & self.context.captured_in([_element(node), *first.ifs, *others])

    def _uses(self, node: Node) -> set[str]:
        return scopes.free_names(node, self.context.class_name)

    def _each(self, node: Node) -> Node:
        result = innermost = _element(node)
        for clause in reversed(node.generators):
            options = {}
            if clause.ifs:
                test = self.test(templates.joined(gast.And(), clause.ifs, clause.ifs[0]))
                options["when"] = self._function(clause.target, test)
            if not isinstance(clause.target, gast.Name):
                options["unpack"] = pattern_of(clause.target)
            if result is not innermost:
                options["nested"] = templates.constant(True, node)
            element = self._function(clause.target, result)
            # Inside a comprehension that stays Python's own, variables may have been renamed.
            if clause is node.generators[0] and not self._native_depth:
                element.comprehension = node.lineno, node.col_offset
            result = self.expression("al.each(X, F)", node, X=clause.iter, F=element)
            result.keywords = [
                gast.copy_location(gast.keyword(*option), node) for option in options.items()
            ]
        return result

    def _function(self, target: Node, value: Node) -> Node:
        names = _names(target) or []
        self.in_use.update(names)
        # Of a repeated name, as in `for _, _, x in rows`, the last one counts.
        names = [self.context.fresh("_") if n in names[i + 1 :] else n for i, n in enumerate(names)]
        function = self.lazy(value)
        function.args.args = [templates.variable(name, gast.Param, target) for name in names]
        return function
