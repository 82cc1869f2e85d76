"""`match` -> a chain of `if`s, where the patterns are simple enough to be staged."""

from __future__ import annotations

from typing import NamedTuple

import gast

from autolist.converters import scopes, templates, tree
from autolist.converters.context import Pass
from autolist.converters.tree import Node


class _Lowered(NamedTuple):
    """A pattern as tests that must all hold, and the names that it then binds."""

    tests: list[Node]
    captures: list[tuple[str, Node]]


class Matches(Pass):
    def visit_Match(self, node: Node) -> Node:
        self.descend(node)
        if not all(_is_simple(case.pattern, node.subject) for case in node.cases):
            return node  # Stays native; control_flow marks its subject and guards.
        setup: list[Node] = []
        subject = self._evaluate_once(node.subject, setup)
        chain: list[Node] = []
        for case in reversed(node.cases):
            chain = self._case(case, subject, chain)
        return setup + chain

    def _evaluate_once(self, subject: Node, setup: list[Node]) -> Node:
        if _is_display(subject):
            subject.elts = [self._evaluate_once(element, setup) for element in subject.elts]
            return subject
        name = self.context.fresh("subject")
        setup += self.statements("NAME = VALUE", subject, NAME=name, VALUE=subject)
        return self.expression("NAME", subject, NAME=name)

    def _case(self, case: Node, subject: Node, otherwise: list[Node]) -> list[Node]:
        at = templates.start_of(case.pattern)
        tests, captures = self._pattern(case.pattern, subject)
        if tests and case.guard:
            # Captures are bound before the guard runs, and stay bound if it fails.
            tests += [self.expression("[(X := V)]", at, X=x, V=value) for x, value in captures]
            captures = []
        bind = [self.statements("X = V", at, X=x, V=value)[0] for x, value in captures]
        if tests:
            tests += [case.guard] if case.guard else []
            branch = gast.If(_joined(gast.And(), tests, at), bind + case.body, otherwise)
            return [gast.copy_location(branch, at)]
        if case.guard:
            return [*bind, gast.copy_location(gast.If(case.guard, case.body, otherwise), at)]
        return [*(bind or self.statements("pass", at)), *case.body]

    def _pattern(self, pattern: Node, subject: Node) -> _Lowered:
        def value() -> Node:
            return templates.copy_at(subject, pattern)

        if isinstance(pattern, gast.MatchValue):
            return _Lowered([self.expression("A == B", pattern, A=value(), B=pattern.value)], [])
        if isinstance(pattern, gast.MatchSingleton):
            singleton = templates.constant(pattern.value, pattern)
            return _Lowered([self.expression("A is B", pattern, A=value(), B=singleton)], [])
        if isinstance(pattern, gast.MatchOr):
            options = [self._pattern(option, subject).tests for option in pattern.patterns]
            either = [_joined(gast.And(), tests, pattern) for tests in options]
            return _Lowered([_joined(gast.Or(), either, pattern)], [])
        lowered = _Lowered([], [])
        if isinstance(pattern, gast.MatchAs):
            if pattern.pattern:
                lowered = self._pattern(pattern.pattern, subject)
            if pattern.name:
                name = scopes.mangle(pattern.name, self.context.class_name)
                lowered.captures.append((name, value()))
        elif len(pattern.patterns) != len(subject.elts):
            lowered.tests.append(templates.constant(False, pattern))
        else:
            for inner, element in zip(pattern.patterns, subject.elts, strict=True):
                tests, captures = self._pattern(inner, element)
                lowered.tests.extend(tests)
                lowered.captures.extend(captures)
        return lowered


def _is_display(node: Node) -> bool:
    return isinstance(node, gast.Tuple) and not any(isinstance(e, gast.Starred) for e in node.elts)


def _is_simple(pattern: Node, subject: Node) -> bool:
    if isinstance(pattern, gast.MatchAs):
        return pattern.pattern is None or _is_simple(pattern.pattern, subject)
    if isinstance(pattern, gast.MatchOr):
        simple = all(_is_simple(option, subject) for option in pattern.patterns)
        return simple and not scopes.bound_names([pattern])
    if isinstance(pattern, gast.MatchSequence):
        if not _is_display(subject) or tree.contains(pattern, gast.MatchStar):
            return False
        return all(map(_is_simple, pattern.patterns, subject.elts))
    return isinstance(pattern, (gast.MatchValue, gast.MatchSingleton))


def _joined(operator: Node, tests: list[Node], at: Node) -> Node:
    return templates.joined(operator, tests, at) if tests else templates.constant(True, at)
