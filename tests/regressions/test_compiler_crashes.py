"""Programs that XLA can fail to compile. One that would end the process runs in its own."""

import os
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import pytest

import autolist

REMAINDER_BY_A_LENGTH_THAT_STARTS_AT_ZERO = """
import autolist, jax, jax.numpy as jnp

def f(xs):
    items = []
    for x in xs:
        if xs[0] > x:
            items.extend([x, items[2 % len(items)] if items else 1.0])
        else:
            items.append(x)
    return items

xs = jnp.arange(12.0)
assert list(jax.jit(autolist.convert(f))(xs)) == f(xs)
"""


def test_remainder_by_a_length_that_starts_at_zero(tmp_path):
    script = tmp_path / "program.py"
    script.write_text(REMAINDER_BY_A_LENGTH_THAT_STARTS_AT_ZERO)
    env = {**os.environ, "PYTHONPATH": str(Path(autolist.__file__).parents[1])}
    done = subprocess.run([sys.executable, script], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("start, clamp", [(3.0, abs), (3, jax.nn.relu)])
def test_a_short_loop_that_clamps_its_state_in_a_branch(start, clamp):
    def f(xs):
        w = start
        for x in xs:
            w = w + 2
            if x > 0:
                w = clamp(w)
        return w

    assert jax.jit(autolist.convert(f))(jnp.sin(jnp.arange(16.0))) == 35


def test_llvm_reads_the_signs_of_the_right_register():
    """With AVX-512, this has enough live values for an index to be in `ymm16`."""

    def fn(xs):
        out = []
        for x in xs:
            if x > 0:
                if x > 1:
                    for y in xs[:9]:
                        out.append(y)
                    out.append(-9.0)
        return out

    xs = jnp.array([-3.0, 2, -2, -1, 4, -3, 1, -1, 0, 3, 2, 2] * 2)
    got = jax.jit(autolist.convert(fn, capacity=512))(xs)
    assert list(map(float, got)) == list(map(float, fn(xs)))
