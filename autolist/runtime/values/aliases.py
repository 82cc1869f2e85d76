"""Finding who else could see an array change, had NumPy changed it in place."""

from __future__ import annotations

import gc
import sys
from collections.abc import Iterator
from types import FrameType, FunctionType
from typing import Any

import jax

from autolist import facts
from autolist.runtime.core import ownership, provenance, reach
from autolist.runtime.core.context import Region
from autolist.runtime.core.refusal import variables_of
from autolist.runtime.values.jumps import Jump
from autolist.runtime.values.segment import Segment


def _live_variables(at_entry_of: Any) -> Iterator[tuple[str, Any]]:
    """The variables of the converted calls in progress that will be read again."""
    frame: FrameType | None = sys._getframe()
    line = None
    entered = at_entry_of and facts.lookup(at_entry_of.__code__)
    extra = frozenset() if entered is None else entered.read_on_entry
    while frame is not None:
        known = facts.lookup(frame.f_code)
        if known is not None:
            # Of one call's frames the innermost has the line, and the outermost the variables.
            line = line or frame.f_lineno
            if known.is_function:
                live = known.live_across.get(line, known.variables) | extra
                variables = variables_of(frame)
                yield from [
                    (name, value)
                    for name, value in variables.items()
                    # Code that follows a jump runs only where that was not taken.
                    if name in live or (name not in known.variables and type(value) is not Jump)
                ]
                scope = frame.f_globals
                outer = [name for name in live - known.variables if name not in variables]
                yield from [(name, scope[name]) for name in outer if name in scope]
                line, extra = None, frozenset()
        frame = frame.f_back


def _globals_of(fn: FunctionType) -> list[Any]:
    """What a helper may read. Its closure is seen through the variables that it captures."""
    return [] if reach.is_library(fn) or facts.lookup(fn.__code__) else reach.globals_of(fn)


def holders(array: Any, at_entry_of: Any = None, skip_lists: bool = False) -> list[tuple[str, Any]]:
    """Each live reference to an array that may share memory with `array`, and the variable it is
    under."""
    memory = provenance.memory(array) or provenance.of(array).memory
    found, seen = [], set()
    for name, root in _live_variables(at_entry_of):
        pending = [root]
        while pending:
            value = pending.pop()
            if isinstance(value, jax.Array):
                if value is array or memory & provenance.known_memory(value):
                    found.append((name, value))
            elif type(value) is Segment:
                pending += () if skip_lists else value.data
            elif not (ownership.is_atomic(value) or type(value) is Region or id(value) in seen):
                seen.add(id(value))
                is_function = type(value) is FunctionType
                pending += _globals_of(value) if is_function else gc.get_referents(value)
    return found
