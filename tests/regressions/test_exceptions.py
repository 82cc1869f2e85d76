"""An exception is a way out of converted code like any other, and keeps its place in line."""

import contextlib
import traceback
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import autolist
from tests.converters.helpers import define
from tests.regressions.like_python import DATA, assert_like_python, cases, collector

XS = jnp.asarray(DATA["xs"])
MODES = pytest.mark.parametrize("wrap", [lambda fn: fn, jax.jit], ids=["direct", "jit"])


class Done(Exception):
    pass


def logs_then_raises(xs, box, error=Done):
    count = 0
    for x in xs:
        box.log.append(2 * x)
        count += 1
        if x > 0:
            box.positives += 1
    raise error(count, box.positives)


def new_box():
    return types.SimpleNamespace(log=[], positives=0)


@MODES
@pytest.mark.parametrize("error", [Done, SystemExit])
def test_unconverted_code_that_catches_sees_real_values(wrap, error):
    def catcher(xs):
        box = new_box()
        try:
            autolist.convert(logs_then_raises)(xs, box, error)
        except error as caught:
            return len(box.log), jnp.stack(box.log), box.positives, caught.args

    length, log, positives, args = wrap(catcher)(XS)
    assert (length, positives, args) == (12, 7, (12, 7))
    np.testing.assert_array_equal(log, 2 * XS)


@MODES
def test_an_exception_carries_a_list_out(wrap):
    @autolist.convert
    def search(xs):
        found = Done()
        found.kept = [x for x in xs if x > 0]
        raise found

    def catcher(xs):
        try:
            search(xs)
        except Done as done:
            return done.kept

    np.testing.assert_array_equal(list(wrap(catcher)(XS)), XS[XS > 0])


def test_a_local_list_of_traced_length_does_not_mask_an_exception():
    def helper(kept):
        try:
            return {}["missing"]
        except KeyError as error:
            raise Done from error

    @autolist.convert
    def f(xs):
        kept = [x for x in xs if x > 0]
        for _ in range(2):
            if len(xs):
                helper(kept)

    with pytest.raises(Done) as caught:
        jax.jit(f)(XS)
    assert "helper" in [frame.name for frame in traceback.extract_tb(caught.tb)]


def test_a_list_of_traced_length_that_outlives_an_exception_is_refused_and_restored():
    @autolist.convert
    def f(xs, log):
        log += [x for x in xs if x > 0]
        raise Done

    log = [1.0]
    with pytest.raises(autolist.ConversionError, match="outlives the call"):
        jax.jit(lambda xs: f(xs, log))(XS)
    assert log == [1.0]


def test_an_interrupt_after_a_staged_loop_undoes_the_trace():
    box = new_box()
    with pytest.raises(KeyboardInterrupt):
        jax.jit(lambda xs: autolist.convert(logs_then_raises)(xs, box, KeyboardInterrupt))(XS)
    assert box == new_box()


def checks_then_raises(x):
    if x > 0:
        raise ValueError("positive")
    raise KeyError("always")


def raises_on_both_sides(x):
    if x > 0:
        raise ValueError("positive")
    else:
        raise KeyError("always")


@pytest.mark.parametrize("fn", [checks_then_raises, raises_on_both_sides])
def test_an_exception_is_not_passed_off_as_certain_if_the_data_may_raise_another(fn):
    with pytest.raises(autolist.ConversionError) as caught:
        jax.jit(autolist.convert(fn))(1.0)
    assert "KeyError: 'always'" in str(caught.value)
    assert f"ValueError at {__file__}:{fn.__code__.co_firstlineno + 2}" in str(caught.value)
    assert isinstance(caught.value.__cause__, KeyError)


def test_an_exception_that_every_path_raises_keeps_its_type():
    @autolist.convert
    def f(x):
        if x > 0:
            raise ValueError("positive")
        raise ValueError("not positive")

    with pytest.raises(ValueError, match="not positive"):
        jax.jit(f)(-1.0)


def test_an_earlier_run_time_error_survives_a_later_exception_that_is_caught():
    @autolist.do_not_convert
    def catcher(x):
        try:
            autolist.convert(checks_then_raises)(x)
        except KeyError:
            return x

    compiled = jax.jit(autolist.convert(lambda x: catcher(x)))
    assert compiled(-1.0) == -1.0
    with pytest.raises(Exception, match="ValueError at .*positive"):
        jax.block_until_ready(compiled(1.0))


