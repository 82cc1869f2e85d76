"""What `jit` adds to a call, and what conversion, a progress bar and the import cost."""

import functools
import io
import subprocess
import sys
import time
import timeit
import warnings

import jax
import jax.numpy as jnp
import numpy as np
from tqdm import trange
from workloads import ema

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


def relax(u, sweeps):
    for _ in range(sweeps):
        u[1:-1] = 0.5 * (u[:-2] + u[2:])
    return np.abs(np.diff(u)).max()


def with_no_rule(u, sweeps):
    return np.linalg.eigvals(np.diag(u)).max() + relax(u, sweeps)


def calls_of_jit():
    """A cached call beside that of `jax.jit`, and a call that runs in Python beside Python's."""
    u, bare = np.linspace(0, 1, 16), jax.jit(lambda u, n: (u * n, u.sum()))
    compiled, in_python = autolist.jit(relax, strict=True), autolist.jit(with_no_rule)
    calls = (
        lambda: compiled(u, 2),
        lambda: list(map(np.asarray, bare(u, 2))),
        lambda: in_python(u, 20),
        lambda: with_no_rule(u, 20),
    )
    with warnings.catch_warnings(action="ignore"):
        rounds = [[timeit.timeit(call, number=1000) for call in calls] for _ in range(ROUNDS)]
    ours, theirs, fallen, python = (1000 * min(column) for column in zip(*rounds))
    print(f"a cached call of autolist.jit: {ours:.0f} µs; of jax.jit: {theirs:.0f} µs")
    print(f"a call that runs in Python: {fallen:.0f} µs; undecorated: {python:.0f} µs")


def counting(n):
    counts = {}
    for i in range(n):
        if i % 3 and i > 5:
            counts[i % 50] = counts.get(i % 50, 0) + i * i
    return counts


def comprehension(n):
    return [i * i for i in range(n) if i % 3]


def with_a_dict_comprehension(n):
    return {i: i * i for i in range(n) if i % 3}


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


@autolist.convert
def decorated(n):
    return n if n < 2 else decorated(n - 1) + decorated(n - 2)


def converted_python():
    """Converted code that has no use for JAX, over the same code unconverted."""
    cases = [(fn, 100_000) for fn in (counting, comprehension, with_a_dict_comprehension)]
    for fn, n in (counting, 100), *cases, (fibonacci, 27):

        def best(make, number=1, n=n):
            return min(
                timeit.timeit(functools.partial(make(), n), number=number) for _ in range(ROUNDS)
            )

        often, calls = autolist.convert(fn), 1 + 10_000 // n * (fn is counting)
        first = best(lambda fn=fn: autolist.convert(fn)) / best(lambda fn=fn: fn)
        later = best(lambda fn=often: fn, calls) / best(lambda fn=fn: fn, calls)
        print(f"{fn.__name__}({n}), over Python's time: {first:.1f} at first, {later:.1f} later")
    ours, python = (
        min(timeit.repeat(lambda fn=fn: fn(27), number=1, repeat=ROUNDS))
        for fn in (decorated, fibonacci)
    )
    print(f"fibonacci(27), through its decorator, over Python's time: {ours / python:.1f}")


def halvings(xs):
    x, count = xs.sum(), 0
    while x > 1:
        x, count = x / 2, count + 1
    return x, count


def above_half(xs):
    return jnp.stack([x for x in xs if x > 0.5])


def direct_calls():
    """Small loops that have been called often, beside the same under `jax.jit`."""
    xs = jnp.linspace(0, 1, 100)
    for fn in ema, halvings, above_half:
        calls = [
            lambda form=form: jax.block_until_ready(form(xs))
            for form in (autolist.convert(fn), jax.jit(autolist.convert(fn, checks=False)))
        ]
        ours, theirs = (1e4 * min(timeit.repeat(x, number=100, repeat=ROUNDS)) for x in calls)
        print(f"{fn.__name__}, called directly: {ours:.0f} µs; under jax.jit: {theirs:.0f} µs")


def main():
    calls_of_jit()
    direct_calls()
    converted_python()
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
