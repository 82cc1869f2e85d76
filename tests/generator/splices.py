"""Writes a random `f(xs, ks, log)` that cuts and joins lists whose lengths depend on each other.

A few conditions and indices are used again and again, so a total can be known while its parts are
not. Every stored value has a tag of its own, which shows an element in the wrong place.
"""

import itertools
import re

from tests.generator.writer import HOLE, indented

#: `$E` makes an element from the number `e`.
STARTS = [
    *["[]", "[$V]", "[$V, $V, $V]", "[$E for e in xs[:4]]", "[$E for e in xs]"],
    *["[$E for e in xs if e > 0]", "[$E for e in xs[:3] if e > 0]"],
]
SHARED = ["p, q = xs[{0}] > 0, ks[{0}] > 2", "k, m = int(ks[{0}] % 3), (2 if p else 0)"]
HOLES = {
    "l": ["a", "a", "b", "b", "c"],
    "C": ["p", "p", "not p", "q", "not q", "p and q", "k == 1", "len($l) > 2"],
    "I": ["k", "k", "m", "-k", "k + 1", "k + m", "0", "1", "2", "-1", "len($l) // 2"],
    "L": [
        *["$l[:]", "$l[$I:]", "$l[:$I]", "$l[$I:$I]", "$l[::-1]", "$l[$I::2]", "[$V]", "[$V, $V]"],
        *["([$V] if $C else [])", "[$V] * m", "[e for e in $l]"],
    ],
}
#: `$s` is the same list all through a statement, `$o` another, and `$J` the same index.
STATEMENTS = [
    *["$l.append($V)", "$l.append($V)", "$l.insert($I, $V)", "$s.extend($o)", "$l += $L"],
    *["$l = $L + $L", "$l = $s + $o", "$l = $s + [$V] + $o", "$s = $s[$J:] + $s[:$J]"],
    *["$s, $o = $s[:$J], $s[$J:]", "$s = $s[:$J] + [$V] + $s[$J:]", "$l.reverse()"],
    *["del $l[$I:$I]", "$l[$I:$I] = $L", "$s[:$J] = $s[:$J][::-1]", "$s.append($V)\n$s.pop(0)"],
    *["$s.insert(0, $V)\n$s.pop()", "if $s:\n    $o.append($s.pop())", "$s, $o = $o, $s"],
    *["if $s:\n    $s.append($s.pop(0))", "if $s:\n    $s[$I % len($s)] = $V"],
    *["if $s:\n    $o.insert($I, $s.pop($I % len($s)))", "if $s:\n    $o.append($s[-1])"],
    "if $C:\n    $s.append($V)\nelse:\n    $o.append($V)",
    "for e in xs[:3]:\n    if e > 0:\n        $s.append($E)\n    else:\n        $o.append($E)",
]
#: Each kind of element, with its holes and its further statements.
ELEMENTS = {
    "numbers": ({"V": ["xs[5] + $N"], "E": ["e + $N"]}, ["$l.sort()", "$l += list(xs[:4] + $N)"]),
    "rows": (
        {"V": ["[xs[5] + $N, 4.0]"], "E": ["[e + $N, 1.0]"]},
        [
            *["if $s:\n    $s[$I % len($s)][0] += $N", "if $s:\n    $s[0][1] = xs[2] + $N"],
            *["if $s:\n    $s[-1][0] += $N", "row = $s[0]\ndel $s[$I:$I]\nrow[0] += $N"],
            *["for row in $l:\n    row[1] += $N", "$l.sort(key=lambda row: -row[0])"],
            "if $s:\n    row = $s[$I % len($s)]\n    $s[0][0] += $N\n    $o.append(list(row))",
            "if $s:\n    row, other = $s[$I % len($s)], $s[-1]\n    row[0] += other[1]\n"
            "    other[1] = row[0] + $N",
            "if $s:\n    row = $s.pop()\n    $o.append(row)\n    $o[-1][0] += $N",
            "if $s:\n    row = max($s, key=lambda row: row[0])\n    row[1] += 1",
        ],
    ),
}
RESULTS = ["a, b, c", "a + b + c,", "c + b, a", "a[::-1] + b, c", "a + [$V] + c, b[-3:]"]


class Writer:
    def __init__(self, random, elements):
        self.random, self.tags = random, itertools.count(10, 10)
        holes, statements = ELEMENTS[elements]
        self.holes, self.statements = HOLES | holes, STATEMENTS + statements

    def fill(self, templates):
        choose = self.random.choice
        same = dict(zip("so", self.random.sample("abc", 2)), J=choose(HOLES["I"][:-1]))

        def filled(match):
            if match[1] == "N":
                return str(next(self.tags))
            return same.get(match[1]) or self.fill(self.holes[match[1]])

        return HOLE.sub(filled, choose(templates))

    def statement(self):
        text = self.fill(self.statements)
        if self.random.random() < 0.35:
            text = self.fill(["if $C:\n"]) + indented([text])
            if self.random.random() < 0.4:
                text += "\nelse:\n" + indented([self.fill(self.statements)])
        return text

    def program(self, size):
        body = [self.statement() for _ in range(self.random.randint(1, size))]
        if self.random.random() < 0.3:
            loop = [*(line.format("i") for line in SHARED), *body[-2:]]
            # A list that doubled in every iteration would outgrow any capacity.
            may_double = re.search(r"extend|= ", " ".join(body[-2:]))
            loop += [f"del {name}[20:]" for name in "abc" if may_double]
            body[-2:] = ["for i in range(len(xs)):\n" + indented(loop)]
        lines = [line.format(0) for line in SHARED]
        lines += [f"{name} = {self.fill(STARTS)}" for name in "abc"]
        lines += [*body, f"return ({self.fill(RESULTS)})"]
        return "def f(xs, ks, log):\n" + indented(lines) + "\n"


def write(random, size=4, elements="numbers"):
    """A program of up to about `size` statements. Every choice comes from `random`."""
    return Writer(random, elements).program(size)
