"""A loop as a function of its own, unconverted, for when it turns out to have no use for JAX.

for x in xs:                def loop(items):
    if x > limit:               nonlocal x
        return x        ->      for x in items:
                                    if x > limit:
                                        return RETURN, x
                                else:
                                    return NEXT, None
                                return BREAK, None

[x * x for x in xs]     ->  def loop(items):
                                return [x * x for x in items]
"""

from __future__ import annotations

import gast

from autolist.converters import scopes, templates, tree
from autolist.converters.tree import Node
from autolist.facts import Exit

#: No variable of the user's can have this name.
_ITEMS = "<items>"
#: What can be compiled as it was written.
KINDS = gast.For, gast.While, *tree.COMPREHENSIONS


def function_for(
    statements: list[Node], start: tuple[int, int], cells: frozenset[str], outer: frozenset[str]
) -> Node | None:
    """The function for the loop or comprehension that starts at this line and column.

    `cells` has the variables that the loop can share, and `outer` the names that the function
    declares `global` or `nonlocal`. None for a loop that defines anything, which could not be
    converted when it is called later.
    """
    loops = (node for node in tree.walk(*statements) if isinstance(node, KINDS))
    found = next((node for node in loops if (node.lineno, node.col_offset) == start), None)
    if found is None:
        return None
    loop, at = tree.clone(found), templates.start_of(found)
    clauses = [node for node in tree.walk(loop) if isinstance(node, gast.comprehension)]
    # Python 3.12 and 3.13 mix up a comprehension's variable with a shared one of the same name.
    shadows = cells & scopes.bound_names(clause.target for clause in clauses)
    if shadows or any(map(tree.is_user_scope, tree.walk(loop))):
        return None
    if isinstance(loop, gast.expr):
        loop.generators[0].iter = templates.variable(_ITEMS, gast.Load, at)
        function = templates.fill("def loop(ITEMS): return X", at, {"ITEMS": _ITEMS, "X": loop})[0]
        return None if tree.contains(loop, gast.NamedExpr) else function

    def ending(way: Exit, value: Node | None = None, at: Node = at) -> list[Node]:
        parts = {
            "WAY": templates.constant(int(way), at),
            "X": value or templates.constant(None, at),
        }
        return templates.fill("return WAY, X", at, parts)

    loop.orelse = []
    if isinstance(loop, gast.For):
        loop.iter = templates.variable(_ITEMS, gast.Load, at)
    bound = scopes.bound_names([loop])
    if not bound <= cells | outer:
        return None
    for node in [node for node in tree.walk(loop) if isinstance(node, gast.Return)]:
        node.value = ending(Exit.RETURN, node.value, node)[0].value
    loop.orelse = ending(Exit.NEXT)
    declared = templates.declarations(bound - cells, bound & cells, at)
    parts = {"ITEMS": _ITEMS, "BODY": [*declared, loop, *ending(Exit.BREAK)]}
    return templates.fill("def loop(ITEMS): BODY", at, parts)[0]
