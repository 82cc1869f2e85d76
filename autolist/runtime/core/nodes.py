"""Taking containers apart and putting them together, one level at a time."""

from __future__ import annotations

import dataclasses
import enum
import functools
import operator
import types
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import jax
import numpy as np

from autolist.runtime.core import graph, table
from autolist.runtime.core.growable import Growable
from autolist.runtime.core.symbolic import Marker, Numeric, Symbolic

#: In a class's `__flags__`: it was made at run time, as by a `class` statement.
HEAP_TYPE = 1 << 9
_ATOMIC = (
    int,
    float,
    str,
    type(None),
    type,
    types.ModuleType,
    types.CodeType,
    types.FrameType,
    types.TracebackType,
    np.ndarray,
    Numeric,
)
_CONTAINERS = frozenset([list, tuple, dict, types.CellType])


class Opaque:
    """An immutable value that is compared with `==` and never taken apart."""


class Resumable(Opaque):
    """A generator of ours. It is kept by identity, and its parts are changed in place."""

    def _parts_(self) -> Sequence[object]:
        raise NotImplementedError


class Transparent:
    """A pytree of our own that staging handles through its attributes instead."""

    def _attributes(self) -> dict[str, Any]:
        raise NotImplementedError


class Layout(NamedTuple):
    """Everything about a container but its children."""

    family: str
    kind: type
    detail: Any = None

    def build(self, children: Sequence[Any]) -> Any:
        family, kind, detail = self
        if family == "sequence":
            return kind(children) if detail is None else kind(children, detail)
        if family == "record":
            return tuple.__new__(kind, children)
        if family == "dict":
            keys, *factory = detail
            return kind(*factory, zip(keys, children, strict=True))
        if family == "table":
            return table.holding(kind, detail, *children)
        if family == "pytree":
            return detail.unflatten(children)
        if family == "exception":
            return refill(BaseException.__new__(cast(Any, kind)), self, children)
        instance = kind() if kind is types.SimpleNamespace else object.__new__(kind)
        vars(instance).update(zip(detail, children, strict=True))
        return instance


def is_atomic(value: object) -> bool:
    """Whether a search for containers can stop here."""
    return isinstance(value, _ATOMIC) or (
        type(value) not in _CONTAINERS and isinstance(value, jax.Array)
    )


def split(value: Any) -> tuple[Layout, Sequence[Any]] | None:
    """A container's layout and children, or None for anything that cannot be rebuilt."""
    kind: Any = type(value)
    if kind is tuple or kind is list or hasattr(kind, "_is_parts"):
        return Layout("sequence", kind), value
    if (own := table.inside(value)) is not None:
        return Layout("table", kind, getattr(value, "default_factory", None)), [own]
    if kind is dict or kind is defaultdict:
        factory = () if kind is dict else (value.default_factory,)
        return Layout("dict", kind, (tuple(value), *factory)), list(value.values())
    if kind is deque:
        return Layout("sequence", kind, value.maxlen), list(value)
    if is_atomic(value) or isinstance(value, Marker | enum.Enum | Opaque):
        return None
    if isinstance(value, tuple) and hasattr(kind, "_fields"):
        return Layout("record", kind), value
    if isinstance(value, Transparent):
        attributes = value._attributes()
        return Layout("object", kind, tuple(attributes)), list(attributes.values())
    if not jax.tree_util.all_leaves([value]):
        roots = iter([False])
        children, tree = jax.tree.flatten(value, is_leaf=lambda _: next(roots, True))
        return Layout("pytree", kind, tree), children
    if isinstance(value, BaseException) and _is_plain_exception(kind):
        return Layout("exception", kind, tuple(vars(value))), [value.args, *vars(value).values()]
    if kind is types.SimpleNamespace or is_plain_class(kind):
        return Layout("object", kind, tuple(vars(value))), list(vars(value).values())
    return None


def children(value: object) -> Sequence[object]:
    found = split(value)
    return () if found is None else found[1]


def plain_children(value: object) -> Sequence[object]:
    """The same, but for a stand-in, whose fields are ours."""
    return () if isinstance(value, Symbolic | Growable) else children(value)


def inside(value: object, rebuild: Callable[[Layout, list[object]], object]) -> object:
    """For a `graph.Rewrite`: rewrite a container's children, and `rebuild` it if any changed."""
    if (found := split(value)) is None:
        return value
    layout, old = found
    return graph.Inside(
        old, lambda new: value if all(map(operator.is_, new, old)) else rebuild(layout, new)
    )


@functools.lru_cache(maxsize=1024)
def is_plain_class(kind: type) -> bool:
    """Whether an instance is nothing but its `__dict__`."""
    bases = kind.__mro__[:-1]
    simple = all(base.__flags__ & HEAP_TYPE and not vars(base).get("__slots__") for base in bases)
    if not simple or kind.__dictoffset__ == 0 or hasattr(kind, "__del__"):
        return False
    try:
        object.__new__(kind)
    except TypeError:  # It has a part written in C.
        return False
    return True


def _is_plain_exception(kind: type) -> bool:
    """Whether an instance is nothing but its `args` and its `__dict__`, unlike an `OSError`."""
    return all(
        not vars(base).get("__slots__") and "__new__" not in vars(base)
        if base.__flags__ & HEAP_TYPE
        else base.__basicsize__ <= BaseException.__basicsize__
        for base in kind.__mro__
    )


def is_immutable(value: object) -> bool:
    """Whether a copy of this container can never be told from it."""
    if isinstance(value, tuple | Growable):
        return True
    return is_frozen(type(value))


def is_frozen(kind: type) -> bool:
    return dataclasses.is_dataclass(kind) and kind.__setattr__ is not object.__setattr__


def is_mutable(value: object) -> bool:
    """Whether it is a container of the user's that can be told from a copy."""
    return not (isinstance(value, Symbolic) or split(value) is None or is_immutable(value))


def is_slotted_pytree(value: object) -> bool:
    """Whether it is a mutable pytree with no `__dict__`, as a variable of Flax's NNX is."""
    kind = type(value)
    if kind.__dictoffset__ or not kind.__flags__ & HEAP_TYPE or isinstance(value, Transparent):
        return False
    return is_mutable(value) and not jax.tree_util.all_leaves([value])


def refill(container: Any, layout: Layout, children: Sequence[Any]) -> Any:
    """`container` with new children: changed in place where that is possible."""
    if isinstance(container, list):
        list.__setitem__(container, slice(None), children)
    elif isinstance(container, deque):
        container.clear()
        container.extend(children)
    elif layout.family == "dict":
        container.update(zip(layout.detail[0], children, strict=True))
    elif layout.family == "object" and not is_immutable(container):
        vars(container).update(zip(layout.detail, children, strict=True))
    elif layout.family == "exception":
        object.__setattr__(container, "args", children[0])
        vars(container).update(zip(layout.detail, children[1:], strict=True))
    else:
        return layout.build(children)
    return container


def copy_of(value: object) -> Any:
    """A container like this one with the same children, and anything else as it is."""
    found = split(value)
    return value if found is None else found[0].build(found[1])
