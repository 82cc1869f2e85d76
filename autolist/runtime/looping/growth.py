"""Room for a list that each iteration rebuilds longer, as by `tokens = tokens + [token]`.

Two traces show how many rows an iteration adds to a short list, which suggests a size for the
longest. Another trace, with a list of that size, must show that it adds no more there.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

from autolist.runtime.values.composites import Either, Node, Run
from autolist.runtime.values.forms import Form

#: The way to a list inside a value: the positions of children, and `_ELEMENT` inside a list.
Path = tuple[int, ...]
_ELEMENT = -1
#: A list that keeps outgrowing its step, as `xs + xs` does, has no bound but `capacity`.
_MOST_STEPS = 3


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
        earlier: dict[Path, Run] = {}
        if before is not None:
            _mapped(before, lambda run, path: earlier.setdefault(path, run))

        def sized(run: Run, path: Path) -> Run:
            known, rows = self._lists.setdefault(path, _List()), run.content.rows
            step = rows - earlier.get(path, run).content.rows
            if step > (known.step if known.times >= 2 else 0) and not self._is_confirmed:
                known.first = rows if known.times < 2 else known.first
                known.step, known.times = max(step, known.step), known.times + 1
            if known.times < 2:
                return run
            known.takes_capacity |= bound is None or known.times > 1 + _MOST_STEPS
            if bound is None or known.takes_capacity:
                return _resized(run, capacity() + 1, capped=True)
            rows = known.first + known.step * bound
            # A capped list is changed in place, which hides its growth. So that comes last.
            is_capped = self._is_confirmed and _ELEMENT not in path
            return _resized(run, rows + is_capped, run.content.capped or is_capped)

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
            lambda run, path: (
                _resized(run, run.content.rows, capped=False) if self._is_inferred(path) else run
            ),
        )

    def _is_inferred(self, path: Path) -> bool:
        known = self._lists.get(path, _List())
        return known.times >= 2 and not known.takes_capacity


def _resized(run: Run, rows: int, capped: bool) -> Run:
    content = dataclasses.replace(run.content, rows=rows, fixed=None, capped=capped)
    return dataclasses.replace(run, content=content)


def _mapped(form: Form, fn: Callable[[Run, Path], Run], path: Path = ()) -> Form:
    """`form` with `fn` applied to each list of varying length in it."""
    if isinstance(form, Either):
        return Either(tuple(_mapped(option, fn, path) for option in form.options))
    if isinstance(form, Node):
        children = (_mapped(child, fn, (*path, i)) for i, child in enumerate(form.children))
        return dataclasses.replace(form, children=tuple(children))
    if not isinstance(form, Run):
        return form
    element = _mapped(form.content.element, fn, (*path, _ELEMENT))
    content = dataclasses.replace(form.content, element=element)
    return fn(dataclasses.replace(form, content=content), path)
