"""Views that the user's code takes where it runs unconverted, as a generator does.

for row in rows_of(m):
    row[0] = x    # Refused, and not lost, if `m` is used again.
"""

from __future__ import annotations

import ast
import functools
import inspect
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from types import CodeType, GeneratorType
from typing import TypeVar

import jax

from autolist import facts
from autolist.runtime.core import graph, nodes, provenance, rules, trust
from autolist.runtime.core.context import here
from autolist.runtime.core.symbolic import Symbolic

T = TypeVar("T")
_MOST_SEARCHED = 200


def note(result: T, code: Iterable[object], given: object) -> T:
    """Note that the arrays in `result` may be views that `code` took of those in `given`."""
    if result is not None and any(map(_may_take_views, code)) and (arrays := _arrays_in(result)):
        bases = _arrays_in(given)
        for array in (x for x in arrays if not any(x is base for base in bases)):
            for base in bases:
                if base.dtype == array.dtype and base.size >= array.size:
                    provenance.view(array, base)
    return result


def yielded(items: Iterable[T]) -> Iterable[T]:
    """The same items, each noted as a view of a generator's arguments if it may be one."""
    if type(items) is not GeneratorType or not _may_take_views(items) or items.gi_frame is None:
        return items
    arguments = _arrays_in(list(items.gi_frame.f_locals.values()))
    return _noted(items, arguments) if arguments else items


def _noted(items: Iterable[T], arguments: Sequence[jax.Array]) -> Iterator[T]:
    for item in items:
        yield note(item, [items], arguments)


def _arrays_in(value: object) -> list[jax.Array]:
    parts = graph.reachable([value], lambda x: () if isinstance(x, Symbolic) else nodes.children(x))
    return [x for x, _ in zip(parts, range(_MOST_SEARCHED)) if isinstance(x, jax.Array) and x.ndim]


def _may_take_views(fn: object) -> bool:
    code = fn.gi_code if type(fn) is GeneratorType else getattr(fn, "__code__", None)
    if here.session is None:
        return False
    if type(code) is not CodeType or facts.lookup(code) or not trust.is_user_file(code.co_filename):
        return False
    return _hands_out_views(code)


@functools.lru_cache(maxsize=1024)
def _hands_out_views(code: CodeType) -> bool:
    """Whether the source returns, yields or stores in an attribute what looks like a view."""
    try:
        every = list(ast.walk(ast.parse(textwrap.dedent(inspect.getsource(code)))))
    except (OSError, SyntaxError):
        return False
    names = {name for node in every if type(node) is ast.For for name in _names_in(node.target)}
    assignments = [node for node in every if type(node) is ast.Assign]
    for node in assignments:
        if _is_view(node.value, names):
            names |= _names_in(*node.targets)
    values = [node.value for node in every if isinstance(node, ast.Return | ast.Yield)]
    values += [x.value for x in assignments if ast.Attribute in map(type, x.targets)]
    return ast.YieldFrom in map(type, every) or any(_is_view(value, names) for value in values)


def _names_in(*targets: ast.expr) -> set[str]:
    parts = (part for target in targets for part in ast.walk(target))
    return {x.id for x in parts if type(x) is ast.Name and type(x.ctx) is ast.Store}


def _is_view(node: ast.expr | None, names: set[str]) -> bool:
    if isinstance(node, ast.Tuple | ast.List):
        return any(_is_view(element, names) for element in node.elts)
    if isinstance(node, ast.Subscript):
        return getattr(node.value, "attr", None) != "shape"
    last = node.func if isinstance(node, ast.Call) else node
    name = getattr(last, "attr", None) or getattr(last, "id", None)
    return name in rules.current().view_names or isinstance(node, ast.Name) and name in names
