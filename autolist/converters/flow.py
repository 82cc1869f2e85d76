"""Summarises what each statement reads and assigns, and how control can leave it.

Sets of variables are bit masks, which keeps long functions with many variables cheap.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import gast

from autolist.converters import scopes, tree
from autolist.converters.context import Context
from autolist.converters.tree import Node
from autolist.facts import Exit

_JUMPS = {gast.Return: Exit.RETURN, gast.Break: Exit.BREAK, gast.Continue: Exit.CONTINUE}


class Summary(NamedTuple):
    """The effect of some code on the function's variables."""

    #: Variables whose value on entry may be read.
    reads: int
    #: For each way in which the code can end, the variables that it has then surely assigned.
    exits: dict[Exit, int]
    #: Variables that it may delete.
    deletes: int = 0

    def then(self, other: Summary) -> Summary:
        """This code followed by `other`."""
        if Exit.NEXT not in self.exits:
            return self
        jumps = dict(self.exits)
        assigned = jumps.pop(Exit.NEXT)
        later = {way: mask | assigned for way, mask in other.exits.items()}
        return Summary(self.reads, jumps, self.deletes).either(
            Summary(other.reads & ~assigned, later, other.deletes)
        )

    def either(self, other: Summary) -> Summary:
        """This code or `other`."""
        exits = self.exits | {w: mask & self.exits.get(w, -1) for w, mask in other.exits.items()}
        return Summary(self.reads | other.reads, exits, self.deletes | other.deletes)


NOTHING = Summary(0, {Exit.NEXT: 0})


