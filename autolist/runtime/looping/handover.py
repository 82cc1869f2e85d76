"""Handing a call, or the rest of a loop, that has no use for JAX to the code as it was written.

Converted code is some hundred times slower than the original. So in a direct call, a loop that has
run for a while in Python goes on unconverted, if nothing that it can reach is JAX's or ours.
So does a function that has been called often.
"""

from __future__ import annotations

import contextvars
import gc
import sys
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from types import FunctionType, ModuleType
from typing import TypeVar, cast

import numpy as np

from autolist import facts
from autolist.facts import Exit
from autolist.runtime.core import context, graph, reach, trust
from autolist.runtime.heap import births, journal, references
from autolist.runtime.values import jumps
from autolist.runtime.values.jumps import Jump

#: The iterations before the first try, which has to compile the loop, and between later ones.
_FIRST_WAIT, _LEAST_WAIT = 256, 32
#: Looking at so many objects takes about as long as a converted iteration.
_OBJECTS_AN_ITERATION = 4
#: Skipping so many numbers in a container takes about as long as looking at an object.
_ITEMS_AN_OBJECT = 64
_CONTAINERS = list, tuple, dict, set, frozenset, deque

_WITHOUT_JAX = sys.stdlib_module_names - {"importlib", "pickle"} | {"numpy", "scipy"}
_INDIRECT = contextvars.ContextVar, *weakref.ProxyTypes
_UNTRACKED = np.ndarray, contextvars.ContextVar
_PEEKING = frozenset(["globals", "eval", "exec", "__import__"])

T = TypeVar("T")
Rest = Callable[[Iterable[object]], Jump | None]
Consumer = Callable[[Iterable[object]], object]


def call(fn: Callable[..., T], /, *args: object, **kwargs: object) -> T:
    """Run code that needs no conversion. Nor do the decorated functions that it calls."""
    context.here.is_handed_over = True
    try:
        return fn(*args, **kwargs)
    finally:
        context.here.is_handed_over = False


def _in_a_session(run: Callable[[], T], *given: object) -> T:
    """`call`, from converted code, which can no longer tell who holds `given` or the result."""
    with births.handed_over(*given):
        result = call(run)
    births.hand_over(result)
    return result


def is_due(body: object) -> bool:
    """Call for each iteration or call that runs in Python. Those of every run of a loop count."""
    session, code = context.session(), getattr(body, "__code__", None)
    done, wait = session.waits.get(code, (0, _FIRST_WAIT))
    session.waits[code] = done + 1, wait
    session.steps += 1
    return done >= wait


def rest_of(body: object, test: object, items: Iterator[object]) -> Rest | None:
    """What runs the remaining iterations, from the test of a `while` on. None if nothing may."""
    loop = _as_written(body, test) if _is_quiet() else None
    if not _may_hand_over(body, [loop, items] if loop else [], _LEAST_WAIT) or loop is None:
        return None

    def run(items: Iterable[object]) -> Jump | None:
        way, value = _in_a_session(lambda: loop(items), loop, items)
        return jumps.return_(value) if way == Exit.RETURN else jumps.BREAK if way else None

    return run


def comprehension(
    element: object, test: object, items: Iterator[object], count: int, also: object
) -> Callable[[Consumer, Iterable[object]], object] | None:
    """What gives a comprehension of `count` items, as written, to a builtin. None if nothing may.

    `also` has the builtin's other arguments.
    """
    context.session().steps += min(count, _FIRST_WAIT)
    if count <= _FIRST_WAIT or not _is_quiet() or (loop := _as_written(element, test)) is None:
        return None
    if _looked_at([loop, items, also], _OBJECTS_AN_ITERATION * count) is None:
        return None

    return lambda consume, items: _in_a_session(lambda: consume(loop(items)), loop, items, also)


def either(fn: FunctionType, twin: FunctionType) -> Callable[..., object]:
    """Calls `fn` as it was written if that will do, and otherwise its converted `twin`."""

    def run(*args: object, **kwargs: object) -> object:
        if not _may_hand_over(fn, [fn, args, kwargs] if _is_quiet() else [], 0):
            return twin(*args, **kwargs)
        return _in_a_session(lambda: fn(*args, **kwargs), fn, args, kwargs)

    return run


