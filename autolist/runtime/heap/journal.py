"""A record of every place that traced code changes, so that the changes can be undone."""

from __future__ import annotations

import contextlib
import dataclasses
import threading
from collections.abc import Callable, Iterable, Iterator
from types import CellType, FunctionType
from typing import Any, ParamSpec, TypeVar

from autolist import causes, facts
from autolist.runtime.core import context, reach
from autolist.runtime.core.context import Origin, Region, here
from autolist.runtime.core.refusal import Interrupted, NeedsAddresses, Refusal, named
from autolist.runtime.core.table import Keyed
from autolist.runtime.heap import births, references
from autolist.runtime.heap.slots import Attribute as Attribute
from autolist.runtime.heap.slots import (
    Entry,
    Identities,
    Items,
    Mapping,
    Members,
    Slot,
    Variable,
    cells,
    slot_of,
)

#: A whole call stops keeping a journal at this size, and can then no longer be tried again.
_MOST_ENTRIES = 20_000
#: Outside staged code, other threads' changes are only looked for in containers up to this size.
_LARGEST_COMPARED = 1000
#: How often a block is traced again because another thread changed one of its containers.
_MOST_DISTURBANCES = 3

P = ParamSpec("P")
T = TypeVar("T")


class Journal:
    def __init__(self) -> None:
        #: By its key, each slot that may have changed, and its value before.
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


class ChangesACopy(NeedsAddresses):
    def __init__(self, slot: Slot) -> None:
        what = named(slot.owner, f"a {type(slot.owner).__name__}")
        super().__init__(causes.CHANGES_A_COPY.of(what=what))


class NeedsTable(Refusal):
    """A dict or a set must get a table where it was made, outside the block being traced."""

    def __init__(self, container: Keyed) -> None:
        what = named(container, f"a {type(container).__name__}")
        super().__init__(causes.TRACED_KEYS.of(container=what))
        self.container = container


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
    if (session := here.session) is not None and not is_in_step and type(slot) is Items:
        if id(slot.owner) in session.loans:
            raise ChangesACopy(slot)
        if id(slot.owner) in session.moves:
            session.moves[id(slot.owner)] += 1
        if session.may_borrow:
            session.rearranged.add(id(slot.owner))
    region = here.region
    if region is not None and region.journal is not None:
        if region.staged or len(region.journal.entries) < _MOST_ENTRIES:
            region.journal.note(slot)
        else:
            births.lose_track()


