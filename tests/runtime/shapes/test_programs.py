"""Whole programs with masks and traced slices, compared with NumPy."""

import inspect
import warnings
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import autolist
from tests.corpus.harness import compare
from tests.regressions.like_python import DATA, collector

#: NumPy, while the oracle runs.
xp = jnp
PROGRAMS, program = collector()
DIFFERENTIABLE, differentiable = collector()


def data_for(fn, module=jnp):
    types = {"xs": np.float32, "ks": np.int32}
    return [module.array(DATA[name], types[name]) for name in inspect.signature(fn).parameters]


def in_numpy(fn, *args):
    with mock.patch.dict(globals(), xp=np):
        return fn(*args)


def compiled(fn, **options):
    return jax.jit(autolist.convert(fn, strict=True, **options))


@program
@differentiable
def forward_substitution(xs):
    lower, solution = xp.outer(xs, xs) / 40, xp.zeros_like(xs)
    for i in range(len(xs)):
        solution[i] = xs[i] - lower[i, :i] @ solution[:i]
    return solution


@program
def trailing_block_is_updated_in_place(xs):
    a = xp.outer(xs, xs[::-1]) + 20 * xp.eye(12)
    for k in range(12):
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= xp.outer(a[k + 1 :, k], a[k, k + 1 :])
    return a


@program
@differentiable
def segments_at_offsets_from_the_data(xs, ks):
    total = 0.0
    for k in ks:
        total += xp.sqrt(xp.exp(xs[k : 2 * k + 1]).sum()) + xp.cumsum(xs[:k:-2])[-1]
    return total


@program
def slice_is_a_view_and_a_mask_a_copy(xs, ks):
    a, seen = xs.copy(), 0.0
    for k in ks:
        tail, chosen = a[k:], a[a > k]
        tail[0] += 1
        chosen[:] = 0
        a[-1] += 1
        seen += tail.sum()
    return a, seen


@program
@differentiable
def state_shrinks(xs):
    while len(xs) > 2:
        xs = xs[xs > xs.mean()] * 1.5
    return xs.sum()


@program
@differentiable
def state_grows(xs):
    kept = xs[:1]
    for x in xs:
        if x > kept.mean():
            kept = xp.append(kept, x * x)
    return xp.median(kept) + kept[-1]


@program
def mask_in_a_tuple_and_on_a_masked_array(xs):
    table = xp.outer(xs[:3], xs)
    for x in xs:
        table[1:, xs > x] += 1
        positive = table[table > 0]
        table[0, 0] = positive[positive < 4].sum() % 5
    return table


@program
def masks_that_only_look_alike(xs):
    a = xs.copy()
    before = a[a > 1]
    a[0] = 9
    return before.sum(), a[a > 1].sum(), a[a >= 1].sum(), a[a > 2].sum(), a[a < 1].sum()


@program
def slice_of_a_slice_is_assigned(xs, ks):
    a = xs.copy()
    a[ks[0] :][1:] = 1
    a[ks[2] :: 2][ks[3] :] = 2
    return a


@program
def fixed_operand_of_one_element_or_none(xs):
    return xs[xs > 3] @ xs[:1] + xs[xs > 9] @ xs[:0] + (xs[xs > 3] - xs[:0]).sum()


@program
def loop_over_a_slice_sees_later_writes(xs, ks):
    a, chosen = xs.copy(), xs[xs > 0]
    for i, x in enumerate(a[ks[0] : ks[2] + 4]):
        a[i + 3] = x + 1
    for i, x in enumerate(chosen):
        chosen[-1 - i] += x
    return a, chosen, 7.0 in chosen, -2.0 in chosen


@program
def rows_of_a_slice_are_views(xs, ks):
    table = xp.outer(xs, xs[:4])
    for row in table[ks[0] :]:
        row[0] = 1
    for row in table[: ks[2], ks[3] :]:
        row[0] += row.sum()
    return table


@program
def rows_of_a_selection_are_views_of_it(xs):
    chosen = xp.outer(xs, xs[:3])[xs > 0]
    for row in chosen:
        row[0] = 1
    return chosen


@program
def slice_stays_a_view_through_a_loop(xs, ks):
    a = xs.copy()
    held = {"tail": a[ks[2] :]}
    for i, x in enumerate(xs):
        a[i] += 1
        if x > 0:
            held["tail"][0] += held["tail"].sum()
    return a, held["tail"]


@program
def selection_does_not_follow_its_mask(xs):
    keep, total = xs > 0, 0.0
    chosen = xs[keep]
    for i in range(12):
        keep[i] = False
        total += chosen.sum()
        chosen = xs[keep]
    return total


