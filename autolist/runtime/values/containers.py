"""Lists and deques that hold segments among their elements."""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Iterable
from typing import Any

from autolist import causes
from autolist.runtime.core import context
from autolist.runtime.core.context import here
from autolist.runtime.core.refusal import Refusal, named, user_location
from autolist.runtime.heap import births, journal
from autolist.runtime.numeric import numbers
from autolist.runtime.values.segment import RUNS, Segment, length_of

#: A list up to this length is scanned for segments each time. For a longer one, "none" is cached.
_ALWAYS_SCANNED = 32


def announced(segment: Segment) -> Segment:
    """Tell the session that a plain list may now hold `segment`, and any copies in it."""
    if (session := here.session) is not None:
        if session.segments is None:
            session.segments = weakref.WeakValueDictionary()
        session.segments[id(segment)] = segment
        for part in segment.form.walk() if type(segment) is Segment else ():
            if getattr(part, "aliased", False):
                session.shared_rows[part.layout] = True  # type: ignore[attr-defined]
    return segment


def settled(parts: Iterable[Any]) -> list[Any]:
    """The parts, with every element that a segment has handed out standing in its own place."""
    result = []
    for part in parts:
        if type(part) is not Segment or not any(map(part.may_cover, part.opened)):
            result.append(part)
            continue
        if not part.is_known:
            part._refuse_()
        done = 0
        for index in sorted((row - part.start) % part.rows for row in part.opened):
            if index < part.length:
                result += [announced(part.part(done, index - done))] if index > done else []
                result.append(part.opened[part.position(index)])
                done = index + 1
        if done < part.length:
            result.append(announced(part.part(done, part.length - done)) if done else part)
    return result


class Parts(list[Any]):
    """The contents of a `TensorList`, where segments may stay for good."""

    #: `nodes.split` looks for this, as it is in a layer that cannot import the class.
    _is_parts = True
    may_hold_runs = True


def install(container: object, parts: Iterable[Any]) -> None:
    """Make `parts` the contents of a list or deque."""
    parts = [
        part for part in parts if type(part) is not Segment or not numbers.same(part.length, 0)
    ]
    runs = [part for part in parts if type(part) in RUNS]
    if runs and type(container) not in (list, deque, Parts):
        raise Refusal(
            causes.LIST_SUBCLASS.of(list=named(container, f"a {type(container).__name__}"))
        )
    if type(container) is not Parts:
        for run in runs:  # First, so that the list is found and filled even after a Ctrl-C.
            announced(run)
        if runs and here.region and not (here.region.staged or births.is_private(container)):
            here.region.homes[id(container)] = container
    journal.assign(journal.Items(container), parts)
    if type(container) is Parts:
        container.may_hold_runs = bool(runs)
    elif runs and here.region is not None:
        context.session().plain_lists.pop(id(container), None)
        if not here.region.staged:
            here.region.where = user_location() or here.region.where


def elements(container: Iterable[object]) -> list[object]:
    """Those of a list whose length is known."""
    runs = (part.elements() if type(part) is Segment else [part] for part in settled(container))
    return [element for run in runs for element in run]


class Wrapper:
    """An object of ours that keeps its elements in `Parts`."""

    _parts: Parts


def contents(value: Any) -> Any:
    """The list that holds the elements of `value`."""
    return value._parts if issubclass(type(value), Wrapper) else value


def has_runs(value: Any) -> bool:
    """Whether `value` is a list or deque that stands for more than it holds."""
    kind = type(value)
    if kind is Parts:
        return bool(value.may_hold_runs)
    session = here.session
    if session is None or not session.segments or (kind is not list and kind is not deque):
        return False
    if len(value) <= _ALWAYS_SCANNED:
        return not RUNS.isdisjoint(map(type, value))
    if id(value) in session.plain_lists:
        return False
    if not RUNS.isdisjoint(map(type, value)):
        return True
    if len(session.plain_lists) > 64:
        session.plain_lists.clear()
    session.plain_lists[id(value)] = value
    return False


def bound(container: list[object], most: int) -> None:
    """Note that a list of ours never gets longer than `most`, so that it needs no capacity."""
    context.session().bounds[id(container)] = container, most


def bound_of(container: object) -> int | None:
    if type(container) is deque:
        return container.maxlen
    return context.session().bounds.get(id(container), (None, None))[1]


def new_list(contents: Iterable[Any]) -> list[Any]:
    result: list[Any] = births.new([])
    install(result, contents)
    return result


def length(container: Any) -> Any:
    return length_of(container) if has_runs(container) else len(container)
