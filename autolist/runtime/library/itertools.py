"""`itertools`, and the builtins that make or advance an iterator."""

from __future__ import annotations

import functools
import itertools
import operator
from collections import deque
from collections.abc import Iterator, Sequence
from types import FunctionType
from typing import Any, cast

import jax

from autolist.runtime.branching.branches import Just, branch
from autolist.runtime.core import context, faults, rules
from autolist.runtime.core.rules import Function, Library, Trait
from autolist.runtime.core.symbolic import type_of
from autolist.runtime.dispatch import calls, comprehensions, escape, foreign, reductions, views
from autolist.runtime.dispatch.comprehensions import Each, iterate
from autolist.runtime.dispatch.generators import Generator, Native
from autolist.runtime.heap import births, storage
from autolist.runtime.library.overloading import Overloads
from autolist.runtime.library.polyfills import iterators
from autolist.runtime.lists import stacking
from autolist.runtime.looping import indexed, loops, nesting, producers, screening, sources
from autolist.runtime.looping.producers import Producer
from autolist.runtime.numeric import indexing, numbers
from autolist.runtime.values import containers, tables
from autolist.runtime.values.containers import contents

overloads = Overloads()


def _fused(polyfill: Function, original: Function, *args: object) -> Generator:
    """`polyfill(*args)`. A reader that is not converted gets `original(*args)`."""
    return Generator(cast(FunctionType, polyfill), cast(Native, original), args, {})


def _generate(*parts: object) -> Generator:
    *_, is_nested = parts
    polyfill = iterators.generate_nested if is_nested else iterators.generate
    return _fused(polyfill, comprehensions.generate, *parts)


overloads[id(comprehensions.generate)] = _generate


def _is_worth_fusing(*iterables: object) -> bool:
    """Whether a loop over one of these could be staged, and would then be long."""
    for iterable in iterables:
        if isinstance(iterable, Producer):
            return True
        source = sources.of(iterable)
        if source is not None and source.is_worth_staging:
            if source.is_traced or not escape.is_calm():
                return True
    return False


def _calling(original: Function) -> Function:
    """For an `original` whose first argument is a function, which it should call converted."""

    def make(fn: object, *iterables: object) -> object:
        is_gated = fn is not None and context.here.session is not None
        return original(calls.gated(fn) if is_gated else fn, *iterables)

    return make


@overloads(itertools.count)
def _count(original: Function, start: int = 0, step: int = 1) -> object:
    if all(numbers.kind_of(value) is int for value in (start, step)):
        return sources.Cursor(sources.Range(start, None, step))
    original(*map(numbers.sample, (start, step)))  # For Python's own error.
    return _fused(iterators.count, original, start, step)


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
    if (found := _sources(iterables)) is not None:
        return sources.Zip(*found, strict=strict)
    iterables = tuple(map(loops.as_producer, iterables))
    places = [i for i, x in enumerate(iterables) if isinstance(x, Producer)]
    is_steppable = all(isinstance(x, Producer) or sources.of(x) for x in iterables)
    if strict or not places or not is_steppable:
        return _iterator(functools.partial(zip, strict=strict), *iterables)
    # A generator expression is the cheapest to fuse, and the dearest to ask for each item.
    at = next((i for i in places if type(iterables[i]) is Each), places[0])
    before, after = (
        tuple(indexed.indexed(x, is_new=False) for x in others)
        for others in (iterables[:at], iterables[at + 1 :])
    )
    return _fused(iterators.zip, _zipped, before, iterables[at], after)


def _zipped(before: Sequence[object], fused: object, after: Sequence[object]) -> object:
    return zip(*map(producers.unwrapped, (*before, fused, *after)))


@overloads(enumerate)
def _enumerate(original: Function, iterable: object, start: int = 0) -> object:
    if (found := _sources((iterable,))) is not None:
        return sources.Zip(sources.Range(indexing.as_index(start), None, 1), found[0])
    if isinstance(producer := loops.as_producer(iterable), Producer):
        return _fused(iterators.enumerate, original, producer, indexing.as_index(start))
    if indexing.is_symbolic(start):
        return _iterator(
            zip, sources.Cursor(sources.Range(indexing.as_index(start), None, 1)), iterable
        )
    return _iterator(functools.partial(enumerate, start=start), iterable)


