"""The topics that `nests` writes programs on."""

from tests.generator.nests import Topic

#: Every way out of a block, through handlers, context managers, closures and `match`.
EXITS = Topic(
    helpers={
        "Stop": "class Stop(Exception):\n    pass",
        "Scope": """
class Scope:
    def __init__(self, out, tag, swallows=False):
        self.out, self.tag, self.swallows = out, tag, swallows
    def __enter__(self):
        self.out.append(self.tag)
        return self.tag
    def __exit__(self, kind, error, traceback):
        self.out.append(-self.tag - 0.5 * (kind is not None))
        return self.swallows and kind is Stop""",
        "scoped": """
import contextlib
@contextlib.contextmanager
def scoped(out, tag):
    out.append(tag)
    try:
        yield tag
    finally:
        out.append(-tag)""",
        "fails": """
def fails(out, values, when):
    for value in values:
        out.append(value)
    if when:
        raise Stop(out[-1])
    return out[0]""",
        "shielded": """
import autolist
@autolist.do_not_convert
def shielded(fn, *args):
    try:
        return fn(*args)
    except Stop as error:
        return error.args[0]""",
    },
    start="t, n, out = x, 0, []",
    result="(t, n, out)",
    holes={"M": ["t = (3 * t + $N) % 101", "out.append(x + $N)", "n += $N"]},
    simple=[
        *["$M"] * 8,
        *[
            "print($N, i, n)",
            "if $S:\n    raise Stop(x)",
            "if $D and x > 3:\n    raise KeyError($N)",
        ],
        *["t += fails(out, xs[:2], $S)", "assert x > -3 or $C", "t += 12 // (i - 7)"],
        "try:\n    t += fails(out, xs[:9], $S)\nexcept Stop as error:\n    t += error.args[0]",
        "def step():\n    nonlocal t, n\n    if $C:\n        return $N\n    $M\n    return 0\n"
        "n = step() + n",
        "t += shielded(autolist.convert(fails), out, xs[:9], len(xs) > 3)",
        "t += (m := n % 3 + 1) if $C else (m := 2)\nn += m",
        "try:\n    t += (1.0, 2.0, 3.0)[i]\nexcept IndexError:\n    $M",
    ],
    compound=[
        "try:\n    $B\nfinally:\n    $M",
        "try:\n    $B\n    if $S:\n        raise Stop(t)\n    $M\nexcept Stop as error:\n"
        "    t += error.args[0]\n    $B",
        "try:\n    $B\nexcept Stop:\n    $M\nelse:\n    $B\nfinally:\n    $M",
        "try:\n    $B\nexcept Stop:\n    $M\n    raise",
        "with Scope(out, $N.0):\n    $B",
        "with Scope(out, $N.0, True) as tag:\n    $B\n    if $S:\n        raise Stop(t)\n"
        "    t += tag",
        "with scoped(out, $N.0):\n    $B",
        "match int(ks[i % 12]):\n    case 0 | 1:\n        $B\n    case 2 if $C:\n        $B\n"
        "    case _:\n        $M",
        "match (i % 2, x):\n    case (0, value):\n        t += value\n        $B",
    ],
)

