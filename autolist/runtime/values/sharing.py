"""Mutable elements that Python would have in two places, where staging has copies.

Once elements of some layout are shared, changing one of that layout in a staged list is refused.
"""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, TypeGuard

from autolist.runtime.core import context, nodes
from autolist.runtime.core.context import here
from autolist.runtime.heap import journal
from autolist.runtime.heap.census import Census
from autolist.runtime.heap.journal import Items, Outcome
from autolist.runtime.values.composites import Node, Run
from autolist.runtime.values.forms import Form
from autolist.runtime.values.segment import Segment
from autolist.runtime.values.transport import Substitution


def _mutable_parts(form: Form) -> list[Node | Run]:
    return [
        part
        for part in form.walk()
        if isinstance(part, Run) or isinstance(part, Node) and part.mutable
    ]


def _note(parts: Iterable[Node | Run], are_copies: bool) -> None:
    if here.session is not None:
        known = here.session.shared_rows
        for part in parts:
            known[part.layout] = are_copies or known.get(part.layout, False)


def note_rows(container: Iterable[Any], are_copies: bool = False) -> None:
    """Another list now has the elements of this one's segments too."""
    for part in container:
        if type(part) is Segment:
            _note(_mutable_parts(part.form), are_copies)


def note_state(form: Form) -> None:
    """A loop carries values of this form."""
    _note([part for part in _mutable_parts(form) if part.aliased], are_copies=True)


def note_leaving(*outcomes: Outcome) -> None:
    """What leaves an iteration, or the sides of a branch, is copied: shared rows part ways."""
    if not any(map(_has_mutable_rows, (context.session().segments or {}).values())):
        return
    changes = [change for outcome in outcomes for change in outcome.changes.values()]
    lists = [(slot.owner, new) for slot, new in changes if type(slot) is Items]
    for container, _ in lists:
        look_for_holders(container)
    before = [part for container, _ in lists for part in container if _has_mutable_rows(part)]
    leaving = list(before)
    for outcome in outcomes:
        survey = Substitution(lambda array: array, outcome.fresh)
        survey(outcome.result)
        for slot, new in outcome.changes.values():
            survey.of_slot(slot, new)
        # A segment that the block did not make is still in the list that it came from.
        runs = list(filter(_has_mutable_rows, survey.stand_ins))
        places = Counter(map(id, runs))
        census = Census(
            *(slot.owner for slot, _ in outcome.changes.values() if type(slot) is Items)
        )
        note_rows(run for run in runs if places[id(run)] > 1 or _is_in_a_list(run, census))
        leaving += runs
    known = context.session().shared_rows
    parts = [part for run in leaving for part in _mutable_parts(run.form)]
    _note([part for part in parts if part.layout in known], are_copies=True)


def _has_mutable_rows(part: object) -> TypeGuard[Segment]:
    return type(part) is Segment and part.form.is_mutable


def look_for_holders(container: Iterable[object]) -> None:
    """`+` and `*` put a segment into a second list, which may be gone again by now."""
    runs, census = list(filter(_has_mutable_rows, container)), Census(container)
    if len(set(map(id, runs))) < len(runs) or any(_is_in_a_list(run, census) for run in runs):
        note_rows(container)


def _is_in_a_list(run: object, census: Census) -> bool:
    may_be_spread = id(run) in context.session().spread
    return bool(census.seen(run)) or may_be_spread and census.may_be_operand(run)


def held_only_by(*lists: Iterable[object], census: Census) -> Callable[[object], bool]:
    """Tells whether a container is just once in each of these, and nowhere in the census."""

    @functools.cache
    def repeated() -> set[int]:
        counts = (Counter(map(id, items)) for items in lists)
        return {key for count in counts for key, times in count.items() if times > 1}

    return lambda container: id(container) not in repeated() and census.is_unheld(container)


def are_copies_held(source: object) -> bool:
    """Whether the user's code still has a copy of some row, perhaps of one from `source`."""
    census, copies = Census(), journal.copies().values()
    return bool(copies) and (
        census.may_be_operand(source) or not all(map(census.is_unheld, copies))
    )


def is_shared(row: Any) -> bool:
    found = nodes.split(row)
    return found is not None and found[0] in context.session().shared_rows


def has_copies(form: Form) -> bool:
    known = {} if here.session is None else here.session.shared_rows
    return bool(known) and any(known.get(part.layout) for part in _mutable_parts(form))
