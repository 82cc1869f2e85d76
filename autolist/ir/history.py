"""A record, for `explain`, of what the passes and the back end did to each nest."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Iterator

from autolist.errors import Location
from autolist.ir import traversal
from autolist.ir.loop import Loop
from autolist.ir.program import Program

#: The name of the stage before any pass.
TRACE = "trace"


class Recording:
    """A loop may be compiled many times while the code around it settles. The last time counts."""

    def __init__(self) -> None:
        #: For each loop, the rewrites in words.
        self.notes: dict[Location | None, set[str]] = {}
        #: For each loop, what runs it, and why.
        self.backends: dict[Location | None, str] = {}
        #: For each nest, by its first loop: the program after each stage.
        self.nests: dict[Location | None, dict[str, Program]] = {}


_current = contextvars.ContextVar[Recording | None]("recording", default=None)


@contextlib.contextmanager
def recording(record: Recording | None) -> Iterator[None]:
    token = _current.set(record)
    try:
        yield
    finally:
        _current.reset(token)


def is_recording() -> bool:
    return _current.get() is not None


def stages_of(program: Program) -> dict[str, Program]:
    """Begin the record of a nest. Gives the place for the program after each pass."""
    stages = {TRACE: program}
    if (record := _current.get()) is not None and (loops := traversal.loops(program)):
        record.notes |= {loop.where: set() for loop in loops}
        record.nests[loops[0].where] = stages
    return stages


def note(loop: Loop, rewrite: str) -> None:
    if (record := _current.get()) is not None:
        record.notes.setdefault(loop.where, set()).add(rewrite)


def note_backend(nest: Program, backend: str) -> None:
    if (record := _current.get()) is not None:
        record.backends |= {loop.where: backend for loop in traversal.loops(nest)}
