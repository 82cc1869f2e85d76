"""Who holds an object, found by a walk from the variables of the converted calls in progress.

    if x > 8:
        totals = [0.0]   # With no other holder, this is the same as `totals[:] = [0.0]`.

Only an object that `births` knows to be private can be said to have no other holder.
"""

from __future__ import annotations

import functools
import inspect
import itertools
import sys
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from types import FrameType, FunctionType

from autolist import facts
from autolist.runtime.core import context, graph
from autolist.runtime.core.refusal import variables_of
from autolist.runtime.core.symbolic import Symbolic
from autolist.runtime.heap import births, journal, references


class Census:
    """The references that converted code can follow, but for those inside the lists `besides`.

    It is taken when it is first asked. `also` has further holders. With `live_only`, a variable
    that is never read again holds nothing. With `thorough` it goes through the objects that are not
    private, which may be many. `entering` is the body of a loop that is about to begin.
    """

    def __init__(
        self,
        *besides: object,
        also: Iterable[object] = (),
        live_only: bool = False,
        thorough: bool = False,
        entering: object = None,
    ) -> None:
        self._also = also
        self._body = facts.lookup(entering.__code__) if type(entering) is FunctionType else None
        self._besides, self._live_only, self._thorough = besides, live_only, thorough

    def is_unheld(self, value: object) -> bool:
        """Whether it is sure that nothing holds `value`."""
        return self.count(value) == 0

    def count(self, value: object) -> int | None:
        """How many references there are to `value`, or None if there may be any number."""
        if id(value) not in context.session().lent:
            if not births.is_private(value) or self.may_be_operand(value):
                return None
        return self.seen(value)

    def seen(self, value: object) -> int:
        """How many references were found. Code that is not converted may have more."""
        return self._counts[id(value)]

    def may_be_operand(self, value: object) -> bool:
        """Whether an unfinished expression may hold `value`, or something made from it."""
        return id(value) in self._operands

    @functools.cached_property
    def _frames(self) -> tuple[list[object], list[object]]:
        """What the frames hold, and the objects from which their waiting operands were made."""
        session, held, sources = context.session(), list[object](), list[object]()
        session.censuses += 1
        body = self._body
        for frame, known, line in converted_frames():
            variables = variables_of(frame)
            for operand in known.waiting_at(_position(frame)):
                value, is_found = _at(operand.path, variables, frame)
                (held if operand.is_exact and is_found else sources).append(value)
            live = known.live_across.get(line, known.variables) if self._live_only else None
            if body is not None and body.live_across is known.live_across:
                # What only the loop's first line reads is done with.
                live = body.read_on_entry.union(*body.live_after.values())
                body = None if known.is_function else body
            cells = journal.cells(variables.pop(facts.CELLS, None))
            for name, value in variables.items():
                if name in cells or name not in frame.f_code.co_freevars:
                    if live is not None and _is_block_of(known, value):
                        continue  # It only holds these same variables.
                    if live is None or name in live or name not in known.variables:
                        held.append(cells.get(name, value))
            if self._thorough:
                held += references.named_by(frame.f_code, frame.f_globals)
        return held, sources

    @functools.cached_property
    def _counts(self) -> Counter[int]:
        session, counts = context.session(), Counter[int]()
        held = [*self._frames[0], *self._also, *session.iterating, *_held_by_generators()]
        # These are not private, but staged code may have stored anything in them.
        changed = {key: read() for key, read in session.exposed.items()}
        for region in context.regions():
            changed.update(region.homes.items())
            if region.staged and region.journal is not None:
                slots = (slot for slot, _ in region.journal.entries.values())
                changed |= {x.key: x.holder() for x in slots if not births.is_private(x.owner)}

        def counted(value: object) -> list[object]:
            parts = self._held_by(value)
            # What stands for elements is only held, as those are, by a list.
            is_list = isinstance(value, list | deque)
            counts.update(id(x) for x in parts if is_list or not isinstance(x, Symbolic))
            return self._followed(value, parts)

        for _ in graph.reachable([tuple(held), *changed.values()], counted):
            pass
        return counts

    @functools.cached_property
    def _operands(self) -> set[int]:
        def inside(value: object) -> list[object]:
            return self._followed(value, references.held_by(value))

        return set(map(id, graph.reachable(self._frames[1], inside)))

    def _held_by(self, value: object) -> list[object]:
        if any(value is skipped for skipped in self._besides):
            return []
        return references.in_reach_of(value) if self._thorough else references.held_by(value)

    def _followed(self, parent: object, parts: list[object]) -> list[object]:
        if self._thorough:
            return parts
        return references.leading_to(context.session().private, parent, parts)


def _is_block_of(known: facts.Facts, value: object) -> bool:
    own = facts.lookup(value.__code__) if type(value) is FunctionType else None
    return own is not None and not own.is_function and own.live_across is known.live_across


def waiting() -> Iterator[object]:
    """All that the unfinished expressions of the calls in progress may hold."""
    operands = (
        _at(operand.path, variables_of(frame), frame)[0]
        for frame, known, _ in converted_frames()
        for operand in known.waiting_at(_position(frame))
    )
    return graph.reachable(operands, references.in_reach_of)


def converted_frames() -> Iterator[tuple[FrameType, facts.Facts, int]]:
    """Innermost first, each with the line that its call has got to, which is that of its block."""
    frame: FrameType | None = sys._getframe()
    lines = Lines()
    while frame is not None:
        if (known := facts.lookup(frame.f_code)) is not None:
            yield frame, known, lines.of(frame, known)
        frame = frame.f_back


class Lines:
    """For a walk up the stack. Of one call's frames, the innermost has the line.

    They need not be next to each other, as a fused generator runs inside its reader and around it.
    """

    def __init__(self) -> None:
        self._open: dict[int, int] = {}

    def of(self, frame: FrameType, known: facts.Facts) -> int:
        line = self._open.setdefault(id(known.live_across), frame.f_lineno)
        if known.is_function:
            del self._open[id(known.live_across)]
        return line


def _held_by_generators() -> Iterator[object]:
    """A generator that is running has no object that would lead to its variables."""
    frame: FrameType | None = sys._getframe(1)
    inner: list[FrameType] = []
    while frame is not None:
        if facts.lookup(frame.f_code) is not None:
            yield from itertools.chain(*(variables_of(x).values() for x in inner[1:]))
            inner = [frame]
        elif inner and frame.f_code.co_flags & inspect.CO_GENERATOR:
            inner.append(frame)
        frame = frame.f_back


def _position(frame: FrameType) -> facts.Position:
    line, end_line, column, end_column = next(
        itertools.islice(frame.f_code.co_positions(), frame.f_lasti // 2, None)
    )
    return facts.Position(line or frame.f_lineno, end_line or frame.f_lineno, column, end_column)


def _at(
    path: tuple[str, ...], variables: dict[str, object], frame: FrameType
) -> tuple[object, bool]:
    """The value of `a.b.c` and True, or else the last object on the way that needs no property."""
    name, *attributes = path
    value = variables.get(name, frame.f_globals.get(name))
    for attribute in attributes:
        fields = object.__getattribute__(value, "__dict__") if type(value).__dictoffset__ else {}
        if attribute not in fields:
            return value, False
        value = fields[attribute]
    return value, True