#: Objects that point to each other and share their lists and dicts.
OBJECTS = Topic(
    helpers={
        "Cell": """
import copy
class Cell:
    def __init__(self, v):
        self.v, self.items, self.table, self.link = v, [v], {"v": v}, None
    def add(self, amount):
        self.v += amount
        return self
    def state(self):
        link = self.v if self.link is None else self.link.v
        return self.v, list(self.items), self.table["v"], link""",
        "adder": "def adder(cell):\n    return lambda amount: cell.add(amount)",
    },
    start="p = Cell(x)\nq = $NEW\nr = $NEW\ncells, t, add = [p, Cell(xs[2])], x, adder(q)",
    result="(t, p.state(), q.state(), r.state(), cells[0].v, cells[-1].v)",
    holes={
        "NEW": ["Cell(x + $N)", "Cell(x + $N)", "p"],
        "o": ["p", "q", "r"],
        "O": ["$o", "$o", "$o", "cells[0]", "cells[-1]", "($o if $C else $o)", "cells[i % 2]"],
    },
    simple=[
        *["$O.v += $N", "$O.v += $N", "$O.v = x + $N", "$O.add(x)", "t += $O.v", "add($N)"],
        *["$o = $O", "$o = $O", "p, q = q, p", "$o = Cell(x + $N)", "$o = copy.copy($o)"],
        *["$O.items.append(x + $N)", "$O.items[0] += $N", "$o.items = $o.items"],
        *["$o.items = [x]", "$o.items = list($o.items)", "t += len($O.items)"],
        *["$O.table['v'] += $N", "$o.table = $o.table", "$o.table = {'v': x + $N}"],
        *["$o.table = dict($o.table)", "$o.table.update(v=x + $N)", "$o.link = $o"],
        *["if p.link is not None:\n    p.link.v += $N", "$o.link = None", "t += $o is $o"],
        *["cells[-1] = $o", "cells.reverse()", "cells.append($o)", "cells[0] = Cell(x + $N)"],
        *["for cell in cells:\n    cell.v += $N", "add = adder($o)", "t += $o.items is $o.items"],
        *["$o = max(p, q, key=lambda cell: cell.v)", "setattr($o, 'v', x + $N)"],
        "new = Cell(x + $N)\n$o = new\nnew.v += $N",
    ],
    compound=[],
)

#: Assignments into arrays that may have aliases and views. `xp` is NumPy for Python, and else JAX.
ARRAYS = Topic(
    helpers={
        "Holder": """
class Holder:
    def __init__(self, v):
        self.v = v
    def put(self, place, value):
        self.v[place] = value""",
        "bump": "def bump(v, place):\n    v[place] += 1\n    return v",
    },
    start="t, a, b, m = x, xp.array(xs[:6]), xp.array(xs[6:12]), xp.ones((3, 6))\n"
    "h, d, saved = Holder(a * 2), {'v': b * 2}, [a * 3]",
    result="(t, a, b, m, h.v, d['v'], saved[0], saved[-1])",
    holes={
        "v": ["a", "a", "b", "b", "h.v", "d['v']", "saved[-1]"],
        "I": ["0", "-1", "i % 6", "int(ks[i % 12])", "int(ks[i % 12])", "-1 - int(ks[2])"],
        "R": ["0", "i % 3", "int(ks[i % 12]) % 3"],
        "E": ["x + $N", "x + $N", "$v[$I]", "m[$R, $I]", "($v[$I] + $N) % 17"],
    },
    simple=[
        *["$v[$I] = $E"] * 4,
        *["$v[$I] += $E", "$v[$I] += $N", "t += $v[$I]", "t += $v.sum()", "$v[1:4] = $v[2:5]"],
        *["$v[$I], $v[$I] = $v[$I], $v[$I]", "$v[::2] = $E", "$v[:] = $v[::-1]", "h.put($I, $E)"],
        *[
            "m[$R, $I] = $E",
            "m[$R][$I] += $E",
            "m[$R] = $v",
            "m[:, $I] = $E",
            "m[[0, 2]] = m[[2, 0]]",
        ],
        *["$v = $v", "$v = $v.copy()", "$v = $v + 1", "a, b = b, a", "$v = m[$R].copy()"],
        *["$v = m[$R]", "$v = $v[::-1]", "$v = $v if $C else $v", "$v = $v.reshape(6)"],
        *["saved.append($v)", "saved.append($v.copy())", "bump($v, $I)", "$v = bump($v, $I)"],
        *["$v[$v > 1] = $N", "$v[i % 4 : i % 4 + 2] = $E", "$v[int(ks[i % 12]) + 1] = $E"],
        "old = $v\n$v[$I] = $E\nt += old.sum()",
        "old = $v[$I]\n$v[$I] = $E\nt += old",
        "for row in m:\n    row[$I] = $E",
        "for j, value in enumerate($v):\n    $v[(j + 1) % 6] = value + 1",
    ],
    compound=[],
)

