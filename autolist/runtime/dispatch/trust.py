"""Which code is the user's, and which is known to have no effects.

Nothing is trusted wholesale that keeps state in Python: Flax's `make_rng` inside a `scan` would
repeat its noise.
"""

from __future__ import annotations

import builtins
import dataclasses
import dis
import functools
import os
import site
import sysconfig
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import jax
import numpy as np

from autolist.runtime.lists import rope
from autolist.runtime.staging import journal, nodes, ownership, screening

#: Attributes that `pure` and `do_not_convert` set, each to the very object that was marked.
PURE, UNCONVERTED = "__autolist_pure__", "__autolist_unconverted__"

_PATHS = sysconfig.get_paths()
_INSTALLED = tuple(
    os.path.join(path, "")
    for path in {
        _PATHS["stdlib"],
        _PATHS["purelib"],
        _PATHS["platlib"],
        *site.getsitepackages(),
        site.getusersitepackages(),
    }
)
_FUNCTIONAL = frozenset(["jax", "jaxlib", "optax", "equinox", "chex", "einops", "ml_dtypes"])
#: Never converted, wherever they are installed.
_LIBRARIES = _FUNCTIONAL | {"autolist", "numpy", "scipy", "flax"}
_PURE_MODULES = frozenset(
    ["math", "cmath", "numpy", "_operator", "operator", "scipy.special", "statistics", "fractions"]
)
_IMPURE_NAMES = frozenset(
    """copyto put place putmask put_along_axis fill_diagonal save savez savetxt savez_compressed
    load loadtxt genfromtxt fromfile seterr set_printoptions at fill sort resize partition tofile
    itemset setflags setitem delitem call apply_along_axis vectorize fromfunction fromiter iadd
    isub imul itruediv ifloordiv imod ipow imatmul ilshift irshift iand ior ixor iconcat""".split()
)
_MUTATORS = frozenset(
    """append appendleft extend insert pop popleft popitem remove clear update setdefault add
    discard sort reverse""".split()
)
_IMPURE_BUILTINS = frozenset("print next open input setattr delattr exec eval breakpoint".split())

#: Installed packages whose functions were passed to `convert`, and so count as the user's.
user_packages: set[str] = set()


def is_marked(fn: Any, mark: str) -> bool:
    return getattr(fn, "__dict__", {}).get(mark) is not None and vars(fn)[mark]() is fn


def module_of(fn: Any) -> str:
    """The module in which a callable was really defined, whatever `functools.wraps` says."""
    kind = type(fn)
    if kind is FunctionType:
        return str(fn.__globals__.get("__name__"))
    if kind is MethodType:
        return module_of(fn.__func__)
    if kind is BuiltinFunctionType:
        return (
            fn.__module__
            or (fn.__self__ if isinstance(fn.__self__, type) else type(fn.__self__)).__module__
        )
    return str(fn.__module__ if isinstance(fn, type) else kind.__module__)


# A tracer's methods all have the same `__name__`.
_TRACER_METHODS = {id(method): name for name, method in vars(jax.core.Tracer).items()}


def name_of(fn: Any) -> str:
    return _TRACER_METHODS.get(id(getattr(fn, "__func__", fn))) or str(
        getattr(fn, "__name__", "")
    ).lstrip("_")


def package_of(fn: Any) -> str:
    return module_of(fn).partition(".")[0]


@functools.lru_cache(maxsize=4096)
def _is_installed(filename: str) -> bool:
    folders = filename.split(os.sep)
    return (
        filename.startswith((*_INSTALLED, "<frozen"))
        or "site-packages" in folders
        or "dist-packages" in folders
    )


def is_user_code(fn: FunctionType) -> bool:
    package = package_of(fn)
    return package not in _LIBRARIES and (
        package in user_packages or not _is_installed(fn.__code__.co_filename)
    )


def is_functional(fn: Any) -> bool:
    """Whether `fn` comes from a library that takes arrays and leaves Python's state alone."""
    if package_of(fn) in _FUNCTIONAL or (
        isinstance(fn, type) and package_of(type(fn)) in _FUNCTIONAL
    ):
        return True
    owner = getattr(fn, "__self__", None)
    if isinstance(owner, jax.Array) or module_of(fn).startswith("flax.struct"):
        return True
    # These two are Flax's functional interface, which makes all its state anew.
    if module_of(fn).startswith("flax.") and getattr(fn, "__name__", "") in (
        "apply",
        "init",
        "apply_gradients",
    ):
        return (
            type(fn) is MethodType
            and getattr(owner, "scope", None) is None
            and dataclasses.is_dataclass(owner)
        )
    return False


