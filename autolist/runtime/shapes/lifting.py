"""Calling a function of ordinary arrays on padded ones.

It is traced once with a symbol for each size, and `interpreter` runs that on the padded data. JAX's
functions may be traced again at no risk, which settles what symbols cannot:

    x[m] @ y[k]         Fails unless the sizes are equal, so that is checked when the program runs.
    x[m].max()          Raises for size 0, so the program does.
    jnp.linspace(...)   Is another computation for size 1, which gets a branch of its own.
"""

from __future__ import annotations

import enum
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax

from autolist import causes
from autolist.runtime.branching.branches import branch
from autolist.runtime.core import faults
from autolist.runtime.core.messages import message_of
from autolist.runtime.core.refusal import TRACING_ERRORS, Refusal
from autolist.runtime.numeric import arithmetic, memo, numbers
from autolist.runtime.numeric.numbers import span_of
from autolist.runtime.numeric.spans import Span
from autolist.runtime.shapes import broadcasting, dimensions, interpreter, primitives
from autolist.runtime.shapes.dimensions import Dim, is_open
from autolist.runtime.shapes.interpreter import NoRule, SizeFrame
from autolist.runtime.shapes.signature import Attempt, Equality, Signature, symbols
from autolist.runtime.shapes.sizes import Size
from autolist.runtime.values import padded, unify
from autolist.runtime.values.extents import Extent, int32, moved, same_size

__all__ = ["Callee", "Trust", "call", "primitives"]

#: A function may need its arrays to be this long before it traces with symbols.
_LONGEST_SPECIAL_CASE = 4
#: With more sizes than this, not every combination of small ones is tried.
_MOST_COMBINED = 3


class Trust(enum.Enum):
    #: It may run the user's code, so it is called exactly once.
    NONE = enum.auto()
    #: It is one of JAX's own.
    LIBRARY = enum.auto()
    #: The same, and it has no special case for any size.
    UNIFORM = enum.auto()


class Callee(NamedTuple):
    fn: Callable[..., object]
    name: str
    trust: Trust = Trust.LIBRARY
    ignores_signs: bool = False

    def refusal(self, why: object) -> Refusal:
        return Refusal(causes.NEEDS_A_SHAPE.of(function=f"`{self.name}`", why=why))


def call(callee: Callee, /, *args: object, **kwargs: object) -> Any:
    """What the call would give on the true sizes. Padded arrays may be anywhere in a pytree."""
    leaves, tree = jax.tree.flatten((args, kwargs))
    places = [i for i, leaf in enumerate(leaves) if padded.is_padded(leaf)]

    def fn(*arrays: object) -> object:
        given = dict(zip(places, arrays, strict=True))
        args, kwargs = jax.tree.unflatten(tree, [given.get(i, x) for i, x in enumerate(leaves)])
        return callee.fn(*args, **kwargs)

    if not places:
        return callee.fn(*args, **kwargs)
    signature = Signature(fn, [leaves[i] for i in places])
    shapes = [x.shape for x in leaves if hasattr(type(x), "shape") and not isinstance(x, type)]
    return _lifted(callee, signature, [n for shape in shapes for n in shape if type(n) is int])


def _lifted(callee: Callee, signature: Signature, constants: Sequence[int]) -> object:
    spans = [span_of(size) for size in signature.sizes]

    def ranges(least: int) -> tuple[tuple[int, int], ...]:
        return tuple((max(span.lo, least), max(span.hi, least)) for span in spans)

    outcome = signature.attempt(symbols(ranges(least := 0)))
    if isinstance(outcome, Exception) and callee.trust is not Trust.NONE:
        if isinstance(error := signature.attempt(signature.typical()), Exception):
            if (needed := signature.needed(error, constants)) is None:
                raise callee.refusal(_failure(error)) from error
            return _with_equal_sizes(callee, signature, needed)
        while isinstance(outcome, Exception) and least < _LONGEST_SPECIAL_CASE:
            outcome = signature.attempt(symbols(ranges(least := least + 1)))
    if isinstance(outcome, Exception):
        raise callee.refusal(_failure(outcome)) from None
    general = functools.partial(_interpreted, callee, signature, outcome, ranges(least))
    if callee.trust is Trust.LIBRARY or least:
        for which, size in dict.fromkeys(_special_cases(signature, outcome, ranges(least))):
            general = functools.partial(_unless_it_is, callee, signature, which, size, general)
    return general()


