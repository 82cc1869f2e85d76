"""Which of the arrays that `jax.numpy` returns would be views in NumPy, and which copies."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from types import MethodType
from typing import TypeVar, cast

import jax
import jax.numpy as jnp

from autolist.runtime.core import context, provenance, storage, trust
from autolist.runtime.core.context import here
from autolist.runtime.core.storage import Step
from autolist.runtime.values.aliases import Follows

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., object])
Read = Callable[[jax.Array], jax.Array]

#: The same elements in the same order.
_KEEP_ORDER = frozenset("squeeze expand_dims atleast_1d atleast_2d atleast_3d asarray".split())
#: The same, but a copy of an array whose elements are not in that order in memory.
_RESHAPE = frozenset(["reshape", "ravel"])
_TRANSPOSE = frozenset(
    "transpose permute_dims matrix_transpose swapaxes moveaxis rollaxis rot90".split()
)
_PICK = frozenset("flip fliplr flipud split array_split hsplit vsplit dsplit unstack".split())
_READ_ONLY = frozenset(["diagonal", "diag", "broadcast_to"])
#: These may give a view of any of their arguments.
_PERHAPS = frozenset("view real imag einsum trim_zeros broadcast_arrays".split())
#: For some arguments that leave them nothing to do, NumPy hands the operand back too.
_SOMETIMES_ITSELF = frozenset("conj conjugate diff nan_to_num polyder polyint".split())
#: These only say where or when an array is computed.
_PASS_ON = frozenset(["block_until_ready", "device_put"])
_VIEWS = _KEEP_ORDER | _RESHAPE | _TRANSPOSE | _PICK | _READ_ONLY | _PERHAPS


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
        read = cast(Read, functools.partial(_attribute, name))
        return storage.view(result, array, Step(read, lambda base, new: read(new)))
    return provenance.view(result, array) if name in ("real", "imag") else result


def _attribute(name: str, array: jax.Array) -> object:
    return getattr(array, name)


def of_call(
    fn: Callable[..., object], args: Sequence[object], kwargs: Mapping[str, object], result: object
) -> object:
    """`result`, which a library's `fn` gave, related to the arguments as it is in NumPy."""
    owner = fn.__self__ if type(fn) is MethodType else None
    is_method = isinstance(owner, jax.Array)
    name, module = trust.name_of(fn), str(getattr(fn, "__module__", ""))
    is_jaxs = module.partition(".")[0] == "jax" and "tree" not in module
    if here.session is None or not (is_method or is_jaxs) or name in _PASS_ON:
        return result
    operands = [owner, *args] if is_method else [*args] or [*kwargs.values()][:1]
    base = operands[0] if operands else None
    if name in ("array", "asarray", "astype", "reshape") and "copy" in kwargs:
        name = "array" if kwargs["copy"] else "reshape" if name == "reshape" else "asarray"
    does_nothing = result is base or any(x is False or type(x) is int and x == 0 for x in args)
    if does_nothing and (name in _SOMETIMES_ITSELF or isinstance(fn, type)):
        return provenance.view(distinct(result, base), base)
    if name not in _VIEWS or name == "diag" and getattr(base, "ndim", 0) != 2:
        given = [*operands, *kwargs.values(), getattr(owner, "array", None)]
        return _apart(result, [x for arg in given for x in _parts(arg)])
    context.session().has_transposed |= name in _TRANSPOSE or name == "einsum"
    arrays = [x for x in operands if isinstance(x, jax.Array)]
    if name == "einsum" and len(arrays) > 1:
        return result
    results = _parts(result)
    is_followed = (args or is_method) and (is_method or "numpy" in module) and name not in _PERHAPS
    if not (isinstance(base, jax.Array) and is_followed) or len(arrays) > 1 and name not in _PICK:
        for part in results:
            provenance.share(part, frozenset().union(*map(provenance.memory, arrays)))
        return result
    if name in _RESHAPE and not _reshapes_in_place(base, name, operands[1:], kwargs):
        return provenance.view(distinct(result, base), base)

    # The steps outlive the call, and the caller may change a list that it passed.
    rest, named = [*map(_frozen, operands[1:])], {key: _frozen(x) for key, x in kwargs.items()}
    unbound = _unbound(trust.name_of(fn)) if is_method else fn

    def read(place: int | None, array: jax.Array) -> jax.Array:
        found = unbound(array, *rest, **named)
        return cast(jax.Array, found if place is None else cast(Sequence[object], found)[place])

    for place, part in enumerate(results):
        if isinstance(part, jax.Array) and part.dtype == base.dtype:
            step = functools.partial(read, None if part is result else place)
            storage.view(part, base, _step(name, step))
    return result


def _frozen(value: object) -> object:
    return tuple(value) if type(value) is list else value


def _unbound(name: str) -> Callable[..., object]:
    return lambda array, *args, **kwargs: getattr(array, name)(*args, **kwargs)


def _reshapes_in_place(
    base: jax.Array, name: str, args: Sequence[object], kwargs: Mapping[str, object]
) -> bool:
    if any(type(x) is str and x != "C" for x in (*args, *kwargs.values())):  # An `order`.
        return False
    if base.ndim == 1 and name == "reshape":
        return True
    # After a transpose NumPy keeps the order in what is computed from it, as in `a.T + 1`.
    is_c_order = storage.root_of(base).ndim == 1 or not context.session().has_transposed
    return is_c_order and all(step.is_contiguous for step in storage.link(base).steps)


def _step(name: str, read: Read) -> Step:
    if name in _KEEP_ORDER or name in _RESHAPE:
        return Step(read, lambda base, new: new.reshape(base.shape), is_contiguous=True)
    return Step(read, None if name in _READ_ONLY else functools.partial(_scattered, read))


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
