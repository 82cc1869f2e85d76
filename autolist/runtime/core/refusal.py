"""Giving up on staging, in a way that the user's `except` cannot intercept."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from traceback import walk_tb
from types import CodeType, FrameType
from typing import Any, ParamSpec, TypeVar

import jax

from autolist import causes, facts
from autolist.errors import ConversionError, Location
from autolist.runtime.core import interrupts, trust
from autolist.runtime.core.context import here
from autolist.runtime.core.messages import message_of

P = ParamSpec("P")
T = TypeVar("T")

TRACING_ERRORS = (
    jax.errors.JAXTypeError,
    jax.errors.JAXIndexError,
    jax.errors.UnexpectedTracerError,
    jax.errors.InconclusiveDimensionOperation,
)


class Abandon(BaseException):
    """Unwinds the trace in progress. Generated code lets it through every handler."""


class Interrupted(Abandon):
    """Carries an exception that no retry would bring back, past all that would swallow it."""

    def __init__(self, error: BaseException) -> None:
        self.error = error


class NeedsValues(Abandon):
    """`jit` has passed these numbers as data, and a shape needs them to be constants."""

    def __init__(self, given: frozenset[int]) -> None:
        self.given = given


class Refusal(Abandon):
    """This code cannot be staged. If no loop around it can run in Python, the user is told."""

    def __init__(self, cause: causes.Cause, where: Location | None = None) -> None:
        super().__init__(cause.reason)
        self.cause, self.effect = cause, cause.effect
        self.where = where or user_location()

    @property
    def message(self) -> str:
        return self.cause.message(self.where)

    def error(self) -> ConversionError:
        return ConversionError(self.message)


class NeedsAddresses(Refusal):
    """A change to something that has a second name for some data. See `heap/addresses.py`."""


def _is_converted_from_users(code: CodeType) -> bool:
    return facts.lookup(code) is not None and not trust.is_polyfill(code)


def user_frame() -> FrameType | None:
    """The innermost frame of the user's converted code."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and not _is_converted_from_users(frame.f_code):
        frame = frame.f_back
    return frame


def variables_of(frame: FrameType) -> dict[str, Any]:
    variables = frame.f_locals
    copy = dict(variables)
    if type(variables) is dict:
        variables.clear()  # Before Python 3.13 it is a snapshot, which keeps the values alive.
    return copy


def named(value: object, what: str) -> str:
    """`what`, with the name of a variable of the user's that holds `value`, if one does."""
    frame = user_frame()
    known = frame and facts.lookup(frame.f_code)
    if frame is None or known is None:
        return what
    names = [name for name, held in variables_of(frame).items() if held is value]
    return next((f"{what} (`{name}`)" for name in names if name in known.variables), what)


def user_location() -> Location | None:
    frame = user_frame()
    if frame is None and here.session is not None and here.session.where is not None:
        return here.session.where
    if frame is None:  # The caller is not converted, as when it uses a `TensorList`.
        frame = sys._getframe(1)
        while frame is not None and not trust.is_user_frame(frame):
            frame = frame.f_back
    return None if frame is None else Location(frame.f_code.co_filename, frame.f_lineno)


def raised_at(error: BaseException) -> Location | None:
    """The innermost line of converted code that `error` passed through."""
    where, traceback = None, error.__traceback__
    while traceback is not None:
        code = traceback.tb_frame.f_code
        if _is_converted_from_users(code):
            where = Location(code.co_filename, traceback.tb_lineno)
        traceback = traceback.tb_next
    return where


def because_of(error: Exception) -> Refusal:
    """The refusal for an exception that tracing may have caused."""
    interrupts.let_through(error)
    summary = message_of(error).strip().split("\n")[0].rstrip(".")
    is_numpys = isinstance(error, jax.errors.TracerArrayConversionError)
    cause = causes.NUMPY_ON_A_TRACER if is_numpys else causes.TRACING_FAILED
    around, where = "", raised_at(error)
    users = [entry for entry in walk_tb(error.__traceback__) if trust.is_user_frame(entry[0])]
    if where is None and users:
        code, line = users[-1][0].f_code, users[-1][1]
        where = Location(code.co_filename, line)
        around = f"`{code.co_name}` runs unconverted (`autolist.to_code` says why), and "
    refusal = Refusal(cause.of(context=around, error=f"{type(error).__name__}: {summary}"), where)
    refusal.__cause__ = error
    return refusal


def reported(fn: Callable[P, T]) -> Callable[P, T]:
    """For public entry points: outside converted code, a refusal is a `ConversionError` at once."""

    @functools.wraps(fn)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return fn(*args, **kwargs)
        except Refusal as refusal:
            if here.session is not None:
                raise
            raise refusal.error() from None

    return wrapper
