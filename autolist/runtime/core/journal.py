"""A record of every place that traced code changes, so that the changes can be undone."""

from __future__ import annotations

import contextlib
import dataclasses
import operator
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import CellType, FunctionType
from typing import Any, ParamSpec, TypeVar

from autolist import causes
from autolist.runtime.core import births, context, ownership, reach
from autolist.runtime.core.context import Origin, Region, here
from autolist.runtime.core.refusal import Interrupted, Refusal, named
from autolist.runtime.core.symbolic import UNDEFINED

#: A whole call stops keeping a journal at this size, and can then no longer be tried again.
_MOST_ENTRIES = 20_000
#: Outside staged code, other threads' changes are only looked for in containers up to this size.
_LARGEST_COMPARED = 1000
_MOST_DISTURBANCES = 3

P = ParamSpec("P")
T = TypeVar("T")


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

    def identities(self) -> Identities:
        """For a container: what it holds now, in a form that keeps none of that alive."""
        return {}

    def rebased(self, ours: Any, base: Identities) -> object:
        """`ours`, with the changes that others have made to the container since it held `base`."""
        return ours

    def entries(self, *value: Any) -> dict[Any, Any]:
        """The references that it holds by a name, or would hold if it had this value."""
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
    kind = (
        Items
        if isinstance(container, list | deque)
        else Mapping
        if isinstance(container, dict)
        else Members
    )
    return kind(container)


def cells(fn: Any) -> dict[str, CellType]:
    if not isinstance(fn, FunctionType):
        return {}
    return dict(zip(fn.__code__.co_freevars, fn.__closure__ or (), strict=True))


class Journal:
    def __init__(self) -> None:
        self.entries: dict[Any, tuple[Slot, Any]] = {}
        #: By identity, the objects that `births` has seen made.
        self.born: dict[int, object] = {}
        #: What our last change left in each container. Anything else there is another thread's.
        self.left: dict[object, Identities] = {}
        self.disturbed: Slot | None = None
        #: The `storage.Version` of each array's storage that has been written to.
        self.versions: dict[object, object] = {}

    def note(self, slot: Slot) -> None:
        if slot.key not in self.entries:
            self.entries[slot.key] = slot, slot.read()

    def keep_others_changes(self, key: object) -> bool:
        """Have an undo keep what other threads did to a container. False if that is not known."""
        if (left := self.left.pop(key, None)) is None:
            return False
        slot, old = self.entries[key]
        if slot.identities() != left:
            self.entries[key], self.disturbed = (slot, slot.rebased(old, left)), slot
        return True

    def watch(self, fn: Any) -> None:
        """Note every variable that running `fn` could rebind."""
        if isinstance(fn, FunctionType):
            stored = reach.names_used_by(fn.__code__, "STORE_DEREF", "DELETE_DEREF")
            for name, cell in cells(fn).items() if stored else ():
                if name in stored and id(cell) not in self.entries:
                    self.note(Variable(cell, name))
            for name in reach.names_used_by(fn.__code__, "STORE_GLOBAL", "DELETE_GLOBAL"):
                self.note(Entry(fn.__globals__, name))

    def undo(self) -> list[tuple[Slot, Any]]:
        """Restore everything, and return the values that were taken back."""
        for key in list(self.left):
            self.keep_others_changes(key)
        changes = []
        for slot, old in self.entries.values():
            new = slot.read()
            if not slot.unchanged(old, new):
                changes.append((slot, new))
                slot.write(old)
        return changes


class ChangesACopy(Refusal):
    def __init__(self, slot: Slot) -> None:
        what = named(slot.owner, f"a {type(slot.owner).__name__}")
        super().__init__(causes.CHANGES_A_COPY.of(what=what))


class Disturbed(Refusal):
    """What was traced rests on contents that a container no longer has. Worth another try."""

    def __init__(self, slot: Slot) -> None:
        super().__init__(causes.DISTURBED.of(container=named(slot.owner, slot.label)))


def undisturbed(attempt: Callable[[], T]) -> T:
    for _ in range(_MOST_DISTURBANCES):
        with contextlib.suppress(Disturbed):
            return attempt()
    return attempt()


def before_change(slot: Slot) -> None:
    """Call before changing `slot` in place."""
    is_in_step = here.in_step == id(slot.owner)
    if is_entangled(slot.owner) and not (is_in_step and origin_of(slot.owner)):
        raise ChangesACopy(slot)
    if here.session is not None and not is_in_step and id(slot.owner) in here.session.moves:
        here.session.moves[id(slot.owner)] += 1
    region = here.region
    if region is not None and region.journal is not None:
        if region.staged or len(region.journal.entries) < _MOST_ENTRIES:
            region.journal.note(slot)
        else:
            births.lose_track()


