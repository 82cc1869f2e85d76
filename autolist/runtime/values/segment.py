"""A run of list elements that lives in arrays.

A segment sits *inside* an ordinary Python list, in place of the elements it stands for. The list
keeps its identity, so every alias sees it, and `append`, `+` and `*` on it stay correct unaided.
"""

from __future__ import annotations

import dataclasses
import itertools
import operator
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from autolist import causes
from autolist.runtime.core import buffer, context, faults, graph, nodes, provenance, updates
from autolist.runtime.core.refusal import Refusal
from autolist.runtime.core.symbolic import ANYTHING, Describer, Leaving, Symbolic
from autolist.runtime.heap import addresses
from autolist.runtime.numeric import numbers
from autolist.runtime.numeric.arithmetic import minimum
from autolist.runtime.numeric.numbers import Number, span_of
from autolist.runtime.numeric.spans import Span

if TYPE_CHECKING:
    from autolist.runtime.values.forms import Form, Leaf

#: A chunk of unknown length up to this size is written row by row, and a longer one scattered.
_FEW_ROWS = 4
#: `one_by_one` cuts this many rows out of the data at a time.
_BLOCK = 64


@dataclasses.dataclass(eq=False, repr=False)
class Segment(Symbolic):
    """Rows `start` to `start + length` of `data`, which wrap around at `rows`."""

    #: The form of one element. `data` has an array for each of its leaves.
    form: Form
    data: tuple[Any, ...]
    rows: int
    start: Any
    length: Any
    #: Whether `capacity` set the number of rows, so that needing more is an error.
    capped: bool = False
    #: Whether it is only the rows of an array, as from `list(array)`, and no loop built it.
    is_listed: bool = False
    #: Mutable elements that have been handed out, by row. They take precedence over `data`.
    opened: dict[int, Any] = dataclasses.field(default_factory=dict)
    #: The arrays of the last few elements, if they are at hand without reading `data`.
    last: Sequence[Any] | None = dataclasses.field(default=None, init=False)

    def __post_init__(self) -> None:
        # A count goes below 0 only past a `pop` that raises.
        length = max(self.length, 0) if type(self.length) is int else self.length
        self.length = numbers.limited(length, Span(0, self.rows - self.capped))

    def __repr__(self) -> str:
        return f"<{self.length if type(self.length) is int else 'traced number of'} elements>"

    def _refuse_(self, *args: object, **options: object) -> NoReturn:
        raise Refusal(causes.LIST_LOOKED_INTO)

    __eq__ = __lt__ = __le__ = __gt__ = __ge__ = __bool__ = __iter__ = __array__ = _refuse_
    __hash__ = object.__hash__

    def _form_(self, describer: Describer) -> Form:
        fixed = (self.start, self.length) if self.is_known else None
        return describer.rows(self.form, self.rows, self.capped, fixed)

    def _parts_(self) -> Sequence[object]:
        return self.data

    def _substituted_(self, visit: Callable[[Any], Any]) -> Self:
        old, self.data = self.data, tuple(map(visit, self.data))
        self.last = self.last if all(map(operator.is_, old, self.data)) else None
        for part in (self.start, self.length, *self.form.constants()):
            visit(part)
        return self

    def _result_(self, call: Leaving) -> Segment:
        is_final = context.is_direct() and not addresses.are_followed()
        return self if is_final else self.converted(call.by_value(self.form))

    @property
    def is_known(self) -> bool:
        return type(self.start) is int and type(self.length) is int

    @property
    def arrays(self) -> list[jax.Array]:
        """The data of the leaves that can be assigned into, which a number cannot."""
        return [array for array in self.data if array.ndim > 1]

    def is_apart_from(self, other: Segment) -> bool:
        """Whether `other`, in the same ring, surely lies between this one's end and its start."""
        is_after = (self.start + self.length <= other.start) is True
        return is_after and (other.start + other.length <= self.start + self.rows) is True

    def part(self, offset: int | Number, length: int | Number) -> Segment:
        return dataclasses.replace(self, start=self.start + offset, length=length)

    def may_cover(self, row: int) -> bool:
        """False only if `row` surely holds none of the elements."""
        stop = self.start + self.length
        wraps = (self.start >= 0) is not True or (stop <= self.rows) is not True
        return wraps or ((row < self.start) is not True and (row >= stop) is not True)

    def position(self, index: int | Number) -> Any:
        """The row that holds element `index`."""
        row = self.start + index
        if type(self.start) is int and self.start == 0:
            return row
        return row if span_of(row) <= Span(0, self.rows - 1) else row % self.rows

    def element(self, index: int | Number) -> Any:
        back = numbers.difference(self.length, index) if self.last else None
        if self.last and type(back) is int and 0 < back <= len(self.last):
            return self.form.load(list(map(provenance.view, self.last[-back], self.data)))
        row = numbers.array_of(self.position(index), np.int32)
        return self.form.load(
            [provenance.view(buffer.read(array, row), array) for array in self.data]
        )

    def elements(self) -> list[Any]:
        return list(self.one_by_one())

    def one_by_one(self) -> Iterator[object]:
        """The elements, made a few at a time: an array takes a kilobyte, however small it is."""
        if not self.is_known or any(isinstance(array, jax.core.Tracer) for array in self.data):
            columns = [list(array) for array in self.window(self.length)]
            yield from (self.form.load([rows[i] for rows in columns]) for i in range(self.length))
            return
        # Blocks of one size, so that XLA compiles nothing for another length.
        size, first, columns = min(self.rows, _BLOCK), self.rows, []
        for row in map(self.position, range(self.length)):
            if not first <= row < first + size:
                first = min(row, self.rows - size)
                with jax.core.eval_context():
                    columns = [list(_block(array, first, size)) for array in self.data]
            yield self.form.load([rows[row - first] for rows in columns])

    def window(self, rows: int) -> tuple[Any, ...]:
        """The data from the first element on, as arrays of `rows` rows."""
        start = self.start % max(self.rows, 1) if type(self.start) is int else self.start
        if type(start) is int and (
            start == 0 or start + min(rows, span_of(self.length).hi) <= self.rows
        ):
            return tuple(_cut(array, start, rows) for array in self.data)
        return self.gather(jnp.arange(rows, dtype=np.int32))

    def gather(self, indices: jax.Array) -> tuple[Any, ...]:
        at = (numbers.array_of(self.start, np.int32) + indices) % self.rows
        with jax.enable_x64(True):
            taken = [array.at[at].get(mode="promise_in_bounds") for array in self.data]
        return tuple(map(provenance.view, taken, self.data))

    def picked(self, places: Callable[[Any], Any], length: int | Number) -> Segment:
        """`length` of the elements. `places` says, for a vector of new indices, where each was."""
        data = self.gather(places(jnp.arange(self.rows, dtype=np.int32)))
        return dataclasses.replace(self, data=data, start=0, length=length, opened={})

    def reversed(self) -> Segment:
        last = numbers.array_of(self.length, np.int32) - 1
        return self.picked(lambda i: last - i, self.length)

    def mask(self, rows: int) -> jax.Array:
        """Which of the rows of `window(rows)` are elements."""
        return buffer.mask(rows, numbers.array_of(self.length, np.int32))

    def mapped(self, fn: Callable[[Any], Any], data: Sequence[Any], rows: int) -> Any:
        """`fn` of the element in each row of `data`, stacked."""
        return jax.vmap(lambda *row: fn(self.form.load(row)), axis_size=rows)(*data)

    def converted(self, form: Form) -> Segment:
        """The same elements in a wider form."""
        if form.matches(self.form):
            return self
        data = self.mapped(form.store, self.data, self.rows)
        held = frozenset().union(*map(provenance.memory, self.data))
        return dataclasses.replace(
            self, form=form, data=tuple(provenance.share(x, held) for x in data), opened={}
        )

    def with_element(self, index: int | Number, value: object) -> Segment:
        new = from_elements([value], self.form)
        note_overlaps([self, new])
        return self._laid(self.position(index), new.data)

    def with_change(self, index: int | Number, old: object, new: object) -> Segment:
        """Replace `old`, which is element `index`, writing only the parts that differ in `new`."""
        row, data = numbers.array_of(self.position(index), np.int32), []
        for array, before, after in zip(self.data, *map(self.form.store, (old, new)), strict=True):
            held = provenance.memory(array) | provenance.memory(after)
            steps = updates.between(before, after)
            if steps is None:
                provenance.note_overlaps([self.arrays, [after]])
                steps = [updates.Write(before, after, [0] * after.ndim)]
            for _, block, starts, enabled in steps:
                starts = [row, *(buffer.cast(start, np.int32) for start in starts)]
                with buffer.precision(array.dtype):
                    block = lax.expand_dims(block, (0,))
                array = updates.perform(updates.Write(array, block, starts, enabled))
            data.append(provenance.share(array, held))
        return dataclasses.replace(self, data=tuple(data), opened={})

    def _laid(
        self, row: int | Number, blocks: Sequence[Any], enabled: jax.Array | None = None
    ) -> Segment:
        at = numbers.array_of(row, np.int32)
        data = []
        for array, block in zip(self.data, blocks, strict=True):
            starts = buffer.starts_of(array, at)
            written = updates.perform(updates.Write(array, block, starts, enabled))
            data.append(provenance.share_with(written, array, block))
        return dataclasses.replace(self, data=tuple(data), opened={})

    def with_chunk(self, index: int | Number, chunk: Segment, total: int | Number) -> Segment:
        """Lay `chunk` over the elements from `index` on. Those after it may be spoilt, as may the
        row after all `total` of them."""
        most = min(span_of(chunk.length).hi, self.rows)
        blocks = chunk.window(most)
        if type(chunk.length) is int and span_of(self.start + index + most) <= Span(
            most, self.rows
        ):
            return self._laid(self.start + index, blocks)
        if most <= _FEW_ROWS:
            result, has_spare = self, span_of(total).hi != self.rows
            for j in range(most):
                is_real = j < chunk.length
                at = index + j if j == 0 or is_real is True else minimum(index + j, total)
                # A row past the chunk's end needs a condition only if there may be no free place.
                is_safe = is_real is True or span_of(at).hi < self.rows or has_spare
                enabled = None if is_safe else numbers.array_of(is_real, np.bool_)
                row = [_cut(block, j, 1) for block in blocks]
                result = result._laid(self.position(at), row, enabled)
            return result
        first = numbers.array_of(self.start + index, np.int32)
        places = jnp.where(
            chunk.mask(most), (first + jnp.arange(most, dtype=np.int32)) % self.rows, self.rows
        )
        with jax.enable_x64(True):
            data = [
                provenance.share_with(buffer.put_or_drop(array, places, block), array, block)
                for array, block in zip(self.data, blocks, strict=True)
            ]
        return dataclasses.replace(self, data=tuple(data), opened={})


