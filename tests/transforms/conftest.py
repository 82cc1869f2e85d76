import jax
import pytest


@pytest.fixture(autouse=True)
def quick_compiles():
    """Most of these tests' time would go to optimising machine code that runs once."""
    name = "jax_disable_most_optimizations"
    before = jax.config.read(name)
    jax.config.update(name, True)
    yield
    jax.config.update(name, before)


@pytest.fixture(autouse=True)
def verified(monkeypatch):
    """The IR is checked after each pass."""
    monkeypatch.setenv("AUTOLIST_VERIFY", "1")
