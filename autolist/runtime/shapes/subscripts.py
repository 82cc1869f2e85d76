"""`a[key]`, and the array that `a[key] = x` leaves, where a size in either is traced.

The key becomes a chain of `parts`. Arrays of indices are left over at the end of it, for JAX.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn, cast

import jax
import jax.numpy as jnp
import numpy as np

from autolist import causes
from autolist.runtime.core import buffer, context, faults
from autolist.runtime.core.refusal import Refusal
from autolist.runtime.core.symbolic import Symbolic
from autolist.runtime.heap import storage
from autolist.runtime.numeric import indexing, numbers
from autolist.runtime.numeric.arithmetic import maximum, minimum, where
from autolist.runtime.shapes import broadcasting, lifting, parts, sizes
from autolist.runtime.shapes.lifting import Callee
from autolist.runtime.shapes.parts import Indices, Part
from autolist.runtime.shapes.sizes import Size
from autolist.runtime.values import containers, padded
from autolist.runtime.values.extents import Extent
from autolist.runtime.values.padded import AnyArray

Key = tuple[Any, ...]
#: Gives the run for an integer index into an axis of some size.
Pick = Callable[[Size, Size], Indices]
_ALL = slice(None)


def as_array(value: object) -> AnyArray:
    """`jnp.asarray`, for a value that may be or hold a stand-in."""
    if padded.is_array(value):
        return storage.latest(value)
    return cast(AnyArray, context.gate().call(jnp.asarray)(value))


def _is_mask(part: object) -> bool:
    if isinstance(part, jax.Array | np.ndarray) or padded.is_padded(part):
        return part.dtype == bool and part.ndim > 0
    return False


def _is_traced(part: object) -> bool:
    """Whether the size of what this part of a key selects may be traced."""
    if type(part) is slice:
        return indexing.has_symbolic(part)
    if type(part) is list:
        return containers.has_runs(part) and indexing.is_symbolic(containers.length(part))
    return padded.is_padded(part) or _is_mask(part) and isinstance(part, jax.core.Tracer)


def is_needed(array: AnyArray, key: object) -> bool:
    """Whether JAX's own indexing cannot do this."""
    return padded.is_padded(array) or any(map(_is_traced, key if type(key) is tuple else [key]))


def is_at(value: object) -> bool:
    """Whether it is `array.at`, whose class is private."""
    kind = type(value)
    return kind.__name__ == "_IndexUpdateHelper" and kind.__module__.startswith("jax.")


def _is_everything(part: object) -> bool:
    return type(part) is slice and part.start is part.stop is part.step is None


def _normalised(array: AnyArray, key: object) -> list[tuple[int, Any]]:
    """Each part of the key with its axis, with arrays for lists and nothing left implicit."""

    def plain(part: object) -> object:
        if type(part) is list:
            return as_array(part) if part else np.zeros(0, int)
        if isinstance(part, Symbolic) and not (padded.is_padded(part) or indexing.is_integer(part)):
            return part._plain_()
        return storage.latest(part)

    given = tuple(map(plain, key if type(key) is tuple else (key,)))
    if sum(part is ... for part in given) > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    found = indexing.axes_of(
        padded.data_of(array), given if any(part is ... for part in given) else (*given, ...)
    )
    result: list[tuple[int, Any]] = []
    for (axis, part), end in zip(
        found, [*(axis for axis, _ in found[1:]), array.ndim], strict=True
    ):
        # An ellipsis that stands for nothing still separates the indices on either side.
        result += (
            [(i, _ALL) for i in range(axis, end)] if part is ... and end > axis else [(axis, part)]
        )
    return result


class Selection(NamedTuple):
    chain: list[Part]
    #: The key that is left for the end of the chain, if it has arrays of indices.
    rest: Key | None
    is_view: bool

    def stages(self, data: jax.Array) -> list[jax.Array]:
        stages = [data]
        for part in self.chain:
            stages.append(part.read(stages[-1]))
        return stages

    def put_back(self, data: jax.Array, new: jax.Array) -> jax.Array:
        before = self._replace(chain=self.chain[:-1]).stages(data)
        for part, old in reversed(list(zip(self.chain, before, strict=True))):
            new = part.write(old, new)
        return new