def _first_line(error: BaseException) -> str:
    return message_of(error).partition("\n")[0]


def _failure(error: Exception) -> str:
    if isinstance(error, TRACING_ERRORS) or "_DimExpr" in message_of(error):
        return "it needs to know the length, or the values, while it is traced"
    return f"tracing it gave a {type(error).__name__} ({_first_line(error):.120})"


def _with_equal_sizes(callee: Callee, signature: Signature, needed: Sequence[Equality]) -> object:
    """The call, once the first of these equalities has been checked."""
    which, other, is_constant = needed[0]
    dims = signature.assuming(needed)

    def shapes(dims: Sequence[int]) -> object:
        outcome = signature.attempt(dims)
        return isinstance(outcome, Attempt) and [x.shape for x in outcome.jaxpr.out_avals]

    def stretches(i: int) -> bool:
        can_be_one = 1 in span_of(signature.sizes[i])
        return can_be_one and shapes([*dims[:i], 1, *dims[i + 1 :]]) == shapes(dims)

    a, b = signature.sizes[which], other if is_constant else signature.sizes[other]
    broadcasts = stretches(which), not is_constant and stretches(other)
    target = Extent(broadcasting.common(a, b, *broadcasts))

    def change(data: jax.Array, axis: int, extent: Extent) -> tuple[jax.Array, Extent]:
        for size, may_broadcast in zip((a, b), broadcasts, strict=True):
            if same_size(extent.size, size):
                rows = target.bound
                return broadcasting.stretched(
                    data, axis, extent, target, rows, may_broadcast
                ), target
        return data, extent

    return call(callee._replace(fn=signature.fn), *signature.with_sizes(change))


def _special_cases(
    signature: Signature, general: Attempt, ranges: Sequence[tuple[int, int]]
) -> Iterator[tuple[int, int]]:
    """Raise where the call does for small sizes, and yield those that need a trace of their own.

    JAX takes `size == 0` and `size == 1` to be false for a symbol, so those are always tried.
    """
    spans, typical = [span_of(size) for size in signature.sizes], signature.typical()
    small = [
        [n for n in range(max(least, 1) if least > span.lo else 1) if n in span]
        for span, (least, _) in zip(spans, ranges, strict=True)
    ]
    count = len(spans)
    patterns: list[Sequence[int | None]]
    if count <= _MOST_COMBINED:
        patterns = [*itertools.product(*([None, *values] for values in small))]
        del patterns[0]  # That with no small size.
        for i in (i for i in range(count) if 1 in spans[i] and 1 not in small[i]):
            patterns.append([1 if i == j else None for j in range(count)])
    else:
        patterns = [[0] * count] if all(small) and all(0 in x for x in small) else []
        yield from ((i, n) for i in range(count) for n in small[i] if n < ranges[i][0])
    for pattern in patterns:
        dims = [usual if n is None else n for n, usual in zip(pattern, typical, strict=True)]
        outcome = signature.attempt(dims)
        if isinstance(outcome, Exception):
            tests = (
                size == n if n is not None else size > max(values, default=-1)
                for size, n, values in zip(signature.sizes, pattern, small, strict=True)
            )
            _raise_if(functools.reduce(arithmetic.both, tests), outcome, typical)
        elif not _agrees(general, outcome, dims, ranges):
            yield next((i, n) for i, n in enumerate(pattern) if n is not None)


def _raise_if(test: object, error: Exception, typical: Sequence[int]) -> None:
    message = faults.verbatim(_first_line(error))
    for size in typical:
        message = message.replace(str(size), "n")
    faults.require(arithmetic.negate(test), type(error), message)


def _agrees(
    general: Attempt, special: Attempt, dims: Sequence[int], ranges: Sequence[tuple[int, int]]
) -> bool:
    """Whether the trace with symbols also serves for these sizes."""
    values = {f"s{i}": n - least + 1 for i, (n, (least, _)) in enumerate(zip(dims, ranges))}
    ours, theirs = general.jaxpr.out_avals, special.jaxpr.out_avals
    expected = [
        (tuple(max(dimensions.as_number(dim, values), 0) for dim in x.shape), x.dtype) for x in ours
    ]
    if general.tree != special.tree or expected != [(x.shape, x.dtype) for x in theirs]:
        return False
    is_empty = not any(x.size for x in theirs) and not any(map(is_open, general.leaves))
    # `jnp.cov` has a result of its own for an empty array, of the usual shape.
    is_alike = interpreter.computes_alike(general.jaxpr.jaxpr, special.jaxpr.jaxpr)
    return is_empty or min(values.values()) >= 1 and is_alike


