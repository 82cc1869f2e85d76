"""What a staged loop needs from an immutable list in its state."""

from __future__ import annotations

import abc
from typing import Any, NoReturn, Self

import jax

from autolist.runtime.core.symbolic import StagedValue, Symbolic


class Growable(StagedValue, abc.ABC):
    """An immutable pytree list whose buffer cannot grow while its length is traced.

    A loop that carries one makes room first. Running out of room must be reported as a
    `faults.CapacityExceeded`, so that a direct call can try again with more.
    """

    _stores_plain_values_ = True

    @property
    @abc.abstractmethod
    def _room(self) -> int:
        """How many elements the buffer can hold."""

    @abc.abstractmethod
    def _with_room(self, rows: int) -> Self:
        """The same list with room for `rows` elements, or itself if its size is fixed."""

    @abc.abstractmethod
    def _shaped_like(self, other: Self) -> Self:
        """The same list with the element shape of `other`, if it has none of its own yet."""

    def _matching(self, other: Self, rows: int = 0) -> Self:
        """The same list in a buffer that can also hold `other`, and at least `rows` elements."""
        return self._shaped_like(other)._with_room(max(rows, self._room, other._room))

    @abc.abstractmethod
    def _length(self) -> int | jax.Array:
        """The number of elements: an int, or a traced scalar."""

    @abc.abstractmethod
    def _appended(self, element: object) -> Self:
        """The list with `element` after its last."""

    @abc.abstractmethod
    def _read(self, index: object) -> Any:
        """`self[index]` in converted code."""

    @abc.abstractmethod
    def _written(self, index: object, element: object) -> Self:
        """The list after `self[index] = element` in converted code."""

    def _length_(self) -> int | jax.Array:
        return self._length()

    def _most_(self) -> int:
        return self._room

    def _item_(self, key: object) -> object:
        return self._read(key._plain_() if isinstance(key, Symbolic) else key)

    def _with_item_(self, key: object, item: object) -> Self:
        return self._written(key, item)

    def _without_item_(self, key: object) -> NoReturn:
        raise TypeError(f"{type(self).__name__!r} object doesn't support item deletion")

    def _appended_(self, item: object) -> Self:
        return self._appended(item)

    def _elements_(self) -> Self:
        return self
