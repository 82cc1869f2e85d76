"""Tracing a loop's body again and again, until the plan for its state explains the trace."""

from __future__ import annotations

import dataclasses
import math
from types import CellType
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import lax
from jax.typing import DTypeLike

from autolist import causes
from autolist.facts import FRAME, Exit
from autolist.ir.loop import Stride
from autolist.ir.program import Traced, Tracing
from autolist.runtime.branching.branches import LiveVariables
from autolist.runtime.core import avals, buffer, context, faults, nodes, provenance, trust
from autolist.runtime.core.context import Region, here
from autolist.runtime.core.refusal import Refusal, about
from autolist.runtime.core.symbolic import ANYTHING
from autolist.runtime.heap import addresses, journal, storage
from autolist.runtime.heap.journal import Journal, Outcome, Slot, Variable
from autolist.runtime.looping import limits, shared_arrays, sources
from autolist.runtime.looping.carry import Carried, Iteration, index_dtype, part_lengths
from autolist.runtime.looping.list_state import Buffer, state_for
from autolist.runtime.looping.request import BetterUnrolled, ChangesItsList, PlainPython, Request
from autolist.runtime.looping.state import Peel, Retrace, Setting, State
from autolist.runtime.numeric import arithmetic, numbers
from autolist.runtime.numeric.numbers import Atom, Number, span_of
from autolist.runtime.numeric.replay import MOST_STEPS, Level, Replay, Replayed
from autolist.runtime.numeric.spans import Span
from autolist.runtime.values import sharing, unify
from autolist.runtime.values.forms import Leaf, Tensor
from autolist.runtime.values.transport import Substitution

#: A body that still makes and keeps a generator after this many peeled iterations always will.
_SETTLING = 2
_MOST_TRACES = 24
#: A limit that rests on spans which the last one narrowed could shrink for ever.
_MOST_LIMITS = 4
_MOST_COUNTED = 2**20
_EVERY_EXIT = frozenset(Exit)


class ScannedRow(NamedTuple):
    array: Any
    stride: Stride
    placeholder: Any


@dataclasses.dataclass
class Trace:
    """What the last trace of the body found, beyond the states."""

    iteration: Iteration
    index: Any
    index_atom: Atom
    active: Any
    rows: list[ScannedRow] = dataclasses.field(default_factory=list)
    faults_in: tuple[Any, ...] = ()
    go: Any = True
    exits: frozenset[Exit] = frozenset()
    traced: Traced | None = None
    touches_jax: bool = False


def _is_one_value(state: State) -> bool:
    return type(state) is State and (state.form is None or isinstance(state.form, Leaf))


