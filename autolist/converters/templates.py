"""Builds trees from snippets of Python, placed at the user's own lines.

In a snippet, `al` stands for the operators and each keyword argument replaces the name that it
spells: a node or a list of nodes is spliced in, and a string renames.
"""

from __future__ import annotations

import functools
from collections.abc import Collection

import gast

from autolist.converters import tree
from autolist.converters.tree import Node


def constant(value: object, at: Node) -> Node:
    return gast.copy_location(gast.Constant(value, None), at)


def variable(name: str, use: Node, at: Node) -> Node:
    """`use` is `gast.Load`, `gast.Store` or `gast.Param`."""
    return gast.copy_location(gast.Name(name, use(), None, None), at)


def joined(operator: Node, operands: list[Node], at: Node) -> Node:
    """The `and` or the `or` of one or more operands."""
    return gast.copy_location(gast.BoolOp(operator, operands), at) if operands[1:] else operands[0]


def declarations(globals_: Collection[str], nonlocals: Collection[str], at: Node) -> list[Node]:
    """A `global` and a `nonlocal` statement, each only if it has names."""
    kinds = (gast.Global, globals_), (gast.Nonlocal, nonlocals)
    return [gast.copy_location(kind(sorted(names)), at) for kind, names in kinds if names]


def copy_at(node: Node, at: Node) -> Node:
    """A copy of `node`, every part of which is placed at `at`."""
    copy = tree.clone(node)
    for part in tree.walk(copy):
        gast.copy_location(part, at)
    return copy


def start_of(node: Node) -> Node:
    """A place on the first line of `node`, so that a traceback quotes a header, not its body."""
    place = gast.copy_location(gast.Pass(), node)
    if place.end_lineno != place.lineno:
        place.end_lineno, place.end_col_offset = place.lineno, place.col_offset
    return place


def last_name_of(attribute: Node, whole: Node) -> Node:
    """Where Python reports `whole` when its `.attribute` is on a later line of a chain."""
    place = gast.copy_location(gast.Pass(), whole)
    if attribute.end_lineno != attribute.lineno:
        place.lineno = attribute.end_lineno
        place.col_offset = max(0, attribute.end_col_offset - len(attribute.attr.encode()))
    return place


def fill(snippet: str, at: Node, parts: dict[str, Node]) -> list[Node]:
    """The statements of `snippet`, with `parts` in place of their names."""
    return _fill_list(_parse(snippet), at, parts)


@functools.lru_cache(maxsize=256)
def _parse(snippet: str) -> list[Node]:
    return list(gast.parse(snippet).body)


def _fill_list(nodes: list[Node], at: Node, parts: dict[str, Node]) -> list[Node]:
    filled = []
    for node in nodes:
        new = _fill(node, at, parts)
        filled += new if isinstance(new, list) else [new]
    return filled


def _fill(node: Node, at: Node, parts: dict[str, Node]) -> Node:
    if isinstance(node, list):
        return _fill_list(node, at, parts)
    if not isinstance(node, gast.AST) or not (node._fields or node._attributes):
        return node
    name = node.value if isinstance(node, gast.Expr) else node
    if isinstance(name, gast.Name) and not isinstance(parts.get(name.id, ""), str):
        part = parts[name.id]
        if name is node or isinstance(part, list):
            return part
    new = node.__class__(*[_fill(getattr(node, field, None), at, parts) for field in node._fields])
    if isinstance(new, gast.Name):
        new.id = parts.get(new.id, new.id)
    elif isinstance(new, gast.FunctionDef):
        new.name, new.generated = parts.get(new.name, new.name), True
    elif isinstance(new, gast.Lambda):
        new.generated = True
    if new._attributes:
        # Python moves a method call to the line on which its attribute ends.
        place = start_of(at) if isinstance(new, gast.Attribute) else at
        new.lineno, new.col_offset = place.lineno, place.col_offset
        new.end_lineno, new.end_col_offset = place.end_lineno, place.end_col_offset
    return new
