"""`functools.reduce` and `math.prod`, as the loops that they are."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable

from autolist.runtime.core.rules import Function, Library
from autolist.runtime.core.symbolic import Marker
from autolist.runtime.dispatch import calls
from autolist.runtime.dispatch.comprehensions import Each, iterate
from autolist.runtime.library.overloading import Overloads
from autolist.runtime.looping import sources
from autolist.runtime.looping.producers import Producer

overloads = Overloads()
Binary = Callable[[object, object], object]
_NOTHING = Marker("no value yet")


def _is_long(iterable: object) -> bool:
    """Whether a loop over it is worth staging. A list of layers, say, is better left to Python."""
    while type(iterable) is Each and iterable.generator is None:
        iterable = iterable.iterable
    if isinstance(iterable, Producer):
        return iterable.is_staged()
    source = sources.of(iterable)
    return source is not None and source.is_worth_staging


def _reduce_in_python(*args: object, **options: object) -> object:
    reduce: Function = functools.reduce
    return reduce(*map(calls.gated, args[:1]), *map(iterate, args[1:2]), *args[2:], **options)


@overloads.polyfill(
    functools.reduce,
    when=lambda *args, **options: len(args) in (2, 3) and not options and _is_long(args[1]),
    otherwise=_reduce_in_python,
)
def reduce(function: Binary, iterable: Iterable[object], total: object = _NOTHING, /) -> object:
    for item in iterable:
        total = item if total is _NOTHING else function(total, item)
    if total is _NOTHING:
        raise TypeError("reduce() of empty iterable with no initial value")
    return total


def _is_long_and_traced(*args: object, **options: object) -> bool:
    if args and isinstance(args[0], Producer):
        return _is_long(args[0])
    source = sources.of(args[0]) if args else None
    return (
        source is not None
        and source.is_worth_staging
        and (source.is_traced or type(source.count) is not int)
    )


@overloads.polyfill(math.prod, when=_is_long_and_traced)
def prod(iterable: Iterable[float], /, *, start: float = 1) -> float:
    total = start
    for item in iterable:
        total = total * item
    return total


LIBRARY = Library(overloads=overloads)
