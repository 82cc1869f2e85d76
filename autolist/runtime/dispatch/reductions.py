"""`sum`, `any`, `all` and `next` as loops, so that order and rounding are Python's."""

from __future__ import annotations

import functools
import math
import struct
import sys
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from autolist.facts import Exit
from autolist.runtime.branching import conditions, distribute
from autolist.runtime.branching.branches import merge
from autolist.runtime.branching.conditions import truth
from autolist.runtime.core import buffer, context, rules
from autolist.runtime.dispatch import escape, special
from autolist.runtime.dispatch.comprehensions import Each, could_stage, for_each, iterate
from autolist.runtime.heap import births, journal
from autolist.runtime.numeric import arithmetic, numbers
from autolist.runtime.numeric.numbers import Number
from autolist.runtime.values import containers, jumps
from autolist.runtime.values.containers import contents
from autolist.runtime.values.forms import Tensor
from autolist.runtime.values.jumps import Jump
from autolist.runtime.values.segment import RUNS, Segment

_add: Callable[[Any, Any], Any] = special.BINARY["+"]
_FOUND = jumps.return_(None)

#: CPython's `sum` has a loop for each of these types of total, and runs them in this order. From
#: 3.12 on it compensates for rounding in the one for floats; 3.14 adds the one for complex numbers.
_TOTALS = (int, float, complex) if sys.version_info >= (3, 14) else (int, float)
_COMPENSATES_INTS = sys.version_info >= (3, 14)
#: An int leaves its loop unless it fits a C `long`, or from 3.14 on, a `Py_ssize_t`.
_C_BITS = 8 * struct.calcsize("n" if sys.version_info >= (3, 14) else "l")


def fold(iterable: object, start: object, step: Callable[[Any, Any], object]) -> Any:
    state = journal.new_variable(start, "the running result")
    for_each(iterable, lambda item: journal.assign(state, step(state.read(), item)))
    return state.read()


def sum_(*args: Any, **options: Any) -> object:
    if not 1 <= len(args) <= 2 - len(options) or options.keys() - {"start"}:
        return sum(*args, **options)
    iterable, start = contents(args[0]), args[1] if args[1:] else options.get("start", 0)
    has_runs = containers.has_runs(iterable)
    if rules.current().arrays and not isinstance(start, str | bytes | bytearray):
        return _in_order(iterable, start)  # Python's own `+` would promote as JAX does.
    is_numeric = isinstance(start, jax.Array) or numbers.kind_of(start) is not None
    if has_runs and is_numeric and all(map(_sums_at_once, iterable)):
        for part in containers.settled(iterable):
            start = _plus_segment(start, part) if type(part) is Segment else start + part
        return start
    is_plain = (
        type(iterable) in (list, tuple) and not has_runs and Number not in map(type, iterable)
    )
    if is_plain and not escape.is_calm():
        if any(special.defines(x, "__add__", "__radd__") for x in (start, *iterable)):
            return functools.reduce(_add, iterable, start)
    is_text = isinstance(start, str | bytes | bytearray)  # Python refuses these.
    if is_plain or is_text or not could_stage(iterable):
        total = sum(iterate(iterable), start)
        is_joined = type(total) is type(start) is list and total is not start
        return births.new(total) if is_joined else total
    return _in_order(iterable, start)


def _in_order(iterable: object, start: Any) -> object:
    if sys.version_info < (3, 12):
        return fold(iterable, start, _add)
    total, lost, _ = fold(
        iterable,
        (start, 0.0, _fits(start)),
        lambda state, item: distribute.apply(_plus, *state, item),
    )
    return distribute.apply(_corrected, total, lost)