def _unless_it_is(
    callee: Callee, signature: Signature, which: int, size: int, otherwise: Callable[[], object]
) -> object:
    def change(data: jax.Array, axis: int, extent: Extent) -> tuple[jax.Array, Extent]:
        if signature.which(extent) != which:
            return data, extent
        data = moved(data, axis, extent, Extent(size), size)
        # An empty array has no gradient, and JAX's rule for that of `det` fails on one.
        return data if size else jax.lax.stop_gradient(data), Extent(size)

    def special() -> object:
        return call(callee._replace(fn=signature.fn), *signature.with_sizes(change))

    trees = []

    def leaves_of(side: Callable[[], object]) -> tuple[object, ...]:
        """A branch would take a list that JAX made, as `split` does, for one from outside it."""
        leaves, tree = jax.tree.flatten(side())
        trees.append(tree)
        return tuple(leaves)

    sides = (functools.partial(leaves_of, side) for side in (special, otherwise))
    result = branch(signature.sizes[which] == size, *sides, tolerant=True)
    if len(set(trees)) > 1:
        raise callee.refusal("the number of its results depends on that length")
    form = unify.describe(result, unify.as_private)
    if (bounded := unify.with_shapes_bounded(form, shapes=2)) != form:
        result = bounded.build(iter(bounded.pack(result)))
    return jax.tree.unflatten(trees[0], result)


def _interpreted(
    callee: Callee, signature: Signature, outcome: Attempt, ranges: tuple[tuple[int, int], ...]
) -> object:
    dims, jaxpr = symbols(ranges), outcome.jaxpr
    # For each size, where the elements lie: where they are, if that is agreed and does no harm.
    layouts = [Extent(size) for size in signature.sizes]
    scattered = {}
    for i, dim in enumerate(dims):
        (first, rows), *others = (
            (extent, array.data.shape[axis])
            for array in signature.arrays
            for axis, extent in enumerate(array.extents)
            if signature.which(extent) == i
        )
        is_agreed = all(first.matches(extent) and rows == theirs for extent, theirs in others)
        if is_agreed and not first.is_prefix and not interpreter.needs_order(jaxpr.jaxpr, dim):
            layouts[i], scattered[str(dim)] = first, first.flags(rows)
    # JAX takes a symbol to be at least 1, so a size of `least` or more is `symbol + least - 1`.
    values = {f"s{i}": size - ranges[i][0] + 1 for i, size in enumerate(signature.sizes)}
    spans = tuple((f"s{i}", Span(1, most - least + 1)) for i, (least, most) in enumerate(ranges))
    arrays = {name: jax.numpy.asarray(int32(value)) for name, value in values.items()}
    frame = SizeFrame(arrays, scattered, spans, callee.ignores_signs)

    def size_of(dim: Dim) -> Size:
        def compute() -> Size:
            size = arithmetic.maximum(dimensions.as_number(dim, values), 0)
            return numbers.limited(size, Span(0, frame.bound(dim)))

        return memo.shared(str(dim), list(values.values()), compute)

    def extent_of(dim: Dim) -> Extent:
        if not is_open(dim):
            return Extent(dim)
        return next((x for x, own in zip(layouts, dims) if own == dim), None) or Extent(
            size_of(dim)
        )

    inputs = [
        padded.laid_out(array, list(map(extent_of, shape)), frame.bounds(shape))
        for array, shape in zip(signature.arrays, signature.shapes(dims), strict=True)
    ]
    try:
        outputs = interpreter.run(frame, jaxpr, *inputs)
    except NoRule as error:
        raise callee.refusal(error) from None
    known, results = [*inputs, *jaxpr.consts], []
    for data, aval in zip(outputs, jaxpr.out_avals, strict=True):
        # A result is a new array, which can be assigned into without changing an argument.
        known.append(data.copy() if data.ndim and any(data is x for x in known) else data)
        results.append(padded.of(known[-1], list(map(extent_of, aval.shape))))
    remaining = iter(results)
    return outcome.tree.unflatten(
        next(remaining)
        if leaf is None
        else dimensions.as_number(leaf, values)
        if is_open(leaf)
        else leaf
        for leaf in outcome.leaves
    )