def _select(array: AnyArray, key: object, pick: Pick | None) -> Selection:
    """With no `pick`, integers are left for JAX too."""
    items, shape = _normalised(array, key), padded.data_of(array).shape
    chain = [Part(padded.extents_of(array), shape, lambda data: data, lambda data, new: new)]

    def then(step: Callable[..., Part], *args: object) -> None:
        chain.append(step(chain[-1].extents, chain[-1].shape, *args))

    picks = [i for i, (_, x) in enumerate(items) if not (x is None or x is ... or type(x) is slice)]
    arrays = [i for i in picks if not indexing.is_integer(items[i][1])]
    # NumPy puts the axis of the indices first if a slice comes between them.
    is_one_mask = (
        len(arrays) == 1
        and _is_mask(items[arrays[0]][1])
        and (
            picks[-1] - picks[0] < len(picks)
            or picks[: arrays[0] + 1] == list(range(arrays[0] + 1))
        )
    )
    if is_one_mask and not _is_traced(mask := items[arrays[0]][1]):
        is_one_mask = any(x.is_traced for x in chain[0].extents[items[arrays[0]][0] :][: mask.ndim])
    is_whole = (not arrays or is_one_mask) and (pick is not None or picks == arrays)

    runs: dict[int, Indices] = {}
    for axis, part in items:
        is_picked = is_whole and indexing.is_integer(part)
        if is_picked or type(part) is slice and not _is_everything(part):
            size = chain[0].extents[axis].size
            runs[axis] = (
                pick(sizes.as_int(part), size) if pick and is_picked else parts.run_of(part, size)
            )
            if chain[0].extents[axis].mask is not None:
                then(parts.to_front, axis)
    if simple := {axis: run for axis, run in runs.items() if numbers.same(run.step, 1)}:
        then(parts.block, simple)
    for axis in sorted(runs.keys() - simple.keys()):
        then(parts.strided, axis, runs[axis])
    if not is_whole:
        return Selection(chain, _for_jax(items, chain[-1].extents), False)

    kept: list[int | None] = []
    for axis, part in items:
        if _is_mask(part):
            masked_axis, mask = len(kept), part
            kept += range(axis, axis + part.ndim)
        elif part is None or type(part) is slice:
            kept.append(None if part is None else axis)
    if kept != list(range(array.ndim)):
        then(parts.with_axes, kept)
    if arrays:
        then(parts.masked, masked_axis, as_array(mask))
    return Selection(chain, None, not arrays)


def _for_jax(items: Sequence[tuple[int, Any]], extents: Sequence[Extent]) -> Key:
    rest: list[object] = []
    for axis, part in items:
        covered = extents[axis : axis + part.ndim] if _is_mask(part) else ()
        if covered and (_is_traced(part) or any(extent.is_traced for extent in covered)):
            for size, extent in zip(part.shape, covered, strict=True):
                broadcasting.require_equal(size, extent.size, or_one=False, kind=IndexError)
            rest += parts.nonzero(as_array(part))
        elif type(part) is slice:
            rest.append(_ALL)
        else:
            rest.append(
                part._plain_()
                if indexing.is_symbolic(part) and isinstance(part, Symbolic)
                else part
            )
    return tuple(rest)


def _clamped(index: Size, size: Size) -> Indices:
    """JAX's rule for a read."""
    size = indexing.as_size(size)
    faults.require(size > 0, IndexError, "index into an empty array")
    return Indices(minimum(maximum(where(index < 0, index + size, index), 0), size - 1), 1)


def _checked(index: Size, size: Size) -> Indices:
    """NumPy's rule for a write."""
    return Indices(indexing.checked_index(index, size, indexing.OUT_OF_BOUNDS), 1)


def read(array: AnyArray, key: object) -> AnyArray:
    selection, data = _select(array, key, _clamped), padded.data_of(array)
    extents = selection.chain[-1].extents
    result = selection.stages(data)[-1]
    if selection.rest is not None:
        block = padded.of(result, extents)
        return lifting.call(Callee(lambda key, x: x[key], "indexing"), selection.rest, block)
    if selection.is_view:
        step = storage.Step(
            lambda x: selection.stages(x)[-1], selection.put_back, made=storage.now()
        )
        return padded.of(storage.view(result, data, step), extents)
    return padded.of(result.copy() if result is data else result, extents)


def get(array: AnyArray, key: object, options: Mapping[str, object]) -> AnyArray:
    """`array.at[key].get(**options)`."""
    selection = _select(array, key, None)
    block = padded.of(
        selection.stages(padded.data_of(array))[-1].copy(), selection.chain[-1].extents
    )
    if selection.rest is None:
        return block
    return lifting.call(
        Callee(lambda key, x: x.at[key].get(**options), "get"), selection.rest, block
    )


def _require_within(array: AnyArray, key: Key) -> None:
    for axis, part in indexing.axes_of(padded.data_of(array), key):
        if type(part) is int or hasattr(part, "dtype") and jnp.issubdtype(part.dtype, jnp.integer):
            size = numbers.array_of(indexing.as_size(array.shape[axis]), np.int32)
            is_inside = Callee(
                lambda i, n: jnp.all((i >= -n) & (i < n)), "all", lifting.Trust.UNIFORM
            )
            faults.require(lifting.call(is_inside, part, size), IndexError, indexing.OUT_OF_BOUNDS)


