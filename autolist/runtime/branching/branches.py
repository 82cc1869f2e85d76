"""Branching on a condition that is not known yet: trace both sides, then merge what they did."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from types import FunctionType
from typing import Any, cast

import jax
import numpy as np
from jax import lax

from autolist import causes, facts
from autolist.facts import Exit
from autolist.ir.program import Tracing
from autolist.runtime.branching import raising
from autolist.runtime.branching.crossing import Crossing
from autolist.runtime.branching.sides import Side, refill_private_containers
from autolist.runtime.core import context, faults
from autolist.runtime.core.context import Region
from autolist.runtime.core.growable import Growable
from autolist.runtime.core.refusal import Refusal, about
from autolist.runtime.core.symbolic import ANYTHING, UNDEFINED
from autolist.runtime.heap import births, journal, storage
from autolist.runtime.heap.census import Census
from autolist.runtime.heap.journal import Items, Journal, Mapping, Outcome, Slot, Variable
from autolist.runtime.numeric import arithmetic, numbers
from autolist.runtime.numeric.numbers import Number
from autolist.runtime.values import containers, forms, jumps, loans, segment, sharing, tables, unify
from autolist.runtime.values.choice import Choice, alternatives
from autolist.runtime.values.forms import Policy
from autolist.runtime.values.jumps import Jump
from autolist.runtime.values.segment import RUNS, Segment
from autolist.runtime.values.transport import Substitution

Block = Callable[[], Any]


class LiveVariables:
    """Which variables matter after a block, from the transpiler's facts."""

    def __init__(self, *blocks: object) -> None:
        self.facts = None
        self.names: dict[int, str] = {}
        for block in blocks:
            if isinstance(block, FunctionType) and (known := facts.lookup(block.__code__)):
                self.facts = self.facts or known
                cells = journal.cells(block).items()
                self.names |= {id(cell): name for name, cell in cells if name in known.variables}

    def matters(self, slot: Slot, exits: frozenset[Exit]) -> bool:
        if self.facts is None or type(slot) is not Variable or slot.key not in self.names:
            return True
        return any(slot.name in self.facts.live_after[exit] for exit in exits)

    def is_read(self, slot: Slot) -> bool:
        return (
            self.facts is None
            or slot.key not in self.names
            or slot.name in self.facts.read_on_entry
        )


class KeyComesLater(Refusal):
    """A dict gains or loses a key on a test that a loop's counter decides."""

    def __init__(self, test: Number) -> None:
        super().__init__(causes.CONDITIONAL_KEY)
        self.test = test


@dataclasses.dataclass(frozen=True)
class Just:
    """A side that runs no code."""

    result: Any

    def __call__(self) -> Any:
        return self.result


def branch(
    test: object,
    then: Block,
    orelse: Block,
    *,
    like: Callable[..., object] | None = None,
    tolerant: bool = False,
) -> Any:
    """`then() if test else orelse()`, for a truth value that may be symbolic.

    `like` is a block whose liveness holds for both sides. With `tolerant`, any exception is one
    that Python would raise as well.
    """
    if type(test) is not Number:
        return then() if test else orelse()
    context.session().is_data_dependent |= not test.is_static
    context.note_look()
    with loans.repaid_afterwards():
        liveness = LiveVariables(like, then, orelse)
        return tables.supplied(lambda: _merged(test, then, orelse, liveness, tolerant))


def _merged(
    test: Number, then: Block, orelse: Block, liveness: LiveVariables, tolerant: bool
) -> object:
    a, b = journal.undisturbed(lambda: _sides(test, then, orelse, liveness, tolerant))
    if a.error is not None and b.error is not None:
        raise b.error
    if a.roots or b.roots:
        _merge_storages(test, a, b)
    refill_private_containers(a, b)
    refill_private_containers(b, a)
    sharing.note_leaving(*(Outcome(side.result, side.changes, side.fresh) for side in (a, b)))
    merged = []
    for slot, _ in (a.changes | b.changes).values():
        x, y = (
            side.value_of(slot) if liveness.matters(slot, side.exits) else ANYTHING
            for side in (a, b)
        )
        with about(slot.owner, slot.name):
            merged.append((slot, _merge_slot(test, slot, x, y, a, b)))
    result = _merge_results(test, a, b)
    for slot, value in merged:
        store(slot, value)
    return result


def store(slot: Slot, value: Any) -> None:
    """Write a value that staging made."""
    if (
        type(slot) is not Variable
        and type(value) is Choice
        and any(option is UNDEFINED for _, option in alternatives(value))
    ):
        raise Refusal(causes.CONDITIONAL_ATTRIBUTE.of(place=slot.label))
    with journal.keeping_in_step(slot.owner):
        if type(slot) is Items:
            containers.install(slot.owner, value)
        else:
            journal.assign(slot, value)


def _sides(
    test: Number, then: Block, orelse: Block, liveness: LiveVariables, tolerant: bool
) -> tuple[Side, Side]:
    a = _side(test, then, liveness, tolerant)
    bases = [(slot, slot.identities()) for slot, _ in a.changes.values()]
    b = _side(test, orelse, liveness, tolerant, a)
    for slot, base in bases:
        if slot.identities() != base:
            raise journal.Disturbed(slot)
    return a, b


