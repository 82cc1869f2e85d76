"""`if`, `for`, `while` and jumps -> blocks handed to operators.

A block jumps by returning a value, which may be traced, so generated code never tests it: what
follows a statement that may jump becomes a block of its own, run by `al.unless`.
"""

from __future__ import annotations

import gast

from autolist.converters import templates, tree
from autolist.converters.context import Block, Context, Pass
from autolist.converters.flow import Flow, is_endless
from autolist.converters.tree import Node
from autolist.facts import Exit

_STAGED = (gast.If, gast.For, gast.While)
_NATIVE = (gast.With, gast.Match, *tree.TRIES)
_LOOP_JUMPS = {gast.Break: "al.BREAK", gast.Continue: "al.CONTINUE"}


def returns_from_block(node: Node) -> bool:
    """Whether a `return` in this statement will end up inside a block."""
    if isinstance(node, _STAGED):
        return tree.contains(node, gast.Return)
    return not isinstance(node, gast.expr) and any(map(returns_from_block, tree.children(node)))


def add_implicit_return(function: Node, flow: Flow) -> None:
    """Make every path end in `return`, if returns are going to be jumps."""
    if any(map(returns_from_block, function.body)) and Exit.NEXT in flow.block(function.body).exits:
        function.body += templates.fill("return None", templates.start_of(function), {})


