"""`sorted` and `list.sort`, for keys that are traced."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from autolist import causes
from autolist.runtime.core import buffer, context, faults
from autolist.runtime.core.refusal import Refusal
from autolist.runtime.dispatch import calls, comprehensions, special
from autolist.runtime.dispatch.comprehensions import Each
from autolist.runtime.library.polyfills import sorting as polyfills
from autolist.runtime.lists import rope
from autolist.runtime.numeric import numbers, subnormals
from autolist.runtime.values import containers, sharing, unify
from autolist.runtime.values.composites import Node
from autolist.runtime.values.forms import Form, Leaf
from autolist.runtime.values.segment import Segment


def sorted_(iterable: object, key: Callable[[object], Any] | None, reverse: bool) -> list[object]:
    """`sorted`, whose `key` is converted already."""
    if context.is_direct():
        real = list(comprehensions.iterate(iterable))
        return special.natively(
            lambda: sorted(real, key=key, reverse=reverse), real, special.COMPARING
        )
    items = comprehensions.list_(iterable)
    keys = items if key is None else comprehensions.list_(Each(items, key))
    if not containers.has_runs(keys):
        # What is known may settle it, as the names do in pairs of a name and an array.
        by_key = functools.partial(sorted, range(len(keys)), key=keys.__getitem__, reverse=reverse)
        try:
            places = special.natively(by_key, keys, special.COMPARING)
        except (Refusal, jax.errors.TracerBoolConversionError) as error:
            if getattr(error, "effect", False):
                raise
        else:
            return list(map(rope.expanded(items).__getitem__, places))
    run = rope.coalesced(containers.settled(keys))
    if _is_flat(run.form):
        order = _order(run, reverse)
    elif _has_vectors(run.form):
        raise Refusal(causes.UNSORTABLE.of(type=unify.summary(run.form)))
    else:
        places = calls.call(polyfills.order)(keys, reverse)
        found = rope.coalesced(containers.settled(places))
        order = buffer.cast(found.window(found.rows)[0], np.int32)
    whole = rope.coalesced(containers.settled(items))
    sharing.note_rows([whole], are_copies=True)
    result = whole.picked(lambda places: buffer.resize(order, len(places)), whole.length)
    return containers.new_list([dataclasses.replace(result, is_listed=result.is_known)])


def _is_flat(form: Form) -> bool:
    """Whether such keys are in the order of their leaves, each of which is one number."""
    if isinstance(form, Node):
        is_tuple = issubclass(kind := form.layout.kind, tuple) and kind.__lt__ is tuple.__lt__
        return is_tuple and all(map(_is_flat, form.children))
    return isinstance(form, Leaf) and not form.stored.shape


def _has_vectors(form: Form) -> bool:
    """Whether a tie would have Python ask for the truth of an array, which it has not."""
    if isinstance(form, Node) and form.layout.family in ("sequence", "record"):
        return any(map(_has_vectors, form.children))
    return isinstance(form, Leaf) and math.prod(form.stored.shape) > 1


def _order(keys: Segment, reverse: bool) -> jax.Array:
    """The index of each element in turn, with equal keys in their old order as in Python."""
    columns, is_real = map(lax.stop_gradient, keys.window(keys.rows)), keys.mask(keys.rows)
    places = jnp.arange(keys.rows, dtype=np.int32)
    with jax.enable_x64(True):
        split = (subnormals.sort_keys(x) if x.dtype == np.float64 else [x] for x in columns)
        operands = [~is_real, *itertools.chain(*split), -places if reverse else places]
        has_nan = jnp.stack([(column != column) & is_real for column in operands]).any()
        order = jnp.abs(lax.sort(operands, num_keys=len(operands))[-1])
    faults.refuse_unless(~has_nan, causes.SORTS_NAN)
    return order[numbers.array_of(keys.length, np.int32) - 1 - places] if reverse else order