def _picks_elements(block: AnyArray, key: Key) -> bool:
    """Whether it is like `a[rows, columns]`, for an `a` with no padding and indices with some."""
    are_ints = all(padded.is_array(x) and jnp.issubdtype(x.dtype, jnp.signedinteger) for x in key)
    if not are_ints or len(key) != block.ndim or not any(map(padded.is_padded, key)):
        return False
    if not isinstance(block, jax.Array) or not all(type(n) is int for n in block.shape):
        return False
    return 0 < block.size < 2**31 - 1


def _with_elements(block: jax.Array, key: Key, value: AnyArray) -> jax.Array:
    """`block` after `block[key] = value`. One flat index takes a kernel one pass over the key."""

    def flat(*indices: jax.Array) -> jax.Array:
        place, is_inside = jnp.int32(0), jnp.bool_(True)
        for index, size in zip(indices, block.shape, strict=True):
            index = index.astype(np.int32) if index.dtype.itemsize < 4 else index
            is_inside &= (index >= -size) & (index < size)
            place = place * size + jnp.where(index < 0, index + size, index).astype(np.int32)
        return jnp.where(is_inside, place, block.size)

    places = lifting.call(Callee(flat, "indexing", lifting.Trust.UNIFORM), *key)
    is_inside = Callee(lambda x: jnp.all(x < block.size), "all", lifting.Trust.UNIFORM)
    faults.require(lifting.call(is_inside, places), IndexError, indexing.OUT_OF_BOUNDS)
    extents, targets = padded.extents_of(places), padded.data_of(places)
    new = broadcasting.spread_over(value, extents, targets.shape)
    if (real := padded.real_places(extents, targets.shape)) is not None:
        targets = jnp.where(real, targets, block.size)
    with buffer.precision(block.dtype):
        new = buffer.cast(new, block.dtype).ravel()
        return buffer.put_or_drop(block.ravel(), targets.ravel(), new).reshape(block.shape)


def updated(
    array: AnyArray, key: object, value: AnyArray, method: str | None = None, **options: object
) -> AnyArray:
    """`array.at[key].<method>(value)`, or with no `method`, `array` after `array[key] = value`."""
    selection, data = _select(array, key, None if method else _checked), padded.data_of(array)
    extents, shape, *_ = selection.chain[-1]

    def change(key: Key, block: jax.Array, value: jax.Array) -> jax.Array:
        return getattr(block.at[key], method or "set")(value, **options)

    if selection.rest is not None:
        block = padded.of(selection.stages(data)[-1], extents)
        indices = tuple(part for part in selection.rest if part is not ...)
        if method is None and _picks_elements(block, indices):
            value = _with_elements(padded.data_of(block), indices, value)
        else:
            if method is None:
                _require_within(block, selection.rest)
            callee = Callee(change, method or "assignment", lifting.Trust.UNIFORM)
            value = lifting.call(callee, selection.rest, block, value)
    elif method not in (None, "set"):
        block = padded.of(selection.stages(data)[-1], extents)
        value = padded.of(broadcasting.spread_over(value, extents, shape), extents)
        value = lifting.call(Callee(_COMBINED[method], method, lifting.Trust.UNIFORM), block, value)
    new = broadcasting.spread_over(value, extents, shape)
    new = buffer.cast(new, data.dtype, jax.typeof(data).weak_type)
    result = selection.put_back(data, new)
    is_old = result is data or result is padded.data_of(value)
    return padded.of(result.copy() if is_old else result, padded.extents_of(array))


_COMBINED: dict[str, Callable[..., jax.Array]] = {
    "add": jnp.add,
    "subtract": jnp.subtract,
    "multiply": jnp.multiply,
    "divide": jnp.divide,
    "power": jnp.power,
    "min": jnp.minimum,
    "max": jnp.maximum,
}


@dataclasses.dataclass(frozen=True, eq=False)
class At(Symbolic):
    """`array.at`, and with a key `array.at[key]`."""

    array: AnyArray
    key: object = ...

    def _item_(self, key: object) -> At:
        return At(self.array, key)

    def _refuse_(self, *args: object, **options: object) -> NoReturn:
        raise Refusal(causes.SEES_PADDING.of(array="an array"))

    def _update(self, method: str, values: object, **options: object) -> AnyArray:
        return updated(self.array, self.key, as_array(values), method, **options)

    set = functools.partialmethod(_update, "set")
    add = functools.partialmethod(_update, "add")
    subtract = functools.partialmethod(_update, "subtract")
    multiply = mul = functools.partialmethod(_update, "multiply")
    divide = functools.partialmethod(_update, "divide")
    power = functools.partialmethod(_update, "power")
    min = functools.partialmethod(_update, "min")
    max = functools.partialmethod(_update, "max")
    apply = _refuse_

    def get(self, **options: object) -> AnyArray:
        return get(self.array, self.key, options)
