"""A `TensorList` as JAX sees it: buffers, and a layout that says how to read them."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from autolist.runtime.core import buffer, nodes
from autolist.runtime.lists.as_tensor import DType
from autolist.runtime.numeric import indexing
from autolist.runtime.values import unify
from autolist.runtime.values.forms import Form, Tensor
from autolist.runtime.values.segment import Segment


@dataclasses.dataclass(frozen=True)
class Declared(nodes.Opaque):
    """What the constructor was told, with a shape or dtype left open taken from the first
    element."""

    shape: tuple[int | None, ...] | None
    dtype: DType | None
    capacity: int | None


class ListLayout(NamedTuple):
    """The static half of a flattened list."""

    form: Form
    rows: int
    #: The length, unless it is the first leaf.
    length: int | None
    declared: Declared | None

    def extra_axes(self, leaves: Sequence[Any]) -> int:
        """How many leading axes `vmap` has added."""
        if self.length is None:
            return int(np.ndim(leaves[0]))
        return leaves[0].ndim - 1 - len(self.form.leaves[0].stored.shape) if leaves else 0

    def parts(self, leaves: Sequence[Any], visible: Callable[[Any], Any]) -> list[Any]:
        """The list's contents. `visible` readies an element for code that is not converted."""
        data, extra = leaves[self.length is None :], self.extra_axes(leaves)
        self._check(data, extra)
        if extra:
            # As for a plain list under `vmap`: one element for each step, holding the whole batch.
            def elements(*arrays: object) -> list[Any]:
                run = Segment(self.form, arrays, self.rows, 0, self.length)
                return list(map(visible, run.elements()))

            for _ in range(extra):
                elements = jax.vmap(elements)
            return elements(*data)
        form = self.form
        if isinstance(form, Tensor):
            form = dataclasses.replace(Tensor.of(data[0]), shape=form.shape)
        length = indexing.as_index(leaves[0]) if self.length is None else self.length
        if type(length) is int and length == 0:
            return []
        capped = self.declared is not None and self.declared.capacity is not None
        arrays = tuple(x if isinstance(x, jax.Array) else jnp.asarray(x) for x in data)
        return [Segment(form, arrays, self.rows, 0, length, capped)]

    def _check(self, data: Sequence[Any], extra: int) -> None:
        if extra and self.length is None:
            raise ValueError(
                "this TensorList is a batch of lists that differ in length; use `examples()` "
                "or `padded()`"
            )
        for array, leaf in zip(data, self.form.leaves, strict=True):
            if extra < 0 or np.shape(array)[extra:] != (self.rows, *leaf.stored.shape):
                raise ValueError(
                    "a TensorList's leaves are whole buffers, and their shapes were changed; "
                    "map over `list(xs)` instead"
                )


def run_of(padded: object, length: ArrayLike) -> Segment:
    """The first `length` elements of a pytree of stacked arrays."""
    rows = len(jax.tree.leaves(padded)[0])
    blank = jax.tree.map(lambda x: buffer.allocate(x.shape[1:], x.dtype), padded)
    form = unify.describe(blank, unify.as_private)
    return Segment(form, tuple(jax.vmap(form.store)(padded)), rows, 0, indexing.as_index(length))


# A pickled `PyTreeDef` names the class this way.
Layout = ListLayout