class ControlFlow(Pass):
    def __init__(self, context: Context, flow: Flow) -> None:
        super().__init__(context)
        self.flow = flow
        self.jump, self.item = context.fresh("jump"), context.fresh("item")

    def run(self, function: Node) -> None:
        self.native_returns = not any(map(returns_from_block, function.body))
        function.body = self._sequence(function.body, "return al.result(JUMP)", inline=False)

    def _may_jump(self, statement: Node) -> bool:
        ways = self.flow.statement(statement).exits.keys() - {Exit.NEXT}
        return bool(ways - {Exit.RETURN} if self.native_returns else ways)

    def _sequence(
        self, statements: list[Node], ending: str = "return JUMP", inline: bool = True
    ) -> list[Node]:
        """Convert statements that nothing follows, and hand their jump, if any, to `ending`.

        With `inline`, a last `try`, `with` or `match` may return its jumps from where they arise.
        """
        groups: list[list[Node]] = [[]]
        for statement in self.flow.reachable(statements):
            groups[-1].append(statement)
            if self._may_jump(statement):
                groups.append([])
        first, *others = [group for group in groups if group] or [[]]
        code: list[Node] = []
        jump = None
        for statement in first:
            jump = self._statement(statement, code, inline and not others)
        if jump is None:
            return code
        # The glue goes on the line of the first statement that may jump. Later lines may not run,
        # and coverage must not count them.
        previous = first[-1]
        at = templates.start_of(previous)
        for group in others:
            code += self.statements("NAME = JUMP", at, NAME=self.jump, JUMP=jump)
            rest = self._define("rest", previous, group, code, at)
            jump = self.expression("al.unless(NAME, REST)", at, NAME=self.jump, REST=rest)
            previous = group[-1]
        return code + self.statements(ending, jump, JUMP=jump)

    def _define(
        self, stem: str, owner: Node, statements: list[Node], code: list[Node], at: Node = None
    ) -> Node:
        """Add a block for `statements` to `code`, and return its name."""
        at, name = at or templates.start_of(owner), self.context.fresh(stem)
        self.context.blocks[name] = Block(owner, statements)
        body = self._sequence(statements)
        if isinstance(owner, gast.For) and statements is owner.body:
            snippet = "def NAME(ITEM):\n TARGET = ITEM\n BODY"
            parts = {"ITEM": self.item, "TARGET": owner.target}
            code += self.statements(snippet, at, NAME=name, BODY=body, **parts)
        else:
            code += self.statements("def NAME(): BODY", at, NAME=name, BODY=body)
        return self.expression("NAME", at, NAME=name)

    def _statement(self, node: Node, code: list[Node], inline: bool) -> Node:
        """Add `node` to `code`. If it may jump, its last act is instead returned, as a value."""
        at = templates.start_of(node)
        if isinstance(node, _STAGED):
            call = self._if(node, code) if isinstance(node, gast.If) else self._loop(node, code)
            if self._may_jump(node):
                return call
            code += self.statements("CALL", at, CALL=call)
        elif isinstance(node, _NATIVE):
            if self._may_jump(node) and not inline:
                # In a block of its own, Python's `return` does the work: an exception from a
                # `finally` or `__exit__` cancels the jump.
                return self._call_block(node, [node], code)
            self._native(node)
            code.append(node)
        elif type(node) in _LOOP_JUMPS:
            return self.expression(_LOOP_JUMPS[type(node)], node)
        elif isinstance(node, gast.Return) and not self.native_returns:
            value = node.value or templates.constant(None, node)
            return self.expression("al.return_(VALUE)", node, VALUE=value)
        else:
            code.append(node)
        return None

    def _call_block(self, owner: Node, statements: list[Node], code: list[Node]) -> Node:
        block = self._define("attempt", owner, statements, code)
        return self.expression("BLOCK()", templates.start_of(owner), BLOCK=block)

    def _if(self, node: Node, code: list[Node]) -> Node:
        at, test = templates.start_of(node), self.test(node.test)
        # The short form never visits the line of the `break`, where a breakpoint may wait.
        may_shorten = not self.context.surroundings.watched
        if may_shorten and not node.orelse and type(node.body[0]) in _LOOP_JUMPS:
            jump = self.expression(_LOOP_JUMPS[type(node.body[0])], at)
            return self.expression("al.jump_if(TEST, JUMP)", at, TEST=test, JUMP=jump)
        blocks = [self._define("then", node, node.body, code)]
        if node.orelse:
            blocks.append(self._define("orelse", node, node.orelse, code))
        return self.expression("al.if_(TEST, BLOCKS)", at, TEST=test, BLOCKS=blocks)

    def _loop(self, node: Node, code: list[Node]) -> Node:
        at, blocks = templates.start_of(node), [self._define("body", node, node.body, code)]
        if node.orelse and not is_endless(node):
            blocks.append(self._define("orelse", node, node.orelse, code))
        if isinstance(node, gast.For):
            return self.expression("al.for_(ITEMS, BLOCKS)", at, ITEMS=node.iter, BLOCKS=blocks)
        test = self.test(node.test)
        return self.expression("al.while_(lambda: TEST, BLOCKS)", at, TEST=test, BLOCKS=blocks)

    def _native(self, node: Node) -> None:
        if isinstance(node, gast.With):
            node.body = self._sequence(node.body)
        elif isinstance(node, gast.Match):
            node.subject = self.expression("al.subject(X)", node.subject, X=node.subject)
            for case in node.cases:
                case.body = self._sequence(case.body)
                if case.guard:
                    case.guard = self.expression(
                        "al.decide(X)", case.guard, X=self.test(case.guard)
                    )
        else:
            self._try(node)

    def _try(self, node: Node) -> None:
        body, orelse = self.flow.reachable(node.body), node.orelse
        if Exit.NEXT not in self.flow.block(body).exits:
            orelse = []
        if orelse and any(map(self._may_jump, body)):
            at, node.body, node.orelse = templates.start_of(node), [], []
            jump = self._call_block(node, body, node.body)
            node.body += self.statements("NAME = JUMP", at, NAME=self.jump, JUMP=jump)
            rest = self._define("orelse", node, orelse, node.orelse)
            snippet = "return al.unless(NAME, REST)"
            node.orelse += self.statements(snippet, at, NAME=self.jump, REST=rest)
        else:
            node.body, node.orelse = self._sequence(body), self._sequence(orelse)
        for handler in node.handlers:
            handler.body = self._sequence(handler.body)
        node.finalbody = self._sequence(node.finalbody)