def change(container: object, apply: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """`apply(*args, **kwargs)`, which changes a list, deque, dict or set."""
    if here.session is None or id(container) in here.session.private:
        return _change(container, apply, *args, **kwargs)
    size = len(container) if isinstance(container, list) else 0
    try:
        return _change(container, apply, *args, **kwargs)
    finally:
        given = [value for value in (*args, *kwargs.values()) if value is not container]
        # Only the container can tell what an iterator has given it.
        if any(hasattr(type(value), "__next__") for value in given):
            if type(container) is list and apply is list.extend:
                given = references.held_by(container[size:])
            else:
                given = references.held_by(container)
        births.stored(container, *given)


def _change(container: object, apply: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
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


def new_variable(value: object, name: str) -> Variable:
    """For state that the runtime keeps on the user's behalf, as the total of a `sum`."""
    return Variable(births.new(CellType(value)), name)


def note_all(slots: Iterable[Slot]) -> None:
    """Call before running code that is not converted, and that may change any of these."""
    if here.region is not None and here.region.journal is not None:
        for slot in slots:
            here.region.journal.note(slot)
            changed_unseen(slot.owner)


def assign(slot: Slot, value: Any) -> None:
    if type(slot) in (Items, Mapping, Members):
        _change(slot.owner, slot.write, value)
        if not births.is_private(slot.owner) and not context.is_staging():
            births.stored(slot.owner, *references.held_by(value))
    else:
        before_change(slot)
        slot.write(value)
        if type(slot) is not Variable:
            births.stored(slot.owner, value)


def watch(fn: Any) -> None:
    """Call before converted code runs, which assigns its variables without telling us."""
    known = facts.lookup(fn.__code__) if type(fn) is FunctionType else None
    if known is not None and known.outer and known.is_function and here.session is not None:
        closure = cells(fn)
        for name in known.outer:
            slot = Variable(closure[name]) if name in closure else Entry(fn.__globals__, name)
            if not births.is_private(slot.owner):
                births.expose(slot.key, slot.holder)
    if here.region is not None and here.region.journal is not None:
        here.region.journal.watch(fn)


def entangle(container: Any, is_copy: bool = False) -> None:
    """Refuse changes to a container that has a copy, or that is one."""
    if here.region is not None:
        here.region.entangled[id(container)] = container
        if is_copy:
            here.region.entangled["copy", id(container)] = container


def copies() -> dict[int, object]:
    """By identity, the copies that have been made, some of which nothing may hold any more."""
    pairs = (pair for region in context.regions() for pair in region.entangled.items())
    return {key[1]: copy for key, copy in pairs if type(key) is tuple}


def is_copy(value: object) -> bool:
    return any(("copy", id(value)) in region.entangled for region in context.regions())


def is_false_identity(value: object) -> bool:
    """Whether `value` is, or is a tuple with, a copy of an object that equals only itself."""
    if isinstance(value, tuple):
        return any(map(is_false_identity, value))
    return type(value).__eq__ is object.__eq__ and is_copy(value)


def require_real(key: object) -> None:
    """For a key of a dict or a set."""
    if is_false_identity(key):
        raise Refusal(causes.IDENTITY_OF_COPIES)


def origin_of(row: object) -> Origin | None:
    """Where in a list this copy is from, if it is still there."""
    for region in context.regions():
        if (origin := region.origins.get(id(row))) is not None:
            return origin if context.session().moves[id(origin.table)] == origin.moves else None
    return None


@contextlib.contextmanager
def keeping_in_step(container: object) -> Iterator[None]:
    """Marks the changes that staging makes to keep a table and the copies of its rows alike.

    After `row[0] = x` both `row` and its table get new contents. Had the user's code given them
    those, `row` would no longer be known to be that element of the table.
    """
    outer, here.in_step = here.in_step, id(container)
    try:
        yield
    finally:
        here.in_step = outer


def is_entangled(container: Any) -> bool:
    return any(id(container) in region.entangled for region in context.regions())


@contextlib.contextmanager
def untangled(container: object) -> Iterator[None]:
    """Allow a change that brings `container` up to date with its copy."""
    regions = [x for x in context.regions() if x.entangled.pop(id(container), None) is not None]
    try:
        yield
    finally:
        for region in regions:
            region.entangled[id(container)] = container


@dataclasses.dataclass
class Outcome:
    """What running a block would do."""

    result: Any
    #: New values for the slots that existed beforehand.
    changes: dict[Any, tuple[Slot, Any]]
    #: By identity, the objects that the block made.
    fresh: dict[int, object]


def rehearse(region: Region, fn: Callable[[], Any]) -> Outcome:
    """Run `fn` in `region`, then put back everything that existed before."""
    journal = region.journal
    assert journal is not None
    try:
        result = fn()
        undone = journal.undo()
    except BaseException as error:
        # Also if an interrupt came in the middle of undoing.
        journal.undo()
        journal.born.clear()
        if isinstance(error, Interrupted):
            raise error.error from None
        raise
    if (disturbed := journal.disturbed) is not None:
        raise Disturbed(disturbed)
    context.session().plain_lists.clear()
    fresh, journal.entries, journal.born = journal.born, {}, {}
    changes = {}
    for slot, new in undone:
        if id(slot.owner) in fresh:
            slot.write(new)
        elif isinstance(slot, Members):
            raise NeedsTable(slot.owner)
        else:
            changes[slot.key] = slot, new
    return Outcome(result, changes, fresh)
