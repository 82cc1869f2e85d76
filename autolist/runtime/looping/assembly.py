"""From a settled plan to a `Loop`, and from its results back to Python's variables and lists."""

from __future__ import annotations

import copy
from typing import Any, NamedTuple, cast

import jax
import numpy as np
from jax.typing import ArrayLike

from autolist import causes
from autolist.facts import Exit
from autolist.ir import traversal
from autolist.ir.loop import Inputs, Loop, Outputs, Results, Stride
from autolist.runtime.branching.branches import store
from autolist.runtime.core import avals, buffer, context, provenance
from autolist.runtime.core.context import here
from autolist.runtime.core.refusal import Refusal, name_of
from autolist.runtime.heap import addresses, storage
from autolist.runtime.looping import report, reuse
from autolist.runtime.looping.carry import Carried, index_dtype
from autolist.runtime.looping.list_state import Stream
from autolist.runtime.looping.planning import Planner
from autolist.runtime.looping.state import Produced, State
from autolist.runtime.numeric import numbers
from autolist.runtime.numeric.numbers import Number, span_of
from autolist.runtime.numeric.spans import Span
from autolist.runtime.values import jumps, segment
from autolist.runtime.values.composites import Rows
from autolist.runtime.values.forms import Form
from autolist.runtime.values.padded import Bounded

#: No machine holds a buffer of this many bytes, and XLA is slow to say so.
_ALLOCATABLE = 2**40
#: Stacked outputs of this many bytes are worth not storing, if only the last is read.
_WORTH_SKIPPING = 2**14


class Ending(NamedTuple):
    """How the staged iterations ended."""

    jump: Any
    trips: Any
    #: Whether the loop would go on, had it more items.
    go: Any
    description: report.Staged