class Hidden(Symbolic):
    """The part of a list that earlier iterations of the loop being traced left behind."""

    __slots__ = ("__weakref__", "_reach", "length")

    def __init__(self, length: int | Number, reach: Callable[[Any], Any]) -> None:
        self.length = numbers.limited(length, Span(lo=0))
        self._reach = weakref.WeakMethod(reach)

    def reach(self, index: int | Number | None) -> object:
        """The element at `index`; or have the loop keep more, all for None, and trace again."""
        if (reach := self._reach()) is None:
            raise Refusal(causes.ESCAPED_LIST)
        return reach(index)

    def _refuse_(self, *args: object, **options: object) -> NoReturn:
        raise Refusal(causes.LIST_LOOKED_INTO)

    def _form_(self, describer: Describer) -> None:
        self.reach(None)


RUNS = frozenset([Segment, Hidden])


def segments_in(parts: Iterable[object]) -> list[Segment]:
    return [part for part in parts if type(part) is Segment]


def reveal(parts: Iterable[Any]) -> None:
    """Have the loops being traced carry all of this list, if they hide any of it."""
    for part in parts:
        if type(part) is Hidden:
            part.reach(None)


def is_on_host(array: jax.Array) -> bool:
    """Whether NumPy can see the array without a copy, and give back one just like it."""
    if isinstance(array, jax.core.Tracer) or jnp.issubdtype(array.dtype, jax.dtypes.extended):
        return False
    return not (array.committed or array.weak_type) and array.devices().pop().platform == "cpu"


