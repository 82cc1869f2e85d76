"""Which short loops unroll.

A short loop unrolls until the trip counts around it multiply past a limit, and is staged from
there on. In eight nested loops of two iterations, that alone would stage the seventh 64 times over.
So once it has happened, the loops around it are staged too, the next time that each one starts.
That is optional, and is not done for a loop that changes a list, as the list would then differ.
"""

from __future__ import annotations

from types import FunctionType

from autolist import facts
from autolist.runtime.core import context

SHORT = 8
MOST_UNROLLED = 64


def fits(count: int) -> bool:
    """Whether a loop of so many iterations may unroll here."""
    return count <= SHORT and context.session().unrolled * count <= MOST_UNROLLED


def should_unroll(count: int, body: object) -> bool:
    is_crowded = type(body) is FunctionType and context.session().crowded.get(body.__code__)
    return fits(count) and not (is_crowded and count > 1)


def note_overflow() -> None:
    """Call when a short loop has been staged."""
    session = context.session()
    codes = (body.__code__ for body in session.iterating if type(body) is FunctionType)
    # Not the bodies that the runtime makes for comprehensions, which all have the same code.
    session.crowded = dict.fromkeys(filter(facts.lookup, codes), True) | session.crowded


def keep_unrolled(body: object) -> None:
    if type(body) is FunctionType:
        context.session().crowded[body.__code__] = False