#: The same, through second names that hold one array or object whatever the data.
NAMES = Topic(
    helpers=ARRAYS.helpers,
    start="t, a, m = x, xp.array(xs[:6]), xp.ones((3, 6))\n"
    "h, flipped, top, mt = Holder(a), a[::-1], m[0], m.T\n"
    "cells = [Holder(x + k) for k in range(10)]",
    result="(t, a, m, h.v, flipped, top, mt, cells[2].v, cells[-1].v)",
    holes={
        **ARRAYS.holes,
        "v": ["a", "h.v", "flipped", "top", "m[$R]", "mt[:, $R]"],
        "K": ["i % 10", "int(ks[i % 12])"],
    },
    simple=[
        *["$v[$I] = $E", "$v[$I] += $N", "t += $v[$I]", "t += $v.sum()", "$v[1:4] = $v[2:5]"],
        *["bump($v, $I)", "h.put($I, $E)", "mt[$I, $R] = $E", "$v[:] = $v[::-1]"],
        *["q = $v\nq[$I] += $E", "q = $v\n$v[$I] = $E\nt += q.sum()"],
        "q = $v\nif $C:\n    q[$I] = $E\nq[$I] += $N",
        "q = $v\nfor j in range(10):\n    q[j % 6] += $v[$I] % 3",
        "for row in m:\n    row[$I] = $E",
        "for j, value in enumerate($v):\n    $v[(j + 1) % 6] = value + 1",
        "cell = cells[$K]\ncell.v += $N\nt += cells[$K].v",
        "cell, other = cells[$K], cells[$K]\nif $C:\n    cell.v = $E\nt += other.v",
    ],
    compound=[],
)

#: Python's ints, floats and bools, which may or may not depend on the data. `n` is a hash of them.
NUMBERS = Topic(
    helpers={"math": "import math"},
    start="n, p, q, u, flag = 1, 3, -4, 0.1, True",
    result="(n, p % 1009, q % 1009, u, flag)",
    holes={
        "i": ["i", "i", "p", "q", "int(ks[i % 12])", "int(x)", "-7", "3", "flag", "2**31"],
        "I": [
            *["$i"] * 12,
            *["($I + $I)", "($I - $I)", "($I * $i)", "(-$I)", "abs($I)", "($I // $Z)", "($I % $Z)"],
            *["($I >> $K)", "($i << $K)", "($I & $I)", "($I | $I)", "($I ^ $I)", "(~($I + 0))"],
            *["(($I % 9 - 4) ** $K)", "min($I, $I)", "max($I, $I, $i)", "divmod($I, $Z)[$K % 2]"],
            *["int($F)", "round($F)", "math.floor($F)", "math.ceil($F)", "($I if $T else $I)"],
            *["($I or $I)", "($I and $I)", "($T + $T)", "pow($I, 3, 11)", "math.gcd($I, $I)"],
            *["($I + 0).bit_length()", "math.isqrt(abs($I))", "len(range($K, $I % 9, 2))"],
            *["(5, -6, 7)[$I % 6 - 3]", "sum(range($K))"],
        ],
        "K": ["(i % 4)", "int(ks[i % 12])", "2", "($I % 5)"],
        "Z": ["3", "-4", "(2 * $I + 1)", "(1 + $K)", "(-1 - $K)"],
        "f": ["u", "u", "float(x)", "0.5", "-2.25", "(i / 2)"],
        "F": [
            *["$f"] * 7,
            *["($F + $f)", "($F - $i)", "($f * 2)", "($I % 99 / 4)", "($F // 0.5)", "($F % -1.5)"],
            *["abs($F)", "min($F, $f)", "($F if $T else $f)", "math.copysign(2.5, $F + 0.3)"],
            *["math.fmod($F, 2)", "float($I % 99)", "2.0 ** -$K"],
        ],
        "T": [
            *["($I < $I)", "($I == $I)", "($I >= $F)", "($F != $F)", "(not $I)", "bool($F)"],
            *["($I < $i <= $I)", "($I in range(-3, 9, 2))", "($I in (0, 3, 2.0))", "bool($D)"],
        ],
    },
    simple=[
        *["n = (31 * n + $I) % 1000003"] * 5,
        *["p = $I % 2**20", "q = $I % -1000", "p += $K", "q -= 1", "p, q = q, p", "p = -p"],
        *["u += 0.1", "u = $F % 8", "flag = $T", "flag ^= $T", "print($I, $T)"],
        *["if $T:\n    n += $N", "print(f'{$I:+05d} {$F + 0.0:.2f}')"],
    ],
    compound=[],
)