@program
def rows_of_an_array_that_the_loop_may_rebind(xs):
    table = xp.outer(xs, xs[:3])
    for row in table:
        row[0] = 1
        if row[1] > 5:
            table = table * 2
    return table


@program
def selection_is_unpacked(xs):
    low, high = xs[xs > 2.7]
    first, *rest = xs[xs < 0]
    return high - low, first - sum(rest)


@jax.jit
def _spread(values):
    return values.std() if len(values) > 2 else jnp.float32(-1)


@program
def jitted_helper_sees_the_true_length(xs):
    return xp.stack([_spread(xs[xs > x]) for x in xs])


@program
def result_has_a_traced_length(xs, ks):
    return xp.tile(xp.delete(xs, ks[:2])[ks[2] :], 2)


@program
@differentiable
def filtered_together(xs, ks):
    x, v, total = xs.copy(), xs[::-1] / 4, 0.0
    for k in ks:
        x = x + v
        if k > 0:
            keep = abs(x) < 2 + k
            x, v = x[keep], v[keep]
        total += (x * v).sum()
    return total + (x - v).sum()


@program
def lengths_start_equal_and_part(xs, ks):
    a, b, c, total = xs.copy(), xs.copy(), xs.copy(), 0
    for k in ks:
        total += 100 * len(a) + 10 * len(b) + len(c)
        keep = b > k - 6
        a, b, c = a[: len(b)], b[keep], c[keep]
    return total, a.sum(), (b + c).sum()


@program
def the_last_of_repeated_masked_indices_wins(xs, ks):
    places, out = xp.arange(12) % 3, xp.zeros(3)
    for k in ks:
        keep = xs > k - 3
        out[places[keep]] += xs[keep]
    return out


@program
def ufuncs_write_to_out(xs, ks):
    a = xs.copy()
    alias = a
    for k in ks:
        xp.multiply(a[k:], 0.5, a[k:])
        xp.add(a, xs, out=a)
    return alias, xp.negative(xs, xp.zeros(12))


@program
def shape_is_set(xs, ks):
    a = xs.copy()
    tail = a[6:]
    a.shape = 3, 4
    for k in ks:
        a[2, k % 4] += 1
    return a, tail


@program
def as_a_list(xs):
    return sum(xs[xs > 0].tolist()), len(xp.outer(xs, xs)[xs > 1].tolist())


@pytest.mark.parametrize("fn", PROGRAMS)
def test_one_compiled_program_gives_numpys_answer(fn):
    got = jax.tree.map(
        np.asarray,
        compiled(fn)(*data_for(fn)),
        is_leaf=lambda leaf: isinstance(leaf, autolist.TensorList),
    )
    compare(in_numpy(fn, *data_for(fn, np)), got, 1e-4)


@pytest.mark.parametrize(
    "fn", [slice_is_a_view_and_a_mask_a_copy, state_shrinks, state_grows, filtered_together]
)
def test_a_direct_call_does_too(fn):
    converted = autolist.convert(fn, strict=True)
    for scale in 1, 0.5, 0.25:
        ours, theirs = ([xs * scale, *rest] for xs, *rest in (data_for(fn), data_for(fn, np)))
        compare(in_numpy(fn, *theirs), converted(*ours), 1e-4)


@pytest.mark.parametrize("fn", DIFFERENTIABLE)
def test_the_gradient_is_numpys_slope(fn):
    xs, *rest = data_for(fn, np)
    xs = xs + np.linspace(0.01, 0.02, len(xs))  # No comparison is then a tie.

    def loss(at):
        return in_numpy(fn, at, *rest).sum()

    want = [(loss(xs + step) - loss(xs - step)) / 2e-6 for step in 1e-6 * np.eye(len(xs))]
    converted = autolist.convert(fn, strict=True, capacity=16)
    got = jax.jit(jax.grad(lambda at: converted(at, *map(jnp.asarray, rest)).sum()))(xs)
    np.testing.assert_allclose(got, want, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    "pick", [lambda i: slice(i, None, 2), lambda i: xp.arange(max(1 - i, 0))], ids=["step", "array"]
)
def test_an_empty_write_into_a_slice_changes_nothing_under_xla(pick):
    def written(xs):
        a = xs[:6].copy()
        for i in range(2, 20):
            a[min(i, 6) - 2 : i][:2][pick(i)] = 3
        return a

    (xs,) = data_for(written, np)
    np.testing.assert_array_equal(compiled(written, optimize=False)(xs), xs[:6])


