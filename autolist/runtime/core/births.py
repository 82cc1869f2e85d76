"""Which objects the code being traced has made, recorded where it makes them.

    for x in xs:
        pair = [x, x]    # New in each iteration, so it is not state of the loop,
        pair.append(0)   # even while a debugger holds on to it.

What a library makes is not seen here. `ownership` finds that by its reference count.
"""

from __future__ import annotations

import gc
from types import FunctionType
from typing import TypeVar

from autolist import facts
from autolist.runtime.core import context, graph, nodes, ownership, reach
from autolist.runtime.core.context import here

T = TypeVar("T")
#: The record keeps its objects alive, so it ends at this many.
_MOST = 2000


def new(made: T) -> T:
    """Note that the running code has just made this container or object."""
    if here.region is not None and (journal := here.region.journal) is not None:
        if len(journal.born) < _MOST and not hasattr(type(made), "__del__"):
            journal.born[id(made)] = made
    return made


def made_by(result: T, *given: object) -> T:
    """Note the containers in `result`, which a call with no effects made from `given`."""
    parts = [x for x in graph.reachable([result], nodes.children) if nodes.split(x) is not None]
    if parts := [part for part in parts if not nodes.is_immutable(part)]:
        older = set(map(id, graph.reachable(given, _held_by)))
        for part in parts:
            if id(part) not in older:
                new(part)
    return result


def _held_by(value: object) -> list[object]:
    if type(value) is FunctionType:
        return reach.from_function(value)
    return [] if ownership.is_atomic(value) else gc.get_referents(value)


def hand_over(*values: object) -> None:
    """Call before and after code that may keep these, and with what it returns."""
    for region in context.regions():
        if region.journal is not None:
            region.journal.born.clear()


def stored(owner: object, *values: object) -> None:
    """Call as `values` are put into an attribute of `owner`."""


def variables(cells: FunctionType) -> FunctionType:
    """Note the variables of a call that has just begun. They are in the closure of `cells`."""
    if here.region is not None and here.region.journal is not None:
        known = facts.lookup(cells.__code__)
        for name, cell in zip(cells.__code__.co_freevars, cells.__closure__ or (), strict=True):
            if known is not None and name in known.variables:
                new(cell)
    return cells


def lose_track() -> None:
    """Call as code runs that may do what cannot be undone, and keep anything anywhere."""
    context.session().irreversible = True
    for region in context.regions():
        if region.journal is not None:
            region.journal.born.clear()
