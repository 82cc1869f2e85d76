"""The facts recorded beside generated code."""

import pytest

from autolist import facts, source
from autolist.facts import Exit
from tests.converters import plain_operators
from tests.converters.helpers import body, define


def facts_of(text):
    """The facts of the function, then of its blocks and lambdas in order."""
    twin = plain_operators.convert(define(body(text)))
    function, _cells, *others = source.nested_code(twin.__code__)
    return [facts.lookup(code) for code in (function, *others)]


def test_loop_body():
    function, loop = facts_of("""
        total = last = 0
        for x in xs:
            scratch = x * n
            total += scratch
            last = x
        else:
            last = 0
        """)[:2]
    assert (function.is_function, loop.is_function, loop.line) == (True, False, 3)
    assert loop.variables == {"xs", "n", "x", "total", "last", "scratch"}
    assert loop.read_on_entry == loop.live_after[Exit.NEXT] == {"n", "total"}
    assert loop.live_after[Exit.CONTINUE] == {"n", "total"}
    assert loop.live_after[Exit.BREAK] == loop.live_after[Exit.RETURN] == set()


def test_each_exit_of_a_branch_leads_to_its_own_target():
    _, loop, then, _ = facts_of("""
        a = b = c = 0
        while a:
            if n: a = b = c = 1
            a = b
        return c
        """)
    assert loop.read_on_entry == {"a", "b", "n"}
    assert dict(then.live_after) == {
        Exit.NEXT: {"b", "c", "n"},
        Exit.CONTINUE: {"a", "b", "c", "n"},
        Exit.BREAK: {"c"},
        Exit.RETURN: set(),
    }


@pytest.mark.parametrize(
    ("text", "live"),
    [
        ("if n: a = 1\nreturn [x * n for x in xs if n and xs]", False),
        ("if n: a = 1\nreturn lambda a: a", False),
        ("if n: a = 1\na = 2\nreturn sum(a for _ in xs)", False),
        ("if n: a = 1\na = 2\nreturn lambda: a", True),
        ("if n: a = 1\na = 2\nreturn (a for _ in xs)", True),
        ("try:\n    if n: a = 1\n    a = g()\nexcept KeyError: return a", True),
        ("try:\n    if n: a = 1\n    a = g()\nfinally: g(a)", True),
        ("with xs:\n    if n: a = 1\n    a = g()\nreturn a", True),
    ],
)
def test_closures_and_handlers_keep_a_variable_live(text, live):
    line = 2 + text[: text.index("if n")].count("\n")
    then = next(known for known in facts_of(text)[1:] if known.line == line)
    assert ("a" in then.live_after[Exit.NEXT]) == live


@pytest.mark.parametrize(
    ("inner", "use", "live"),
    [
        ("return k and g(k - 1)", "g(n)", False),
        ("return sum(g(j) for j in range(k))", "g(n)", False),
        ("return k and g(k - 1)", "xs.append(g)", True),
        ("return lambda: g(k)", "xs.append(g(n))", True),
        ("yield from g(k)", "xs.append(g(n))", True),
        ("return g(k)", "xs.append(lambda: g(n))", True),
    ],
)
def test_a_function_keeps_its_own_name_live_only_if_it_may_run_later(inner, use, live):
    known = facts_of(f"if n:\n    def g(k):\n        {inner}\n    {use}\nreturn xs")
    assert ("g" in known[1].live_after[Exit.NEXT]) == live


@pytest.mark.parametrize(
    ("text", "live"),
    [
        ("xs = pin(xs)\nreturn xs", set()),
        ("pin(xs)\nreturn xs", {"xs"}),
        ("return pin(xs, k=n)", set()),
        ("return pin(xs) + n", {"n"}),
        ("return n + pin(xs)", {"xs", "n"}),
        ("xs = xs.pin(n[0])", {"n"}),
        ("xs[n] = xs[0]", set()),
        ("xs[0] = 1\nreturn n", {"n"}),
        ("pin(\n    xs)\nreturn n", {"n"}),
    ],
)
def test_live_across_a_line(text, live):
    assert facts_of(text)[0].live_across[2] == live


def test_every_line_is_covered_by_one_shared_mapping():
    known = facts_of("for x in (\n    xs\n):\n    if x or n:\n        g(x,\n          n)")
    assert {2, 3, 4, 5, 6, 7} <= set(known[0].live_across)
    assert all(block.live_across is known[0].live_across for block in known)


def test_the_users_own_functions_have_no_facts():
    _, generated, own = facts_of("return n or (lambda: xs)")
    assert generated.read_on_entry == {"xs"}
    assert own is None
