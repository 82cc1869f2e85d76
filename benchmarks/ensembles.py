"""Many small simulations that branch and stop early: as plain Python, and as hand-written `lax`.

Each is written for one example, and run under `vmap`. `rival_numba_cuda.py` has them a third time.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

#: The most steps of one example.
STEPS = 2000
#: Of the Van der Pol oscillator.
END_TIME, TOLERANCE = 10.0, 1e-4
#: Of the random walk to a barrier.
DRIFT, NOISE = 0.001, 0.05


def van_der_pol(mu, x, v):
    return v, mu * (1 - x * x) * v - x


def heun_step(mu, x, v, h):
    """The next state, and its distance from Euler's as a share of the tolerance."""
    dx, dv = van_der_pol(mu, x, v)
    ex, ev = van_der_pol(mu, x + h * dx, v + h * dv)
    error = 0.5 * h * (abs(ex - dx) + abs(ev - dv)) / TOLERANCE
    return x + 0.5 * h * (dx + ex), v + 0.5 * h * (dv + ev), error


def resized(h, error):
    return h * jnp.clip(0.9 / jnp.sqrt(error + 1e-6), 0.2, 2.0)


def adaptive_ode(mu):
    t, x, v, h = jnp.float32(0), jnp.float32(2), jnp.float32(0), jnp.float32(0.01)
    while t < END_TIME:
        new_x, new_v, error = heun_step(mu, x, v, h)
        if error <= 1:
            t, x, v = t + h, new_x, new_v
        h = jnp.minimum(resized(h, error), END_TIME + 1e-4 - t)
    return x


def adaptive_ode_lax(mu):
    def step(state):
        t, x, v, h = state
        new_x, new_v, error = heun_step(mu, x, v, h)
        t, x, v = (jnp.where(error <= 1, *pair) for pair in [(t + h, t), (new_x, x), (new_v, v)])
        return t, x, v, jnp.minimum(resized(h, error), END_TIME + 1e-4 - t)

    start = tuple(map(jnp.float32, (0, 2, 0, 0.01)))
    return lax.while_loop(lambda state: state[0] < END_TIME, step, start)[1]


def first_passage(key):
    x = jnp.float32(0)
    for step in range(STEPS):
        x += DRIFT + NOISE * jax.random.normal(jax.random.fold_in(key, step))
        if x > 1:
            return step
    return STEPS


def first_passage_lax(key):
    def walk(state):
        step, x = state
        return step + 1, x + (DRIFT + NOISE * jax.random.normal(jax.random.fold_in(key, step)))

    def goes_on(state):
        return (state[0] < STEPS) & (state[1] <= 1)

    steps, x = lax.while_loop(goes_on, walk, (0, jnp.float32(0)))
    return steps - (x > 1)


def double_well(x):
    return 2 * (x * x - 1) ** 2


def metropolis(key):
    """The mean of x**2 along one chain."""
    x, total = jnp.float32(0), jnp.float32(0)
    for step in range(STEPS):
        move, chance = jax.random.uniform(jax.random.fold_in(key, step), (2,))
        proposal = x + 2 * move - 1
        if chance < jnp.exp(double_well(x) - double_well(proposal)):
            x = proposal
        total += x * x
    return total / STEPS


def metropolis_lax(key):
    def walk(step, state):
        x, total = state
        move, chance = jax.random.uniform(jax.random.fold_in(key, step), (2,))
        proposal = x + 2 * move - 1
        x = jnp.where(chance < jnp.exp(double_well(x) - double_well(proposal)), proposal, x)
        return x, total + x * x

    return lax.fori_loop(0, STEPS, walk, (jnp.float32(0), jnp.float32(0)))[1] / STEPS


def mandelbrot(point):
    x, y = jnp.float32(0), jnp.float32(0)
    for step in range(STEPS):
        if x * x + y * y > 4:
            return step
        x, y = x * x - y * y + point[0], 2 * x * y + point[1]
    return STEPS


def mandelbrot_lax(point):
    def iterate(state):
        step, x, y = state
        return step + 1, x * x - y * y + point[0], 2 * x * y + point[1]

    def goes_on(state):
        step, x, y = state
        return (step < STEPS) & (x * x + y * y <= 4)

    return lax.while_loop(goes_on, iterate, (0, jnp.float32(0), jnp.float32(0)))[0]


def keys(size: int) -> Array:
    return jax.random.split(jax.random.key(0), size)


def points(size: int) -> Array:
    width = int(size**0.5)
    row, column = np.divmod(np.arange(size), width)
    return jnp.asarray(np.stack([2.5 * column / width - 2, 2.5 * row / width - 1.25], 1), "float32")


@dataclasses.dataclass(frozen=True)
class Ensemble:
    plain: Callable[[Array], object]
    by_hand: Callable[[Array], Array]
    #: Gives so many examples.
    make: Callable[[int], Array]
    size: int = 2**16

    @property
    def name(self) -> str:
        return self.plain.__name__


ENSEMBLES = [
    Ensemble(adaptive_ode, adaptive_ode_lax, lambda size: jnp.linspace(0.1, 5.0, size)),
    Ensemble(first_passage, first_passage_lax, keys),
    Ensemble(metropolis, metropolis_lax, keys),
    Ensemble(mandelbrot, mandelbrot_lax, points, 2**20),
]


def disagreement(ours: Array, theirs: Array) -> float:
    """The share of examples that differ. A last bit can tip a comparison, so a few always may."""
    return float(np.mean(~np.isclose(ours, theirs, rtol=1e-2, atol=1e-2)))
