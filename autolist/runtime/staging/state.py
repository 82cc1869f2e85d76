"""The state of a staged loop: each place that the body changes, and the way it is carried."""

from __future__ import annotations

import copy
import dataclasses
from collections import deque
from collections.abc import Sequence
from typing import Any, Self

from jax import lax

from autolist.runtime.lists import buffer, rope, segment
from autolist.runtime.lists.growable import Growable
from autolist.runtime.lists.segment import RUNS, Hidden, Segment
from autolist.runtime.staging import context, nodes, numbers, ownership, provenance, unify
from autolist.runtime.staging.branches import merge, store
from autolist.runtime.staging.carry import Carried, Iteration, Plan
from autolist.runtime.staging.choice import Choice
from autolist.runtime.staging.context import here
from autolist.runtime.staging.forms import Constant, Form, Node, Policy, Rows, Scalar
from autolist.runtime.staging.journal import Items, Mapping, Slot, Variable
from autolist.runtime.staging.numbers import span_of
from autolist.runtime.staging.refusal import Abandon, Refusal
from autolist.runtime.staging.symbolic import ANYTHING, UNDEFINED

#: The most elements from a list's end that are carried beside it.
_LONGEST_WINDOW = 16
#: Stands in for a missing capacity until it is sure that one is needed.
_PROVISIONAL_CAPACITY = 16


class Peel(Abandon):
    """The state's type differs in the first iteration, so that one should run by itself."""


class Retrace(Abandon):
    """The plan of an enclosing loop has changed."""

    def __init__(self, state: State) -> None:
        self.state = state


@dataclasses.dataclass
class Setting:
    """What the states of one loop need to know about it."""

    #: The most iterations there can be, if the code sets a limit.
    bound: int | None
    may_peel: bool
    #: The identities of the containers that the first iteration changed.
    changed: frozenset[int] = frozenset()
    needs_capacity: bool = False

    def capacity(self) -> int:
        self.needs_capacity = True
        capacity = here.options.capacity
        return _PROVISIONAL_CAPACITY if capacity is None else capacity


