"""Changing an element of a staged list, of which the user's code only has a copy.

row = table[i]    # A copy, with a note of where it is from.
row[j] = x        # Changes the table, the copy, and any other copy of the same element.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import cast

from autolist.runtime.branching.branches import Just, branch
from autolist.runtime.core import context, graph, nodes
from autolist.runtime.core.context import Origin
from autolist.runtime.heap import births, journal
from autolist.runtime.heap.census import Census
from autolist.runtime.lists import rope
from autolist.runtime.numeric import numbers
from autolist.runtime.numeric.numbers import Number
from autolist.runtime.values import containers, loans, segment, sharing, unify
from autolist.runtime.values.composites import Rows, Run
from autolist.runtime.values.segment import Segment

Change = Callable[[object], None]


def change_everywhere(row: object, change: Change, is_one_cell: bool) -> bool:
    """Apply `change` to the element that `row` is a copy of. False if not all would see that.

    With `is_one_cell` it sets a single item, and so is cheap to repeat on the other copies.
    """
    origin = journal.origin_of(row)
    if origin is None or journal.is_entangled(origin.table):
        return False
    with loans.repaid_afterwards():
        return _change(origin, change, is_one_cell)


def append(row: list[object], value: object) -> None:
    """`row.append(value)`, where `row` may be a copy, as in `neighbours[a].append(b)`."""
    if context.here.options.capacity is not None and journal.is_entangled(row):
        if change_everywhere(row, functools.partial(_append_to, value), False):
            return
    _append_to(value, row)


def _append_to(value: object, row: object) -> None:
    journal.change(row, cast(list[object], row).append, value)


def _with_room_in_each_row(whole: Segment) -> Segment:
    """Nothing else bounds how many elements go to one row, so each gets room for `capacity`."""
    form, capacity = whole.form, context.here.options.capacity
    if not isinstance(form, Run) or form.content.capped or capacity is None:
        return whole
    content = Rows(form.content.element, max(capacity, form.content.rows) + 1, capped=True)
    return segment.packed([whole], dataclasses.replace(form, content=content), whole.rows)


def _change(origin: Origin, change: Change, is_one_cell: bool) -> bool:
    if (others := _other_copies(origin)) is None:
        return False
    row, table = origin.row, origin.table
    changed = _changed(row, change)
    if loans.is_borrowed(table) and _inner_containers(row) != _inner_containers(changed):
        return False
    if not all(map(_may_be_copied, _new_parts(row, changed))):
        return False
    whole = rope.coalesced(containers.settled(table), changed, policy=unify.as_private)
    if type(row) is list and not numbers.same(*map(containers.length, (row, changed))):
        whole = _with_room_in_each_row(whole)
    with journal.keeping_in_step(table):
        containers.install(table, [whole.with_change(origin.position, row, changed)])
    _refill(row, changed)
    for other in others:
        # Doing it again touches one cell. An object's setter must not run twice.
        is_plain = is_one_cell and type(row) in (list, dict)
        update = functools.partial(_update, other.row, change if is_plain else None, changed)
        branch(other.position == origin.position, update, Just(None))
    return True


def _changed(row: object, change: Change) -> object:
    copy = containers.new_list(row) if type(row) is list else births.new(nodes.copy_of(row))
    change(copy)
    return copy


def _new_parts(row: object, changed: object) -> Iterator[object]:
    """The mutable containers that the change has stored."""
    pairs = itertools.zip_longest(nodes.children(row), nodes.children(changed))
    stored = (new for old, new in pairs if new is not old)
    return filter(nodes.is_mutable, graph.reachable(stored, nodes.plain_children))


def _inner_containers(row: object) -> dict[int, int]:
    """By position, the identity of each part of `row` that is or has a mutable container."""
    return {k: id(part) for k, part in enumerate(nodes.children(row)) if loans.mutable_parts(part)}


def _may_be_copied(part: object) -> bool:
    """Whether a later change to `part` is sure to be noticed, as within this iteration it is."""
    for region in context.regions():
        if region.journal is not None and id(part) in region.journal.born:
            return not journal.is_entangled(part)
        if region.level is not None:
            return False
    return not journal.is_entangled(part)


def _update(row: object, change: Change | None, changed: object) -> None:
    _refill(row, changed if change is None else _changed(row, change))


def _refill(row: object, like: object) -> None:
    for part in nodes.children(like):
        rope.borrowed(part)  # The table has a copy of any container that was stored.
    with journal.keeping_in_step(row):
        if type(like) is list:
            containers.install(row, like)
        elif isinstance(like, dict):
            journal.assign(journal.Mapping(row), like)
        else:
            for name, value in vars(like).items():
                journal.assign(journal.Entry(row, name), value)


def _other_copies(origin: Origin) -> list[Origin] | None:
    """The other copies of the table's rows, or None if one is held that cannot be updated."""
    row, table = origin.row, origin.table
    segment.reveal(table)
    sharing.look_for_holders(table)
    rows = [part for part in table if type(part) is not Segment]
    forms = [run.form for run in segment.segments_in(table)]
    is_shared = any(x.has_aliases or type(row) in map(type, x.constants()) for x in forms)
    if is_shared or sharing.is_shared(row) or not journal.copies().keys().isdisjoint(map(id, rows)):
        return None
    if len(set(map(id, rows))) < len(rows):
        return None
    if not all(map(Census(table).is_unheld, filter(nodes.is_mutable, rows))):
        if not loans.borrow(table):
            return None
    census = Census(table, live_only=True)
    is_read = census.may_be_operand(table)
    held = {
        id(value): journal.origin_of(value)
        for region in context.regions()
        for value in region.entangled.values()
        if type(value) is type(row) and value is not row
        if not census.is_unheld(value) or is_read and journal.origin_of(value)
    }
    known = [other for other in held.values() if other is not None]
    # Rows of two tables are not the same, or they would have counted as shared.
    return [x for x in known if x.table is table] if len(known) == len(held) else None


def are_one(a: object, b: object) -> bool | Number | None:
    """`a is b`, where one at least is a copy of a list's element. None if that is not known."""
    origins = [journal.origin_of(row) for row in (a, b)]
    table = next((origin.table for origin in origins if origin is not None), None)
    if table is None or sharing.is_shared(a) or len(set(map(id, table))) < len(table):
        return None
    if any(run.form.has_aliases for run in segment.segments_in(table)):
        return None
    places = {} if containers.has_runs(table) else {id(row): i for i, row in enumerate(table)}
    first, second = (
        origin.position if origin and origin.table is table else places.get(id(row))
        for row, origin in zip((a, b), origins, strict=True)
    )
    return None if first is None or second is None else first == second
