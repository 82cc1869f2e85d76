"""NumPy's storage and views, for arrays that cannot change.

    row = m[i]    # A view: the storage of `m`, and the step `[i]` from its root.
    row[j] = x    # Makes a new root, the storage's next version. Every holder then gets its view
                  # of that one, and `latest` brings up to date an array that was missed.

This is what is known for sure. Arrays that only may share memory are in `provenance`.
"""

from __future__ import annotations

import dataclasses
import itertools
import weakref
from collections.abc import Callable
from typing import NamedTuple, TypeVar, cast

import jax

from autolist import causes
from autolist.errors import Location
from autolist.runtime.core import context, provenance
from autolist.runtime.core.context import here
from autolist.runtime.core.refusal import Refusal

T = TypeVar("T")
#: Numbers versions and steps in the order in which they are made.
now = itertools.count(1).__next__


@dataclasses.dataclass(frozen=True, eq=False)
class Step:
    """How a view is taken of an array."""

    read: Callable[[jax.Array], jax.Array]
    #: Gives the array with new contents in the view. None if NumPy's view is read-only.
    write: Callable[[jax.Array, jax.Array], jax.Array] | None = None
    #: The index, for a step that is one, which is written as any other index is.
    key: tuple[object, ...] | None = None
    #: Whether the view of a contiguous array is contiguous.
    is_contiguous: bool = False
    #: When it was made, if it has traced parts. It cannot leave the trace that those are from.
    made: int = 0


class Version(NamedTuple):
    number: int
    #: Gives the root, or None if nothing holds that any more.
    root: Callable[[], jax.Array | None]
    #: The root as it was before the first write of the block being traced.
    entry: jax.Array | None = None


class Address(NamedTuple):
    """Where an array is in NumPy's memory, as values that the program computes."""

    #: For each element, its place in the allocation.
    offsets: jax.Array
    #: A few ints that name the allocation.
    block: jax.Array


@dataclasses.dataclass(eq=False)
class Storage:
    #: The `provenance` token of its memory, if its root is a whole new array.
    token: int | None = None
    #: That of its root, if the data decides it.
    address: Address | None = None
    #: Its last version outside any trace. Those inside one are in the journal, and end with it.
    untraced: Version | None = None
    written_at: Location | None = None

    @property
    def is_allocation(self) -> bool:
        return self.token is not None and self.address is None


class Link(NamedTuple):
    """Where an array is in its storage."""

    storage: Storage
    version: int = 0
    #: None for the root itself.
    root: jax.Array | None = None
    steps: tuple[Step, ...] = ()


def known_link(value: object) -> Link | None:
    known = None if here.session is None else here.session.arrays.get(id(value))
    return None if known is None else cast("Link | None", known.link)


def link(array: jax.Array) -> Link:
    return known_link(array) or detach(array)


def detach(array: jax.Array) -> Link:
    """Make `array` the root of a storage of its own."""
    known = provenance.of(array)
    known.link = result = Link(Storage(known.token))
    return result


def root_of(array: jax.Array) -> jax.Array:
    root = link(array).root
    return array if root is None else root


def view(array: jax.Array, base: jax.Array, step: Step) -> jax.Array:
    """Note that `array` is `step.read(base)`, which NumPy would make a view."""
    if array is not base and array.ndim and base.ndim and here.session is not None:
        storage, version, _, steps = link(base)
        _place(array, Link(storage, version, root_of(base), (*steps, step)))
    return array


def _place(array: jax.Array, where: Link) -> None:
    provenance.view(array, where.root)
    provenance.of(array).link = where


def is_same_view(a: object, b: object) -> bool:
    """Whether Python has one array where staging has these two versions of it."""
    x, y = known_link(a), known_link(b)
    return x is not None and y is not None and x.storage is y.storage and x.steps == y.steps


def _newest(storage: Storage) -> Version | None:
    for region in context.regions():
        if region.journal is not None and storage in region.journal.versions:
            return cast(Version, region.journal.versions[storage])
    return storage.untraced


def latest(value: T) -> T:
    """`value`, with every write that its storage has seen since it was read."""
    if here.session is None or not here.session.array_writes or not (old := known_link(value)):
        return value
    version = _newest(old.storage)
    if version is None or version.number <= old.version:
        return value
    if (root := version.root()) is None:
        raise Refusal(causes.OUTDATED_ARRAY.of(where=old.storage.written_at))
    array = root
    for step in old.steps:
        array = step.read(array)
    if array is not root:
        _place(array, old._replace(version=version.number, root=root))
    return cast(T, array)


def publish(storage: Storage, root: jax.Array, before: jax.Array) -> jax.Array:
    """Make `root` the next version of `storage`, after `before`."""
    if (other := known_link(root)) is not None and (other.storage is not storage or other.steps):
        root = root.copy()  # As for `a[:] = b`, where JAX may hand back `b` itself.
    number, journal = now(), context.region().journal
    provenance.of(root, provenance.memory(before)).link = Link(storage, number)
    context.session().array_writes += 1
    if journal is not None:
        earlier = cast("Version | None", journal.versions.get(storage))
        entry = before if earlier is None else earlier.entry
        journal.versions[storage] = Version(number, lambda: root, entry)
        return root
    # A loop in Python may fill any number of arrays, which must not all stay alive.
    storage.untraced = Version(number, weakref.ref(root))
    context.session().last_written.put(storage, root)
    for reader in context.session().readers:
        reader.array = latest(reader.array)
    return root
