"""`break`, `continue` and `return`, as values that blocks hand back."""

from __future__ import annotations

import dataclasses

from autolist.facts import Exit
from autolist.runtime.core.symbolic import ANYTHING
from autolist.runtime.numeric import arithmetic, numbers
from autolist.runtime.numeric.numbers import Number
from autolist.runtime.numeric.spans import Span


@dataclasses.dataclass(frozen=True, eq=False)
class Jump:
    """How a block was left. A block that surely ran to its end gives None instead."""

    #: An `Exit` as an int, which may be symbolic.
    kind: int | Number
    #: The exits that it can be.
    exits: frozenset[Exit]
    value: object = ANYTHING


NEXT = Jump(int(Exit.NEXT), frozenset([Exit.NEXT]))
CONTINUE = Jump(int(Exit.CONTINUE), frozenset([Exit.CONTINUE]))
BREAK = Jump(int(Exit.BREAK), frozenset([Exit.BREAK]))
_RETURNS = frozenset([Exit.RETURN])


def return_(value: object = None) -> Jump:
    return Jump(int(Exit.RETURN), _RETURNS, value)


def make(kind: int | Number, exits: frozenset[Exit], value: object) -> Jump | None:
    span = numbers.span_of(kind)
    exits = frozenset(exit for exit in exits if exit in span)
    if exits <= NEXT.exits:
        return None
    kind = (
        int(min(exits))
        if len(exits) == 1
        else numbers.limited(kind, Span(int(min(exits)), int(max(exits))))
    )
    return Jump(kind, exits, value if Exit.RETURN in exits else ANYTHING)


def absorb(jump: Jump | None, exit: Exit) -> Jump | None:
    """The jump once it has arrived where `exit` leads."""
    if jump is None or exit not in jump.exits:
        return jump
    if jump.exits <= {exit, Exit.NEXT}:
        return None
    kind = arithmetic.where(jump.kind == int(exit), 0, jump.kind)
    return make(kind, jump.exits - {exit} | NEXT.exits, jump.value)


def taken(jump: Jump) -> Jump | None:
    """The jump, on the paths where there was one."""
    return make(jump.kind, jump.exits - NEXT.exits, jump.value)
