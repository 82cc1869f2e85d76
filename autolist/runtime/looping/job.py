"""A loop compiled for a direct call: running it, and reading from its result how it went."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.extend.core import JaxprEqn

from autolist import causes
from autolist.backends import cache, driver, target
from autolist.errors import FinalError
from autolist.ir import nodes, traversal
from autolist.ir.loop import Operands, Results
from autolist.ir.program import Tracing
from autolist.runtime.core import buffer, context, faults, streams
from autolist.runtime.core.context import here
from autolist.runtime.core.recent import Recent
from autolist.runtime.core.refusal import Abandon, Interrupted, Refusal
from autolist.runtime.heap import journal
from autolist.runtime.looping import pausing, reuse
from autolist.runtime.looping.assembly import Assembly, Ending
from autolist.runtime.looping.planning import Planner

MEMORY_LIMIT_VARIABLE = "AUTOLIST_MEMORY_LIMIT"
_DEFAULT_MEMORY_LIMIT = 2**31
FIRST_CAPACITY = 256
#: A loop of fixed length gets better code if it never pauses. So it only does if it is this many
#: times as long as its first part.
_LONG_FIXED = 1024
#: Our own callbacks, which know when a run is being repeated.
_REPEATABLE = ("staged_print", "staged_progress")

#: The loop's results, the code of a fault while its state was packed, and the packed state.
_Outputs = tuple[Results, jax.Array | None, list[jax.Array]]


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
    #: By the shapes of its arrays, the lengths for which it has been compiled exactly.
    lengths: Recent = dataclasses.field(default_factory=lambda: Recent(16))
    #: What `shortcuts` knows, by the key of a request's inputs.
    shortcuts: Recent = dataclasses.field(default_factory=lambda: Recent(4))
    #: Plans that worked, newest first, each with the fingerprint of the program that it gave.
    plans: tuple[tuple[reuse.Memory, cache.Fingerprint], ...] = ()


def memory_limit() -> int:
    text = os.environ.get(MEMORY_LIMIT_VARIABLE, str(_DEFAULT_MEMORY_LIMIT))
    if not text.isdigit():
        details = {"variable": MEMORY_LIMIT_VARIABLE, "expected": "a number of bytes"}
        raise FinalError(causes.BAD_ENVIRONMENT.of(value=text, **details).message())
    return int(text)


class Job:
    """A loop and the packing of its initial state, as one function to compile."""

    def __init__(self, planner: Planner) -> None:
        self.planner, self.assembly = planner, Assembly(planner)
        assembly, loop = self.assembly, self.assembly.loop
        #: The iterations before the first pause, if it may run for long enough to need one.
        self.pause: int | None = pausing.first_part(loop)
        longest = self.pause * (_LONG_FIXED if loop.is_fixed else 1)
        if loop.length is not None and loop.length <= longest:
            self.pause = None
        else:
            loop = assembly.loop = dataclasses.replace(loop, is_fixed=False)
        may_run_again = planner.fault_width or planner.setting.needs_capacity
        if may_run_again and has_foreign_effects(loop.eqns):
            raise Refusal(causes.REPEATS_CALLBACKS, assembly.where)
        self.setup, seeds = Tracing().run(self._set_up).closed([], (np.number,))
        self.args, self.tree = jax.tree.flatten(
            (seeds, assembly.consts, assembly.arrays, assembly.trips())
        )
        self.avals = [var.aval for var in (*self.setup.inputs, *loop.inputs.consts)]
        self.avals += map(jax.typeof, self.args[len(self.avals) :])
        session = context.session()
        self.faults, self.guessed = list(session.faults), session.guessed_capacity
        chosen = target.current() if here.options.optimize else None
        self.key = cache.Fingerprint(
            self.setup, loop, loop.body, self.avals, self.tree, self.started, chosen
        )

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

    def _function(self) -> Callable[..., _Outputs]:
        setup, tree, started, loop = self.setup, self.tree, self.started, self.assembly.loop
        pause, count = self.pause, len(self.args)

        def compiled(*values: Any) -> _Outputs:
            seeds, consts, arrays, trips = jax.tree.unflatten(tree, values[:count])
            carry, heads, fault, packed = jax.tree.unflatten(started, driver.run(setup, seeds))
            stop, paused = pause, None
            if values[count:]:
                stop, index, *state = values[count:]
                carry, paused = state[: len(carry)], (index, state[len(carry) :])
            if stop is not None:
                stop = buffer.cast(stop, loop.inputs.counter.aval.dtype)
                with buffer.precision(stop.dtype):
                    trips = stop if trips is None else lax.min(trips, stop)
            operands = Operands(consts, arrays, carry, heads, trips, paused=paused)
            return driver.stage(lambda: nodes.bind_loop(loop, operands)), fault, packed

        return compiled

    def _resume(self, results: Results, stop: int) -> Results:
        state = [buffer.cast(stop, results.trips.dtype), results.trips]
        state += [*results.carry, *results.stacked]
        types, count = [*self.avals, *map(jax.typeof, state)], len(self.args)
        key, donated = cache.Fingerprint(self.key, types), range(count + 2, len(types))
        return cache.call(key, self._function, types, [*self.args, *state], donated)[0]

    def _execute(self) -> _Outputs:
        results, early_fault, packed = cache.call(self.key, self._function, self.avals, self.args)
        loop = self.assembly.loop
        if self.pause is not None and (early_fault is None or not np.asarray(early_fault)):
            most = self.planner.most if loop.length is None else min(self.planner.most, loop.length)
            results = pausing.finish(results, self.pause, most, self._resume, streams.has_failed)
        if any(eqn.effects for eqn in loop.eqns):
            jax.block_until_ready(results)
            jax.effects_barrier()
        if streams.has_failed():
            raise Raises(0)
        return results, early_fault, packed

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
        session.has_lost_lines = False
        try:
            results, early_fault, packed = self._execute()
            self._check(results, early_fault, history)
        except (Abandon, Exception) as error:
            _require_no_failed_callback(error, assembly.loop.eqns)
            session.already_printed, session.printed = (
                max(skipping, session.printed - printed),
                printed,
            )
            raise
        for item, array in zip(self.packed, packed, strict=True):
            item.initial = array
        context.region().entangled.update(self.entangled)
        return assembly.commit(results, True)

    def _check(self, results: Results, early_fault: jax.Array | None, history: History) -> None:
        """Raise `Raises` if the run met an error, and `Resize` if a guessed capacity ran out."""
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
            # It ran to its end. If it used little of a large capacity, the next call gets less.
            if planner.setting.needs_capacity and 64 * trips < capacity > 8 * FIRST_CAPACITY:
                history.capacity = capacity // 8
            return
        # Grow fast while memory is cheap, as each size is compiled anew.
        size = max(self.assembly.size, 8 * capacity)
        factor = min(8 if size < 2**20 else 2, memory_limit() / size)
        if int(capacity * factor) <= capacity * 1.01 or capacity * factor >= 2**31 - 1:
            history.capacity = None
            cause = causes.OUT_OF_MEMORY.of(elements=capacity, limit=memory_limit())
            raise FinalError(cause.message(self.assembly.where))
        raise Resize(int(capacity * factor))


def _require_no_failed_callback(error: BaseException, eqns: Sequence[JaxprEqn]) -> None:
    """Running the loop again in Python would swallow an interrupt, or repeat the user's callbacks.

    JAX only keeps the text of what a callback raised.
    """
    if isinstance(error, Exception) and "Traceback (most recent call last)" in str(error):
        if "KeyboardInterrupt" in str(error):
            raise KeyboardInterrupt from None
        if any(eqn.effects for eqn in eqns):
            raise Interrupted(error)


def has_foreign_effects(eqns: Sequence[JaxprEqn]) -> bool:
    for eqn in eqns:
        if eqn.effects and eqn.params.get("name") not in _REPEATABLE:
            inner = traversal.bodies(eqn)
            if not inner or any(has_foreign_effects(body.eqns) for body in inner):
                return True
    return False
