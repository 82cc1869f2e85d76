"""The forms of everything but numbers and arrays."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from autolist.runtime.core import nodes
from autolist.runtime.core.symbolic import ANYTHING, Symbolic
from autolist.runtime.heap import births, journal
from autolist.runtime.numeric import numbers
from autolist.runtime.numeric.numbers import span_of
from autolist.runtime.numeric.spans import Span
from autolist.runtime.values import containers, segment
from autolist.runtime.values.choice import Choice
from autolist.runtime.values.forms import Form, Leaf, Scalar, Tensor
from autolist.runtime.values.segment import Segment

_COMPARED_BY_VALUE = (str, bytes, complex, range, frozenset, slice, np.dtype)


@dataclasses.dataclass(frozen=True, eq=False)
class Constant(Form):
    """The very same object every time."""

    value: Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Constant) and self.accepts(other.value)

    def __hash__(self) -> int:
        return hash(type(self.value))

    @property
    def leaves(self) -> tuple[Leaf, ...]:
        return ()

    def accepts(self, value: object) -> bool:
        by_value = type(value) is type(self.value) and isinstance(
            value, (*_COMPARED_BY_VALUE, nodes.Opaque)
        )
        return value is self.value or (by_value and bool(value == self.value))

    def _pack(self, value: Any) -> list[Any]:
        return []

    def build(self, leaves: Iterator[Any]) -> Any:
        return self.value


@dataclasses.dataclass(frozen=True)
class Node(Form):
    """A container, by value."""

    layout: nodes.Layout
    children: tuple[Form, ...]
    mutable: bool = False
    #: Whether Python may have several references to it, which copies cannot imitate.
    aliased: bool = False

    @functools.cached_property
    def leaves(self) -> tuple[Leaf, ...]:
        return tuple(leaf for child in self.children for leaf in child.leaves)

    @property
    def parts(self) -> Sequence[Form]:
        return self.children

    @property
    def is_mutable(self) -> bool:
        return self.mutable or super().is_mutable

    def accepts(self, value: object) -> bool:
        found = nodes.split(value)
        return found is not None and found[0] == self.layout and len(found[1]) == len(self.children)

    def _pack(self, value: Any) -> list[Any]:
        found = nodes.split(value)
        assert found is not None
        if self.aliased:
            journal.entangle(value)
        return [
            leaf
            for form, child in zip(self.children, found[1], strict=True)
            for leaf in form.pack(child)
        ]

    def build(self, leaves: Iterator[Any]) -> Any:
        children = [child.build(leaves) for child in self.children]
        value = self.layout.build(children)
        if self.mutable:
            births.new(value)
        if self.aliased:
            journal.entangle(value, is_copy=True)
        return value._resolved_() if isinstance(value, Symbolic) else value


@dataclasses.dataclass(frozen=True)
class Rows(Form):
    """A segment."""

    element: Form
    rows: int
    capped: bool = False
    #: The start and length, where they are the same in every value of this form.
    fixed: tuple[int, int] | None = None

    @functools.cached_property
    def leaves(self) -> tuple[Leaf, ...]:
        data = (leaf.stored.stacked(self.rows) for leaf in self.element.leaves)
        return (*(() if self.fixed else (Scalar(int), Scalar(int))), *data)

    @property
    def parts(self) -> Sequence[Form]:
        return (self.element,)

    def accepts(self, value: object) -> bool:
        return type(value) is Segment

    def _pack(self, value: Segment) -> list[Any]:
        value = value.converted(self.element)
        if value.rows != self.rows:
            value = Segment(value.form, value.window(self.rows), self.rows, 0, value.length)
        data = [
            leaf.stored.stacked(self.rows).coerce(array)
            for leaf, array in zip(self.element.leaves, value.data, strict=True)
        ]
        return data if self.fixed else [value.start, value.length, *data]

    def build(self, leaves: Iterator[Any]) -> Segment:
        items = [leaf.build(leaves) for leaf in self.leaves]
        start, length = self.fixed or (items.pop(0), items.pop(0))
        return containers.announced(
            Segment(self.element, tuple(items), self.rows, start, length, self.capped)
        )


@dataclasses.dataclass(frozen=True)
class Run(Form):
    """A list, by value, whose length or layout varies: all of it in one segment."""

    layout: nodes.Layout
    content: Rows
    aliased: bool = False

    @property
    def leaves(self) -> tuple[Leaf, ...]:
        return self.content.leaves

    @property
    def parts(self) -> Sequence[Form]:
        return (self.content,)

    @property
    def is_mutable(self) -> bool:
        return True

    @property
    def variety(self) -> int:
        return 1 + super().variety

    def accepts(self, value: object) -> bool:
        return type(value) is self.layout.kind

    def _pack(self, value: Any) -> list[Any]:
        if self.aliased:
            journal.entangle(value)
        if not value and not self.content.fixed:
            return [0, 0, *[ANYTHING] * len(self.content.element.leaves)]
        parts, rows = containers.settled(value), self.content.rows
        if self.content.capped:
            segment.require_room(segment.length_of(parts) < rows, rows - 1)
        # Joining runs of unknown length takes a row to spare.
        room = (
            max(rows, segment.rows_needed(parts))
            if len(parts) > 1 and not self.content.capped
            else rows
        )
        whole = segment.packed(parts, self.content.element, room)
        if room != rows or (self.content.fixed and not numbers.same(whole.start, 0)):
            whole = Segment(whole.form, whole.window(rows), rows, 0, whole.length)
        return self.content.pack(whole)

    def build(self, leaves: Iterator[Any]) -> Any:
        value = births.new(self.layout.build([self.content.build(leaves)]))
        if self.aliased:
            journal.entangle(value, is_copy=True)
        return value


def _would_round(option: Form, value: object) -> bool:
    is_int = numbers.kind_of(value) is int
    return is_int and isinstance(option, Tensor) and option.dtype.kind not in "iu"


@dataclasses.dataclass(frozen=True)
class Either(Form):
    """One of several forms that have nothing in common. Its first leaf says which."""

    options: tuple[Form, ...]

    @functools.cached_property
    def leaves(self) -> tuple[Leaf, ...]:
        return (Scalar(int), *(leaf for option in self.options for leaf in option.leaves))

    @property
    def parts(self) -> Sequence[Form]:
        return self.options

    @property
    def variety(self) -> int:
        return len(self.options) + super().variety

    def _pack(self, value: Any) -> list[Any]:
        fitting = [tag for tag, option in enumerate(self.options) if option.accepts(value)]
        chosen = min(
            fitting,
            key=lambda tag: (
                not isinstance(self.options[tag], Constant),
                isinstance(self.options[tag], Tensor),
                _would_round(self.options[tag], value),
            ),
        )
        packs = (
            option.pack(value if tag == chosen else ANYTHING)
            for tag, option in enumerate(self.options)
        )
        return [chosen, *(leaf for pack in packs for leaf in pack)]

    def build(self, leaves: Iterator[Any]) -> Any:
        tag = numbers.limited(Scalar(int).build(leaves), Span(0, len(self.options) - 1))
        packs = [[next(leaves) for _ in option.leaves] for option in self.options]
        if span_of(tag).lo == span_of(tag).hi:
            return self.options[span_of(tag).lo].build(iter(packs[span_of(tag).lo]))
        return Choice(
            tag,
            [option.build(iter(pack)) for option, pack in zip(self.options, packs, strict=True)],
        )
