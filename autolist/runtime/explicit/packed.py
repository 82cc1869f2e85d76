"""The storage of an immutable list whose elements have one shape: rows of a buffer."""

from __future__ import annotations

import dataclasses
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from autolist import causes
from autolist.runtime.core import buffer, faults
from autolist.runtime.core.context import here
from autolist.runtime.explicit import elements
from autolist.runtime.explicit.elements import (
    Declaration,
    Index,
    PartialShape,
    Shape,
    SymbolicIndex,
    Vector,
    is_traced,
)
from autolist.runtime.explicit.ragged import Ragged
from autolist.runtime.numeric import indexing
from autolist.runtime.numeric.arithmetic import maximum
from autolist.runtime.numeric.numbers import Number
from autolist.runtime.values import row_write

# How the length relates to the buffer. This is static, so it is known when the length is not.
#   fixed   they are always equal
#   full    they were equal at first, and a stack expects that they still are
#   open    the buffer grows as needed: by one row a push, where the length is traced
#   pinned  the buffer keeps its size where the length is traced, as a loop needs
Sizing = Literal["fixed", "full", "open", "pinned"]


@dataclasses.dataclass(frozen=True, eq=False)
class Packed:
    """A buffer, a length, and which rows were written. Callers check their indices.

    The length and the mask stay on the host for as long as they are known, even under `jit`,
    so that checks on them are settled while tracing.

    A `Segment` keeps the same kind of buffer, but its elements alias the arrays that they were
    made from, as a Python list's do. These are copies, so `row = array.read(i); row[0] = 1.0`
    can be staged, and leaves `array` as it was.
    """

    declared: Declaration
    limit: int | None
    sizing: Sizing
    # The three pytree leaves. JAX may put any object here, so they are only read on demand.
    data: jax.Array
    count: SymbolicIndex | np.int32 | None
    mask: Vector | Number
    spare: int = 0  # rows that are surely free although the length is traced; not a leaf

    @classmethod
    def unset(
        cls,
        declared: Declaration,
        sizing: Sizing,
        length: SymbolicIndex,
        room: int,
        limit: int | None = None,
    ) -> Packed:
        data = buffer.allocate((room, *declared.placeholder), declared.dtype)
        return cls(declared, limit, sizing, data, None, np.zeros(room, bool))._counted(length)

    @property
    def room(self) -> int:
        return len(self.data)

    @property
    def length(self) -> Index:
        if self.is_batch:
            raise ValueError(
                "This is a batch of lists, as vmap and scan return. Work on it under jax.vmap, "
                "or pick one with jax.tree.map(lambda leaf: leaf[i], lists)."
            )
        if self.count is None:
            return self.room
        count = elements.unwrapped(self.count)
        return count if isinstance(count, jax.core.Tracer) else int(count)

    @property
    def tally(self) -> SymbolicIndex:
        """The length, left symbolic if a staged loop made it so: it is known after the loop."""
        return self.count if type(self.count) is Number else self.length

    @property
    def written(self) -> Vector:
        mask = elements.unwrapped(self.mask)
        return mask if is_traced(mask) else np.asarray(mask)

    @property
    def is_batch(self) -> bool:
        return type(self.mask) is not Number and np.ndim(self.mask) != 1

    @property
    def shape(self) -> PartialShape:
        """The shape of the elements, as far as the declaration or a write has decided it."""
        rows = self.data.shape[1:]
        if rows != self.declared.placeholder or (not is_traced(self.mask) and self.written.any()):
            return rows
        return self.declared.shape

    def read(self, index: Index, shape: PartialShape = None) -> jax.Array:
        return buffer.read(self._readable(shape), index)

    def rows(self, shape: PartialShape = None) -> jax.Array:
        """The buffer. `shape` is what the reader knows, which unset elements may need."""
        wanted = elements.merge_shapes(self.shape, shape)
        if elements.is_complete(wanted):
            return self._refitted(wanted).data
        if is_traced(self.mask):  # a write may have chosen the placeholder's shape
            return self.data
        raise elements.unknown_shape(wanted)

    def take(self, indices: Vector, shape: PartialShape = None) -> jax.Array:
        return buffer.gather(self._readable(shape), indices)

    def write(self, index: Index, element: jax.Array) -> Packed | Ragged:
        store = self.fitted(element.shape)
        if isinstance(store, Ragged):
            return store.write(index, element)
        if not self.room:  # the caller's range check is staged, and will fail
            return store
        mask: Vector
        if is_traced(index) or is_traced(self.mask):
            mask = row_write.written(self.written, index, lax.expand_dims(np.True_, (0,)))
        else:
            mask = _marked(self.written, index)
        data = row_write.written(store.data, index, lax.expand_dims(element, (0,)), opaque=True)
        return dataclasses.replace(store, data=data, mask=mask)

    def put(self, indices: Vector, values: jax.Array) -> Packed | Ragged:
        store = self.fitted(values.shape[1:])
        if isinstance(store, Ragged):
            return store.put(indices, values)
        if not self.room:
            return store
        if not is_traced(indices) and np.array_equal(indices, np.arange(len(values))):
            whole = len(values) >= self.room
            data = values[: self.room] if whole else buffer.write_rows(store.data, 0, values)
        else:
            # XLA leaves open which of two writes to one row wins; in TensorFlow the last does.
            order = jnp.arange(len(values))
            last = jnp.zeros(self.room, order.dtype).at[indices].max(order, mode="clip")
            places = jnp.where(indices < 0, indices + self.room, indices)
            data = buffer.scatter(store.data, places, values, last[indices] == order)
        mask: Vector
        if is_traced(indices) or is_traced(self.mask):
            mask = jnp.asarray(self.written).at[indices].set(True, mode="drop")
        else:
            mask = _marked(self.written, indices)
        return dataclasses.replace(store, data=data, mask=mask)

    def push(self, element: jax.Array) -> Packed | Ragged:
        length = self.length
        fitted = self.fitted(element.shape)
        if isinstance(fitted, Ragged):
            return fitted.push(element)
        if not is_traced(length):
            fitted = fitted._holding(length + 1)
        elif self.spare:
            fitted = dataclasses.replace(fitted, spare=self.spare - 1)
        elif self.sizing != "pinned":
            fitted = fitted.with_rows(self.room + 1)
        else:
            fitted = fitted._holding(self.tally + 1)
        return fitted._counted(self.tally + 1).write(length, element)

    def shortened(self) -> Packed:
        spare = self.spare + 1 if is_traced(self.length) else 0
        return dataclasses.replace(self._counted(self.tally - 1), spare=spare)

    def extended(self, length: SymbolicIndex) -> Packed:
        """At least `length` long. The rows gained must be clean: see `cleaned`."""
        if not is_traced(length) and not is_traced(self.length):
            return self._holding(length)._counted(max(self.length, length))
        store = dataclasses.replace(self._holding(length), spare=0)
        if type(length) is Number:
            return store._counted(maximum(indexing.as_index(self.tally), length))
        return store._counted(jnp.maximum(self.length, elements.unwrapped(length)))

    def resized(self, length: Index) -> Packed:
        store = dataclasses.replace(self.cleaned(), spare=0)
        return store._holding(length)._counted(length)

    def cleaned(self) -> Packed:
        """With the rows past the length unset again, as popping leaves them behind."""
        live: Vector
        if is_traced(self.length) or is_traced(self.mask):
            live = buffer.mask(self.room, self.length)
        elif self.written[self.length :].any():
            live = np.arange(self.room) < self.length
        else:
            return self
        kept = lax.broadcast_in_dim(live, self.data.shape, (0,))
        data = lax.select(kept, self.data, buffer.allocate(self.data.shape, self.declared.dtype))
        return dataclasses.replace(self, data=data, mask=self.written & live)

    def with_room(self, rows: int) -> Packed:
        if self.sizing == "fixed" or self.limit is not None:
            return self
        return dataclasses.replace(self.with_rows(max(rows, self.room)), sizing="pinned", spare=0)

    def fitted(self, shape: Shape) -> Packed | Ragged:
        """The same elements, in storage that also takes one of `shape`."""
        elements.merge_shapes(self.declared.shape, shape)
        known = not is_traced(self.mask) and not is_traced(self.length)
        if shape != self.data.shape[1:] and known and not self.declared.uniform:
            return self.as_ragged() if self.written.any() else self._reallocated(shape)
        return self._refitted(shape)

    def shaped_like(self, other: Packed) -> Packed | Ragged:
        """`fitted` to the elements of `other`, unless no write has decided their shape."""
        return self.fitted(other.data.shape[1:]) if elements.is_complete(other.shape) else self

    def as_ragged(self) -> Ragged:
        if is_traced(self.mask) or is_traced(self.length):
            raise TypeError("A list whose length is traced cannot hold elements of several shapes.")
        rows = tuple(self.read(i) if self.written[i] else None for i in range(self.length))
        return Ragged(self.declared, self.limit, rows)

    def _readable(self, shape: PartialShape) -> jax.Array:
        """`rows`, and at least one: a read is traced even if its staged range check will fail."""
        return buffer.resize(self.rows(shape), max(self.room, 1))

    def _counted(self, length: SymbolicIndex) -> Packed:
        if self.sizing == "fixed":
            return self
        # A staged loop knows the range of a Python int, which can settle a check while tracing.
        plain = is_traced(length) or here.session is not None
        return dataclasses.replace(self, count=length if plain else np.int32(length))

    def _holding(self, length: SymbolicIndex) -> Packed:
        """With room for `length` elements, where that can be arranged while tracing."""
        if self.limit is not None:
            return self
        if is_traced(length) or (is_traced(self.length) and self.sizing == "pinned"):
            fits = length <= self.room
            if fits is False:  # Not yet an error: a staged loop makes room and traces again.
                fits = elements.unwrapped(length) <= self.room
            cause = causes.IMMUTABLE_LIST_FULL
            faults.require(fits, faults.CapacityExceeded, cause.message(), length, self.room)
            return self
        if length <= self.room:
            return self
        if is_traced(self.length):
            return self.with_rows(int(length))
        # Doubling keeps down the number of buffer shapes, each of which XLA compiles for.
        store = self.with_rows(max(int(length), 2 * self.room))
        return dataclasses.replace(store, sizing="open") if self.sizing == "full" else store

    def with_rows(self, rows: int) -> Packed:
        if rows == self.room:
            return self
        mask = self.written
        if isinstance(mask, jax.Array):
            mask = buffer.resize(mask, rows)
        else:
            mask = np.pad(mask[:rows], (0, max(rows - self.room, 0)))
        return dataclasses.replace(self, data=buffer.resize(self.data, rows), mask=mask)

    def _refitted(self, shape: Shape) -> Packed:
        """With rows of `shape`, which only a list that holds no element can change to."""
        held = self.data.shape[1:]
        if shape == held:
            return self
        message = elements.another_shape(held, shape)
        if held != self.declared.placeholder:
            raise ValueError(message)
        faults.require(~self.written.any(), ValueError, message)
        return self._reallocated(shape)

    def _reallocated(self, shape: Shape) -> Packed:
        data = buffer.allocate((self.room, *shape), self.declared.dtype)
        if not is_traced(self.data) and self.data.committed and len(self.data.devices()) == 1:
            data = jax.device_put(data, *self.data.devices())
        return dataclasses.replace(self, data=data)


def _marked(written: Vector, indices: Index | Vector) -> Vector:
    mask = np.array(written)
    # An index past the buffer has a range check staged for it, which will fail.
    mask[np.extract(np.less(indices, len(mask)), indices)] = True
    return mask
