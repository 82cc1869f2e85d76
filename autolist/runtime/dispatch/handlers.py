"""`try`, `with` and `match`, which stay Python's own statements."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from autolist.runtime.core import context, trust
from autolist.runtime.core.context import here
from autolist.runtime.core.messages import message_of
from autolist.runtime.core.refusal import TRACING_ERRORS, Refusal, because_of
from autolist.runtime.core.symbolic import Symbolic
from autolist.runtime.dispatch import calls, escape


class catching:
    """Around the body of a `try`: says what is caught, and keeps tracing errors from the
    handlers."""

    __slots__ = ("region", "types")

    def __init__(self, types: Callable[[], Any]) -> None:
        self.types, self.region = types, here.region

    def __enter__(self) -> None:
        if self.region is not None:
            self.region.handlers.append(self.types)

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        if self.region is None:
            return
        self.region.handlers.pop()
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
    def __init__(self, manager: Any) -> None:
        self.manager = manager

    def __enter__(self) -> Any:
        return calls.call(self.manager.__enter__)()

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> Any:
        if kind is not None and not issubclass(kind, Exception) and context.is_staging():
            return False
        suppress = calls.call(self.manager.__exit__)(kind, error, traceback)
        return False if isinstance(error, (Refusal, *TRACING_ERRORS)) else suppress


def context_(manager: Any) -> Any:
    if (
        escape.is_calm()
        or not hasattr(type(manager), "__enter__")
        or not hasattr(type(manager), "__exit__")
    ):
        return manager
    maker = getattr(getattr(manager, "gen", None), "gi_frame", None)
    package = (
        trust.package_of(manager)
        if maker is None
        else maker.f_globals.get("__name__", "").partition(".")[0]
    )
    if package in ("jax", "jaxlib"):
        return manager
    return _Converted(manager)


def subject(value: Any) -> Any:
    """The subject of a `match` whose patterns only Python can test."""
    if escape.is_calm():
        return value
    if not context.is_staging():
        escape.expose(value)
    if any(isinstance(part, Symbolic) for part in escape.everything_in(value)):
        raise Refusal(
            "these patterns cannot be matched against a value that is not known while tracing",
            "Use `if`, or patterns that are plain values",
        )
    return value
