"""Giving up on staging, in a way that the user's `except` cannot intercept."""

from __future__ import annotations

import contextlib
import functools
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import CodeType, FrameType, FunctionType, GeneratorType, TracebackType
from typing import Any, ParamSpec, TypeVar, cast

import jax

from autolist import causes, facts
from autolist.errors import ConversionError, Location
from autolist.runtime.core import interrupts, nodes, quoting, reach, table, trust
from autolist.runtime.core.context import here
from autolist.runtime.core.messages import message_of
from autolist.runtime.core.symbolic import Symbolic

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
        running = where if isinstance(where, quoting.Quoted) else quoted_location()
        self.where: Location | None = running if where in (None, running) else where

    @property
    def message(self) -> str:
        return quoting.with_quote(self.cause, self.where).message(self.where)

    def error(self) -> ConversionError:
        return ConversionError(self.message)


class NeedsAddresses(Refusal):
    """A change to something that has a second name for some data. See `heap/addresses.py`."""


class Unjoinable(Refusal):
    """Raised where values are given one type. Whoever knows their variable says which it is."""

    def __init__(self, cause: causes.Cause, value: str, **details: str) -> None:
        self.worded = functools.partial(cause.of, **details)
        super().__init__(self.worded(value=value))


@contextlib.contextmanager
def about(owner: object, name: str) -> Iterator[None]:
    """Around the joining of the types of a variable, or if it has no `name`, of a container."""
    try:
        yield
    except Unjoinable as refusal:
        if found := name if name.isidentifier() else name_of(owner):
            refusal.cause = refusal.worded(value=f"`{found}`")
        raise


#: For each generator function of the user's that has to run as it is written, why.
UNCONVERTED_GENERATORS = weakref.WeakKeyDictionary[CodeType, facts.Obstacle]()


def blaming_generator(culprit: object, otherwise: causes.Cause) -> Refusal:
    """A generator that could not be converted, or its function or code, is the real cause."""
    code = culprit.gi_code if type(culprit) is GeneratorType else culprit
    code = code.__code__ if type(code) is FunctionType else code
    if type(code) is not CodeType or (obstacle := UNCONVERTED_GENERATORS.get(code)) is None:
        return Refusal(otherwise)
    cause = causes.UNCONVERTED_GENERATOR.of(name=code.co_name, reason=obstacle.reason)
    where = Location(code.co_filename, obstacle.line)
    return Refusal(cause._replace(effect=otherwise.effect), where)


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


def named(value: object, what: str, name: str | None = None) -> str:
    """`what`, with the name that the user's running code has for `value`, if it has one."""
    name = name or name_of(value)
    return f"{what} (`{name}`)" if name else what


def name_of(value: object) -> str | None:
    frame = user_frame()
    known = frame and facts.lookup(frame.f_code)
    if frame is None or known is None:
        return None
    variables = variables_of(frame)
    own = {name: held for name, held in variables.items() if name in known.variables}
    return _name_among(value, _with_globals(frame.f_code, frame.f_globals, own | variables))


def name_in_call(value: object, fn: object, args: Iterable[object]) -> str | None:
    """The same, for a call that has ended: a parameter, a closure variable or a global."""
    if type(fn) is not FunctionType:
        return None
    code = fn.__code__
    variables = dict(zip(code.co_varnames[: code.co_argcount], args, strict=False))
    for name, cell in zip(code.co_freevars, fn.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):
            variables[name] = cell.cell_contents
    return _name_among(value, _with_globals(code, fn.__globals__, variables))


def _with_globals(
    code: CodeType, scope: Mapping[str, object], variables: dict[str, object]
) -> dict[str, object]:
    """`variables`, and after them the globals that `code` reads."""
    read = (x for x in reach.global_names(code) if x in scope and x not in variables)
    return variables | {name: scope[name] for name in read}


def _name_among(value: object, variables: Mapping[str, object]) -> str | None:
    """A variable or one of its attributes. A table's lists go by the name of the dict or set."""
    places = [(name, held) for name, held in variables.items() if name.isidentifier()]
    for name, held in list(places):
        kind = cast(type, type(held))
        if nodes.is_plain_class(kind) and not issubclass(kind, Symbolic):
            fields = object.__getattribute__(held, "__dict__")
            places += [(f"{name}.{key}", field) for key, field in fields.items()]
    for name, held in places:
        own = table.inside(held)
        if held is value or own and any(part is value for part in (own, *vars(own).values())):
            return name
    return None


def quoted_location() -> Location | None:
    """`user_location`, which also knows the expression. It takes longer to find."""
    if (frame := user_frame()) is None:
        return user_location()
    return quoting.instruction(frame.f_code, frame.f_lasti, frame.f_lineno)


def user_location() -> Location | None:
    frame = user_frame()
    if frame is None and here.session is not None and here.session.returning is not None:
        return quoting.returned_by(here.session.returning)
    if frame is None and here.session is not None and here.session.where is not None:
        return here.session.where
    if frame is None:  # The caller is not converted, as when it uses a `TensorList`.
        frame = sys._getframe(1)
        while frame is not None and not trust.is_user_frame(frame):
            frame = frame.f_back
    return None if frame is None else Location(frame.f_code.co_filename, frame.f_lineno)


def _innermost(
    error: BaseException, is_wanted: Callable[[FrameType], bool]
) -> TracebackType | None:
    found, traceback = None, error.__traceback__
    while traceback is not None:
        found = traceback if is_wanted(traceback.tb_frame) else found
        traceback = traceback.tb_next
    return found


def _place_of(entry: TracebackType | None) -> Location | None:
    if entry is None:
        return None
    return quoting.instruction(entry.tb_frame.f_code, entry.tb_lasti, entry.tb_lineno)


def raised_at(error: BaseException) -> Location | None:
    """The innermost line of converted code that `error` passed through."""
    return _place_of(_innermost(error, lambda frame: _is_converted_from_users(frame.f_code)))


def because_of(error: Exception) -> Refusal:
    """The refusal for an exception that tracing may have caused."""
    interrupts.let_through(error)
    summary = message_of(error).strip().split("\n")[0].rstrip(".")
    is_numpys = isinstance(error, jax.errors.TracerArrayConversionError)
    cause = causes.NUMPY_ON_A_TRACER if is_numpys else causes.TRACING_FAILED
    around, where, last = "", raised_at(error), _innermost(error, trust.is_user_frame)
    code = last and last.tb_frame.f_code
    needs_a_value = isinstance(error, jax.errors.ConcretizationTypeError)
    if code is not None and (where is None or needs_a_value and not facts.lookup(code)):
        where = _place_of(last)
        around = f"`{code.co_name}` runs unconverted (`autolist.to_code` says why), and "
    cause = cause.of(context=around, error=f"{type(error).__name__}: {summary}")
    if needs_a_value and code is not None and code in UNCONVERTED_GENERATORS:
        refusal = blaming_generator(code, cause)
    else:
        refusal = Refusal(cause, where)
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
