"""Doing for all iterations at once the work that does not have to wait for the previous one."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import JaxprEqn

from autolist.backends import padding
from autolist.backends.lax.emit import Runner, Stretch
from autolist.backends.target import Target
from autolist.ir import history, motion
from autolist.ir.loop import Loop
from autolist.ir.program import Program, variables
from autolist.ir.traversal import every_equation
from autolist.runtime.core import avals, buffer

_SEQUENTIAL = frozenset(["while", "scan", "cond", "rng_bit_generator"])


def can_batch(loop: Loop, eqn: JaxprEqn) -> bool:
    for inner in every_equation([eqn]):
        # Only threefry keys give the same numbers under `vmap` as one by one.
        keys = [
            avals.of(atom).dtype
            for atom in (*inner.invars, *inner.outvars)
            if jnp.issubdtype(getattr(atom.aval, "dtype", bool), jax.dtypes.extended)
        ]
        if inner.primitive.name in _SEQUENTIAL or any(str(key) != "key<fry>" for key in keys):
            return False
    return motion.may_leave(loop, eqn)


def gains(loop: Loop, eqn: JaxprEqn, target: Target) -> bool:
    """Whether doing many of these at once is much faster than one after another."""
    is_large = max(map(avals.bytes_of, eqn.outvars), default=0) > target.largest_row
    if is_large or not can_batch(loop, eqn):
        return False
    if target.launches_kernels:
        return True
    # A product only gains if the iterations have an operand in common.
    has_shared = any(avals.size(x) > 1 and x not in loop.varying for x in variables(eqn.invars))
    for inner in every_equation([eqn]):
        if inner.primitive.name == "random_bits":
            return True
        if inner.primitive.name == "dot_general" and has_shared:
            (contracted, _), _ = inner.params["dimension_numbers"]
            depth = avals.estimated_size([avals.of(inner.invars[0]).shape[k] for k in contracted])
            small, large = sorted(map(avals.size, inner.invars))
            if small <= 8 * depth and large >= 1024:
                return True
    return False


def over_iterations(
    loop: Loop, stretch: Stretch, outputs: Sequence[Any], also: dict[Any, Any] | None = None
) -> list[Any]:
    """`outputs` for every iteration, from the rows and from the stacked values in `also`."""
    given = {**dict(zip(loop.inputs.rows, stretch.rows, strict=True)), **(also or {})}
    inputs = [*loop.inputs.consts, loop.inputs.active, loop.inputs.counter, *given]
    eqns = [eqn for eqn in loop.eqns if not eqn.effects and given.keys().isdisjoint(eqn.outvars)]
    program = Program(inputs, eqns, outputs).pruned()
    with buffer.precision(stretch.first.dtype):
        indices = lax.add(lax.iota(stretch.first.dtype, stretch.length), stretch.first)

    def one(*values: jax.Array) -> list[Any]:
        return avals.retyped(program(*stretch.consts, np.True_, *values), outputs)

    return list(jax.vmap(one)(indices, *given.values()))


def with_rows(loop: Loop, stretch: Stretch, rows: dict[Any, Any]) -> tuple[Loop, Stretch]:
    """The loop, reading the given values as rows instead of computing them."""
    makers = [eqn for eqn in loop.eqns if not rows.keys().isdisjoint(eqn.outvars)]
    everything = dict(zip(loop.inputs.rows, stretch.rows, strict=True)) | rows
    used = loop.rewired(loop.inputs, loop.outputs, makers).body.used()
    everything = {var: value for var, value in everything.items() if var in used}
    loop = loop.rewired(loop.inputs._replace(rows=list(everything)), loop.outputs, makers)
    return loop, stretch._replace(rows=list(everything.values()))


def _boundary(loop: Loop, eqns: Sequence[Any]) -> list[Any]:
    """What `eqns` make that the rest of the body uses."""
    chosen = set(map(id, eqns))
    used = Program(
        [], [eqn for eqn in loop.eqns if id(eqn) not in chosen], loop.outputs.flat()
    ).used()
    return [var for eqn in eqns for var in eqn.outvars if var in used]


def early_work(loop: Loop, target: Target, state: Sequence[Any]) -> list[Any]:
    """The equations worth running ahead, if only the carried values in `state` are unknown."""
    waiting, chosen = set(state), []
    made: set[Any] = set()
    for eqn in loop.eqns:
        inputs = variables(eqn.invars)
        if not waiting.isdisjoint(inputs) or not can_batch(loop, eqn):
            waiting.update(eqn.outvars)
            continue
        # What follows chosen work goes with it, unless its result would take more room to store.
        early = [avals.size(var) for var in inputs if var in made]
        follows = early and max(map(avals.size, eqn.outvars), default=0) <= max(early)
        if follows or gains(loop, eqn, target):
            made.update(eqn.outvars)
            chosen.append(eqn)
    return chosen


def late_work(loop: Loop, target: Target) -> list[Any]:
    """The equations that only feed outputs, from the first that is worth running afterwards."""
    stuck = [eqn for eqn in loop.eqns if not can_batch(loop, eqn)]
    needed = loop.body.feeding(
        [*loop.outputs.carry, *(atom for eqn in stuck for atom in eqn.invars)]
    )
    staying = set(map(id, [*stuck, *needed]))
    seeds = [eqn for eqn in loop.eqns if id(eqn) not in staying and gains(loop, eqn, target)]
    chosen = set(
        map(id, [*seeds, *loop.body.fed_by({var for eqn in seeds for var in eqn.outvars})])
    )
    late = [eqn for eqn in loop.eqns if id(eqn) in chosen]
    return late if sum(map(avals.bytes_of, _inputs_of(loop, late))) <= target.largest_row else []


def _inputs_of(loop: Loop, late: Sequence[Any]) -> list[Any]:
    known = {
        *loop.inputs.consts,
        *loop.inputs.rows,
        loop.inputs.counter,
        loop.inputs.active,
        *(var for eqn in late for var in eqn.outvars),
    }
    atoms = [*(atom for eqn in late for atom in eqn.invars), *loop.outputs.emitted]
    return [var for var in dict.fromkeys(variables(atoms)) if var not in known]


def widest(loop: Loop, eqns: Sequence[Any]) -> int:
    """The bytes of the largest value that `eqns` compute for one iteration."""
    feeding = loop.body.feeding([var for eqn in eqns for var in eqn.outvars])
    return max(
        (
            avals.bytes_of(var)
            for eqn in every_equation(feeding)
            for var in eqn.outvars
            if eqn.primitive.name not in ("transpose", "dynamic_update_slice")
        ),
        default=1,
    )


@dataclasses.dataclass(frozen=True)
class Vectorised:
    """Runs a stretch with its early and late work vectorised, and what is left by `inner`."""

    target: Target
    inner: Runner

    def __call__(self, loop: Loop, stretch: Stretch) -> tuple[list[Any], list[Any]]:
        if is_stateless(loop, self.target):
            history.note(loop, "no state between iterations, so it is a vmap")
            return [], over_iterations(loop, stretch, loop.outputs.emitted)
        if early := early_work(loop, self.target, loop.inputs.carry):
            history.note(loop, "work that needs no carried state is vectorised before the loop")
            results = _boundary(loop, early)
            rows = dict(zip(results, over_iterations(loop, stretch, results), strict=True))
            loop, stretch = with_rows(loop, stretch, rows)
        if not (late := late_work(loop, self.target)):
            return self.inner(loop, stretch)
        history.note(loop, "work that only feeds outputs is vectorised after the loop")
        kept = _inputs_of(loop, late)
        carry, stacked = self.inner(
            loop.rewired(loop.inputs, loop.outputs._replace(emitted=kept), late), stretch
        )
        remaining = dataclasses.replace(loop, eqns=late)
        return carry, over_iterations(
            remaining, stretch, loop.outputs.emitted, dict(zip(kept, stacked, strict=True))
        )


def is_stateless(loop: Loop, target: Target) -> bool:
    is_small = (
        max((avals.bytes_of(var) for eqn in loop.eqns for var in eqn.outvars), default=0)
        <= target.largest_row
    )
    # A kernel skips the padding of `x[i:j]`, which a `vmap` would work on.
    if target.native == "cpu" and any(
        padding.bound_tested(x.primitive.name, x.invars) for x in loop.eqns
    ):
        return False
    return not loop.inputs.carry and is_small and all(can_batch(loop, eqn) for eqn in loop.eqns)
