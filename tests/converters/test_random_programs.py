"""Random nests of jumps, handlers and scopes mean the same once converted."""

import contextlib
import os
import random

import pytest

from tests.converters.helpers import assert_same, body

PROGRAMS = int(os.environ.get("AUTOLIST_CONVERTER_PROGRAMS", "60"))


@contextlib.contextmanager
def failing_exit(log):
    yield 1
    log.append("exit")
    if len(log) % 3 == 0:
        raise KeyError


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)

    def fill(self, *options, depth=0):
        """One of `options`, with a variable for each `§` and an expression for each `¤`."""
        holes = {"§": lambda: self.random.choice("abcd"), "¤": lambda: self.expression(depth + 1)}
        return "".join(holes[c]() if c in holes else c for c in self.random.choice(options))

    def expression(self, depth):
        if depth > 2 or self.random.random() < 0.4:
            return self.fill("§", "§", "len(log) % 2", "len(log) % 3", "0", "1")
        return self.fill(
            *["(¤ + ¤)", "(¤ and ¤)", "(¤ or ¤)", "(not ¤)", "(¤ if ¤ else ¤)", "(¤ < ¤ <= ¤)"],
            *[
                "(e := ¤)",
                "(¤ and (e := ¤))",
                "e",
                "(2 // (¤))",
                "(lambda: §)()",
                "len(f'{§}')",
                "[lambda: § for § in (0, 1)][0]()",
            ],
            *[
                "sum(§ for § in (0, 1))",
                "sum([¤ for § in (0, 1) if ¤])",
                "len({¤ for § in (0, 1)})",
            ],
            "sum({§: ¤ or § for § in (0, 1)}.values())",
            depth=depth,
        )

    def block(self, depth, in_loop, may_return=True):
        count = self.random.randint(1, 3)
        lines = [line for _ in range(count) for line in self.statement(depth, in_loop, may_return)]
        return ["    " + line for line in lines]

    def statement(self, depth, in_loop, may_return):
        def suite(*headers, loop=in_loop, returns=may_return):
            return [self.fill(*headers), *self.block(depth + 1, loop, returns)]

        def maybe(lines):
            return lines if self.random.random() < 0.5 else []

        kind = self.random.randrange(16 if depth < 3 else 8)
        if kind < 6:
            return [self.fill("§ = ¤", "§ += ¤", "log.append(¤)", "log.append(§)", "§, § = [¤, ¤]")]
        if kind < 8:
            jumps = ["break", "continue"] * 2 * in_loop + ["return ¤"] * may_return
            return [self.fill(*jumps, *jumps, "raise KeyError", "del §", "assert ¤")]
        if kind < 10:
            return suite("if ¤:") + maybe(suite("elif ¤:")) + maybe(suite("else:"))
        if kind < 12:
            loop = suite("for § in range((¤) % 3):", "while ¤ or next(fuel):", loop=True)
            loop.insert(1, "    log.append(next(fuel))")
            return loop + maybe(suite("else:"))
        if kind == 12:
            return suite("with suppress(KeyError):", "with suppress(KeyError), fails(log) as §:")
        if kind == 13:
            cases = suite("case 0 | 2:", "case 1 as § if ¤:", "case bool(§):", "case § if ¤:")
            cases += maybe(suite("case _:", "case §:"))
            return [self.fill("match ¤:"), *["    " + line for line in cases]]
        final = suite("finally:", loop=False, returns=False)
        handled = suite("except KeyError:", "except (NameError, ArithmeticError):", "except:")
        return suite("try:") + (maybe(handled + maybe(suite("else:"))) + maybe(final) or final)

    def function(self):
        start = ["fuel = iter([1, 1, 1, 0] * 9)", "a, b, c, e = 0, 1, 2, 3", self.fill("d = 1", "")]
        lines = [line for _ in range(3) for line in self.statement(0, False, True)]
        return body("\n".join([*start, *lines, self.fill("return §, e", "d = 0")]), "log")


@pytest.mark.parametrize("first", range(0, PROGRAMS, 20))
def test_random_programs(first):
    for seed in range(first, first + 20):
        text = Writer(seed).function()
        assert_same(text, [], suppress=contextlib.suppress, fails=failing_exit)
