"""Finding the form of a value, and a form for two."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from autolist import causes
from autolist.runtime.core import context, nodes
from autolist.runtime.core.context import here
from autolist.runtime.core.refusal import Refusal, Unjoinable
from autolist.runtime.core.symbolic import Marker, Symbolic
from autolist.runtime.heap import addresses, journal
from autolist.runtime.numeric import numbers
from autolist.runtime.values import containers, segment
from autolist.runtime.values.addressed import Addressed, without_address
from autolist.runtime.values.composites import Constant, Either, Node, Rows, Run
from autolist.runtime.values.forms import Form, Leaf, Policy, Scalar, Tensor, safe_ints
from autolist.runtime.values.padded import Bounded
from autolist.runtime.values.segment import Segment

#: The identities of the containers that a value is being described as a part of.
Around = tuple[int, ...]
_MOST_OPTIONS = 12
_MOST_SHAPES = 3


def by_identity(container: object) -> bool | None:
    """The policy for values that existed before: only what is a copy already may be copied."""
    return True if journal.is_entangled(container) else None


def as_copies(container: object) -> bool | None:
    """The policy where the containers must be copied although others may hold them."""
    return True


def as_private(container: object) -> bool | None:
    """The policy where nothing else can hold the containers, or it does not matter."""
    return False


def owned(fresh: Container[int], repeated: Iterable[int]) -> Policy:
    """The policy for what a block made: those objects go by value."""
    twice = set(repeated)

    def policy(container: object) -> bool | None:
        if id(container) in fresh:
            return id(container) in twice or journal.is_entangled(container)
        return by_identity(container)

    return policy


def also_copying(policy: Policy, private: Any) -> Policy:
    """`policy`, but for one container that nothing else holds."""
    return lambda container: False if container is private else policy(container)


def copying_all(policy: Policy, is_private: Callable[[object], bool]) -> Policy:
    """`policy`, but for the containers that nothing else holds."""
    return lambda container: False if is_private(container) else policy(container)


def by_value(form: Form, policy: Policy = as_private, around: Around = ()) -> Form:
    """The form with copies in place of the containers that it keeps by identity."""
    inner = functools.partial(by_value, policy=policy, around=around)
    if isinstance(form, Constant):
        return describe(form.value, policy, around)
    if isinstance(form, Either):
        return functools.reduce(join, map(inner, form.options))
    if isinstance(form, Node):
        return dataclasses.replace(form, children=tuple(map(inner, form.children)))
    if isinstance(form, Run):
        return dataclasses.replace(
            form, content=dataclasses.replace(form.content, element=inner(form.content.element))
        )
    return without_address(form) if policy is as_private else form


def _outlasting(form: Form, policy: Policy, around: Around) -> Form:
    """A segment may keep a container by identity that the block made, and that ends with it."""
    if policy in (as_copies, as_private) or all(policy(x) is None for x in form.constants()):
        return form
    # Any number of rows may be that one container.
    return by_value(form, lambda container: None if policy(container) is None else True, around)


def as_one_array(forms: Sequence[Form]) -> Tensor | None:
    """The array that JAX would promote all of these to, if they are numbers of one shape."""
    leaves = [form for form in map(without_address, forms) if isinstance(form, Leaf)]
    if len(leaves) < len(forms) or len({leaf.stored.shape for leaf in leaves}) != 1:
        return None

    def promoted(*examples: object) -> Tensor:
        result = jax.eval_shape(lambda *values: jax.numpy.stack(values), *examples)
        return Tensor(leaves[0].stored.shape, result.dtype, result.weak_type)

    result = promoted(*map(_example, leaves))
    ints = [leaf.span for leaf in leaves if isinstance(leaf, Scalar) and leaf.kind is int]
    if all(span <= safe_ints(result.dtype) for span in ints):
        return result
    return promoted(_example(result), np.int32(0))


def _example(leaf: Leaf) -> Any:
    if isinstance(leaf, Scalar) and leaf.kind in numbers.PYTHON_KINDS:
        return leaf.kind(0)
    dtype = jax.dtypes.canonicalize_dtype(leaf.stored.dtype, allow_extended_dtype=True)
    return jax.ShapeDtypeStruct((), dtype, weak_type=leaf.stored.weak)


class _Describer(NamedTuple):
    policy: Policy
    around: Around

    def any_of(self, values: Iterable[object]) -> Form:
        return functools.reduce(join, (describe(value, *self) for value in values))

    def rows(self, element: Form, rows: int, capped: bool, fixed: tuple[int, int] | None) -> Form:
        return Rows(_outlasting(element, *self), rows, capped, fixed)


def require_unboxed(array: jax.Array) -> None:
    """As state, an array of no dimensions could no longer be told from one of NumPy's scalars."""
    if here.session is not None and id(array) in here.session.boxed:
        what = "an array of no dimensions that a loop, a branch or a list passes on"
        raise Refusal(causes.NO_NUMPY_RULE.of(what=what))


