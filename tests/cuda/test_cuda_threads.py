"""What becomes threads, what is left to XLA, and that either gives Python's answer."""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import autolist
from autolist.backends.cuda import compiler, sums
from benchmarks.ensembles import ENSEMBLES, disagreement
from tests.cuda import forcing
from tests.kernels.support import backends

XS = jnp.linspace(1.5, 40, 100)


def halvings(x):
    for _ in range(30):
        if x <= 1:
            break
        x = x * 0.5 - 0.01
    return x


def one_by_one(fn, xs):
    return np.array([fn(x) for x in xs])


def assert_close(got, want):
    np.testing.assert_allclose(got, want, 1e-4, 1e-5)


@pytest.mark.parametrize("ensemble", ENSEMBLES, ids=lambda ensemble: ensemble.name)
def test_an_ensemble_is_one_launch_with_a_thread_for_each_example(ensemble, gpu):
    examples = ensemble.make(100)
    got = jax.jit(jax.vmap(autolist.convert(ensemble.plain)))(examples)
    assert disagreement(got, jax.vmap(ensemble.by_hand)(examples)) <= 0.02
    assert gpu.threads == [100]


def test_cuda_kernels_are_off_unless_asked_for(gpu, monkeypatch):
    monkeypatch.delenv("AUTOLIST_BACKEND")
    assert_close(jax.vmap(autolist.convert(halvings))(XS), one_by_one(halvings, XS))
    assert gpu.launches == 0
    assert backends(halvings, XS[5]) == ["XLA, as AUTOLIST_BACKEND is not cuda"]


def test_the_switch_leaves_a_cpu_its_own_kernels(monkeypatch):
    monkeypatch.setenv("AUTOLIST_BACKEND", "cuda")
    monkeypatch.setenv("AUTOLIST_TARGET", "cpu")
    assert backends(halvings, XS[5]) == ["a native kernel"]


def test_a_program_for_cuda_calls_the_kernel_and_an_export_does_not(gpu):
    batch = jax.jit(jax.vmap(autolist.convert(halvings)))
    lowered = batch.trace(XS).lower(lowering_platforms=("cuda",)).as_text()
    assert lowered.count("custom_call @autolist_") == 1 and "stablehlo.while" not in lowered
    assert "custom_call" not in jax.export.export(batch, platforms=["cuda"])(XS).mlir_module()


@pytest.mark.parametrize("inner", [lambda fn: fn, jax.jit], ids=["plain", "jitted"])
def test_nested_vmaps_are_one_grid(inner, gpu):
    got = jax.vmap(jax.vmap(inner(autolist.convert(halvings))))(XS.reshape(4, 25))
    assert_close(got.ravel(), one_by_one(halvings, XS))
    assert max(gpu.threads) == 100


def appended(xs):
    return jnp.stack([halvings(x) for x in xs])


def assigned(xs):
    grid, out = xs.reshape(10, 10), jnp.zeros((10, 10))
    for i in range(10):
        scale = grid[i, 0] + 1
        for j in range(10):
            out[i, j] = halvings(scale * grid[i, j])
    return out


def with_a_slow_factor(xs):
    grid, out = xs.reshape(10, 10), jnp.zeros((10, 10))
    for i in range(10):
        scale = halvings(grid[i, 3]) + 1
        for j in range(10):
            out[i, j] = halvings(scale * grid[i, j])
    return out


def summed(xs):
    total, hits = jnp.float32(3), jnp.int32(2)
    for x in xs:
        y = halvings(x)
        total += y
        if y > 0.7:
            hits += 1
    return jnp.stack([total, hits])


def summed_within(xs):
    total = jnp.float32(3)
    for x in xs:
        for _ in range(30):
            x = jnp.sin(x)
            total += x
        for k in range(jnp.abs(x * 20).astype(int) % 4):
            total += k * x
    return total


@pytest.mark.parametrize(
    ("fn", "threads"),
    [
        (appended, [100]),
        (assigned, [100]),
        (with_a_slow_factor, [10, 100]),
        (summed, [100]),
        (summed_within, [100]),
    ],
)
@pytest.mark.parametrize("wrap", [lambda fn: fn, jax.jit], ids=["direct", "jit"])
def test_independent_iterations_are_threads(fn, threads, wrap, gpu, monkeypatch):
    got = jax.block_until_ready(wrap(autolist.convert(fn))(XS))
    assert [count for count in gpu.threads if count > 1] == threads
    assert backends(fn, XS)[0] == "a CUDA kernel"
    monkeypatch.setattr(jnp, "zeros", np.zeros)  # Python cannot assign into JAX's arrays.
    assert_close(got, fn(XS))


def endless_for_all_we_know(xs):
    out = []
    for x in xs:
        while x > 1:
            x = x * 0.5
        out.append(x)
    return jnp.stack(out)


def test_an_inner_while_runs_in_each_thread(gpu):
    assert_close(
        jax.jit(autolist.convert(endless_for_all_we_know))(XS), endless_for_all_we_know(XS)
    )
    assert gpu.threads == [100]


