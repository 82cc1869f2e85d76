"""Python numbers whose value is not known while a loop or branch is being traced.

A *static* number does not depend on the data. It remembers how it was computed, so that the host
can replay it exactly. A *dynamic* number lives in an array of up to 64 bits. An int of either sort
is a linear combination of atoms, which is how `len(xs) - 1 - i` or `(i + 8) - i` cancel.
"""

from __future__ import annotations

import functools
import math
import operator
import sys
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, Self, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike, DTypeLike

from autolist import causes
from autolist.runtime.core import buffer, context, faults
from autolist.runtime.core.refusal import Refusal, named
from autolist.runtime.core.symbolic import Numeric
from autolist.runtime.numeric import numpy_views, subnormals, wide
from autolist.runtime.numeric.spans import ANY, BIT, INT32, INT64, Span
from autolist.runtime.numeric.subnormals import Size

if TYPE_CHECKING:
    from autolist.runtime.numeric.replay import Level

T = TypeVar("T")
PYTHON_KINDS = (bool, int, float)
#: The types that a `Number` stands for.
TYPES = (int, float, np.generic, np.ndarray)
#: In a longer loop, a check on the device costs less than a proof on the host.
_MOST_PROOF_STEPS = 10_000
_LARGEST_TERM = 2**110


