"""One execution of a loop: which of its iterations run in Python, and which are staged.

Iterations run one by one until staging is due, and then all that are left are tried at once. If
that fails, the reason says when to try again: after one more iteration, much later, or never.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections import Counter
from collections.abc import Iterator
from typing import Any

from autolist.errors import FinalError
from autolist.facts import Exit
from autolist.runtime.branching.branches import Just, KeyComesLater, branch
from autolist.runtime.branching.conditions import unless
from autolist.runtime.branching.raising import is_genuine
from autolist.runtime.core import context, rules
from autolist.runtime.core.context import here
from autolist.runtime.core.refusal import (
    Abandon,
    Interrupted,
    NeedsAddresses,
    Refusal,
    because_of,
)
from autolist.runtime.heap import journal
from autolist.runtime.looping import (
    handover,
    nesting,
    report,
    screening,
    sources,
    staged_loop,
)
from autolist.runtime.looping.assembly import Ending
from autolist.runtime.looping.job import Raises
from autolist.runtime.looping.nesting import SHORT
from autolist.runtime.looping.request import (
    BetterUnrolled,
    ChangesItsList,
    PlainPython,
    Request,
    Spec,
)
from autolist.runtime.looping.state import Peel
from autolist.runtime.numeric import arithmetic, numbers
from autolist.runtime.numeric.numbers import Number
from autolist.runtime.values import aliases, loans, tables
from autolist.runtime.values.jumps import Jump

#: The most iterations that run by themselves so that the state's type can settle.
_MOST_PEELS = 6
_NEVER = float("inf")
#: A loop whose dict still gains keys after so many iterations is left to Python.
_LAST_TRY = 256


@dataclasses.dataclass
class Execution:
    """One execution of a loop that could be staged."""

    spec: Spec
    #: The index of the next iteration.
    index: int = 0
    #: The index at which to try staging next.
    next_try: float = 0
    #: How many iterations have run by themselves because a try at staging asked for it.
    peels: int = 0
    #: Staging must end before this index, because Python is to raise there.
    stop: int | None = None
    #: Whether it ends there only because a dict gains a key, so that the rest may be staged too.
    resumes: bool = False
    #: Why the loop has stayed in Python, for the report.
    refusal: Refusal | None = None
    #: Each of these two remedies for a refusal is tried once.
    has_opened_lists: bool = False
    has_let_aliases_settle: bool = False

    @classmethod
    def all_at_once(cls, spec: Spec) -> Ending | None:
        """Stage a `while` loop from its start, with no iteration allowed to run by itself."""
        run = cls(spec, peels=_MOST_PEELS, has_opened_lists=True, has_let_aliases_settle=True)
        return run._try(None, True, must=True)

    def through(self) -> Jump | None:
        """Run the loop to its end, and tell how it was left."""
        spec, session = self.spec, context.session()
        source, outer = spec.source, session.unrolled
        if source is not None:
            source.check_use()
            count = source.count
            spec.is_optional = type(count) is int and nesting.fits(count)
            if (
                spec.is_optional
                and nesting.should_unroll(count, spec.body)
                or not source.is_uniform
            ):
                self.next_try = _NEVER
            if spec.is_optional:
                session.unrolled = outer * max(count, 1)
        spec.has_else |= isinstance(source, sources.Zip) and source.strict
        readers = session.readers
        session.readers += () if source is None else tuple(source.readers())
        cursors, completed = () if source is None else source.cursors, False
        jump = None
        for cursor in cursors:
            spec.has_else |= cursor.minds_jumps
            cursor.begin()
        try:
            jump, completed = self._from_here(spec.goes_on(None)), True
        finally:
            session.unrolled, session.readers = outer, readers
            for cursor in cursors:
                cursor.end(completed, jump)
        if self.refusal is not None:
            report.unstaged(spec.where, self.refusal, self.index)
        if isinstance(source, sources.Zip) and (
            source.strict or (jump is None and numbers.same(source.count, 0))
        ):
            return unless(jump, source.exhausted, like=spec.body)
        return jump

    def _from_here(self, go: Any) -> Jump | None:
        """The remaining iterations. `go` is the result of a `while` loop's last test."""
        spec, source = self.spec, self.spec.source
        jump: Any = None
        while True:
            count = None if source is None else source.count
            go = go if count is None else count > 0
            if go is False:
                return jump
            # Python cannot go on where the data decides whether there is another iteration.
            must = (
                go is not True
                or (count is None and jump is not None)
                or type(count) is Number
                and self.index >= SHORT
            )
            if must or self.index >= self.next_try:
                try:
                    # What is left runs only on the paths that have not jumped.
                    return unless(
                        jump, functools.partial(self._at_once, count, go, must), like=spec.body
                    )
                except _OneByOne:
                    pass
            jump = self._one() if jump is None else unless(jump, self._one, like=spec.body)
            if jump is not None and Exit.NEXT not in jump.exits:
                return jump
            if jump is None and handover.is_due(spec.body):
                items = iter(()) if source is None else source.from_item(0)
                if items is not None and (rest := handover.rest_of(spec.body, spec.test, items)):
                    return self._counted(rest, items)
            if source is None:
                go = spec.goes_on(jump)

    def _counted(self, rest: handover.Rest, items: Iterator[object]) -> Jump | None:
        """Run `rest`, and advance the source by the items that it took: the user may hold that."""
        taken = itertools.count(1)
        try:
            return rest(itertools.compress(items, taken))
        finally:
            self._advance(next(taken) - 1)

    def _one(self) -> Jump | None:
        source = self.spec.source
        item = () if source is None else (source.item(0, sources.read_row),)
        if source is not None and not source.is_uniform and self.index == SHORT:
            report.long_over(source, self.spec.body, item)
        self._advance(1)
        journal.watch(self.spec.body)
        return self.spec.iterate(*item)

    def _advance(self, count: Any) -> None:
        if self.spec.source is not None:
            self.spec.source.skip(count)
        self.index += count if type(count) is int else 0

    def _at_once(self, count: Any, go: Any, must: bool) -> Jump | None:
        ending = self._try(count, go, must)
        if ending is not None and (self.index != self.stop or ending.jump is not None):
            return ending.jump
        if ending is not None:
            self.stop, self.next_try = None, self.index + 1 if self.resumes else _NEVER
            self.resumes = False
        if not must:
            raise _OneByOne
        return branch(go, self._peeled, Just(None), like=self.spec.body)

    def _peeled(self) -> Jump | None:
        """One iteration that may or may not happen, and then the rest."""
        jump = self._one()
        if jump is not None and Exit.NEXT not in jump.exits:
            return jump
        go = True if self.spec.test is None else self.spec.goes_on(jump)
        return (
            jump if go is False else unless(jump, lambda: self._from_here(go), like=self.spec.body)
        )

    def _may_stage(self) -> bool:
        session = context.session()
        self.refusal = self.refusal or session.unroll_because
        if session.unroll_because or (screening.is_jit_disabled() and context.is_direct()):
            self.next_try = _NEVER
            return False
        return True

    def _try(self, count: Any, go: Any, must: bool = False) -> Ending | None:
        """Stage the remaining iterations. None means that the next one should run by itself."""
        spec, session = self.spec, context.session()
        if not must and type(count) is not Number:
            if not self._may_stage():
                return None
            session.setbacks[spec.where, "visits"] += 1
            visits = session.setbacks[spec.where, "visits"]
            # After two tries in vain, only visits 1, 2, 4, 8 and so on to this loop try again.
            tired = session.setbacks[spec.where] > 1 and visits & (visits - 1)
            if tired or not screening.may_touch_jax(spec):
                self.next_try = 16 * self.index + 1
                return None
        remaining = count if self.stop is None else self.stop - self.index
        try:
            ending = self._stage_in_some_way(remaining, go if spec.source is None else True)
        except Peel:
            self.peels += 1
            self.next_try = self.index + 1
        except PlainPython:
            session.setbacks[spec.where] += 1
            self.next_try = 16 * self.index + 1
            report.plain(spec.where)
        except BetterUnrolled:
            nesting.keep_unrolled(spec.body)
            self.next_try = _NEVER
        except Raises as raises:
            # Python gives the real exception, and the state as it was then.
            if raises.index > SHORT and self.stop is None and not spec.is_whole:
                self.stop = self.index + raises.index
                return self._try(count, go, must)
            self.stop, self.next_try = None, _NEVER
        except journal.NeedsTable:
            raise
        except Refusal as refusal:
            if (
                isinstance(refusal, ChangesItsList)
                and refusal.spec is spec
                and sources.follows_changes(spec.source)
            ):
                raise
            if isinstance(refusal, KeyComesLater) and not must and self.index < _LAST_TRY:
                return self._up_to_the_key(refusal, count, go)
            if must and self.peels < _MOST_PEELS and is_genuine(refusal.__cause__):
                # By itself and under its condition, the iteration raises only if it runs.
                self.peels += 1
            elif type(refusal) is aliases.WritesSharedArray and not self.has_let_aliases_settle:
                # The first iteration may make or break the alias, for good.
                self.has_let_aliases_settle, self.next_try = True, self.index + 1
                self.peels += 1
            elif (
                isinstance(refusal, journal.ChangesACopy | aliases.UncertainAlias)
                and self._opens_lists()
            ):
                self.next_try = self.index + 1
            elif not isinstance(refusal, NeedsAddresses) or session.follows_addresses:
                self._give_up(refusal, must or not (spec.only_warns or _may_unroll(count)))
            elif context.level() is not None or session.may_restart and not session.irreversible:
                raise  # Addresses must be followed from as early on as can be.
            else:
                return self._try_with_addresses(count, go, must)
        else:
            self._advance(ending.trips)
            self.refusal = None if isinstance(self.refusal, KeyComesLater) else self.refusal
            return ending
        return None

    def _up_to_the_key(
        self, refusal: KeyComesLater, count: int | Number | None, go: bool | Number
    ) -> Ending | None:
        """For `if i >= 10: state["average"] = x`, the first ten iterations are a loop apart."""
        self.refusal, self.next_try = refusal.with_traceback(None), 16 * self.index + 1
        naturals = arithmetic.implications(refusal.test)
        if type(count) is not int or self.stop is not None or len(naturals) not in (1, 2):
            return None
        # The test is on `start + factor * index`. It changes its answer after `before` iterations.
        (factor, *others), start = naturals[0].terms.values(), naturals[0].const
        before = -(start // factor) if factor > 0 else start // -factor + (len(naturals) == 1)
        if others or not SHORT < before < count:
            return None
        self.stop, self.resumes, self.spec.has_else = self.index + before, True, True
        ending = self._try(count, go)
        self.stop = self.stop if ending is not None else None
        return ending

    def _try_with_addresses(
        self, count: int | Number | None, go: bool | Number, must: bool
    ) -> Ending | None:
        session, ending = context.session(), None
        session.follows_addresses = True
        try:
            return (ending := self._try(count, go, must))
        finally:
            # If that did not help either, the loops that follow need not pay for it.
            session.follows_addresses = ending is not None or self.next_try != _NEVER

    def _opens_lists(self) -> bool:
        """Give real elements to the lists that earlier loops built, so that those can change."""
        if self.has_opened_lists or context.is_staging() or not context.session().segments:
            return False
        self.has_opened_lists = True
        try:
            context.gate().expose(self.spec.body)
        except Refusal:
            return False
        return True

    def _stage_in_some_way(self, count: int | Number | None, go: bool | Number) -> Ending:
        """`_stage`, with a cautious second try if that is refused.

        The first may have staged a generator or a recursion in the body that Python could unroll.
        """
        session = context.session()
        before, is_outermost = session.optional_stagings, context.level() is None
        try:
            return self._stage(count, go)
        except (ChangesItsList, journal.NeedsTable, KeyComesLater):
            raise
        except Refusal as refusal:
            is_hopeless = refusal.effect or session.is_cautious or self.spec.only_warns
            if is_hopeless or not is_outermost or session.optional_stagings == before:
                raise
            session.is_cautious = True
            try:
                return self._stage(count, go)
            except Refusal:
                raise refusal from refusal.__cause__
            finally:
                session.is_cautious = False

    def _stage(self, count: Any, go: Any) -> Ending:
        request = Request(self.spec, count, go, self.peels, self.peels < _MOST_PEELS)
        # Inner loops start afresh: one that found nothing to do for this `i` may for a traced one.
        session = context.session()
        setbacks, session.setbacks = session.setbacks, Counter()
        try:
            with loans.repaid_afterwards(), session.forgetting_on_failure():
                stage = functools.partial(staged_loop.stage, request)
                ending = tables.supplied(lambda: journal.undisturbed(stage))
        except FinalError:
            raise
        except Interrupted as interrupted:
            raise interrupted.error from None
        except Exception as error:
            raise because_of(error) from error
        finally:
            session.setbacks = setbacks
        report.staged(self.spec.where, ending.description, 0 if self.spec.is_whole else self.peels)
        del setbacks[self.spec.where]
        if type(count) is int and count + self.index <= SHORT:
            nesting.note_overflow()
        return ending

    def _give_up(self, refusal: Refusal, must: bool) -> None:
        """Leave the rest of the loop to Python, or raise if that is not possible or not allowed."""
        if isinstance(refusal.__cause__, NameError) and (must or here.options.strict):
            raise refusal.__cause__
        if must or (refusal.effect and context.is_staging()):
            raise refusal
        is_excused = context.is_staging() or self.spec.is_optional or self.spec.only_warns
        if here.options.strict and not is_excused:
            raise refusal
        context.session().setbacks[self.spec.where] += 1
        # Its frames would keep the abandoned trace alive.
        refusal.__cause__ = refusal.__context__ = None
        self.refusal, self.next_try = refusal.with_traceback(None), _NEVER


class _OneByOne(Abandon):
    """The next iteration is to run by itself."""


def _may_unroll(count: int | Number | None) -> bool:
    """Under `autolist.jit` the other way is Python, which is quicker than a long unrolling."""
    if rules.current().arrays:
        return type(count) is int and count <= nesting.MOST_UNROLLED
    return type(count) is not Number
