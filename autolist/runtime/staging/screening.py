"""Quick looks at a loop before it runs."""

from __future__ import annotations

import functools
import gc
import itertools
from collections import deque
from collections.abc import Iterator
from types import CodeType, FunctionType, GeneratorType, MethodType, ModuleType
from typing import Any

import jax

from autolist.runtime.lists.growable import Growable
from autolist.runtime.staging import context, journal, sources
from autolist.runtime.staging.refusal import Refusal
from autolist.runtime.staging.request import Spec
from autolist.runtime.staging.symbolic import Symbolic

_FRAMEWORKS = frozenset(["jax", "jaxlib", "optax", "equinox", "flax"])
_MOST_VALUES = 200
_PLAIN = frozenset([int, float, str, bool, bytes, type(None), range])


@functools.lru_cache(maxsize=4096)
def names_in(code: CodeType) -> tuple[str, ...]:
    nested = (names_in(const) for const in code.co_consts if isinstance(const, CodeType))
    return tuple(dict.fromkeys(itertools.chain(code.co_names, *nested)))


def may_touch_jax(spec: Spec) -> bool:
    """Whether JAX is within easy reach of the body. A miss only delays staging."""
    if spec.source is not None and spec.source.is_traced:
        return True
    pending: deque[Any] = deque([spec.body, spec.test])
    seen: set[int] = set()
    while pending and len(seen) < _MOST_VALUES:
        value = pending.popleft()
        if type(value) in _PLAIN or id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, jax.Array | Symbolic | Growable) or _package(value) in _FRAMEWORKS:
            return True
        pending += _neighbours(value)
    return False


def _package(value: Any) -> str:
    kind = type(value)
    name = (
        value.__name__
        if issubclass(kind, ModuleType)
        else value.__globals__.get("__name__")
        if kind is FunctionType
        else kind.__module__
    )
    return str(name).partition(".")[0]


def _neighbours(value: Any) -> list[Any]:
    kind = type(value)
    if kind is FunctionType:
        scope = value.__globals__
        named = (
            []
            if _package(value) == "autolist"
            else [scope[name] for name in names_in(value.__code__) if name in scope]
        )
        return [*(journal.Variable(cell).read() for cell in value.__closure__ or ()), *named]
    if kind is list or kind is tuple:
        return [*value[:4], *value[-1:]]
    if kind is dict or kind is deque:
        return list(itertools.islice(value.values() if kind is dict else value, 16))
    if kind is MethodType:
        return [value.__self__, value.__func__]
    return (
        []
        if issubclass(kind, type | ModuleType | set | frozenset | list | dict)
        else gc.get_referents(value)[:16]
    )


def _drawn_from(iterator: Any) -> list[Any]:
    return [
        part
        for part in gc.get_referents(iterator)
        for part in (part if type(part) is tuple else [part])
        if isinstance(part, Iterator)
    ]


def made_here(iterator: Any) -> Any:
    """Note an iterator that the code being staged made, and so may use up."""
    if context.is_staging():
        context.region().iterators[id(iterator)] = iterator
    return iterator


def before_consuming(value: Any) -> None:
    """Taking items from an iterator that was there before is an effect."""
    if (
        isinstance(value, GeneratorType)
        or type(getattr(type(value), "__iter__", None)) is FunctionType
        and not isinstance(value, sources.Source | jax.Array)
    ):
        context.Dispatch.expose(value)
    if not isinstance(value, Iterator) or isinstance(value, sources.Lazy):
        return
    if not context.is_staging():
        context.session().irreversible |= not is_finite(value)
    elif id(value) not in context.region().iterators:
        raise Refusal(
            f"a {type(value).__name__} is advanced, which must happen once for each iteration",
            "Put its items in a list or an array beforehand",
            effect=True,
        )


def is_finite(iterator: Any) -> bool:
    """Whether an iterator only walks over containers."""
    if isinstance(iterator, zip | enumerate | reversed):
        return all(map(is_finite, _drawn_from(iterator)))
    return hasattr(iterator, "__length_hint__")
