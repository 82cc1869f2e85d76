"""What sort of thing a call has reached: whose it is, and whether it has state to list."""

from __future__ import annotations

import enum
import functools
import types
from collections import deque
from collections.abc import Iterable
from types import FunctionType, MethodType, ModuleType
from typing import TypeGuard, cast

import numpy as np

from autolist.runtime.core import nodes, trust
from autolist.runtime.core.rules import Registry, Trait
from autolist.runtime.dispatch.callbacks import Converted
from autolist.runtime.library.ndarrays import streams
from autolist.runtime.library.registry import LIBRARIES

#: Compared by their `repr`: for `==`, 0.0 is -0.0 and NaN is not NaN.
BY_TEXT = frozenset([int, float, complex, slice, range])
_HAVING = Registry(*LIBRARIES).having
FRAMEWORKS = _HAVING[Trait.USES_JAX] | _HAVING[Trait.TAKES_ARRAYS]
STATELESS = _HAVING[Trait.STATELESS]
is_library_class = functools.lru_cache(maxsize=1024)(trust.is_library_class)
is_library_module = functools.lru_cache(maxsize=1024)(trust.is_library_module)


def is_users(value: object) -> bool:
    value = value._fn if isinstance(value, Converted) else value
    is_written = type(value) is FunctionType and not is_made_for_a_class(value)
    return is_written and trust.is_user_code(cast(FunctionType, value))


def is_made_for_a_class(fn: FunctionType) -> bool:
    """As `dataclass` makes its methods."""
    return fn.__code__.co_filename.startswith("<str")


def is_special(name: str, member: object) -> bool:
    """A method that Python calls unasked. From 3.14 on a class's annotations are a function too."""
    is_made = name == "__init__" and type(member) is FunctionType and is_made_for_a_class(member)
    return is_made or is_users(member) and not name.startswith("__annotate")


def is_plain(fn: FunctionType) -> bool:
    """A copy would lose a mark, such as that of `pure`, and any other attribute."""
    return is_users(fn) and vars(fn).keys() <= {"__wrapped__", "__autolist_callback__"}


def is_fixed(module: ModuleType, member: object) -> bool:
    """Whether the identity of a library's member says all there is to say of it."""
    if type(member) is ModuleType or type(member) in BY_TEXT or not is_library_module(module):
        return False
    if is_users(member) or draws(member):
        return False
    return callable(member) or module.__name__.partition(".")[0] in STATELESS


def draws(value: object) -> bool:
    is_method = type(value) is MethodType or type(value) is types.BuiltinMethodType
    return is_method and streams.is_generator(cast(MethodType, value).__self__)


def has_no_state(fn: object) -> bool:
    """Whether a callable is a function, and no method or wrapper that holds the user's objects."""
    if type(fn) is FunctionType:
        return is_users(fn) or not fn.__closure__ or is_made_for_a_class(fn)
    if isinstance(fn, types.BuiltinFunctionType | MethodType):
        return fn.__self__ is None or isinstance(fn.__self__, ModuleType | np.ufunc)
    return trust.package_of(fn) == "numpy" and not isinstance(fn, np.vectorize | np.poly1d)


def is_record(value: object) -> TypeGuard[tuple[object, ...]]:
    is_named = isinstance(value, tuple) and hasattr(type(value), "_fields")
    return is_named and not getattr(value, "__dict__", None)


def is_simple_key(key: object) -> bool:
    if type(key) is tuple:
        return all(map(is_simple_key, key))
    return type(key) in (str, int, bool, float, bytes, type(None))


def parts_of(value: object) -> list[object] | None:
    if isinstance(value, enum.Enum):
        own = [x for name, x in vars(value).items() if not name.endswith("_")]
        return [type(value), value.value, *own]
    if type(value) in (tuple, list, deque, set, frozenset):
        return list(cast(Iterable[object], value))
    if type(value) is dict:
        return [*value, *value.values()]
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    if isinstance(value, property):
        return [value.fget, value.fset, value.fdel]
    if isinstance(value, functools.cached_property):
        return [value.func]
    if isinstance(value, Converted):
        return [value._fn]
    kind: type = type(value)
    if is_record(value):
        return [kind, *value]
    if kind is types.SimpleNamespace or not is_library_class(kind) and nodes.is_plain_class(kind):
        return [kind, *vars(value), *vars(value).values()]
    return None
