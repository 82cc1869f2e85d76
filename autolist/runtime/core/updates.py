"""Writes into arrays, remembered so that a conditional write costs a row and not a whole array."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from autolist.runtime.core import buffer, context, provenance
from autolist.runtime.core.context import here


class Write(NamedTuple):
    base: Any
    block: ArrayLike
    starts: Sequence[Any]
    #: A traced flag, or None for a write that always happens.
    enabled: ArrayLike | None = None


class Rework(NamedTuple):
    """A loop, a branch or a scattered write made `result` from `base`."""

    result: jax.Array
    base: jax.Array
    #: The two are equal unless this traced flag has the value `when`.
    flag: jax.Array | None = None
    when: bool = True


def of_row(data: jax.Array, index: Any, row: ArrayLike, enabled: ArrayLike | None) -> Write:
    return Write(data, lax.expand_dims(row, (0,)), buffer.starts_of(data, index), enabled)


def applied(write: Write) -> jax.Array:
    base, block, starts, enabled = write
    with buffer.precision(base.dtype):
        if enabled is not None:
            before = lax.dynamic_slice(base, starts, np.shape(block), allow_negative_indices=False)
            block = lax.select(enabled, block, before)
        return lax.dynamic_update_slice(base, block, starts, allow_negative_indices=False)


def perform(write: Write) -> jax.Array:
    """`applied`, and remembered."""
    result = applied(write)
    if (region := context.staged_region()) is not None:
        region.writes[id(result)] = result, write
    return result


def note(rework: Rework) -> None:
    if (region := context.staged_region()) is not None:
        region.reworked[id(rework.result)] = rework


def note_write(result: jax.Array, base: jax.Array) -> None:
    """For an assignment of any kind. One that `perform` did is known in more detail already."""
    if here.region is not None and id(result) not in here.region.writes:
        note(Rework(result, base))


def origin(array: jax.Array, region: context.Region) -> jax.Array:
    """The array from which `region` made this one, by writes, loops and branches."""
    while True:
        step = region.reworked.get(id(array)) or region.writes.get(id(array), (None, None))[1]
        if step is None or step.base is array:
            return array
        array = step.base


def _history(array: jax.Array) -> tuple[list[Any], list[Write]]:
    """`array` and its earlier versions, newest first, and the writes between them."""
    writes = {} if here.region is None else here.region.writes
    versions, steps = [array], []
    while id(versions[-1]) in writes:
        steps.append(writes[id(versions[-1])][1])
        versions.append(steps[-1].base)
    return versions, steps


def between(before: jax.Array, after: jax.Array) -> list[Write] | None:
    """The writes that made `after` from `before`, in order, if writes did."""
    versions, steps = _history(after)
    return next((steps[:i][::-1] for i, version in enumerate(versions) if version is before), None)


def _unless(flag: jax.Array, when: bool, array: jax.Array) -> jax.Array:
    """An earlier array that this one equals unless `flag` is `when`, or else the array itself."""
    rework = None if here.region is None else here.region.reworked.get(id(array))
    return rework.base if rework and rework.flag is flag and rework.when == when else array


def _last_shared(flag: jax.Array, of_a: list[Any], of_b: list[Any]) -> tuple[Any, int, int] | None:
    """An array that is right whatever the flag, and how many writes each side has made since."""
    places = {id(b): j for j, b in enumerate(of_b)}
    for i, a in enumerate(of_a):
        if (j := places.get(id(a), places.get(id(_unless(flag, True, a))))) is not None:
            return a, i, j
        if a is _unless(flag, False, of_b[-1]):
            return of_b[-1], i, len(of_b) - 1
    return None


def select(flag: jax.Array, a: jax.Array, b: Any) -> jax.Array:
    """`a if flag else b` for arrays of one type."""
    (versions_a, steps_a), (versions_b, steps_b) = _history(a), _history(b)
    if shared := _last_shared(flag, versions_a, versions_b):
        result, i, j = shared
        for taken, steps in (flag, steps_a[:i]), (~flag, steps_b[:j]):
            for step in reversed(steps):
                enabled = taken if step.enabled is None else taken & step.enabled
                result = perform(step._replace(base=result, enabled=enabled))
    else:
        with buffer.precision(a.dtype):
            result = lax.select(flag, a, b)
    return provenance.share_with(result, a, b)
