"""What generated programs are made of.

A `$Name` is a hole: `PLACES` fills it with a variable, `EXPRESSIONS` with an expression. All data
are small multiples of 1/4, and what is stored is reduced with `%`, so no rounding flips a branch.
"""

#: Each program has a few of these variables, each with one of its ways to start.
PLACES = {
    "f": {  # floats, which may be Python's or traced
        "a": ["a = 0.0", "a = xs[0]", "a = 0", "a = jnp.zeros(())"],
        "b": ["b = 1.0", "b = xs[1]"],
        "box.v": ["box.v = 0.0", "box.v = xs[2]"],
        "d['v']": ["d['v'] = 0.5", "d['v'] = xs[3]"],
    },
    "p": {"n": ["n = 0"], "m": ["m = 3"], "box.n": ["box.n = 1"], "d['n']": ["d['n'] = 0"]},
    "k": {"k": ["k = ks[0]", "k = 0"]},
    "t": {"t": ["t = 0.0"]},  # a clock, which stays a Python float and so may be inexact
    "flag": {"flag": ["flag = False", "flag = True"]},
    "none": {"best": ["best = None"]},
    "vec": {"u": ["u = xs[:3]", "u = jnp.zeros(3)"]},
    "l": {
        "out": ["out = []", "out = []", "out = [xs[0]]", "out = [0.0, 1.0]", "out = [0.0] * 12"],
        "buf": ["buf = []", "buf = [xs[1], xs[2], xs[0]]", "buf = list(xs)", "buf = [xs[0]] * 4"],
        "box.items": ["box.items = []", "box.items = [xs[1]]"],
        "d['items']": ["d['items'] = []", "d['items'] = [0.5]"],
        "log": [""],  # an argument
    },
    "ints": {"idx": ["idx = []", "idx = [0]", "idx = [ks[0], ks[1]]"]},
    "pairs": {"pairs": ["pairs = []", "pairs = [(0, xs[0])]"]},
    "dicts": {"rows": ["rows = []", "rows = [{'x': xs[0], 'n': 0}]"]},
    "vecs": {"us": ["us = []", "us = [xs[:3]]"]},
    "np": {"w": ["w = np.float64(0.5)", "w = np.int64(3)"]},
    "grid": {
        "grid": ["grid = [[0.0] * 3 for _ in range(4)]", "grid = [[e, 1.0, e] for e in xs[:4]]"]
    },
}

#: Expressions without operands. `$x`, `$i` and `$j` are the variables of the loops around.
LEAVES = {
    "F": ["$f", "$f", "$f", "$x", "$x", "$x", "$X", "1.0", "0.25", "-2.0"],
    "X": ["$x", "$x", "$x", "xs[$i % 12]", "xs[$j % 12]", "xs[$k % 12]", "xs[4]"],
    "P": ["$i", "$i", "$p", "$p", "1", "2", "5"],
    "K": ["$j", "$j", "$k", "ks[$i % 12]", "ks[$i % 12]", "ks[3]"],
    "C": ["$X > 0", "$X < -1", "$X > 2", "$f > $X", "$i % 3 == 0", "$flag", "$K > 2"],
    "V": ["$vec", "xs[3:6]"],
}

EXPRESSIONS = {
    "F": [
        *["($F + $F)", "($F - $F)", "($F + $X)", "($F * $X)", "($F * 2)", "($F + $P)", "($X * $K)"],
        *["abs($F)", "max($F, $F)", "min($F, $X)", "($F if $C else $F)", "clip($F, $F)"],
        *["($l[-1] if $l else $F)", "($l[0] if len($l) > 0 else 0.0)", "last($l, $F)"],
        *["($l[$I % len($l)] if $l else 1.0)", "($l[-2] if len($l) >= 2 else $F)"],
        *["sum($L)", "max($L, default=0.0)", "(min($l) if $l else 0.0)", "total($L)"],
        *["(jnp.stack($l).sum() if $l else 0.0)", "(jnp.array($l).max() if $l else 0.0)"],
        *["sum(e * $X for e in $S)", "sum(e for e in $S if e > $F)", "first_above($S, $F)"],
        *["($none if $none is not None else $F)", "$V.sum()", "$V[$I % 3]", "($X or $F)"],
        *["($pairs[-1][1] if $pairs else 0.0)", "sum(e for _, e in $pairs)"],
        *["($dicts[-1]['x'] if $dicts else 0.0)", "sum(r['x'] * r['n'] for r in $dicts)"],
        *["$grid[$I % 4][$I % 3]", "float($np % 4)", "(np.arange(12) / 4)[$I % 12]"],
        *["(xs[$ints[-1] % 12] if $ints else 0.0)", "jnp.where($X > 0, $F, $F)"],
    ],
    "P": ["($P + $P)", "($P * $P % 7)", "($P // 2)", "($P - 3)", "len($l)", "min($P, 4)"],
    "K": ["($K + $P)", "($K * $K % 5)", "($K // 2)", "sum($ints)", "($K if $C else $P)"],
    "I": ["$P", "$P", "$K"],
    "C": [
        *["$F > $F", "$F <= $X", "$F == $X", "$P > $P", "$P % 2 == 0", "$K == $P", "-1 < $F < 2"],
        *["($C and $C)", "($C or $C)", "(not $C)", "len($l) > 3", "(not $l)", "bool($l)"],
        *["$X in $l", "$K not in $ints", "$none is None", "$t > 0.55", "($l and $l[-1] > $F)"],
        *["any(e > $F for e in $S)", "all(e < 3 for e in $l)", "$P in (1, 4, 9)"],
    ],
    "V": ["($V + $X)", "($V - $V)", "($vecs[-1] if $vecs else $V)", "$V[::-1]"],
    "L": [
        *["$l", "$l", "$l", "$l", "$l[1:]", "$l[::-1]", "$l[-3:]", "$l[:2]", "$l[:-1]"],
        *["sorted($l)", "$l[::2]"],
        *["($l + $l)", "($l + [$W])", "[e + $X for e in $S]", "[e for e in $S if e > $F]"],
    ],
    "S": ["xs", "xs", "$l", "reversed($l)"],
    "W": ["$X", "$f", "$F % 8 - 3", "$F % 8 - 3", "$F % 4"],  # bounded, so fit to be stored
}

