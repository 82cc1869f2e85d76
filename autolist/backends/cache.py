"""Compiled loops for direct calls, found again by the structure of their traces."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from jax.extend import core

from autolist.ir import history
from autolist.ir.loop import Loop
from autolist.ir.program import Program
from autolist.runtime.core import buffer
from autolist.runtime.core.avals import typed
from autolist.runtime.core.recent import Recent

T = TypeVar("T")

#: Rules for derivatives are new objects at every trace, and a direct call never runs them.
_DERIVATIVE_RULES = frozenset(["jvp_jaxpr_fun", "fwd_jaxpr_thunk", "bwd", "out_trees"])


@dataclasses.dataclass(frozen=True, eq=False)
class Identity:
    """Compares by identity, and keeps its object alive so that the identity stays its own."""

    value: object

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Identity) and other.value is self.value

    def __hash__(self) -> int:
        return id(self.value)


class Fingerprint:
    """Equal for two programs only if they compute the same function."""

    def __init__(self, *parts: object) -> None:
        self._key = _key(parts)
        self._hash = hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fingerprint) and self._key == other._key

    def __hash__(self) -> int:
        return self._hash


def _structure(inputs: Sequence[Any], eqns: Sequence[Any], outputs: Sequence[Any]) -> Hashable:
    numbers = {var: i for i, var in enumerate(inputs)}

    def atoms(items: Sequence[Any]) -> Hashable:
        return tuple(
            (atom.aval, _key(atom.val)) if isinstance(atom, core.Literal) else numbers[atom]
            for atom in items
        )

    steps = []
    for eqn in eqns:
        params = tuple(
            (name, _key(value))
            for name, value in eqn.params.items()
            if name not in _DERIVATIVE_RULES
        )
        steps.append((eqn.primitive, atoms(eqn.invars), params, eqn.ctx))
        for var in eqn.outvars:
            numbers[var] = len(numbers)
    return tuple(var.aval for var in inputs), tuple(steps), atoms(outputs)


def _key(value: object) -> object:
    if isinstance(value, Fingerprint):
        return value
    if isinstance(value, Program):
        return _structure(value.inputs, value.eqns, value.outputs)
    if isinstance(value, Loop):  # All that its results depend on, besides its body.
        roles = len(value.inputs.consts), len(value.outputs.carry), len(value.outputs.emitted)
        count = value.length, value.is_fixed, value.ends_itself
        return roles, count, tuple(value.strides), value.keeps_last, value.optimize
    if isinstance(value, core.Jaxpr | core.ClosedJaxpr):
        inner = value.jaxpr if isinstance(value, core.ClosedJaxpr) else value
        return _key(Program.of(inner)), _key(getattr(value, "consts", ()))
    if isinstance(value, tuple | list):
        return tuple(map(_key, value))
    if isinstance(value, float | complex):
        return type(value), repr(complex(value))
    if isinstance(value, jax.Array | jax.Ref):
        return Identity(value)
    if hasattr(value, "__array__") and not isinstance(value, type):
        array = np.asarray(value)
        return array.dtype, array.shape, array.tobytes()
    try:
        hash(value)
    except TypeError:
        return Identity(value)
    return type(value), value


_compiled = Recent(256)


def is_compiled(key: Fingerprint) -> bool:
    return _compiled.get(key) is not None


def call(
    key: Fingerprint,
    make: Callable[[], Callable[..., T]],
    avals: Sequence[Any],
    args: Sequence[Any],
    donated: Sequence[int] = (),
) -> T:
    """Run the compiled function for `key`. If there is none, `make` gives one to compile."""

    def jitted() -> Callable[..., T]:
        fn = make()
        return jax.jit(lambda *values: fn(*map(typed, values, avals)), donate_argnums=donated)

    arguments = list(map(_argument, args, avals))
    compiled: Callable[..., T] | None = _compiled.get(key)
    if compiled is None:
        _compiled.put(key, compiled := jitted())
    elif history.is_recording():  # The passes only run while the function is traced.
        jax.eval_shape(jitted(), *arguments)
    return compiled(*arguments)


def _argument(value: object, aval: jax.core.ShapedArray) -> object:
    if isinstance(value, jax.Array | jax.Ref):
        return value
    return (
        buffer.cast(value, aval.dtype)
        if aval.dtype in buffer.WIDE_DTYPES
        else np.array(value, aval.dtype)  # The program may outlast the call, so it gets a copy.
    )
