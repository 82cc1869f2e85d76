"""Running a loop directly without tracing it again, when nothing has changed but array values.

The second time that a loop meets the same inputs, it is traced with tracers in place of their
arrays. If that gives the same program, the program cannot depend on the values.
"""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable
from types import CellType
from typing import Any

import jax

from autolist.backends import target
from autolist.ir.program import Tracing
from autolist.runtime.core import context, interrupts, provenance
from autolist.runtime.core.context import Region, here
from autolist.runtime.core.refusal import Abandon
from autolist.runtime.heap import storage
from autolist.runtime.heap.journal import Journal, Variable
from autolist.runtime.looping import reuse
from autolist.runtime.looping.inputs import Reachable, TooComplex
from autolist.runtime.looping.job import History, Job
from autolist.runtime.looping.request import Request
from autolist.runtime.values import aliases

Prepare = Callable[[Request, History], Job]
_SEEN, _HOPELESS = "seen once", "needs tracing"


def job_for(request: Request, history: History, prepare: Prepare) -> Job:
    try:
        inputs = Reachable(request)
    except TooComplex:
        return prepare(request, history)
    session = context.session()
    key = inputs.key, here.options, session.lifted, target.current(), frozenset(session.shared_rows)
    known = history.shortcuts.get(key)
    if isinstance(known, _Shortcut) and (job := known.job(request, inputs.arrays)) is not None:
        return job
    job = prepare(request, history)
    if known is None or known is _SEEN:
        history.shortcuts.put(
            key, _SEEN if known is None else _verified(request, history, prepare, job) or _HOPELESS
        )
    return job


def _verified(request: Request, history: History, prepare: Prepare, job: Job) -> _Shortcut | None:
    if any(eqn.effects for eqn in job.assembly.loop.eqns):
        return None
    session, tracing, found = context.session(), Tracing(), []
    tracers: list[Any] = []

    def stand_in(array: jax.Array) -> jax.Array:
        tracers.append(tracing.like(array))
        return tracers[-1]

    def again() -> list[Any]:
        with Region(Journal(), staged=True) as region:
            twin = prepare(Reachable(request, stand_in).request, dataclasses.replace(history))
        found.extend([] if region.entangled or twin.entangled else [twin])
        return []

    censuses = session.censuses
    before = session.array_writes, dict(session.decisions), session.setbacks.copy()
    try:
        tracing.run(again)
    except (Abandon, Exception) as error:
        interrupts.let_through(error)
        return None
    finally:
        session.decisions, session.setbacks = before[1:]
    # Who else holds a list is no part of the inputs.
    if not found or found[0].key != job.key or session.censuses > censuses:
        return None
    template = found[0]
    if session.shared_rows or session.numpy_bases:  # A shortcut would not note these again.
        return None
    # An object that the plan keeps by identity would be the stand-in's, in every later call.
    if not all(map(reuse.is_portable, template.planner.states.values())):
        return None
    names = {slot.key: name for name, slot in reuse.slots_by_name(template.planner).items()}
    if not names.keys() >= template.planner.states.keys():
        return None
    places = {id(tracer): place for place, tracer in enumerate(tracers)}
    # What is not an input was made from Python values alone, and is the same every time.
    args = [
        (places.get(id(traced)), None if id(traced) in places else real)
        for traced, real in zip(template.args, job.args, strict=True)
    ]
    states = template.planner.states.values()
    arrays = [*tracers, *(array for state in states for array in state.emitted)]
    arrays += [
        value
        for item in template.planner.carried
        for value in (item.initial, item.placeholder, item.after)
    ]
    memory = [(array, provenance.memory(array)) for array in arrays if provenance.memory(array)]
    return _Shortcut(
        template,
        [names[key] for key in template.planner.states],
        args,
        tracers,
        memory,
        session.array_writes > before[0],
    )


@dataclasses.dataclass(frozen=True)
class _Shortcut:
    template: Job
    #: The name of each state's slot.
    names: list[tuple[str, str]]
    #: For each argument of the compiled loop: its place among the inputs, or else its value.
    args: list[tuple[int | None, Any]]
    tracers: list[Any]
    memory: list[tuple[Any, frozenset[int]]]
    writes_to_arrays: bool

    def job(self, request: Request, arrays: list[Any]) -> Job | None:
        """The template, bound to the present variables. None if they need a closer look."""
        if self.writes_to_arrays and self._may_be_aliased(request, arrays):
            return None
        self._restore_provenance(arrays)
        job, planner = copy.copy(self.template), copy.copy(self.template.planner)
        planner.request, planner.spec = request, request.spec
        planner.exit, planner.returned = (
            Variable(CellType(slot.read()), slot.name) for slot in (planner.exit, planner.returned)
        )
        slots, states = reuse.slots_by_name(planner), {}
        twins: dict[int, Any] = {}
        for name, kept in zip(self.names, planner.states.values(), strict=True):
            state = states[slots[name].key] = copy.copy(kept)
            state.bind(slots[name], planner.setting)
            state.carried = [twins.setdefault(id(item), copy.copy(item)) for item in kept.carried]
        planner.states = states
        job.planner, job.assembly = planner, job.assembly.for_planner(planner)
        job.packed = [twins[id(item)] for item in job.packed]
        job.args = [value if place is None else arrays[place] for place, value in self.args]
        return job

    def _may_be_aliased(self, request: Request, arrays: list[Any]) -> bool:
        own = () if request.spec.source is None else request.spec.source.readers()
        if len(context.session().readers) > len(own):
            return True
        starts = {id(item.initial) for item in self.template.planner.carried if item.plan.varies}
        carried = [
            array
            for array, tracer in zip(arrays, self.tracers, strict=True)
            if id(tracer) in starts and array.ndim
        ]
        return any(
            storage.link(array).steps or aliases.holders(array, request.spec.body)[1:]
            for array in carried
        )

    def _restore_provenance(self, arrays: list[Any]) -> None:
        """Relate the template's arrays as they were related, in terms of this call's memory."""
        for array, tracer in zip(arrays, self.tracers, strict=True):
            link = storage.link(array)
            provenance.of(tracer).link = None if link.steps else link
        remembered = {id(array): blocks for array, blocks in self.memory}
        renamed = {
            block: provenance.memory(array)
            for array, tracer in zip(arrays, self.tracers, strict=True)
            for block in remembered.get(id(tracer), ())
        }
        for array, blocks in self.memory:
            for block in blocks - renamed.keys():
                renamed[block] = provenance.new_memory()
            provenance.of(array).memory = frozenset().union(*(renamed[block] for block in blocks))
