"""Repeated direct calls skip tracing, and still see everything that changes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import autolist
from autolist.runtime.looping.planning import Planner

XS = jnp.asarray([1, -2, 3, 0.5, 4, -1, 2, -3, 0, 2.5, -0.5, 1.5], jnp.float32)
SCALE = 2.0
WEIGHTS = jnp.ones(3)


def scaled(x):
    return SCALE * x * WEIGHTS.sum()


def totals(xs, gain=0.5, offsets=(1.0,)):
    total, out = 0.0, []
    for x in xs:
        total = gain * total + scaled(x) + offsets[0]
        if total > 0:
            out.append(total)
    return [total, len(out), *out]


def warmed(fn, *args):
    converted = autolist.convert(fn, strict=True)
    for _ in range(4):
        converted(*args)
    return converted


def assert_same(converted, fn, *args):
    np.testing.assert_allclose(np.asarray(converted(*args)), np.asarray(fn(*args)), rtol=1e-5)


def test_new_array_values_are_not_traced_again(monkeypatch):
    converted = warmed(totals, XS)
    monkeypatch.setattr(Planner, "settle", lambda self: pytest.fail("traced again"))
    for factor in (-1, 0.25, 3):
        assert_same(converted, totals, XS * factor)


@pytest.mark.parametrize(
    ("name", "value"), [("SCALE", -3.0), ("WEIGHTS", jnp.arange(3.0) * 5), ("scaled", jnp.sin)]
)
def test_a_changed_global_is_seen(name, value, monkeypatch):
    converted = warmed(totals, XS)
    monkeypatch.setitem(globals(), name, value)
    assert_same(converted, totals, XS)


def test_a_list_changed_in_place_is_seen():
    offsets = [1.0]
    converted = warmed(totals, XS, 0.5, offsets)
    offsets[0] = -4.0
    assert_same(converted, totals, XS, 0.5, offsets)
    assert_same(converted, totals, XS, 0.25, offsets)


def test_a_changed_setting_of_jax_is_seen():
    def last(xs):
        for x in xs:
            y = x * jnp.ones(())
        return y

    converted = warmed(last, XS)
    with jax.enable_x64(True):
        assert converted(XS).dtype == last(XS).dtype == np.float64


@pytest.mark.parametrize(
    "use",
    [lambda x, k: x + jnp.ones(k).sum(), lambda x, k: x if k else -x, lambda x, k: x * int(k)],
)
def test_an_array_whose_value_python_used_is_not_taken_for_an_operand(use):
    def run(xs, k):
        total = 0.0
        for x in xs:
            total += use(x, k)
        return total

    converted = warmed(run, XS, jnp.int32(2))
    assert_same(converted, run, XS, jnp.int32(0))


def test_an_error_in_a_later_call_is_the_real_one():
    def checked(xs):
        total = 0.0
        for x in xs:
            assert x < 5, "too large"
            total += x
        return total

    with pytest.raises(AssertionError, match="too large"):
        warmed(checked, XS)(XS * 2)


def test_a_list_can_outgrow_the_capacity_of_earlier_calls():
    def count_down(x):
        out = [x]
        while out[-1] > 0:
            out.append(out[-1] - 1)
        return out

    assert len(warmed(count_down, jnp.float32(20))(jnp.float32(999))) == 1000


def test_an_alias_that_only_a_later_call_has_sees_the_writes():
    def fill(a, xs):
        for i, x in enumerate(xs):
            a[i] = x
        return a

    def run(xs, keep):
        a = jnp.zeros(len(xs))
        kept = a if keep else None
        a = fill(a, xs)
        return a, kept

    converted = warmed(run, XS, False)
    np.testing.assert_array_equal(converted(XS, True), [XS, XS])


def test_results_that_python_would_share_are_known_to():
    def run(xs, write):
        h, hs = jnp.zeros(2), []
        for x in xs:
            h = h + x
            hs.append(h)
        if write:
            h[0] = 1.0
        return hs

    converted = warmed(run, XS, False)
    with pytest.raises(autolist.ConversionError, match="`hs` holds this array"):
        converted(XS, True)


def test_a_changed_way_of_drawing_is_seen():
    def walk(total):
        for i in range(12):
            total += jax.random.normal(jax.random.key(i), (2,))
        return total

    converted, start = autolist.convert(walk), jnp.zeros(2)
    for _ in range(3):
        converted(start)
    for setting in jax.threefry_partitionable(False), jax.default_prng_impl("rbg"):
        with setting:
            assert jnp.allclose(converted(start), walk(start), atol=1e-4)
