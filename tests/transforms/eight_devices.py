"""Tests that need eight devices. `test_devices.py` runs them in a process of their own."""

import re
import runpy
from pathlib import Path

import jax
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import autolist
from tests.transforms.oracle import assert_close, in_numpy, slope
from tests.transforms.sharded_programs import PROGRAMS, XS, energy

pytestmark = pytest.mark.filterwarnings("error::autolist.StagingWarning")

EACH_PROGRAM = pytest.mark.parametrize("fn", PROGRAMS, ids=lambda fn: fn.__name__)


def spread(kind):
    mesh = jax.make_mesh((8,), ("d",), (kind,))
    return mesh, jax.device_put(XS, NamedSharding(mesh, P(None, "d")))


def loss_and_slope(fn, xs):
    def loss(w):
        return np.square(np.sum(in_numpy(fn)(w, xs), 0)).sum()

    return np.array([loss(0.75), slope(loss, 0.75, 1)])


def without_gathering(fn, *args):
    compiled = jax.jit(fn).lower(*args).compile()
    assert not re.search("all-gather|all-to-all", compiled.as_text())
    return compiled(*args)


@EACH_PROGRAM
@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit], ids=["auto", "explicit"])
def test_jit_keeps_the_elements_sharded(fn, kind):
    mesh, xs = spread(kind)
    loss = autolist.convert(energy(fn), capacity=32)
    with jax.set_mesh(mesh):
        ys, derivative = without_gathering(
            lambda w, xs: (
                autolist.convert(fn, capacity=32)(w, xs),
                jax.value_and_grad(loss)(w, xs),
            ),
            0.75,
            xs,
        )
        assert ys[-1].addressable_shards[0].data.shape == (2, 4)
        assert_close(ys, in_numpy(fn)(0.75, XS))
    assert_close(derivative, loss_and_slope(fn, XS), 1e-3)


@EACH_PROGRAM
def test_direct_call_keeps_the_elements_sharded(fn):
    ys = autolist.convert(fn)(0.75, spread(AxisType.Auto)[1])
    assert ys[-1].addressable_shards[0].data.shape == (2, 4)
    assert_close(ys, in_numpy(fn)(0.75, XS))


@EACH_PROGRAM
def test_shard_map_runs_a_loop_of_its_own_on_each_device(fn):
    mesh, xs = spread(AxisType.Auto)
    loss = autolist.convert(energy(fn), capacity=32)
    total = jax.shard_map(
        lambda w, xs: jax.lax.psum(loss(w, xs), "d"),
        mesh=mesh,
        in_specs=(P(), P(None, "d")),
        out_specs=P(),
    )
    want = sum(loss_and_slope(fn, part) for part in np.split(np.asarray(XS), 8, axis=1))
    value, derivative = without_gathering(
        lambda w, xs: (total(w, xs), jax.grad(total)(w, xs)), 0.75, xs
    )
    assert_close([value, derivative], want, 1e-3)


def test_loop_in_shard_map_can_stop_on_a_collective():
    def shrink(x):
        steps = 0
        while jax.lax.pmax(abs(x).max(), "d") > 0.01:
            x, steps = x / 2, steps + 1
        return x, steps

    mesh, xs = spread(AxisType.Auto)
    spec = P(None, "d")
    run = jax.shard_map(autolist.convert(shrink), mesh=mesh, in_specs=spec, out_specs=(spec, P()))
    x, steps = jax.jit(run)(xs)
    assert steps == np.ceil(np.log2(abs(XS).max() / 0.01))
    assert_close(x, XS / 2 ** int(steps))


def test_each_device_has_its_own_trip_count_and_checks():
    def triangle(ns):
        total = 0
        for i in range(ns[0]):
            assert i < 8
            for j in range(i):
                total += j
        return ns * 0 + total

    mesh, _ = spread(AxisType.Auto)
    converted = autolist.convert(triangle)
    run = jax.jit(jax.shard_map(converted, mesh=mesh, in_specs=P("d"), out_specs=P("d")))
    assert run(np.arange(8)).tolist() == [triangle(np.array([n])).item() for n in range(8)]
    with pytest.raises(jax.errors.JaxRuntimeError, match="AssertionError"):
        jax.block_until_ready(run(np.arange(8) + 2))


def test_example(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "sharded.py"))["main"]()
    layout, *results = capsys.readouterr().out.splitlines()
    assert layout.endswith("(8192, 3); each of 8 devices holds (1024, 3)")
    one, every = ([float(x) for x in re.findall(r"-?\d+\.\d+", line)] for line in results)
    assert len(one) == 2
    assert_close(every, one, 1e-3)
