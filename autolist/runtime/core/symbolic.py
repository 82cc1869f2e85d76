"""The stand-ins that converted code holds in place of values that are not known yet."""

from __future__ import annotations

from typing import Any

TRACED = "<traced>"


class Symbolic:
    """Base of every stand-in. None may reach code that is not converted."""

    __slots__ = ()

    def plain(self) -> Any:
        """The ordinary Python value, or a refusal if that is not known."""
        raise NotImplementedError

    def outline(self) -> str:
        """What stands for it in the message of an exception."""
        return TRACED

    def resolved(self) -> Any:
        """The ordinary value if all that it waited for is known by now, and otherwise itself."""
        return self


class Numeric(Symbolic):
    """A stand-in for a single number."""

    __slots__ = ()

    def array(self) -> Any:
        raise NotImplementedError

    def is_checked_on_host(self) -> bool:
        """Have this condition verified before the program is compiled, if that can be done."""
        raise NotImplementedError


class Aware:
    """Something that runs converted code, and so may meet stand-ins."""


class Marker:
    """A unique value with a readable name."""

    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return self.name


#: The content of a variable, attribute or global that is not set.
UNDEFINED = Marker("undefined")
#: A value that nothing will read, so that any other may take its place.
ANYTHING = Marker("anything")
