"""`sum`, `any`, `all` and `next` as loops, so that order and rounding are Python's."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable
from types import CellType
from typing import Any

import jax
import jax.numpy as jnp

from autolist.facts import Exit
from autolist.runtime.branching import conditions, distribute
from autolist.runtime.branching.branches import merge
from autolist.runtime.branching.conditions import truth
from autolist.runtime.core import buffer, context, journal
from autolist.runtime.core.refusal import Refusal
from autolist.runtime.dispatch.comprehensions import could_stage, for_each, iterate
from autolist.runtime.numeric import arithmetic, numbers
from autolist.runtime.numeric.numbers import Number
from autolist.runtime.values import containers, jumps
from autolist.runtime.values.containers import contents
from autolist.runtime.values.forms import Tensor
from autolist.runtime.values.segment import RUNS, Segment

_FOUND = jumps.return_(None)


def fold(iterable: Any, start: Any, step: Callable[[Any, Any], Any]) -> Any:
    state = journal.Variable(CellType(start), "the running result")
    for_each(iterable, lambda item: journal.assign(state, step(state.read(), item)))
    return state.read()


def sum_(*args: Any, **options: Any) -> Any:
    if not 1 <= len(args) <= 2 or options.keys() - {"start"}:
        return sum(*args, **options)
    iterable, start = contents(args[0]), args[1] if args[1:] else options.get("start", 0)
    has_runs = containers.has_runs(iterable)
    is_numeric = isinstance(start, jax.Array) or numbers.kind_of(start) is not None
    if has_runs and is_numeric and all(map(_sums_at_once, iterable)):
        for part in containers.settled(iterable):
            start = _plus_segment(start, part) if type(part) is Segment else start + part
        return start
    is_plain = (
        type(iterable) in (list, tuple) and not has_runs and Number not in map(type, iterable)
    )
    if is_plain or not could_stage(iterable):
        return sum(iterate(iterable), start)
    if sys.version_info < (3, 12):
        return fold(iterable, start, operator.add)
    state = fold(iterable, (start, 0.0), lambda state, item: distribute.apply(_plus, *state, item))
    return distribute.apply(_corrected, *state)


def _plus(total: Any, lost: Any, item: Any) -> tuple[Any, Any]:
    """From Python 3.12 on, `sum` keeps track of what rounding takes from a total of floats."""
    kinds = numbers.kind_of(total), numbers.kind_of(item)
    if kinds[0] is not float or kinds[1] not in numbers.PYTHON_KINDS:
        return _corrected(total, lost) + item, 0.0
    result = total + item
    if kinds[1] is not float:
        return result, lost
    is_larger = abs(total) >= abs(item)
    return result, lost + arithmetic.where(is_larger, total - result + item, item - result + total)


def _corrected(total: Any, lost: Any) -> Any:
    if numbers.kind_of(total) is not float or numbers.same(lost, 0.0):
        return total
    matters = arithmetic.both(lost != 0, arithmetic.apply(math.isfinite, lost))
    return arithmetic.where(matters, total + lost, total)


def _sums_at_once(part: Any) -> bool:
    if type(part) not in RUNS:
        return isinstance(part, jax.Array) or numbers.kind_of(part) is not None
    # Inside a loop, going over all the padding each time would be quadratic.
    is_cheap = type(part) is Segment and (
        not context.is_staging() or part.is_known or part.rows <= 256
    )
    return is_cheap and isinstance(part.form, Tensor) and part.form.dtype != bool


def _plus_segment(total: Any, run: Segment) -> Any:
    rows = run.length if type(run.length) is int else run.rows
    (data,) = run.window(rows)
    if type(run.length) is not int:
        data = jnp.where(
            run.mask(rows).reshape(-1, *[1] * (data.ndim - 1)), data, jnp.zeros_like(data)
        )

    def added(total: Any) -> Any:
        # Python's running total has the wider type from its first addition on.
        like = total + jnp.zeros_like(data, shape=data.shape[1:])
        return total + buffer.cast(jnp.sum(data, 0, like.dtype), like.dtype, like.weak_type)

    return merge(run.length > 0, distribute.apply(added, total), total)


def first(iterable: Any, *default: Any) -> Any:
    """`next` of a generator expression, which cannot be used again afterwards."""

    def none_found() -> Any:
        return jumps.return_(next(iter(()), *default))

    jump = conditions.unless(for_each(iterable, jumps.return_), none_found)
    iterable.generator = _spent()
    return jump.value


def _spent() -> Any:
    raise Refusal(
        "a generator is used again after `next` searched it under a transformation",
        "Use a `for` loop with `break`",
    )
    yield


def exists(iterable: Any, test: Callable[[Any], Any]) -> Any:
    """Whether `test` holds for some item. It is not applied to the items after that one."""
    jump = for_each(iterable, lambda item: conditions.jump_if(test(item), _FOUND))
    return False if jump is None else jump.kind == int(Exit.RETURN)


def any_(iterable: Any, /) -> Any:
    return exists(iterable, truth) if could_stage(iterable) else any(map(truth, iterate(iterable)))


def all_(iterable: Any, /) -> Any:
    if not could_stage(iterable):
        return all(map(truth, iterate(iterable)))
    return arithmetic.negate(exists(iterable, conditions.not_))
