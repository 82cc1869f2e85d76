"""Room for a list or an array that each iteration rebuilds longer, as by `xs = xs + [x]`.

Two traces show how many rows an iteration adds to a short list, which suggests a size for the
longest. Another trace, with a list of that size, must show that it adds no more there.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

from autolist.runtime.values.composites import Either, Node, Run
from autolist.runtime.values.forms import Form
from autolist.runtime.values.padded import Bounded

#: The way to a list inside a value: the positions of children, and `_ELEMENT` inside a list.
Path = tuple[int, ...]
_ELEMENT = -1
#: A list that keeps outgrowing its step, as `xs + xs` does, has no bound but `capacity`.
_MOST_STEPS = 3


class _Room(NamedTuple):
    """The rows of a list, or of one axis of a padded array. If it is capped, the last is spare."""

    rows: int
    capped: bool


@dataclasses.dataclass
class _List:
    #: How often it was seen to grow faster than before.
    times: int = 0
    #: It has at most `first + step * k` rows after `k` iterations, once `times` is 2.
    first: int = 0
    step: int = 0
    takes_capacity: bool = False


class Growth:
    """The lists in one piece of a loop's state."""

    def __init__(self) -> None:
        self._lists: dict[Path, _List] = {}
        self._is_confirmed = False

    @property
    def is_sized(self) -> bool:
        """Whether a size rests on what this one loop started from."""
        return any(known.times >= 2 for known in self._lists.values())

    def with_room(
        self, before: Form | None, joined: Form, bound: int | None, capacity: Callable[[], int]
    ) -> Form:
        """`joined`, which also holds what an iteration made of `before`, with room for all."""
        earlier: dict[Path, _Room] = {}

        def note(room: _Room, path: Path) -> None:
            earlier.setdefault(path, room)

        if before is not None:
            _mapped(before, note)

        def sized(room: _Room, path: Path) -> _Room | None:
            known, rows = self._lists.setdefault(path, _List()), room.rows
            step = rows - earlier.get(path, room).rows
            if step > (known.step if known.times >= 2 else 0) and not self._is_confirmed:
                known.first = rows if known.times < 2 else known.first
                known.step, known.times = max(step, known.step), known.times + 1
            if known.times < 2:
                return None
            known.takes_capacity |= bound is None or known.times > 1 + _MOST_STEPS
            if bound is None or known.takes_capacity:
                return _Room(capacity() + 1, capped=True)
            rows = known.first + known.step * bound
            # A capped list is changed in place, which hides its growth. So that comes last.
            is_capped = self._is_confirmed and _ELEMENT not in path
            return _Room(rows + is_capped, room.capped or is_capped)

        return _mapped(joined, sized)

    def confirm(self) -> bool:
        """Call once a trace has contradicted nothing. Tells whether another is needed."""
        is_news = not self._is_confirmed and any(map(self._is_inferred, self._lists))
        self._is_confirmed |= is_news
        return is_news

    def afterwards(self, form: Form) -> Form:
        """The form for code after the loop, which may well add to the lists."""
        return _mapped(
            form,
            lambda room, path: room._replace(capped=False) if self._is_inferred(path) else None,
        )

    def _is_inferred(self, path: Path) -> bool:
        known = self._lists.get(path, _List())
        return known.times >= 2 and not known.takes_capacity


def _mapped(form: Form, fn: Callable[[_Room, Path], _Room | None], path: Path = ()) -> Form:
    """`form` with the room that `fn` gives, if any, for each varying length in it."""
    if type(form) is Bounded:
        for axis in sorted(form.varying):
            if room := fn(_Room(form.data.shape[axis], axis in form.capped), (*path, axis)):
                form = form.resized(axis, *room)
        return form
    if isinstance(form, Either):
        return Either(tuple(_mapped(option, fn, path) for option in form.options))
    if isinstance(form, Node):
        children = (_mapped(child, fn, (*path, i)) for i, child in enumerate(form.children))
        return dataclasses.replace(form, children=tuple(children))
    if not isinstance(form, Run):
        return form
    element = _mapped(form.content.element, fn, (*path, _ELEMENT))
    content = dataclasses.replace(form.content, element=element)
    if room := fn(_Room(content.rows, content.capped), path):
        content = dataclasses.replace(content, rows=room.rows, fixed=None, capped=room.capped)
    return dataclasses.replace(form, content=content)