def _plus(
    total: Any, lost: Any, in_loop: bool | Number, item: Any
) -> tuple[Any, Any, bool | Number]:
    """One step of CPython's `sum`: the total, what rounding took, and whether it still counts that.

    An item that a loop does not take ends it. Only a later loop can follow, never the same again.
    """
    kind = _type_of(total)
    if in_loop is False or kind not in _TOTALS or not _takes(kind, item):
        result = _add(_corrected(total, lost), item)
        if isinstance(result, jax.Array) or isinstance(_type_of(result), numbers.NumpyKind):
            return result, 0.0, in_loop  # It stays an array, so a loop need not carry the flag.
        later = _TOTALS[_TOTALS.index(kind) + 1 :] if kind in _TOTALS else ()
        return result, 0.0, _type_of(result) in later and in_loop
    if kind is int:
        result = total + item
        return result, 0.0, _fits(result) and in_loop
    if kind is complex:
        real = total.real + float(item.real)
        real_lost = lost.real + _rounding(total.real, float(item.real), real)
        imag, imag_lost = total.imag, lost.imag
        if type(item) is complex:
            imag += item.imag
            imag_lost += _rounding(total.imag, item.imag, imag)
        return complex(real, imag), complex(real_lost, imag_lost), in_loop
    is_float = _type_of(item) is float
    item = item if is_float else arithmetic.apply(float, item)
    result = total + item
    if is_float or _COMPENSATES_INTS:
        lost = lost + arithmetic.where(in_loop, _rounding(total, item, result), 0.0)
    return result, lost, in_loop


def _type_of(value: object) -> object:
    return numbers.kind_of(value) or type(value)


def _fits(value: object) -> bool:
    return not isinstance(value, int) or -(2 ** (_C_BITS - 1)) <= value < 2 ** (_C_BITS - 1)


def _takes(kind: object, item: object) -> bool:
    """Whether the loop for this type of total adds the item itself."""
    if kind is int:
        return _type_of(item) in (bool, int) and _fits(item)
    if kind is complex:
        return type(item) is complex or isinstance(item, int | float)
    is_number = _type_of(item) in numbers.PYTHON_KINDS or isinstance(item, int)
    return is_number and (_COMPENSATES_INTS or _fits(item))


def _rounding(a: float, b: float, result: float) -> float:
    """What `result`, the rounded sum of `a` and `b`, lacks. A `Number` may stand for any float."""
    return arithmetic.where(abs(a) >= abs(b), a - result + b, b - result + a)


def _corrected(total: object, lost: Any) -> Any:
    if type(total) is complex:
        return complex(_corrected(total.real, lost.real), _corrected(total.imag, lost.imag))
    if numbers.kind_of(total) is not float or numbers.same(lost, 0.0):
        return total
    matters = arithmetic.both(lost != 0, arithmetic.apply(math.isfinite, lost))
    return arithmetic.where(matters, total + lost, total)


def _sums_at_once(part: object) -> bool:
    if type(part) not in RUNS:
        return isinstance(part, jax.Array) or numbers.kind_of(part) is not None
    if type(part) is not Segment:
        return False
    # Inside a loop, going over all the padding each time would be quadratic.
    is_cheap = not context.is_staging() or part.is_known or part.rows <= 256
    return is_cheap and isinstance(part.form, Tensor) and part.form.dtype != bool


def _plus_segment(total: jax.Array | float, run: Segment) -> jax.Array:
    # In a direct call the data decides the length, and XLA would compile a sum for each.
    is_exact = type(run.length) is int and (run.length == run.rows or not context.is_direct())
    rows = run.length if is_exact else run.rows
    (data,) = run.window(rows)
    if not is_exact:
        data = jnp.where(
            run.mask(rows).reshape(-1, *[1] * (data.ndim - 1)), data, jnp.zeros_like(data)
        )

    def added(total: jax.Array | float) -> jax.Array:
        # Python's running total has the wider type from its first addition on.
        like = total + jnp.zeros_like(data, shape=data.shape[1:])
        return total + buffer.cast(jnp.sum(data, 0, like.dtype), like.dtype, like.weak_type)

    return merge(run.length > 0, distribute.apply(added, total), total)


def first(iterable: Each, *default: object) -> Any:
    """`next` of a generator expression."""

    def none_found() -> Jump | None:
        return jumps.return_(next(iter(()), *default))

    jump = conditions.unless(for_each(iterable, jumps.return_), none_found)
    return jump.value


def exists(iterable: object, test: Callable[[Any], Any]) -> bool | Number:
    """Whether `test` holds for some item. It is not applied to the items after that one."""
    jump = for_each(iterable, lambda item: conditions.jump_if(test(item), _FOUND))
    return False if jump is None else jump.kind == int(Exit.RETURN)


def any_(iterable: object, /) -> bool | Number:
    return exists(iterable, truth) if could_stage(iterable) else any(map(truth, iterate(iterable)))


def all_(iterable: object, /) -> bool | Number:
    if not could_stage(iterable):
        return all(map(truth, iterate(iterable)))
    return arithmetic.negate(exists(iterable, conditions.not_))
