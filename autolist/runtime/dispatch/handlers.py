"""`try`, `with` and `match`, which stay Python's own statements."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from types import TracebackType
from typing import Any

from autolist import causes
from autolist.ir.program import Tracing
from autolist.runtime.branching import conditions
from autolist.runtime.core import context, interrupts, rules, streams, trust
from autolist.runtime.core.context import here
from autolist.runtime.core.faults import Fault
from autolist.runtime.core.messages import message_of
from autolist.runtime.core.refusal import TRACING_ERRORS, Abandon, Interrupted, Refusal, because_of
from autolist.runtime.core.rules import Trait
from autolist.runtime.core.symbolic import Symbolic
from autolist.runtime.dispatch import calls, escape
from autolist.runtime.heap import births, journal
from autolist.runtime.values import tables


def _caught(fault: Fault, catcher: str) -> Refusal:
    return Refusal(causes.CATCHES_TRACED.of(kind=fault.kind.__name__, catcher=catcher), fault.where)


@contextlib.contextmanager
def falling_back(kind: type[Exception], catcher: str) -> Iterator[None]:
    """`contextlib.suppress(kind)`, which refuses if the data decides whether that is raised."""

    def screen(fault: Fault) -> None:
        if issubclass(fault.kind, kind):
            raise _caught(fault, catcher)

    handlers = context.region().handlers
    handlers.append(screen)
    try:
        with contextlib.suppress(kind):
            yield
    finally:
        handlers.remove(screen)


class catching:
    """Around the body of a `try`.

    It refuses a run-time error that an `except` would catch, and keeps errors that only tracing
    has caused from the handlers.
    """

    __slots__ = ("region", "types")

    def __init__(self, types: Callable[[], Any]) -> None:
        self.types, self.region = types, here.region

    def __enter__(self) -> None:
        if self.region is not None:
            self.region.handlers.append(self._screen)

    def _screen(self, fault: Fault) -> None:
        if issubclass(fault.kind, self.types()):
            raise _caught(fault, "an `except`")

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if self.region is None:
            return
        self.region.handlers.pop()
        if error is not None and context.is_staging() and interrupts.is_interrupt(error):
            raise Interrupted(error)  # What a handler did here would be done in every iteration.
        if isinstance(error, ArithmeticError):
            context.note_exception()
        if isinstance(error, TRACING_ERRORS):
            raise because_of(error) from error
        # While a loop is traced, a stand-in may be what made a library raise.
        in_loop = context.level() is not None
        is_suspect = isinstance(error, TypeError | ValueError | AttributeError) and (
            in_loop or "Tracer" in message_of(error)
        )
        if is_suspect and not context.is_direct():
            assert isinstance(error, Exception)
            raise because_of(error) from error


class _Converted:
    """A context manager whose methods go through the gate, and which cannot swallow a refusal."""

    def __init__(self, manager: contextlib.AbstractContextManager[object]) -> None:
        self.manager, self.region = manager, context.region()
        self.faults: dict[type[BaseException], Fault] = {}

    def __enter__(self) -> object:
        value = calls.call(self.manager.__enter__)()
        self.region.handlers.append(self._note)
        return value

    def _note(self, fault: Fault) -> None:
        self.faults.setdefault(fault.kind, fault)

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> object:
        self.region.handlers.remove(self._note)
        if not isinstance(error, Abandon):
            for fault in filter(self._would_swallow, self.faults.values()):
                refusal = _caught(fault, "a `with`")
                self._leave(Refusal, refusal, None)
                raise refusal
        return self._leave(kind, error, traceback)

    def _would_swallow(self, fault: Fault) -> bool:
        """Ask the manager in a rehearsal. A library's, or one with effects, cannot be asked."""
        if type(self.manager) is contextlib.suppress:
            return bool(self.manager.__exit__(fault.kind, None, None))
        answers = []

        def ask() -> object:
            leave = context.gate().user_method(self.manager, "__exit__")
            return leave is not None and conditions.truth(
                leave(fault.kind, fault.kind.__new__(fault.kind), None)
            )

        def trace() -> list[Any]:
            with context.Region(journal.Journal(), staged=True) as region:
                answers.append(journal.rehearse(region, ask).result is not False)
            return []

        try:
            with context.session().forgetting_on_failure():
                Tracing().run(trace)
        except (Exception, Refusal) as error:
            interrupts.let_through(error)
        return any(answers)

    def _leave(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> object:
        if kind is not None and context.is_staging():
            if not issubclass(kind, Exception) or interrupts.is_interrupt(error):
                return False
        suppress = calls.call(self.manager.__exit__)(kind, error, traceback)
        return False if isinstance(error, (Refusal, *TRACING_ERRORS)) else suppress


def context_(manager: object) -> object:
    if escape.is_calm():
        births.hand_over(manager)
        return manager
    if not isinstance(manager, contextlib.AbstractContextManager):
        return manager
    maker = getattr(getattr(manager, "gen", None), "gi_frame", None)
    package = (
        trust.package_of(manager)
        if maker is None
        else maker.f_globals.get("__name__", "").partition(".")[0]
    )
    if trust.has_trait(package, Trait.PLAIN_CONTEXTS):
        return manager
    return _Converted(manager if context.is_staging() else streams.note_opened(manager))


def subject(value: object) -> object:
    """The subject of a `match` whose patterns only Python can test."""
    if escape.is_calm():
        return value
    if not context.is_staging():
        escape.expose(value)
    parts = escape.everything_in(value)
    if any(
        isinstance(part, Symbolic) or rules.for_array(part) or tables.is_staged(part)
        for part in parts
    ):
        raise Refusal(causes.CLASS_PATTERN)
    return value
