"""Short loops against plain `jit`, which unrolls them. Each cell is autolist over plain `jit`."""

from functools import partial

import jax
import timing
from workloads import WORKLOADS

STEPS = 4, 8, 16, 64
#: Unrolled any further, these take XLA minutes to compile.
MOST_STEPS = {"ode": 16, "ode_grad": 16, "diffusion": 16}


def compare(work, steps):
    if steps > MOST_STEPS.get(work.name, steps):
        return None, None
    args = jax.block_until_ready(work.make(steps))
    functions = {"plain": work.jitted(work.plain, args), "ours": work.converted(args)}
    calls = {name: partial(fn, *args) for name, fn in functions.items()}
    plain, ours = timing.race(calls, seconds=0.25).values()
    timing.check(ours.result, plain.result, work.name)
    return ours.steady / plain.steady, ours.first / plain.first


def main():
    timing.start()
    titles = [f"{steps} steps" for steps in STEPS]
    timing.heading("run time", *titles, *(f"first call, {steps}" for steps in STEPS[-2:]))
    for work in WORKLOADS:
        if work.unrolls:
            steady, first = zip(*(compare(work, steps) for steps in STEPS))
            timing.row(work.name, *steady, *first[-2:])


if __name__ == "__main__":
    main()
