"""The user's own text at a place, for a message that has no variable's name to give."""

from __future__ import annotations

import ast
import functools
import itertools
import linecache
import re
import warnings
from collections.abc import Iterator
from types import CodeType

from autolist.causes import Cause
from autolist.errors import Location

#: Anything longer would bury the reason.
_LONGEST = 60
_NOT_ENTERED = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.expr)


class Quoted(Location):
    """A line, and the expression on it that is meant. It is equal to the line alone."""

    text: str


def with_quote(cause: Cause, where: Location | None) -> Cause:
    """`cause`, with the expression that it is about, unless it names a value already."""
    if not isinstance(where, Quoted) or "(`" in cause.reason or f"`{where.text}`" in cause.reason:
        return cause
    return cause._replace(reason=f"in `{where.text}`, {cause.reason}")


def _quoted(filename: str, line: int, text: str) -> Location:
    if not 0 < len(text) <= _LONGEST:
        return Location(filename, line)
    where = Quoted(filename, line)
    where.text = text
    return where


def _text_at(
    filename: str, first: int | None, last: int | None, start: int | None, end: int | None
) -> str:
    """The text between these lines and columns, if it is all on one line."""
    if first is None or first != last or start is None or end is None:
        return ""
    return linecache.getline(filename, first).encode()[start:end].decode(errors="ignore")


def instruction(code: CodeType, offset: int, line: int) -> Location:
    """The operation that is running. Generated code keeps the columns of the user's."""
    positions = itertools.islice(code.co_positions(), max(offset, 0) // 2, None)
    text = _text_at(code.co_filename, *next(positions, (None, None, None, None)))
    return _quoted(code.co_filename, line, "" if text.isidentifier() else text)


def header(where: Location | None) -> Location | None:
    """The first line of a loop."""
    if where is None:
        return None
    found = re.match(r"\s*((?:for|while) [^#]*):\s*(?:#|$)", linecache.getline(*where))
    return _quoted(*where, found[1] if found else "")


def returned_by(code: CodeType) -> Location:
    """The `return` of a function that has ended. If it has several, its first line."""
    returns = _lone_returns("".join(linecache.getlines(code.co_filename)))
    if (node := returns.get(code.co_firstlineno)) is None:
        return Location(code.co_filename, code.co_firstlineno)
    position = node.lineno, node.end_lineno, node.col_offset, node.end_col_offset
    return _quoted(code.co_filename, node.lineno, _text_at(code.co_filename, *position))


@functools.lru_cache(maxsize=8)
def _lone_returns(text: str) -> dict[int, ast.Return]:
    """By the first line of each function that has just one `return` of a value, that one."""
    try:
        with warnings.catch_warnings(action="ignore"):  # The user saw them at the import.
            tree = ast.parse(text)
    except (SyntaxError, ValueError):  # The file may have been edited since.
        return {}
    found = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            returns = [x for x in _statements(node) if isinstance(x, ast.Return) and x.value]
            if len(returns) == 1:
                found[min([node.lineno, *(x.lineno for x in node.decorator_list)])] = returns[0]
    return found


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, _NOT_ENTERED):
            yield child
            yield from _statements(child)
