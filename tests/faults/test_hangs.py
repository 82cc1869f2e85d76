"""Endless work can be stopped, and long work still gives Python's answer."""

import inspect
import itertools
import textwrap

import jax.numpy as jnp
import pytest

from autolist import ConversionError
from tests.corpus.harness import compare, outcome
from tests.faults.support import both_ways, cases, jitted, posix_only, run_script, staged

INTERRUPTED = """
    {function}

    signal.signal(signal.SIGINT, signal.default_int_handler)
    shrink = autolist.convert(shrink, strict=True)
    one, half = jax.numpy.float32(1), jax.numpy.float32(0.5)
    with contextlib.redirect_stdout(None):
        shrink(one, half)
    print("ready")
    threading.Timer(2, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        with contextlib.redirect_stdout(None):
            shrink(one, one)
    except KeyboardInterrupt:
        print("interrupted")
    os._exit(0)
"""


def plain(x, rate):
    while x > 1e-3:
        x = x * rate
    return x


def nested(x, rate):
    for _ in range(20):
        x = x + 1
        while x > 1e-3:
            x = x * rate
    return x


def printing(x, rate):
    while x > 1e-3:
        x = x * rate
        print(x)
    return x


@posix_only
@cases("fn", plain, nested, printing)
def test_ctrl_c_stops_an_endless_loop(fn, tmp_path):
    source = inspect.getsource(fn).replace(f"def {fn.__name__}", "def shrink")
    script = "import contextlib" + textwrap.dedent(INTERRUPTED).format(function=source)
    assert run_script(tmp_path, script) == ["interrupted"]


def halvings(x):
    path, steps = [x], 0
    while path[-1] > 1:
        path.append(path[-1] * 0.9)
        steps += 1
    return path, steps


def with_a_stack(x):
    stack = []
    for i in range(100):
        if i % 3 == 2:
            x += stack.pop()
        else:
            stack.append(x % 7)
        if x < 0:
            break
    return stack, x, i


def with_an_inner_loop(x):
    total = 0
    for i in range(12):
        y = x * i
        while y > 1:
            y, total = y * 0.8, total + 1
    return total


def failing_late(x):
    while x > 0:
        x -= 9
        assert x > 500
    return x


@cases("fn", halvings, with_a_stack, with_an_inner_loop, failing_late)
def test_a_loop_that_pauses_goes_on_where_it_was(fn, monkeypatch):
    monkeypatch.setattr("autolist.runtime.looping.pausing.first_part", lambda loop: 7)
    x = jnp.float32(1000)
    (want, want_error, _), (got, error, _) = outcome(fn, [x]), outcome(staged(fn), [x])
    assert type(error) is type(want_error)
    compare(want, got, 1e-4)


def grow(x, factors):
    for factor in factors:
        x = x * factor
        if x > 1000:
            break
    return x


@both_ways
def test_a_traced_break_from_an_endless_repeat_is_staged(way):
    assert way(lambda x: staged(grow)(x, itertools.repeat(2.0)))(jnp.float32(1)) == 1024


@pytest.mark.parametrize(
    "factors",
    [
        lambda: itertools.repeat(2.0, 10**12),
        lambda: itertools.chain([3.0], itertools.repeat(2.0)),
    ],
    ids=["long repeat", "chain"],
)
def test_a_traced_break_from_an_endless_polyfill_is_staged(factors):
    assert jitted(lambda x: grow(x, factors()))(1.0) == grow(1.0, factors())


@pytest.mark.parametrize(
    "factors",
    [lambda: itertools.cycle([2.0, 3.0]), lambda: iter(range(2, 10**12))],
    ids=["cycle", "long range"],
)
def test_a_traced_break_from_another_endless_iterator_is_refused(factors):
    with pytest.raises(ConversionError, match=r"test_hangs.py:\d+: a loop over an iterator"):
        jitted(lambda x: grow(x, factors()))(1.0)


def test_a_traced_break_from_an_iterator_that_ends_is_unrolled():
    def first(x):
        for name, factor in zip({"a": 1, "bb": 2}, itertools.repeat(40.0)):
            x = x * factor * len(name)
            if x > 30:
                break
        return x

    assert jitted(first)(1.0) == first(1.0)