class State:
    """A slot whose value is carried as it is."""

    def __init__(self, slot: Slot, setting: Setting) -> None:
        self.bind(slot, setting)
        self.form: Form | None = None
        self.plans: list[Plan] = []
        self.carried: list[Carried] = []
        #: Arrays that this iteration adds to the loop's stacked outputs.
        self.emitted: Sequence[Any] = ()
        #: Whether the body sets it before any read, so that it needs no initial value.
        self.overwritten = False
        self.replacement: State | None = None

    def bind(self, slot: Slot, setting: Setting) -> None:
        self.slot, self.setting, self.initial = slot, setting, slot.read()

    def detached(self) -> Self:
        """The plan alone, holding on to nothing of the user's."""
        twin = copy.copy(self)
        twin.slot = twin.initial = None  # type: ignore[assignment]
        twin.plans, twin.carried, twin.emitted = [copy.copy(plan) for plan in self.plans], [], ()
        return twin

    def still_fits(self) -> bool:
        """Whether a plan made for other initial values holds these."""
        if self.overwritten or self.form is None:
            return self.initial is UNDEFINED or self.initial is ANYTHING or self.form is None
        start = self.starting_value()
        form = unify.describe(start, self._copying(start, unify.by_identity))
        joined = unify.join(self.form, form)
        return (
            joined == self.form
            and joined.leaves == self.form.leaves
            and self.form.variety == form.variety
        )

    @property
    def description(self) -> str:
        assert self.form is not None
        return unify.summary(self.form)

    def starting_value(self) -> Any:
        return ANYTHING if self.overwritten else self.initial

    def pack_initial(self) -> list[Any]:
        assert self.form is not None
        return self.form.pack(self.starting_value())

    def enter(self, iteration: Iteration) -> None:
        """Put this iteration's view of the state in its slot."""
        assert self.form is not None
        leaves = zip(self.form.leaves, self.plans, self.pack_initial(), strict=True)
        self.carried = [Carried(leaf, plan, initial, iteration) for leaf, plan, initial in leaves]
        self._show(self.form.build(item.before for item in self.carried))

    def _show(self, value: Any) -> None:
        store(self.slot, value)

    def leave(self, new: Any, policy: Policy, is_read: bool) -> bool:
        """Take in the slot's value at the end of the body. Tells whether the plan changed."""
        if isinstance(self.slot, Items):
            if not RUNS.isdisjoint(map(type, new)) or len(new) != len(self.initial):
                return self._give_way()
        elif isinstance(self.slot, Mapping) and list(new) != list(self.initial):
            self._peel_or_refuse("gains or loses keys")
        if self.form is None and (
            self.initial is ANYTHING or (self.initial is UNDEFINED and not is_read)
        ):
            self.overwritten = new is not UNDEFINED and not (
                type(new) is Choice and any(option is UNDEFINED for option in new._options)
            )
        if new is ANYTHING:
            return self._learn(self.form or Node(nodes.Layout("sequence", tuple), ()), new)
        self.initial, new = self._with_room(self.initial, new)
        return self._widen(new, unify.describe(new, self._copying(new, policy)))

    def _copying(self, value: Any, policy: Policy) -> Policy:
        """The value of a container's slot is a copy already."""
        is_copy = isinstance(self.slot, Items | Mapping)
        return lambda container: False if is_copy and container is value else policy(container)

    def _with_room(self, old: Any, new: Any) -> tuple[Any, Any]:
        """Let immutable lists, which cannot grow while traced, start with the room they need."""
        if old is new or type(old) is not type(new):
            return old, new
        if isinstance(old, Growable):
            old = old._matching(new, self._room_for(old, new) if self.form is None else 0)
            return old, new._matching(old)
        if isinstance(old, tuple) or (
            old is self.initial and isinstance(self.slot, Items | Mapping)
        ):
            ours, theirs = nodes.split(old), nodes.split(new)
            alike = ours and theirs and ours[0] == theirs[0] and len(ours[1]) == len(theirs[1])
            if (
                ours
                and theirs
                and alike
                and any(isinstance(child, Growable | tuple) for child in ours[1])
            ):
                olds, news = zip(*map(self._with_room, ours[1], theirs[1]), strict=True)
                return ours[0].build(olds), ours[0].build(news)
        return old, new

    def _room_for(self, old: Growable, new: Growable) -> int:
        if old._with_room(old._room + 1)._room == old._room:
            return 0
        if self.setting.bound is None:
            return self.setting.capacity()
        lengths = old._length(), new._length()
        growth = (
            lengths[1] - lengths[0]
            if all(type(n) is int for n in lengths)
            else new._room - old._room
        )
        return max(old._room + max(growth, 1) * self.setting.bound, here.options.capacity or 0)

    def _give_way(self) -> bool:
        if isinstance(self.slot.owner, deque) and self.slot.owner.maxlen is not None:
            self._peel_or_refuse("changes its length")
        self.replacement = Buffer(self.slot, self.setting)
        return True

    def _peel_or_refuse(self, what: str) -> None:
        if self.setting.may_peel:
            raise Peel
        raise Refusal(
            f"{self.slot.label} {what} in every iteration",
            "Use a list, or create all of it beforehand",
        )

    def _widen(self, new: Any, form: Form) -> bool:
        """Join the form of the new value with what came before."""
        start = self.starting_value()
        known = self.form
        if known is None and start is not ANYTHING:
            kept = self.setting.changed | {
                id(part.value) for part in form.walk() if isinstance(part, Constant)
            }
            known = unify.describe(
                start,
                self._copying(
                    start,
                    lambda container: (
                        None if id(container) in kept else unify.by_identity(container) or False
                    ),
                ),
            )
        return self._learn(form if known is None else self._joined(known, form), new)

    def _joined(self, known: Form, form: Form) -> Form:
        joined = unify.join(known, form)
        if joined.variety > form.variety and self.setting.may_peel:
            raise Peel
        return joined

    def _learn(self, form: Form, new: Any) -> bool:
        reshaped = self.form is None or form != self.form or form.leaves != self.form.leaves
        if reshaped:
            kept = self.form is not None and len(form.leaves) == len(self.form.leaves)
            self.plans = [
                self.plans[i]
                if kept
                and type(leaf) is type(self.form.leaves[i])
                and getattr(leaf, "kind", None) == getattr(self.form.leaves[i], "kind", None)
                else Plan()  # type: ignore[union-attr]
                for i, leaf in enumerate(form.leaves)
            ]
        previous, self.form = self.form, form
        after = form.pack(new)
        if not reshaped:
            before = [item.before for item in self.carried]
            for item, value in zip(self.carried, after, strict=True):
                item.after = value
        elif previous is None:
            before = self.pack_initial()
        else:
            before = form.pack(previous.build(item.before for item in self.carried))
        changes = [
            plan.learn(leaf, x, y) if not (reshaped and plan.varies) else False
            for plan, leaf, x, y in zip(self.plans, form.leaves, before, after, strict=True)
        ]
        return reshaped or any(changes)

    def finish(self, leaves: Sequence[Any], stacked: Sequence[Any], trips: Any, length: Any) -> Any:
        """The slot's value after the loop."""
        assert self.form is not None
        value = self.form.build(iter(leaves))
        if (
            self.initial is not ANYTHING
            and type(self.slot) is Variable
            and (self.overwritten or self.form.is_mutable)
        ):
            return merge(
                trips > 0,
                value,
                self.initial,
                lambda container: (
                    None
                    if any(
                        isinstance(part, Constant) and part.value is container
                        for part in self.form.walk()
                    )
                    else False
                ),
            )  # type: ignore[union-attr]
        return value


