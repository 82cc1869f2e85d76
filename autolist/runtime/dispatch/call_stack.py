"""A recursion as one staged loop, with the call stack in lists.

Each iteration begins the call that is due, and then goes on with a caller if one has its result.
A tail call puts nothing on the stack. Nor does a value that is the same in every call, such as
the array that is being sorted: it is assumed to be so until a trace shows that it is not.
"""

from __future__ import annotations

import dataclasses
import functools
import sys
from collections.abc import Sequence
from types import CodeType, FunctionType, MethodType, SimpleNamespace
from typing import NamedTuple

import jax

from autolist import causes
from autolist.errors import Location
from autolist.facts import Continuation, Obstacle
from autolist.runtime.branching.branches import Just, branch
from autolist.runtime.core import context, faults
from autolist.runtime.core.context import here
from autolist.runtime.core.refusal import Abandon, Refusal
from autolist.runtime.core.symbolic import ANYTHING
from autolist.runtime.dispatch import resuming
from autolist.runtime.dispatch.callbacks import Converted
from autolist.runtime.dispatch.resuming import Activation
from autolist.runtime.heap import births, journal, storage
from autolist.runtime.heap.journal import Entry
from autolist.runtime.lists import rope
from autolist.runtime.looping import loops
from autolist.runtime.numeric import arithmetic, numbers
from autolist.runtime.numeric.numbers import Number
from autolist.runtime.values import containers, padded

#: What is due, in place of the number of a function to begin, when a call has ended.
_RETURNING = -1
_MOST_FUNCTIONS = 12
#: Moving more elements than this takes longer than one of Python's calls.
_LARGEST_PART = 1024
_RESULT = "the result"


class CodeKey(NamedTuple):
    """What the code of a function has in common with all that is generated from it."""

    filename: str
    line: int
    name: str

    @staticmethod
    def of(code: CodeType) -> CodeKey:
        return CodeKey(code.co_filename, code.co_firstlineno, code.co_name)


#: A variable: its function, the label of the pause that it is kept at or 0, and its name.
_Place = tuple[CodeKey, int, str]


@dataclasses.dataclass
class Cycle:
    """What traces have shown of functions that call each other."""

    members: set[CodeKey]
    #: The places that do not always hold one of the first call's arguments.
    varying: set[_Place] = dataclasses.field(default_factory=set)
    inner_plans: dict[object, object] = dataclasses.field(default_factory=dict)


class CallCount(NamedTuple):
    """Of a recursion that does not depend on the data."""

    calls: int
    depth: int


class Replan(Abandon):
    """The cycle has changed, so the loop must be set up again."""

    def __init__(self, cycle: Cycle) -> None:
        self.cycle = cycle


class SlowerThanPython(Refusal):
    """For `autolist.jit`, which can leave the whole function to Python."""


def _require_cheap_calls(name: str, value: object) -> None:
    """A part of an array is passed at its full bound, so halving it would take quadratic time."""
    if padded.is_padded(value) and value.data.size > _LARGEST_PART and context.session().falls_back:
        raise SlowerThanPython(causes.PASSES_A_PART.of(name=name))


class DeferredCall:
    """A call whose arguments have been evaluated."""

    def __init__(self, callee: object, /, *args: object, **kwargs: object) -> None:
        self.callee, self.args, self.kwargs = callee, args, kwargs

    def unbound(self) -> tuple[object, tuple[object, ...]]:
        fn, args = self.callee, self.args
        while type(fn) is MethodType or isinstance(fn, Converted):
            if type(fn) is MethodType:
                args, fn = (fn.__self__, *args), fn.__func__
            else:
                fn = fn._fn
        return fn, args


def make(call: DeferredCall) -> object:
    return context.gate().call(call.callee)(*call.args, **call.kwargs)


def recurs(frame: _Routine, call: DeferredCall) -> bool:
    fn, _ = call.unbound()
    return type(fn) is FunctionType and CodeKey.of(fn.__code__) in frame.stack.cycle.members


def run(
    cycle: Cycle, fn: FunctionType, variables: dict[str, object], size: CallCount | None
) -> object:
    """The result of a call of `fn` that begins with these variables."""
    functions = [fn]
    while True:
        try:
            return _Stack(cycle, functions, variables, size).run()
        except Replan as replan:
            if replan.cycle is not cycle:
                raise


