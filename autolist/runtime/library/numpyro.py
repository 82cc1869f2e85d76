"""NumPyro's distributions, transforms and constraints. The rest of it has a stack of handlers."""

from __future__ import annotations

import functools
import sys

import jax
import jax.numpy as jnp

from autolist.runtime.core import context, faults, trust
from autolist.runtime.core.rules import UNKNOWN, Effects, Library, Rule, Trait
from autolist.runtime.dispatch import foreign
from autolist.runtime.library.jax import TRAITS

_MODULE = "numpyro.distributions"
_ON_HOST = frozenset(
    "gof register enable_validation validation_enabled set_default_validate_args".split()
)
_RULE = Rule(Effects.TRACEABLE)


def _judge(fn: object, module: str) -> Rule:
    if not module.startswith(_MODULE) or _ON_HOST & {*module.split("."), trust.name_of(fn)}:
        return UNKNOWN
    if isinstance(fn, type) and hasattr(fn, "arg_constraints"):
        return _RULE._replace(overload=functools.partial(_validated, fn))
    return _RULE


def _validated(kind: type, /, *args: object, **kwargs: object) -> object:
    """NumPyro only checks the parameters that are not traced, which in Python is all of them."""
    made = foreign.wrapped(kind, _RULE)(*args, **kwargs)
    if getattr(made, "_validate_args", False) and _stands_for_eager_code():
        is_dependent = sys.modules[f"{_MODULE}.constraints"].is_dependent
        for name, value in made.get_args().items():
            is_traced = isinstance(value, jax.core.Tracer)
            if is_traced and not is_dependent(constraint := made.arg_constraints[name]):
                message = f"{type(made).__name__} distribution got invalid {name} parameter."
                faults.require(jnp.all(constraint(value)), ValueError, message)
    return made


def _stands_for_eager_code() -> bool:
    regions = list(context.regions_of_one_trace()) if context.is_staging() else []
    if not regions or (outermost := regions[-1]).parent is not None:
        return False
    return outermost.journal is None or outermost.staged


LIBRARY = Library(
    ("numpyro",),
    (*TRAITS, Trait.USES_JAX),
    holder_modules=("numpyro",),
    listed=((_MODULE, "kl_divergence", _RULE),),  # Another package's object dispatches this one.
    judge=_judge,
)
