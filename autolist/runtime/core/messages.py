"""The text of an exception whose arguments may not be known while tracing."""

from __future__ import annotations

import operator
from typing import Any

import jax

from autolist.runtime.core import interrupts, nodes
from autolist.runtime.core.symbolic import TRACED, Symbolic

_DEEPEST = 8


def outlined(value: Any, depth: int = _DEEPEST) -> Any:
    """A copy of `value` with a mark in place of each part that is traced."""
    if isinstance(value, Symbolic):
        return value.outline()
    if isinstance(value, jax.core.Tracer):
        return TRACED
    if not depth or (found := nodes.split(value)) is None:
        return value
    layout, old = found
    new = [outlined(child, depth - 1) for child in old]
    if all(map(operator.is_, new, old)):
        return value
    # A library's pytree may check what it is built from.
    return TRACED if layout.family == "pytree" else layout.build(new)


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
