"""Corners of Python, each compared between the original and the converted function."""

import contextlib
import math
import sys
import types

import pytest

from tests.converters import plain_operators
from tests.converters.helpers import assert_same, body, define, generated

NAMES = {"contextlib": contextlib, "math": math, "sys": sys, "Box": types.SimpleNamespace}

BODIES = {
    "loop else": """
        for x in xs:
            for y in xs:
                if y > n: break
            else:
                continue
            return x, y
        """,
    "try else after a jump": """
        out = []
        for x in xs:
            try:
                if x == 1: continue
                1 / (x - 2)
            except ZeroDivisionError: out.append('caught')
            else: out.append(x)
            finally: out.append('final')
        return out
        """,
    "swallowed error cancels a return": """
        if n:
            with contextlib.suppress(KeyError):
                try: return 1
                finally: raise KeyError
        return 2
        """,
    "bare raise and exc_info in a block": """
        try:
            try: xs[9]
            except IndexError as error:
                if n:
                    xs.append(sys.exc_info()[1] is error)
                    raise
        except LookupError: return xs
        """,
    "handler's name is unbound afterwards": """
        error = 1
        if n:
            try: xs[9]
            except IndexError as error: pass
        return error
        """,
    "except star": """
        try:
            if n: raise ExceptionGroup('', [KeyError()])
        except* KeyError:
            if n: xs.append(0)
        return xs
        """,
    "targets everywhere": """
        box = Box(d={}, t=[0, 0])
        for box.i, (box.d['k'], *rest) in [(1, xs)]: box.t[1] += box.i
        with contextlib.nullcontext((4, 5)) as (xs[0], box.j): del box.t[0], box.i
        (a, b), c = whole = [(1, 2), 3]
        xs[1:] = [a, b, c]
        return box, rest, whole
        """,
    "append to a name that the argument rebinds": "xs.append(xs := [n])\nreturn xs",
    "walrus in lazy operands": """
        while (n := n - 1) and (last := xs[n]): xs.append(last)
        assert n == 0, (message := 'never')
        return n or (other := 0 < (a := 1) < (b := 2)), other, a, b, [x and (c := x) for x in xs], c
        """,
    "match": """
        out = []
        for x in [*xs, None, 'a', (1, 2), {'k': 3}]:
            match x, n:
                case (1 | None, m) if m > 5: out.append('big')
                case (2, _) as pair: out.append(pair)
                case (1, 2, 3): out.append('long')
            match x:
                case (a, *b) if a: out.append(b)
                case {'k': v}: break
                case str(): continue
            out.append(m)
        return out, v
        """,
    "comprehensions": """
        x = 'outer'
        late = [lambda: x for x in xs]
        return (
            [(x, y) for x in xs if x if x != 2 for y in range(x)], [f() for f in late], x,
            [z for _, (_, *z) in [(1, (2, 3))]], {x: x or n for x in xs}, {x for x in xs},
            sum(a * b for a, b in zip(*[xs, xs])), [x for x in [xs] for x in x],
        )
        """,
    "comprehension variable named like a block's": """
        a = 5
        if n:
            if n: b = {a: 0 or a for a in xs}
            return a, b
        """,
    "stored generator reads later values": """
        scaled = iter(x * n for x in xs)
        if xs: n = 10
        return list(scaled)
        """,
    "strings": """return f'{n!r:>{n}} {xs=} {{}}{n:03d}' f"{'é'!a}", '%s-%d' % (xs, n), f''""",
    "indices": "return xs[::-1], {(1, 2, 3): 4}[*xs], [xs][0][1:][-1], [xs][0][xs.pop() - 3]",
    "annotations": "if n:\n    x: missing = 1\n    y: missing\n    xs[0]: missing = 2\nreturn x",
    "imports, classes and defs in a block": """
        if n:
            import os.path
            from math import pi as half
            class Point:
                scale = n
                def norm(self): return lambda: 0
            def helper(k=n or 1): return k
        return os.sep, half, Point.__qualname__, Point().norm().__qualname__, helper.__qualname__
        """,
    "global": "global g\nfor g in xs:\n    g += 1\nreturn g, globals()['g']",
    "nonlocal": """
        def bump():
            nonlocal n
            if n: n += 1
        for _ in xs: bump()
        return n
        """,
    "generated names are taken": """
        al = body = item = jump = rest = then = n
        for x in xs:
            if x == 2: continue
            al += body + item + jump + rest + (lambda: then)()
        return al
        """,
    "BaseException is shadowed": """
        BaseException = None
        try: xs[9]
        except: return 1
        """,
    "recursion": "return n if n < 1 else f(xs, n - 1) + 1",
}


@pytest.mark.parametrize("name", BODIES)
def test_same_as_python(name):
    result = assert_same(body(BODIES[name]), [1, 2, 3], 2, **NAMES)
    assert (result is NameError) if "unbound" in name else not isinstance(result, type)


@pytest.mark.parametrize("use", ["return x", "del x", "x += 1", "x.append(1)", "x[0] = 1"])
def test_unbound_variable_in_a_block(use):
    f = define(body(f"if not n: x = []\nif n: {use}"))
    with pytest.raises(UnboundLocalError):
        plain_operators.convert(f)([], 1)


def test_methods_keep_super_and_private_names():
    text = """
        class Base:
            def step(self, x): return x + 1
        class Cell(Base):
            __gain = 2
            def step(self, __x, *, __y=1):
                def __inner(): return self.__gain * __x
                for __i in range(2):
                    self.__last = __x = super().step(__inner()) + __y
                return __x, vars(self), [super(Cell, self).step(__i) for __i in (1, 2)]
        def f(): return Cell().step(1)
        """
    assert assert_same(text) == (10, {"_Cell__last": 10}, [2, 3])


def test_future_annotations_of_nested_functions_stay_text():
    text = """
        from __future__ import annotations
        def f(x: missing) -> missing:
            def g(y: absent): return y or x
            return g(0), g.__annotations__
        """
    assert assert_same(text, 1) == (1, {"y": "absent"})


@pytest.mark.skipif(sys.version_info < (3, 12), reason="type parameters")
def test_type_parameters():
    text = """
        def f[T](x: T):
            if x:
                type Pair = tuple[T, x]
                def g[U](y: U): return y or U.__name__
            return T.__name__, g(0), g.__qualname__, Pair.__value__.__args__[1]
        """
    assert assert_same(text, 1) == ("T", "U", "f.<locals>.g", 1)


@pytest.mark.parametrize(
    "text",
    [
        "yield n",
        "return locals()",
        "return vars()",
        "return dir()",
        "return eval('n')",
        "exec('n', None)",
        "return sys._getframe()",
        "try: pass\nfinally: return 1",
        "try: pass\nexcept* BaseException: pass",
        "return (x async for x in xs)",
    ],
)
def test_runs_as_written(text):
    f = define(body(text))
    assert plain_operators.convert(f) is f
    assert generated(text).startswith("# Runs as written: ")


def test_the_users_own_eval_is_an_ordinary_call():
    assert assert_same(body("return eval(n)"), [], 2, eval=abs) == 2
