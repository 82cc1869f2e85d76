"""Traced sizes and their bounds."""

from __future__ import annotations

import jax

from autolist import causes
from autolist.runtime.core import context, faults
from autolist.runtime.core.context import here
from autolist.runtime.core.refusal import Refusal
from autolist.runtime.numeric import indexing, memo, numbers
from autolist.runtime.numeric.numbers import Number, span_of
from autolist.runtime.numeric.spans import Span
from autolist.runtime.values.extents import within_capacity

Size = int | Number
#: A bound above this says no more than that the size is an int, so `capacity` is needed.
_LARGEST_BOUND = 2**24


def as_int(value: object) -> Size:
    """`operator.index`, for a value that may be traced."""
    if isinstance(value, jax.core.Tracer):
        return memo.shared("int", [value], lambda: indexing.as_index(value + 0))
    return indexing.as_index(value)


def bounded(size: Size) -> Size:
    """The size of an array that is to be made, with a bound that room can be set aside for."""
    faults.require(size >= 0, ValueError, "negative dimensions are not allowed")
    size, capacity = numbers.limited(size, Span(lo=0)), here.options.capacity
    if not indexing.is_symbolic(size) or span_of(size).hi <= _LARGEST_BOUND:
        return size
    if capacity is None:
        raise Refusal(causes.UNBOUNDED_SIZE)
    context.session().guessed_capacity = True
    return within_capacity(size, capacity)
