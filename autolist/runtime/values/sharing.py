"""Mutable elements that Python would have in two places, where staging has copies.

Once elements of some layout are shared, changing one of that layout in a staged list is refused.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Any

from autolist.runtime.core import context, journal, nodes
from autolist.runtime.core.context import here
from autolist.runtime.core.journal import Items, Outcome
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
        look_for_holders(container, *(new for owner, new in lists if owner is container))
    before = [part for container, _ in lists for part in container if _has_mutable_rows(part)]
    leaving = list(before)
    for outcome in outcomes:
        survey = Substitution(lambda array: array, outcome.fresh)
        survey(outcome.result)
        for slot, new in outcome.changes.values():
            survey.of_slot(slot, new)
        # A segment that the block did not make is still in the list that it came from.
        movable = outcome.fresh.union(map(id, before))
        places = Counter(map(id, survey.segments))
        note_rows(run for run in survey.segments if places[id(run)] > 1 or id(run) not in movable)
        leaving += survey.segments
    known = context.session().shared_rows
    parts = [part for run in leaving for part in _mutable_parts(run.form)]
    _note([part for part in parts if part.layout in known], are_copies=True)


def _has_mutable_rows(part: Any) -> bool:
    return type(part) is Segment and part.form.is_mutable


def look_for_holders(container: Any, *records: Any) -> None:
    """`+` and `*` put a segment into a second list unseen, which only its references show."""
    runs = [id(part) for part in container if _has_mutable_rows(part)]
    if runs and (
        len(set(runs)) < len(runs) or not journal.held_only_by(container, *records) >= set(runs)
    ):
        note_rows(container)


def is_shared(row: Any) -> bool:
    found = nodes.split(row)
    return found is not None and found[0] in context.session().shared_rows


def has_copies(form: Form) -> bool:
    known = {} if here.session is None else here.session.shared_rows
    return bool(known) and any(known.get(part.layout) for part in _mutable_parts(form))
