"""Makes each place where a function can pause a statement of its own, in `if` and `while` only.

    return 1 + max(depth(a), depth(b))    ->    left = depth(a)
                                                right = depth(b)
                                                return 1 + max(left, right)

A function pauses at a `yield`, and at a call that may be recursive.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import gast

from autolist.converters import scopes, templates, tree
from autolist.converters.context import Context, Pass
from autolist.converters.tree import Node

#: These have no value of their own, so it is their parts that are evaluated in turn.
_PARTS = (gast.Slice, gast.keyword, gast.FormattedValue)
#: For a builtin that takes a comprehension: how its result starts, and what each item does to it.
_FOLDS = {
    "sum": ("0", "TOTAL = TOTAL + X"),
    "any": ("False", "if X:\n TOTAL = True\n break"),
    "all": ("True", "if not X:\n TOTAL = False\n break"),
    "min": ("None", "TOTAL = (X,) if TOTAL is None else (min(TOTAL[0], X),)"),
    "max": ("None", "TOTAL = (X,) if TOTAL is None else (max(TOTAL[0], X),)"),
    "list": ("[]", "TOTAL.append(X)"),
}


class CannotPause(Exception):
    def __init__(self, node: Node, reason: str) -> None:
        self.line, self.reason = node.lineno, reason


class _Operand(NamedTuple):
    """Where an expression is in its parent."""

    parent: Node
    field: str
    place: int | None = None

    def get(self) -> Node:
        value = getattr(self.parent, self.field)
        return value if self.place is None else value[self.place]

    def put(self, node: Node) -> None:
        if self.place is None:
            setattr(self.parent, self.field, node)
        else:
            getattr(self.parent, self.field)[self.place] = node


class Yields(Pass):
    """Turns `yield from` into a loop. Each `yield` must be a statement, in no `try` or `with`."""

    def run(self, function: Node) -> None:
        super().run(function)
        nodes = list(tree.walk(*function.body))
        statements = {node.value for node in nodes if isinstance(node, gast.Expr)}
        for node in nodes:
            if isinstance(node, gast.Yield | gast.YieldFrom) and node not in statements:
                raise CannotPause(node, "the value of a `yield` is used")
            if isinstance(node, (gast.With, *tree.TRIES)) and tree.contains(node, gast.Yield):
                raise CannotPause(node, "a `yield` is inside a `try` or a `with`")
            if isinstance(node, gast.Return) and node.value is not None:
                raise CannotPause(node, "the generator returns a value")

    def visit_Expr(self, node: Node) -> Node:
        if isinstance(node.value, gast.YieldFrom):
            parts = {"ITEM": self.context.fresh("item"), "X": node.value.value}
            return self.statements("for ITEM in X: yield ITEM", node, **parts)
        if isinstance(node.value, gast.Yield) and node.value.value is None:
            node.value.value = templates.constant(None, node)
        return node


class Pauses(Pass):
    """`callees` has the names of the functions whose calls pause."""

    def __init__(self, context: Context, callees: frozenset[str]) -> None:
        super().__init__(context)
        self.callees = callees
        #: The variables that cannot be rebound in the middle of an expression.
        self.stable = set(context.variables)
        self.assigned_attributes: set[str] = set()

    def run(self, function: Node) -> None:
        walruses = [x.target for x in tree.walk(*function.body) if isinstance(x, gast.NamedExpr)]
        self.stable -= scopes.bound_names(walruses)
        attributes = (x for x in tree.walk(*function.body) if isinstance(x, gast.Attribute))
        self.assigned_attributes = {x.attr for x in attributes if type(x.ctx) is gast.Store}
        function.body = self._block(function.body)

    def is_pause(self, node: Node) -> bool:
        callee = node.func if isinstance(node, gast.Call) else None
        is_named = getattr(callee, "id", getattr(callee, "attr", None)) in self.callees
        return isinstance(node, gast.Yield) or is_named

    def _pauses(self, *nodes: Node) -> bool:
        return any(map(self.is_pause, tree.walk(*nodes)))

    def _block(self, statements: list[Node]) -> list[Node]:
        code: list[Node] = []
        for statement in statements:
            if self._pauses(statement):
                self._statement(statement, code)
            else:
                code.append(statement)
        return code

    def _statement(self, node: Node, code: list[Node]) -> None:
        if isinstance(node, gast.If):
            node.test = self._value(node.test, code)
            node.body, node.orelse = self._block(node.body), self._block(node.orelse)
        elif isinstance(node, gast.For):
            node = self._for(node, code)
        elif isinstance(node, gast.While):
            self._while(node)
        elif isinstance(node, gast.Expr) and isinstance(node.value, gast.Yield):
            node.is_pause = True
        elif isinstance(node, gast.Return | gast.Expr):
            node.value = self._value(node.value, code)
        elif isinstance(node, gast.Assign) and not self._pauses(*node.targets):
            node.value = self._value(node.value, code)
        elif isinstance(node, gast.Assign) and isinstance(node.targets[0], tree.ACCESSES):
            if node.targets[1:]:
                raise CannotPause(node, "it is in one of several targets")
            self._in_order([_Operand(node, "value"), *self._operands(node.targets[0])], code)
        elif isinstance(node, gast.AugAssign):
            node = self._augmented(node, code)
        elif isinstance(node, gast.Assert) and not (node.msg and self._pauses(node.msg)):
            node.test = self._value(node.test, code)
        else:
            raise CannotPause(node, f"it is in this `{type(node).__name__.lower()}` statement")
        code.append(node)

    def _for(self, node: Node, code: list[Node]) -> Node:
        """A loop that pauses has to keep its place in variables."""
        node.iter = self._value(node.iter, code)
        if self._pauses(node.target):
            raise CannotPause(node, "it is in the target of a `for`")
        if not self._pauses(*node.body):
            node.orelse = self._block(node.orelse)
            return node
        at, is_new = templates.start_of(node), isinstance(node.iter, gast.Call)
        names = {"ITEMS": self.context.fresh("items"), "INDEX": self.context.fresh("index")}
        start = "ITEMS = al.indexed(X, IS_NEW)\nINDEX = 0"
        code += self.statements(
            start, at, X=node.iter, IS_NEW=templates.constant(is_new, at), **names
        )
        snippet = (
            "while al.has_item(ITEMS, INDEX):\n"
            " TARGET = al.item_at(ITEMS, INDEX)\n INDEX = INDEX + 1\n BODY"
        )
        [loop] = self.statements(
            snippet, at, TARGET=node.target, BODY=self._block(node.body), **names
        )
        loop.orelse = self._block(node.orelse)
        return loop

    def _while(self, node: Node) -> None:
        if self._pauses(node.test):
            if node.orelse:
                raise CannotPause(node, "it is in the test of a `while` that has an `else`")
            node.body[:0] = self.statements("if not X: break", node.test, X=node.test)
            node.test = templates.constant(True, node.test)
        node.body, node.orelse = self._block(node.body), self._block(node.orelse)

    def _augmented(self, node: Node, code: list[Node]) -> Node:
        """In `self.total += f(x)`, Python reads the attribute before the call."""
        target = node.target
        if isinstance(target, gast.Name) and target.id in self.stable:
            node.value = self._value(node.value, code)
            return node
        for operand in self._operands(target):
            operand.put(self._kept(self._value(operand.get(), code), code))
        read = tree.clone(target)
        read.ctx = gast.Load()
        old = self._assigned(read, code)
        node.target = templates.variable(old.id, gast.Store, target)
        node.value = self._value(node.value, code)
        code.append(node)
        return self.statements("TARGET = X", node, TARGET=target, X=old)[0]

    def _operands(self, node: Node) -> Iterator[_Operand]:
        """The expressions directly inside `node`, in the order in which Python evaluates them."""
        found: list[_Operand] = []
        for field in tree.child_fields(node.__class__):
            value = getattr(node, field, None)
            places: Iterable[int | None] = range(len(value)) if type(value) is list else [None]
            found += [_Operand(node, field, place) for place in places]
        if isinstance(node, gast.Dict):
            found.sort(key=lambda operand: operand.place or 0)
        for operand in found:
            part = operand.get()
            is_callee = isinstance(node, gast.Call) and operand.field == "func"
            is_index = isinstance(part, gast.Tuple) and tree.contains(part, gast.Slice)
            if isinstance(part, _PARTS) or is_index or is_callee and type(part) is gast.Attribute:
                yield from self._operands(part)
            elif isinstance(part, gast.expr) and not (is_callee and type(part) is gast.Name):
                yield operand

    def _in_order(self, operands: list[_Operand], code: list[Node]) -> None:
        pausing = [i for i, operand in enumerate(operands) if self._pauses(operand.get())]
        for i, operand in enumerate(operands[: max(pausing, default=-1) + 1]):
            value = self._value(operand.get(), code)
            if i != pausing[-1]:
                value = self._kept(self._as_it_is_now(operand, value), code)
            operand.put(value)

    def _as_it_is_now(self, operand: _Operand, value: Node) -> Node:
        """Copies or refuses an operand whose contents Python reads before the pause."""
        parent = operand.parent
        if isinstance(parent, gast.FormattedValue):
            raise CannotPause(parent, "it comes after another field of an f-string")
        if isinstance(parent, gast.Attribute) and parent.attr in self.assigned_attributes:
            raise CannotPause(parent, f"it is an argument of `{parent.attr}`, which is assigned")
        is_spread = isinstance(parent, gast.keyword) and parent.arg is None
        if isinstance(parent, gast.Dict) and operand.field == "values":
            is_spread = parent.keys[operand.place] is None
        return self.expression("{**X}", value, X=value) if is_spread else value

    def _kept(self, node: Node, code: list[Node]) -> Node:
        """An operand that is evaluated before a pause, and used after it."""
        if isinstance(node, gast.Starred):
            node.value = self._assigned(self.expression("(*X,)", node, X=node.value), code)
            return node
        modules = self.context.surroundings.modules - self.context.variables
        is_stable = isinstance(node, gast.Name) and (node.id in self.stable or node.id in modules)
        return node if is_stable or type(node) is gast.Constant else self._assigned(node, code)

    def _assigned(self, node: Node, code: list[Node]) -> Node:
        name = self._temporary()
        code += self.statements("NAME = X", node, NAME=name, X=node)
        return self.expression("NAME", node, NAME=name)

    def _temporary(self) -> str:
        self.stable.add(name := self.context.fresh("operand"))
        return name

    def _value(self, node: Node, code: list[Node]) -> Node:
        """What is left of an expression, once `code` has all that comes up to its last pause."""
        if not self._pauses(node):
            return node
        is_lazy = isinstance(node, (gast.BoolOp, gast.IfExp, *tree.COMPREHENSIONS))
        if not (is_lazy or self.is_pause(node) or self._folded(node)):
            if isinstance(node, gast.Compare) and self._pauses(*node.comparators[1:]):
                raise CannotPause(node, "it is in a chain of comparisons")
            self._in_order(list(self._operands(node)), code)
            return node
        self._into(name := self._temporary(), node, code)
        return self.expression("NAME", node, NAME=name)

    def _into(self, name: str, node: Node, code: list[Node]) -> None:
        """Assign to `name` in the branch that computes the value, so that a tail call stays one."""
        if not self._pauses(node):
            code += self.statements("NAME = X", node, NAME=name, X=node)
        elif self.is_pause(node):
            self._in_order(list(self._operands(node)), code)
            code += self.statements("NAME = X", node, NAME=name, X=node)
            code[-1].is_pause = True
        elif isinstance(node, gast.IfExp):
            code += self.statements("if X: pass", node, X=self._value(node.test, code))
            choice, choice.body = code[-1], []
            self._into(name, node.body, choice.body)
            self._into(name, node.orelse, choice.orelse)
        elif isinstance(node, gast.BoolOp):
            snippet = "if NAME: pass" if isinstance(node.op, gast.And) else "if not NAME: pass"
            for operand in node.values[:-1]:
                self._into(name, operand, code)
                code += self.statements(snippet, node, NAME=name)
                code = code[-1].body
            self._into(name, node.values[-1], code)
        elif isinstance(node, gast.ListComp):
            self._fold("list", name, node, code)
        elif builtin := self._folded(node):
            self._fold(builtin, name, node.args[0], code)
            if builtin in ("min", "max"):
                node.args = [self.expression("() if NAME is None else NAME", node, NAME=name)]
                code += self.statements("NAME = X", node, NAME=name, X=node)
        elif isinstance(node, tree.COMPREHENSIONS):
            raise CannotPause(node, "it is in a generator expression, or builds a set or a dict")
        else:
            self._into(name, self._value(node, code), code)

    def _folded(self, node: Node) -> str | None:
        """The builtin, if this is `sum(f(x) for x in xs)` or its like."""
        name = getattr(node.func, "id", "") if isinstance(node, gast.Call) else ""
        if name not in _FOLDS or not self.context.is_builtin(name) or len(node.args) != 1:
            return None
        has_default = name in ("min", "max") and [x.arg for x in node.keywords] == ["default"]
        if node.keywords and not (has_default and type(node.keywords[0].value) is gast.Constant):
            return None
        # `any` stops early, but a list has been built whole by then.
        kinds = gast.GeneratorExp if name in ("any", "all") else (gast.GeneratorExp, gast.ListComp)
        return name if isinstance(node.args[0], kinds) else None

    def _fold(self, builtin: str, total: str, node: Node, code: list[Node]) -> None:
        start, step = _FOLDS[builtin]
        if "break" in step and node.generators[1:]:
            raise CannotPause(node, f"it is in an `{builtin}` of nested loops")
        first = node.generators[0]
        inside = [node.elt, first.target, *first.ifs, *node.generators[1:]]
        for old in sorted(scopes.bound_names(clause.target for clause in node.generators)):
            new = self.context.fresh(old)
            for part in (x for root in inside for x in gast.walk(root) if tree.is_name(x, old)):
                part.id = new
        item = self._temporary()
        body = self.statements("NAME = X", node, NAME=item, X=node.elt)
        body += self.statements(step, node, TOTAL=total, X=item)
        for clause in reversed(node.generators):
            for test in reversed(clause.ifs):
                body = self.statements("if X: BODY", test, X=test, BODY=body)
            parts = {"TARGET": clause.target, "X": clause.iter, "BODY": body}
            body = self.statements("for TARGET in X: BODY", clause.iter, **parts)
        code += self.statements(f"TOTAL = {start}", node, TOTAL=total) + self._block(body)
