"""Writes a random function `f(xs, ks, log)` from the grammar."""

import re
import textwrap

from tests.generator.grammar import EXPRESSIONS, HELPERS, LEAVES, LOOPS, PLACES, STATEMENTS

HOLE = re.compile(r"\$(\w+)")
JUMPS = ["break", "continue", "return", "else"]
RETURN = "return <state>"
#: Neither None on some paths nor an int of 40 bits can leave `jit`.
RESULTS = {"none": "(9.0 if {0} is None else {0})", "np": "{0} % 997"}


def indented(lines):
    return textwrap.indent("\n".join(lines), "    ")


class Writer:
    def __init__(self, random, size):
        self.random, self.room = random, random.randint(min(2, size), size)
        self.names = {"x": [], "i": [], "j": []}
        for kind, places in PLACES.items():
            self.names[kind] = random.sample(list(places), random.randint(1, min(2, len(places))))
        groups = [random.choice(["floats", "appends"]), *random.sample(list(STATEMENTS), 2)]
        self.statements = [text for group in groups for text in STATEMENTS[group]]
        self.jumps = random.sample(JUMPS, random.randint(0, 2))
        # Reading a variable that no statement changes would test little.
        changed = set(HOLE.findall(" ".join(self.statements)))
        for kind in set(PLACES) - changed - {"f", "l"}:
            self.names[kind] = []

    def can_fill(self, template):
        return all(self.names.get(hole, True) for hole in HOLE.findall(template))

    def fill(self, templates, depth=0):
        template = self.random.choice([text for text in templates if self.can_fill(text)])
        # A guard must protect the list that is then used, so one list serves a whole template.
        chosen = self.random.choice(self.names["l"])
        is_guarded = re.search(r"(if|while|and) (len\()?\$l\b", template)

        def filled(match):
            hole = match[1]
            if hole == "l" and (is_guarded or self.random.random() < 0.6):
                return chosen
            if hole in self.names:
                return self.random.choice(self.names[hole])
            if hole in LEAVES and (hole == "X" or self.random.random() < 0.5 + 0.3 * depth):
                return self.fill(LEAVES[hole], depth)
            return self.fill(EXPRESSIONS[hole], depth + (hole in LEAVES))

        return HOLE.sub(filled, template)

    def block(self, depth, loops, most=2):
        lines = [self.statement(depth, loops)]
        while len(lines) < most and self.room > 0 and self.random.random() < 0.7:
            lines.append(self.statement(depth, loops))
        return lines

    def statement(self, depth, loops):
        roll, self.room = self.random.random(), self.room - 1
        jumps = [jump for jump in self.jumps if jump != "else" and (loops or jump == "return")]
        if roll < 0.45 or depth > 2 or self.room < 0:
            return self.fill(self.statements)
        if roll < 0.65 and jumps:
            before = self.block(3, loops, 1) if self.random.random() < 0.3 else []
            jump = self.random.choice(jumps).replace("return", RETURN)
            return self.fill(["if $C:\n", "if $C and $C:\n"]) + indented([*before, jump])
        if roll < 0.9 or loops > 1:
            headers = self.random.choice([["if $C:"], ["if $C:", "else:"], ["if $C:", "elif $C:"]])
            return "\n".join(
                f"{self.fill([header])}\n{indented(self.block(depth + 1, loops))}"
                for header in headers
            )
        return self.loop(depth, loops)

    def loop(self, depth, loops):
        header, kinds = self.random.choice([loop for loop in LOOPS if self.can_fill(loop[0])])
        text = self.fill([header]).replace("@", str(loops))
        if loops:  # Python needs long for a nest of full loops.
            text = re.sub(r"\bxs(?=[:,)])", "xs[:10]", text).replace("len(xs[:10])", "10")
        for kind in kinds:
            self.names[kind].append(f"{kind}{loops}")
        text += "\n" + indented(self.block(depth + 1, loops + 1, 2 if loops else 3))
        for kind in kinds:
            self.names[kind].pop()
        if "else" in self.jumps and self.random.random() < 0.7:
            text += "\nelse:\n" + indented(self.block(3, loops, 1))
        return text

    def program(self):
        parts = [self.loop(0, 0)]
        if self.room > 0 and self.random.random() < 0.6:
            parts.append(self.statement(1, 0) if self.random.random() < 0.6 else self.loop(1, 0))
        body = "\n".join([*parts, RETURN])
        starts, state = [], []
        for kind, places in PLACES.items():
            for name, ways in places.items():
                if re.search(rf"(?<![\w.']){re.escape(name)}(?![\w'])", body):
                    starts.append(self.random.choice(ways))
                    state.append(RESULTS.get(kind, "{0}").format(name))
        holders = {"box.": "box = Box()", "d['": "d = {}"}
        starts[:0] = [start for mark, start in holders.items() if mark in body]
        body = body.replace("<state>", f"({''.join(f'{name}, ' for name in state)})")
        text = "def f(xs, ks, log):\n" + indented([*filter(None, starts), body]) + "\n"
        return "\n".join([*(code for name, code in HELPERS.items() if f"{name}(" in text), text])


def write(random, size=4):
    """A program of up to about `size` statements. Every choice comes from `random`."""
    return Writer(random, size).program()
