"""Whole bodies, and the loops and branches in them."""

from __future__ import annotations

import collections
import functools
from collections.abc import Sequence

import numpy as np
from jax.extend.core import Literal

from autolist.backends.codegen.arrays import indexing, mapping, reductions, sorting
from autolist.backends.codegen.arrays.frame import Frame
from autolist.backends.codegen.arrays.values import (
    SMALL,
    Elementwise,
    Formula,
    Index,
    InMemory,
    InRegisters,
    type_of,
    versions,
    whole_of,
)
from autolist.backends.codegen.instructions import Instruction, Routine
from autolist.backends.codegen.scalar.code import Allocation, Code, Value
from autolist.ir.program import Operand, variables
from autolist.runtime.core import avals

#: A formula is written out at this depth, so that Python's stack stays short.
_DEEPEST = 24


def run(f: Frame, routine: Routine, args: Sequence[Elementwise]) -> list[Elementwise]:
    """Write the code of a body into a frame that is new."""
    uses = collections.Counter(variables(routine.outputs))
    for step in routine.instructions:
        uses.update(set(variables(step.inputs)))
    f.live = {var: x for var, x in zip(routine.inputs, args, strict=True) if uses[var]}
    for step in routine.instructions:
        operands = [_read(f, atom) for atom in step.inputs]
        for var in set(variables(step.inputs)):
            uses[var] -= 1
            if not uses[var]:
                del f.live[var]
        for var, array in zip(step.outputs, EMITTERS[step.name](f, step, operands), strict=True):
            assert (array.shape, array.type) == (avals.of(var).shape, type_of(avals.of(var))), step
            if not uses[var]:
                continue
            if isinstance(array, Formula) and array.depth > _DEEPEST:
                array = f.stored(array)
            f.live[var] = f.evaluated(array) if uses[var] > 1 else array
    return [_read(f, atom) for atom in routine.outputs]


def _read(f: Frame, atom: Operand) -> Elementwise:
    if not isinstance(atom, Literal):
        return f.live[atom]
    aval, type = avals.of(atom), type_of(avals.of(atom))
    data = np.asarray(atom.val).astype(aval.dtype)
    if data.size <= SMALL:
        return InRegisters(aval.shape, type, [f.b.const(type, x) for x in data.ravel().tolist()])
    return InMemory(aval.shape, type, Allocation(type, data.size, data.tobytes()))


class _Carry:
    """A loop's state: each number in a register, and each array in memory that the loop owns.

    LLVM moves a small array into registers too, unless the loop indexes it by a variable.
    """

    def __init__(self, f: Frame, operands: list[Elementwise], places: range) -> None:
        self.f = f
        self.shapes = [operands[k].shape for k in places]
        self.inits = [f.items(operands[k])[0] for k in places if operands[k].size == 1]
        self.homes = [f.claim(operands, k) if operands[k].size > 1 else None for k in places]

    def arrays(self, state: Sequence[Value]) -> list[Elementwise]:
        numbers = iter(state)
        return [
            home or InRegisters(shape, (value := next(numbers)).type, [value])
            for home, shape in zip(self.homes, self.shapes, strict=True)
        ]

    def frame(self) -> Frame:
        return Frame(self.f.b, (home.memory for home in self.homes if home), in_loop=True)

    def after(self, body: Frame, results: Sequence[Elementwise]) -> list[Value]:
        pairs = list(zip(self.homes, results, strict=True))
        state = [body.items(array)[0] for home, array in pairs if home is None]
        body.assign([home for home, _ in pairs if home], [array for home, array in pairs if home])
        return state


def _invariant(f: Frame, array: Elementwise) -> Elementwise:
    return f.addressable(f.evaluated(array))


def _row(f: Frame, array: Elementwise, k: Value) -> Elementwise:
    b, shape = f.b, array.shape[1:]
    row: Elementwise
    if isinstance(array, InMemory):
        start = array.place(b, [k, *[b.index(0)] * len(shape)])
        row = InMemory(shape, array.type, array.memory, start)
    else:
        depth = array.depth + 1 if isinstance(array, Formula) else 1
        is_view, reads = not isinstance(array, Formula) or array.is_view, array.reads
        row = Formula(
            shape, array.type, lambda at: array.at(b, [k, *at]), reads, reads, is_view, depth
        )
    return f.copied(row) if row.size == 1 else row


