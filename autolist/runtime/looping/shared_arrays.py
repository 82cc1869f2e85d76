"""Which of a loop's carried arrays have a second holder, who would see `a[i] = x` in Python."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from typing import Any

import jax

from autolist.runtime.core import context, provenance
from autolist.runtime.heap import addresses, storage
from autolist.runtime.heap.journal import Slot
from autolist.runtime.looping.carry import Carried
from autolist.runtime.looping.request import Spec
from autolist.runtime.looping.state import State
from autolist.runtime.values import aliases


def find(
    states: Collection[State], returned: Slot, outside: list[Any], spec: Spec
) -> Iterator[Carried]:
    """Those not yet planned as shared. `outside` has the arrays that the body only reads."""
    staying = [item for state in states if state.slot is not returned for item in state.carried]
    arrays = [
        item for item in staying if item.placeholder is not None and provenance.memory(item.after)
    ]
    emitted = [array for state in states for array in state.emitted]
    for item in arrays:
        others = [other.after for other in staying if not _is_one_storage(item, other)]
        memory = provenance.memory(item.after)
        shared = (
            provenance.SHARED in memory
            or (not item.is_in_place and provenance.is_stored_twice(item.after))
            or any(memory & provenance.memory(other) for other in (*outside, *emitted, *others))
        )
        if not item.plan.shared and (shared or _starts_shared(item, staying, spec)):
            yield item


def note_repeats(states: Collection[State], captured: Iterable[object]) -> None:
    """Note the lists to which two iterations may give the same array.

        for x in xs:
            out.append(v)    # From outside the loop, or state that may stay as it is.

    `captured` has what the body reads from outside, but for rows that it takes one at a time.
    """
    lists = [
        x for x in states if x.element is not None and any(y.stored.shape for y in x.element.leaves)
    ]
    if not lists:
        return
    arrays = [item for state in states for item in state.carried if item.placeholder is not None]
    outside = _memory(captured)
    old = outside | _memory(item.placeholder for item in arrays)
    for state in lists:
        buffers = [] if state.emitted else [x for x in state.carried if x.placeholder is not None]
        results = [*state.emitted, *(item.after for item in buffers)]
        gained = _memory(results) - _memory(item.placeholder for item in buffers)
        # What an iteration takes from the state is new to the list only if the one before made it.
        sources = [item for item in arrays if gained & provenance.memory(item.placeholder)]
        if gained & outside or _memory(item.after for item in sources) & (old | gained):
            provenance.note_stored_twice(gained)
        state.has_repeats = any(map(provenance.is_stored_twice, results))


def _memory(arrays: Iterable[object]) -> frozenset[int]:
    return frozenset().union(*map(provenance.memory, arrays)) - {provenance.SHARED}


def learn_memory(carried: Iterable[Carried], outside: list[Any], first_token: int) -> bool:
    """While addresses are followed: note what memory each array may have, and tell if that is news.

    The tokens from `first_token` on are those of the trace that has just ended.
    """
    # One that the body was the first to look at has passed for a new array in every iteration.
    is_news = any(addresses.is_newer(array, first_token) for array in outside)
    for item in carried:
        if item.placeholder is not None:
            memory = {
                x if x < first_token else provenance.SHARED for x in provenance.memory(item.after)
            }
            is_news |= not memory <= provenance.memory(item.placeholder)
            item.plan.memory |= memory
    return is_news


def _is_one_storage(a: Carried, b: Carried) -> bool:
    if a.is_in_place and b.is_in_place:
        return storage.link(a.initial).storage is storage.link(b.initial).storage
    return a is b


def _starts_shared(item: Carried, staying: list[Carried], spec: Spec) -> bool:
    if not isinstance(item.initial, jax.Array):
        return False
    memory, own = provenance.memory(item.initial), storage.link(item.initial).storage
    if provenance.SHARED in memory:  # An enclosing loop carries it, and it has a second holder.
        return True
    holders = aliases.holders(item.initial, spec.body)
    read = [x.array for x in context.session().readers if memory & provenance.memory(x.array)]
    if not item.is_in_place:
        return bool(holders[1:] or read) or provenance.is_stored_twice(item.initial)
    # Those that are carried with it see every write.
    leaving = [x.initial for x in staying if x.plan.varies and not x.is_in_place]
    return (
        any(memory & provenance.memory(array) for array in leaving)
        or any(storage.link(array).storage is not own for array in read)
        or not aliases.are_exact(item.initial, holders)
    )
