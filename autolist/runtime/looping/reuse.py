"""Starting from a plan that worked before, so that nested loops are not traced 3^depth times."""

from __future__ import annotations

from typing import Any, NamedTuple

from autolist.runtime.core import context
from autolist.runtime.core.symbolic import Marker
from autolist.runtime.heap import journal
from autolist.runtime.heap.journal import Slot, Variable
from autolist.runtime.looping.planning import Planner
from autolist.runtime.looping.state import State
from autolist.runtime.values.composites import Constant


class Memory(NamedTuple):
    """A plan, holding on to nothing of the user's."""

    states: dict[Any, State]
    #: The Python types that the states started from.
    kinds: tuple[type, ...]
    inner_plans: dict[Any, Memory]
    fault_width: int
    stops: bool
    is_dynamic: bool
    limit: int | None


def slots_by_name(planner: Planner) -> dict[tuple[str, str], Slot]:
    """The slots that can be found again in another trace, by a name that holds there too."""
    slots: dict[tuple[str, str], Slot] = {
        ("", "exit"): planner.exit,
        ("", "return"): planner.returned,
    }
    for block in (planner.spec.body, planner.spec.test):
        for name, cell in journal.cells(block).items():
            slots[name, "variable"] = slot = Variable(cell, name)
            if type(value := slot.read()) in (list, dict):
                slots[name, "contents"] = journal.slot_of(value)
    return slots


def names(planner: Planner) -> dict[Any, str]:
    """The user's name for each slot that has one, by key."""
    if planner.liveness.facts is None:
        return {}
    return {slot.key: name for (name, _), slot in slots_by_name(planner).items()}


def is_portable(state: State) -> bool:
    forms = [form for form in (state.form, getattr(state, "element", None)) if form is not None]
    held = [part.value for form in forms for part in form.walk() if isinstance(part, Constant)]
    is_plain = all(value is None or isinstance(value, str | Marker) for value in held)
    return is_plain and not state.growth.is_sized


def remembered(planner: Planner) -> Memory:
    known = {slot.key: name for name, slot in slots_by_name(planner).items()}
    states = {
        known[key]: state
        for key, state in planner.states.items()
        if key in known and is_portable(state)
    }
    kinds = tuple(type(state.initial) for state in states.values())
    plans = {name: state.detached() for name, state in states.items()}
    return Memory(
        plans,
        kinds,
        planner.inner_plans,
        planner.fault_width,
        planner.stops,
        planner.is_dynamic,
        planner.limit,
    )


def recall(planner: Planner, memory: Memory, exactly: bool = False) -> bool:
    """Give the planner an earlier plan, if that can hold the present values."""
    slots, states = slots_by_name(planner), {}
    for (name, kept), kind in zip(memory.states.items(), memory.kinds, strict=True):
        if name not in slots:
            return False
        state = states[slots[name].key] = kept.detached()
        state.bind(slots[name], planner.setting)
        if (exactly and type(state.initial) is not kind) or not state.still_fits():
            return False
    planner.states, planner.inner_plans = states, dict(memory.inner_plans)
    planner.fault_width, planner.limit = memory.fault_width, memory.limit
    planner.stops |= memory.stops
    planner.is_dynamic |= memory.is_dynamic
    return True


def settle(planner: Planner) -> None:
    """Settle the plan of a loop that may be inside another."""
    level = context.level()
    if level is None:
        planner.settle()
        return
    place = planner.spec.where, planner.request.peels
    key = place, level.visit(place)
    if key in level.inner_plans:
        recall(planner, level.inner_plans.pop(key))
    planner.settle()
    level.inner_plans[key] = remembered(planner)
