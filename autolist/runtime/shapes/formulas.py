"""Recognising a mask that is written twice.

    x[x > 0] = jnp.log(x[x > 0])

Python computes two arrays here. Known to be equal, they select the same places: no element has to
be moved, and no length checked.
"""

from __future__ import annotations

import weakref
from collections.abc import Hashable
from typing import TypeVar

import jax

from autolist.runtime.numeric.numbers import Number

T = TypeVar("T")
#: Operators and operands in prefix order. Arrays with equal formulas have equal elements.
Formula = tuple[Hashable, ...]
#: `alive = alive & (x > 0)` in a loop that unrolls would make them ever longer.
_LONGEST = 32
#: By identity, for as long as the value lives.
_known: dict[int, tuple[object, Formula]] = {}


def _remember(value: object, formula: Formula) -> Formula:
    key, known = id(value), _known
    return known.setdefault(key, (weakref.ref(value, lambda _: known.pop(key, None)), formula))[1]


def of(value: object) -> Formula:
    if type(value) in (bool, int, float):
        return ((type(value), value),)
    # Anything else may change, as an array of NumPy's can, so it is equal to nothing.
    is_immutable = isinstance(value, jax.Array | Number)
    return _remember(value, (object(),)) if is_immutable else (object(),)


def noted(result: T, operator: str, *operands: object) -> T:
    """`result`, which one of Python's operators has made of these operands."""
    if isinstance(result, jax.core.Tracer) and result.ndim and result.dtype == bool:
        formula = (operator, *(part for operand in operands for part in of(operand)))
        if len(formula) <= _LONGEST:
            _remember(result, formula)
    return result
