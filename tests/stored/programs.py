"""The functions and types that the stored pickles name, so they must stay where they are."""

from typing import NamedTuple

import jax.numpy as jnp

import autolist


class Point(NamedTuple):
    x: object
    y: object


def halvings(x, floor):
    path = [x]
    while path[-1] > floor:
        path.append(path[-1] / 2)
    return path


@autolist.convert(capacity=8)
def countdown(n):
    path = [n]
    while path[-1] > 0:
        path.append(path[-1] - 1)
    return jnp.stack(path)
