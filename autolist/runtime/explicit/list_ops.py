"""Immutable lists, with the names and arguments of TensorFlow's `list_ops`.

An element shape may have `None` or -1 for a size that varies, or be `None` to be decided by the
first element. Every `name` argument is ignored.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, SupportsIndex

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from autolist.runtime.core import faults
from autolist.runtime.explicit import elements, immutable, serial
from autolist.runtime.explicit.elements import Declaration, Index, IndicesLike, ShapeLike, is_traced
from autolist.runtime.explicit.packed import Packed
from autolist.runtime.explicit.ragged import Ragged
from autolist.runtime.lists.as_tensor import DType, as_dtype, as_tensor


@serial.register
class ListHandle(immutable.ImmutableList):
    """The list that the functions of `list_ops` take and return."""

    def _read(self, index: object) -> jax.Array:
        return tensor_list_get_item(self, self._from_end(index), self.dtype)

    def _written(self, index: object, element: object) -> ListHandle:
        return tensor_list_set_item(self, self._from_end(index), element)


def empty_tensor_list(
    element_shape: ShapeLike,
    element_dtype: DTypeLike,
    max_num_elements: int | None = None,
    name: str | None = None,
) -> ListHandle:
    """A list of length 0. To push onto it in a `lax` loop, give it a maximum."""
    declared = _declaration(element_shape, as_dtype(element_dtype))
    if max_num_elements is None or elements.as_static(max_num_elements, "The maximum") == -1:
        return ListHandle._of(Packed.unset(declared, "open", 0, 0))
    limit = elements.as_count(max_num_elements, "The maximum")
    return ListHandle._of(Packed.unset(declared, "pinned", 0, limit, limit))


def tensor_list_reserve(
    element_shape: ShapeLike,
    num_elements: SupportsIndex,
    element_dtype: DTypeLike,
    name: str | None = None,
) -> ListHandle:
    """A list of `num_elements` unset elements, which read and stack as zeros."""
    declared = _declaration(element_shape, as_dtype(element_dtype))
    count = immutable.as_length(num_elements)
    if is_traced(count):
        return ListHandle._of(immutable.reserve_traced(declared, count, None))
    return ListHandle._of(Packed.unset(declared, "full", count, int(count)))


def tensor_list_from_tensor(
    tensor: object, element_shape: ShapeLike, name: str | None = None
) -> ListHandle:
    """A list of the rows of `tensor`."""
    tensor = as_tensor(tensor)
    declared = _declaration(element_shape, tensor.dtype)
    tensor = immutable.rows_of(declared, tensor)
    elements.merge_shapes(declared.shape, tensor.shape[1:])
    if declared.uniform:
        declared = dataclasses.replace(declared, shape=tensor.shape[1:])
    count = len(tensor)
    return ListHandle._of(
        Packed(declared, None, "full", tensor, np.int32(count), np.ones(count, bool))
    )


def tensor_list_push_back(
    input_handle: ListHandle, tensor: object, name: str | None = None
) -> ListHandle:
    """The list with `tensor` after its last element."""
    return _checked(input_handle)._appended(tensor)


def tensor_list_pop_back(
    input_handle: ListHandle, element_dtype: DTypeLike, name: str | None = None
) -> tuple[ListHandle, jax.Array]:
    """The list without its last element, and that element."""
    store = _checked(input_handle, element_dtype)._store
    faults.require(store.length > 0, IndexError, "Cannot pop from an empty list.")
    shorter = store.shortened()
    return ListHandle._of(shorter), store.read(shorter.length)


def tensor_list_get_item(
    input_handle: ListHandle,
    index: SupportsIndex,
    element_dtype: DTypeLike,
    element_shape: ShapeLike = None,
    name: str | None = None,
) -> jax.Array:
    """The element at `index`."""
    index = elements.as_index(index)
    _checked(input_handle, element_dtype)._check_range("read", index)
    return input_handle._store.read(index, elements.as_shape(element_shape))


def tensor_list_set_item(
    input_handle: ListHandle,
    index: SupportsIndex,
    item: object,
    resize_if_index_out_of_bounds: bool = False,
    name: str | None = None,
) -> ListHandle:
    """The list with `item` at `index`."""
    store = _checked(input_handle)._store
    index, item = elements.as_index(index), store.declared.admit(item)
    input_handle._check_range("write", index, growing=resize_if_index_out_of_bounds)
    if resize_if_index_out_of_bounds:
        store = store.cleaned().extended(index + 1)
    return ListHandle._of(store.write(index, item))


def tensor_list_length(input_handle: ListHandle, name: str | None = None) -> Index:
    """The number of elements: an int, or an int32 scalar where it is traced."""
    return _checked(input_handle)._length()


def tensor_list_stack(
    input_handle: ListHandle,
    element_dtype: DTypeLike,
    num_elements: int = -1,
    element_shape: ShapeLike = None,
    name: str | None = None,
) -> Any:
    """The elements as the rows of one array. If `num_elements` is given, it must be right."""
    count = elements.as_static(num_elements, "num_elements")
    return _checked(input_handle, element_dtype)._stacked(
        elements.as_shape(element_shape),
        None if count == -1 else elements.as_count(count, "num_elements"),
    )


def tensor_list_gather(
    input_handle: ListHandle,
    indices: IndicesLike,
    element_dtype: DTypeLike,
    element_shape: ShapeLike = None,
    name: str | None = None,
) -> jax.Array:
    """The elements at `indices`, as the rows of one array."""
    indices = elements.as_indices(indices)
    _checked(input_handle, element_dtype)._check_range("read", indices)
    return input_handle._store.take(indices, elements.as_shape(element_shape))


def tensor_list_scatter(
    tensor: object,
    indices: IndicesLike,
    element_shape: ShapeLike = None,
    input_handle: ListHandle | None = None,
    name: str | None = None,
) -> ListHandle:
    """`input_handle`, or a new list, with the rows of `tensor` at `indices`, grown to hold them."""
    indices = elements.as_indices(indices)
    if input_handle is None:
        tensor = as_tensor(tensor)
        # Traced indices give no bound, so they must stay below their own number.
        count = len(indices) if is_traced(indices) else int(indices.max(initial=-1)) + 1
        declared = _declaration(element_shape, tensor.dtype)
        input_handle = ListHandle._of(Packed.unset(declared, "full", 0, count))
    return _checked(input_handle)._scattered(indices, tensor, growing=True)


def tensor_list_concat(
    input_handle: ListHandle,
    element_dtype: DTypeLike,
    element_shape: ShapeLike = None,
    name: str | None = None,
) -> Any:
    """The elements, joined along their first axis."""
    return _checked(input_handle, element_dtype)._concatenated(elements.as_shape(element_shape))


def tensor_list_split(
    tensor: object, element_shape: ShapeLike, lengths: Sequence[int], name: str | None = None
) -> ListHandle:
    """A list of consecutive pieces of `tensor`, of `lengths` rows each."""
    tensor = as_tensor(tensor)
    pieces = immutable.split_rows(_declaration(element_shape, tensor.dtype), tensor, lengths)
    if isinstance(pieces, Ragged):
        return ListHandle._of(pieces)
    shape = elements.merge_shapes(elements.as_shape(element_shape), (None, *tensor.shape[1:]))
    return tensor_list_from_tensor(pieces, shape)


def tensor_list_resize(
    input_handle: ListHandle, size: SupportsIndex, name: str | None = None
) -> ListHandle:
    """The list cut to `size` elements, or grown to that by unset ones."""
    store, size = _checked(input_handle)._store, immutable.as_length(size)
    if store.limit is not None:
        message = "Cannot resize to {0} elements a list whose maximum is {1}."
        faults.require(size <= store.limit, IndexError, message, size, store.limit)
    return ListHandle._of(store.resized(size))


def add_n(lists: Sequence[ListHandle], name: str | None = None) -> ListHandle:
    """The sum, element by element, of lists of one length. An unset element adds as zero."""
    if len(lists) == 0:
        raise ValueError("add_n needs at least one list.")
    total = _checked(lists[0])._store
    for other in lists[1:]:
        store = _checked(other)._store
        total.declared.check_dtype(store.declared.dtype)
        message = "Cannot add lists of lengths {0} and {1}."
        same = total.length == store.length
        faults.require(same, ValueError, message, total.length, store.length)
        if isinstance(total, Packed) and isinstance(store, Packed):
            total = _add_packed(total, store)
        else:
            total = _add_ragged(total.as_ragged(), store.as_ragged())
    return ListHandle._of(total)


def zeros_like(list: ListHandle, name: str | None = None) -> ListHandle:
    """A list of zeros of the same shapes. An unset element stays unset."""
    store = _checked(list)._store
    if isinstance(store, Ragged):
        rows = jax.tree.map(jnp.zeros_like, store.rows)
        return ListHandle._of(dataclasses.replace(store, rows=rows))
    return ListHandle._of(dataclasses.replace(store, data=jnp.zeros_like(store.data)))


def _add_packed(a: Packed, b: Packed) -> Packed | Ragged:
    fitted_a, fitted_b = a.shaped_like(b), b.shaped_like(a)
    if isinstance(fitted_a, Ragged) or isinstance(fitted_b, Ragged):
        return _add_ragged(a.as_ragged(), b.as_ragged())
    elements.merge_shapes(fitted_a.data.shape[1:], fitted_b.data.shape[1:])
    # The lengths are equal, so rows past the shorter buffer hold no element of either.
    a, b = fitted_a, fitted_b.with_rows(a.room)
    return dataclasses.replace(a, data=a.data + b.data, mask=a.written | b.written)


def _add_ragged(a: Ragged, b: Ragged) -> Ragged:
    def add(x: jax.Array | None, y: jax.Array | None) -> jax.Array | None:
        if x is None or y is None:
            return y if x is None else x
        elements.merge_shapes(x.shape, y.shape)
        return x + y

    return dataclasses.replace(a, rows=tuple(map(add, a.rows, b.rows)))


def _declaration(shape: ShapeLike, dtype: DType) -> Declaration:
    shape = elements.as_shape(shape)
    return Declaration(dtype, shape, uniform=shape is None or None not in shape)


def _checked(handle: ListHandle, dtype: DTypeLike | None = None) -> ListHandle:
    if not isinstance(handle, ListHandle):
        raise TypeError(f"Expected a list made by list_ops, but got {type(handle).__name__}.")
    if dtype is not None:
        handle._store.declared.check_dtype(as_dtype(dtype))
    return handle
