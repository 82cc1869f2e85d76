"""Flax's NNX, whose calls change its objects in place. It is not imported here."""

from __future__ import annotations

import copy
import functools
import sys
from collections.abc import Sequence
from types import FunctionType, MethodType

import jax

from autolist.runtime.core import context, graph, nodes, trust
from autolist.runtime.core.rules import UNKNOWN, Callbacks, Effects, Function, Rule
from autolist.runtime.core.symbolic import stands_for
from autolist.runtime.dispatch import calls, foreign
from autolist.runtime.library import nnx_state
from autolist.runtime.library.nnx_state import MODULE as MODULE

#: These modules and names print, keep state for the process, or run Linen with its own scopes.
_ON_HOST = frozenset(
    """bridge summary visualization set_graph_mode set_graph_updates use_eager_sharding use_hijax
    var_defaults update_context current_update_context split_context merge_context
    variable_type_from_name variable_name_from_type""".split()
)
_RULE = Rule(Effects.TRACEABLE, tracking=nnx_state.tracking)
_STORING = _RULE._replace(takes_numbers=True)
_TRANSFORMING = _RULE._replace(callbacks=Callbacks.TRACED)
_ACCESSORS = frozenset(f"Variable.{name}" for name in ("__setattr__", "get_value", "set_value"))


def judge(fn: object, module: str) -> Rule:
    name, path = trust.name_of(fn), getattr(fn, "__qualname__", None)
    is_on_host = _ON_HOST & {*module.split("."), name} or name.startswith("register_")
    if is_on_host or not nnx_state.is_supported():
        return UNKNOWN
    if fn is sys.modules[MODULE].Rngs:
        return _RULE._replace(overload=_seeded)
    if type(fn) is FunctionType and module.startswith(f"{MODULE}.transforms"):
        # What a transformation returns takes data, and may have the name of what it wraps.
        is_transformation = "<locals>" not in fn.__code__.co_qualname
        return (
            _RULE._replace(overload=functools.partial(_transform, fn))
            if is_transformation
            else _RULE
        )
    if type(path) is not str:
        return _RULE
    # A symbolic number that is set on a module is refused, and that says more than Flax would.
    is_refused = path == "Pytree.__setattr__" and context.is_staging()
    return _STORING if is_refused or path in _ACCESSORS else _RULE


def _seeded(*args: object, **kwargs: object) -> object:
    """`Rngs(i)` takes an int or a key, and not the array that a symbolic int would become."""

    def seed(value: object) -> object:
        return calls.call(jax.random.key)(value) if stands_for(value, int) else value

    make = foreign.wrapped(sys.modules[MODULE].Rngs, _RULE)
    return make(*map(seed, args), **{name: seed(value) for name, value in kwargs.items()})


def _transform(fn: Function, /, *args: object, **kwargs: object) -> object:
    """NNX looks for the module behind a bound method, which converting that would hide."""
    first = args[0] if args else None
    is_bound = type(first.func if isinstance(first, functools.partial) else first) is MethodType
    return foreign.wrapped(fn, _RULE if is_bound else _TRANSFORMING)(*args, **kwargs)


def with_copies(root: object, memo: dict[int, object]) -> dict[int, object]:
    """A memo for `copy.deepcopy(root)` that also has a copy of each of its outermost modules.

    Flax copies them in the same way, but would ignore what `memo` says is to be shared.
    """

    def outside_modules(value: object) -> Sequence[object]:
        return () if nnx_state.is_node(value) else nodes.plain_children(value)

    copies = dict(memo)
    for module in filter(nnx_state.is_node, graph.reachable([root], outside_modules)):
        nnx = sys.modules[MODULE]
        copies[id(module)] = nnx.merge(*copy.deepcopy(nnx.split(module, graph=True), dict(memo)))
    return copies
