"""What Python 3.14 added to the language, or compiles differently."""

import pickle
import sys

import jax
import jax.numpy as jnp
import pytest

import autolist
from autolist.runtime.core import reach
from tests.converters.helpers import assert_same, body, define

new_syntax = pytest.mark.skipif(sys.version_info < (3, 14), reason="needs Python 3.14")
XS = jnp.arange(20.0)


@new_syntax
@pytest.mark.parametrize(
    "template",
    [
        't""',
        't"a{x}b"',
        't"{xs[0]!r:>{n + 1}.{n:d}} {x = }"',
        """t"{f'{x}' if n else (y := 1)}" """,
    ],
)
def test_template_strings(template):
    text = f"""
        for x in xs:
            if x:
                made = {template}
        return repr(made)
        """
    assert assert_same(body(text), [1, 2], 3).startswith("Template(")


@new_syntax
def test_a_template_string_in_a_staged_loop():
    text = """
        total = 0.0
        for i, x in enumerate(xs):
            for value in t"{x} at {i}".values:
                total += value
        return total
        """
    f = define(body(text, "xs"))
    assert jax.jit(autolist.convert(f))(XS) == autolist.convert(f)(XS) == f(XS)


@new_syntax
def test_except_without_parentheses():
    text = """
        for x in xs:
            try:
                n += xs[x] // x
            except IndexError, ZeroDivisionError:
                n += 100
        return n
        """
    assert assert_same(body(text), [0, 1, 7], 0) == 201


def test_annotations_see_the_variables_that_python_shows_them():
    text = """
        for x in xs:
            kind, other = x, -x
            if x == 1:
                def g(y: kind) -> n: pass
                class C:
                    field: other
        return g.__annotations__, C.__annotations__
        """
    last = 2 if sys.version_info >= (3, 14) else 1
    assert assert_same(body(text), [1, 2], 5) == ({"y": last, "return": 5}, {"field": -last})


@new_syntax
def test_annotations_that_cannot_be_evaluated(monkeypatch):
    text = """
        def f(xs: Unimported) -> Unimported:
            def step(x: Unimported): return x if x > 3 else 0.0
            total: Unimported = 0.0
            for x in xs:
                total += step(x)
            return total
        """
    f = autolist.convert(define(text, __name__="__main__"))
    assert jax.jit(lambda xs: f(xs))(XS) == f(XS) == 184
    assert "scan" in str(autolist.explain(f, XS))
    monkeypatch.setattr(sys.modules["__main__"], "f", f, raising=False)
    assert pickle.loads(pickle.dumps(f)) is f


@pytest.mark.parametrize(
    ("result", "asks"),
    [
        ("any(x > n for x in xs), all(x for x in xs), tuple(x for x in xs)", False),
        ("any(x is n for x in xs)", True),
        ("1 if n is None else 2", True),
    ],
)
def test_only_the_users_own_tests_of_identity_count(result, asks):
    assert reach.inspects(define(body(f"return {result}")).__code__) is asks


def test_an_attribute_is_seen_however_many_names_come_before_it():
    names = ", ".join(f"n.a{i}" for i in range(300))
    code = define(body(f"return {names}, np.random")).__code__
    assert ("np", "random") in reach.attributes_read(code)
