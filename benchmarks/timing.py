"""Times contenders in turns, in one process, and prints Markdown tables."""

import gc
import os
import platform
import statistics
import time
from typing import NamedTuple

import jax
import numpy as np
from workloads import ema, floats

import autolist


class Timing(NamedTuple):
    first: float
    steady: float
    result: object


def timed(call):
    start = time.perf_counter()
    result = jax.block_until_ready(call())
    return time.perf_counter() - start, result


def race(calls, seconds=1.0, rounds=7):
    """Each call's first time and its median time. Taking turns spreads any noise over all."""
    firsts = {}
    for name, call in calls.items():
        gc.collect()  # With TensorFlow loaded, a full collection takes longer than a first call.
        firsts[name] = timed(call)
    samples = {name: [] for name in calls}
    deadline = time.perf_counter() + seconds
    while rounds > 0 or time.perf_counter() < deadline:
        rounds -= 1
        for name, call in calls.items():
            samples[name].append(timed(call)[0])
    return {
        name: Timing(first, statistics.median(samples[name]), result)
        for name, (first, result) in firsts.items()
    }


def check(got, want, what):
    got, want = np.asarray(got, float), np.asarray(want, float)
    scale = np.median(np.abs(want[np.isfinite(want)]))
    np.testing.assert_allclose(got, want, 2e-3, 2e-3 * scale, err_msg=what, strict=True)


def start():
    """Say what is being measured, and pay the costs of a process's first loop."""
    print(
        f"JAX {jax.__version__}, Python {platform.python_version()}, "
        f"{jax.devices()[0].device_kind}, {platform.machine()} with {os.cpu_count()} threads."
    )
    for fn in autolist.convert(ema), jax.jit(autolist.convert(ema)):
        jax.block_until_ready(fn(floats(20)))


def heading(*cells):
    print()
    row(*cells)
    row("---", *["---:"] * (len(cells) - 1))


def row(*cells):
    print(f"| {' | '.join(map(_text, cells))} |", flush=True)


def _text(cell):
    if isinstance(cell, float):
        return f"{cell:,.0f}" if abs(cell) >= 100 else f"{cell:.{2 + (0 < cell < 0.1)}f}"
    return "-" if cell is None else f"{cell:,}" if isinstance(cell, int) else str(cell)
