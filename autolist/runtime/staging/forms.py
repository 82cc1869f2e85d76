"""The types of staged state: how a Python value becomes a flat list of numbers and arrays, and back.

`describe` gives a value's form and `join` the narrowest form that holds the values of two.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from autolist.runtime.lists import buffer, segment
from autolist.runtime.lists.segment import Segment
from autolist.runtime.lowering import avals
from autolist.runtime.staging import arithmetic, journal, nodes, numbers, provenance, updates
from autolist.runtime.staging.choice import Choice, alternatives
from autolist.runtime.staging.numbers import Number, NumpyKind, kind_of, span_of
from autolist.runtime.staging.spans import INT32, Span
from autolist.runtime.staging.symbolic import ANYTHING

_COMPARED_BY_VALUE = (str, bytes, complex, range, frozenset, slice, np.dtype)


class Form:
    @property
    def leaves(self) -> tuple[Leaf, ...]:
        raise NotImplementedError

    @property
    def parts(self) -> Sequence[Form]:
        """The forms directly inside this one."""
        return ()

    def accepts(self, value: Any) -> bool:
        """Whether, among the options of an `Either`, this is the one for `value`."""
        raise NotImplementedError

    def _pack(self, value: Any) -> list[Any]:
        raise NotImplementedError

    def build(self, leaves: Iterator[Any]) -> Any:
        raise NotImplementedError

    def pack(self, value: Any) -> list[Any]:
        if value is ANYTHING:
            return [ANYTHING] * len(self.leaves)
        if type(value) is not Choice:
            return self._pack(value)
        *others, (_, last) = alternatives(value)
        leaves = self.pack(last)
        for tag, option in reversed(others):
            leaves = select(value._tag == tag, self.pack(option), leaves)
        return leaves

    def store(self, value: Any) -> list[Any]:
        """`value` as one row of a buffer."""
        return [
            leaf.to_array(item) for leaf, item in zip(self.leaves, self.pack(value), strict=True)
        ]

    def load(self, row: Sequence[Any]) -> Any:
        return self.build(
            leaf.from_array(array) for leaf, array in zip(self.leaves, row, strict=True)
        )

    def matches(self, other: Form) -> bool:
        """Whether rows stored in one form can be loaded in the other."""
        return self == other and all(
            a.stored == b.stored for a, b in zip(self.leaves, other.leaves, strict=True)
        )

    def walk(self) -> Iterator[Form]:
        yield self
        for part in self.parts:
            yield from part.walk()

    @property
    def is_mutable(self) -> bool:
        return any(
            isinstance(form, Run) or (isinstance(form, Node) and form.mutable)
            for form in self.walk()
        )

    @property
    def variety(self) -> int:
        """How much of a value's structure only the data decides."""
        return sum(len(form.parts) for form in self.walk() if isinstance(form, Either | Run))


def select(test: Any, a: Sequence[Any], b: Sequence[Any]) -> list[Any]:
    """Choose between two values that were packed in one form."""
    if type(test) is not Number:
        return list(a if test else b)

    def choose(x: Any, y: Any) -> Any:
        if x is y or y is ANYTHING or x is ANYTHING:
            return y if x is ANYTHING else x
        if isinstance(x, jax.Array):
            return updates.select(test.array(), x, y)
        return arithmetic.where(test, x, y)

    return [choose(x, y) for x, y in zip(a, b, strict=True)]


class Leaf(Form):
    @property
    def leaves(self) -> tuple[Leaf, ...]:
        return (self,)

    @property
    def stored(self) -> Tensor:
        """The array that holds it in a buffer."""
        raise NotImplementedError

    def to_array(self, value: Any) -> Any:
        raise NotImplementedError

    def from_array(self, array: Any) -> Any:
        return array

    def column(self, values: Sequence[Any], rows: int | None = None) -> Any:
        """Packed values, stacked. With no values, `rows` blank ones."""
        stored = self.stored
        if rows is not None:
            return stored.stacked(rows).to_array(ANYTHING)
        if all(type(value) in numbers.PYTHON_KINDS for value in values):
            return stored.stacked(len(values)).coerce(np.array(values, stored.dtype))
        arrays = [self.to_array(value) for value in values]
        result = stored.stacked(len(values)).coerce(buffer.stack(arrays))
        return provenance.share(result, frozenset().union(*map(provenance.memory, arrays)))


@dataclasses.dataclass(frozen=True)
class Scalar(Leaf):
    """A Python number, or a NumPy value."""

    kind: Any
    is_wide: bool = dataclasses.field(default=False, compare=False)
    #: Whether it is a number such as 0 or 0.5, which any array of floats can stand for.
    is_literal: bool = dataclasses.field(default=True, compare=False)

    @functools.cached_property
    def stored(self) -> Tensor:
        dtype = numbers.storage_dtype(self.kind, Span() if self.is_wide else INT32)
        return Tensor(getattr(self.kind, "shape", ()), dtype)

    def accepts(self, value: Any) -> bool:
        return kind_of(value) == self.kind

    def _pack(self, value: Any) -> list[Any]:
        return [value]

    def build(self, leaves: Iterator[Any]) -> Any:
        value = next(leaves)
        return self.blank() if value is ANYTHING else value

    def blank(self) -> Any:
        if isinstance(self.kind, NumpyKind):
            return np.zeros(self.kind.shape, self.kind.dtype)[()]
        return self.kind(0)

    def to_array(self, value: Any) -> Any:
        value = self.blank() if value is ANYTHING else value
        return (
            value.array(self.stored.dtype)
            if type(value) is Number
            else buffer.cast(value, self.stored.dtype)
        )

    def from_array(self, array: Any) -> Any:
        return array if isinstance(self.kind, NumpyKind) else numbers.from_array(array, self.kind)


