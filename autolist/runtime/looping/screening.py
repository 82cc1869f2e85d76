"""Quick looks at a loop before it runs."""

from __future__ import annotations

import gc
import itertools
import operator
from collections import deque
from collections.abc import Iterator
from types import FunctionType, GeneratorType, MethodType, ModuleType
from typing import Any, TypeVar

import jax

from autolist import causes
from autolist.runtime.core import context, graph, reach, rules, trust
from autolist.runtime.core.growable import Growable
from autolist.runtime.core.refusal import blaming_generator, named
from autolist.runtime.core.symbolic import Aware, Symbolic
from autolist.runtime.heap import births
from autolist.runtime.looping import sources
from autolist.runtime.looping.request import Spec
from autolist.runtime.values import tables, vetting
from autolist.runtime.values.aliases import Follows

T = TypeVar("T")

#: Iterators that call unconverted code as they advance.
_CALLING = (
    GeneratorType, map, filter, itertools.starmap, itertools.accumulate, itertools.takewhile,
    itertools.dropwhile, itertools.groupby,
)  # fmt: skip
_MOST_VALUES = 200
#: Each item after a traced jump is a branch in the program, which takes milliseconds to trace.
_MOST_BRANCHES = 10_000
_PLAIN = frozenset([int, float, str, bool, bytes, type(None), range])


def is_jit_disabled() -> bool:
    return bool(jax.config.jax_disable_jit)  # type: ignore[attr-defined]


def may_touch_jax(spec: Spec) -> bool:
    """Whether JAX is within easy reach of the body. A miss only delays staging."""
    return (spec.source is not None and spec.source.is_traced) or reaches_jax(spec.body, spec.test)


def reaches_jax(*roots: object) -> bool:
    frameworks = rules.current().having[rules.Trait.USES_JAX]
    return any(_is_staged(x) or trust.package_of(x) in frameworks for x in _nearby(roots))


def reaches_arrays(*roots: object) -> bool:
    return any(map(_is_staged, _nearby(roots)))


def _is_staged(value: object) -> bool:
    return isinstance(value, jax.Array | Symbolic | Growable)


def _nearby(roots: tuple[object, ...]) -> Iterator[object]:
    found = graph.reachable(
        roots, lambda value: [x for x in _neighbours(value) if type(x) not in _PLAIN]
    )
    return itertools.islice(found, _MOST_VALUES)


def _neighbours(value: Any) -> list[Any]:
    kind = type(value)
    if kind is FunctionType:
        return reach.from_function(value)
    if kind is list or kind is tuple:
        return [*value[:4], *value[-1:]]
    if kind is dict or kind is deque:
        return list(itertools.islice(value.values() if kind is dict else value, 16))
    if kind is MethodType:
        return [value.__self__, value.__func__]
    if issubclass(kind, (type, ModuleType, set, frozenset, list, dict, *context.INTERNALS)):
        return []
    return gc.get_referents(value)[:16]


def _drawn_from(iterator: object) -> list[Any]:
    return [
        part
        for part in gc.get_referents(iterator)
        for part in (part if type(part) is tuple else [part])
        if isinstance(part, Iterator)
    ]


def made_here(iterator: T) -> T:
    """Note an iterator that the code being staged made, and so may use up."""
    if context.is_staging():
        context.region().iterators[id(iterator)] = iterator
    return iterator


def before_consuming(value: object) -> None:
    """Taking items from an iterator that was there before is an effect."""
    if isinstance(value, Follows):
        return  # A converted generator, whose every step the journal sees.
    tables.note_iteration(value)
    is_ours = isinstance(value, sources.Source | jax.Array)
    runs_code = type(getattr(type(value), "__iter__", None)) is FunctionType and not is_ours
    if runs_code or isinstance(value, GeneratorType if context.is_staging() else _CALLING):
        context.gate().expose(value)
    if context.is_staging() and not is_ours and not isinstance(value, Iterator):
        vetting.require_repeatable(value)
    if not isinstance(value, Iterator) or isinstance(value, sources.Lazy):
        return
    if not context.is_staging():
        if not _walks_containers(value):
            births.lose_track()
    elif id(value) not in context.region().iterators:
        kind = "generator" if isinstance(value, Aware) else type(value).__name__
        cause = causes.ADVANCES_ITERATOR.of(iterator=named(value, f"a {kind}"))
        raise blaming_generator(value, cause)


def _walks_containers(iterator: object) -> bool:
    if isinstance(iterator, zip | enumerate | reversed):
        return all(map(_walks_containers, _drawn_from(iterator)))
    return hasattr(iterator, "__length_hint__")


def require_an_end(iterator: object) -> None:
    """After a traced jump, every item that is left gets traced, as any of them may run."""
    if not _walks_containers(iterator) or _items_left(iterator) > _MOST_BRANCHES:
        cause = causes.LEAVES_AN_ITERATOR.of(iterator=named(iterator, "an iterator"))
        raise blaming_generator(iterator, cause)


def _items_left(iterator: object) -> int:
    if isinstance(iterator, zip | enumerate):
        return min(map(_items_left, _drawn_from(iterator)), default=0)
    return operator.length_hint(iterator, _MOST_BRANCHES + 1)
