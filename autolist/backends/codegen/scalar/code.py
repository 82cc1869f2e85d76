"""Structured code in SSA form. Types and operations have LLVM's names."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

BITS = {"i1": 1, "i8": 8, "i16": 16, "i32": 32, "i64": 64, "float": 32, "double": 64}
FLOATS = frozenset(["float", "double"])
#: The type of a complex number by that of its parts, and the other way round.
PAIRS = {part: f"{{{part}, {part}}}" for part in FLOATS}
PARTS = {pair: part for part, pair in PAIRS.items()}
BITS |= {pair: 2 * BITS[part] for pair, part in PARTS.items()}


@dataclasses.dataclass(eq=False)
class Allocation:
    """Memory for one array. Its place is fixed for the whole call, so no loop allocates."""

    type: str
    size: int
    #: The bytes of a constant.
    content: bytes | None = None
    #: Whether it lives within one iteration of a loop, and carries nothing to the next.
    is_temporary: bool = False
    #: Whether some of it may be read, to no effect, that was never written.
    has_gaps: bool = False

    @property
    def bytes(self) -> int:
        return self.size * max(BITS[self.type] // 8, 1)

    @property
    def padded_bytes(self) -> int:
        """In whole cache lines."""
        return -(-self.bytes // 64) * 64


@dataclasses.dataclass(eq=False, slots=True)
class Value:
    """A number, and the operation that computes it.

    Besides LLVM's operations there are `const`, `param` for what a loop or a branch sets, and
    `narrow`, which is its operand at a place where more is known of it. `pair` makes a complex
    number, and `extractvalue` takes the part that its `detail` says. `opaque` is its operand, of
    which LLVM then knows nothing.
    """

    op: str
    type: str
    args: tuple[Value, ...]
    #: Bounds, with ints read as signed. A float has finite ones only if it cannot be NaN.
    lo: float
    hi: float
    #: A comparison's predicate, a function's name, or an operation's flags.
    detail: str = ""
    #: What a `load` reads.
    source: Allocation | None = None
    #: The number that a `const` is.
    number: float = 0


@dataclasses.dataclass(eq=False)
class Store:
    target: Allocation
    index: Value
    value: Value
    #: A flag, if it does not always happen.
    when: Value | None = None


@dataclasses.dataclass(eq=False)
class Guard:
    """Leaves the first side of a `Fork` for the second, unless the condition holds."""

    condition: Value


class Sharing(NamedTuple):
    """How threads share a loop, all of whose params count its iterations."""

    trips: int
    threads: int
    #: Each thread has its own copy of these.
    private: frozenset[Allocation]


@dataclasses.dataclass(eq=False)
class While:
    """Runs `head`, and while that sets `condition`, `body`. The params hold the results."""

    params: list[Value]
    inits: list[Value]
    head: Code
    condition: Value
    body: Code
    nexts: list[Value]
    sharing: Sharing | None = None
    #: Whether it does the work of several iterations of the loop around it: see `jamming`.
    has_lanes: bool = False


@dataclasses.dataclass(eq=False)
class Fork:
    """Runs one of two sides, which gives the results.

    With no condition it starts on the first side, whose guards all come before its stores.
    """

    condition: Value | None
    sides: tuple[Code, Code]
    yields: tuple[list[Value], list[Value]]
    results: list[Value]
    #: A side that must stay behind the jump. LLVM would run a short one always, and select.
    kept: int | None = None


Statement: TypeAlias = Value | Store | Guard | While | Fork
Code: TypeAlias = list[Statement]


def operands(statement: Statement) -> Sequence[Value]:
    """The values that a statement uses itself, apart from the code inside it."""
    if isinstance(statement, Value):
        return statement.args
    if isinstance(statement, Store):
        flags = [] if statement.when is None else [statement.when]
        return statement.index, statement.value, *flags
    if isinstance(statement, Guard):
        return (statement.condition,)
    if isinstance(statement, While):
        return *statement.inits, statement.condition, *statement.nexts
    condition = [] if statement.condition is None else [statement.condition]
    return *condition, *statement.yields[0], *statement.yields[1]


def inside(statement: Statement) -> Sequence[Code]:
    if isinstance(statement, While):
        return statement.head, statement.body
    return statement.sides if isinstance(statement, Fork) else ()


def walk(code: Code) -> Iterator[Statement]:
    for statement in code:
        yield statement
        if not isinstance(statement, Value):
            for inner in inside(statement):
                yield from walk(inner)


def memory_of(statement: Statement) -> Allocation | None:
    """What it reads or writes itself. Its first operand is then the index."""
    if isinstance(statement, Store):
        return statement.target
    return statement.source if isinstance(statement, Value) else None


def used_by(code: Code) -> list[Allocation]:
    return [memory for memory in dict.fromkeys(map(memory_of, walk(code))) if memory is not None]


def stored_to(code: Code) -> set[Allocation]:
    return {part.target for part in walk(code) if isinstance(part, Store)}


def made_in(code: Code) -> set[Value]:
    made: set[Value] = set()
    for part in walk(code):
        made.update(part.params if isinstance(part, While) else ())
        made.update(part.results if isinstance(part, Fork) else ())
        made.update([part] if isinstance(part, Value) else ())
    return made


def bare(value: Value) -> Value:
    """The value that any `narrow` stands for."""
    while value.op == "narrow":
        value = value.args[0]
    return value


def is_const(value: Value, number: float) -> bool:
    return value.op == "const" and value.number == number
