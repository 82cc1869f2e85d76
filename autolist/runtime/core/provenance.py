"""What Python would know about an array that JAX does not: whose memory it shares, and whether
it may really be a Python number."""

from __future__ import annotations

import dataclasses
import itertools
import weakref
from collections import Counter
from collections.abc import Iterable
from typing import Any, TypeVar

import jax

from autolist.runtime.core.context import here

T = TypeVar("T")
#: Stands for memory that an earlier iteration of a staged loop made, and may have left with two
#: holders.
SHARED = -1
next_token = itertools.count().__next__


@dataclasses.dataclass(slots=True)
class Provenance:
    #: A weak reference to the array, kept for its callback, which removes this record.
    watcher: weakref.ref[jax.Array]
    #: The blocks of memory that it might be, or be part of, under NumPy's rules.
    memory: frozenset[int]
    #: Its one block, if nothing says that it may be a part of another array.
    token: int | None = None
    #: Where it surely is: a `storage.Link`.
    link: object = None
    #: Whether on some paths Python has a plain number here.
    promoted: bool = False
    #: Whether Python may have here an array that also exists elsewhere, as the same object.
    copied: bool = False
    #: Whether it has been given out as the stack of a list, which NumPy would make anew each time.
    is_stack: bool = False


def of(array: jax.Array, blocks: Iterable[int] = ()) -> Provenance:
    known = {} if here.session is None else here.session.arrays
    key = id(array)
    if key not in known:
        watcher = weakref.ref(array, lambda _: known.pop(key, None))
        given = frozenset(blocks)
        token = None if given else next_token()
        known[key] = Provenance(watcher, given if token is None else frozenset([token]), token)
    found: Provenance = known[key]
    return found


def _has_record(array: object) -> bool:
    return here.session is not None and id(array) in here.session.arrays


def new_memory() -> frozenset[int]:
    return frozenset([next_token()])


def memory(value: object) -> frozenset[int]:
    return of(value).memory if isinstance(value, jax.Array) and value.ndim else frozenset()


def known_memory(array: jax.Array) -> frozenset[int]:
    """`memory`, without starting a record for an array that nothing relates to."""
    return memory(array) if _has_record(array) else frozenset()


def share(array: T, blocks: Iterable[int]) -> T:
    """Note that `array` may be, or be a view of, the given memory."""
    if blocks and isinstance(array, jax.Array) and array.ndim:
        known, given = of(array, blocks), frozenset(blocks)
        if not given <= known.memory:
            known.memory, known.token = known.memory | given, None
    return array


def share_with(array: T, *sources: object) -> T:
    """Note that `array` may be, or be a view of, any of these arrays."""
    return share(array, frozenset().union(*map(memory, sources)))


def view(array: Any, base: Any) -> Any:
    """Note that `array` may be a view of `base`, in a way that cannot be followed."""
    return array if array is base else share(array, memory(base))


def note_repeats(arrays: Iterable[object]) -> None:
    """These become elements of one staged list, where each will be a copy.

    Two views may be apart, as the rows of a matrix are. A whole array meets each of its views.
    """
    shaped = [array for array in arrays if isinstance(array, jax.Array) and array.ndim]
    counts, blocks = Counter(map(id, shaped)), Counter[int | None]()
    for array in shaped:
        blocks.update(memory(array))
    for array in shaped:
        if counts[id(array)] > 1 or blocks[of(array).token] > 1:
            note_stored_twice(memory(array))


def note_overlaps(groups: Iterable[Iterable[object]]) -> None:
    """Each group has the arrays of some elements of one staged list."""
    blocks = Counter(x for group in groups for x in frozenset().union(*map(memory, group)))
    note_stored_twice(block for block, count in blocks.items() if count > 1)


def note_stored_twice(blocks: Iterable[int]) -> None:
    if here.session is not None:
        here.session.stored_twice.update(blocks)


def is_stored_twice(array: object) -> bool:
    """Whether a staged list may have two copies of it, where Python has one array."""
    return here.session is not None and not here.session.stored_twice.isdisjoint(memory(array))


def inherit(array: object, original: Any) -> Any:
    """`array` is `original` in another trace."""
    if _has_record(original) and isinstance(array, jax.Array):
        theirs = of(original)
        ours = of(share(array, theirs.memory), theirs.memory)
        ours.promoted |= theirs.promoted
        ours.copied |= theirs.copied
    return array


def is_promoted(array: Any) -> bool:
    return _has_record(array) and of(array).promoted


def is_copy(array: Any) -> bool:
    return _has_record(array) and of(array).copied
