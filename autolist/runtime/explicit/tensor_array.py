"""TensorFlow's `TensorArray`, on JAX."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, Self, SupportsIndex

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from autolist.runtime.core import buffer, faults
from autolist.runtime.explicit import elements, immutable, serial
from autolist.runtime.explicit.elements import (
    Declaration,
    Index,
    IndicesLike,
    ShapeLike,
    Vector,
    is_traced,
)
from autolist.runtime.explicit.packed import Packed
from autolist.runtime.explicit.ragged import Ragged
from autolist.runtime.lists.as_tensor import as_dtype

_NEVER_WRITTEN = "Cannot read index {0} of a TensorArray of size {1}: it was never written."


@serial.register
class TensorArray(immutable.ImmutableList):
    """An immutable array of arrays: each write returns the `TensorArray` to go on with.

    Args:
        dtype: The dtype of the elements.
        size: The number of elements, none of them written yet.
        dynamic_size: Whether a write past the end makes the array grow.
        element_shape: The elements' shape, with `None` for what is not known yet.
        infer_shape: Whether the first write decides the shape of all the elements.
        clear_after_read: Ignored; an element can always be read again.
        tensor_array_name: Ignored, as is every `name`.
        capacity: Room for the size to reach while it is traced, as in a `lax` loop.
    """

    def __init__(
        self,
        dtype: DTypeLike,
        size: SupportsIndex | None = 0,
        dynamic_size: bool | None = False,
        element_shape: ShapeLike = None,
        infer_shape: bool = True,
        *,
        clear_after_read: bool | None = None,
        tensor_array_name: str | None = None,
        name: str | None = None,
        capacity: int | None = None,
    ) -> None:
        shape = elements.as_shape(element_shape)
        declared = Declaration(as_dtype(dtype), shape, bool(infer_shape), bool(dynamic_size))
        size = immutable.as_length(0 if size is None else size)
        if capacity is not None:
            capacity = elements.as_count(capacity, "The capacity")
        if is_traced(size):
            self._store = immutable.reserve_traced(declared, size, capacity)
        elif dynamic_size and capacity is not None:
            self._store = Packed.unset(declared, "pinned", size, max(int(size), capacity))
        else:
            self._store = _unwritten(declared, int(size))

    @property
    def dynamic_size(self) -> bool:
        """Whether a write past the end makes the array grow."""
        return self._store.declared.dynamic

    def size(self, name: str | None = None) -> Index:
        """The number of elements: an int, or an int32 scalar where it is traced."""
        return self._store.length

    @elements.takes_numbers
    def read(self, index: SupportsIndex, name: str | None = None) -> jax.Array:
        """The element at `index`, which must have been written."""
        self._check_range("read", elements.as_symbolic_index(index))
        index = elements.as_index(index)
        self._check_written(index)
        return self._store.read(index)

    @elements.takes_numbers
    def write(self, index: SupportsIndex, value: object, name: str | None = None) -> Self:
        """The array with `value` at `index`."""
        store = self._store
        if self.dynamic_size and index is store.length:
            return self._appended(value)
        index, value = elements.as_symbolic_index(index), store.declared.admit(value)
        self._check_range("write", index, growing=self.dynamic_size)
        if self.dynamic_size:
            store = store.extended(index + 1)
        return self._of(store.write(elements.as_index(index), value))

    def stack(self, name: str | None = None) -> Any:
        """The elements, which must all have been written, as the rows of one array."""
        self._check_all_written()
        return self._stacked(self._shape_if_empty(()))

    def unstack(self, value: object, name: str | None = None) -> Self:
        """The array whose elements are the rows of `value`, and no others."""
        store, size = self._store, self.size()
        value = immutable.rows_of(store.declared, value)
        count = len(value)
        if store.declared.uniform:
            elements.merge_shapes(self.element_shape, value.shape[1:])
        if not self.dynamic_size:
            # An array made with no size takes it from the value.
            message = "Cannot unstack {0} rows into a TensorArray of size {1}."
            faults.require((count <= size) | (size == 0), IndexError, message, count, size)
        if isinstance(store, Packed) and store.sizing == "pinned":
            empty = Packed.unset(store.declared, "pinned", count, max(count, store.room))
        else:
            empty = _unwritten(store.declared, count)
        return self._of(empty.put(np.arange(count), value))

    def gather(self, indices: IndicesLike, name: str | None = None) -> jax.Array:
        """The elements at `indices`, as the rows of one array."""
        indices = elements.as_indices(indices)
        self._check_range("read", indices)
        self._check_written(indices)
        return self._store.take(indices)

    def scatter(self, indices: IndicesLike, value: object, name: str | None = None) -> Self:
        """The array with the rows of `value` at `indices`."""
        return self._scattered(indices, value, growing=self.dynamic_size)

    def concat(self, name: str | None = None) -> Any:
        """The elements, which must all have been written, joined along their first axis."""
        self._check_all_written()
        return self._concatenated(self._shape_if_empty((0,)))

    def split(
        self, value: object, lengths: Collection[SupportsIndex], name: str | None = None
    ) -> Self:
        """The array whose elements are consecutive pieces of `value`, of `lengths` rows each."""
        pieces = immutable.split_rows(self._store.declared, value, lengths)
        count, size = len(lengths), self.size()
        if not self.dynamic_size:
            message = "Cannot split into {0} pieces for a TensorArray of size {1}."
            faults.require((size == count) | (size == 0), ValueError, message, count, size)
        return self._of(pieces) if isinstance(pieces, Ragged) else self.unstack(pieces)

    def _appended(self, element: object) -> Self:
        if self.dynamic_size:
            return super()._appended(element)
        return self.write(self.size(), element)

    def _read(self, index: object) -> jax.Array:
        return self.read(self._from_end(index))

    def _written(self, index: object, element: object) -> Self:
        return self.write(self._from_end(index), element)

    def _shape_if_empty(self, default: elements.Shape) -> elements.PartialShape:
        """An empty array stacks to an empty one, even if no write has decided its shape."""
        if is_traced(self.size()) or self.size():
            return None
        shape = self.element_shape
        return default if shape is None else tuple(size or 0 for size in shape)

    def _check_written(self, index: Index | Vector) -> None:
        store = self._store
        if not faults.checks_enabled() or np.size(index) == 0 or store.room == 0:
            return
        written = store.written
        if not is_traced(written):
            if written[: None if is_traced(store.length) else store.length].all():
                return
        xp: Any = jnp if is_traced(written) or is_traced(index) else np
        at: Any = index
        if np.ndim(index):
            at = xp.asarray(index)[xp.argmin(xp.take(written, index, mode="clip"))]
        ok = buffer.read(written, at) if xp is jnp else written.take(at, mode="clip")
        faults.require(ok, ValueError, _NEVER_WRITTEN, at, store.length)

    def _check_all_written(self) -> None:
        store = self._store
        if not faults.checks_enabled() or store.room == 0:
            return
        ok = store.written
        if is_traced(store.length):
            ok = ok | (jnp.arange(store.room) >= store.length)
        elif store.length:
            ok = ok[: store.length]
        else:
            return
        faults.require(ok.all(), ValueError, _NEVER_WRITTEN, ok.argmin(), store.length)


def _unwritten(declared: Declaration, size: int) -> Packed:
    return Packed.unset(declared, "full" if declared.dynamic else "fixed", size, size)
