"""`a[i] = x` on a JAX array, with NumPy's meaning: every alias and view sees the change."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Sequence

import jax

from autolist import causes
from autolist.errors import StagingWarning
from autolist.runtime.core import context, provenance, updates
from autolist.runtime.core.refusal import NeedsAddresses, Refusal, user_location
from autolist.runtime.dispatch import arrays, overlaps
from autolist.runtime.heap import addresses, census, storage
from autolist.runtime.heap.storage import Step
from autolist.runtime.numeric import indexing
from autolist.runtime.values import aliases
from autolist.runtime.values.aliases import Reference


def holders_of(
    array: jax.Array, also: Sequence[Reference], skipped: object = None
) -> list[Reference]:
    """Those who must see a write to `array`, or a refusal if one of them cannot."""
    if addresses.are_followed():
        return overlaps.holders_of(array, also)
    if provenance.SHARED in provenance.memory(array):
        raise aliases.WritesSharedArray
    holders = aliases.holders(array, skipped=skipped, also=also)
    aliases.require_exact(array, holders)
    own, memory = storage.link(array).storage, provenance.memory(array)
    for reader in context.session().readers:
        if storage.link(reader.array).storage is not own:
            if memory & provenance.memory(reader.array):
                raise NeedsAddresses(causes.UNCERTAIN_ALIAS.of(holder="a loop over its rows"))
    return holders


def assign(array: jax.Array, key: object, value: object, holders: Sequence[Reference]) -> None:
    """`array[key] = value`, for the latest version of an array."""
    link = storage.link(array)
    where = user_location()
    if link.steps and not _is_worth_following(array, holders):
        link.storage.written_at = where
        link = storage.detach(array)
    root = storage.root_of(array)
    new = _written(root, link.steps, key, storage.latest(value))
    link.storage.written_at = where
    updates.note_write(new, root)
    storage.publish(link.storage, provenance.share(new, provenance.memory(root)), root)
    aliases.refresh(holders, overlaps.spread(array, key, holders))


def _is_worth_following(view: jax.Array, holders: Sequence[Reference]) -> bool:
    """Whether anything can see a write to `view` in the array that it is a view of."""
    link = storage.link(view)
    if any(step.write is None and step.key is None for step in link.steps):
        return False  # NumPy would raise. JAX's users expect `broadcast_to` to make a new array.
    if addresses.are_followed() or any(holder.value is not view for holder in holders):
        return True
    return any(
        storage.link(reader.array).storage is link.storage and reader.step not in link.steps
        for reader in context.session().readers
    )


def as_one_key(outer: object, inner: object) -> tuple[object, ...] | None:
    """`m[i][j]` is `m[i, j]`, which touches one element and not a row. None for other keys."""
    first, rest = (key if type(key) is tuple else (key,) for key in (outer, inner))
    return (
        (*first, *rest) if all(map(indexing.is_integer, first)) and arrays.is_basic(inner) else None
    )


def _written(root: jax.Array, steps: Sequence[Step], key: object, value: object) -> jax.Array:
    """`root` after `view[key] = value`, where `steps` lead to the view."""
    steps = list(steps)
    while steps and steps[-1].key and (joined := as_one_key(steps[-1].key, key)):
        key = joined
        steps.pop()
    bases = [root]
    for step in steps:
        bases.append(step.read(bases[-1]))
    new: jax.Array = arrays.written(bases.pop(), key, value)
    for step, base in zip(reversed(steps), reversed(bases), strict=True):
        new = arrays.written(base, step.key, new) if step.write is None else step.write(base, new)
    return new


def require_one_name(array: jax.Array, view: object, variable: Sequence[Reference]) -> None:
    """For `array.shape = ...`, which gives the variable a reshaped `view`, and no other holder."""

    def path(value: object) -> list[Step]:
        # A step that is no index may give the same object in NumPy, as `atleast_1d` does.
        link = storage.known_link(value)
        return [step for step in (link.steps if link else ()) if step.key is not None]

    names = [x for x in holders_of(array, variable) if path(x.value) == path(array)]
    is_view = (link := storage.known_link(view)) and link.storage is storage.link(array).storage
    # A loop over its rows holds it too, and so may an expression that is waiting for this call.
    rows = (reader.array for reader in context.session().readers)
    is_read = any(storage.is_same_view(array, x) for x in rows)
    is_held = is_read or any(storage.is_same_view(array, x) for x in census.waiting())
    if names[1:] or is_held or not is_view or addresses.are_followed():
        raise Refusal(causes.SETS_A_SHAPE)


def warn_if_lost(arguments: Iterable[object]) -> None:
    """Call as the outermost function returns None. Its caller's arrays are as they were."""
    for array in arguments:
        link = storage.known_link(array)
        if link is None or (where := link.storage.written_at) is None:
            continue
        assert isinstance(array, jax.Array)
        if not aliases.holders(array):
            warnings.warn_explicit(
                "this assigns into an argument, but the caller's JAX array cannot change, and the "
                "function returns nothing. Return the array",
                StagingWarning,
                *where,
            )
