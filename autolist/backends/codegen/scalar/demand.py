"""Finding the selects whose flag is known wherever their result matters.

A cheap side of an `if` runs whatever the flag, on harmless numbers if the flag is clear:

    y = select(c, log(select(c, x, 1)), y)

A gradient needs the inner select. Here its result only matters if `c` is set, so it can be `x`.
"""

from __future__ import annotations

from collections.abc import Container

from autolist.backends.codegen.scalar import induction
from autolist.backends.codegen.scalar.code import (
    Code,
    Store,
    Value,
    While,
    inside,
    is_const,
    operands,
    walk,
)

#: Flags, each with the value that it has.
Facts = frozenset[tuple[Value, bool]]

_NONE: Facts = frozenset()
#: How far into `and` and `or` to look.
_DEPTH = 4


def settled_selects(code: Code) -> dict[Value, Value]:
    """For each such select, the operand that can stand for it."""
    settled: dict[Value, Value] = {}
    _visit(code, {}, settled)
    return settled


def conditions(code: Code) -> dict[Value, Facts]:
    """For each value, what holds wherever it matters."""
    needed_if: dict[Value, Facts] = {}
    _visit(code, needed_if, {})
    return needed_if


def _visit(code: Code, needed_if: dict[Value, Facts], settled: dict[Value, Value]) -> None:
    """Goes backwards, so that `needed_if` has what holds at all the uses of a value."""

    def use(value: Value, facts: Facts) -> None:
        needed_if[value] = needed_if.get(value, facts) & facts

    for statement in reversed(code):
        if isinstance(statement, Store) and statement.when is not None:
            use(statement.when, _NONE)
            for value in statement.index, statement.value:
                use(value, _implied(statement.when, True, _DEPTH))
            continue
        if not isinstance(statement, Value) or is_partial(statement):
            later = _if_it_goes_on(statement, needed_if) if isinstance(statement, While) else {}
            for value in operands(statement):
                use(value, later.get(value, _NONE))
            for inner in reversed(inside(statement)):
                _visit(inner, needed_if, settled)
            continue
        facts, args = needed_if.get(statement, _NONE), statement.args
        if statement.op == "select":
            if (flag := _known(args[0], facts, _DEPTH)) is not None:
                settled[statement] = args[1 if flag else 2]
            use(args[0], facts)
            use(args[1], facts | _implied(args[0], True, _DEPTH))
            use(args[2], facts | _implied(args[0], False, _DEPTH))
        elif statement.op in ("and", "or") and statement.type == "i1":
            use(args[0], facts)
            use(args[1], facts | _implied(args[0], statement.op == "and", _DEPTH))
        else:
            for value in args:
                use(value, facts)


def _if_it_goes_on(loop: While, used_after: Container[Value]) -> dict[Value, Facts]:
    """State that only the body reads does not matter once a `break` has cleared the loop's flag."""
    nexts = dict(zip(loop.params, loop.nexts, strict=True))
    flags = [nexts[x] for x in induction.conjuncts(loop.condition) if x in nexts]
    facts = _NONE.union(*(_implied(flag, True, _DEPTH) for flag in flags))
    tested = {loop.condition, *(x for part in walk(loop.head) for x in operands(part))}
    always = {after for state, after in nexts.items() if state in tested or state in used_after}
    return {x: facts for x in loop.nexts if x not in {*always, *loop.inits, loop.condition}}


def is_partial(value: Value) -> bool:
    """Whether it is undefined for some operands, which must therefore stay right even if unused."""
    if value.op in ("sdiv", "udiv", "srem", "urem"):
        return value.args[1].lo <= 0
    return value.op in ("shl", "lshr", "ashr", "narrow")


def negated(flag: Value) -> Value | None:
    return flag.args[0] if flag.op == "xor" and is_const(flag.args[1], 1) else None


def _implied(flag: Value, is_set: bool, depth: int) -> Facts:
    facts = frozenset([(flag, is_set)])
    if (opposite := negated(flag)) is not None:
        return facts | _implied(opposite, not is_set, depth)
    if depth and is_set and flag.detail == "ne" and is_const(flag.args[1], 0):
        if (chosen := flag.args[0]).op == "select":  # `(x if c else 0) != 0`
            for k in 1, 2:
                if is_const(chosen.args[k], 0):
                    return facts | _implied(chosen.args[0], k == 2, depth - 1)
    if depth and flag.op == ("and" if is_set else "or"):
        return facts.union(*(_implied(part, is_set, depth - 1) for part in flag.args))
    return facts


def _known(flag: Value, facts: Facts, depth: int) -> bool | None:
    for is_set in True, False:
        if (flag, is_set) in facts:
            return is_set
    if (opposite := negated(flag)) is not None:
        found = _known(opposite, facts, depth)
        return None if found is None else not found
    if facts and depth and flag.op in ("and", "or"):
        parts, decisive = [_known(part, facts, depth - 1) for part in flag.args], flag.op == "or"
        return decisive if decisive in parts else None if None in parts else not decisive
    return None
