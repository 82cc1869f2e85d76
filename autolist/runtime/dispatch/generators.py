"""The user's generators, which run converted in one of two ways.

A `for` loop that is its only reader is *fused* with it: the generator's own loops run, and each
`yield` is a call of the body. So the loop keeps its bound. Any other use *pulls* items, by running
the generator from one `yield` to the next, with its variables as state.
"""

from __future__ import annotations

import dis
import functools
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import CodeType, FunctionType, GeneratorType, SimpleNamespace
from typing import cast

from autolist import causes
from autolist.facts import Continuation, Exit, Obstacle
from autolist.runtime.branching import conditions
from autolist.runtime.branching.branches import Just, branch
from autolist.runtime.core import context, nodes, reach, trust
from autolist.runtime.core.context import Session, here
from autolist.runtime.core.refusal import (
    UNCONVERTED_GENERATORS,
    Refusal,
    blaming_generator,
    named,
    user_location,
)
from autolist.runtime.core.rules import Arguments, Keywords
from autolist.runtime.core.symbolic import ANYTHING
from autolist.runtime.dispatch import boundary, escape, foreign, resuming
from autolist.runtime.dispatch.resuming import Activation
from autolist.runtime.heap import births, journal, storage
from autolist.runtime.heap.census import Census
from autolist.runtime.heap.journal import Entry
from autolist.runtime.looping import indexed, loops, producers, report, screening
from autolist.runtime.looping.producers import Body, Producer
from autolist.runtime.numeric import numbers
from autolist.runtime.numeric.numbers import Number
from autolist.runtime.values import jumps, unseen_views
from autolist.runtime.values.aliases import Follows
from autolist.runtime.values.jumps import Jump

_UNSTARTED, _FINISHED = 0, -1
Native = Callable[..., Iterator[object]]


def maker(fn: FunctionType) -> Native | None:
    """What to call in place of a generator function. None if it has to run as it is written."""
    if isinstance(found := context.gate().continuations(fn, None), Obstacle):
        UNCONVERTED_GENERATORS[fn.__code__] = found
        return None

    def make(*args: object, **kwargs: object) -> Iterator[object]:
        fn(*args, **kwargs)  # This runs none of its code, and has the error for bad arguments.
        if _has_yield_from(fn.__code__) and _minds_its_delegate(fn, args, kwargs):
            return cast(Native, foreign.unknown(fn))(*args, **kwargs)
        return Generator(fn, fn, args, kwargs)

    return make


@functools.lru_cache(maxsize=1024)
def _has_yield_from(code: CodeType) -> bool:
    return any(step.opname == "SEND" for step in dis.get_instructions(code))


def _minds_its_delegate(fn: FunctionType, args: Arguments, kwargs: Keywords) -> bool:
    """`yield from g` passes `send`, `throw` and `close` on to `g`, which a plain loop does not.

    That only shows if `g` is not converted, or if something else holds it.
    """
    for value in reach.from_function(fn):
        if isinstance(value, Producer | GeneratorType):
            return True
        if type(value) is FunctionType and inspect.isgeneratorfunction(value):
            if isinstance(context.gate().continuations(value, None), Obstacle):
                return True
    census = Census(live_only=True)
    return any(
        type(x) is GeneratorType or isinstance(x, Producer) and census.seen(x)
        for x in (*args, *kwargs.values())
    )


