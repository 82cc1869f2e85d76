"""The tasks that the GPU check only sets on a GPU, so that their first run is not there."""

import importlib
from pathlib import Path

import jax
import pytest

from autolist.backends.cuda import launcher

ROOT = Path(__file__).parent.parent.parent


@pytest.fixture
def worker(gpu, monkeypatch):
    for folder in "scripts", "benchmarks", "tests/cuda", "tests/corpus/cases":
        monkeypatch.syspath_prepend(ROOT / folder)
    monkeypatch.setenv("AUTOLIST_BACKEND", "native")
    return importlib.import_module("gpu_worker")


def test_an_ensemble_is_timed_on_its_kernel(worker, gpu):
    result = worker.ensemble("mandelbrot", True)
    assert result["status"] == "ok" and result["jit_over_lax"] > 0
    assert set(gpu.threads) == {result["size"]}


def test_a_rival_that_fails_costs_no_result(worker, monkeypatch):
    monkeypatch.setattr(importlib.import_module("run_ensembles"), "measure_numba", None)
    result = worker.ensemble("mandelbrot", True)
    assert result["status"] == "ok" and "TypeError" in result["numba_failed"]


def test_a_check_runs_once_on_xla_and_once_on_kernels(worker, gpu):
    names = importlib.import_module("gpu_check").on_both_back_ends
    plain, on_cuda = names(["programs_simulation.runge_kutta-jit"])
    assert worker.corpus(plain) == {"status": "ok"} and not gpu.launches
    assert worker.corpus(on_cuda) == {"status": "ok", "cuda_kernels": 1} and gpu.launches


def test_a_workload_runs_with_the_back_end_on(worker):
    assert worker.workload("filter-cuda", True)["status"] == "ok"


def test_a_task_for_kernels_fails_if_there_can_be_none(worker, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(launcher, "problem", lambda: "no driver")
    with pytest.raises(OSError, match="no driver"):
        worker.corpus("programs_simulation.runge_kutta-jit-cuda")
