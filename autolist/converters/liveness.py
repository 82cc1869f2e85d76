"""Which variables may still be read, after each statement and across each line."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TypeVar

import gast

from autolist.converters import operands, scopes, tree
from autolist.converters.context import Block, Context
from autolist.converters.flow import Flow, Summary
from autolist.converters.tree import Node
from autolist.facts import Exit, Facts

Key = TypeVar("Key")
#: The variables that are live where each way of leaving leads.
Targets = dict[Exit, int]


def _spell(mask: int, names: Sequence[str]) -> frozenset[str]:
    spelled = []
    while mask:
        index = mask.bit_length() - 1
        spelled.append(names[index])
        mask ^= 1 << index
    return frozenset(spelled)


class _NameSets(Mapping[Key, frozenset[str]]):
    """Masks that become sets when asked for: all of them at once would take quadratic time."""

    def __init__(self, masks: Mapping[Key, int], names: Sequence[str]) -> None:
        self._masks, self._names = masks, names
        self._sets: dict[Key, frozenset[str]] = {}

    def __getitem__(self, key: Key) -> frozenset[str]:
        if key not in self._sets:
            self._sets[key] = _spell(self._masks[key], self._names)
        return self._sets[key]

    def __iter__(self) -> Iterator[Key]:
        return iter(self._masks)

    def __len__(self) -> int:
        return len(self._masks)


class Liveness:
    """One backward walk over a function, before its statements are rewritten."""

    def __init__(self, function: Node, context: Context, flow: Flow) -> None:
        self._flow, self._context = flow, context
        self._captured = flow.mask(context.captured | context.captured_outer)
        self._after: dict[Node, Targets] = {}
        self._lines: dict[int, int] = {function.lineno: self._captured}
        # Two calls of a fused generator may run inside each other, and their lines be mixed up.
        is_fused = hasattr(function, "is_fused")
        self.across = _NameSets({} if is_fused else self._lines, flow.names)
        self._waits, keywords = operands.waits(function, context.class_name), function.args.kwarg
        self._keywords = keywords and scopes.mangle(keywords.id, context.class_name)
        self._block(function.body, dict.fromkeys(Exit, self._captured), self._captured)
        self.function_facts = self._facts(function, flow.block(function.body), function.body, True)

    def block_facts(self, block: Block) -> Facts:
        owner, statements = block
        flow = self._flow
        summary = flow.iteration(owner) if block.is_loop_body else flow.block(statements)
        return self._facts(owner, summary, statements, False)

    def _facts(self, owner: Node, summary: Summary, body: list[Node], is_function: bool) -> Facts:
        names = self._flow.names
        after = {way: mask & self._flow.own for way, mask in self._after[body[-1]].items()}
        return Facts(
            line=owner.lineno,
            is_function=is_function,
            variables=self._context.variables,
            read_on_entry=_spell((summary.reads | self._captured) & self._flow.own, names),
            live_after=_NameSets(after, names),
            live_across=self.across,
            waits=self._waits,
            outer=frozenset(self._context.globals | self._context.nonlocals),
            keywords=self._keywords,
        )

    def _block(self, statements: list[Node], targets: Targets, raising: int) -> int:
        """What is live before `statements`. An exception in them leads to reads of `raising`."""
        targets = {way: mask | raising for way, mask in targets.items()}
        for statement in reversed(statements):
            self._after[statement] = targets
            self._statement(statement, targets, raising)
            live = _before(self._flow.statement(statement), targets)
            targets = targets | {Exit.NEXT: live | raising}
        return targets[Exit.NEXT]

    def _statement(self, node: Node, targets: Targets, raising: int) -> None:
        after = targets[Exit.NEXT]
        if isinstance(node, gast.If):
            live = self._block(node.body, targets, raising)
            self._header(node, [node.test], live | self._block(node.orelse, targets, raising))
        elif isinstance(node, (gast.For, gast.While)):
            head = _before(self._flow.from_head(node), targets) | raising
            inside = targets | {Exit.NEXT: head, Exit.CONTINUE: head, Exit.BREAK: after}
            live = self._block(node.body, inside, raising)
            self._block(node.orelse, targets, raising)
            if isinstance(node, gast.For):
                self._header(node, [node.target, node.iter], head)
            else:
                self._header(node, [node.test], head | live)
        elif isinstance(node, gast.With):
            # The manager may swallow an exception.
            self._header(node, node.items, self._block(node.body, targets, raising | after))
        elif isinstance(node, gast.Match):
            live = _before(self._flow.statement(node), targets) | raising
            for case in node.cases:
                inside_case = self._block(case.body, targets, raising)
                self._header(case.pattern, [case.pattern, case.guard], live | inside_case)
            self._header(node, [node.subject], live)
        elif isinstance(node, tree.TRIES):
            self._try(node, targets, raising)
        elif tree.is_user_scope(node):
            self._header(node, tree.header(node), after | self._flow.statement(node).reads)
        else:
            self._simple(node, targets, raising)

    def _try(self, node: Node, targets: Targets, raising: int) -> None:
        if node.finalbody:
            final = self._flow.block(node.finalbody)
            onward = raising
            for way in self._flow.statement(node).exits:
                onward |= targets[way]
            self._block(node.finalbody, targets | {Exit.NEXT: onward}, raising)
            targets = {way: _before(final, {Exit.NEXT: mask}) for way, mask in targets.items()}
            raising |= final.reads
        caught = raising
        for handler in node.handlers:
            live = self._block(handler.body, targets, raising)
            self._header(handler, [handler.type], live)
            caught |= _before(self._flow.handler(handler), targets)
        onward = self._block(node.orelse, targets, raising)
        self._header(node, [], self._block(node.body, targets | {Exit.NEXT: onward}, caught))

    def _header(self, node: Node, parts: list[Node], live: int) -> None:
        lines = [node.lineno]
        if isinstance(node, (gast.If, gast.For, gast.While, gast.With)):
            lines.append(max(node.lineno, node.body[0].lineno - 1))
        for part in filter(None, parts):
            live |= self._flow.step(part).summary.reads
            for inner in tree.walk(part):
                lines += [getattr(inner, end, None) or node.lineno for end in _LINE_FIELDS]
        self._cover(min(lines), max(lines), live)

    def _simple(self, node: Node, targets: Targets, raising: int) -> None:
        live = raising
        for way in self._flow.statement(node).exits:
            live |= targets[way]
        if isinstance(node, gast.Assign):
            live &= ~self._flow.mask(scopes.bound_names(node.targets))
        handed_over = _handed_over(node)
        reads = [name.id for name in self._flow.step(node).reads if name not in handed_over]
        self._cover(node.lineno, node.end_lineno, live | self._flow.mask(reads))

    def _cover(self, first: int, last: int, live: int) -> None:
        for line in range(first, last + 1):
            self._lines[line] = self._lines.get(line, self._captured) | live


_LINE_FIELDS = ("lineno", "end_lineno")


def _before(summary: Summary, targets: Targets) -> int:
    live = summary.reads
    for way, assigned in summary.exits.items():
        live |= targets[way] & ~assigned
    return live


def _handed_over(statement: Node) -> set[Node]:
    """The reads that are over by the time the statement's item store or outermost call acts."""
    targets = getattr(statement, "targets", None) or [getattr(statement, "target", None)]
    if any(isinstance(part, gast.Subscript) for t in filter(None, targets) for part in _leaves(t)):
        return set(tree.walk(statement))
    call = getattr(statement, "value", None)
    first = _first_argument(call)
    if not isinstance(call, gast.Call):
        return first
    receiver = call.func.value if isinstance(call.func, gast.Attribute) else call.func
    return {receiver, *call.args, *[keyword.value for keyword in call.keywords]} | first


def _first_argument(node: Node | None) -> set[Node]:
    """The `xs` of `sum(xs) / n`, which is handed over before the rest of the statement runs."""
    parent = None
    while isinstance(node, (gast.BinOp, gast.Call, gast.Tuple)):
        parent, parts = node, getattr(node, "args", None) or getattr(node, "elts", None)
        if isinstance(node, gast.Call) and (node.args[1:] or tree.contains(node.func, gast.Call)):
            return set()
        node = node.left if isinstance(node, gast.BinOp) else parts[0] if parts else None
    return {node} if isinstance(parent, gast.Call) and not parent.keywords else set()


def _leaves(target: Node) -> Iterator[Node]:
    if isinstance(target, tree.SEQUENCES):
        for element in target.elts:
            yield from _leaves(element)
    else:
        yield target
