"""An array while its kernel is being written: in registers, in memory, or as a formula."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import TypeAlias

import numpy as np
from jax.core import ShapedArray

from autolist.backends.codegen.scalar.builder import Builder
from autolist.backends.codegen.scalar.code import PAIRS, Allocation, Value

Shape: TypeAlias = tuple[int, ...]
Index: TypeAlias = Sequence[Value]

#: An array of at most this many numbers lives in registers, and its loops are unrolled.
SMALL = 16

_TYPES = {
    "bool": "i1",
    **{f"{sign}int{bits}": f"i{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
    "float32": "float",
    "float64": "double",
    "complex64": PAIRS["float"],
    "complex128": PAIRS["double"],
    # Its two words as one number, so that whatever moves numbers about can move keys.
    "key<fry>": "i64",
}


@functools.cache  # NumPy takes long to name a dtype.
def _type_for(dtype: Hashable) -> str:
    return _TYPES.get(str(dtype), "")


def has_type(aval: object) -> bool:
    return isinstance(aval, ShapedArray) and bool(_type_for(aval.dtype))


def type_of(aval: ShapedArray) -> str:
    return _type_for(aval.dtype)


def is_key(aval: ShapedArray) -> bool:
    return not isinstance(aval.dtype, np.dtype)


def kind_of(aval: ShapedArray) -> str:
    """NumPy's letter: b, i, u, f or c."""
    return "u" if is_key(aval) else np.dtype(aval.dtype).kind


def position(b: Builder, index: Index, shape: Shape) -> Value:
    """The place of an element, in row-major order."""
    total, fixed = b.index(0), 0
    for axis, at in enumerate(index):
        stride = math.prod(shape[axis + 1 :])
        if at.op == "const":
            fixed += int(at.number) * stride
        else:
            total = b.op("add", total, b.op("mul", at, stride))
    return b.op("add", total, fixed)


@dataclasses.dataclass(eq=False)
class Elementwise:
    """An array that can give any one of its elements."""

    shape: Shape
    type: str

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def reads(self) -> frozenset[Allocation]:
        """The memory that must stay as it is for as long as this array is needed."""
        return frozenset()

    @property
    def reads_elsewhere(self) -> frozenset[Allocation]:
        """The part of that memory in which element `k` may need another place than `k`."""
        return self.reads

    def at(self, b: Builder, index: Index) -> Value:
        raise NotImplementedError


@dataclasses.dataclass(eq=False)
class InRegisters(Elementwise):
    items: Sequence[Value]

    @property
    def is_uniform(self) -> bool:
        return all(item is self.items[0] for item in self.items)

    def at(self, b: Builder, index: Index) -> Value:
        if self.is_uniform:
            return self.items[0]
        place = position(b, index, self.shape)
        if place.op == "const":
            return self.items[int(place.number)]
        found = self.items[0]
        for k, item in enumerate(self.items[1:], 1):
            found = b.select(b.compare("eq", place, k), item, found)
        return found


@dataclasses.dataclass(eq=False)
class InMemory(Elementwise):
    """Consecutive elements of an allocation."""

    memory: Allocation
    #: None if it is the whole allocation.
    start: Value | None = None

    @property
    def reads(self) -> frozenset[Allocation]:
        return frozenset([self.memory])

    @property
    def reads_elsewhere(self) -> frozenset[Allocation]:
        return frozenset() if self.start is None else self.reads

    def place(self, b: Builder, index: Index) -> Value:
        place = position(b, index, self.shape)
        return place if self.start is None else b.op("add", self.start, place)

    def at(self, b: Builder, index: Index) -> Value:
        return b.load(self.memory, self.place(b, index))

    def put(self, b: Builder, index: Index, value: Value) -> None:
        b.store(self.memory, self.place(b, index), value)


@dataclasses.dataclass(eq=False)
class Formula(Elementwise):
    """Computed where it is used, so that a chain of operations is one loop with no temporary."""

    element: Callable[[Index], Value]
    sources: frozenset[Allocation]
    shuffled: frozenset[Allocation]
    #: Whether it only picks elements or counts them, so that computing one twice costs little.
    is_view: bool
    #: How many formulas it is nested in.
    depth: int

    @property
    def reads(self) -> frozenset[Allocation]:
        return self.sources

    @property
    def reads_elsewhere(self) -> frozenset[Allocation]:
        return self.shuffled

    def at(self, b: Builder, index: Index) -> Value:
        return self.element(index)


@dataclasses.dataclass(eq=False)
class Merged(Formula):
    """`where(flags, yes, no)`, with flags that only depend on the position, as for `x[:n]`."""

    flags: Elementwise
    yes: Elementwise
    no: Elementwise


@dataclasses.dataclass(eq=False)
class Patched(Elementwise):
    """An array with a write that is put off, because its old contents are still needed.

    After `b = a.at[i].set(x)`, a read of `a[j]` would otherwise cost a copy of all of `a`.
    """

    base: Elementwise
    starts: Index
    #: A copy, which nothing else holds.
    block: Elementwise

    @property
    def reads(self) -> frozenset[Allocation]:
        return self.base.reads

    @property
    def reads_elsewhere(self) -> frozenset[Allocation]:
        return self.base.reads_elsewhere

    def at(self, b: Builder, index: Index) -> Value:
        is_inside, offsets = b.const("i1", 1), []
        for k, start, n, room in zip(index, self.starts, self.block.shape, self.shape, strict=True):
            offset = b.op("sub", k, start)
            if n < room:
                is_inside = b.op("and", is_inside, b.compare("ult", offset, n))
            offsets.append(b.clamp(offset, 0, n - 1) if n > 1 else b.index(0))
        return b.select(is_inside, self.block.at(b, offsets), self.base.at(b, index))


def versions(array: Elementwise) -> list[Elementwise]:
    """The array before any write that is put off, and after each of them."""
    return [*versions(array.base), array] if isinstance(array, Patched) else [array]


def is_view(array: Elementwise) -> bool:
    return not isinstance(array, Formula) or array.is_view


def is_positional(array: Elementwise) -> bool:
    """Whether it is cheap to compute from scalars and from the index alone."""
    is_many = isinstance(array, InRegisters) and not array.is_uniform
    return is_view(array) and not array.reads and not is_many


def shifted(b: Builder, index: Index, starts: Index) -> Index:
    return [b.op("add", start, k) for start, k in zip(starts, index, strict=True)]


def whole_of(array: Elementwise) -> Allocation | None:
    """The allocation that is exactly this array, if there is one."""
    return array.memory if isinstance(array, InMemory) and array.start is None else None
