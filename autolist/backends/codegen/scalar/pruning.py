"""Removing the code that no output depends on."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Sequence

from autolist.backends.codegen.scalar.code import (
    Allocation,
    Code,
    Fork,
    Guard,
    Statement,
    Store,
    Value,
    While,
    operands,
)

_Part = Statement | Allocation


def prune(code: Code, outputs: Iterable[Allocation]) -> None:
    needs: dict[_Part, list[_Part]] = collections.defaultdict(list)
    _link(code, None, needs)
    live: set[_Part] = set()
    pending: list[_Part] = list(outputs)
    while pending:
        if (part := pending.pop()) not in live:
            live.add(part)
            pending += needs.get(part, ())
    _sweep(code, live)


def _link(code: Code, parent: While | Fork | None, needs: dict[_Part, list[_Part]]) -> None:
    """Note for each part what must stay if it does."""
    for statement in code:
        own = needs[statement]
        if parent is not None:
            own.append(parent)
        if isinstance(statement, While):
            own.append(statement.condition)
            for param, *values in zip(statement.params, statement.inits, statement.nexts):
                needs[param] += [statement, *values]
            _link([*statement.head, *statement.body], statement, needs)
        elif isinstance(statement, Fork):
            own += [] if statement.condition is None else [statement.condition]
            for result, *values in zip(statement.results, *statement.yields):
                needs[result] += [statement, *values]
            _link([*statement.sides[0], *statement.sides[1]], statement, needs)
        else:
            own += operands(statement)
            if isinstance(statement, Store):
                needs[statement.target].append(statement)
            elif isinstance(statement, Guard):
                assert parent is not None
                needs[parent].append(statement)
            elif statement.source is not None:
                own.append(statement.source)


def _sweep(code: Code, live: set[_Part]) -> None:
    def keep(leaders: list[Value], *others: list[Value]) -> None:
        kept: Sequence[bool] = [value in live for value in leaders]
        for values in leaders, *others:
            values[:] = [value for value, is_kept in zip(values, kept, strict=True) if is_kept]

    code[:] = [statement for statement in code if statement in live]
    for statement in code:
        if isinstance(statement, While):
            keep(statement.params, statement.inits, statement.nexts)
            _sweep(statement.head, live)
            _sweep(statement.body, live)
        elif isinstance(statement, Fork):
            keep(statement.results, *statement.yields)
            for side in statement.sides:
                _sweep(side, live)