#: Everything that reads a list whose length depends on the data, and must not see its padding.
READS = Topic(
    helpers={},
    start="t, a, b = x, [e for e in xs if $P], [e + 1 for e in xs[:10] if $P]",
    result="(t, a, b)",
    holes={
        "P": ["e > 0", "e < 0", "e > 3", "e != 1", "e < x"],
        "l": ["a", "b"],
        "K": ["1", "2", "-1", "-3", "i", "int(ks[i % 12])", "-int(ks[1])", "len($l)"],
        "L": [
            *["$l"] * 10,
            *[
                "$L[$K:]",
                "$L[:$K]",
                "$L[$K:$K]",
                "$L[::-1]",
                "$L[$K::2]",
                "$L[$K:$K:-1]",
                "$L[$K::-2]",
                "($l * 2)",
            ],
            *["($l + $l)", "sorted($L)", "sorted($l, key=abs, reverse=True)", "([x] + $l)"],
            *["list(reversed($L))", "[e for e in $L if $P]", "[d - e for d, e in zip($L, $L)]"],
            *["[j * e for j, e in enumerate($L, 1)]", "list(map(abs, $L))", "[*$l, x, *$l]"],
            *["list(filter(None, $L))", "$l.copy()"],
        ],
        "A": ["jnp.array($l + [x])", "jnp.stack([x] + $L)", "($A * 2 - 1)", "abs($A)", "$A[::-1]"],
        "E": [
            *["sum($L)", "len($L)", "max($L, default=-9)", "min($L, default=9, key=abs)"],
            *["$L.count(x)", "($l + [x]).index(x)", "(x in $L)", "(0 in $L)", "($L == $L)"],
            *["($L < $L)", "any($L)", "all($L)", "(not $L)", "($L or [x])[-1]", "($l + [x])[0]"],
            *["next((e for e in $L if $P), 7)", "sum(1 for e in $L if $P)"],
            *["$A.sum()", "$A.max()", "$A.min()", "$A.argmax()", "$A.argmin()", "$A[-1]", "$A[$K]"],
            *["len($A)", "$A.size", "($A > 0).all()", "($A == 0).any()", "jnp.sign($A).prod()"],
            *["jnp.count_nonzero($A - 1)", "jnp.median($A)", "jnp.where($A < 1, 1, 0).sum()"],
            *["jnp.ptp($A)", "($A.mean() > 0.123)", "($A.var() > 2.123)"],
        ],
    },
    simple=[
        *["t = (3 * t + $E) % 101"] * 12,
        *["$l = $L[:12]", "$l.append(x)", "del $l[$K:]", "$l.reverse()", "$l.sort(key=abs)"],
        "if len($l) > 1:\n    first, *rest, last = $l\n    t += first - last + len(rest)",
        *["first, *$l = $l + [x]", "*$l, last = [x] + $L[:12]\nt += last"],
    ],
    compound=[],
)