class NumpyKind(NamedTuple):
    """The type of a NumPy value."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]


class Recipe(NamedTuple):
    """How the host computes a static atom."""

    fn: Callable[..., Any]
    args: tuple[Any, ...]
    #: Static conditions under which Python would run it, if it can raise; otherwise None.
    guards: tuple[Any, ...] | None
    #: The same on arrays, if that is exact; otherwise the device reads a table.
    on_device: Callable[..., Any] | None


class Atom:
    """One unknown. It is static if it has a `level`: the loop whose replay computes it."""

    __slots__ = (
        "conjuncts", "ends", "given", "implies", "kind", "least", "level", "opposite", "recipe",
        "span", "value",
    )  # fmt: skip

    def __init__(
        self,
        kind: Any,
        span: Span = ANY,
        value: jax.Array | None = None,
        level: Level | None = None,
        recipe: Recipe | None = None,
    ) -> None:
        self.kind, self.value, self.level, self.recipe = kind, value, level, recipe
        self.span = BIT if kind is bool else span
        #: For a float: a lower bound on its magnitude, unless it is zero.
        self.least = 0.0
        #: For an int that `min` or `max` chose: ints that are not below it, and not above it.
        self.ends: tuple[Sequence[int | Number], Sequence[int | Number]] = ((), ())
        #: For a condition: ints that are not negative where it is false, and where it is true.
        self.implies: tuple[Sequence[Any], Sequence[Any]] = ((), ())
        self.conjuncts: tuple[Number, ...] = ()
        #: The condition that this one negates.
        self.opposite: Number | None = None
        #: The positions of the numbers that `jit` was given, and that this one is computed from.
        self.given: frozenset[int] = frozenset()

    def array(self, dtype: DTypeLike) -> jax.Array:
        if self.level is not None and self.level.closed:
            raise Refusal(causes.ESCAPED_NUMBER)
        if self.value is not None and self.value.dtype == dtype and not self.value.weak_type:
            return self.value
        return remembered((self, dtype), lambda: self._compute(dtype))

    def _compute(self, dtype: DTypeLike) -> jax.Array:
        if self.value is not None:
            convert = subnormals.cast if dtype == np.float64 else buffer.cast
            return convert(self.value, dtype)
        assert self.level is not None
        if self.recipe is not None and self.recipe.on_device is not None:
            return buffer.cast(self.recipe.on_device(*self.recipe.args), dtype)
        return self.level.table(Number.of(self), dtype)


class Number(Numeric):
    """Stands for a `bool`, `int`, `float` or NumPy value.

    An int is `const` plus each atom of `terms` times its factor, and lies within `limit`. Any other
    kind is one atom. `_operate_`, `_item_` and `__getattr__` are set in `__init__.py`: they need
    the whole package, which is built on this class.
    """

    __slots__ = ("__weakref__", "const", "kind", "limit", "terms")

    if TYPE_CHECKING:

        def __add__(self, other: object) -> Number: ...
        def __neg__(self) -> Number: ...

        __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __floordiv__ = __rfloordiv__ = __add__
        __mod__ = __rmod__ = __truediv__ = __rtruediv__ = __pow__ = __rpow__ = __add__
        __and__ = __rand__ = __or__ = __ror__ = __lt__ = __le__ = __gt__ = __ge__ = __add__
        __abs__ = __invert__ = __neg__

    def __init__(
        self, kind: Any, terms: dict[Atom, int], const: int = 0, limit: Span = ANY
    ) -> None:
        self.kind, self.terms, self.const, self.limit = kind, terms, const, limit

    @staticmethod
    def of(atom: Atom) -> Number:
        return Number(atom.kind, {atom: 1})

    @property
    def atom(self) -> Atom:
        """The only atom of anything but an int."""
        return next(iter(self.terms))

    @property
    def span(self) -> Span:
        total = Span.of(self.const)
        for atom, factor in self.terms.items():
            total += atom.span.scaled(factor)
        if len(self.terms) > 1:
            for natural in context.here.naturals:
                if natural.terms == self.terms:
                    total &= Span(lo=self.const - natural.const)
                elif natural.terms == {atom: -factor for atom, factor in self.terms.items()}:
                    total &= Span(hi=self.const + natural.const)
        return total & self.limit

    @property
    def is_static(self) -> bool:
        return all(atom.level is not None for atom in self.terms)

    def array(self, dtype: DTypeLike | None = None) -> jax.Array:
        """The value on the device, by default in a dtype that holds it exactly."""
        exact = storage_dtype(self.kind, self.span)
        dtype = exact if dtype is None else np.dtype(dtype)
        if self.kind is not int:
            return self.atom.array(dtype)
        if self.is_static and not self.span <= (INT32 if dtype == np.int32 else INT64):
            # The host finds out exactly whether it fits.
            return deepest_level([self]).table(self, dtype)
        summed = dtype if dtype == np.int32 else exact
        key = tuple(self.terms.items()), self.const, summed, dtype
        return remembered(key, lambda: buffer.cast(self.combined(summed), dtype))

    def combined(self, dtype: np.dtype[Any]) -> jax.Array:
        """Sum the terms in `dtype`. Integers wrap, which is harmless if the total fits."""

        def constant(value: int) -> Any:
            if dtype.kind == "f":
                return dtype.type(value)
            half = 1 << (8 * dtype.itemsize - 1)
            return dtype.type((value + half) % (2 * half) - half)

        parts = [(atom.array(dtype), factor) for atom, factor in self.terms.items()]
        with buffer.precision(dtype):
            terms = [x if factor == 1 else lax.mul(x, constant(factor)) for x, factor in parts]
            total = functools.reduce(lax.add, terms)
            return lax.add(total, constant(self.const)) if self.const else total

    def weak(self, beside: jax.Array | None = None) -> jax.Array:
        """What JAX makes of the value, as an operand of the array `beside` if given."""
        if self.kind is bool:
            return self.array()
        is_python = not isinstance(self.kind, NumpyKind)
        inexact = beside is not None and jnp.issubdtype(beside.dtype, jnp.inexact)
        exact = (float if inexact else self.kind) if is_python else self.kind.dtype
        dtype = jax.dtypes.canonicalize_dtype(exact)
        is_narrowed = dtype.kind in "iu" and dtype != exact
        if is_narrowed and not self.is_static and not self.span <= INT32:
            require_fit(self.array(), dtype)
        return buffer.cast(self.array(dtype), dtype, weak=is_python)

    def is_checked_on_host(self) -> bool:
        steps = 1
        for region in context.regions():
            steps *= 1 if region.level is None else region.level.most
            # The host cannot tell whether Python would get here.
            if region.predicate is not None and not region.predicate.is_static:
                return False
        if not self.is_static or steps > _MOST_PROOF_STEPS:
            return False
        innermost = next(region.level for region in context.regions() if region.level)
        innermost.add(
            Atom(bool, ANY, None, innermost, Recipe(_verify, (self,), _guards(innermost), None))
        )
        context.note("index checks are made before compiling")
        return True

    def _type_(self) -> type:
        if isinstance(self.kind, NumpyKind):
            return np.ndarray if self.kind.shape else self.kind.dtype.type
        return cast(type, self.kind)

    def _truth_(self) -> bool | Number:
        if self.kind is bool:
            return self
        return self != 0 if self.kind in (int, float) else cast(Number, self._operate_(bool, self))

    def _length_(self) -> int:
        return len(sample(self))

    def _elements_(self) -> list[object] | None:
        shape = getattr(self.kind, "shape", None)
        return [self._item_(i) for i in range(shape[0])] if shape else None

    def _with_item_(self, key: object, item: object = None) -> NoReturn:
        raise Refusal(causes.WRITES_NUMPY.of(array=named(self, "a NumPy array")))

    _without_item_ = _with_item_

    def _plain_(self) -> jax.Array:
        return self.weak()

    def _substituted_(self, visit: Callable[[Any], Any]) -> Self:
        for atom in self.terms:
            if atom.level is None:
                old, atom.value = atom.value, visit(atom.value)
                atom.opposite = atom.opposite if atom.value is old else None
        return self

    def __floor__(self) -> object:
        return self._operate_(math.floor, self)

    def __ceil__(self) -> object:
        return self._operate_(math.ceil, self)

    def __trunc__(self) -> object:
        return self._operate_(math.trunc, self)

    def __divmod__(self, other: object) -> tuple[Number, Number]:
        return self // other, self % other

    def __rdivmod__(self, other: object) -> tuple[Number, Number]:
        return other // self, other % self

    def _refuse_(self, *args: object, **options: object) -> NoReturn:
        origin = (
            "changes from one iteration to the next" if self.is_static else "depends on traced data"
        )
        raise Refusal(causes.NEEDS_A_NUMBER.of(number=named(self, "a number"), origin=origin))

    __index__ = __int__ = __float__ = __complex__ = __hash__ = _refuse_
    __str__ = __repr__ = __format__ = __array__ = _refuse_

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


def require_fit(ints: jax.Array, dtype: DTypeLike, where: bool | jax.Array = True) -> None:
    with jax.enable_x64(True):
        fits = jnp.all((ints == ints.astype(dtype)) | ~jnp.asarray(where))
    message = f"an int is too large for JAX's {dtype}. Turn on JAX's 64-bit mode"
    faults.require(fits, OverflowError, message)


def _verify(condition: bool) -> bool:
    if not condition:
        raise Refusal(causes.FAILS_ON_HOST)
    return condition


def storage_dtype(kind: type | NumpyKind, span: Span) -> np.dtype[Any]:
    if isinstance(kind, NumpyKind):
        return kind.dtype
    if kind is int:
        return np.dtype(np.int32 if span <= INT32 else np.int64)
    return np.dtype(kind)


def kind_of(value: object) -> Any:
    """The kind of a number, known or not, and None for anything else."""
    if type(value) is Number:
        return value.kind
    if type(value) in PYTHON_KINDS:
        return type(value)
    if (type(value) is np.ndarray or isinstance(value, np.generic)) and value.dtype.kind in "biufc":
        return NumpyKind(value.dtype, value.shape)
    return None


def span_of(value: Any) -> Span:
    if type(value) is Number:
        return value.span
    return Span.of(int(value)) if type(value) in (bool, int) else ANY


def size_of(value: object) -> Size:
    """What is known of the magnitude of a number, or of every number in a NumPy array."""
    if type(value) is not Number:
        sizes = np.abs(np.asarray(value, float))
        ordinary = sizes[sizes > 0]
        least, most = ordinary.min(initial=sys.float_info.max), ordinary.max(initial=1.0)
        return Size(float(least), float(most), bool(sizes.all()))
    stored = storage_dtype(value.kind, value.span)
    if stored.kind != "f":
        return Size(1.0, float(min(max(value.span.magnitude, 1), sys.float_info.max)))
    dtype = stored if value.atom.value is None else value.atom.value.dtype
    is_float = jnp.issubdtype(dtype, jnp.floating)
    return Size(
        max(value.atom.least, float(jnp.finfo(dtype).smallest_subnormal) if is_float else 1)
    )


def is_static(value: object) -> bool:
    return value.is_static if type(value) is Number else not isinstance(value, jax.Array)


def array_of(value: object, dtype: DTypeLike) -> Any:
    """A number, known or not, as an array of `dtype`."""
    if type(value) is Number:
        return value.array(dtype)
    if dtype == np.int32 and type(value) is int:
        return np.int32(value)
    if dtype == np.int64 and type(value) is int and value not in INT64:
        raise Refusal(causes.INT_TOO_WIDE)
    return buffer.cast(value, dtype)


def as_stored(value: object, dtype: DTypeLike) -> jax.Array:
    """The same for a number that is known to fit, and always as an array of JAX's."""
    return value.array(dtype) if type(value) is Number else buffer.cast(value, dtype)


