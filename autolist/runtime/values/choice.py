"""A value that is one of several things that no single array could stand for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from autolist.runtime.core.symbolic import Symbolic
from autolist.runtime.numeric.numbers import span_of


class Choice(Symbolic):
    """`options[tag]`, such as None until a best candidate is found and an array from then on.

    Using it runs the operation once for each option, under a branch on the tag. `distribute`
    provides that, and the operators.
    """

    __slots__ = ("_options", "_tag")
    __array_ufunc__ = None

    def __init__(self, tag: Any, options: Sequence[Any]) -> None:
        self._tag, self._options = tag, list(options)

    def __repr__(self) -> str:
        return f"<one of {len(self._options)} values>"


def alternatives(choice: Choice) -> list[tuple[int, Any]]:
    """The options that are still possible, with their tags."""
    span = span_of(choice._tag)
    return [(tag, option) for tag, option in enumerate(choice._options) if tag in span]
