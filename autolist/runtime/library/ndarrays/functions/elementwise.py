"""What treats each element by itself, and is no ufunc."""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np

from autolist.runtime.branching import conditions
from autolist.runtime.library.ndarrays import operands, ufuncs
from autolist.runtime.library.ndarrays.functions.common import (
    DOUBLE,
    real,
    together,
    twin,
)
from autolist.runtime.library.ndarrays.functions.searching import nonzero
from autolist.runtime.library.ndarrays.operands import (
    as_array,
    as_flags,
    boxed,
    common_dtype,
    dtype_of,
    no_rule,
    on_jax,
    require_constant,
)
from autolist.runtime.library.ndarrays.table import rule
from autolist.runtime.values.padded import AnyArray


@rule("where")
def _where(name: str, condition: object, /, *options: object) -> object:
    if not options:
        return nonzero("nonzero", condition)
    dtype = common_dtype(*options)
    return boxed(on_jax(jnp.where, as_flags(condition), *(as_array(x, dtype) for x in options)))


@rule("clip")
def _clip(
    name: str,
    a: object,
    a_min: object = None,
    a_max: object = None,
    *,
    min: object = None,
    max: object = None,
) -> AnyArray:
    sides: list[np.ufunc] = [np.maximum, np.minimum] * 2
    limits = [pair for pair in zip(sides, (a_min, a_max, min, max)) if pair[1] is not None]
    array = as_array(a)
    array = on_jax(jnp.copy, as_array(array, common_dtype(array, *(x for _, x in limits))))
    for ufunc, limit in limits:
        array = ufuncs.apply(ufunc, real(name, array), limit)
    return array


@rule("round around")
def rounded(name: str, a: object, decimals: object = 0) -> AnyArray:
    if (array := as_array(a)).dtype == bool:
        raise no_rule("`np.round` of bools")
    require_constant(decimals)
    if array.dtype.kind == "f" and type(decimals) is int and 0 < decimals < 16:
        scale = as_array(10.0**decimals, array.dtype)
        return ufuncs.quotient(
            ufuncs.apply(np.rint, ufuncs.apply(np.multiply, array, scale)), scale
        )
    return operands.unboxed(twin("round", array, decimals=decimals))


@rule("nan_to_num")
def _nan_to_num(name: str, x: object, *, nan: object = 0.0) -> AnyArray:
    return on_jax(jnp.copy, twin(name, as_array(x), nan=nan))


@rule("angle sinc")
def _of_floats(name: str, x: object, /) -> AnyArray:
    if dtype_of(x).kind not in "fc":
        raise no_rule(f"`np.{name}` of ints")
    return twin(name, as_array(x))


@rule("isclose allclose")
def _close(name: str, a: object, b: object, rtol: object = 1e-5, atol: object = 1e-8) -> object:
    dtype = common_dtype(a, b, 1.0)
    limits = as_array(rtol, DOUBLE), as_array(atol, DOUBLE)
    close = on_jax(jnp.isclose, as_array(a, dtype), as_array(b, dtype), *limits)
    return close if name == "isclose" else conditions.truth(on_jax(jnp.all, close))


@rule("array_equal")
def _array_equal(name: str, a1: object, a2: object) -> object:
    return conditions.truth(twin(name, *together(a1, a2)))


@rule("diff")
def _diff(name: str, a: object, n: object = 1, axis: object = -1) -> AnyArray:
    require_constant(n)
    return as_array(a) if type(n) is int and n == 0 else twin(name, as_array(a), n=n, axis=axis)


@rule("interp")
def _interp(name: str, x: object, xp: object, fp: object) -> AnyArray:
    points, knots, values = (as_array(real(name, as_array(v)), DOUBLE) for v in (x, xp, fp))
    rises = ufuncs.apply(np.greater, on_jax(jnp.diff, knots), 1e-30)
    operands.leave_to_numpy_unless(rises, "points that do not increase", "Sort `xp`")
    finite = on_jax(jnp.isfinite, on_jax(jnp.add, knots, values))
    operands.leave_to_numpy_unless(finite, "a point that is not finite", "Drop it")
    result = twin(name, points, knots, values)
    return on_jax(jnp.where, on_jax(jnp.isnan, points), points, result)
