"""Reading attributes, with the user's properties, descriptors and `__getattr__` converted."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from types import FunctionType, NoneType
from typing import cast

import jax

from autolist.runtime.branching import distribute
from autolist.runtime.core import nodes, rules, trust
from autolist.runtime.core.context import here
from autolist.runtime.core.symbolic import Symbolic
from autolist.runtime.dispatch import calls, handlers, special, views
from autolist.runtime.heap import births, journal
from autolist.runtime.values.choice import Choice, Method


def method(value: object, name: str) -> Callable[..., object]:
    """What to call in place of `value.name`."""
    return calls.call(attr(value, name))


def attr(value: object, name: str) -> object:
    """`value.name`."""
    if (session := here.session) is None:
        return getattr(value, name)
    if name in (moving := session.gate.rules.moving):
        moving[name](value, name)
    kind = type(value)
    if type(value) is Choice:
        if any(callable(getattr(type(option), name, None)) for option in value._options):
            return Method(value, name)
        return distribute.over(value, lambda option: attr(option, name))
    if session.gate.rules.arrays and (own := rules.for_array(value)):
        return own.attribute(value, name)
    if issubclass(kind, Symbolic) and isinstance(value, Symbolic):
        if name == "__class__":
            return value._type_()
        # The class `jax.Array` lacks some of what every array has.
        if value._type_() is not jax.Array and not hasattr(value._type_(), name):
            raise AttributeError(f"{value._type_().__name__!r} object has no attribute {name!r}")
    if issubclass(kind, type):
        return _of_class(cast(type, value), name)
    if type(value) is super:
        return _of_parent(value, name)
    if not kind.__flags__ & nodes.HEAP_TYPE:
        return getattr(value, name)
    if issubclass(kind, jax.core.Tracer | jax.Array) and isinstance(value, jax.Array):
        return views.of_attribute(value, name)
    if name == "__dict__" and journal.is_entangled(value):
        journal.entangle(vars(value))  # A change to it would be one to the copy.
    elif name == "__dict__":
        births.fields_of(value)
    is_ordinary = kind.__getattribute__ is object.__getattribute__
    if is_ordinary and type(special.lookup(kind, name)) in (NoneType, FunctionType):
        if special.lookup(kind, "__getattr__") is None:
            return getattr(value, name)
    if (fallback := special.user_method(value, "__getattr__")) is None:
        return _by_getattribute(value, name, getattr)
    with handlers.falling_back(AttributeError, "a `__getattr__`"):
        return _by_getattribute(value, name, kind.__getattribute__)
    return fallback(name)


def _by_getattribute(value: object, name: str, native: Callable[[object, str], object]) -> object:
    if (own := special.user_method(value, "__getattribute__")) is not None:
        return own(name)
    return described(value, name, native)


def described(
    value: object, name: str, native: Callable[[object, str], object] = object.__getattribute__
) -> object:
    """`native(value, name)`, unless a descriptor of the user's gives that."""
    kind = type(value)
    found = special.lookup(kind, name)
    getter = _getter(found, value, name)
    if getter is None or name in _own(value) and not hasattr(type(found), "__set__"):
        return native(value, name)
    # Equinox only binds methods in its own way. Any other library may have a say in the result.
    hook = kind.__getattribute__
    if hook is not object.__getattribute__ and not special.is_users(hook):
        if not trust.has_trait(trust.package_of(hook), rules.Trait.PLAIN_ATTRIBUTES):
            return special.natively(lambda: native(value, name), (value,), (name,))
    try:
        return getter()
    except AttributeError:
        if native is not getattr or (fallback := getattr(kind, "__getattr__", None)) is None:
            raise
    return fallback(value, name)


def _own(value: object) -> Mapping[str, object]:
    has_dict = type(value).__dictoffset__ != 0
    return object.__getattribute__(value, "__dict__") if has_dict else {}


def _getter(descriptor: object, value: object, name: str) -> Callable[[], object] | None:
    """What runs the user's code behind a descriptor, if there is any."""
    if (get := special.user_method(descriptor, "__get__")) is not None:
        return lambda: get(value, type(value))
    if special.lookup(type(descriptor), "__get__") is property.__get__:
        fn = cast(property, descriptor).fget
        return (lambda: calls.call(fn)(value)) if special.is_users(fn) else None
    if type(descriptor) is functools.cached_property and special.is_users(descriptor.func):
        return functools.partial(_cached, descriptor.func, value, descriptor.attrname or name)
    return None


def _cached(compute: Callable[[object], object], value: object, name: str) -> object:
    births.stored(value, result := calls.call(compute)(value))
    journal.assign(journal.Entry(value, name), result)
    return result


def _of_class(cls: type, name: str) -> object:
    get = special.user_method(special.lookup(cls, name), "__get__")
    is_overruled = hasattr(type(special.lookup(type(cls), name)), "__set__")
    if get is not None and not is_overruled:
        return get(None, cls)
    if (fallback := special.user_method(cls, "__getattr__")) is not None:
        with handlers.falling_back(AttributeError, "a `__getattr__`"):
            return described(cls, name, type(cls).__getattribute__)
        return fallback(name)
    return described(cls, name, getattr) if is_overruled else getattr(cls, name)


def _of_parent(proxy: super, name: str) -> object:
    value, start = proxy.__self__, proxy.__thisclass__  # type: ignore[attr-defined]
    bases = type(value).__mro__
    later = bases[bases.index(start) + 1 :] if start in bases else ()
    found = next((vars(base)[name] for base in later if name in vars(base)), None)
    getter = _getter(found, value, name) if name not in _own(value) else None
    return getattr(proxy, name) if getter is None else getter()
