"""Turning what NumPy would take for an array into a traced one, of NumPy's dtype for it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import ParamSpec, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import DTypeLike

from autolist import causes
from autolist.runtime.branching import distribute
from autolist.runtime.core import context, faults, provenance
from autolist.runtime.core.refusal import NeedsValues, Refusal, because_of
from autolist.runtime.core.rules import Function
from autolist.runtime.core.symbolic import Symbolic
from autolist.runtime.dispatch import escape
from autolist.runtime.heap import storage
from autolist.runtime.numeric import arithmetic, like_numpy, numbers
from autolist.runtime.numeric.numbers import Number
from autolist.runtime.values import containers, padded, unify
from autolist.runtime.values.choice import Choice
from autolist.runtime.values.forms import Scalar
from autolist.runtime.values.padded import AnyArray, is_array

P = ParamSpec("P")
T = TypeVar("T")
DType = np.dtype[np.generic]
#: A Python number takes the dtype of the array beside it. Such a one is named by its type.
WEAK = int, float, complex
DTYPES = frozenset(map(np.dtype, "?bBhHiIlLqQefdFD"))


def is_traced(*values: object) -> bool:
    return any(isinstance(x, jax.Array | Symbolic) for x in escape.everything_in(values))


def is_array_like(value: object) -> bool:
    is_number = numbers.kind_of(value) is not None or type(value) is complex
    return is_number or is_array(value) or type(value) in (list, tuple, range)


def no_rule(what: str) -> Refusal:
    return Refusal(causes.NO_NUMPY_RULE.of(what=what))


def refusing(fn: Callable[P, T]) -> Callable[P, T]:
    """JAX's exceptions are not NumPy's, so the user's `except` must not see them."""

    @functools.wraps(fn)
    def run(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return fn(*args, **kwargs)
        except Exception as error:
            raise because_of(error) from error

    return run


def on_jax(fn: Function, *args: object, **options: object) -> AnyArray:
    """Call a function of JAX's as converted code would, with views and traced sizes."""
    session = context.session()
    gate = session.gate
    session.gate = gate._replace(rules=gate.rules.for_jax)
    try:
        return cast(AnyArray, gate.call(fn)(*args, **options))
    finally:
        session.gate = gate


def rule_for(fn: object) -> Callable[..., AnyArray]:
    """What runs in place of one of NumPy's functions."""
    return cast(Callable[..., AnyArray], context.gate().call(fn))


def require_constant(*values: object) -> None:
    """Have the function compiled for the values of those of its numbers that these come from."""
    if given := numbers.given_in(*escape.everything_in(values)):
        raise NeedsValues(given)


def leave_to_numpy_unless(ok: AnyArray, what: str, remedy: str) -> None:
    """Where the data makes any of `ok` false, the call runs again in Python."""
    cause = causes.LEFT_TO_NUMPY.of(what=what, remedy=remedy)
    faults.refuse_unless(on_jax(jnp.all, ok), cause)


def boxed(array: AnyArray) -> AnyArray:
    """Note a result that is an array in NumPy, and not a scalar, even if it has no dimensions."""
    if not array.ndim:
        array = lax.copy_p.bind(array)  # JAX may have handed back the scalar that went in.
        context.session().boxed[id(array)] = array
    return array


def is_boxed(array: object) -> bool:
    return id(array) in context.session().boxed


def unboxed(array: AnyArray) -> AnyArray:
    return cast(jax.Array, lax.copy_p.bind(array)) if is_boxed(array) else array


def checked_dtype(given: object) -> DType:
    dtype = np.dtype(cast(DTypeLike, given))
    if dtype not in DTYPES:
        raise no_rule(f"the dtype {dtype}")
    return dtype


def promotion_type(value: object) -> DType | type:
    """What `value` counts as when NumPy promotes it."""
    kind = numbers.kind_of(value) or type(value)
    return cast(type, kind) if kind in WEAK else dtype_of(value)


def dtype_of(value: object) -> DType:
    """That of `np.array(value)`."""
    if is_array(value) or isinstance(value, np.ndarray | np.generic):
        return checked_dtype(value.dtype)
    if type(value) is Number:
        return np.dtype(getattr(value.kind, "dtype", value.kind))
    if not is_traced(value):
        return checked_dtype(np.asarray(value).dtype)
    if type(value) not in (list, tuple):
        raise no_rule(f"an array made of {_described(value)}")
    items = cast(Sequence[object], value)
    if not containers.has_runs(items):
        return np.result_type(*map(dtype_of, items))
    form = unify.element_form(containers.settled(items), unify.as_private)
    if form.variety or form.constants():
        raise no_rule("an array made of a list whose elements differ in type")
    kinds = [leaf.kind if isinstance(leaf, Scalar) else leaf.stored.dtype for leaf in form.leaves]
    return np.result_type(
        *(getattr(kind, "dtype", kind) if isinstance(kind, tuple) else kind for kind in kinds)
    )


def _described(value: object) -> str:
    return "a value whose type depends on the data" if type(value) is Choice else "such an object"


def common_dtype(*values: object) -> DType:
    kinds = map(promotion_type, values)
    return np.result_type(*(kind(0) if isinstance(kind, type) else kind for kind in kinds))


def as_array(value: object, dtype: DType | None = None) -> AnyArray:
    """`np.asarray(value, dtype)`."""
    dtype = dtype_of(value) if dtype is None else dtype
    if is_array(value):
        return _cast(storage.latest(value), dtype)
    if type(value) is Number:
        return _number_as(value, dtype)
    if not is_traced(value):
        return constant(np.asarray(value, dtype))
    if type(value) is Choice:
        return cast(AnyArray, distribute.over(value, lambda option: as_array(option, dtype)))
    if type(value) not in (list, tuple):
        raise no_rule(f"an array made of {_described(value)}")
    items = cast(Sequence[object], value)
    if not containers.has_runs(items):
        return on_jax(jnp.stack, [as_array(item, dtype) for item in items])
    stack = on_jax(jnp.array, items)
    if stack.dtype != dtype_of(items):
        raise no_rule("an array made of a list whose elements differ in dtype")
    return _cast(stack, dtype)


def as_flags(value: object) -> AnyArray:
    return as_array(value, np.dtype(bool))


def constant(value: np.ndarray[tuple[int, ...], DType]) -> jax.Array:
    """A traced array with memory of its own."""
    checked_dtype(value.dtype)
    return cast(jax.Array, lax.copy_p.bind(np.array(value)))


def _number_as(number: Number, dtype: DType) -> AnyArray:
    if number.kind is float and dtype.kind in "iu":
        number = arithmetic.apply(int, number)
    if number.kind is int and dtype.kind in "iu":
        return like_numpy.as_dtype(number, dtype)
    array = number.array(dtype_of(number))
    # A NumPy value that the host replays has no memory that a write could reach.
    return _cast(provenance.view(array.copy(), array) if array.ndim else array, dtype)


def _cast(array: AnyArray, dtype: DType) -> AnyArray:
    if array.dtype == dtype and not padded.data_of(array).weak_type:
        return array
    if dtype.kind == "b":
        return on_jax(jnp.not_equal, array, 0)
    if array.dtype.kind == "b" and dtype.kind in "fc":
        # XLA would turn a product with a converted mask into a choice, and so lose `0 * inf`.
        return on_jax(jnp.where, array, np.ones((), dtype), np.zeros((), dtype))
    if array.dtype.kind == "c" and dtype.kind != "c":
        array = on_jax(jnp.real, array)
    if array.dtype.kind == "f" and dtype.kind in "iu":
        limits, wide = np.iinfo(cast(type, dtype.type)), on_jax(jnp.astype, array, np.float64)
        above = on_jax(jnp.greater, wide, limits.min - 1.0)
        fits = on_jax(jnp.logical_and, above, on_jax(jnp.less, wide, limits.max + 1.0))
        leave_to_numpy_unless(fits, f"a float that {dtype} cannot hold", "Clip it first")
    return on_jax(jnp.astype, array, dtype)
