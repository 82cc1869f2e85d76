"""Running a planned loop, and putting its results where Python would have left them."""

from __future__ import annotations

import dataclasses
import functools
import math
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from autolist.errors import ConversionError, describe
from autolist.facts import Exit
from autolist.runtime.lists import segment
from autolist.runtime.lowering import cache, program, run
from autolist.runtime.lowering.loop import (
    Derivative,
    Inputs,
    Loop,
    Operands,
    Outputs,
    Results,
    Stride,
)
from autolist.runtime.lowering.program import Tracing
from autolist.runtime.staging import (
    arithmetic,
    context,
    faults,
    journal,
    jumps,
    numbers,
    provenance,
    report,
    reuse,
)
from autolist.runtime.staging.branches import store
from autolist.runtime.staging.carry import Carried, index_dtype
from autolist.runtime.staging.context import here
from autolist.runtime.staging.numbers import Number, span_of
from autolist.runtime.staging.planning import Planner, Spec
from autolist.runtime.staging.refusal import Abandon, Refusal
from autolist.runtime.staging.spans import Span
from autolist.runtime.staging.state import Stream

MEMORY_LIMIT_VARIABLE = "AUTOLIST_MEMORY_LIMIT"
_DEFAULT_MEMORY_LIMIT = 2**31
_FIRST_CAPACITY = 256
_capacities = cache.Recent(1024)


class Raises(Abandon):
    """In a direct call, Python would raise in iteration `index` of those that were staged."""

    def __init__(self, index: int) -> None:
        self.index = index


class _OutOfRoom(Abandon):
    def __init__(self, size: int) -> None:
        self.size = size


class Ending(NamedTuple):
    jump: Any
    trips: Any
    #: Whether the loop would go on, had it more items.
    go: Any
    description: report.Staged


def memory_limit() -> int:
    text = os.environ.get(MEMORY_LIMIT_VARIABLE, str(_DEFAULT_MEMORY_LIMIT))
    if not text.isdigit():
        raise ConversionError(f"{MEMORY_LIMIT_VARIABLE} must be a number of bytes, got {text!r}")
    return int(text)


def is_final(error: Exception) -> bool:
    """Whether running the loop in Python instead would be no way around this error."""
    return isinstance(error, OutOfMemory)


class OutOfMemory(ConversionError):
    """A list in a direct call grew past the memory limit."""


def stage(spec: Spec, first: int, count: Any, go: Any, may_peel: bool) -> Ending:
    """Run `count` iterations from index `first` as one XLA loop, if `go`."""
    if not context.is_direct():
        return _Staging(spec, first, count, go, may_peel, is_direct=False).run()
    options, session = here.options, context.session()
    capacity = _capacities.get(spec.where, min(options.capacity or _FIRST_CAPACITY, 2**16))
    lifted, session.lifted = session.lifted, reuse.literals_to_lift(spec.where)
    try:
        while True:
            here.options = dataclasses.replace(options, capacity=capacity, checks=True)
            try:
                return _Staging(spec, first, count, go, may_peel, is_direct=True).run()
            except _OutOfRoom as full:
                capacity = _next_capacity(spec, capacity, full.size)
                _capacities.put(spec.where, capacity)
    finally:
        here.options, session.lifted = options, lifted


