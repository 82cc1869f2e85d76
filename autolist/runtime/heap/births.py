"""Which objects converted code has made, and which of those only it can get at.

    rows = [[0.0], [0.0]]   # Private: every holder of these lists is in converted code's reach.
    self.rows = rows        # `self` is the caller's, so all three escape: anything may hold them.

Identity is recorded where an object is made, so a debugger that holds on to one changes nothing.
No object that has escaped, or was there before, refers to one that is private.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from types import CellType, FunctionType
from typing import TypeVar

from autolist import facts
from autolist.runtime.core import context, graph, nodes
from autolist.runtime.core.context import Session, here
from autolist.runtime.core.recent import Recent
from autolist.runtime.core.refusal import named, user_location
from autolist.runtime.core.symbolic import Numeric, Symbolic
from autolist.runtime.heap import references

T = TypeVar("T")
#: An escape that has to look at more objects than this lets everything escape.
_LONGEST_ESCAPE = 10_000
#: Outside a trace, a library's result of more parts than this is not worth recording.
_LARGEST_RESULT = 256
_MOST_EXPOSED = 256


def new(made: T) -> T:
    """Note that the running code has just made this container or object."""
    if (session := here.session) is not None:
        session.private.add(id(made))
        if (region := here.region) is not None and region.staged and region.journal is not None:
            region.journal.born[id(made)] = made
        if session.segments and isinstance(made, list):
            session.spread.update(map(id, _stand_ins(made)))
    return made


def _stand_ins(items: Iterable[object]) -> list[object]:
    """Those of a list's items that may stand for several."""
    kinds = {kind for kind in map(type, items) if issubclass(kind, Symbolic)}
    return [x for x in items if type(x) in kinds and not isinstance(x, Numeric)] if kinds else []


def variables(cells: FunctionType) -> FunctionType:
    """Note the variables of a call that has just begun. They are in the closure of `cells`."""
    if (known := facts.lookup(cells.__code__)) is not None:
        for name, cell in zip(cells.__code__.co_freevars, cells.__closure__ or (), strict=True):
            if name in known.variables:
                new(cell)
                if name == known.keywords:
                    new(cell.cell_contents)
    return cells


def made_by(result: T, *given: object) -> T:
    """Note the containers in `result`, which a call with no effects made from `given`."""
    if here.session is None or nodes.is_atomic(result):
        return result
    most = None if context.region().journal else _LARGEST_RESULT
    parts = list(itertools.islice(graph.reachable([result], nodes.plain_children), most))
    made = {id(x): x for x in parts if references.is_recorded(x) or nodes.is_slotted_pytree(x)}
    if made and len(parts) != most:
        older = graph.reachable(given, references.in_reach_of)
        for count, part in enumerate(older):
            made.pop(id(part), None)
            if not made:
                return result
            if most is not None and count > 8 * most:
                break
        else:
            for part in made.values():
                new(part)
            return result
    if made:
        hand_over(*parts)
    return result


def fields_of(instance: object) -> None:
    """Call as the user's code takes an object's `__dict__`, which is as old as the object."""
    for region in context.regions():
        if region.journal is not None and id(instance) in region.journal.born:
            region.journal.born[id(vars(instance))] = vars(instance)


def is_private(value: object) -> bool:
    return here.session is not None and id(value) in here.session.private


def stored(owner: object, *values: object) -> None:
    """Call as `values` are put into `owner`. In a trace that is undone, and so can wait."""
    if (session := here.session) is not None and id(owner) not in session.private:
        if not references.SCALARS.issuperset(map(type, values)) and not context.is_staging():
            _escape(session, [values])


def hand_over(*values: object) -> None:
    """Call before and after code that may keep these, and with what it returns."""
    if (session := here.session) is not None and not context.is_staging():
        _escape(session, [*values, *(read() for read in session.exposed.values())])


def note_arguments(*values: object) -> None:
    """Call before `hand_over`, so that a refusal can name the call by which a list escaped."""
    for value in values:
        if type(value) in (list, deque) and is_private(value) and not context.is_direct():
            what = named(value, f"a {type(value).__name__}")
            context.session().passed.put(id(value), (value, what, user_location()))


@contextlib.contextmanager
def handed_over(*values: object) -> Iterator[None]:
    """Around code that is not converted, and that may put new objects anywhere in these."""
    hand_over(*values)
    try:
        yield
    finally:
        context.session().escaped = Recent(4)  # A new object may have the identity of a dead one.
        hand_over(*values)


def expose(key: object, read: Callable[[], object]) -> None:
    """Note a variable that other code can read, and that Python assigns without telling us.

    `read` gives something that holds its value.
    """
    exposed = context.session().exposed
    exposed[key] = read
    if len(exposed) > _MOST_EXPOSED:
        del exposed[next(iter(exposed))]
        context.session().private.clear()


def _escape(session: Session, roots: list[object]) -> None:
    private, others = session.private, 0

    def onward(value: object) -> list[object]:
        if not references.is_small(value):
            if session.escaped.get(id(value)) is value:
                return []
            session.escaped.put(id(value), value)
        return references.leading_to(private, value, references.held_by(value))

    for value in graph.reachable(roots, onward):
        if session.segments and type(value) in (list, deque) and here.region is not None:
            assert isinstance(value, list | deque)
            if _stand_ins(value):
                here.region.homes[id(value)] = value
        if id(value) in private:
            private.remove(id(value))
            if type(value) is CellType:
                expose(id(value), functools.partial(tuple, [value]))
        elif (others := others + 1) > _LONGEST_ESCAPE:
            private.clear()
            return


def lose_track() -> None:
    """Call as code runs that may do what cannot be undone."""
    context.session().irreversible = True
