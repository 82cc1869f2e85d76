"""Making what `jax.numpy` returns a view where it would be one in NumPy, and otherwise a copy."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from types import MethodType
from typing import TypeVar, cast

import jax
import jax.numpy as jnp

from autolist.runtime.core import context, provenance, trust
from autolist.runtime.core.context import here
from autolist.runtime.core.rules import Arguments, Function, Keywords, Overlap, Rule
from autolist.runtime.heap import storage
from autolist.runtime.heap.storage import Step
from autolist.runtime.values.aliases import Follows

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., object])
Read = Callable[[jax.Array], jax.Array]


def up_to_date(
    fn: F, args: tuple[object, ...], kwargs: dict[str, object]
) -> tuple[F, tuple[object, ...], dict[str, object]]:
    """A call's operands, as in `a.dot(step(a))`, after what the later ones wrote into them."""
    if here.session is None or not here.session.array_writes:
        return fn, args, kwargs
    owner = getattr(fn, "__self__", None) if type(fn) is MethodType else None
    if (newer := storage.latest(owner)) is not owner:
        fn = getattr(newer, trust.name_of(fn))
    return fn, tuple(map(_up_to_date, args)), {key: _up_to_date(x) for key, x in kwargs.items()}


def _up_to_date(value: object) -> object:
    if type(value) is list or type(value) is tuple:
        items = list(map(storage.latest, value))
        return value if all(x is y for x, y in zip(items, value)) else type(value)(items)
    return storage.latest(value)


def distinct(result: T, *operands: object) -> T:
    """JAX hands an operand back where there is nothing to do, as for `a ** 1`. NumPy copies it."""
    if any(result is x for x in operands) and isinstance(result, jax.Array) and result.ndim:
        return cast(T, result.copy())
    return result


def _parts(value: object) -> Sequence[object]:
    return value if type(value) is list or type(value) is tuple else [value]


def _apart(result: object, taken: list[object]) -> object:
    """`distinct` for a result that may be several arrays."""
    if type(result) is not list and type(result) is not tuple:
        return distinct(result, *taken)
    start = len(taken)
    for part in result:
        taken.append(distinct(part, *taken))
    return type(result)(taken[start:])


def of_attribute(array: jax.Array, name: str) -> object:
    result = getattr(array := storage.latest(array), name)
    if name == "ravel":  # JAX has one method for this and for `flatten`, which copies.
        return functools.partial(jnp.ravel, array)
    if name in ("T", "mT"):
        context.session().has_transposed |= array.ndim > 1
        read = operator.attrgetter(name)
        return storage.view(result, array, Step(read, lambda base, new: read(new)))
    return provenance.view(result, array) if name in ("real", "imag") else result


def of_call(fn: Function, rule: Rule, args: Arguments, kwargs: Keywords, result: object) -> object:
    """`result`, which a library's `fn` gave, related to the arguments as it is in NumPy."""
    if here.session is None or rule.view is None:
        return result
    owner = fn.__self__ if type(fn) is MethodType else None
    if is_method := isinstance(owner, jax.Array):
        args = owner, *args
    operands = args or [*kwargs.values()][:1] or [None]
    base, (shares, transposes) = operands[0], rule.view(operands, kwargs)
    context.session().has_transposed |= transposes
    if shares is Overlap.ALL_IF_IDLE and (result is base or any(map(_is_zero, args))):
        return provenance.view(distinct(result, base), base)
    if shares is Overlap.NOTHING or shares is Overlap.ALL_IF_IDLE:
        given = [*operands, *kwargs.values(), getattr(owner, "array", None)]
        return _apart(result, [x for arg in given for x in _parts(arg)])
    if shares is Overlap.UNKNOWN or not args or not isinstance(base, jax.Array):
        arrays = [x for x in operands if isinstance(x, jax.Array)]
        for part in _parts(result):
            provenance.share(part, frozenset().union(*map(provenance.memory, arrays)))
    elif shares is Overlap.ALL_IF_CONTIGUOUS and not _reshapes_in_place(fn, base, args[1:], kwargs):
        return provenance.view(distinct(result, base), base)
    else:
        again = _unbound(trust.name_of(fn)) if is_method else fn
        _follow(result, base, shares, _with_arguments(again, args[1:], kwargs))
    return result


def _is_zero(value: object) -> bool:
    return value is False or type(value) is int and value == 0


def _with_arguments(fn: Function, args: Arguments, kwargs: Keywords) -> Function:
    # It outlives the call, and the caller may change a list that it passed.
    rest, named = [*map(_frozen, args)], {key: _frozen(x) for key, x in kwargs.items()}
    return lambda array: fn(array, *rest, **named)


def _follow(result: object, base: jax.Array, shares: Overlap, compute: Function) -> None:
    """Make views of `base` of the arrays in `result`, which is `compute(base)`."""

    def read(place: int, array: jax.Array) -> jax.Array:
        return cast(jax.Array, _parts(compute(array))[place])

    for place, part in enumerate(_parts(result)):
        if isinstance(part, jax.Array) and part.dtype == base.dtype:
            storage.view(part, base, _step(shares, functools.partial(read, place)))


def _frozen(value: object) -> object:
    return tuple(value) if type(value) is list else value


def _unbound(name: str) -> Callable[..., object]:
    return lambda array, *args, **kwargs: getattr(array, name)(*args, **kwargs)


def _reshapes_in_place(fn: Function, base: jax.Array, args: Arguments, kwargs: Keywords) -> bool:
    if any(type(x) is str and x != "C" for x in (*args, *kwargs.values())):  # An `order`.
        return False
    if base.ndim == 1 and trust.name_of(fn) == "reshape":
        return True
    # After a transpose NumPy keeps the order in what is computed from it, as in `a.T + 1`.
    is_c_order = storage.root_of(base).ndim == 1 or not context.session().has_transposed
    return is_c_order and all(step.is_contiguous for step in storage.link(base).steps)


def _step(shares: Overlap, read: Read) -> Step:
    if shares is Overlap.ALL or shares is Overlap.ALL_IF_CONTIGUOUS:
        return Step(read, lambda base, new: new.reshape(base.shape), is_contiguous=True)
    return Step(read, None if shares is Overlap.READ_ONLY else functools.partial(_scattered, read))


def _scattered(read: Read, base: jax.Array, new: jax.Array) -> jax.Array:
    """The same view of the elements' numbers tells where each one goes."""
    places = read(jnp.arange(base.size).reshape(base.shape))
    return base.ravel().at[places].set(new, unique_indices=True).reshape(base.shape)


class LiveElements(Follows):
    """An iterator over a vector that sees what is assigned into it meanwhile."""

    def __init__(self, array: jax.Array) -> None:
        self.array, self.first, self.position = array, (array, iter(array)), 0

    def __iter__(self) -> LiveElements:
        return self

    def __length_hint__(self) -> int:
        return len(self.array) - self.position

    def __next__(self) -> jax.Array:
        item, self.array = next(self.first[1]), storage.latest(self.array)
        self.position += 1
        return item if self.array is self.first[0] else self.array[self.position - 1]
