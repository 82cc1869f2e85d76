"""Choosing between unrolling a recursion and running it on a stack, as one loop.

The choice is made for a function that names itself, or else when one is called from within itself.
Under a trace, a trial that is thrown away shows whether the recursion is short. A direct call just
goes on in Python until it has turned out to be long.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import sys
from collections.abc import Callable, Iterator
from types import FrameType, FunctionType

import jax

from autolist import causes, facts
from autolist.ir.program import Tracing
from autolist.runtime.core import context, interrupts, nodes, reach
from autolist.runtime.core.context import Region
from autolist.runtime.core.refusal import Abandon, Refusal, user_location
from autolist.runtime.core.symbolic import Symbolic
from autolist.runtime.dispatch import call_stack, resuming
from autolist.runtime.dispatch.call_stack import CallCount, CodeKey, Cycle, Replan, SlowerThanPython
from autolist.runtime.heap import journal
from autolist.runtime.looping import nesting, report, screening, staged_loop
from autolist.runtime.values import tables

Function = Callable[..., object]

#: A recursion is long once it is this deep. Where the data decides, `nesting.SHORT` is enough.
_DEEP = 16
#: A direct call looks at its stack once in so many calls, and stages after so many looks.
_CALLS_A_LOOK, _LOOKS = 32, 8
#: Under `autolist.jit` the other way is Python, which is quicker than unrolling any further.
_MOST_UNROLLED, _MOST_LOOPS = 2000, 128


@dataclasses.dataclass
class _History:
    """What one converted call has learnt of a recursive function."""

    cycle: Cycle
    #: Why it could not be staged, if that was tried.
    refusal: Refusal | None = None
    #: In a direct call: its calls, the outermost one at the last look, and the looks at that one.
    calls: int = 0
    outermost: FrameType | None = None
    looks: int = 0


def entered(fn: FunctionType, twin: FunctionType) -> Function | None:
    """What to call in place of `fn`, if this is a recursive call that needs more than its twin."""
    session, definition = context.session(), CodeKey.of(fn.__code__)
    if (history := session.recursions.get(definition)) is None:
        history = session.recursions[definition] = _History(Cycle(set()))
    assert isinstance(history, _History)
    if context.is_direct() and not _has_gone_on_for_long(history, definition):
        return None
    frames = _converted_frames()
    callers = [CodeKey.of(frame.f_code) for frame in frames]
    if definition not in callers:
        if context.is_direct() or not _names_itself(fn):
            return None
        history.cycle.members.add(definition)
        return functools.partial(_first_call, history, fn, twin)
    members = set(callers[: callers.index(definition) + 1])
    for scope in reversed(session.recursing):
        if isinstance(scope, _Scope) and not members.isdisjoint(scope.cycle.members):
            return scope.entered(fn, twin, members)
    history.cycle.members |= members
    return functools.partial(_later_call, history, fn, twin)


def _names_itself(fn: FunctionType) -> bool:
    name, cells = fn.__code__.co_name, journal.cells(fn)
    if name in cells:
        found = journal.Variable(cells[name]).read()
    else:
        found = fn.__globals__.get(name) if name in reach.global_names(fn.__code__) else None
    return call_stack.DeferredCall(found).unbound()[0] is fn


def _converted_frames() -> list[FrameType]:
    frames, frame = [], sys._getframe(1)
    while frame.f_back is not None:
        if (known := facts.lookup(frame.f_code)) is not None and known.is_function:
            frames.append(frame)
        frame = frame.f_back
    return frames


def _has_gone_on_for_long(history: _History, definition: CodeKey) -> bool:
    history.calls += 1
    if history.refusal or history.looks < _LOOKS and history.calls % _CALLS_A_LOOK:
        return False
    frames = [x for x in _converted_frames() if CodeKey.of(x.f_code) == definition]
    outermost = frames[-1] if frames else None
    history.looks = history.looks + 1 if frames and outermost is history.outermost else 0
    history.looks, history.outermost = history.looks + _LOOKS * (len(frames) > _DEEP), outermost
    return history.looks >= _LOOKS


def _first_call(
    history: _History, fn: FunctionType, twin: FunctionType, /, *args: object, **kwargs: object
) -> object:
    """A first call may differ from the others, as after `if seen is None: seen = set()`.

    It then runs as it is, and each call that it makes gets a stack of its own.
    """
    call = _Call(history.cycle, fn, twin, args, kwargs)
    if call.arguments is None or any(x is None for x in call.arguments.values()) or history.refusal:
        return call.as_it_is()
    if not call.is_long():
        return call.unrolled(None)
    try:
        return call.stacked()
    except (journal.NeedsTable, SlowerThanPython):
        raise
    except Refusal:
        history.cycle = Cycle(history.cycle.members)
    return call.as_it_is()


def _later_call(
    history: _History, fn: FunctionType, twin: FunctionType, /, *args: object, **kwargs: object
) -> object:
    call = _Call(history.cycle, fn, twin, args, kwargs)
    if call.arguments is None or not call.is_long():
        history.looks = 0
        return call.unrolled(None)
    if call.trial.is_traced or not history.refusal:
        try:
            return call.stacked()
        except Refusal as refusal:
            if isinstance(refusal, journal.NeedsTable | SlowerThanPython) or call.trial.is_endless:
                raise
            history.refusal = Refusal(refusal.cause, refusal.where)
            if refusal.cause is not causes.RAISES_IN_RECURSION:
                report.unstaged(user_location(), history.refusal, nesting.SHORT + 1)
    return call.unrolled(history.refusal)


class _Call:
    def __init__(
        self,
        cycle: Cycle,
        fn: FunctionType,
        twin: FunctionType,
        args: tuple[object, ...],
        kwargs: dict[str, object],
    ) -> None:
        self.cycle, self.fn, self.trial = cycle, fn, _Trial(cycle)
        self.as_it_is = functools.partial(twin, *args, **kwargs)
        self.on_trial = functools.partial(self.trial.entered(fn, twin, set()), *args, **kwargs)
        #: None if they do not fit, so that Python is to raise.
        self.arguments: dict[str, object] | None = None
        with contextlib.suppress(TypeError):
            self.arguments = resuming.parameters(fn, args, kwargs)

    def is_long(self) -> bool:
        has_arrays = screening.reaches_arrays(self.fn, *(self.arguments or {}).values())
        if context.is_direct() or not (has_arrays or context.is_in_a_block()):
            return has_arrays
        self.trial.run(self.on_trial)
        return self.trial.is_long and (self.trial.is_traced or not context.session().is_cautious)

    def stacked(self) -> object:
        with _Stacked(self.cycle).entered_into():
            result = call_stack.run(self.cycle, self.fn, self.arguments or {}, self.trial.size)
        context.session().optional_stagings += 1
        return result

    def unrolled(self, refusal: Refusal | None) -> object:
        with _Unrolled(self.cycle, refusal).entered_into():
            return self.as_it_is()


class _Scope:
    """A recursive call in progress, which says what becomes of those that it makes."""

    def __init__(self, cycle: Cycle) -> None:
        self.cycle = cycle

    def entered(
        self, fn: FunctionType, twin: FunctionType, members: set[CodeKey]
    ) -> Function | None:
        raise NotImplementedError

    @contextlib.contextmanager
    def entered_into(self) -> Iterator[None]:
        session = context.session()
        outer, session.recursing = session.recursing, (*session.recursing, self)
        try:
            yield
        finally:
            session.recursing = outer


class _Stacked(_Scope):
    def entered(self, fn: FunctionType, twin: FunctionType, members: set[CodeKey]) -> None:
        """The stack takes the calls that it knows of, so this one has come another way."""
        if members <= self.cycle.members:
            reason = "it is called through a lambda, a library or another name"
            raise Refusal(causes.CANNOT_PAUSE.of(name=fn.__name__, reason=reason))
        self.cycle.members |= members
        raise Replan(self.cycle)


class _Unrolled(_Scope):
    """`refusal` says why there is no stack. It is the error if unrolling does not end."""

    def __init__(self, cycle: Cycle, refusal: Refusal | None) -> None:
        super().__init__(cycle)
        self.refusal, self.calls, self.loops = refusal, 0, context.session().loops_staged

    def entered(self, fn: FunctionType, twin: FunctionType, members: set[CodeKey]) -> None:
        self.calls += 1
        session = context.session()
        is_long = self.calls > _MOST_UNROLLED or session.loops_staged - self.loops > _MOST_LOOPS
        if is_long and session.falls_back:
            refusal = self.refusal or Refusal(causes.LONG_UNROLLING.of(name=fn.__name__))
            raise SlowerThanPython(refusal.cause, refusal.where)

    @contextlib.contextmanager
    def entered_into(self) -> Iterator[None]:
        try:
            with super().entered_into():
                yield
        except Refusal as refusal:
            if self.refusal is None or not isinstance(refusal.__cause__, RecursionError):
                raise
            raise self.refusal from None


class _TrialEnds(Abandon):
    def __init__(self, trial: _Trial) -> None:
        self.trial = trial


class _Trial(_Scope):
    """Unrolls a recursion until that has ended, or has taken too long."""

    def __init__(self, cycle: Cycle) -> None:
        super().__init__(cycle)
        #: For each call in progress: what a trace knows of it, and how many conditions it is under.
        self.open: list[tuple[object, int]] = []
        self.calls, self.loops = 0, context.session().loops_staged
        self.is_long = self.is_traced = self.is_endless = self.follows_objects = False
        #: A recursion whose calls do not depend on the data needs no `capacity` once it is counted.
        self.may_count = staged_loop.may_be_differentiated() and not context.session().falls_back
        self.level = context.level()
        self.deepest = 0
        self.size: CallCount | None = None

    def run(self, call: Callable[[], object]) -> None:
        def trace() -> list[jax.Array]:
            with Region(journal.Journal(), staged=True) as region:
                journal.rehearse(region, call)
            self.size = CallCount(self.calls, self.deepest) if self.may_count else None
            raise _TrialEnds(self)

        def attempt() -> None:
            self.open, self.calls = [], 0
            with self.entered_into(), context.session().forgetting_on_failure():
                Tracing().run(trace)

        decisions = dict(context.session().decisions)
        try:
            tables.supplied(attempt)
        except _TrialEnds as ending:
            if ending.trial is not self:
                raise
        except (Refusal, Exception) as error:
            interrupts.let_through(error)
            if isinstance(error, journal.NeedsTable):
                raise
            self.is_long |= isinstance(error.__cause__ or error, RecursionError)
        context.session().decisions = decisions
        # The calls for the parts of a tree of objects have nothing in common that a loop could use.
        self.is_long &= self.is_traced or not self.follows_objects

    def entered(self, fn: FunctionType, twin: FunctionType, members: set[CodeKey]) -> Function:
        self.cycle.members |= members

        def call(*args: object, **kwargs: object) -> object:
            self._begin(fn, (*args, *kwargs.values()))
            try:
                journal.watch(twin)
                return twin(*args, **kwargs)
            finally:
                self.open.pop()

        return call

    def _begin(self, fn: FunctionType, args: tuple[object, ...]) -> None:
        known = fn, tuple(map(_known_of, args))
        conditions = sum(region.predicate is not None for region in context.regions())
        is_traced = bool(self.open) and conditions > self.open[0][1]
        self.is_traced |= is_traced
        self.is_endless = any(known == other and conditions > under for other, under in self.open)
        if self.open and any(map(nodes.is_mutable, args)):
            self.follows_objects |= any(
                fn is other[0] and nodes.is_mutable(x) and id(x) not in other[1]  # type: ignore[index]
                for other, _ in self.open[-1:]
                for x in args
            )
        self.calls += 1
        has_loops = context.session().loops_staged > self.loops
        most = nesting.SHORT if has_loops else nesting.MOST_UNROLLED
        is_deep = len(self.open) >= (nesting.SHORT if is_traced else _DEEP)
        self.is_long |= self.is_endless or is_deep or self.calls > most
        self.deepest = max(self.deepest, len(self.open) + 1)
        # A call in a staged loop is traced once, however often it is made.
        self.may_count &= not self.is_traced and context.level() is self.level
        self.may_count &= self.calls <= (nesting.MOST_UNROLLED if has_loops else _MOST_UNROLLED)
        if self.is_long and not self.may_count:
            raise _TrialEnds(self)
        self.open.append((known, conditions))


def _known_of(value: object) -> object:
    """All that a trace can see of an argument. Two calls that agree in this are traced alike."""
    if isinstance(value, jax.Array):
        return jax.typeof(value)
    if isinstance(value, Symbolic):
        return type(value)
    return (type(value), repr(value)) if nodes.is_atomic(value) else id(value)