class Planner:
    trace: Trace

    def __init__(self, request: Request, is_direct: bool = False) -> None:
        self.request, self.spec, self.count, self.is_direct = (
            request,
            request.spec,
            request.trips,
            is_direct,
        )
        self.liveness = LiveVariables(self.spec.body, self.spec.test)
        self.states: dict[Any, State] = {}
        #: Whether the body decides when to stop. A static decision becomes a count instead.
        self.stops = self.spec.is_whole or not numbers.is_static(request.go)
        self.is_dynamic = self.stops or not numbers.is_static(self.count)
        self.is_counted = False
        #: A bound on the iterations that the loop's own condition sets, as `i < 100 and ...` does.
        self.limit: int | None = None
        self.limits_tried = 0
        self.fault_width = 0
        #: Inside `shard_map`, the mesh axes over which the trip count differs, and the faults.
        self.varying: frozenset[Any] = frozenset()
        self.faults_vary: frozenset[Any] = frozenset()
        self.inner_plans: dict[Any, Any] = {} if (known := self.spec.inner_plans) is None else known
        #: How the last iteration ended, and what it returned, as state like any other.
        self.exit = Variable(CellType(int(Exit.NEXT)), "the way out of the loop")
        self.returned = Variable(CellType(ANYTHING), "the returned value")
        self.setting = Setting(self.bound, request.may_peel)
        #: What the last trace contradicted.
        self.changed: list[str] = []

    @property
    def most(self) -> int:
        most: int = limits.UNBOUNDED if self.count is None else span_of(self.count).hi
        return min(most, self.limit or limits.UNBOUNDED)

    @property
    def bound(self) -> int | None:
        """The most iterations, if that is a number to allocate by."""
        if type(self.count) is int and not (self.is_direct and self.is_dynamic):
            return self.rounded(self.most)
        capacity = here.options.capacity
        if (
            self.count is None
            and not self.is_direct
            and capacity is not None
            and capacity < self.most
        ):
            return None
        return self.rounded(self.most) if self.most < (2**22 if self.is_direct else 2**30) else None

    def rounded(self, size: int) -> int:
        """The room to make for `size` iterations or rows."""
        return 1 << (size - 1).bit_length() if self.request.is_general and size < 2**30 else size

    @property
    def carried(self) -> list[Carried]:
        return [item for state in self.states.values() for item in state.carried]

    @property
    def on_device(self) -> list[Carried]:
        """Those that are inputs of the body. The others are constant, counted or replayed."""
        return [item for item in self.carried if item.placeholder is not None]

    def settle(self) -> None:
        """Trace until nothing more is learnt. The last trace is the loop's body."""
        for attempt in range(_MOST_TRACES):
            self.setting.bound, self.setting.needs_capacity = self.bound, False
            self.changed = []
            writes, first_token = context.session().array_writes, provenance.next_token()
            try:
                self._trace_once(is_first=attempt == 0)
            except Retrace as retrace:
                if retrace.state not in self.states.values():
                    raise
                self.changed.append(retrace.state.slot.label)
            self._replace_states()
            if self.spec.is_optional and not all(map(_is_one_value, self.states.values())):
                raise BetterUnrolled
            if not self.changed:
                self._count_statically()
            if self._has_found_its_bound():
                self.states = {}  # Their lists were planned for a capacity.
            if not self.changed:
                self._count_rows()
            if not self.changed:
                self.changed = [x.slot.label for x in self.states.values() if x.growth.confirm()]
            if not self.changed:
                self._find_sharing(context.session().array_writes > writes, first_token)
            if not self.changed:
                return self._require_no_copies_kept()
        raise Refusal(causes.UNSETTLED_STATE.of(state=self.changed[0]), self.spec.where)

    def _require_no_copies_kept(self) -> None:
        """After `best = agent`, a change to `best` would have to find its way to the real one."""
        for state in self.states.values() if self.spec.copies_items else ():
            if any(getattr(part, "aliased", False) for part in state.all_forms()):
                raise Refusal(causes.KEEPS_AN_ITEM.of(place=state.slot.label), self.spec.where)

    def _has_found_its_bound(self) -> bool:
        setting, bound = self.setting, self.bound
        if bound is None or setting.bound is not None or not setting.needs_capacity:
            return False
        return self.is_counted or self.limits_tried == 1 and bound < setting.capacity()

    def _replace_states(self) -> None:
        for key, state in self.states.items():
            if state.gives_way:
                self.states[key] = Buffer(state.slot, self.setting, state.element)

    def _trace_once(self, is_first: bool) -> None:
        tracing = Tracing()
        traced = tracing.run(lambda: self._body(tracing, is_first))
        self.trace.traced = traced
        is_outermost = context.level() is None
        if is_first and is_outermost and not self.is_dynamic:
            effects = not self.is_direct and any(eqn.effects for eqn in traced.program.eqns)
            arrays = any(isinstance(value, jax.Array) for value in traced.captured.values())
            if not (self.trace.touches_jax or self.trace.rows or effects or arrays):
                raise PlainPython

    def _body(self, tracing: Tracing, is_first: bool) -> list[Any]:
        level = Level(tracing, self.most)
        level.inner_plans = self.inner_plans

        def scalar(dtype: DTypeLike, axes: frozenset[Any] = frozenset()) -> jax.Array:
            if axes := axes | self.varying:
                return tracing.like(avals.varying(buffer.allocate((), dtype), axes))
            return tracing.blank((), dtype)

        placeholder = scalar(index_dtype(self.most))
        atom = Atom(
            int, Span(0, max(self.most - 1, 0)), placeholder, None if self.is_dynamic else level
        )
        iteration = Iteration(
            tracing, level, Number.of(atom), self.most, self.is_dynamic, self.varying
        )
        active = scalar(np.dtype(bool))
        self.trace = trace = Trace(iteration, placeholder, atom, active)
        predicate = numbers.from_array(active, bool) if self.stops or self.is_dynamic else None
        with Region(Journal(), staged=True, predicate=predicate, level=level) as region:
            region.iteration = provenance.next_token(), placeholder
            region.fault = trace.faults_in = tuple(
                scalar(np.dtype(np.int32), self.faults_vary) for _ in range(self.fault_width)
            )
            outcome = journal.rehearse(region, self._iteration)
            if is_first:
                self.setting.changed = frozenset(
                    id(slot.owner) for slot, _ in outcome.changes.values()
                )
            self._learn_state(outcome, level)
            if is_first and level.saw_exception and self.request.may_peel and self._promotes():
                raise Peel  # As for `1 / s` while `s` is 0.0, which an array would not raise.
            self._learn_ending(region)
            return [] if self.changed else self._outputs(region)

    def _promotes(self) -> bool:
        """Whether a Python number of the state becomes an array."""
        return any(
            numbers.kind_of(state.initial) and isinstance(state.form, Tensor)
            for state in self.states.values()
        )

    def _iteration(self) -> None:
        spec, trace = self.spec, self.trace
        journal.watch(spec.body)
        for state in self.states.values():
            state.enter(trace.iteration)
        item = [] if spec.source is None else [spec.source.item(trace.iteration.index, self._read)]
        with arithmetic.assuming(self._known_at_start()):
            jump = spec.iterate(*item)
        trace.go = spec.goes_on(jump)
        trace.exits = frozenset() if jump is None else jump.exits
        if jump is not None and (spec.has_else or Exit.RETURN in jump.exits):
            journal.assign(self.exit, jump.kind)
            if Exit.RETURN in jump.exits:
                journal.assign(self.returned, jump.value)

    def _known_at_start(self) -> bool | Number:
        """A `while` loop's test held just before the body, which proves checks in it away."""
        has_ints = any(
            type(item.before) is Number and item.before.kind is int for item in self.carried
        )
        if self.spec.test is None or not self.is_dynamic or not has_ints:
            return True
        known = []

        def rehearse() -> list[Any]:
            with Region(Journal(), staged=True) as region:
                outcome = journal.rehearse(region, self.spec.tested)
            known.append(True if outcome.changes else outcome.result)
            return []

        # In a trace that is thrown away, so that a test that prints does not do so twice.
        Tracing().run(rehearse)
        return known[0]

    def _read(self, array: jax.Array, index: Any) -> jax.Array:
        """A row of an array from outside. Scanning over it keeps its gradient linear."""
        trace = self.trace
        is_regular = type(index) is Number and index.terms.keys() == {trace.index_atom}
        link = storage.known_link(array)
        is_carried = link is not None and link.storage in trace.iteration.storages
        if is_regular and type(array.shape[0]) is int and not is_carried:
            stride = Stride(index.const, index.terms[trace.index_atom])
            last = stride.start + stride.step * (self.most - 1)
            if 0 <= min(stride.start, last) and max(stride.start, last) < len(array):
                placeholder = trace.iteration.tracing.row_of(array)
                trace.rows.append(ScannedRow(array, stride, placeholder))
                return placeholder
        return sources.read_row(array, index)

    def _learn_state(self, outcome: Outcome, level: Level) -> None:
        changes = outcome.changes
        wanted = {
            key: change
            for key, change in changes.items()
            if self.liveness.matters(change[0], _EVERY_EXIT) or self.liveness.is_read(change[0])
        }

        sharing.note_leaving(Outcome(None, wanted, outcome.fresh))

        def seen(array: jax.Array) -> jax.Array:
            self.trace.touches_jax = True
            return array

        survey = Substitution(seen, outcome.fresh)
        for key, (slot, new) in changes.items():
            look = survey if key in wanted else Substitution(seen, outcome.fresh)
            look.of_slot(slot, new)
            if any(isinstance(made, nodes.Resumable) for made in survey.visited.values()):
                # A new one each time never settles. The first iterations may make one for good.
                if self.request.may_peel and self.request.peels < _SETTLING:
                    raise Peel
                raise Refusal(causes.CARRIED_GENERATOR.of(place=slot.label), self.spec.where)
        policy = unify.owned(outcome.fresh, survey.repeated)
        found = [change for key, change in wanted.items() if key not in self.states]
        earlier = dict(self.states)
        for slot, new in found:
            self._add_state(slot, new, level)
        if self._drops_rows([self.states[slot.key] for slot, _ in found], earlier):
            return
        for key, state in self.states.items():
            new = changes[key][1] if key in changes else state.slot.read()
            with about(state.slot.owner, state.slot.name):
                if state.leave(new, policy, self.liveness.is_read(state.slot)):
                    self.changed.append(state.slot.label)
        if not self.changed and part_lengths(self.carried):
            self.changed.append("the length of an array")

    def _add_state(self, slot: Slot, new: object, level: Level) -> None:
        lists = () if self.spec.source is None else self.spec.source.lists()
        if any(slot.owner is container for container in lists):
            raise ChangesItsList(self.spec)
        lookback = level.lookback.get(id(slot.owner), 0)
        self.states[slot.key] = state_for(slot, new, self.setting, lookback)
        self.changed.append(slot.label)

    def _drops_rows(self, added: list[State], earlier: dict[Any, State]) -> bool:
        """A trace that still knew `i` saw `table[i][j] = x` as a change to one row.

        Once the whole table is carried, such a row would only look like its second holder.
        """
        rows = {id(row) for state in added if isinstance(state, Buffer) for row in state.initial}
        stale = [key for key, state in earlier.items() if id(state.slot.owner) in rows]
        if stale:  # The next trace finds the table again, with nothing else holding its rows.
            self.states = {key: state for key, state in earlier.items() if key not in stale}
        return bool(stale)

    def _learn_ending(self, region: Region) -> None:
        go = self.trace.go
        if len(region.fault) > self.fault_width:
            self.fault_width = len(region.fault)
            self.changed.append("the run-time checks")
        elif self.fault_width and not self.changed and region.fault[0] is self.trace.faults_in[0]:
            self.fault_width = 0
            self.changed.append("the run-time checks")
        if self.is_dynamic and self._learn_limit():
            self.changed.append("the loop's condition")
            return
        if go is False and not (self.is_counted or self.spec.is_whole):
            raise Peel
        endless = go is True and self.count is None and not self.changed
        if (endless or not numbers.is_static(go)) and not (self.is_dynamic and self.stops):
            self.is_dynamic = self.stops = True
            self.changed.append("the loop's condition")
        elif self.is_dynamic and go is not True and not self.stops:
            self.stops = True
            self.changed.append("the loop's condition")

    def _learn_limit(self) -> bool:
        if self.changed and self.limit is not None:
            return False
        # A capacity is the better guide to a list's length than a worst case of nested loops.
        counters = self.carried if here.options.capacity is None else ()
        limit = limits.most_iterations(self.trace.go, self.trace.index_atom, counters)
        is_within = limit is not None and self.limit is not None and limit < self.limit
        if limit == self.limit or is_within and self.limits_tried >= _MOST_LIMITS:
            return False
        self.limit, self.limits_tried = limit, self.limits_tried + 1
        return True

    def _outputs(self, region: Region) -> list[Any]:
        carry = [item.output() for item in self.on_device]
        emitted = [array for state in self.states.values() for array in state.emitted]
        fault = faults.padded(region.fault, self.fault_width)
        go = [numbers.array_of(self.trace.go, bool)] if self.stops else []
        if self.halts_on_fault:
            go = [lax.bitwise_and(go[0], fault[0] == 0) if go else fault[0] == 0]
        if jax.sharding.get_abstract_mesh().manual_axes:
            self._learn_variance(carry, fault, go)
        return [*carry, *fault, *emitted, *go]

    def _learn_variance(self, carry: list[Any], fault: Any, go: list[Any]) -> None:
        """Inside `shard_map`, what differs between devices must be typed so from the start."""

        def axes(*values: object) -> frozenset[Any]:
            return frozenset().union(*(jax.typeof(x).manual_axis_type.varying for x in values))

        for item, output in zip(self.on_device, carry, strict=True):
            if axes(output) - axes(item.placeholder):
                item.plan.varying |= axes(output)
                self.changed.append("the state")
        tests = [x.array() for x in (self.request.go, self.count) if type(x) is Number]
        learnt = self.varying | axes(*go, *tests), self.faults_vary | axes(*fault)
        if learnt != (self.varying, self.faults_vary):
            self.varying, self.faults_vary = learnt
            self.changed.append("the loop's condition")

    @property
    def is_sure_to_end(self) -> bool:
        trace = self.trace
        return limits.most_iterations(trace.go, trace.index_atom, self.carried) is not None

    @property
    def halts_on_fault(self) -> bool:
        return bool(self.fault_width) and (self.is_dynamic or self.is_direct)

    def replay(self) -> Replay:
        statics = [
            Replayed(
                item.atom,
                item.offset(item.start),
                item.offset(item.before if item.after is ANYTHING else item.after),
            )
            for item in self.carried
            if item.atom
        ]
        return Replay(self.trace.iteration.level, self.trace.index_atom, statics)

    def _count_statically(self) -> None:
        """A condition on Python numbers alone fixes the number of iterations."""
        go, first = self.trace.go, self.request.go
        if self.is_dynamic or self.is_counted or go is True:
            return
        replay = self.replay()
        most = limits.most_iterations(go, self.trace.index_atom, ()) or MOST_STEPS
        trips: Any
        if first is True and not replay.is_nested(self.count, go):
            trips = replay.trips(self.count, go)
        elif self.count is None and self._suits_the_host(most):
            trips = replay.nested_trips(first, go, most)
        else:
            trips = None
        if trips is None:
            self.is_dynamic = self.stops = True
        else:
            self.count, self.is_counted = trips, True
        self.changed.append("the loop's condition")

    def _suits_the_host(self, most: int) -> bool:
        """Whether the replay of an enclosing loop should count this `while` loop's iterations."""
        if most < MOST_STEPS:  # With a bound the device can too, and is far quicker.
            outer = (region.level.most for region in context.regions() if region.level)
            return most * math.prod(outer) <= _MOST_COUNTED
        assert self.trace.traced is not None
        if self._is_better_on_the_device():
            return False
        if (
            any(type(state) is not State for state in self.states.values())
            or self.on_device
            or any(eqn.effects for eqn in self.trace.traced.program.eqns)
        ):
            raise Refusal(causes.COUNTED_BY_OUTER_LOOP)
        return True

    def _is_better_on_the_device(self) -> bool:
        """For a loop that the user did not write as it is, and so could not give a bound."""
        if (known := self.liveness.facts) is None:
            return False
        has_floats = any(avals.is_inexact(jax.typeof(x.placeholder)) for x in self.on_device)
        is_polyfill = trust.is_polyfill(self.spec.body.__code__)
        return FRAME in known.variables or is_polyfill and not has_floats

    def _count_rows(self) -> None:
        """A list that is appended to on a static condition needs only the rows that it gets."""
        for state in self.states.values():
            if (
                isinstance(state, Buffer)
                and state.final_length is None
                and state.only_grows
                and self.most > 64
            ):
                replay, atom = self.replay(), state.carried[1].atom
                if (
                    atom is not None
                    and type(self.count) is int
                    and self.trace.iteration.level.depth == 0
                ):
                    _, (rows,) = replay.results(self.count, self.most, [], [replay.carried[atom]])
                    state.final_length = self.rounded(rows)
                    self.changed.append(state.slot.label)

    def _find_sharing(self, has_written: bool, first_token: int) -> None:
        """If the body assigns to items of arrays, it matters which of them are shared."""
        assert self.trace.traced is not None
        shared_arrays.note_repeats(self.states.values(), self.trace.traced.captured.values())
        outside = [
            *self.trace.traced.captured.values(),
            *(array for array, _, _ in self.trace.rows),
        ]
        if addresses.are_followed():
            if shared_arrays.learn_memory(self.carried, outside, first_token):
                self.changed.append("an array")
        elif has_written:
            for item in shared_arrays.find(self.states.values(), self.returned, outside, self.spec):
                item.plan.shared = True
                self.changed.append("an array")