#: A program draws its statements from a few of these groups, so that each gets to matter.
STATEMENTS = {
    "floats": ["$f = $W", "$f += $X", "$f += $F % 4", "$f = $X - $f", "$f, $f = $W, $W"],
    "counters": ["$p += 1", "$p += 1", "$p = $P % 11", "$k = $K % 7", "$k += $K % 3", "$t += 0.1"],
    "flags": ["$flag = not $flag", "$flag = $X > 0", "$flag = True", "$flag = $flag or $X > 2"],
    "none": ["$none = $W", "if $none is None or $X > $none:\n    $none = $W", "$none = None"],
    "appends": ["$l.append($W)"] * 4 + ["$l.extend([$W, $W])", "$l += [$W]", "push($l, $W)"],
    "stack": ["if $l:\n    $f = $l.pop()", "if len($l) > 2:\n    $l.pop()", "$l.append($W)"]
    + ["while $l and $l[-1] < $X:\n    $l.pop()", "if $C:\n    $l.clear()"],
    "queue": ["if $l:\n    $f = $l.pop(0)", "$l.insert(0, $W)", "$l.append($W)"]
    + ["$l.append($W)\nif len($l) > 3:\n    $l.pop(0)"],
    "writes": ["if $l:\n    $l[$I % len($l)] = $W", "if $l:\n    $l[-1] += $X"]
    + ["if $l:\n    $l[0] = $W", "if len($l) > 1:\n    $l[0], $l[-1] = $l[-1], $l[0]"],
    "rebinding": ["$l = $l[1:] + [$W]", "$l = $l + [$W]", "$l = [$W]", "$l = $l[::-1]"]
    + ["$l = [e for e in $l if e > $F]", "$l = [(e + $X) % 4 for e in $l]", "$l = []"],
    "middle": ["$l.insert($I % 3, $W)", "if $l:\n    $f = $l.pop($I % len($l))", "$l.sort()"]
    + ["if $l:\n    $l.remove(max($l))", "$l.append($W)"],
    "moves": ["$l, $l = $l, $l", "if $C:\n    $l, $l = $l, []", "$l.append($W)"],
    "tables": ["$grid[$I % 4][$I % 3] = $W", "$grid[-1][$I % 3] += $X"],
    "numpy": ["$np = $np * 3 % 2**40", "$np = $np + $P", "$np = np.maximum($np, $P)"],
    "aliases": ["same = $l\nsame.append($W)", "$l = $l", "($l if $P % 2 else $l).append($W)"],
    "records": ["$pairs.append(($I, $W))", "$dicts.append({'x': $W, 'n': $I % 5})"]
    + ["if $pairs:\n    _, $f = $pairs.pop()", "$ints.append($I % 9)", "$ints.append($i)"],
    "vectors": ["$vec = $V % 4", "$vecs.append($V % 4)", "$vec = $vec.at[$I % 3].set($W)"],
    "prints": ["print($P)", 'print(f"{$F:.2f}", $K)', "print('at', $i, len($l))"],
    "errors": ["assert $C or $C or $C", "$f = $l[$I]", "$f = $l.pop()", "$f = $l[-1]"]
    + ["if $C and $C:\n    raise ValueError('no')", "$l[$I] = $W", "$p = 12 // ($P - 7)"],
}

#: Headers of loops, with the holes that their variables fill. `@` becomes the nesting depth.
LOOPS = [
    *[("for x@ in xs:", "x")] * 3,
    *[("for i@ in range(len(xs)):", "i")] * 3,
    *[("for i@, x@ in enumerate(xs):", "ix")] * 3,
    ("for x@, j@ in zip(xs, ks):", "xj"),
    ("for x@ in reversed(xs):", "x"),
    ("for i@ in range(len(xs) - 1, 0, -1):", "i"),
    ("for i@ in range(1, 2 * len(xs), 2):", "i"),
    ("for i@ in range(3):", "i"),
    ("for i@ in range($i % 12):", "i"),
    ("for i@ in range($K % 11):", "i"),
    ("for x@ in $l:", "x"),
    ("for i@, x@ in enumerate($l[1:]):", "ix"),
    ("i@ = 0\nwhile i@ < len(xs):\n    i@ += 1", "i"),
    ("i@ = 0\nwhile i@ < len(xs) and ($C or $C):\n    i@ += 1", "i"),
    ("j@ = ks[1]\nwhile j@ < 14:\n    j@ += 1 + ks[j@ % 12] % 2", "j"),
    ("i@ = 0\nwhile True:\n    i@ += 1\n    if i@ > 9 + $K % 4:\n        break", "i"),
]

HELPERS = {
    "Box": "class Box:\n    pass",
    "push": "def push(items, value):\n    items.append(value)",
    "last": "def last(items, default):\n    return items[-1] if items else default",
    "clip": "def clip(x, top):\n    if x > top:\n        return top\n    return x",
    "total": "def total(items):\n    s = 0.0\n    for e in items:\n        s += e\n    return s",
    "first_above": (
        "def first_above(items, level):\n"
        "    for e in items:\n        if e > level:\n            return e\n"
        "    return level"
    ),
}
