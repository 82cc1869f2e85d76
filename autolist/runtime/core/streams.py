"""Where a staged `print` writes, and what happens when that fails."""

from __future__ import annotations

import io
import itertools
import sys
import weakref
from collections.abc import Callable
from typing import TextIO, TypeVar

from autolist import causes
from autolist.runtime.core import context, interrupts
from autolist.runtime.core.context import Session, here
from autolist.runtime.core.refusal import Refusal, user_location

T = TypeVar("T")

#: Direct calls by number, so that a compiled loop can tell which one it prints for.
_sessions: weakref.WeakValueDictionary[int, Session] = weakref.WeakValueDictionary()
_numbering = itertools.count()


def caller() -> int:
    """The number of the direct call whose loop is being traced, or else -1."""
    session = here.session
    if session is None or not session.lifted:
        return -1
    if session.number is None:
        session.number = next(_numbering) % 2**31
    _sessions[session.number] = session
    return session.number


def write(caller: int, render: Callable[[], str], file: TextIO | None, flush: bool) -> None:
    """Print a line for a compiled program."""
    session = _sessions.get(caller)
    if session is None:
        _write(render(), file, flush)
    elif session.already_printed:
        session.already_printed -= 1
        session.printed += 1
    elif session.print_error is not None:
        session.has_lost_lines = True
    else:
        try:
            _write(render(), file, flush)
            session.printed += 1
        except BaseException as error:
            # The program cannot stop here. Python runs the loop again, and raises at this line.
            session.print_error, session.has_lost_lines = error, True


def _write(line: str, file: TextIO | None, flush: bool) -> None:
    if (stream := sys.stdout if file is None else file) is not None:
        stream.write(line)
        if flush:
            stream.flush()


def has_failed() -> bool:
    """Whether a line of the direct call's compiled loop could not be printed."""
    session = context.session()
    if interrupts.is_interrupt(session.print_error):
        _raise_failure(session)
    return session.has_lost_lines


def is_repeated() -> bool:
    """Whether an abandoned run has printed the line that Python has now got to.

    If it failed on this line, its error is raised.
    """
    session = here.session
    if session is not None and session.already_printed:
        session.already_printed -= 1
        return True
    if session is not None:
        _raise_failure(session)
    return False


def _raise_failure(session: Session) -> None:
    error, session.print_error = session.print_error, None
    if error is not None:
        raise error


def note_opened(value: T) -> T:
    """`value` was made by a traced call, or is the subject of a `with` in one."""
    is_stream = isinstance(value, io.IOBase) or type(value).__module__ == "tempfile"
    if is_stream and here.session is not None:
        here.session.own_streams[id(value)] = value
    return value


def destination(file: TextIO | None) -> TextIO | None:
    """The stream for a `print` that is being traced. None is `sys.stdout` when the program runs."""
    session, stream = here.session, sys.stdout if file is None else file
    is_redirected = session is not None and not session.lifted and sys.stdout is not session.stdout
    if stream is sys.stdout and not is_redirected:
        return None
    if session is not None and not session.lifted and not is_own(stream):
        session.print_targets.setdefault(id(stream), (stream, user_location()))
    return stream


def is_own(stream: TextIO | None) -> bool:
    """Whether the stream is closed, or was read, by the time that the compiled program runs."""
    session = here.session
    return session is not None and not session.lifted and id(stream) in session.own_streams


def require_open() -> None:
    """Call as a traced call ends, before its program has printed anything."""
    for stream, where in context.session().print_targets.values():
        if getattr(stream, "closed", False):
            raise Refusal(causes.CLOSES_THE_FILE, where)
