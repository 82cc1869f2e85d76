"""Flags that tell a program when `vmap` has batched it, and cost nothing otherwise."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir


def _flag_primitive(
    name: str, alone: Callable[[jax.Array], jax.Array], batched: Callable[[jax.Array, int], object]
) -> Primitive:
    primitive = Primitive(name)
    primitive.def_impl(alone)
    primitive.def_abstract_eval(lambda flag: flag)
    mlir.register_lowering(primitive, mlir.lower_fun(alone, multiple_results=False))
    batching.primitive_batchers[primitive] = lambda flags, axes: batched(flags[0], axes[0])
    return primitive


def _any_along(flag: jax.Array, axis: int) -> tuple[Any, None]:
    return in_any_example.bind(jnp.any(flag, axis)), None


#: The flag, and under `vmap` whether it is set for some example.
in_any_example: Primitive = _flag_primitive("autolist_any_example", lambda flag: flag, _any_along)


#: Under `vmap` the flag. Otherwise True, so that XLA removes what it masks.
only_if_batched = _flag_primitive(
    "autolist_if_batched", lambda flag: jnp.ones_like(flag), lambda flag, axis: (flag, axis)
)
