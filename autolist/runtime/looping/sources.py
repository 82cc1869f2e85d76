"""What a staged `for` can run over: anything with a count, and an item for each index."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
import operator
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from autolist import causes
from autolist.runtime.core import buffer, context, faults, provenance, storage
from autolist.runtime.core.context import here
from autolist.runtime.core.growable import Growable
from autolist.runtime.core.refusal import Refusal
from autolist.runtime.core.symbolic import Symbolic
from autolist.runtime.lists import rope
from autolist.runtime.lists.stacking import Stack
from autolist.runtime.numeric import indexing, like_numpy, numbers, numpy_views
from autolist.runtime.numeric.arithmetic import maximum, minimum, where
from autolist.runtime.numeric.numbers import Number, span_of
from autolist.runtime.numeric.spans import Span
from autolist.runtime.values import containers, segment
from autolist.runtime.values.containers import contents
from autolist.runtime.values.jumps import Jump

#: Gives row `index` of an array. A staged loop passes one that can scan over the array.
Reader = Callable[[Any, Any], Any]
#: Each gives the source for another library's iterable, or None if it is not its concern.
ADAPTERS: list[Callable[[Any], Source | None]] = []


def read_row(array: Any, index: Any) -> jax.Array:
    return buffer.read(array, numbers.array_of(index, np.int32))


def row_view(row: jax.Array, array: jax.Array, index: int | Number) -> jax.Array:
    made = 0 if type(index) is int else storage.now()
    step = storage.Step(lambda base: read_row(base, index), None, (index,), True, made)
    return storage.view(row, array, step)


class Source:
    #: Whether staging is worth trying even when the count is known.
    is_uniform = True
    #: Whether the items are JAX values.
    is_traced = False
    #: The sources that it takes its items from.
    parts: Sequence[Source] = ()

    @property
    def count(self) -> Any:
        """An int, which may be symbolic, or None if there is no end."""
        raise NotImplementedError

    def item(self, index: Any, read: Reader) -> Any:
        raise NotImplementedError

    def lists(self) -> Sequence[Any]:
        """The mutable lists that it reads."""
        return ()

    def readers(self) -> Sequence[ArrayRows]:
        """Its parts that take rows from JAX arrays."""
        return [rows for part in self.parts for rows in part.readers()]


class Range(Source, Symbolic):
    """A `range` whose bounds may be symbolic, or with no `stop`, `itertools.count`."""

    def __init__(self, start: Any, stop: Any, step: Any) -> None:
        self.start, self.stop, self.step = start, stop, step
        self._count = None
        if stop is not None:
            faults.require(step != 0, ValueError, "range() arg 3 must not be zero")
            reach = where(step > 0, stop - start, start - stop)
            size = numbers.limited(abs(step), Span(lo=1))
            self._count = maximum((reach + size - 1) // size, 0)

    @property
    def count(self) -> Any:
        return self._count

    def item(self, index: Any, read: Reader) -> Any:
        value = self.start + index * self.step
        if self.stop is None or type(value) is int:
            return value
        start, stop, step = map(span_of, (self.start, self.stop, self.step))
        rising, falling = Span(start.lo, stop.hi - 1), Span(stop.lo + 1, start.hi)
        limit = rising if step.lo > 0 else falling if step.hi < 0 else rising | falling
        return numbers.limited(value, limit) if limit.lo <= limit.hi else value

    def plain(self) -> range:
        return range(self.start, self.stop, self.step)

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

    @property
    def count(self) -> Any:
        return self._count

    def readers(self) -> Sequence[ArrayRows]:
        return [self] if self.is_traced else []

    def item(self, index: Any, read: Reader) -> Any:
        if self.is_traced:
            # NumPy's loops see what is written to the rows that they have yet to reach.
            array = storage.latest(self.array)
            row = row_view(read(array, index), array, index)
            self.step = storage.link(row).steps[-1] if row.ndim else None
            return row
        return self.array[index] if type(index) is int else numpy_item(self.array, (index,), read)


def numpy_item(array: Any, key: tuple[Any, ...], read: Reader = read_row) -> Any:
    """`array[key]` for a NumPy value, either of which may be symbolic."""
    key = tuple(like_numpy.of(part) if isinstance(part, jax.Array) else part for part in key)
    kind = numbers.kind_of(array)
    if kind is None:
        raise Refusal(causes.INDEXES_OBJECTS.of(dtype=array.dtype))
    # Any index will do to find the result's type, and 0 is in range if any is.
    anywhere = tuple(numbers.sample(part) * 0 if type(part) is Number else part for part in key)
    if type(array) is np.ndarray and np.may_share_memory(array[anywhere], array):
        numpy_views.note_base(array)
    if all(map(numbers.is_static, (array, *key))):
        example = None if type(array) is Number else array[anywhere]
        return numbers.on_host(lambda whole, *at: whole[at], [array, *key], example)
    with contextlib.nullcontext() if type(array) is Number else jax.core.eval_context():
        whole = numbers.array_of(array, kind.dtype)
    span = span_of(array)
    if type(array) is not Number and kind.dtype.kind in "iu" and array.size:
        span = Span(int(array.min()), int(array.max()))
    if len(key) == 1 and read is not read_row:
        return like_numpy.of(read(whole, key[0]), span)
    numbers.sample(array)[anywhere]  # NumPy's own error for an index of the wrong form.
    return like_numpy.of(indexing.checked_read(whole, key), span)


class Listed(Source):
    def __init__(self, container: Any) -> None:
        self.container, self.is_traced = container, containers.has_runs(container)
        #: The list's one segment, which is from outside any loop over it and so can be scanned.
        self.whole = (
            container[0] if len(container) == 1 and type(container[0]) is segment.Segment else None
        )
        self.is_uniform = self.is_traced or (
            len(container) > 8 and set(map(type, container)) in ({int}, {float})
        )

    @property
    def count(self) -> Any:
        return containers.length(self.container)

    def item(self, index: Any, read: Reader) -> Any:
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
        else:
            row = rope.read(parts, index)
        return rope.taken_from(self.container, index, row)

    def _may_yet_be_staged(self, index: int) -> bool:
        """The first few iterations may only be running by themselves to settle the state's type."""
        runs = [part for part in self.container if type(part) is segment.Segment]
        return index < 8 < self.count and not any(run.form.is_mutable for run in runs)

    def lists(self) -> Sequence[Any]:
        return [self.container]


