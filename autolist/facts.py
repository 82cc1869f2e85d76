"""What the transpiler knows about generated code, kept beside it for the runtime."""

from __future__ import annotations

import dataclasses
import enum
import weakref
from collections.abc import Mapping
from types import CodeType

#: A variable of each converted function: a lambda whose closure has the cells of all its others.
CELLS = "<cells>"


class Exit(enum.IntEnum):
    """The ways in which control leaves a block."""

    NEXT = 0
    CONTINUE = 1
    BREAK = 2
    RETURN = 3


@dataclasses.dataclass(frozen=True)
class Facts:
    """Liveness for one generated code object. Names are spelled as in `co_freevars`."""

    #: The line of the user's statement or expression that this code belongs to.
    line: int
    #: True for the converted function itself, false for the blocks and lambdas inside it.
    is_function: bool
    #: The function's own variables. Any other name (closure, global) always counts as live.
    variables: frozenset[str]
    #: Variables whose value on entry may be read by this block or, in a `while`, by the test.
    read_on_entry: frozenset[str]
    #: Variables that may be read after the block is left in each way.
    live_after: Mapping[Exit, frozenset[str]]
    #: By line: names whose present value may be read after a call or store on that line.
    live_across: Mapping[int, frozenset[str]]


# Keyed by identity: code objects from different files can compare equal.
_FACTS: dict[int, Facts] = {}


def record(code: CodeType, facts: Facts) -> None:
    """Attach `facts` to `code` for as long as it lives."""
    _FACTS[id(code)] = facts
    weakref.finalize(code, _FACTS.pop, id(code), None)


def lookup(code: CodeType) -> Facts | None:
    """The facts of generated code, or None for any other code."""
    return _FACTS.get(id(code))
