"""Exceptions raised while a side is traced, which become errors of the compiled program."""

from __future__ import annotations

import dis

import jax.numpy as jnp

from autolist import facts
from autolist.errors import Location
from autolist.runtime.core import context, faults, interrupts, messages
from autolist.runtime.core.refusal import TRACING_ERRORS, because_of, raised_at, user_location

#: Errors that tracing does not cause, so that Python would raise them too.
_GENUINE = (
    IndexError,
    ZeroDivisionError,
    UnboundLocalError,
    AssertionError,
    faults.CapacityExceeded,
)


def stage(error: Exception, tolerant: bool) -> Exception:
    """Turn an exception into a fault that only counts if this side runs."""
    interrupts.let_through(error)
    in_loop = context.level() is not None
    genuine = tolerant or not in_loop or is_genuine(error)
    if isinstance(error, (*TRACING_ERRORS, RecursionError)) or not genuine:
        raise because_of(error)
    if isinstance(error, ArithmeticError):
        context.note_exception()
    where = origin_of(error)
    message = faults.verbatim(messages.message_of(error))
    code = faults.code_of(faults.Fault(type(error), message, where))
    if faults.checks_enabled():
        faults.record((jnp.int32(code),))
    error._autolist_where = where  # type: ignore[attr-defined]
    # The frames would keep this side's objects alive, and so hide that they are new.
    messages.outline_in_place(error)
    error.__context__ = error.__cause__ = None
    return error.with_traceback(None)


def origin_of(error: BaseException) -> Location | None:
    """The user's line that raised `error`, even if a side has dropped its traceback."""
    return getattr(error, "_autolist_where", None) or raised_at(error) or user_location()


def is_genuine(error: BaseException | None) -> bool:
    """Whether Python would raise this too, as opposed to tracing having caused it."""
    if error is None or isinstance(error, _GENUINE):
        return error is not None and not isinstance(error, TRACING_ERRORS)
    traceback = error.__traceback__
    while traceback is not None and traceback.tb_next is not None:
        traceback = traceback.tb_next
    if traceback is None or facts.lookup(code := traceback.tb_frame.f_code) is None:
        return hasattr(error, "_autolist_where")
    return dis.opname[code.co_code[traceback.tb_lasti]] == "RAISE_VARARGS"
