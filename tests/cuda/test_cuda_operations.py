"""Each test of a CPU kernel's operations, again as CUDA kernels.

LLVM ends the process if it meets an operation that it has no PTX for.
"""

import ctypes

import pytest

from autolist.backends.native import launch
from tests.cuda import emulation, forcing
from tests.kernels.test_operations import *  # noqa: F403


@pytest.fixture(autouse=True)
def as_cuda_kernels(gpu, monkeypatch):
    monkeypatch.setattr(launch, "on_cpu", launch.on_gpu)
    # They are compared with XLA on a CPU.
    with forcing.everywhere(), emulation.setting("flushes_subnormals", True, ctypes.c_bool):
        yield
    assert gpu.launches
