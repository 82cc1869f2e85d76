"""A batch ends, and raises, exactly where its examples would one by one."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import autolist
from tests.transforms.oracle import assert_close, equations, floats, in_numpy

pytestmark = pytest.mark.filterwarnings("error::autolist.StagingWarning")


def batched(fn, **options):
    return jax.jit(jax.vmap(autolist.convert(fn, **options)))


def collatz(n):
    path = [n]
    while path[-1] != 1:
        path.append(path[-1] // 2 if path[-1] % 2 == 0 else 3 * path[-1] + 1)
    return path


def squares(n):
    return [i * i for i in range(n)]


def positive(xs):
    return [x for x in xs if x > 0]


def prefix(xs):
    out = []
    for x in xs:
        if x > 1:
            break
        out.append(2 * x)
    return out


def monotonic(xs):
    stack = []
    for x in xs:
        while stack and stack[-1] < x:
            stack.pop()
        stack.append(x)
    return stack


ROWS = jnp.stack([floats(20), floats(20, seed=1), jnp.full(20, -1.0), jnp.full(20, 2.0)])
CASES = [
    (collatz, jnp.array([1, 6, 7, 16])),
    (squares, jnp.array([0, 3, 20])),
    (positive, ROWS),
    (prefix, ROWS),
    (monotonic, ROWS),
]


@pytest.mark.parametrize(("fn", "batch"), CASES, ids=[fn.__name__ for fn, _ in CASES])
def test_each_example_has_its_own_list(fn, batch):
    result = batched(fn, capacity=20)(batch)
    wanted = [in_numpy(fn)(example) for example in np.asarray(batch)]
    assert len(set(map(len, wanted))) > 2
    data, mask = map(np.asarray, result.padded())
    for want, got, row, real in zip(wanted, result.examples(), data, mask, strict=True):
        assert len(got) == len(want)
        assert_close(got, want)
        assert real.tolist() == [i < len(want) for i in range(len(real))]
        assert_close(row, want + [0] * (len(row) - len(want)))


def test_batch_of_batches():
    converted = autolist.convert(collatz, capacity=20)
    result = jax.jit(jax.vmap(jax.vmap(converted)))(jnp.array([[1, 6], [7, 16]]))
    got = [[np.asarray(one).tolist() for one in row.examples()] for row in result.examples()]
    assert got == [[collatz(1), collatz(6)], [collatz(7), collatz(16)]]


def test_batched_list_goes_into_another_vmap():
    totals = batched(lambda xs: sum(xs) + len(xs))(batched(positive)(ROWS))
    assert_close(totals, [sum(kept) + len(kept) for kept in map(positive, np.asarray(ROWS))])


def test_single_list_has_no_examples():
    with pytest.raises(ValueError, match="vmap"):
        jax.jit(autolist.convert(positive))(ROWS[0]).examples()


def test_only_an_example_that_outgrows_the_capacity_raises():
    run = batched(collatz, capacity=9)
    assert [len(path) for path in run(jnp.array([1, 6])).examples()] == [1, 9]
    # After a function's first call, JAX reports a failed callback as a ValueError.
    with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match="outgrown capacity=9"):
        jax.block_until_ready(run(jnp.array([1, 12])))


def drains(n):
    stack, total = [n + i for i in range(3)] * 4, 0
    for _ in range(n):
        total += stack.pop()
    return total


def walks(n):
    table, i, total = [n * k for k in range(12)], 0, 0
    while i < n:
        total += table[i]
        i += 1
    return total


def asserts(n):
    steps = 0
    while n != 0:
        assert 0 < n <= 12, "out of range"
        n, steps = n - 1, steps + 1
    return steps


def raises_in_a_branch(n):
    total = 0
    for i in range(20):
        if i >= n:
            break
        if i == 12:
            raise ValueError("too far")
        total += i
    return total


@pytest.mark.parametrize(
    ("fn", "kind"),
    [
        (drains, IndexError),
        (walks, IndexError),
        (asserts, AssertionError),
        (raises_in_a_branch, ValueError),
    ],
)
def test_finished_examples_raise_nothing_and_a_failing_one_does(fn, kind):
    run = batched(fn)
    assert run(jnp.array([0, 12, 5])).tolist() == [fn(0), fn(12), fn(5)]
    with pytest.raises(kind):
        fn(13)
    with pytest.raises(jax.errors.JaxRuntimeError, match=rf"{kind.__name__} at .*test_vmap\.py"):
        jax.block_until_ready(run(jnp.array([0, 13, 5])))


def test_loop_in_an_untaken_branch_does_not_run():
    def countdown(n):
        steps = 0
        if n >= 0:
            while n != 0:
                assert steps < 1000, "the example that skips this loop would never leave it"
                n, steps = n - 1, steps + 1
        return steps

    assert batched(countdown)(jnp.array([3, -1, 0])).tolist() == [3, 0, 0]


def test_only_running_examples_print(capsys):
    def count(n):
        while n > 0:
            print("at", n)
            n -= 1
        return n

    jax.block_until_ready(batched(count)(jnp.array([1, 3, 0])))
    jax.effects_barrier()
    assert sorted(capsys.readouterr().out.splitlines()) == ["at 1", "at 1", "at 2", "at 3"]


def test_a_batch_that_ends_unevenly_selects_no_whole_buffer():
    def history(y):
        ys, peaks = [], [y]
        while y[0] < 40:
            y = y + 1
            ys.append(y)
            if y[1] % 3 == 0:
                peaks.append(y)
        return jnp.stack(ys).sum() + peaks[-1].sum() + len(peaks)

    batched = jax.vmap(autolist.convert(history, capacity=40))
    starts = jnp.array([0.0, 39.0, 17.0])[:, None] + jnp.arange(16.0)
    assert batched(starts).tolist() == [history(y).item() for y in starts]
    (loop,) = (
        eqn for eqn in equations(jax.make_jaxpr(batched)(starts)) if "cond_jaxpr" in eqn.params
    )
    assert loop.params["cond_jaxpr"].out_avals[0].shape == ()
    selects = [e for e in equations(loop.params["body_jaxpr"]) if e.primitive.name == "select_n"]
    assert max(eqn.outvars[0].aval.size for eqn in selects) <= starts.size


def test_gradient_of_a_batch_of_loops_with_a_costly_body():
    def grown(h):
        for _ in range(12):
            h = jnp.sort(2 * h)
            if h[0] > 20:
                break
        return h.sum()

    starts = jnp.array([[1.0, 2.0], [9.0, 8.0]])
    got = jax.grad(lambda hs: jax.vmap(autolist.convert(grown))(hs).sum())(starts)
    assert got.tolist() == [[32, 32], [4, 4]]
