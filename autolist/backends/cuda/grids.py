"""Cutting a kernel's code into launches, so that independent iterations become threads.

    for i in range(100):                     100 threads: work out `scale`, and store it
        scale = slow(a[i])             ->
        for j in range(50):                  5,000 threads: load `scale`, and go on
            out[i, j] = scale * f(i, j)

Launches run one after another, which is all the synchronisation there is.
"""

from __future__ import annotations

import collections
import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from autolist.backends.codegen.scalar import branches, independence, intervals, pruning, recycling
from autolist.backends.codegen.scalar.builder import param
from autolist.backends.codegen.scalar.code import (
    FLOATS,
    PARTS,
    Allocation,
    Code,
    Statement,
    Store,
    Value,
    While,
    made_in,
    memory_of,
    operands,
    stored_to,
    used_by,
    walk,
)
from autolist.backends.codegen.scalar.copier import Copier

#: This many threads keep the largest GPU busy, so the loops inside each stay loops.
_ENOUGH_THREADS = 2**16
#: A thread does fewer operations than this in the time that a launch takes.
_WORTH_A_LAUNCH = 2**10
#: The most bytes on a thread's stack. For a large stack the driver reserves more device memory, and
#: XLA has usually claimed most of that already.
_STACK = 2**9

#: The loops whose iterations are threads, from the outermost in.
_Loops = tuple[While, ...]


class Grid(NamedTuple):
    """One launch: `code`, for each `thread` from 0 up to `threads`."""

    threads: int
    thread: Value
    code: Code
    #: Each thread has its own, which the compiler keeps in registers unless it is indexed.
    on_stack: frozenset[Allocation]


@dataclasses.dataclass(eq=False)
class _Part:
    loops: _Loops
    code: Code


class _Home(NamedTuple):
    """Memory with one copy of an array for each iteration of `loops`."""

    memory: Allocation
    loops: _Loops
    #: Whether the copies alternate element by element, so that threads that each work on their
    #: own read neighbouring addresses.
    is_interleaved: bool = False


def grids_of(code: Code) -> list[Grid]:
    parts = list(_parts(code, (), collections.Counter(map(memory_of, walk(code)))))
    homes, on_stack = _homes(parts)
    crossings = _Crossings(parts, stored_to(code))
    grids = []
    for part in parts:
        writer = _ThreadWriter(part.loops, homes)
        crossings.write(writer, part)
        own = writer.builder.code
        pruning.prune(own, stored_to(own))
        branches.restore(own)
        recycling.recycle(own, {x.memory for x in homes.values() if x.is_interleaved})
        if own:
            grids.append(Grid(_count(part.loops), writer.thread, own, on_stack))
    return grids


def _count(loops: _Loops) -> int:
    return math.prod(independence.trips(loop) or 0 for loop in loops)


def _parts(code: Code, loops: _Loops, accesses: Mapping[Allocation | None, int]) -> Iterator[_Part]:
    def is_spread(loop: While) -> bool:
        return (
            _count(loops) < _ENOUGH_THREADS
            and independence.work(loop) >= _WORTH_A_LAUNCH
            and independence.is_independent(loop, independence.temporaries(loop, accesses))
        )

    stretch: Code = []
    for statement in code:
        if isinstance(statement, While) and is_spread(statement):
            yield _Part(loops, stretch)
            yield from _parts(statement.body, (*loops, statement), accesses)
            stretch = []
        else:
            stretch.append(statement)
    yield _Part(loops, stretch)


def _homes(parts: Sequence[_Part]) -> tuple[dict[Allocation, _Home], frozenset[Allocation]]:
    """Where the temporaries go: into memory with room for all their copies, or on the stack."""
    users = collections.defaultdict(list)
    for part in parts:
        for memory in used_by(part.code):
            users[memory].append(part)
    homes, on_stack, stacks = {}, set(), collections.Counter[_Part]()
    for memory in sorted((x for x in users if x.is_temporary), key=lambda x: x.bytes):
        first, *others = users[memory]
        # LLVM may drop any path on which it sees stack memory read before it is written.
        if not others and not memory.has_gaps and stacks[first] + memory.bytes <= _STACK:
            stacks[first] += memory.bytes
            on_stack.add(memory)
        else:
            loops = tuple(x for x in first.loops if all(x in part.loops for part in others))
            copies = Allocation(memory.type, memory.size * _count(loops))
            homes[memory] = _Home(copies, loops, is_interleaved=not others)
    return homes, frozenset(on_stack)


