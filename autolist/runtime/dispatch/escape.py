"""Preparing values for code that is not converted, which must never meet a stand-in."""

from __future__ import annotations

import gc
import operator
from collections import deque
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

import jax

from autolist.runtime.lists import rope
from autolist.runtime.lists.growable import Growable
from autolist.runtime.lists.stacking import Stack
from autolist.runtime.lists.tensor_list import TensorList
from autolist.runtime.staging import context, distribute, nodes, ownership, screening
from autolist.runtime.staging.choice import Choice
from autolist.runtime.staging.context import here
from autolist.runtime.staging.numbers import Number
from autolist.runtime.staging.refusal import Refusal
from autolist.runtime.staging.symbolic import Aware, Symbolic


def is_calm() -> bool:
    """Whether no stand-in can exist, so that everything may be left to Python."""
    region = here.region
    return region is None or (
        region.journal is None and not context.session().segments and context.is_direct()
    )


def contents(value: Any) -> Iterator[Any]:
    """`value` and everything in its containers."""
    pending, seen = [value], {}
    while pending:
        value = pending.pop()
        yield value
        if (
            not isinstance(value, Symbolic | Growable)
            and id(value) not in seen
            and (found := nodes.split(value))
        ):
            seen[id(value)] = value
            pending += found[1]


def is_unknown(value: Any) -> bool:
    """Whether any part of `value` is traced or symbolic."""
    return any(isinstance(part, jax.core.Tracer | Symbolic) for part in contents(value))


def rewrite(value: Any, convert: Callable[[Any], Any], seen: dict[int, Any] | None = None) -> Any:
    """A copy of `value` with `convert` applied at every level. Unchanged parts are not copied."""
    seen = {} if seen is None else seen
    if id(value) not in seen:
        seen[id(value)] = value, value
        result = convert(value)
        if not isinstance(result, Symbolic | Growable | TensorList) and (
            found := nodes.split(result)
        ):
            children = [rewrite(child, convert, seen) for child in found[1]]
            if not all(map(operator.is_, children, found[1])):
                result = found[0].build(children)
        seen[id(value)] = value, result
    return seen[id(value)][1]


class _Undecided(BaseException):
    def __init__(self, choice: Choice) -> None:
        self.choice = choice


def with_plain_values(
    value: Any,
    then: Callable[[Any], Any],
    chosen: dict[int, Any] | None = None,
    *,
    numbers: bool = True,
) -> Any:
    """`then` of `value` with arrays for its numbers and real lists, once for each option of its
    choices."""
    chosen = chosen or {}

    def plain(part: Any) -> Any:
        if type(part) is Choice:
            if id(part) not in chosen:
                raise _Undecided(part)
            part = chosen[id(part)]
        if type(part) is Number:
            return part.weak() if numbers else part
        if (
            type(part) is TensorList
            and part._declared is None
            and not part._is_batch()
            and type(rope.length(part._parts)) is int
        ):
            return rope.expanded(part._parts)
        if rope.has_runs(part):
            return rope.expanded(part) if type(part) is list else deque(rope.expanded(part))
        if type(part) is Stack:
            part.refuse()
        return part.plain() if isinstance(part, Symbolic) else part

    try:
        prepared = rewrite(value, plain)
    except _Undecided as undecided:
        choice = undecided.choice
    else:
        return then(prepared)
    return distribute.over(
        choice,
        lambda option: with_plain_values(
            value, then, chosen | {id(choice): option}, numbers=numbers
        ),
    )


def expose(*roots: Any) -> None:
    """Give real elements to every list that unconverted code could reach from `roots`."""
    session = here.session
    if session is None or not session.segments:
        return
    pending, seen = list(roots), {}
    while pending:
        value = pending.pop()
        if id(value) in seen or isinstance(value, Symbolic | Aware | TensorList | context.Region):
            continue
        seen[id(value)] = value
        if isinstance(value, type):
            pending += (item for item in vars(value).values() if type(item) in (list, dict, deque))
        elif isinstance(value, FunctionType):
            names = screening.names_in(value.__code__)
            if not value.__globals__.get("__name__", "").startswith(
                ("jax.", "autolist.", "numpy.")
            ):
                pending += (value.__globals__[name] for name in names if name in value.__globals__)
            pending += (value.__closure__, value.__defaults__)
        elif not ownership.is_atomic(value):
            if rope.has_runs(value):
                if context.is_staging():
                    raise Refusal(
                        "code that is not converted can reach a list that a staged loop built",
                        "Pass it `jnp.stack(the_list)` instead",
                    )
                rope.realize(value)
            pending += gc.get_referents(value)