#: Variables that closures, comprehensions, defaults and `del` bind, capture and unbind.
SCOPES = Topic(
    helpers={"G": "G = 0", "apply": "def apply(fn, value):\n    return fn(value)"},
    start="global G\nG, t, v, w = 1, x, x + 1, 2\nget, fns = (lambda: v), [lambda: w]\n"
    "def put(value):\n    nonlocal v\n    v = value\n    return w",
    result="(t, v, w, G, get(), fns[-1]())",
    holes={
        "v": ["v", "w", "G"],
        "E": [
            "$v",
            "$v",
            "x + $N",
            "i + $N",
            "get()",
            "fns[0]()",
            "fns[-1]()",
            "put($E)",
            "$E + $E",
        ],
    },
    simple=[
        *["t = (3 * t + $E) % 101"] * 5,
        *["$v = ($E) % 17", "$v = ($E) % 17", "$v += put(x)", "put(x + $N)", "v, w = w, v"],
        *["get = lambda: $v", "get = lambda kept=$v: kept", "fns.append(lambda: i)"],
        *["fns[0] = lambda i=i: i", "t += sum(v for v in xs)", "t += sum([(w := e) for e in xs])"],
        *["t += apply(lambda v: v + w, x)", "t += [f() for f in [lambda: j for j in range(3)]][0]"],
        *["t += (v := x + $N) + v", "if $C and (w := i + $N) > 3:\n    t += w"],
        "lazy = (e + $v for e in xs[:3])\n$v = x + $N\nt += sum(lazy)",
        "del w\nw = x + $N",
        "if $C:\n    maybe = x\nt += maybe",
        "for v in xs[:9]:\n    t += get()",
        "for w in range(int(ks[i % 12])):\n    pass",
        "class Local:\n    v = w + 1\nt += Local.v",
        "def pair():\n    yield v\n    yield w\nt += sum(pair())",
        "def count(k):\n    return v if k == 0 else count(k - 1) + put(x)\nt += count(2)",
    ],
    compound=["def block():\n    global G\n    nonlocal t, v, w\n    $v = x + $N\nblock()\n$B"],
)

#: Work that is the same in every iteration, or whose result goes unused, under a gradient.
GRADIENTS = Topic(
    helpers={
        "clipped": """
import jax
@jax.custom_vjp
def clipped(x):
    return x
clipped.defvjp(lambda x: (x, None), lambda _, g: (jnp.clip(g, -1, 1),))""",
    },
    start="w, v, t, out = xs[:3] / 4, xs[3:6], xs[1], []",
    result="(t, v, out)",
    holes={
        "W": ["w", "(w * w)", "clipped(w)", "clipped(2 * w)", "w.astype(jnp.float16)", "w[::-1]"],
        "V": ["v", "$W", "($W * x)", "($V + $V)", "jnp.abs($V)", "(jnp.outer($W, w) @ $W)"],
        "T": ["x", "($V * x).sum()", "($W @ v)", "($V + x).max()", "clipped(x * 2)"],
    },
    simple=[
        *["t += $T", "t = (t + $T) % 8", "t = $T % 4 - t", "out.append($T + x)"] * 2,
        *["v = ($V + x) % 4", "out.append(x * t)", "t = max(t, $T + x)"],
        # Outside a staged loop, nothing keeps an unused NaN out of a gradient.
        "for x in xs[:9]:\n    ratio = $T / x\n    if x in (1, 2, 4):\n        t += ratio",
        # Fed back into `v`, this would soon need more digits than a float has.
        "for x in xs[:9]:\n    wave = (w / x) @ v * v\n    if abs(x) == 2:\n        t += wave[0]",
        "for x in xs[:9]:\n    root = jnp.sqrt($T) * t\n    if x > 9:\n        t = root",
    ],
    compound=[],
)

