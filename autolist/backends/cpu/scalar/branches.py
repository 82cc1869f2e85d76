"""Turning selects back into a jump, where only one side needs a slow operation.

In `held = cash / price if buy else held`, a select makes every iteration wait for the division.
"""

from __future__ import annotations

import collections

from autolist.backends.cpu.scalar.code import (
    Code,
    Fork,
    Statement,
    Value,
    While,
    inside,
    operands,
    walk,
)

_Users = dict[Value, set[Statement]]
_DIVISIONS = frozenset("fdiv sdiv udiv srem urem".split())


def restore(code: Code) -> None:
    users: _Users = collections.defaultdict(set)
    for statement in walk(code):
        for value in operands(statement):
            users[value].add(statement)
    for statement in code:
        if isinstance(statement, While):
            _restore(statement.body, users)


def _is_slow(part: Statement) -> bool:
    if not isinstance(part, Value):
        return False
    if part.op == "call":
        return part.detail == "llvm.sqrt" or not part.detail.startswith("llvm.")
    return part.op in _DIVISIONS and (part.op == "fdiv" or part.args[1].op != "const")


def _restore(code: Code, users: _Users) -> None:
    # From the end, so that the outermost `if` comes first.
    end = len(code) if any(map(_is_slow, code)) else 0
    tried: set[Value] = set()
    while end := max(end - 1, 0):
        last = code[end]
        if isinstance(last, Value) and last.op == "select" and last not in tried:
            selects = _on_one_flag(code[: end + 1], users)
            tried.update(selects)
            first, second = (_only_for(selects, k, code[:end], users) for k in (1, 2))
            if any(map(_is_slow, (*first, *second))):
                moved = {*first, *second, *selects}
                before = [part for part in code[:end] if part not in moved]
                yields = [x.args[1] for x in selects], [x.args[2] for x in selects]
                # The selects keep their identity, and are now what the fork sets.
                code[: end + 1] = [*before, Fork(last.args[0], (first, second), yields, selects)]
                end = len(before)
    for statement in code:
        for inner in inside(statement):
            _restore(inner, users)


def _on_one_flag(code: Code, users: _Users) -> list[Value]:
    """The last statement, and the earlier selects on its flag that nothing here uses."""
    flag, here = operands(code[-1])[0], set(walk(code))
    return [
        part
        for part in code
        if isinstance(part, Value) and part.op == "select" and part.args[0] is flag
        if here.isdisjoint(users[part])
    ]


def _only_for(selects: list[Value], side: int, code: Code, users: _Users) -> Code:
    """The arithmetic in `code` that nothing needs but operand `side` of these selects."""
    elsewhere = {arg for x in selects for k, arg in enumerate(x.args) if k != side}
    owners: set[Statement] = set(selects)
    found: Code = []
    for part in reversed(code):
        if isinstance(part, Value) and part.source is None and part not in owners:
            if part not in elsewhere and users[part] <= owners:
                owners.add(part)
                found.append(part)
    return found[::-1]
