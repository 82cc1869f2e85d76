"""Writes into arrays, remembered so that a conditional write costs a row and not a whole array."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from jax import lax

from autolist.runtime.core import buffer, context, provenance
from autolist.runtime.core.context import here


class Write(NamedTuple):
    base: Any
    block: Any
    starts: Sequence[Any]
    #: A traced flag, or None for a write that always happens.
    enabled: Any = None


def of_row(data: Any, index: Any, row: Any, enabled: Any = None) -> Write:
    return Write(data, lax.expand_dims(row, (0,)), buffer.starts_of(data, index), enabled)


def applied(write: Write) -> Any:
    base, block, starts, enabled = write
    with buffer.precision(base.dtype):
        if enabled is not None:
            before = lax.dynamic_slice(base, starts, block.shape, allow_negative_indices=False)
            block = lax.select(enabled, block, before)
        return lax.dynamic_update_slice(base, block, starts, allow_negative_indices=False)


def perform(write: Write) -> Any:
    """`applied`, and remembered."""
    result = applied(write)
    if here.region is not None and here.region.staged and context.is_current(here.region):
        here.region.writes[id(result)] = result, write
    return result


def _history(array: Any) -> tuple[list[Any], list[Write]]:
    """`array` and its earlier versions, newest first, and the writes between them."""
    writes = {} if here.region is None else here.region.writes
    versions, steps = [array], []
    while id(versions[-1]) in writes:
        steps.append(writes[id(versions[-1])][1])
        versions.append(steps[-1].base)
    return versions, steps


def between(before: Any, after: Any) -> list[Write] | None:
    """The writes that made `after` from `before`, in order, if writes did."""
    versions, steps = _history(after)
    return next((steps[:i][::-1] for i, version in enumerate(versions) if version is before), None)


def select(flag: Any, a: Any, b: Any) -> Any:
    """`a if flag else b` for arrays of one type."""
    (versions_a, steps_a), (versions_b, steps_b) = _history(a), _history(b)
    positions = {id(version): i for i, version in enumerate(versions_b)}
    for i, result in enumerate(versions_a):
        if id(result) in positions:
            for taken, steps in (flag, steps_a[:i]), (~flag, steps_b[: positions[id(result)]]):
                for step in reversed(steps):
                    enabled = taken if step.enabled is None else taken & step.enabled
                    result = perform(step._replace(base=result, enabled=enabled))
            break
    else:
        with buffer.precision(a.dtype):
            result = lax.select(flag, a, b)
    return provenance.share(result, provenance.memory(a) | provenance.memory(b))
