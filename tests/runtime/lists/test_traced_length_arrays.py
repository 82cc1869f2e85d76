"""Arrays whose length depends on the data: `a[mask]`, and the stack of a filtered list."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import autolist
from tests.regressions.like_python import DATA, assert_like_python, cases, collector

STAGED, staged = collector()
XS = np.array(DATA["xs"], np.float32)


@staged
def k_means(xs):
    points = jnp.outer(xs, xs[:3]) + 1
    centres = points[:3]
    for _ in range(20):
        labels = ((points[:, None] - centres) ** 2).sum(-1).argmin(1)
        groups = [points[labels == k] for k in range(3)]
        centres = jnp.stack([g.mean(axis=0) if len(g) else c for g, c in zip(groups, centres)])
    return centres


@staged
def mask_beside_other_indices(xs):
    table = jnp.outer(xs, xs[:3])
    return [(table[xs >= x, 1].max(), table[xs >= x, :2].sum(0), table[table > x].size) for x in xs]


@staged
def loop_over_a_selection(xs):
    total = 0.0
    for x in xs[xs > 0]:
        total = total / 2 + x
    return total, xs[xs < 0]


@staged
def selections_in_a_list(xs):
    return [xs[xs > x] for x in xs]


@staged
def differences_of_a_stack(xs):
    kept = jnp.stack([x for x in xs if x > 0])
    return (kept[1:] - kept[:-1]).max()


@staged
def row_and_columns_of_a_stack(xs):
    return jnp.stack([x * jnp.eye(3) for x in xs if x > 0])[1, :, jnp.array([0, 1])]


@staged
def running_sums_of_a_stack(xs):
    return jnp.cumsum(jnp.stack([x for x in xs if x > 0]))


@staged
def growing_slice(xs):
    total = 0.0
    for i in range(12):
        total += xs[:i].sum()
    return total


@staged
def growing_array(xs):
    out = jnp.zeros(0)
    for x in xs:
        out = jnp.append(out, x)
    return out


@cases(STAGED)
def test_is_staged_and_gives_pythons_answer(fn, jit):
    assert_like_python(fn, jit, strict=True)


def test_stack_from_a_loop_is_an_array_after_a_direct_call_of_it():
    def last_stack(xs):
        kept = []
        for x in xs:
            if x > 0:
                kept.append(x)
            stack = jnp.stack(kept)
        return jnp.cumsum(stack)

    assert_like_python(last_stack, jit=False, strict=True)


def test_indices_may_move_the_traced_axis():
    def moved(xs):
        stack = jnp.stack([x * jnp.tri(3).T for x in xs if x > 0])
        return stack[:, jnp.array([0, 1]), None, jnp.array([1, 0])].sum(0)

    assert_like_python(moved, jit=True, strict=True)


def test_lengths_that_differ_are_an_error():
    converted = jax.jit(autolist.convert(lambda xs: (xs[xs > 0] + xs[xs < 0]).sum()))
    assert converted(jnp.array([1.0, -2.0, 3.0, -4.0])) == -2
    assert converted(jnp.array([1.0, 2.0, 3.0, -4.0])) == -6  # A length of 1 is broadcast.
    with pytest.raises(Exception, match="ValueError.*length 2, and the other 3"):
        converted(jnp.array([1.0, 2.0, 3.0, -4.0, -5.0])).block_until_ready()


def bouncing(xs):
    places, speeds = xs.copy(), xs * 2
    for x in xs:
        inside = places > x
        places[inside] += 0.125 * speeds[inside]
        speeds[places < 0] *= -1
        places[xs > x] = speeds[xs > x]
    return places + speeds


@pytest.mark.parametrize("wrap", [lambda fn: fn, jax.jit])
def test_assignment_through_a_mask_follows_numpy(wrap):
    got = wrap(autolist.convert(bouncing, strict=True))(jnp.asarray(XS))
    np.testing.assert_allclose(got, bouncing(XS), rtol=1e-5)


def test_values_must_match_the_mask():
    @autolist.convert
    def mismatched(xs):
        out = xs.copy()
        out[xs > 0] = xs[xs < 0]
        return out

    with pytest.raises(Exception, match="ValueError.*length 4, and the other 7"):
        jax.jit(mismatched)(XS).block_until_ready()


def test_rows_that_the_mask_drops_give_no_nan_gradient():
    def logs(xs):
        return sum(x * jnp.log(xs[xs > abs(x)]).sum() for x in xs)

    got = jax.jit(jax.grad(autolist.convert(logs, strict=True)))(XS)
    np.testing.assert_allclose(got, jax.grad(logs)(jnp.asarray(XS)), rtol=1e-4, atol=1e-5)
