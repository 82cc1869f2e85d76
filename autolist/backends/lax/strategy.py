"""Choosing how a loop runs: as `scan`, as `while_loop`, unrolled or vectorised."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.extend import core

from autolist.backends.lax import (
    emit,
    gradients,
    ordering,
    pacing,
    records,
    recurrences,
    threading,
    unrolling,
    vectorise,
)
from autolist.backends.lax.emit import Runner, Stretch
from autolist.backends.target import Target
from autolist.ir import history, motion
from autolist.ir.loop import Loop, Operands, Results
from autolist.runtime.core import avals, buffer

_SMALLEST_CHUNK = 16
#: Smaller results than this are cheaper to copy than to write in place through a `while_loop`.
_WORTH_NOT_COPYING = 2**16


def run(target: Target | None, loop: Loop, operands: Operands) -> Results:
    """Run a loop that has no node in its body. With no target it stays as it was written."""
    target = target if loop.optimize else None
    if loop.derivative is not None:
        loop = dataclasses.replace(loop, eqns=ordering.with_draws_pinned(loop))
    runner = None
    if loop.is_fixed:
        runner = emit.scan if target is None else _optimised(loop, target)
    if not loop.keeps_last:
        return _run(loop, operands, runner, target)
    if runner not in (None, emit.scan):
        results = _run(loop, operands, runner, target)
        last = [lax.index_in_dim(rows, -1, keepdims=False) for rows in results.stacked]
        return results._replace(last=last)
    # Carrying the last rows lets a stack that nothing else reads be dropped.
    carried, emitted = len(operands.carry), loop.outputs.emitted
    inputs = loop.inputs._replace(
        carry=[*loop.inputs.carry, *(core.Var(atom.aval) for atom in emitted)]
    )
    loop = dataclasses.replace(
        loop, inputs=inputs, outputs=loop.outputs._replace(carry=[*loop.outputs.carry, *emitted])
    )
    operands = operands._replace(
        carry=[*operands.carry, *(avals.blank(atom.aval) for atom in emitted)]
    )
    results = _run(loop, operands, runner, target)
    return results._replace(carry=results.carry[:carried], last=results.carry[carried:])


def _run(loop: Loop, operands: Operands, runner: Runner | None, target: Target | None) -> Results:
    """`plain` computes the results. A derivative is that of `as_scan`, or is built in `gradients`.

    `runner` is None for a loop that can stop early.
    """
    forward = loop
    # On a GPU a `cond` waits for the host, which costs more than most copies.
    if target and not target.launches_kernels and (in_order := ordering.ordered(loop)):
        history.note(loop, "reads are ordered before writes, so that nothing is copied")
        forward = in_order
    plain: gradients.Lowering = functools.partial(pacing.as_while, forward)
    as_scan = None
    if runner is not None:
        as_scan = functools.partial(emit.as_fixed, pacing.paced(runner), loop)
        is_large = (
            sum(map(avals.bytes_of, loop.outputs.emitted)) * (loop.length or 0)
            >= _WORTH_NOT_COPYING
        )
        if (
            target is not None
            and runner is emit.scan
            and is_large
            and any(head is not None for head in operands.heads)
        ):
            history.note(loop, "a list's first elements are written in place")
        elif forward is loop:
            plain = as_scan
        else:
            plain = functools.partial(emit.as_fixed, pacing.paced(runner), forward)
        if runner is not emit.unrolled and (loop.checkpoint or threading.is_needed(loop)):
            as_scan = None
        elif runner is emit.scan and records.dwarf_inputs(loop):
            as_scan = None
    has_floats = any(avals.is_inexact(jax.typeof(value)) for value in jax.tree.leaves(operands))
    if loop.derivative is None or plain is as_scan or not has_floats or motion.uses_refs(loop.eqns):
        return plain(operands)
    return gradients.with_derivative(loop, operands, plain, as_scan)


def _optimised(loop: Loop, target: Target) -> Runner:
    assert loop.length is not None
    if unrolling.suits_whole(loop):
        history.note(loop, "it is short, so it is unrolled")
        return emit.unrolled
    inner: Runner = emit.scan
    if target.unroll > 1 and unrolling.suits_in_part(loop, target.unroll):
        inner = functools.partial(unrolling.partly, target.unroll)
    has_keys = any(recurrences.is_key_chain(loop, i, target) for i in range(len(loop.inputs.carry)))
    if target.launches_kernels or has_keys or vectorise.is_stateless(loop, target):
        work = [
            eqn for eqn in loop.eqns if vectorise.gains(loop, eqn, target) or not loop.inputs.carry
        ]
    else:
        work = vectorise.early_work(loop, target, loop.inputs.carry)
        if not (work := work + vectorise.late_work(loop, target)):
            return inner
    runner = recurrences.Solved(target, vectorise.Vectorised(target, inner))
    most = target.largest_block // max(vectorise.widest(loop, work), 1)
    if loop.length <= most:
        return runner
    return inner if most < _SMALLEST_CHUNK else functools.partial(_in_chunks, runner, most)


def _in_chunks(
    runner: Runner, most: int, loop: Loop, stretch: Stretch
) -> tuple[list[Any], list[Any]]:
    """Vectorising a bounded number of iterations at a time bounds the memory it takes."""

    def chunk(state: Any, length: int) -> Any:
        first, carry, stacked = state
        at = buffer.cast(first - stretch.first, np.int32)
        rows = [
            lax.dynamic_slice_in_dim(array, at, length, allow_negative_indices=False)
            for array in stretch.rows
        ]
        carry, blocks = runner(loop, Stretch(stretch.consts, first, length, rows, carry))
        stacked = [
            buffer.write_rows(data, at, block) for data, block in zip(stacked, blocks, strict=True)
        ]
        return avals.plus(first, length), avals.retyped(carry, loop.inputs.carry), stacked

    size = emit.block_size(stretch.length, most)
    state = (
        stretch.first,
        list(stretch.carry),
        [avals.blank(atom.aval, stretch.length) for atom in loop.outputs.emitted],
    )
    state, _ = lax.scan(
        lambda state, _: (chunk(state, size), None), state, length=stretch.length // size
    )
    _, carry, stacked = chunk(state, stretch.length % size) if stretch.length % size else state
    return carry, stacked
