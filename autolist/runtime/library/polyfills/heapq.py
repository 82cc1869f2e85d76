"""`heapq`. The user can see the list, so every element ends up where CPython puts it."""

from __future__ import annotations

import heapq
from collections.abc import Iterable

from autolist.runtime.core.rules import Library, Trait
from autolist.runtime.library.overloading import Overloads
from autolist.runtime.library.polyfills.bisect import Key, Ordered, is_order_traced

overloads = Overloads()


def _is_staged_heap(*args: object, **options: object) -> bool:
    """For anything but a list, the original has the error."""
    return bool(args) and isinstance(args[0], list) and is_order_traced(*args, **options)


def _rise(heap: list[Ordered], item: Ordered, hole: int, top: int) -> None:
    """Put `item` into the hole, which first moves up past all that is greater, as far as `top`."""
    while hole > top and item < heap[(hole - 1) // 2]:
        heap[hole] = heap[(hole - 1) // 2]
        hole = (hole - 1) // 2
    heap[hole] = item


def _sink(heap: list[Ordered], item: Ordered, top: int) -> None:
    """Put `item` in place of the element at `top`, whose children head heaps.

    The hole goes all the way down, and then back up. That decides the order of equal elements.
    """
    hole = top
    while 2 * hole + 1 < len(heap):
        child = 2 * hole + 1
        if child + 1 < len(heap) and not heap[child] < heap[child + 1]:
            child += 1
        heap[hole] = heap[child]
        hole = child
    _rise(heap, item, hole, top)


@overloads.polyfill(heapq.heappush, when=_is_staged_heap)
def heappush(heap: list[Ordered], item: Ordered, /) -> None:
    heap.append(item)
    _rise(heap, item, len(heap) - 1, 0)


@overloads.polyfill(heapq.heappop, when=_is_staged_heap)
def heappop(heap: list[Ordered], /) -> Ordered:
    if not heap:
        raise IndexError("index out of range")
    least = heap[0]
    last = heap.pop()
    if heap:
        _sink(heap, last, 0)
    return least


@overloads.polyfill(heapq.heapreplace, when=_is_staged_heap)
def heapreplace(heap: list[Ordered], item: Ordered, /) -> Ordered:
    if not heap:
        raise IndexError("index out of range")
    least = heap[0]
    _sink(heap, item, 0)
    return least


@overloads.polyfill(heapq.heappushpop, when=_is_staged_heap)
def heappushpop(heap: list[Ordered], item: Ordered, /) -> Ordered:
    return heapreplace(heap, item) if heap and heap[0] < item else item


@overloads.polyfill(heapq.heapify, when=_is_staged_heap)
def heapify(heap: list[Ordered], /) -> None:
    for top in reversed(range(len(heap) // 2)):
        _sink(heap, heap[top], top)


@overloads.polyfill(heapq.nsmallest)
def nsmallest(n: int, iterable: Iterable[Ordered], key: Key = None) -> list[Ordered]:
    return sorted(iterable, key=key)[: max(n, 0)]


@overloads.polyfill(heapq.nlargest)
def nlargest(n: int, iterable: Iterable[Ordered], key: Key = None) -> list[Ordered]:
    return sorted(iterable, key=key, reverse=True)[: max(n, 0)]


LIBRARY = Library(("heapq", "_heapq"), (Trait.STATELESS,), overloads=overloads)
