"""Times the same source under autolist and under Numba, in float64. Below 1 is faster.

python benchmarks/versus_numba.py [names] [--worst 1.5] [--mean 0.5]
"""

import argparse
import math
import runpy
import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import kernels
import numba
import numpy as np
import timing

import autolist


def on_jax(folder):
    """The kernels, with `jax.numpy` in the place of NumPy. Conversion needs them in a file."""
    path, source = Path(folder, "kernels.py"), Path(kernels.__file__).read_text()
    path.write_text(source.replace("import numpy as np", "import jax.numpy as np"))
    return runpy.run_path(str(path))


def compare(name, rival, own):
    """Prints a row, and gives our time over Numba's."""
    results = (x if isinstance(x, tuple) else (x,) for x in (own.result, rival.result))
    for got, want in zip(*results, strict=True):
        got, want = np.asarray(got, float), np.asarray(want, float)
        np.testing.assert_allclose(got, want, 1e-7, 1e-9, err_msg=name, strict=True)
    timing.row(name, 1e3 * rival.steady, own.steady / rival.steady, own.first / rival.first)
    return own.steady / rival.steady


def orbit_length(n):
    steps = 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


def time_to_settle(rate):
    level, steps = 1.0, 0
    while level > 1e-3:
        level -= rate * level / (1.0 + level)
        steps += 1
    return steps


def batches(seconds):
    """`vmap` over 1,000 examples with different trip counts, beside `prange`."""
    rng = np.random.default_rng(0)
    examples = {
        orbit_length: rng.integers(1, 10**12, 1000),
        time_to_settle: 10 ** rng.uniform(-3, -1, 1000),
    }
    timing.heading("`vmap`", "`prange`, ms", "run time", "first call")
    ours, theirs = {}, {}
    for fn, xs in examples.items():
        ours[fn.__name__] = partial(jax.jit(jax.vmap(autolist.convert(fn))), jnp.asarray(xs))
        theirs[fn.__name__] = partial(with_prange(numba.njit(fn)), xs)
    # Not in turns, as Numba's idle threads spin, and would keep a CPU from ours.
    ours, theirs = (
        {name: timing.race({name: call}, seconds / 2)[name] for name, call in calls.items()}
        for calls in (ours, theirs)
    )
    for name, own in ours.items():
        compare(name, theirs[name], own)


def with_prange(one):
    @numba.njit(parallel=True)
    def each(xs):
        out = np.empty(len(xs), np.int64)
        for k in numba.prange(len(xs)):
            out[k] = one(xs[k])
        return out

    return each


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help="run only these kernels, or `vmap`")
    parser.add_argument("--seconds", type=float, default=1.0, help="timing budget a kernel")
    parser.add_argument("--worst", type=float, default=math.inf, help="fail above this ratio")
    parser.add_argument("--mean", type=float, default=math.inf, help="same, geometric mean")
    options = parser.parse_args()
    arguments = kernels.arguments(np.random.default_rng(0))
    if unknown := set(options.names) - {"vmap", *(kernel.__name__ for kernel in arguments)}:
        parser.error(f"no such kernel: {', '.join(sorted(unknown))}")

    timing.start()
    jax.config.update("jax_enable_x64", True)
    print(f"Numba {numba.__version__}.")
    numba.njit(lambda x: x.sum())(np.ones(2))  # The first compilation also loads the compiler.
    timing.heading("kernel", "Numba, ms", "run time", "first call")
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        ported = on_jax(folder)
        for kernel, args in arguments.items():
            if (name := kernel.__name__) in options.names or not options.names:
                compiled = jax.jit(autolist.convert(ported[name], strict=True))
                calls = {
                    "Numba": partial(numba.njit(kernel), *args),
                    "autolist": partial(compiled, *jax.device_put(args)),
                }
                ratios.append(compare(name, *timing.race(calls, options.seconds).values()))
    mean, worst = statistics.geometric_mean(ratios or [1]), max(ratios, default=0)
    if ratios:
        summary = f"geometric mean {mean:.2f}, median {statistics.median(ratios):.2f}"
        print(f"\nautolist over Numba: {summary}, worst {worst:.2f}.")
    if "vmap" in options.names or not options.names:
        batches(options.seconds)  # Last, as Numba's idle threads spin.
    return int(bool(ratios) and (mean > options.mean or worst > options.worst))


if __name__ == "__main__":
    sys.exit(main())