def from_array(array: ArrayLike, kind: type | NumpyKind, span: Span = ANY) -> Any:
    """The Python number or NumPy value that an array holds."""
    if not isinstance(array, jax.core.Tracer):
        if isinstance(kind, NumpyKind):
            value = np.array(array, kind.dtype)[()]
            return numpy_views.note_copy(value) if kind.shape else value
        return kind(np.asarray(array).item())
    context.note_look()
    if kind is int and jnp.issubdtype(array.dtype, jnp.integer):
        limits = jnp.iinfo(array.dtype)
        if array.dtype == np.uint64:
            with jax.enable_x64(True):
                wide.require(array.astype(np.int64) >= 0)
        span &= Span(int(limits.min), int(limits.max)) & INT64
    elif kind is int:
        span &= BIT
    return Number.of(Atom(kind, span, array))


def limited(value: Any, limit: Span) -> Any:
    """The same int, which the caller knows to lie within `limit`."""
    if type(value) is not Number:
        return value
    return Number(int, value.terms, value.const, value.limit & limit)


def linear(*weighted: tuple[int, Any]) -> int | Number:
    """The sum of `factor * value` over ints and bools."""
    terms: dict[Atom, int] = {}
    const, limit = 0, Span(0, 0)
    for factor, value in weighted:
        limit += span_of(value).scaled(factor)
        if type(value) is not Number:
            const += factor * value
            continue
        const += factor * value.const
        for atom, inner in value.terms.items():
            terms[atom] = terms.get(atom, 0) + factor * inner
    terms = {atom: factor for atom, factor in terms.items() if factor}
    if not terms:
        return const
    result = Number(int, terms, const, limit)
    if result.span <= INT64 or result.is_static:
        return result
    double = np.dtype(float)
    with jax.enable_x64(True):
        wide.unwrapped(result.combined(np.dtype(np.int64)), result.combined(double))
        for atom, factor in terms.items():
            # The rounding of a larger term could hide a wrap, if another term cancels it.
            if atom.span.scaled(factor).magnitude > _LARGEST_TERM:
                wide.require(jnp.abs(atom.array(double)) <= _LARGEST_TERM / abs(factor))
    return limited(result, INT64)


