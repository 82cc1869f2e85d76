"""Choosing how a loop runs, and how it is differentiated."""

from __future__ import annotations

import jax.numpy as jnp

from autolist.runtime.lowering import emit, gradients
from autolist.runtime.lowering.loop import Loop, Operands, Results


def run(loop: Loop, operands: Operands, optimize: bool) -> Results:
    plain = emit.as_scan if loop.is_fixed else emit.as_while
    values = [*operands.consts, *operands.arrays, *operands.carry]
    differentiable = any(jnp.issubdtype(jnp.result_type(value), jnp.inexact) for value in values)
    if loop.derivative is None or loop.is_fixed or not differentiable:
        return plain(loop, operands)
    return gradients.with_derivative(plain, loop, operands)
