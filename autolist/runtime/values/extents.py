"""Where the real elements lie along one axis of a padded array, and moving them elsewhere.

    x[:i]       Extent(i)                 a b c . . .
    x[i:]       Extent(6 - i, offset=i)   . . . d e f
    x[x > 0]    Extent(count, mask=...)   a . c . . f

Slices and masks leave the elements where they are. Arithmetic and reductions do not mind, so
`x[mask].sum()` is one `where`. What does mind has them moved to the front first.
"""

from __future__ import annotations

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

from autolist import causes
from autolist.runtime.core import buffer, faults
from autolist.runtime.core.refusal import Refusal
from autolist.runtime.numeric import indexing, memo, numbers
from autolist.runtime.numeric.numbers import Number, span_of


@dataclasses.dataclass(frozen=True, eq=False)
class Extent:
    size: int | Number
    offset: int | Number = 0
    #: A flag for each position, of which `size` are set.
    mask: jax.Array | None = None

    @property
    def is_traced(self) -> bool:
        return indexing.is_symbolic(self.size)

    @property
    def is_prefix(self) -> bool:
        return self.mask is None and numbers.same(self.offset, 0)

    @property
    def bound(self) -> int:
        return span_of(self.size).hi if isinstance(self.size, Number) else self.size

    def matches(self, other: Extent) -> bool:
        """Whether the elements surely lie in the same places."""
        return (
            self.mask is other.mask
            and numbers.same(self.offset, other.offset)
            and (same_size(self.size, other.size))
        )

    def flags(self, rows: int) -> jax.Array:
        """Which of `rows` positions hold elements."""
        if self.mask is not None:
            return self.mask
        before_end = buffer.mask(rows, int32(self.offset + self.size))
        return before_end if self.is_prefix else before_end & ~buffer.mask(rows, int32(self.offset))

    def places(self, rows: int) -> jax.Array:
        """The position of each element among `rows`, and then any position for the padding."""
        every = jnp.arange(rows, dtype=np.int32)
        if self.mask is None:
            return every + int32(self.offset)
        mask = self.mask
        return memo.shared(
            "places",
            [mask],
            lambda: buffer.scatter(jnp.zeros_like(every), _ranks(mask), every, mask),
        )


def _ranks(mask: jax.Array) -> jax.Array:
    return memo.shared("ranks", [mask], lambda: jnp.cumsum(mask, dtype=np.int32) - 1)


def same_size(a: int | Number, b: int | Number) -> bool:
    if indexing.is_symbolic(a) or indexing.is_symbolic(b):
        return numbers.same(a, b)
    return bool(a == b)  # Either may be a dimension that `jax.export` has left open.


def int32(number: int | Number) -> jax.Array:
    return numbers.array_of(number, np.int32)


def along(vector: jax.Array, axis: int, ndim: int) -> jax.Array:
    """`vector`, shaped to broadcast along one axis of an array."""
    return jax.lax.expand_dims(vector, [other for other in range(ndim) if other != axis])


def fitted(data: jax.Array, axis: int, rows: int) -> jax.Array:
    """`data` cut, or padded with zeros, to `rows` positions along an axis."""
    have = data.shape[axis]
    if rows == have:
        return data
    if rows < have:
        return jax.lax.slice_in_dim(data, 0, rows, axis=axis)
    extra = (*data.shape[:axis], rows - have, *data.shape[axis + 1 :])
    return jax.lax.concatenate([data, jax.lax.full_like(data, 0, shape=extra)], axis)


def taken(data: jax.Array, axis: int, places: jax.Array) -> jax.Array:
    """The elements at `places`. Those out of range, which padding asks for, give anything."""
    data = data if data.shape[axis] else fitted(data, axis, 1)
    return jnp.take(data, places, axis, mode="clip")


def moved(data: jax.Array, axis: int, source: Extent, target: Extent, rows: int) -> jax.Array:
    """`rows` positions, with the elements that lie at `source` in `data` lying at `target`."""
    if source.mask is target.mask and numbers.same(source.offset, target.offset):
        return fitted(data, axis, rows)
    if target.mask is None:
        ranks = jnp.arange(rows, dtype=np.int32) - int32(target.offset)
    else:
        ranks = _ranks(target.mask)
    if source.mask is None:
        return taken(data, axis, ranks + int32(source.offset))
    places = source.places(len(source.mask))
    return taken(
        data, axis, fitted(places, 0, rows) if target.is_prefix else taken(places, 0, ranks)
    )


def within_capacity(size: int | Number, capacity: int) -> int | Number:
    """`size`, once it is sure to be at most `capacity`."""
    fits = size <= capacity
    # Python can still run a loop whose sizes no data decides, and needs no capacity for that.
    is_unproven = isinstance(fits, Number) and fits.is_static and not fits.is_checked_on_host()
    if is_unproven or fits is False:
        raise Refusal(causes.UNBOUNDED_SIZE)
    faults.require(fits, faults.CapacityExceeded, causes.ARRAY_FULL.message(), size, capacity)
    return numbers.limited(size, numbers.Span(0, capacity))
