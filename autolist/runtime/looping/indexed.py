"""A `for` loop that pauses, whose place is kept in two variables that a stack can hold.

The transpiler writes it as a `while` loop:

    for x in xs:      items, index = indexed(xs), 0
        ...       ->  while has_item(items, index):
                          x = item_at(items, index)
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, cast

from autolist.runtime.branching import distribute
from autolist.runtime.branching.branches import Just, branch
from autolist.runtime.core import context, faults
from autolist.runtime.core.symbolic import ANYTHING, UNDEFINED, stands_for
from autolist.runtime.heap import journal
from autolist.runtime.looping import screening, sources
from autolist.runtime.looping.producers import Producer
from autolist.runtime.numeric import arithmetic, numbers
from autolist.runtime.numeric.indexing import read_row
from autolist.runtime.numeric.numbers import Number
from autolist.runtime.numeric.spans import Span


class _Zipped(NamedTuple):
    parts: tuple[object, ...]


class _Backwards(NamedTuple):
    items: object


class _Foreign(Producer):
    """An iterator that is not converted."""

    def __init__(self, iterator: object) -> None:
        super().__init__()
        self.iterator = cast(Iterator[object], iterator)

    def pull(self) -> tuple[bool | Number, object]:
        return pulled(self.iterator)

    def plain(self) -> Iterator[object]:
        return self.iterator


def indexed(iterable: object, is_new: bool) -> object:
    """With `is_new` it is the result of a call, which nothing else is likely to hold."""
    return distribute.apply(_indexed, iterable, is_new)


def _indexed(iterable: object, is_new: bool) -> object:
    if type(iterable) is range:
        return sources.of(iterable)
    if isinstance(iterable, sources.Lazy):
        if is_new and context.is_in_a_block() and (data := _as_data(iterable)) is not None:
            for cursor in iterable.cursors:
                cursor.home = None  # Any other use is refused, as it would not be advanced.
            return data
        return iterable
    if sources.of(iterable) is not None:
        return iterable
    iterator = context.gate().call(iter)(iterable)
    return iterator.pullable() if isinstance(iterator, Producer) else _Foreign(iterator)


def _as_data(source: sources.Source) -> object:
    """The arrays, lists and ranges that an iterator is made of, if it has just been made."""
    parts = list(map(_as_data, source.parts))
    if any(part is None for part in parts):
        return None
    if type(source) is sources.Cursor:
        is_fresh = source.home is context.region() and numbers.same(source.position, 0)
        return parts[0] if is_fresh else None
    if type(source) is sources.Zip:
        return None if source.strict else _Zipped(tuple(parts))
    if type(source) is sources.Reversed:
        return _Backwards(parts[0])
    if type(source) is sources.ArrayRows:
        return source.array
    if isinstance(source, sources.Listed):
        return source.container
    return source if stands_for(source, range) else None


def _source(items: object) -> sources.Source:
    if type(items) is _Zipped:
        return sources.Zip(*map(_source, items.parts))
    if type(items) is _Backwards:
        return sources.Reversed(_source(items.items))
    return cast(sources.Source, sources.of(items))


@distribute.on(0)
def has_item(items: object, index: int | Number) -> bool | Number:
    if isinstance(items, Producer):
        exists, item = items.pull()
        journal.assign(items.ahead, item)
        return exists
    if isinstance(items, sources.Lazy):
        return _has_more(items)
    count = _source(items).count
    return True if count is None else index < count


@distribute.on(0)
def item_at(items: object, index: int | Number) -> object:
    if isinstance(items, Producer):
        item = items.ahead.read()
        journal.assign(items.ahead, ANYTHING)
        return item
    if isinstance(items, sources.Lazy):
        return _taken(items)
    source = _source(items)
    if source.count is not None:
        index = numbers.limited(index, Span(0, max(numbers.span_of(source.count).hi - 1, 0)))
    return source.item(index, read_row)


def _has_more(iterator: sources.Lazy) -> bool | Number:
    if any(
        cursor.home is None or type(cursor) is not sources.Cursor for cursor in iterator.cursors
    ):
        iterator.check_use()
    count = iterator.count
    if isinstance(iterator, sources.Zip) and iterator.strict and count is not None:
        for part in iterator.parts:
            is_even = arithmetic.either(count > 0, part.count == 0)
            faults.require(is_even, ValueError, "zip() arguments differ in length")
    return True if count is None else count > 0


def _taken(iterator: sources.Lazy) -> object:
    item = iterator.item(0, read_row)
    for cursor in iterator.cursors:
        journal.before_change(journal.Entry(cursor, "position"))
    iterator.skip(1)
    return item


def pulled(iterator: Iterable[object]) -> tuple[bool | Number, object]:
    """Whether an iterator has another item, and that item."""
    if isinstance(iterator, Producer):
        return iterator.pull()
    if isinstance(iterator, sources.Lazy) and context.is_staging():
        exists = _has_more(iterator)
        return exists, branch(exists, lambda: _taken(iterator), Just(ANYTHING))
    screening.before_consuming(iterator)
    context.gate().expose(iterator)
    item = next(cast(Iterator[object], iterator), UNDEFINED)
    return (False, ANYTHING) if item is UNDEFINED else (True, item)


def next_of_each(several: Sequence[object], index: int | Number) -> tuple[bool | Number, object]:
    """Whether each has another item, and those. None is asked after one has run out."""
    if not several:
        return True, ()

    has_all = journal.new_variable(False, "whether there is an item")

    def taken() -> object:
        item = item_at(several[0], index)
        exists, rest = next_of_each(several[1:], index)
        journal.assign(has_all, exists)
        return ANYTHING if rest is ANYTHING else (item, *cast(tuple[object, ...], rest))

    items = branch(has_item(several[0], index), taken, Just(ANYTHING))
    return has_all.read(), items
