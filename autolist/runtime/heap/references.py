"""What an object refers to: the edges that every walk of the user's objects follows."""

from __future__ import annotations

import functools
import gc
import operator
from collections import deque
from collections.abc import Container, Iterable
from types import CellType, CodeType, FunctionType, ModuleType, SimpleNamespace

from autolist.runtime.core import nodes, reach
from autolist.runtime.core.context import INTERNALS

SCALARS = frozenset([int, float, bool, str, type(None)])
_SMALL = 32
_CONTAINERS = (list, dict, set, deque)


def is_recorded(value: object) -> bool:
    """Whether we note the making of such objects, and see every store into them."""
    kind: type = type(value)
    return _are_recorded(kind)


@functools.lru_cache(maxsize=1024)
def _are_recorded(kind: type) -> bool:
    if issubclass(kind, (*_CONTAINERS, SimpleNamespace)):
        return True
    is_plain = nodes.is_plain_class(kind)  # type: ignore[arg-type]
    is_ours = kind.__module__.partition(".")[0] == "autolist"
    return is_plain and not is_ours and not nodes.is_frozen(kind)


def held_by(value: object) -> list[object]:
    """What `value` refers to, once for each reference, less what can hold no container."""
    kind: type = type(value)
    if type(value) is FunctionType:
        parts = [*(value.__closure__ or ()), value.__defaults__, value.__kwdefaults__]
    elif nodes.is_atomic(value) or isinstance(value, INTERNALS):
        return []
    elif nodes.is_plain_class(kind) or kind is SimpleNamespace:
        parts = list(object.__getattribute__(value, "__dict__").values())
    else:
        parts = gc.get_referents(value)
    return [x for x in parts if type(x) not in SCALARS and not nodes.is_atomic(x)]


def in_reach_of(value: object) -> list[object]:
    """The same, with the globals that a function reads and the containers in an object's class."""
    if type(value) is FunctionType and not reach.is_library(value):
        return [*held_by(value), *named_by(value.__code__, value.__globals__)]
    kind: type = type(value)
    if nodes.is_plain_class(kind):
        return [*held_by(value), *class_data(kind)]
    return held_by(value)


def class_data(kind: type) -> list[object]:
    return [x for base in kind.__mro__ for x in vars(base).values() if isinstance(x, _CONTAINERS)]


def named_by(code: CodeType, scope: dict[str, object]) -> list[object]:
    """The globals that the code reads, and what it may read from a module or class among them."""
    found = {id(scope[name]): scope[name] for name in reach.global_names(code) if name in scope}
    spaces = [x for x in found.values() if isinstance(x, ModuleType | type)]
    for space in spaces:  # It grows as submodules turn up.
        for member in map(vars(space).get, reach.names_in(code)):
            if id(member) not in found and isinstance(member, ModuleType | type):
                spaces.append(member)
            if not callable(member) or isinstance(member, type):
                found[id(member)] = member
    return [value for value in found.values() if not nodes.is_atomic(value)]


def may_have_own_containers(value: object) -> bool:
    """Whether it may keep its fields in a list or a dict that we did not see made."""
    return not (is_recorded(value) or isinstance(value, tuple | CellType))


def leading_to(private: Container[int], parent: object, parts: Iterable[object]) -> list[object]:
    """Those parts of `parent` that are private, or that may refer to something that is."""
    if may_have_own_containers(parent):
        return list(parts)
    # A list may have been made out of our sight, as `rest` is in `first, *self.rest = rows`.
    is_near = id(parent) in private or not is_recorded(parent)
    return [
        part
        for part in parts
        if id(part) in private or not is_recorded(part) or is_near and is_small(part)
    ]


def is_small(value: object) -> bool:
    return type(value) not in _CONTAINERS or operator.length_hint(value) <= _SMALL
