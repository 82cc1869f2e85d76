"""Handing an array of traced size to a library, or to a function that the user has jitted."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from types import FunctionType, MethodType

import jax
import jax.numpy as jnp
import numpy as np

from autolist.runtime.core import context, graph, provenance, reach, trust
from autolist.runtime.core.rules import Arguments, Function, Keywords, Overlap, Rule
from autolist.runtime.shapes import lifting
from autolist.runtime.shapes.lifting import Callee, Trust
from autolist.runtime.values import padded
from autolist.runtime.values.search import everything_in

#: These use singular vectors or eigenvectors, and give the same whichever signs those have.
_IGNORING_SIGNS = jnp.linalg.lstsq, jnp.linalg.pinv, jnp.linalg.eigvalsh


def is_needed(*values: object) -> bool:
    return any(map(padded.is_padded, everything_in(values)))


def _inside(value: object) -> Sequence[object]:
    """The functions that a callable may run."""
    if isinstance(value, functools.partial):
        return [value.func, *value.args, *value.keywords.values()]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, FunctionType):
        return [*reach.from_function(value), *vars(value).values()]
    if isinstance(value, tuple | list | dict):
        return list(value.values() if isinstance(value, dict) else value)
    if not callable(value) or isinstance(value, type):
        return ()
    methods = () if trust.is_library_class(type(value)) else vars(type(value)).values()
    return [x for x in (*getattr(value, "__dict__", {}).values(), *methods) if callable(x)]


def _users_functions(*roots: object) -> list[FunctionType]:
    found = graph.reachable(roots, _inside)
    return [x for x in found if type(x) is FunctionType and trust.is_user_code(x)]


def _may_test_a_size(fn: FunctionType) -> bool:
    """JAX takes `x.shape[0] == 3` to be false for a symbol, and `if x.size` to be true."""
    code = fn.__code__
    if {"shape", "size"}.isdisjoint(reach.names_in(code)):
        return False
    tests = "POP_JUMP_IF_FALSE POP_JUMP_IF_TRUE POP_JUMP_FORWARD_IF_FALSE POP_JUMP_FORWARD_IF_TRUE"
    tests += " JUMP_IF_FALSE_OR_POP JUMP_IF_TRUE_OR_POP CONTAINS_OP UNARY_NOT"
    is_equality = not {"==", "!="}.isdisjoint(reach.names_used_by(code, "COMPARE_OP"))
    return is_equality or reach.has_instruction(code, *tests.split())


def in_place_of_jit(fn: Function) -> Function | None:
    """The user's function behind `jax.jit`. Converted, it can use `len(x)` and branch on it."""
    inner = getattr(fn, "__wrapped__", None)
    if not hasattr(type(fn), "lower") or not _users_functions(inner):
        return None

    def run(*args: object, **kwargs: object) -> object:
        args, kwargs = jax.tree.map(
            lambda x: jnp.asarray(x) if isinstance(x, np.ndarray) else x, (args, kwargs)
        )
        return context.gate().call(inner)(*args, **kwargs)

    return run


def _callee(fn: Function, args: Arguments, kwargs: Keywords) -> Callee:
    name = trust.name_of(fn) or type(fn).__name__
    users = _users_functions(fn, *filter(callable, (*args, *kwargs.values())))
    if users or str(getattr(fn, "__module__", "")).partition(".")[0] != "jax":
        callee = Callee(fn, name, Trust.NONE)
        for suspect in filter(_may_test_a_size, users):
            raise callee.refusal(f"`{suspect.__qualname__}` may test that length")
        return callee
    is_uniform = isinstance(getattr(np, name, None), np.ufunc) or fn is jnp.where
    ignores_signs = any(fn is known for known in _IGNORING_SIGNS)
    return Callee(fn, name, Trust.UNIFORM if is_uniform else Trust.LIBRARY, ignores_signs)


def lifted(fn: Function, rule: Rule) -> Callable[..., object]:
    """`fn`, for arguments among which are padded arrays."""

    def run(*args: object, **kwargs: object) -> object:
        result = lifting.call(_callee(fn, args, kwargs), *args, **kwargs)
        operands = [*map(_data, args or kwargs.values())]
        copies = Overlap.NOTHING, Overlap.ALL_IF_IDLE
        if rule.view is not None and rule.view(operands, kwargs).shares not in copies:
            # NumPy would give a view. No write follows it, so one is refused while both are held.
            memory = frozenset().union(*map(provenance.memory, operands))
            for part in everything_in(result):
                provenance.share(_data(part), memory)
        return result

    return run


def _data(value: object) -> object:
    return padded.data_of(value) if padded.is_padded(value) else value
