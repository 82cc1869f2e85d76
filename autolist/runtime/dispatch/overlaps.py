"""Showing a write to the arrays that overlap the written one only for some data.

`heap/addresses.py` has the idea.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import jax
import jax.numpy as jnp

from autolist.runtime.core import context, provenance
from autolist.runtime.dispatch import arrays
from autolist.runtime.heap import addresses, storage
from autolist.runtime.heap.storage import Address, Storage
from autolist.runtime.values import addressed, aliases, containers
from autolist.runtime.values.aliases import Reference
from autolist.runtime.values.segment import Segment

_FAMILIES = (jnp.integer, jnp.floating, jnp.complexfloating)


def holders_of(array: jax.Array, also: Sequence[Reference]) -> list[Reference]:
    """Those who may see a write to `array`, or a refusal if one of them cannot be shown it."""
    slots = [reader.holder for reader in context.session().readers]
    read = [Reference(slot.read(), slot.name, slot) for slot in slots]
    holders = aliases.holders(array, also=[*also, *read], whole_segments=True)
    holders = [holder for holder in holders if _may_overlap(array, holder.value)]
    for holder in holders:
        if holder.slot is None or not _can_follow(array, holder.value):
            raise aliases.UncertainAlias(holder.label)
    return holders


def _is_alike(a: jax.Array, b: jax.Array) -> bool:
    """A weakly typed array may have taken another width where two paths met."""
    shared = (jnp.issubdtype(a.dtype, x) and jnp.issubdtype(b.dtype, x) for x in _FAMILIES)
    return a.dtype == b.dtype or any(shared)


def _columns(array: jax.Array, run: Segment) -> dict[int, bool]:
    """Those of `addressed.columns` in which an element may overlap `array`."""
    memory = provenance.memory(array)
    return {
        place: has_address
        for place, has_address in addressed.columns(run.form).items()
        if _is_alike(array, run.data[place]) and memory & provenance.memory(run.data[place])
    }


def _may_overlap(array: jax.Array, value: object) -> bool:
    if not isinstance(value, jax.Array):
        assert isinstance(value, Segment)
        return bool(_columns(array, value))
    ours, theirs = (storage.link(x).storage for x in (array, value))
    are_two_allocations = ours.is_allocation and theirs.is_allocation
    return ours is theirs or _is_alike(array, value) and not are_two_allocations


def _can_follow(array: jax.Array, value: object) -> bool:
    if not isinstance(value, jax.Array):
        assert isinstance(value, Segment)
        return addresses.is_known(array) and all(_columns(array, value).values())
    is_sure = storage.link(array).storage is storage.link(value).storage
    return is_sure or addresses.is_known(array) and addresses.is_known(storage.root_of(value))


def spread(array: jax.Array, key: object, holders: Sequence[Reference]) -> dict[int, Segment]:
    """Call after `array[key]` was assigned. Gives, by identity, the segments to put in place."""
    own = storage.link(array).storage
    others: dict[Storage, jax.Array] = {}
    runs: dict[int, Segment] = {}
    for value in (holder.value for holder in holders):
        if isinstance(value, Segment):
            runs[id(value)] = value
        elif isinstance(value, jax.Array) and storage.link(value).storage is not own:
            others[storage.link(value).storage] = value
    if not others and not runs:
        return {}
    values, written = _written_part(storage.latest(array), key)
    if not values.size:
        return {}

    def overlaid(data: jax.Array, at: Address) -> jax.Array:
        new = addresses.overlaid(data, at, values, written)
        return provenance.share(new, provenance.memory(data))

    for other, value in others.items():
        root, other.written_at = storage.root_of(storage.latest(value)), own.written_at
        storage.publish(other, overlaid(root, addresses.of(root)), root)
    for identity, run in runs.items():
        data = list(run.data)
        for place in _columns(array, run):
            data[place] = overlaid(data[place], Address(*data[place + 1 : place + 3]))
        runs[identity] = containers.announced(dataclasses.replace(run, data=tuple(data)))
    return runs


def _written_part(array: jax.Array, key: object) -> tuple[jax.Array, Address]:
    """The new elements. Giving the old ones too does no harm, as the others have them already."""
    address = addresses.of(array)
    if arrays.is_basic(key) and isinstance(part := arrays.read(array, key), jax.Array):
        return part, address._replace(offsets=arrays.read(address.offsets, key))
    return array, address