@pytest.mark.parametrize("view", [lambda a, k: a[-k:], lambda a, k: a[1:]], ids=["traced", "fixed"])
def test_an_inner_loop_writes_through_a_view_that_the_outer_one_carries(view):
    def written(xs, ks):
        a, v = xs[:6].copy(), xs[6:11].copy()
        for i in range(20):
            for _ in range(9):
                v[0] += i
            v = view(a, int(ks[1]) + 1)
        return a

    with warnings.catch_warnings(action="ignore", category=autolist.StagingWarning):
        got = jax.jit(autolist.convert(written))(*data_for(written))
    np.testing.assert_array_equal(got, written(*data_for(written, np)))


def test_each_example_of_a_batch_has_its_own_length():
    (xs,) = data_for(state_shrinks, np)
    batch = np.stack([xs, -xs, xs**2])
    got = jax.vmap(compiled(state_shrinks))(batch)
    np.testing.assert_allclose(got, [in_numpy(state_shrinks, row) for row in batch], rtol=1e-5)


@pytest.mark.parametrize(
    ("fn", "error"),
    [
        (lambda xs, n: (xs[:n] + xs[n:]).sum(), "ValueError .*length 7, and the other 5"),
        (lambda xs, n: xs[:n] @ xs[:3], "ValueError .*length 5, and the other 3"),
        (lambda xs, n: xs[xs > n].max(), "ValueError .*zero-size array"),
        (lambda xs, n: xs[xs > n][0], "IndexError .*empty array"),
        (lambda xs, n: xs[:n][xs > 0].sum(), "IndexError .*length 12, and the other 5"),
        (lambda xs, n: xs[:n].reshape(-1, 2).sum(), "ValueError .*of 5 elements"),
        (lambda xs, n: jnp.ones(2 - n).sum(), "ValueError .*negative dimensions"),
        (lambda xs, n: jnp.arange(4 * n).sum(), "CapacityExceeded .*20 has outgrown capacity=16"),
    ],
)
def test_errors_are_judged_by_the_true_size(fn, error):
    with pytest.raises(Exception, match=error.replace(" .*", r" at .*test_programs.py:\d+: .*")):
        compiled(fn, capacity=16)(np.float32(DATA["xs"]), 5).block_until_ready()


def operations(fn, *args):
    return compiled(fn, checks=False).lower(*args).as_text()


def test_arrays_that_are_filtered_together_need_no_check():
    assert (
        "callback" not in compiled(filtered_together).lower(*data_for(filtered_together)).as_text()
    )


@pytest.mark.parametrize("other", [lambda a: a, lambda a: [a], jnp.atleast_1d, lambda a: a[:]])
def test_setting_the_shape_of_an_array_with_two_names_is_refused(other):
    def flattened(xs):
        a = xs.copy()
        b = other(a)
        a.shape = 3, 4
        return a, b

    with pytest.raises(
        autolist.ConversionError, match=r"test_programs.py:\d+: .*this sets the shape"
    ):
        compiled(flattened)(jnp.zeros(12))


def shape_set_in_an_operand(xs):
    a = xs.copy()

    def standing():
        a.shape = 12, 1
        return xs

    return a + standing()


def shape_set_in_a_loop_over_rows(xs):
    a, total = xs.reshape(2, 6).copy(), 0.0
    for row in a:
        a.shape = 12
        total += row.sum()
    return total


@pytest.mark.parametrize("fn", [shape_set_in_an_operand, shape_set_in_a_loop_over_rows])
def test_setting_the_shape_of_an_array_that_is_in_use_is_refused(fn):
    with pytest.raises(autolist.ConversionError, match="this sets the shape"):
        compiled(fn)(jnp.zeros(12))


def test_a_mask_that_is_reduced_or_assigned_moves_no_element():
    def masked(xs):
        out, keep = xs.copy(), xs > 0
        out[keep] = jnp.log(xs[keep]) - xs[keep].mean()
        out[~keep & (xs < -1)] = 1 / xs[~keep & (xs < -1)]
        return out

    text = operations(masked, np.float32(DATA["xs"]))
    assert "select" in text
    assert not any(name in text for name in ("gather", "scatter", "sort", "reduce_window"))


@pytest.mark.parametrize(
    "part",
    [
        lambda k, n: slice(k, k + min(n, 4)),
        lambda k, n: slice(max(0, n - 4), n),
        lambda k, n: slice(n, min(n + 4, 1000)),
    ],
)
def test_a_write_to_a_slice_costs_its_bound(part):
    def short_write(a, k):
        a[part(int(k), abs(int(k)))] = 1.0
        return a

    zeros = np.zeros(1000, np.float32)
    text = operations(short_write, zeros, 3)
    whole = [line for line in text.splitlines() if "stablehlo." in line and "<1000x" in line]
    assert whole and all("dynamic_" in line for line in whole), whole
    run = compiled(short_write)
    for k in -1001, -3, 0, 3, 500, 998, 1002:
        np.testing.assert_array_equal(run(zeros, k), short_write(zeros.copy(), k))
