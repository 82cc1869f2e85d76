"""Programs that once made XLA end the process, so each runs in a process of its own."""

import os
import subprocess
import sys
from pathlib import Path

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
