"""What an immutable list accepts: its elements, their shapes, and indices."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, SupportsIndex, TypeAlias, TypeGuard, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from autolist.runtime.core.context import here
from autolist.runtime.lists.as_tensor import DType, as_tensor
from autolist.runtime.numeric.numbers import Number

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")
Shape = tuple[int, ...]
PartialShape = tuple[int | None, ...] | None
#: An element shape as the user writes it. The only int that is one is -1.
ShapeLike: TypeAlias = Iterable[SupportsIndex | None] | int | None
#: An index or a length: an int, or a traced int32 scalar.
Index: TypeAlias = int | jax.Array
#: The same, or a staged loop's Python int, whose range may settle a check while tracing.
SymbolicIndex: TypeAlias = Index | Number
#: Indices or flags: NumPy's for as long as they are known, and then traced.
Vector: TypeAlias = "np.ndarray[Any, Any] | jax.Array"
IndicesLike: TypeAlias = ArrayLike | Sequence[SupportsIndex]


@dataclasses.dataclass(frozen=True)
class Declaration:
    """What a list was declared with."""

    dtype: DType
    shape: PartialShape
    uniform: bool  # whether the first element fixes what `shape` leaves open
    dynamic: bool = False  # a TensorArray's `dynamic_size`

    @property
    def placeholder(self) -> Shape:
        """The shape of a buffer's rows until an element decides it."""
        return tuple(size or 0 for size in self.shape or ())

    def admit(self, value: object) -> jax.Array:
        """`value` in this dtype. Python numbers adapt to it; arrays must have it already."""
        if here.session is not None and not isinstance(value, jax.Array):
            value = jax.tree.map(_as_array, value)
        if (
            isinstance(value, jax.Array | np.ndarray | np.generic)
            and not getattr(value, "weak_type", False)
            and value.dtype != self.dtype
        ):
            self.check_dtype(jax.dtypes.canonicalize_dtype(value.dtype, allow_extended_dtype=True))
        return strongly_typed(as_tensor(value, self.dtype))

    def check_dtype(self, dtype: object) -> None:
        if dtype != self.dtype:
            raise TypeError(f"The list holds {self.dtype} elements, but got {dtype}.")


def strongly_typed(array: jax.Array) -> jax.Array:
    """A weakly typed buffer would change its type at the first write, which a loop forbids."""
    weak = getattr(array, "weak_type", False)
    return lax.convert_element_type(array, array.dtype) if weak else array


def is_traced(value: object) -> bool:
    return isinstance(value, jax.core.Tracer | Number)


def unwrapped(leaf: T | Number) -> T | jax.Array:
    """A leaf of a list, which a staged loop may have replaced by a symbolic number."""
    if type(leaf) is not Number:
        return cast(T, leaf)
    return leaf.array(np.int32 if leaf.kind is int else None)


def as_shape(shape: ShapeLike) -> PartialShape:
    """TensorFlow's notation: `None` or -1 stands for an unknown rank, or for an unknown size."""
    if shape is None:
        return None
    if isinstance(shape, int) or getattr(shape, "ndim", None) == 0:
        if shape == -1:
            return None
        raise ValueError(f"An element shape is a sequence, such as ({shape},), but got {shape}.")
    sizes = [-1 if size is None else as_static(size, "An element shape") for size in shape]
    if min(sizes, default=0) < -1:
        raise ValueError(f"The element shape {tuple(sizes)} has a negative size.")
    return tuple(None if size == -1 else size for size in sizes)


def is_complete(shape: PartialShape) -> TypeGuard[Shape]:
    return shape is not None and None not in shape


def another_shape(held: PartialShape, given: PartialShape) -> str:
    return f"The list holds elements of shape {held}, but got shape {given}."


def merge_shapes(held: PartialShape, given: PartialShape) -> PartialShape:
    """What two descriptions of one shape say together."""
    if held is None or given is None:
        return given if held is None else held
    pairs = list(zip(held, given))
    if len(held) != len(given) or any(None not in pair and pair[0] != pair[1] for pair in pairs):
        raise ValueError(another_shape(held, given))
    return tuple(b if a is None else a for a, b in pairs)


def unknown_shape(shape: PartialShape) -> ValueError:
    return ValueError(
        f"An unset element reads as zeros, but its shape is only known to be {shape}. "
        "Give the list a complete element_shape, or write an element first."
    )


def as_static(value: SupportsIndex, what: str) -> int:
    if is_traced(value):
        raise TypeError(f"{what} decides an array's shape, so it cannot be traced. Pass an int.")
    return operator.index(value)


def as_count(value: SupportsIndex, what: str) -> int:
    count = as_static(value, what)
    if count < 0:
        raise ValueError(f"{what} cannot be negative, but is {count}.")
    return count


def as_index(value: SupportsIndex) -> Index:
    value = _as_array(value)
    if isinstance(value, jax.core.Tracer):
        return _traced_integers(value, 0)
    return operator.index(value)


def as_symbolic_index(value: SupportsIndex) -> SymbolicIndex:
    """`as_index`, but a staged loop's Python int stays one, as its range may settle a check."""
    return value if type(value) is Number and value.kind is int else as_index(value)


def takes_numbers(fn: F) -> F:
    """Has converted code pass `fn` its symbolic numbers, instead of arrays for them."""
    fn.takes_numbers = True  # type: ignore[attr-defined]
    return fn


def _as_array(value: T) -> T | jax.Array:
    return cast(Number, value).weak() if type(value) is Number else value


def as_indices(values: IndicesLike) -> Vector:
    """A NumPy vector of integers, or a traced one."""
    if any(map(is_traced, jax.tree.leaves(values))):
        return _traced_integers(as_tensor(values), 1)
    indices = np.asarray(values)
    _check_integers(indices if indices.size else indices.astype(int), 1)
    return indices.astype(int)


def _check_integers(array: Vector, rank: int) -> None:
    if array.ndim != rank or not jnp.issubdtype(array.dtype, jnp.integer):
        wanted = "a vector of integers" if rank else "an integer"
        raise TypeError(f"Expected {wanted}, but got {array.dtype} of shape {array.shape}.")


def _traced_integers(array: jax.Array, rank: int) -> jax.Array:
    _check_integers(array, rank)
    if np.can_cast(array.dtype, np.int32):
        return lax.convert_element_type(array, np.int32)
    # Saturate, or an index far out of range would wrap into it.
    with jax.enable_x64(True):
        limits = np.iinfo(np.int32)
        low = max(limits.min, np.iinfo(array.dtype).min)
        return jnp.clip(array, low, limits.max).astype(np.int32)
