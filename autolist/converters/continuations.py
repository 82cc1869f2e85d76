"""Splits a function that pauses into functions that do not, one for each place to go on from.

    def total(node):                  def total(frame, node):
        if node < 0:                      if node < 0:
            return 0                          return al.finish(frame, 0)
        rest = total(after[node])  ->     return al.pause(frame, 1, lambda: (node,), ...)
        return rest + value[node]
                                      def total(frame, node, rest):
                                          return al.finish(frame, rest + value[node])

A continuation takes the variables that are live at its pause, and has a copy of all the code that
can follow. So each is an ordinary function, and is converted as one.
"""

from __future__ import annotations

from typing import NamedTuple

import gast

from autolist import facts
from autolist.converters import exclusions, normalize, scopes, templates, tree, unbound
from autolist.converters.context import Context, Pass, Surroundings
from autolist.converters.flow import Flow
from autolist.converters.pauses import CannotPause, Pauses, Yields
from autolist.converters.tree import Node


class Resumption(NamedTuple):
    """A function to convert, and what `facts.Continuation` says of it."""

    function: Node
    operators: str
    names: tuple[str, ...]
    target: str | None = None
    is_tail: bool = False


def fused(function: Node, surroundings: Surroundings) -> list[Resumption]:
    """A generator as a function that hands each item to its reader, which may tell it to stop."""
    context = _prepared(function, surroundings)
    function.body = _Giving(context).visit_all(function.body)
    part = _part(function, context, function.body, _parameters(function))
    part.function.is_fused = True
    return [part]


def split(function: Node, surroundings: Surroundings, callees: frozenset[str]) -> list[Resumption]:
    """The function's start, and then the continuation of each pause."""
    context = _prepared(function, surroundings)
    Pauses(context, callees).run(function)
    function.body += templates.fill("return None", templates.start_of(function), {})
    context = Context(_declaring(function, context, function.body), surroundings, context.operators)
    flow = Flow(context)
    for read in unbound.find_unbound(function, flow):
        read.is_unbound = True
    pauses = [node for node in tree.walk(*function.body) if hasattr(node, "is_pause")]
    for label, pause in enumerate(pauses, start=1):
        pause.label = label
    rests = [tree.clone(_after(pause, function.body)) for pause in pauses]
    _require_plain_variables(function, context, rests)
    targets = [pause.targets[0].id if type(pause) is gast.Assign else None for pause in pauses]
    live = [_live_in(rest, context, flow) for rest in rests]
    saved = [tuple(x for x in names if x != target) for names, target in zip(live, targets)]
    pausing = _Pausing(context, saved)
    parts = [_part(function, context, pausing.visit_all(function.body), _parameters(function))]
    for rest, names, target in zip(rests, live, targets, strict=True):
        first = next(node for node in rest if not isinstance(node, gast.Pass))
        is_tail = isinstance(first, gast.Return) and tree.is_name(first.value, target or "")
        part = _part(function, context, pausing.visit_all(rest), names)
        parts.append(part._replace(target=target, is_tail=is_tail))
    return parts


def _prepared(function: Node, surroundings: Surroundings) -> Context:
    context = Context(function, surroundings)
    if reason := exclusions.reason_to_leave(function, context, may_yield=True):
        raise CannotPause(function, reason)
    normalize.Normalize(context).run(function)
    if tree.contains(gast.Module(function.body, []), gast.Yield, gast.YieldFrom):
        Yields(context).run(function)
    return context


def _parameters(function: Node) -> tuple[str, ...]:
    return tuple(parameter.id for parameter in tree.parameters(function))


def _declaring(function: Node, context: Context, body: list[Node]) -> Node:
    """A function with this body, in which the same names are global and nonlocal."""
    lines = templates.declarations(context.globals, context.nonlocals, function)
    twin = gast.FunctionDef(function.name, function.args, [*lines, *body], [], None, None, [])
    return gast.copy_location(twin, function)


def _part(function: Node, context: Context, body: list[Node], names: tuple[str, ...]) -> Resumption:
    twin = _declaring(function, context, body)
    parameters = [templates.variable(name, gast.Param, function) for name in (facts.FRAME, *names)]
    twin.args = gast.arguments(parameters, [], None, [], [], None, [])
    return Resumption(twin, context.operators, names)