class _List(State):
    element: Form | None = None

    def _widen_element(self, parts: Sequence[Any], policy: Policy) -> bool:
        if not parts:
            return False
        form = unify.element_form(parts, policy)
        known = self.element
        self.element = form if known is None else self._joined(known, form)
        return known is None or not self.element.matches(known)

    def _joined(self, known: Form, form: Form) -> Form:
        return unify.join(known, form)


class Stream(_List):
    """A list that gains the same number of elements in every iteration, as outputs of the loop.

    Only its last few elements are carried, for reads such as `xs[-1]`.
    """

    def __init__(self, slot: Slot, setting: Setting, count: int, window: int) -> None:
        super().__init__(slot, setting)
        self.count, self.window = count, window
        self.shown: list[Any] = []

    def bind(self, slot: Slot, setting: Setting) -> None:
        super().bind(slot, setting)
        self.initial = segment.settled(self.initial)
        self.shown = []

    @property
    def description(self) -> str:
        return "loop outputs" + (f", with the last {self.window} carried" if self.window else "")

    def _joined(self, known: Form, form: Form) -> Form:
        return State._joined(self, known, form)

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
            self.form = unify.describe(self.starting_value(), lambda container: False)
            self.plans = [Plan() for _ in self.form.leaves]
        super().enter(iteration)

    def _show(self, value: Any) -> None:
        self.shown = [Hidden(self.length - self.window, self._reach), *rope.borrowed(value)]
        store(self.slot, self.shown)

    def _reach(self, index: Any) -> Any:
        known = span_of(segment.length_of(self.initial)).lo
        back = None if index is None else numbers.difference(self.length, index)
        if (
            type(back) is int
            and back <= _LONGEST_WINDOW
            and (back <= known or self.setting.may_peel)
        ):
            if back > known:
                raise Peel
            self.window, self.form = back, None
        elif index is not None and span_of(index).hi < known:
            return rope.read(self.initial, index)
        else:
            self.replacement = Buffer(self.slot, self.setting, self.element)
        raise Retrace(self)

    def leave(self, new: Any, policy: Policy, is_read: bool) -> bool:
        before = self.shown or self.initial
        self.shown = []
        added = appended(before, new)
        if added is None or not numbers.same(segment.length_of(added), self.count):
            self.replacement = Buffer(self.slot, self.setting, self.element)
            return True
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

    def finish(self, leaves: Sequence[Any], stacked: Sequence[Any], trips: Any, length: Any) -> Any:
        assert self.element is not None
        rows = self.count * length
        data = (
            tuple(stacked)
            if self.count == 1
            else tuple(_flattened(array, rows) for array in stacked)
        )
        return [*self.initial, Segment(self.element, data, rows, 0, self.count * trips, opened={})]


