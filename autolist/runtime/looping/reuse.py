"""Starting from a plan that worked before, so that nested loops are not traced 3^depth times."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from autolist.runtime.core import context
from autolist.runtime.core.symbolic import Marker
from autolist.runtime.heap import journal
from autolist.runtime.heap.journal import Slot, Variable
from autolist.runtime.looping import paths
from autolist.runtime.looping.planning import Planner
from autolist.runtime.looping.state import State
from autolist.runtime.values.aliases import Follows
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
    """The loop's own variables, and the contents of the lists and dicts that they hold.

    This is enough for reports and for `shortcuts`. Plans use `paths`, which reaches further.
    """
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
    """Whether its plan can serve another run: it holds no object and no size of this one."""
    held = [part.value for part in state.all_forms() if isinstance(part, Constant)]
    is_plain = all(value is None or isinstance(value, str | Marker) for value in held)
    return is_plain and not state.growth.is_sized


def _roots(planner: Planner) -> list[object]:
    spec = planner.spec
    blocks = (getattr(block, "__self__", block) for block in (spec.body, spec.test))
    return [_Ends(planner.exit, planner.returned), *blocks]


class _Ends(Follows):
    """Gives a path to the planner's two variables for how the loop ended."""

    def __init__(self, *slots: Slot) -> None:
        self.slots = slots

    def _runs_(self) -> Sequence[object]:
        return self.slots


def remembered(planner: Planner) -> Memory:
    known = paths.named(_roots(planner), planner.states)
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
    """Give the planner the parts of an earlier plan that fit. `exactly`, it is all or none."""
    roots, states = _roots(planner), {}
    for (path, kept), kind in zip(memory.states.items(), memory.kinds, strict=True):
        slot = paths.find(roots, path)
        if slot is not None and type(slot) is kept.slot_kind and slot.key not in states:
            (state := kept.detached()).bind(slot, planner.setting)
            if (not exactly or type(state.initial) is kind) and state.still_fits():
                states[slot.key] = state
                continue
        if exactly:
            return False
    planner.states, planner.inner_plans = states, planner.inner_plans | memory.inner_plans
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
    place = planner.spec.where, getattr(planner.spec.body, "__code__", None), planner.request.peels
    key = place, level.visit(place)
    if key in level.inner_plans:
        recall(planner, level.inner_plans.pop(key))
    planner.settle()
    level.inner_plans[key] = remembered(planner)