def _after(pause: Node, statements: list[Node]) -> list[Node]:
    """What is left of `statements` once they have run up to and including `pause`."""
    place = next(i for i, statement in enumerate(statements) if pause in tree.walk(statement))
    around, rest = statements[place], statements[place + 1 :]
    if around is pause:
        return rest
    if pause in tree.walk(*around.orelse):
        return _after(pause, around.orelse) + rest
    inside = _after(pause, around.body)
    if isinstance(around, gast.If):
        return inside + rest
    if not any(tree.contains(statement, gast.Break, gast.Continue) for statement in inside):
        return [*inside, around, *rest]
    # The rest of this iteration is a loop of one, so that its `break` skips the other iterations.
    at = templates.start_of(around)
    at.col_offset = at.end_col_offset = at.col_offset + 1  # A loop is known by where it starts.
    parts = {"ONCE": "<once>", "REST": inside, "LOOP": [around]}
    return templates.fill("for ONCE in (None,):\n REST\nelse:\n LOOP", at, parts) + rest


def _live_in(statements: list[Node], context: Context, flow: Flow) -> tuple[str, ...]:
    reads = flow.block(statements).reads | flow.mask(context.captured_in(statements))
    return tuple(name for name in sorted(context.variables) if reads & flow.bit(name))


def _require_plain_variables(function: Node, context: Context, rests: list[list[Node]]) -> None:
    """Each continuation has variables of its own, which an older closure would not see."""
    for node in gast.walk(gast.Module(function.body, [])):
        if isinstance(node, gast.Nonlocal) and (names := context.variables & set(node.names)):
            raise CannotPause(node, f"a nested function assigns `{min(names)}`")
    for rest in rests:
        if names := context.captured & scopes.bound_names(rest):
            raise CannotPause(function, f"a nested function uses `{min(names)}`, which changes")


class _Giving(Pass):
    def visit_Expr(self, node: Node) -> Node:
        if not isinstance(node.value, gast.Yield):
            return node
        snippet = "if al.give(FRAME, X): return"
        return self.statements(snippet, node, FRAME=facts.FRAME, X=node.value.value)


class _Pausing(Pass):
    """`saved` has, for each pause, the variables that its continuation needs."""

    def __init__(self, context: Context, saved: list[tuple[str, ...]]) -> None:
        super().__init__(context)
        self.saved, self.call = saved, context.fresh("call")

    def visit_Return(self, node: Node) -> Node:
        value = node.value or templates.constant(None, node)
        return self.statements("return al.finish(FRAME, X)", node, FRAME=facts.FRAME, X=value)

    def visit_Expr(self, node: Node) -> Node:
        return self._pause(node, node.value.value) if hasattr(node, "label") else node

    def visit_Assign(self, node: Node) -> Node:
        """Only the runtime can tell whether the callee is the function that its name suggests."""
        if not hasattr(node, "label"):
            return node
        call = self.expression("al.deferred(F)", node.value, F=node.value.func)
        call.args, call.keywords = [*call.args, *node.value.args], node.value.keywords
        pause = self._pause(node, self.expression("CALL", node, CALL=self.call))
        snippet = "CALL = X\nif al.recurs(FRAME, CALL): PAUSE\nNAME = al.make(CALL)"
        parts = {"CALL": self.call, "FRAME": facts.FRAME, "NAME": node.targets[0].id}
        return self.statements(snippet, node, X=call, PAUSE=pause, **parts)

    def _pause(self, node: Node, value: Node) -> list[Node]:
        reads = [self.expression("NAME", node, NAME=name) for name in self.saved[node.label - 1]]
        for read in reads:
            read.is_unbound = False  # The lambda only shows the cells, which may be empty.
        parts = {"LABEL": templates.constant(node.label, node), "READS": reads, "X": value}
        snippet = "return al.pause(FRAME, LABEL, lambda: (READS,), X)"
        return self.statements(snippet, node, FRAME=facts.FRAME, **parts)
