"""The places that hold state: variables, attributes, and the contents of containers."""

from __future__ import annotations

import operator
from collections import Counter, deque
from types import CellType, FunctionType, ModuleType
from typing import Any

from autolist.runtime.core.symbolic import UNDEFINED

#: By key or position, the identity of each thing in a container.
Identities = dict[object, int]


class Slot:
    """A place that holds state. The value of a container's slot is a copy of its contents."""

    __slots__ = ("name", "owner")

    def __init__(self, owner: Any, name: str = "") -> None:
        self.owner, self.name = owner, name

    @property
    def key(self) -> Any:
        return id(self.owner)

    @property
    def label(self) -> str:
        return f"`{self.name}`" if self.name else f"a {type(self.owner).__name__}"

    def read(self) -> Any:
        raise NotImplementedError

    def write(self, value: Any) -> None:
        raise NotImplementedError

    def unchanged(self, old: Any, new: Any) -> bool:
        return old is new

    def contents(self, value: object) -> tuple[object, ...]:
        """The objects that it would hold if it had this value."""
        return (value,)

    def holder(self) -> object:
        """An object from which a walk gets to what is here."""
        is_namespace = self.name and isinstance(self.owner, dict | type | ModuleType)
        return (self.read(),) if is_namespace else self.owner

    def identities(self) -> Identities:
        """For a container: what it holds now, in a form that keeps none of that alive."""
        return {}

    def rebased(self, ours: Any, base: Identities) -> object:
        """`ours`, with the changes that others have made to the container since it held `base`."""
        return ours

    def entries(self, *value: Any) -> dict[Any, Any]:
        """What it holds, by key: `entries()` now, and `entries(value)` if it had that value.

        A variable has one entry, under None. A list has none, as its items have no lasting keys.
        """
        return {None: value[0] if value else self.read()}

    def of_entries(self, entries: dict[Any, Any]) -> Any:
        return entries[None]


class Variable(Slot):
    __slots__ = ()

    def read(self) -> Any:
        try:
            return self.owner.cell_contents
        except ValueError:
            return UNDEFINED

    def write(self, value: Any) -> None:
        self.owner.cell_contents = value
        if value is UNDEFINED:
            del self.owner.cell_contents


class Entry(Slot):
    """A global, or an attribute in an object's `__dict__`."""

    __slots__ = ()

    @property
    def key(self) -> Any:
        return id(self.owner), self.name

    def _namespace(self) -> Any:
        return self.owner if isinstance(self.owner, dict) else vars(self.owner)

    def read(self) -> Any:
        return self._namespace().get(self.name, UNDEFINED)

    def write(self, value: Any) -> None:
        if value is UNDEFINED:
            self._namespace().pop(self.name, None)
        else:
            self._namespace()[self.name] = value


class Attribute(Entry):
    """An attribute of a class, or one in `__slots__`."""

    __slots__ = ()

    def read(self) -> Any:
        return (
            super().read()
            if isinstance(self.owner, type)
            else getattr(self.owner, self.name, UNDEFINED)
        )

    def write(self, value: Any) -> None:
        base: Any = type if isinstance(self.owner, type) else object
        if value is not UNDEFINED:
            base.__setattr__(self.owner, self.name, value)
        elif self.read() is not UNDEFINED:
            base.__delattr__(self.owner, self.name)


class Items(Slot):
    """The contents of a list or deque."""

    __slots__ = ()

    def read(self) -> list[Any]:
        return list(list.__iter__(self.owner) if isinstance(self.owner, list) else self.owner)

    def write(self, value: Any) -> None:
        base: Any = list if isinstance(self.owner, list) else deque
        base.clear(self.owner)
        base.extend(self.owner, value)

    def unchanged(self, old: Any, new: Any) -> bool:
        return len(old) == len(new) and all(map(operator.is_, old, new))

    def contents(self, value: Any) -> tuple[object, ...]:
        return tuple(value)

    def identities(self) -> Identities:
        return dict(enumerate(map(id, self.read())))

    def rebased(self, ours: list[object], base: Identities) -> list[object]:
        if self.identities() == base:
            return ours
        gone, added = Counter(base.values()), []
        for item in self.read():
            if gone[id(item)]:
                gone[id(item)] -= 1
            else:
                added.append(item)
        kept = []
        for item in ours:
            if gone[id(item)]:
                gone[id(item)] -= 1
            else:
                kept.append(item)
        return kept + added

    def entries(self, *value: Any) -> dict[Any, Any]:
        return {}


class Mapping(Slot):
    """The contents of a dict."""

    __slots__ = ()

    def read(self) -> dict[Any, Any]:
        return dict(self.owner.items())

    def write(self, value: Any) -> None:
        # Another thread may be reading it, and should find the keys that stay.
        if list(self.owner)[: len(value)] != list(value)[: len(self.owner)]:
            self.owner.clear()
        for key in list(self.owner)[len(value) :]:
            del self.owner[key]
        for key, item in value.items():
            self.owner[key] = item

    def contents(self, value: Any) -> tuple[object, ...]:
        return tuple(value.values())

    def identities(self) -> Identities:
        return {key: id(item) for key, item in self.read().items()}

    def rebased(self, ours: dict[object, object], base: Identities) -> dict[object, object]:
        now = self.read()
        kept = {key: item for key, item in ours.items() if key in now or key not in base}
        return kept | {key: item for key, item in now.items() if base.get(key) != id(item)}

    def unchanged(self, old: Any, new: Any) -> bool:
        return list(old) == list(new) and all(map(operator.is_, old.values(), new.values()))

    def entries(self, *value: Any) -> dict[Any, Any]:
        return dict(value[0]) if value else self.read()

    def of_entries(self, entries: dict[Any, Any]) -> Any:
        return entries


class Members(Slot):
    """The contents of a set, which can be restored but not carried."""

    __slots__ = ()

    def read(self) -> frozenset[Any]:
        return frozenset(self.owner)

    def write(self, value: Any) -> None:
        set.clear(self.owner)
        set.update(self.owner, value)

    def unchanged(self, old: Any, new: Any) -> bool:
        return bool(old == new)


def slot_of(container: Any) -> Slot:
    if isinstance(container, list | deque):
        return Items(container)
    return Mapping(container) if isinstance(container, dict) else Members(container)


def cells(fn: Any) -> dict[str, CellType]:
    if not isinstance(fn, FunctionType):
        return {}
    return dict(zip(fn.__code__.co_freevars, fn.__closure__ or (), strict=True))
