import sys

import jax
import pytest

from tests.cuda import emulation
from tests.transforms.conftest import quick_compiles  # noqa: F401


@pytest.fixture(autouse=True)
def without_a_gpu():
    if sys.platform != "linux" or jax.default_backend() != "cpu":
        pytest.skip("the emulation is for Linux, where JAX runs on the CPU")


@pytest.fixture
def gpu(without_a_gpu):
    with emulation.emulated() as device:
        yield device
