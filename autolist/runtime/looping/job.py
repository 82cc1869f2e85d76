"""A loop compiled for a direct call: running it, and reading from its result how it went."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import jaxprs_in_params

from autolist.errors import FinalError, describe
from autolist.runtime.core import context, faults, journal
from autolist.runtime.core.context import here
from autolist.runtime.core.recent import Recent
from autolist.runtime.core.refusal import Abandon, Refusal
from autolist.runtime.looping import reuse
from autolist.runtime.looping.assembly import Assembly, Ending
from autolist.runtime.looping.planning import Planner
from autolist.runtime.lowering import cache, run, target
from autolist.runtime.lowering.loop import Operands, Results
from autolist.runtime.lowering.program import Tracing

MEMORY_LIMIT_VARIABLE = "AUTOLIST_MEMORY_LIMIT"
_DEFAULT_MEMORY_LIMIT = 2**31
FIRST_CAPACITY = 256
#: Our own callbacks, which know when a run is being repeated.
_REPEATABLE = ("staged_print", "staged_progress")


class Raises(Abandon):
    """Python would raise in iteration `index` of those that were staged."""

    def __init__(self, index: int) -> None:
        self.index = index


class Resize(Abandon):
    def __init__(self, capacity: int) -> None:
        self.capacity = capacity


@dataclasses.dataclass
class History:
    """What earlier calls have taught about one loop."""

    capacity: int | None = None
    compilations: int = 0
    #: What `shortcuts` knows, by the key of a request's inputs.
    shortcuts: Recent = dataclasses.field(default_factory=lambda: Recent(4))
    #: Plans that worked, newest first, each with the fingerprint of the program that it gave.
    plans: tuple[tuple[reuse.Memory, cache.Fingerprint], ...] = ()


def memory_limit() -> int:
    text = os.environ.get(MEMORY_LIMIT_VARIABLE, str(_DEFAULT_MEMORY_LIMIT))
    if not text.isdigit():
        raise FinalError(f"{MEMORY_LIMIT_VARIABLE} must be a number of bytes, got {text!r}")
    return int(text)


class Job:
    """A loop and the packing of its initial state, as one function to compile."""

    def __init__(self, planner: Planner) -> None:
        self.planner, self.assembly = planner, Assembly(planner)
        assembly, loop = self.assembly, self.assembly.loop
        if (planner.fault_width or planner.setting.needs_capacity) and _has_foreign_effects(
            loop.eqns
        ):
            raise Refusal(
                "the loop has callbacks of its own, which would repeat if it had to be run again",
                "Use `print`, or call it under `jax.jit`",
                where=assembly.where,
            )
        self.setup, seeds = Tracing().run(self._set_up).closed([], (np.number,))
        self.args, self.tree = jax.tree.flatten(
            (seeds, assembly.consts, assembly.arrays, assembly.trips())
        )
        self.avals = [var.aval for var in (*self.setup.inputs, *loop.inputs.consts)]
        self.avals += map(jax.typeof, self.args[len(self.avals) :])
        session = context.session()
        self.faults, self.guessed = list(session.faults), session.guessed_capacity
        self.target = target.current() if here.options.optimize else None
        shape = (
            loop.strides,
            loop.length,
            loop.is_fixed,
            len(loop.outputs.carry),
            self.tree,
            self.started,
        )
        self.key = cache.Fingerprint(self.setup, loop.body, self.avals, shape, self.target)

    def _set_up(self) -> list[Any]:
        with context.Region(journal.Journal(), staged=True) as region:
            carry, heads = self.assembly.carry(), self.assembly.heads()
        self.entangled = region.entangled
        self.packed = [
            item
            for item in self.planner.carried
            if not item.plan.varies and isinstance(item.initial, jax.core.Tracer)
        ]
        fault = region.fault[0] if region.fault else None
        leaves, self.started = jax.tree.flatten(
            (carry, heads, fault, [item.initial for item in self.packed])
        )
        return leaves

    def _function(self) -> Any:
        setup, tree, started, loop, chosen = (
            self.setup,
            self.tree,
            self.started,
            self.assembly.loop,
            self.target,
        )
        notes: set[str] = set()

        def compiled(*values: Any) -> Any:
            seeds, consts, arrays, trips = jax.tree.unflatten(tree, values)
            carry, heads, fault, packed = jax.tree.unflatten(started, setup(*seeds))
            return (
                run.run(loop, Operands(consts, arrays, carry, heads, trips), chosen, notes),
                fault,
                packed,
            )

        return compiled, notes

    def run(self, history: History) -> Ending:
        assembly, session, capacity = self.assembly, context.session(), here.options.capacity or 0
        guessed = self.guessed
        if (
            guessed
            and capacity > 1
            and assembly.size > memory_limit() // (1 if history.capacity else 8)
        ):
            raise Resize(max(capacity // 8, 1))
        history.compilations += not guessed and not cache.is_compiled(self.key)
        printed, skipping = session.printed, session.already_printed
        (results, early_fault, packed), notes = cache.call(
            self.key, self._function, self.avals, self.args
        )
        if any(eqn.effects for eqn in assembly.loop.eqns):
            jax.block_until_ready(results)
            jax.effects_barrier()
        try:
            self._check(results, early_fault, history)
        except Abandon:
            session.already_printed, session.printed = (
                max(skipping, session.printed - printed),
                printed,
            )
            raise
        for item, array in zip(self.packed, packed, strict=True):
            item.initial = array
        assembly.notes |= notes
        context.region().entangled.update(self.entangled)
        return assembly.commit(results, True)

    def _check(self, results: Results, early_fault: Any, history: History) -> None:
        planner, loop, capacity = self.planner, self.assembly.loop, here.options.capacity or 0
        trips = planner.most if loop.is_fixed else int(np.asarray(results.trips))
        early = 0 if early_fault is None else int(np.asarray(early_fault))
        code = early or (planner.fault_width and int(np.asarray(self.assembly.fault(results)[0])))
        if code:
            is_full = self.faults[code - 1].kind is faults.CapacityExceeded
            if not (is_full and self.guessed):
                raise Raises(0 if early else trips - 1)
        elif not (
            planner.bound is None
            and trips == loop.length
            and trips < planner.most
            and np.asarray(results.go)
        ):
            if planner.setting.needs_capacity and 64 * trips < capacity > 8 * FIRST_CAPACITY:
                history.capacity = capacity // 8
            return
        # Grow fast while memory is cheap, as each size is compiled anew.
        size = max(self.assembly.size, 8 * capacity)
        factor = min(8 if size < 2**20 else 2, memory_limit() / size)
        if int(capacity * factor) <= capacity * 1.01 or capacity * factor >= 2**31 - 1:
            history.capacity = None
            reason = (
                f"a list in this loop has passed {capacity:,} elements, and more would exceed the "
                f"memory limit of {memory_limit():,} bytes"
            )
            raise FinalError(
                describe(
                    self.assembly.where,
                    reason,
                    f"Check that the loop ends, or raise {MEMORY_LIMIT_VARIABLE}",
                )
            )
        raise Resize(int(capacity * factor))


def _has_foreign_effects(eqns: Sequence[Any]) -> bool:
    for eqn in eqns:
        if eqn.effects and eqn.params.get("name") not in _REPEATABLE:
            inner = list(jaxprs_in_params(eqn.params))
            if not inner or any(_has_foreign_effects(jaxpr.eqns) for jaxpr in inner):
                return True
    return False
