"""Names for the places that a loop changes, by which another trace finds the same places.

A path starts with the position of a root, such as the loop's body:

    (1, "agent", "memory", CONTENTS)    # The elements of the list `agent.memory`, from root 1.
"""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from types import FunctionType, SimpleNamespace

from autolist import facts
from autolist.runtime.core import nodes, table
from autolist.runtime.core.symbolic import Symbolic
from autolist.runtime.heap import journal
from autolist.runtime.heap.journal import Entry, Slot, Variable
from autolist.runtime.values.aliases import Follows

Path = tuple[str | int, ...]
CONTENTS = "[...]"
_MOST_PLACES, _MOST_PARTS = 400, 32


def _steps(value: object) -> Iterator[tuple[str | int, Slot | None, object]]:
    """What is directly inside `value`: the name of each part, its slot if it has one, and it."""
    kind: type = type(value)
    if type(value) is FunctionType:
        for name, cell in journal.cells(value).items():
            yield name, (slot := Variable(cell, name)), slot.read()
    elif isinstance(value, Follows):
        parts = (*value._holds_(), *value._runs_())
        yield from ((i, x if isinstance(x, Slot) else None, x) for i, x in enumerate(parts))
    elif (own := table.inside(value)) is not None:
        yield 0, None, own
    elif kind in (list, deque, dict):
        yield CONTENTS, journal.slot_of(value), None
        if type(value) is dict:
            yield from ((key, None, x) for key, x in value.items() if type(key) is str)
    elif kind is SimpleNamespace or nodes.is_plain_class(kind) and not issubclass(kind, Symbolic):
        fields = object.__getattribute__(value, "__dict__")
        yield from ((name, Entry(value, name), x) for name, x in fields.items())


def named(roots: Sequence[object], wanted: Iterable[object]) -> dict[object, Path]:
    """By key, the shortest path to each of the `wanted` slots that is near enough."""
    missing, found = set(wanted), dict[object, Path]()
    pending = deque(((i,), root) for i, root in enumerate(roots))
    seen: dict[int, object] = {}
    while pending and missing and len(seen) < _MOST_PLACES:
        path, value = pending.popleft()
        if id(value) in seen or nodes.is_atomic(value) or _is_a_helper(value, path):
            continue
        seen[id(value)] = value
        for step, slot, part in itertools.islice(
            _steps(value), _MOST_PARTS * (1 + (len(path) < 2))
        ):
            if slot is not None and slot.key in missing:
                missing.remove(slot.key)
                found[slot.key] = (*path, step)
            pending.append(((*path, step), part))  # type: ignore[arg-type]
    return found


def _is_a_helper(value: object, path: Path) -> bool:
    """The closures of our own functions lead nowhere that matters."""
    return type(value) is FunctionType and len(path) > 4 and not facts.lookup(value.__code__)


def find(roots: Sequence[object], path: Path) -> Slot | None:
    slot, value = None, roots[int(path[0])]
    for name in path[1:]:
        found = next((step[1:] for step in _steps(value) if step[0] == name), None)
        if found is None:
            return None
        slot, value = found
    return slot
