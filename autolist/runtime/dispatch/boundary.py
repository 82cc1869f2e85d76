"""Entering and leaving converted code. No stand-in may outlive a call."""

from __future__ import annotations

import gc
import os
from collections import deque
from collections.abc import Callable
from types import CellType, FunctionType, TracebackType
from typing import Any

import jax

import autolist.errors
from autolist import facts
from autolist.errors import ConversionError, Location
from autolist.runtime.lists import rope, segment
from autolist.runtime.lists.segment import Segment
from autolist.runtime.lists.stacking import Stack
from autolist.runtime.lists.tensor_list import TensorList
from autolist.runtime.staging import context, distribute, faults, nodes, ownership, report, unify
from autolist.runtime.staging.branches import merge
from autolist.runtime.staging.choice import Choice, alternatives
from autolist.runtime.staging.composites import Either
from autolist.runtime.staging.context import Options, Region, Session, here
from autolist.runtime.staging.forms import Tensor
from autolist.runtime.staging.journal import Items, Journal, Mapping, Variable
from autolist.runtime.staging.numbers import Number
from autolist.runtime.staging.refusal import TRACING_ERRORS, Refusal, because_of
from autolist.runtime.staging.symbolic import Symbolic

TRACEBACK_VARIABLE = "AUTOLIST_TRACEBACK"
_PACKAGE = os.path.join(os.path.dirname(autolist.errors.__file__), "")
_JAX = os.path.join(os.path.dirname(jax.__file__), "")

Resolver = Callable[[], Callable[..., Any]]


def is_generated(fn: FunctionType) -> bool:
    return facts.lookup(fn.__code__) is not None


def run(
    resolve: Resolver, options: Options, args: Any, kwargs: Any, session: Session | None = None
) -> Any:
    """Call what `resolve` returns, on behalf of code that is not converted."""
    outer = here.options
    if here.session is not None:
        here.options = options.within(outer)
        try:
            return _call(resolve, args, kwargs, context.region().journal or _journal())
        except Refusal as refusal:
            if context.is_staging() or not context.is_direct():
                raise
            raise refusal.error().with_traceback(refusal.__traceback__) from refusal.__cause__
        finally:
            here.options = outer
    here.options, here.session = options, session or Session()
    try:
        return _outermost(resolve, args, kwargs)
    except Refusal as refusal:
        raise refusal.error().with_traceback(
            _user_frames(refusal.__traceback__)
        ) from refusal.__cause__
    except Exception as error:
        error.__traceback__ = _user_frames(error.__traceback__)
        raise
    finally:
        here.options, here.session, here.region = outer, None, None


def _journal() -> Journal | None:
    """A traced call keeps a journal, so that it can be undone and tried again."""
    return None if context.is_direct() else Journal()


def _outermost(resolve: Resolver, args: Any, kwargs: Any) -> Any:
    session, journal = context.session(), _journal()
    try:
        try:
            result = _call(resolve, args, kwargs, journal)
        except Refusal as refusal:
            if journal is not None:
                journal.undo()
            staged = any(
                isinstance(decision.outcome, report.Staged)
                for decision in session.decisions.values()
            )
            if (
                journal is None
                or not staged
                or session.irreversible
                or session.is_data_dependent
                or here.options.strict
            ):
                raise
            # Plain `jit` may well handle this function, and what it does must not be lost.
            session.unroll_because = Refusal(refusal.reason, refusal.remedy, where=refusal.where)
            result = _call(resolve, args, kwargs, journal := Journal())
        if journal is not None:
            journal.entries.clear()
    finally:
        session.arrays.clear()
        _refill_strays(session)
    report.warn(session.decisions)
    return result


def _call(resolve: Resolver, args: Any, kwargs: Any, journal: Journal | None) -> Any:
    with Region(journal, staged=context.is_staging(), is_call=True) as region:
        try:
            held = [_located(resolve())(*args, **kwargs)]
            if journal is not None or context.session().segments:
                _Departure(region, held).finish()
        except (*TRACING_ERRORS, TypeError) as error:
            if not isinstance(error, TRACING_ERRORS) and (
                journal is None or "Tracer" not in str(error)
            ):
                raise
            raise because_of(error).with_traceback(error.__traceback__) from error
    if region.fault and region.parent is not None and context.is_current(region.parent):
        faults.record(region.fault)
    elif region.fault:
        code, *values = region.fault
        reached = faults.reached()
        faults.check(
            (code if reached is None else code * reached, *values), list(context.session().faults)
        )
    return held[0]


def _located(fn: Any) -> Any:
    session, code = context.session(), getattr(fn, "__code__", None)
    if session.where is None and code is not None and facts.lookup(code):
        session.where = Location(code.co_filename, code.co_firstlineno)
    return fn


