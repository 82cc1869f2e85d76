"""The methods of `dict`, `Counter` and `set`, for keys that depend on the data.

`library/tables.py` says which calls come here.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import TypeVar

from autolist.runtime.core.symbolic import Marker
from autolist.runtime.core.table import END, REMOVED, Keyed, Table, empty_like
from autolist.runtime.heap import births
from autolist.runtime.library.columns import once, read, write
from autolist.runtime.values import tables

K = TypeVar("K", bound=Keyed)
Dict = dict[object, object]
Set = set[object]
_NO_DEFAULT = Marker("no default")


def _find(table: Table, key: object) -> int:
    return once(_search, table, key)


def _search(table: Table, key: object) -> int:
    """The number of the key's entry, or a negative one."""
    if not table.heads:
        return END
    entry = read(table.heads, tables.hash_of(key) & table.mask) - table.epoch
    while entry >= 0 and not read(table.keys, entry) == key:
        entry = read(table.links, entry)
    return entry


def _add(table: Table, key: object, value: object) -> None:
    """For a key that it does not have. Its buckets double whenever there is room for that."""
    table.keys.append(key)
    table.values.append(value)
    table.links.append(END)
    table.heads.append(END)
    first = len(table.keys) - 1
    if len(table.keys) > 2 * table.mask + 1:
        table.mask = 2 * table.mask + 1
        table.epoch, first = table.epoch + first, 0
    _link(table, first)


def _link(table: Table, first: int) -> None:
    """Put the entries from `first` on into their chains."""
    entry = first
    while entry < len(table.keys):
        if table.removed == 0 or read(table.links, entry) != REMOVED:
            bucket = tables.hash_of(read(table.keys, entry)) & table.mask
            write(table.links, entry, max(read(table.heads, bucket) - table.epoch, END))
            write(table.heads, bucket, table.epoch + entry)
        entry += 1


def _remove(table: Table, entry: int) -> None:
    bucket = tables.hash_of(read(table.keys, entry)) & table.mask
    before = read(table.heads, bucket) - table.epoch
    if before == entry:
        write(table.heads, bucket, table.epoch + read(table.links, entry))
    else:
        while read(table.links, before) != entry:
            before = read(table.links, before)
        write(table.links, before, read(table.links, entry))
    write(table.links, entry, REMOVED)
    table.removed += 1
    if 2 * table.removed > len(table.keys):
        _compact(table)


def _compact(table: Table) -> None:
    kept, entry = 0, 0
    while entry < len(table.keys):
        if read(table.links, entry) != REMOVED:
            write(table.keys, kept, read(table.keys, entry))
            write(table.values, kept, read(table.values, entry))
            kept += 1
        entry += 1
        if table.mask >= max(len(table.keys) - table.removed, 1):
            table.mask >>= 1
    table.epoch += len(table.keys)
    for column in table.keys, table.values, table.links, table.heads:
        del column[kept:]
    table.removed = table.first = 0
    _link(table, 0)


def _at_an_end(table: Table, last: bool) -> int:
    entry = len(table.keys) - 1 if last else table.first
    while table.removed and read(table.links, entry) == REMOVED:
        entry += -1 if last else 1
    if not last:
        table.first = entry
    return entry


def entries(container: Keyed, view: str, size: int) -> Iterator[object]:
    """What a loop gets from the container, or from its view of this name, made at this `size`."""
    table = tables.of(container)
    count, epoch = len(table.keys), table.epoch
    _require_unchanged(len(container) == size)
    for entry in range(count):
        if table.removed == 0 or read(table.links, entry) != REMOVED:
            if view == "items":
                yield read(table.keys, entry), read(table.values, entry)
            else:
                yield read(table.keys, entry) if view == "keys" else read(table.values, entry)
            _require_unchanged(
                len(container) == size and len(table.keys) == count and table.epoch == epoch
            )


def _require_unchanged(is_unchanged: bool) -> None:
    if not is_unchanged:
        raise RuntimeError("the keys of a dict or a set changed during iteration")


def contains(container: Keyed, key: object, /) -> bool:
    return _find(tables.of(container), key) >= 0


def clear(container: Keyed, /) -> None:
    table = tables.put_in(container)
    for column in table.keys, table.values, table.links, table.heads:
        column.clear()
    table.mask = table.removed = table.first = 0


def copy(container: K, /) -> K:
    made = births.new(empty_like(type(container), getattr(container, "default_factory", None)))
    old, new = tables.of(container), tables.put_in(made)
    new.keys.extend(old.keys)
    new.values.extend(old.values)
    new.links.extend(old.links)
    new.heads.extend(old.heads)
    new.mask, new.removed, new.epoch = old.mask, old.removed, old.epoch
    return made  # type: ignore[return-value]


def getitem(mapping: Dict, key: object, /) -> object:
    if isinstance(mapping, Counter):
        return get(mapping, key, 0)  # type: ignore[arg-type]
    factory = mapping.default_factory if isinstance(mapping, defaultdict) else None
    table = tables.of(mapping) if factory is None else tables.put_in(mapping)
    entry = _find(table, key)
    if entry < 0:
        if factory is None:
            raise KeyError(key)
        _add(table, key, factory())
        entry = len(table.keys) - 1
    return read(table.values, entry)


