"""The data decides which names hold one array or object, and a write still reaches them all."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import autolist
from tests.faults.support import assert_same, both_ways, cases, staged

XS = np.sin(np.arange(20, dtype=np.float32) * 3)


def chosen_by_the_data(xs, xp):
    a, b = xp.zeros(3), xp.ones(3)
    for i, x in enumerate(xs):
        target = a if x > 0 else b
        target[i % 3] += x
    return a, b


def kept_when_it_is_best(xs, xp):
    state, best = xp.zeros(4), xp.zeros(4)
    for i, x in enumerate(xs):
        state[i % 4] += x
        if x > 0.5:
            best = state
        elif x < -0.8:
            state = state * 2
    return state, best


def appended_and_then_changed(xs, xp):
    row, rows = xp.zeros(3), []
    for i, x in enumerate(xs):
        row[i % 3] = x
        rows.append(row)
        if x > 0.3:
            row = row.copy()
    return xp.stack(rows)


def new_in_every_iteration(xs, xp):
    """The arrays come from one line, and only the iteration tells them apart."""
    newest, older, total = xp.zeros(2), xp.zeros(2), 0.0
    for x in xs[:10]:
        for y in xs[10:]:
            if x > y:
                older = newest
            if y > 0:
                newest = xp.ones(2) * x
            newest[0] += 1
            total += older[0]
    return newest, older, total


def views_that_overlap_in_part(xs, xp):
    m = xp.zeros((4, 4))
    line, flipped = m[0], m.T[::-1]
    for i, x in enumerate(xs):
        if x > 0.6:
            line = m[:, i % 4]
        elif x < -0.6:
            line = m[i % 4][::-1]
        line[1:3] = line[2:] + x
    return m, line, flipped


def many_places_at_once(xs, xp):
    a, b = xp.arange(100.0), xp.ones(100)
    for x in xs:
        target = a[::-1] if x > 0 else b
        target[target > 50 * x] = x
    return a, b


def the_array_that_the_loop_runs_over(xs, xp):
    a, spare, total = xp.array(xs), xp.zeros(20), 0.0
    for i, x in enumerate(a):
        target = a if x > 0 else spare
        target[(i + 1) % 20] += 0.5
        total += x
    return a, spare, total


def written_after_the_loop(xs, xp):
    a, b = xp.zeros(2), xp.ones(2)
    last = a
    for x in xs:
        last = a if x > 0 else b
        last[0] += x
    last[1] = 7
    return a, b


class Cell:
    def __init__(self, value):
        self.value = value


def aliased_by_a_branch(xs, xp):
    a = xs.copy()
    before = xs * 2
    if xs[1] > 0:
        before = a
    a[0] = 5.0
    return a, before


def objects_in_a_list_and_in_variables(xs, xp):
    first = Cell(xs[0])
    cells, total = [first, Cell(xs[1]), first], 0.0
    for i, x in enumerate(xs):
        cells[i % 3].value += x
        total += first.value
    return total, first.value, cells[1].value


PROGRAMS = cases(
    "fn",
    chosen_by_the_data,
    kept_when_it_is_best,
    appended_and_then_changed,
    new_in_every_iteration,
    views_that_overlap_in_part,
    many_places_at_once,
    the_array_that_the_loop_runs_over,
    written_after_the_loop,
    aliased_by_a_branch,
    objects_in_a_list_and_in_variables,
)


@both_ways
@PROGRAMS
def test_every_holder_sees_the_write(fn, way):
    converted = staged(fn)
    run = way(lambda xs: converted(xs, jnp))
    for xs in XS, -XS:
        assert_same(run(jnp.asarray(xs)), fn(xs, np))


@cases("fn", kept_when_it_is_best, appended_and_then_changed, views_that_overlap_in_part)
def test_the_gradient_follows_the_writes(fn):
    def loss(xs, fn, xp):
        return sum((part * part).sum() for part in jax.tree.leaves(fn(xs, xp)))

    xs = XS.astype(float)
    steps = 1e-6 * np.eye(len(xs))
    expected = [(loss(xs + h, fn, np) - loss(xs - h, fn, np)) / 2e-6 for h in steps]
    got = jax.grad(loss)(jnp.asarray(XS), staged(fn), jnp)
    np.testing.assert_allclose(got, expected, rtol=1e-3, atol=1e-3)


def test_each_example_has_its_own_aliases():
    converted = staged(kept_when_it_is_best)
    got = jax.vmap(lambda xs: converted(xs, jnp))(jnp.stack([XS, -XS]))
    for k, xs in enumerate([XS, -XS]):
        assert_same([part[k] for part in got], kept_when_it_is_best(xs, np))


def passed_down_a_chain(xs, xp):
    first = xp.zeros(2)
    a, b, c = first, xp.ones(2), xp.ones(2)
    for _ in xs[:11]:
        a, b, c = c, a, b
    c[0] = 5
    return first


def test_a_traced_call_starts_again_for_a_write_after_the_loop():
    converted = staged(passed_down_a_chain)
    assert_same(jax.jit(lambda xs: converted(xs, jnp))(XS), passed_down_a_chain(XS, np))


def test_a_direct_call_cannot_start_again():
    with pytest.raises(autolist.ConversionError, match=r"test_addresses.py:\d+: .*`first` holds"):
        staged(passed_down_a_chain)(jnp.asarray(XS), jnp)


def test_an_effect_is_not_repeated_by_starting_again():
    seen = []

    def fn(xs):
        if xs[1] > 0:
            jax.debug.callback(lambda: seen.append(1))
        return chosen_by_the_data(xs, jnp)

    got = jax.jit(staged(fn))(XS)
    jax.effects_barrier()
    assert_same(got, chosen_by_the_data(XS, np))
    assert seen == [1]


def test_a_loop_that_needs_no_addresses_carries_none():
    def swaps(xs):
        a, b = jnp.zeros(50), jnp.zeros(50)
        for x in xs:
            b[1:] = a[:-1] + x
            a, b = b, a
        return a

    assert "i32[50]" not in str(jax.make_jaxpr(staged(swaps))(XS))
