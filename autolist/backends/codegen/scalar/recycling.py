"""Letting temporaries that are never needed at once use the same memory."""

from __future__ import annotations

import collections
from collections.abc import Collection, Iterable

from autolist.backends.codegen.scalar.code import (
    Allocation,
    Code,
    Statement,
    Store,
    Value,
    While,
    inside,
    memory_of,
    walk,
)


def recycle(code: Code, memories: Collection[Allocation]) -> None:
    """Have the code use fewer of these allocations, none of which is read after it."""
    first: dict[Allocation, int] = {}
    last: dict[Allocation, int] = {}
    totals = _uses(walk(code), memories)

    def visit(block: Code, start: int) -> tuple[int, collections.Counter[Allocation]]:
        """Gives the position after the block, and its uses of memory that is also used outside."""
        spans: dict[Allocation, list[int]] = collections.defaultdict(list)
        uses = collections.Counter[Allocation]()
        for statement in block:
            # Threads may be anywhere in a loop that they share, so that counts as one statement.
            is_shared = isinstance(statement, While) and statement.sharing is not None
            end, own = start + 1, _uses(walk([statement]) if is_shared else [statement], memories)
            for inner in () if is_shared else inside(statement):
                end, more = visit(inner, end)
                own.update(more)
            for memory in own:  # What a loop shares with the code around it must last all through.
                spans[memory] += start, end - 1
            start = end
            uses.update(own)
        for memory in [x for x in uses if uses[x] == totals[x]]:
            first[memory], last[memory] = spans[memory][0], spans[memory][-1]
            del uses[memory]
        return start, uses

    visit(code, 0)
    homes: dict[Allocation, Allocation] = {}
    busy_until: dict[Allocation, int] = {}
    for memory in sorted(first, key=first.__getitem__):
        idle = [x for x, end in busy_until.items() if end < first[memory] and x.type == memory.type]
        home = homes[memory] = min(idle, key=lambda x: abs(x.size - memory.size), default=memory)
        home.size, busy_until[home] = max(home.size, memory.size), last[memory]
    for part in walk(code):
        _redirect(part, homes)


def _uses(
    statements: Iterable[Statement], memories: Collection[Allocation]
) -> collections.Counter[Allocation]:
    return collections.Counter(x for x in map(memory_of, statements) if x and x in memories)


def _redirect(part: Statement, homes: dict[Allocation, Allocation]) -> None:
    if isinstance(part, Store):
        part.target = homes.get(part.target, part.target)
    elif isinstance(part, Value) and part.source is not None:
        part.source = homes.get(part.source, part.source)
