"""Values and code that are nested deeper than Python's stack."""

import jax.numpy as jnp

from autolist import convert

XS = jnp.arange(20.0)


def linked(depth):
    history = None
    for step in range(depth):
        history = (step, history)
    return history


def test_a_deeply_nested_value_can_be_returned_beside_a_list():
    def doubled(xs, history):
        return [2 * x for x in xs], history

    history = linked(3000)
    assert convert(doubled)(XS, history)[1] is history