def is_pure_on_host(fn: Any) -> bool:
    """Whether `fn` is a function of Python or NumPy values with no effect."""
    module = module_of(fn)
    if not {module, module.partition(".")[0]} & _PURE_MODULES or module.startswith(
        ("numpy.random", "numpy.testing")
    ):
        return False
    return fn is np.sort or fn is np.resize or getattr(fn, "__name__", "") not in _IMPURE_NAMES


def hidden_effect(value: Any, seen: set[int] | None = None, depth: int = 0) -> str | None:
    """The name of user code inside a library's callable, such as `jax.grad(f)`, that may have
    effects.

    That code runs unconverted, so only its bytecode and what it refers to can be looked at.
    """
    seen = set() if seen is None else seen
    if id(value) in seen or depth > 6 or ownership.is_atomic(value) or is_marked(value, PURE):
        return None
    seen.add(id(value))
    if (
        package_of(value) == "autolist"
        or hasattr(type(value), "lower")
        and hasattr(type(value), "trace")
        or type(value).__name__ == "_JitWrapper"
    ):
        return None  # Converted code checks itself, and `jit` runs Python only once anyway.
    if type(value) is FunctionType and is_user_code(value):
        return _vet(value, seen)
    if type(value) is FunctionType:
        inner = [journal.Variable(cell).read() for cell in value.__closure__ or ()]
    elif isinstance(value, functools.partial):
        inner = [value.func]
    elif type(value) is MethodType:
        inner = [value.__func__]
    elif isinstance(value, tuple):
        inner = list(value)
    else:
        inner = list(getattr(value, "__dict__", {}).values()) if callable(value) else []
    effects = (
        hidden_effect(part, seen, depth + 1)
        for part in inner
        if callable(part) or isinstance(part, tuple)
    )
    return next(filter(None, effects), None)


@functools.lru_cache(maxsize=1024)
def _stores(code: CodeType) -> tuple[bool, bool]:
    """Whether the code rebinds an outer variable, and whether it may change a container or
    object."""
    steps = list(dis.get_instructions(code))
    rebinds = any(
        step.opname == "STORE_GLOBAL"
        or step.opname == "STORE_DEREF"
        and step.argval in code.co_freevars
        for step in steps
    )
    mutates = any(
        step.opname.endswith(("_SUBSCR", "_ATTR", "_SLICE"))
        and step.opname.startswith(("STORE", "DELETE"))
        for step in steps
    )
    nested = [_stores(const) for const in code.co_consts if isinstance(const, CodeType)]
    return rebinds or any(r for r, _ in nested), mutates or any(m for _, m in nested)


def _vet(fn: FunctionType, seen: set[int]) -> str | None:
    names = set(screening.names_in(fn.__code__))
    rebinds, mutates = _stores(fn.__code__)
    mutates = mutates or bool(names & _MUTATORS)
    scope = fn.__globals__
    if rebinds or any(
        name in _IMPURE_BUILTINS
        and name not in scope
        and name != "print"
        or name == "print"
        and "debug" not in names
        for name in names
    ):
        return fn.__qualname__
    reached = [
        *(scope[name] for name in names if name in scope),
        *(journal.Variable(cell).read() for cell in fn.__closure__ or ()),
    ]
    return (
        None
        if all(_is_harmless(value, names, mutates, seen) for value in reached)
        else fn.__qualname__
    )


def _is_harmless(value: Any, names: set[str], mutates: bool, seen: set[int]) -> bool:
    if isinstance(value, ModuleType):
        package = value.__name__.partition(".")[0]
        if package == "numpy":
            return "random" not in value.__name__ and not names & {
                "random",
                "copyto",
                "put",
                "save",
                "load",
            }
        return (
            package in _FUNCTIONAL | _PURE_MODULES | {"functools", "itertools", "flax"}
            or value is builtins
        )
    if ownership.is_atomic(value):
        return not (mutates and isinstance(value, np.ndarray | type))
    if type(value) is FunctionType or isinstance(value, functools.partial) or is_functional(value):
        known = (
            type(value) is not FunctionType
            or is_user_code(value)
            or is_functional(value)
            or is_pure_on_host(value)
        )
        return known and hidden_effect(value, seen) is None
    if callable(value) and is_pure_on_host(value):
        return True
    found = nodes.split(value)
    if (
        found is None
        or rope.has_runs(value)
        or (found[0].family == "object" and not nodes.is_immutable(value))
    ):
        return isinstance(value, bytes | complex | np.generic | np.dtype | range | frozenset)
    if id(value) in seen:
        return True
    seen.add(id(value))
    return (not mutates or nodes.is_immutable(value)) and all(
        _is_harmless(child, names, mutates, seen) for child in found[1]
    )