def is_without_jax(fn: object, args: object, kwargs: object, steps: int) -> bool:
    """For a whole direct call, which takes about so many `steps` if it runs converted."""
    return (
        _looked_at([fn, args, kwargs], _OBJECTS_AN_ITERATION * max(steps, _LEAST_WAIT)) is not None
    )


def _may_hand_over(body: object, roots: list[object], least: int) -> bool:
    """Also sets how long to wait before the next try, so that looking never takes the most time."""
    session, code = context.session(), getattr(body, "__code__", None)
    _, wait = session.waits.get(code, (0, _FIRST_WAIT))
    session.waits[code] = 0, 4 * max(wait, _LEAST_WAIT)
    most = _OBJECTS_AN_ITERATION * max(wait, _FIRST_WAIT)
    if not roots or (cost := _looked_at(roots, most)) is None:
        return False
    session.waits[code] = 0, max(cost // _OBJECTS_AN_ITERATION, least)
    return True


def _looked_at(roots: list[object], most: int) -> int | None:
    """How many objects they reach. None if that is over `most`, or if one needs conversion."""
    count = 0
    for value in graph.reachable(roots, _neighbours):
        count += 1 + (
            len(cast(Sized, value)) // _ITEMS_AN_OBJECT if type(value) in _CONTAINERS else 0
        )
        if count > most or _needs_conversion(value):
            return None
    return count


def _is_quiet() -> bool:
    """Whether staging has left nothing behind that converted code has to look out for."""
    session = context.session()
    if session.segments or session.loans or session.numpy_bases or session.already_printed:
        return False
    return context.is_direct() and not any(x.journal or x.entangled for x in context.regions())


def _as_written(body: object, test: object) -> FunctionType | None:
    if type(body) is not FunctionType or not (known := facts.lookup(body.__code__)):
        return None
    cells = journal.cells(test) | journal.cells(body)
    if known.as_written is None or (code := known.as_written(frozenset(cells))) is None:
        return None
    return FunctionType(code, body.__globals__, closure=tuple(cells[x] for x in code.co_freevars))


def _neighbours(value: object) -> Iterable[object]:
    parts: Iterable[object]
    if type(value) is FunctionType and not _is_users(value):
        parts = reach.closure_of(value)  # A decorator's wrapper holds the user's function.
    elif type(value) is FunctionType:
        parts = *reach.from_function(value), vars(value)
    elif isinstance(value, context.Decorated):
        parts = value._as_written_(), *(x for name, x in vars(value).items() if name[:1] != "_")
    elif isinstance(value, weakref.ref):
        parts = [value()]
    elif isinstance(value, ModuleType):
        parts = vars(value).values() if _is_users(value) else ()
    elif isinstance(value, type):
        parts = (type(value), *value.__bases__, *vars(value).values()) if _is_users(value) else ()
    else:
        parts = gc.get_referents(value)
        if len(parts) > _ITEMS_AN_OBJECT and references.SCALARS.issuperset(map(type, parts)):
            return ()
    # Numbers, strings and tuples of them are not tracked.
    return (part for part in parts if gc.is_tracked(part) or isinstance(part, _UNTRACKED))


def _needs_conversion(value: object) -> bool:
    """Whether it is JAX's or ours, or may get at such things in a way that the walk misses."""
    if type(value) in _INDIRECT:
        return True
    if isinstance(value, context.Decorated):
        return value._as_written_() is None
    if isinstance(value, np.ndarray):
        return value.dtype.hasobject
    if type(value) is FunctionType and _is_users(value):
        code = value.__code__
        peeks = not _PEEKING.isdisjoint(reach.global_names(code))
        return peeks or reach.has_instruction(code, "IMPORT_NAME")
    return trust.package_of(value) not in _WITHOUT_JAX and not _is_users(value)


def _is_users(value: object) -> bool:
    if type(value) is FunctionType:
        return trust.is_user_code(value)
    if isinstance(value, ModuleType):
        return not trust.is_library_module(value)
    return not trust.is_library_class(value if isinstance(value, type) else type(value))
