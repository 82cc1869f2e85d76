"""A call of converted code from code that is not: its session, its errors and its second try."""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any

from autolist import causes, facts
from autolist.errors import ConversionError, Location
from autolist.runtime.branching.raising import is_genuine, origin_of
from autolist.runtime.core import context, effects, faults, streams
from autolist.runtime.core.context import Options, Region, Session, here
from autolist.runtime.core.messages import message_of
from autolist.runtime.core.refusal import (
    TRACING_ERRORS,
    Abandon,
    NeedsAddresses,
    Refusal,
    because_of,
)
from autolist.runtime.dispatch import assignment, departure, tracebacks
from autolist.runtime.heap import births
from autolist.runtime.heap.journal import Journal
from autolist.runtime.looping import producers, report

Resolver = Callable[[], Callable[..., Any]]
#: What ends a call where Python would have gone on.
_ABANDONED = (Abandon, ConversionError, KeyboardInterrupt)
#: Run-time errors that stand for nothing that Python would raise.
_OUR_LIMITS = (ConversionError, OverflowError)


def is_generated(fn: FunctionType) -> bool:
    return facts.lookup(fn.__code__) is not None


def run(
    resolve: Resolver,
    options: Options | None,
    args: object,
    kwargs: object,
    session: Session,
) -> Any:
    """Call what `resolve` returns, on behalf of code that is not converted.

    With no `options` it is a callback, which the user did not convert. `session` is the one
    in progress, if there is one.
    """
    outer = here.options
    if here.session is not None:
        here.options = (options or outer).within(outer)
        try:
            return _call(
                resolve, args, kwargs, context.region().journal or _journal(), options is None
            )
        except Refusal as refusal:
            if context.is_staging() or not context.is_direct():
                raise
            raise refusal.error().with_traceback(refusal.__traceback__) from refusal.__cause__
        finally:
            here.options = outer
    here.options, here.session = options or outer, session
    try:
        return _outermost(resolve, args, kwargs)
    except Refusal as refusal:
        raise refusal.error().with_traceback(
            tracebacks.user_frames(refusal.__traceback__)
        ) from refusal.__cause__
    except Exception as error:
        error.__traceback__ = tracebacks.user_frames(error.__traceback__)
        raise
    finally:
        here.options, here.session, here.region = outer, None, None


def _journal() -> Journal | None:
    """A traced call keeps a journal, so that it can be undone and tried again."""
    return None if context.is_direct() else Journal()


def _outermost(resolve: Resolver, args: object, kwargs: object) -> object:
    session, journal = context.session(), _journal()
    try:
        try:
            result = _with_loops_staged(resolve, args, kwargs, journal)
        except Refusal as refusal:
            if journal is None or session.irreversible:
                raise
            result = _tried_again(resolve, args, kwargs, refusal)
    finally:
        session.arrays.clear()
    streams.require_open()
    report.warn(session.decisions)
    return result


def _tried_again(resolve: Resolver, args: object, kwargs: object, refusal: Refusal) -> object:
    """What plain `jit` can do must not be lost, so a refused call is tried with less staged."""
    session = context.session()
    has_staged_less = bool(session.optional_stagings) and not session.is_cautious
    if has_staged_less:
        session.is_cautious, session.is_data_dependent = True, False
        try:
            return _with_loops_staged(resolve, args, kwargs, Journal())
        except Refusal:
            if session.irreversible:
                raise refusal from refusal.__cause__
    has_staged = session.loops_staged or session.segments is not None
    if not has_staged or session.is_data_dependent or here.options.strict:
        raise refusal
    session.unroll_because, session.is_cautious = Refusal(refusal.cause, refusal.where), True
    try:
        return _undone_if_abandoned(resolve, args, kwargs, Journal())
    except Refusal:
        if not has_staged_less:
            raise
    # This try may only have missed what was left out, such as a table for traced keys.
    raise refusal


