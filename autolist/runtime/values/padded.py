"""An array with a dimension that has a static bound and a traced size.

Its padding may hold anything, NaN included. The operations are in the package `shapes`.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, Self, TypeAlias, TypeGuard

import jax
import jax.numpy as jnp
import numpy as np

from autolist import causes
from autolist.runtime.core import provenance
from autolist.runtime.core.refusal import Refusal, named
from autolist.runtime.core.symbolic import Describer, Leaving, Operand
from autolist.runtime.heap import storage
from autolist.runtime.numeric import indexing, numbers
from autolist.runtime.numeric.numbers import Number, span_of
from autolist.runtime.numeric.spans import Span
from autolist.runtime.values.extents import Extent, along, moved, within_capacity
from autolist.runtime.values.forms import Form, Leaf, Scalar, Tensor
from autolist.runtime.values.segment import Segment

_FLAG = np.dtype(bool)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class PaddedArray(Operand):
    """Make one with `of`. `shapes/__init__.py` sets `_operate_`, `_item_` and `__getattr__`."""

    data: jax.Array
    extents: tuple[Extent, ...]
    _follows_writes_ = True

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.data.dtype

    @property
    def ndim(self) -> int:
        return self.data.ndim

    @property
    def shape(self) -> tuple[int | Number, ...]:
        return tuple(extent.size for extent in self.extents)

    @property
    def size(self) -> int | Number:
        return math.prod(self.shape)

    def _type_(self) -> type:
        return jax.Array

    def _length_(self) -> int | Number:
        return self.shape[0]

    def _elements_(self) -> Self:
        return self

    def _result_(self, call: Leaving) -> object:
        if any(x.is_traced for x in self.extents[1:]) or numbers.is_static(self.shape[0]):
            raise Refusal(causes.RAGGED_RESULT)
        return call.tensor_list([rows_of(self)])

    def _form_(self, describer: Describer) -> Form:
        return Bounded.of(self)

    def _parts_(self) -> Sequence[object]:
        return [self.data]

    def _with_parts_(self, parts: Sequence[Any]) -> Self:
        return type(self)(parts[0], self.extents)

    def _substituted_(self, visit: Callable[[Any], Any]) -> Self:
        extents = (Extent(visit(x.size), visit(x.offset), visit(x.mask)) for x in self.extents)
        return type(self)(visit(self.data), tuple(extents))

    def _refuse_(self, *args: object, **options: object) -> NoReturn:
        raise Refusal(causes.SEES_PADDING.of(array=named(self, "an array")))

    _printable_ = __len__ = __iter__ = __array__ = __getitem__ = __repr__ = _refuse_
    __index__ = __int__ = __float__ = __complex__ = _refuse_
    __hash__ = object.__hash__

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


AnyArray: TypeAlias = "jax.Array | PaddedArray"


def is_padded(value: object) -> TypeGuard[PaddedArray]:
    return type(value) is PaddedArray


def is_array(value: object) -> TypeGuard[AnyArray]:
    return isinstance(value, jax.Array | PaddedArray)


def of(data: jax.Array, extents: Sequence[Extent]) -> AnyArray:
    """The elements of `data` at `extents`: an ordinary array if every size is known."""
    settled = []
    for axis, extent in enumerate(extents):
        rows = data.shape[axis]
        if extent.is_traced:
            extent = dataclasses.replace(extent, size=numbers.limited(extent.size, Span(0, rows)))
        if not extent.is_traced or span_of(extent.size).lo == extent.bound:
            whole = Extent(extent.bound)
            data = provenance.view(moved(data, axis, extent, whole, whole.bound), data)
            extent = whole
        settled.append(extent)
    return PaddedArray(data, tuple(settled)) if any(x.is_traced for x in settled) else data


def first_rows(data: jax.Array, length: int | Number | jax.Array) -> AnyArray:
    return of(data, [Extent(indexing.as_index(length)), *map(Extent, data.shape[1:])])


def data_of(array: AnyArray) -> jax.Array:
    """Its elements and padding, with every write so far if it is a view."""
    return storage.latest(array.data if isinstance(array, PaddedArray) else array)


def extents_of(array: AnyArray) -> tuple[Extent, ...]:
    return array.extents if isinstance(array, PaddedArray) else tuple(map(Extent, array.shape))


def laid_out(array: AnyArray, extents: Sequence[Extent], shape: Sequence[int]) -> jax.Array:
    """Data of this `shape`, with the elements of `array` at `extents`."""
    data = original = data_of(array)
    for axis, (source, target) in enumerate(zip(extents_of(array), extents, strict=True)):
        data = moved(data, axis, source, target, shape[axis])
    return provenance.view(data, original)


def at_front(array: AnyArray) -> jax.Array:
    """Its data with the padding last on every axis, and as small as the bounds allow."""
    extents = extents_of(array)
    shape = [extent.bound for extent in extents]
    return laid_out(array, [Extent(extent.size) for extent in extents], shape)


def real_places(extents: Sequence[Extent], shape: Sequence[int]) -> jax.Array | None:
    """Flags that broadcast to `shape`, or None if there is no padding."""
    flags = [
        along(extent.flags(shape[axis]), axis, len(shape))
        for axis, extent in enumerate(extents)
        if extent.is_traced
    ]
    return functools.reduce(jnp.logical_and, flags) if flags else None


def rows_of(array: AnyArray) -> Segment:
    """The rows as the elements of a list. Only their number may be traced."""
    data = at_front(array)
    form = dataclasses.replace(Tensor.of(data), shape=data.shape[1:])
    return Segment(form, (data,), len(data), 0, extents_of(array)[0].size)


class Length(Scalar):
    """The leaf for the size of an axis."""


@dataclasses.dataclass(frozen=True)
class Bounded(Form):
    """The form of a padded array: its data, and then a size for each axis that varies."""

    data: Tensor
    varying: frozenset[int]
    #: The axes that must stay shorter than the data, however the array grows. See `Growth`.
    capped: frozenset[int] = frozenset()
    #: Whether loop counters alone decide the sizes, which an unrolled loop would then know.
    is_counted: bool = dataclasses.field(default=False, compare=False)

    @staticmethod
    def of(array: PaddedArray) -> Bounded:
        data, extents = Tensor.of(array.data), array.extents
        varying = frozenset(axis for axis, x in enumerate(extents) if x.is_traced)
        is_counted = all(map(numbers.is_static, array.shape))
        bounds = tuple(x.bound for x in extents)
        if bounds == data.shape and all(x.is_prefix for x in extents):
            return Bounded(data, varying, is_counted=is_counted)
        masked = frozenset(axis for axis, x in enumerate(extents) if x.mask is not None)
        return Unmoved(data, varying, is_counted=is_counted, bounds=bounds, masked=masked)

    def compacted(self) -> Bounded:
        """The form of the same arrays, with their elements moved to the front."""
        return self

    def resized(self, axis: int, rows: int, is_capped: bool) -> Bounded:
        shape = (*self.data.shape[:axis], rows, *self.data.shape[axis + 1 :])
        capped = self.capped | {axis} if is_capped else self.capped - {axis}
        return dataclasses.replace(
            self, data=dataclasses.replace(self.data, shape=shape), capped=capped
        )

    def _most(self, axis: int) -> int:
        return self.data.shape[axis] - (axis in self.capped)

    @functools.cached_property
    def leaves(self) -> tuple[Leaf, ...]:
        sizes = (Length(int, Span(0, self._most(axis))) for axis in sorted(self.varying))
        return (self.data, *sizes)

    def holding(self, other: Form) -> Bounded | None:
        """The form that can stand for values of both, if they are arrays of one rank and type."""
        if isinstance(other, Tensor):
            other = Bounded(other, frozenset(), is_counted=True)
        if not isinstance(other, Bounded) or len(other.data.shape) != len(self.data.shape):
            return None
        other = other.compacted()
        shape, varying = [], self.varying | other.varying
        for axis, pair in enumerate(zip(self.data.shape, other.data.shape, strict=True)):
            fixed = [rows for rows, x in zip(pair, (self, other), strict=True) if axis in x.capped]
            shape.append(pair[0] if pair[0] == pair[1] else max(fixed or pair))
            varying |= {axis} if pair[0] != pair[1] else set()
        ours, theirs = (dataclasses.replace(x.data, shape=tuple(shape)) for x in (self, other))
        if (data := ours.holding(theirs)) is None:
            return None
        return Bounded(
            data, varying, self.capped | other.capped, self.is_counted and other.is_counted
        )

    def accepts(self, value: object) -> bool:
        if isinstance(value, PaddedArray):
            return self.holding(Bounded.of(value)) == self
        return isinstance(value, jax.Array) and self.holding(Tensor.of(value)) == self

    def _pack(self, value: AnyArray) -> list[Any]:
        sizes = [
            within_capacity(value.shape[axis], self._most(axis)) for axis in sorted(self.varying)
        ]
        # Not `data_of`: a loop packs its initial state once the body's versions are the latest.
        data = original = value.data if isinstance(value, PaddedArray) else value
        for axis, extent in enumerate(extents_of(value)):
            data = moved(data, axis, extent, Extent(extent.size), self.data.shape[axis])
        return [self.data.coerce(provenance.view(data, original)), *sizes]

    def build(self, leaves: Iterator[Any]) -> AnyArray:
        data = self.data.build(leaves)
        extents = list(extents_of(data))
        for axis in sorted(self.varying):
            size = Scalar(int).build(leaves)
            extents[axis] = Extent(numbers.limited(size, Span(0, self._most(axis))))
        return of(data, extents)


@dataclasses.dataclass(frozen=True)
class Unmoved(Bounded):
    """The form of a slice or a selection as it lies, with an offset or a mask after each size.

    Its data is carried as it is, so `tail = a[k:]` is still a view of `a` in a loop or a branch.
    """

    bounds: tuple[int, ...] = ()
    masked: frozenset[int] = frozenset()

    def compacted(self) -> Bounded:
        data = dataclasses.replace(self.data, shape=self.bounds)
        return Bounded(data, self.varying, is_counted=self.is_counted)

    @functools.cached_property
    def leaves(self) -> tuple[Leaf, ...]:
        leaves: list[Leaf] = [self.data]
        for axis in sorted(self.varying):
            rows = self.data.shape[axis]
            where = Tensor((rows,), _FLAG) if axis in self.masked else Scalar(int, Span(0, rows))
            leaves += Scalar(int, Span(0, self.bounds[axis])), where
        return tuple(leaves)

    def holding(self, other: Form) -> Bounded | None:
        if not (
            isinstance(other, Unmoved)
            and (self.varying, self.masked) == (other.varying, other.masked)
            and (data := self.data.holding(other.data))
        ):
            return self.compacted().holding(other)
        return dataclasses.replace(
            self,
            data=data,
            is_counted=self.is_counted and other.is_counted,
            bounds=tuple(map(max, self.bounds, other.bounds)),
        )

    def _pack(self, value: AnyArray) -> list[Any]:
        assert isinstance(value, PaddedArray)
        leaves: list[object] = [self.data.coerce(value.data)]
        for extent in (value.extents[axis] for axis in sorted(self.varying)):
            leaves += extent.size, extent.offset if extent.mask is None else extent.mask
        return leaves

    def build(self, leaves: Iterator[Any]) -> AnyArray:
        data, *parts = (leaf.build(leaves) for leaf in self.leaves)
        extents = list(extents_of(data))
        for axis, size, where in zip(sorted(self.varying), parts[::2], parts[1::2], strict=True):
            size = numbers.limited(size, Span(0, self.bounds[axis]))
            extents[axis] = Extent(size, mask=where) if axis in self.masked else Extent(size, where)
        return of(data, extents)
