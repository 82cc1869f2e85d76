"""Which loops become kernels, and that they compose with the rest of JAX."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import checkify

import autolist
from autolist.backends.codegen.scalar.code import Fork, Store, While, inside, walk
from autolist.backends.cpu import compiler, threads
from tests.backends import test_in_place
from tests.kernels.support import assert_like_xla, backends, kernel_calls, routine_of, routines
from tests.transforms.oracle import assert_close, floats

XS = floats(50)


def smooth(xs):
    level = xs[0]
    for x in xs:
        level = 0.9 * level + jnp.sin(x)
    return level


def halvings(x):
    steps = 0
    while x > 1:
        x, steps = x / 2, steps + 1
    return x * steps


def test_a_loop_is_one_call():
    assert backends(smooth, XS) == ["a native kernel"]
    assert kernel_calls(autolist.convert(smooth), XS) == 1
    assert "runs on a native kernel" in str(autolist.explain(smooth, XS))


def test_derivatives_and_batches_are_kernels():
    converted, starts = autolist.convert(halvings, capacity=20), jnp.array([0.5, 3.0, 900.0])
    for transform in (
        jax.vmap,
        lambda fn: jax.vmap(jax.grad(fn)),
        lambda fn: jax.vmap(jax.jacfwd(fn)),
    ):
        text = jax.jit(transform(converted)).lower(starts).as_text()
        assert "custom_call @autolist_" in text and "stablehlo.while" not in text
    assert_close(jax.vmap(converted)(starts), [halvings(x) for x in starts])
    assert_close(jax.vmap(jax.grad(converted))(starts), [jax.grad(halvings)(x) for x in starts])
    assert_close(
        jax.hessian(autolist.convert(smooth))(XS[:20]),
        np.diag(-jnp.sin(XS[:20]) * 0.9 ** np.arange(19, -1, -1)),
    )


def test_what_gets_the_lax_form(monkeypatch):
    assert backends(smooth, XS, optimize=False) == ["XLA, as `optimize` is False"]
    assert kernel_calls(autolist.convert(smooth, optimize=False), XS) == 0
    compiled = jax.jit(autolist.convert(smooth))
    exported = jax.export.export(compiled)(XS)
    assert "custom_call" not in exported.mlir_module()
    assert_close(exported.call(XS), compiled(XS))
    assert "custom_call" not in compiled.trace(XS).lower(lowering_platforms=("cuda",)).as_text()
    monkeypatch.setenv("AUTOLIST_BACKEND", "lax")
    assert backends(smooth, XS) == ["XLA, as AUTOLIST_BACKEND is lax"]
    monkeypatch.setenv("AUTOLIST_BACKEND", "quick")
    with pytest.raises(
        autolist.ConversionError, match="AUTOLIST_BACKEND must be native, lax or cuda"
    ):
        autolist.convert(smooth)(XS)


def test_explain_says_why_xla_runs_a_loop():
    def powers(a):
        for _ in range(20):
            a = jnp.tanh(a @ a)
        return a

    assert backends(powers, floats(4, 4)) == ["a native kernel"]
    assert backends(powers, floats(128, 128)) == [
        "XLA, as XLA's libraries are quicker at its large products"
    ]
    assert backends(smooth, XS.astype(np.float16)) == [
        "XLA, as there is no native code for float16"
    ]
    assert backends(smooth, XS.astype(np.complex64)) == [
        "XLA, as there is no native code for `sin` of complex numbers"
    ]


def test_checkify_sees_inside_a_kernel():
    checked = checkify.checkify(autolist.convert(smooth), checkify.float_checks)
    assert jax.jit(checked)(XS)[0].get() is None
    assert "nan generated" in jax.jit(checked)(XS.at[30].set(np.inf))[0].get()


def test_the_first_error_keeps_its_type_line_and_index():
    def counted(places):
        counts = jnp.zeros(100)
        for place in places:
            counts[place] += 1
        return counts

    line = counted.__code__.co_firstlineno + 3
    places = jnp.arange(50).at[20].set(-101).at[30].set(777)
    with pytest.raises(IndexError, match="-101"):
        autolist.convert(counted)(places)
    with pytest.raises(Exception, match=rf"IndexError at .*test_backend.py:{line}: .*-101"):
        jax.block_until_ready(jax.jit(autolist.convert(counted))(places))


@pytest.mark.parametrize("checks", [True, False])
def test_compensated_sums_and_those_of_python_floats_keep_their_order(checks):
    def sums(xs):
        plain, total, lost = 0.0, xs[0] * 0, xs[0] * 0
        for x in xs:
            plain += float(x)
            after = total + (x - lost)
            total, lost = after, (after - total) - (x - lost)
        return plain, total

    def of_floats(xs):
        total = 0.0
        for x in xs:
            total += float(x)
        return total

    xs = floats(300) * 10.0 ** (np.arange(300) % 19)
    assert autolist.convert(sums, checks=checks)(xs) == sums(np.asarray(xs))
    assert autolist.convert(of_floats, checks=checks)(xs) == of_floats(np.asarray(xs))


def shifts_down(xs):
    a = xs * 1
    for i in range(1, len(a)):
        key, j = a[i], i - 1
        while j >= 0 and a[j] > key:
            a[j + 1] = a[j]
            j -= 1
        a[j + 1] = key
    return a


def code_of(fn, *args):
    return [compiler.scalar_form(routine).code for routine in routines(fn, *args)]


@pytest.mark.parametrize("fn", [*test_in_place.FUNCTIONS, shifts_down])
def test_no_iteration_copies_a_large_array(fn):
    def is_copy(loop):
        """A long loop that only moves numbers from one array to another."""
        stores = [part for part in loop.body if isinstance(part, Store)]
        is_long = (
            loop.condition.op == "icmp" and loop.condition.args[1].lo >= test_in_place.SIZE // 2
        )
        is_ours = len(loop.params) == 1  # The user's loops have a counter of their own too.
        return is_long and is_ours and len(stores) == 1 and stores[0].value.op in ("load", "select")

    kernels = code_of(autolist.convert(fn), test_in_place.XS)
    inner = [part for code in kernels for x in code for body in inside(x) for part in walk(body)]
    assert inner and not any(isinstance(part, While) and is_copy(part) for part in inner)


def rows_apart(u):
    v = jnp.zeros_like(u)
    for i in range(1, len(u) - 1):
        for j in range(u.shape[1]):
            v[i, j] = v[i, j] + u[i - 1, j] + 3 * u[i + 1, j]
    return v


def rows_in_order(u):
    v = jnp.zeros_like(u)
    for i in range(1, len(u) - 1):
        for j in range(u.shape[1]):
            v[i, j] = v[i - 1, j] + u[i - 1, j] + 3 * u[i + 1, j]
    return v


def one_row(u):
    v = jnp.zeros_like(u)
    for i in range(1, len(u) - 1):
        for j in range(u.shape[1]):
            v[1, j] = v[1, j] + u[i - 1, j] + 3 * u[i + 1, j]
    return v


def is_shared(fn, *args):
    return any(isinstance(x, While) and x.sharing for code in code_of(fn, *args) for x in code)


@pytest.mark.parametrize("fn", [rows_apart, rows_in_order, one_row])
def test_threads_only_share_independent_iterations(fn, monkeypatch):
    monkeypatch.setattr(threads, "available", lambda: 4)
    u = jnp.asarray(np.random.default_rng(0).integers(0, 9, (1501, 900)))
    assert is_shared(autolist.convert(fn), u) == (fn is rows_apart)
    want = jax.jit(autolist.convert(fn, optimize=False))(u)
    np.testing.assert_array_equal(jax.jit(autolist.convert(fn))(u), want)


def test_threads_share_a_large_operation_in_a_serial_loop(monkeypatch):
    def smoothed(u):
        for _ in range(20):
            u = (u[::-1] * 3 + u) % 7
        return u

    monkeypatch.setattr(threads, "available", lambda: 4)
    u = np.random.default_rng(0).integers(0, 9, (1501, 900))
    code = compiler.scalar_form(routine_of(autolist.convert(smoothed), jnp.asarray(u))[0]).code
    inner = [x for loop in code for body in inside(loop) for x in body if isinstance(x, While)]
    assert any(loop.sharing for loop in inner)
    np.testing.assert_array_equal(autolist.jit(smoothed, strict=True)(u), smoothed(u))


def test_threads_are_given_complex_numbers_whole(monkeypatch):
    monkeypatch.setattr(threads, "available", lambda: 4)
    a = np.arange(400_000.0)
    scaled = autolist.jit(lambda a, z, s: a * z[0] * s + z[1], strict=True)
    np.testing.assert_array_equal(scaled(a, np.array([1 + 2j, 3j]), 0.5), a * (0.5 + 1j) + 3j)


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="only Linux has affinities")
def test_threads_leave_the_callers_cpus_alone(monkeypatch):
    monkeypatch.setattr(threads, "available", lambda: 8)
    a, before = np.arange(300_000.0), os.sched_getaffinity(0)
    waves = autolist.jit(lambda a: np.tanh(a) * a, strict=True)
    for _ in range(200):
        waves(a)
    assert os.sched_getaffinity(0) == before


def test_a_shared_loop_may_repeat_its_own_test(monkeypatch):
    def step(state):
        i, out = state
        return i + 1, out.at[i].set(jnp.where(i < 1000, out[i] + 1, 0))

    def bumped(out):
        return {"out": jax.lax.while_loop(lambda state: state[0] < 1000, step, (0, out))[1]}

    monkeypatch.setattr(threads, "available", lambda: 4)
    assert_like_xla(bumped, jnp.ones((1000, 1000)))


@pytest.mark.parametrize("width", [40, 1000], ids=["on the stack", "in scratch memory"])
def test_each_thread_has_its_own_temporaries(width, monkeypatch):
    def mixed(n):
        row = jnp.arange(width) + n
        while n % 97 != 0:
            row, n = (row[::-1] * 3 + row) % 1001, n + 1
        return row.sum()

    monkeypatch.setattr(threads, "available", lambda: 4)
    batched, starts = jax.vmap(autolist.convert(mixed)), jnp.arange(1000)
    assert is_shared(batched, starts)
    want = jax.jit(jax.vmap(autolist.convert(mixed, optimize=False)))(starts)
    np.testing.assert_array_equal(jax.jit(batched)(starts), want)


def test_threads_compile_and_call_at_once():
    def run(n):
        compiled = jax.jit(autolist.convert(smooth))
        return [float(compiled(XS[: 20 + n % 3])) for _ in range(20)]

    with ThreadPoolExecutor(6) as pool:
        for n, results in enumerate(pool.map(run, range(6))):
            assert_close(results, [smooth(XS[: 20 + n % 3])] * 20)


SCRIPT = """
import sys, warnings
import jax, jax.numpy as jnp
import autolist

