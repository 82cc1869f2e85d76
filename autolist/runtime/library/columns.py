"""Helpers for `polyfills/tables.py`, which are not converted.

They leave out what a trace of plain Python would do for nothing: the check of an index that is
always in range, and a second search for the same key.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar, cast

from autolist.runtime.core.table import Table
from autolist.runtime.dispatch import calls
from autolist.runtime.heap import journal
from autolist.runtime.lists import rope
from autolist.runtime.numeric import numbers
from autolist.runtime.numeric.numbers import Number
from autolist.runtime.numeric.spans import Span
from autolist.runtime.values import containers

T = TypeVar("T")


def _within(column: list[T], index: int) -> int | Number:
    most = numbers.span_of(containers.length(column)).hi
    if most == 0:  # An early trace of a loop may not know yet that this list grows too.
        raise IndexError("list index out of range")
    return cast(int, numbers.limited(index, Span(0, most - 1)))


def read(column: list[T], index: int) -> T:
    """`column[index]`, for an index that is sure to be in range."""
    position = _within(column, index)
    return cast(
        T, rope.taken_from(column, position, rope.read(rope.with_rows_alike(column), position))
    )


def write(column: list[T], index: int, value: T) -> None:
    if type(index) is int and not containers.has_runs(column):
        journal.change(column, column.__setitem__, index, value)
    else:
        rope.put_at(column, _within(column, index), value)


def once(search: Callable[[Table, object], int], table: Table, key: object) -> int:
    """`search(table, key)`, which is traced once for `if k in d: d[k] += 1`."""
    index = (*table.keys, None, *table.links, None, *table.heads, table.mask, table.epoch)
    # It holds the objects too, as a new one may get the `id` of one that is freed.
    found = numbers.remembered(
        (search, numbers.identity_of(key), *map(id, index)),
        lambda: (calls.call(search)(table, key), key, index),
    )
    return cast(int, found[0])
