"""Using a `Choice`: the operation runs for each of its options, under a branch on the tag."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NoReturn

from autolist import causes
from autolist.runtime.branching.branches import branch
from autolist.runtime.core import faults
from autolist.runtime.core.refusal import Refusal, named
from autolist.runtime.core.symbolic import UNDEFINED
from autolist.runtime.numeric import arithmetic, wide
from autolist.runtime.values.choice import Choice, alternatives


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
            return over(arg, lambda option, i=i: apply(fn, *args[:i], option, *args[i + 1 :]))  # type: ignore[misc]
    return fn(*args)


def without_undefined(choice: Choice, message: str) -> Any:
    """The value of a variable that is being read, and so must be set."""
    options = alternatives(choice)
    missing = next((tag for tag, option in options if option is UNDEFINED), None)
    if missing is None:
        return choice
    faults.require(choice._tag != missing, UnboundLocalError, message)
    rest = [option for tag, option in enumerate(choice._options) if tag != missing]
    if len(options) == 1:
        raise UnboundLocalError(message)
    return rest[0] if len(rest) == 1 else Choice(choice._tag - (choice._tag > missing), rest)


def refuse(choice: Choice, *args: object, **options: object) -> NoReturn:
    kinds = " or ".join(dict.fromkeys(type(option).__name__ for option in choice._options))
    raise Refusal(causes.NEEDS_ONE_TYPE.of(value=named(choice, "a value"), types=kinds))


def _attribute(choice: Choice, name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    if any(callable(getattr(option, name, None)) for option in choice._options):
        return Method(choice, name)
    return over(choice, operator.attrgetter(name))


class Method:
    """A method of a choice, which `call` looks up on each option."""

    def __init__(self, choice: Choice, name: str) -> None:
        self.choice, self.name = choice, name

    def __call__(self, *args: object, **options: object) -> Any:
        return refuse(self.choice)


def _install_operators() -> None:
    def define(name: str, op: Callable[..., Any]) -> None:
        setattr(Choice, f"__{name}__", lambda *args: apply(op, *args))

    for name in arithmetic.BINARY:
        op = getattr(operator, name)
        define(name.rstrip("_"), op)
        define(f"r{name.rstrip('_')}", lambda a, b, op=op: op(b, a))
    for op in (*wide.COMPARISONS, operator.neg, operator.pos, operator.invert, abs, round):
        define(op.__name__, op)
    for name in ("bool", "index", "int", "float", "hash", "str", "format", "array", "iter", "len"):
        setattr(Choice, f"__{name}__", refuse)
    setattr(Choice, "__getattr__", _attribute)  # noqa: B010


_install_operators()
