"""`jnp.stack` and its relatives, for lists that hold segments."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from autolist import causes
from autolist.runtime.core import buffer, context, faults
from autolist.runtime.core.refusal import Refusal, named
from autolist.runtime.core.symbolic import ANYTHING, Leaving, Operand, Symbolic, stands_for
from autolist.runtime.heap import journal
from autolist.runtime.lists import rope
from autolist.runtime.numeric import arithmetic, indexing, numbers
from autolist.runtime.numeric.arithmetic import maximum, minimum, where
from autolist.runtime.numeric.numbers import Number, span_of
from autolist.runtime.values import containers, forms, segment, unify
from autolist.runtime.values.choice import Choice, alternatives
from autolist.runtime.values.composites import Constant, Either, Node
from autolist.runtime.values.forms import Form, Tensor
from autolist.runtime.values.segment import Hidden, Segment

REDUCTIONS = ("sum", "prod", "mean", "var", "std", "min", "max", "any", "all", "argmin", "argmax")


def narrowed(run: Segment) -> Segment:
    """`run` without the placeholders, such as None, that its elements may once have been."""
    if not isinstance(run.form, Either):
        return run
    real = [tag for tag, option in enumerate(run.form.options) if not isinstance(option, Constant)]
    options = [run.form.options[tag] for tag in real]
    if (
        not options
        or (form := options[0] if len(options) == 1 else unify.as_one_array(options)) is None
    ):
        raise Refusal(causes.MIXED_STACK.of(types=unify.summary(run.form)))
    if len(real) < len(run.form.options):
        is_real = jnp.isin(run.window(run.rows)[0], np.array(real, np.int32)) | ~run.mask(run.rows)
        faults.require(is_real.all(), TypeError, "a list element is not a number or an array")
    if len(options) == 1:
        return dataclasses.replace(run, form=form, data=run.data[1:], opened={})

    assert isinstance(form, Tensor)

    def promoted(value: Choice) -> list[jax.Array]:
        kept = [option if tag in real else ANYTHING for tag, option in enumerate(value._options)]
        return form.store(Choice(value._tag, kept))

    def is_rounded(value: Choice) -> jax.Array:
        return numbers.array_of(_is_rounded(value, form), np.dtype(bool))

    if any(map(functools.partial(_may_round, form), options)):
        rounded = run.mapped(is_rounded, run.window(run.rows), run.rows) & run.mask(run.rows)
        faults.refuse_unless(~rounded.any(), causes.ROUNDED_INT)
    return dataclasses.replace(
        run, form=form, data=tuple(run.mapped(promoted, run.data, run.rows)), opened={}
    )


def as_one_array(choice: Choice) -> jax.Array:
    """A choice between numbers, as the array that JAX promotes them all to."""
    forms = [unify.describe(option, unify.as_private) for _, option in alternatives(choice)]
    if (form := unify.as_one_array(forms)) is None:
        raise Refusal(causes.NOT_ONE_ARRAY.of(types=" or ".join(map(unify.summary, forms))))
    faults.refuse_unless(arithmetic.negate(_is_rounded(choice, form)), causes.ROUNDED_INT)
    return form.pack(choice)[0]


def _may_round(form: Tensor, option: Form) -> bool:
    if not (isinstance(option, forms.Leaf) and jnp.issubdtype(form.dtype, jnp.inexact)):
        return False
    if not jnp.issubdtype(option.stored.dtype, jnp.integer):
        return False
    most = option.span.magnitude if isinstance(option, forms.Scalar) else np.inf
    return min(most, jnp.iinfo(option.stored.dtype).max) > 2 ** (jnp.finfo(form.dtype).nmant + 1)


def _is_rounded(choice: Choice, form: Tensor) -> Number | bool:
    """Whether the value is an int that an array of this form cannot hold."""
    rounded: bool | Number = False
    for tag, option in alternatives(choice):
        leaf = unify.describe(option, unify.as_private)
        if not isinstance(leaf, forms.Leaf) or not _may_round(form, leaf):
            continue
        ints = leaf.to_array(option)
        with jax.enable_x64(True):
            floats = jax.lax.optimization_barrier(ints.astype(form.dtype)).real
            # The largest int is rounded up, and then clipped back to itself.
            is_clipped = ints == jnp.iinfo(ints.dtype).max
            differs = ((floats.astype(ints.dtype) != ints) | is_clipped).any()
        is_chosen = arithmetic.both(choice._tag == tag, numbers.from_array(differs, bool))
        rounded = arithmetic.either(rounded, is_chosen)
    return rounded


def as_array(value: Any) -> Any:
    """`jnp.asarray` of a value that may hold stand-ins."""
    if type(value) is Choice:
        return as_one_array(value)
    if isinstance(value, Symbolic):
        return value._plain_()
    if containers.has_runs(value):
        stacked = stack(value)
        return stacked if type(stacked) is not Stack else stacked._refuse_()
    if isinstance(value, list | tuple):
        return jnp.asarray([as_array(item) for item in value])
    return value


def _real_rows(run: Segment, data: jax.Array) -> jax.Array:
    """Which rows of `data`, a window of `run`, are elements. It broadcasts against `data`."""
    return run.mask(len(data)).reshape(-1, *[1] * (data.ndim - 1))


def _rows(group: Any, count: int, weak: bool = True) -> jax.Array:
    if type(group) is list:
        arrays = [x if isinstance(x, jax.Array) else jnp.asarray(as_array(x)) for x in group]
        alike = len({(array.shape, array.dtype, array.weak_type) for array in arrays}) == 1
        return buffer.stack(arrays) if alike and not arrays[0].weak_type else jnp.stack(arrays)
    run = narrowed(group)
    data = run.window(count)
    if isinstance(run.form, Tensor):
        return data[0]
    if not isinstance(run.form, forms.Scalar):
        return run.mapped(lambda item: jnp.asarray(as_array(item)), data, count)
    kind = run.form.kind
    dtype = jax.dtypes.canonicalize_dtype(getattr(kind, "dtype", kind))
    if dtype.kind in "iu" and dtype != data[0].dtype and run.form.is_wide:
        numbers.require_fit(data[0], dtype, _real_rows(run, data[0]))
    return buffer.cast(data[0], dtype, weak=weak and kind in (int, float))


def stack(container: Sequence[object], weak: bool = True) -> Any:
    """The elements along a new first axis: an array, or a `Stack` if their number is traced.

    A caller that has no use for a weak type can spare a copy by saying so.
    """
    contents = containers.settled(container)
    if type(segment.length_of(contents)) is int and Hidden not in map(type, contents):
        groups = segment.grouped(contents)
        if all(type(group) is list or type(group.length) is int for group in groups):
            counts = [0 if type(group) is list else group.length for group in groups]
            weak = weak or len(groups) > 1
            return _concatenate([_rows(*pair, weak) for pair in zip(groups, counts, strict=True)])
    whole = rope.coalesced(contents)
    rows = whole.rows if numbers.same(whole.start, 0) else span_of(whole.length).hi
    data = _rows(whole, rows)
    return data[: whole.length] if type(whole.length) is int else Stack.of(data, whole.length)


def is_uniform(container: Sequence[object]) -> bool:
    """Whether the elements can be stacked without looking at each."""
    shapes = set()
    for part in container:
        if type(part) is Segment:
            options = part.form.options if isinstance(part.form, Either) else [part.form]
            real = [option for option in options if not isinstance(option, Constant)]
            if len(real) != 1:
                if type(part.length) is not int:
                    return True
                if (form := unify.as_one_array(real)) is None:
                    return False
                # In a direct call the elements themselves can say whether they are all ints.
                return not (context.is_direct() and any(_may_round(form, x) for x in real))
            shapes.add(real[0].shape if isinstance(real[0], Tensor) else None)
        elif isinstance(part, jax.Array):
            shapes.add(part.shape)
    return len(shapes - {None}) <= 1


def holds_only_arrays(container: Sequence[object]) -> bool:
    return all(
        isinstance(part.form, Tensor) if type(part) is Segment else isinstance(part, jax.Array)
        for part in container
    )


def _concatenate(blocks: Sequence[Any]) -> jax.Array:
    if len(blocks) == 1:
        return blocks[0]
    if len({(block.dtype, block.shape[1:]) for block in blocks}) == 1 and all(
        map(segment.is_on_host, blocks)
    ):
        return jax.device_put(np.concatenate([np.asarray(block) for block in blocks]))
    return jnp.concatenate(blocks)


def columns(container: Sequence[object]) -> list[list[Any]]:
    """`zip(*container)`, with each column a list."""
    rows: list[Sequence[Any]] = []
    segment.reveal(container)
    for part in containers.settled(container):
        if type(part) is not Segment:
            rows.append(rope.expanded(part) if containers.has_runs(part) else list(part))
            continue
        run = narrowed(part)
        if not isinstance(run.form, Node) or run.form.layout.family not in ("sequence", "record"):
            rows += map(list, rope.expanded([part]))
            continue
        data = iter(run.data)
        rows.append(
            [
                dataclasses.replace(
                    run, form=form, data=tuple(next(data) for _ in form.leaves), opened={}
                )
                for form in run.form.children
            ]
        )
    faults.require(
        containers.length(container) > 0, ValueError, "`zip(*xs)` of an empty list has no columns"
    )
    # Python has tuples here, so `+=` must not change one in place.
    result = [containers.new_list(column) for column in zip(*rows, strict=False)]
    for column in result:
        journal.entangle(column)
    return result


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Stack(Operand):
    """An array whose first axis has a traced length. Only what ignores the padding is allowed."""

    run: Segment

    @staticmethod
    def of(data: jax.Array, length: int | Number | jax.Array) -> Stack:
        """The first `length` rows of `data`."""
        form: Form = dataclasses.replace(Tensor.of(data), shape=data.shape[1:])
        return Stack(Segment(form, (data,), len(data), 0, indexing.as_index(length)))

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.run.data[0].dtype

    @property
    def ndim(self) -> int:
        return int(self.run.data[0].ndim)

    @property
    def shape(self) -> tuple[Any, ...]:
        return (self.run.length, *self.run.data[0].shape[1:])

    @property
    def size(self) -> int | Number:
        return self.run.length * int(np.prod(self.shape[1:]))

    def _type_(self) -> type:
        return jax.Array

    def _length_(self) -> int | Number:
        return self.run.length

    def _elements_(self) -> containers.Parts:
        return containers.Parts([self.run])

    def _operate_(self, op: Callable[..., Any], *operands: object) -> Stack:
        return self._refuse_() if op is operator.matmul else elementwise(op, *operands)

    def _result_(self, call: Leaving) -> object:
        return call.tensor_list([self.run])

    def _resolved_(self) -> object:
        return self.run.window(self.run.length)[0] if type(self.run.length) is int else self

    def astype(self, dtype: object) -> Stack:
        return Stack.of(self.run.window(self.run.rows)[0].astype(dtype), self.run.length)

    def _filled(self, rows: int) -> jax.Array:
        """The data, padded with copies of a real row, on which no operation can go wrong."""
        (data,) = self.run.window(rows)
        mask = _real_rows(self.run, data)
        return jnp.where(mask, data, jax.lax.stop_gradient(data[:1]))

    def padded_with(self, filler: float) -> jax.Array:
        (data,) = self.run.window(self.run.rows)
        return jnp.where(_real_rows(self.run, data), data, filler)

    def _item_(self, key: object) -> object:
        first, *rest = key if type(key) is tuple else (key,)
        if type(first) is slice:
            picks = [
                part for part in rest if not (part is None or part is ... or type(part) is slice)
            ]
            if len(picks) > 1 and not all(map(indexing.is_integer, picks)):
                self._refuse_()  # NumPy may move their axis to the front.
            data = stack(containers.Parts(rope.sliced([self.run], first)) or [self.run.part(0, 0)])
            if type(data) is not Stack:
                return data[(slice(None), *rest)]
            return Stack.of(data.run.data[0][(slice(None), *rest)], data.run.length)
        if first is None or first is Ellipsis or np.ndim(numbers.sample(first)):
            self._refuse_()
        index, size = indexing.as_index(first), self.run.length
        faults.require(size > 0, IndexError, "index into an empty array")
        position = minimum(maximum(where(index < 0, index + size, index), 0), size - 1)
        return self.run.element(position)[None][(0, *rest)]

    def reduce(self, name: str, axis: Any = None, **options: object) -> jax.Array | Stack:
        data = self.run.window(self.run.rows)[0]
        axes = range(data.ndim) if axis is None else np.atleast_1d(axis) % data.ndim
        if 0 not in axes:
            return Stack.of(getattr(jnp, name)(data, axis=axis, **options), self.run.length)
        if options.keys() & {"where", "initial", "out"}:
            self._refuse_()
        mask = _real_rows(self.run, data)
        if name in ("min", "max", "argmin", "argmax"):
            faults.require(self.run.length > 0, ValueError, f"{name} of an empty list")
            # Copies of the first row change no extreme, and come too late to be its place.
            if name.startswith("arg"):
                return getattr(jnp, name)(jnp.where(mask, data, data[:1]), axis=axis, **options)
            options["initial"] = _beyond(data.dtype, above=name == "min")
        return getattr(jnp, name)(
            jnp.where(mask, data, jnp.zeros_like(data)), axis=axis, where=mask, **options
        )

    def _refuse_(self, *args: object, **options: object) -> NoReturn:
        raise Refusal(causes.SEES_PADDING.of(array=named(self, "an array")))

    _printable_ = __len__ = __iter__ = __array__ = __getitem__ = __repr__ = _refuse_
    __hash__ = object.__hash__

    def __getattr__(self, name: str) -> Any:
        if name in REDUCTIONS:
            return functools.partial(self.reduce, name)
        if name.startswith("_") or not hasattr(jax.Array, name):
            raise AttributeError(name)
        self._refuse_()


def _beyond(dtype: DTypeLike, above: bool) -> float:
    """A value that no `min` or `max` prefers."""
    if dtype == np.dtype(bool):
        return above
    if jnp.issubdtype(dtype, jnp.integer):
        return jnp.iinfo(dtype).max if above else jnp.iinfo(dtype).min
    return jnp.inf if above else -jnp.inf


def elementwise(fn: Any, *args: object) -> Stack:
    """`fn(*args)`, for a function that treats every row alike and by itself."""
    first = next(arg for arg in args if type(arg) is Stack)
    values: list[Any] = [arg._plain_() if stands_for(arg, *numbers.TYPES) else arg for arg in args]
    for value in values:
        if type(value) is Stack:
            fits = value.ndim == first.ndim
            faults.refuse_unless(value.run.length == first.run.length, causes.LENGTHS_DIFFER)
        else:
            fits = (isinstance(value, jax.Array) or numbers.kind_of(value) is not None) and np.ndim(
                value
            ) < first.ndim
        if not fits:
            first._refuse_()
    rows = min(value.run.rows for value in values if type(value) is Stack)
    return Stack.of(
        fn(*(value._filled(rows) if type(value) is Stack else value for value in values)),
        first.run.length,
    )
