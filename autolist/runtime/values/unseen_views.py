"""Views that the user's code takes where it runs unconverted, as a generator does.

for row in rows_of(m):
    row[0] = x    # Refused, and not lost, if `m` is used again.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from types import CodeType, GeneratorType
from typing import TypeVar

import jax

from autolist import facts
from autolist.runtime.core import graph, nodes, provenance, reach, trust
from autolist.runtime.core.symbolic import Symbolic

T = TypeVar("T")
_VIEW_NAMES = frozenset("T mT iter reshape ravel transpose swapaxes flip split squeeze".split())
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
    if type(code) is not CodeType or facts.lookup(code) or not trust.is_user_file(code.co_filename):
        return False
    return reach.takes_items(code) or not _VIEW_NAMES.isdisjoint(reach.names_in(code))
