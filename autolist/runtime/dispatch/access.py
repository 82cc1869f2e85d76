"""Reading items and variables."""

from __future__ import annotations

from collections import defaultdict, deque
from types import FunctionType
from typing import Any

import jax
import numpy as np

from autolist.runtime.branching import distribute
from autolist.runtime.core import context, faults, rules, trust
from autolist.runtime.core.context import here
from autolist.runtime.core.symbolic import UNDEFINED, StagedValue, Symbolic, stands_for
from autolist.runtime.dispatch import arrays, calls, escape, special
from autolist.runtime.heap import births, journal
from autolist.runtime.lists import rope
from autolist.runtime.looping import sources
from autolist.runtime.numeric import indexing, numbers
from autolist.runtime.numeric.spans import Span
from autolist.runtime.shapes import subscripts
from autolist.runtime.values import containers, tables
from autolist.runtime.values.containers import Parts


def item(value: Any, key: Any, *more: object) -> object:
    """`value[key]`, and then the same with each of `more`."""
    kind = type(value)
    if type(key) is int and (
        kind is tuple or kind is str or (kind is list and not containers.has_runs(value))
    ):
        if key < 0 and kind is list and context.is_staging():
            rope.note_lookback(value, key)
        result = value[key]
    elif kind is dict and type(key) in (str, int) and not tables.is_staged(value):
        result = value[key]
    elif here.session is None:
        result = value[key]
    else:
        result = _item(value, key)
    return item(result, *more) if more else result


@distribute.on(0, 1)
def _item(value: Any, key: Any) -> object:
    kind = type(value)
    if own := rules.for_array(value):
        key = own.subscript(value, key)
    if isinstance(value, StagedValue):
        return value._item_(key)
    if isinstance(value, list | tuple | str | deque | range):
        key = special.as_index(key)
    if isinstance(value, jax.Array):
        return arrays.read(value, key)
    if subscripts.is_at(value) and subscripts.is_needed(value.array, key):
        return subscripts.At(value.array, key)
    if isinstance(value, jax.Ref):
        return escape.with_plain_values(key, value.__getitem__)
    method = getattr(kind, "__getitem__", None)
    if method in (list.__getitem__, tuple.__getitem__, deque.__getitem__, str.__getitem__) and (
        containers.has_runs(value) or indexing.has_symbolic(key)
    ):
        if type(key) is not slice:
            return rope.get(value, key)
        return births.new(rope.sliced(value, key)) if kind in (list, Parts) else value[key]
    if method is list.__getitem__ and type(key) is slice:
        return births.new(value[key])
    if kind is np.ndarray and indexing.has_symbolic(key):
        return indexing.numpy_subscript(value, key)
    if kind is range and indexing.is_symbolic(key):
        return sources.Range(value.start, value.stop, value.step)._item_(key)
    if isinstance(value, dict) and method is dict.__getitem__:
        if kind is dict and stands_for(key, int) and set(map(type, value)) == {int}:
            if len(value) <= tables.FEW_KEYS or not tables.is_needed(value, key):
                return _by_key(value, key)
        if tables.is_needed(value, key):
            return tables.call(value, "__getitem__", key)
        if type(value) is defaultdict and key not in value and value.default_factory:
            made = calls.call(value.default_factory)()
            journal.change(value, value.__setitem__, key, made)
        return value[key]
    if type(method) is FunctionType and not isinstance(value, type):
        return (
            calls.call(value.__getitem__)(key)
            if trust.is_user_code(method) or not escape.is_calm()
            else value[key]
        )
    return value[key]


def _by_key(table: dict[int, Any], key: Any) -> object:
    matches = [key == known for known in table]
    faults.require(sum(matches) > 0, KeyError, "{0}", key)
    position = numbers.limited(
        sum(i * match for i, match in enumerate(matches)), Span(0, len(table) - 1)
    )
    return rope.read(list(table.values()), position)


def bound(variable: FunctionType) -> object:
    """Read a variable that may have no value."""
    (cell,) = variable.__closure__ or ()
    value = journal.Variable(cell).read()
    if value is not UNDEFINED and not isinstance(value, Symbolic):
        return value
    name = variable.__code__.co_freevars[0]
    message = f"cannot access local variable '{name}' where it is not associated with a value"
    return distribute.without_undefined(value, message)


def whole(value: object) -> object:
    """A traced integer as a symbolic one, the same each time, so that it cancels in a width."""
    if not isinstance(value, jax.Array) or here.region is None:
        return value
    is_traced = here.region.staged or indexing.is_symbolic(value)
    if not is_traced or value.ndim or not np.issubdtype(value.dtype, np.integer):
        return value
    if value.dtype.itemsize < 4:  # Its sums may wrap around.
        return value
    return context.region().numbers.setdefault(id(value), (value, indexing.as_index(value + 0)))[1]
