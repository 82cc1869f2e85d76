"""What the passes share while they convert one function, and the base class of a pass."""

from __future__ import annotations

import collections
import dataclasses
from typing import NamedTuple

import gast

from autolist.converters import scopes, templates, tree
from autolist.converters.tree import Node


@dataclasses.dataclass(frozen=True)
class Surroundings:
    """What a function's own tree does not say."""

    #: The innermost class around the function, which decides how private names are spelled.
    class_name: str | None = None
    #: Closure and global names that are defined, and so hide a builtin.
    defined: frozenset[str] = frozenset()
    #: Those of them that hold a module.
    modules: frozenset[str] = frozenset()
    #: Whether a debugger or a coverage tool is following the lines that run.
    watched: bool = False


class Block(NamedTuple):
    """The user's statements that a generated `def` stands for."""

    owner: Node
    statements: list[Node]

    @property
    def is_loop_body(self) -> bool:
        return isinstance(self.owner, gast.For | gast.While) and self.statements is self.owner.body


class Context:
    """The names of one function, and notes that one pass leaves for another."""

    def __init__(self, function: Node, surroundings: Surroundings, operators: str = "") -> None:
        """`operators` is the name for `al`, if the function already uses one, as in `al.pause`."""
        self.surroundings = surroundings
        self.class_name = owner = surroundings.class_name
        self.variables = frozenset(scopes.local_names(function, owner))
        self.globals = scopes.declared(function.body, gast.Global, owner)
        self.nonlocals = scopes.declared(function.body, gast.Nonlocal, owner)
        named = {scopes.mangle(name, owner) for name in scopes.identifiers(function)}
        #: The globals and closure variables that it may read.
        self.outer = (named & surroundings.defined) - self.variables
        captured = self.captured_in(function.body)
        captured -= self.variables & scopes.only_called(function, owner, self.is_builtin)
        self.captured, self.captured_outer = self.variables & captured, self.outer & captured
        #: Reads of variables that may be unbound.
        self.unbound: set[Node] = set()
        #: Expressions of which only the truth is used.
        self.tests: set[Node] = set()
        #: By the name of the generated `def`.
        self.blocks: dict[str, Block] = {}

        self._taken = scopes.identifiers(function)
        self._counts = collections.Counter[str]()
        self.operators = operators or self.fresh("al")

    def fresh(self, stem: str) -> str:
        """A name that neither the user nor another pass uses."""
        while True:
            self._counts[stem] += 1
            name = stem if self._counts[stem] == 1 else f"{stem}_{self._counts[stem]}"
            if name not in self._taken:
                return name

    def is_builtin(self, name: str) -> bool:
        """Whether `name`, if Python has such a builtin, still means it."""
        return name not in self.variables and name not in self.surroundings.defined

    def captured_in(self, nodes: list[Node]) -> set[str]:
        return scopes.captured_names(nodes, self.class_name, self.is_builtin)


class Pass:
    """Rewrites a function's body, with one `visit_<type>` method for each node type it changes.

    A method returns the node's replacement, which for a statement may be a list. The user's nested
    scopes are not entered, apart from their decorators and defaults, and neither are patterns.
    """

    def __init__(self, context: Context) -> None:
        self.context = context

    def run(self, function: Node) -> None:
        function.body = self.visit_all(function.body)

    def visit(self, node: Node) -> Node:
        return getattr(self, "visit_" + node.__class__.__name__, self.descend)(node)

    def visit_all(self, nodes: list[Node]) -> list[Node]:
        visited = []
        for node in nodes:
            new = self.visit(node) if isinstance(node, gast.AST) else node
            visited += new if isinstance(new, list) else [new]
        if nodes and not visited:
            return self.statements("pass", templates.start_of(nodes[0]))
        return visited

    def descend(self, node: Node) -> Node:
        """Rewrite what is below `node`."""
        fields = tree.child_fields(node.__class__)
        if not fields or isinstance(node, gast.pattern):
            return node
        if tree.is_user_scope(node):
            fields = ("decorator_list",)
            if not isinstance(node, gast.ClassDef):
                node.args.defaults = self.visit_all(node.args.defaults)
                node.args.kw_defaults = self.visit_all(node.args.kw_defaults)
        for field in fields:
            value = getattr(node, field, None)
            if isinstance(value, list):
                setattr(node, field, self.visit_all(value))
            elif isinstance(value, gast.AST):
                setattr(node, field, self.visit(value))
        return node

    def visit_TypeAlias(self, node: Node) -> Node:
        return node

    def statements(self, snippet: str, at: Node, **parts: Node) -> list[Node]:
        return templates.fill(snippet, at, {"al": self.context.operators, **parts})

    def expression(self, snippet: str, at: Node, **parts: Node) -> Node:
        return self.statements(snippet, at, **parts)[0].value

    def lazy(self, value: Node) -> Node:
        return self.expression("lambda: VALUE", value, VALUE=value)

    def test(self, node: Node) -> Node:
        """Note that only the truth of `node` is used."""
        self.context.tests.add(node)
        return node

    def operator_of(self, node: Node) -> str | None:
        """`'item'` if `node` is a call of `al.item`, and so on."""
        callee = node.func if isinstance(node, gast.Call) else None
        if isinstance(callee, gast.Attribute) and self.is_operators(callee.value):
            return str(callee.attr)
        return None

    def is_operators(self, node: Node) -> bool:
        return tree.is_name(node, self.context.operators)
