"""The form of an array that takes its address along: see `heap/addresses.py`."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import cast

import jax
import numpy as np

from autolist import causes
from autolist.runtime.core import nodes
from autolist.runtime.core.refusal import Refusal
from autolist.runtime.heap import addresses
from autolist.runtime.heap.storage import Address
from autolist.runtime.values.choice import options_of
from autolist.runtime.values.forms import Form, Leaf, Tensor

_INDEX = np.dtype(np.int32)
_FEW_OBJECTS = 12


class _Allocation(Tensor):
    """The last of the three leaves, by which they are found among those of a list's element."""


@dataclasses.dataclass(frozen=True)
class Addressed(Form):
    """Its join with a form that has no address has none either."""

    array: Tensor

    @functools.cached_property
    def leaves(self) -> tuple[Leaf, ...]:
        block = _Allocation((1 + addresses.DEEPEST,), _INDEX)
        return self.array, Tensor(self.array.shape, _INDEX), block

    def accepts(self, value: object) -> bool:
        return self.array.accepts(value)

    def _pack(self, value: object) -> list[object]:
        if not isinstance(value, jax.Array) or not addresses.is_known(value):
            raise Refusal(causes.UNCERTAIN_ALIAS.of(holder="another variable"))
        return [self.array.coerce(value), *addresses.of(value)]

    def build(self, leaves: Iterator[object]) -> jax.Array:
        array, offsets, block = (leaf.build(leaves) for leaf in self.leaves)
        addresses.attach(array, Address(offsets, block))
        return cast(jax.Array, array)


def keeps_objects(elements: Sequence[object]) -> bool:
    """Whether these elements of a list stay themselves, with a choice's tag for an address.

    `cells[k].v += 1` is then a branch for each cell, and not a change to a copy.
    """
    if not addresses.are_followed() or len(elements) > _FEW_OBJECTS:
        return False
    return any(nodes.is_mutable(option) for x in elements for option in options_of(x))


def without_address(form: Form) -> Form:
    return form.array if isinstance(form, Addressed) else form


def columns(form: Form) -> dict[int, bool]:
    """Where the arrays are among the leaves of `form`, and whether each one's address follows."""
    found: dict[int, bool] = {}
    for place, leaf in enumerate(form.leaves):
        if type(leaf) is _Allocation:
            del found[place - 1]
            found[place - 2] = True
        elif leaf.stored.shape:
            found[place] = False
    return found