class Generator(Producer, Activation, context.Decorated, nodes.Resumable):
    """The generator that `fn(*args, **kwargs)` makes.

    A reader that is not converted gets `native(*args, **kwargs)` instead, if it has yet to start.
    """

    def __init__(
        self, fn: FunctionType, native: Native, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> None:
        super().__init__()
        self._fn, self._make_native, self._gate = fn, native, context.gate()
        #: Where it is, with the call's arguments before it starts, and the item that it last gave.
        self._state = births.new(SimpleNamespace(at=_UNSTARTED, item=ANYTHING))
        self._call = births.new(SimpleNamespace(args=tuple(args), kwargs=tuple(kwargs.items())))
        self._variables = births.new(SimpleNamespace())
        #: Python's own generator, once it is settled that this is what runs.
        self._native: Iterator[object] | None = None
        self._is_running = False
        births.new(self)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """For `isinstance` in code that is not ours."""
        is_ours = sys._getframe(1).f_code.co_filename.startswith(trust.OWN_FOLDER)
        return Generator if is_ours else GeneratorType

    def __repr__(self) -> str:
        return f"<generator object {self._fn.__qualname__} at {id(self):#x}>"

    def _holds_(self) -> Sequence[object]:
        return self._state, self._call, self._variables, self._native

    def _parts_(self) -> Sequence[object]:
        return self._fn, self.ahead.owner, *self._holds_()

    def _runs_(self) -> Sequence[object]:
        return [self.ahead]

    def _as_written_(self) -> object | None:
        if self._native is None and self._is_unstarted():
            return self._make_native, self._call
        return self._native

    def _is_unstarted(self) -> bool:
        return self._native is None and numbers.same(self._state.at, _UNSTARTED)

    def is_staged(self, *readers: object) -> bool:
        if self._native is not None:
            return False
        if context.is_staging() or context.session().tables or not self._is_unstarted():
            return True
        if context.session().is_cautious:
            return False
        return screening.reaches_jax(self._fn, self._call.args, self._call.kwargs, *readers)

    def plain(self) -> Iterator[object]:
        if self._is_unstarted() and not context.is_staging():
            args, kwargs = self._call.args, dict(self._call.kwargs)
            if here.session is not None and not escape.is_calm():
                births.lose_track()
                escape.expose(self._fn, args, kwargs)
                args, kwargs = escape.made_plain((args, kwargs))
            elif here.session is not None:
                args = tuple(map(storage.latest, args))
            births.hand_over(self._fn, args, kwargs)
            self._native = iter(unseen_views.yielded(self._make_native(*args, **kwargs)))
        return self if self._native is None else self._native

    def loop(self, body: Body) -> Jump | None:
        if not self.is_staged(body):
            return loops.unrolled(self.plain(), body)
        if self._is_unstarted() and producers.has_one_reader(self, body):
            return self._fused(body)
        if self._continuations() is None:
            return loops.unrolled(self._natively(), body)
        return loops.pulling(self.pull, body)

    def _arguments(self) -> dict[str, object]:
        call = self._call
        variables = resuming.parameters(self._fn, call.args, dict(call.kwargs))
        journal.assign(Entry(call, "args"), ANYTHING)
        journal.assign(Entry(call, "kwargs"), ANYTHING)
        return variables

    def _fused(self, body: Body) -> Jump | None:
        [whole] = cast(list[Continuation], self._gate.continuations(self._fn, None))
        reader = _Reader(body)
        context.session().optional_stagings += 1
        report.fused(user_location(), self._fn.__name__)
        journal.assign(Entry(self._state, "at"), _FINISHED)
        try:
            with context.leniently():
                resuming.resume(whole, reader, self._arguments())
        except StopIteration as error:
            if error is reader.raised:
                raise
            self._stopped(error)
        return jumps.make(reader.exit.read(), reader.exits, reader.returned.read())

    def _continuations(self) -> list[Continuation] | None:
        found = self._gate.continuations(self._fn, frozenset())
        if not isinstance(found, Obstacle):
            return found
        UNCONVERTED_GENERATORS[self._fn.__code__] = found
        return None

    def _natively(self) -> Iterator[object]:
        if (native := self.plain()) is self:
            cause = causes.ADVANCES_ITERATOR.of(iterator=named(self, "a generator"))
            raise blaming_generator(self._fn, cause)
        return native

    def pull(self) -> tuple[bool | Number, object]:
        if self._is_running:
            raise ValueError("generator already executing")
        session = context.session()
        is_staged = self.is_staged(*session.iterating)
        is_staged |= self._native is None and not (context.is_direct() or session.is_cautious)
        if not is_staged or (continuations := self._continuations()) is None:
            return indexed.pulled(self._natively())
        for name in (name for part in continuations[1:] for name in part.names):
            vars(self._variables).setdefault(name, ANYTHING)
        at = self._state.at
        session.optional_stagings += 1
        with self.in_progress():
            for label, continuation in enumerate(continuations):
                run = functools.partial(self._resume, label, continuation)
                branch(at == label, run, Just(None))
        item = self._state.item
        journal.assign(Entry(self._state, "item"), ANYTHING)
        return item is not ANYTHING and self._state.at != _FINISHED, item

    def _resume(self, label: int, continuation: Continuation) -> None:
        given = vars(self._variables) if label else vars(self._call)
        # No path has got to this place yet, or the trace would have values for it.
        if any(given[name] is ANYTHING for name in (continuation.names if label else given)):
            return
        variables = dict(given) if label else self._arguments()
        self.finish(None)  # So it stays if it raises.
        self._is_running = True
        try:
            resuming.resume(continuation, self, variables)
        except StopIteration as error:
            self._stopped(error)
        finally:
            self._is_running = False

    def pause(self, label: int, variables: dict[str, object], value: object) -> None:
        for name, kept in variables.items():
            journal.assign(Entry(self._variables, name), kept)
        journal.assign(Entry(self._state, "at"), label)
        journal.assign(Entry(self._state, "item"), value)

    def finish(self, result: object) -> None:
        for name in vars(self._variables):
            journal.assign(Entry(self._variables, name), ANYTHING)
        journal.assign(Entry(self._state, "at"), _FINISHED)

    def __next__(self) -> object:
        is_outside = here.session is None or here.is_handed_over
        if self._native is not None or is_outside and self._is_unstarted():
            return next(self.plain())
        if here.session is None:
            return boundary.run(lambda: self.__next__, None, (), {}, Session(self._gate))
        exists, item = self.pull()
        if not conditions.decide(exists):
            raise StopIteration
        return item

    def send(self, value: object) -> object:
        """No `yield` of its uses the value."""
        if value is not None:
            self._require_no_delegate()
        return self.plain().send(value) if self._is_natives() else next(self)  # type: ignore[attr-defined]

    def close(self) -> None:
        """No `yield` of its is in a `try`, so there is nothing to run."""
        if self._native is not None:
            return cast(None, self._native.close())  # type: ignore[attr-defined]
        return self.finish(None)

    def throw(self, error: BaseException | type[BaseException]) -> object:
        if self._native is not None:
            return self._native.throw(error)  # type: ignore[attr-defined]
        self._require_no_delegate()
        self.close()
        raise error

    def _require_no_delegate(self) -> None:
        if not self._is_natives() and _has_yield_from(self._fn.__code__):
            raise Refusal(causes.SENDS_TO_A_DELEGATE.of(generator=named(self, "a generator")))

    def _stopped(self, error: StopIteration) -> None:
        """Python turns it into an error, but a function that `map` calls may end the loop so."""
        if not trust.is_polyfill(self._fn.__code__) or self._fn.__name__.startswith("generate"):
            raise RuntimeError("generator raised StopIteration") from error

    def _is_natives(self) -> bool:
        return self._native is not None or self._is_unstarted()


class _Reader(Follows):
    """The body of a loop that a generator is fused with, and how that has left the loop."""

    def __init__(self, body: Body) -> None:
        self.body, self.strict = producers.forgetful(body), here.options.strict
        self.exit = journal.new_variable(int(Exit.NEXT), "the way out of the loop")
        self.returned = journal.new_variable(ANYTHING, "the returned value")
        self.exits = frozenset([Exit.NEXT])
        self.raised: StopIteration | None = None
        self._places = self.exit, self.returned, body

    def _runs_(self) -> Sequence[object]:
        return self._places


def give(reader: _Reader, item: object) -> bool | Number:
    """`yield item`, in a fused generator. Tells whether the loop has been left."""
    try:
        with context.with_options(strict=reader.strict):
            jump = jumps.absorb(reader.body(item), Exit.CONTINUE)
    except StopIteration as error:
        reader.raised = error
        raise
    if jump is None:
        return False
    reader.exits |= jump.exits
    journal.assign(reader.exit, jump.kind)
    journal.assign(reader.returned, jump.value)
    return jump.kind != int(Exit.NEXT)
