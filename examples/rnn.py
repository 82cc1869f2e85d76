"""A recurrent network, trained with Optax to recover a sine wave from noisy samples.

Both loops are plain Python: the one over time, under `vmap` and `grad`, and the one over training
steps around it. Together they compile to one program, with a live progress bar.

    python examples/rnn.py [plot.png]
"""

import sys

import jax
import jax.numpy as jnp
import optax
from tqdm import trange

import autolist

HIDDEN, LENGTH, BATCH, NOISE = 16, 60, 32, 0.5


def initial_weights(key):
    keys = jax.random.split(key, 3)
    return {
        "input": 0.3 * jax.random.normal(keys[0], (HIDDEN,)),
        "hidden": 0.9 * jax.random.orthogonal(keys[1], HIDDEN),
        "output": 0.1 * jax.random.normal(keys[2], (HIDDEN,)),
    }


@autolist.convert
def denoise(weights, xs):
    state, outputs = jnp.zeros(HIDDEN), []
    for x in xs:
        state = jnp.tanh(weights["hidden"] @ state + weights["input"] * x)
        outputs.append(weights["output"] @ state)
    return jnp.stack(outputs)


def waves(key):
    """A batch of noisy waves, and the clean ones."""
    keys = jax.random.split(key, 3)
    phase = jax.random.uniform(keys[0], (BATCH, 1), maxval=2 * jnp.pi)
    speed = jax.random.uniform(keys[1], (BATCH, 1), minval=0.2, maxval=0.3)
    clean = jnp.sin(phase + speed * jnp.arange(LENGTH))
    return clean + NOISE * jax.random.normal(keys[2], clean.shape), clean


def loss(weights, noisy, clean):
    return jnp.mean((jax.vmap(denoise, (None, 0))(weights, noisy) - clean) ** 2)


@autolist.convert(strict=True)
def train(key, steps):
    optimizer = optax.adam(0.01)
    weights = initial_weights(key)
    state, losses = optimizer.init(weights), []
    for step in trange(steps):
        value, gradient = jax.value_and_grad(loss)(weights, *waves(jax.random.fold_in(key, step)))
        updates, state = optimizer.update(gradient, state)
        weights = optax.apply_updates(weights, updates)
        losses.append(value)
    return weights, jnp.stack(losses)


def plot(weights, losses, path):
    from matplotlib.figure import Figure

    noisy, clean = waves(jax.random.key(1))
    figure = Figure(figsize=(9, 3.5), layout="constrained")
    left, right = figure.subplots(1, 2)
    left.semilogy(losses)
    left.set(xlabel="training step", ylabel="mean squared error")
    right.plot(noisy[0], ".", label="input")
    right.plot(clean[0], label="wave")
    right.plot(denoise(weights, noisy[0]), label="output")
    right.legend()
    figure.savefig(path)


def main(path=None):
    weights, losses = train(jax.random.key(0), 500)
    print(
        f"Mean squared error: {NOISE**2:.3f} in the input, {losses[-20:].mean():.3f} in the output"
    )
    if path:
        plot(weights, losses, path)


if __name__ == "__main__":
    main(*sys.argv[1:])
