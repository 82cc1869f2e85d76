"""Walking and copying trees, without entering the user's nested functions and classes."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import TypeAlias

import gast

#: gast builds its classes at import time, so a type checker cannot see their fields.
Node: TypeAlias = gast.AST

SCOPES = (gast.FunctionDef, gast.AsyncFunctionDef, gast.Lambda, gast.ClassDef)
COMPREHENSIONS = (gast.ListComp, gast.SetComp, gast.DictComp, gast.GeneratorExp)
SEQUENCES = (gast.Tuple, gast.List)
ACCESSES = (gast.Attribute, gast.Subscript)
TRIES = (gast.Try, gast.TryStar)

_LEAF_FIELDS = {"ctx", "op", "ops", "id", "attr", "kind", "type_comment", "annotation"}


@functools.cache
def child_fields(kind: Node) -> tuple[str, ...]:
    """The fields of a node type that can hold code that runs."""
    if kind is gast.Constant:
        return ()
    return tuple(field for field in kind._fields if field not in _LEAF_FIELDS)


def is_generated(node: Node) -> bool:
    """Whether a `def` or lambda came from a template."""
    return hasattr(node, "generated")


def is_user_scope(node: Node) -> bool:
    """Whether `node` is a function, lambda or class that the user wrote."""
    return isinstance(node, SCOPES) and not is_generated(node)


def parameters(function: Node) -> list[Node]:
    """Every parameter of a function or lambda."""
    args = function.args
    every = [*args.posonlyargs, *args.args, args.vararg, *args.kwonlyargs, args.kwarg]
    return [parameter for parameter in every if parameter is not None]


def annotations_of(function: Node) -> list[Node]:
    """The annotations of a function's parameters and result."""
    parts = [parameter.annotation for parameter in parameters(function)]
    return [part for part in (*parts, getattr(function, "returns", None)) if part is not None]


def header(scope: Node) -> list[Node]:
    """The parts of a `def`, lambda or class that the enclosing scope evaluates."""
    parts = list(getattr(scope, "decorator_list", ()))
    if isinstance(scope, gast.ClassDef):
        return [*parts, *scope.bases, *scope.keywords]
    parts += [*scope.args.defaults, *scope.args.kw_defaults, *annotations_of(scope)]
    return [part for part in parts if part is not None]


def body_of(scope: Node) -> list[Node]:
    """The statements of a `def` or class, or a lambda's one expression."""
    return scope.body if isinstance(scope.body, list) else [scope.body]


def children(node: Node) -> list[Node]:
    """The nodes directly below `node`; of a user's nested scope, only its header."""
    if is_user_scope(node):
        return header(node)
    found = []
    for field in child_fields(node.__class__):
        value = getattr(node, field, None)
        if isinstance(value, list):
            found += [item for item in value if isinstance(item, gast.AST)]
        elif isinstance(value, gast.AST):
            found.append(value)
    return found


def walk(*roots: Node) -> Iterator[Node]:
    """`roots` and everything below them, parents first."""
    stack = list(reversed(roots))
    while stack:
        node = stack.pop()
        yield node
        stack += reversed(children(node))


def contains(node: Node, *kinds: Node) -> bool:
    """Whether `node` is, or has below it, a node of one of these types."""
    return any(isinstance(inner, kinds) for inner in walk(node))


def root_of(node: Node) -> Node:
    """The `a` of `a.b[i].c`."""
    while isinstance(node, ACCESSES):
        node = node.value
    return node


def dotted_root(node: Node) -> str | None:
    """The `a` of `a.b.c`. None for any other expression."""
    while isinstance(node, gast.Attribute):
        node = node.value
    return node.id if isinstance(node, gast.Name) else None


def is_name(node: Node, name: str) -> bool:
    return isinstance(node, gast.Name) and node.id == name


def is_docstring(statement: Node) -> bool:
    value = statement.value if isinstance(statement, gast.Expr) else None
    return isinstance(value, gast.Constant) and isinstance(value.value, str)


def clone(node: Node) -> Node:
    """A deep copy of a node or a list of nodes."""
    if isinstance(node, list):
        return [clone(item) for item in node]
    if not isinstance(node, gast.AST):
        return node
    copy = node.__class__()
    copy.__dict__.update({field: clone(value) for field, value in vars(node).items()})
    return copy
