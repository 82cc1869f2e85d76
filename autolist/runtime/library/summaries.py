"""`np.mean` and its like, of a list whose elements are traced. The result has NumPy's dtype."""

from __future__ import annotations

import functools
import warnings
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np

from autolist.runtime.core import faults
from autolist.runtime.core.rules import Function, Keywords, Library
from autolist.runtime.dispatch import escape, foreign
from autolist.runtime.library.overloading import Overloads
from autolist.runtime.lists.stacking_like_numpy import as_numpy_would, is_traced
from autolist.runtime.numeric import like_numpy, subnormals
from autolist.runtime.shapes import lifting
from autolist.runtime.shapes.lifting import Callee
from autolist.runtime.values import containers, padded
from autolist.runtime.values.padded import AnyArray

overloads = Overloads()
#: Given an array of JAX's, these call its method, and so give another.
_DELEGATING = "all amax amin any argmax argmin cumprod cumsum max mean min prod std sum var".split()
_CONVERTING = """average count_nonzero median nanmax nanmean nanmedian nanmin nanstd nansum nanvar
    percentile ptp quantile""".split()
_OPTIONS = frozenset("axis ddof keepdims q".split())


def as_numpy_value(array: AnyArray) -> object:
    """The stand-in for a value of NumPy's, which always has a known shape."""
    if padded.is_padded(array):
        array._refuse_()
    return like_numpy.of(cast(jax.Array, array))


@overloads(*(getattr(np, name) for name in (*_DELEGATING, *_CONVERTING)))
def _summary(original: Function, *args: object, **kwargs: object) -> object:
    name = original.__name__
    positional = ("a", "q", "axis") if name in ("percentile", "quantile") else ("a", "axis")
    options = dict(zip(positional, args), **kwargs)
    arrays = {key: containers.contents(x) for key, x in options.items() if key in ("a", "weights")}
    settings = {key: x for key, x in options.items() if key not in arrays}
    has_twin = len(args) <= len(positional) and settings.keys() <= _OPTIONS
    is_delegated = name in _DELEGATING and padded.is_array(options.get("a"))
    if not has_twin or is_delegated or not is_traced(arrays) or escape.is_unknown(settings):
        return foreign.wrapped(original)(*args, **kwargs)
    operands = {key: as_numpy_would(x) for key, x in arrays.items() if x is not None}
    return _on_device(original, operands, settings)


def _position(
    extreme: Function, array: jax.Array, axis: int | None = None, keepdims: bool = False
) -> jax.Array:
    """JAX's `argmax` of 64-bit values, or to them, can only be lowered in 64-bit mode."""
    is_extreme = (array == extreme(array, axis, keepdims=True)) | jnp.isnan(array)
    with jax.enable_x64(False):
        return jnp.argmax(is_extreme, axis, keepdims=keepdims)


_TWINS = {
    "argmax": functools.partial(_position, jnp.max),
    "argmin": functools.partial(_position, jnp.min),
}


def _on_device(original: Function, arrays: dict[str, AnyArray], settings: Keywords) -> object:
    name = original.__name__
    samples = {key: np.ones((1,) * x.ndim, x.dtype) for key, x in arrays.items()}
    with warnings.catch_warnings(action="ignore"):  # One sample is too few for `ddof=1`.
        dtype = np.asarray(original(**samples, **settings)).dtype
    gives_values = name not in ("all", "any", "argmax", "argmin", "count_nonzero")

    def compute(arrays: dict[str, jax.Array]) -> jax.Array:
        with jax.enable_x64(True):
            operands = {key: x.astype(dtype) if gives_values else x for key, x in arrays.items()}
            first = operands.pop("a")
            options = {key: np.asarray(x) if key == "q" else x for key, x in settings.items()}
            twin = _TWINS.get(name) or getattr(jnp, name)
            return twin(first, **operands, **options).astype(dtype)

    with jax.enable_x64(True):
        if (weights := arrays.get("weights")) is not None:
            axis = cast(int | None, settings.get("axis")) if weights.ndim > 1 else None
            total = lifting.call(Callee(functools.partial(jnp.sum, axis=axis), "sum"), weights)
            message = "Weights sum to zero, can't be normalized"
            faults.require(jnp.all(total != 0), ZeroDivisionError, message)
        result = lifting.call(Callee(compute, f"np.{name}"), arrays)
        if gives_values and not padded.is_padded(result):
            subnormals.check_method(name, [padded.data_of(arrays["a"])], result)
    return as_numpy_value(result)


LIBRARY = Library(overloads=overloads)
