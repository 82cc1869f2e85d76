"""Operations in which each element of the result is computed by itself."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np
from jax.extend.core import Var

from autolist.backends.codegen.arrays import arithmetic, complex_numbers, special
from autolist.backends.codegen.arrays.frame import CHEAP_DEPTH, Frame
from autolist.backends.codegen.arrays.values import (
    SMALL,
    Elementwise,
    Formula,
    Index,
    InMemory,
    InRegisters,
    Patched,
    is_positional,
    kind_of,
    shifted,
    type_of,
    versions,
)
from autolist.backends.codegen.instructions import Instruction
from autolist.backends.codegen.scalar.code import Value

#: Writes an instruction's code, and gives its results. It may change the list of operands.
Emitter = Callable[[Frame, Instruction, list[Elementwise]], Sequence[Elementwise]]
#: What positions and the flags for a range of them are computed by.
_COUNTING = frozenset("add sub lt le gt ge eq ne and or not convert_element_type".split())


def _prepared(f: Frame, step: Instruction, array: Elementwise) -> Elementwise:
    """An operand, fit to be read once for each element of the result."""
    size = step.result.size
    if size <= SMALL:
        return array
    return f.addressable(f.evaluated(array) if array.size < size else array)


def _pointwise(f: Frame, step: Instruction, operands: list[Elementwise]) -> list[Elementwise]:
    b, operation = f.b, arithmetic.operation_of(step)
    if not step.result.shape:
        value = operation(b, step, *(x.at(b, ()) for x in operands))
        return [InRegisters((), value.type, [value])]
    if step.name == "select_n" and (chosen := _chosen(f, operands)) is not None:
        return [chosen]
    distinct = {x: _prepared(f, step, x) for x in dict.fromkeys(operands)}
    if step.name == "select_n" and step.result.size > SMALL and len(operands) == 3:
        flags, no, yes = (distinct[x] for x in operands)
        if flags.type == "i1" and is_positional(flags):
            return [f.merged(flags, yes, no)]
    if step.name == "and" and step.result.size > SMALL and kind_of(step.result) == "b":
        # `mask & (position < n)` stays a formula, so that the loops that read it can stop at `n`.
        data, flags = sorted((distinct[x] for x in operands), key=is_positional)
        if is_positional(flags) and not is_positional(data) and flags.shape == data.shape:
            clear = f.computed(step.result, lambda _: b.const("i1", 0), [], is_cheap=True)
            return [f.merged(flags, data, clear)]

    def element(index: Index) -> Value:
        values = {
            x: array.at(b, [b.index(0) if n == 1 else k for k, n in zip(index, x.shape)])
            for x, array in distinct.items()
        }
        return operation(b, step, *(values[x] for x in operands))

    is_cheap = step.name in _COUNTING and all(
        is_positional(x) and not (isinstance(x, Formula) and x.depth >= CHEAP_DEPTH)
        for x in operands
    )
    return [f.computed(step.result, element, list(distinct.values()), is_cheap, is_aligned=True)]


def _chosen(f: Frame, operands: list[Elementwise]) -> Elementwise | None:
    """The case that a select gives, if that is known. It can then still be written in place."""
    which, *cases = operands
    if all(case is cases[0] for case in cases):
        return cases[0]
    if not which.shape and which.type == "i1" and (flag := which.at(f.b, ())).op == "const":
        return cases[-1] if flag.number else cases[0]
    if not which.shape and which.type == "i1" and versions(cases[0])[0] is versions(cases[-1])[0]:
        return _with_writes_of_one(f, which.at(f.b, ()), cases[-1], cases[0])
    return None


def _with_writes_of_one(f: Frame, flag: Value, yes: Elementwise, no: Elementwise) -> Elementwise:
    """`yes if flag else no`, where the two differ only by writes that are put off."""
    b = f.b
    shared = [x for x, y in zip(versions(yes), versions(no)) if x is y]

    def block_if(taken: Value, write: Patched, base: Elementwise) -> Elementwise:
        def element(at: Index) -> Value:
            return b.select(taken, write.block.at(b, at), base.at(b, shifted(b, at, write.starts)))

        reads = base.reads
        return f.copied(Formula(write.block.shape, base.type, element, reads, reads, False, 1))

    array = shared[-1]
    for taken, side in (flag, yes), (b.op("xor", flag, 1), no):
        for write in versions(side)[len(shared) :]:
            assert isinstance(write, Patched)
            block = block_if(taken, write, array)
            array = Patched(array.shape, array.type, array, write.starts, block)
    return array


def _view(
    f: Frame, step: Instruction, array: Elementwise, source: Callable[[Index], Index]
) -> list[Elementwise]:
    array = _prepared(f, step, array)
    return [f.computed(step.result, lambda at: array.at(f.b, source(at)), [array], is_cheap=True)]


def _broadcast(f: Frame, step: Instruction, operands: list[Elementwise]) -> list[Elementwise]:
    array, axes = operands[0], step.params["broadcast_dimensions"]
    if array.size == step.result.size and list(axes) == sorted(axes):
        return _reshaped(f, step, array)

    def source(index: Index) -> Index:
        return [f.b.index(0) if n == 1 else index[axis] for axis, n in zip(axes, array.shape)]

    return _view(f, step, array, source)


def _reshaped(f: Frame, step: Instruction, array: Elementwise) -> list[Elementwise]:
    shape = step.result.shape
    if array.size <= SMALL and not (isinstance(array, InMemory) and array.size > 1):
        return [InRegisters(shape, array.type, f.items(array))]
    if not isinstance(array, InMemory):
        if [n for n in shape if n != 1] == [n for n in array.shape if n != 1]:

            def source(index: Index) -> Index:
                moving = (k for k, n in zip(index, shape) if n != 1)
                return [f.b.index(0) if n == 1 else next(moving) for n in array.shape]

            return _view(f, step, array, source)
        array = f.stored(array)
    return [InMemory(shape, array.type, array.memory, array.start)]


def _transpose(f: Frame, step: Instruction, operands: list[Elementwise]) -> list[Elementwise]:
    order = list(step.params["permutation"])
    return _view(f, step, operands[0], lambda at: [at[order.index(k)] for k in range(len(order))])


def _reverse(f: Frame, step: Instruction, operands: list[Elementwise]) -> list[Elementwise]:
    b, shape, axes = f.b, step.result.shape, step.params["dimensions"]

    def source(index: Index) -> Index:
        return [
            b.op("sub", b.index(shape[axis] - 1), k) if axis in axes else k
            for axis, k in enumerate(index)
        ]

    return _view(f, step, operands[0], source)


def _slice(f: Frame, step: Instruction, operands: list[Elementwise]) -> list[Elementwise]:
    b, starts = f.b, step.params["start_indices"]
    strides = step.params["strides"] or [1] * len(starts)

    def source(index: Index) -> Index:
        return [b.op("add", b.op("mul", k, s), at) for k, s, at in zip(index, strides, starts)]

    return _view(f, step, operands[0], source)


def _iota(f: Frame, step: Instruction, operands: list[Elementwise]) -> list[Elementwise]:
    aval, axis = step.result, step.params["dimension"]

    def element(index: Index) -> Value:
        return arithmetic.converted(f.b, index[axis], "i", kind_of(aval), type_of(aval))

    return [f.computed(aval, element, [], is_cheap=True)]


def _concatenate(f: Frame, step: Instruction, operands: list[Elementwise]) -> list[Elementwise]:
    b, axis, aval = f.b, step.params["dimension"], step.result
    starts = [0, *itertools.accumulate(x.shape[axis] for x in operands)]

    def moved(index: Index, by: int) -> Index:
        return [*index[:axis], b.op("add", index[axis], by), *index[axis + 1 :]]

    if aval.size <= SMALL:

        def element(index: Index) -> Value:
            k = sum(end <= index[axis].number for end in starts[1:])
            return operands[k].at(b, moved(index, -starts[k]))

        return [f.computed(aval, element, operands)]
    target = f.allocate(aval.shape, type_of(aval))

    def copy(array: Elementwise, start: int) -> None:
        f.each(array.shape, lambda at: target.put(b, moved(at, start), array.at(b, at)))

    for array, start in zip(operands, starts):
        copy(array, start)
    return [target]


def _pad(f: Frame, step: Instruction, operands: list[Elementwise]) -> list[Elementwise]:
    b, aval, (array, filler) = f.b, step.result, operands
    target, fill = f.allocate(aval.shape, type_of(aval)), filler.at(b, ())
    f.each(aval.shape, lambda index: target.put(b, index, fill))
    # Negative padding cuts elements off. These are the ones that are left, and where they go.
    kept, places = [], []
    for n, room, (low, _, gap) in zip(array.shape, aval.shape, step.params["padding_config"]):
        first = max(math.ceil(-low / (gap + 1)), 0)
        kept.append(range(first, min(n, math.ceil((room - low) / (gap + 1)))))
        places.append((low + first * (gap + 1), gap + 1))
    if math.prod(map(len, kept)) > SMALL:
        array = f.addressable(array)

    def copy(index: Index) -> None:
        value = array.at(b, [b.op("add", k, part.start) for k, part in zip(index, kept)])
        at = [b.op("add", b.op("mul", k, step), low) for k, (low, step) in zip(index, places)]
        target.put(b, at, value)

    f.each(tuple(map(len, kept)), copy)
    return [target]


def _wrap_key(f: Frame, step: Instruction, operands: list[Elementwise]) -> list[Elementwise]:
    b, words = f.b, _prepared(f, step, f.evaluated(operands[0]))

    def element(index: Index) -> Value:
        return special.packed(b, *(words.at(b, [*index, b.index(k)]) for k in (0, 1)))

    return [f.computed(step.result, element, [words])]


def _unwrap_key(f: Frame, step: Instruction, operands: list[Elementwise]) -> list[Elementwise]:
    b, keys = f.b, _prepared(f, step, operands[0])
    return [
        f.computed(step.result, lambda at: special.word(b, keys.at(b, at[:-1]), at[-1]), [keys])
    ]


def _threefry(f: Frame, step: Instruction, operands: list[Elementwise]) -> list[Elementwise]:
    """Both words come from one computation, so they are made as a pair and then taken apart."""
    b, aval = f.b, step.result
    paired = aval.update(dtype=np.dtype(np.uint64))
    pairs = Instruction("threefry", {}, step.inputs, [Var(paired)])
    both = f.evaluated(_pointwise(f, pairs, operands)[0])

    def half(k: int) -> Elementwise:
        return f.computed(aval, lambda at: special.word(b, both.at(b, at), b.index(k)), [both])

    return [half(0), half(1)]


EMITTERS: dict[str, Emitter] = {
    **dict.fromkeys([*arithmetic.OPERATIONS, *complex_numbers.OPERATIONS], _pointwise),
    **dict.fromkeys(["reshape", "squeeze"], lambda f, step, xs: _reshaped(f, step, xs[0])),
    "broadcast_in_dim": _broadcast,
    "transpose": _transpose,
    "rev": _reverse,
    "slice": _slice,
    "iota": _iota,
    "concatenate": _concatenate,
    "pad": _pad,
    "random_wrap": _wrap_key,
    "random_unwrap": _unwrap_key,
    "threefry2x32": _threefry,
}
