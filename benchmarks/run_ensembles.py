"""Times each ensemble beside `vmap` of hand-written `lax` and, on a GPU, beside numba-cuda.

AUTOLIST_BACKEND=cuda python benchmarks/run_ensembles.py
"""

import argparse
import importlib
import importlib.util
from functools import partial

import jax
import numpy as np
import timing
from ensembles import ENSEMBLES, disagreement

import autolist

#: The share of examples in which rounding may tip a comparison, and so change the result.
TIPPED = 0.02


def measure(ensemble, size, seconds):
    examples = jax.block_until_ready(ensemble.make(size))
    ours = jax.jit(jax.vmap(autolist.convert(ensemble.plain)))
    calls = {"lax": partial(jax.jit(jax.vmap(ensemble.by_hand)), examples)}
    times = timing.race(calls | {"jit": partial(ours, examples)}, seconds, rounds=3)
    if jax.default_backend() != "cpu" and importlib.util.find_spec("numba_cuda"):
        rival = importlib.import_module("rival_numba_cuda").call_for(ensemble.name, examples)
        (time,) = timing.race({"numba": rival}, seconds / 2, rounds=3).values()
        times["numba"] = time._replace(result=time.result.copy_to_host())
    assert "custom_call @autolist_" in ours.lower(examples).as_text(), "it is not a kernel"
    for name, time in times.items():
        share = disagreement(np.asarray(time.result), times["lax"].result)
        assert share <= TIPPED, f"{name} differs from lax in {share:.1%} of the examples"
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", type=int, help="the examples of each; a CPU wants about 4,096")
    options = parser.parse_args()
    timing.start()
    timing.heading("ensemble", "examples", "autolist, ms", "over `lax`", "over numba-cuda")
    for ensemble in ENSEMBLES:
        times = measure(ensemble, size := options.size or ensemble.size, 1.0)
        ours = times["jit"].steady
        ratios = [ours / times[name].steady if name in times else None for name in ("lax", "numba")]
        timing.row(ensemble.name, size, 1e3 * ours, *ratios)


if __name__ == "__main__":
    main()
