"""What the rules have in common."""

from __future__ import annotations

import operator

import jax.numpy as jnp
import numpy as np

from autolist.runtime.library.ndarrays import operands
from autolist.runtime.library.ndarrays.operands import (
    as_array,
    dtype_of,
    no_rule,
    on_jax,
    require_constant,
)
from autolist.runtime.values.padded import AnyArray

INDEX, DOUBLE = np.dtype(np.int64), np.dtype(np.float64)


def twin(name: str, *arrays: object, **options: object) -> AnyArray:
    """`jax.numpy`'s function of this name, with options that must be constants."""
    require_constant(options)
    if operands.is_traced(options):
        raise no_rule(f"`np.{name}` with an option that depends on the data")
    return on_jax(operator.attrgetter(name)(jnp), *arrays, **options)


def together(*values: object) -> list[AnyArray]:
    """As arrays of one dtype. A Python number counts as the array that it makes."""
    dtype = np.result_type(*map(dtype_of, values))
    return [as_array(value, dtype) for value in values]


def inexact(*values: object) -> list[AnyArray]:
    arrays = together(*values)
    return arrays if arrays[0].dtype.kind in "fc" else [as_array(x, DOUBLE) for x in arrays]


def real(name: str, array: AnyArray) -> AnyArray:
    if array.dtype.kind == "c":
        raise no_rule(f"`np.{name}` of complex numbers")
    return array