#: Masks and slices with traced ends. `v` changes its length, and `s` and `keep` are used twice.
SHAPES = Topic(
    helpers={},
    start="t, a, v, m = x, xp.array(xs[:6]), xp.array(xs[6:11]), xp.array(xs[:12]).reshape(2, 6)",
    result="(t, a, m, len(v), v @ (1 + xp.arange(len(v)) % 5))",
    holes={
        "K": ["int(ks[i % 12])", "i", "i % 7", "ks[2]", "-int(ks[1])", "i - 8", "2", "len(v)"],
        "Z": [
            *[":$K", "$K:", ":$K", "$K:", "$K:$K", "$K::2", "$K:$K:-1", ":: 1 + int(ks[3])"],
            *["max(0, i - 2) : i", "i % 7 : min(i % 7 + 3, abs(int($K)))"],
        ],
        "M": ["a > x", "a < 1", "a % 2 == 0", "m[0] != x", "xp.arange(6) < $K"],
        "V": [
            *["a[$Z]", "a[$M]", "v"] * 4,
            *["m[1, $Z]", "m[0][$M]", "m[:, $M].ravel()", "m[m > x]", "m[:, $Z].sum(axis=0)"],
            *["$V[$Z]", "$V[::-1]", "v[v != x]", "(2 * $V - 1)", "xp.sort($V)", "xp.cumsum($V)"],
            *["xp.concatenate([$V, $V])", "xp.append($V, xs[:1])", "xp.unique($V)"],
            *["xp.diff($V)", "xp.tile($V, 2)", "a[xp.where($M)[0]]", "xp.roll($V, 1)"],
            *["xp.maximum($V, 0)", "(3 * xp.ones(min(abs(int($K)), 4)))"],
        ],
        "E": [
            *["$V.sum()", "$V.sum()", "len($V)", "xp.max($V, initial=-9)", "($V > 0).all()"],
            *["xp.append($V, xs[:1]).argmin()", "xp.append(xs[:1], $V)[-1]", "sum($V)"],
            *["xp.count_nonzero($V)", "xp.outer($V, $V).sum()", "(m[:, $Z] ** 2).sum()"],
        ],
    },
    simple=[
        *["t = (3 * t + $E) % 101"] * 6,
        *["v = $V[:8] % 7", "v = $V[:8] % 7", "v = v[v != x]", "v = xp.append(v, xs[2:3])"],
        *["a[$Z] = x + $N", "a[$M] = $N", "a[$M] += 1", "m[:, $Z] -= 1", "m[1, $M] = x"],
        *["m[:, $M] = $N", "m[m > x] = $E % 5", "a[$Z][$Z] = $N", "v[$Z] = $N", "v[v > x] = x"],
        *["a[a > x] = a[a > x] % 3", "v = a[$Z]", "w = a if $C else m[0]\nw[$Z] = $N"],
        "keep = $M\na[keep] = (a[keep] + m[1, keep]) % 5",
        "s = slice($K, $K)\na[s] = (a[s][::-1] + m[0, s]) % 5",
        "k = $K\nt = (t + a[:k] @ m[1, :k] + a[k:] @ m[0, k:]) % 101",
        "w = $V\na[: len(w)] = w[:6] % 9",
        "w = a[$Z]\nw[$Z] = $N",
        "w = a[$Z]\na[i % 6] = $N\nt += w.sum()",
        "w = a[$M]\nw[:] = $N\nt += w.sum()",
        "w = $V\nif len(w) > 1:\n    t = (t + w[1] - w[-1] + w.min()) % 101",
        "for e in $V:\n    t = (2 * t + e) % 101",
        "if ks[i % 12] + x > 7:\n    t += (a[:$K] - a[$M]).sum()",  # The lengths may not match.
    ],
    compound=[],
)

