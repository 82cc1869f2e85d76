"""Writes a random `f(xs, ks, log)` by nesting the statements of one topic.

A line that is only `$B` becomes a block, and one that is only `$LOOP` a block that may `break` and
`continue`. `$N` is a number that no other statement has, so the result tells which statements ran.
"""

import itertools
import re
import textwrap
from typing import NamedTuple

from tests.generator.writer import HOLE, indented


class Topic(NamedTuple):
    #: Definitions, each included if the program uses its name.
    helpers: dict[str, str]
    start: str
    result: str
    #: Deep in an expression only the first option is taken, so it must lead to an end.
    holes: dict[str, list[str]]
    simple: list[str]
    compound: list[str]


#: `i` and `x` always exist. Every loop rebinds them.
HOLES = {
    "D": ["x > 0", "x > 0", "x < 2", "ks[i % 12] > 2", "xs[3] > 0"],  # depends on the data
    "S": ["i % 3 == 0", "i > 4", "i == 7", "len(xs) > 3", "len(xs) < 3"],
    "C": ["$D", "$D", "$S", "$D and $S"],
}
BRANCHES = ["if $C:\n    $B", "if $C:\n    $B", "if $C:\n    $B\nelse:\n    $B"]
LOOPS = [
    *["for i, x in enumerate(xs[:$SIZE]):\n    $LOOP"] * 3,
    "for i in range(2):\n    $LOOP",
    "for i, x in enumerate(xs[:$SIZE]):\n    $LOOP\nelse:\n    $B",
    "left@ = 10\nwhile left@ > ks[1]:\n    left@ -= 1\n    $LOOP",
]


class Writer:
    def __init__(self, random, topic, size):
        self.random, self.topic, self.room = random, topic, random.randint(size, 2 * size)
        self.tags, self.holes = itertools.count(1), HOLES | topic.holes
        # A few kinds of statement, used again and again, meet each other more often.
        self.simple = random.sample(topic.simple, 6)

    def fill(self, text, depth=0):
        def filled(match):
            if match[1] == "N":
                return str(next(self.tags))
            if (options := self.holes.get(match[1])) is None:
                return match[0]
            return self.fill(self.random.choice(options) if depth < 4 else options[0], depth + 1)

        return HOLE.sub(filled, text)

    def statement(self, depth, loops, may_jump):
        roll, self.room = self.random.random(), self.room - 1
        if roll < 0.12 and depth:
            jumps = ["break", "continue"] * may_jump + [f"return {self.topic.result}"]
            return self.fill("if $C:\n    ") + self.random.choice(jumps)
        if roll < 0.5 or depth > 3 or self.room < 0:
            return self.fill(self.random.choice(self.simple))
        kinds = [BRANCHES, self.topic.compound or BRANCHES, *[LOOPS] * (2 - loops)]
        return self.nest(self.random.choice(self.random.choice(kinds)), depth, loops, may_jump)

    def nest(self, template, depth, loops, may_jump):
        template = template.replace("$SIZE", "9" if loops else "").replace("@", str(depth))
        lines = []
        for line in self.fill(template).split("\n"):
            if (hole := line.strip()) in ("$B", "$LOOP"):
                is_loop = hole == "$LOOP"
                block = self.block(depth + 1, loops + is_loop, may_jump or is_loop)
                line = textwrap.indent(block, line[: -len(hole)])
            lines.append(line)
        return "\n".join(lines)

    def block(self, *place):
        count = self.random.choice([1, 2, 2, 3]) if self.room > 0 else 1
        return "\n".join(self.statement(*place) for _ in range(count))

    def program(self):
        body = ["i, x = 0, xs[0]", self.fill(self.topic.start), self.block(0, 0, False)]
        if self.room > 0:
            body.append(self.nest(self.random.choice(LOOPS), 0, 0, False))
        body += [self.statement(4, 0, False), f"return {self.topic.result}"]
        text = "def f(xs, ks, log):\n" + indented(body) + "\n"
        for name, code in reversed(self.topic.helpers.items()):
            text = f"{code}\n{text}" if re.search(rf"\b{name}\b", text) else text
        return text


def write(random, size=4, *, topic):
    """A program of up to about twice `size` statements. Every choice comes from `random`."""
    return Writer(random, topic, size).program()
