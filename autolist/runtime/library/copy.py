"""`copy.copy` and `copy.deepcopy`, which have no effects unless a class gives them some."""

from __future__ import annotations

import copy
import enum
import functools
from collections.abc import Sequence
from types import BuiltinFunctionType, FunctionType

import jax
import numpy as np

from autolist.runtime.core import graph, nodes, trust
from autolist.runtime.core.rules import Function, Library
from autolist.runtime.core.symbolic import Numeric, StagedValue, Symbolic
from autolist.runtime.dispatch import foreign
from autolist.runtime.dispatch.comprehensions import list_
from autolist.runtime.heap import births, storage
from autolist.runtime.library import nnx
from autolist.runtime.library.overloading import Overloads
from autolist.runtime.numeric import numbers
from autolist.runtime.numeric.numbers import Number
from autolist.runtime.values import containers

overloads = Overloads()
_HOOKS = """__copy__ __deepcopy__ __reduce__ __reduce_ex__ __getstate__ __setstate__ __getnewargs__
__getnewargs_ex__ __getattr__""".split()
_LEAVES = (
    *numbers.PYTHON_KINDS, complex, str, bytes, range, type(None), type(...), FunctionType,
    np.ndarray, Number,
)  # fmt: skip


def _is_plain(part: object) -> bool:
    """Whether copying this one object runs none of the user's code, and takes no stand-in apart."""
    if type(part) in _LEAVES or isinstance(part, jax.Array | np.generic | np.dtype | enum.Enum):
        return True
    hooks = [getattr(type(part), name, None) for name in _HOOKS]
    return not (
        isinstance(part, Symbolic)
        or containers.has_runs(containers.contents(part))
        or (nodes.split(part) is None and type(part) is not functools.partial)
        or any(type(hook) is FunctionType and trust.is_user_code(hook) for hook in hooks)
    )


@overloads(copy.copy)
def _copy(original: Function, x: object) -> object:
    if type(x) is list:
        return list_(x)
    if isinstance(x, jax.Array):
        return storage.latest(x).copy()
    if not _is_plain(x):
        return foreign.unknown(original)(x)
    result = x if type(x) is Number else original(x)
    return result if result is x else births.new(result)


def _is_function(part: object) -> bool:
    """Python shares a function with the copy. JAX's, as `jnp.tanh`, would each time be another."""
    kinds = jax.custom_jvp, jax.custom_vjp, jax.numpy.ufunc, jax.stages.Wrapped
    is_jaxs = callable(part) and trust.package_of(type(part)) in ("jax", "jaxlib")
    return isinstance(part, BuiltinFunctionType | type) or is_jaxs and isinstance(part, kinds)


def _copied_with(part: object) -> Sequence[object]:
    """Its children, and the fields that a pytree keeps apart from those."""
    if type(part) is functools.partial:
        return [part.func, *part.args, *part.keywords.values()]
    if isinstance(part, StagedValue) or _is_function(part) or (found := nodes.split(part)) is None:
        return ()
    is_pytree = found[0].family == "pytree" and type(part).__dictoffset__
    return [*found[1], *(vars(part).values() if is_pytree else ())]


@overloads(copy.deepcopy)
def _deepcopy(original: Function, x: object, *args: object, **options: object) -> object:
    parts = list(graph.reachable([x], _copied_with))
    kept = {id(part): part for part in parts if isinstance(part, Numeric) or _is_function(part)}
    if args or options or not all(id(part) in kept or _is_plain(part) for part in parts):
        return foreign.unknown(original)(x, *args, **options)
    return births.made_by(original(x, nnx.with_copies(x, kept)), x)


LIBRARY = Library(("copy",), overloads=overloads)