def _side(
    test: Number, block: Block, liveness: LiveVariables, tolerant: bool, first: Side | None = None
) -> Side:
    """The side on which `test` holds, or after that `first` one, the other."""
    if isinstance(block, Just):
        return Side(block.result)
    side = Side(None)
    side.crossing = crossing = Crossing(test, first.crossing if first else None, when=not first)
    test = test if first is None else arithmetic.negate(test)

    def attempt() -> Any:
        journal.watch(block)
        try:
            return block()
        except Exception as error:
            side.error = raising.stage(error, tolerant)
        return None

    def trace() -> list[Any]:
        with Region(Journal(), staged=True, predicate=test) as region, arithmetic.assuming(test):
            outcome = journal.rehearse(region, attempt)
        crossing.region, side.fresh = region, outcome.fresh
        side.result = outcome.result
        if side.error is None:
            side.changes = {
                key: change
                for key, change in outcome.changes.items()
                if liveness.matters(change[0], side.exits)
            }
        survey = Substitution(crossing.export, outcome.fresh)
        side.substitute(survey)
        survey(region.fault)
        for reader in context.session().readers:
            crossing.keep(storage.link(reader.array).storage)
        side.policy = unify.owned(outcome.fresh, survey.repeated)
        return crossing.outputs()

    crossing.run(test, Tracing().run(trace))
    region, move = crossing.region, Substitution(crossing.move, side.fresh)
    side.substitute(move)
    for made in move.visited.values():
        births.new(made)
    side.roots, side.storages = crossing.roots(), frozenset(cast(Journal, region.journal).versions)
    context.region().entangled.update(region.entangled)
    if region.fault:
        code, *values = move(region.fault)
        faults.record((lax.select(test.array(), code, np.int32(0)), *values))
    return side


def _merge_storages(test: Number, a: Side, b: Side) -> None:
    """Merge what the sides assigned into arrays once, however many holders those have."""
    for own, (before, after) in (a.roots | b.roots).items():
        x, y = a.root_of(own, before), b.root_of(own, before)
        merged = merge(test, x, y, unify.as_private, unify.as_private)
        storage.publish(own, merged, after if before is ANYTHING else cast(jax.Array, before))
    for side in (a, b):
        if side.roots:
            side.substitute(Substitution(storage.latest, side.fresh))


def _merge_results(test: Number, a: Side, b: Side) -> Any:
    if a.error is not None or b.error is not None:
        return a.result if a.error is None else b.result
    if Jump not in (type(a.result), type(b.result)):
        return merge(test, a.result, b.result, a.policy, b.policy)
    x, y = a.result or jumps.NEXT, b.result or jumps.NEXT
    value = merge(test, x.value, y.value, a.policy, b.policy)
    return jumps.make(arithmetic.where(test, x.kind, y.kind), x.exits | y.exits, value)


def merge(
    test: object,
    x: object,
    y: object,
    of_x: Policy = unify.by_identity,
    of_y: Policy = unify.by_identity,
) -> Any:
    """`x if test else y`."""
    if type(test) is not Number:
        return x if test else y
    if x is y or x is ANYTHING or y is ANYTHING:
        return y if x is ANYTHING else x
    context.note_look()
    if isinstance(x, Growable) and type(x) is type(y):
        x, y = x._matching(y), y._matching(x)
    form = unify.join(unify.describe(x, of_x), unify.describe(y, of_y))
    return form.build(iter(forms.select(test, form.pack(x), form.pack(y))))


def _merge_slot(test: Number, slot: Slot, x: Any, y: Any, a: Side, b: Side) -> Any:
    of_x, of_y = a.policy, b.policy
    if x is ANYTHING or y is ANYTHING or not isinstance(slot, Items | Mapping):
        return merge(test, x, y, of_x, of_y)
    if isinstance(slot, Items):
        if any(type(part) is Segment and part.form.is_mutable for part in (*x, *y)):
            # Rows that only this list holds can join those that are copies already.
            census = Census(slot.owner, also=[*a.holders(slot), *b.holders(slot)])
            is_alone, copies = sharing.held_only_by(x, y, census=census), journal.copies()
            of_x, of_y = (
                unify.copying_all(policy, lambda row: id(row) not in copies and is_alone(row))
                for policy in (of_x, of_y)
            )
        return _merge_lists(test, x, y, of_x, of_y)
    if list(x) != list(y):
        raise KeyComesLater(test) if test.is_static else journal.NeedsTable(slot.owner)
    return {key: merge(test, x[key], y[key], of_x, of_y) for key in x}


def _merge_lists(test: Number, x: list[Any], y: list[Any], of_x: Policy, of_y: Policy) -> list[Any]:
    """Merge part by part where the two line up, so that a conditional append stays one row."""
    front: list[Any] = []
    back: list[Any] = []
    x, y = containers.settled(x), containers.settled(y)
    while x and y and x[-1] is y[-1]:
        back.append(x.pop())
        y.pop()
    # Merging parts of unlike lengths would lose the fact that the whole lists are equally long,
    # which a loop needs to bound its list. Such parts are left to be merged as one.
    is_even = numbers.same(segment.length_of(x), segment.length_of(y))
    for p, q in zip(x, y, strict=False):
        alike = type(p) is type(q) is Segment and p.rows == q.rows
        alike = alike and (not is_even or numbers.same(p.length, q.length))
        if not (p is q or alike or RUNS.isdisjoint((type(p), type(q)))):
            break
        front.append(merge(test, p, q, of_x, of_y))
    x, y = x[len(front) :], y[len(front) :]
    if x or y:
        front += merge(test, x, y, unify.also_copying(of_x, x), unify.also_copying(of_y, y))
    return front + back[::-1]
