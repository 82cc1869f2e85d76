"""Running a jaxpr that has symbolic dimensions on padded arrays.

Each rule keeps two promises. Padding in its operands, which may be NaN, reaches no real element of
its results. And the gradient that it sends to padding is exactly zero, as is what padding adds to
the gradient of anything else: so a rule that is not linear replaces its operands' padding first.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal, Var, jaxprs_in_params
from jax.typing import ArrayLike

from autolist import causes
from autolist.ir import program
from autolist.runtime.core import avals, buffer
from autolist.runtime.core.refusal import Refusal
from autolist.runtime.numeric.spans import Span
from autolist.runtime.shapes import dimensions
from autolist.runtime.shapes.dimensions import Dim, is_open
from autolist.runtime.values.extents import along, fitted, taken

Shape = Sequence[Dim]
#: No padded array gets more elements than this, unless an operand has as many.
MOST_ELEMENTS = 2**28
#: JAX leaves these out where the sizes give them nothing to do.
_ELIDED = {"jit", "broadcast_in_dim", "reshape", "squeeze", "slice", "convert_element_type"}


class NoRule(Exception):
    """This operation cannot be done on padded arrays."""


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class SizeFrame:
    """What the symbols of a jaxpr stand for."""

    values: dict[str, jax.Array]
    #: By its text, each dimension whose elements are not at the front, with their places.
    scattered: dict[str, jax.Array]
    spans: tuple[tuple[str, Span], ...] = dataclasses.field(metadata={"static": True})
    #: Whether the caller's results are the same whichever signs its singular vectors have.
    ignores_signs: bool = dataclasses.field(metadata={"static": True})

    def bound(self, dim: Dim) -> int:
        """How many positions the data has for a dimension."""
        if not is_open(dim):
            return int(dim)
        if str(dim) in self.scattered:
            return len(self.scattered[str(dim)])
        return max(int(dimensions.span(dim, dict(self.spans)).hi), 1)

    def bounds(self, shape: Shape) -> tuple[int, ...]:
        return tuple(map(self.bound, shape))

    def size(self, dim: Dim) -> jax.Array:
        return jnp.asarray(dimensions.as_array(dim, self.values), np.int32)

    def positions(self, dim: Dim) -> jax.Array:
        return jnp.arange(self.bound(dim), dtype=np.int32)

    def flags(self, shape: Shape) -> jax.Array:
        """Which places of the data for this shape are real."""
        return jnp.broadcast_to(self._thin_flags(shape), self.bounds(shape))

    def _thin_flags(self, shape: Shape) -> jax.Array | bool:
        """The same before they are broadcast, which lets them take the sharding of the data."""
        flags = [
            along(self._flags(dim), axis, len(shape))
            for axis, dim in enumerate(shape)
            if is_open(dim)
        ]
        return functools.reduce(jnp.logical_and, flags) if flags else True

    def _flags(self, dim: Dim) -> jax.Array:
        known = self.scattered.get(str(dim))
        return self.positions(dim) < self.size(dim) if known is None else known

    def filled(self, data: jax.Array, shape: Shape, filler: ArrayLike = 0) -> jax.Array:
        """`data`, broadcast to the bounds of `shape`, with `filler` for its padding."""
        if not any(map(is_open, shape)):
            return data
        data = jnp.broadcast_to(data, self.bounds(shape))
        return jnp.where(self._thin_flags(shape), data, lax.full_like(data, filler))

    def shifted(self, data: jax.Array, axis: int, start: Dim, length: Dim) -> jax.Array:
        """The positions from `start` on, as data for a dimension of this `length`."""
        if not is_open(start) and 0 <= start <= data.shape[axis]:
            return fitted(lax.slice_in_dim(data, start, None, axis=axis), axis, self.bound(length))
        return taken(data, axis, self.positions(length) + self.size(start))

    def backwards(self, data: jax.Array, axis: int, dim: Dim) -> jax.Array:
        if not is_open(dim):
            return lax.rev(data, (axis,))
        return taken(data, axis, self.size(dim) - 1 - self.positions(dim))


class Application(NamedTuple):
    """One equation, with the data for its operands."""

    frame: SizeFrame
    eqn: JaxprEqn
    args: Sequence[jax.Array]

    @property
    def params(self) -> Mapping[str, Any]:
        return self.eqn.params

    def shape(self, operand: int = 0) -> Shape:
        return avals.of(self.eqn.invars[operand]).shape

    @property
    def result_shape(self) -> Shape:
        return avals.of(self.eqn.outvars[0]).shape

    def filled(self, operand: int = 0, filler: ArrayLike = 0) -> jax.Array:
        return self.frame.filled(self.args[operand], self.shape(operand), filler)

    def bind(self, *args: jax.Array, **params: object) -> Sequence[jax.Array]:
        """The primitive itself, on these operands and with these parameters changed."""
        # Inside `shard_map`, a mask may vary over more of the mesh than the trace knew.
        axes = frozenset().union(*(jax.typeof(x).manual_axis_type.varying for x in args))
        eqn = self.eqn.replace(params={**self.params, **params}) if params else self.eqn
        return program.bind(eqn, [avals.varying(arg, axes) for arg in args])


Rule = Callable[[Application], Sequence[jax.Array]]
#: Gives the dimensions of an equation whose elements must be at the front.
Ordered = Callable[[JaxprEqn], Shape]
_RULES: dict[str, tuple[Rule, Ordered]] = {}


def dims_of(eqn: JaxprEqn) -> list[Dim]:
    atoms = (*eqn.invars, *eqn.outvars)
    return [dim for atom in atoms for dim in getattr(atom.aval, "shape", ())]


def in_any_order(eqn: JaxprEqn) -> Shape:
    return ()


def rule(names: str, ordered: Ordered = dims_of) -> Callable[[Rule], Rule]:
    def register(fn: Rule) -> Rule:
        _RULES.update(dict.fromkeys(names.split(), (fn, ordered)))
        return fn

    return register


def _equations(eqns: Sequence[JaxprEqn]) -> Iterator[JaxprEqn]:
    for eqn in eqns:
        yield eqn
        inner = [*jaxprs_in_params(eqn.params)]
        yield from (nested for jaxpr in inner for nested in _equations(jaxpr.eqns))


def _has_symbols(eqn: JaxprEqn) -> bool:
    def is_in(value: object) -> bool:
        return any(map(is_in, value)) if isinstance(value, tuple | list) else is_open(value)

    return any(is_in([dims_of(x), *x.params.values()]) for x in _equations([eqn]))


def computes_alike(general: Jaxpr, special: Jaxpr) -> bool:
    """Whether a trace for fixed sizes does to its arrays all that one with symbols does."""
    eqns = [eqn for eqn in _equations(general.eqns) if any(map(is_open, dims_of(eqn)))]
    for eqn in (eqn for eqn in eqns if eqn.primitive.name == "custom_jvp_call"):
        # Unless it is elementwise its derivative may have special cases, as that of `det` has.
        if len({avals.of(atom).shape for atom in (eqn.invars[0], *eqn.outvars)}) > 1:
            return False
    needed = {eqn.primitive.name for eqn in eqns}
    return needed - _ELIDED <= {eqn.primitive.name for eqn in _equations(special.eqns)}


def needs_order(jaxpr: Jaxpr, dim: Dim) -> bool:
    """Whether the elements along `dim`, a dimension of the inputs, must be at the front."""
    symbols = dimensions.symbols_in(dim)

    def depends(other: Dim) -> bool:
        return is_open(other) and not symbols.isdisjoint(dimensions.symbols_in(other))

    for eqn in _equations(jaxpr.eqns):
        _, ordered = _RULES.get(eqn.primitive.name, (None, dims_of))
        derived = (other for other in dims_of(eqn) if is_open(other) and other != dim)
        if any(map(depends, (*ordered(eqn), *derived))):
            return True
    return False


def run(frame: SizeFrame, jaxpr: ClosedJaxpr | Jaxpr, *args: jax.Array) -> list[jax.Array]:
    jaxpr, consts = getattr(jaxpr, "jaxpr", jaxpr), getattr(jaxpr, "consts", ())
    known = dict(zip((*jaxpr.constvars, *jaxpr.invars), (*consts, *args), strict=True))

    def read(atom: Var | Literal) -> jax.Array:
        return atom.val if isinstance(atom, Literal) else known[atom]

    for eqn in jaxpr.eqns:
        results = _apply(Application(frame, eqn, list(map(read, eqn.invars))))
        known.update(zip(eqn.outvars, results, strict=True))
    return [avals.typed(read(atom), avals.of(atom)) for atom in jaxpr.outvars]


def _apply(op: Application) -> Sequence[jax.Array]:
    eqn, name = op.eqn, op.eqn.primitive.name
    if not _has_symbols(eqn):
        return program.bind(eqn, op.args)
    if name not in _RULES:
        raise NoRule(f"`{name}` has no rule for padding")
    shapes = [op.frame.bounds(avals.of(var).shape) for var in eqn.outvars]
    most = max([MOST_ELEMENTS, *(2 * np.size(arg) for arg in op.args)])
    for shape in shapes:
        if math.prod(shape) > most:
            raise Refusal(causes.LOOSE_BOUND.of(shape=shape))
    args = map(avals.typed, op.args, map(avals.of, eqn.invars))
    results = list(_RULES[name][0](op._replace(args=list(args))))
    for i, (var, shape) in enumerate(zip(eqn.outvars, shapes, strict=True)):
        for axis, rows in enumerate(shape):
            results[i] = fitted(results[i], axis, rows)
        if (aval := avals.of(var)).weak_type != jax.typeof(results[i]).weak_type:
            results[i] = buffer.cast(results[i], aval.dtype, aval.weak_type)
    return results
