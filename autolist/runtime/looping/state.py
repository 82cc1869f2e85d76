"""The state of a staged loop: each place that the body changes, and the way it is carried."""

from __future__ import annotations

import copy
import dataclasses
import functools
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import jax
from jax.extend import core

from autolist.runtime.branching.branches import merge, store
from autolist.runtime.core import nodes, provenance, table
from autolist.runtime.core.context import here
from autolist.runtime.core.growable import Growable
from autolist.runtime.core.refusal import Abandon
from autolist.runtime.core.symbolic import ANYTHING, UNDEFINED
from autolist.runtime.heap.census import Census
from autolist.runtime.heap.journal import Items, Mapping, NeedsTable, Slot
from autolist.runtime.looping.carry import Carried, Iteration, Plan
from autolist.runtime.looping.growth import Growth
from autolist.runtime.numeric.numbers import Number, span_of
from autolist.runtime.numeric.spans import ANY
from autolist.runtime.values import sharing, unify
from autolist.runtime.values.choice import Choice
from autolist.runtime.values.composites import Constant, Node, Run
from autolist.runtime.values.forms import Form, Policy
from autolist.runtime.values.segment import RUNS

#: Stands in for a missing capacity until it is sure that one is needed. It is large so that a
#: test such as `len(out) < n` is not settled by it, and can give the loop a bound.
_PROVISIONAL_CAPACITY = 2**20
#: Each trace shows one more element of a sliding window to change. After this many, a sequence
#: with more elements is taken to change throughout.
_SLIDING_TRACES = 14
#: A bounded deque with room for so few more is filled by iterations that run by themselves.
_SOON = 6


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
    #: The JAX trace in which the loop stands.
    trace: Any = dataclasses.field(default_factory=lambda: core.find_top_trace(()))

    def capacity(self, provisional: int = _PROVISIONAL_CAPACITY) -> int:
        self.needs_capacity = True
        capacity = here.options.capacity
        return provisional if capacity is None else capacity


class Produced(NamedTuple):
    """What a loop gave for one state."""

    leaves: Sequence[Any]
    stacked: Sequence[Any]
    last: Sequence[Any] | None
    trips: Any
    #: How many iterations the stacked arrays have room for.
    length: Any


