"""Printing each line once, though a call may be started again: with more room, or in Python."""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Iterator
from typing import TextIO


class Echo:
    """A stream that drops what an earlier run of the same call has printed already."""

    def __init__(self) -> None:
        self._stream: TextIO = sys.stdout
        #: Lines, and characters of the line after them. Digits may differ between two runs.
        self._printed = self._reached = 0, 0
        self._thread: int | None = None

    def write(self, text: str) -> int:
        if self._thread not in (None, threading.get_ident()):
            return self._stream.write(text)
        for piece in text.splitlines(keepends=True):
            (line, column), is_whole = self._reached, piece.endswith("\n")
            self._reached = (line + 1, 0) if is_whole else (line, column + len(piece))
            if self._reached > self._printed:
                skipped = max(self._printed[1] - column, 0) if line == self._printed[0] else 0
                self._stream.write(piece[min(skipped, len(piece) - is_whole) :])
                self._printed = self._reached
        return len(text)

    def flush(self) -> None:
        self._stream.flush()

    @contextlib.contextmanager
    def continuing(self, earlier: Echo) -> Iterator[None]:
        """For the stream that is compiled into a program: take over from `earlier` for one run."""
        self._stream, self._printed, self._reached = earlier._stream, earlier._printed, (0, 0)
        try:
            yield
        finally:
            earlier._printed = self._printed

    @contextlib.contextmanager
    def as_stdout(self) -> Iterator[None]:
        """For the run in Python. Other threads print as ever."""
        self._reached, self._thread = (0, 0), threading.get_ident()
        with contextlib.redirect_stdout(self):
            yield
