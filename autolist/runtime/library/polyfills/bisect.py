"""`bisect`. It probes the places that CPython probes, so it agrees on an unsorted list too."""

from __future__ import annotations

import bisect
from collections.abc import Callable, MutableSequence, Sequence
from typing import Protocol

from autolist.runtime.core.rules import Library, Trait
from autolist.runtime.library.overloading import Overloads

overloads = Overloads()


class Ordered(Protocol):
    def __lt__(self, other: Ordered, /) -> bool: ...


Key = Callable[[Ordered], Ordered] | None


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


@overloads.polyfill(bisect.bisect_left)
def bisect_left(
    a: Sequence[Ordered], x: Ordered, lo: int = 0, hi: int | None = None, *, key: Key = None
) -> int:
    return _search(a, x, lo, hi, key, after_equals=False)


@overloads.polyfill(bisect.bisect_right)
def bisect_right(
    a: Sequence[Ordered], x: Ordered, lo: int = 0, hi: int | None = None, *, key: Key = None
) -> int:
    return _search(a, x, lo, hi, key, after_equals=True)


@overloads.polyfill(bisect.insort_left)
def insort_left(
    a: MutableSequence[Ordered], x: Ordered, lo: int = 0, hi: int | None = None, *, key: Key = None
) -> None:
    a.insert(_search(a, x if key is None else key(x), lo, hi, key, after_equals=False), x)


@overloads.polyfill(bisect.insort_right)
def insort_right(
    a: MutableSequence[Ordered], x: Ordered, lo: int = 0, hi: int | None = None, *, key: Key = None
) -> None:
    a.insert(_search(a, x if key is None else key(x), lo, hi, key, after_equals=True), x)


LIBRARY = Library(("bisect", "_bisect"), (Trait.STATELESS,), overloads=overloads)
