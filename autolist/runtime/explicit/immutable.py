"""What `TensorArray` and the lists of `list_ops` share: the checked operations."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any, Self, SupportsIndex, cast

import jax
import jax.numpy as jnp
import numpy as np

from autolist.runtime.core import buffer, faults
from autolist.runtime.core.context import here
from autolist.runtime.core.growable import Growable
from autolist.runtime.explicit import elements
from autolist.runtime.explicit.elements import (
    Declaration,
    Index,
    IndicesLike,
    PartialShape,
    SymbolicIndex,
    Vector,
    is_traced,
)
from autolist.runtime.explicit.packed import Packed
from autolist.runtime.explicit.ragged import Ragged
from autolist.runtime.lists.as_tensor import DType
from autolist.runtime.lists.tensor_list import TensorList
from autolist.runtime.numeric.numbers import Number
from autolist.runtime.values import padded


class ImmutableList(Growable):
    """A list whose every change makes a new one. Subclasses say what reading and writing mean."""

    _store: Packed | Ragged

    @classmethod
    def _of(cls, store: Packed | Ragged) -> Self:
        self = object.__new__(cls)
        self._store = store
        return self

    @property
    def dtype(self) -> DType:
        """The dtype of the elements."""
        return self._store.declared.dtype

    @property
    def element_shape(self) -> PartialShape:
        """The shape of the elements, with `None` for what is not decided or differs."""
        store = self._store
        return store.shape if isinstance(store, Packed) else store.declared.shape

    def __len__(self) -> int:
        if is_traced(self._store.length):
            raise TypeError(
                "This list's length is traced, so Python cannot count or iterate over it. Use "
                "size() or tensor_list_length(), or decorate the function with autolist.convert."
            )
        return int(self._store.length)

    def __getitem__(self, index: SupportsIndex) -> jax.Array:
        return self._read(index)

    def __iter__(self) -> Iterator[jax.Array]:
        return map(self._read, range(len(self)))

    def __repr__(self) -> str:
        store = self._store
        if isinstance(store, Packed) and store.is_batch:
            return f"{type(self).__name__}(buffer={store.data!r}, dtype={self.dtype})"
        length = "<traced>" if is_traced(store.length) else store.length
        return (
            f"{type(self).__name__}(length={length}, element_shape={self.element_shape}, "
            f"dtype={self.dtype})"
        )

    @property
    def _room(self) -> int:
        return self._store.room

    def _with_room(self, rows: int) -> Self:
        store = self._store.with_room(rows)
        return self if store is self._store else self._of(store)

    def _shaped_like(self, other: Self) -> Self:
        """This list, with the element shape that a write has since decided for `other`."""
        mine, theirs = self._store, other._store
        if isinstance(mine, Ragged) or isinstance(theirs, Ragged):
            return self
        return self._of(mine.shaped_like(theirs))

    def _length(self) -> Index:
        return self._store.length

    def _appended(self, element: object) -> Self:
        store = self._store
        element = store.declared.admit(element)
        if store.limit is not None:
            message = "Cannot push onto a list of length {0}: its maximum is {1}."
            faults.require(store.tally < store.limit, IndexError, message, store.tally, store.limit)
        return self._of(store.push(element))

    def _from_end(self, subscript: object) -> Index:
        """A subscript follows Python, so a negative one counts from the end."""
        index, length = elements.as_index(cast(SupportsIndex, subscript)), self._store.length
        if not is_traced(index) and index >= 0:
            return index
        wrapped = index + length
        if is_traced(wrapped):
            return jnp.where((index < 0) & (wrapped >= 0), wrapped, index)
        return wrapped if wrapped >= 0 else index

    def _check_range(
        self, verb: str, index: SymbolicIndex | Vector, *, growing: bool = False
    ) -> None:
        """`index`, an integer or a vector, must name elements, or places to grow the list to."""
        store, symbolic = self._store, type(index) is Number
        low: Any = index
        high = low
        if not symbolic and isinstance(index, np.ndarray | jax.Array) and index.ndim:
            if index.size == 0:
                return
            low, high = index.min(), index.max()
        bound, name = store.tally if symbolic else store.length, "of size"
        if store.limit is not None and (growing or not faults.checks_enabled()):
            bound, name, growing = store.limit, "whose maximum is", False
        message = f"Cannot {verb} index {{0}} of a list {name} {{1}}: the index is "
        within = growing or high < bound
        if is_traced(index) and not symbolic:  # one check, as each costs a user's own loop a branch
            message += "negative or past the end."
            culprit = jnp.where(low < 0, low, high) if low is not index else index
            faults.require((low >= 0) & within, IndexError, message, culprit, bound)
        else:
            faults.require(low >= 0, IndexError, message + "negative.", low, bound)
            faults.require(within, IndexError, message + "past the end.", high, bound)

    def _scattered(self, indices: IndicesLike, values: object, *, growing: bool) -> Self:
        indices = elements.as_indices(indices)
        values = rows_of(self._store.declared, values)
        if len(values) != len(indices):
            raise ValueError(f"Cannot scatter {len(values)} rows to {len(indices)} indices.")
        self._check_range("write", indices, growing=growing)
        store = self._store
        if growing and len(indices):
            store = store.cleaned().extended(elements.as_index(indices.max()) + 1)
        return self._of(store.put(indices, values))

    def _stacked(self, shape: PartialShape = None, count: int | None = None) -> Any:
        store = self._store
        if count is not None:
            message = "Expected to stack {0} elements, but the list has {1}."
            faults.require(store.length == count, ValueError, message, count, store.length)
        if isinstance(store, Ragged):
            return store.take(np.arange(store.length), shape)
        data = store.rows(shape)
        count = _static_length(store) if count is None else count
        return _padded(data, store.length) if count is None else buffer.resize(data, count)

    def _concatenated(self, shape: PartialShape = None) -> Any:
        store = self._store
        if isinstance(store, Ragged):
            return store.concat(shape)
        if not is_traced(store.length) and store.length == 0 and store.shape:
            # No rows come out, so the elements' own number of rows need not be known.
            shape = elements.merge_shapes(store.shape, shape)
            shape = shape and (shape[0] or 0, *shape[1:])
        data = store.rows(shape)
        if data.ndim < 2:
            raise ValueError("Cannot concatenate scalar elements. Stack them instead.")
        joined = data.reshape(len(data) * data.shape[1], *data.shape[2:])
        if (count := _static_length(store)) is None:
            return _padded(joined, store.length * data.shape[1])
        return buffer.resize(joined, count * data.shape[1])


def as_length(value: SupportsIndex) -> Index:
    length = elements.as_index(value)
    faults.require(length >= 0, ValueError, "A list's size cannot be negative, but is {0}.", length)
    return length


def reserve_traced(declared: Declaration, length: Index, capacity: int | None) -> Packed:
    """Storage for a traced number of unset elements."""
    capacity = here.options.capacity if capacity is None else capacity
    if capacity is None:
        raise TypeError(
            "The size is traced, so the list needs a bound. Pass an int as the size, or give a "
            "capacity to autolist.convert or to the TensorArray."
        )
    return Packed.unset(declared, "pinned", 0, capacity).extended(length)


def rows_of(declared: Declaration, tensor: object) -> jax.Array:
    """`tensor`, whose rows are to be elements of the `declared` list."""
    tensor = declared.admit(tensor)
    if tensor.ndim == 0:
        raise ValueError("A scalar has no rows to make elements of.")
    return tensor


def split_rows(
    declared: Declaration, tensor: object, lengths: Iterable[SupportsIndex]
) -> jax.Array | Ragged:
    """Pieces of `tensor` of the given numbers of rows: stacked, if they have one shape."""
    tensor = rows_of(declared, tensor)
    sizes = [elements.as_count(size, "A piece's length") for size in lengths]
    if sum(sizes) != len(tensor):
        raise ValueError(f"The lengths add up to {sum(sizes)}, but there are {len(tensor)} rows.")
    if len(set(sizes)) == 1:
        return tensor.reshape(len(sizes), sizes[0], *tensor.shape[1:])
    pieces = jax.lax.split(tensor, sizes) if sizes else []
    shape = elements.merge_shapes(declared.shape, (None, *tensor.shape[1:]))
    empty = Ragged(dataclasses.replace(declared, shape=shape, uniform=False), None, ())
    return empty.resized(len(pieces)).put(range(len(pieces)), pieces)


def _static_length(store: Packed) -> int | None:
    if not is_traced(store.length):
        return int(store.length)
    if store.sizing != "full" or store.spare:
        return None
    # Passing through jit or a loop traces a length that has mostly not changed.
    message = (
        "Expected to stack {0} elements, but the list's length has changed to {1}. Pass "
        "num_elements, or build the list with empty_tensor_list."
    )
    faults.require(store.length == store.room, ValueError, message, store.room, store.length)
    return store.room


def _padded(data: jax.Array, length: Index) -> Any:
    """The first `length` rows, which no array can be, as its shape would be traced."""
    stack = padded.first_rows(data, length)
    if here.session:
        return stack
    return TensorList._of([padded.rows_of(stack)], TensorList(data.shape[1:], data.dtype)._declared)
