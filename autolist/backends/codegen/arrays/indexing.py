"""Reads and writes at places that the data decides. Out of range, they do what XLA does."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np
from jax import lax

from autolist.backends.codegen.arrays import arithmetic
from autolist.backends.codegen.arrays.frame import Frame
from autolist.backends.codegen.arrays.mapping import Emitter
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
    kind_of,
    shifted,
    versions,
)
from autolist.backends.codegen.instructions import ADD_BLOCK, Instruction
from autolist.backends.codegen.scalar.builder import Builder, param
from autolist.backends.codegen.scalar.code import Value

_MODES = lax.GatherScatterMode
#: Each write that is put off adds a comparison to every read.
_MOST_PUT_OFF = 16


def _widened(b: Builder, start: Value, kind: str) -> Value:
    """An index as an i64. An unsigned one stays positive."""
    wide = b.resized(start, "i64", kind == "i")
    return wide if kind == "i" else b.call("llvm.umin", wide, 2**62)


def _starts(f: Frame, step: Instruction, operands: list[Elementwise], block: Shape) -> Index:
    """The last operands, clamped so that the block is inside the first."""
    b, first = f.b, len(operands) - len(block)
    return [
        b.clamp(_widened(b, operands[k].at(b, ()), kind_of(step.operand(k))), 0, room - n)
        for k, (room, n) in enumerate(zip(operands[0].shape, block), first)
    ]


def _read(f: Frame, step: Instruction, operands: list[Elementwise]) -> list[Elementwise]:
    b, aval, array = f.b, step.result, operands[0]
    starts = _starts(f, step, operands, aval.shape)
    if aval.shape == array.shape:
        return [array]
    if any(start.op != "const" for start in starts):
        array = f.addressable(array)
    axis = next((k for k, n in enumerate(aval.shape) if n != 1), 0)
    is_consecutive = aval.shape[axis + 1 :] == array.shape[axis + 1 :]
    if isinstance(array, InMemory) and is_consecutive and aval.size > SMALL:
        return [InMemory(aval.shape, array.type, array.memory, array.place(b, starts))]
    return [
        f.computed(aval, lambda at: array.at(b, shifted(b, at, starts)), [array], is_cheap=True)
    ]


def _write(f: Frame, step: Instruction, operands: list[Elementwise]) -> list[Elementwise]:
    array, shape = operands[0], operands[1].shape
    starts = _starts(f, step, operands, shape)
    if (target := _overlaid(f, array, starts, operands[1])) is not None:
        return [target]
    if shape == array.shape:
        return [operands[1]]
    if isinstance(array, InRegisters) and all(start.op == "const" for start in starts):
        items = np.array(array.items, object).reshape(array.shape)
        window = tuple(slice(int(at.number), int(at.number) + n) for at, n in zip(starts, shape))
        items[window] = np.array(f.items(operands[1]), object).reshape(shape)
        return [InRegisters(array.shape, array.type, list(items.flat))]
    target = f.in_place(operands, 0)
    is_slight = array.size > max(SMALL, 4 * operands[1].size) and not isinstance(array, Formula)
    if target is None and is_slight and len(versions(array)) <= _MOST_PUT_OFF:
        return [Patched(array.shape, array.type, array, starts, f.copied(operands[1]))]
    target = target or f.stored(array)
    f.write_block(target, starts, operands[1])
    return [target]


def _add_block(f: Frame, step: Instruction, operands: list[Elementwise]) -> list[Elementwise]:
    b, starts = f.b, _starts(f, step, operands, operands[1].shape)
    target, block = f.claim(operands, 0), operands[1]

    def add(at: Index) -> None:
        place, kind = shifted(b, at, starts), kind_of(step.result)
        total = arithmetic.combined(b, "add", kind, target.at(b, place), block.at(b, at))
        target.put(b, place, total)

    f.each(block.shape, add)
    return [target]


def _overlaid(f: Frame, array: Elementwise, starts: Index, block: Elementwise) -> InMemory | None:
    """`a[s] = where(flags, new, a[s])` in place, as a write that only happens at the flags."""
    b = f.b
    if not (isinstance(block, Merged) and isinstance(array, InMemory)):
        return None
    with b.block():  # Only to look at the code, which is then dropped.
        at = [param("i64", (0, n - 1)) if n > 1 else b.index(0) for n in block.shape]
        old, ours = block.no.at(b, at), array.at(b, shifted(b, at, starts))
    parts = [array, block.yes]
    if old.source is not ours.source or old.args != ours.args:
        return None
    if (target := f.in_place(parts, 0, spare=block.size)) is None:
        return None

    def write(at: Index) -> None:
        flag, place = block.flags.at(b, at[: len(block.flags.shape)]), shifted(b, at, starts)
        b.store(target.memory, target.place(b, place), parts[1].at(b, at), flag)

    f.each(block.shape, write)
    return target


class _Window:
    """Where a gather or a scatter finds the block for one vector of its indices."""

    def __init__(self, b: Builder, step: Instruction, indices: Elementwise, sizes: Shape) -> None:
        self.b, self.indices, self.sizes = b, indices, sizes
        self.room, self.kind = step.operand(0).shape, kind_of(step.operand(1))
        # The two kinds of dimension numbers have the same fields, under other names.
        self.offsets, dropped, self.indexed, *batching = step.params["dimension_numbers"]
        self.paired = list(zip(*batching, strict=True))
        self.spanned = [k for k in range(len(sizes)) if k not in (*dropped, *batching[0])]

    def corner(self, batch: Index) -> tuple[Index, Value]:
        """The block's clamped start, and whether it was in range as it was."""
        b = self.b
        starts, is_inside = [b.index(0)] * len(self.room), b.const("i1", 1)
        for k, axis in enumerate(self.indexed):
            start = _widened(b, self.indices.at(b, [*batch, b.index(k)]), self.kind)
            last = self.room[axis] - self.sizes[axis]
            starts[axis] = b.clamp(start, 0, last)
            is_inside = b.op("and", is_inside, b.compare("ule", start, last))
        for axis, of_indices in self.paired:
            starts[axis] = batch[of_indices]
        return starts, is_inside

    def place(self, starts: Index, offset: Index) -> Index:
        place = list(starts)
        for axis, k in zip(self.spanned, offset, strict=True):
            place[axis] = self.b.op("add", place[axis], k)
        return place