class _Routine(Activation):
    """One of the functions: its parts, the arguments of its next call, and its paused calls."""

    def __init__(self, stack: _Stack, fn: FunctionType, number: int) -> None:
        self.stack, self.fn, self.number = stack, fn, number
        self.definition = CodeKey.of(fn.__code__)
        parts = context.gate().continuations(fn, frozenset(x.name for x in stack.cycle.members))
        if isinstance(parts, Obstacle):
            cause = causes.CANNOT_PAUSE.of(name=fn.__name__, reason=parts.reason)
            raise Refusal(cause, Location(self.definition.filename, parts.line))
        self.parts: list[Continuation] = parts
        names = dict.fromkeys([*parts[0].names, _RESULT], ANYTHING)
        self.registers = births.new(SimpleNamespace(**names))
        self.paused = [stack.new_list() for _ in parts]

    def _runs_(self) -> Sequence[object]:
        return [self.stack]

    def pause(self, label: int, variables: dict[str, object], value: object) -> None:
        assert type(value) is DeferredCall
        self.stack.call(self, label, variables, value)

    def finish(self, result: object) -> None:
        owner = self.stack.routines[0] if self.stack.is_all_tail_calls else self
        self.stack.store(owner, {_RESULT: result})
        self.stack.assign(due=_RETURNING)


