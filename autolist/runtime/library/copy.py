"""`copy.copy` and `copy.deepcopy`, which have no effects unless a class gives them some."""

from __future__ import annotations

import copy
from types import FunctionType

import jax
import numpy as np

from autolist.runtime.core import nodes, trust
from autolist.runtime.core.rules import Function, Library
from autolist.runtime.core.symbolic import Symbolic
from autolist.runtime.dispatch import escape, foreign
from autolist.runtime.dispatch.comprehensions import list_
from autolist.runtime.heap import births, storage
from autolist.runtime.library.overloading import Overloads
from autolist.runtime.numeric import numbers
from autolist.runtime.numeric.numbers import Number
from autolist.runtime.values import containers

overloads = Overloads()
_HOOKS = """__copy__ __deepcopy__ __reduce__ __reduce_ex__ __getstate__ __setstate__ __getnewargs__
__getnewargs_ex__ __getattr__""".split()
_LEAVES = (*numbers.PYTHON_KINDS, str, type(None), FunctionType, np.ndarray, Number)


def _is_plain(part: object) -> bool:
    """Whether copying this one object runs none of the user's code, and takes no stand-in apart."""
    if type(part) in _LEAVES or isinstance(part, jax.Array | np.generic):
        return True
    hooks = [getattr(type(part), name, None) for name in _HOOKS]
    return not (
        isinstance(part, Symbolic)
        or containers.has_runs(containers.contents(part))
        or nodes.split(part) is None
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


@overloads(copy.deepcopy)
def _deepcopy(original: Function, x: object, *args: object, **options: object) -> object:
    if args or options or not all(map(_is_plain, escape.everything_in(x))):
        return foreign.unknown(original)(x, *args, **options)
    kept = {id(part): part for part in escape.everything_in(x) if type(part) is Number}
    return births.made_by(original(x, kept), x)


LIBRARY = Library(("copy",), overloads=overloads)
