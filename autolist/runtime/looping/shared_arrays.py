"""Which of a loop's carried arrays have a second holder, who would see `a[i] = x` in Python."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any

import jax

from autolist.runtime.core import provenance
from autolist.runtime.core.journal import Slot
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
        others = [*outside, *emitted, *(other.after for other in staying if other is not item)]
        memory = provenance.memory(item.after)
        shared = provenance.SHARED in memory or any(
            memory & provenance.memory(other) for other in others
        )
        if not item.plan.shared and (shared or _starts_shared(item, spec)):
            yield item


def _starts_shared(item: Carried, spec: Spec) -> bool:
    return isinstance(item.initial, jax.Array) and bool(
        aliases.holders(item.initial, spec.body)[1:]
    )
