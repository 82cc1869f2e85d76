"""The registry under which traced arrays follow NumPy."""

from __future__ import annotations

import contextlib
import dataclasses
import functools

import numpy as np

from autolist import causes
from autolist.runtime.core import trust
from autolist.runtime.core.refusal import Refusal
from autolist.runtime.core.rules import Function, Library, Registry, Rule, Trait
from autolist.runtime.library import numpy
from autolist.runtime.library.ndarrays import operands, streams, syntax, table, ufuncs


def following_numpy(for_jax: Registry) -> Registry:
    libraries, is_numpys = for_jax.members, (numpy.LIBRARY, numpy.SCIPY)
    registry = Registry(*(_on_host(x) if any(x is y for y in is_numpys) else x for x in libraries))
    registry.arrays, registry.for_jax = syntax.NumpyArrays(), for_jax
    registry.overloads |= _UFUNCS | table.OVERLOADS | syntax.overloads | streams.OVERLOADS
    registry.overloads[id(np.errstate)] = _errstate
    registry.method_overloads.insert(0, _method)
    return registry


def _on_host(library: Library) -> Library:
    """With no rule of its own, a function must never get a traced array: it may call a method."""

    def hosted(rule: Rule) -> Rule:
        return rule._replace(on_numbers=table.by_numpy)

    def judge(fn: object, module: str) -> Rule | None:
        rule = None if library.judge is None else library.judge(fn, module)
        return None if rule is None else hosted(rule)

    return dataclasses.replace(
        library,
        traits=(*library.traits, Trait.USES_JAX),
        overloads={},
        listed=tuple((module, names, hosted(rule)) for module, names, rule in library.listed),
        judge=judge,
    )


_UFUNCS = {
    id(ufunc): table.overload(ufunc, ufunc.__name__, functools.partial(ufuncs.call, ufunc))
    for ufunc in ufuncs.UFUNCS
}


def _method(method: Function, owner: object) -> Function | None:
    name = trust.name_of(method)
    if isinstance(owner, np.ufunc) and owner in ufuncs.UFUNCS:
        rule = functools.partial(ufuncs.method, owner, name)
        return table.overload(method, f"{owner.__name__}.{name}", rule)
    if owner is np.mgrid or owner is np.ogrid:
        return lambda key: _grid(method, key)
    return None


def _grid(method: Function, key: object) -> object:
    parts = key if type(key) is tuple else (key,)
    ends = [(x.start, x.stop, x.step) if type(x) is slice else x for x in parts]
    operands.require_constant(ends)
    if operands.is_traced(ends):
        raise operands.no_rule("a grid whose size depends on the data")
    return table.by_numpy(method, [key], {})


def _errstate(**settings: object) -> contextlib.AbstractContextManager[None]:
    """Compiled code gives no warnings that could be turned off."""
    if not set(settings.values()) <= {"ignore", "warn"}:
        raise Refusal(causes.RAISES_ON_FLOAT_ERRORS)
    return _Unchanged()


class _Unchanged:
    def __enter__(self) -> None:
        return None

    def __exit__(self, *exception: object) -> None:
        return None
