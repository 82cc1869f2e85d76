"""What the transpiler knows about generated code, kept beside it for the runtime."""

from __future__ import annotations

import dataclasses
import enum
import weakref
from collections.abc import Callable, Mapping, Sequence
from types import CodeType, FunctionType
from typing import NamedTuple

#: A variable of each converted function: a lambda whose closure has the cells of all its others.
CELLS = "<cells>"
#: The first parameter of a `Continuation`. No variable of the user's can have either name.
FRAME = "<frame>"


class Exit(enum.IntEnum):
    """The ways in which control leaves a block."""

    NEXT = 0
    CONTINUE = 1
    BREAK = 2
    RETURN = 3


class Waiting(NamedTuple):
    """A value on Python's stack: the one at `path`, as `("self", "items")`, or made from that."""

    path: tuple[str, ...]
    is_exact: bool


class Wait(NamedTuple):
    """The operands that wait while the code from `start` to `end` runs, each a line and column."""

    start: tuple[int, int]
    end: tuple[int, int]
    operands: frozenset[Waiting]


class Position(NamedTuple):
    """Where an instruction is from. Python can be told to leave the columns out."""

    line: int
    end_line: int
    column: int | None
    end_column: int | None

    def is_within(self, wait: Wait) -> bool:
        if self.column is None or self.end_column is None:
            return True
        return (
            wait.start <= (self.line, self.column) and (self.end_line, self.end_column) <= wait.end
        )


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
    #: By line: the operands that are held while a later one is evaluated.
    waits: Mapping[int, Sequence[Wait]]
    #: The names that the function declares `global` or `nonlocal`.
    outer: frozenset[str]
    #: The name of its `**` parameter.
    keywords: str | None
    #: For a loop's body or a comprehension's element. Given the variables to share, it compiles
    #: the loop as it was written.
    as_written: Callable[[frozenset[str]], CodeType | None] | None = None

    def waiting_at(self, position: Position) -> set[Waiting]:
        waits = filter(position.is_within, self.waits.get(position.line, ()))
        return {operand for wait in waits for operand in wait.operands}


class Continuation(NamedTuple):
    """A converted function that runs another from its start, or from a place where that pauses."""

    #: It takes what the runtime keeps of the call, and then the values of `names`.
    run: FunctionType
    names: tuple[str, ...]
    #: After a call: the variable for the result, and whether that is only returned.
    target: str | None = None
    is_tail: bool = False


class Obstacle(NamedTuple):
    """Why a function has no continuations."""

    line: int
    reason: str


# Keyed by identity: code objects from different files can compare equal.
_FACTS: dict[int, Facts] = {}


def record(code: CodeType, facts: Facts) -> None:
    """Attach `facts` to `code` for as long as it lives."""
    _FACTS[id(code)] = facts
    weakref.finalize(code, _FACTS.pop, id(code), None)


def lookup(code: CodeType) -> Facts | None:
    """The facts of generated code, or None for any other code."""
    return _FACTS.get(id(code))
