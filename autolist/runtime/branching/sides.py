"""What one side of a branch would do."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from types import CellType
from typing import Any

import jax

from autolist.facts import Exit
from autolist.runtime.branching.crossing import Crossing
from autolist.runtime.core import graph
from autolist.runtime.core.symbolic import ANYTHING
from autolist.runtime.heap import journal, references
from autolist.runtime.heap.census import Census
from autolist.runtime.heap.journal import Slot
from autolist.runtime.heap.storage import Storage
from autolist.runtime.values import jumps, unify
from autolist.runtime.values.forms import Policy
from autolist.runtime.values.jumps import Jump
from autolist.runtime.values.transport import Substitution


@dataclasses.dataclass
class Side:
    result: Any
    changes: dict[Any, tuple[Slot, Any]] = dataclasses.field(default_factory=dict)
    policy: Policy = unify.by_identity
    #: By identity, the objects that it made.
    fresh: dict[int, object] = dataclasses.field(default_factory=dict)
    #: The exception, if this side cannot get to its end.
    error: Exception | None = None
    #: The storages that it wrote to. Those that are still held have their root before and after.
    storages: frozenset[object] = frozenset()
    roots: dict[Storage, tuple[object, jax.Array]] = dataclasses.field(default_factory=dict)
    crossing: Crossing | None = None

    @property
    def exits(self) -> frozenset[Exit]:
        return self.result.exits if type(self.result) is Jump else jumps.NEXT.exits

    def value_of(self, slot: Slot) -> Any:
        if self.error is not None:
            return ANYTHING
        return self.changes[slot.key][1] if slot.key in self.changes else slot.read()

    def root_of(self, storage: Storage, before: object) -> object:
        if storage in self.roots:
            return self.roots[storage][1]
        return ANYTHING if self.error is not None or storage in self.storages else before

    def keeps(self, slot: Slot, key: object) -> bool:
        """Whether this entry of the slot still refers to the same object afterwards."""
        return (
            self.error is None and slot.entries(self.value_of(slot)).get(key) is slot.entries()[key]
        )

    def holders(self, besides: Slot) -> Iterator[object]:
        """Its result, and the objects that it changed or stored, but for one slot."""
        yield self.result
        for slot, new in self.changes.values():
            if slot.key != besides.key:
                yield slot.owner, slot.contents(new)

    def stores(self, container: object) -> int:
        """How many references to an older container there are in what the side changed."""
        return self.references(
            [slot.contents(new) for slot, new in self.changes.values()], container
        )

    def references(self, values: list[object], container: object) -> int:
        count = 0

        def counted(value: object) -> list[object]:
            nonlocal count
            parts = references.held_by(value)
            count += sum(part is container for part in parts)
            if references.may_have_own_containers(value) and type(value) is not Jump:
                return parts
            # What is older, a variable too, is counted where it is.
            is_older = (references.is_recorded(x) or type(x) is CellType for x in parts)
            return [x for x, old in zip(parts, is_older) if not old or id(x) in self.fresh]

        for _ in graph.reachable([tuple(values)], counted):
            pass
        return count

    def substitute(self, substitution: Substitution) -> None:
        self.result = substitution(self.result)
        for key, (slot, value) in self.changes.items():
            self.changes[key] = slot, substitution.of_slot(slot, value)


def refill_private_containers(replacer: Side, keeper: Side) -> None:
    """If nothing else holds the old list or dict, `xs = ys` cannot be told from `xs[:] = ys`.

    The two sides then merge as changes to one container, instead of as a choice between two.
    """
    while any(_refilled(*entry, replacer, keeper) for entry in _replaced(replacer, keeper)):
        pass


def _replaced(replacer: Side, keeper: Side) -> list[tuple[Slot, Any]]:
    """The entries whose container one side keeps, and the other replaces by one of its own."""
    return [
        (slot, key)
        for slot, value in replacer.changes.values()
        for key, new in slot.entries(value).items()
        if type(new) in (list, dict)
        and type(slot.entries().get(key)) is type(new)
        and replacer.policy(new) is False
        and keeper.keeps(slot, key)
    ]


def _refilled(slot: Slot, key: object, replacer: Side, keeper: Side) -> bool:
    old, new = slot.entries()[key], slot.entries(replacer.value_of(slot))[key]
    in_results = replacer.references([replacer.result], old) + keeper.references(
        [keeper.result], old
    )
    if in_results or keeper.stores(old) != (slot.key in keeper.changes) or Census().count(old) != 1:
        return False
    # The replacer may have stored the old one elsewhere, as in `groups.append(xs); xs = []`.
    stores = replacer.stores(old)
    contents = journal.slot_of(old)
    if type(old) is dict and list(new) != list(keeper.value_of(contents)):
        return False
    if stores:
        _store_a_copy(replacer, old, replacer.value_of(contents), stores > 1)
    entries = slot.entries(replacer.value_of(slot))
    replacer.changes[id(old)] = contents, entries[key]
    replacer.changes[slot.key] = slot, slot.of_entries(entries | {key: old})
    return True


def _store_a_copy(side: Side, old: object, copy: object, is_aliased: bool) -> None:
    substitution, policy = Substitution(lambda array: array, side.fresh), side.policy
    substitution.visited[id(old)] = copy
    side.substitute(substitution)
    side.policy = lambda container: is_aliased if container is copy else policy(container)