def _next_capacity(spec: Spec, capacity: int, size: int) -> int:
    """Grow fast while memory is cheap, as each size is compiled anew."""
    if size < 0:
        return max(capacity // 8, 1)
    factor = 8 if size < 2**20 else 2
    if size * factor > memory_limit() or capacity * factor >= 2**31 - 1:
        _capacities.put(spec.where, _FIRST_CAPACITY)
        raise OutOfMemory(
            describe(
                spec.where,
                f"a list in this loop has passed {capacity:,} elements, and more would exceed the memory limit of {memory_limit():,} bytes",
                f"Check that the loop ends, or raise {MEMORY_LIMIT_VARIABLE}",
            )
        )
    return capacity * factor


class _Staging:
    def __init__(
        self, spec: Spec, first: int, count: Any, go: Any, may_peel: bool, is_direct: bool
    ) -> None:
        self.spec, self.go, self.is_direct = spec, go, is_direct
        self.planner = Planner(spec, first, count, may_peel)
        self.planner.is_direct = is_direct
        self.planner.is_dynamic |= type(go) is Number and not go.is_static
        self.planner.stops = self.planner.is_dynamic and spec.test is not None

    def run(self) -> Ending:
        planner = self.planner = reuse.settled(self.planner)
        if type(self.go) is Number and not planner.is_dynamic:
            raise Refusal(
                "the number of iterations follows from Python numbers of an enclosing loop",
                "Write it as a `for` over a `range`",
            )
        self.streams = [state for state in planner.states.values() if isinstance(state, Stream)]
        self.length = self._length()
        self.on_device = [item for item in planner.carried if item.placeholder is not None]
        loop, consts, arrays = self._loop()
        results = (
            self._run_directly(loop, consts, arrays)
            if self.is_direct
            else self._run_traced(loop, consts, arrays)
        )
        planner.trace.iteration.level.closed = True
        return self._commit(loop, results)

    def _length(self) -> int | None:
        """The most iterations that there is room for."""
        planner = self.planner
        length = planner.bound
        if length is None and self.streams:
            capacity = planner.setting.capacity()
            starts = [span_of(segment.length_of(stream.initial)).lo for stream in self.streams]
            length = min(
                max(capacity - start * (not self.is_direct), 0) // stream.count
                for start, stream in zip(starts, self.streams, strict=True)
            )
        if planner.setting.needs_capacity and here.options.capacity is None:
            lists = [
                state.slot.label
                for state in planner.states.values()
                if isinstance(state.slot, journal.Items)
            ]
            raise Refusal(
                f"{reuse.name_of(planner) or (lists or ['a list'])[0]} grows in a loop whose number of iterations depends on traced data, so nothing bounds its length",
                "Pass `capacity=N` to `convert`, or loop over a fixed `range` and `break`",
                where=self.spec.where,
            )
        return length

    def _loop(self) -> tuple[Loop, list[Any], list[Any]]:
        planner, trace = self.planner, self.planner.trace
        traced = trace.traced
        assert traced is not None
        used = traced.program.used()
        rows = [row for row in trace.rows if traced.variable(row[2]) in used]
        tables = [
            table
            for table in trace.iteration.level.tables
            if traced.variable(table.placeholder) in used
        ]
        replay = planner.replay()
        self.replayed = [item for item in planner.carried if item.atom]
        columns, self.finals = replay.results(
            planner.count,
            planner.most,
            tables,
            [replay.carried[item.atom] for item in self.replayed if item.atom],
        )
        row_inputs = [*(row[2] for row in rows), *(table.placeholder for table in tables)]
        carry_inputs = [*(item.placeholder for item in self.on_device), *trace.faults_in]
        body, consts = traced.closed(
            [trace.index, trace.active, *row_inputs, *carry_inputs], context.session().lifted
        )
        variables = functools.partial(map, traced.variable)
        inputs = Inputs(
            body.inputs[: len(consts)],
            traced.variable(trace.index),
            traced.variable(trace.active),
            list(variables(row_inputs)),
            list(variables(carry_inputs)),
        )
        stops = planner.stops or planner.halts_on_fault
        emitted = body.outputs[len(carry_inputs) : len(body.outputs) - stops]
        outputs = Outputs(
            body.outputs[: len(carry_inputs)], emitted, body.outputs[-1] if stops else None
        )
        strides = [*(row[1] for row in rows), *[Stride(0, 1)] * len(tables)]
        is_fixed = (
            not stops
            and type(planner.count) is int
            and self.go is True
            and self.length == planner.count
        )
        loop = Loop(
            inputs, body.eqns, outputs, strides, self.length, is_fixed, here.options.checkpoint
        )
        self.size = _bytes(loop)
        if not self.is_direct and planner.setting.needs_capacity and self.size > _ALLOCATABLE:
            raise Refusal(
                f"capacity={here.options.capacity} needs {self.size:,} bytes for this loop, which cannot be allocated",
                "Pass a smaller `capacity`",
                where=self.spec.where,
            )
        return loop, consts, [*(row[0] for row in rows), *map(_table, columns, tables)]

    def _carry(self) -> list[Any]:
        """The arrays that the loop starts from, in the current trace."""
        arrays = []
        for state in self.planner.states.values():
            if state.carried:
                for item, initial in zip(state.carried, state.pack_initial(), strict=True):
                    item.initial = initial
                    arrays += [] if item.placeholder is None else [item.first(initial)]
        return [*arrays, *[np.int32(0)] * self.planner.fault_width]

    def _count(self, loop: Loop) -> Any:
        count = self.planner.count
        if count is None or (type(count) is int and count == loop.length):
            return None
        return numbers.array_of(count, index_dtype(self.planner.most))

    def _run_traced(self, loop: Loop, consts: list[Any], arrays: list[Any]) -> Results:
        carry, go = self._carry(), None
        if not loop.is_fixed:
            # Under `vmap` an untaken branch still runs, and a loop in it might never end.
            flags = [
                flag
                for flag in (faults.reached(), None if self.go is True else self.go.array())
                if flag is not None
            ]
            go = functools.reduce(jnp.logical_and, flags) if flags else None
        if not context.session().lifted or any(
            region.is_call and region.staged for region in context.regions()
        ):
            loop = dataclasses.replace(loop, derivative=self._derivative())
        return run.run(
            loop,
            Operands(program.opaque(consts), arrays, carry, self._count(loop), go),
            here.options.optimize,
        )

    def _derivative(self) -> Derivative:
        where, capacity, checks = self.spec.where, here.options.capacity, here.options.checks
        message = f"this loop is being differentiated and ran past capacity={capacity} iterations. Pass a larger `capacity` to `convert`"

        def exceeded(flag: Any) -> None:
            if checks:
                faults.check(
                    (flag.astype(np.int32),),
                    [faults.Fault(faults.CapacityExceeded, message, where)],
                )

        reason = "reverse-mode differentiation needs a bound on the iterations of this loop, and it has none"
        remedy = "Pass `capacity=N` to `convert`, or loop over a fixed `range` and `break`"
        return Derivative(
            capacity, exceeded, lambda: ConversionError(describe(where, reason, remedy))
        )

    def _run_directly(self, loop: Loop, consts: list[Any], arrays: list[Any]) -> Results:
        planner, session = self.planner, context.session()
        if (
            planner.setting.needs_capacity
            and self.size > max(memory_limit() // 8, 1)
            and _capacities.get(self.spec.where) is None
            and here.options.capacity > 1
        ):  # type: ignore[operator]
            raise _OutOfRoom(-1)
        if (planner.fault_width or planner.setting.needs_capacity) and _has_foreign_effects(loop):
            raise Refusal(
                "the loop has callbacks of its own, which would repeat if it had to be run again",
                "Use `print`, or call it under `jax.jit`",
                where=self.spec.where,
            )
        setup, seeds = Tracing().run(self._setup).closed([], (np.number,))
        count = self._count(loop)
        options = here.options

        def compiled(*values: Any) -> Results:
            seeds, rest = values[: len(setup.inputs)], values[len(setup.inputs) :]
            fault, *carry = setup(*seeds)
            carry, constant = carry[: len(loop.inputs.carry)], carry[len(loop.inputs.carry) :]
            operands = Operands(
                rest[: len(consts)],
                rest[len(consts) : len(consts) + len(arrays)],
                carry,
                *rest[len(consts) + len(arrays) :],
            )
            return run.run(loop, operands, options.optimize), fault, constant

        extra = [*arrays, *([] if count is None else [count])]
        avals = [*(var.aval for var in (*setup.inputs, *loop.inputs.consts)), *map(_aval, extra)]
        key = cache.Fingerprint(
            setup,
            loop.body,
            avals,
            loop.strides,
            loop.length,
            loop.is_fixed,
            len(loop.outputs.carry),
            len(consts),
            options.optimize,
        )
        reuse.before_running(planner, key)
        printed, skipping = session.printed, session.already_printed
        results, overflowed, constant = cache.call(key, compiled, avals, [*seeds, *consts, *extra])
        for item, array in zip(self._packed_in_setup(), constant, strict=True):
            item.initial = array
        if any(eqn.effects for eqn in loop.eqns):
            jax.block_until_ready(results)
            jax.effects_barrier()
        try:
            self._check_directly(loop, results, overflowed)
        except Abandon:
            session.already_printed = max(skipping, session.printed - printed)
            session.printed = printed
            raise
        return results  # type: ignore[no-any-return]

    def _setup(self) -> list[Any]:
        with context.Region(journal.Journal(), staged=True) as region:
            carry = self._carry()
        context.region().entangled.update(region.entangled)
        return [
            region.fault[0] if region.fault else np.int32(0),
            *carry,
            *(item.initial for item in self._packed_in_setup()),
        ]

    def _packed_in_setup(self) -> list[Carried]:
        return [
            item
            for item in self.planner.carried
            if not item.plan.varies and isinstance(item.initial, jax.core.Tracer)
        ]

    def _check_directly(self, loop: Loop, results: Results, overflowed: Any) -> None:
        planner = self.planner
        code = int(results.carry[len(self.on_device)]) if planner.fault_width else 0
        if loop.is_fixed:
            return
        early = int(overflowed)
        if early or code:
            fault = list(context.session().faults)[(early or code) - 1]
            if fault.kind is faults.CapacityExceeded and planner.setting.needs_capacity:
                raise _OutOfRoom(self.size)
            raise Raises(0 if early else int(results.trips) - 1)
        trips = int(results.trips)
        if (
            planner.bound is None
            and trips == loop.length
            and bool(results.go)
            and trips < planner.most
        ):
            raise _OutOfRoom(self.size)
        if (
            planner.setting.needs_capacity
            and 64 * trips < here.options.capacity > 8 * _FIRST_CAPACITY
        ):  # type: ignore[operator]
            _capacities.put(self.spec.where, here.options.capacity // 8)  # type: ignore[operator]

    def _commit(self, loop: Loop, results: Results) -> Ending:
        planner = self.planner
        trips, go = planner.count, True
        if planner.is_dynamic:
            context.session().is_data_dependent = True
            at_least = int(
                self.go is True and (planner.count is None or span_of(planner.count).lo > 0)
            )
            if planner.stops or planner.count is None or self.go is not True:
                most = planner.most if loop.length is None else min(planner.most, loop.length)
                trips = numbers.from_array(results.trips, int, Span(min(at_least, most), most))
            go = numbers.from_array(results.go, bool)
        if not self.is_direct:
            self._report_faults(loop, results, trips, go)
        outputs = dict(zip(map(id, self.on_device), results.carry, strict=False)) | dict(
            zip(map(id, self.replayed), self.finals, strict=True)
        )
        stacked, values = iter(results.stacked), []
        for state in planner.states.values():
            leaves = [
                self._with_provenance(item, item.final(outputs.get(id(item)), trips))
                for item in state.carried
            ]
            arrays = [
                provenance.share(next(stacked), provenance.memory(array) - {provenance.SHARED})
                for array in state.emitted
            ]
            values.append((state.slot, state.finish(leaves, arrays, trips, loop.length)))
        for slot, value in values:
            slot.write(value) if slot in (planner.exit, planner.returned) else store(slot, value)
        exits = planner.trace.exits | {Exit.NEXT}
        jump = jumps.make(planner.exit.read(), exits, planner.returned.read())
        return Ending(
            jump,
            trips,
            go and not planner.is_counted if type(go) is bool else go,
            reuse.summary(planner, loop),
        )

    def _with_provenance(self, item: Any, value: Any) -> Any:
        if item.placeholder is None or not provenance.memory(value):
            return value
        memory = provenance.memory(item.after) - {provenance.SHARED}
        for other in self.on_device:
            if memory & provenance.memory(other.placeholder):
                memory |= provenance.memory(other.initial)
        return provenance.share(value, memory)

    def _report_faults(self, loop: Loop, results: Results, trips: Any, go: Any) -> None:
        planner = self.planner
        if planner.fault_width:
            faults.record(tuple(results.carry[len(self.on_device) :]))
        if planner.bound is None and loop.length is not None:
            unfinished = arithmetic.both(
                go,
                True
                if planner.count is None
                else numbers.from_array(results.trips, int) < planner.count,
            )
            message = f"a list has outgrown capacity={here.options.capacity}. Pass a larger `capacity` to `convert`"
            faults.require(arithmetic.negate(unfinished), faults.CapacityExceeded, message)


#: No machine holds a buffer of this many bytes, and XLA is slow to say so.
_ALLOCATABLE = 2**40


def _aval(value: Any) -> Any:
    return jax.typeof(value)


def _table(column: Any, table: Any) -> Any:
    return column if isinstance(column, jax.Array) else segment.buffer.cast(column, table.dtype)


def _bytes(loop: Loop) -> int:
    def size(atoms: Sequence[Any]) -> int:
        return sum(math.prod(atom.aval.shape) * atom.aval.dtype.itemsize for atom in atoms)

    return size(loop.inputs.carry) + size(loop.outputs.emitted) * (loop.length or 0)


def _has_foreign_effects(loop: Loop) -> bool:
    def foreign(eqns: Sequence[Any]) -> bool:
        for eqn in eqns:
            if eqn.effects and eqn.params.get("name") != "staged_print":
                inner = list(jax.extend.core.jaxprs_in_params(eqn.params))
                if not inner or any(foreign(jaxpr.eqns) for jaxpr in inner):
                    return True
        return False

    return foreign(loop.eqns)