class _Stack(Activation):
    def __init__(
        self,
        cycle: Cycle,
        functions: list[FunctionType],
        variables: dict[str, object],
        size: CallCount | None,
    ) -> None:
        self.cycle, self.functions, self.size = cycle, functions, size
        self.capacity = None if size else here.options.capacity
        self.extent = len(functions), len(cycle.members)
        self.limit = max(sys.getrecursionlimit(), self.capacity or 0)
        #: An iteration begins a call, or returns to a caller, or both.
        self.most_steps = 2 * size.calls if size else self.limit
        self.routines = [_Routine(self, fn, number) for number, fn in enumerate(functions)]
        self.is_all_tail_calls = all(x.is_tail for each in self.routines for x in each.parts[1:])
        self.state = births.new(SimpleNamespace(due=0, depth=1, steps=0))
        #: For each paused call: which of `sites` it is at, and its depth.
        self.callers = self.new_list()
        #: A caller, the label of its pause, and the callee.
        self.sites: list[tuple[_Routine, int, _Routine]] = []
        first = self.routines[0]
        #: The first call's arguments, and for each place that always holds one, its name.
        self.given = births.new(SimpleNamespace())
        self.fixed: dict[_Place, str] = {}
        for name, value in variables.items():
            if (place := (first.definition, 0, name)) in cycle.varying:
                setattr(first.registers, name, value)
            else:
                setattr(self.given, self.fixed.setdefault(place, name), value)

    def new_list(self) -> list[object]:
        made: list[object] = births.new([])
        if self.capacity is None:
            containers.bound(made, self.size.depth if self.size else self.limit)
        return made

    def _holds_(self) -> Sequence[object]:
        return [self.given, *(x for each in self.routines for x in (each.registers, *each.paused))]

    def _runs_(self) -> Sequence[object]:
        return self.state, self.callers, *self.functions

    def run(self) -> object:
        capacity = here.options.capacity
        if self.size and capacity is not None:  # What has a bound of its own is not held to it.
            capacity = max(capacity, 2 * self.most_steps)
        with self.in_progress(), context.with_options(capacity=capacity):
            loops.at_once(self._goes_on, self._iteration, self.cycle.inner_plans)
        result = self._taken(self.routines[0], [_RESULT])
        if result is None:
            raise Refusal(causes.ENDLESS_RECURSION.of(name=self.functions[0].__name__))
        return result[_RESULT]

    def _goes_on(self) -> bool | Number:
        state = self.state
        if self.is_all_tail_calls:  # Counting the iterations shows the loop its bound.
            return arithmetic.both(state.due >= 0, state.steps <= self.most_steps)
        is_busy = arithmetic.either(state.due >= 0, containers.length(self.callers) > 0)
        if self.size:
            return arithmetic.both(is_busy, state.steps <= self.most_steps)
        return arithmetic.both(is_busy, state.depth <= self.limit)

    def _iteration(self) -> None:
        if self.extent != (len(self.functions), len(self.cycle.members)) or not (
            self.cycle.varying.isdisjoint(self.fixed)
        ):
            raise Replan(self.cycle)  # The trace that found this out was only a try of an old plan.
        for routine in self.routines:
            is_due = self.state.due == routine.number
            branch(is_due, functools.partial(self._begin, routine), Just(None))
        if self.is_all_tail_calls or self.size:
            self.assign(steps=self.state.steps + 1)
        if not self.is_all_tail_calls:
            has_caller = containers.length(self.callers) > 0
            branch(arithmetic.both(self.state.due < 0, has_caller), self._return, Just(None))

    def _begin(self, routine: _Routine) -> None:
        if (variables := self._taken(routine, routine.parts[0].names)) is not None:
            resuming.resume(routine.parts[0], routine, variables)

    def _return(self) -> None:
        site, depth = rope.pop_own(self.callers)
        self.assign(depth=depth)
        for number, (caller, label, callee) in enumerate(self.sites):  # It may grow meanwhile.
            branch(
                site == number, functools.partial(self._go_on, caller, label, callee), Just(None)
            )

    def _go_on(self, caller: _Routine, label: int, callee: _Routine) -> None:
        part, paused = caller.parts[label], caller.paused[label]
        names = [name for name in part.names if name != part.target]
        variables = self._among_the_given(caller, label, names)
        names = [name for name in names if name not in variables]
        if names and not paused or (result := self._taken(callee, [_RESULT])) is None:
            return
        variables |= zip(names, rope.pop_own(paused) if names else (), strict=True)
        resuming.resume(part, caller, variables | {str(part.target): result[_RESULT]})

    def call(
        self, caller: _Routine, label: int, variables: dict[str, object], call: DeferredCall
    ) -> None:
        fn, args = call.unbound()
        assert type(fn) is FunctionType
        callee, depth = self._routine(fn), self.state.depth
        self.store(callee, resuming.parameters(fn, args, call.kwargs))
        faults.require(depth < self.limit, RecursionError, "maximum recursion depth exceeded")
        if not (self.is_all_tail_calls or caller.parts[label].is_tail and callee is caller):
            if (site := (caller, label, callee)) not in self.sites:
                self.sites.append(site)
            if (capacity := here.options.capacity) is not None and self.capacity is not None:
                fits = containers.length(self.callers) < capacity
                cause = causes.RECURSION_TOO_DEEP.of(name=fn.__name__, capacity=capacity)
                faults.refuse_unless(fits, cause, faults.CapacityExceeded)
            journal.change(self.callers, self.callers.append, (self.sites.index(site), depth))
            if kept := self._varying(caller, label, dict(sorted(variables.items()))):
                paused = caller.paused[label]
                journal.change(paused, paused.append, tuple(kept.values()))
        self.assign(due=callee.number, depth=depth + 1)

    def _routine(self, fn: FunctionType) -> _Routine:
        if fn in self.functions:
            return self.routines[self.functions.index(fn)]
        if len(self.functions) == _MOST_FUNCTIONS:
            reason = "each call makes a new function"
            raise Refusal(causes.CANNOT_PAUSE.of(name=fn.__name__, reason=reason))
        self.functions.append(fn)
        raise Replan(self.cycle)

    def assign(self, **values: object) -> None:
        for name, value in values.items():
            journal.assign(Entry(self.state, name), value)

    def store(self, routine: _Routine, values: dict[str, object]) -> None:
        for name, value in self._varying(routine, 0, values).items():
            _require_cheap_calls(name, value)
            journal.assign(Entry(routine.registers, name), value)

    def _taken(self, routine: _Routine, names: Sequence[str]) -> dict[str, object] | None:
        """Empties these registers. None if no path that was traced so far has filled them."""
        values = self._among_the_given(routine, 0, names)
        rest = {name: getattr(routine.registers, name) for name in names if name not in values}
        if any(value is ANYTHING for value in rest.values()):
            return None
        for name in rest:
            journal.assign(Entry(routine.registers, name), ANYTHING)
        return values | rest

    def _among_the_given(
        self, routine: _Routine, label: int, names: Sequence[str]
    ) -> dict[str, object]:
        sources = {name: self.fixed.get((routine.definition, label, name)) for name in names}
        return {name: getattr(self.given, x) for name, x in sources.items() if x is not None}

    def _varying(
        self, routine: _Routine, label: int, values: dict[str, object]
    ) -> dict[str, object]:
        """Those of the values that have to be kept, as they are not among the given."""
        is_news, varying = False, self.cycle.varying
        for name, value in values.items():
            if (place := (routine.definition, label, name)) in varying:
                continue
            # Two numbers may be equal by chance, which would cost another trace to find out.
            names = [name] if numbers.kind_of(value) else list(vars(self.given))
            names = [self.fixed[place]] if place in self.fixed else names
            found = (x for x in names if _is_same(value, getattr(self.given, x, ANYTHING)))
            if (source := next(found, None)) is not None:
                self.fixed[place] = source
            else:
                varying.add(place)
                is_news |= place in self.fixed
        if is_news:
            raise Replan(self.cycle)
        return {k: x for k, x in values.items() if (routine.definition, label, k) in varying}


def _is_same(a: object, b: object) -> bool:
    return numbers.same(a, b) or isinstance(a, jax.Array) and storage.is_same_view(a, b)
