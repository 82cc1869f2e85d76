"""Primitives that treat each element by itself."""

from __future__ import annotations

from collections.abc import Sequence

import jax

from autolist.runtime.core import avals
from autolist.runtime.shapes.interpreter import Application, in_any_order, rule


@rule(
    """add add_any sub neg real imag conj complex select_n convert_element_type copy name
    stop_gradient optimization_barrier reduce_precision bitcast_convert_type device_put
    eq ne lt le gt ge eq_to lt_to le_to is_finite sign floor ceil round and or xor not clz
    population_count shift_left shift_right_logical shift_right_arithmetic squeeze transpose
    random_wrap random_unwrap random_seed random_fold_in random_clone stack unstack""",
    in_any_order,
)
def _linear(op: Application) -> Sequence[jax.Array]:
    """These have no gradient, or one that does not depend on the operands' values."""
    return op.bind(*op.args)


@rule("pvary", in_any_order)
def _varying(op: Application) -> Sequence[jax.Array]:
    return [avals.varying(arg, frozenset(op.params["axes"])) for arg in op.args]


@rule(
    """mul div rem pow integer_pow square sqrt rsqrt cbrt abs max min clamp nextafter exp exp2 expm1
    log log2 log1p logistic sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh
    erf erfc erf_inv lgamma digamma polygamma igamma igammac igamma_grad_a zeta bessel_i0e
    bessel_i1e regularized_incomplete_beta one_minus_square mulhi polynomial""",
    in_any_order,
)
def _nonlinear(op: Application) -> Sequence[jax.Array]:
    # Scalars are broadcast and masked too: in `x[mask] / s`, padding must add no NaN to `s`.
    is_division = op.eqn.primitive.name in ("div", "rem")  # XLA dies if it folds an int over 0.
    if not (is_division or any(avals.is_inexact(atom.aval) for atom in op.eqn.invars)):
        return op.bind(*op.args)
    return op.bind(*(op.frame.filled(arg, op.result_shape, 1) for arg in op.args))


@rule("dim_as_value", in_any_order)
def _size(op: Application) -> Sequence[jax.Array]:
    return [op.frame.size(op.params["dim"]).astype(avals.of(op.eqn.outvars[0]).dtype)]