def difference(a: Any, b: Any) -> Any:
    """`a - b` as a subject for reasoning: never checked, and never to be computed."""
    terms = dict(a.terms) if type(a) is Number else {}
    for atom, factor in (b.terms if type(b) is Number else {}).items():
        terms[atom] = terms.get(atom, 0) - factor
    terms = {atom: factor for atom, factor in terms.items() if factor}
    const = (a.const if type(a) is Number else a) - (b.const if type(b) is Number else b)
    return Number(int, terms, const, span_of(a) + span_of(b).scaled(-1)) if terms else const


def scaled(value: int | Number, factor: int) -> int | Number:
    """`value * factor`, likewise for reasoning only."""
    if isinstance(value, Number):
        terms = {atom: factor * n for atom, n in value.terms.items()}
        return Number(int, terms, factor * value.const, value.span.scaled(factor))
    return factor * value


def terms_of(value: object) -> dict[Atom, int]:
    """The unknowns in a number, each with its factor."""
    return value.terms if type(value) is Number else {}


def given_in(*values: object) -> frozenset[int]:
    return frozenset().union(*(atom.given for value in values for atom in terms_of(value)))


def same(a: Any, b: Any) -> bool:
    """Whether two values are surely the same, as far as can be seen without running anything."""
    if a is b:
        return True
    if type(a) is Number and type(b) is Number:
        return bool(a.kind == b.kind and a.terms == b.terms and a.const == b.const)
    if type(a) is not type(b) or type(a) not in PYTHON_KINDS:
        return False
    return bool(a == b) and (type(a) is not float or math.copysign(1, a) == math.copysign(1, b))


