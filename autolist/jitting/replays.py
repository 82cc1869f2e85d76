"""A direct call under `convert` as one compiled program, for when only its arrays have changed.

A direct call looks at its data between its loops, and a trace cannot. So the program assumes the
usual course: each loop runs at least once, ends soon, and raises nothing. If the data has it
otherwise the call is made again, converted. That is safe, as one that changes anything gets no
replay.
"""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Callable, Sequence
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from autolist.jitting import tracing
from autolist.jitting.inputs import CallInputs
from autolist.jitting.tracing import Copies, Invocation
from autolist.runtime.core import interrupts, nodes
from autolist.runtime.core.context import Gate, Options, Session
from autolist.runtime.core.refusal import Abandon
from autolist.runtime.dispatch.departure import Departure
from autolist.runtime.lists.tensor_list import TensorList

#: Makes a result from the program's outputs.
Builder = Callable[[Sequence[jax.Array]], object]
_CONSTANTS = (bool, int, float, complex, str, bytes, type(None))
_FAMILIES = "sequence", "dict", "record"
_MOST_MISSES = 4


class Missed(Exception):
    """The call has to be made converted."""


class _WeakCopies(Copies):
    """JAX's arrays keep their weak types."""

    @staticmethod
    def own(array: jax.Array) -> jax.Array:
        return cast(jax.Array, lax.copy_p.bind(array))


class ReplayedCall:
    def __init__(
        self, call: Invocation, inputs: CallInputs, result: object, options: Options, gate: Gate
    ) -> None:
        """`result` is what the call gave converted. Raises `Missed` unless this gives it too."""
        self._constants = inputs.constants  # The key has their identities.
        self._options, self._gate = dataclasses.replace(options, strict=True, checks=True), gate
        self._misses, self._hits, self._expected = 0, 0, list[tuple[Builder, object]]()
        #: None after the first trace. If JAX asks for another, as when a weak type or one of its
        #: settings changes, the call is a miss.
        self._to_trace: tuple[Invocation, CallInputs, object] | None = call, inputs, result
        self._program = jax.jit(self._trace)
        try:
            if self._program.trace(*inputs.arrays).jaxpr.effects:
                raise Missed
            outputs = self._run(inputs)
            if not all(_is_same(build(outputs), real) for build, real in self._expected):
                raise Missed
        except (Abandon, Exception) as error:
            interrupts.let_through(error)
            raise Missed from None
        finally:
            self._to_trace, self._expected = None, []

    @property
    def is_worth_keeping(self) -> bool:
        return self._misses < _MOST_MISSES + self._hits // 8

    def __call__(self, inputs: CallInputs) -> object:
        try:
            result = self._build(self._run(inputs))
        except Exception as error:
            interrupts.let_through(error)
            self._misses += 1
            raise Missed from None
        self._hits += 1
        return result

    def _run(self, inputs: CallInputs) -> list[jax.Array]:
        outputs, fault = self._program(*inputs.arrays)
        if fault is not None and np.asarray(fault):
            raise Missed
        return cast(list[jax.Array], outputs)

    def _trace(self, *arrays: jax.Array) -> tuple[list[jax.Array], jax.Array | None]:
        if self._to_trace is None:
            raise Missed
        (call, inputs, result), self._to_trace = self._to_trace, None
        session = Session(self._gate)
        session.where, session.is_replay = call.where, True
        with tracing.as_one_block(session, self._options) as (region, journal):
            copies = _WeakCopies(call, inputs, arrays, {})
            traced = copies.run()
            if copies.changes(journal):
                raise Missed
            matcher = _Matcher([*inputs.arrays, *inputs.objects, *inputs.constants.values()])
            self._build = matcher.builder(result, Departure(region, False).value(traced))
        if session.looks_at_data:
            raise Missed
        self._expected = matcher.expected
        return matcher.outputs, region.fault[0] if region.fault else None


class _Matcher:
    """Goes through a real result and a traced one side by side."""

    def __init__(self, given: Sequence[object]) -> None:
        self.outputs: list[jax.Array] = []
        #: The parts of the real result that the program computes.
        self.expected: list[tuple[Builder, object]] = []
        self._seen = set(map(id, given))

    def builder(self, real: object, traced: object) -> Builder:
        if type(real) in _CONSTANTS and type(traced) is type(real) and repr(real) == repr(traced):
            return lambda outputs: real
        if type(real) in (bool, int):
            number = self._output(traced)
            return self._checked(real, lambda outputs: np.asarray(number(outputs)).item())
        # A program gives new objects, where the call gives one of its inputs, or one object twice.
        if id(real) in self._seen:
            raise Missed
        self._seen.add(id(real))
        if isinstance(real, jax.Array):
            is_padded = type(traced) is TensorList  # As an array of traced length leaves a trace.
            return self._checked(real, self._rows(traced) if is_padded else self._output(traced))
        (layout, leaves), (theirs, tracers) = _split(real), _split(traced)
        if layout != theirs or len(leaves) != len(tracers):
            raise Missed
        parts = list(map(self.builder, leaves, tracers))
        return lambda outputs: layout.build([part(outputs) for part in parts])

    def _checked(self, real: object, build: Builder) -> Builder:
        self.expected.append((build, real))
        return build

    def _output(self, traced: object) -> Builder:
        if not isinstance(traced, jax.Array):
            raise Missed
        self.outputs.append(traced)
        return operator.itemgetter(len(self.outputs) - 1)

    def _rows(self, traced: object) -> Builder:
        layout, leaves = _split(traced)
        parts = list(map(self._output, leaves))

        def build(outputs: Sequence[jax.Array]) -> jax.Array:
            if not len(rows := layout.build([part(outputs) for part in parts])):
                raise Missed  # With no elements to go by, it may have another type, or none.
            return jnp.asarray(rows)

        return build


def _split(value: object) -> tuple[nodes.Layout, Sequence[object]]:
    if type(value) is TensorList:
        leaves, tree = jax.tree.flatten(value)
        return nodes.Layout("pytree", TensorList, tree), leaves
    has_plain_keys = not isinstance(value, dict) or all(type(key) in _CONSTANTS for key in value)
    if (found := nodes.split(value)) and found[0].family in _FAMILIES and has_plain_keys:
        return found
    raise Missed


def _is_same(output: object, real: object) -> bool:
    """To the last bit, which tells if compiling the call whole would round it differently."""
    if not (isinstance(real, jax.Array) and isinstance(output, jax.Array)):
        return type(output) is type(real) and output == real
    if jax.typeof(output) != jax.typeof(real) or output.sharding != real.sharding:
        return False
    if jax.dtypes.issubdtype(real.dtype, jax.dtypes.prng_key):
        return bool((output == real).all())
    return np.asarray(output).tobytes() == np.asarray(real).tobytes()
