"""`itertools`, and the builtins that make or advance an iterator."""

from __future__ import annotations

import functools
import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, cast

import jax

from autolist.runtime.core import context, rules
from autolist.runtime.core.rules import Function, Library, Trait
from autolist.runtime.dispatch import calls, comprehensions, escape, foreign, reductions, views
from autolist.runtime.dispatch.comprehensions import Each, iterate
from autolist.runtime.heap import births
from autolist.runtime.library.overloading import Overloads
from autolist.runtime.lists import stacking
from autolist.runtime.looping import nesting, screening, sources
from autolist.runtime.numeric import indexing, numbers
from autolist.runtime.values import containers
from autolist.runtime.values.containers import contents

overloads = Overloads()


@overloads(itertools.count)
def _count(_: object, start: int = 0, step: int = 1) -> object:
    if not all(numbers.kind_of(value) is int for value in (start, step)):
        return screening.made_here(itertools.count(start, step))
    return sources.Cursor(sources.Range(start, None, step))


def _sources(iterables: tuple[Any, ...]) -> list[sources.Source] | None:
    """Sources for all of the iterables, if that gains anything over Python's iterators."""
    found = [source for source in map(sources.of, iterables) if source is not None]
    if len(found) < len(iterables) or not any(source.is_uniform for source in found):
        return None
    cursors = [
        cursor for source in found if isinstance(source, sources.Lazy) for cursor in source.cursors
    ]
    return found if len(set(cursors)) == len(cursors) else None


def _iterator(make: Function, *iterables: object) -> object:
    return screening.made_here(make(*map(_lazily, iterables)))


def _lazily(iterable: object) -> object:
    """For an iterator that may be advanced after an assignment into its array."""
    is_vector = isinstance(iterable, jax.Array) and iterable.ndim == 1
    return views.LiveElements(cast(jax.Array, iterable)) if is_vector else iterate(iterable)


@overloads(zip)
def _zip(_: object, *iterables: object, strict: bool = False) -> object:
    if (found := _sources(iterables)) is None:
        return _iterator(functools.partial(zip, strict=strict), *iterables)
    return sources.Zip(*found, strict=strict)


@overloads(enumerate)
def _enumerate(_: object, iterable: object, start: int = 0) -> object:
    if (found := _sources((iterable,))) is None:
        if indexing.is_symbolic(start):
            return _iterator(
                zip, sources.Cursor(sources.Range(indexing.as_index(start), None, 1)), iterable
            )
        return _iterator(functools.partial(enumerate, start=start), iterable)
    return sources.Zip(sources.Range(indexing.as_index(start), None, 1), found[0])


@overloads(reversed)
def _reversed(_: object, sequence: Sequence[object], /) -> object:
    found = None if isinstance(sequence, Iterator) else _sources((sequence,))
    if found is None and type(sequence) is list and context.is_staging():
        found = [sources.Listed(sequence)]  # It may be zipped with a list of unknown length.
    return (
        screening.made_here(reversed(sequence))
        if found is None
        else sources.Cursor(sources.Reversed(found[0]))
    )


@overloads(iter)
def _iter(_: object, *args: object) -> object:
    if len(args) != 1:
        return foreign.unknown(iter)(*args)
    return args[0].__iter__() if isinstance(args[0], Iterator) else _iterator(iter, args[0])


@overloads(next)
def _next(_: object, iterator: Iterator[object], /, *default: object) -> object:
    if (
        type(iterator) is Each
        and len(default) <= 1
        and not context.is_direct()
        and iterator.generator is None
        and iterator.when
    ):
        return reductions.first(iterator, *default)
    screening.before_consuming(iterator)
    escape.expose(iterator)
    return next(iterator, *default)


@overloads(map, filter)
def _map(
    original: Function,
    fn: Function | None,
    /,
    *iterables: object,
    **options: object,
) -> object:
    if fn is None and original is filter and not escape.is_calm():
        fn = bool
    if escape.is_calm() or fn is None or options or len(iterables) != 1:
        stays = fn is None or escape.is_calm() and not screening.reaches_jax(fn, *iterables)
        stays = stays and not any(fn is kind for kind in (list, dict, set, deque, sorted))
        if stays and fn is not None and id(fn) not in rules.current().overloads:
            births.hand_over(fn, *iterables)
        callee = fn if stays else calls.gated(fn)
        return _iterator(functools.partial(original, callee, **options), *iterables)
    return (
        Each(iterables[0], calls.gated(fn))
        if original is map
        else Each(iterables[0], lambda x: x, calls.gated(fn))
    )


@overloads(itertools.chain, itertools.zip_longest, itertools.islice)
def _lazy(original: Function, *args: object, **options: object) -> object:
    return _iterator(functools.partial(original, **options), *args)


@overloads(itertools.combinations)
def _eager(original: Function, *args: object, **options: object) -> object:
    return screening.made_here(original(*map(iterate, args), **options))


@overloads(itertools.repeat)
def _repeat(original: Function, *args: object, **options: object) -> object:
    return screening.made_here(original(*args, **options))


@overloads(itertools.product, itertools.pairwise)
def _tuples(original: Function, *args: object, **options: object) -> object:
    # Only what cannot change meanwhile, as Python takes its items early.
    found = [sources.of(arg) for arg in args if isinstance(arg, range | jax.Array)]
    parts = [source for source in found if source is not None]
    source: sources.Source | None = None
    if len(parts) == len(args) and original is itertools.product:
        repeat = options.get("repeat", 1)
        if options.keys() <= {"repeat"} and type(repeat) is int:
            source = sources.Product(parts * repeat)
    elif len(parts) == len(args) == 1 and not options:
        source = sources.Pairs(parts[0])
    if source is None or source.count <= nesting.SHORT:
        return _eager(original, *args, **options)
    return sources.Cursor(source)


def unzip(zipper: object, rows: object) -> object:
    """`zipper(*rows)`, where `zipper` is what the name `zip` holds."""
    if zipper is zip and context.here.session is not None and containers.has_runs(contents(rows)):
        return screening.made_here(iter(stacking.columns(contents(rows))))
    return calls.call(zipper)(*comprehensions.star(rows))


LIBRARY = Library(("itertools",), (Trait.HARMLESS, Trait.INERT_CLASSES), overloads=overloads)