#: Calls whose depth the data decides.
RECURSION = Topic(
    helpers={
        "gcd": "def gcd(a, b):\n    return a if b == 0 else gcd(b, a % b)",
        "fib": "def fib(k):\n    if k < 2:\n        return k\n    return fib(k - 1) + fib(k - 2)",
        "is_even": """
def is_even(k):
    return True if k == 0 else is_odd(k - 1)
def is_odd(k):
    return k != 0 and is_even(k - 1)""",
        "power": """
def power(base, k):
    if k == 0:
        return 1.0
    half = power(base, k // 2)
    return half * half * (base if k % 2 else 1) % 101""",
        "walk": """
def walk(out, k, value, after=False):
    if k > 0:
        if not after:
            out.append(value)
        walk(out, k - 1, value + k, after=not after)
        if after:
            out.append(-value)""",
        "extent": """
def extent(xs, low, high):
    if high - low <= 1:
        return xs[low], xs[low]
    middle = (low + high) // 2
    (a, b), (c, d) = extent(xs, low, middle), extent(xs, middle, high)
    return min(a, c), max(b, d)""",
        "digits": "def digits(k):\n    return [k] if k < 3 else digits(k // 3) + [k % 3]",
        "ways": """
def ways(k, most):
    total = int(k == 0)
    for step in range(1, min(k, most) + 1):
        total += ways(k - step, step)
        if total > 2:
            break
    return total""",
        "find": """
def find(xs, at, wanted):
    if at >= 6:
        return None
    return at if xs[at] == wanted else find(xs, at + 1, wanted)""",
    },
    start="t, n, out = x, 0, []",
    result="(t, n, out)",
    holes={
        "K": ["int(ks[i % 12])", "int(ks[$N % 12])", "ks[i % 12]", "n % 5", "i % 4"],
        "J": ["int(ks[i % 12])", "int(ks[$N % 12])", "n % 5"],
        "M": ["t = (3 * t + $N) % 101", "out.append(x + $N)", "n += $N"],
    },
    simple=[
        *["$M"] * 3,
        *["n += gcd($J + $N, $J)", "n += fib($J % 4)", "t += is_even($K)", "t += power(x, $J)"],
        *["walk(out, $K, x)", "t += extent(xs, 0, $J + 1)[1]", "n += sum(digits($J + $N))"],
        *["n += ways($J, 2)", "at = find(xs, $J, x)\nif at is not None:\n    n += at"],
        "if is_even($J):\n    $M",
        "def down(k):\n    nonlocal t, n\n    if k <= 0 or $C:\n        return $N\n    $M\n"
        "    r = down(k - 1)\n    $M\n    return (2 * r + k) % 101\nn = down($J) + n",
        "def climb(k, v):\n    assert v < 24\n    return v if k > 4 else climb(k + 1, v + x)\n"
        "t += climb($J, x)",
    ],
    compound=[],
)

#: Generators that are fused with their reader, and others that are asked for each item.
GENERATORS = Topic(
    helpers={
        "itertools": "import itertools",
        "above": """
def above(items, least):
    for item in items:
        if item > least:
            yield item""",
        "doubled": """
def doubled(items):
    yield 1.0
    yield from above(items, 2)
    for item in items:
        yield item
        if item > 2:
            yield -item
        elif item < -2:
            return""",
        "orbit": "def orbit(v):\n    while True:\n        yield v\n        v = (3 * v + 1) % 7",
        "noting": """
def noting(out, items):
    for item in items:
        out.append(item)
        yield item + len(out)
    out.append(-9.0)""",
        "countdown": "def countdown(k):\n    while k > 0:\n        k -= 1\n        yield k * 1.0",
    },
    start="t, n, out, g = x, 0, [], orbit(x)",
    result="(t, n, out, next(g))",
    holes={
        "H": [
            *["above(xs[:10], x)", "above(xs[:10], $N % 3)", "doubled(xs[:9])"],
            *["noting(out, xs[:9])", "countdown(ks[i % 12])", "itertools.islice(orbit(x), 9)"],
        ],
        "G": [
            *["$H"] * 6,
            *["(v + $N for v in $H if v != x)", "above($G, 0)", "map(abs, $H)"],
            *["itertools.chain($H, xs[:2])", "itertools.takewhile(lambda v: v < 4, $H)"],
            *["itertools.accumulate($H)", "itertools.islice($H, 1, 7, 2)"],
        ],
        "M": ["t = (3 * t + $N) % 101", "out.append(x + $N)", "n += $N"],
    },
    simple=[
        *["$M"] * 4,
        *["t += sum($G)", "t += max($G, default=-5.0)", "n += any(v > 3 for v in $G)"],
        *["out.extend($G)", "n += len(list($G))", "t += next($G, 0.5)", "t += next(g)"],
        *["t += next(g)", "t += sum(a * b for a, b in zip($G, $G))", "g = orbit(x + $N)"],
        "h = $G\nt += next(h, 1.0)\nt += 2 * sum(h)",
        "for j, v in enumerate($G):\n    t = (2 * t + j * v) % 101",
        "for v in g:\n    n += 1\n    if v > 3 or n % 3 == 0:\n        break",
    ],
    compound=["for x in $G:\n    $LOOP", "for x in $G:\n    $LOOP\nelse:\n    $M"],
)

