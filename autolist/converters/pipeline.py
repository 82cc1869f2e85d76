"""Runs the passes over one function, in order."""

from __future__ import annotations

import dataclasses

import gast

from autolist import causes
from autolist.converters import (
    arithmetic,
    as_written,
    calls,
    chains,
    comprehensions,
    control_flow,
    declarations,
    displays,
    exceptions,
    exclusions,
    logic,
    matches,
    normalize,
    reads,
    stores,
    strings,
    templates,
    tree,
    unbound,
    unpacking,
)
from autolist.converters.context import Context, Surroundings
from autolist.converters.flow import Flow
from autolist.converters.liveness import Liveness
from autolist.converters.tree import Node
from autolist.errors import ConversionError, Location
from autolist.facts import Facts

#: Levels of indentation in generated code. Python's own parser stops at 100.
MAX_NESTING = 80

# A pass also rewrites the user's expressions inside what earlier passes made.
_AFTER_CONTROL_FLOW = (
    exceptions.Exceptions,
    unpacking.Unpacking,
    stores.Stores,
    comprehensions.Comprehensions,
    displays.Displays,
    logic.Logic,
    strings.Strings,
    reads.Reads,
    arithmetic.Arithmetic,
    calls.Calls,
    unbound.Unbound,
    declarations.Hoisting,
    declarations.Declarations,
)


@dataclasses.dataclass(frozen=True)
class ConvertedTree:
    """A converted function's tree, and what the runtime needs to know about it."""

    function: Node
    #: The name by which the tree refers to the operators.
    operators: str
    facts: Facts
    #: By the name of each block's `def`.
    block_facts: dict[str, Facts]
    #: Its statements that have a loop, as they were before they were converted.
    normalized: list[Node]
    #: For each block that is a loop's body: the line and column of the loop.
    loops: dict[str, tuple[int, int]]


@dataclasses.dataclass(frozen=True)
class Unchanged:
    """A function that runs as written."""

    function: Node
    reason: str


def convert_tree(
    function: Node, surroundings: Surroundings, filename: str, operators: str = ""
) -> ConvertedTree | Unchanged:
    """Convert a `def` or lambda, in place."""
    function = as_def(function)
    context = Context(function, surroundings, operators)
    if reason := exclusions.reason_to_leave(function, context):
        return Unchanged(function, reason)
    normalize.Normalize(context).run(function)
    normalized = [tree.clone(x) for x in function.body if tree.contains(x, *as_written.KINDS)]
    matches.Matches(context).run(function)
    chains.Chains(context).run(function)
    _check_nesting(function, filename)

    flow = Flow(context)
    control_flow.add_implicit_return(function, flow)
    context.unbound = unbound.find_unbound(function, flow)
    liveness = Liveness(function, context, flow)
    control_flow.ControlFlow(context, flow).run(function)
    block_facts = {name: liveness.block_facts(block) for name, block in context.blocks.items()}
    loops = {
        name: (block.owner.lineno, block.owner.col_offset)
        for name, block in context.blocks.items()
        if block.is_loop_body
    }

    for converter in _AFTER_CONTROL_FLOW:
        converter(context).run(function)
    _check_nesting(function, filename)
    own = liveness.function_facts
    return ConvertedTree(function, context.operators, own, block_facts, normalized, loops)


def too_deep(where: Location) -> ConversionError:
    """The refusal of code that is nested past what Python can compile once it is converted."""
    return ConversionError(causes.NESTED_TOO_DEEPLY.of(limit=MAX_NESTING).message(where))


def as_def(node: Node) -> Node:
    if not isinstance(node, gast.Lambda):
        return node
    body = templates.fill("return VALUE", node.body, {"VALUE": node.body})
    return gast.copy_location(
        gast.FunctionDef("lambda_", node.args, body, [], None, None, []), node
    )


def _check_nesting(function: Node, filename: str) -> None:
    stack = [(statement, 1) for statement in function.body]
    while stack:
        node, depth = stack.pop()
        if isinstance(node, gast.stmt) and depth > MAX_NESTING:
            raise too_deep(Location(filename, node.lineno))
        inner = depth + (not isinstance(node, gast.ExceptHandler))
        stack += [(c, inner) for c in tree.children(node) if not isinstance(c, gast.expr)]
