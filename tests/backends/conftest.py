import pytest

from tests.transforms.conftest import quick_compiles, verified  # noqa: F401


@pytest.fixture(autouse=True)
def for_cpu(monkeypatch):
    """A test gets the same rewrites on any machine."""
    monkeypatch.setenv("AUTOLIST_TARGET", "cpu")


@pytest.fixture
def for_gpu(for_cpu, monkeypatch):
    monkeypatch.setenv("AUTOLIST_TARGET", "gpu")
