"""The user's callables, as libraries and other unconverted code get them."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any, cast

from autolist.runtime.core import context, trust
from autolist.runtime.core.context import Gate, Options, Session, here
from autolist.runtime.core.rules import Arguments, Callbacks, Keywords
from autolist.runtime.core.symbolic import Aware
from autolist.runtime.dispatch import boundary
from autolist.runtime.looping.producers import Producer
from autolist.runtime.values import vetting

Function = Callable[..., Any]
_WRAPPER = "__autolist_callback__"


class Converted(Aware):
    """A callable that runs converted, for callers that are not."""

    def __init__(self, fn: Function, options: Options | None, gate: Gate | None = None) -> None:
        functools.update_wrapper(self, fn, updated=())
        self._fn, self._options, self._gate = fn, options, gate or context.gate()

    def __call__(self, /, *args: object, **kwargs: object) -> object:
        return boundary.run(
            self._resolve, self._options, args, kwargs, here.session or Session(self._gate)
        )

    def _resolve(self) -> Function:
        return self._gate.call(self._fn)

    # Equal wrappers let `jax.jit` and `lax.scan` find their earlier traces.
    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and (other._fn, other._options) == (
            self._fn,
            self._options,
        )

    def __hash__(self) -> int:
        return hash(self._fn) if type(self._fn) in (FunctionType, MethodType) else id(self._fn)


def converted(
    use: Callbacks, args: Arguments, kwargs: Keywords
) -> tuple[tuple[object, ...], dict[str, object]]:
    """The arguments for a library's function, which is to call the user's back converted."""
    is_gated = context.is_staging() and use is not Callbacks.AT_RUN_TIME

    def prepared(value: object) -> object:
        is_foreign = is_gated and vetting.is_foreign(value)  # As in `jax.tree.map(log.append, x)`.
        return Converted(cast(Function, value), None) if is_foreign else _as_callback(value)

    result = list(map(prepared, args))
    # Anywhere else, an object that can be called may be meant as a pytree.
    if use is Callbacks.TRANSFORMED and args and _is_convertible(type(args[0]).__call__):
        result[0] = Converted(cast(Function, args[0]), None)
    return tuple(result), {name: prepared(value) for name, value in kwargs.items()}


def _is_convertible(fn: object) -> bool:
    return (
        type(fn) is FunctionType
        and trust.is_user_code(fn)
        and not trust.is_marked(fn, trust.UNCONVERTED)
    )


def _as_callback(value: object) -> object:
    if isinstance(value, Producer):
        return value.plain()
    inner = value.func if type(value) is functools.partial else value
    if not _is_convertible(inner.__func__ if type(inner) is MethodType else inner):
        return value
    if type(value) is not FunctionType or value.__closure__:
        return Converted(cast(Function, value), None)
    # The same wrapper each time, because JAX's caches only hold their keys weakly.
    wrapper = vars(value).get(_WRAPPER)
    if wrapper is None or wrapper._fn is not value:
        wrapper = vars(value)[_WRAPPER] = Converted(value, None)
    return wrapper


def wraps_user_code(fn: object) -> bool:
    """Whether a library's wrapper hands its arguments on to the user's code, not all traced."""
    wrapped = getattr(fn, "__wrapped__", None) if type(fn) is FunctionType else None
    return isinstance(wrapped, Converted) or bool(vetting.user_code_in(wrapped))
