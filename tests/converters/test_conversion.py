"""The converted function as an object: its cells, its cache, its lines and its limits."""

import gc
import sys
import traceback
import types
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

from autolist import conversion
from autolist.converters.pipeline import MAX_NESTING
from autolist.errors import ConversionError
from tests.converters.helpers import body, define
from tests.converters.plain_operators import convert


def counter(count):
    def bump(step=1, *, times=1):
        nonlocal count
        for _ in range(times):
            count += step
        return count

    return bump


def test_twin_shares_cells_globals_and_current_defaults():
    first, second = counter(0), counter(100)
    assert (convert(first)(), first(), convert(second)()) == (1, 2, 101)
    first.__defaults__, first.__kwdefaults__ = (5,), {"times": 2}
    twin = convert(first)
    assert twin() == 12
    assert twin.__code__ is convert(second).__code__
    assert twin.__qualname__ == first.__qualname__
    assert twin.__globals__ is globals()
    assert "al" not in globals()
    assert convert(twin) is twin


def test_operators_are_per_twin():
    f = define(body("return not n"))
    twins = [
        conversion.convert_function(f, types.SimpleNamespace(not_=operator, variables=id))
        for operator in (str, float)
    ]
    assert [twin([], 1) for twin in twins] == ["1", 1.0]


def test_a_cell_that_stops_holding_a_module_is_read_through_the_operators():
    make = define("def f(owner): return lambda: owner.maxsize")
    operators = types.SimpleNamespace(attr=lambda *_: "seen", variables=id)
    assert conversion.convert_function(make(sys), operators)() == sys.maxsize
    assert conversion.convert_function(make(object()), operators)() == "seen"


def test_the_cache_keeps_nothing_alive():
    f = define(body("return (lambda: n or 1)()"))
    assert convert(f)([], 0) == 1
    references = [weakref.ref(f), weakref.ref(f.__code__), weakref.ref(convert(f).__code__)]
    del f
    gc.collect()
    assert [reference() for reference in references] == [None] * 3


def test_a_call_leaves_no_cycles():
    text = "for x in xs:\n    if x and n: continue\n    if x: return [y for y in xs]\n    n = x"
    f = define(body(text))
    convert(f)
    gc.collect()
    gc.disable()
    try:
        convert(f)([0, 1], 0)
        assert gc.collect() == 0
    finally:
        gc.enable()


def test_threads_get_the_same_code():
    f = define(body("if n: xs.append(n)\n" * 20))
    with ThreadPoolExecutor(8) as pool:
        codes = list(pool.map(lambda _: convert(f).__code__, range(16)))
    assert all(code is codes[0] for code in codes)


def test_traceback_has_the_users_name_and_lines():
    f = define(body("for x in xs:\n    if x:\n        (xs\n         .copy()\n         .pop(9))"))
    with pytest.raises(IndexError) as caught:
        convert(f)([1], 0)
    frames = traceback.extract_tb(caught.tb)
    own = [(frame.name, frame.lineno) for frame in frames if frame.filename.startswith("<cell")]
    assert own == [("f", 2), ("f", 3), ("f", 6)]


@pytest.mark.parametrize("xs", [[], [0], [1], [2], [3]])
def test_a_tracer_sees_exactly_the_lines_that_run(xs):
    text = """
        for x in xs:
            if x == 1:
                break
            elif x == 2:
                return 5
            if x:
                continue
            n += 1
        else:
            n = 0
        match n:
            case 1:
                n = 2
            case _:
                n = 3
        """

    def lines(prepare):
        f, seen = define(body(text)), set()

        def trace(frame, event, _):
            if frame.f_code.co_filename == f.__code__.co_filename:
                seen.update([frame.f_lineno] if event == "line" else [])
                return trace

        previous = sys.gettrace()
        sys.settrace(trace)
        try:
            prepare(f)(xs, 0)
        finally:
            sys.settrace(previous)
        return seen - {1}

    assert lines(convert) == lines(lambda f: f)


def test_a_breakpoint_sees_every_variable(monkeypatch):
    seen = []
    monkeypatch.setattr(sys, "breakpointhook", lambda: seen.extend(sys._getframe(1).f_locals))
    convert(define(body("if n: breakpoint()")))([], 1)
    assert {"xs", "n"} <= set(seen)


def chain(length):
    return body(
        "if n == 0: return 0\n" + "".join(f"elif n == {i}: return {i}\n" for i in range(1, length))
    )


def nest(depth):
    return body("".join(f"{' ' * i}if n > {i}:\n" for i in range(depth)) + " " * depth + "return n")


def test_nesting_up_to_the_limit():
    f = define(nest(MAX_NESTING - 2))
    assert convert(f)([], MAX_NESTING) == MAX_NESTING
    assert compile(conversion.generated_source(f), "generated", "exec")


def test_a_chain_of_elifs_does_not_count_as_nesting():
    f = define(chain(400))
    assert [convert(f)([], n) for n in range(-1, 401)] == [None, *range(400), None]
    assert compile(conversion.generated_source(f), "generated", "exec")


def test_a_long_formula():
    limit = sys.getrecursionlimit()
    assert convert(define(body("return " + " + ".join(["xs[0]"] * 1000))))([2], 0) == 2000
    assert sys.getrecursionlimit() == limit


@pytest.mark.parametrize(
    "text",
    [nest(MAX_NESTING + 1), body("return n" + ".a" * 2800)],
    ids=["if", "expression"],
)
def test_nesting_past_the_limit(text):
    with pytest.raises(ConversionError, match=r"<cell \d+>:\d+: .* nested too deeply"):
        convert(define(text))
