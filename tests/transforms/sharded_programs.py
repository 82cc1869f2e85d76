"""Loops over rows of shape (particles, 4), whose particles can be spread over devices."""

import jax.numpy as jnp

from tests.transforms.oracle import floats

#: Twenty steps of sixteen particles.
XS = floats(20, 16, 4)


def recurrence(w, xs):
    ys = [xs[0]]
    for x in xs:
        ys.append(jnp.tanh(w * ys[-1] + x))
    return ys


def until_small(w, xs):
    ys = [xs[0]]
    while (ys[-1] ** 2).mean() > 1e-2:
        ys.append(w * jnp.sin(ys[-1]))
    return ys


def filtered(w, xs):
    level, kept = 0.0, []
    for x in xs:
        level = w * level + x
        if x.sum() > 0:
            kept.append(level)
        if len(kept) == 6:
            break
    return kept


def reads_back(w, xs):
    ys = [xs[0]]
    for i, x in enumerate(xs):
        ys.append(jnp.sin(w * ys[i // 2] + x))
    return ys


PROGRAMS = [recurrence, until_small, filtered, reads_back]


def energy(fn):
    return lambda w, xs: (jnp.stack(fn(w, xs)).sum(0) ** 2).sum()