def _block(array: jax.Array, start: int, rows: int) -> jax.Array:
    if rows == len(array) or is_on_host(array):
        return _cut(array, start, rows)
    with buffer.precision(array.dtype):
        return lax.dynamic_slice_in_dim(array, np.int32(start), rows, allow_negative_indices=False)


def _cut(array: jax.Array, start: int, rows: int) -> jax.Array:
    stop, base = min(start + rows, len(array)), array
    if (start, stop) != (0, len(array)):
        with buffer.precision(array.dtype):
            # XLA would compile a slice for every length that the data gives.
            if is_on_host(array):
                array = jax.device_put(np.asarray(array)[start:stop])
            else:
                array = lax.slice_in_dim(array, start, stop)
    return provenance.view(buffer.resize(array, rows), base)


def length_of(parts: Sequence[Any]) -> Any:
    runs = [part.length for part in parts if type(part) in RUNS]
    known = len(parts) - len(runs) + sum(length for length in runs if type(length) is int)
    unknown = [(1, length) for length in runs if type(length) is not int]
    return numbers.linear((1, known), *unknown) if unknown else known


def grouped(parts: Sequence[Any]) -> list[Any]:
    """The runs, with each stretch of ordinary elements between them gathered into a list."""
    groups: list[Any] = []
    for part in parts:
        if type(part) in RUNS:
            groups.append(part)
        elif groups and type(groups[-1]) is list:
            groups[-1].append(part)
        else:
            groups.append([part])
    return groups


