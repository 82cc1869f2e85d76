"""The text of an exception whose arguments may not be known while tracing."""

from __future__ import annotations

from typing import TypeVar, cast

import jax

from autolist.runtime.core import graph, interrupts, nodes
from autolist.runtime.core.symbolic import TRACED, Symbolic

T = TypeVar("T")


def outlined(value: T) -> T:
    """A copy of `value` with a mark in place of each part that is traced."""
    return cast(T, graph.Rewrite(_outline)(value))


def _outline(value: object) -> object:
    if isinstance(value, Symbolic):
        return value._outline_()
    if isinstance(value, jax.core.Tracer):
        return TRACED
    # A library's pytree may check what it is built from.
    return nodes.inside(
        value, lambda layout, new: TRACED if layout.family == "pytree" else layout.build(new)
    )


def outline_in_place(error: BaseException) -> None:
    """Have `error` hold nothing of the trace that raised it."""
    object.__setattr__(error, "args", outlined(error.args))
    vars(error).update(outlined(vars(error)))


def message_of(error: BaseException) -> str:
    args, attributes = error.args, dict(vars(error))
    try:
        outline_in_place(error)
        return str(error)
    except BaseException as failure:  # Its own `__str__` needs the values.
        interrupts.let_through(failure)
        return TRACED
    finally:
        object.__setattr__(error, "args", args)
        vars(error).update(attributes)
