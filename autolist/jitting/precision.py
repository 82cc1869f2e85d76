"""Keeping a call in 64 bits while the code around it is in JAX's 32-bit mode.

`grad` and `vmap` rewrite a program after it has been traced, when the mode has been switched back,
and would then cut its doubles down. So the call gets rules of its own, which switch it on again.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar, cast

import jax
import numpy as np
from jax.extend.core import jaxpr_as_fun

from autolist.jitting.inputs import Array
from autolist.jitting.tracing import numpy_settings
from autolist.runtime.lists.tensor_list import TensorList
from autolist.runtime.numeric import numbers

T = TypeVar("T")
Flat = Callable[..., Sequence[jax.Array]]
_NARROW = {np.dtype(wide): np.dtype(narrow) for wide, narrow in ("df", "DF", "qi", "QI")}


def narrowed(result: object) -> object:
    def narrow(value: object) -> object:
        if not isinstance(value, jax.Array) or value.dtype not in _NARROW:
            return value
        if value.dtype.kind in "iu":
            numbers.require_fit(value, _NARROW[value.dtype])
        return value.astype(_NARROW[value.dtype])

    return jax.tree.map(narrow, result, is_leaf=lambda value: isinstance(value, TensorList))


def in_64_bits(program: Callable[..., object], arrays: Sequence[Array]) -> object:
    """`program(*arrays)`."""
    traced = {i: x for i, x in enumerate(arrays) if isinstance(x, jax.core.Tracer)}
    fixed = [None if i in traced else x for i, x in enumerate(arrays)]

    def call(traced: dict[int, jax.Array]) -> object:
        return program(*(traced.get(i, x) for i, x in enumerate(fixed)))

    wrapped = jax.custom_vjp(lambda traced: _wide(call, traced))
    wrapped.defvjp(
        lambda traced: _wide(lambda given: jax.vjp(call, given), traced),
        lambda pull, cotangent: _wide(lambda pair: pair[0](pair[1]), (pull, cotangent)),
    )
    return wrapped(traced)


def _wide(fn: Callable[..., T], argument: object) -> T:
    with numpy_settings():
        jaxpr, shapes = jax.make_jaxpr(fn, return_shape=True)(argument)
        results = _batched_wide(jaxpr_as_fun(jaxpr))(*jax.tree.leaves(argument))
    return cast(T, jax.tree.unflatten(jax.tree.structure(shapes), results))


def _batched_wide(fn: Flat) -> Flat:
    wrapped = jax.custom_batching.custom_vmap(lambda *arrays: list(fn(*arrays)))

    @wrapped.def_vmap
    def rule(
        size: int, is_batched: Sequence[bool], *arrays: jax.Array
    ) -> tuple[Sequence[jax.Array], list[bool]]:
        axes = [0 if flag else None for flag in is_batched]
        with numpy_settings():
            results = _batched_wide(jax.vmap(fn, axes, axis_size=size))(*arrays)
        return results, [True] * len(results)

    return cast(Flat, wrapped)
