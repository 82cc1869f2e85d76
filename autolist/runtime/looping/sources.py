"""What a staged `for` can run over: anything with a count, and an item for each index."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
import operator
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn, Self, cast

import jax
import numpy as np

from autolist import causes
from autolist.runtime.core import context, faults, nodes, provenance, rules
from autolist.runtime.core.context import here
from autolist.runtime.core.refusal import Refusal, named
from autolist.runtime.core.symbolic import StagedValue, Symbolic
from autolist.runtime.heap import births, journal, storage
from autolist.runtime.lists import alike, rope
from autolist.runtime.looping.nesting import SHORT
from autolist.runtime.numeric import indexing, numbers
from autolist.runtime.numeric.arithmetic import maximum, minimum, where
from autolist.runtime.numeric.indexing import Reader, read_row
from autolist.runtime.numeric.numbers import Number, span_of
from autolist.runtime.numeric.spans import Span
from autolist.runtime.values import containers, padded, segment
from autolist.runtime.values.jumps import Jump


def row_view(row: jax.Array, array: jax.Array, index: int | Number) -> jax.Array:
    made = 0 if type(index) is int else storage.now()
    step = storage.Step(lambda base: read_row(base, index), None, (index,), True, made)
    return storage.view(row, array, step)


class Source:
    #: Whether its items are alike, so that one trace of a body can stand for all of them.
    is_uniform = True
    #: Whether the items are JAX values.
    is_traced = False
    #: The sources that it takes its items from.
    parts: Sequence[Source] = ()

    @property
    def count(self) -> Any:
        """An int, which may be symbolic, or None if there is no end."""
        raise NotImplementedError

    def item(self, index: int | Number, read: Reader) -> Any:
        raise NotImplementedError

    @property
    def copies_items(self) -> bool:
        """Whether it stacks an ordinary list of arrays or containers."""
        return any(part.copies_items for part in self.parts)

    @property
    def is_worth_staging(self) -> bool:
        """Whether its items are alike, and there may be too many of them to unroll."""
        return self.is_uniform and (type(count := self.count) is not int or count > SHORT)

    def lists(self) -> Sequence[Any]:
        """The mutable lists that it reads."""
        return ()

    def from_item(self, index: int) -> Iterator[object] | None:
        """Python's own iterator over the items from `index` on, if there is one."""
        return None

    def readers(self) -> Sequence[ArrayRows]:
        """Its parts that take rows from JAX arrays."""
        return [rows for part in self.parts for rows in part.readers()]


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Range(Source, Symbolic):
    """A `range` whose bounds may be symbolic, or with no `stop`, `itertools.count`."""

    start: int | Number
    stop: int | Number | None
    step: int | Number
    _count: int | Number | None = dataclasses.field(init=False)

    def __post_init__(self) -> None:
        start, stop, step, count = self.start, self.stop, self.step, None
        if stop is not None:
            faults.require(step != 0, ValueError, "range() arg 3 must not be zero")
            reach = where(step > 0, stop - start, start - stop)
            size = numbers.limited(abs(step), Span(lo=1))
            count = maximum((reach + size - 1) // size, 0)
        object.__setattr__(self, "_count", count)

    @property
    def count(self) -> Any:
        return self._count

    def item(self, index: int | Number, read: Reader) -> int | Number:
        value = self.start + index * self.step
        if self.stop is None or type(value) is int:
            return value
        start, stop, step = map(span_of, (self.start, self.stop, self.step))
        rising, falling = Span(start.lo, stop.hi - 1), Span(stop.lo + 1, start.hi)
        limit = rising if step.lo > 0 else falling if step.hi < 0 else rising | falling
        return numbers.limited(value, limit) if limit.lo <= limit.hi else value

    def from_item(self, index: int) -> Iterator[object] | None:
        start, stop, step = self.start + index * self.step, self.stop, self.step
        if type(start) is not int or type(step) is not int:
            return None
        if stop is None:
            return itertools.count(start, step)
        return iter(range(start, stop, step)) if type(stop) is int else None

    def _refuse_(self, *args: object, **options: object) -> NoReturn:
        self._plain_()  # A bound that is not known refuses.
        raise TypeError("a range does not support this")

    def _type_(self) -> type:
        return range

    def _truth_(self) -> bool | Number:
        return self.count > 0

    def _length_(self) -> int | Number:
        return self.count

    def _item_(self, key: object) -> object:
        index = indexing.checked_index(key, self.count, "range object index out of range")
        return self.item(index, read_row)

    def _elements_(self) -> Self:
        return self

    def _plain_(self) -> range:
        assert self.stop is not None
        return range(self.start, self.stop, self.step)

    def __eq__(self, other: object) -> bool:
        if other is self or not isinstance(other, range | Range):
            return other is self
        return self._plain_() == (other if isinstance(other, range) else other._plain_())

    def __hash__(self) -> int:
        return hash(self._plain_())

    def __repr__(self) -> str:
        return repr(self._plain_())

    def __iter__(self) -> Iterator[Any]:
        return (self.item(k, read_row) for k in range(self.count))

    def __len__(self) -> int:
        return operator.index(self.count)


class ArrayRows(Source):
    #: The step to the row that the loop is at.
    step: object = None

    def __init__(self, array: Any) -> None:
        self.array, self.is_traced = array, isinstance(array, jax.Array)
        self._count = indexing.as_size(array.shape[0])
        self.holder: journal.Slot = journal.new_variable(array, "the loop's array")

    @property
    def count(self) -> int | Number:
        return self._count

    def readers(self) -> Sequence[ArrayRows]:
        return [self] if self.is_traced else []

    def from_item(self, index: int) -> Iterator[object] | None:
        return None if self.is_traced else iter(self.array[index:])

    def item(self, index: int | Number, read: Reader) -> object:
        if self.is_traced:
            # NumPy's loops see what is written to the rows that they have yet to reach.
            array = storage.latest(self.array)
            row = row_view(read(array, index), array, index)
            self.step = storage.link(row).steps[-1] if row.ndim else None
            return row
        return (
            self.array[index]
            if type(index) is int
            else indexing.numpy_item(self.array, (index,), read)
        )


class PaddedRows(Source):
    """The real rows of an array of traced size. Each is read where it lies, so writes are seen."""

    is_traced = True

    def __init__(self, array: padded.PaddedArray) -> None:
        data, (self.extent, *self.others) = padded.data_of(array), array.extents
        self.parts = [ArrayRows(data)]
        self.places = None if self.extent.mask is None else self.extent.places(len(data))

    @property
    def count(self) -> int | Number:
        return self.extent.size

    def item(self, index: int | Number, read: Reader) -> object:
        if self.places is not None:
            index = numbers.from_array(read(self.places, index), int, Span(0, len(self.places) - 1))
        row = self.parts[0].item(
            index + self.extent.offset, read if self.extent.is_prefix else read_row
        )
        return padded.of(row, self.others)


class Listed(Source):
    def __init__(self, container: Sequence[object]) -> None:
        self.container, self.is_traced = container, containers.has_runs(container)
        #: The list's one segment, which is from outside any loop over it and so can be scanned.
        self.whole = (
            next(iter(segment.segments_in(container)), None) if len(container) == 1 else None
        )
        is_long = not self.is_traced and len(container) > SHORT
        self._is_alike = is_long and here.session is not None and alike.may_be_alike(container)
        is_of_numbers = is_long and set(map(type, container)) in ({int}, {float})
        self.is_uniform = self.is_traced or self._is_alike or is_of_numbers
        self.is_traced |= self._is_alike and isinstance(container[0], jax.Array)

    @property
    def copies_items(self) -> bool:
        return self._is_alike

    @property
    def count(self) -> int | Number:
        return containers.length(self.container)

    def item(self, index: int | Number, read: Reader) -> object:
        if type(index) is int and not containers.has_runs(self.container):
            return self.container[index]
        if (
            type(index) is int
            and not context.is_staging()
            and type(self.count) is int
            and type(self.container) is list
            and not self._may_yet_be_staged(index)
        ):
            rope.realize(self.container)
            return self.container[index]
        parts = containers.settled(self.container)
        run = parts[0] if len(parts) == 1 else None
        if (
            run is self.whole
            and run is not None
            and type(run.start) is int
            and type(index) is not int
        ):
            arrays = [provenance.view(read(data, run.position(index)), data) for data in run.data]
            row = rope.borrowed(run.form.load(arrays))
        elif self._is_alike and not isinstance(index, int) and not containers.has_runs(parts):
            row = alike.element(self.container, index)
        else:
            row = rope.read(parts, index)
        return rope.taken_from(self.container, index, row)

    def from_item(self, index: int) -> Iterator[object] | None:
        if type(self.container) not in (list, tuple):
            return None
        items = iter(self.container)
        items.__setstate__(index)  # type: ignore[attr-defined]
        return items

    def _may_yet_be_staged(self, index: int) -> bool:
        """The first few iterations may only be running by themselves to settle the state's type."""
        runs = segment.segments_in(self.container)
        return bool(index < SHORT < self.count) and not any(run.form.is_mutable for run in runs)

    def lists(self) -> Sequence[Any]:
        return [self.container]


class Queued(Listed):
    """A deque, which unlike a list may not change while it is read."""

    def __init__(self, container: Sequence[object]) -> None:
        super().__init__(container)
        self._length = containers.length(container)

    @property
    def count(self) -> int | Number:
        length = containers.length(self.container)
        # Staged code is refused for such a change. A direct call then runs the loop in Python.
        if context.is_direct() and not context.is_staging() and (length != self._length) is True:
            raise RuntimeError("deque mutated during iteration")
        return length


class Elements(Source):
    is_traced = True

    def __init__(self, value: StagedValue) -> None:
        self.value = value

    @property
    def count(self) -> int | Number:
        return indexing.length_of(self.value)

    def item(self, index: int | Number, read: Reader) -> object:
        return self.value._item_(index)


class Reversed(Source):
    def __init__(self, source: Source) -> None:
        self.source, self.parts, self._count = source, (source,), source.count
        self.is_uniform, self.is_traced = source.is_uniform, source.is_traced

    @property
    def count(self) -> int | Number:
        return self._count

    def item(self, index: int | Number, read: Reader) -> object:
        last = max(span_of(self._count).hi - 1, 0)
        return self.source.item(numbers.limited(self._count - 1 - index, Span(0, last)), read)

    def lists(self) -> Sequence[Any]:
        return self.source.lists()


class Product(Source):
    def __init__(self, factors: Sequence[Source]) -> None:
        self.parts, self.is_traced = factors, any(factor.is_traced for factor in factors)

    @property
    def count(self) -> int | Number:
        return math.prod(factor.count for factor in self.parts)

    def item(self, index: int | Number, read: Reader) -> object:
        items = []
        for factor in reversed(self.parts):
            items.append(factor.item(index % factor.count, read_row))
            index = index // factor.count
        return tuple(reversed(items))


class Pairs(Source):
    def __init__(self, source: Source) -> None:
        self.source, self.parts, self.is_traced = source, [source], source.is_traced

    @property
    def count(self) -> int | Number:
        return maximum(self.source.count - 1, 0)

    def item(self, index: int | Number, read: Reader) -> object:
        return self.source.item(index, read), self.source.item(index + 1, read)


class Repeated(Source):
    """An endless `itertools.repeat`, which is the same however many items are taken."""

    count = None

    def __init__(self, value: object) -> None:
        self.value = value

    def item(self, index: int | Number, read: Reader) -> object:
        return self.value


class Lazy(Source):
    """An ordinary iterator that is also a source, of the items that it has yet to give."""

    cursors: Sequence[Cursor]

    def lists(self) -> Sequence[Any]:
        return [container for cursor in self.cursors for container in cursor.source.lists()]

    def check_use(self) -> None:
        if context.is_staging() and any(cursor.home is not here.region for cursor in self.cursors):
            raise Refusal(causes.ADVANCES_ROWS.of(iterator=named(self, "an iterator")))

    def skip(self, count: int | Number) -> None:
        for cursor in self.cursors:
            cursor.advance(count)

    def exhausted(self) -> None:
        """Called when a loop has run through to the end."""

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> object:
        raise NotImplementedError


class Cursor(Lazy, nodes.Opaque):
    #: Whether `end` must be told of a `break`.
    minds_jumps = False

    def __init__(self, source: Source) -> None:
        self.source, self.parts, self.home = source, (source,), here.region
        self.position: int | Number = 0
        births.new(self)
        self.is_uniform, self.is_traced = source.is_uniform, source.is_traced

    @property
    def cursors(self) -> Sequence[Cursor]:  # type: ignore[override]
        return (self,)

    @property
    def count(self) -> Any:
        total = self.source.count
        return None if total is None else maximum(total - self.position, 0)

    def item(self, index: int | Number, read: Reader) -> object:
        return self.source.item(self.position + index, read)

    def from_item(self, index: int) -> Iterator[object] | None:
        # A subclass, such as that for a progress bar, has to be told of each item.
        is_plain = type(self) is Cursor and type(self.position) is int
        return self.source.from_item(cast(int, self.position) + index) if is_plain else None

    def begin(self) -> None:
        """Called before a loop over it."""

    def advance(self, count: int | Number) -> None:
        self.position += count

    def end(self, completed: bool, jump: Jump | None = None) -> None:
        """Called after a loop over it, which is not `completed` if an exception left it."""

    def __next__(self) -> object:
        self.check_use()
        if (count := self.count) is not None and not count > 0:
            raise StopIteration
        self.position += 1
        return self.item(-1, read_row)


class Zip(Lazy):
    parts: Sequence[Lazy]

    def __init__(self, *sources: Source, strict: bool = False) -> None:
        self.parts, self.strict = list(map(lazy, sources)), strict
        self.cursors = [cursor for part in self.parts for cursor in part.cursors]
        self.is_uniform = all(source.is_uniform for source in sources)
        self.is_traced = any(source.is_traced for source in sources)

    @property
    def count(self) -> Any:
        counts = [count for part in self.parts if (count := part.count) is not None]
        return functools.reduce(minimum, counts) if counts else None

    def item(self, index: int | Number, read: Reader) -> Any:
        return tuple([part.item(index, read) for part in self.parts])

    def __next__(self) -> object:
        return next(zip(*self.parts, strict=self.strict))

    def from_item(self, index: int) -> Iterator[object] | None:
        parts = [items for part in self.parts if (items := part.from_item(index)) is not None]
        return zip(*parts) if len(parts) == len(self.parts) and type(self) is Zip else None

    def exhausted(self) -> None:
        counts = [part.count for part in self.parts]
        for part in self.parts:
            if (count := part.count) is not None and (count == 0) is not False:
                part.exhausted()
                break
            part.skip(1)  # Python finds out too late that this item is not needed.
        for count in counts if self.strict else ():
            faults.require(count == 0, ValueError, "zip() arguments differ in length")


def lazy(source: Source) -> Lazy:
    return source if isinstance(source, Lazy) else Cursor(source)


def follows_changes(source: Lazy | None) -> bool:
    """Whether its count and items are always those of its lists as they now are."""
    if type(source) is Zip:
        return not source.strict and all(map(follows_changes, source.parts))
    if source is not None and any(isinstance(x, deque) for x in source.lists()):
        return False  # Python raises if a deque is changed while it is read.
    return type(source) is Cursor and type(source.source) in (Listed, Range)


def of(iterable: Any) -> Source | None:
    """The source for an iterable, if it has one."""
    if isinstance(iterable, StagedValue):
        iterable = iterable._elements_()
    kind = type(iterable)
    if kind is range:
        return Range(iterable.start, iterable.stop, iterable.step)
    if isinstance(iterable, Source):
        return iterable
    if kind is list or kind is tuple or kind is containers.Parts:
        return Listed(iterable)
    if kind is deque and containers.has_runs(iterable):
        return Queued(iterable)
    if isinstance(iterable, jax.Array) or kind is np.ndarray and iterable.dtype.kind in "biufc":
        return ArrayRows(iterable) if iterable.ndim else None
    if padded.is_padded(iterable):
        return PaddedRows(iterable)
    if kind is itertools.repeat and operator.length_hint(iterable, -1) < 0:
        return Repeated(next(iterable))
    if isinstance(iterable, StagedValue):
        return Elements(iterable)
    return rules.current().source_of(iterable)
