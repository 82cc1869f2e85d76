"""The two ways in which a staged loop keeps a list whose length it changes."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
from jax import lax

from autolist.runtime.branching.branches import store
from autolist.runtime.core import buffer, context, provenance
from autolist.runtime.core.refusal import name_of
from autolist.runtime.core.symbolic import ANYTHING
from autolist.runtime.heap import addresses
from autolist.runtime.heap.census import Census
from autolist.runtime.heap.journal import Items, Slot
from autolist.runtime.lists import rope
from autolist.runtime.looping.carry import Iteration, Plan
from autolist.runtime.looping.state import Peel, Produced, Retrace, Setting, State
from autolist.runtime.numeric import numbers, numpy_views
from autolist.runtime.numeric.numbers import Number, span_of
from autolist.runtime.numeric.spans import ANY, Span
from autolist.runtime.values import addressed, containers, segment, sharing, unify
from autolist.runtime.values.composites import Rows
from autolist.runtime.values.forms import Form, Policy, Scalar, Tensor
from autolist.runtime.values.segment import RUNS, Hidden, Segment

#: The most elements from a list's end that are carried beside it.
_LONGEST_WINDOW = 16


class _ListState(State):
    def _widen_element(self, parts: Sequence[Any], policy: Policy) -> bool:
        if not parts:
            return False
        form = unify.element_form(parts, policy)
        numpy_views.note_stored(parts)
        known = self.element
        self.element = form if known is None else self._joined(known, form)
        sharing.note_state(self.element)
        return known is None or not self.element.matches(known)


class Stream(_ListState):
    """A list that gains the same number of elements in every iteration, as outputs of the loop.

    Only its last few elements are carried, for reads such as `xs[-1]`.
    """

    def __init__(self, slot: Slot, setting: Setting, count: int, window: int) -> None:
        super().__init__(slot, setting)
        self.count, self.window = count, window

    def bind(self, slot: Slot, setting: Setting) -> None:
        super().bind(slot, setting)
        self.initial = containers.settled(self.initial)
        #: What the list held as the body began: a stand-in for the older elements, and the window.
        self.shown: list[object] = []
        #: Whether the body reads further back than the list reaches in the first iteration.
        self.is_too_short = False

    @property
    def description(self) -> str:
        return "loop outputs" + (f", with the last {self.window} carried" if self.window else "")

    def still_fits(self) -> bool:
        return self.window <= span_of(segment.length_of(self.initial)).lo and super().still_fits()

    def _last(self, parts: Sequence[Any]) -> tuple[Any, ...]:
        size = segment.length_of(parts)
        return tuple(rope.read(parts, size - back) for back in range(self.window, 0, -1))

    def starting_value(self) -> Any:
        return self._last(self.initial)

    def enter(self, iteration: Iteration) -> None:
        self.length = segment.length_of(self.initial) + self.count * iteration.index
        if self.form is None:
            self.form = unify.describe(self.starting_value(), unify.as_private)
            self.plans = [Plan() for _ in self.form.leaves]
        super().enter(iteration)

    def _show(self, value: object) -> None:
        self.shown = [Hidden(self.length - self.window, self._reach), *rope.borrowed(value)]
        store(self.slot, self.shown)

    def _reach(self, index: int | Number | None) -> Any:
        """The body wants an element from before the window, or with None, needs all of them.

        For `xs[-3]` the window grows, and `xs[0]` is read from the list as it was before the loop.
        Anything else takes a `Buffer`.
        """
        known = span_of(segment.length_of(self.initial)).lo
        back = None if index is None else numbers.difference(self.length, index)
        if (
            type(back) is int
            and back <= _LONGEST_WINDOW
            and (back <= known or self.setting.may_peel)
        ):
            if back > known:
                # Too early to tell: the rest of the body may show that a buffer is needed anyway.
                self.is_too_short = True
                assert self.element is not None
                return rope.borrowed(self.element.build(iter(self.element.pack(ANYTHING))))
            self.window, self.form = back, None
        elif index is not None and span_of(index).hi < known:
            return rope.read(self.initial, index)
        else:
            self.gives_way = True
        raise Retrace(self)

    def leave(self, new: Any, policy: Policy, is_read: bool) -> bool:
        before = self.shown or self.initial
        self.shown = []
        added = appended(before, new)
        if added is None or not numbers.same(segment.length_of(added), self.count):
            self.gives_way = True
            return True
        if self.is_too_short:
            raise Peel
        changed = self._widen_element(added, policy)
        assert self.element is not None
        if self.count == 1 and len(added) == 1 and type(added[0]) not in RUNS:
            self.emitted = self.element.store(added[0])
        else:
            rows = segment.packed(added, self.element, self.count).window(self.count)
            self.emitted = (
                [provenance.view(lax.squeeze(array, (0,)), array) for array in rows]
                if self.count == 1
                else rows
            )
        window = self._last(new)
        return (
            self._widen(
                window,
                unify.describe(
                    window, lambda container: None if policy(container) is None else False
                ),
            )
            or changed
        )

    def _has_heads(self) -> bool:
        """Whether the elements from before the loop can go in one array with its outputs."""
        if (
            self.count != 1
            or not 0 < len(self.initial) <= _LONGEST_WINDOW
            or not RUNS.isdisjoint(map(type, self.initial))
        ):
            return False
        assert self.element is not None
        if self.element.is_mutable or not all(
            isinstance(leaf, Tensor) for leaf in self.element.leaves
        ):
            return False
        return all(unify.describe(part, unify.by_identity) == self.element for part in self.initial)

    def heads(self) -> Sequence[Any]:
        assert self.element is not None
        return (
            segment.from_elements(self.initial, self.element).data
            if self._has_heads()
            else [None] * len(self.emitted)
        )

    def finish(self, produced: Produced) -> Any:
        assert self.element is not None
        rows, ahead = self.count * produced.length, len(self.initial) * self._has_heads()
        data = tuple(
            produced.stacked
            if self.count == 1
            else (_flattened(array, rows) for array in produced.stacked)
        )
        for array, *elements in zip(
            data, *map(self.element.pack, self.initial[:ahead]), strict=True
        ):
            provenance.share(array, frozenset().union(*map(provenance.memory, elements)))
        run = Segment(self.element, data, ahead + rows, 0, ahead + self.count * produced.trips)
        assert self.form is not None
        if (
            produced.last
            and self.window
            and (ahead or span_of(produced.trips).lo * self.count >= self.window)
        ):
            if all(form == self.element for form in self.form.parts):
                run.last = list(map(self.element.store, self.form.build(iter(produced.leaves))))
        elif produced.last and self.count == 1 and span_of(produced.trips).lo > 0:
            run.last = [produced.last]
        return [*self.initial[ahead:], run]


class Buffer(_ListState):
    """A list that is carried whole, in one preallocated segment.

    Its `plans` are those of the segment's start, of its length, and then of the element's leaves.
    """

    def __init__(self, slot: Slot, setting: Setting, element: Form | None = None) -> None:
        super().__init__(slot, setting)
        self.element, self.capped = element, False

    def bind(self, slot: Slot, setting: Setting) -> None:
        super().bind(slot, setting)
        #: The length after the loop, if the host has worked that out.
        self.final_length: int | None = None

    @property
    def only_grows(self) -> bool:
        return (
            isinstance(self.form, Rows)
            and not self.form.capped
            and self.plans[1].step.lo >= 0 < self.plans[1].step.hi
        )

    @property
    def description(self) -> str:
        assert isinstance(self.form, Rows)
        return f"a buffer of {self.form.rows - 1} rows"

    def _joined(self, known: Form, form: Form) -> Form:
        return unify.join(known, form)

    def still_fits(self) -> bool:
        initial = self._initial_element()
        return self.element is not None and (
            initial is None or unify.join(self.element, initial).matches(self.element)
        )

    def _initial_element(self) -> Form | None:
        sharing.look_for_holders(self.slot.owner)
        parts = containers.settled(self.initial)
        if not parts:
            return None
        plain = [part for part in parts if type(part) not in RUNS]
        if addressed.keeps_objects(plain) or len(plain) > 1 and all(x is plain[0] for x in plain):
            return unify.element_form(parts, unify.by_identity)
        is_alone = sharing.held_only_by(plain, census=Census(self.slot.owner))
        return unify.element_form(parts, lambda container: not is_alone(container))

    def _rows(self) -> Rows:
        assert self.element is not None
        start = span_of(segment.length_of(self.initial)).hi
        growth = max(self.plans[1].step.hi, 0) if self.plans else 0
        inherited = [part for part in self.initial if type(part) is Segment]
        capped = [part.rows - 1 for part in inherited if part.capped and context.is_staging()]
        bound = self.setting.bound
        if self.final_length is not None:
            return Rows(self.element, self.final_length + 1)
        if (most := containers.bound_of(self.slot.owner)) is not None:
            return Rows(self.element, most + 1, capped=True)
        if capped:
            return Rows(self.element, max(capped) + 1, capped=True)
        longest = (self.plans[1].total or ANY).hi if growth > 2**30 else ANY.hi
        if not self.capped and longest < 2**30:  # As when it is cut back, by `xs = xs[-4:]`.
            start, growth = max(start, longest), 0
        if self.capped or (growth and (bound is None or growth > 2**30)):
            return Rows(self.element, self.setting.capacity() + 1, capped=True)
        # Reusing the size of an enclosing loop's buffer keeps the writes in place.
        rows = max(
            [
                start + growth * (bound or 0) + 1,
                *(part.rows for part in inherited if type(part.length) is not int),
            ]
        )
        return Rows(self.element, rows)

    def _packed(self, parts: Sequence[Any]) -> Segment:
        assert isinstance(self.form, Rows)
        if self.form.capped:
            fits = segment.length_of(parts) < self.form.rows
            segment.require_room(fits, self.form.rows - 1, name_of(self.slot.owner))
        whole = segment.packed(containers.settled(parts), self.form.element, self.form.rows)
        whole.length = segment.length_of(parts)
        return whole

    def starting_value(self) -> Any:
        return self._packed(self.initial)

    def enter(self, iteration: Iteration) -> None:
        if self.plans:
            self.form = rows = self._rows()
            self.plans[1].limit = Span(0, rows.rows)
            super().enter(iteration)

    def _show(self, value: object) -> None:
        store(self.slot, [value])

    def leave(self, new: Any, policy: Policy, is_read: bool) -> bool:
        first, was_capped = not self.plans, self.capped
        if first and (element := self._initial_element()) is not None:
            self.element = element if self.element is None else unify.join(element, self.element)
        before = set(map(id, self.initial)) if first else set()
        changed = self._widen_element([part for part in new if id(part) not in before], policy)
        if self.element is None:
            return False
        self.capped |= any(type(part) is Segment and part.capped for part in new)
        if first:
            self.plans = [Plan(), Plan()]
            self.plans[1].learn(
                Scalar(int), segment.length_of(self.initial), segment.length_of(new)
            )
        if first or changed or self.capped and not was_capped and not self.form.capped:  # type: ignore[union-attr]
            self.plans[2:] = [
                Plan(
                    varies=bool(appended(self.initial, new))
                    if first
                    else any(plan.varies for plan in self.plans[2:])
                )
                for _ in self.element.leaves
            ]
            return True
        assert self.form is not None
        return self._learn(self.form, self._packed(new))

    def finish(self, produced: Produced) -> Any:
        if self.form is None:
            return self.initial
        run = self.form.build(iter(produced.leaves))
        return [dataclasses.replace(run, capped=False) if type(run.length) is int else run]


def _flattened(array: jax.Array, rows: int) -> jax.Array:
    with buffer.precision(array.dtype):
        return provenance.view(lax.reshape(array, (rows, *array.shape[2:])), array)


def appended(before: Sequence[Any], after: Sequence[Any]) -> list[Any] | None:
    """What was added at the end, if nothing else changed."""
    if len(after) < len(before) or any(x is not y for x, y in zip(before, after, strict=False)):
        return None
    return list(after[len(before) :])


def state_for(slot: Slot, new: Any, setting: Setting, lookback: int) -> State:
    """The cheapest way of carrying a slot that one trace has seen change."""
    if not isinstance(slot, Items) or getattr(slot.owner, "maxlen", None) is not None:
        return State(slot, setting)  # A bounded deque gives way if it has yet to fill.
    old = slot.read()
    added = appended(old, new)
    if (
        added
        # A later iteration may assign into an element, and so needs all of them.
        and not addresses.are_followed()
        and type(count := segment.length_of(added)) is int
        and not any(type(part) is Segment and part.opened for part in old)
    ):
        return Stream(
            slot, setting, count, min(lookback, span_of(segment.length_of(old)).lo, _LONGEST_WINDOW)
        )
    fixed = len(old) == len(new) and RUNS.isdisjoint(map(type, [*old, *new]))
    return State(slot, setting) if fixed else Buffer(slot, setting)
