"""Changing an element of a staged list, of which the user's code only has a copy.

row = table[i]    # A copy, with a note of where it is from.
row[j] = x        # Changes the table, the copy, and any other copy of the same element.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence

from autolist.runtime.branching.branches import Just, branch
from autolist.runtime.core import context, graph, journal, nodes
from autolist.runtime.core.context import Origin
from autolist.runtime.core.symbolic import Symbolic
from autolist.runtime.lists import rope
from autolist.runtime.values import containers, segment, sharing, unify
from autolist.runtime.values.composites import Constant
from autolist.runtime.values.segment import Segment

Change = Callable[[object], None]


def change_everywhere(row: object, change: Change, is_one_cell: bool) -> bool:
    """Apply `change` to the element that `row` is a copy of. False if not all would see that."""
    origin = journal.origin_of(row)
    if origin is None or journal.is_entangled(origin.table):
        return False
    if (others := _other_copies(origin)) is None:
        return False
    table, changed = origin.table, _changed(row, change)
    if not all(map(_may_be_copied, _new_parts(row, changed))):
        return False
    whole = rope.coalesced(containers.settled(table), changed, policy=unify.as_private)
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
    copy = containers.new_list(row) if type(row) is list else nodes.copy_of(row)
    change(copy)
    return copy


def _new_parts(row: object, changed: object) -> Iterator[object]:
    """The mutable containers that the change has stored."""
    pairs = itertools.zip_longest(nodes.children(row), nodes.children(changed))
    stored = (new for old, new in pairs if new is not old)
    for part in graph.reachable(stored, _children):
        if not (
            isinstance(part, Symbolic) or nodes.split(part) is None or nodes.is_immutable(part)
        ):
            yield part


def _children(value: object) -> Sequence[object]:
    return () if isinstance(value, Symbolic) else nodes.children(value)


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
    private = journal.held_only_by(table) | {id(row)}
    rows = [id(part) for part in table if type(part) is not Segment]
    forms = [form for part in table if type(part) is Segment for form in part.form.walk()]
    is_shared = any(
        getattr(form, "aliased", False)
        or isinstance(form, Constant)
        and type(form.value) is type(row)
        for form in forms
    )
    is_shared = is_shared or sharing.is_shared(row) or not journal.copies().isdisjoint(rows)
    if is_shared or len(set(rows)) < len(rows) or not private.issuperset(rows):
        return None
    held = {
        id(value): journal.origin_of(value)
        for region in context.regions()
        for value in region.entangled.values()
        if type(value) is type(row) and id(value) not in private
    }
    known = [other for other in held.values() if other is not None]
    # Rows of two tables are not the same, or they would have counted as shared.
    return [x for x in known if x.table is table] if len(known) == len(held) else None
