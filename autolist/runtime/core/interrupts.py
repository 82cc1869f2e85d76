"""Exceptions that come from a signal's handler, and not from the code that was running.

After an exception in a trace, the code is traced again or run in Python, where it recurs if it was
real. The `TimeoutError` of an alarm would not, so it has to be let through.
"""

from __future__ import annotations

import inspect
import signal
from traceback import walk_tb
from types import FrameType


def is_interrupt(error: BaseException | None) -> bool:
    if error is None:
        return False
    handlers = {_code_of(signal.getsignal(number)) for number in signal.valid_signals()}
    return isinstance(error, KeyboardInterrupt) or any(
        frame.f_code in handlers or _was_given_its_caller(frame)
        for frame, _ in walk_tb(error.__traceback__)
    )


def let_through(error: BaseException) -> None:
    """Call before `error` is swallowed or turned into something else."""
    if is_interrupt(error):
        raise error


def _code_of(handler: object) -> object:
    while hasattr(handler, "func"):
        handler = handler.func
    method = type(handler).__call__ if callable(handler) else None
    return getattr(handler, "__code__", None) or getattr(method, "__code__", None)


def _was_given_its_caller(frame: FrameType) -> bool:
    """So Python calls a handler, which by now may have put another in its place."""
    code = frame.f_code
    if code.co_argcount < 2 and not code.co_flags & inspect.CO_VARARGS:
        return False
    # Reading a running frame's variables would keep them alive after they are rebound.
    if frame.f_back is None or _is_running(frame):
        return False
    found = inspect.getargvalues(frame)
    given = [*map(found.locals.get, found.args), *found.locals.get(found.varargs or "", ())]
    return any(value is frame.f_back for value in given)


def _is_running(frame: FrameType) -> bool:
    current = inspect.currentframe()
    while current is not None and current is not frame:
        current = current.f_back
    return current is frame