class Buffer(_List):
    """A list that is carried whole, in one preallocated segment."""

    def __init__(self, slot: Slot, setting: Setting, element: Form | None = None) -> None:
        super().__init__(slot, setting)
        self.element, self.capped, self.most = element, False, 0

    @property
    def description(self) -> str:
        assert isinstance(self.form, Rows)
        return f"a buffer of {self.form.rows - 1} rows"

    def still_fits(self) -> bool:
        initial = self._initial_element()
        return self.element is not None and (
            initial is None or unify.join(self.element, initial).matches(self.element)
        )

    def _initial_element(self) -> Form | None:
        parts = segment.settled(self.initial)
        if not parts:
            return None
        plain = [part for part in parts if type(part) not in RUNS]
        if len(plain) > 1 and all(part is plain[0] for part in plain):
            return unify.element_form(parts, unify.by_identity)
        del plain
        own = ownership.exclusive(self.slot.owner, self.initial, parts)
        return unify.element_form(parts, lambda container: id(container) not in own)

    def _rows(self) -> Rows:
        assert self.element is not None
        start = span_of(segment.length_of(self.initial)).hi
        growth = max(self.plans[1].step.hi, 0) if self.plans else 0
        inherited = [part for part in self.initial if type(part) is Segment]
        capped = [part.rows - 1 for part in inherited if part.capped and context.is_staging()]
        bound = self.setting.bound
        if capped:
            return Rows(self.element, max(capped) + 1, capped=True)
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
            rope.require_room(segment.length_of(parts), self.form.rows - 1)
        whole = segment.packed(segment.settled(parts), self.form.element, self.form.rows)
        whole.length = segment.length_of(parts)
        return whole

    def starting_value(self) -> Any:
        return self._packed(self.initial)

    def enter(self, iteration: Iteration) -> None:
        if self.plans:
            self.form = self._rows()
            super().enter(iteration)

    def _show(self, value: Any) -> None:
        store(self.slot, [value])

    def leave(self, new: Any, policy: Policy, is_read: bool) -> bool:
        first, was_capped = not self.plans, self.capped
        if first and (element := self._initial_element()) is not None:
            self.element = element if self.element is None else unify.join(element, self.element)
        changed = self._widen_element(new, policy)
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

    def finish(self, leaves: Sequence[Any], stacked: Sequence[Any], trips: Any, length: Any) -> Any:
        if self.form is None:
            return self.initial
        run = self.form.build(iter(leaves))
        return [dataclasses.replace(run, capped=False) if type(run.length) is int else run]


def _flattened(array: Any, rows: int) -> Any:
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
        return State(slot, setting)
    old = slot.read()
    added = appended(old, new)
    if (
        added
        and type(count := segment.length_of(added)) is int
        and not any(type(part) is Segment and part.opened for part in old)
    ):
        return Stream(
            slot, setting, count, min(lookback, span_of(segment.length_of(old)).lo, _LONGEST_WINDOW)
        )
    fixed = len(old) == len(new) and RUNS.isdisjoint(map(type, [*old, *new]))
    return State(slot, setting) if fixed else Buffer(slot, setting)
