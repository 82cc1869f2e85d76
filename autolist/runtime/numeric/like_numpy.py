"""NumPy's operations on symbolic values, in NumPy's own dtypes whatever JAX's 64-bit mode."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

from autolist import causes
from autolist.runtime.core import buffer, faults
from autolist.runtime.core.refusal import Refusal
from autolist.runtime.numeric import accurate, integers, numbers, subnormals, wide
from autolist.runtime.numeric.numbers import Number, NumpyKind
from autolist.runtime.numeric.spans import ANY, INT64, Span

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
_COMPARISONS = {UFUNCS[op]: op for op in wide.COMPARISONS}
_LOGICAL = (np.logical_and, np.logical_or, np.logical_xor, np.logical_not)


def of(array: jax.Array, span: Span = ANY) -> object:
    """`np.asarray` of a JAX array."""
    return numbers.from_array(array, NumpyKind(np.dtype(array.dtype), array.shape), span)


def as_python_number(value: object) -> object:
    """`value.item()`, for a NumPy scalar. A Python number stays as it is."""
    kind = numbers.kind_of(value)
    if not isinstance(kind, NumpyKind):
        return value
    example = numbers.sample(value).item()
    if type(value) is not Number:
        return example
    if type(example) not in numbers.PYTHON_KINDS:
        value._refuse_()
    return numbers.from_array(lax.reshape(value.array(), ()), type(example), value.span)


def call(
    fn: Callable[..., Any], args: Sequence[Any], on_device: Callable[..., Array] | None = None
) -> Any:
    """`fn(*args)`. If it depends on the data, `on_device` or else `fn` must take JAX's arrays."""
    if all(map(numbers.is_static, args)):
        return numbers.on_host(fn, args)
    samples = [numbers.sample(arg) for arg in args]
    with np.errstate(all="ignore"):
        kind = numbers.kind_of(fn(*samples))
    if not isinstance(kind, NumpyKind):
        raise Refusal(causes.NO_DEVICE_UFUNC)
    ufunc = UFUNCS.get(fn, fn)
    if isinstance(ufunc, np.ufunc):
        arrays = _operands(ufunc, args, samples)
        on_device = functools.partial(_as_in_numpy, ufunc, args)
    else:
        arrays = [arg.array() if type(arg) is Number else arg for arg in args]
    with jax.enable_x64(True):
        result = (on_device or fn)(*arrays)
    return numbers.from_array(buffer.cast(result, kind.dtype), kind)


def call_method(name: str, args: Sequence[object], options: Mapping[str, object]) -> object:
    """`args[0].name(*args[1:], **options)`."""

    def method(value: object, *rest: object) -> Array:
        return getattr(value, name)(*rest, **options)

    def on_device(*arrays: object) -> Array:
        subnormals.check_method(name, arrays, result := method(*arrays))
        return result

    return call(method, args, on_device)


def require_within(whole: Number, dtype: DTypeLike) -> None:
    """NumPy's check of a Python int that is to take this dtype."""
    limits = jnp.iinfo(dtype)
    fits = (whole >= int(limits.min)) & (whole <= int(limits.max))
    faults.require(fits, OverflowError, f"a Python integer is out of bounds for {limits.dtype}")


def as_dtype(value: object, dtype: np.dtype[np.generic]) -> Array:
    """A number, known or not, converted as NumPy converts it."""
    if type(value) is Number and value.kind is int and dtype.kind in "iu":
        require_within(value, dtype)
    elif type(value) is Number and dtype == np.float32 and value.kind is not bool:
        # A Python int is rounded twice, as it becomes a double first.
        return subnormals.cast(value.array(float if value.kind is int else None), dtype)
    return numbers.array_of(value, dtype)


def _operands(ufunc: np.ufunc, args: Sequence[Any], samples: Sequence[Any]) -> list[Any]:
    """The arguments in the dtypes of the loop that NumPy would choose."""
    if ufunc in _LOGICAL:
        return [numbers.array_of(arg != 0, np.dtype(bool)) for arg in args]
    types = [type(x) if type(x) in (int, float, complex) else np.asarray(x).dtype for x in samples]
    *dtypes, _ = ufunc.resolve_dtypes((*types, None))
    if ufunc in _COMPARISONS and all(np.dtype(kind).kind in "iu" for kind in types):
        return [_compared_int(arg, sample) for arg, sample in zip(args, samples, strict=True)]
    return list(map(as_dtype, args, dtypes))


def _compared_int(value: object, sample: object) -> Array:
    """NumPy compares ints exactly, even with a Python int that fits no dtype."""
    if type(value) is int and not INT64.lo <= value < 2**64:
        return buffer.cast(np.inf if value > 0 else -np.inf, np.dtype(float))
    is_unsigned = np.asarray(sample).dtype == np.uint64
    return numbers.array_of(value, np.dtype(np.uint64 if is_unsigned else np.int64))


def _as_in_numpy(ufunc: np.ufunc, args: Sequence[object], *arrays: Array) -> Array:
    first, name = arrays[0], ufunc.__name__
    if ufunc in _COMPARISONS and {x.dtype.name for x in arrays} == {"int64", "uint64"}:
        return integers.compare(_COMPARISONS[ufunc], *arrays)
    if first.dtype.kind in "iu":
        return _on_ints(ufunc, arrays, numbers.span_of(args[-1]))
    if first.dtype.kind != "f":
        return getattr(jnp, name)(*arrays)

    def run(*operands: Array) -> Array:
        fn = accurate.function(name)
        return wide.as_written(fn, operands) if first.dtype == np.float64 else fn(*operands)

    # Half floats are computed as wider ones. Arrays of 32-bit floats underflow as JAX's own do.
    is_scalar = not any(array.ndim for array in arrays)
    if ufunc.signature:
        subnormals.check_method(name, arrays, result := run(*arrays))
        return result
    if not (first.dtype == np.float64 or first.dtype == np.float32 and is_scalar):
        return run(*arrays)
    if ufunc in _COMPARISONS and arrays[1].dtype != first.dtype:
        return run(*arrays)
    sizes = list(map(numbers.size_of, args))
    if ufunc in _COMPARISONS:
        return subnormals.compare(_COMPARISONS[ufunc], first, arrays[1], sizes)
    return subnormals.guarded(name, run, arrays, sizes)


def _on_ints(ufunc: np.ufunc, arrays: Sequence[Array], span: Span) -> Array:
    """`span` is that of the last operand."""
    twin, first, last = getattr(jnp, ufunc.__name__), arrays[0], arrays[-1]
    if ufunc is np.power:
        faults.require((last >= 0).all(), ValueError, "an integer to a negative power")
        first, last = jnp.broadcast_arrays(first, last)
        bits = int(min(span.magnitude, 2**63)).bit_length()
        return integers.power(first, last, bits)
    if ufunc is np.gcd or ufunc is np.lcm:
        return getattr(integers, ufunc.__name__)(*arrays)
    if ufunc in (np.floor_divide, np.remainder, np.fmod):
        return jnp.where(last == 0, 0, twin(first, jnp.where(last == 0, 1, last)))
    return twin(*arrays)


def has_twin(fn: object) -> bool:
    """Whether `call` can run this function of NumPy's on the device."""
    return isinstance(fn, np.ufunc) and fn.nout == 1 and hasattr(jnp, fn.__name__)
