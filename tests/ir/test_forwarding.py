"""A read that is answered from the writes before it gives what the written array would."""

import jax
import numpy as np
import pytest
from jax import lax

from autolist.ir.program import Program
from autolist.passes import forwarding

SHAPES = [(1, 1), (1, 24), (20, 1), (3, 4), (2, 7), (5, 1), (1, 9)]


@pytest.mark.parametrize("seed", range(16))
def test_any_overlap(seed):
    rng = np.random.default_rng(seed)
    *written, read = (SHAPES[k] for k in rng.integers(len(SHAPES), size=3))
    data, *blocks = (rng.random(shape, np.float32) for shape in [(20, 24), *written])

    def run(data, first, second, starts):
        for block, at in (first, starts[0]), (second, starts[1]):
            data = lax.dynamic_update_slice(data, block, at, allow_negative_indices=False)
        return [lax.dynamic_slice(data, starts[2], read, allow_negative_indices=False)]

    # They are close together, so that most overlap, and some are out of range.
    starts = np.int8(rng.integers(-2, 26, (200, 1, 2)) + rng.integers(-2, 3, (200, 3, 2)))
    program = Program.of(jax.make_jaxpr(run)(data, *blocks, starts[0]).jaxpr)
    lighter = forwarding.reads_forwarded(program)
    assert "dynamic_update_slice" not in [eqn.primitive.name for eqn in lighter.eqns]
    got, expected = (
        jax.jit(lambda s, fn=fn: lax.map(lambda at: fn(data, *blocks, at), s))(starts)
        for fn in (lighter, run)
    )
    np.testing.assert_array_equal(got, expected)
