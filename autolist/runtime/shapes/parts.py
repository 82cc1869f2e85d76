"""The parts of an array that a slice or a mask selects, each of which can be read and replaced."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from autolist import causes
from autolist.runtime.core import buffer, faults, updates
from autolist.runtime.numeric import indexing, memo, numbers
from autolist.runtime.numeric.arithmetic import both, greatest, maximum, minimum, where
from autolist.runtime.numeric.numbers import span_of
from autolist.runtime.numeric.spans import Span
from autolist.runtime.shapes import broadcasting, formulas, sizes
from autolist.runtime.shapes.sizes import Size
from autolist.runtime.values import padded
from autolist.runtime.values.extents import Extent, int32, moved, taken
from autolist.runtime.values.padded import AnyArray

T = TypeVar("T")


class Part(NamedTuple):
    """A step from the data of one array to the data of another."""

    extents: Sequence[Extent]
    shape: Sequence[int]
    read: Callable[[jax.Array], jax.Array]
    #: Gives the first data, with the real elements of the second put back.
    write: Callable[[jax.Array, jax.Array], jax.Array]


class Indices(NamedTuple):
    """So many indices from `start` on."""

    start: Size
    length: Size
    step: Size = 1


def _replaced(items: Sequence[T], start: int, stop: int, new: Sequence[T]) -> list[T]:
    return [*items[:start], *new, *items[stop:]]


def _merged(extents: Sequence[Extent], new: jax.Array, old: jax.Array) -> jax.Array:
    flags = padded.real_places(extents, old.shape)
    return new if flags is None else jnp.where(flags, new, old)


def run_of(part: slice, size: Size) -> Indices:
    """`range(size)[part]`."""
    start, stop, step = (
        None if end is None else sizes.as_int(end) for end in (part.start, part.stop, part.step)
    )
    given = start, stop, step, indexing.as_size(size)
    return _fixed_width(*given) or memo.shared("run", given, lambda: _run(*given))


def _fixed_width(
    start: Size | None, stop: Size | None, step: Size | None, size: Size
) -> Indices | None:
    """`x[k:k + 4]` is an ordinary array, unless a loop's counter may take it past an end."""
    if not (step is None or numbers.same(step, 1)):
        return None
    start, stop = 0 if start is None else start, size if stop is None else stop
    width = numbers.difference(stop, start)
    if type(width) is not int or not 0 <= width <= span_of(size).hi:
        return None
    if (stop < 0) is True and (start >= -size) is True:
        return Indices(start + size, width)
    inside = both(start >= 0, stop <= size)
    if inside is not True and (numbers.is_static(inside) or numbers.is_static(start)):
        return None
    faults.refuse_unless(inside, causes.SLICE_PAST_AN_END)
    return Indices(start, width)


