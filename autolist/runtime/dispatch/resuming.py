"""What continuations call as they pause and finish. See `converters/continuations.py`."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Iterator, Mapping, Sequence
from types import FunctionType

from autolist.facts import Continuation
from autolist.runtime.core import context, reach
from autolist.runtime.heap import births, journal, storage
from autolist.runtime.values.aliases import Follows


class Activation(Follows):
    """What keeps a function's variables while it is paused."""

    def pause(self, label: int, variables: dict[str, object], value: object) -> None:
        """`value` is what it yields, or the call that it makes."""
        raise NotImplementedError

    def finish(self, result: object) -> None:
        raise NotImplementedError

    @contextlib.contextmanager
    def in_progress(self) -> Iterator[None]:
        """Lets the search for an object's holders find what it keeps."""
        session = context.session()
        outer, session.iterating = session.iterating, (*session.iterating, self)
        try:
            yield
        finally:
            session.iterating = outer


def pause(activation: Activation, label: int, live: FunctionType, value: object) -> None:
    """The variables to keep are those in the closure of `live`."""
    cells = journal.cells(live).items()
    activation.pause(label, {name: journal.Variable(x).read() for name, x in cells}, value)


def finish(activation: Activation, result: object) -> None:
    activation.finish(result)


def resume(continuation: Continuation, frame: object, variables: Mapping[str, object]) -> None:
    journal.watch(continuation.run)
    continuation.run(frame, *(storage.latest(variables[name]) for name in continuation.names))


def parameters(
    fn: FunctionType, args: Sequence[object], kwargs: Mapping[str, object]
) -> dict[str, object]:
    """The variables of a call as it begins."""
    # `functools.wraps` makes a function claim the signature of another.
    bare = FunctionType(fn.__code__, {}, None, fn.__defaults__, fn.__closure__)
    bare.__kwdefaults__ = fn.__kwdefaults__
    bound = reach.signature_of(bare).bind(*args, **kwargs)
    bound.apply_defaults()
    if fn.__code__.co_flags & inspect.CO_VARKEYWORDS:
        births.new(next(reversed(bound.arguments.values())))
    return dict(bound.arguments)
