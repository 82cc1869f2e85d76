"""The types of staged state: how a Python value becomes a flat list of numbers and arrays, and
back.

`unify.describe` gives a value's form, and `unify.join` the narrowest one for the values of two.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike, DTypeLike

from autolist.runtime.core import avals, buffer, provenance, rules, updates
from autolist.runtime.core.symbolic import ANYTHING, Symbolic
from autolist.runtime.heap import addresses, storage
from autolist.runtime.numeric import arithmetic, memo, numbers
from autolist.runtime.numeric.numbers import NumpyKind, kind_of
from autolist.runtime.numeric.spans import ANY, INT32, ZERO, Span
from autolist.runtime.values.choice import Choice, alternatives


class Form:
    @property
    def leaves(self) -> tuple[Leaf, ...]:
        raise NotImplementedError

    @property
    def parts(self) -> Sequence[Form]:
        """The forms directly inside this one."""
        return ()

    def accepts(self, value: object) -> bool:
        """Whether, among the options of an `Either`, this is the one for `value`."""
        raise NotImplementedError

    def _pack(self, value: Any) -> list[Any]:
        raise NotImplementedError

    def build(self, leaves: Iterator[Any]) -> Any:
        raise NotImplementedError

    def pack(self, value: object) -> list[Any]:
        if value is ANYTHING:
            return [ANYTHING] * len(self.leaves)
        if type(value) is not Choice:
            return self._pack(value)
        *others, (_, last) = alternatives(value)
        leaves = self.pack(last)
        for tag, option in reversed(others):
            leaves = select(value._tag == tag, self.pack(option), leaves)
        return leaves

    def store(self, value: object) -> list[Any]:
        """`value` as one row of a buffer."""
        return [
            leaf.to_array(item) for leaf, item in zip(self.leaves, self.pack(value), strict=True)
        ]

    def load(self, row: Sequence[Any]) -> object:
        return self.build(
            leaf.from_array(array) for leaf, array in zip(self.leaves, row, strict=True)
        )

    def matches(self, other: Form) -> bool:
        """Whether rows stored in one form can be loaded in the other."""
        return self == other and all(
            a.stored == b.stored for a, b in zip(self.leaves, other.leaves, strict=True)
        )

    def walk(self) -> Iterator[Form]:
        yield self
        for part in self.parts:
            yield from part.walk()

    def constants(self) -> list[object]:
        """The objects that it keeps by identity."""
        return [part.value for part in self.walk() if hasattr(part, "value")]

    @property
    def is_mutable(self) -> bool:
        return any(part.is_mutable for part in self.parts)

    @property
    def has_aliases(self) -> bool:
        """Whether it has a copy of a container that Python may have several references to."""
        return any(getattr(part, "aliased", False) for part in self.walk())

    @property
    def variety(self) -> int:
        """How much of a value's structure only the data decides."""
        return sum(part.variety for part in self.parts)


def select(test: object, a: Sequence[Any], b: Sequence[Any]) -> list[Any]:
    """Choose between two values that were packed in one form."""
    if not isinstance(test, Symbolic):
        return list(a if test else b)

    def choose(x: object, y: object) -> object:
        if x is y or y is ANYTHING or x is ANYTHING:
            return y if x is ANYTHING else x
        if storage.is_same_view(x, y):
            return storage.latest(x)
        if isinstance(x, jax.Array):
            result = updates.select(numbers.array_of(test, np.bool_), x, y)
            if addresses.are_followed() and storage.known_link(result):
                # It has the right elements on both paths, but only one path's address.
                return provenance.view(result.copy(), result)
            return result
        if kind_of(x) is not int:
            return arithmetic.where(test, x, y)
        # Arrays that are equally long on either side are then known to be so afterwards.
        return memo.shared("where", [test, x, y], lambda: arithmetic.where(test, x, y))

    return [choose(x, y) for x, y in zip(a, b, strict=True)]


class Leaf(Form):
    @property
    def leaves(self) -> tuple[Leaf, ...]:
        return (self,)

    @property
    def stored(self) -> Tensor:
        """The array that holds it in a buffer."""
        raise NotImplementedError

    def to_array(self, value: object) -> jax.Array:
        raise NotImplementedError

    def from_array(self, array: jax.Array) -> jax.Array:
        return array

    def column(self, values: Sequence[Any]) -> jax.Array:
        """Packed values, stacked."""
        stored = self.stored
        if all(type(value) in numbers.PYTHON_KINDS for value in values):
            return stored.stacked(len(values)).coerce(np.array(values, stored.dtype))
        arrays = [self.to_array(value) for value in values]
        provenance.note_repeats(arrays)
        result = stored.stacked(len(values)).coerce(buffer.stack(arrays))
        return provenance.share_with(result, *arrays)


@dataclasses.dataclass(frozen=True)
class Scalar(Leaf):
    """A Python number, or a NumPy value."""

    kind: Any
    #: For an int: the values that it takes.
    span: Span = dataclasses.field(default=ZERO, compare=False)
    #: Whether it is a number such as 0 or 0.5, which any array of floats can stand for.
    is_literal: bool = dataclasses.field(default=True, compare=False)

    @property
    def is_wide(self) -> bool:
        return not self.span <= INT32

    @functools.cached_property
    def stored(self) -> Tensor:
        dtype = numbers.storage_dtype(self.kind, self.span)
        return Tensor(getattr(self.kind, "shape", ()), dtype)

    def accepts(self, value: object) -> bool:
        return kind_of(value) == self.kind

    def _pack(self, value: Any) -> list[Any]:
        return [value]

    def build(self, leaves: Iterator[Any]) -> Any:
        value = next(leaves)
        return self.blank() if value is ANYTHING else value

    def blank(self) -> object:
        if isinstance(self.kind, NumpyKind):
            return np.zeros(self.kind.shape, self.kind.dtype)[()]
        return self.kind(0)

    def to_array(self, value: object) -> jax.Array:
        return numbers.as_stored(self.blank() if value is ANYTHING else value, self.stored.dtype)

    def from_array(self, array: ArrayLike) -> Any:
        return numbers.from_array(array, self.kind)


