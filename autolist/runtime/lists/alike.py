"""Ordinary lists of like things, such as a network's layers, which a loop can take as one stack.

    for layer in layers:              # One loop, over the stacked weights.
        x = x @ layer["w"]

The loop's body gets a copy of each element. `rows.py` takes a change to that back to the list.
"""

from __future__ import annotations

from collections.abc import Sequence

import jax
import numpy as np

from autolist import causes
from autolist.runtime.core import buffer, context, nodes, provenance
from autolist.runtime.core.refusal import Refusal, named
from autolist.runtime.core.symbolic import Numeric
from autolist.runtime.lists import rope
from autolist.runtime.numeric import numbers
from autolist.runtime.numeric.numbers import Number
from autolist.runtime.values import unify
from autolist.runtime.values.forms import Leaf


def may_be_alike(items: Sequence[object]) -> bool:
    """A quick look, for every loop over a list. `element` has the last word."""
    first = items[0]
    if context.session().is_cautious:
        return False
    if isinstance(first, jax.Array):
        return all(isinstance(item, jax.Array) for item in items)
    is_whole = type(first) is np.ndarray or nodes.split(first) is not None
    return is_whole and len(set(map(type, items))) == 1


def element(items: Sequence[object], index: Number) -> object:
    """A copy of `items[index]`."""
    context.session().optional_stagings += 1
    form = unify.describe(items[0], unify.as_copies)
    forms = (unify.describe(item, unify.as_copies) for item in items)
    if form.variety or any(other != form for other in forms):
        raise Refusal(causes.UNLIKE_ITEMS.of(list=named(items, f"a {type(items).__name__}")))
    form = unify.element_form(items, unify.as_copies)
    columns = zip(*map(form.pack, items), strict=True)
    leaves = (_read(leaf, column, index) for leaf, column in zip(form.leaves, columns, strict=True))
    return rope.borrowed(form.build(leaves))


def _read(leaf: Leaf, column: Sequence[object], index: Number) -> object:
    """Python's numbers stay as well known as they are in an unrolled loop, as far as can be."""
    first = column[0]
    if not isinstance(first, jax.Array) and all(numbers.same(x, first) for x in column):
        return first
    if index.is_static and not any(isinstance(x, jax.Array | Numeric) for x in column):
        return numbers.looked_up(column, index)
    stack = leaf.column(column)
    row = buffer.read(stack, numbers.array_of(index, np.int32))
    return leaf.from_array(provenance.view(row, stack))
