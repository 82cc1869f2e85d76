"""Metropolis sampling of a banana-shaped density, with burn-in, thinning and many chains.

The `if` on the data becomes a branch in the compiled loop. The `if` on the step's number does not
depend on the data, so the list's length is known and the chains stack under `vmap`.

    python examples/mcmc.py [plot.png]
"""

import sys

import jax
import jax.numpy as jnp

import autolist


def log_density(point):
    """x is standard normal, and y is normal around x squared, so the mean is (0, 1)."""
    x, y = point
    return -(x**2) / 2 - 2 * (y - x**2) ** 2


@autolist.convert(strict=True)
def metropolis(key, steps=20_000, burn_in=1000, thin=10):
    point, accepted, samples = jnp.zeros(2), 0, []
    for step in range(steps):
        key, move, toss = jax.random.split(key, 3)
        proposal = point + jax.random.normal(move, (2,))
        if jnp.log(jax.random.uniform(toss)) < log_density(proposal) - log_density(point):
            point = proposal
            accepted += 1
        if step >= burn_in and step % thin == 0:
            samples.append(point)
    return jnp.stack(samples), accepted / steps


def plot(samples, path):
    from matplotlib.figure import Figure

    figure = Figure(layout="constrained")
    axes = figure.subplots()
    axes.plot(*samples.T, ".", markersize=2, alpha=0.3)
    axes.set(xlabel="x", ylabel="y")
    figure.savefig(path)


def main(path=None):
    chains, rates = jax.vmap(metropolis)(jax.random.split(jax.random.key(0), 8))
    samples = chains.reshape(-1, 2)
    x, y = samples.mean(0)
    print(f"{len(samples)} samples, with {rates.mean():.0%} of the proposals accepted")
    print(f"Mean: ({x:.2f}, {y:.2f})")
    if path:
        plot(samples, path)


if __name__ == "__main__":
    main(*sys.argv[1:])
