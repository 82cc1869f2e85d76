"""The direct calls of one function under `convert`, and two shortcuts for those that repeat.

A call that can reach nothing of JAX's runs as it was written. One that differs from many before it
only in the values of its JAX arrays runs as a `ReplayedCall`. Every other call runs converted.
"""

from __future__ import annotations

import dataclasses
import os
import threading
from collections.abc import Callable, Hashable

import jax

from autolist import conversion
from autolist.backends import target
from autolist.jitting import repeats
from autolist.jitting.inputs import CallInputs
from autolist.jitting.replays import Missed, ReplayedCall
from autolist.jitting.tracing import Invocation, ignores_float_errors
from autolist.runtime.core.context import Bookkeeping, Gate, Options, Session
from autolist.runtime.core.recent import Recent
from autolist.runtime.looping import handover

#: Compiling a replay takes about as long as so many converted calls do.
_CALLS_BEFORE_A_REPLAY = 64
_MOST_REPLAYS = 8
#: The calls and iterations in Python before the first look at whether JAX is within reach.
_FIRST_WAIT = 64
#: Code with one of these names may do something else when it is traced.
_ABOUT_TRACING = frozenset(
    """Tracer config core errors is_concrete to_concrete_value ensure_compile_time_eval
    ConcretizationTypeError TracerArrayConversionError TracerBoolConversionError""".split()
)


class DirectCalls(Bookkeeping):
    def __init__(self, options: Options, gate: Gate) -> None:
        self._options, self._gate = options, gate
        #: The steps that converted calls have taken: since the last look, and in the last call.
        self._steps, self._last_steps, self._wait = 0, 0, _FIRST_WAIT
        self._inputs_of, self._lock = repeats.Lister(), threading.Lock()
        self._calls_with_loops, self._tries, self._capacity = 0, 0, 0
        #: By the key of their inputs: the number of calls, their `ReplayedCall`, or False for none.
        self._known = Recent(64)

    def __call__(self, call: Invocation, converted: Callable[[Session], object]) -> object:
        """`converted` makes the call in the usual way."""
        if self._steps >= self._wait:
            if handover.is_without_jax(call.fn, call.args, call.kwargs, self._last_steps):
                return handover.call(call.fn, *call.args, **call.kwargs)
            self._steps, self._wait = 0, 4 * self._wait
        # Listing the inputs takes time too, so it waits until the function is seen to repeat.
        if self._calls_with_loops < _CALLS_BEFORE_A_REPLAY // 2 or _is_debugged():
            return self._counted(converted)
        inputs = self._inputs_of(call)
        if (key := _key(inputs)) is None:
            self._calls_with_loops = 0
            return self._counted(converted)
        known = self._known.get(key, 0)
        if type(known) is ReplayedCall:
            try:
                return known(inputs)
            except Missed:
                self._known.put(key, known.is_worth_keeping and known)
        result = self._counted(converted)
        if type(known) is int:
            is_due = known >= _CALLS_BEFORE_A_REPLAY // 2
            self._known.put(key, self._replay(call, key, result) if is_due else known + 1)
        return result

    def _counted(self, converted: Callable[[Session], object]) -> object:
        result = converted(session := Session(self._gate))
        self._last_steps, self._capacity = 1 + session.steps, session.largest_capacity
        self._steps += 0 if session.loops_staged else self._last_steps
        self._calls_with_loops += session.loops_staged > 0
        return result

    def _replay(self, call: Invocation, key: Hashable, result: object) -> ReplayedCall | bool:
        with self._lock:
            if self._tries == _MOST_REPLAYS or _key(inputs := CallInputs(*call)) != key:
                return False
            self._tries += 1
            options = dataclasses.replace(self._options, capacity=self._capacity or None)
            try:
                return ReplayedCall(call, inputs, result, options, self._gate)
            except Missed:
                return False


def _is_debugged() -> bool:
    """Whether a line or an operation by itself may matter to the caller."""
    config = jax.config.jax_debug_nans, jax.config.jax_debug_infs  # type: ignore[attr-defined]
    return any(config) or conversion.is_watched() or not ignores_float_errors()


def _key(inputs: CallInputs) -> Hashable | None:
    """All that a replay depends on but the values of the arrays. None if that cannot be listed."""
    if inputs.problem or inputs.has_hidden_state or inputs.may_name(_ABOUT_TRACING):
        return None
    if not all(isinstance(array, jax.Array) for array in inputs.arrays):
        return None
    # The key does not say which scalars are one object.
    if len(set(map(id, inputs.arrays)) - inputs.constants.keys()) < len(inputs.arrays):
        return None
    settings = os.environ.get(target.TARGET_VARIABLE), os.environ.get(target.BACKEND_VARIABLE)
    return inputs.key, repr(inputs.numbers), settings
