"""A call of converted code from code that is not: its session, its errors and its second try."""

from __future__ import annotations

from collections.abc import Callable
from types import FunctionType
from typing import Any

from autolist import facts
from autolist.errors import Location
from autolist.runtime.core import context, faults
from autolist.runtime.core.context import Options, Region, Session, here
from autolist.runtime.core.journal import Journal
from autolist.runtime.core.refusal import TRACING_ERRORS, Refusal, because_of
from autolist.runtime.dispatch import departure, tracebacks
from autolist.runtime.looping import report

Resolver = Callable[[], Callable[..., Any]]


def is_generated(fn: FunctionType) -> bool:
    return facts.lookup(fn.__code__) is not None


def run(
    resolve: Resolver,
    options: Options | None,
    args: Any,
    kwargs: Any,
    session: Session | None = None,
) -> Any:
    """Call what `resolve` returns, on behalf of code that is not converted.

    With no `options` it is a callback, which the user did not convert.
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
    here.options, here.session = options or outer, session or Session()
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


def _outermost(resolve: Resolver, args: Any, kwargs: Any) -> Any:
    session, journal = context.session(), _journal()
    try:
        try:
            with session.forgetting_on_failure():
                result = _call(resolve, args, kwargs, journal)
        except Refusal as refusal:
            if journal is not None:
                journal.undo()
            staged = session.has_staged or session.segments is not None
            if (
                journal is None
                or not staged
                or session.irreversible
                or session.is_data_dependent
                or here.options.strict
            ):
                raise
            # Plain `jit` may well handle this function, and what it does must not be lost.
            session.unroll_because = Refusal(refusal.reason, refusal.remedy, where=refusal.where)
            result = _call(resolve, args, kwargs, journal := Journal())
        if journal is not None:
            journal.entries.clear()
    finally:
        session.arrays.clear()
        departure.refill_strays(session)
    report.warn(session.decisions)
    return result


def _call(
    resolve: Resolver, args: Any, kwargs: Any, journal: Journal | None, is_callback: bool = False
) -> Any:
    with Region(journal, staged=context.is_staging(), is_call=True) as region:
        try:
            held = [_located(resolve())(*args, **kwargs)]
            if journal is not None or context.session().segments:
                departure.Departure(region, held, is_callback).finish()
        except (*TRACING_ERRORS, TypeError) as error:
            if not isinstance(error, TRACING_ERRORS) and (
                journal is None or "Tracer" not in str(error)
            ):
                raise
            raise because_of(error).with_traceback(error.__traceback__) from error
    if region.fault and region.parent is not None and context.is_current(region.parent):
        faults.record(region.fault)
    elif region.fault:
        code, *values = region.fault
        reached = faults.reached()
        faults.check(
            (code if reached is None else code * reached, *values), list(context.session().faults)
        )
    return held[0]


def _located(fn: Any) -> Any:
    session, code = context.session(), getattr(fn, "__code__", None)
    if session.where is None and code is not None and facts.lookup(code):
        session.where = Location(code.co_filename, code.co_firstlineno)
    return fn