class Elements(Source):
    is_traced = True

    def __init__(self, growable: Growable) -> None:
        self.growable = growable

    @property
    def count(self) -> Any:
        return length_of_growable(self.growable)

    def item(self, index: Any, read: Reader) -> Any:
        return self.growable._read(index.weak() if type(index) is Number else index)


def length_of_growable(growable: Growable) -> int | Number:
    return numbers.limited(indexing.as_index(growable._length()), Span(0, growable._room))


class Reversed(Source):
    def __init__(self, source: Source) -> None:
        self.source, self.parts, self._count = source, (source,), source.count
        self.is_uniform, self.is_traced = source.is_uniform, source.is_traced

    @property
    def count(self) -> Any:
        return self._count

    def item(self, index: Any, read: Reader) -> Any:
        last = max(span_of(self._count).hi - 1, 0)
        return self.source.item(numbers.limited(self._count - 1 - index, Span(0, last)), read)

    def lists(self) -> Sequence[Any]:
        return self.source.lists()


class Product(Source):
    def __init__(self, factors: Sequence[Source]) -> None:
        self.parts, self.is_traced = factors, any(factor.is_traced for factor in factors)

    @property
    def count(self) -> Any:
        return math.prod(factor.count for factor in self.parts)

    def item(self, index: Any, read: Reader) -> Any:
        items = []
        for factor in reversed(self.parts):
            items.append(factor.item(index % factor.count, read_row))
            index = index // factor.count
        return tuple(reversed(items))


class Pairs(Source):
    def __init__(self, source: Source) -> None:
        self.source, self.parts, self.is_traced = source, [source], source.is_traced

    @property
    def count(self) -> Any:
        return maximum(self.source.count - 1, 0)

    def item(self, index: Any, read: Reader) -> Any:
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
            raise Refusal(causes.ADVANCES_ROWS)

    def skip(self, count: Any) -> None:
        for cursor in self.cursors:
            cursor.advance(count)

    def exhausted(self) -> None:
        """Called when a loop has run through to the end."""

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        raise NotImplementedError


class Cursor(Lazy):
    #: Whether `end` must be told of a `break`.
    minds_jumps = False

    def __init__(self, source: Source) -> None:
        self.source, self.parts, self.position, self.home = source, (source,), 0, here.region
        self.is_uniform, self.is_traced = source.is_uniform, source.is_traced

    @property
    def cursors(self) -> Sequence[Cursor]:  # type: ignore[override]
        return (self,)

    @property
    def count(self) -> Any:
        total = self.source.count
        return None if total is None else maximum(total - self.position, 0)

    def item(self, index: Any, read: Reader) -> Any:
        return self.source.item(self.position + index, read)

    def begin(self) -> None:
        """Called before a loop over it."""

    def advance(self, count: Any) -> None:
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

    def item(self, index: Any, read: Reader) -> Any:
        return tuple([part.item(index, read) for part in self.parts])

    def __next__(self) -> Any:
        return next(zip(*self.parts, strict=self.strict))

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


def of(iterable: Any) -> Source | None:
    """The source for an iterable, if it has one."""
    iterable = contents(iterable)
    kind = type(iterable)
    if kind is range:
        return Range(iterable.start, iterable.stop, iterable.step)
    if isinstance(iterable, Source):
        return iterable
    if (
        kind is list
        or kind is tuple
        or kind is containers.Parts
        or (kind is deque and containers.has_runs(iterable))
    ):
        return Listed(iterable)
    if isinstance(iterable, jax.Array) or kind is np.ndarray and iterable.dtype.kind in "biufc":
        return ArrayRows(iterable) if iterable.ndim else None
    if kind is Number and getattr(iterable.kind, "shape", None):
        return Listed([numpy_item(iterable, (i,)) for i in range(iterable.kind.shape[0])])
    if kind is itertools.repeat and operator.length_hint(iterable, -1) < 0:
        return Repeated(next(iterable))
    if kind is Stack:
        return Listed(containers.Parts([iterable.run]))
    if isinstance(iterable, Growable):
        return Elements(iterable)
    return next((found for adapt in ADAPTERS if (found := adapt(iterable)) is not None), None)
