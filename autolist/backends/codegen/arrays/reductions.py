"""Sums and their like, running sums, and products of matrices."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence

from autolist.backends.codegen.arrays import arithmetic
from autolist.backends.codegen.arrays.frame import Frame
from autolist.backends.codegen.arrays.mapping import Emitter
from autolist.backends.codegen.arrays.values import (
    SMALL,
    Elementwise,
    Formula,
    Index,
    Shape,
    kind_of,
    type_of,
)
from autolist.backends.codegen.instructions import Instruction
from autolist.backends.codegen.scalar import intervals
from autolist.backends.codegen.scalar.builder import Builder
from autolist.backends.codegen.scalar.code import Value

_COMBINERS = {"sum": "add", "prod": "mul", **{k: k for k in ("max", "min", "and", "or", "xor")}}
#: A row of at least this many numbers fills a vector.
_LANES = 8


def _identity(b: Builder, name: str, kind: str, type: str) -> Value:
    lo, hi = (0, -1) if kind == "u" else intervals.WHOLE[type]
    return b.const(type, {"mul": 1, "and": -1, "max": lo, "min": hi}.get(name, 0))


def _merged(kept: Index, reduced: Index, axes: Sequence[int]) -> Index:
    """The index into an operand, from its parts along `axes` and along the rest."""
    rest, given = iter(kept), dict(zip(axes, reduced, strict=True))
    return [given[k] if k in given else next(rest) for k in range(len(kept) + len(reduced))]


def _now(f: Frame, step: Instruction, element: Callable[[Index], Value]) -> Elementwise:
    """The result, computed at once because each of its elements is a loop."""
    shape, type = step.result.shape, type_of(step.result)
    formula = Formula(shape, type, element, frozenset(), frozenset(), False, 0)
    return f.copied(formula)


def _accumulated(
    f: Frame,
    step: Instruction,
    name: str,
    reduced: Shape,
    term: Callable[[Index, Index], Value],
    by_rows: bool,
) -> Elementwise:
    """For each index of the result, `term` combined over each index of `reduced`.

    `by_rows` puts the result's last axis innermost, for operands that are consecutive along it.
    """
    b, aval = f.b, step.result
    kind, type = kind_of(aval), type_of(aval)
    start = _identity(b, name, kind, type)
    if by_rows and aval.shape[-1] >= _LANES and aval.size * math.prod(reduced) > SMALL**2:
        target = f.allocate(aval.shape, type)
        f.each(aval.shape, lambda index: target.put(b, index, start))
        outer = len(aval.shape) - 1

        def update(index: Index) -> None:
            at, along = [*index[:outer], index[-1]], index[outer:-1]
            target.put(b, at, arithmetic.combined(b, name, kind, target.at(b, at), term(at, along)))

        f.each((*aval.shape[:-1], *reduced, aval.shape[-1]), update)
        return target

    def element(at: Index) -> Value:
        def add(along: Index, state: list[Value]) -> list[Value]:
            value = term(at, along)
            if state[0] is start and (name != "add" or step.name == "dot_general"):
                return [value]
            if kind == "f" and name in ("add", "mul") and math.prod(reduced) > SMALL:
                return [b.op(f"f{name}", state[0], value, "reassoc")]
            return [arithmetic.combined(b, name, kind, state[0], value)]

        return f.fold(reduced, [start], add)[0]

    return _now(f, step, element)


def _reduce(
    name: str, f: Frame, step: Instruction, operands: list[Elementwise]
) -> list[Elementwise]:
    array, axes = operands[0], sorted(step.params["axes"])
    if not axes:
        return [array]

    def term(at: Index, along: Index) -> Value:
        return array.at(f.b, _merged(at, along, axes))

    reduced, by_rows = tuple(array.shape[k] for k in axes), axes[-1] != len(array.shape) - 1
    return [_accumulated(f, step, name, reduced, term, by_rows)]


def _product(f: Frame, step: Instruction, operands: list[Elementwise]) -> list[Elementwise]:
    b, aval = f.b, step.result
    contracted, batched = step.params["dimension_numbers"]
    reduced = tuple(operands[0].shape[k] for k in contracted[0])
    # Beside a vector, each element of a matrix is only read once.
    terms = aval.size * math.prod(reduced)
    arrays = [f.evaluated(x) if x.size < terms else x for x in operands]
    if aval.size > SMALL or math.prod(reduced) > SMALL:
        arrays = list(map(f.addressable, arrays))
    # For each operand, the axes that the result keeps, and their places among the result's.
    kept, count = [], len(batched[0])
    for array, inner, shared in zip(arrays, contracted, batched, strict=True):
        free = [k for k in range(len(array.shape)) if k not in (*inner, *shared)]
        kept.append(
            {**{k: i for i, k in enumerate(shared)}, **{k: count + i for i, k in enumerate(free)}}
        )
        count += len(free)

    def factor(side: int, at: Index, along: Index) -> Value:
        index = dict(zip(contracted[side], along)) | {k: at[i] for k, i in kept[side].items()}
        value = arrays[side].at(b, [index[k] for k in range(len(index))])
        return arithmetic.converted(
            b, value, kind_of(step.operand(side)), kind_of(aval), type_of(aval)
        )

    def term(at: Index, along: Index) -> Value:
        return arithmetic.combined(
            b, "mul", kind_of(aval), factor(0, at, along), factor(1, at, along)
        )

    by_rows = any(places.get(len(x.shape) - 1) == count - 1 for x, places in zip(arrays, kept))
    return [_accumulated(f, step, "add", reduced, term, by_rows)]


def _position_of_extreme(
    f: Frame, step: Instruction, operands: list[Elementwise]
) -> list[Elementwise]:
    """The first NaN, or else the first of the best."""
    b, array, axes, kind = f.b, operands[0], step.params["axes"], kind_of(step.operand(0))
    relation, type = "gt" if step.name == "argmax" else "lt", type_of(step.result)
    start = _identity(b, step.name[3:], kind, array.type)

    def element(at: Index) -> Value:
        def better(along: Index, state: list[Value]) -> list[Value]:
            value, (best, place) = array.at(b, _merged(at, along, axes)), state
            if kind == "f":
                is_first_nan = b.op(
                    "and", b.compare("uno", value, value), b.compare("ord", best, best)
                )
                wins = b.op("or", b.compare(f"o{relation}", value, best), is_first_nan)
            else:
                wins = arithmetic.compared(b, relation, kind, value, best)
            return [b.select(wins, value, best), b.select(wins, along[0], place)]

        return b.resized(
            f.fold((array.shape[axes[0]],), [start, b.index(0)], better)[1], type, True
        )

    return [_now(f, step, element)]


def _running(
    name: str, f: Frame, step: Instruction, operands: list[Elementwise]
) -> list[Elementwise]:
    b, array, axis, kind = f.b, operands[0], step.params["axis"], kind_of(step.result)
    target, length = f.allocate(array.shape, array.type), array.shape[axis]

    def line(at: Index) -> None:
        def add(along: Index, state: list[Value]) -> list[Value]:
            k = b.op("sub", b.index(length - 1), along[0]) if step.params["reverse"] else along[0]
            index = _merged(at, [k], [axis])
            target.put(
                b, index, total := arithmetic.combined(b, name, kind, state[0], array.at(b, index))
            )
            return [total]

        f.fold((length,), [_identity(b, name, kind, array.type)], add)

    f.each(array.shape[:axis] + array.shape[axis + 1 :], line)
    return [target]


EMITTERS: dict[str, Emitter] = {
    **{f"reduce_{what}": functools.partial(_reduce, name) for what, name in _COMBINERS.items()},
    **{
        f"cum{what}": functools.partial(_running, _COMBINERS[what])
        for what in ("sum", "prod", "max", "min")
    },
    **dict.fromkeys(["argmax", "argmin"], _position_of_extreme),
    "dot_general": _product,
}
