"""Traced sizes: their bounds, and keeping equal ones recognisable."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar, cast

import jax

from autolist import causes
from autolist.runtime.core import context, faults
from autolist.runtime.core.context import here
from autolist.runtime.core.refusal import Refusal
from autolist.runtime.numeric import indexing, numbers
from autolist.runtime.numeric.numbers import Number, span_of
from autolist.runtime.numeric.spans import Span
from autolist.runtime.values.extents import within_capacity

T = TypeVar("T")
Size = int | Number
#: A bound above this says no more than that the size is an int, so `capacity` is needed.
_LARGEST_BOUND = 2**24


def _key(value: object) -> Hashable:
    if isinstance(value, jax.Array):
        return id(value)
    if terms := numbers.terms_of(value):
        return frozenset(terms.items()), cast(Number, value).const, span_of(value)
    return (value,)


def shared(name: str, operands: Sequence[object], compute: Callable[[], T]) -> T:
    """`compute()`, which is the same object each time for the same operands.

    That is how `x[:k]` and `y[:k]` are known to be of one length, with no check at run time.
    """
    key = name, *map(_key, operands)
    for region in context.regions():
        if key in region.numbers:
            return cast(T, region.numbers[key][1])
    result = compute()
    if here.region is not None and context.is_current(here.region):
        here.region.numbers[key] = operands, result  # An array's identity must stay its own.
    return result


def as_int(value: object) -> Size:
    """`operator.index`, for a value that may be traced."""
    if isinstance(value, jax.core.Tracer):
        return shared("int", [value], lambda: indexing.as_index(value + 0))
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
