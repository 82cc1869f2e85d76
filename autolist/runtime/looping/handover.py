"""Handing the rest of a loop that has no use for JAX to the code as it was written.

Converted code is some hundred times slower than the original. So in a direct call, a loop that has
run for a while in Python goes on unconverted, if nothing that it can reach is JAX's or ours.
"""

from __future__ import annotations

import gc
import itertools
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator
from types import FunctionType, ModuleType

import numpy as np

from autolist import facts
from autolist.facts import Exit
from autolist.runtime.core import context, graph, reach, trust
from autolist.runtime.heap import births, journal
from autolist.runtime.values import jumps
from autolist.runtime.values.jumps import Jump

#: The iterations before the first try, which has to compile the loop, and between later ones.
_FIRST_WAIT, _LEAST_WAIT = 256, 32
#: Looking at so many objects takes about as long as a converted iteration.
_OBJECTS_AN_ITERATION = 4

_WITHOUT_JAX = sys.stdlib_module_names - {"importlib", "pickle"} | {"numpy", "scipy"}
_PEEKING = frozenset(["globals", "eval", "exec", "__import__"])

Rest = Callable[[Iterable[object]], Jump | None]


def is_due(body: object) -> bool:
    """Call after each iteration that runs in Python. Those of every run of the loop count."""
    session, code = context.session(), getattr(body, "__code__", None)
    done, wait = session.waits.get(code, (0, _FIRST_WAIT))
    session.waits[code] = done + 1, wait
    return done >= wait


def rest_of(body: object, test: object, items: Iterator[object]) -> Rest | None:
    """What runs the remaining iterations, from the test of a `while` on. None if nothing may."""
    session, code = context.session(), getattr(body, "__code__", None)
    _, wait = session.waits[code]
    session.waits[code] = 0, 4 * wait
    if not _is_quiet() or (loop := _as_written(body, test)) is None:
        return None
    most = _OBJECTS_AN_ITERATION * max(wait, _FIRST_WAIT)
    reached = list(itertools.islice(graph.reachable([loop, items], _neighbours), most))
    if len(reached) == most or any(map(_needs_conversion, reached)):
        return None
    session.waits[code] = 0, max(len(reached) // _OBJECTS_AN_ITERATION, _LEAST_WAIT)

    def run(items: Iterable[object]) -> Jump | None:
        with births.handed_over(loop, items):
            way, value = loop(items)
        births.hand_over(value)
        return jumps.return_(value) if way == Exit.RETURN else jumps.BREAK if way else None

    return run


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
    elif isinstance(value, weakref.ref):
        parts = [value()]
    elif isinstance(value, ModuleType):
        parts = vars(value).values() if _is_users(value) else ()
    elif isinstance(value, type):
        parts = (*value.__bases__, *vars(value).values()) if _is_users(value) else ()
    else:
        parts = gc.get_referents(value)
    # Numbers, strings and tuples of them are not tracked.
    return (part for part in parts if gc.is_tracked(part) or isinstance(part, np.ndarray))


def _needs_conversion(value: object) -> bool:
    """Whether it is JAX's or ours, or may get at such things in a way that the walk misses."""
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
