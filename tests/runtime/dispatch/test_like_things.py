"""A loop over a list of layers, records or objects is one loop."""

import dataclasses
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import autolist
from tests.runtime.dispatch.support import Programs, assert_staged, floats

programs = Programs()
ROLLED = "direct jit rolled"


def layers(n=12):
    return [(floats(3, 3, seed=i), floats(3, seed=i)) for i in range(n)], floats(3)


@programs(layers, ROLLED + " grad numpy")
def applies_pairs(layers, x):
    for i, (w, b) in enumerate(layers[:-1]):
        x = (x @ w + b) / (1 + abs(x).sum() + i)
    return x


@programs(
    lambda n=12: ([eqx.nn.Linear(3, 3, key=jax.random.key(i)) for i in range(n)], floats(3)), ROLLED
)
def applies_modules(layers, x):
    for layer in layers:
        x = jnp.tanh(layer(x))
    return x


class Stage(NamedTuple):
    weight: float
    is_kept: bool
    name: str


@programs(lambda n=12: ([Stage(i / 7, i % 3 == 0, "a") for i in range(n)], floats(3)), ROLLED)
def keeps_python_numbers_static(stages, x):
    kept = []
    for stage in stages:
        x = x * stage.weight + 1
        if stage.is_kept:
            kept.append(x)
    return jnp.stack(kept).reshape(len(stages) // 3, 3)


@dataclasses.dataclass
class Body:
    position: object
    speed: object
    bounces: int = 0

    def move(self, pull):
        self.speed = self.speed + 0.1 * pull
        self.position = self.position + 0.1 * self.speed
        if abs(self.position) > 1:
            self.speed, self.bounces = -self.speed, self.bounces + 1


def bodies(n=20):
    return ([Body(x, v) for x, v in zip(jnp.asarray(floats(n)), jnp.asarray(floats(n, seed=1)))],)


@programs(bodies, "direct")
def changes_the_callers_objects(bodies):
    for _ in range(10):
        for body in bodies:
            body.move(sum(other.position - body.position for other in bodies if other is not body))
    bodies[3].bounces += 100
    return [body.bounces for body in bodies]


@programs(lambda n=20: (floats(n),), ROLLED + " numpy grad")
def changes_its_own_objects(xs):
    swarm = [Body(x, -x) for x in xs]
    for _ in range(10):
        for body in swarm:
            body.move(-body.position)
    return sum(body.position + body.bounces for body in swarm)


@programs.each
def test_list_stays_rolled(fn, args, mode, capacity):
    assert_staged(fn, args, mode, capacity)


def test_an_object_that_the_loop_picks_is_the_real_one():
    @autolist.convert
    def slow_down(bodies):
        fastest = bodies[0]
        for body in bodies:
            if body.speed > fastest.speed:
                fastest = body
        fastest.speed = 0.0
        body.bounces = 7

    [swarm] = bodies()
    with pytest.warns(autolist.StagingWarning):
        slow_down(swarm)
    assert swarm[np.argmax(floats(20, seed=1))].speed == 0 and swarm[-1].bounces == 7


def test_layers_of_several_shapes_unroll_even_if_strict():
    def fn(ws, x):
        for w in ws:
            x = x @ w
        return x

    ws = [jnp.ones((n, n + 1)) for n in range(1, 12)]
    with pytest.warns(autolist.StagingWarning, match="differ"):
        got = jax.jit(autolist.convert(fn, strict=True))(ws, jnp.ones(1))
    np.testing.assert_allclose(got, fn(ws, jnp.ones(1)))
