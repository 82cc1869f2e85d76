"""How a rule for a NumPy function is declared, and when NumPy itself can run instead."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from autolist.runtime.branching import distribute
from autolist.runtime.core import reach, trust
from autolist.runtime.core.rules import Arguments, Function, Keywords
from autolist.runtime.dispatch import escape
from autolist.runtime.heap import births
from autolist.runtime.library.ndarrays import operands

F = TypeVar("F", bound=Function)

#: What runs in place of each function, by its identity.
OVERLOADS: dict[int, Function] = {}
#: The names of those functions, for the manual.
NAMES: list[str] = []


def rule(names: str, on_host: bool = True) -> Callable[[F], F]:
    """For a function that takes the name, and then those of NumPy's parameters that it supports.

    With `on_host`, NumPy itself runs if no argument is traced.
    """

    def register(fn: F) -> F:
        for name in names.split():
            original = operator.attrgetter(name)(np)
            NAMES.append(name)
            OVERLOADS[id(original)] = overload(original, name, functools.partial(fn, name), on_host)
        return fn

    return register


def overload(original: Function, name: str, fn: Function, on_host: bool = True) -> Function:
    @operands.refusing
    def traced(*args: object, **options: object) -> object:
        try:
            _signature(fn).bind(*args, **options)
        except TypeError:
            raise operands.no_rule(f"`np.{name}` with these arguments") from None
        return fn(*args, **options)

    def run(*args: object, **options: object) -> object:
        owner = getattr(original, "__self__", None)
        writes = "out" in options or isinstance(original, np.ufunc) and len(args) > original.nin
        writes |= isinstance(owner, np.ufunc) and name.endswith(".at")
        if on_host and not writes and not operands.is_traced(args, options):
            return by_numpy(original, args, options)
        return distribute.apply(functools.partial(traced, **options), *args)

    return run


@functools.lru_cache(maxsize=1024)
def _signature(fn: Function) -> inspect.Signature:
    return reach.signature_of(fn)


def by_numpy(fn: Function, args: Arguments, options: Keywords) -> object:
    """Call a function that has no effects and no rule. The arrays that it makes become traced."""
    if operands.is_traced(args, options):
        operands.require_constant(args, options)
        raise operands.no_rule(f"`{trust.name_of(fn)}` of traced values")
    given = [*escape.everything_in((args, options)), getattr(fn, "__self__", None)]
    arrays = [value for value in given if isinstance(value, np.ndarray)]

    def traced(value: object) -> object:
        if type(value) is list or type(value) is tuple:
            parts = map(traced, value)
            return births.new(list(parts)) if type(value) is list else tuple(parts)
        if type(value) is not np.ndarray or value.dtype not in operands.DTYPES:
            return value
        # A view of a constant stays NumPy's own, so that a write to it is refused and not lost.
        is_own = value.flags.writeable and not any(np.may_share_memory(value, x) for x in arrays)
        if not is_own or not value.flags.c_contiguous:
            return value
        return operands.boxed(operands.constant(value))

    result = fn(*args, **options)
    parts = [x for x in escape.everything_in(result) if isinstance(x, np.ndarray)]
    overlap = any(np.may_share_memory(x, y) for i, x in enumerate(parts) for y in parts[:i])
    return result if overlap else traced(result)
