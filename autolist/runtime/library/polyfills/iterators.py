"""`itertools`, and the builtins like it, as generators that can be fused with their reader.

Each takes its items when the original does, so a generator behind it runs just as far.
`library/itertools.py` checks the arguments, and says which calls come here.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence

from autolist.runtime.core.symbolic import Marker
from autolist.runtime.dispatch import comprehensions
from autolist.runtime.looping import indexed

Items = Iterable[object]
Test = Callable[[object], object]
Function = Callable[..., object]
Pattern = tuple[object, ...] | None
_NOTHING = Marker("no value yet")


def generate(
    iterable: Items, fn: Function, when: Function | None, pattern: Pattern, _: bool
) -> Iterator[object]:
    """A generator expression."""
    for item in iterable:
        args = comprehensions.targets(item, pattern)
        if when is None or when(*args):
            yield fn(*args)


def generate_nested(
    iterable: Items, fn: Callable[..., Items], when: Function | None, pattern: Pattern, _: bool
) -> Iterator[object]:
    """One with several `for` clauses, where `fn` gives the expression for the later ones."""
    for item in iterable:
        args = comprehensions.targets(item, pattern)
        if when is None or when(*args):
            yield from fn(*args)


def enumerate(iterable: Items, start: int = 0) -> Iterator[tuple[int, object]]:
    for item in iterable:
        yield start, item
        start = start + 1


def zip(
    before: Sequence[object], fused: Items, after: Sequence[object]
) -> Iterator[tuple[object, ...]]:
    """One of the iterables is fused. The others are indexed, or asked for each item."""
    index = 0
    exists, first = indexed.next_of_each(before, index)
    if not exists:
        return
    for item in fused:
        exists, last = indexed.next_of_each(after, index)
        if not exists:
            return
        yield *first, item, *last  # type: ignore[misc]
        index += 1
        exists, first = indexed.next_of_each(before, index)
        if not exists:
            return


def starmap(function: Callable[..., object], iterable: Iterable[Items]) -> Iterator[object]:
    for args in iterable:
        yield function(*args)


def map(function: Test, iterable: Items) -> Iterator[object]:
    for item in iterable:
        yield function(item)


def filter(predicate: Test | None, iterable: Items) -> Iterator[object]:
    for item in iterable:
        if item if predicate is None else predicate(item):
            yield item


def filterfalse(predicate: Test | None, iterable: Items) -> Iterator[object]:
    for item in iterable:
        if not (item if predicate is None else predicate(item)):
            yield item


def takewhile(predicate: Test, iterable: Items) -> Iterator[object]:
    for item in iterable:
        if not predicate(item):
            return
        yield item


def dropwhile(predicate: Test, iterable: Items) -> Iterator[object]:
    is_dropping = True
    for item in iterable:
        if is_dropping and not predicate(item):
            is_dropping = False
        if not is_dropping:
            yield item


def compress(pairs: Iterable[tuple[object, object]]) -> Iterator[object]:
    for item, is_wanted in pairs:
        if is_wanted:
            yield item


def islice(iterable: Items, start: int, stop: int | None, step: int) -> Iterator[object]:
    end = None if stop is None else max(start, stop)
    if end is not None and end == 0:
        return
    index = 0
    for item in iterable:
        if index >= start and (index - start) % step == 0 and (stop is None or start < stop):
            yield item
        index += 1
        if end is not None and index >= end:
            return


def chain(first: Items, rest: Items) -> Iterator[object]:
    """With a variable for each, nothing else holds a generator when its turn comes."""
    yield from first
    yield from rest


def from_iterable(iterables: Iterable[Items]) -> Iterator[object]:
    for iterable in iterables:
        yield from iterable


def cycle(items: Sequence[object], saved: list[object] | None) -> Iterator[object]:
    """If the items can change, `saved` is a copy, which gets each as it is first taken."""
    index = 0
    while len(items) > 0:
        if saved is not None and index < len(items):
            saved[index] = items[index]
        yield (items if saved is None else saved)[index % len(items)]
        index += 1


def repeat(item: object, times: int) -> Iterator[object]:
    for _ in range(times):
        yield item


def count(start: float, step: float) -> Iterator[float]:
    while True:
        yield start
        start = start + step


def accumulate(
    iterable: Items, function: Callable[[object, object], object], initial: object
) -> Iterator[object]:
    total = _NOTHING if initial is None else initial
    if initial is not None:
        yield total
    for item in iterable:
        total = item if total is _NOTHING else function(total, item)
        yield total


def pairwise(iterable: Items) -> Iterator[tuple[object, object]]:
    previous: object = _NOTHING
    for item in iterable:
        if previous is not _NOTHING:
            yield previous, item
        previous = item


def pairs(items: Sequence[object], offset: int) -> Iterator[tuple[object, object]]:
    """`combinations` of two, with an `offset` of 1, or `combinations_with_replacement` with 0."""
    for i in range(len(items)):
        for j in range(i + offset, len(items)):
            yield items[i], items[j]