@dataclasses.dataclass(frozen=True)
class Tensor(Leaf):
    shape: tuple[int, ...]
    dtype: Any
    weak: bool = False
    #: The mesh axes that it varies over, inside `shard_map`.
    varying: frozenset[Any] = frozenset()
    #: Whether it also stands for Python numbers.
    promoted: bool = dataclasses.field(default=False, compare=False)
    #: Its sharding, on a mesh with explicit axes.
    sharding: jax.sharding.NamedSharding | None = None

    @staticmethod
    def of(array: jax.Array) -> Tensor:
        aval = jax.typeof(array)
        return Tensor(
            aval.shape,
            aval.dtype,
            aval.weak_type,
            frozenset(aval.manual_axis_type.varying),
            provenance.is_promoted(array),
            buffer.sharding_of(aval),
        )

    @property
    def stored(self) -> Tensor:
        return self

    def stacked(self, rows: int) -> Tensor:
        sharding = self.sharding and self.sharding.update(spec=jax.P(None, *self.sharding.spec))
        shape = rows, *self.shape
        return dataclasses.replace(self, shape=shape, promoted=False, sharding=sharding)

    def holding(self, other: Leaf) -> Tensor | None:
        """The form of an array that can stand for values of both, if there is one."""
        promoted = self.promoted
        is_python_int = isinstance(other, Scalar) and other.kind is int
        if isinstance(other, Scalar) and other.kind in numbers.PYTHON_KINDS:
            is_coarse = other.kind is int or self.dtype.itemsize < 4
            if is_coarse and not other.is_literal and _rank(self.dtype) > 0:
                return None
            if self.dtype.itemsize < 8 and not other.is_literal and rules.current().arrays:
                return None  # Unlike JAX, NumPy has the 64 bits that keep a Python number whole.
            if other.kind is int and safe_ints(self.dtype) != ANY:
                return None  # Arithmetic on it would wrap around.
            dtype = jax.dtypes.canonicalize_dtype(other.kind)
            other, promoted = Tensor((), dtype, weak=other.kind is not bool), True
        elif isinstance(other, Scalar):
            if other.kind.shape and rules.current().arrays:
                return None  # It may be a constant, which a write must not pass by.
            other = Tensor(other.kind.shape, jax.dtypes.canonicalize_dtype(other.kind.dtype))
        other = other.stored
        if self.shape != other.shape:
            return None
        dtype = self.dtype
        if self.dtype != other.dtype:
            ranks = [_rank(form.dtype) for form in (self, other)]
            fits = [
                form
                for form, rest in ((self, other), (other, self))
                if rest.weak and _rank(form.dtype) >= _rank(rest.dtype)
            ]
            if not fits or min(ranks) < 0:
                return None
            if min(ranks) == 0 < max(ranks) and not is_python_int:
                return None  # Floats would round an array of ints, weakly typed or not.
            dtype = min(fits, key=lambda form: form.weak).dtype
        return Tensor(
            self.shape,
            dtype,
            self.weak and other.weak,
            self.varying | other.varying,
            promoted or other.promoted,
            self.sharding or other.sharding,
        )

    def accepts(self, value: object) -> bool:
        if (kind := kind_of(value)) is not None:
            return self.holding(Scalar(kind)) == self
        return isinstance(value, jax.Array) and self.holding(Tensor.of(value)) == self

    def coerce(self, value: object) -> jax.Array:
        if isinstance(value, Symbolic):
            # An int that may not fit is checked as it is for a library.
            is_narrowed = value._type_() is int and self.dtype == np.int32
            value = value._plain_() if is_narrowed else numbers.array_of(value, self.dtype)
        if not jnp.issubdtype(self.dtype, jax.dtypes.extended):
            value = provenance.inherit(buffer.cast(value, self.dtype, self.weak), value)
        if self.sharding is not None and jax.typeof(value).sharding != self.sharding:
            value = jax.sharding.reshard(value, self.sharding)
        return avals.varying(value, self.varying)

    def _pack(self, value: Any) -> list[Any]:
        return [self.coerce(value)]

    def build(self, leaves: Iterator[Any]) -> jax.Array:
        array = self.to_array(next(leaves))
        if isinstance(array, jax.core.Tracer):
            known = provenance.of(array)
            known.promoted, known.copied = known.promoted or self.promoted, True
        return array

    def to_array(self, value: object) -> jax.Array:
        return (
            self.coerce(buffer.allocate(self.shape, self.dtype))
            if value is ANYTHING
            else cast(jax.Array, value)
        )


def safe_ints(dtype: DTypeLike) -> Span:
    """The Python ints that an array of this dtype can stand for, or is checked against."""
    if _rank(dtype) != 0 or dtype in (np.int32, np.int64):
        return ANY
    return Span(int(jnp.iinfo(dtype).min), int(jnp.iinfo(dtype).max))


def _rank(dtype: DTypeLike) -> int:
    """Where weak values of this dtype stand in promotion, and -1 if they have no place."""
    families = (jnp.integer, jnp.floating, jnp.complexfloating)
    return next((rank for rank, family in enumerate(families) if jnp.issubdtype(dtype, family)), -1)


#: Says how a mutable container becomes state:
#:   None    it stays the same object, as a `Constant`
#:   False   it is copied, and nothing else holds it, so the copy can be changed
#:   True    it is copied, but something else may hold it, so a change must not miss that holder
Policy = Callable[[Any], bool | None]