def test_a_check_keeps_later_iterations_from_running(gpu):
    def after_the_check(xs):
        out = []
        for x in xs:
            assert x < 39
            while x != 0:  # For ever, in the iterations that Python does not reach.
                x = x - 1
            out.append(x)
        return jnp.stack(out)

    with pytest.raises(Exception, match="AssertionError"):
        jax.block_until_ready(
            jax.jit(autolist.convert(after_the_check))(jnp.full(40, 0.5).at[0].set(50))
        )
        jax.effects_barrier()
    unchecked = jax.jit(autolist.convert(after_the_check, checks=False))
    assert gpu.launches == 0 and not unchecked(jnp.arange(40.0)).any() and gpu.threads == [40]


def smoothed(xs):
    level = xs[0]
    for x in xs:
        level = halvings(level + x)
    return level


def compensated(xs):
    total, lost = jnp.float32(0), jnp.float32(0)
    for x in xs:
        term = halvings(x) - lost
        after = total + term
        total, lost = after, after - total - term
    return total


def of_python_floats(xs):
    total = 0.0
    for x in xs:
        total += float(halvings(x))
    return total


def until_the_total_is_large(xs):
    total = jnp.float32(0)
    for x in xs:
        while x > 1 and total < 300:
            x = x * 0.5
            total += x
    return total


def restarted(xs):
    total = jnp.float32(0)
    for x in xs:
        total = jnp.where(x > 30, 0, total) + halvings(x)
    return total


@pytest.mark.parametrize(
    "fn", [smoothed, compensated, of_python_floats, until_the_total_is_large, restarted]
)
def test_a_serial_loop_is_left_to_xla(fn, gpu):
    assert_close(jax.jit(autolist.convert(fn))(XS), fn(XS))
    assert gpu.launches == 0
    assert backends(fn, XS)[0].startswith("XLA, as its iterations cannot be threads")


@pytest.mark.parametrize(("width", "launches"), [(8, 1), (64, 0)])
def test_large_products_are_left_to_xla(width, launches, gpu):
    def settled(h, w):
        while jnp.abs(h).max() > 0.1:
            h = jnp.tanh(w @ h)
        return h

    w, hs = 0.5 * jnp.eye(width), jnp.outer(XS[:5], jnp.ones(width))
    got = jax.jit(jax.vmap(autolist.convert(settled), (0, None)))(hs, w)
    assert_close(got, one_by_one(lambda h: settled(h, w), hs))
    assert sum(count == 5 for count in gpu.threads) == launches


@pytest.mark.parametrize("how", ["vmap", "loop"])
def test_a_serial_loop_launches_the_threads_inside_it(how, gpu):
    def stepped(xs):
        for _ in range(12):
            if how == "vmap":
                xs = jax.vmap(halvings)(9 * xs[::-1])
            else:
                xs = jnp.stack([halvings(9 * x) for x in xs[::-1]])
        return xs

    want = np.array(XS)
    for _ in range(12):
        want = one_by_one(halvings, 9 * want[::-1])
    np.testing.assert_allclose(jax.jit(autolist.convert(stepped))(XS), want, 1e-3)
    assert gpu.threads.count(100) == 12


def decayed(rate, x):
    while x > 1:
        x = x * rate - 0.01 * jnp.sin(x)
    return x


@pytest.mark.parametrize("order", ["grad of vmap", "vmap of grad"])
def test_a_gradient_has_threads_too(order, gpu):
    fn, rate = autolist.convert(decayed, capacity=16, checks=False), jnp.float32(0.5)
    if order == "vmap of grad":
        by_rate, by_x = jax.jit(jax.vmap(jax.grad(fn, (0, 1)), (None, 0)))(rate, XS[:40])
    else:
        loss = jax.grad(lambda *args: jax.vmap(fn, (None, 0))(*args).sum(), (0, 1))
        by_rate, by_x = jax.jit(loss)(rate, XS[:40])
    want = one_by_one(lambda x: jax.grad(decayed, (0, 1))(rate, x), XS[:40])
    assert_close(by_rate.sum(), want[:, 0].sum())
    assert_close(by_x, want[:, 1])
    assert gpu.threads.count(40) >= (2 if order == "grad of vmap" else 1)


def test_a_gradient_that_checks_its_capacity_is_batched_by_xla(gpu):
    fn = jax.vmap(autolist.convert(decayed, capacity=16), (None, 0))
    got = jax.jit(jax.grad(lambda xs: fn(0.5, xs).sum()))(XS[:40])
    assert_close(got, one_by_one(lambda x: jax.grad(decayed, 1)(0.5, x), XS[:40]))
    assert gpu.launches == 0


def test_the_gradient_of_a_serial_loop_does_not_run_it_twice(gpu, monkeypatch):
    def loops():
        fn = jax.value_and_grad(lambda x: autolist.convert(decayed, capacity=16)(0.5, x) ** 2)
        return jax.jit(fn).lower(XS[9]).as_text().count("stablehlo.while")

    with_the_switch = loops()
    monkeypatch.delenv("AUTOLIST_BACKEND")
    assert with_the_switch == loops() > 0


