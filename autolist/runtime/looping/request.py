"""A loop as it is handed over for staging."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

from autolist import causes
from autolist.errors import Location
from autolist.facts import Exit
from autolist.runtime.branching import conditions
from autolist.runtime.branching.branches import Just, branch
from autolist.runtime.core import context
from autolist.runtime.core.refusal import Abandon, Refusal
from autolist.runtime.heap import journal
from autolist.runtime.looping.sources import Lazy
from autolist.runtime.numeric.numbers import Number
from autolist.runtime.values import jumps
from autolist.runtime.values.jumps import Jump


class PlainPython(Abandon):
    """The loop touches no JAX value."""


class BetterUnrolled(Abandon):
    """The loop need not be staged, and has more than numbers and arrays for its state."""


class ChangesItsList(Refusal):
    def __init__(self, spec: Spec) -> None:
        super().__init__(causes.CHANGES_ITS_LIST, spec.where)
        self.spec = spec


@dataclasses.dataclass
class Spec:
    """A loop as the user wrote it: a `for` has a source, and a `while` a test."""

    where: Location | None
    body: Callable[..., Any]
    source: Lazy | None = None
    test: Callable[[], Any] | None = None
    #: Whether it matters afterwards that the loop ended by `break`.
    has_else: bool = False
    #: Whether it is short enough to unroll, even under `strict`.
    is_optional: bool = False
    #: Whether it runs over a container or a generator, for which even `strict` has only a warning.
    only_warns: bool = False
    #: Whether its items are copies of the user's objects, none of which may outlast an iteration.
    copies_items: bool = False
    #: Whether no iteration may run by itself, nor be replayed on the host.
    is_whole: bool = False
    #: The plans of its inner loops, where they are to outlast one attempt at it.
    inner_plans: dict[object, object] | None = None

    def iterate(self, *item: object) -> Jump | None:
        """One iteration, and how it ended."""
        jump = self.body(*item)
        return None if jump is None else jumps.absorb(jump, Exit.CONTINUE)

    def goes_on(self, jump: Jump | None) -> bool | Number:
        """Whether there is another iteration after one that ended in `jump`, count permitting."""
        running = True if jump is None else jump.kind == int(Exit.NEXT)
        if self.test is None:
            return running
        return branch(running, self.tested, Just(False))

    def tested(self) -> bool | Number:
        assert self.test is not None
        journal.watch(self.test)
        if not context.is_replay():
            return conditions.truth(self.test())
        with context.session().as_part_of_a_loop():
            return conditions.truth(self.test())


class Request(NamedTuple):
    """The iterations to stage."""

    spec: Spec
    #: How many there are at most, or None for a `while`; and whether the first one runs.
    trips: Any
    go: Any
    #: How many were run by themselves to let the state's type settle, and whether more may be.
    peels: int
    may_peel: bool
    #: Whether one compiled program is to serve other trip counts too.
    is_general: bool = False
