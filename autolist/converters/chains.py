"""A long chain of `elif`s -> the number of the arm to take, and a shallow tree that finds it.

    arm = (1 if a else 0) or (2 if b else 0) or ...
    if arm >= 2: ...

Nested as it is written, each arm would cost several frames of Python's stack.
"""

from __future__ import annotations

import gast

from autolist.converters import templates
from autolist.converters.context import Pass
from autolist.converters.tree import Node

LONGEST_NESTED = 12
_FAN_OUT = 4


def grouped(operator: Node, operands: list[Node]) -> Node:
    """`(a or b) or (c or d)` for `a or b or c or d`."""
    while len(operands) > 1:
        groups = (operands[i : i + _FAN_OUT] for i in range(0, len(operands), _FAN_OUT))
        operands = [templates.joined(operator, group, group[0]) for group in groups]
    return operands[0]


class Chains(Pass):
    def visit_If(self, node: Node) -> Node:
        arms = [node]
        while len(rest := arms[-1].orelse) == 1 and isinstance(rest[0], gast.If):
            arms.append(rest[0])
        if len(arms) <= LONGEST_NESTED:
            return self.descend(node)
        at, name = templates.start_of(node), self.context.fresh("arm")
        numbers = [
            self.expression(
                "N if TEST else 0", arm.test, N=templates.constant(n, arm.test), TEST=arm.test
            )
            for n, arm in enumerate(arms, 1)
        ]
        [choose] = self.statements("ARM = X", at, ARM=name, X=grouped(gast.Or(), numbers))
        last = numbers[-1]
        choose.end_lineno, choose.end_col_offset = last.end_lineno, last.end_col_offset
        bodies = [self.visit_all(body) for body in (rest, *(arm.body for arm in arms))]

        def find(start: int, stop: int) -> list[Node]:
            if stop - start == 1:
                return bodies[start]
            middle = (start + stop) // 2
            test = self.expression("ARM >= N", at, ARM=name, N=templates.constant(middle, at))
            return [gast.copy_location(gast.If(test, find(middle, stop), find(start, middle)), at)]

        return [choose, *find(0, len(bodies))]
