"""Answering a read of a large array from the write before it.

A branch's writes are redone outside it, in place. One that the branch also reads from would have to
be done inside as well, on a copy of the whole array.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
from jax import lax
from jax.extend.core import JaxprEqn, Var

from autolist.ir.program import Program, bind, spliced, variables
from autolist.runtime.core import avals


def reads_forwarded(program: Program) -> Program:
    """The same program, without the writes that only reads need."""
    writes = _avoidable_writes(program)
    if not writes:
        return program
    eqns = []
    for eqn in program.eqns:
        chain: list[Any] = []
        data = _read_from(eqn)
        while data in writes:
            chain.insert(0, writes[data])
            data = chain[0].invars[0]
        if chain and data is not None:
            inputs = [data, *eqn.invars[1:], *(x for write in chain for x in write.invars[1:])]
            eqns += spliced(functools.partial(_forwarded, eqn), inputs, eqn.outvars)
        else:
            eqns.append(eqn)
    return dataclasses.replace(program, eqns=eqns).pruned()


def _read_from(eqn: JaxprEqn) -> Var | None:
    is_read = eqn.primitive.name == "dynamic_slice"
    return next(iter(variables(eqn.invars[:1])), None) if is_read else None


def _avoidable_writes(program: Program) -> dict[Any, Any]:
    """By their results, the writes that lead to nothing but reads that can be answered."""
    needed = set(variables(program.outputs))
    shapes: dict[Any, set[tuple[int, ...]]] = {}
    writes = {}
    for eqn in reversed(program.eqns):
        if (data := _read_from(eqn)) is not None:
            shapes.setdefault(data, set()).add(avals.of(eqn.outvars[0]).shape)
        elif (
            eqn.primitive.name == "dynamic_update_slice"
            and (result := eqn.outvars[0]) not in needed
            and variables(eqn.invars[:1])
            and all(_is_within_or_apart(shape, eqn) for shape in shapes.get(result, ()))
        ):
            writes[result] = eqn
            shapes.setdefault(eqn.invars[0], set()).update(shapes.get(result, ()))
            needed.update(variables(eqn.invars[1:]))
        else:
            needed.update(variables(eqn.invars))
    return writes


def _is_within_or_apart(shape: tuple[int, ...], write: JaxprEqn) -> bool:
    """Whether a read of this shape never covers just a part of what was written."""
    data, block = write.invars[:2]
    sizes = zip(shape, avals.of(block).shape, avals.of(data).shape, strict=True)
    return (
        avals.is_small_part(block, data)
        and not jax.dtypes.issubdtype(avals.of(data).dtype, jax.dtypes.extended)
        and all(avals.is_local(avals.of(atom)) for atom in write.invars)
        and all(written == whole or read == written == 1 for read, written, whole in sizes)
    )


def _forwarded(read: JaxprEqn, data: jax.Array, *rest: jax.Array) -> list[Any]:
    """`rest` has the read's starts, then the block and the starts of each write."""
    starts, aval = rest[: data.ndim], avals.of(read.outvars[0])
    (value,) = bind(read, [data, *starts])
    for first in range(data.ndim, len(rest), data.ndim + 1):
        block, *places = rest[first : first + data.ndim + 1]
        # Along an axis where the block has one element, any start clamps to it.
        (written,) = bind(read, [block, *starts])
        value = lax.select(_meet(starts, places, block.shape, data.shape), written, value)
    return [avals.typed(value, aval)]


def _meet(
    starts: Sequence[Any], places: Sequence[Any], block: Sequence[int], whole: Sequence[int]
) -> jax.Array:
    same = [
        start.clip(0, size - 1) == place.clip(0, size - 1)
        for start, place, written, size in zip(starts, places, block, whole, strict=True)
        if written != size
    ]
    return functools.reduce(lax.bitwise_and, same)