CAUGHT, caught_inside = collector()


class Found(Exception):
    def __init__(self, value):
        super().__init__("found", value)
        self.value = value


@caught_inside
def arguments_keep_their_values(xs):
    try:
        raise ValueError(xs[0], {"second": xs[1]})
    except ValueError as error:
        return error.args


@caught_inside
def attributes_keep_their_values(xs):
    total = 0.0
    for i, x in enumerate(xs):
        try:
            raise Found(x * i)
        except Found as found:
            total += found.value + found.args[1]
    return total


@pytest.mark.parametrize("jit", [False, True])
def test_a_caught_assertion_holds_its_traced_message(jit):
    # As text, because pytest rewrites the assertions of this file.
    fn = define("""
    def f(xs):
        try:
            assert len(xs) < 3, xs.sum()
        except AssertionError as error:
            return error.args[0]
    """)
    assert_like_python(fn, jit, strict=True)


@caught_inside
def a_caught_exception_prints_its_values(xs):
    for i, x in enumerate(xs):
        try:
            raise Done(f"step {i} at {x:.1f}")
        except Done as error:
            print(error, repr(error), f"[{error}]")


@caught_inside
def an_exception_is_chosen_by_the_data(xs):
    worst = Done(0.0)
    for x in xs:
        if x > worst.args[0]:
            worst = Done(x)
    return worst.args[0]


@cases(CAUGHT)
def test_an_exception_holds_traced_values(fn, jit):
    assert_like_python(fn, jit, strict=True)


class Formats(Exception):
    def __init__(self, value):
        self.value = value

    def __str__(self):
        return f"{self.value:.2f}"


@pytest.mark.parametrize(
    ("make", "text"),
    [
        (lambda i, x: ValueError(f"step {i} gave {x:.1f}"), "ValueError at .*: step <traced> gave"),
        (lambda i, x: KeyError([i, x]), r"KeyError at .*: \['<traced>', '<traced>'\]"),
        (lambda i, x: Found(x), "Found at .*found"),
        (lambda i, x: Formats(x), "Formats at .*<traced>"),
    ],
)
def test_a_run_time_error_marks_the_traced_parts_of_its_message(make, text):
    @autolist.convert(strict=True)
    def f(xs):
        for i, x in enumerate(xs):
            if x > 3:
                raise make(i, x)

    jax.jit(f)(XS / 2)
    with pytest.raises(Exception, match=text):
        jax.jit(f)(XS)
        jax.effects_barrier()


class Swallowing:
    def __init__(self, kind):
        self.kind, self.exits = kind, 0

    def __enter__(self):
        return self

    def __exit__(self, kind, error, traceback):
        self.exits += 1
        return kind is self.kind


def raises_under(manager, x):
    with manager:
        if x > 0:
            raise ValueError("positive")
    return x


@pytest.mark.parametrize("make", [Swallowing, contextlib.suppress])
def test_a_with_that_would_swallow_a_run_time_error_is_refused(make):
    with pytest.raises(autolist.ConversionError, match=r"exceptions.py:\d+: .*a `with` around"):
        jax.jit(lambda x: autolist.convert(raises_under)(make(ValueError), x))(1.0)


@pytest.mark.parametrize("make", [Swallowing, contextlib.suppress])
def test_a_with_that_swallows_other_errors_is_staged(make):
    manager = make(KeyError)
    compiled = jax.jit(lambda x: autolist.convert(raises_under)(manager, x))
    assert compiled(-1.0) == -1.0 and getattr(manager, "exits", 1) == 1
    with pytest.raises(Exception, match="ValueError at .*positive"):
        compiled(1.0)
        jax.effects_barrier()


def test_a_late_fault_is_raised_in_a_loop_whose_break_the_host_counts():
    def fn(xs):
        total, t = 0.0, 0.0
        for x in xs:
            if t > 2.0:
                break
            t += 0.1
            total += x
            if total > 70:
                raise Done
        return total

    with pytest.raises(Done):
        autolist.convert(fn)(jnp.arange(30.0))
