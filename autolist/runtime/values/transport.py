"""Moving Python values out of the trace in which they were made."""

from __future__ import annotations

import operator
from collections.abc import Callable, Container
from types import CellType, FunctionType
from typing import Any

import jax

from autolist.runtime.core import nodes
from autolist.runtime.core.symbolic import Symbolic
from autolist.runtime.heap import journal
from autolist.runtime.heap.journal import Items, Mapping, Slot, Variable


class Substitution:
    """Replaces the arrays inside values. Objects in `fresh` are changed in place, so references
    between them survive; other mutable objects are left alone."""

    def __init__(self, replace: Callable[[Any], Any], fresh: Container[int]) -> None:
        self.replace, self.fresh = replace, fresh
        self.visited: dict[int, Any] = {}
        #: Mutable objects that were met more than once.
        self.repeated: set[int] = set()
        #: Each stand-in, as often as it was met.
        self.stand_ins: list[Symbolic] = []
        self._functions: dict[int, FunctionType] = {}

    def __call__(self, value: object) -> Any:
        if isinstance(value, jax.Array):
            return self.replace(value)
        if isinstance(value, Symbolic):
            self.stand_ins.append(value)
            return value._substituted_(self)
        elif nodes.is_immutable(value):
            return self.inside(value)
        elif type(value) is FunctionType:
            self._function(value)
        elif id(value) in self.visited:
            self.repeated.add(id(value))
            return self.visited[id(value)]
        elif id(value) in self.fresh:
            self.visited[id(value)] = value
            self.visited[id(value)] = self.inside(value)
            return self.visited[id(value)]
        return value

    def _function(self, fn: FunctionType) -> None:
        """We do not see a closure made. In an old one there is nothing to replace."""
        if id(fn) in self._functions:
            return
        self._functions[id(fn)] = fn
        fn.__defaults__ = self(fn.__defaults__)
        if fn.__kwdefaults__:
            self.inside(fn.__kwdefaults__)
        for cell in fn.__closure__ or ():
            if id(cell) in self.fresh:
                self(cell)
            elif (new := self(old := Variable(cell).read())) is not old:
                journal.assign(Variable(cell), new)

    def of_slot(self, slot: Slot, value: object) -> Any:
        """The value of a container's slot is a copy of its contents, which nothing else holds."""
        return self.inside(value) if isinstance(slot, Items | Mapping) else self(value)

    def inside(self, value: object) -> Any:
        if isinstance(value, CellType):
            Variable(value).write(self(Variable(value).read()))
        elif isinstance(value, nodes.Resumable):
            self(tuple(value._parts_()))
        elif (found := nodes.split(value)) is not None:
            layout, children = found
            replaced = [self(child) for child in children]
            if not all(map(operator.is_, children, replaced)):
                return nodes.refill(value, layout, replaced)
        return value