class State:
    """A slot whose value is carried as it is."""

    #: The form of a list's elements, for the subclasses in `list_state.py`.
    element: Form | None = None

    def __init__(self, slot: Slot, setting: Setting) -> None:
        self.bind(slot, setting)
        self.form: Form | None = None
        self.plans: list[Plan] = []
        self.carried: list[Carried] = []
        #: Arrays that this iteration adds to the loop's stacked outputs.
        self.emitted: Sequence[Any] = ()
        #: Whether it is a list that may get one array as two of its elements.
        self.has_repeats = False
        #: Whether the body sets it before any read, so that it needs no initial value.
        self.overwritten = False
        #: Set when a list turns out to need a `Buffer` instead.
        self.gives_way = False
        self.growth = Growth()
        #: Whether the body's last value may be a Python number, or an array that stands for one.
        self.ends_promoted = True

    def bind(self, slot: Slot, setting: Setting) -> None:
        self.slot, self.setting, self.initial = slot, setting, slot.read()
        self.slot_kind = type(slot)
        #: What its container held at first, to see whether another thread has changed that.
        self.base = slot.identities()
        self.widenings = 0

    def detached(self) -> Self:
        """The plan alone, holding on to nothing of the user's."""
        twin = copy.copy(self)
        twin.slot = twin.initial = None  # type: ignore[assignment]
        twin.base = {}
        twin.growth = Growth()  # What an outer loop's next trace adds is not this loop's doing.
        twin.plans = [dataclasses.replace(plan, memory=frozenset()) for plan in self.plans]
        twin.carried, twin.emitted = [], ()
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

    def all_forms(self) -> Iterator[Form]:
        """Every form inside its own, and inside that of its elements."""
        for form in self.form, self.element:
            if form is not None:
                yield from form.walk()

    def starting_value(self) -> object:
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

    def _show(self, value: object) -> None:
        store(self.slot, value)

    def leave(self, new: Any, policy: Policy, is_read: bool) -> bool:
        """Take in the slot's value at the end of the body. Tells whether the plan changed."""
        if isinstance(self.slot, Items):
            if not RUNS.isdisjoint(map(type, [*new, *self.initial])) or len(new) != len(
                self.initial
            ):
                return self._give_way(new)
        elif isinstance(self.slot, Mapping) and list(new) != list(self.initial):
            raise Peel if self.setting.may_peel else NeedsTable(self.slot.owner)
        if self.form is None and (
            self.initial is ANYTHING or (self.initial is UNDEFINED and not is_read)
        ):
            self.overwritten = new is not UNDEFINED and not (
                type(new) is Choice and any(option is UNDEFINED for option in new._options)
            )
        if new is ANYTHING:
            if self.form is None and self.initial is not ANYTHING and self.setting.may_peel:
                raise Peel  # It is used up for good, as a generator's arguments are as it starts.
            start = () if self.initial is ANYTHING else self.initial
            return self._learn(self.form or unify.describe(start, unify.by_identity), new)
        is_variable = not isinstance(self.slot, Items | Mapping)
        if (
            is_variable
            and table.is_in(new)
            and type(self.initial) is type(new)
            and not table.is_in(self.initial)
        ):
            raise NeedsTable(self.initial)  # As for `frontier = following`, where both are sets.
        self.initial, new = self._with_room(self.initial, new)
        self.ends_promoted = not isinstance(new, jax.Array) or provenance.is_promoted(new)
        if not self._widen(new, unify.describe(new, self._copying(new, policy))):
            return False
        self.widenings += 1
        if self.widenings == _SLIDING_TRACES:
            self._vary_throughout()
        return True

    def _vary_throughout(self) -> None:
        """Stop finding out one element a trace that `xs = xs[1:] + [x]` changes them all."""
        form = self.form
        if not (
            isinstance(form, Node)
            and len(form.children) > _SLIDING_TRACES
            and form.layout.family == "sequence"
            and not any(child.is_mutable for child in form.children)
        ):
            return
        if isinstance(self.slot, Items) and getattr(self.slot.owner, "maxlen", None) is None:
            self.gives_way = True
            return
        element = functools.reduce(unify.join, form.children)
        self.form = dataclasses.replace(form, children=(element,) * len(form.children))
        self.plans = [Plan(varies=True, static=False, step=ANY) for _ in self.form.leaves]

    def _copying(self, value: object, policy: Policy) -> Policy:
        """The value of a container's slot is a copy already."""
        return (
            unify.also_copying(policy, value) if isinstance(self.slot, Items | Mapping) else policy
        )

    def _with_room(self, old: Any, new: Any) -> tuple[Any, Any]:
        """Let immutable lists, which cannot grow while traced, start with the room they need."""
        if old is new or type(old) is not type(new):
            return old, new
        if isinstance(old, Growable):
            rows = self._room_for(old, new) if self.form is None else 0
            with core.set_current_trace(self.setting.trace):  # The start outlives the body's trace.
                old = old._matching(new, rows)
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
        before, after = old._length(), new._length()
        growth = after - before if type(before) is int and type(after) is int else 1
        if growth <= 0 or old._with_room(old._room + 1)._room == old._room:
            return 0
        if self.setting.bound is None:
            return self.setting.capacity(provisional=16)  # These rows may be allocated at once.
        return max(old._room + growth * self.setting.bound, here.options.capacity or 0)

    def _give_way(self, new: Sequence[object]) -> bool:
        owner = self.slot.owner
        room = owner.maxlen - len(owner) if isinstance(owner, deque) and owner.maxlen else 0
        if 0 < room <= _SOON and len(new) > len(owner) and RUNS.isdisjoint(map(type, new)):
            if self.setting.may_peel:
                raise Peel  # Once it is full, its few elements are carried one by one.
        self.gives_way = True
        return True

    def _widen(self, new: object, form: Form) -> bool:
        """Join the form of the new value with what came before."""
        start = self.starting_value()
        known = self.form
        if known is None and start is not ANYTHING:
            kept = self.setting.changed | _constants(form)
            known = unify.describe(
                start,
                self._copying(
                    start,
                    lambda container: (
                        None if id(container) in kept else unify.by_identity(container) or False
                    ),
                ),
            )
        if known is not None:
            joined, setting = self._joined(known, form), self.setting
            form = self.growth.with_room(known, joined, setting.bound, setting.capacity)
        return self._learn(form, new)

    def _joined(self, known: Form, form: Form) -> Form:
        joined = unify.with_shapes_bounded(unify.join(known, form))
        is_one_list = isinstance(joined, Run) and not isinstance(self.slot, Items)
        if not is_one_list and joined.variety > form.variety and self.setting.may_peel:
            raise Peel
        return joined

    def _learn(self, form: Form, new: object) -> bool:
        reshaped = self.form is None or form != self.form or form.leaves != self.form.leaves
        if reshaped:
            old = (
                ()
                if self.form is None or len(self.form.leaves) != len(form.leaves)
                else self.form.leaves
            )
            self.plans = [
                self.plans[i] if old and _is_same_sort(leaf, old[i]) else Plan()
                for i, leaf in enumerate(form.leaves)
            ]
        previous, self.form = self.form, form
        sharing.note_state(form)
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

    def finish(self, produced: Produced) -> object:
        """The slot's value after the loop."""
        assert self.form is not None
        value = self.growth.afterwards(self.form).build(iter(produced.leaves))
        if (
            isinstance(value, jax.core.Tracer)
            and not self.ends_promoted
            and span_of(produced.trips).lo > 0
        ):
            provenance.of(value).promoted = False
        ran = produced.trips > 0
        if ran is True or self.initial is ANYTHING or isinstance(self.slot, Items):
            return value
        if not (self.overwritten or self.form.is_mutable):
            return value
        return self.slot.of_entries(
            {key: self._if_it_ran(ran, key, new) for key, new in self.slot.entries(value).items()}
        )

    def _if_it_ran(self, ran: Any, key: object, new: Any) -> Any:
        """With no iteration, an entry has the very object that it had, and not a copy of it."""
        assert self.form is not None
        kept = _constants(self.form)
        if not self.overwritten:
            if type(self.slot.entries()[key]) in (list, dict):
                if Census().count(self.slot.entries()[key]) == 1:
                    return new
            elif isinstance(self.slot.entries()[key], jax.Array | Number):
                return new
        old = self.slot.entries(self.initial)[key]
        return merge(ran, new, old, lambda container: None if id(container) in kept else False)


def _is_same_sort(a: Form, b: Form) -> bool:
    return type(a) is type(b) and getattr(a, "kind", None) == getattr(b, "kind", None)


def _constants(form: Form) -> set[int]:
    return {id(part.value) for part in form.walk() if isinstance(part, Constant)}
