"""`jnp.stack` and its relatives, for lists that hold segments."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np

from autolist import causes
from autolist.runtime.core import buffer, context, faults
from autolist.runtime.core.refusal import Refusal
from autolist.runtime.core.symbolic import ANYTHING, Symbolic
from autolist.runtime.heap import journal
from autolist.runtime.lists import rope
from autolist.runtime.numeric import arithmetic, numbers
from autolist.runtime.numeric.numbers import Number, span_of
from autolist.runtime.values import containers, forms, padded, segment, unify
from autolist.runtime.values.choice import Choice, alternatives
from autolist.runtime.values.composites import Constant, Either, Node
from autolist.runtime.values.forms import Form, Tensor
from autolist.runtime.values.segment import Hidden, Segment

#: Each element that may have two shapes doubles the number of stacks to trace.
_MOST_COMBINED = 4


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
        return as_array(stack(value))
    if isinstance(value, list | tuple):
        return jnp.asarray([as_array(item) for item in value])
    return value


def as_any_array(value: object) -> Any:
    """The same, where the result may have a traced size."""
    if padded.is_padded(value):
        return value
    return stack(cast(list[object], value)) if containers.has_runs(value) else as_array(value)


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
    """The elements along a new first axis: a padded array, if their number is traced.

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
    return (
        data[: whole.length] if type(whole.length) is int else padded.first_rows(data, whole.length)
    )


def require_one_shape(container: Sequence[object]) -> None:
    """Otherwise a stack is tried for every combination of shapes that the data may choose."""
    for part in container if not context.is_direct() else ():
        if type(part) is Segment and isinstance(part.form, Either):
            shapes = {x.shape for x in part.form.options if isinstance(x, Tensor)}
            if len(shapes) > 1 and span_of(part.length).hi > _MOST_COMBINED:
                raise Refusal(causes.MIXED_STACK.of(types=unify.summary(part.form)))


def is_uniform(container: Sequence[object]) -> bool:
    """Whether the elements can be stacked without looking at each."""
    shapes = set()
    for part in container:
        if type(part) is Segment:
            if any(isinstance(form, padded.Bounded) for form in part.form.walk()):
                return False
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
        elif padded.is_padded(part):
            return False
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
