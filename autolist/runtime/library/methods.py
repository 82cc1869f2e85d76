"""What runs in place of the methods of lists, dicts, sets, strings and tracers."""

from __future__ import annotations

import functools
import types
from collections import deque
from typing import Any

import jax
from jax import lax

from autolist.runtime.branching import distribute
from autolist.runtime.core import context, nodes, trust
from autolist.runtime.core.rules import Function, Library
from autolist.runtime.dispatch import (
    attributes,
    calls,
    comparisons,
    comprehensions,
    escape,
    special,
    text,
)
from autolist.runtime.dispatch.comprehensions import Each, iterate
from autolist.runtime.heap import births, journal
from autolist.runtime.library.builtins import python_number, sorted_
from autolist.runtime.lists import rope
from autolist.runtime.lists.tensor_list import TensorList
from autolist.runtime.numeric import indexing
from autolist.runtime.values import containers, sharing


def _list_method(method: Function, owner: object) -> Function | None:
    if type(owner) is TensorList:
        return _tensor_list_method(method, owner)
    if type(method) is types.MethodType or not isinstance(owner, (list, deque)):
        return None
    return functools.partial(_on_list, owner, method)


def _tensor_list_method(method: Function, owner: TensorList) -> Function:
    name = method.__name__
    if name == "pop":
        return functools.partial(rope.pop, owner._parts)
    if name == "count":
        return lambda *args: method(*args) if args else containers.length(owner._parts)
    return lambda *args, **options: distribute.apply(
        functools.partial(method, **options),
        *(comprehensions.star(arg) if name == "extend" else arg for arg in args),
    )


def _on_list(owner: Any, method: Function, /, *args: object, **options: object) -> Any:
    name, is_staged = method.__name__, containers.has_runs(owner)
    if name == "extend" and len(args) == 1:
        return comprehensions.extend(owner, args[0])
    if name == "extendleft" and len(args) == 1:
        items = comprehensions.list_(args[0])
        if is_staged or containers.has_runs(items):
            return comprehensions.for_each(items, lambda x: calls.call(owner.appendleft)(x))
        args = (items,)
    if isinstance(owner, deque) and name in ("pop", "popleft") and args:
        return method(*args)  # For Python's own error.
    if is_staged and getattr(owner, "maxlen", None) is not None:
        if name in ("append", "appendleft") and len(args) == 1:
            return rope.push_out(owner, args[0], at_left=name == "appendleft")
        if name == "insert":
            rope.realize(owner)
            is_staged = False
    if name in ("pop", "popleft") and (is_staged or any(map(indexing.is_symbolic, args))):
        return rope.pop(owner, *([0] if name == "popleft" else args))
    compares = name in ("index", "count", "sort", "remove")
    is_traced = compares and (not context.is_direct() or journal.is_false_identity(args))
    if (
        name in ("index", "count")
        and len(args) == 1
        and is_traced
        and escape.compares_unknown((owner, args))
    ):
        return (comparisons.position_of if name == "index" else comparisons.occurrences)(
            owner, args[0]
        )
    if is_traced and name == "sort" and not args:
        return containers.install(owner, sorted_(sorted, owner, **options))
    if is_traced and name == "remove" and len(args) == 1 and escape.compares_unknown((owner, args)):
        rope.pop(owner, comparisons.position_of(owner, args[0]))
        return None
    if name == "insert" and (is_staged or any(map(indexing.is_symbolic, args[:1]))):
        return rope.insert(owner, *args)
    if is_staged and name == "copy":
        sharing.note_rows(owner)
    if is_staged and name == "reverse":
        return containers.install(owner, rope.backwards(containers.settled(owner)))
    if is_staged and name not in ("append", "appendleft", "clear", "copy"):
        rope.realize(owner)
    if name == "sort" and options.get("key") is not None:
        options["key"] = calls.gated(options["key"])
    if name == "copy":
        return births.new(method(*args, **options))
    if name in ("count", "index"):
        return special.natively(lambda: method(*args, **options), (owner, args), ["__eq__"])
    return journal.change(owner, method, *args, **options)


_IMMUTABLE = str, bytes, tuple, int, float, complex, frozenset, range
_MAKING = frozenset("copy fromkeys union intersection difference symmetric_difference".split())
_READING = frozenset(
    "get items keys values issubset issuperset isdisjoint __getitem__ __contains__".split()
)


def _table_method(method: Function, owner: object) -> Function | None:
    is_table = isinstance(owner, (dict, set)) or owner is dict and method.__name__ == "fromkeys"
    if type(method) is types.MethodType or not is_table:
        return None

    def run(*args: object, **options: object) -> object:
        if method.__name__ == "fromkeys":  # Its second argument is a value.
            args = *map(iterate, args[:1]), *args[1:]
        elif method.__name__ not in ("get", "setdefault", "pop", "add", "__setitem__"):
            args = tuple(map(iterate, args))
        if method.__name__ in _MAKING:
            return births.new(method(*args, **options))
        if method.__name__ in _READING:
            return method(*args, **options)
        return journal.change(owner, method, *args, **options)

    return run


def _tracer_method(method: Function, owner: object) -> Function | None:
    if not isinstance(owner, jax.core.Tracer) or trust.name_of(method) not in ("item", "tolist"):
        return None
    array = lax.stop_gradient(owner)
    if trust.name_of(method) == "tolist":
        return lambda: _python_numbers(array)
    return lambda *at: python_number(array.reshape(-1)[at[0]] if len(at) == 1 else array[at])


def _immutable_method(method: Function, owner: object) -> Function | None:
    name = getattr(method, "__name__", "")
    if isinstance(owner, tuple) and name in ("_replace", "_asdict"):
        return method if name == "_replace" else lambda: births.new(method())
    if type(method) is types.MethodType:
        return None
    if name in ("split", "rsplit", "splitlines") and isinstance(owner, str | bytes):
        return lambda *args, **options: births.new(method(*args, **options))
    if type(owner) is str and name in ("format", "join"):
        return (
            functools.partial(text.str_format, owner)
            if name == "format"
            else lambda parts: text.str_join(owner, iterate(parts))
        )
    if (
        name in ("__init__", "__setattr__", "__getattribute__")
        and type(method) is types.MethodWrapperType
        and method.__objclass__ is object
    ):
        if name == "__getattribute__":
            return functools.partial(attributes.described, owner)
        return method if name == "__init__" else functools.partial(_set_plainly, owner, method)
    return method if isinstance(owner, _IMMUTABLE) else None


def _python_numbers(array: jax.Array) -> object:
    """`array.tolist()`."""
    if not array.ndim:
        return python_number(array)
    return comprehensions.list_(Each(array, _python_numbers))


def _set_plainly(owner: object, method: Function, name: str, value: object) -> None:
    journal.before_change(journal.Attribute(owner, name))
    births.stored(owner, value)
    method(name, value)


def _exception_method(method: object, owner: object) -> Function | None:
    """`super().__init__(message)`, in an exception of the user's."""
    if type(method) is not types.MethodWrapperType or method.__name__ != "__init__":
        return None
    if not isinstance(owner, BaseException) or nodes.split(owner) is None:
        return None

    def initialise(*args: object, **options: object) -> None:
        journal.before_change(journal.Attribute(owner, "args"))
        births.stored(owner, *args)
        method(*args, **options)

    return initialise


LIBRARY = Library(
    method_overloads=(
        _list_method,
        _table_method,
        _tracer_method,
        _immutable_method,
        _exception_method,
    )
)