@dataclasses.dataclass(frozen=True)
class Tensor(Leaf):
    shape: tuple[int, ...]
    dtype: Any
    weak: bool = False
    #: The mesh axes that it varies over, inside `shard_map`.
    varying: frozenset[Any] = frozenset()
    #: Whether it also stands for Python numbers.
    promoted: bool = dataclasses.field(default=False, compare=False)

    @staticmethod
    def of(array: Any) -> Tensor:
        aval = jax.typeof(array)
        return Tensor(
            aval.shape,
            aval.dtype,
            aval.weak_type,
            varying_axes(aval),
            provenance.is_promoted(array),
        )

    @property
    def stored(self) -> Tensor:
        return self

    def stacked(self, rows: int) -> Tensor:
        return dataclasses.replace(self, shape=(rows, *self.shape), promoted=False)

    def holding(self, other: Leaf) -> Tensor | None:
        """The form of an array that can stand for values of both, if there is one."""
        promoted = self.promoted
        if isinstance(other, Scalar) and other.kind in numbers.PYTHON_KINDS:
            is_coarse = other.kind is int or self.dtype.itemsize < 4
            if is_coarse and not other.is_literal and _rank(self.dtype) > 0:
                return None
            dtype = jax.dtypes.canonicalize_dtype(other.kind)
            other, promoted = Tensor((), dtype, weak=other.kind is not bool), True
        other = other.stored
        if self.shape != other.shape:
            return None
        dtype = self.dtype
        if self.dtype != other.dtype:
            ranks = [_rank(form.dtype) for form in (self, other)]
            fits = [
                form
                for form, rest in ((self, other), (other, self))
                if rest.weak and _rank(form.dtype) >= _rank(rest.dtype)
            ]
            if not fits or min(ranks) < 0:
                return None
            dtype = min(fits, key=lambda form: form.weak).dtype
        return Tensor(
            self.shape,
            dtype,
            self.weak and other.weak,
            self.varying | other.varying,
            promoted or other.promoted,
        )

    def accepts(self, value: Any) -> bool:
        kind = kind_of(value)
        if kind is None and not isinstance(value, jax.Array):
            return False
        return self.holding(Tensor.of(value) if kind is None else Scalar(kind)) == self

    def coerce(self, value: Any) -> Any:
        if type(value) is Number:
            value = (
                value.array(self.dtype)
                if value.kind is not int or self.dtype != np.int32
                else value.weak()
            )
        if not jnp.issubdtype(self.dtype, jax.dtypes.extended):
            value = provenance.inherit(buffer.cast(value, self.dtype, self.weak), value)
        return avals.varying(value, self.varying)

    def _pack(self, value: Any) -> list[Any]:
        return [self.coerce(value)]

    def build(self, leaves: Iterator[Any]) -> Any:
        array = self.to_array(next(leaves))
        if self.promoted and isinstance(array, jax.core.Tracer):
            provenance.of(array).promoted = True
        return array

    def to_array(self, value: Any) -> Any:
        return self.coerce(buffer.allocate(self.shape, self.dtype)) if value is ANYTHING else value


def varying_axes(aval: Any) -> frozenset[Any]:
    return frozenset(aval.manual_axis_type.varying)


def _rank(dtype: Any) -> int:
    """Where weak values of this dtype stand in promotion, and -1 if they have no place."""
    families = (jnp.integer, jnp.floating, jnp.complexfloating)
    return next((rank for rank, family in enumerate(families) if jnp.issubdtype(dtype, family)), -1)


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

    def accepts(self, value: Any) -> bool:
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

    def accepts(self, value: Any) -> bool:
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
        value = self.layout.build([child.build(leaves) for child in self.children])
        if self.aliased:
            journal.entangle(value)
        return value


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

    def accepts(self, value: Any) -> bool:
        return type(value) is Segment

    def _pack(self, value: Segment) -> list[Any]:
        value = value.converted(self.element)
        data = [
            leaf.stored.stacked(self.rows).coerce(array)
            for leaf, array in zip(self.element.leaves, value.data, strict=True)
        ]
        return data if self.fixed else [value.start, value.length, *data]

    def build(self, leaves: Iterator[Any]) -> Segment:
        items = [leaf.build(leaves) for leaf in self.leaves]
        start, length = self.fixed or (items.pop(0), items.pop(0))
        return segment.announced(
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

    def accepts(self, value: Any) -> bool:
        return type(value) is self.layout.kind

    def _pack(self, value: Any) -> list[Any]:
        if self.aliased:
            journal.entangle(value)
        if not value and not self.content.fixed:
            return [0, 0, *[ANYTHING] * len(self.content.element.leaves)]
        parts, rows = segment.settled(value), self.content.rows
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
        value = self.layout.build([self.content.build(leaves)])
        if self.aliased:
            journal.entangle(value)
        return value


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

    def _pack(self, value: Any) -> list[Any]:
        fitting = [tag for tag, option in enumerate(self.options) if option.accepts(value)]
        chosen = min(
            fitting,
            key=lambda tag: (
                not isinstance(self.options[tag], Constant),
                isinstance(self.options[tag], Tensor),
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


#: Tells, for a mutable container, None to keep it by identity, or else whether it is aliased.
Policy = Callable[[Any], bool | None]
