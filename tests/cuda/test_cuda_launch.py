"""The launch, against a stand-in driver. The `gpu` fixture fails a test if that has a complaint."""

import ctypes
import functools

import jax
import jax.numpy as jnp
import pytest

import autolist
from autolist.backends.cuda import compiler, driver, grids, launcher, ptx
from tests.cuda import emulation
from tests.cuda.emulation import setting
from tests.kernels.support import backends

XS = jnp.linspace(1.5, 40, 130)
NO_DEVICE, OUT_OF_RESOURCES = 100, 701


def halvings(x):
    while x > 1:
        x = x * 0.5
    return x


def run(xs=XS):
    return jax.jit(jax.vmap(autolist.convert(halvings)))(xs).tolist()


@pytest.fixture
def new_process(gpu, monkeypatch):
    monkeypatch.setattr(launcher, "_started", functools.cache(launcher._started.__wrapped__))


@pytest.mark.parametrize("size", [2, 63, 64, 65, 130])
def test_the_grid_covers_every_example_and_no_more(size, gpu):
    assert run(XS[:size]) == [halvings(x) for x in XS[:size]]
    assert gpu.threads == [size]


@pytest.mark.parametrize(
    ("status", "name"), [(OUT_OF_RESOURCES, "CUDA_ERROR_LAUNCH_OUT_OF"), (9999, "an unknown error")]
)
def test_a_failed_launch_is_an_error_with_a_remedy(status, name, gpu):
    with setting("launch_status", status):
        with pytest.raises(jax.errors.JaxRuntimeError, match=f"{name}.*Unset AUTOLIST_BACKEND"):
            run()
    assert run()[0] == 0.75


def test_xlas_own_error_is_passed_on_if_it_has_no_stream(gpu):
    with setting("has_no_stream", True, ctypes.c_bool):
        with pytest.raises(jax.errors.JaxRuntimeError, match="XLA FFI GPU context"):
            run()
    assert gpu.launches == 0


def assert_left_to_xla(gpu, why):
    with pytest.warns(autolist.StagingWarning, match=f"no CUDA kernels: .*{why}") as caught:
        assert run() == run() == [halvings(x) for x in XS]
    assert len(caught) == 1 and gpu.launches == 0
    assert why in backends(halvings, XS[9])[0]


def test_with_no_driver(gpu, new_process, monkeypatch):
    monkeypatch.setattr(driver, "FILE", "libcuda.so.0")
    assert_left_to_xla(gpu, "libcuda.so.0")


def test_with_a_driver_that_lacks_a_function(gpu, new_process, monkeypatch):
    monkeypatch.setattr(driver, "FILE", "libm.so.6")
    assert_left_to_xla(gpu, "older than CUDA 12")


def test_with_no_device(gpu, new_process):
    with setting("init_status", NO_DEVICE):
        assert_left_to_xla(gpu, "CUDA_ERROR_NO_DEVICE")


def test_with_an_old_gpu(gpu, new_process):
    with setting("capability", 61):
        assert_left_to_xla(gpu, "GPU 1 has compute capability 6.1")


def test_with_no_libdevice(gpu, new_process, monkeypatch):
    monkeypatch.setattr(ptx, "_LIBDEVICE", "libdevice.0.bc")
    monkeypatch.setattr(ptx, "libdevice", ptx.libdevice.__wrapped__)
    assert_left_to_xla(gpu, "CUDA_HOME")


def test_the_stand_in_sees_threads_that_share_a_temporary(gpu, monkeypatch):
    def middle(x):
        seen = [x]
        while seen[-1] > 1:
            seen.append(seen[-1] * 0.5)
        return seen[len(seen) // 2]

    monkeypatch.setattr(grids._ThreadWriter, "place", lambda self, home, index: index)
    jax.jit(jax.vmap(autolist.convert(middle, capacity=201)))(XS).block_until_ready()
    assert "is_free_of_races" in emulation.complaint()


def test_the_stand_in_sees_an_access_past_the_end(gpu, monkeypatch):
    def off_by_one(*args, text=compiler._text):
        return text(*args).replace("urem  i64 %v0, 7", "add i64 %v0, 1")

    monkeypatch.setattr(compiler, "_text", off_by_one)
    run(XS[:7])
    assert "not buffer" in emulation.complaint()
