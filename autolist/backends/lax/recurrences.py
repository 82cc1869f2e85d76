"""Solving parts of the carry ahead of the loop, which frees the work that depends on them."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.core import ShapedArray
from jax.extend import core

from autolist.backends.lax import emit, vectorise
from autolist.backends.lax.emit import Runner, Stretch
from autolist.backends.target import Target
from autolist.ir import history, motion
from autolist.ir.loop import Loop, all_but
from autolist.ir.program import variables
from autolist.runtime.core import avals, buffer

_HUGE = 1e15
#: Fewer iterations than this are not worth the code of a parallel scan.
_SHORTEST_PARALLEL = 32


def _own_equations(loop: Loop, position: int) -> list[Any] | None:
    """The equations that update one carried value, if they involve no other and can be batched."""
    output = loop.outputs.carry[position]
    eqns = loop.body.feeding([output])
    inputs = set(variables([output, *(atom for eqn in eqns for atom in eqn.invars)]))
    others = {var for i, var in enumerate(loop.inputs.carry) if i != position}
    is_own = inputs.isdisjoint(others) and all(vectorise.can_batch(loop, eqn) for eqn in eqns)
    return eqns if is_own else None


def is_key_chain(loop: Loop, position: int, target: Target) -> bool:
    """Whether it is a PRNG key that each iteration splits, for draws that could be vectorised."""
    var = loop.inputs.carry[position]
    is_key = jnp.issubdtype(var.aval.dtype, jax.dtypes.prng_key) or (
        var.aval.dtype == np.uint32 and var.aval.shape == (2,)
    )
    eqns = _own_equations(loop, position) if is_key else None
    if eqns is None:
        return False
    rest = [other for other in loop.inputs.carry if other is not var]
    with_keys_known = vectorise.early_work(loop, target, rest)
    return len(with_keys_known) > len(vectorise.early_work(loop, target, loop.inputs.carry))


def _is_linear(loop: Loop, position: int) -> bool:
    """Whether each element follows `a * x + b`, with `a` and `b` free of state."""
    var, eqns = loop.inputs.carry[position], _own_equations(loop, position)
    is_number = jnp.issubdtype(var.aval.dtype, jnp.number) and var.aval.dtype.itemsize == 4
    if eqns is None or not is_number:
        return False
    is_linear = _linear_results(eqns, {var}, var.aval) is not None
    return is_linear and not (avals.is_inexact(var.aval) and _may_be_compensated(loop, var, eqns))


def _may_be_compensated(loop: Loop, var: core.Var, own: Sequence[core.JaxprEqn]) -> bool:
    """Whether the rest of the body combines two values that follow from `var`.

    `lost += (total - new_total) + x` measures the rounding of one addition, which a parallel scan
    would not make.
    """
    derived = loop.body.reached_from({var})
    others = (eqn for eqn in loop.eqns if not any(eqn is mine for mine in own))
    return any(len(derived.intersection(variables(eqn.invars))) > 1 for eqn in others)


def _linear_results(eqns: Sequence[Any], linear: set[Any], aval: ShapedArray) -> set[Any] | None:
    """The values that depend on `linear`, or None unless they all do so element by element."""
    for eqn in eqns:
        depends = [bool(variables([atom])) and atom in linear for atom in eqn.invars]
        if not any(depends):
            continue
        name = eqn.primitive.name
        if name == "jit" or motion.has_our_rule(eqn):
            (inner,) = core.jaxprs_in_params(eqn.params)
            is_linear = (
                _linear_results(inner.eqns, set(itertools.compress(inner.invars, depends)), aval)
                is not None
            )
        else:
            is_linear = (
                name in ("add", "sub", "neg", "convert_element_type")
                or (name == "mul" and not all(depends))
                or (name == "select_n" and not depends[0])
            )
        if not is_linear or any(
            (var.aval.shape, var.aval.dtype) != (aval.shape, aval.dtype) for var in eqn.outvars
        ):
            return None
        linear.update(eqn.outvars)
    return linear


def _sequentially(loop: Loop, stretch: Stretch, position: int) -> tuple[Any, Any]:
    """The value before each iteration, and after the last."""
    var, output = loop.inputs.carry[position], loop.outputs.carry[position]
    pure = dataclasses.replace(loop, eqns=loop.body.feeding([output]))
    alone = pure.rewired(
        loop.inputs._replace(carry=[var]), loop.outputs._replace(carry=[output], emitted=[var])
    )
    (last,), (before,) = emit.scan(alone, stretch._replace(carry=[stretch.carry[position]]))
    return before, last


def _in_parallel(loop: Loop, stretch: Stretch, position: int) -> tuple[Any, Any]:
    var, output = loop.inputs.carry[position], loop.outputs.carry[position]
    start = stretch.carry[position]
    zeros = avals.blank(var.aval, stretch.length)

    def update(values: jax.Array) -> jax.Array:
        return vectorise.over_iterations(loop, stretch, [output], {var: values})[0]

    is_float = avals.is_inexact(var.aval)
    offset, slope = (
        jax.jvp(update, [zeros], [zeros + 1])
        if is_float
        else (update(zeros), update(zeros + 1) - update(zeros))
    )
    if is_float:
        # Slopes above 1 magnify rounding, and their products can vanish where huge values would
        # not. The scan gets zeros instead, as an overflow in it would reach the gradient.
        is_tame = (jnp.abs(slope) <= 1).all() & (jnp.abs(offset) < _HUGE / stretch.length).all()
        is_tame &= (jnp.abs(start) < _HUGE).all()
        slope, offset, start = (jnp.where(is_tame, x, 0) for x in (slope, offset, start))
    slopes, offsets = lax.associative_scan(
        lambda p, q: (p[0] * q[0], q[0] * p[1] + q[1]), (slope, offset)
    )
    after = avals.typed(slopes * start + offsets, var.aval)
    result = lax.concatenate([start[None], after[:-1]], 0), after[-1]
    if not is_float:
        return result
    solved: tuple[Any, Any] = lax.cond(
        is_tame, lambda: result, lambda: _sequentially(loop, stretch, position)
    )
    return solved


def _written_rows(loop: Loop, position: int) -> tuple[Any, Any] | None:
    """The row and its index, if a buffer is never read, and gets one write that needs no state."""
    var, output = loop.inputs.carry[position], loop.outputs.carry[position]
    users = loop.body.fed_by({var})
    if (
        len(users) != 1
        or users[0].primitive.name != "dynamic_update_slice"
        or users[0].outvars[0] is not output
        or _own_equations(loop, position) is None
    ):
        return None
    _, block, index, *_ = users[0].invars
    elsewhere = [atom for atom in loop.outputs.flat() if atom is var or atom is output]
    is_row = block.aval.shape == (1, *var.aval.shape[1:])
    return (block, index) if is_row and len(elsewhere) == 1 else None


def _scattered(loop: Loop, stretch: Stretch, position: int, row_and_index: Sequence[Any]) -> Any:
    data = stretch.carry[position]
    rows, indices = vectorise.over_iterations(loop, stretch, row_and_index)
    steps = lax.iota(np.int32, stretch.length)
    # The last write to each place wins.
    winner = jnp.full(len(data), -1, np.int32).at[jnp.clip(indices, 0, len(data) - 1)].max(steps)
    is_written = lax.broadcast_in_dim(winner >= 0, data.shape, (0,))
    with buffer.precision(data.dtype):
        return lax.select(is_written, rows[jnp.maximum(winner, 0), 0], data)


@dataclasses.dataclass(frozen=True)
class Solved:
    """Takes out of the carry what can be solved by itself, and leaves the rest to `inner`."""

    target: Target
    inner: Runner

    def __call__(self, loop: Loop, stretch: Stretch) -> tuple[list[Any], list[Any]]:
        for position, var in enumerate(loop.inputs.carry):
            is_small = (
                avals.bytes_of(var) <= self.target.largest_row
                and stretch.length >= _SHORTEST_PARALLEL
            )
            if is_key_chain(loop, position, self.target):
                history.note(loop, "the chain of PRNG keys is made before the loop")
                before, last = _sequentially(loop, stretch, position)
            elif self.target.launches_kernels and is_small and _is_linear(loop, position):
                history.note(loop, "a sum or linear recurrence is a parallel scan")
                before, last = _in_parallel(loop, stretch, position)
            elif self.target.launches_kernels and (write := _written_rows(loop, position)):
                history.note(loop, "a list is compacted by a scatter")
                before, last = None, _scattered(loop, stretch, position, write)
            else:
                continue
            carry, stacked = self(*_without(loop, stretch, position, before))
            return [*carry[:position], last, *carry[position:]], stacked
        return self.inner(loop, stretch)


def _without(
    loop: Loop, stretch: Stretch, position: int, before: jax.Array | None
) -> tuple[Loop, Stretch]:
    """The loop without one carried value, which it reads from the rows of `before` instead."""
    rows = {} if before is None else {loop.inputs.carry[position]: before}
    stretch = stretch._replace(carry=all_but([position], stretch.carry))
    return vectorise.with_rows(loop.without_carry([position]), stretch, rows)
