"""Derivatives of loops. The loop itself leaves early; only its derivative is a masked `scan`."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero
from jax.typing import ArrayLike

from autolist.backends.lax import emit, guarded, masking, records, threading
from autolist.ir import primitives
from autolist.ir.loop import Inputs, Loop, Operands, Results
from autolist.passes import speculation
from autolist.runtime.core import avals

#: From this bound on, recomputing the blocks that ran costs less than stepping through the rest.
_WORTH_SKIPPING = 1024

Lowering = Callable[[Operands], Results]
#: The index, the flag to go on, and the carry.
_State = tuple[Array, Array, list[Array]]


def with_derivative(
    loop: Loop, operands: Operands, plain: Lowering, as_scan: Lowering | None
) -> Results:
    """`plain(operands)`, with the derivative of `as_scan`, or without that one built here."""
    leaves, tree = jax.tree.flatten(operands)

    @jax.custom_jvp
    def run(*values: ArrayLike) -> Results:
        return plain(jax.tree.unflatten(tree, values))

    def rule(values: Sequence[Array], tangents: Sequence[object]) -> tuple[Results, Results]:
        moves = [type(tangent) is not SymbolicZero for tangent in tangents]

        def differentiable(*values: ArrayLike) -> Results:
            operands = jax.tree.unflatten(tree, values)
            if as_scan is not None:
                return as_scan(operands)
            return _differentiable(loop, operands, jax.tree.unflatten(tree, moves).consts)

        results, changes = primitives.jvp_of_some(differentiable, values, tangents)
        derivative = loop.derivative
        assert derivative is not None
        if loop.length is None and derivative.bound is None:
            changes = jax.tree.map(lambda x: _forward_only(x, derivative.unbounded), changes)
        return results, changes

    run.defjvp(rule, symbolic_zeros=True)
    results: Results = run(*leaves)
    return results


def _forward_only(tangent: Array, message: str) -> Array:
    is_real = avals.is_inexact(jax.typeof(tangent))
    return primitives.forward_only.bind(tangent, message=message)[0] if is_real else tangent


def _differentiable(loop: Loop, operands: Operands, moving_consts: Sequence[bool]) -> Results:
    derivative, carried = loop.derivative, len(operands.carry)
    assert derivative is not None
    if not (length := loop.bound):
        results = emit.as_while(loop, operands)
    else:
        if not loop.checkpoint:
            loop, operands = threading.with_read_arrays_carried(loop, operands, moving_consts)
        rows = emit.scanned_rows(loop, operands.arrays, length)
        start, depth = emit.first_state(loop, operands), _depth(loop, length)
        (trips, go, carry), stacked = _Scanner(loop, operands).nested(start, rows, length, depth)
        ending = () if loop.is_fixed else (trips, go)
        results = Results(carry[:carried], emit.with_heads(operands.heads, stacked), *ending)
    if loop.length is None and length is not None:
        return derivative.exceeded(
            results, emit.runs_next(loop, operands.trips, results.trips, results.go)
        )
    return results


def _depth(loop: Loop, length: int) -> int:
    """How many scans to nest. The backward pass recomputes all but the outermost."""
    if not records.may_recompute(loop):
        return 1
    if loop.checkpoint:
        # Two levels keep 2 n^(1/2) states. Three keep fewer than 3 n^(1/3), and cost little more
        # in a loop that skips whole blocks once it has ended.
        return 2 if loop.is_fixed else 3
    skips = not loop.is_fixed and length >= _WORTH_SKIPPING and not threading.is_needed(loop)
    return 2 if skips else 1


@dataclasses.dataclass
class _Scanner:
    loop: Loop
    operands: Operands

    def nested(
        self, state: _State, rows: list[Array], length: int, depth: int
    ) -> tuple[_State, list[Array]]:
        if depth == 1 or length < 8:
            return lax.scan(self._step, state, rows, length)

        def block(state: _State, rows: list[Array], size: int) -> tuple[_State, list[Array]]:
            return jax.checkpoint(
                functools.partial(self._unless_done, length=size, depth=depth - 1),
                prevent_cse=False,
            )(state, rows)

        return emit.in_blocks(block, state, rows, length, round(length ** (1 - 1 / depth)))

    def _is_active(self, state: _State) -> ArrayLike:
        if self.loop.is_fixed:
            return np.True_
        return emit.runs_next(self.loop, self.operands.trips, *state[:2])

    def _unless_done(
        self, state: _State, rows: list[Array], length: int, depth: int
    ) -> tuple[_State, list[Array]]:
        if self.loop.is_fixed:
            return self.nested(state, rows, length, depth)
        skipped = state, [avals.blank(atom.aval, length) for atom in self.loop.outputs.emitted]
        asked, gate = guarded.decided_for_all(active := self._is_active(state))
        after, stacked = lax.cond(
            asked, lambda: self.nested(state, rows, length, depth), lambda: skipped
        )
        return after, [x if gate is None else guarded.for_each_example(active, x) for x in stacked]

    def _step(self, state: _State, rows: list[Array]) -> tuple[_State, list[Array]]:
        loop, (index, go, carry), active = self.loop, state, self._is_active(state)
        args = Inputs(self.operands.consts, index, active, rows, carry).flat()
        body = loop.body if loop.is_fixed and not records.dwarf_inputs(loop) else self._masked
        if threading.is_needed(loop):
            carried = range(len(args) - len(carry), len(args))
            outputs = loop.split(threading.threaded(body, args, carried))
        else:
            outputs = loop.split(body(*args))
        go = go if outputs.go is None else avals.select(active, outputs.go, go)
        following = avals.plus(index, 1)
        index = following if loop.is_fixed else avals.select(active, following, index)
        carry = avals.retyped(outputs.carry, loop.inputs.carry)
        return (index, go, carry), avals.retyped(outputs.emitted, loop.outputs.emitted)

    def _masked(self, *args: jax.Array) -> list[Any]:
        loop, active = self.loop, args[len(self.operands.consts) + 1]
        core = records.core_of(loop)
        if speculation.is_cheap(core):
            return masking.masked(loop, args, active, speculation.always(active, core, args))
        if records.are_less_than_inputs(loop, core):
            first = len(args) - len(loop.inputs.carry)
            return guarded.in_place(
                active, loop.body, args, dict(enumerate(range(first, len(args))))
            )
        rest, passed = speculation.reads_first(active, core, args)
        results = guarded.under_cond(active, rest, passed, {}, remat=records.may_recompute(loop))
        return masking.masked(loop, args, active, results)