assert "llvmlite" not in sys.modules
{setup}

def total(xs):
    s = xs[0]
    for x in xs:
        s = {factor} * s % 1000 + x
    return s

with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    for n in 30, 31:
        assert jax.jit(autolist.convert(total))(jnp.arange(n)) == total(list(range(n)))
print(*(warning.message for warning in caught), sep="\\n")
"""


def output_of(tmp_path, setup, factor=3):
    (tmp_path / "script.py").write_text(SCRIPT.format(setup=setup, factor=factor))
    command = [sys.executable, tmp_path / "script.py"]
    env = os.environ | {"PYTHONPATH": os.path.dirname(autolist.__path__[0])}
    return subprocess.run(command, env=env, check=True, stdout=subprocess.PIPE, text=True).stdout


def test_without_llvmlite_loops_run_on_xla_after_one_warning(tmp_path):
    (line,) = output_of(tmp_path, "sys.modules['llvmlite'] = None").splitlines()
    assert "no native kernels" in line and "AUTOLIST_BACKEND=lax" in line


def test_the_persistent_cache_finds_each_programs_own_kernel(tmp_path):
    setup = f"""
jax.config.update("jax_compilation_cache_dir", {str(tmp_path / "cache")!r})
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
"""
    entries = []
    for factor in 3, 3, 5:
        output_of(tmp_path, setup, factor)
        entries.append(len(list((tmp_path / "cache").glob("jit_total*-cache"))))
    assert entries == [2, 2, 4]


def test_an_if_that_updates_several_floats_of_a_loop_stays_a_jump():
    def unmet(demands):
        stock, lost = 40.0, 0.0
        for demand in demands:
            if demand <= stock:
                stock -= demand
            else:
                stock, lost = 9.0, lost + demand - stock
        return lost

    demands = jnp.arange(100.0) % 7
    converted = autolist.convert(unmet)
    code = compiler.scalar_form(routine_of(converted, demands)[0]).code
    assert [part.kept for part in walk(code) if isinstance(part, Fork)] == [1]
    assert jax.jit(converted)(demands) == unmet(demands)


def test_a_batch_does_not_hold_the_draws_of_all_its_examples():
    def walk(key):
        x = jnp.float32(0)
        for step in range(2000):
            x = 0.5 * x + jax.random.uniform(jax.random.fold_in(key, step))
        return x

    keys, converted = jax.random.split(jax.random.key(0), 2000), autolist.convert(walk)
    batch = jax.jit(jax.vmap(converted)).lower(keys).compile()
    assert batch.memory_analysis().temp_size_in_bytes < 2**22
    np.testing.assert_allclose(batch(keys)[7], jax.jit(converted)(keys[7]), 1e-6)