class StraightLine:
    """Straight-line code, such as a simple statement or a test, walked in evaluation order."""

    def __init__(self, flow: Flow, nodes: Iterable[Node]) -> None:
        self.flow = flow
        #: Each read of a variable that the step has not itself assigned by then.
        self.reads: list[Node] = []
        self.assigned = self.deleted = self._hidden = 0
        self._visit_all(nodes)
        reads = flow.mask(node.id for node in self.reads)
        self.summary = Summary(reads, {Exit.NEXT: self.assigned}, self.deleted)

    def _visit_all(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            if node is not None:
                self._visit(node)

    def _maybe(self, nodes: Iterable[Node]) -> None:
        before = self.assigned
        self._visit_all(nodes)
        self.assigned = before

    def _read(self, name: Node) -> None:
        if self.flow.bit(name.id) & ~self._hidden & ~self.assigned:
            self.reads.append(name)

    def _visit(self, node: Node) -> None:
        if isinstance(node, gast.Name):
            if not isinstance(node.ctx, gast.Store):
                self._read(node)
            if isinstance(node.ctx, gast.Del):
                self.deleted |= self.flow.bit(node.id)
        elif isinstance(node, gast.Assign):
            self._visit_all([node.value, *node.targets])
        elif isinstance(node, gast.NamedExpr):
            self._visit_all([node.value, node.target])
        elif isinstance(node, gast.AugAssign) and isinstance(node.target, gast.Name):
            self._read(node.target)
            self._visit_all([node.value, node.target])
        elif isinstance(node, gast.Dict):
            for pair in zip(node.keys, node.values, strict=True):
                self._visit_all(pair)
        elif isinstance(node, gast.IfExp):
            self._visit(node.test)
            self._maybe([node.body])
            self._maybe([node.orelse])
        elif isinstance(node, (gast.BoolOp, gast.Compare, gast.Assert)):
            operands, sure = tree.children(node), 2 if isinstance(node, gast.Compare) else 1
            self._visit_all(operands[:sure])
            self._maybe(operands[sure:])
        elif isinstance(node, tree.COMPREHENSIONS):
            self._comprehension(node)
        else:
            self._visit_all(tree.children(node))
        if name := scopes.name_bound_by(node):
            self.assigned |= self.flow.bit(name) & ~self._hidden

    def _comprehension(self, node: Node) -> None:
        first, *others = node.generators
        self._visit(first.iter)
        outer = self._hidden
        self._hidden |= self.flow.mask(scopes.bound_names(c.target for c in node.generators))
        results = [node.key, node.value] if isinstance(node, gast.DictComp) else [node.elt]
        self._maybe([first.target, *first.ifs, *others, *results])
        self._hidden = outer


def is_endless(loop: Node) -> bool:
    """Whether only a jump or an exception ends `loop`."""
    test = getattr(loop, "test", None)
    return isinstance(test, gast.Constant) and bool(test.value)


class Flow:
    """Summaries of one function's statements. Ask for them before the statements are rewritten."""

    def __init__(self, context: Context) -> None:
        self.names = [*sorted(context.variables), *sorted(context.outer)]
        #: The function's own variables. The rest are globals and closure variables.
        self.own = (1 << len(context.variables)) - 1
        self._class_name = context.class_name
        self._bits = {name: 1 << index for index, name in enumerate(self.names)}
        self._summaries: dict[Node, Summary] = {}
        self._steps: dict[Node, StraightLine] = {}

    def bit(self, name: str) -> int:
        return self._bits.get(scopes.mangle(name, self._class_name), 0)

    def mask(self, names: Iterable[str]) -> int:
        mask = 0
        for name in names:
            mask |= self.bit(name)
        return mask

    def step(self, node: Node) -> StraightLine:
        """A simple statement, an expression, a target or a pattern; None does nothing."""
        if node not in self._steps:
            self._steps[node] = StraightLine(self, [node])
        return self._steps[node]

    def reachable(self, statements: list[Node]) -> list[Node]:
        """`statements` up to the first that control cannot pass."""
        for index, statement in enumerate(statements):
            if Exit.NEXT not in self.statement(statement).exits:
                return statements[: index + 1]
        return statements

    def block(self, statements: list[Node]) -> Summary:
        summary = NOTHING
        for statement in statements:
            summary = summary.then(self.statement(statement))
        return summary

    def statement(self, node: Node) -> Summary:
        if node not in self._summaries:
            self._summaries[node] = self._summarise(node)
        return self._summaries[node]

    def iteration(self, loop: Node) -> Summary:
        """One pass through a loop: its target or test, then its body."""
        start = loop.target if isinstance(loop, gast.For) else loop.test
        summary = self.step(start).summary.then(self.block(loop.body))
        if isinstance(loop, gast.For) and isinstance(loop.iter, gast.GeneratorExp):
            return summary._replace(reads=summary.reads | self.step(loop.iter).summary.reads)
        return summary

    def from_head(self, loop: Node) -> Summary:
        """A loop from the start of any iteration on. Later iterations only assign more."""
        reads, exits, deletes = self.iteration(loop)
        ways = {Exit.BREAK: Exit.NEXT, Exit.RETURN: Exit.RETURN}
        summary = Summary(reads, {ways[w]: exits[w] for w in ways if w in exits}, deletes)
        if is_endless(loop):
            return summary
        last_test = self.step(getattr(loop, "test", None)).summary
        return summary.either(last_test.then(self.block(loop.orelse)))

    def handler(self, handler: Node) -> Summary:
        start = self.step(handler.type).summary.then(self.step(handler.name).summary)
        summary = start.then(self.block(handler.body))
        return summary._replace(deletes=summary.deletes | self.step(handler.name).assigned)

    def case(self, case: Node) -> Summary:
        start = self.step(case.pattern).summary.then(self.step(case.guard).summary)
        return start.then(self.block(case.body))

    def _summarise(self, node: Node) -> Summary:
        if isinstance(node, gast.If):
            branches = self.block(node.body).either(self.block(node.orelse))
            return self.step(node.test).summary.then(branches)
        if isinstance(node, gast.For):
            return self.step(node.iter).summary.then(self.from_head(node))
        if isinstance(node, gast.While):
            return self.from_head(node)
        if isinstance(node, gast.With):
            # The manager may swallow an exception from anywhere in the body.
            return self.step(node.items[0]).summary.then(self.block(node.body).either(NOTHING))
        if isinstance(node, gast.Match):
            last = node.cases[-1]
            total = isinstance(last.pattern, gast.MatchAs) and not last.pattern.pattern
            cases = Summary(0, {}) if total and not last.guard else NOTHING
            for case in node.cases:
                cases = cases.either(self.case(case))
            return self.step(node.subject).summary.then(cases)
        if isinstance(node, tree.TRIES):
            summary = self.block(node.body).then(self.block(node.orelse))
            for handler in node.handlers:
                summary = summary.either(self.handler(handler))
            final = self.block(node.finalbody)
            exits = {w: mask | final.exits.get(Exit.NEXT, 0) for w, mask in summary.exits.items()}
            return Summary(summary.reads | final.reads, exits, summary.deletes | final.deletes)
        step = self.step(node)
        if isinstance(node, gast.Raise):
            return step.summary._replace(exits={})
        return step.summary._replace(exits={_JUMPS.get(type(node), Exit.NEXT): step.assigned})
