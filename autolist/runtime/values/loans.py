"""Staging changes to the rows of a table that unconverted code may hold too.

    def fill(grid, ks):         # The caller may have kept `grid[0]`.
        for k in ks:
            grid[k][0] += 1     # Staged on copies, which are written back into the real rows.

That is only right while every copy stays in its row's place, so the table must not be rearranged.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from autolist.runtime.core import context, graph, nodes
from autolist.runtime.heap import journal
from autolist.runtime.heap.census import Census
from autolist.runtime.heap.journal import Entry, Mapping
from autolist.runtime.values import containers, sharing
from autolist.runtime.values.segment import RUNS


def borrow(table: list[object]) -> bool:
    """Let the rows count as held by the table alone, if staged code has no other way to them."""
    session, census = context.session(), Census(table, thorough=True)
    if id(table) in session.rearranged or not RUNS.isdisjoint(map(type, table)):
        return False
    parts = mutable_parts(table)[1:]
    born = [x.journal.born for x in context.regions() if x.journal is not None]
    if any(census.seen(x) or any(id(x) in made for made in born) for x in parts):
        return False
    # A loop is traced again, with copies for the rows. A branch would go on with the real one.
    is_final = context.is_in_a_block() and context.level() is None
    if is_final and any(map(Census().may_be_operand, [table, *parts])):
        return False
    session.loans[id(table)] = table, list(table)
    session.lent.update(map(id, parts))
    return True


def mutable_parts(value: object) -> list[object]:
    parts = graph.reachable([value], nodes.plain_children)
    return [part for part in parts if nodes.is_mutable(part)]


def is_borrowed(table: object) -> bool:
    return id(table) in context.session().loans


@contextlib.contextmanager
def repaid_afterwards() -> Iterator[None]:
    """Around code that may borrow rows. They are written back once nothing is being staged."""
    session = context.session()
    if context.is_in_a_block() or session.may_borrow:
        yield
        return
    session.may_borrow = True
    try:
        yield
        for table, rows in session.loans.values():
            _write_back(table, rows)
    finally:
        session.may_borrow, session.loans, session.lent = False, {}, set()
        session.rearranged.clear()


def _write_back(table: list[object], rows: list[object]) -> None:
    has_copies = sharing.are_copies_held(table)
    for row, copy in zip(rows, containers.elements(table), strict=True):
        if copy is not row:
            with journal.untangled(row):
                _refill(row, copy)
        if has_copies:
            journal.entangle(row)
    with journal.keeping_in_step(table):
        containers.install(table, rows)


def _refill(row: object, copy: object) -> None:
    """A container inside a borrowed row is never changed or replaced, so the real one stays."""

    def kept(old: object, new: object) -> object:
        return old if mutable_parts(old) else new

    if isinstance(row, dict):
        assert isinstance(copy, dict)
        journal.assign(Mapping(row), {key: kept(row.get(key), x) for key, x in copy.items()})
    elif isinstance(row, list):
        assert isinstance(copy, list)
        is_nested = len(mutable_parts(row)) > 1
        items = map(kept, row, containers.elements(copy)) if is_nested else copy
        containers.install(row, items)
    else:
        for name, value in vars(copy).items():
            slot = Entry(row, name)
            journal.assign(slot, kept(slot.read(), value))
