"""Matches what became of each loop with the function's source."""

from __future__ import annotations

import ast
import contextlib
import linecache
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from autolist.errors import Location
from autolist.explanation import Row
from autolist.runtime.looping import report
from autolist.runtime.looping.nesting import SHORT

Decisions = dict[Any, report.Decision]
Looping = ast.For | ast.While | ast.ListComp | ast.GeneratorExp | ast.SetComp | ast.DictComp


def is_array(value: object) -> bool:
    return isinstance(value, jax.Array) or type(value) is np.ndarray and value.dtype.kind in "biufc"


class Outline:
    """The loops and lists that a function's source shows."""

    def __init__(self, tree: ast.AST, filename: str, arguments: dict[str, Any]) -> None:
        self.filename = filename
        nodes = list(ast.walk(tree))
        self.loops = [n for n in nodes if isinstance(n, Looping)]
        self.lists = [found for node in nodes for found in _lists_made(node)]
        assigned = {n.id for n in nodes if isinstance(n, ast.Name) and type(n.ctx) is ast.Store}
        self.arguments = {name: x for name, x in arguments.items() if name not in assigned}

    def rows(self, decisions: Decisions, otherwise: str, complete: bool = True) -> tuple[Row, ...]:
        """In the order of the source, then helpers. A call that failed has only what it decided."""
        left = {where: decision for where, decision in decisions.items() if where is not None}
        own: list[Row] = []
        kept: dict[str, list[str]] = {}
        for loop in sorted(self.loops, key=lambda loop: (loop.lineno, loop.col_offset)):
            lines = range(loop.lineno, _last_line(loop) + 1)
            places = (Location(self.filename, line) for line in lines)
            if (where := next((place for place in places if place in left), None)) is not None:
                own.append(_row(where, _header(loop), decision := left.pop(where)))
                if isinstance(staged := decision.outcome, report.Staged):
                    whole = [(name, "carried state") for name, _ in staged.state]
                    for name, how in (*staged.lists, *whole):
                        kept.setdefault(name, []).append(f"{how} (line {where.line})")
            elif complete:
                where = Location(self.filename, loop.lineno)
                own.append(Row(where, _header(loop), otherwise, why=self._why_not(loop)))
        for name, node in self.lists:
            where, code = Location(self.filename, node.lineno), f"{name} = {ast.unparse(node)}"
            if name in kept:
                own.append(Row(where, code, "staged list", why=f"kept as {'; '.join(kept[name])}"))
            elif complete:
                own.append(Row(where, code, "list", why="no staged loop here changes it"))
        helpers = [_row(where, linecache.getline(*where).strip(), left[where]) for where in left]
        return (
            *sorted(own, key=lambda row: row.where),
            *sorted(helpers, key=lambda row: row.where),
        )

    def _why_not(self, loop: Looping) -> str:
        """A loop that the runtime never considered for staging leaves no record."""
        if jax.config.jax_disable_jit:  # type: ignore[attr-defined]
            return "`jax.disable_jit` is on"
        if isinstance(loop, ast.While):
            return "it touches no JAX value, or has no iteration here"
        over = self._value(loop.iter if isinstance(loop, ast.For) else loop.generators[0].iter)
        is_regular = isinstance(over, range) or is_array(over) and over.ndim
        if (is_regular or isinstance(over, list | tuple)) and len(over) <= SHORT:
            return f"it is short ({len(over)} iteration{'s' * (len(over) != 1)})"
        if is_regular:
            return "it touches no JAX value, or is not reached"
        if isinstance(over, dict | set | str):
            return f"it runs over a {type(over).__name__}"
        return (
            f"it has at most {SHORT} iterations, runs over a plain container or iterator, "
            "touches no JAX value, or is not reached"
        )

    def _value(self, node: object) -> Any:
        """What an expression of literals and arguments stands for, or else None."""
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return self.arguments.get(name)
            case ast.Tuple(parts) | ast.List(parts) if ast.Starred not in map(type, parts):
                return tuple(parts)
            case ast.Call(ast.Name("range"), parts):
                with contextlib.suppress(TypeError, ValueError):
                    return range(*map(self._value, parts))
            case ast.Call(ast.Name("enumerate" | "reversed"), [inner]):
                return self._value(inner)
            case ast.Call(ast.Attribute(inner, "items" | "keys" | "values"), []):
                return self._value(inner)
        return None


def _lists_made(node: object) -> Iterator[tuple[str, Any]]:
    """The names that an assignment gives to new lists."""
    match node:
        case ast.Assign([target], value) | ast.AnnAssign(target, _, value):
            pairs = [(target, value)]
        case _:
            return
    if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
        pairs = list(zip(target.elts, value.elts))
    for target, value in pairs:
        match target, value:
            case ast.Name(name), (
                ast.List() | ast.BinOp(ast.List()) | ast.Call(ast.Name("list" | "deque"))
            ):
                yield name, value


def _last_line(loop: Looping) -> int:
    header = getattr(loop, "iter", None) or getattr(loop, "test", loop)
    return header.end_lineno or loop.lineno


def _header(loop: Looping) -> str:
    return ast.unparse(loop).split("\n")[0]


def _row(where: Location, code: str, decision: report.Decision) -> Row:
    how = decision.outcome
    why = decision.reason.replace(f"{where.filename}:", "line ")
    if isinstance(how, str):
        return Row(where, code, how, why=why)
    state = tuple(f"{name}: {kind}" for name, kind in (*how.state, *how.lists))
    return Row(where, code, how.form, state, how.rewrites, why, how.backend)
