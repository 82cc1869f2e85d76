"""A function compiled for one structure of inputs, and one value of each constant number."""

from __future__ import annotations

import dataclasses
import functools
import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

import jax
import numpy as np

from autolist import causes
from autolist.jitting import runners, tracing
from autolist.jitting.echo import Echo
from autolist.jitting.inputs import CallInputs
from autolist.jitting.numpy_gate import NUMPY_GATE
from autolist.jitting.outputs import Builder, Call, Column, Packer, with_old_arrays
from autolist.jitting.tracing import Copies, Invocation
from autolist.runtime.core import table
from autolist.runtime.core.context import Options, Session
from autolist.runtime.core.faults import Fault
from autolist.runtime.core.refusal import Refusal
from autolist.runtime.dispatch import text
from autolist.runtime.heap.journal import Journal
from autolist.runtime.heap.slots import Items, Slot
from autolist.runtime.library.ndarrays import streams


class Assumptions(NamedTuple):
    """What a trace is to assume."""

    options: Options
    #: The positions of the numbers that are compiled in.
    constant: frozenset[int] = frozenset()
    follows_addresses: bool = False


class Change(NamedTuple):
    #: The position of the object, and the kind and name of the slot in it.
    owner: int
    kind: type[Slot]
    name: str
    value: Builder
    #: Whether it may still hold an input array, of which the program only has a copy.
    may_keep: bool


class Stopped(Exception):
    """The program has met a run-time error, and has changed nothing."""

    def __init__(self, fault: Fault) -> None:
        self.fault = fault


class Executable:
    def __init__(self, call: Invocation, inputs: CallInputs, attempt: Assumptions) -> None:
        self.attempt = attempt
        self._constants = inputs.constants  # The key has their identities.
        self._traced = [i for i in range(len(inputs.numbers)) if i not in attempt.constant]
        self._lock, self._echo, self.prints = threading.Lock(), Echo(), False
        trace = functools.partial(self._trace, call, inputs)
        with tracing.numpy_settings():
            traced = jax.jit(lambda *values: trace(values)).trace(*self._arguments(inputs))
            self._runner = runners.runner_for(traced, attempt.options.optimize, self.written)
        self.bytes = self._runner.bytes

    def _arguments(self, inputs: CallInputs) -> list[object]:
        given = map(inputs.numbers.__getitem__, self._traced)
        return [*inputs.arrays, *[np.array(x) if type(x) is list else x for x in given]]

    def _trace(
        self, call: Invocation, real: CallInputs, values: Sequence[jax.Array]
    ) -> list[jax.Array]:
        session = Session(NUMPY_GATE._replace(rules=NUMPY_GATE.rules.but({id(print): self._print})))
        session.where, session.follows_addresses = call.where, self.attempt.follows_addresses
        session.may_restart, session.falls_back = not session.follows_addresses, True
        options = dataclasses.replace(self.attempt.options, strict=True)
        arrays, rest = values[: len(real.arrays)], values[len(real.arrays) :]
        with tracing.as_one_block(session, options) as (region, record):
            copies = Copies(call, real, arrays, dict(zip(self._traced, rest)))
            outputs = self._outputs(copies, copies.run(), record)
        self._faults, self._can_stop = list(session.faults), bool(region.fault)
        return [*outputs, *region.fault[:1]]

    def _outputs(self, copies: Copies, result: object, record: Journal) -> list[jax.Array]:
        changed = [(owner, slot, _contents(slot)) for owner, slot in copies.changes(record)]
        given = copies.arrays()
        packer = Packer(copies.inputs, given, [result, [value for *_, value in changed]])
        self._result = packer.pack(result)
        self._changes = []
        for owner, slot, value in changed:
            build: Builder
            if type(value) is table.Table:
                build = packer.entries(value)
            elif type(slot) is Items:
                build = packer.items(cast(list[object], value))
            else:
                build = packer.pack(value)
            self._changes.append(
                Change(owner, type(slot), slot.name, build, packer.may_hold_an_input(value))
            )
        self.written = {i: packer.output(given[i]) for i in copies.written()}
        self.changed = [(change.owner, change.name) for change in self._changes]
        self._drawn = {
            i: list(map(packer.output, stream.saved()))
            for i, stream in enumerate(copies.streams)
            if copies.has_drawn(record, stream)
        }
        return packer.arrays

    def _print(self, *values: object, file: object = None, **options: object) -> None:
        if file is not None:
            raise Refusal(causes.NO_NUMPY_RULE.of(what="`print` with `file=`"))
        self.prints = True
        cast(Callable[..., None], text.print_)(*values, file=self._echo, **options)

    def run(self, inputs: CallInputs, echo: Echo | None) -> object:
        """`echo` is for a program that `prints`."""
        arrays, arguments = cast(list[Column], inputs.arrays), self._arguments(inputs)
        at_risk = self._runner.overwritten if self._can_stop else ()
        before = [(arrays[position], arrays[position].copy()) for position in at_risk]
        if echo is None:
            outputs = self._runner(arguments)
        else:
            with self._lock, self._echo.continuing(echo):
                outputs = self._runner(arguments)
                jax.effects_barrier()
        if self._can_stop and outputs[-1]:
            for array, saved in before:
                np.copyto(array, saved)
            raise Stopped(self._faults[int(outputs[-1]) - 1])
        call = Call(inputs, outputs, {})
        result, values = self._result(call), [change.value(call) for change in self._changes]
        for position, place in self.written.items():
            if outputs[place] is not arrays[position]:
                np.copyto(arrays[position], outputs[place])
        for position, places in self._drawn.items():
            streams.restore(inputs.generators[position][0], *[outputs[i] for i in places])
        for change, value in zip(self._changes, values):
            slot = change.kind(inputs.objects[change.owner], change.name)
            slot.write(with_old_arrays(slot.read(), value, inputs) if change.may_keep else value)
        return result


def _contents(slot: Slot) -> object:
    """What the slot holds; for the contents of a dict or a set with traced keys, its `Table`."""
    return not slot.name and table.inside(slot.owner) or slot.read()