def describe(value: object, policy: Policy, around: Around = ()) -> Form:
    if isinstance(value, jax.Array):
        require_unboxed(value)
        has_address = policy is not as_private and addresses.is_known(value)
        return Addressed(Tensor.of(value)) if has_address else Tensor.of(value)
    if (kind := numbers.kind_of(value)) is not None:
        return Scalar(kind, numbers.span_of(value), _is_literal(value))
    if isinstance(value, Symbolic) and (form := value._form_(_Describer(policy, around))):
        return form
    found = nodes.split(value)
    mutable = found is not None and not nodes.is_immutable(value)
    aliased = policy(value) if mutable else False
    if found is None or aliased is None:
        return Constant(value)
    if id(value) in around:
        raise Refusal(causes.CYCLE.of(kind=type(value).__name__))
    (layout, children), around = found, (*around, id(value))
    if mutable and layout.family == "sequence" and not segment.RUNS.isdisjoint(map(type, children)):
        parts = containers.settled(children)
        capped = any(type(part) is Segment and part.capped for part in parts)
        length = segment.length_of(parts)
        fixed = (0, length) if type(length) is int else None
        rows = max(
            (part.rows for part in parts if type(part) is Segment and part.capped),
            default=segment.rows_needed(parts),
        )
        return Run(layout, Rows(element_form(parts, policy, around), rows, capped, fixed), aliased)
    forms = tuple(describe(child, policy, around) for child in children)
    return Node(layout, forms, mutable, aliased)


def _is_literal(value: Any) -> bool:
    """Whether bfloat16, float16 and all wider floats hold this number exactly, as they do 0.5."""
    if type(value) not in (int, float):
        return False
    if not 2**-14 <= abs(value) <= 256:
        return value == 0 or (type(value) is float and not math.isfinite(value))
    return (math.frexp(value)[0] * 256).is_integer()


def element_form(parts: Sequence[Any], policy: Policy, around: Around = ()) -> Form:
    """One form for all the elements of a list that is not empty."""
    result = None
    previous: Any = parts
    for part in parts:
        if part is not previous:
            form = describe(part, policy, around)
            form = form.element if isinstance(form, Rows) else form
            result = form if result is None else join(result, form)
        previous = part
    assert result is not None
    # In a buffer their sizes would become data. Unrolled, the loop gives ordinary arrays.
    if any(isinstance(form, Bounded) and form.is_counted for form in result.walk()):
        raise Unjoinable(causes.RAGGED_LIST, "this list")
    if any(isinstance(form, Node) and form.layout.family == "table" for form in result.walk()):
        raise Refusal(
            causes.NEEDS_EVERY_KEY.of(container="a dict or a set that a staged list holds")
        )
    return result


def join(a: Form, b: Form) -> Form:
    """The narrowest form for the values of both. It is refused if that takes too many options."""
    if context.is_replay() and a != b:
        context.note_look()
    if (merged := _unify(a, b)) is not None:
        return merged
    options = list(a.options if isinstance(a, Either) else [a])
    for new in b.options if isinstance(b, Either) else [b]:
        place = len(options)
        for position in reversed(range(len(options))):
            if (merged := _unify(options[position], new)) is not None:
                new, place = merged, position
                del options[position]
        options.insert(place, new)
    if (
        len(options) > _MOST_OPTIONS
        or sum(isinstance(option, Tensor | Addressed) for option in options) > _MOST_SHAPES
    ):
        is_text = all(isinstance(x, Constant) and type(x.value) is str for x in options)
        cause = causes.CHANGING_TEXT if is_text else causes.CHANGING_TYPE
        raise Unjoinable(cause, "a value", types=", ".join(map(summary, options[:4])))
    return options[0] if len(options) == 1 else Either(tuple(options))


