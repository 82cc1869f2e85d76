"""Running a loop as `lax.scan`, as `lax.while_loop`, or unrolled."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from autolist.backends.lax import masking
from autolist.ir import batch_flags, motion
from autolist.ir.loop import Inputs, Loop, Operands, Results, Stride
from autolist.ir.program import Program, variables
from autolist.runtime.core import avals, buffer, updates
from autolist.runtime.core.avals import blank, plus, retyped, typed


class Stretch(NamedTuple):
    """Consecutive iterations of a loop of fixed length, with their rows laid out in order."""

    consts: Sequence[Any]
    first: Array
    length: int
    rows: Sequence[Any]
    carry: Sequence[Any]


#: Runs a stretch, and gives the carry after it and its stacked outputs.
Runner = Callable[[Loop, Stretch], tuple[list[Any], list[Any]]]
#: What a `while_loop` carries: the index, the flag to go on, the carry and the stacked outputs.
WhileState = tuple[Array, Array, list[Array], list[Array]]
WhileLoop = Callable[
    [Callable[[WhileState], Array], Callable[[WhileState], WhileState], WhileState], WhileState
]
#: The state of a `scan`.
S = TypeVar("S")


def scanned_rows(loop: Loop, arrays: Sequence[Any], length: int) -> list[Any]:
    """For each array, the rows that `length` iterations read, in order."""
    result = []
    for array, (first, step) in zip(arrays, loop.strides, strict=True):
        last = first + step * (length - 1)
        if (first, step, length) != (0, 1, len(array)):
            array = lax.slice_in_dim(array, min(first, last), max(first, last) + 1, abs(step))
        result.append(array if step > 0 else lax.rev(array, (0,)))
    return result


def _row_at(array: jax.Array, stride: Stride, index: jax.Array) -> jax.Array:
    return buffer.read(array, index if stride == (0, 1) else stride.start + stride.step * index)


def as_fixed(runner: Runner, loop: Loop, operands: Operands) -> Results:
    assert loop.length is not None
    rows = scanned_rows(loop, operands.arrays, loop.length)
    carry = retyped(operands.carry, loop.inputs.carry)
    stretch = Stretch(operands.consts, blank(loop.inputs.counter.aval), loop.length, rows, carry)
    carry, stacked = runner(loop, stretch)
    return Results(carry, with_heads(operands.heads, stacked))


def with_heads(heads: Sequence[Any], stacked: Sequence[Any]) -> list[Any]:
    pairs = zip(heads, stacked, strict=True)
    return [rows if head is None else lax.concatenate([head, rows], 0) for head, rows in pairs]


def scan(loop: Loop, stretch: Stretch, unroll: int = 1) -> tuple[list[Any], list[Any]]:
    is_counted = loop.inputs.counter in loop.body.used()

    def step(state: tuple[Any, list[Array]], rows: list[Array]) -> tuple[Any, list[Array]]:
        index, carry = state
        outputs = loop.step(Inputs(stretch.consts, index, np.True_, rows, carry))
        carry = retyped(outputs.carry, loop.inputs.carry)
        index = plus(index, 1) if is_counted else None
        return (index, carry), retyped(outputs.emitted, loop.outputs.emitted)

    start = stretch.first if is_counted else None, list(stretch.carry)
    (_, carry), stacked = lax.scan(step, start, list(stretch.rows), stretch.length, unroll=unroll)
    return carry, stacked


def unrolled(loop: Loop, stretch: Stretch) -> tuple[list[Any], list[Any]]:
    # XLA can fail to compile a long chain of elementwise steps that starts from a constant.
    carry = [lax.optimization_barrier(x) if np.ndim(x) else x for x in stretch.carry]
    emitted = []
    for k in range(stretch.length):
        rows = [lax.index_in_dim(array, k, keepdims=False) for array in stretch.rows]
        outputs = loop.step(Inputs(stretch.consts, plus(stretch.first, k), np.True_, rows, carry))
        carry = retyped(outputs.carry, loop.inputs.carry)
        emitted.append(retyped(outputs.emitted, loop.outputs.emitted))
    return carry, [buffer.stack(list(column)) for column in zip(*emitted, strict=True)]


def block_size(length: int, most: int) -> int:
    """An even split leaves no remainder, which would need code and copies of its own."""
    return next((size for size in range(most, most // 3, -1) if length % size == 0), most)


def in_blocks(
    run: Callable[[S, list[Array], int], tuple[S, list[Array]]],
    state: S,
    rows: list[Array],
    length: int,
    most: int,
) -> tuple[S, list[Array]]:
    """`run(state, rows, length)`, done as a scan over blocks of at most `most` iterations."""
    size = block_size(length, most)
    blocks, whole = length // size, length - length % size
    heads = jax.tree.map(
        lambda x: lax.reshape(buffer.resize(x, whole), (blocks, size, *x.shape[1:])), rows
    )
    state, stacked = lax.scan(lambda state, rows: run(state, rows, size), state, heads, blocks)
    stacked = jax.tree.map(lambda x: lax.reshape(x, (whole, *x.shape[2:])), stacked)
    if whole == length:
        return state, stacked
    state, rest = run(
        state, jax.tree.map(lambda x: lax.slice_in_dim(x, whole, length), rows), length - whole
    )
    return state, jax.tree.map(lambda *parts: lax.concatenate(parts, 0), stacked, rest)


def runs_next(loop: Loop, trips: jax.Array | None, index: jax.Array, go: ArrayLike) -> Any:
    """Whether iteration `index` runs."""
    with buffer.precision(index.dtype):
        if trips is not None:
            go = lax.bitwise_and(go, lax.lt(index, trips))
        if loop.length is not None and not loop.ends_itself:
            go = lax.bitwise_and(go, lax.lt(index, index.dtype.type(loop.length)))
    return go


def first_state(loop: Loop, operands: Operands) -> tuple[Any, Any, list[Any]]:
    """The index, the flag to go on, and the carry."""
    go = jnp.asarray(True) if operands.go is None else operands.go
    go = go if loop.outputs.go is None else typed(go, loop.outputs.go.aval)
    return blank(loop.inputs.counter.aval), go, retyped(operands.carry, loop.inputs.carry)


def _test_on_carry(loop: Loop) -> Program | None:
    """The flag to go on, if a few scalar operations give it from the new carry.

    In the loop's condition those fuse into one step, which they do not in a body with arrays.
    """
    carry = variables(loop.outputs.carry)
    if (
        loop.outputs.go is None
        or all(avals.size(var) <= 16 for var in loop.inputs.carry)
        or len(carry) < len(loop.outputs.carry)
    ):
        return None
    eqns = Program(
        [], [eqn for eqn in loop.eqns if set(carry).isdisjoint(eqn.outvars)], []
    ).feeding([loop.outputs.go])
    test = Program([*loop.inputs.consts, *carry], eqns, [loop.outputs.go])
    known = {*test.inputs, *(var for eqn in eqns for var in eqn.outvars)}
    is_slight = len(eqns) <= 4 and all(
        motion.is_repeatable(eqn) and avals.size(atom) == 1 for eqn in eqns for atom in eqn.invars
    )
    return test if is_slight and test.used() <= known else None


def _is_worth_masking(loop: Loop) -> bool:
    """Whether `vmap` may come, and would then copy much in each iteration."""
    sizes = [avals.size(atom) * (loop.length or 0) for atom in loop.outputs.emitted]
    writes = [eqn.invars[0] for eqn in loop.eqns if eqn.primitive.name == "dynamic_update_slice"]
    return (
        loop.derivative is not None
        and not loop.is_fixed
        and not motion.uses_refs(loop.eqns)
        and max([*sizes, *map(avals.size, writes)], default=0) >= avals.LARGE
        and all(avals.is_local(atom.aval) for atom in (*loop.inputs.flat(), *loop.outputs.flat()))
    )


def as_while(loop: Loop, operands: Operands, while_loop: WhileLoop = lax.while_loop) -> Results:
    offsets = [0 if head is None else len(head) for head in operands.heads]

    test = _test_on_carry(loop)

    def going(state: WhileState) -> ArrayLike:
        index, go, carry, _ = state
        if test is None:
            return True if loop.is_fixed else go
        return go & (~index.astype(bool) | test(*operands.consts, *carry)[0])

    def running(state: WhileState) -> jax.Array:
        return runs_next(loop, operands.trips, state[0], going(state))

    masks = _is_worth_masking(loop)

    def step(state: WhileState) -> WhileState:
        index, go, carry, stacked = state
        at, active = buffer.cast(index, np.int32), running(state)
        rows = [_row_at(*pair, at) for pair in zip(operands.arrays, loop.strides, strict=True)]
        args = Inputs(operands.consts, index, active, rows, carry).flat()
        mask = batch_flags.only_if_batched.bind(active) if masks else None
        if mask is None:
            outputs = loop.split(loop.body(*args))
        else:
            outputs = loop.split(masking.masked(loop, args, mask, masking.core_of(loop)(*args)))
        emitted = retyped(outputs.emitted, loop.outputs.emitted)
        stacked = [
            updates.applied(updates.of_row(data, at + offset if offset else at, row, mask))
            for data, offset, row in zip(stacked, offsets, emitted, strict=True)
        ]
        place = (
            plus(index, 1),
            go if outputs.go is None or test else typed(outputs.go, jax.typeof(go)),
        )
        if mask is not None:
            place = avals.select(mask, place[0], index), avals.select(mask, place[1], go)
        return *place, retyped(outputs.carry, loop.inputs.carry), stacked

    def any_running(state: WhileState) -> jax.Array:
        return batch_flags.in_any_example.bind(running(state)) if masks else running(state)

    stacked = []
    for atom, head, offset in zip(loop.outputs.emitted, operands.heads, offsets, strict=True):
        data = blank(atom.aval, offset + (loop.length or 0))
        stacked.append(data if head is None else buffer.write_rows(data, np.int32(0), head))
    state = (*first_state(loop, operands), stacked)
    if operands.paused is not None:
        state = operands.paused[0], *state[1:3], list(operands.paused[1])
    if loop.length != 0:
        state = while_loop(any_running, step, state)
    trips, _, carry, stacked = state
    ending = () if loop.is_fixed else (trips, going(state))
    return Results(carry, stacked, *ending)
