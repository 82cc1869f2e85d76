"""`bisect`. It probes the places that CPython probes, so it agrees on an unsorted list too."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Callable, MutableSequence, Sequence
from typing import Protocol

from autolist.runtime.core import context
from autolist.runtime.core.rules import Library, Trait
from autolist.runtime.library.overloading import Overloads, meets_stand_ins

overloads = Overloads()


class Ordered(Protocol):
    def __lt__(self, other: Ordered, /) -> bool: ...


Key = Callable[[Ordered], Ordered] | None


def is_order_traced(items: object = None, *more: object, **options: object) -> bool:
    """Whether it takes a polyfill to compare `items`, and the first of `more`, with one another.

    In `(3, "fit", array)` the array does not matter, unless another tuple begins in the same way.
    """
    if type(items) is list and not options and not context.is_staging():
        entries = [*items, *more[:1]]
        heads = {_known_head(entry) for entry in entries if type(entry) is tuple}
        if len(heads) == len(entries) and len(set(map(len, heads))) == 1 and () not in heads:
            return meets_stand_ins(*more[1:])
    return meets_stand_ins(items, *more, **options)


def _known_head(entry: tuple[object, ...]) -> tuple[object, ...]:
    return tuple(itertools.takewhile(lambda part: type(part) in (int, float, str), entry))


def _search(
    a: Sequence[Ordered], x: Ordered, lo: int, hi: int | None, key: Key, after_equals: bool
) -> int:
    if lo < 0:
        raise ValueError("lo must be non-negative")
    stop = len(a) if hi is None or hi == -1 else hi
    while lo < stop:
        middle = (lo + stop) // 2
        probe = a[middle] if key is None else key(a[middle])
        goes_after = not x < probe if after_equals else probe < x
        lo, stop = (middle + 1, stop) if goes_after else (lo, middle)
    return lo


@overloads.polyfill(bisect.bisect_left, when=is_order_traced)
def bisect_left(
    a: Sequence[Ordered], x: Ordered, lo: int = 0, hi: int | None = None, *, key: Key = None
) -> int:
    return _search(a, x, lo, hi, key, after_equals=False)


@overloads.polyfill(bisect.bisect_right, when=is_order_traced)
def bisect_right(
    a: Sequence[Ordered], x: Ordered, lo: int = 0, hi: int | None = None, *, key: Key = None
) -> int:
    return _search(a, x, lo, hi, key, after_equals=True)


@overloads.polyfill(bisect.insort_left, when=is_order_traced)
def insort_left(
    a: MutableSequence[Ordered], x: Ordered, lo: int = 0, hi: int | None = None, *, key: Key = None
) -> None:
    a.insert(_search(a, x if key is None else key(x), lo, hi, key, after_equals=False), x)


@overloads.polyfill(bisect.insort_right, when=is_order_traced)
def insort_right(
    a: MutableSequence[Ordered], x: Ordered, lo: int = 0, hi: int | None = None, *, key: Key = None
) -> None:
    a.insert(_search(a, x if key is None else key(x), lo, hi, key, after_equals=True), x)


LIBRARY = Library(("bisect", "_bisect"), (Trait.STATELESS,), overloads=overloads)