@overloads(reversed)
def _reversed(_: object, sequence: Sequence[object], /) -> object:
    if tables.is_staged(sequence):
        sequence = comprehensions.list_(sequence)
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
    iterable = loops.as_producer(args[0])
    if isinstance(iterable, Iterator):
        return iterable.__iter__()
    source = sources.of(iterable)
    if source is not None and source.is_traced and not source.lists():
        return sources.Cursor(source)
    return _iterator(iter, iterable)


@overloads(next)
def _next(_: object, iterator: Iterator[object], /, *default: object) -> object:
    if not isinstance(iterator, Iterator) or len(default) > 1:
        return next(iterator, *default)
    if type(iterator) is Each and isinstance(iterator.generator, Generator):
        iterator = iterator.generator
    is_search = type(iterator) is Each and iterator.generator is None and not context.is_direct()
    if is_search and (iterator.when or isinstance(iterator.iterable, Producer)):  # type: ignore[attr-defined]
        return reductions.first(cast(Each, iterator), *default)
    if isinstance(iterator, Generator | sources.Lazy):
        exists, item = indexed.pulled(iterator)
        return branch(exists, Just(item), lambda: next(iter(()), *default), tolerant=True)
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
    iterables = tuple(map(loops.as_producer, iterables))
    if not options and any(isinstance(x, Generator) for x in iterables[:1]) and not iterables[1:]:
        polyfill = iterators.map if original is map else iterators.filter
        return _fused(polyfill, _calling(original), fn, *iterables)
    if original is map and not options and iterables[1:] and _is_worth_fusing(*iterables):
        return _with_a_function(itertools.starmap, fn, _zip(zip, *iterables))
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


@overloads(itertools.starmap, itertools.takewhile, itertools.dropwhile, itertools.filterfalse)
def _with_a_function(original: Function, fn: object, iterable: object, /) -> object:
    iterable = loops.as_producer(iterable)
    if escape.is_calm() and not _is_worth_fusing(iterable) and not screening.reaches_jax(fn):
        return foreign.unknown(original)(fn, iterable)
    return _fused(getattr(iterators, original.__name__), _calling(original), fn, iterable)


@overloads(itertools.accumulate)
def _accumulate(
    original: Function, iterable: object, func: object = None, *, initial: object = None
) -> object:
    def native(iterable: object, func: object, initial: object) -> object:
        return _calling(lambda fn: original(iterable, fn, initial=initial))(func)

    iterable = loops.as_producer(iterable)
    if not (_is_worth_fusing(iterable) or context.is_staging()):
        return foreign.unknown(original)(iterable, func, initial=initial)
    return _fused(iterators.accumulate, native, iterable, func or operator.add, initial)


@overloads(itertools.islice)
def _islice(original: Function, iterable: object, /, *ends: object) -> object:
    if not _is_worth_fusing(iterable := loops.as_producer(iterable)):
        return _iterator(original, iterable, *ends)
    ends = tuple(indexing.as_index(x) if indexing.is_symbolic(x) else x for x in ends)
    original((), *map(numbers.sample, ends))  # For Python's own errors.
    key = slice(*(x if x is None else indexing.as_index(x) for x in ends))
    start, step = 0 if key.start is None else key.start, 1 if key.step is None else key.step
    for end, least in (start, 0), (0 if key.stop is None else key.stop, 0), (step, 1):
        faults.require(end >= least, ValueError, "an argument of islice() is out of range")
    return _fused(iterators.islice, original, iterable, start, key.stop, step)


@overloads(itertools.chain)
def _chain(original: Function, *iterables: object) -> object:
    if not _is_worth_fusing(*(iterables := tuple(map(loops.as_producer, iterables)))):
        return _iterator(original, *iterables)
    *others, last = iterables if iterables[1:] else (*iterables, ())
    for first in reversed(others):
        last = _fused(iterators.chain, original, first, last)
    return last


def _chain_method(method: Function, owner: object) -> Function | None:
    if owner is not itertools.chain or method.__name__ != "from_iterable":
        return None

    def run(iterables: object, /) -> object:
        iterables = loops.as_producer(iterables)
        if escape.is_calm() and not screening.reaches_jax(iterables):
            return foreign.unknown(method)(iterables)
        return _fused(iterators.from_iterable, method, iterables)

    return run