def _run(start: Size | None, stop: Size | None, step: Size | None, size: Size) -> Indices:
    step = 1 if step is None else step
    faults.require(step != 0, ValueError, "slice step cannot be zero")
    rises = step > 0
    first, last = where(rises, 0, -1), where(rises, size, size - 1)

    def clamped(end: Size | None, default: Size) -> Size:
        if end is None:
            return default
        if (is_negative := end < 0) is not False:
            from_the_end = maximum(end + size, first)
            return (
                from_the_end
                if is_negative is True
                else where(is_negative, from_the_end, minimum(end, last))
            )
        return minimum(end, last)

    begin, end = clamped(start, where(rises, first, last)), clamped(stop, where(rises, last, first))
    reach = maximum(where(rises, end - begin, begin - end), 0)
    most = span_of(size).hi
    if rises is True and start is not None and stop is not None:
        # A slice is no longer than its ends are apart, unless it is like `x[2:-1]`.
        apart = numbers.difference(stop, start)
        if span_of(apart).lo >= 0 or span_of(stop).lo >= 0 or span_of(start).hi < 0:
            most = min(most, max(greatest(apart), 0))
    reach = numbers.limited(reach, Span(0, most))
    stride = numbers.limited(abs(step), Span(lo=1))
    count = reach if numbers.same(stride, 1) else (reach - 1) // stride + 1
    count = numbers.limited(count, Span(0, -(-most // span_of(stride).lo)))
    return Indices(numbers.limited(begin, Span(-1, span_of(size).hi)), count, step)


def to_front(extents: Sequence[Extent], shape: Sequence[int], axis: int) -> Part:
    """The same array, with the elements of one axis moved before its padding."""
    source, rows = extents[axis], shape[axis]
    target = Extent(source.size)
    return Part(
        _replaced(extents, axis, axis + 1, [target]),
        shape,
        lambda data: moved(data, axis, source, target, rows),
        lambda data, new: _merged(extents, moved(new, axis, target, source, rows), data),
    )


def block(extents: Sequence[Extent], shape: Sequence[int], runs: Mapping[int, Indices]) -> Part:
    """Runs of step 1, by axis. Reading or writing them costs their bounds, not the whole array."""
    extents, widths, starts = list(extents), list(shape), [int32(0)] * len(shape)
    for axis, (start, count, _) in runs.items():
        start, rows = start + extents[axis].offset, indexing.as_size(shape[axis])
        widths[axis] = width = min(Extent(count).bound, span_of(rows).hi)
        # The window must lie inside the data, so near the end the elements come later in it.
        is_exact = not indexing.is_symbolic(count)
        first = start if is_exact else minimum(start, rows - width)
        if span_of(first).lo == span_of(first).hi:
            first = span_of(first).lo
        starts[axis], extents[axis] = int32(first), Extent(count, start - first)

    def read(data: jax.Array) -> jax.Array:
        return lax.dynamic_slice(data, starts, widths, allow_negative_indices=False)

    def write(data: jax.Array, new: jax.Array) -> jax.Array:
        if any(extent.is_traced for extent in extents):
            new = _merged(extents, new, read(data))
        return updates.perform(updates.Write(data, new, starts))

    return Part(extents, widths, read, write)


def strided(extents: Sequence[Extent], shape: Sequence[int], axis: int, run: Indices) -> Part:
    extent = Extent(run.length)
    # A step that is too large for 32 bits is never taken.
    step = maximum(minimum(run.step, shape[axis]), -shape[axis])
    ranks = jnp.arange(extent.bound, dtype=np.int32)
    places = int32(run.start + extents[axis].offset) + int32(step) * ranks

    def write(data: jax.Array, new: jax.Array) -> jax.Array:
        targets = jnp.where(extent.flags(len(places)), places, shape[axis])
        return buffer.put_or_drop(data, targets, new, axis)

    return Part(
        _replaced(extents, axis, axis + 1, [extent]),
        _replaced(shape, axis, axis + 1, [extent.bound]),
        lambda data: taken(data, axis, places),
        write,
    )


def with_axes(extents: Sequence[Extent], shape: Sequence[int], kept: Sequence[int | None]) -> Part:
    """Only the `kept` axes, with a new one for each None. The others have one position."""
    new_shape = [1 if axis is None else shape[axis] for axis in kept]
    return Part(
        [Extent(1) if axis is None else extents[axis] for axis in kept],
        new_shape,
        lambda data: data.reshape(new_shape),
        lambda data, new: new.reshape(shape),
    )


def selection(mask: AnyArray, extents: Sequence[Extent], shape: Sequence[int]) -> Extent:
    """The elements that `mask` selects from those at `extents`, along one flat axis."""
    for own, theirs in zip(padded.extents_of(mask), extents, strict=True):
        broadcasting.require_equal(own.size, theirs.size, or_one=False, kind=IndexError)

    def compute() -> Extent:
        flags = padded.laid_out(mask, extents, shape)
        if (real := padded.real_places(extents, shape)) is not None:
            flags &= real
        most = math.prod(span_of(indexing.as_size(extent.size)).hi for extent in extents)
        count = numbers.from_array(flags.sum(dtype=np.int32), int, Span(0, most))
        return Extent(count, mask=flags.ravel().copy())  # The user may assign into theirs.

    layout = [y for x in (*padded.extents_of(mask), *extents) for y in (x.size, x.offset, x.mask)]
    return memo.shared("mask", [formulas.of(padded.data_of(mask)), *layout, *shape], compute)


def masked(extents: Sequence[Extent], shape: Sequence[int], axis: int, mask: AnyArray) -> Part:
    stop = axis + mask.ndim
    extent = selection(mask, extents[axis:stop], shape[axis:stop])
    new_extents = _replaced(extents, axis, stop, [extent])
    new_shape = _replaced(shape, axis, stop, [math.prod(shape[axis:stop])])

    def write(data: jax.Array, new: jax.Array) -> jax.Array:
        thin = _replaced([1] * len(shape), axis, stop, shape[axis:stop])
        flags = extent.flags(new_shape[axis]).reshape(thin)
        return jnp.where(flags, new.reshape(shape), data)

    return Part(new_extents, new_shape, lambda data: data.reshape(new_shape), write)


def nonzero(array: AnyArray) -> tuple[AnyArray, ...]:
    """The indices of the elements that are not zero."""
    mask = array if array.dtype == bool else array != 0
    extents, shape = padded.extents_of(mask), padded.data_of(mask).shape
    chosen, results = selection(mask, extents, shape), []
    for axis, extent in enumerate(extents):
        ranks = moved(jnp.arange(shape[axis]), 0, Extent(extent.size), extent, shape[axis])
        results.append(padded.of(lax.broadcast_in_dim(ranks, shape, [axis]).ravel(), [chosen]))
    return tuple(results)