def _with_loops_staged(
    resolve: Resolver, args: object, kwargs: object, journal: Journal | None
) -> object:
    session = context.session()
    session.may_restart = journal is not None
    try:
        with session.forgetting_on_failure():
            return _undone_if_abandoned(resolve, args, kwargs, journal)
    except NeedsAddresses:
        if not session.may_restart or session.irreversible or session.follows_addresses:
            raise
    finally:
        session.may_restart = False
    session.follows_addresses = True
    with session.forgetting_on_failure():
        return _undone_if_abandoned(resolve, args, kwargs, Journal())


def _undone_if_abandoned(
    resolve: Resolver, args: object, kwargs: object, journal: Journal | None
) -> object:
    if journal is None:
        return _call(resolve, args, kwargs, None)
    try:
        return _call(resolve, args, kwargs, journal)
    except _ABANDONED:
        journal.undo()
        effects.restore_refs()
        raise
    finally:
        journal.entries.clear()


def _call(
    resolve: Resolver,
    args: object,
    kwargs: object,
    journal: Journal | None,
    is_callback: bool = False,
) -> object:
    region = Region(journal, staged=context.is_staging(), is_call=True)
    if region.parent is not None and not context.is_current(region.parent):
        region.first_frame = id(sys._getframe())
    try:
        with region:
            result = None
            try:
                return (result := _without_stand_ins(region, resolve, args, kwargs, is_callback))
            finally:
                if region.parent is None and context.session().segments:
                    departure.fill_strays(region, result)
                elif region.parent is not None and not is_callback:
                    births.hand_over(result)
    except _ABANDONED:
        region.fault = ()
        raise
    finally:
        _hand_on_fault(region)


def _without_stand_ins(
    region: Region, resolve: Resolver, args: Any, kwargs: Any, is_callback: bool
) -> object:
    is_traced = region.journal is not None
    try:
        region.arguments = (fn := _located(resolve())), args, kwargs.values()
        result = fn(*args, **kwargs)
        result = producers.unwrapped(result) if region.parent is None else result
        has_written = context.session().array_writes
        if has_written and result is None and region.parent is None:
            assignment.warn_if_lost([*args, *kwargs.values()])
        if is_traced or has_written or context.session().segments:
            result = departure.Departure(region, is_callback).finish(result)
    except _ABANDONED:
        raise
    except BaseException as error:
        if isinstance(error, TRACING_ERRORS) or (
            isinstance(error, TypeError) and is_traced and "Tracer" in message_of(error)
        ):
            raise because_of(error).with_traceback(error.__traceback__) from error
        if region.parent is None and region.fault:
            _require_one_ending(error)
        # The caller may catch it and go on, so this is a way out like any other.
        if is_traced or context.session().segments:
            departure.with_exception(region, error)
        raise
    return result


def _require_one_ending(error: BaseException) -> None:
    """Refuse to pass `error` off as Python's, if the data may raise another kind before it."""
    if not is_genuine(error):
        return
    for fault in context.session().faults:
        if fault.kind is not type(error) and not issubclass(fault.kind, _OUR_LIMITS):
            text = f"{type(error).__name__}: {message_of(error)}".split("\n")[0].rstrip(": ")
            raise Refusal(
                causes.ALWAYS_RAISES.of(error=text, kind=fault.kind.__name__, where=fault.where),
                origin_of(error),
            ) from error


def _hand_on_fault(region: Region) -> None:
    """Give a call's run-time error to the converted code around it, or else check it now."""
    if not region.fault:
        return
    if region.parent is not None and context.is_current(region.parent):
        faults.record(region.fault)
    else:
        code, *values = region.fault
        reached = faults.reached()
        faults.check(
            (code if reached is None else code * reached, *values), list(context.session().faults)
        )


def _located(fn: Callable[..., object]) -> Callable[..., object]:
    session, code = context.session(), getattr(fn, "__code__", None)
    if session.where is None and code is not None and facts.lookup(code):
        session.where = Location(code.co_filename, code.co_firstlineno)
    return fn
