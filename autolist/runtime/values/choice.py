"""A value that is one of several things that no single array could stand for."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, Self, TypeGuard

import jax

from autolist import causes
from autolist.runtime.core.context import here
from autolist.runtime.core.refusal import Refusal, named, reported, user_location
from autolist.runtime.core.symbolic import Describer, Leaving, Operand, type_of
from autolist.runtime.numeric.numbers import Number, kind_of, span_of

if TYPE_CHECKING:
    from autolist.runtime.values.forms import Form


class Choice(Operand):
    """`options[tag]`, such as None until a best candidate is found and an array from then on.

    Using it runs the operation once for each option, under a branch on the tag. The operators of
    generated code do that on entry (`distribute.on`), so they never ask a choice itself.
    """

    __slots__ = ("_options", "_tag", "_where")
    _follows_writes_ = True

    def __init__(self, tag: int | Number, options: Sequence[object]) -> None:
        self._tag = tag
        self._options: list[Any] = list(options)
        #: For a refusal that comes after the user's frames have ended.
        self._where = user_location()
        if here.session is not None:
            here.session.has_choices = True

    def __repr__(self) -> str:
        return f"<one of {len(self._options)} values>"

    @reported
    def _refuse_(self, *args: object, **options: object) -> NoReturn:
        kinds = " or ".join(dict.fromkeys(map(_name_of_type, self._options)))
        raise Refusal(causes.NEEDS_ONE_TYPE.of(value=named(self, "a value"), types=kinds))

    __index__ = __int__ = __float__ = __hash__ = __str__ = __format__ = _refuse_
    __array__ = __iter__ = __len__ = _refuse_

    def _operate_(self, op: Callable[..., object], *operands: object) -> object:
        """Code that is not converted comes here, and is sent on to the converted operator."""
        if here.session is None:
            self._refuse_()
        return here.session.gate.call(op)(*operands)

    def __getattr__(self, name: str) -> object:
        if name.startswith("__"):
            raise AttributeError(name)
        if any(callable(getattr(option, name, None)) for option in self._options):
            return Method(self, name)
        return self._operate_(getattr, self, name)

    def _form_(self, describer: Describer) -> Form:
        return describer.any_of(options_of(self))

    def _parts_(self) -> Sequence[object]:
        return self._options

    def _with_parts_(self, parts: Sequence[object]) -> Self:
        return type(self)(self._tag, parts)

    def _substituted_(self, visit: Callable[[Any], Any]) -> Self:
        visit(self._tag)
        self._options = list(map(visit, self._options))
        return self

    def _result_(self, call: Leaving) -> object:
        try:
            return call.decided(self)
        except Refusal as refusal:
            refusal.where = self._where or refusal.where
            raise


class Method:
    """A method of a choice, which `call` looks up on each option."""

    def __init__(self, choice: Choice, name: str) -> None:
        self.choice, self.name = choice, name

    def __call__(self, *args: object, **options: object) -> NoReturn:
        self.choice._refuse_()


def _name_of_type(value: object) -> str:
    if isinstance(value, jax.Array):
        return f"{value.dtype}{list(value.shape)}"
    return type_of(value).__name__


def alternatives(choice: Choice) -> list[tuple[int, Any]]:
    """The options that are still possible, with their tags."""
    span = span_of(choice._tag)
    return [(tag, option) for tag, option in enumerate(choice._options) if tag in span]


def options_of(value: object) -> list[object]:
    """What `value` may be, which for anything but a choice is itself."""
    return [option for _, option in alternatives(value)] if type(value) is Choice else [value]


def is_among_numbers(value: object) -> TypeGuard[Choice]:
    """Whether `value` is a choice whose options are all numbers or arrays."""
    return type(value) is Choice and all(
        isinstance(option, jax.Array) or kind_of(option) for option in value._options
    )


def is_of_several_sorts(value: object) -> bool:
    """Whether `value` is a choice that arithmetic alone would not get past."""
    return type(value) is Choice and not is_among_numbers(value)


def inspected(what: str) -> Refusal:
    return Refusal(causes.INSPECTED_UNCONVERTED.of(code=what))