def test_each_thread_has_its_own_list(gpu):
    def orbit(n):
        seen = [n]
        while seen[-1] != 1:
            seen.append(seen[-1] // 2 if seen[-1] % 2 == 0 else 3 * seen[-1] + 1)
        return seen[len(seen) // 2] + len(seen)

    got = jax.jit(jax.vmap(autolist.convert(orbit, capacity=300)))(jnp.arange(1, 71))
    assert got.tolist() == [orbit(n) for n in range(1, 71)]
    assert 70 in gpu.threads


def test_threads_that_need_too_much_memory_are_left_to_xla(gpu, monkeypatch):
    def ranked(x):
        while x > 1:
            x = jnp.sort(jnp.sin(x * jnp.arange(150)))[100] * x
        return x

    def launches():
        before, batch = gpu.launches, jax.vmap(autolist.convert(ranked))
        assert jax.jit(batch)(XS).max() <= 1
        return gpu.launches - before

    assert launches()
    monkeypatch.setattr(compiler, "_AMPLE", 1000)
    assert not launches()


def picks(x, options):
    picked = []
    while x > 1:
        assert x != 7, "seven"
        picked.append(options[int(x) % 5])
        x = x * 0.5
    return sum(picked)


@pytest.mark.parametrize(
    ("x", "kind", "words"), [(7, "AssertionError", "assert"), (9, "IndexError", "append")]
)
def test_an_error_comes_back_with_its_type_and_line(x, kind, words, gpu):
    lines, first = inspect.getsourcelines(picks)
    line = first + next(k for k, text in enumerate(lines) if words in text)
    fn = autolist.convert(lambda x: picks(x, [1.0, 2.0, 3.0, 4.0]), capacity=8)
    batch = jax.jit(jax.vmap(fn))
    assert batch(jnp.array([2.0, 3.0, 6.0])).tolist() == [3, 6, 8]
    with pytest.raises(Exception, match=rf"{kind} at \S*test_cuda_threads.py:{line}\b"):
        jax.block_until_ready(batch(jnp.array([2.0, x, 6.0])))
        jax.effects_barrier()
    assert gpu.threads.count(3) >= 2


def test_a_thread_takes_the_branch_for_its_platform(gpu):
    def counted(x):
        while x > 1:
            x -= lax.platform_dependent(cuda=lambda: 1.0, default=lambda: 100.0)
        return x

    assert jax.jit(jax.vmap(autolist.convert(counted)))(jnp.array([3.5, 2.0])).tolist() == [0.5, 1]


def test_wide_numbers_stay_wide(gpu):
    def steps(n):
        n, count = int(n) * 2**33 + 1, 0.0
        while n > 1:
            n, count = n // 3, count + 0.1
        return count > 2.15

    with forcing.everywhere():
        got = jax.jit(jax.vmap(autolist.convert(steps)))(jnp.arange(1, 9))
    assert got.tolist() == [steps(n) for n in range(1, 9)] and len(set(got.tolist())) == 2
    assert 8 in gpu.threads


def test_what_all_examples_share_does_not_cost_a_gradient_its_threads(gpu):
    def driven(x, w):
        for i in range(50):
            for _ in range(4):
                x = jnp.sin(x * w[0]) + w[1]
            x += jnp.cos(0.1 * i)
        return x

    def slope(fn):
        return jax.grad(lambda w: jax.vmap(fn, (0, None))(XS, w).sum())(jnp.array([0.5, 0.25]))

    assert_close(jax.jit(lambda: slope(autolist.convert(driven)))(), slope(driven))
    assert gpu.threads.count(100) >= 2


def test_keys_cross_from_one_launch_to_the_next(gpu):
    def table(keys):
        out = jnp.zeros((10, 10))
        for i in range(10):
            key = keys[i]
            for _ in range(20):
                key = jax.random.fold_in(key, 1)
            for j in range(10):
                out[i, j] = halvings(40 * jax.random.uniform(jax.random.fold_in(key, j)))
        return out

    keys = jax.random.split(jax.random.key(0), 10)
    got = jax.jit(autolist.convert(table))(keys)
    assert_close(got, jax.jit(autolist.convert(table, optimize=False))(keys))
    assert [count for count in gpu.threads if count > 1][-2:] == [10, 100]


@pytest.mark.parametrize(("room", "is_threaded"), [(2**28, True), (2**16, False)])
def test_a_histogram_is_a_sum_of_terms_if_they_fit(room, is_threaded, gpu, monkeypatch):
    def histogram(xs):
        counts = jnp.zeros(200)
        for x in xs:
            counts = counts.at[(199 * halvings(x)).astype(int)].add(1)
        return counts

    monkeypatch.setattr(sums, "_MOST_TERMS", room)
    assert_close(jax.jit(autolist.convert(histogram))(XS), histogram(XS))
    assert bool(gpu.launches) == is_threaded