def change(container: object, apply: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """`apply(*args, **kwargs)`, which changes a list, deque, dict or set."""
    region = here.region
    if region is None or not (region.journal or region.entangled or region.parent):
        return apply(*args, **kwargs)
    before_change(slot := slot_of(container))
    journal = region.journal
    if journal is None or slot.key not in journal.entries:
        return apply(*args, **kwargs)
    is_watched = journal.keep_others_changes(slot.key) or threading.active_count() > 1
    try:
        return apply(*args, **kwargs)
    finally:
        if is_watched and (region.staged or len(slot.owner) <= _LARGEST_COMPARED):
            journal.left[slot.key] = slot.identities()


def changed_unseen(container: object) -> None:
    """Call after we have changed a container without `change`."""
    for region in context.regions():
        if region.journal is not None:
            region.journal.left.pop(id(container), None)


def note_all(slots: Iterable[Slot]) -> None:
    """Call before running code that is not converted, and that may change any of these."""
    if here.region is not None and here.region.journal is not None:
        for slot in slots:
            here.region.journal.note(slot)
            changed_unseen(slot.owner)


def assign(slot: Slot, value: Any) -> None:
    if type(slot) is Items or type(slot) is Mapping:
        change(slot.owner, slot.write, value)
    else:
        before_change(slot)
        slot.write(value)


def watch(fn: Any) -> None:
    if here.region is not None and here.region.journal is not None:
        here.region.journal.watch(fn)


def entangle(container: Any, is_copy: bool = False) -> None:
    """Refuse changes to a container that has a copy, or that is one."""
    if here.region is not None:
        here.region.entangled[id(container)] = container
        if is_copy:
            here.region.entangled["copy", id(container)] = container


def copies() -> set[int]:
    """The identities of the copies that have been made, some of which nothing may hold any more."""
    return {
        key[1] for region in context.regions() for key in region.entangled if type(key) is tuple
    }


def origin_of(row: object) -> Origin | None:
    """Where in a list this copy is from, if it is still there."""
    for region in context.regions():
        if (origin := region.origins.get(id(row))) is not None:
            return origin if context.session().moves[id(origin.table)] == origin.moves else None
    return None


@contextlib.contextmanager
def keeping_in_step(container: object) -> Iterator[None]:
    """A change to `container` in here moves none of its rows, and parts no copy from its list."""
    outer, here.in_step = here.in_step, id(container)
    try:
        yield
    finally:
        here.in_step = outer


def is_entangled(container: Any) -> bool:
    return any(id(container) in region.entangled for region in context.regions())


def held_only_by(*holders: Any) -> set[int]:
    """The objects that nothing keeps alive but `holders` and our own records."""
    return ownership.exclusive(*_records(holders))


def references(slot: Slot, key: Any, *holders: Any) -> int:
    """How many references there are to `slot.entries()[key]`, beside `holders` and our records."""
    return ownership.other_references([slot.entries()[key]], *_records(holders))


def _records(also: Sequence[Any]) -> list[Any]:
    if here.session is not None:
        here.session.plain_lists.clear()
    records = {id(holder): holder for holder in also}
    for region in context.regions():
        journal = region.journal
        noted = () if journal is None else (journal.entries, journal.born)
        kept = region.homes, region.entangled, region.origins, *noted, *region.records
        records |= {id(record): record for record in kept if record}
    return list(records.values())


@dataclasses.dataclass
class Outcome:
    """What running a block would do."""

    result: Any
    #: New values for the slots that existed beforehand.
    changes: dict[Any, tuple[Slot, Any]]
    #: The identities of the objects that the block made.
    fresh: set[int]


def rehearse(region: Region, fn: Callable[[], Any]) -> Outcome:
    """Run `fn` in `region`, then put back everything that existed before."""
    journal = region.journal
    assert journal is not None
    held: list[Any] = []
    try:
        held.append(fn())
        held.append(journal.undo())
    except Interrupted as interrupted:
        journal.undo()
        journal.born.clear()
        raise interrupted.error from None
    except BaseException:
        # Also if an interrupt came in the middle of undoing.
        journal.undo()
        journal.born.clear()
        raise
    if (disturbed := journal.disturbed) is not None:
        raise Disturbed(disturbed)
    context.session().plain_lists.clear()
    records = held, journal.entries, region.entangled, region.origins, region.iterators
    fresh = ownership.exclusive(*records, born=journal.born)
    journal.entries, journal.born = {}, {}
    changes = {}
    for slot, new in held[1]:
        if id(slot.owner) in fresh:
            slot.write(new)
        elif isinstance(slot, Members):
            raise Refusal(causes.CHANGES_A_SET)
        else:
            changes[slot.key] = slot, new
    return Outcome(held[0], changes, fresh)
