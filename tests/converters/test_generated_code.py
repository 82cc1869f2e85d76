"""The forms that the runtime relies on."""

import math
import subprocess
import sys

import pytest

from autolist.conversion import generated_source
from tests.converters.helpers import define, generated

FORMS = {
    "xs[n][0] = 1": "al.at(lambda: xs)[n][0] = 1",
    "xs.t[n.i] += 1": "al.at(lambda: xs).t[al.attr(n, 'i')] += 1",
    "del g().a": "del al.on(al.call(g)()).a",
    "n **= 2": "n = al.inplace(n, '**', 2)",
    "xs.append(n)": "xs = al.dynamic_list_append(xs, n)",
    "xs.append(lambda: xs)": "al.dynamic_list_append(al.at(lambda: xs), lambda: xs)",
    "xs['k'].append(n)": "al.dynamic_list_append(al.at(lambda: xs)['k'], n)",
    "g().append(n)": "al.method(al.call(g)(), 'append')(n)",
    "a, (b, *c) = xs": "a, (b, *c) = al.unpack(xs, (None, (None, ...)))\n    al.new(c)",
    "xs, n = n, xs": "xs, n = (n, xs)",
    "g(*xs, k=[*n])": "al.call(g)(*al.star(xs), k=al.new([*al.splice(n)]))",
    "{1: [n]}, math.prod([[n]])": "(al.new({1: al.new([n])}), al.call(math.prod)([[n]]))",
    "zip(*xs)": "al.unzip(zip, xs)",
    "xs[1:, ::2]": "al.item(xs, al.index[1:, ::2])",
    "xs[n][0]": "al.item(xs, n, 0)",
    "xs[n][g()]": "al.item(al.item(xs, n), al.call(g)())",
    "xs.a.shape, math.pi.real": "(al.attr(al.attr(xs, 'a'), 'shape'), math.pi.real)",
    "xs and n or 1": "al.or_(al.and_(xs, lambda: n), lambda: 1)",
    "not (xs or n)": "al.not_(al.either(xs, lambda: n))",
    "1 if xs and n else 2": "al.if_exp(al.both(xs, lambda: n), lambda: 1, lambda: 2)",
    "n == -1": "al.compare(n, '==', -1)",
    "-n + 2 ** 3 * xs": "al.add(al.neg(n), al.mul(2 ** 3, xs))",
    "n != xs": "al.compare(n, '!=', xs)",
    "0 < n < 2": "al.compare(0, '<', n, '<', lambda: 2)",
    "f'a{n}{n!r}{n:.2f}'": "al.join('a', al.field(n), al.field(n, 'r'), al.field(n, '', '.2f'))",
    "'%d' % n": "al.percent('%d', n)",
    "assert n, xs": "al.assert_(n, lambda: xs)",
    "[x for x in xs if x]": "al.list_(al.each(xs, lambda x: x, when=lambda x: x))",
    "g(a for a, b in xs)": "al.call(g)(al.each(xs, lambda a, b: a, unpack=(None, None)))",
    "g(y for x in xs for y in x)": (
        "al.call(g)(al.each(xs, lambda x: al.each(x, lambda y: y), nested=True))"
    ),
    "{x for x in xs if x}": "al.set_(al.each(xs, lambda x: x, when=lambda x: x))",
}


@pytest.mark.parametrize("text", FORMS)
def test_form(text):
    assert generated(text, math=math) == f"def f(xs, n):\n    {FORMS[text]}"


def test_the_contracts_example_is_short():
    text = """
        def f(y0, steps, dt):
            ys = [y0]
            for _ in range(steps):
                ys.append(ys[-1] + dt * g(ys[-1]))
                if jnp.abs(ys[-1]).max() > 1e3:
                    break
            return jnp.stack(ys)
        """
    lines = generated_source(define(text, jnp=math)).splitlines()
    assert len(lines) <= 15
    assert max(map(len, lines)) <= 100


def test_a_long_sum_is_not_nested():
    assert "(al.Chain(n) + n + n + n" in generated(" + ".join(["n"] * 300))


def test_a_long_line_is_broken_between_arguments_only():
    text = generated(f"g({', '.join(['n', repr('a, b')] * 30)})")
    assert max(map(len, text.splitlines())) <= 100
    assert text.count("'a, b'") == 30


def test_a_series_of_jumps_stays_flat():
    lines = generated("if n: return 1\n" * 30).splitlines()
    assert max(len(line) - len(line.lstrip()) for line in lines) == 12
    assert lines[-1].startswith("    return al.result(")


def test_none_is_returned_only_where_the_end_can_be_reached():
    assert "return_(None)" in generated("if n: return 1")
    assert "return_(None)" not in generated("if n: return 1\nelse: raise KeyError")
    assert "return_(None)" not in generated("while True:\n    if n: return 1")


@pytest.mark.parametrize(
    ("handler", "types", "guarded"),
    [
        ("(KeyError, OSError)", "(KeyError, OSError)", False),
        ("Mine", "Mine", True),
        ("", "BaseException", True),
        ("g()", "BaseException", True),
    ],
)
def test_handlers(handler, types, guarded):
    text = generated(f"try: pass\nexcept {handler}: pass")
    assert f"with al.catching(lambda: {types}):" in text
    assert ("except al.Abandon:\n        raise" in text) == guarded


@pytest.mark.parametrize(
    ("text", "checked"),
    [
        ("if n: x = 1\nelse: x = 2\nx", False),
        ("if n: x = 1\nelse: return\nx", False),
        ("while True:\n    x = 1\n    if n: break\nx", False),
        ("if (x := n) and x: x", False),
        ("try: pass\nexcept KeyError as x: x", False),
        ("if n: x = 1\nx", True),
        ("for x in xs: pass\nx", True),
        ("x = 1\nfor _ in xs:\n    x\n    del x", True),
        ("with n: x = 1\nx", True),
        ("n and (x := 1)\nx", True),
    ],
)
def test_only_doubtful_reads_are_checked(text, checked):
    assert ("al.bound(lambda: x)" in generated(text)) == checked


def test_asserts_are_dropped_when_optimising(tmp_path):
    path = tmp_path / "module.py"
    path.write_text("def f(x):\n    assert x\n")
    command = [sys.executable, "-O", "-m", "autolist", "show", f"{path}:f"]
    assert subprocess.check_output(command, text=True) == "def f(x):\n    pass\n"