class _Departure:
    """Replaces the stand-ins in a call's result, and in whatever else the call leaves behind."""

    def __init__(self, region: Region, held: list[Any]) -> None:
        self.region, self.held, self.done = region, held, {}  # type: ignore[var-annotated]
        self.entries = {} if region.journal is None else region.journal.entries
        context.session().plain_lists.clear()
        self.own = self._ownership()
        if any(
            key not in self.own and not _is_quick_to_fill(home)
            for key, home in region.homes.items()
        ):
            gc.collect()  # Garbage in a cycle may be all that holds it.
            self.own = self._ownership()

    def _ownership(self) -> set[int]:
        region = self.region
        return ownership.exclusive(
            self.held, region.homes, region.entangled, region.iterators, self.entries
        )

    def finish(self) -> None:
        self.held[0] = self.value(self.held[0])
        region = self.region
        for key, home in list(region.homes.items()):
            if key not in self.own and rope.has_runs(home):
                self._fill(home)
        if region.parent is None:
            for slot, old in list(self.entries.values()):
                if id(slot.owner) not in self.own and not slot.unchanged(old, new := slot.read()):
                    if type(slot) is Variable and type(new) is Choice:
                        continue  # It refuses by itself, should a closure ever read it.
                    slot.write(
                        self._inside(new) if isinstance(slot, Items | Mapping) else self.value(new)
                    )
        region.homes.clear()
        region.entangled.clear()
        self.done.clear()

    def _fill(self, container: Any) -> None:
        if type(rope.length(container)) is not int:
            raise Refusal(
                "a list whose length depends on traced data outlives the call, as an "
                "argument, attribute or global",
                "Build it in a local variable and return it",
                where=self.region.where,
            )
        rope.realize(container)

    def value(self, value: Any) -> Any:
        if id(value) not in self.done:
            self.done[id(value)] = value, value
            self.done[id(value)] = value, self._convert(value)
        return self.done[id(value)][1]

    def _convert(self, value: Any) -> Any:
        kind = type(value)
        if kind is Number:
            return value.weak()
        if kind is Choice:
            return self.value(self._decided(value))
        if kind is Stack:
            return TensorList._of([value.run])
        if kind is Segment:
            return value.converted(unify.by_value(value.form)) if not context.is_direct() else value
        if isinstance(value, Symbolic):
            return value.plain()
        if kind is TensorList and "_flat" in vars(value):
            return value
        if kind in (list, deque) and rope.has_runs(value):
            if kind is list and (id(value) in self.own or context.is_staging()):
                return TensorList._of(map(self.value, rope.parts(value)))
            self._fill(value)
        if kind is FunctionType and id(value) in self.own:
            self.value(value.__closure__)
        elif kind is CellType and id(value) in self.own:
            Variable(value).write(self.value(Variable(value).read()))
        elif (
            id(value) in self.own
            or id(value) in self.region.entangled
            or nodes.is_immutable(value)
            or kind in (list, dict)
        ):
            return self._inside(value)
        return value

    def _inside(self, value: Any) -> Any:
        if (found := nodes.split(value)) is not None:
            children = [self.value(child) for child in found[1]]
            if any(new is not old for new, old in zip(children, found[1], strict=True)):
                self.own.add(id(result := nodes.refill(value, found[0], children)))
                return result
        return value

    def _decided(self, choice: Choice) -> Any:
        """A result has one structure. Others that the data may call for are run-time errors."""
        options = alternatives(choice)
        forms = {tag: unify.describe(option, lambda container: False) for tag, option in options}
        if (array := unify.as_one_array(list(forms.values()))) is not None:
            return array.pack(choice)[0]
        main = max(
            forms,
            key=lambda tag: sum(
                1 + isinstance(leaf, Tensor) * (1 + len(leaf.stored.shape))
                for leaf in forms[tag].leaves
            ),
        )
        if (
            not forms[main].leaves
            and len({type(option) for _, option in options} - {list, dict, tuple}) > 0
        ):
            distribute.refuse(choice)
        result = choice._options[main]
        for tag, option in options:
            if tag != main and isinstance(unify.join(forms[main], forms[tag]), Either):
                message = (
                    f"for this data a result is {unify.summary(forms[tag])}, but a traced "
                    f"function must always return {unify.summary(forms[main])}. Give it the same "
                    "type and shape on every path"
                )
                faults.require(
                    choice._tag != tag,
                    ConversionError,
                    message.replace("{", "{{").replace("}", "}}"),
                )
            elif tag != main:
                result = merge(choice._tag == tag, option, result, lambda _: False, lambda _: False)
        self.own.update(id(part) for part in _containers(result))
        return result


def _containers(value: Any) -> list[Any]:
    found = nodes.split(value)
    return (
        []
        if found is None
        else [value, *(part for child in found[1] for part in _containers(child))]
    )


def _is_quick_to_fill(container: Any) -> bool:
    size = segment.length_of(container)
    return type(size) is int and size < 10_000 and context.is_direct()


def _refill_strays(session: Session) -> None:
    """Find the plain lists that still hold a segment, such as a copy stored in an attribute."""
    session.plain_lists.clear()
    strays = [run for run in (session.segments or {}).values() if type(run) is Segment]
    for holder in gc.get_referrers(*strays) if strays else ():
        if (
            holder is not strays
            and type(holder) in (list, deque)
            and type(segment.length_of(holder)) is int
        ):
            if context.is_direct():
                rope.realize(holder)


def _user_frames(traceback: TracebackType | None) -> TracebackType | None:
    """The traceback without our frames, and with one frame for each converted call."""
    if os.environ.get(TRACEBACK_VARIABLE) == "full":
        return traceback
    kept: list[TracebackType] = []
    is_ours = False  # Whether JAX was entered by us, and not by the user.
    while traceback is not None:
        code = traceback.tb_frame.f_code
        known = facts.lookup(code)
        if (
            known is not None
            and not known.is_function
            and kept
            and facts.lookup(kept[-1].tb_frame.f_code)
        ):
            kept.pop()
        if code.co_filename.startswith(_PACKAGE):
            while kept and kept[-1].tb_frame.f_code.co_filename.startswith(_JAX) and is_ours:
                kept.pop()
            is_ours = True
        else:
            is_ours &= code.co_filename.startswith(_JAX)
            kept.append(traceback)
        traceback = traceback.tb_next
    result = None
    for entry in reversed(kept):
        result = TracebackType(result, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return result
