"""Converted code under the less common parts of JAX."""

import functools
import os
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import checkify

import autolist
from tests.faults.support import assert_same, both_ways, cases, staged

XS = jnp.linspace(2.0, 3.0, 20)


def constant_made_before(x):
    with jax.ensure_compile_time_eval():
        total = jnp.zeros(())
        for value in XS:
            total += value
    return x + total


def constant_made_in_a_body(x):
    for _ in range(20):
        with jax.ensure_compile_time_eval():
            total = jnp.zeros(())
            for value in XS:
                total += value
        x += total
    return x


@pytest.mark.filterwarnings("ignore::autolist.StagingWarning")
@both_ways
@cases("fn", constant_made_before, constant_made_in_a_body)
def test_a_loop_under_ensure_compile_time_eval_runs_every_iteration(fn, way):
    x = jnp.zeros(())
    assert_same(way(autolist.convert(fn))(x), way(fn)(x))


def test_checkify_finds_no_nan_in_a_branch_that_is_not_taken():
    def total_of_logs(x):
        for i in range(20):
            if i > 0:
                x += jnp.log(i - 0.5)
        return x

    def error_of(fn):
        return jax.jit(checkify.checkify(fn, errors=checkify.float_checks))(1.0)[0].get()

    assert error_of(autolist.convert(total_of_logs)) == error_of(total_of_logs)


def guarded_quotient(xs):
    total = 0.0
    for x in xs:
        if x != 0:
            total += jnp.sqrt(x * x - 0.5) / x + 7 // x.astype(int)
    return total


def skipping_missing_data(xs):
    total = 0.0
    for x in jnp.where(xs > 5, jnp.inf, xs):
        if jnp.isfinite(x):
            total += x - x * x
    return total


def unguarded_logarithm(xs):
    total = 0.0
    for x in xs:
        if x < 5:
            total += jnp.log(x - 1)
    return total


@pytest.mark.parametrize(
    ("fn", "fails"),
    [(guarded_quotient, False), (skipping_missing_data, False), (unguarded_logarithm, True)],
)
def test_checkify_reports_only_what_python_runs(fn, fails):
    checked = checkify.checkify(staged(fn), errors=checkify.float_checks)
    assert (jax.jit(checked)(jnp.arange(20.0))[0].get() is not None) == fails


# Refs


def until_large(ref, xs):
    for x in xs:
        jax.ref.addupdate(ref, 0, x)
        if x > 2.5:
            break


def by_index(ref, xs):
    for i, x in enumerate(xs):
        if x > 2.2:
            ref[i % 2] += x * ref[0] + 1


def while_small(ref, xs):
    while ref[0] < 9:
        ref[...] = ref[...] + xs[0]


@both_ways
@cases("fn", until_large, by_index, while_small)
def test_a_loop_writes_to_a_ref(fn, way):
    def after_running(fn):
        ref = jax.new_ref(jnp.zeros(2))
        fn(ref, XS)
        return ref[...]

    assert_same(after_running(way(staged(fn))), after_running(fn))


def test_under_vmap_a_finished_example_writes_to_no_ref():
    def run(fn, xs):
        ref = jax.new_ref(jnp.zeros(2) * xs[0])
        fn(ref, xs)
        return ref[...]

    batch = jnp.stack([XS, XS + 0.3])
    got = jax.jit(jax.vmap(functools.partial(run, staged(until_large))))(batch)
    assert_same(got, jnp.stack([run(until_large, xs) for xs in batch]))


# Meshes


def sum_of_logs(xs):
    total = 0.0
    for x in xs:
        total += jnp.log(x)
    return total


def every_other_step(xs):
    for i in range(20):
        if i % 2:
            xs = jnp.sin(xs) / xs
    return xs.sum()


def with_a_matrix(xs):
    total = 0.0
    for i in range(20):
        total += (jnp.eye(12) * i @ xs).max() * jnp.prod(xs)
    return total


@cases("fn", sum_of_logs, every_other_step, with_a_matrix)
def test_vmap_of_grad_works_on_an_explicitly_sharded_batch(fn):
    """Runs this file as a script, as the number of devices is fixed when JAX starts."""
    env = os.environ | {
        "JAX_PLATFORMS": "cpu",
        "XLA_FLAGS": "--xla_force_host_platform_device_count=4",
        "PYTHONPATH": str(Path(autolist.__file__).parents[1]),
    }
    command = [sys.executable, __file__, fn.__name__]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]


def compare_on_a_mesh(fn):
    mesh = jax.make_mesh((4,), ("batch",), axis_types=(jax.sharding.AxisType.Explicit,))
    with jax.set_mesh(mesh):
        batch = jax.device_put(np.ones((8, 12), np.float32), jax.P("batch"))
        expected = jax.jit(jax.vmap(jax.grad(fn)))(batch)
        assert_same(jax.jit(jax.vmap(jax.grad(autolist.convert(fn))))(batch), expected)


if __name__ == "__main__":
    compare_on_a_mesh(globals()[sys.argv[1]])


def test_staging_leaks_no_tracer():
    def settle(xs):
        out, a = [], jnp.zeros(2)
        for x in xs:
            if x > 2.5:
                out.append(jnp.cos(x))
                a[0] += x
        return sum(out) + a[0]

    xs = jnp.linspace(2.0, 3.0, 20)
    with jax.checking_leaks():
        direct, traced = autolist.convert(settle)(xs), jax.jit(autolist.convert(settle))(xs)
    np.testing.assert_allclose([direct, traced], (jnp.cos(xs) + xs)[10:].sum(), rtol=1e-5)
