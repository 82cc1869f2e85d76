"""Moving, joining and splitting."""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

import jax.numpy as jnp

from autolist.runtime.heap import births
from autolist.runtime.library.ndarrays import making, operands, ufuncs
from autolist.runtime.library.ndarrays.functions.common import (
    together,
    twin,
)
from autolist.runtime.library.ndarrays.operands import (
    as_array,
    boxed,
    common_dtype,
    dtype_of,
    no_rule,
    on_jax,
    require_constant,
)
from autolist.runtime.library.ndarrays.table import rule
from autolist.runtime.values import containers
from autolist.runtime.values.padded import AnyArray, is_array


@rule("reshape")
def _reshape(name: str, a: object, shape: object) -> AnyArray:
    return boxed(on_jax(jnp.reshape, as_array(a), making.as_shape(shape)))


@rule("transpose")
def _transpose(name: str, a: object, axes: object = None) -> AnyArray:
    return twin(name, as_array(a), axes=axes)


@rule("flip expand_dims")
def _along(name: str, a: object, axis: object = None) -> AnyArray:
    return twin(name, as_array(a), axis=axis)


@rule("squeeze")
def _squeeze(name: str, a: object, axis: object = None) -> AnyArray:
    array = as_array(a)
    return boxed(twin(name, array, axis=axis)) if array.ndim else array


@rule("swapaxes")
def _swap(name: str, a: object, axis1: object, axis2: object) -> AnyArray:
    return twin(name, as_array(a), axis1=axis1, axis2=axis2)


@rule("moveaxis")
def _move(name: str, a: object, source: object, destination: object) -> AnyArray:
    return twin(name, as_array(a), source=source, destination=destination)


@rule("fliplr flipud atleast_1d atleast_2d real imag")
def _plainly(name: str, a: object, /) -> AnyArray:
    if name in ("real", "imag") and not is_array(a):
        raise no_rule(f"`np.{name}` of a Python number")
    return twin(name, as_array(a))


@rule("diag tril triu")
def _by_diagonal(name: str, m: object, /, k: object = 0) -> AnyArray:
    return twin(name, as_array(m), k=k)


@rule("diagonal")
def diagonal(name: str, a: object, offset: object = 0) -> AnyArray:
    return twin(name, as_array(a), offset=offset)


@rule("roll")
def _roll(name: str, a: object, shift: object, axis: object = None) -> AnyArray:
    require_constant(axis)
    by = as_array(shift) if operands.is_traced(shift) else shift
    return on_jax(jnp.roll, as_array(a), by, axis)


@rule("tile")
def _tile(name: str, A: object, reps: object) -> AnyArray:
    return on_jax(jnp.tile, as_array(A), making.as_shape(reps))


@rule("repeat")
def _repeat(name: str, a: object, repeats: object, axis: object = None) -> AnyArray:
    require_constant(repeats)
    if type(repeats) is not int or repeats < 0:
        raise no_rule("`np.repeat` by an array")
    return twin(name, as_array(a), repeats=repeats, axis=axis)


@rule("pad")
def _pad(name: str, array: object, pad_width: object, mode: str = "constant") -> AnyArray:
    if mode not in ("constant", "edge", "wrap"):
        raise no_rule(f"`np.pad` with mode={mode!r}")
    return twin(name, as_array(array), pad_width=pad_width, mode=mode)


@rule("take")
def _take(name: str, a: object, indices: object, axis: int | None = None) -> AnyArray:
    array, places = as_array(a), as_array(indices)
    array = on_jax(jnp.ravel, array) if axis is None else array
    require_constant(axis)
    ufuncs.require_within(places, array.shape[axis or 0])
    return twin(name, array, places, axis=axis or 0)


def _joined(name: str, arrays: object, **options: object) -> AnyArray:
    if containers.has_runs(arrays):
        dtype = dtype_of(arrays)
        if (result := twin(name, arrays, **options)).dtype != dtype:
            raise no_rule(f"`np.{name}` of a list whose elements differ in dtype")
        return as_array(result)
    if type(arrays) not in (list, tuple):
        raise no_rule(f"`np.{name}` of what is not a list or a tuple")
    return twin(name, together(*cast(Sequence[object], arrays)), **options)


@rule("concatenate stack")
def _join(name: str, arrays: object, axis: object = 0) -> AnyArray:
    return _joined(name, arrays, axis=axis)


@rule("hstack vstack column_stack")
def _pile(name: str, tup: object) -> AnyArray:
    return _joined(name, tup)


@rule("append")
def _append(name: str, arr: object, values: object, axis: object = None) -> AnyArray:
    return twin(name, *together(arr, values), axis=axis)


@rule("split array_split")
def _split(name: str, ary: object, indices_or_sections: object, axis: object = 0) -> object:
    parts = twin(name, as_array(ary), indices_or_sections=indices_or_sections, axis=axis)
    return births.new(list(cast(Sequence[AnyArray], parts)))


@rule("copyto", on_host=False)
def _copy_to(name: str, dst: object, src: object) -> None:
    ufuncs.stored(dst, ufuncs.fitted(as_array(src, common_dtype(dst, src)), dst))
