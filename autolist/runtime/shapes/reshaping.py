"""`reshape` to a shape with traced sizes, which symbols cannot show to have as many elements."""

from __future__ import annotations

import math
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np

from autolist import causes
from autolist.runtime.core import faults, provenance
from autolist.runtime.core.refusal import Refusal
from autolist.runtime.numeric import arithmetic, numbers
from autolist.runtime.numeric.numbers import span_of
from autolist.runtime.numeric.spans import Span
from autolist.runtime.shapes import lifting, sizes
from autolist.runtime.shapes.interpreter import MOST_ELEMENTS
from autolist.runtime.shapes.lifting import Callee, Trust
from autolist.runtime.shapes.sizes import Size
from autolist.runtime.values import padded
from autolist.runtime.values.extents import Extent, fitted, int32, same_size, taken
from autolist.runtime.values.padded import AnyArray


def _cancelled(old: Sequence[Size], new: Sequence[Size]) -> tuple[Size, Size]:
    """The products of two shapes, without the sizes that are in both."""
    left, right = list(old), []
    for size in new:
        if (i := next((i for i, x in enumerate(left) if same_size(x, size)), None)) is None:
            right.append(size)
        else:
            del left[i]
    return math.prod(left), math.prod(right)


def _completed(old: Sequence[Size], new: Sequence[Size]) -> list[Size]:
    """`new`, with a size for its -1, once it is sure to have as many elements as `old`."""
    known = [size for size in new if not numbers.same(size, -1)]
    if len(known) + 1 < len(new):
        raise ValueError("can only specify one unknown dimension")
    least = int(len(known) < len(new))
    for size in known:
        faults.require(size >= least, ValueError, "cannot reshape to a dimension of {0}", size)
    total, given = _cancelled(old, known)
    if least:
        given = numbers.limited(given, Span(lo=1))
        fits, rest = total % given == 0 if not numbers.same(given, 1) else True, total // given
    else:
        fits, rest = arithmetic.either(total == given, math.prod(old) == math.prod(new)), 0
    faults.require(fits, ValueError, "cannot reshape an array of {0} elements", math.prod(old))
    return [rest if numbers.same(size, -1) else numbers.limited(size, Span(lo=0)) for size in new]


def reshaped(array: AnyArray, shape: Sequence[Size]) -> AnyArray:
    shape, total = _completed(array.shape, shape), span_of(math.prod(array.shape))
    if total.lo > 0:
        shape = [numbers.limited(size, Span(1, total.hi)) for size in shape]
    extents = [Extent(sizes.bounded(size)) for size in shape]
    bounds = [extent.bound for extent in extents]
    if math.prod(bounds) > max(MOST_ELEMENTS, total.hi):
        raise Refusal(causes.LOOSE_BOUND.of(shape=tuple(bounds)))
    flat = padded.at_front(lifting.call(Callee(jnp.ravel, "ravel", Trust.UNIFORM), array))
    if any(extent.is_traced for extent in extents[1:]):
        places = jnp.zeros((), np.int32)
        for extent in extents:
            places = places[..., None] * int32(extent.size) + jnp.arange(
                extent.bound, dtype=np.int32
            )
        data = taken(flat, 0, places)
    else:
        data = fitted(flat, 0, math.prod(bounds)).reshape(bounds).copy()
    # NumPy may give a view. No write follows it, so one is refused while both are held.
    return padded.of(provenance.view(data, padded.data_of(array)), extents)
