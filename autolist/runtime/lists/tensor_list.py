"""`TensorList`: a mutable list of arrays that is also a pytree."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Callable, Iterable, Iterator, MutableSequence, Sequence
from typing import Any, Self, SupportsIndex

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from autolist import causes
from autolist.runtime.core import context, faults, nodes
from autolist.runtime.core.refusal import Refusal, reported
from autolist.runtime.core.symbolic import StagedValue, stands_for
from autolist.runtime.heap import births, journal
from autolist.runtime.lists import element_rules, exported, flattened, rope, stacking
from autolist.runtime.lists.as_tensor import as_tensor
from autolist.runtime.lists.flattened import Declared
from autolist.runtime.numeric import indexing, numbers
from autolist.runtime.numeric.numbers import Number, span_of
from autolist.runtime.values import containers, padded, segment, unify
from autolist.runtime.values.choice import is_among_numbers
from autolist.runtime.values.containers import Parts, contents
from autolist.runtime.values.forms import Form, Tensor
from autolist.runtime.values.segment import Segment

_PICKLE_FORMAT = 1
_NO_VALUE: object = object()


class TensorList(containers.Wrapper, StagedValue, nodes.Transparent, MutableSequence[Any]):
    """A list whose elements are arrays, or pytrees of arrays, of one shape and dtype.

    `shape` and `dtype` describe an element, and default to those of the first. `capacity` bounds
    the length; it is needed only to grow the list as the carry of a `lax` loop.
    """

    #: The leaves and layout of a list that JAX rebuilt, until it is first used.
    _flat: tuple[tuple[Any, ...], flattened.ListLayout]

    def __init__(
        self,
        shape: Sequence[int | None] | None = None,
        dtype: Any = None,
        *,
        capacity: int | None = None,
    ) -> None:
        if capacity is not None and operator.index(capacity) < 0:
            raise ValueError(f"capacity must not be negative, got {capacity}")
        if dtype is not None and not jnp.issubdtype(dtype, jax.dtypes.extended):
            dtype = as_tensor([], dtype).dtype
        self._parts = births.new(Parts())
        self._parts.may_hold_runs = False
        #: None for a list that a staged loop built, which takes whatever a `list` would.
        self._declared: Declared | None = Declared(
            None if shape is None else tuple(shape), dtype, capacity
        )

    @classmethod
    def _of(cls, parts: Iterable[Any], declared: Declared | None = None) -> Self:
        result = births.new(cls.__new__(cls))
        # Copies, so that the call that made the segments can tell when its own are gone.
        result._parts = Parts(
            dataclasses.replace(part) if type(part) is Segment else part for part in parts
        )
        births.new(result._parts)
        result._declared = declared
        return result

    def __getattr__(self, name: str) -> Parts:
        if name != "_parts":
            raise AttributeError(f"'TensorList' object has no attribute {name!r}")
        leaves, layout = self._flat
        self._parts = Parts(layout.parts(leaves, _visible))
        del self._flat
        return self._parts

    def _attributes(self) -> dict[str, Any]:
        return {"_parts": self._parts, "_declared": self._declared}

    def _type_(self) -> type:
        return list if self._declared is None else type(self)

    def _length_(self) -> int | Number:
        return containers.length(self._parts)

    def _item_(self, key: object) -> object:
        if type(self) is not TensorList:  # The user's subclass may have its own.
            return context.gate().call(self.__getitem__)(key)
        return self[key] if type(key) is slice else rope.get(self._parts, key)

    def _with_item_(self, key: object, item: object) -> Self:
        return self._after(self.__setitem__, key, item)

    def _without_item_(self, key: object) -> Self:
        return self._after(self.__delitem__, key)

    def _after(self, method: Callable[..., object], *args: object) -> Self:
        """This list, once `method` has been called as converted code would call it."""
        session = context.here.session
        (method if session is None else session.gate.call(method))(*args)
        return self

    def _elements_(self) -> Parts:
        return self._parts

    def _plain_(self) -> object:
        """What a staged loop built is a list to the user, and so to a library."""
        is_list = self._declared is None and not self._is_batch()
        is_known = is_list and type(self._length_()) is int
        return births.new(rope.expanded(self._parts)) if is_known else self

    def _is_batch(self) -> bool:
        return "_flat" in vars(self) and self._flat[1].extra_axes(self._flat[0]) > 0

    def examples(self) -> list[TensorList]:
        """The list of each example, from a list that `vmap` returned."""
        if not self._is_batch():
            raise ValueError("this TensorList is not the result of `vmap`")
        leaves, layout = self._flat
        return [_unflatten(layout, example) for example in zip(*leaves, strict=True)]

    def _admit(self, value: object) -> object:
        """`value` as an element of this list, or an error if it cannot be one."""
        declared = self._declared
        if declared is None:
            return value
        if declared.dtype is None:
            value = self._like_last(value)
        value = element_rules.as_element(value, declared.dtype)
        if isinstance(value, jax.Array) and declared.shape is not None:
            if len(declared.shape) != value.ndim or any(
                want not in (None, -1, got)
                for want, got in zip(declared.shape, value.shape, strict=True)
            ):
                raise ValueError(f"this TensorList holds shape {declared.shape}, got {value.shape}")
        for other in self._parts[-1:]:
            if type(other) is not segment.Hidden:
                element_rules.require_alike(value, other)
        return value

    def _require_room(self, added: int = 1) -> None:
        """Flattening keeps only `capacity` elements, so the list must never have more."""
        if self._declared is not None and (capacity := self._declared.capacity) is not None:
            faults.refuse_unless(
                containers.length(self._parts) < capacity - added + 1,
                causes.TENSOR_LIST_FULL.of(capacity=capacity),
                faults.CapacityExceeded,
            )

    def _like_last(self, value: object) -> object:
        """A Python number takes the dtype of the elements that it joins."""
        if self._parts and type(value) in (int, float):
            last = self._parts[-1]
            dtype = getattr(last.form if type(last) is Segment else last, "dtype", None)
            if dtype is not None and jnp.result_type(dtype, value) == dtype:
                return as_tensor(value, dtype)
        return value

    @reported
    def append(self, value: object) -> None:
        value = self._admit(value)
        self._require_room()
        journal.change(self._parts, self._parts.append, value)

    @reported
    def extend(self, values: Iterable[Any]) -> None:
        before = list(self._parts)
        try:
            for value in list(values):
                self.append(value)
        except Exception:
            containers.install(self._parts, before)
            raise

    @reported
    def insert(self, index: SupportsIndex, value: object) -> None:
        value = self._admit(value)
        self._require_room()
        rope.insert(self._parts, index, value)

    @reported
    def pop(self, index: SupportsIndex = -1) -> Any:
        if self._is_plain(index):
            return journal.change(self._parts, self._parts.pop, index)
        return _handed_out(rope.pop(self._parts, index))

    def clear(self) -> None:
        containers.install(self._parts, [])

    @reported
    def reverse(self) -> None:
        containers.install(self._parts, rope.backwards(containers.settled(self._parts)))

    @reported
    def sort(self, *, key: Callable[[Any], Any] | None = None, reverse: bool = False) -> None:
        containers.install(self._parts, sorted(self, key=key, reverse=reverse))

    def copy(self) -> Self:
        return self._of(self._parts, self._declared)

    __copy__ = copy

    @reported
    def count(self, value: object = _NO_VALUE) -> Any:
        """The length, which may be traced; or, as for a list, how often `value` occurs."""
        if value is _NO_VALUE:
            return _visible(containers.length(self._parts))
        return sum(element_rules.equal(element, value) for element in self)

    def index(self, value: object, start: int = 0, stop: int | None = None) -> int:
        for position, element in list(enumerate(self))[start:stop]:
            if element_rules.equal(element, value):
                return position
        raise ValueError(f"{value!r} is not in list")

    def __contains__(self, value: object) -> bool:
        return any(element_rules.equal(element, value) for element in self)

    def _is_plain(self, index: object) -> bool:
        return not (self._parts.may_hold_runs or indexing.is_symbolic(index))

    @reported
    def __len__(self) -> int:
        return operator.index(containers.length(self._parts))

    @reported
    def __getitem__(self, index: SupportsIndex | slice) -> Any:
        if type(index) is slice:
            return self._of(rope.sliced(self._parts, index), self._declared)
        return (
            self._parts[index]
            if self._is_plain(index)
            else _handed_out(rope.get(self._parts, index))
        )

    @reported
    def __setitem__(self, index: SupportsIndex | slice, value: Any) -> None:
        if type(index) is not slice:
            rope.put(self._parts, index, self._admit(value))
            return
        elements = rope.expanded(self._parts)
        before = len(elements)
        elements[index] = [self._admit(item) for item in value]
        self._require_room(len(elements) - before)
        containers.install(self._parts, elements)

    @reported
    def __delitem__(self, index: SupportsIndex | slice) -> None:
        elements = rope.expanded(self._parts)
        del elements[index]
        containers.install(self._parts, elements)

    @reported
    def __iter__(self) -> Iterator[Any]:
        if not self._parts.may_hold_runs:
            return iter(self._parts)
        return map(_handed_out, rope.one_by_one(self._parts))

    def __reversed__(self) -> Iterator[Any]:
        return iter(self[::-1])

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, TensorList | list):
            return NotImplemented
        return len(self) == len(other) and all(map(element_rules.equal, self, other))

    def _ordered(self, op: Callable[[Any, Any], Any], other: object) -> bool:
        return (
            op(list(self), list(other)) if isinstance(other, TensorList | list) else NotImplemented
        )

    __lt__ = functools.partialmethod(_ordered, operator.lt)
    __le__ = functools.partialmethod(_ordered, operator.le)
    __gt__ = functools.partialmethod(_ordered, operator.gt)
    __ge__ = functools.partialmethod(_ordered, operator.ge)

    def __add__(self, other: object) -> Self:
        if not isinstance(other, TensorList | list):
            return NotImplemented
        result = self.copy()
        if result._declared is not None:
            result.extend(other)
            return result
        return self._of([*self._parts, *contents(other)])

    def __radd__(self, other: object) -> Self:
        return self._of([*other, *self._parts]) if isinstance(other, list) else NotImplemented

    def __mul__(self, times: int) -> Self:
        result = self._of(list(self._parts) * times, self._declared)
        result._require_room(0)
        return result

    __rmul__ = __mul__

    @reported
    def stack(self) -> jax.Array:
        """The elements along a new first axis."""
        if self._parts:
            return stacking.as_array(stacking.stack(self._parts))
        return jnp.zeros((0, *self._blank_form().shape), self._blank_form().dtype)

    @reported
    def padded(self) -> tuple[Any, jax.Array]:
        """The elements stacked and padded with zeros to their bound, and a mask of the real
        ones."""
        if self._is_batch():
            return jax.vmap(TensorList.padded)(self)
        run = self._packed()
        rows = run.rows - 1 if run.capped else run.rows
        mask = run.mask(rows)
        stacked = run.mapped(
            lambda element: jax.tree.map(_visible, element),
            run.window(rows),
            rows,
        )
        return jax.tree.map(
            lambda x: jnp.where(mask.reshape(-1, *[1] * (x.ndim - 1)), x, jnp.zeros_like(x)),
            stacked,
        ), mask

    def __array__(
        self, dtype: DTypeLike | None = None, copy: bool | None = None
    ) -> np.ndarray[Any, Any]:
        return np.array(self.stack(), dtype) if copy else np.asarray(self.stack(), dtype)

    def __jax_array__(self) -> jax.Array:
        return self.stack()

    def _blank_form(self) -> Tensor:
        declared = self._declared or Declared(None, None, None)
        shape = tuple(max(size or 0, 0) for size in declared.shape or ())
        return Tensor(shape, declared.dtype or jax.dtypes.canonicalize_dtype(float))

    def _element_form(self) -> Form:
        forms = [
            unify.by_value(
                unify.element_form(group if type(group) is list else [group], unify.as_private)
            )
            for group in segment.grouped(containers.settled(self._parts))
        ]
        return functools.reduce(unify.join, forms) if forms else self._blank_form()

    def _packed(self) -> Segment:
        """The whole list in one buffer, starting at its first row."""
        parts = containers.settled(self._parts)
        capacity = None if self._declared is None else self._declared.capacity
        form = self._element_form()
        largest = max((part.rows for part in parts if type(part) is Segment), default=0)
        size = segment.length_of(parts)
        if capacity is not None:
            rows = capacity + 1
        elif len(parts) == 1 and largest:
            rows = largest
        else:
            rows = max(segment.rows_needed(parts), 0 if type(size) is int else largest)
        run = segment.packed(parts, form, rows)
        return Segment(form, run.window(rows), rows, 0, run.length, capacity is not None)

    def __repr__(self) -> str:
        if "_flat" in vars(self) and (
            not all(isinstance(leaf, jax.Array) for leaf in self._flat[0]) or self._is_batch()
        ):
            return f"TensorList(leaves={[getattr(leaf, 'shape', leaf) for leaf in self._flat[0]]})"
        size = containers.length(self._parts)
        try:
            form = self._element_form()
        except Refusal:
            return f"TensorList(length={size if type(size) is int else '<traced>'})"
        kind = (
            f"shape={form.shape}, dtype={form.dtype}"
            if isinstance(form, Tensor)
            else f"of {unify.summary(form)}"
        )
        if type(size) is not int:
            return f"TensorList(length=<traced, at most {span_of(size).hi}>, {kind})"
        shown = [*self[:3], ..., *self[-3:]] if size > 10 else list(self)
        if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(shown)):
            return f"TensorList(length={size}, {kind})"
        texts = (
            "..." if item is ... else str(jax.tree.map(element_rules.as_text, item))
            for item in shown
        )
        return f"TensorList([{', '.join(texts)}], length={size}, {kind})"

    def __reduce__(self) -> tuple[Any, ...]:
        known = self._declared
        declared = known and (known.shape, known.dtype, known.capacity)
        if self._is_batch():
            leaves, layout = self._flat
            lengths = leaves[0] if layout.length is None else layout.length
            state = declared, self.padded()[0], lengths, layout.extra_axes(leaves)
            return _unpickle_batch, (_PICKLE_FORMAT, *state)
        uniform = bool(self._parts) and isinstance(self._element_form(), Tensor)
        return _unpickle, (_PICKLE_FORMAT, declared, self.stack() if uniform else list(self))


# Pickles name the next two functions, so they must stay where they are.
def _unpickle(
    version: int, declared: tuple[Any, ...] | None, elements: list[object] | jax.Array
) -> TensorList:
    if not isinstance(elements, list):
        elements = [padded.rows_of(elements)]
    return TensorList._of(elements, _declared_in(version, declared))


def _unpickle_batch(
    version: int,
    declared: tuple[Any, ...] | None,
    padded: object,
    lengths: int | jax.Array,
    axes: int,
) -> TensorList:
    known = _declared_in(version, declared)

    def example(rows: object, length: int | jax.Array) -> TensorList:
        return TensorList._of([flattened.run_of(rows, length)], known)

    for _ in range(axes):
        example = jax.vmap(example, (0, None if type(lengths) is int else 0))
    return example(padded, lengths)


def _declared_in(version: int, declared: tuple[Any, ...] | None) -> Declared | None:
    if version != _PICKLE_FORMAT:
        raise ValueError(
            f"this TensorList was pickled in format {version}; upgrade autolist to read it"
        )
    return None if declared is None else Declared(*declared)


@reported
def _handed_out(element: object) -> object:
    """Outside converted code, what is an int for some data and a float for other is one array."""
    if context.here.session is None and is_among_numbers(element):
        return stacking.as_one_array(element)
    return _visible(element)


def _visible(value: Any) -> object:
    """`value` for code that is not converted, which must not meet symbolic numbers."""
    if stands_for(value, *numbers.TYPES):
        return value._plain_()
    if containers.has_runs(value) or (type(value) is list and Segment in map(type, value)):
        # The parts of an inner `TensorList` stay: it makes its own elements visible.
        return value if type(value) is Parts else TensorList._of(value)
    if isinstance(value, jax.Array) or (found := nodes.split(value)) is None:
        return value
    children = [_visible(child) for child in found[1]]
    return (
        value
        if all(map(operator.is_, children, found[1]))
        else nodes.refill(value, found[0], children)
    )


@reported
def _flatten(value: TensorList) -> tuple[Sequence[Any], flattened.ListLayout]:
    if "_flat" in vars(value):
        return value._flat
    run = value._packed()
    fixed = type(run.length) is int and not run.capped
    leaves = run.data if fixed else (jnp.asarray(numbers.array_of(run.length, np.int32)), *run.data)
    return leaves, flattened.ListLayout(
        run.form, run.rows, run.length if fixed else None, value._declared
    )


def _unflatten(layout: flattened.ListLayout, leaves: Sequence[Any]) -> TensorList:
    # JAX passes all sorts of things as leaves, so they are only looked at when the list is used.
    result = TensorList.__new__(TensorList)
    result._flat, result._declared = (tuple(leaves), layout), layout.declared
    return result


jax.tree_util.register_pytree_node(TensorList, _flatten, _unflatten)
jax.export.register_pytree_node_serialization(
    TensorList,
    serialized_name="autolist.TensorList",
    serialize_auxdata=exported.dump,
    deserialize_auxdata=exported.load,
)
