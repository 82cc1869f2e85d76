"""`np.asarray` of a list whose elements are traced, with the dtype that NumPy would give."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np

from autolist.runtime.core import buffer, context, rules
from autolist.runtime.core.symbolic import Numeric
from autolist.runtime.lists import rope, stacking
from autolist.runtime.numeric import numbers
from autolist.runtime.numeric.numbers import span_of
from autolist.runtime.values import containers, padded, segment
from autolist.runtime.values.choice import Choice
from autolist.runtime.values.padded import AnyArray
from autolist.runtime.values.search import everything_in
from autolist.runtime.values.segment import Segment


def is_traced(value: object) -> bool:
    """Whether NumPy would meet a tracer in `value`, where traced arrays are JAX's."""
    if context.is_direct() or rules.current().arrays:
        return False
    return any(map(_is_traced_part, everything_in(containers.contents(value))))


def _is_traced_part(part: object) -> bool:
    if type(part) is Segment:
        return not part.is_known or any(isinstance(x, jax.core.Tracer) for x in part.data)
    if isinstance(part, Numeric):
        return not numbers.is_static(part)
    return isinstance(part, jax.core.Tracer | Choice | segment.Hidden)


def as_numpy_would(value: object) -> AnyArray:
    """`np.asarray(value)`: Python's numbers take 64 bits, and dtypes are promoted as in NumPy."""
    value = containers.contents(value)
    if isinstance(value, list | tuple | deque):
        return _stacked(containers.settled(list(value)))
    if type(value) is Choice:
        return stacking.as_one_array(value)
    if padded.is_array(value):
        return value
    return numbers.array_of(value, np.asarray(numbers.sample(value)).dtype)


def _whole(value: object) -> jax.Array:
    if padded.is_padded(array := as_numpy_would(value)):
        array._refuse_()
    return cast(jax.Array, array)


def _joined(blocks: Sequence[jax.Array]) -> jax.Array:
    dtype = np.result_type(*{block.dtype for block in blocks})
    with jax.enable_x64(True):
        return jnp.concatenate([buffer.cast(block, dtype) for block in blocks])


def _stacked(parts: Sequence[object]) -> AnyArray:
    if not parts:
        return buffer.cast(np.zeros(0), np.dtype(float))
    if segment.Hidden in map(type, parts):
        parts = [rope.coalesced(parts)]
    blocks, masks = [], []
    for part in parts:
        if type(part) is Segment:
            run, rows = stacking.narrowed(part), span_of(part.length).hi
            data = run.window(rows)
            with jax.enable_x64(True):
                blocks.append(run.mapped(_whole, data, rows))
            masks.append(run.mask(rows))
        else:
            element = _whole(part)
            with jax.enable_x64(True):
                blocks.append(jnp.expand_dims(element, 0))
            masks.append(jnp.ones(1, bool))
    stack, length = _joined(blocks), segment.length_of(parts)
    if type(length) is int and length == len(stack):
        return stack
    if any(type(part) is Segment and type(part.length) is not int for part in parts[:-1]):
        order = jnp.argsort(~jnp.concatenate(masks), stable=True)
        with jax.enable_x64(True):
            stack = stack[order]
    return padded.first_rows(stack, length)