class Assembly:
    def __init__(self, planner: Planner) -> None:
        self._bind(planner)
        self._build(self._length())
        self.size = sum(map(avals.bytes_of, self.loop.inputs.carry))
        self.size += sum(map(avals.bytes_of, self.loop.outputs.emitted)) * (self.loop.length or 0)
        if planner.setting.needs_capacity and self.size > _ALLOCATABLE and not planner.is_direct:
            cause = causes.CAPACITY_TOO_LARGE
            raise Refusal(
                cause.of(capacity=here.options.capacity, size=f"{self.size:,}"), self.where
            )

    def _bind(self, planner: Planner) -> None:
        self.planner, self.where = planner, planner.spec.where
        self.streams = [state for state in planner.states.values() if isinstance(state, Stream)]
        self.on_device = planner.on_device
        self.replayed = [item for item in planner.carried if item.atom]

    def for_planner(self, planner: Planner) -> Assembly:
        """The same loop, for a copy of the plan that is bound to other variables."""
        twin = copy.copy(self)
        twin._bind(planner)
        return twin

    def _length(self) -> int | None:
        """The most iterations that there is room for."""
        planner = self.planner
        length = planner.bound
        if length is None and self.streams:
            capacity = planner.setting.capacity()
            starts = [
                0 if planner.is_direct else span_of(segment.length_of(stream.initial)).lo
                for stream in self.streams
            ]
            length = min(
                max(capacity - start, 0) // stream.count
                for start, stream in zip(starts, self.streams, strict=True)
            )
        context.session().guessed_capacity |= planner.setting.needs_capacity
        if planner.setting.needs_capacity and here.options.capacity is None:
            name = f"`{found}`" if (found := self.growing()) else "a list"
            raise Refusal(causes.UNBOUNDED_LIST.of(list=name), self.where)
        return length

    def growing(self) -> str | None:
        """The user's name for a list, table or array that only `capacity` bounds."""
        states = self.planner.states.values()
        capped = (x for x in states if x.form is not None and any(map(_is_capped, x.form.walk())))
        names = (x.slot.name or name_of(x.slot.owner) for x in (*self.streams, *capped))
        return next((name for name in names if name and " " not in name), None)

    def _build(self, length: int | None) -> None:
        planner, trace = self.planner, self.planner.trace
        traced, replay = trace.traced, planner.replay()
        assert traced is not None
        used = traced.program.used()
        rows = [row for row in trace.rows if traced.variable(row.placeholder) in used]
        tables = [
            table
            for table in trace.iteration.level.tables
            if traced.variable(table.placeholder) in used
        ]
        finals = [replay.carried[item.atom] for item in self.replayed if item.atom]
        columns, self.finals = replay.results(
            planner.count, planner.rounded(planner.most), tables, finals
        )
        columns = [
            column if isinstance(column, jax.Array) else _on_device(column) for column in columns
        ]
        self.arrays = [*(row.array for row in rows), *columns]
        scanned = [row.placeholder for row in rows] + [table.placeholder for table in tables]
        carried = [*(item.placeholder for item in self.on_device), *trace.faults_in]
        body, self.consts = traced.closed(
            [trace.index, trace.active, *scanned, *carried], context.session().lifted
        )
        index, active, *rest = body.inputs[len(self.consts) :]
        stops = planner.stops or planner.halts_on_fault
        emitted = body.outputs[len(carried) : len(body.outputs) - stops]
        # Carrying the last output as well lets XLA drop the stack if nothing else is read.
        is_large = sum(map(avals.bytes_of, emitted)) * (length or 0) >= _WORTH_SKIPPING
        self.last = (
            list(emitted) if is_large and here.options.optimize and not planner.is_direct else []
        )
        inputs = Inputs(
            body.inputs[: len(self.consts)],
            index,
            active,
            rest[: len(scanned)],
            rest[len(scanned) :],
        )
        outputs = Outputs(
            body.outputs[: len(carried)], emitted, body.outputs[-1] if stops else None
        )
        strides = [*(row.stride for row in rows), *[Stride(0, 1)] * len(tables)]
        is_fixed = not stops and type(planner.count) is int and length == planner.count
        if planner.request.is_general:
            is_fixed, length = False, length if self.streams or planner.count is None else None
        self.loop = Loop(
            inputs,
            body.eqns,
            outputs,
            strides,
            length,
            is_fixed,
            here.options.checkpoint,
            keeps_last=bool(self.last),
            ends_itself=length is not None and length == planner.limit,
            has_inner_loop=bool(planner.inner_plans),
            inner_trips=traversal.most_trips(body.eqns),
            optimize=here.options.optimize,
            where=self.where,
        )

    def carry(self) -> list[Any]:
        """The arrays that the loop starts from, in the current trace."""
        arrays = []
        for state in self.planner.states.values():
            for item, initial in zip(
                state.carried, state.pack_initial() if state.carried else (), strict=True
            ):
                item.initial = initial
                arrays += [] if item.placeholder is None else [item.first()]
        return [*arrays, *[np.int32(0)] * self.planner.fault_width]

    def heads(self) -> list[Any]:
        return [head for stream in self.streams for head in stream.heads()]

    def trips(self) -> ArrayLike | None:
        count = self.planner.count
        if count is None or (
            type(count) is int and count == self.loop.length and not self.planner.request.is_general
        ):
            return None
        return numbers.array_of(count, index_dtype(self.planner.most))

    def fault(self, results: Results) -> tuple[Any, ...]:
        return tuple(results.carry[len(self.on_device) :])

    def commit(self, results: Results, first_go: bool | Number) -> Ending:
        planner = self.planner
        planner.trace.iteration.level.closed = True
        trips, go = planner.count, not planner.is_counted
        if planner.is_dynamic:
            context.session().is_data_dependent = True
            if planner.stops:
                least = int(
                    first_go is True and (planner.count is None or span_of(planner.count).lo > 0)
                )
                most = (
                    planner.most
                    if self.loop.length is None
                    else min(planner.most, self.loop.length)
                )
                trips = numbers.from_array(results.trips, int, Span(min(least, most), most))
            go = numbers.from_array(results.go, bool)
        finals = dict(zip(map(id, self.on_device), results.carry, strict=False))
        finals |= zip(map(id, self.replayed), self.finals, strict=True)
        stacked, last, values = iter(results.stacked), iter(results.last), []
        # By plan and not by item: a shortcut copies the items, and their leaders are the old ones.
        by_plan: dict[int, object] = {}

        def final(item: Carried) -> object:
            if item.leader is not None:
                return by_plan[id(item.leader.plan)]
            result = self._with_provenance(item, finals.get(id(item)))
            by_plan[id(item.plan)] = value = item.final(result, trips)
            return value

        for state in planner.states.values():
            leaves = list(map(final, state.carried))
            arrays = [
                provenance.share(next(stacked), self._origins(array)) for array in state.emitted
            ]
            for array in (*leaves, *arrays) if state.has_repeats else ():
                provenance.note_stored_twice(provenance.memory(array))
            newest = [next(last) for _ in state.emitted] if results.last else None
            produced = Produced(leaves, arrays, newest, trips, self.loop.length)
            values.append(
                (
                    state.slot,
                    state.slot.rebased(state.finish(produced), state.base),
                )
            )
        for slot, value in values:
            slot.write(value) if slot in (planner.exit, planner.returned) else store(slot, value)
        jump = jumps.make(
            planner.exit.read(), planner.trace.exits | {Exit.NEXT}, planner.returned.read()
        )
        return Ending(
            jump, trips, go, self._description("scan" if self.loop.is_fixed else "while_loop")
        )

    def _with_provenance(self, item: Carried, value: Any) -> object:
        if item.placeholder is None or not provenance.memory(value):
            return value
        if addresses.are_followed():
            memory = item.plan.memory | provenance.memory(item.placeholder)
            return provenance.share(value.copy(), memory)
        if storage.known_link(value) and not item.is_in_place:
            value = value.copy()  # JAX has passed an operand on, which is another array in Python.
        return provenance.share(value, self._origins(item.after))

    def _origins(self, array: object) -> frozenset[int]:
        """The memory that an array of the body may have in any iteration."""
        memory = provenance.memory(array) - {provenance.SHARED}
        # With `a, b, c = c, a, b`, an array takes several iterations to reach a variable.
        others = list(self.on_device)
        while reached := [x for x in others if memory & provenance.memory(x.placeholder)]:
            others = [x for x in others if not any(x is other for other in reached)]
            for other in reached:
                memory |= provenance.memory(other.initial)
                memory |= provenance.memory(other.after) - {provenance.SHARED}
        return memory

    def _description(self, form: str) -> report.Staged:
        planner, names = self.planner, reuse.names(self.planner)
        state: list[tuple[str, str]] = []
        lists: list[tuple[str, str]] = []
        for key, kept in planner.states.items():
            if kept.form is not None and kept.slot not in (planner.exit, planner.returned):
                (state if type(kept) is State else lists).append(
                    (kept.slot.name or names.get(key, kept.slot.label), kept.description)
                )
        notes = tuple(planner.trace.iteration.level.notes)
        return report.Staged(form, tuple(state), tuple(lists), notes)


def _is_capped(form: Form) -> bool:
    return isinstance(form, Rows) and form.capped or isinstance(form, Bounded)


def _on_device(table: np.ndarray) -> jax.Array:
    if not context.is_direct():
        return cast(jax.Array, buffer.cast(table, table.dtype))
    with buffer.precision(table.dtype):  # `jnp.asarray` would compile a program for each length.
        return cast(jax.Array, jax.device_put(table))
