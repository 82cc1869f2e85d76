"""Starting from a plan that worked before, so that nested loops are not traced 3^depth times."""

from __future__ import annotations

from typing import Any

import numpy as np

from autolist.runtime.lowering import cache
from autolist.runtime.lowering.loop import Loop
from autolist.runtime.staging import context, journal, report
from autolist.runtime.staging.forms import Constant
from autolist.runtime.staging.journal import Items, Slot, Variable
from autolist.runtime.staging.planning import Planner
from autolist.runtime.staging.state import State

#: How often each loop has been compiled for a direct call.
_compilations = cache.Recent(1024)


def literals_to_lift(where: Any) -> tuple[Any, ...]:
    """Ints make better code as constants, until they turn out to change between calls."""
    return (np.number,) if _compilations.get(where, 0) > 2 else (np.inexact,)


def before_running(planner: Planner, key: cache.Fingerprint) -> None:
    if not cache.is_compiled(key):
        _compilations.put(planner.spec.where, _compilations.get(planner.spec.where, 0) + 1)


def _slots(planner: Planner) -> dict[Any, Slot]:
    """The slots that can be found again in another trace, by a name that holds there too."""
    slots: dict[Any, Slot] = {"exit": planner.exit, "returned": planner.returned}
    for block in (planner.spec.body, planner.spec.test):
        for name, cell in journal.cells(block).items():
            slots[name, "variable"] = slot = Variable(cell, name)
            if type(value := slot.read()) in (list, dict):
                slots[name, "contents"] = journal.slot_of(value)
    return slots


def name_of(planner: Planner) -> str | None:
    names = [
        name
        for (name, role), slot in _named(planner)
        if role == "contents" and type(slot) is Items and slot.key in planner.states
    ]
    return f"`{names[0]}`" if names else None


def _named(planner: Planner) -> list[tuple[Any, Slot]]:
    return [(name, slot) for name, slot in _slots(planner).items() if type(name) is tuple]


def _portable(state: State) -> bool:
    forms = [form for form in (state.form, getattr(state, "element", None)) if form is not None]
    held = [part.value for form in forms for part in form.walk() if isinstance(part, Constant)]
    return all(
        value is None or isinstance(value, str | journal.UNDEFINED.__class__) for value in held
    )


def _remembered(planner: Planner) -> dict[str, Any]:
    names = {slot.key: name for name, slot in _slots(planner).items()}
    states = {
        names[key]: state.detached()
        for key, state in planner.states.items()
        if key in names and _portable(state)
    }
    return {
        "states": states,
        "fault_width": planner.fault_width,
        "inner_plans": planner.inner_plans,
        "stops": planner.stops,
        "is_dynamic": planner.is_dynamic,
    }


def _recall(planner: Planner, memory: dict[str, Any]) -> bool:
    slots, states = _slots(planner), {}
    for name, kept in memory["states"].items():
        if name not in slots:
            return False
        state = states[slots[name].key] = kept.detached()
        state.bind(slots[name], planner.setting)
        if not state.still_fits():
            return False
    planner.states = states
    planner.fault_width, planner.inner_plans = memory["fault_width"], memory["inner_plans"]
    planner.stops |= memory["stops"]
    planner.is_dynamic |= memory["is_dynamic"]
    return True


def settled(planner: Planner) -> Planner:
    """The planner once its plan has settled."""
    level = next((region.level for region in context.regions() if region.level), None)
    if level is None:
        planner.settle()
        return planner
    key = planner.spec.where, planner.first, level.visit(planner.spec.where, planner.first)
    if key in level.inner_plans:
        _recall(planner, level.inner_plans.pop(key))
    planner.settle()
    level.inner_plans[key] = _remembered(planner)
    return planner


def summary(planner: Planner, loop: Loop) -> report.Staged:
    names = {slot.key: name for (name, _), slot in _named(planner)}
    state, lists = [], []
    for key, kept in planner.states.items():
        if kept.form is not None and kept.slot not in (planner.exit, planner.returned):
            name = kept.slot.name or names.get(key, kept.slot.label)
            (state if type(kept) is State else lists).append((name, kept.description))
    return report.Staged("scan" if loop.is_fixed else "while_loop", tuple(state), tuple(lists))
