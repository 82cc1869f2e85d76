"""The decorator, and the choice at each call between a cached program, a new one and Python."""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
import warnings
from collections.abc import Callable, Hashable
from typing import TypeVar, cast, overload

import numpy as np

from autolist import api, causes
from autolist.errors import ConversionError, StagingWarning
from autolist.jitting import conflicts, repeats, specialising, tracing, transformed
from autolist.jitting.echo import Echo
from autolist.jitting.inputs import CallInputs
from autolist.jitting.program import Assumptions, Executable, Stopped
from autolist.jitting.specialising import Failure
from autolist.jitting.tracing import Invocation
from autolist.runtime.core import context, faults, graph, nodes, rules
from autolist.runtime.core.context import Options
from autolist.runtime.core.recent import Recent
from autolist.runtime.dispatch import foreign
from autolist.runtime.lists.tensor_list import TensorList

F = TypeVar("F", bound=Callable[..., object])

_MOST_PROGRAMS = 64
#: After so many compilations of one function, the user is told what keeps changing.
_MANY_COMPILATIONS = 8


class _Family:
    """The programs for one structure of the inputs, by the values of their constant numbers."""

    def __init__(self, attempt: Assumptions) -> None:
        #: What the last trace had to assume, and so where the next one starts.
        self.attempt = attempt
        self._programs = Recent(_MOST_PROGRAMS)

    def _key(self, inputs: CallInputs, attempt: Assumptions) -> Hashable:
        return attempt.constant, repr([inputs.numbers[i] for i in sorted(attempt.constant)])

    def find(self, inputs: CallInputs) -> Executable | Failure | None:
        return cast(
            Executable | Failure | None, self._programs.get(self._key(inputs, self.attempt))
        )

    def add(self, inputs: CallInputs, attempt: Assumptions, program: Executable | Failure) -> None:
        self._programs.put(self._key(inputs, attempt), program)
        self.attempt = attempt