def _scan(f: Frame, step: Instruction, operands: list[Elementwise]) -> list[Elementwise]:
    b, length, first = f.b, step.params["length"], step.params["consts"]
    carried = step.params["carried"]
    carry = _Carry(f, operands, range(first, first + carried))
    consts, arrays = (
        [_invariant(f, x) for x in part] for part in (operands[:first], operands[first + carried :])
    )
    stacks = [
        f.allocate(aval.shape, type_of(aval)) for aval in map(avals.of, step.outputs[carried:])
    ]

    def iteration(count: Value, state: list[Value]) -> list[Value]:
        k = b.op("sub", b.index(length - 1), count) if step.params["reverse"] else count
        body = carry.frame()
        rows = [_row(body, array, k) for array in arrays]
        results = run(body, step.bodies[0], [*consts, *carry.arrays(state), *rows])

        def emit(stack: InMemory, row: Elementwise, at: Index) -> None:
            stack.put(b, [k, *at], row.at(b, at))

        for stack, row in zip(stacks, results[carried:], strict=True):
            body.each(row.shape, functools.partial(emit, stack, row))
        return carry.after(body, results[:carried])

    return [*carry.arrays(b.repeat(length, carry.inits, iteration)), *stacks]


def _while(f: Frame, step: Instruction, operands: list[Elementwise]) -> list[Elementwise]:
    b, (test, routine), split = f.b, step.bodies, step.params["cond_nconsts"]
    first = split + step.params["body_nconsts"]
    carry = _Carry(f, operands, range(first, len(operands)))
    consts = [_invariant(f, x) for x in operands[:first]]

    def goes_on(state: list[Value]) -> Value:
        (flag,) = run(Frame(b, (), in_loop=True), test, [*consts[:split], *carry.arrays(state)])
        return flag.at(b, ())

    def iteration(state: list[Value]) -> list[Value]:
        body = carry.frame()
        return carry.after(body, run(body, routine, [*consts[split:], *carry.arrays(state)]))

    return carry.arrays(b.loop(carry.inits, goes_on, iteration))


def _cond(f: Frame, step: Instruction, operands: list[Elementwise]) -> list[Elementwise]:
    return _switch(f, step, operands[0].at(f.b, ()), 0, operands[1:])


def _switch(
    f: Frame, step: Instruction, which: Value, first: int, args: list[Elementwise]
) -> list[Elementwise]:
    """Branch `first`, if that is the one, and otherwise one of those after it."""
    b, last = f.b, len(step.bodies) - 1
    needed = frozenset[Allocation]().union(*(x.reads for x in f.live.values()))
    frames = [Frame(b, f.writable - needed, f.in_loop) for _ in range(2)]
    is_later = b.compare("sgt", which, first) if first < last else b.const("i1", 0)

    def side(k: int) -> list[Elementwise]:
        if k == 0:
            return _switch(frames[0], step, which, first + 1, args)
        return run(frames[1], step.bodies[first], args)

    if is_later.op == "const":
        results = side(k := 1 - int(is_later.number))
        f.writable |= frames[k].writable
        return results
    sides: tuple[Code, Code] = [], []
    given = []
    for k in 0, 1:
        with b.block(sides[k]):
            given.append(side(k))
    # A large result stays where a side left it, if that side may write there.
    homes: dict[int, InMemory] = {}
    pairs = list(zip(*given, strict=True))
    same = {k for k, (x, y) in enumerate(pairs) if x is y}
    taken = set[Allocation | None]().union(*(pairs[k][0].reads for k in same))
    for k, pair in enumerate(pairs):
        if k in same or pair[0].size <= SMALL:
            continue
        bases = [versions(x)[0] for x in pair]
        owned = [x for x, frame in zip(bases, frames) if whole_of(x) in frame.writable - taken]
        home = min(owned, key=lambda x: whole_of(x) not in f.writable, default=None)
        homes[k] = home if isinstance(home, InMemory) else f.allocate(pair[0].shape, pair[0].type)
        taken.add(homes[k].memory)
        f.writable.add(homes[k].memory)
    small = [k for k in range(len(pairs)) if k not in homes and k not in same]
    yields: tuple[list[Value], list[Value]] = [], []
    for k in 0, 1:
        with b.block(sides[k]):
            yields[k].extend(item for i in small for item in frames[k].items(given[k][i]))
            frames[k].assign(list(homes.values()), [given[k][i] for i in homes])
    numbers = iter(b.join(is_later, sides, yields))
    return [
        x
        if k in same
        else homes.get(k) or InRegisters(x.shape, x.type, [next(numbers) for _ in range(x.size)])
        for k, x in enumerate(given[0])
    ]


EMITTERS: dict[str, mapping.Emitter] = {
    **mapping.EMITTERS,
    **indexing.EMITTERS,
    **reductions.EMITTERS,
    **sorting.EMITTERS,
    "scan": _scan,
    "while": _while,
    "cond": _cond,
}
