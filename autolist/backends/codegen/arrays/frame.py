"""The arrays that are alive in one body, and the memory that it may write.

JAX's operations make new arrays. A kernel writes in place instead, wherever nothing that is still
needed reads the old contents. `claim` and `assign` are the two places that decide this.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Sequence

from jax.core import ShapedArray
from jax.extend.core import Var

from autolist.backends.codegen.arrays.values import (
    SMALL,
    Elementwise,
    Formula,
    Index,
    InMemory,
    InRegisters,
    Merged,
    Patched,
    Shape,
    is_view,
    shifted,
    type_of,
    versions,
    whole_of,
)
from autolist.backends.codegen.scalar.builder import Builder
from autolist.backends.codegen.scalar.code import Allocation, Value

#: A deeper formula is never cheap. Its parts may be shared, so its size can double each step.
CHEAP_DEPTH = 10

Fold = Callable[[Index, list[Value]], Sequence[Value]]


class Frame:
    def __init__(self, b: Builder, writable: Iterable[Allocation], in_loop: bool = False) -> None:
        self.b, self.writable, self.in_loop = b, set(writable), in_loop
        #: The arrays that a later operation of this body needs.
        self.live: dict[Var, Elementwise] = {}

    def allocate(self, shape: Shape, type: str) -> InMemory:
        memory = Allocation(type, math.prod(shape), is_temporary=self.in_loop)
        self.writable.add(memory)
        return InMemory(shape, type, memory)

    def fold(self, shape: Shape, inits: Sequence[Value], step: Fold) -> list[Value]:
        """The state after `step` has had each index of `shape`, in row-major order."""
        if math.prod(shape) <= SMALL:
            state = list(inits)
            for index in itertools.product(*map(range, shape)):
                state = list(step([self.b.index(k) for k in index], state))
            return state

        def nested(index: Index, state: list[Value]) -> Sequence[Value]:
            if len(index) == len(shape):
                return step(index, state)
            return self.b.repeat(shape[len(index)], state, lambda k, s: nested([*index, k], s))

        return list(nested([], list(inits)))

    def each(self, shape: Shape, action: Callable[[Index], object]) -> None:
        def step(index: Index, state: list[Value]) -> list[Value]:
            action(index)
            return state

        self.fold(shape, [], step)

    def items(self, array: Elementwise) -> list[Value]:
        """The elements of a small array."""
        if isinstance(array, InRegisters):
            return list(array.items)
        indices = itertools.product(*map(range, array.shape))
        return [array.at(self.b, [self.b.index(k) for k in index]) for index in indices]

    def computed(
        self,
        aval: ShapedArray,
        element: Callable[[Index], Value],
        operands: Sequence[Elementwise],
        is_cheap: bool = False,
        is_aligned: bool = False,
    ) -> Elementwise:
        """The array with these elements. `is_aligned` if each needs only its own index of the
        operands that have its shape."""
        reads = frozenset[Allocation]().union(*(x.reads for x in operands))
        shuffled = frozenset[Allocation]().union(
            *(
                x.reads_elsewhere if is_aligned and x.shape == aval.shape else x.reads
                for x in operands
            )
        )
        is_cheap = is_cheap and all(map(is_view, operands))
        depth = 1 + max((x.depth for x in operands if isinstance(x, Formula)), default=0)
        array = Formula(aval.shape, type_of(aval), element, reads, shuffled, is_cheap, depth)
        return array if array.size > SMALL else self.copied(array)

    def merged(self, flags: Elementwise, yes: Elementwise, no: Elementwise) -> Merged:
        """`where(flags, yes, no)` for large arrays and positional flags, which may be one flag."""
        b, parts = self.b, (flags, yes, no)

        def element(at: Index) -> Value:
            return b.select(flags.at(b, at[: len(flags.shape)]), yes.at(b, at), no.at(b, at))

        depth = 1 + max((x.depth for x in parts if isinstance(x, Formula)), default=0)
        is_cheap = is_view(yes) and is_view(no) and not (yes.reads and no.reads)
        shuffled = yes.reads_elsewhere | no.reads_elsewhere
        is_cheap &= depth <= CHEAP_DEPTH
        return Merged(
            yes.shape, yes.type, element, yes.reads | no.reads, shuffled, is_cheap, depth, *parts
        )

    def write(self, target: InMemory, array: Elementwise) -> None:
        if isinstance(array, Patched):
            self.write(target, array.base)
            self.write_block(target, array.starts, array.block)
        elif whole_of(array) is not target.memory:
            self.each(array.shape, lambda at: target.put(self.b, at, array.at(self.b, at)))

    def write_block(self, target: InMemory, starts: Index, block: Elementwise) -> None:
        b = self.b
        self.each(block.shape, lambda at: target.put(b, shifted(b, at, starts), block.at(b, at)))

    def stored(self, array: Elementwise) -> InMemory:
        """A copy in memory of its own."""
        target = self.allocate(array.shape, array.type)
        self.write(target, array)
        return target

    def copied(self, array: Elementwise) -> Elementwise:
        """A copy that no later write can change."""
        if array.size <= SMALL:
            return InRegisters(array.shape, array.type, self.items(array))
        return self.stored(array)

    def addressable(self, array: Elementwise) -> Elementwise:
        """The array in a form that is quick to read at an index that is not a constant."""
        in_registers = isinstance(array, InRegisters) and not array.is_uniform
        return self.stored(array) if in_registers else array

    def evaluated(self, array: Elementwise) -> Elementwise:
        """The array in a form that is quick to read many times."""
        if isinstance(array, Merged) and not array.is_view and not array.no.reads:
            # The padding of `x[:n]` stays a formula, so that later loops can tell where it starts.
            array = self.merged(array.flags, self.evaluated(array.yes), array.no)
        return array if is_view(array) else self.stored(array)

    def claim(self, operands: list[Elementwise], k: int) -> InMemory:
        """Operand `k` in memory that the caller may overwrite. It may replace other operands."""
        operands[k] = target = self.in_place(operands, k) or self.stored(operands[k])
        return target

    def in_place(self, operands: list[Elementwise], k: int, spare: int = 0) -> InMemory | None:
        """Like `claim`, but None if that would copy as many elements as it has, and `spare`."""
        array = operands[k]
        home = versions(array)[0]
        if whole_of(home) not in self.writable:
            return None
        assert isinstance(home, InMemory)
        others = [*self.live.values(), *operands[:k], *operands[k + 1 :]]
        readers = dict.fromkeys(other for other in others if home.memory in other.reads)
        # A row that was read earlier is cheaper to copy than the array that it is in.
        if sum(reader.size for reader in readers) >= array.size + spare:
            return None
        copies = {reader: self.copied(reader) for reader in readers}
        self.live = {var: copies.get(x, x) for var, x in self.live.items()}
        operands[:] = [copies.get(x, x) for x in operands]
        self.write(home, array)
        return home

    def assign(self, targets: Sequence[InMemory], arrays: Sequence[Elementwise]) -> None:
        """Write each array to its target, as if all at once. Nothing else may be needed after."""
        pending = {
            target: self.copied(array) if array.size <= SMALL else array
            for target, array in zip(targets, arrays, strict=True)
            if whole_of(array) is not target.memory
        }

        def is_needed(target: InMemory) -> bool:
            return any(
                target.memory in (array.reads_elsewhere if other is target else array.reads)
                for other, array in pending.items()
            )

        while pending:
            if (free := next((x for x in pending if not is_needed(x)), None)) is not None:
                self.write(free, pending.pop(free))
            else:  # As in `a, b = b, a`.
                memories = {target.memory for target in pending}
                blocked = next(x for x, array in pending.items() if memories & array.reads)
                pending[blocked] = self.stored(pending[blocked])
