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

T = TypeVar("T")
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
_VIEWS = _KEEP_ORDER | _RESHAPE | _TRANSPOSE | _PICK | _READ_ONLY | _PERHAPS


def up_to_date(args: tuple[object, ...]) -> tuple[object, ...]:
    """The arguments, as in `jnp.dot(a, step(a))`, after what the later ones wrote into them."""
    if here.session is None or not here.session.array_writes:
        return args
    return tuple(map(_up_to_date, args))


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
    module = str(getattr(fn, "__module__", ""))
    if here.session is None or not (is_method or module.startswith("jax") and "numpy" in module):
        return result
    name, operands = trust.name_of(fn), [owner, *args] if is_method else args
    base = operands[0] if operands else None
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
    if not isinstance(base, jax.Array) or len(arrays) > 1 and name not in _PICK or name in _PERHAPS:
        for part in results:
            provenance.share(part, frozenset().union(*map(provenance.memory, arrays)))
        return result
    if name in _RESHAPE and not _reshapes_in_place(base, name, operands[1:], kwargs):
        return provenance.view(distinct(result, base), base)

    rest = list(operands[1:])  # The steps outlive the call, and must not hold the array itself.
    unbound = _unbound(name) if is_method else fn

    def read(place: int | None, array: jax.Array) -> jax.Array:
        found = unbound(array, *rest, **kwargs)
        return cast(jax.Array, found if place is None else cast(Sequence[object], found)[place])

    for place, part in enumerate(results):
        if isinstance(part, jax.Array) and part.dtype == base.dtype:
            step = functools.partial(read, None if part is result else place)
            storage.view(part, base, _step(name, step))
    return result


def _unbound(name: str) -> Callable[..., object]:
    return lambda array, *args, **kwargs: getattr(array, name)(*args, **kwargs)


def _reshapes_in_place(
    base: jax.Array, name: str, args: Sequence[object], kwargs: Mapping[str, object]
) -> bool:
    if kwargs.keys() - {"shape"} or str in map(type, args):  # An `order`, or `copy`.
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
