"""Turning selects back into jumps, where that saves a store, a slow operation or a wait.

In `held = cash / price if buy else held`, a select makes every iteration wait for the division.
"""

from __future__ import annotations

import collections

from autolist.backends.codegen.scalar import demand, intervals
from autolist.backends.codegen.scalar.code import (
    FLOATS,
    Allocation,
    Code,
    Fork,
    Statement,
    Store,
    Value,
    While,
    inside,
    operands,
    stored_to,
    walk,
)

_Users = dict[Value, set[Statement]]
_DIVISIONS = frozenset("fdiv sdiv udiv srem urem".split())
#: The search is quadratic, and a longer block has work enough to hide a slow operation.
_LONGEST = 1500


def skip_idle_stores(code: Code) -> None:
    """`a[i] = x if c else a[i]` becomes a store that only happens if `c`."""
    current: dict[Allocation, set[Value]] = collections.defaultdict(set)
    for part in code:
        if isinstance(part, Store):
            if part.value.op == "select" and part.when is None:
                flag, new, old = part.value.args
                if old in current[part.target] and old.args[0] is part.index:
                    part.value, part.when = new, flag
            current.pop(part.target, None)
        elif isinstance(part, Value):
            if part.source is not None:
                current[part.source].add(part)
        else:
            current.clear()
            for inner in inside(part):
                skip_idle_stores(inner)


def join_stores(code: Code) -> None:
    """The stores of `if c: a[i] = x` and `else: a[i] = y` become one, which needs no jump."""
    unread: dict[Allocation | None, Store] = {}
    for part in list(code):
        if isinstance(part, Store):
            first = unread.get(part.target)
            if first and first.index is part.index and part.when and _is_opposite(first, part):
                choice = part.when, part.value, first.value
                bounds = intervals.of("select", part.value.type, choice, "")
                part.value, part.when = Value("select", part.value.type, choice, *bounds), None
                code.insert(code.index(part), part.value)
                code.remove(first)
            unread[part.target] = part
        elif isinstance(part, Value):
            unread.pop(part.source, None)
        else:
            unread.clear()
            for inner in inside(part):
                join_stores(inner)


def _is_opposite(a: Store, b: Store) -> bool:
    pairs = (a.when, b.when), (b.when, a.when)
    return any(x and y and demand.negated(x) is y for x, y in pairs)


def restore(code: Code) -> None:
    users: _Users = collections.defaultdict(set)
    for statement in walk(code):
        for value in operands(statement):
            users[value].add(statement)
    for statement in code:
        if isinstance(statement, While):
            _restore(statement.body, users, _waits(statement))


def _waits(loop: While) -> bool:
    """Whether each iteration needs a float of the last, so that it cannot be vectorised anyway."""
    states = zip(loop.params, loop.nexts, strict=True)
    return not loop.has_lanes and any(x.type in FLOATS and y.detail != "reassoc" for x, y in states)


def _is_slow(part: Statement) -> bool:
    if not isinstance(part, Value):
        return False
    if part.op == "call":
        return part.detail == "llvm.sqrt" or not part.detail.startswith("llvm.")
    return part.op in _DIVISIONS and (part.op == "fdiv" or part.args[1].op != "const")


def _flag_of(part: Statement) -> Value | None:
    if isinstance(part, Store):
        return part.when
    return part.args[0] if isinstance(part, Value) and part.op == "select" else None


def _restore(code: Code, users: _Users, waits: bool) -> None:
    has_slow, tried = any(map(_is_slow, code)), set[Statement]()
    # From the end, so that the outermost `if` comes first.
    end = len(code) if len(code) <= _LONGEST else 0
    while end := max(end - 1, 0):
        last = code[end]
        stores: Code = [last] if isinstance(last, Store) else []
        if (flag := _flag_of(last)) is None or last in tried:
            continue
        if not ((is_late := waits and flag.op == "fcmp") or stores or has_slow):
            continue
        selects = _on_flag(flag, code[: end + 1], users)
        tried.update(selects)
        yields = [x.args[1] for x in selects], [x.args[2] for x in selects]
        first = _only_for({*selects, *stores}, {flag, *yields[1]}, code[:end], users)
        second = _only_for({*selects}, {flag, *yields[0]}, code[:end], users)
        # With selects, the next iteration would wait for the comparison and for both sides.
        is_wide = is_late and sum(x.type in FLOATS for x in selects) > 1
        is_slow = any(map(_is_slow, first)), any(map(_is_slow, second))
        if stores or any(is_slow) or is_wide and first and second:
            moved = {*first, *second, *selects}
            before = [part for part in code[:end] if part not in moved]
            if isinstance(last, Store):
                last.when = None
            # The selects keep their identity, and are now what the fork sets.
            fork = Fork(flag, (first + stores, second), yields, selects)
            fork.kept = int(not is_slow[0]) if waits and not stores else None
            code[: end + 1] = [*before, fork]
            end = len(before)
    for statement in code:
        for inner in inside(statement):
            _restore(inner, users, _waits(statement) if isinstance(statement, While) else waits)


def _on_flag(flag: Value, code: Code, users: _Users) -> list[Value]:
    """The selects on this flag that nothing in `code` uses."""
    here = set(walk(code))
    chosen = (part for part in code if isinstance(part, Value) and _flag_of(part) is flag)
    return [part for part in chosen if here.isdisjoint(users[part])]


def _only_for(owners: set[Statement], besides: set[Value], code: Code, users: _Users) -> Code:
    """The values in `code` that only `owners` need, and that can be computed after it instead."""
    found: Code = []
    written = set[Allocation | None]()
    for part in reversed(code):
        if not isinstance(part, Value):
            written.update(stored_to([part]))
        elif part not in owners and part not in besides and part.source not in written:
            if users[part] <= owners:
                owners.add(part)
                found.append(part)
    return found[::-1]
