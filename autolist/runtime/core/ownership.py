"""Finding, from reference counts, the objects that nobody else holds.

This tells a list that a library made inside a loop body from one that was there before. An object
in a cycle counts as held by somebody else, which is the safe mistake.
"""

from __future__ import annotations

import gc
import sys
import types
from collections import Counter
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from autolist.runtime.core.symbolic import Numeric

_ATOMIC = (
    int,
    float,
    str,
    type(None),
    type,
    types.ModuleType,
    types.CodeType,
    types.FrameType,
    types.TracebackType,
    np.ndarray,
    Numeric,
)
_CONTAINERS = frozenset([list, tuple, dict, types.CellType])


def is_atomic(value: object) -> bool:
    """Whether a search for containers can stop here."""
    return isinstance(value, _ATOMIC) or (
        type(value) not in _CONTAINERS and isinstance(value, jax.Array)
    )


def _references(parent: object) -> list[tuple[Any, int, int]]:
    """Each child, how often `parent` refers to it, and its reference count."""
    children = [child for child in gc.get_referents(parent) if not is_atomic(child)]
    claims = Counter(map(id, children))
    distinct = {id(child): child for child in children}
    del children
    counts = {key: sys.getrefcount(distinct[key]) for key in distinct}
    return [(distinct[key], claims[key], counts[key]) for key in distinct]


# What the measuring itself adds differs between versions of Python.
_OVERHEAD = _references([[]])[0][2] - 1


def exclusive(*roots: object, born: Mapping[int, object] | None = None) -> set[int]:
    """The identities of the objects that only `roots` keep alive, and of those in `born`."""
    return _search(roots if born is None else (*roots, born), born or {})[0]


def other_references(boxed: list[Any], *roots: object) -> int:
    """How many references to the one item in `boxed` come from elsewhere than it and `roots`."""
    claims = _search((boxed, *roots), {})[1][id(boxed[0])]
    return _references(boxed)[0][2] - _OVERHEAD - claims


def _search(roots: tuple[Any, ...], born: Mapping[int, object]) -> tuple[set[int], Counter[int]]:
    found = set(born)
    claimed: Counter[int] = Counter()
    pending = [*roots, *born.values()]
    while pending:
        pending += _claim(pending.pop(), claimed, found)
    return found, claimed


def _claim(parent: object, claimed: Counter[int], found: set[int]) -> list[Any]:
    owned = []
    for child, claims, count in _references(parent):
        claimed[id(child)] += claims
        if claimed[id(child)] == count - _OVERHEAD and id(child) not in found:
            found.add(id(child))
            owned.append(child)
    return owned
