"""What a `TensorList` accepts as an element, and how it compares and shows them."""

from __future__ import annotations

import operator
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike, DTypeLike

from autolist.runtime.core import nodes
from autolist.runtime.lists.as_tensor import as_tensor
from autolist.runtime.numeric.numbers import Number
from autolist.runtime.values import unify
from autolist.runtime.values.composites import Either
from autolist.runtime.values.forms import Form, Tensor


def as_element(value: object, dtype: DTypeLike | None) -> jax.Array:
    if type(value) is Number:
        value = value.weak()
    if isinstance(value, jax.Array) and not value.weak_type:
        if dtype is not None and value.dtype != dtype:
            raise TypeError(f"this TensorList holds {dtype}, got {value.dtype}")
        return value
    if isinstance(value, list) or (found := nodes.split(value)) is None:
        return as_tensor(value, dtype)
    return found[0].build([as_element(child, dtype) for child in found[1]])


def require_alike(value: object, other: object) -> None:
    if (
        isinstance(value, jax.Array)
        and isinstance(other, jax.Array)
        and (value.shape, value.dtype) == (other.shape, other.dtype)
    ):
        return
    ours, theirs = (unify.element_form([item], unify.as_private) for item in (other, value))
    if any(isinstance(form, Either) for form in unify.join(ours, theirs).walk()):
        same_shape = (
            isinstance(ours, Tensor) and isinstance(theirs, Tensor) and ours.shape == theirs.shape
        )
        raise (TypeError if same_shape else ValueError)(
            f"this TensorList holds {_spelled(ours)}, got {_spelled(theirs)}"
        )


def _spelled(form: Form) -> str:
    return (
        f"shape {form.shape} and dtype {form.dtype}"
        if isinstance(form, Tensor)
        else f"{unify.summary(form)} of {[unify.summary(leaf) for leaf in form.leaves]}"
    )


def equal(a: object, b: object) -> bool:
    if isinstance(a, jax.Array) and not isinstance(b, str | dict | None):
        return bool(np.array_equal(a, cast(ArrayLike, b)))
    (leaves_a, tree_a), (leaves_b, tree_b) = jax.tree.flatten(a), jax.tree.flatten(b)
    return operator.eq(tree_a, tree_b) and all(map(np.array_equal, leaves_a, leaves_b))


def as_text(leaf: object) -> object:
    return (
        np.array2string(np.asarray(leaf), separator=", ")
        if isinstance(leaf, jax.Array) and not jnp.issubdtype(leaf.dtype, jax.dtypes.extended)
        else leaf
    )
