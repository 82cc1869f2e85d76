"""Fits the local level model to the Nile's annual flow, by `jax.grad` through a plain loop.

The river's level is a random walk, and each year's flow is that level plus noise. A Kalman
filter gives the likelihood of the two variances, and Newton's method finds its maximum.
"""

import statistics
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import autolist


def kalman_filter(flows, noise, drift):
    # A diffuse start: the first year alone gives the level, as uncertain as one measurement.
    levels, variance, log_likelihood = [flows[0]], noise, 0.0
    for flow in flows[1:]:
        variance += drift
        error, spread = flow - levels[-1], variance + noise
        levels.append(levels[-1] + variance / spread * error)
        variance *= noise / spread
        log_likelihood -= (jnp.log(2 * jnp.pi * spread) + error**2 / spread) / 2
    return jnp.stack(levels), log_likelihood


def loss_of(run_filter):
    """The negative log likelihood, as a function of the variances' logarithms."""
    return lambda logs, flows: -run_filter(flows, *jnp.exp(logs))[1]


def fit(run_filter, flows):
    """The variances of the noise and of the level's drift that are most likely."""
    gradient = jax.grad(loss_of(run_filter))

    @jax.jit
    def newton_step(logs):
        step = jnp.linalg.solve(jax.jacfwd(gradient)(logs, flows), gradient(logs, flows))
        return logs - jnp.clip(step, -1, 1)

    logs = jnp.log(jnp.full(2, jnp.var(jnp.diff(flows)) / 3))
    for _ in range(20):
        logs = newton_step(logs)
    return jnp.exp(logs)


def milliseconds(fn, *args):
    """The time of the first call, and the median of later ones."""
    times = []
    for _ in range(8):
        start = time.perf_counter()
        jax.block_until_ready(fn(*args))
        times.append(1000 * (time.perf_counter() - start))
    return times[0], statistics.median(times[1:])


def load_flows():
    table = np.loadtxt(Path(__file__).parent / "data" / "nile.csv", delimiter=",")
    return jnp.asarray(table[:, 1], jnp.float32)


def main():
    flows = load_flows()
    converted = autolist.convert(kalman_filter)
    print(f"The generated code:\n\n{autolist.to_code(kalman_filter)}\n")

    variances = fit(converted, flows)
    print(f"Fitted to {len(flows)} years of the Nile's flow:")
    print(f"  variance of the noise  {variances[0]:8,.0f}")
    print(f"  variance of the level  {variances[1]:8,.0f}\n")

    print(f"{'Time in ms':32}{'first call':>12}{'later calls':>13}")
    for name, fn in (("converted", converted), ("unconverted", kalman_filter)):
        runs = {
            "called directly": (fn, flows, *variances),
            "under jit": (jax.jit(fn), flows, *variances),
        }
        for way, run in runs.items():
            first, later = milliseconds(*run)
            print(f"  {f'{name}, {way}':30}{first:12,.1f}{later:13,.3f}", flush=True)


if __name__ == "__main__":
    main()
