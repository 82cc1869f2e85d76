"""Using a `Choice`: the operation runs for each of its options, under a branch on the tag."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from autolist import causes
from autolist.runtime.branching.branches import branch
from autolist.runtime.core import faults
from autolist.runtime.core.symbolic import UNDEFINED
from autolist.runtime.values.choice import Choice, alternatives

F = TypeVar("F", bound=Callable[..., object])


def on(*positions: int) -> Callable[[F], F]:
    """Decorates an operator, which then gets an option wherever these arguments were choices."""

    def decorate(fn: F) -> F:
        @functools.wraps(fn)
        def entry(*args: object) -> object:
            for i in positions:
                if type(choice := args[i]) is Choice:
                    return over(choice, functools.partial(_call_with, entry, args, i))
            return fn(*args)

        return cast(F, entry)

    return decorate


def _call_with(
    fn: Callable[..., object], args: tuple[object, ...], i: int, option: object
) -> object:
    return fn(*args[:i], option, *args[i + 1 :])


def over(choice: Choice, fn: Callable[[Any], Any]) -> Any:
    return _over(choice, alternatives(choice), fn)


def _over(choice: Choice, options: list[tuple[int, Any]], fn: Callable[[Any], Any]) -> object:
    (tag, option), *rest = options
    if rest:
        return branch(
            choice._tag == tag,
            lambda: _over(choice, options[:1], fn),
            lambda: _over(choice, rest, fn),
            tolerant=True,
        )
    if option is UNDEFINED:
        raise UnboundLocalError("a variable is read where it has no value")
    return fn(option)


def apply(fn: Callable[..., Any], *args: object) -> Any:
    """`fn(*args)`, with no argument a choice."""
    for i, arg in enumerate(args):
        if type(arg) is Choice:
            return over(arg, functools.partial(_call_with, functools.partial(apply, fn), args, i))
    return fn(*args)


class _Undecided(BaseException):
    def __init__(self, choice: Choice) -> None:
        self.choice = choice


def inside(
    prepare: Callable[[Callable[[object], object]], object],
    then: Callable[[Any], object],
    chosen: dict[int, object] | None = None,
) -> Any:
    """`then(prepare(pick))`, for choices that only `prepare` finds, as deep in a container.

    It calls `pick` on each value that it meets, and gets an option if that is a choice.
    """
    known = chosen or {}

    def pick(part: object) -> object:
        if type(part) is Choice and id(part) not in known:
            raise _Undecided(part)
        return known.get(id(part), part)

    try:
        prepared = prepare(pick)
    except _Undecided as undecided:
        choice = undecided.choice
    else:
        return then(prepared)
    return over(choice, lambda option: inside(prepare, then, known | {id(choice): option}))


def without_undefined(choice: object, message: str) -> object:
    """The value of a variable that is being read, and so must be set."""
    if choice is UNDEFINED:
        raise UnboundLocalError(message)
    if type(choice) is not Choice:
        return choice
    options = alternatives(choice)
    missing = next((tag for tag, option in options if option is UNDEFINED), None)
    if missing is None:
        return choice
    is_set = choice._tag != missing
    if faults.is_unknown(is_set) and len(options) > 1:  # No handler can see this text.
        faults.require(is_set, UnboundLocalError, causes.UNSET_VARIABLE.of(error=message).message())
    else:
        faults.require(is_set, UnboundLocalError, message)
    rest = [option for tag, option in enumerate(choice._options) if tag != missing]
    if len(options) == 1:
        raise UnboundLocalError(message)
    return rest[0] if len(rest) == 1 else Choice(choice._tag - (choice._tag > missing), rest)
