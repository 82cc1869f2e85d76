"""Unrolling, branches without a jump, and checks that are proved away."""

import jax
import jax.numpy as jnp
import pytest

import autolist
from tests.backends.support import assert_same, in_loops, loops, names, rewrites, traced
from tests.transforms.oracle import assert_close, floats

XS = floats(37)


def chain(xs):
    ys = [xs[0]]
    for i, x in enumerate(xs):
        ys.append(jnp.sin(ys[-1] + i * x))
    return ys


@pytest.mark.parametrize(("steps", "is_loop"), [(4, False), (9, False), (16, False), (17, True)])
def test_short_loop_is_unrolled(steps, is_loop):
    assert bool(loops(traced(chain, XS[:steps]))) == is_loop
    assert_same(chain, XS[:steps])


def test_short_loop_around_another_stays_a_loop():
    def nested(xs):
        total = 0.0
        for row in xs:
            for x in row:
                total = jnp.sin(total + x)
        return total

    assert [eqn.params["length"] for eqn in loops(traced(nested, floats(12, 40)))] == [12, 40]


def test_short_loop_around_an_unrolled_one_stays_a_loop():
    def pairs(xs):
        total = 0.0
        for x in xs:
            for y in xs:
                total = jnp.sin(total + x * y)
        return total

    assert len(loops(traced(pairs, jnp.ones(12)))) == 1


def test_short_loop_that_shuffles_its_state_stays_a_loop():
    def shuffled(xs):
        order = jnp.arange(len(xs))
        for x in xs:
            order = order[(order + (x > 0)) % len(xs)]
        return order

    xs = jnp.sin(jnp.arange(12.0))
    assert loops(traced(shuffled, xs))
    assert_same(shuffled, xs)


def test_gpu_runs_several_iterations_in_a_step(for_gpu):
    assert "8 iterations run in each step" in rewrites(chain, XS)
    assert [eqn.params["unroll"] for eqn in loops(traced(chain, XS))] == [8]
    assert_same(chain, XS)


def test_unknown_target_is_refused(monkeypatch):
    monkeypatch.setenv("AUTOLIST_TARGET", "abacus")
    with pytest.raises(autolist.ConversionError, match="AUTOLIST_TARGET must be cpu or gpu"):
        traced(chain, XS)


def branches(xs, width):
    total, kept = 0.0, []
    for x in xs:
        if x > 0:
            kept.append(jnp.sin(total * jnp.arange(width)).mean())
            total += x
    return kept


@pytest.mark.parametrize(("width", "jumps"), [(4, False), (4000, True)])
def test_only_a_cheap_branch_runs_without_a_jump(width, jumps):
    def fn(xs):
        return branches(xs, width)

    assert ("without a jump" not in rewrites(fn, XS)) == jumps
    assert ("cond" in in_loops(traced(fn, XS))) == jumps
    assert_same(fn, XS)


def test_untaken_cheap_branch_raises_nothing():
    def guarded(xs, ks):
        table, total = [2 * x for x in xs], 0.0
        for k in ks:
            if k < len(table):
                total += table[k]
        return total

    assert_same(guarded, XS, jnp.arange(20) * 5)


def reads_the_end(xs):
    ys = [xs[0], xs[1]]
    for x in xs:
        ys.append(ys[-1] - ys[-2] + x)
    return ys


def reads_by_index(xs):
    ys = [xs[0]]
    for i in range(len(xs)):
        ys.append(ys[i] + ys[i // 2] * xs[i])
    return ys


def fills_a_table(xs):
    table = jnp.zeros((38, 38))
    for i in range(37):
        for j in range(37):
            table[i + 1, j + 1] = table[i, j] + xs[j]
    return table


def filters(xs):
    return [x for x in xs if x > 0]


def pops_what_is_there(xs):
    stack = []
    for x in xs:
        while stack and stack[-1] < x:
            stack.pop()
        stack.append(x)
    return stack


@pytest.mark.parametrize(
    "fn", [reads_the_end, reads_by_index, fills_a_table, filters, pops_what_is_there]
)
def test_proved_checks_leave_no_callback(fn):
    assert "debug_callback" not in names(traced(fn, XS))


def test_check_that_can_fail_stays_unless_checks_are_off():
    def one_too_far(xs):
        ys = [xs[0]]
        for i in range(len(xs)):
            ys.append(ys[i + (xs[i] > 1)])
        return ys

    assert "debug_callback" in names(traced(one_too_far, XS))
    assert "debug_callback" not in in_loops(traced(one_too_far, XS))
    assert "debug_callback" not in names(traced(one_too_far, XS, checks=False))
    with pytest.raises(jax.errors.JaxRuntimeError, match="IndexError"):
        jax.block_until_ready(jax.jit(autolist.convert(one_too_far))(XS))


def passage(xs, count):
    total, place = 0.0, -7
    for i in range(count):
        place = 3 * i + 1
        total += abs(xs[i])
        if total > 5:
            break
    return total * place


def test_int_that_follows_from_the_count_is_not_carried():
    (plain,), (optimised,) = (
        loops(traced(passage, XS, jnp.int32(9), optimize=optimize)) for optimize in (False, True)
    )
    assert len(optimised.outvars) == len(plain.outvars) - 1
    assert "worked out afterwards" in rewrites(passage, XS, jnp.int32(9))


def test_int_that_follows_from_the_count_is_right_for_every_count():
    converted = autolist.convert(
        lambda xs, count: passage(xs, count) + passage(xs, count - 1), capacity=40
    )
    counts = jnp.array([0, 1, 2, 3, 37])
    got = jax.jit(jax.vmap(jax.value_and_grad(converted), (None, 0)))(XS, counts)
    for k, count in enumerate(counts.tolist()):
        want = jax.value_and_grad(lambda xs, n=count: passage(xs, n) + passage(xs, n - 1))(XS)
        assert_close(got[0][k], want[0])
        assert_close(got[1][k], want[1])


def test_int_that_is_set_on_a_condition_stays_in_the_loop():
    def last_positive(xs):
        place = -1
        for i, x in enumerate(xs):
            if x > 0:
                place = i
            if x < -1:
                break
        return place

    assert "worked out afterwards" not in rewrites(last_positive, XS)
    assert_same(last_positive, XS)
