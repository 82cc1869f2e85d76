"""Staging a loop inside the caller's trace."""

from __future__ import annotations

import dataclasses

import jax
import numpy as np

from autolist import causes
from autolist.backends import driver
from autolist.errors import Location
from autolist.ir import nodes, program, traversal
from autolist.ir.loop import Derivative, Loop, Operands, Results
from autolist.runtime.core import avals, buffer, context, effects, faults, graph, quoting, updates
from autolist.runtime.core.context import here
from autolist.runtime.core.nodes import plain_children
from autolist.runtime.core.refusal import Abandon, user_location
from autolist.runtime.looping import direct, pausing, reuse
from autolist.runtime.looping.assembly import Assembly, Ending
from autolist.runtime.looping.job import has_foreign_effects
from autolist.runtime.looping.planning import Planner
from autolist.runtime.looping.request import Request
from autolist.runtime.numeric import arithmetic, numbers
from autolist.runtime.values import segment

_CHEAP_TO_COPY = 2**16


def stage(request: Request) -> Ending:
    """Run the requested iterations as one XLA loop."""
    if context.is_direct():
        return direct.stage(request)
    with context.session().as_part_of_a_loop():
        return _in_the_trace(request)


def _in_the_trace(request: Request) -> Ending:
    planner = Planner(request)
    reuse.settle(planner)
    assembly = Assembly(planner)
    loop, go = assembly.loop, None
    effects.note(traversal.operations(loop.eqns), assembly.consts)
    if not loop.is_fixed:
        # Under `vmap` an untaken branch still runs, and a loop in it might never end.
        go = faults.reached()
        if request.go is not True:
            go = request.go.array() if go is None else go & request.go.array()
    if may_be_differentiated():
        loop = dataclasses.replace(loop, derivative=_derivative(loop, request.spec.where))
    operands = Operands(
        program.opaque(assembly.consts),
        assembly.arrays,
        assembly.carry(),
        assembly.heads(),
        assembly.trips(),
        go,
    )
    if _is_outermost_in_a_replay():
        patience, request = _assume_the_usual(planner, loop), request._replace(go=True)
    else:
        patience = _patience(planner, loop)
    if patience is not None:
        operands = operands._replace(trips=buffer.cast(patience, loop.inputs.counter.aval.dtype))
    results = driver.stage(lambda: nodes.bind_loop(loop, operands))
    if planner.fault_width:
        faults.record(assembly.fault(results))
    if patience is not None:
        faults.require(~results.go, _Lengthy, "an inner loop has yet to end")
    if planner.bound is None and loop.length is not None:
        has_items = planner.count is None or numbers.from_array(results.trips, int) < planner.count
        unfinished = arithmetic.both(numbers.from_array(results.go, bool), has_items)
        results = _unless_out_of_room(loop, results, unfinished, assembly.growing())
    for result, first in zip(results.carry, operands.carry, strict=True):
        updates.note(updates.Rework(result, first))
    ending = assembly.commit(results, request.go)
    if _is_outermost_in_a_replay():
        _assume_lists_have_elements(planner)
    return ending


def may_be_differentiated() -> bool:
    """Inside a direct call, only a library that calls converted code back can do that."""
    session = context.session()
    calls = sum(region.is_call and region.staged for region in context.regions())
    return calls > 1 if session.is_replay else calls > 0 or not session.lifted


def _is_outermost_in_a_replay() -> bool:
    return context.is_replay() and context.level() is None


def _assume_lists_have_elements(planner: Planner) -> None:
    """An empty list has no dtype in a direct call, so what is made of it may have another."""
    values = [state.slot.read() for state in planner.states.values()]
    for part in graph.reachable(values, plain_children):
        if type(part) is segment.Segment:
            faults.require(part.length > 0, _Lengthy, "an empty list")


def _assume_the_usual(planner: Planner, loop: Loop) -> int | None:
    """For an outer loop of a replay. Gives how many iterations to wait, if it has no count.

    With no iteration, a direct call leaves each variable its first type. With many, it pauses.
    """
    count, most = planner.count, pausing.first_part(loop)
    is_usual = True if count is None else arithmetic.both(count > 0, count <= most)
    faults.require(arithmetic.both(planner.request.go, is_usual), _Lengthy, "an unusual loop")
    return most if count is None else None


class _Lengthy(Abandon):
    """A run-time error of ours: the program assumed too much, and Python has to take over.

    An inner loop may never end, and has to run by itself so that it can pause. Or a replay has
    met a loop that is empty or very long.
    """


def _patience(planner: Planner, loop: Loop) -> int | None:
    """For an inner loop of a direct call that may never end: how many iterations to wait."""
    is_endless = planner.count is None and loop.length is None and not planner.is_sure_to_end
    can_restart = loop.derivative is None and not has_foreign_effects(loop.eqns)
    return pausing.first_part(loop) if is_endless and can_restart else None


def _may_check_by_value(loop: Loop) -> bool:
    """Whether an overflow can spoil nothing but the loop's results: see `faults.checked`."""
    is_alone = not context.is_staging() and jax.sharding.get_abstract_mesh().empty
    return is_alone and not any(eqn.effects for eqn in loop.eqns)


def _unless_out_of_room(
    loop: Loop, results: Results, unfinished: bool | numbers.Number, name: str | None
) -> Results:
    capacity = here.options.capacity
    is_small = sum(map(avals.bytes_of, loop.inputs.carry)) <= _CHEAP_TO_COPY
    by_value = is_small and here.options.checks and _may_check_by_value(loop)
    if not (by_value and isinstance(unfinished, numbers.Number)):
        segment.require_room(arithmetic.negate(unfinished), capacity, name)
        return results
    # The rows that were stacked are right in any case; only how it ended is not.
    message = segment.list_full(capacity, name).message()
    fault = faults.Fault(faults.CapacityExceeded, message, user_location())
    ending: Results = faults.checked(results._replace(stacked=()), unfinished.array(), fault)
    return ending._replace(stacked=results.stacked)


def _derivative(loop: Loop, where: Location | None) -> Derivative:
    capacity, checks = here.options.capacity, here.options.checks
    message = causes.GRADIENT_OUT_OF_ROOM.of(capacity=capacity).message()
    fault = faults.Fault(faults.CapacityExceeded, message, where)
    by_value = _may_check_by_value(loop)

    def exceeded(results: Results, flag: jax.Array) -> Results:
        if checks and by_value:
            return faults.checked(results, flag, fault)
        if checks:
            faults.check((flag.astype(np.int32),), [fault])
        return results

    unbounded = quoting.with_quote(causes.UNBOUNDED_GRADIENT, quoting.header(where))
    return Derivative(capacity, exceeded, unbounded.message(where))
