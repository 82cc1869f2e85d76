"""Refusals that only a library's objects can cause."""

import jax.numpy as jnp

from tests.library.support import library
from tests.refusals.support import refused

nnx = library("flax.nnx")


@refused("`deterministic` of a Dropout would depend on the iteration or the data")
def test_a_flag_that_the_data_decides(xs, fixed):
    dropout, total = nnx.Dropout(0.5, rngs=nnx.Rngs(0)), 0.0
    for x in xs:
        dropout.train()
        total += dropout(jnp.ones(4)).sum()
        if x > 0:
            dropout.eval()
            total += dropout(x)
            if fixed:
                dropout.train()
    return total
