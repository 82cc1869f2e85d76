"""What a function can get at without being passed it."""

from __future__ import annotations

import dis
import functools
import gc
import itertools
from types import CodeType, FunctionType, ModuleType
from typing import Any

FRAMEWORKS = frozenset(["jax", "jaxlib", "optax", "equinox", "flax"])


@functools.lru_cache(maxsize=4096)
def names_in(code: CodeType) -> tuple[str, ...]:
    nested = (names_in(const) for const in code.co_consts if isinstance(const, CodeType))
    return tuple(dict.fromkeys(itertools.chain(code.co_names, *nested)))


@functools.lru_cache(maxsize=4096)
def names_used_by(code: CodeType, *opnames: str) -> tuple[str, ...]:
    """The operands of these instructions, in the code and in all that is nested in it."""
    names = [step.argval for step in dis.get_instructions(code) if step.opname in opnames]
    nested = (names_used_by(c, *opnames) for c in code.co_consts if isinstance(c, CodeType))
    return tuple(dict.fromkeys(itertools.chain(names, *nested)))


def has_instruction(code: CodeType, *opnames: str) -> bool:
    return bool(names_used_by(code, *opnames))


def global_names(code: CodeType) -> tuple[str, ...]:
    return names_used_by(code, "LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")


def globals_of(fn: FunctionType) -> list[Any]:
    scope = fn.__globals__
    return [scope[name] for name in global_names(fn.__code__) if name in scope]


def closure_of(fn: FunctionType) -> list[Any]:
    """The values in those of its cells that are set."""
    return gc.get_referents(*fn.__closure__ or ())


def package_of(value: Any) -> str:
    """The package of a module or function, or of any other value's type."""
    kind = type(value)
    if issubclass(kind, ModuleType):
        name = value.__name__
    else:
        name = value.__globals__.get("__name__") if kind is FunctionType else kind.__module__
    return str(name).partition(".")[0]


def is_library(fn: FunctionType) -> bool:
    return (package := package_of(fn)) in FRAMEWORKS or package in ("autolist", "numpy")


def from_function(fn: FunctionType) -> list[Any]:
    """Its closure and defaults and, unless it is a library's, the globals that it reads."""
    defaults = [*(fn.__defaults__ or ()), *(fn.__kwdefaults__ or {}).values()]
    return [*closure_of(fn), *([] if is_library(fn) else globals_of(fn)), *defaults]
