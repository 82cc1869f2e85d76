"""NumPy's operations on symbolic values, in NumPy's own dtypes whatever JAX's 64-bit mode."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from autolist.runtime.core import buffer, faults
from autolist.runtime.core.refusal import Refusal
from autolist.runtime.numeric import numbers, wide
from autolist.runtime.numeric.numbers import Number, NumpyKind
from autolist.runtime.numeric.spans import ANY, Span

#: The operators, as NumPy spells them.
UFUNCS: dict[Any, np.ufunc] = {
    operator.add: np.add, operator.sub: np.subtract, operator.mul: np.multiply,
    operator.truediv: np.divide, operator.floordiv: np.floor_divide, operator.mod: np.remainder,
    operator.pow: np.power, operator.matmul: np.matmul, operator.neg: np.negative,
    operator.pos: np.positive, abs: np.absolute, operator.invert: np.invert,
    operator.and_: np.bitwise_and, operator.or_: np.bitwise_or, operator.xor: np.bitwise_xor,
    operator.lshift: np.left_shift, operator.rshift: np.right_shift,
    operator.lt: np.less, operator.le: np.less_equal, operator.gt: np.greater,
    operator.ge: np.greater_equal, operator.eq: np.equal, operator.ne: np.not_equal,
}  # fmt: skip


def of(array: Any, span: Span = ANY) -> Any:
    """`np.asarray` of a JAX array."""
    return numbers.from_array(array, NumpyKind(np.dtype(array.dtype), array.shape), span)


def as_python_number(value: Any) -> Any:
    """`value.item()`, for a NumPy scalar. A Python number stays as it is."""
    kind = numbers.kind_of(value)
    if not isinstance(kind, NumpyKind):
        return value
    example = numbers.sample(value).item()
    if type(value) is not Number:
        return example
    if type(example) not in numbers.PYTHON_KINDS or kind.dtype == np.uint64:
        value._refuse()
    return numbers.from_array(lax.reshape(value.array(), ()), type(example), value.span)


def call(fn: Callable[..., Any], args: Sequence[Any], on_device: Any = None) -> Any:
    """`fn(*args)`. If it depends on the data, `on_device` or else `fn` must take JAX's arrays."""
    if all(map(numbers.is_static, args)):
        return numbers.on_host(fn, args)
    samples = [numbers.sample(arg) for arg in args]
    with np.errstate(all="ignore"):
        kind = numbers.kind_of(fn(*samples))
    if not isinstance(kind, NumpyKind):
        raise Refusal(
            "this cannot take a Python or NumPy number that depends on traced data",
            "Use the matching function of `jax.numpy`",
        )
    ufunc = UFUNCS.get(fn, fn)
    if isinstance(ufunc, np.ufunc):
        arrays, on_device = _operands(ufunc, args, samples), _as_in_numpy(ufunc)
    else:
        arrays = [arg.array() if type(arg) is Number else arg for arg in args]
    with jax.enable_x64(True):
        result = (on_device or fn)(*arrays)
    return numbers.from_array(buffer.cast(result, kind.dtype), kind)


def _operands(ufunc: np.ufunc, args: Sequence[Any], samples: Sequence[Any]) -> list[Any]:
    """The arguments in the dtypes of the loop that NumPy would choose."""
    types = [type(x) if type(x) in (int, float, complex) else np.asarray(x).dtype for x in samples]
    *dtypes, result = ufunc.resolve_dtypes((*types, None))
    if result.kind == "b" and int in map(type, samples) and dtypes[0].kind in "iu":
        dtypes = [np.dtype(np.int64)] * len(dtypes)  # NumPy compares with a Python int exactly.
    return list(map(numbers.array_of, args, dtypes))


def _as_in_numpy(ufunc: np.ufunc) -> Callable[..., Any]:
    twin = getattr(jnp, ufunc.__name__)

    def run(*arrays: Any) -> Any:
        divisor = arrays[-1]
        if divisor.dtype.kind not in "iu":
            return wide.as_written(twin, arrays) if divisor.dtype == np.float64 else twin(*arrays)
        if ufunc is np.power:
            faults.require((divisor >= 0).all(), ValueError, "an integer to a negative power")
        if ufunc not in (np.floor_divide, np.remainder, np.fmod):
            return twin(*arrays)
        return jnp.where(divisor == 0, 0, twin(arrays[0], jnp.where(divisor == 0, 1, divisor)))

    return run


def has_twin(fn: Any) -> bool:
    """Whether `call` can run this function of NumPy's on the device."""
    return isinstance(fn, np.ufunc) and fn.nout == 1 and hasattr(jnp, fn.__name__)
