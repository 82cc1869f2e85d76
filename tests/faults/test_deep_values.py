"""Values and code that are nested deeper than Python's stack."""

import jax
import jax.numpy as jnp
import pytest

from autolist import convert
from tests.converters.helpers import define

XS = jnp.arange(20.0)


def linked(depth):
    history = None
    for step in range(depth):
        history = (step, history)
    return history


def test_a_deeply_nested_value_can_be_returned_beside_a_list():
    def doubled(xs, history):
        return [2 * x for x in xs], history

    history = linked(3000)
    assert convert(doubled)(XS, history)[1] is history


ARMS = 100
CHAINS = {
    "elif": ["if k == 0: x -= 1", *(f"elif k == {i}: x += {i}" for i in range(1, ARMS))],
    "return": [
        "if k < 0: return -x",
        *(f"elif k <= {i}: return x * {i}" for i in range(ARMS)),
        "else: return 2 * x",
    ],
    "walrus": [
        "if (y := k) == 0: z = 0",
        *(f"elif (y := y - 1) == 0: z = {i}" for i in range(1, ARMS)),
        "else: z = y",
        "x = x + y + z",
    ],
    "match": ["match k:", *(f"    case {i}: x += {i}" for i in range(ARMS))],
    "or": [f"if {' or '.join(f'k == {3 * i}' for i in range(ARMS))}: x += 1"],
}


@pytest.mark.parametrize("static", [(), (1,)], ids=["traced", "static"])
@pytest.mark.parametrize("lines", CHAINS.values(), ids=CHAINS)
def test_a_long_chain_does_not_exhaust_the_stack(lines, static):
    fn = define("\n    ".join(["def f(x, k):", *lines, "return x"]))
    compiled = jax.jit(convert(fn), static_argnums=static)
    for k in (-1, 0, 12, 57, ARMS - 1, ARMS):
        assert compiled(1.0, k) == fn(1.0, k)
