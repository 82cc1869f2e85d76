"""What an entry of the catalogue is."""

from __future__ import annotations

import enum
from typing import NamedTuple

from autolist.errors import Location


class Topic(enum.Enum):
    """The sections of the manual, in order."""

    LOOPS = "Loops"
    CONTAINERS = "Lists and other containers"
    ARRAYS = "Arrays"
    SHAPES = "Shapes that depend on the data"
    NUMBERS = "Numbers and text"
    TYPES = "Types and identity"
    EFFECTS = "Effects"
    EXCEPTIONS = "Exceptions"
    JIT = "`autolist.jit`"
    SETUP = "Source and settings"
    RUN_TIME = "While the program runs"


class Cause(NamedTuple):
    topic: Topic
    #: For the manual: what the user's code does.
    code: str
    #: For the message. `of` fills in each `{field}`, and a run-time check each `{0}`, `{1}`, ...
    reason: str
    remedy: str
    #: An effect rules out every enclosing loop, not only the nearest.
    effect: bool = False

    def of(self, **details: object) -> Cause:
        return self._replace(
            reason=self.reason.format(**details), remedy=self.remedy.format(**details)
        )

    def message(self, where: Location | None = None) -> str:
        """The text of the error. A run-time check adds the place itself."""
        place = f"{where}: " if where else ""
        return f"{place}{self.reason}. {self.remedy}."
