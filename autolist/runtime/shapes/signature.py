"""A call with padded arrays among its arguments, seen as a function of their sizes alone."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
from jax import export
from jax.extend.core import ClosedJaxpr
from jax.tree_util import PyTreeDef

from autolist.runtime.core import interrupts
from autolist.runtime.core.messages import message_of
from autolist.runtime.shapes.dimensions import Dim
from autolist.runtime.shapes.sizes import Size
from autolist.runtime.values import padded
from autolist.runtime.values.extents import Extent, same_size
from autolist.runtime.values.padded import PaddedArray

#: How many ways of making sizes equal are tried before all are.
_MOST_GUESSES = 48


class Attempt(NamedTuple):
    """What a call does for some sizes."""

    jaxpr: ClosedJaxpr
    tree: PyTreeDef
    #: The leaves of its result, with None for each array, which is an output of the jaxpr.
    leaves: list[Any]


class Equality(NamedTuple):
    """The call needs one of its sizes to be another, or a constant."""

    size: int
    other: int
    is_constant: bool


@functools.lru_cache(maxsize=1024)
def symbols(ranges: tuple[tuple[int, int], ...]) -> tuple[Dim, ...]:
    """A dimension for each range. They are cached so that JAX finds its own earlier traces."""
    # JAX takes every symbol to be at least 1.
    limits = [f"s{i} <= {max(most - least, 1) + 1}" for i, (least, most) in enumerate(ranges)]
    names = ",".join(f"s{i}" for i in range(len(ranges)))
    dims = export.symbolic_shape(names, constraints=limits)
    return tuple(dim + least - 1 for dim, (least, _) in zip(dims, ranges, strict=True))


@dataclasses.dataclass(frozen=True, eq=False)
class Signature:
    #: Takes the padded arrays. It has the other arguments already.
    fn: Callable[..., object]
    arrays: Sequence[PaddedArray]

    @functools.cached_property
    def sizes(self) -> list[Size]:
        """The traced sizes that are not known to be equal."""
        found: list[Size] = []
        for extent in (x for array in self.arrays for x in array.extents if x.is_traced):
            if not any(same_size(extent.size, size) for size in found):
                found.append(extent.size)
        return found

    def which(self, extent: Extent) -> int | None:
        """The position in `sizes` of the size of an axis, if that is traced."""
        return next((i for i, size in enumerate(self.sizes) if same_size(extent.size, size)), None)

    def shapes(self, dims: Sequence[Dim]) -> list[list[Dim]]:
        def dim(extent: Extent) -> Dim:
            return extent.size if (i := self.which(extent)) is None else dims[i]

        return [list(map(dim, array.extents)) for array in self.arrays]

    def trace(self, dims: Sequence[Dim]) -> Attempt:
        """The call, with these ints or symbols for `sizes`."""
        found: list[Any] = []

        def flat(*arrays: jax.Array) -> list[jax.Array]:
            leaves, tree = jax.tree.flatten(self.fn(*arrays))
            found[:] = tree, [None if isinstance(x, jax.Array) else x for x in leaves]
            return [x for x in leaves if isinstance(x, jax.Array)]

        types = (
            jax.ShapeDtypeStruct(shape, array.dtype, weak_type=jax.typeof(array.data).weak_type)
            for array, shape in zip(self.arrays, self.shapes(dims), strict=True)
        )
        return Attempt(jax.make_jaxpr(flat)(*types), *found)

    def attempt(self, dims: Sequence[Dim]) -> Attempt | Exception:
        try:
            return self.trace(dims)
        except Exception as error:
            interrupts.let_through(error)
            return error

    def works(self, dims: Sequence[Dim]) -> bool:
        return isinstance(self.attempt(dims), Attempt)

    def typical(self) -> list[int]:
        """Values for `sizes` that are unlike each other and any fixed one, and divide well."""
        fixed = {x.size for array in self.arrays for x in array.extents if not x.is_traced}
        # 840 is the least number that 1 to 8 all divide.
        candidates = (840 * (2 * i + 3) for i in itertools.count())
        return list(itertools.islice((n for n in candidates if n not in fixed), len(self.sizes)))

    def assuming(self, equalities: Sequence[Equality]) -> list[int]:
        """`typical`, but for these."""
        dims = self.typical()
        for size, other, is_constant in equalities:
            old, new = dims[size], other if is_constant else dims[other]
            dims = [new if dim == old else dim for dim in dims]
        return dims

    def needed(self, error: Exception, constants: Sequence[int]) -> Sequence[Equality] | None:
        """The fewest equalities that mend a call which gives this error for `typical` sizes."""
        typical, count = self.typical(), len(self.sizes)
        named = map(int, re.findall(r"\b\d+\b", message_of(error)))
        # A 0 or a 1 in a message is more likely an axis than a size.
        constants = [*(n for n in named if n > 1), *sorted(constants, key=lambda n: n < 2)]
        constants = [n for n in dict.fromkeys(constants) if n not in typical]
        singles = [Equality(j, i, False) for i, j in itertools.combinations(range(count), 2)]
        singles += [Equality(i, n, True) for n in constants for i in range(count)]

        def guesses() -> Iterator[Sequence[Equality]]:
            for many in range(1, count + 1):
                for some in itertools.combinations(singles, many):
                    if len({equality.size for equality in some}) == many:
                        yield some

        alike = [Equality(i, 0, False) for i in range(1, count)]
        last = [alike, *([*alike, Equality(0, n, True)] for n in constants)]
        for some in itertools.chain(itertools.islice(guesses(), _MOST_GUESSES), last):
            # `jnp.split(x, 11)` takes 11 elements, but does not need exactly that many.
            doubled = [x._replace(other=2 * x.other or 2) if x.is_constant else x for x in some]
            if self.works(self.assuming(some)):
                return (
                    None if doubled != list(some) and self.works(self.assuming(doubled)) else some
                )
        return None

    def with_sizes(
        self, change: Callable[[jax.Array, int, Extent], tuple[jax.Array, Extent]]
    ) -> list[padded.AnyArray]:
        """The arrays, after `change(data, axis, extent)` for each traced axis."""
        results = []
        for array in self.arrays:
            data, extents = padded.data_of(array), list(array.extents)
            for axis, extent in enumerate(extents):
                if extent.is_traced:
                    data, extents[axis] = change(data, axis, extent)
            results.append(padded.of(data, extents))
        return results
