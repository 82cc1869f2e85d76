"""The errors and warnings that users meet, and the places they point to."""

from __future__ import annotations

from typing import NamedTuple


class Location(NamedTuple):
    """A line of the user's code."""

    filename: str
    line: int

    def __str__(self) -> str:
        return f"{self.filename}:{self.line}"


class ConversionError(Exception):
    """autolist cannot give Python's answer for this code. The message says what to write."""


class FinalError(ConversionError):
    """A refusal that running the loop in Python instead would not get around."""


class StagingWarning(UserWarning):
    """Code is not compiled as asked, or a change that it makes does not reach its caller."""
