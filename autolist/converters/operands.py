"""Which operands wait on Python's stack while a later one is evaluated.

return self.items + self.flush()   # While `flush` runs, the old `self.items` has a holder
                                   # that is no variable.
"""

from __future__ import annotations

import collections

import gast

from autolist.converters import scopes, tree
from autolist.converters.tree import Node
from autolist.facts import Wait, Waiting

_NONE: frozenset[Waiting] = frozenset()
#: These are done with one part before they evaluate the next.
_ONE_AT_A_TIME = (gast.IfExp, gast.BoolOp, gast.stmt, gast.comprehension, *tree.COMPREHENSIONS)


def waits(function: Node, class_name: str | None) -> dict[int, list[Wait]]:
    """By line, the stretches of code during which operands wait."""
    found: dict[int, list[Wait]] = collections.defaultdict(list)
    operands: dict[Node, frozenset[Waiting]] = {}

    def wait(earlier: frozenset[Waiting], part: Node) -> None:
        can_run_code = not isinstance(part, (gast.Name, gast.Constant))
        if earlier and can_run_code and getattr(part, "end_lineno", None):
            start, end = (part.lineno, part.col_offset), (part.end_lineno, part.end_col_offset)
            for line in range(part.lineno, part.end_lineno + 1):
                found[line].append(Wait(start, end, earlier))

    for node in reversed(list(tree.walk(*function.body))):
        parts = _in_order(node)
        earlier = _NONE
        for part in () if isinstance(node, _ONE_AT_A_TIME) else parts:
            wait(earlier, part)
            earlier |= _waiting(node, part, operands)
        if isinstance(node, gast.AugAssign):
            wait(operands[node.target], node.value)
        elif isinstance(node, gast.Assign) and (
            node.targets[1:] or isinstance(node.targets[0], tree.SEQUENCES)
        ):
            for target in node.targets:
                wait(operands[node.value], target)
        elif isinstance(node, gast.With):
            for item in node.items:
                wait(operands[item.context_expr], node)
        if not isinstance(node, gast.stmt):
            operands[node] = _operands_of(node, [operands.get(x, _NONE) for x in parts], class_name)
    return dict(found)


def _in_order(node: Node) -> list[Node]:
    if isinstance(node, gast.Dict):
        return [part for pair in zip(node.keys, node.values) for part in pair if part is not None]
    return tree.children(node)


def _waiting(
    parent: Node, part: Node, operands: dict[Node, frozenset[Waiting]]
) -> frozenset[Waiting]:
    is_method = isinstance(parent, gast.Call) and isinstance(part, gast.Attribute)
    return operands.get(part.value if is_method and part is parent.func else part, _NONE)


def _operands_of(
    node: Node, inner: list[frozenset[Waiting]], class_name: str | None
) -> frozenset[Waiting]:
    if isinstance(node, gast.Name):
        return frozenset([Waiting((scopes.mangle(node.id, class_name),), is_exact=True)])
    every = _NONE.union(*inner)
    if isinstance(node, gast.Lambda):
        every |= {Waiting((name,), False) for name in scopes.free_names(node, class_name)}
    if isinstance(node, gast.Attribute) and any(operand.is_exact for operand in every):
        ((path, _),) = every
        return frozenset([Waiting((*path, scopes.mangle(node.attr, class_name)), is_exact=True)])
    return frozenset(Waiting(path, is_exact=False) for path, _ in every)
