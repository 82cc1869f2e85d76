"""Moving Python values out of the trace in which they were made."""

from __future__ import annotations

import operator
from collections.abc import Callable
from types import CellType, FunctionType
from typing import Any

import jax

from autolist.runtime.core import nodes
from autolist.runtime.core.journal import Items, Mapping, Slot, Variable
from autolist.runtime.numeric.numbers import Number
from autolist.runtime.values.choice import Choice
from autolist.runtime.values.composites import Constant
from autolist.runtime.values.segment import Segment


class Substitution:
    """Replaces the arrays inside values. Objects in `fresh` are changed in place, so references
    between them survive; other mutable objects are left alone."""

    def __init__(self, replace: Callable[[Any], Any], fresh: set[int]) -> None:
        self.replace, self.fresh = replace, fresh
        self.visited: dict[int, Any] = {}
        #: Mutable objects that were met more than once.
        self.repeated: set[int] = set()
        #: Each segment, as often as it was met.
        self.segments: list[Segment] = []

    def __call__(self, value: object) -> Any:
        if isinstance(value, jax.Array):
            return self.replace(value)
        if type(value) is Number:
            for atom in value.terms:
                if atom.level is None:
                    old, atom.value = atom.value, self.replace(atom.value)
                    atom.opposite = atom.opposite if atom.value is old else None
        elif type(value) is Segment:
            self.segments.append(value)
            data, value.data = value.data, tuple(map(self.replace, value.data))
            value.last = value.last if all(map(operator.is_, data, value.data)) else None
            self(value.start), self(value.length)
            for part in value.form.walk():
                if isinstance(part, Constant):  # An element that is kept by identity.
                    self(part.value)
        elif type(value) is Choice:
            self(value._tag)
            value._options = [self(option) for option in value._options]
        elif nodes.is_immutable(value):
            return self.inside(value)
        elif id(value) in self.visited:
            self.repeated.add(id(value))
            return self.visited[id(value)]
        elif id(value) in self.fresh:
            self.visited[id(value)] = value
            self.visited[id(value)] = self.inside(value)
            return self.visited[id(value)]
        return value

    def of_slot(self, slot: Slot, value: object) -> Any:
        """The value of a container's slot is a copy of its contents, which nothing else holds."""
        return self.inside(value) if isinstance(slot, Items | Mapping) else self(value)

    def inside(self, value: object) -> Any:
        if isinstance(value, FunctionType):
            self(value.__closure__)
            value.__defaults__ = self(value.__defaults__)
        elif isinstance(value, CellType):
            Variable(value).write(self(Variable(value).read()))
        elif (found := nodes.split(value)) is not None:
            layout, children = found
            replaced = [self(child) for child in children]
            if not all(map(operator.is_, children, replaced)):
                return nodes.refill(value, layout, replaced)
        return value