class JittedFunction(api.ConvertedFunction):
    """What `jit` returns."""

    def __init__(self, fn: Callable[..., object], options: Options) -> None:
        super().__init__(fn, options)
        self._settings, self._inputs_of = options, repeats.Lister()
        self._on_jax = api.ConvertedFunction(fn, options)
        #: A `_Family` for each structure of the inputs.
        self._families = Recent(_MOST_PROGRAMS)
        self._lock, self._compilations, self._warned = threading.RLock(), 0, set[str]()
        self._last: tuple[tuple[object, ...], dict[int, str]] = (), {}

    def __repr__(self) -> str:
        return f"<jitted {self._fn!r}>"

    def __reduce__(self) -> str | tuple[object, ...]:
        reduced = super().__reduce__()
        return reduced if isinstance(reduced, str) else (_unpickled, reduced)

    def _resolve(self) -> Callable[..., object]:
        """What converted code calls. Only a caller that is under `jit` too can trace into it."""
        return super()._resolve() if rules.current().arrays else foreign.unknown(self.__call__)

    def _as_written_(self) -> None:
        return None

    def __call__(self, /, *args: object, **kwargs: object) -> object:
        call = Invocation(self._fn, args, kwargs)
        inputs, is_direct = self._inputs_of(call), context.is_direct()
        if inputs.uses_jax or is_direct and not all(map(_is_numpys, inputs.arrays)):
            result = self._on_jax(*args, **kwargs)
            return graph.Rewrite(_as_list)(result) if is_direct else result
        if not is_direct:
            return transformed.run(call, inputs, self._settings)
        if not tracing.ignores_float_errors():
            inputs.problem = causes.RAISES_ON_FLOAT_ERRORS
        if inputs.problem is not None:
            return self._in_python(call, Failure(inputs.problem.message(call.where)))
        return self._compiled(call, inputs)

    def _compiled(self, call: Invocation, inputs: CallInputs) -> object:
        if (family := self._families.get(inputs.key)) is None:
            family = _Family(specialising.first_attempt(self._settings))
            self._families.put(inputs.key, family)
        program, echo = family.find(inputs) or self._compile(call, inputs, family), None
        while isinstance(program, Executable):
            if cause := conflicts.find(call, inputs, program.written, program.changed):
                return self._in_python(call, Failure(cause.message(call.where)))
            echo = echo or (Echo() if program.prints else None)
            try:
                return program.run(inputs, echo if program.prints else None)
            except Stopped as stopped:
                kind, message, where = stopped.fault
            failure = Failure(
                f"{where or call.where}: {message}", issubclass(kind, ConversionError)
            )
            if kind is faults.CapacityExceeded and self._settings.capacity is not None:
                raise ConversionError(failure.message)
            larger = kind is faults.CapacityExceeded and specialising.with_more_room(program)
            program = self._compile(call, inputs, family, larger) if larger else failure
        with echo.as_stdout() if echo else contextlib.nullcontext():
            return self._in_python(call, program)

    def _compile(
        self,
        call: Invocation,
        inputs: CallInputs,
        family: _Family,
        larger: Assumptions | None = None,
    ) -> Executable | Failure:
        with self._lock:
            if larger is None and (known := family.find(inputs)):  # Another thread came first.
                return known
            attempt, program = specialising.traced(call, inputs, larger or family.attempt)
            family.add(inputs, attempt, program)
            if larger is None:
                self._note_compilation(call, inputs, attempt)
        return program

    def _note_compilation(self, call: Invocation, inputs: CallInputs, attempt: Assumptions) -> None:
        values = {i: repr(inputs.numbers[i]) for i in sorted(attempt.constant)}
        (old_key, old_values), self._last = self._last, (inputs.key, values)
        self._compilations += 1
        if self._compilations != _MANY_COMPILATIONS:
            return
        if old_key == inputs.key:
            place = next((i for i in values if values[i] != old_values.get(i)), 0)
            what = f"the value of {call.name_of(inputs, place, 'numbers')}, which a shape may need"
        else:
            differ = (i for i, pair in enumerate(zip(old_key, inputs.key)) if pair[0] != pair[1])
            place = next(differ, len(old_key))
            what = f"the type, shape or contents of {call.name_of(inputs, place, 'key')}"
        self._warn(call, f"this function keeps being compiled again, for changes in {what}")

    def _in_python(self, call: Invocation, failure: Failure) -> object:
        """If Python raises too, its exception is the answer, and there is nothing to warn of."""
        if self._settings.strict and failure.is_certain:
            raise ConversionError(failure.message)
        with tracing.apart():
            result = call.fn(*call.args, **call.kwargs)
        if self._settings.strict:
            raise ConversionError(failure.message)
        self._warn(call, f"this function runs in Python. {failure.message}")
        return result

    def _warn(self, call: Invocation, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            warnings.warn_explicit(message, StagingWarning, *call.where or ("<unknown>", 0))


def _is_numpys(array: object) -> bool:
    return isinstance(array, np.ndarray | np.generic)


def _as_list(value: object) -> object:
    if isinstance(value, TensorList):
        return list(value)
    return nodes.inside(value, nodes.Layout.build) if type(value) in (tuple, list, dict) else value


# Pickles name this function, so it must stay where it is.
def _unpickled(make: Callable[..., object], args: tuple[object, ...]) -> object:
    fn = make(*args)
    if type(fn) is not api.ConvertedFunction:
        return fn
    return JittedFunction(fn._fn, fn._options or Options())


@overload
def jit(
    fn: F,
    *,
    capacity: int | None = None,
    strict: bool = False,
    checks: bool = True,
    checkpoint: bool = False,
    optimize: bool = True,
) -> F: ...
@overload
def jit(
    fn: None = None,
    *,
    capacity: int | None = None,
    strict: bool = False,
    checks: bool = True,
    checkpoint: bool = False,
    optimize: bool = True,
) -> Callable[[F], F]: ...
def jit(
    fn: object = None,
    *,
    capacity: int | None = None,
    strict: bool = False,
    checks: bool = True,
    checkpoint: bool = False,
    optimize: bool = True,
) -> object:
    """Compile a whole function that is written in NumPy. Use it with or without arguments.

    It returns what the function would, and makes the same changes to its arguments. What cannot be
    compiled runs in Python, with a warning. The options are those of `convert`, but for these:

    Args:
        capacity: Lists grow by themselves in a direct call. With this they are bounded instead.
        strict: Raise `ConversionError` instead of running in Python.
    """
    capacity = api.checked_capacity(capacity, sys._getframe(1))
    options = Options(capacity, strict, checks, checkpoint, optimize)
    return functools.partial(_jitted, options=options) if fn is None else _jitted(fn, options)


def _jitted(fn: object, options: Options) -> object:
    if isinstance(fn, classmethod | staticmethod):
        return type(fn)(cast(Callable[..., object], _jitted(fn.__func__, options)))
    if not callable(fn):
        raise TypeError(f"jit takes a function, got {type(fn).__name__}")
    if isinstance(fn, api.ConvertedFunction) and fn._options is not None:
        options = options.within(fn._options)
        fn = fn._fn
    api.claim_package(fn)
    return JittedFunction(fn, options)