def _gather(f: Frame, step: Instruction, operands: list[Elementwise]) -> list[Elementwise]:
    b, (array, indices) = f.b, operands
    # A formula is only worth writing out if its elements are read more than once.
    array = f.addressable(f.evaluated(array) if array.size < step.result.size else array)
    indices = f.evaluated(indices) if math.prod(step.params["slice_sizes"]) > 1 else indices
    indices = f.addressable(indices) if step.result.size > SMALL else indices
    window = _Window(b, step, indices, step.params["slice_sizes"])

    def element(index: Index) -> Value:
        batch = [k for axis, k in enumerate(index) if axis not in window.offsets]
        starts, is_inside = window.corner(batch)
        value = array.at(b, window.place(starts, [index[axis] for axis in window.offsets]))
        if step.params["mode"] != _MODES.FILL_OR_DROP:
            return value
        fill = np.asarray(step.params["fill_value"]).astype(step.result.dtype).item()
        return b.select(is_inside, value, fill)

    return [f.computed(step.result, element, [array, indices])]


def _scatter(
    combine: str | None, f: Frame, step: Instruction, operands: list[Elementwise]
) -> Sequence[Elementwise]:
    b, target = f.b, f.claim(operands, 0)
    indices, updates = operands[1:]
    offsets, dropped, _, batching, _ = step.params["dimension_numbers"]
    block = tuple(updates.shape[axis] for axis in offsets)
    spans = iter(block)
    sizes = tuple(
        1 if k in (*dropped, *batching) else next(spans) for k in range(len(target.shape))
    )
    window = _Window(b, step, indices, sizes)

    def write_block(batch: Index) -> None:
        starts, is_inside = window.corner(batch)

        def write(offset: Index) -> None:
            parts = iter(batch), iter(offset)
            value = updates.at(b, [next(parts[k in offsets]) for k in range(len(updates.shape))])
            place = window.place(starts, offset)
            if combine is not None:
                value = arithmetic.combined(
                    b, combine, kind_of(step.result), target.at(b, place), value
                )
            target.put(b, place, value)

        if step.params["mode"] == _MODES.CLIP:
            f.each(block, write)
        else:
            b.when(is_inside, lambda: f.each(block, write))

    f.each(indices.shape[:-1], write_block)
    return [target]


EMITTERS: dict[str, Emitter] = {
    "dynamic_slice": _read,
    "dynamic_update_slice": _write,
    ADD_BLOCK: _add_block,
    "gather": _gather,
    "scatter": functools.partial(_scatter, None),
    **{
        f"scatter{joint}{name}": functools.partial(_scatter, name)
        for name in ("add", "sub", "mul", "min", "max")
        for joint in "-_"
    },
}