def identity_of(key: object) -> Hashable:
    """Equal for two values that are surely the same, for as long as both are held."""
    if isinstance(key, tuple):
        return tuple(map(identity_of, key))
    if type(key) is Number:
        terms = (
            (id(atom if atom.value is None else atom.value), n) for atom, n in key.terms.items()
        )
        return key.kind, key.const, *terms
    return id(key)


def deepest_level(values: Sequence[Any]) -> Level:
    levels = [atom.level for value in values if type(value) is Number for atom in value.terms]
    return max((level for level in levels if level), key=operator.attrgetter("depth"))


def derived(
    kind: type | NumpyKind,
    span: Span,
    fn: Callable[..., Any],
    args: Sequence[Any],
    on_device: Callable[..., Any] | None = None,
    can_raise: bool = False,
) -> Number:
    """`fn(*args)`: left to the host if all are static, and otherwise computed by `on_device`."""
    if not all(map(is_static, args)):
        assert on_device is not None
        return Number.of(Atom(kind, span & INT64, on_device(*args)))
    level = deepest_level(args)
    recipe = Recipe(fn, tuple(args), _guards(level) if can_raise else None, on_device)
    return Number.of(level.add(Atom(kind, span, None, level, recipe)))


def looked_up(values: Sequence[object], index: Number) -> Number:
    """`values[index]`, for known numbers of one kind and a static index. The result is static."""
    kind = kind_of(values[0])
    span = Span.of(*cast("Sequence[int]", values)) if kind is int else ANY
    # The host also replays code that Python would skip, where the index may be out of range.
    return derived(kind, span, lambda i: values[min(max(i, 0), len(values) - 1)], [index])


def conjuncts(test: Number) -> tuple[Number, ...]:
    """Conditions that hold wherever `test` does."""
    return test.atom.conjuncts or (test,)


def remembered(key: object, compute: Callable[[], T]) -> T:
    """Trace each value once for a region and those inside it."""
    for region in context.regions():
        if key in region.numbers:
            return cast(T, region.numbers[key])
    value = compute()
    if (current := context.staged_region()) is not None:
        current.numbers[key] = value
    return value


def _guards(level: Level) -> tuple[Any, ...]:
    guards = []
    for region in context.regions():
        if region.level is level:
            break
        tests = () if region.predicate is None else conjuncts(region.predicate)
        guards += [
            test for test in tests if test.is_static and deepest_level([test]).depth <= level.depth
        ]
    return tuple(guards)


def on_host(fn: Callable[..., Any], args: Sequence[Any], example: object = None) -> Number:
    """A pure function of static numbers. Its kind is guessed from a sample, and checked in
    replay."""
    if example is None:
        with np.errstate(all="ignore"):
            example = fn(*map(sample, args))
    kind = kind_of(example)
    if kind is None:
        raise Refusal(causes.OBJECT_OF_A_NUMBER.of(kind=type(example).__name__))

    def checked(*values: object) -> object:
        result = fn(*values)
        if type(result) is not kind and kind_of(result) != kind:
            raise TypeError("the type of a Python number changes from one iteration to another")
        return result

    return derived(kind, ANY, checked, args, can_raise=True)


def sample(value: object) -> Any:
    if type(value) is not Number:
        return value
    if isinstance(value.kind, NumpyKind):
        return np.ones(value.kind.shape, value.kind.dtype)[()]
    return value.kind(max(value.span.lo, min(value.span.hi, 1)))
