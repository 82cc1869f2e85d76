import jax
import pytest

from tests.transforms.conftest import quick_compiles  # noqa: F401


@pytest.fixture(autouse=True)
def native(monkeypatch):
    if jax.default_backend() != "cpu":
        pytest.skip("kernels are for the CPU")
    monkeypatch.setenv("AUTOLIST_TARGET", "cpu")
    monkeypatch.setenv("AUTOLIST_BACKEND", "native")
