"""Keeping equal ints recognisable, by computing each only once."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar, cast

import jax

from autolist.runtime.core import context
from autolist.runtime.core.context import here
from autolist.runtime.numeric import numbers
from autolist.runtime.numeric.numbers import Number, span_of

T = TypeVar("T")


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
