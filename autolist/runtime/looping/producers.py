"""Iterators whose code is converted, so that it can be fused into the loop that reads them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from types import GeneratorType

from autolist.facts import Exit
from autolist.runtime.branching.branches import LiveVariables
from autolist.runtime.core import context
from autolist.runtime.core.symbolic import ANYTHING, Aware
from autolist.runtime.heap import births, journal
from autolist.runtime.heap.census import Census
from autolist.runtime.heap.journal import Variable
from autolist.runtime.numeric.numbers import Number
from autolist.runtime.values.jumps import Jump

Body = Callable[[object], Jump | None]


class Producer(Aware):
    """A generator, or a generator expression."""

    def __init__(self) -> None:
        #: The item that a loop which pauses has asked for, and is about to take.
        self.ahead = journal.new_variable(ANYTHING, "the loop's item")

    def loop(self, body: Body) -> Jump | None:
        """A `for` loop over it."""
        raise NotImplementedError

    def pull(self) -> tuple[bool | Number, object]:
        """Whether there is another item, which the data may decide, and that item."""
        raise NotImplementedError

    def pullable(self) -> Producer:
        """What to ask for its items, in a loop that has yet to begin."""
        return self

    def plain(self) -> Iterator[object]:
        """What code that is not converted gets in its place."""
        raise NotImplementedError

    def is_staged(self, *readers: object) -> bool:
        """Whether a loop over it is more than Python's builtins can do by themselves."""
        return False

    def __iter__(self) -> Iterator[object]:
        return self

    def __next__(self) -> object:
        raise NotImplementedError

    def __getattr__(self, name: str) -> object:
        if name.startswith("_") and name not in ("__name__", "__qualname__"):
            raise AttributeError(name)
        if not hasattr(GeneratorType, name):
            raise AttributeError(f"'generator' object has no attribute {name!r}")
        return getattr(self.plain(), name)


def unwrapped(value: object) -> object:
    return value.plain() if isinstance(value, Producer) else value


def has_one_reader(producer: Producer, body: Body) -> bool:
    """Whether nothing but this loop will ever ask it for an item.

    Only then can its own loops run around the body, as they keep no place to go on from.
    """
    census = Census(live_only=True, entering=body)
    loops = sum(x is producer for x in context.session().iterating)
    return births.is_private(producer) and loops <= 1 and census.count(producer) == loops


def is_held(producer: Producer, body: Body) -> bool:
    """Whether the user's code is known to have it, and so may ask for the items that are left."""
    loops = sum(x is producer for x in context.session().iterating)
    return Census(live_only=True, also=[body]).seen(producer) > loops


def forgetful(body: Body) -> Body:
    """`body`, leaving its temporaries as it found them.

    A generator's loop has no facts about its reader's variables, and would carry all of them.
    """
    liveness, every_exit = LiveVariables(body), frozenset(Exit)
    variables = (Variable(cell, name) for name, cell in journal.cells(body).items())
    dead = [x for x in variables if not (liveness.matters(x, every_exit) or liveness.is_read(x))]

    def run(item: object) -> Jump | None:
        journal.watch(body)
        before = [(slot, slot.read()) for slot in dead if context.is_staging()]
        jump = body(item)
        for slot, value in before:
            slot.write(value)
        return jump

    return run