def from_elements(elements: Sequence[Any], form: Form) -> Segment:
    count = len(elements)
    key = id if form.has_aliases else _identities
    repeats = [list(run) for _, run in itertools.groupby(elements, key)]
    if (
        len(form.leaves) == 1
        and form.leaves[0] is form
        and all(type(x) in numbers.PYTHON_KINDS for x in elements)
        and len(repeats) > 1
    ):
        data = [form.leaves[0].column(elements)]
    elif 4 * len(repeats) < count:
        # As from `[x] * n`, or a list of those: the program must not grow with n.
        blocks = [[_repeated(array, len(run)) for array in form.store(run[0])] for run in repeats]
        data = [
            _joined(leaf, column, count)
            for leaf, column in zip(form.leaves, zip(*blocks, strict=True), strict=True)
        ]
    else:
        columns = zip(*(form.pack(element) for element in elements), strict=True)
        data = [leaf.column(column) for leaf, column in zip(form.leaves, columns, strict=True)]
    return Segment(form, tuple(data), count, 0, count)


def _identities(value: object) -> object:
    return tuple(map(_identities, value)) if type(value) is list else id(value)


def _repeated(array: jax.Array, count: int) -> jax.Array:
    with buffer.precision(array.dtype):
        provenance.note_repeats([array] * min(count, 2))
        return provenance.view(lax.broadcast(array, (count,)), array)


def packed(parts: Sequence[Any], form: Form, rows: int) -> Segment:
    """All of `parts` as one segment of `rows` rows, in place where one of them has that size.

    If the span of their length goes past `rows`, the caller must see that a row is left to spare.
    """
    reveal(parts)
    chunks = []
    for group in grouped(parts):
        if type(group) is list or span_of(group.length).hi or group.rows == rows:
            chunks.append(
                from_elements(group, form) if type(group) is list else group.converted(form)
            )
    note_overlaps(chunks)
    total = length_of(chunks)
    # The anchor is the chunk whose buffer the others are written into. A loop's `xs.append(x)`
    # then writes one row. If no chunk can serve, the leading ones are joined into a new buffer.
    sizes = [chunk.rows for chunk in chunks]
    anchor = sizes.index(rows) if rows in sizes else 0
    if any(type(chunk.length) is not int for chunk in chunks[:anchor]):
        anchor = 0
    if rows in sizes and sizes[anchor] == rows:
        base = chunks[anchor]
    else:
        anchor = next(
            (i for i, chunk in enumerate(chunks) if type(chunk.length) is not int), len(chunks) - 1
        )
        known = chunks[: anchor + 1]
        windows = [chunk.window(min(span_of(chunk.length).hi, rows)) for chunk in known]
        data = [
            _joined(leaf, [window[i] for window in windows], rows)
            for i, leaf in enumerate(form.leaves)
        ]
        base = Segment(form, tuple(data), rows, 0, length_of(known))
        chunks, anchor = [base, *chunks[anchor + 1 :]], 0
    result = base.part(-length_of(chunks[:anchor]), total)
    offset = 0
    for position, chunk in enumerate(chunks):
        if position != anchor:
            result = result.with_chunk(offset, chunk, total)
        offset = offset + chunk.length
    return result


def note_overlaps(parts: Sequence[object]) -> None:
    """Note the arrays that a list of these parts may have twice, as after `xs.append(xs[0])`."""
    groups: list[Iterable[object]] = [
        graph.reachable([x for x in parts if type(x) not in RUNS], nodes.plain_children)
    ]
    seen: list[Segment] = []
    for run in (x for x in parts if type(x) is Segment and x.arrays and span_of(x.length).hi):
        others = [x for x in seen if x.data is run.data]
        if not others or not all(x.is_apart_from(run) or run.is_apart_from(x) for x in others):
            groups += ([array] for array in run.arrays)
        seen.append(run)
    provenance.note_overlaps(groups)


def _joined(leaf: Leaf, blocks: Sequence[Any], rows: int) -> jax.Array:
    if not blocks:
        return leaf.stored.stacked(rows).to_array(ANYTHING)
    with buffer.precision(blocks[0].dtype):
        whole = buffer.resize(lax.concatenate(blocks, 0), rows)
    return provenance.share_with(whole, *blocks)


def rows_needed(parts: Sequence[Any]) -> int:
    """Their length or, if that is traced, its bound and the spare row that `packed` asks for."""
    length = length_of(parts)
    return int(length) if type(length) is int else int(length.span.hi) + 1


def list_full(capacity: int | None, name: str | None) -> causes.Cause:
    return causes.LIST_FULL.of(list=f"`{name}`" if name else "a list", capacity=capacity)


def require_room(fits: bool | Number, capacity: int | None, name: str | None = None) -> None:
    faults.refuse_unless(fits, list_full(capacity, name), faults.CapacityExceeded)
