"""A stable sort along one axis, in the order of `lax.sort`: NaN last, and -0.0 equal to 0.0."""

from __future__ import annotations

import functools

from autolist.backends.codegen.arrays.frame import Frame
from autolist.backends.codegen.arrays.mapping import Emitter
from autolist.backends.codegen.arrays.values import Elementwise, Index, InMemory, kind_of
from autolist.backends.codegen.instructions import Instruction
from autolist.backends.codegen.scalar.builder import Builder
from autolist.backends.codegen.scalar.code import BITS, Value

#: Up to this length, counting the elements before each one is quicker than merging.
_SHORT = 128


def _ordinal(b: Builder, x: Value, kind: str) -> Value:
    """A signed int that sorts as `x` does."""
    if kind == "b":
        return b.cast("zext", x, "i8")
    top = 2 ** (BITS[x.type] - 1)
    if kind != "f":
        return x if kind == "i" else b.op("xor", x, top)
    bits = b.cast("bitcast", x, f"i{BITS[x.type]}")
    ordinal = b.select(b.compare("slt", bits, 0), b.op("xor", bits, top - 1), bits)
    return b.select(b.compare("uno", x, x), top - 1, b.select(b.compare("oeq", x, 0), 0, ordinal))


def _is_before(b: Builder, keys: list[InMemory], i: Value, j: Value) -> Value:
    """Whether element `i` comes before element `j`. Equal ones keep their order."""
    before = b.compare("slt", i, j)
    for key in reversed(keys):
        x, y = key.at(b, [i]), key.at(b, [j])
        before = b.select(b.compare("eq", x, y), before, b.compare("slt", x, y))
    return before


def _by_counting(f: Frame, keys: list[InMemory], length: int) -> InMemory:
    b, order = f.b, f.allocate((length,), "i64")

    def place(i: Value, _: list[Value]) -> list[Value]:
        def count(j: Value, state: list[Value]) -> list[Value]:
            return [b.op("add", state[0], b.cast("zext", _is_before(b, keys, j, i), "i32"))]

        order.put(b, [b.cast("zext", b.repeat(length, [b.const("i32", 0)], count)[0], "i64")], i)
        return []

    b.repeat(length, [], place)
    return order


def _by_merging(f: Frame, keys: list[InMemory], length: int) -> InMemory:
    """Runs of 1, 2, 4, ... are merged from one row of `orders` into the other."""
    b, orders, rounds = f.b, f.allocate((2, length), "i64"), (length - 1).bit_length()
    f.each((length,), lambda at: orders.put(b, [b.index(0), *at], at[0]))

    def merge_all(done: Value, _: list[Value]) -> list[Value]:
        width, row = b.op("shl", b.index(1), done), b.op("and", done, 1)

        def take(k: Value, state: list[Value]) -> list[Value]:
            start = b.op("and", k, b.op("mul", width, -2))
            middle = b.call("llvm.smin", b.op("add", start, width), length)
            end = b.call("llvm.smin", b.op("add", middle, width), length)
            is_new = b.compare("eq", k, start)
            left, right = b.select(is_new, start, state[0]), b.select(is_new, middle, state[1])
            i, j = orders.at(b, [row, left]), orders.at(b, [row, b.clamp(right, 0, length - 1)])
            wins = b.op("or", b.compare("sge", right, end), _is_before(b, keys, i, j))
            wins = b.op("and", b.compare("slt", left, middle), wins)
            orders.put(b, [b.op("xor", row, 1), k], b.select(wins, i, j))
            moved = b.cast("zext", wins, "i64")
            return [b.op("add", left, moved), b.op("add", right, b.op("xor", moved, 1))]

        b.repeat(length, [b.index(0)] * 2, take)
        return []

    b.repeat(rounds, [], merge_all)
    return InMemory((length,), "i64", orders.memory, b.index(rounds % 2 * length))


def _sort(f: Frame, step: Instruction, operands: list[Elementwise]) -> list[InMemory]:
    b, axis, shape = f.b, step.params["dimension"], operands[0].shape
    length, arrays = shape[axis], [f.addressable(f.evaluated(x)) for x in operands]
    targets = [f.allocate(shape, x.type) for x in arrays]

    def line(at: Index) -> None:
        def along(k: Value) -> Index:
            return [*at[:axis], k, *at[axis:]]

        def fill(key: InMemory, k: int, index: Index) -> None:
            key.put(
                b, index, _ordinal(b, arrays[k].at(b, along(index[0])), kind_of(step.operand(k)))
            )

        count = step.params["num_keys"]
        keys = [f.allocate((length,), f"i{max(BITS[x.type], 8)}") for x in arrays[:count]]
        for k, key in enumerate(keys):
            f.each((length,), functools.partial(fill, key, k))
        order = (_by_counting if length <= _SHORT else _by_merging)(f, keys, length)

        def move(index: Index) -> None:
            source = along(b.clamp(order.at(b, index), 0, length - 1))
            for target, array in zip(targets, arrays, strict=True):
                target.put(b, along(index[0]), array.at(b, source))

        f.each((length,), move)

    f.each(shape[:axis] + shape[axis + 1 :], line)
    return targets


EMITTERS: dict[str, Emitter] = {"sort": _sort}
