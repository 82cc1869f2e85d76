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
    assert "custom_call @autolist_" in ours.lower(examples).as_text(), "it is not a kernel"
    require_agreement("autolist", times["jit"].result, times["lax"].result)
    return times


def measure_numba(ensemble, size, seconds, want):
    """Its time, if there is a GPU and numba-cuda is installed."""
    if jax.default_backend() == "cpu" or not importlib.util.find_spec("numba_cuda"):
        return {}
    vars(np).setdefault("row_stack", np.vstack)  # numba-cuda 0.30 needs it, and NumPy 2.5 lacks it.
    call = importlib.import_module("rival_numba_cuda").call_for(ensemble.name, ensemble.make(size))
    times = timing.race({"numba": call}, seconds, rounds=3)
    require_agreement("numba-cuda", times["numba"].result.copy_to_host(), want)
    return times


def require_agreement(name, got, want):
    share = disagreement(got, want)
    assert share <= TIPPED, f"{name} differs from lax in {share:.1%} of the examples"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", type=int, help="the examples of each; a CPU wants about 4,096")
    options = parser.parse_args()
    timing.start()
    timing.heading("ensemble", "examples", "autolist, ms", "over `lax`", "over numba-cuda")
    for ensemble in ENSEMBLES:
        times = measure(ensemble, size := options.size or ensemble.size, 1.0)
        times |= measure_numba(ensemble, size, 0.5, times["lax"].result)
        ours = times["jit"].steady
        ratios = [ours / times[name].steady if name in times else None for name in ("lax", "numba")]
        timing.row(ensemble.name, size, 1e3 * ours, *ratios)


if __name__ == "__main__":
    main()