class _ThreadWriter(Copier):
    """Copies code as one thread runs it, with the counters and the memory of its iteration."""

    def __init__(self, loops: _Loops, homes: Mapping[Allocation, _Home]) -> None:
        super().__init__({})
        b, self.loops, self.homes = self.builder, loops, homes
        self.thread = param("i64", (0, _count(loops) - 1))
        for depth, loop in enumerate(loops, 1):
            self.count_to(loop, b.op("urem", self._iteration(depth), _count((loop,))))

    def _iteration(self, depth: int) -> Value:
        """Which iteration this is, of so many of the outer loops taken together."""
        return self.builder.op("udiv", self.thread, _count(self.loops[depth:]))

    def count_to(self, loop: While, iteration: Value) -> None:
        b = self.builder
        for counter, init in zip(loop.params, loop.inits, strict=True):
            self.copies[counter] = b.op("add", b.cast("trunc", iteration, init.type), init.number)

    def place(self, home: _Home, index: Value) -> Value:
        b, copy, copies = self.builder, self._iteration(len(home.loops)), _count(home.loops)
        if home.is_interleaved:
            return b.op("add", b.op("mul", index, copies), copy)
        return b.op("add", b.op("mul", copy, home.memory.size // copies), index)

    def computed(self, value: Value) -> Value:
        if value.source is not None and (home := self.homes.get(value.source)):
            return self.builder.load(home.memory, self.place(home, self.current(value.args[0])))
        copy = super().computed(value)
        return self.builder.emit("opaque", "i32", (copy,)) if _starts_a_hash(value) else copy

    def copy_one(self, statement: Statement) -> None:
        if isinstance(statement, Store) and (home := self.homes.get(statement.target)):
            index, *rest = map(self.current, operands(statement))
            self.builder.store(home.memory, self.place(home, index), *rest)
        else:
            super().copy_one(statement)


def _starts_a_hash(value: Value) -> bool:
    """Whether it is like the `step + key` with which `fold_in(key, step)` begins.

    LLVM would take each later sum for a function of the counter, and work each one out afresh. That
    doubles the instructions of a loop that draws random numbers.
    """
    is_sum = value.op == "add" and value.type == "i32" and value.args[1].op != "const"
    wraps = is_sum and not intervals.fits(intervals.unwrapped("add", *value.args), "i32")
    return wraps and any(map(_is_counted, value.args))


def _is_counted(value: Value) -> bool:
    is_affine = value.op in ("add", "sub", "mul") and value.args[1].op == "const"
    is_cast = value.op in ("narrow", "trunc", "sext", "zext")
    return _is_counted(value.args[0]) if is_affine or is_cast else value.op == "param"


class _Crossings:
    """The values that one launch makes and a later one uses.

    Each is worked out again if that takes no loop, no branch and no memory that changes. Any other
    is stored, once for each iteration of the loops around it.
    """

    def __init__(self, parts: Sequence[_Part], written: set[Allocation]) -> None:
        self.spread = list(dict.fromkeys(loop for part in parts for loop in part.loops))
        known = {counter for loop in self.spread for counter in loop.params}
        self.repeated: dict[Value, _Part] = {}
        self.stored: dict[Value, _Home] = {}
        makers: dict[Value, _Part] = {}
        self.parts = parts
        for part in parts:
            for value in _operands_in(part.code):
                if value in makers and value not in known and value not in self.stored:
                    loops = makers[value].loops
                    self.stored[value] = _Home(Allocation(value.type, _count(loops)), loops)
            makers |= dict.fromkeys(made_in(part.code), part)
            for x in part.code:
                if isinstance(x, Value) and x.source not in written:
                    if all(arg.op == "const" or arg in known for arg in x.args):
                        self.repeated[x] = part
                        known.add(x)

    def write(self, writer: _ThreadWriter, part: _Part) -> None:
        """The part, after what it needs of earlier ones. Much of that is dead, and is pruned."""
        b, own, earlier = writer.builder, made_in(part.code), self.parts[: self.parts.index(part)]
        for loop in self.spread:
            if loop not in part.loops:
                writer.count_to(loop, b.index(_count((loop,))))
        for value, maker in self.repeated.items():
            if maker in earlier and maker.loops == part.loops[: len(maker.loops)]:
                writer.copy_one(value)
        for value in _operands_in(part.code):
            if value not in own and (home := self.stored.get(value)):
                found = b.load(home.memory, writer.place(home, b.index(0)))
                is_int = value.type not in FLOATS and value.type not in PARTS
                writer.copies[value] = b.narrow(found, value.lo, value.hi) if is_int else found
        writer.copy(part.code)
        for value, home in self.stored.items():
            if value in own:
                b.store(home.memory, writer.place(home, b.index(0)), writer.current(value))


def _operands_in(code: Code) -> list[Value]:
    return list(dict.fromkeys(value for statement in walk(code) for value in operands(statement)))
