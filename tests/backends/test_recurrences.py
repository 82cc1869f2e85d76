"""State that is solved ahead of the loop: chains of keys, linear recurrences and filters."""

import dataclasses

import jax
import jax.numpy as jnp
import pytest

import autolist
from autolist.backends import target
from tests.backends.support import assert_same, in_loops, loops, rewrites, traced
from tests.transforms.oracle import assert_close, floats, gradient, in_numpy

XS = floats(37)


def walk(key):
    y, path = jnp.zeros(3), []
    for _ in range(20):
        key, sub = jax.random.split(key)
        y = jnp.sin(y) + jax.random.normal(sub, (3,))
        path.append(y)
    return jnp.stack(path) + jax.random.normal(key)


@pytest.mark.parametrize("make", [jax.random.key, jax.random.PRNGKey], ids=["typed", "raw"])
def test_chain_of_keys_is_made_first(make):
    assert "chain of PRNG keys" in rewrites(walk, make(0))
    assert "random_bits" not in in_loops(traced(walk, make(0)))
    assert_same(walk, make(0))


def test_keys_that_depend_on_other_state_stay():
    def steered(key):
        y = jnp.zeros(())
        for _ in range(20):
            key = jax.random.fold_in(key, (y > 0).astype(int))
            y += jax.random.normal(key)
        return y

    assert "chain" not in rewrites(steered, jax.random.key(0))
    assert_same(steered, jax.random.key(0))


def average(xs):
    level, out = 1.0, []
    for x in xs:
        level = 0.9 * level + 0.1 * x
        out.append(level)
    return out


def resets(xs):
    total, out = xs[:3], []
    for x in xs:
        out.append(total)
        total = jnp.where(x > 1, 0.0, x - total * jnp.cos(x))
    return out + [total]


def wrapping_hash(xs):
    code = jnp.int32(7)
    for x in xs:
        code = code * 31 + (100 * x).astype(jnp.int32)
    return code


def sum_of_sums(xs):
    speed = place = 0.0
    for x in xs:
        speed += x
        place += speed
    return place


@pytest.mark.parametrize("fn", [average, resets, wrapping_hash, sum_of_sums])
def test_linear_recurrence_is_a_parallel_scan(fn, for_gpu):
    assert "parallel scan" in rewrites(fn, XS)
    assert_same(fn, XS)


def squares(xs):
    y = xs[0]
    for x in xs:
        y = 0.1 * y * y + 0.1 * x
    return y


def clips(xs):
    y = xs[0]
    for x in xs:
        y = jnp.where(y > 0, y + x, x)
    return y


def rotates(xs):
    y = xs[:2]
    for x in xs:
        y = 0.9 * y[::-1] + x
    return y


def halves(xs):
    y = jnp.float16(0)
    for x in xs:
        y += x.astype(jnp.float16)
    return y


@pytest.mark.parametrize("fn", [squares, clips, rotates, halves])
def test_other_recurrences_stay_in_order(fn, for_gpu):
    assert "parallel scan" not in rewrites(fn, XS)


def grows(y, slopes, offsets):
    for slope, offset in zip(slopes, offsets):
        y = slope * y + offset
    return y


@pytest.mark.parametrize(
    ("start", "slopes", "offset"),
    [
        pytest.param(0.0, [1e10] * 32, 0.0, id="slopes-overflow"),
        pytest.param(1e30, [1e-7] * 8 + [1e3] * 8 + [1.0] * 16, 0.0, id="slopes-underflow"),
        pytest.param(1.0, [2.0] * 32, -1.0, id="unstable-fixed-point"),
    ],
)
def test_products_of_slopes_do_not_spoil_the_values(start, slopes, offset, for_gpu):
    assert_same(grows, jnp.float32(start), jnp.array(slopes), jnp.full(32, offset))


def test_gradient_of_a_parallel_scan(for_gpu):
    got = jax.jit(jax.grad(autolist.convert(lambda xs: sum(average(xs * xs)))))(XS)
    assert_close(got, gradient(lambda xs: sum(average(xs * xs)), XS), 1e-3)


def positive(xs):
    kept = [xs[1]]
    for x in xs:
        if x > 0:
            kept.append(x * x)
    return kept


def overwrites(xs):
    slots = jnp.zeros(9)
    for i, x in enumerate(xs):
        slots[i * i % 9] = x
    return slots


@pytest.mark.parametrize("xs", [XS, abs(XS), -abs(XS)], ids=["some", "all", "none"])
def test_filter_is_a_prefix_sum_and_a_scatter(xs, for_gpu):
    assert "scatter" in rewrites(positive, xs)
    assert not loops(traced(positive, xs))
    assert_same(positive, xs)


def test_last_write_to_a_place_wins(for_gpu):
    assert "scatter" in rewrites(overwrites, XS)
    assert_same(overwrites, XS, oracle=in_numpy(overwrites))


def test_list_that_is_read_is_not_scattered(for_gpu):
    def records(xs):
        best = [xs[0]]
        for x in xs:
            if x > best[len(best) // 2]:
                best.append(x)
        return best

    assert "scatter" not in rewrites(records, XS)
    assert_same(records, XS)


@pytest.mark.parametrize("fn", [average, positive])
def test_state_passes_between_chunks(fn, for_gpu, monkeypatch):
    monkeypatch.setattr(target, "GPU", dataclasses.replace(target.GPU, largest_block=16 * 8))
    xs = floats(101)
    assert 1 < loops(traced(fn, xs))[0].params["length"] < 10
    assert_same(fn, xs, oracle=in_numpy(fn))


@pytest.mark.parametrize("fn", [average, positive])
def test_cpu_keeps_these_in_order(fn):
    assert "scan" not in rewrites(fn, XS) and "scatter" not in rewrites(fn, XS)
    assert len(loops(traced(fn, XS))) == 1


def test_a_parallel_scan_that_is_not_used_leaves_the_gradient_alone(monkeypatch):
    def doubling(factor):
        value = jnp.float32(1e-30)
        for _ in range(140):
            value = value * factor
        return value * 1e-12

    monkeypatch.setenv("AUTOLIST_TARGET", "gpu")
    assert_close(jax.grad(autolist.convert(doubling))(2.0), 140 * 2.0**139 * 1e-42)
