"""Products, linear algebra and Fourier transforms."""

from __future__ import annotations

import jax.numpy as jnp

from autolist.runtime.library.ndarrays import operands
from autolist.runtime.library.ndarrays.functions.common import (
    INDEX,
    inexact,
    together,
    twin,
)
from autolist.runtime.library.ndarrays.operands import (
    as_array,
    boxed,
    no_rule,
    on_jax,
)
from autolist.runtime.library.ndarrays.table import rule
from autolist.runtime.values.padded import AnyArray


@rule("dot inner outer vdot kron cross")
def _product(name: str, a: object, b: object) -> AnyArray:
    x, y = together(a, b)
    result = as_array(twin(name, x, y), x.dtype)
    return boxed(result) if name == "cross" else result


@rule("tensordot")
def _tensordot(name: str, a: object, b: object, axes: object = 2) -> AnyArray:
    return boxed(twin(name, *together(a, b), axes=axes))


@rule("einsum")
def _einsum(name: str, subscripts: str, /, *arrays: object, optimize: object = False) -> AnyArray:
    given = together(*arrays)
    if type(subscripts) is not str or given[0].dtype.kind not in "fc" and given[0].dtype != INDEX:
        raise no_rule("`np.einsum` with these arguments")
    return on_jax(jnp.einsum, subscripts, *given)


@rule("convolve")
def _convolve(name: str, a: object, v: object, mode: str = "full") -> AnyArray:
    x, y = together(a, v)
    if x.dtype.kind not in "fc":
        raise no_rule("`np.convolve` of ints")
    return twin(name, x, y, mode=mode)


@rule("linalg.norm")
def _norm(
    name: str, x: object, ord: object = None, axis: object = None, keepdims: bool = False
) -> AnyArray:
    return twin(name, *inexact(x), ord=ord, axis=axis, keepdims=keepdims)


@rule("linalg.det")
def _determinant(name: str, a: object) -> AnyArray:
    return twin(name, *inexact(a))


@rule("linalg.solve linalg.inv linalg.cholesky")
def _solved(name: str, /, *arrays: object) -> AnyArray:
    given = together(*(x for array in arrays for x in inexact(array)))
    options = {"symmetrize_input": False} if name == "linalg.cholesky" else {}
    result = twin(name, *given, **options)
    finite = on_jax(jnp.isfinite, result)
    operands.leave_to_numpy_unless(finite, "a singular matrix, or a NaN", "Check the matrix")
    return result


@rule("fft.fft fft.ifft fft.rfft fft.irfft")
def _transform(name: str, a: object, n: object = None, axis: object = -1) -> AnyArray:
    return twin(name, *inexact(a), n=n, axis=axis)


@rule("fft.fft2 fft.ifft2 fft.fftn fft.ifftn")
def _transform_all(name: str, a: object) -> AnyArray:
    return twin(name, *inexact(a))


@rule("fft.fftshift fft.ifftshift")
def _shifted(name: str, x: object, axes: object = None) -> AnyArray:
    return twin(name, as_array(x), axes=axes)
