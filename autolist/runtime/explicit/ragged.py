"""The storage of an immutable list whose elements differ in shape."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence

import jax
import numpy as np

from autolist.runtime.core import buffer
from autolist.runtime.explicit import elements
from autolist.runtime.explicit.elements import (
    Declaration,
    Index,
    PartialShape,
    SymbolicIndex,
    Vector,
)


@dataclasses.dataclass(frozen=True, eq=False)
class Ragged:
    """One array an element, and `None` for an unset one. It can stand in for `Packed`.

    An element's shape depends on its index, so neither an index nor the length can be traced.
    """

    declared: Declaration
    limit: int | None
    rows: tuple[jax.Array | None, ...]

    @property
    def length(self) -> int:
        return len(self.rows)

    room = tally = length

    @property
    def written(self) -> np.ndarray:
        return np.array([row is not None for row in self.rows], bool)

    def read(self, index: Index, shape: PartialShape = None) -> jax.Array:
        row = self.rows[_static(index)]
        shape = elements.merge_shapes(self.declared.shape if row is None else row.shape, shape)
        if row is not None:
            return row
        if not elements.is_complete(shape):
            raise elements.unknown_shape(shape)
        return buffer.allocate(shape, self.declared.dtype)

    def write(self, index: Index, element: jax.Array) -> Ragged:
        return self.put([_static(index)], [element])

    def take(self, indices: Vector, shape: PartialShape = None) -> jax.Array:
        _require_static(indices)
        for index in indices:
            if (row := self.rows[index]) is not None:
                shape = elements.merge_shapes(shape, row.shape)
        if len(indices) == 0:
            return buffer.resize(self._unset().read(0, shape)[None], 0)
        return buffer.stack([self.read(index, shape) for index in indices])

    def put(self, indices: Vector | Sequence[int], values: Iterable[jax.Array]) -> Ragged:
        _require_static(indices)
        rows = list(self.rows)
        for index, element in zip(indices, values):
            elements.merge_shapes(self.declared.shape, element.shape)
            rows[index] = element
        return dataclasses.replace(self, rows=tuple(rows))

    def push(self, element: jax.Array) -> Ragged:
        return self.extended(self.length + 1).write(self.length, element)

    def extended(self, length: SymbolicIndex) -> Ragged:
        return self.resized(max(self.length, _static(length)))

    def resized(self, length: SymbolicIndex) -> Ragged:
        count = _static(length)
        rows = self.rows[:count] + (None,) * (count - self.length)
        return dataclasses.replace(self, rows=rows)

    def shortened(self) -> Ragged:
        return self.resized(self.length - 1)

    def cleaned(self) -> Ragged:
        return self

    def as_ragged(self) -> Ragged:
        return self

    def with_room(self, rows: int) -> Ragged:
        return self

    def concat(self, shape: PartialShape = None) -> jax.Array:
        present = [row for row in self.rows if row is not None]
        for row in present:
            if row.ndim == 0 or row.shape[1:] != present[0].shape[1:]:
                raise ValueError(
                    f"Cannot concatenate elements of shapes {present[0].shape} and {row.shape}."
                )
        if not self.rows:
            return buffer.allocate((0, *self.declared.placeholder[1:]), self.declared.dtype)
        rows = [self.read(i, shape) if row is None else row for i, row in enumerate(self.rows)]
        return jax.lax.concatenate(rows, 0)

    def _unset(self) -> Ragged:
        return dataclasses.replace(self, rows=(None,))


def _static(index: SymbolicIndex) -> int:
    _require_static(index)
    return int(index)


def _require_static(index: object) -> None:
    if elements.is_traced(index):
        raise TypeError(
            "This list's elements differ in shape, so its indices and length cannot be traced. "
            "Pad the elements to one shape."
        )
