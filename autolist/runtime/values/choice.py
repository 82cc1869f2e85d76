"""A value that is one of several things that no single array could stand for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax

from autolist import causes
from autolist.runtime.core.context import here
from autolist.runtime.core.refusal import Refusal, user_location
from autolist.runtime.core.symbolic import Symbolic
from autolist.runtime.numeric.numbers import kind_of, span_of


class Choice(Symbolic):
    """`options[tag]`, such as None until a best candidate is found and an array from then on.

    Using it runs the operation once for each option, under a branch on the tag. `distribute`
    provides that, and the operators.
    """

    __slots__ = ("_options", "_tag", "_where")
    __array_ufunc__ = None

    def __init__(self, tag: Any, options: Sequence[Any]) -> None:
        self._tag, self._options = tag, list(options)
        #: For a refusal that comes after the user's frames have ended.
        self._where = user_location()
        if here.session is not None:
            here.session.has_choices = True

    def __repr__(self) -> str:
        return f"<one of {len(self._options)} values>"


def alternatives(choice: Choice) -> list[tuple[int, Any]]:
    """The options that are still possible, with their tags."""
    span = span_of(choice._tag)
    return [(tag, option) for tag, option in enumerate(choice._options) if tag in span]


def is_of_several_sorts(value: object) -> bool:
    """Whether `value` is a choice that arithmetic alone would not get past."""
    return type(value) is Choice and not all(
        isinstance(option, jax.Array) or kind_of(option) for option in value._options
    )


def inspected(what: str) -> Refusal:
    return Refusal(causes.INSPECTED_UNCONVERTED.of(code=what))
