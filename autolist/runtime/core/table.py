"""What a dict or a set holds, in place of its entries, once its keys depend on the data.

The container keeps its identity, so every alias sees it, as with a segment in a list.
`values/tables.py` puts a table in and takes it out, and `polyfills/tables.py` has its operations.
"""

from __future__ import annotations

from collections import defaultdict
from typing import cast

from autolist.runtime.core import context

Keyed = dict[object, object] | set[object]
#: In `links` and `heads`: the end of a chain, and an entry that has been removed.
END, REMOVED = -1, -2


class Table:
    """A hash table with chains, whose entries are in the order in which they were added.

    Every list gains one element with each entry, so a loop bounds it as it does any other list.
    """

    def __init__(self) -> None:
        self.keys: list[object] = []
        self.values: list[object] = []
        #: For each entry the next one in its chain, and for each bucket the first.
        self.links: list[int] = []
        self.heads: list[int] = []
        #: The number of buckets in use is this plus one, a power of two.
        self.mask = 0
        #: `heads` has this added to each number. Raising it empties every bucket at once.
        self.epoch = 0
        #: How many entries have been removed, and a place before which all have been.
        self.removed = self.first = 0

    # All tables are equal, so that `in` finds one in any container.
    def __eq__(self, other: object) -> bool:
        return type(other) is Table

    def __hash__(self) -> int:
        return 0


_ANY = Table()


def is_in(value: object) -> bool:
    """Whether `value` is a dict or a set that has a table, its own or another's."""
    session = context.here.session
    if session is None or not session.tables:
        return False
    if issubclass(type(value), dict):
        return dict.__contains__(cast(dict[object, object], value), _ANY)
    return issubclass(type(value), set) and set.__contains__(cast(set[object], value), _ANY)


def inside(value: object) -> Table | None:
    """The table of a dict or a set. One that Python has copied, as in `{**counts}`, has none."""
    if not is_in(value) or id(value) not in context.session().tables:
        return None
    table, *others = cast(Keyed, value)
    return None if others else cast(Table, table)


def contents_for(container: Keyed, table: Table) -> Keyed:
    """What `container` is to hold from now on."""
    context.session().tables[id(container)] = container, context.is_staging()
    return {table: table} if isinstance(container, dict) else {table}


def empty_like(kind: type, factory: object) -> Keyed:
    made: Keyed = defaultdict(factory) if kind is defaultdict else kind()  # type: ignore[call-overload]
    return made


def holding(kind: type, factory: object, table: Table) -> Keyed:
    """A new container of this kind."""
    container = empty_like(kind, factory)
    if isinstance(container, set):
        container.update(contents_for(container, table))
    else:
        container[table] = contents_for(container, table)[table]  # type: ignore[index]
    return container
