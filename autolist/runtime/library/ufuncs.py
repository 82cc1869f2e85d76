"""`jnp.add(a, b, out=c)` and its like, which JAX rejects. They mean `c[...] = a + b`."""

from __future__ import annotations

from typing import cast

import jax
import jax.numpy as jnp
import numpy as np

from autolist.runtime.core import rules
from autolist.runtime.core.rules import Function, Library
from autolist.runtime.dispatch import arrays, assignment, foreign, places
from autolist.runtime.heap import storage
from autolist.runtime.library.overloading import Overloads
from autolist.runtime.values import padded
from autolist.runtime.values.aliases import Reference
from autolist.runtime.values.padded import AnyArray

overloads = Overloads()

#: How many operands each takes.
_OPERANDS = {
    getattr(jnp, name): ufunc.nin
    for name, ufunc in vars(np).items()
    if isinstance(ufunc, np.ufunc) and ufunc.nout == 1 and hasattr(jnp, name)
}


@overloads(*_OPERANDS, choices=False)
def _ufunc(original: Function, *args: object, **options: object) -> object:
    count = _OPERANDS[original]
    out = args[count] if len(args) == count + 1 else options.get("out")
    if not padded.is_array(out) or len(args) + len(options) != count + 1 or not out.ndim:
        return foreign.wrapped(original)(*args, **options)
    result = foreign.wrapped(original)(*args[:count])
    require_fit(result, out)
    return stored(out, result)


def require_fit(result: AnyArray, out: AnyArray) -> None:
    if not np.can_cast(result.dtype, out.dtype, "same_kind") or result.ndim > out.ndim:
        raise TypeError(f"cannot put {result.dtype} in an array of {out.dtype}")


def stored(out: AnyArray, value: object) -> AnyArray:
    """`out[...] = value`. Gives the array that its holders now have."""
    data = padded.data_of(out)
    if not assignment.holders_of(data, [Reference(data, "a result", is_live=False)]):
        # Nothing else can see it, so a new array will do.
        value = own.content(out, ..., value) if (own := rules.for_array(out)) else value
        return arrays.written(cast(jax.Array, storage.latest(out)), ..., value)
    places.on(out)[...] = value
    return out if padded.is_padded(out) else storage.latest(out)


LIBRARY = Library(overloads=overloads)
