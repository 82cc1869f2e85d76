"""`for` and `while` as generated code calls them, by what they run over.

A loop over a generator goes to that `Producer`, one that cannot be staged is `unrolled`, and any
other becomes an `Execution`.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sized
from typing import Any

from autolist import causes
from autolist.facts import Exit
from autolist.runtime.branching import distribute
from autolist.runtime.branching.branches import Block, Just, branch
from autolist.runtime.branching.conditions import unless
from autolist.runtime.core import context
from autolist.runtime.core.refusal import Refusal, user_location
from autolist.runtime.core.symbolic import ANYTHING
from autolist.runtime.heap import journal
from autolist.runtime.looping import handover, nesting, producers, report, screening, sources
from autolist.runtime.looping.execution import Execution
from autolist.runtime.looping.nesting import SHORT
from autolist.runtime.looping.producers import Body, Producer
from autolist.runtime.looping.request import ChangesItsList, Spec
from autolist.runtime.numeric.numbers import Number
from autolist.runtime.values import containers, jumps, tables, unseen_views
from autolist.runtime.values.choice import Choice
from autolist.runtime.values.containers import contents
from autolist.runtime.values.jumps import CONTINUE, Jump


def for_(iterable: Any, body: Callable[[Any], Any], orelse: Block | None = None) -> Jump | None:
    if type(iterable) is Choice:

        def over(option: object) -> Jump | None:
            # Each option gets a branch, which has to take back what these blocks assign.
            journal.watch(body)
            journal.watch(orelse)
            return for_(option, body, orelse)

        return distribute.over(iterable, over)
    return _finish(jump_from(iterable, body, orelse is not None), orelse)


@distribute.on(0)
def jump_from(iterable: object, body: Body, minds_break: bool = True) -> Jump | None:
    """How a `for` loop is left. Without `minds_break`, a `break` may pass for its end."""
    session = context.session()
    outer, session.iterating = session.iterating, (*session.iterating, iterable, body)
    try:
        return _for(iterable, body, minds_break)
    finally:
        session.iterating = outer


def _for(iterable: Any, body: Callable[[Any], Any], has_else: bool) -> Jump | None:
    if type(iterable) is range and nesting.should_unroll(len(iterable[: SHORT + 1]), body):
        return unrolled(iterable, body)
    source = sources.of(iterable)
    if source is None and isinstance(producer := as_producer(iterable), Producer):
        return producer.loop(body)
    if source is None or (
        not source.is_uniform and type(source.count) is int and not isinstance(source, sources.Lazy)
    ):
        return unrolled(iterable if source is None else contents(iterable), body)
    cursor = sources.lazy(source)
    try:
        spec = Spec(user_location(), body, cursor, has_else=has_else)
        spec.only_warns = spec.copies_items = source.copies_items
        return Execution(spec).through()
    except ChangesItsList as refusal:
        if refusal.spec.source is not cursor or not sources.follows_changes(cursor):
            raise
    return _by_index(cursor, 0, body)


def as_producer(iterable: object) -> object:
    """The generator that a loop over `iterable` would get, if that is one of ours."""
    if tables.is_staged(iterable):
        return tables.items_of(iterable)
    method = getattr(type(iterable), "__iter__", None)
    if not inspect.isgeneratorfunction(method):
        return iterable
    converted = context.gate().user_method(iterable, "__iter__")
    made = None if converted is None else converted()
    return made if isinstance(made, Producer) else iterable


def pulling(pull: Callable[[], tuple[bool | Number, object]], body: Body) -> Jump | None:
    """A `for` over an iterator that a trace can advance, as the `while` loop that it is."""
    item, run = journal.new_variable(ANYTHING, "the loop's item"), producers.forgetful(body)

    def has_more() -> bool | Number:
        exists, value = pull()
        journal.assign(item, value)
        return exists

    def step() -> Jump | None:
        value = item.read()
        journal.assign(item, ANYTHING)
        return None if value is ANYTHING else run(value)

    spec = Spec(user_location(), step, test=has_more, has_else=True, only_warns=True)
    return Execution(spec).through()


def at_once(test: Block, body: Block, inner_plans: dict[object, object]) -> None:
    """A `while` loop of ours, all of which is staged or else refused."""
    spec = Spec(user_location(), body, test=test, is_whole=True, inner_plans=inner_plans)
    if Execution.all_at_once(spec) is None:
        raise Refusal(causes.RAISES_IN_RECURSION)


def _by_index(source: sources.Source, start: Any, body: Callable[[Any], Any]) -> Jump | None:
    """A `for` over a list that it changes, as the `while` loop that it is."""
    position = journal.new_variable(start, "the position in the list")
    run = producers.forgetful(body)

    def step() -> Any:
        index = position.read()
        journal.assign(position, index + 1)
        return run(source.item(index, sources.read_row))

    def has_more() -> bool | Number:
        return position.read() < source.count

    spec = Spec(user_location(), step, test=has_more, has_else=True)
    spec.only_warns = spec.copies_items = source.copies_items
    jump = Execution(spec).through()
    if isinstance(source, sources.Lazy):
        source.skip(position.read())
    return jump


def while_(test: Block, body: Block, orelse: Block | None = None) -> Jump | None:
    return _finish(
        Execution(Spec(user_location(), body, test=test, has_else=orelse is not None)).through(),
        orelse,
    )


def _finish(jump: Jump | None, orelse: Block | None) -> Jump | None:
    if jump is None:
        return None if orelse is None else orelse()
    if orelse is None or Exit.NEXT not in jump.exits:
        return jumps.absorb(jump, Exit.BREAK)
    return branch(
        jump.kind == int(Exit.NEXT), orelse, Just(jumps.absorb(jumps.taken(jump), Exit.BREAK))
    )


def unrolled(items: Any, body: Callable[[Any], Any]) -> Jump | None:
    """Python's own loop, but for jumps that are traced."""
    session = context.session()
    is_container = isinstance(items, Sized)
    if type(items) not in (list, tuple, range):
        screening.before_consuming(items)
    outer = session.unrolled
    session.unrolled *= max(len(items), 1) if type(items) in (range, tuple) else 1
    jump = None
    try:
        size = len(items) if type(items) is list else None
        for position, item in enumerate(remaining := iter(unseen_views.yielded(items))):
            if position == SHORT:
                report.long_over(items, body, item)
            if jump is None:
                jump = body(item)
                if jump is None or jump is CONTINUE:
                    jump = None
                else:
                    jump = jumps.absorb(jump, Exit.CONTINUE)
            else:
                jump = unless(
                    jump,
                    functools.partial(_iteration, body, item),
                    like=body,
                )
            if jump is not None and Exit.NEXT not in jump.exits:
                break
            if size is not None and (
                containers.has_runs(items) or (position > 2 * size + SHORT and context.is_staging())
            ):
                return unless(
                    jump,
                    functools.partial(_by_index, sources.Listed(items), position + 1, body),
                    like=body,
                )
            if jump is not None and not is_container:
                screening.require_an_end(items)
            if jump is None and handover.is_due(body):
                if rest := handover.rest_of(body, None, remaining):
                    return rest(remaining)
    finally:
        session.unrolled = outer
    return jump


def _iteration(body: Callable[[Any], Any], item: Any) -> Jump | None:
    journal.watch(body)
    return jumps.absorb(body(item), Exit.CONTINUE)
