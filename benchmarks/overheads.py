"""What a progress bar adds to a loop of about a second, and `import autolist` to `import jax`."""

import io
import subprocess
import sys
import time

import jax
import jax.numpy as jnp
from tqdm import trange

import autolist

ROUNDS = 5
SCREEN = io.StringIO()
IMPORT = """
import time, jax
start = time.perf_counter()
import autolist
middle = time.perf_counter()
autolist.convert
print(middle - start, time.perf_counter() - middle)
"""


@autolist.convert(strict=True)
def iterate(x, steps, with_bar):
    # A body this small has the most to lose.
    for _ in trange(steps, file=SCREEN) if with_bar else range(steps):
        x = jnp.sin(x) + 0.5
    return x


def seconds(fn, steps, with_bar):
    start = time.perf_counter()
    fn(jnp.array(1.0), steps, with_bar).block_until_ready()
    jax.effects_barrier()
    return time.perf_counter() - start


def main():
    steps = int(10**7 / min(seconds(iterate, 10**7, False) for _ in range(3)))
    runs = {"called directly": iterate, "under jit": jax.jit(iterate, static_argnums=(1, 2))}
    for name, fn in runs.items():
        rounds = [(seconds(fn, steps, False), seconds(fn, steps, True)) for _ in range(ROUNDS)]
        bare, shown = map(min, zip(*rounds))
        print(f"{name}: {bare:.3f} s, with a bar {shown:.3f} s ({shown / bare - 1:+.1%})")
    outputs = [subprocess.check_output([sys.executable, "-c", IMPORT]) for _ in range(ROUNDS)]
    first, rest = (1000 * min(map(float, column)) for column in zip(*map(bytes.split, outputs)))
    print(f"import autolist, after jax: {first:.0f} ms; the first use of convert: {rest:.0f} ms")


if __name__ == "__main__":
    main()