def get(mapping: Dict, key: object, default: object = None, /) -> object:
    table = tables.of(mapping)
    entry = _find(table, key)
    return default if entry < 0 else read(table.values, entry)


def setitem(mapping: Dict, key: object, value: object, /) -> None:
    table = tables.put_in(mapping)
    entry = _find(table, key)
    if entry < 0:
        _add(table, key, value)
    else:
        write(table.values, entry, value)


def setdefault(mapping: Dict, key: object, default: object = None, /) -> object:
    table = tables.put_in(mapping)
    entry = _find(table, key)
    if entry < 0:
        _add(table, key, default)
        entry = len(table.keys) - 1
    return read(table.values, entry)


def pop(mapping: Keyed, key: object, default: object = _NO_DEFAULT, /) -> object:
    table = tables.put_in(mapping)
    entry = _find(table, key)
    if entry < 0:
        if default is _NO_DEFAULT:
            raise KeyError(key)
        return default
    value = read(table.values, entry)
    _remove(table, entry)
    return value


def delitem(container: Keyed, key: object, /) -> None:
    if isinstance(container, Counter):
        discard(container, key)  # type: ignore[arg-type]
    else:
        pop(container, key)


def popitem(container: Keyed, /, last: bool = True) -> tuple[object, object]:
    if not container:
        raise KeyError("the dict or set is empty")
    table = tables.put_in(container)
    entry = _at_an_end(table, last)
    item = read(table.keys, entry), read(table.values, entry)
    _remove(table, entry)
    return item


def move_to_end(mapping: Dict, key: object) -> None:
    table = tables.put_in(mapping)
    entry = _find(table, key)
    if entry < 0:
        raise KeyError(key)
    key, value = read(table.keys, entry), read(table.values, entry)
    _remove(table, entry)
    _add(table, key, value)


def update(
    mapping: Dict, items: Mapping[object, object] | Iterable[tuple[object, object]], /
) -> None:
    for key, value in items.items() if isinstance(items, Mapping) else items:
        mapping[key] = value


def equals(a: Keyed, b: Keyed, /) -> bool:
    if isinstance(a, dict) and isinstance(b, dict):
        return len(a) == len(b) and all(key in b and a[key] == b[key] for key in a)
    return isinstance(a, dict) == isinstance(b, dict) and len(a) == len(b) and issubset(a, b)


def count(counter: Counter[object], items: Iterable[object], /, sign: int = 1) -> None:
    if isinstance(items, Mapping):
        for key, times in items.items():
            counter[key] += sign * times
    else:
        for key in items:
            counter[key] += sign


def subtract(counter: Counter[object], items: Iterable[object], /) -> None:
    count(counter, items, -1)


def total(counter: Counter[object], /) -> int:
    return sum(counter.values())


def most_common(counter: Counter[object], n: int | None = None) -> list[tuple[object, int]]:
    ranked = sorted(counter.items(), key=lambda item: item[1], reverse=True)
    return ranked if n is None else ranked[: max(n, 0)]


def add(members: Set, key: object, /) -> None:
    table = tables.put_in(members)
    if _find(table, key) < 0:
        _add(table, key, None)


def discard(container: Keyed, key: object, /) -> None:
    table = tables.put_in(container)
    entry = _find(table, key)
    if entry >= 0:
        _remove(table, entry)


def pop_member(members: Set, /) -> object:
    return popitem(members)[0]


def add_all(members: Set, first: Iterable[object] = (), /, *others: Iterable[object]) -> None:
    for key in first:  # Apart, since a generator is not fused while a tuple holds it too.
        members.add(key)
    for other in others:
        for key in other:
            members.add(key)


def discard_all(members: Set, other: Iterable[object], /) -> None:
    for key in list(other):
        members.discard(key)


def keep_all(members: Set, other: Iterable[object], /) -> None:
    discard_all(members, difference(members, other))


def union(members: Set, /, *others: Iterable[object]) -> Set:
    result = set(members)
    add_all(result, *others)
    return result


def intersection(members: Set, other: Iterable[object], /) -> Set:
    return {key for key in other if key in members}


def difference(members: Set, other: Iterable[object], /) -> Set:
    unwanted = other if isinstance(other, set | frozenset) else set(other)
    return {key for key in members if key not in unwanted}


def symmetric_difference(members: Set, other: Iterable[object], /) -> Set:
    theirs = set(other)  # It may be an iterator, which gives its items once.
    return union(difference(members, theirs), difference(theirs, members))


def issubset(members: Collection[object], other: Iterable[object], /) -> bool:
    larger = other if isinstance(other, set | frozenset) else set(other)
    return all(key in larger for key in members)


def issuperset(members: Set, other: Iterable[object], /) -> bool:
    return all(key in members for key in other)


def isdisjoint(members: Set, other: Iterable[object], /) -> bool:
    return not any(key in members for key in other)
