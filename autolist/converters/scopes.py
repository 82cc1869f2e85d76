"""Which names a function binds, and which of them its closures capture."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Iterable, Iterator

import gast

from autolist.converters import tree
from autolist.converters.tree import Node

# Callees that are done with a generator when they return.
_CONSUMING_BUILTINS = frozenset(
    {
        "all",
        "any",
        "dict",
        "frozenset",
        "list",
        "max",
        "min",
        "next",
        "set",
        "sorted",
        "sum",
        "tuple",
    }
)
_CONSUMING_METHODS = frozenset({"extend", "fromiter", "fsum", "join", "prod", "update"})


def mangle(name: str, class_name: str | None) -> str:
    """`name` as the compiler spells it inside the class."""
    owner = (class_name or "").lstrip("_")
    private = owner and name.startswith("__") and not name.endswith("__")
    return f"_{owner}{name}" if private else name


def name_bound_by(node: Node) -> str | None:
    """The name that this very node assigns or deletes, if any."""
    name = None
    if isinstance(node, gast.Name):
        name = None if isinstance(node.ctx, gast.Load) else node.id
    elif isinstance(node, gast.alias):
        name = node.asname or node.name.partition(".")[0]
    elif isinstance(node, gast.MatchMapping):
        name = node.rest
    elif isinstance(node, (*tree.SCOPES, gast.MatchAs, gast.MatchStar)):
        name = getattr(node, "name", None)
    return name


def bound_names(nodes: Iterable[Node], class_name: str | None = None) -> set[str]:
    """The names that `nodes` bind in the scope that they are directly in."""
    names, stack = set(), list(nodes)
    while stack:
        node = stack.pop()
        if name := name_bound_by(node):
            names.add(mangle(name, class_name))
        if isinstance(node, gast.comprehension):
            stack += [node.iter, *node.ifs]
        elif isinstance(node, gast.AnnAssign) and not (node.simple or node.value):
            continue  # `(x): int` declares nothing.
        elif not tree.is_generated(node):
            stack += tree.children(node)
    return names


def declared(nodes: Iterable[Node], kind: Node, class_name: str | None) -> set[str]:
    """The names in the `global` or the `nonlocal` statements among `nodes`."""
    statements = [node for node in tree.walk(*nodes) if isinstance(node, kind)]
    return {mangle(name, class_name) for node in statements for name in node.names}


def local_names(function: Node, class_name: str | None) -> set[str]:
    """A function's own variables, parameters included."""
    body = tree.body_of(function)
    names = bound_names([*tree.parameters(function), *body], class_name)
    return names - declared(body, (gast.Global, gast.Nonlocal), class_name)


def free_names(node: Node, class_name: str | None) -> set[str]:
    """At least the names that `node`, and the scopes in it, take from the scope around it."""
    if isinstance(node, gast.Name):
        return {mangle(node.id, class_name)}
    if isinstance(node, gast.Nonlocal):
        return {mangle(name, class_name) for name in node.names}
    names = _free_in(tree.children(node), class_name)
    if isinstance(node, tree.COMPREHENSIONS):
        names -= bound_names([clause.target for clause in node.generators], class_name)
        names |= free_names(node.generators[0].iter, class_name)
    elif tree.is_user_scope(node):
        names |= _captured_by(node, class_name)
    return names


def _free_in(nodes: Iterable[Node], class_name: str | None) -> set[str]:
    return set().union(*[free_names(node, class_name) for node in nodes])


def _captured_by(scope: Node, class_name: str | None) -> set[str]:
    lazy = _free_in(getattr(scope, "type_params", None) or (), class_name)
    if isinstance(scope, gast.ClassDef):
        annotations = [n.annotation for n in gast.walk(scope) if isinstance(n, gast.AnnAssign)]
        return lazy | _free_in([*scope.body, *annotations], scope.name)
    if sys.version_info >= (3, 14):  # Annotations are evaluated when they are first read.
        lazy |= _free_in(tree.annotations_of(scope), class_name)
    return lazy | (_free_in(tree.body_of(scope), class_name) - local_names(scope, class_name))


def captured_names(
    nodes: Iterable[Node],
    class_name: str | None,
    is_builtin: Callable[[str], bool],
    besides: Collection[Node] = (),
) -> set[str]:
    """The names that closures and generators among `nodes` may use after they were made."""
    names: set[str] = set()
    consumed: set[Node] = set()
    for node in tree.walk(*nodes):
        consumed.update(_consumed_by(node, is_builtin))
        if tree.is_user_scope(node):
            names |= set() if node in besides else _captured_by(node, class_name)
        elif isinstance(node, gast.TypeAlias):
            names |= _free_in([node.value, *node.type_params], class_name)
        elif isinstance(node, gast.GeneratorExp) and node not in consumed:
            first, *others = node.generators  # The first iterable is evaluated at once.
            used = _free_in([node.elt, first.target, *first.ifs, *others], class_name)
            names |= used - bound_names([clause.target for clause in node.generators], class_name)
    return names


def only_called(
    function: Node, class_name: str | None, is_builtin: Callable[[str], bool]
) -> set[str]:
    """Its inner functions that nothing else can get hold of, though they may call themselves.

    Such a function only runs while its name is being read, so it keeps that name alive no longer.
    """
    if not any(tree.contains(statement, gast.FunctionDef) for statement in function.body):
        return set()
    everything = [node for statement in function.body for node in gast.walk(statement)]
    callees = {node.func for node in everything if isinstance(node, gast.Call)}
    others = {x.id for x in everything if isinstance(x, gast.Name) and x not in callees}
    found = set()
    for node in tree.walk(*function.body):
        if isinstance(node, gast.FunctionDef) and node.name not in others:
            is_lazy = any(tree.contains(x, gast.Yield, gast.YieldFrom) for x in node.body)
            if not is_lazy and not node.decorator_list:
                found.add(node.name)
    for name in list(found):
        own = [x for x in everything if isinstance(x, gast.FunctionDef) and x.name == name]
        inside = [statement for x in own for statement in x.body]
        if name in captured_names([*function.body, *inside], class_name, is_builtin, own):
            found.remove(name)
    return found


def _consumed_by(node: Node, is_builtin: Callable[[str], bool]) -> Iterator[Node]:
    if isinstance(node, gast.For):
        yield node.iter
    elif isinstance(node, gast.Starred):
        yield node.value
    elif isinstance(node, gast.Call):
        callee = node.func
        if isinstance(callee, gast.Name):
            if callee.id in _CONSUMING_BUILTINS and is_builtin(callee.id):
                yield from node.args[:1]
        elif isinstance(callee, gast.Attribute) and callee.attr in _CONSUMING_METHODS:
            yield from node.args[:1]


def identifiers(function: Node) -> set[str]:
    """Every variable name anywhere in `function`, nested scopes included."""
    names = set()
    for node in gast.walk(function):
        if isinstance(node, gast.Name):
            names.add(node.id)
        elif isinstance(node, (gast.Global, gast.Nonlocal)):
            names.update(node.names)
        elif name := name_bound_by(node):
            names.add(name)
    return names