#: Dicts and sets whose keys the data decides, with heaps and bounded deques.
CONTAINERS = Topic(
    helpers={
        "heapq": "import heapq",
        "bisect": "import bisect",
        "collections": "import collections",
    },
    start="t, d, s, heap, ranked = 0, $DICT, $SET, [], []\n"
    "recent = collections.deque([1], maxlen=3)",
    result="(t, list(d.items()), len(s), 2 in s, len(heap), ranked, list(recent))",
    holes={
        "DICT": ["{}", "{2: 5}", "collections.defaultdict(int)", "collections.Counter()"],
        "SET": ["set()", "{1, 4}"],
        "K": ["int(ks[i % 12])", "int(ks[i % 12])", "int(x)", "int(x) * 64", "t % 5"],
        "V": ["$N", "i", "int(x) + $N"],
        "M": ["t = (3 * t + $V) % 101"],
    },
    simple=[
        *["$M", "$M", "d[$K] = $V", "d[$K] = $V", "k = $K\nd[k] = d.get(k, 0) + 1", "t += len(d)"],
        *["t += d.get($K, $N)", "t += d.pop($K, $N)", "t += d.setdefault($K, $V)", "t += $K in d"],
        *["if $K in d:\n    $M", "if d:\n    t += d.popitem()[0]", "t += sum(d.values())"],
        *[
            "t += max(d, default=7)",
            "if len(d) > 3:\n    d.clear()",
            "if x > 3:\n    t += d[int(x)]",
        ],
        "for k, v in d.items():\n    t = (2 * t + k * v) % 101",
        *["s.add($K)", "s.add($K)", "s.discard($K)", "t += $K in s", "t += sum(s)"],
        *["heapq.heappush(heap, ($K, $V))", "if heap:\n    t += heapq.heappop(heap)[1]"],
        *["bisect.insort(ranked, $K)", "t += bisect.bisect(ranked, $K)", "recent.append($K)"],
        *["recent.appendleft($V)", "t += recent[-1] - recent[0]"],
    ],
    compound=[],
)

#: Lists in a list or a dict, which grow at places that the data decides and may have aliases.
GROUPS = Topic(
    helpers={"collections": "import collections"},
    start="t, rows, d = 0, [[1]], collections.defaultdict(list)\nrow = $NEW",
    result="(t, sum(row), sum((k + 1) * sum(r) for k, r in enumerate(rows)), sum(d[2]), len(d))",
    holes={
        "NEW": ["[]", "[]", "[$N]", "rows[0]"],
        "K": ["int(ks[i % 12])", "int(x)", "2"],
        "R": ["rows[-1]", "rows[-1]", "rows[$K % len(rows)]", "d[$K]", "d[$K]", "row"],
    },
    simple=[
        *["$R.append(i + $N)"] * 6,
        *["rows.append([])", "rows.append([$N])", "rows.append([$N])", "t += len($R)"],
        *["t += sum($R)", "row = $R", "row = [$N]", "rows.append($R)", "d[$K] = $R"],
        *["d[$K] = [$N]", "rows.append(list($R))", "if len(rows) > 1:\n    row = rows.pop()"],
        "old = $R\n$R.append($N)\nt += len(old)",
        "old = $R\nold.append($N)\nif old[0] > 2:\n    old[0] += $N",
    ],
    compound=[],
)

TOPICS = {
    "groups": GROUPS,
    "recursion": RECURSION,
    "generators": GENERATORS,
    "containers": CONTAINERS,
    "gradients": GRADIENTS,
    "exits": EXITS,
    "objects": OBJECTS,
    "arrays": ARRAYS,
    "names": NAMES,
    "numbers": NUMBERS,
    "reads": READS,
    "scopes": SCOPES,
    "shapes": SHAPES,
}
