"""What bounds the records of a reverse-differentiated loop, and their memory."""

import jax
import jax.numpy as jnp
import pytest

import autolist
from tests.transforms.oracle import assert_close, floats, temporary_bytes


def halve(x):
    while x > 1:
        x = x / 2
    return x


WHERE = rf"test_capacity\.py\D+{halve.__code__.co_firstlineno + 1}\b"


def test_reverse_mode_asks_for_a_missing_capacity():
    with pytest.raises(autolist.ConversionError, match=WHERE) as caught:
        jax.jit(jax.grad(autolist.convert(halve)))(1000.0)
    assert "capacity" in str(caught.value)


def test_values_and_forward_mode_need_no_capacity():
    value, slope = jax.jit(lambda x: jax.jvp(autolist.convert(halve), [x], [1.0]))(1000.0)
    assert (value, slope) == (1000 / 1024, 1 / 1024)


@pytest.mark.parametrize("checkpoint", [False, True])
def test_gradient_uses_all_of_its_capacity_and_no_more(checkpoint):
    slope = jax.jit(jax.grad(autolist.convert(halve, capacity=10, checkpoint=checkpoint)))
    assert slope(1000.0) == 1 / 1024
    assert slope(0.5) == 1
    # After a function's first call, JAX reports a failed callback as a ValueError.
    with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match=f"(?s){WHERE}.*capacity"):
        jax.block_until_ready(slope(2000.0))


def test_capacity_does_not_limit_a_call_that_is_not_differentiated():
    assert jax.jit(autolist.convert(halve, capacity=3))(1024.0) == 1


def test_loop_that_the_gradient_does_not_reach_needs_no_capacity():
    converted = autolist.convert(halve)
    assert jax.jit(jax.grad(lambda w, x: w * converted(x)))(3.0, 12.0) == 0.75


def test_gradient_reports_a_list_that_outgrows_its_capacity():
    @autolist.convert(capacity=10)
    def doubled(x):
        ys = []
        while x > 1:
            x = x / 2
            ys += [x, x]
        return sum(ys)

    slope = jax.jit(jax.grad(doubled))
    assert_close(slope(32.0), 2 * 31 / 32)
    with pytest.raises(jax.errors.JaxRuntimeError, match="capacity"):
        jax.block_until_ready(slope(64.0))


def fixed(y, steps):
    for _ in range(steps):
        y = y + 0.01 * jnp.sin(y)
    return y.sum()


def to_a_tolerance(y, steps):
    while y.max() > 1e-3:
        y = y - 0.01 * jnp.sin(y)
    return y.sum()


@pytest.mark.parametrize("fn", [fixed, to_a_tolerance])
def test_checkpoints_take_at_most_15_times_the_memory_for_100_times_the_steps(fn):
    def memory(steps, checkpoint=True):
        converted = autolist.convert(fn, capacity=steps, checkpoint=checkpoint)
        return temporary_bytes(jax.grad(lambda y: converted(y, steps)), floats(1024))

    short, long = memory(101), memory(10_100)
    assert long <= 15 * short
    assert long < 10_100 * floats(1024).nbytes / 10  # A tenth of keeping every state.
    assert long < memory(10_100, checkpoint=False) / 2