def with_shapes_bounded(form: Form, shapes: int = _MOST_SHAPES) -> Form:
    """`form`, with one padded array in place of any that has this many shapes."""
    inner = functools.partial(with_shapes_bounded, shapes=shapes)
    if isinstance(form, Node):
        return dataclasses.replace(form, children=tuple(map(inner, form.children)))
    if not isinstance(form, Either):
        return form
    options = list(map(inner, form.options))
    arrays = list(map(without_address, options))
    for array in (array for array in arrays if isinstance(array, Tensor)):
        bounded = Bounded(array, frozenset(), is_counted=True)
        if sum(bounded.holding(other) is not None for other in arrays) >= shapes:
            return functools.reduce(join, [bounded, *options])
    return Either(tuple(options))


def _unify(a: Form, b: Form) -> Form | None:
    if isinstance(a, Addressed) and isinstance(b, Addressed):
        array = a.array.holding(b.array)
        return array and Addressed(array)
    a, b = without_address(a), without_address(b)
    if isinstance(a, Scalar) and isinstance(b, Scalar):
        if a.kind == b.kind:
            return Scalar(a.kind, a.span | b.span, a.is_literal and b.is_literal)
        return None
    if isinstance(a, Leaf) and isinstance(b, Leaf):
        return a.holding(b) if isinstance(a, Tensor) else b.stored.holding(a)
    if isinstance(a, Bounded) or isinstance(b, Bounded):
        return a.holding(b) if isinstance(a, Bounded) else _unify(b, a)
    if isinstance(a, Rows) and isinstance(b, Rows):
        fixed = a.fixed if a.fixed == b.fixed else None
        rows = max(form.rows + ((a.capped or b.capped) and not form.capped) for form in (a, b))
        return Rows(join(a.element, b.element), rows, a.capped or b.capped, fixed)
    if isinstance(a, Node | Run) and isinstance(b, Node | Run) and a.layout == b.layout:
        aliased = a.aliased or b.aliased
        if isinstance(a, Node) and isinstance(b, Node) and len(a.children) == len(b.children):
            return Node(a.layout, tuple(map(join, a.children, b.children)), a.mutable, aliased)
        if a.layout.family == "sequence" and a.layout.kind is not tuple:
            return _as_run(a, b, aliased)
    return a if isinstance(a, Constant) and a == b else None


def _as_run(a: Node | Run, b: Node | Run, aliased: bool) -> Run:
    contents = []
    for form in (a, b):
        if isinstance(form, Run):
            contents.append(form.content)
        elif count := len(form.children):
            contents.append(Rows(functools.reduce(join, form.children), count, fixed=(0, count)))
    if len(contents) == 1:
        contents.append(dataclasses.replace(contents[0], rows=0, fixed=(0, 0)))
    content = join(*contents)
    assert isinstance(content, Rows)
    return Run(a.layout, content, aliased)


def summary(form: Form) -> str:
    """A form in the words of an error message."""
    form = without_address(form)
    if isinstance(form, Tensor):
        return f"{form.dtype}[{', '.join(map(str, form.shape))}]"
    if isinstance(form, Bounded):
        shape = form.compacted().data.shape
        dims = (f"<={n}" if i in form.varying else str(n) for i, n in enumerate(shape))
        return f"{form.data.dtype}[{', '.join(dims)}]"
    if isinstance(form, Scalar):
        return (
            form.kind.__name__ if isinstance(form.kind, type) else f"NumPy {summary(form.stored)}"
        )
    if isinstance(form, Constant):
        return (
            f"{form.value!r:.30}"
            if form.value is None or isinstance(form.value, str | Marker)
            else type(form.value).__name__
        )
    if isinstance(form, Node | Run):
        return form.layout.kind.__name__
    return " or ".join(map(summary, form.parts))
