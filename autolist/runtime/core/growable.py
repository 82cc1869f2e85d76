"""What a staged loop needs from an immutable list in its state."""

from __future__ import annotations

import abc
from typing import Any, Self


class Growable(abc.ABC):
    """An immutable pytree list whose buffer cannot grow while its length is traced.

    A loop that carries one makes room first. Running out of room must be reported as a
    `faults.CapacityExceeded`, so that a direct call can try again with more.
    """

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
    def _length(self) -> Any:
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