@overloads(itertools.compress)
def _compress(original: Function, data: object, selectors: object) -> object:
    if not _is_worth_fusing(data, selectors):
        return _iterator(original, data, selectors)
    pairs = _zip(zip, data, selectors)
    return _fused(iterators.compress, iterators.compress, pairs)


def _as_it_is_now(iterable: object) -> object:
    """For what takes all the items at once. Rows are views, which go on seeing assignments."""
    if isinstance(iterable, jax.Array) and iterable.ndim == 1:
        return storage.latest(iterable).copy()
    return iterable


@overloads(itertools.cycle)
def _cycle(original: Function, iterable: object, /) -> object:
    """Python saves the items as they come. Only those of a vector can change meanwhile."""
    if not isinstance(iterable, range | tuple | jax.Array):
        return foreign.unknown(original)(iterable)
    saved = _as_it_is_now(iterable)
    return _fused(
        iterators.cycle,
        lambda items, _: original(items),
        iterable,
        None if saved is iterable else saved,
    )


@overloads(itertools.zip_longest)
def _lazy(original: Function, *args: object, **options: object) -> object:
    return _iterator(functools.partial(original, **options), *args)


def _eager(original: Function, *args: object, **options: object) -> object:
    return screening.made_here(original(*map(iterate, args), **options))


@overloads(itertools.combinations, itertools.combinations_with_replacement, itertools.permutations)
def _combinations(original: Function, iterable: object, *args: object, **options: object) -> object:
    is_fixed = issubclass(type_of(iterable), range) or isinstance(iterable, jax.Array)
    is_of_two = original is not itertools.permutations and args == (2,) and not options
    if not (is_of_two and is_fixed and _is_worth_fusing(iterable)):
        return _eager(original, iterable, *args, **options)
    offset = int(original is itertools.combinations)
    return _fused(
        iterators.pairs, lambda items, _: original(items, 2), _as_it_is_now(iterable), offset
    )


@overloads(itertools.repeat)
def _repeat(original: Function, *args: object, **options: object) -> object:
    if len(args) == 2 and not options and (indexing.is_symbolic(args[1]) or not escape.is_calm()):
        return _fused(iterators.repeat, iterators.repeat, args[0], indexing.as_index(args[1]))
    return screening.made_here(original(*args, **options))


@overloads(itertools.product)
def _product(original: Function, *args: object, **options: object) -> object:
    repeat = options.get("repeat", 1)
    are_fixed = all(isinstance(arg, range | jax.Array) for arg in args)
    if are_fixed and options.keys() <= {"repeat"} and type(repeat) is int:
        parts = [x for x in map(sources.of, map(_as_it_is_now, args)) if x is not None]
        if (
            len(parts) == len(args)
            and (source := sources.Product(parts * repeat)).count > nesting.SHORT
        ):
            return sources.Cursor(source)
    return _eager(original, *args, **options)


@overloads(itertools.pairwise)
def _pairwise(original: Function, iterable: object, /) -> object:
    # The first of a pair is taken an iteration early, when a vector may have held another value.
    if isinstance(iterable, range | jax.Array) and getattr(iterable, "ndim", 2) > 1:
        if (items := sources.of(iterable)) and (
            source := sources.Pairs(items)
        ).count > nesting.SHORT:
            return sources.Cursor(source)
    if _is_worth_fusing(iterable := loops.as_producer(iterable)):
        return _fused(iterators.pairwise, original, iterable)
    return _iterator(original, iterable)


def unzip(zipper: object, rows: object) -> object:
    """`zipper(*rows)`, where `zipper` is what the name `zip` holds."""
    if zipper is zip and context.here.session is not None:
        rows = comprehensions.list_(rows) if isinstance(rows, Producer) else rows
        if containers.has_runs(contents(rows)):
            return screening.made_here(iter(stacking.columns(contents(rows))))
    return calls.call(zipper)(*comprehensions.star(rows))


LIBRARY = Library(
    ("itertools",),
    (Trait.HARMLESS, Trait.INERT_CLASSES),
    overloads=overloads,
    method_overloads=(_chain_method,),
)
