"""`a += b` and the other augmented assignments, up to the store of their result."""

from __future__ import annotations

import operator
from collections import deque
from collections.abc import MutableSequence
from types import FunctionType
from typing import cast

import jax
import numpy as np

from autolist import causes
from autolist.runtime.branching import distribute
from autolist.runtime.core import context, rules, trust
from autolist.runtime.core.context import here
from autolist.runtime.core.refusal import Refusal, named
from autolist.runtime.core.symbolic import StagedValue, stands_for, type_of
from autolist.runtime.dispatch import (
    calls,
    comprehensions,
    escape,
    foreign,
    special,
)
from autolist.runtime.heap import journal
from autolist.runtime.lists import rope
from autolist.runtime.numeric import numbers, numpy_views
from autolist.runtime.numeric.numbers import Number
from autolist.runtime.values import containers, tables

#: By symbol, the name of the method that works in place, and the function that calls it.
IN_PLACE_METHODS = {symbol: f"__i{op.method[2:]}" for symbol, op in special.ARITHMETIC.items()}
_IN_PLACE = {symbol: getattr(operator, name) for symbol, name in IN_PLACE_METHODS.items()}
_IMMUTABLE = frozenset([int, float, bool, str, tuple, complex, bytes])


def before_numpy_change(target: object, *values: object) -> None:
    if not issubclass(type_of(target), np.ndarray) or here.session is None:
        return
    if context.is_staging() or not context.is_direct() and escape.is_unknown((target, values)):
        raise Refusal(causes.WRITES_NUMPY.of(array=named(target, "a NumPy array")))
    numpy_views.before_change(target)


def inplace(target: object, symbol: str, operand: object) -> object:
    """`target <symbol>= operand`."""
    if type(target) in _IMMUTABLE:
        return special.BINARY[symbol](target, operand)
    return _inplace(target, symbol, operand)


@distribute.on(0)
def _inplace(target: object, symbol: str, operand: object) -> object:
    kind = type(target)
    if type_of(target) is np.ndarray:
        before_numpy_change(target)
    if here.session is None:
        return _IN_PLACE[symbol](target, operand)
    if arrays := rules.for_array(target):
        return augmented_array(arrays, target, symbol, operand, in_place=True)
    method = getattr(kind, IN_PLACE_METHODS[symbol], None)
    if method is None or isinstance(target, jax.Array):
        return special.BINARY[symbol](target, operand)
    if isinstance(target, list | deque) and type(method) is not FunctionType:
        return _in_sequence(target, symbol, operand)
    if method is MutableSequence.__iadd__ and isinstance(target, StagedValue):
        calls.call(getattr(target, "extend"))(operand)  # noqa: B009
        return target
    if type(method) is FunctionType and trust.is_user_code(method):
        result = calls.call(method)(target, operand)
        return special.BINARY[symbol](target, operand) if result is NotImplemented else result
    if tables.is_staged(target) or tables.is_staged(operand):
        tables.call(target, IN_PLACE_METHODS[symbol], operand)
        return target
    if isinstance(target, list | deque | dict | set):
        return journal.change(target, _IN_PLACE[symbol], target, operand)
    return foreign.unknown(_IN_PLACE[symbol], f"`{symbol}=` on a {kind.__name__}")(target, operand)


def augmented_array(
    arrays: rules.ArrayRules, target: object, symbol: str, operand: object, in_place: bool
) -> object:
    op = special.ARITHMETIC[symbol].native
    result = distribute.apply(lambda x: arrays.augment(target, op, x, in_place), operand)
    return special.BINARY[symbol](target, operand) if result is NotImplemented else result


@distribute.on(2)
def _in_sequence(target: list[object] | deque[object], symbol: str, operand: object) -> object:
    """`+=` or `*=` by the method of `list` or `deque` itself."""
    if symbol == "*" and type(target) is list and stands_for(operand, *numbers.TYPES):
        containers.install(target, rope.repeated(target, cast(Number, operand)))
        return target
    if symbol == "*":
        rope.realize_if_bounded(target)
    # Python asks the operand first, as a sequence's own `+=` ranks below any `__radd__`.
    asked = special.user_method(operand, special.ARITHMETIC[symbol].reflected)
    if asked and (result := asked(target)) is not NotImplemented:
        return result
    if symbol == "+" and not hasattr(type(containers.contents(operand)), "__radd__"):
        comprehensions.extend(target, operand)
        return target
    return journal.change(target, _IN_PLACE[symbol], target, operand)
