"""Which code is the user's, and which a library's. `purity` says which has no effects."""

from __future__ import annotations

import functools
import os
import site
import sys
import sysconfig
from types import BuiltinFunctionType, CodeType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any

import jax

from autolist import facts

#: Attributes that `pure` and `do_not_convert` set, each to the very object that was marked.
PURE, UNCONVERTED = "__autolist_pure__", "__autolist_unconverted__"

_OWN_FOLDER = os.path.join(os.path.dirname(facts.__file__), "")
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
#: Flax is not one of them: its `make_rng` inside a `scan` would repeat its noise.
FUNCTIONAL = frozenset(["jax", "jaxlib", "optax", "equinox", "chex", "einops", "ml_dtypes"])
#: Never converted, wherever they are installed.
_LIBRARIES = FUNCTIONAL | {"autolist", "numpy", "scipy", "flax"}
#: Installed packages whose functions were passed to `convert`, and so count as the user's.
user_packages: set[str] = set()


def is_marked(fn: object, mark: str) -> bool:
    return getattr(fn, "__dict__", {}).get(mark) is not None and vars(fn)[mark]() is fn


def module_of(fn: Any) -> str:
    """The module in which a callable was really defined, whatever `functools.wraps` says."""
    kind = type(fn)
    if kind is FunctionType:
        return str(fn.__globals__.get("__name__"))
    if issubclass(kind, ModuleType):
        return str(fn.__name__)
    if kind is MethodType:
        return module_of(fn.__func__)
    if kind is BuiltinFunctionType:
        return (
            fn.__module__
            or (fn.__self__ if isinstance(fn.__self__, type) else type(fn.__self__)).__module__
        )
    return str(fn.__module__ if issubclass(kind, type) else kind.__module__)


# A tracer's methods all have the same `__name__`.
_TRACER_METHODS = {id(method): name for name, method in vars(jax.core.Tracer).items()}


def name_of(fn: object) -> str:
    return _TRACER_METHODS.get(id(getattr(fn, "__func__", fn))) or str(
        getattr(fn, "__name__", "")
    ).lstrip("_")


def package_of(fn: object) -> str:
    return module_of(fn).partition(".")[0]


@functools.lru_cache(maxsize=4096)
def _is_installed(filename: str) -> bool:
    folders = filename.split(os.sep)
    return (
        filename.startswith((*_INSTALLED, "<frozen"))
        or "site-packages" in folders
        or "dist-packages" in folders
    )


def is_user_file(filename: str) -> bool:
    return not _is_installed(filename) and not filename.startswith(_OWN_FOLDER)


def is_user_code(fn: FunctionType) -> bool:
    return _is_users(package_of(fn), fn.__code__)


def is_user_frame(frame: FrameType) -> bool:
    return _is_users(str(frame.f_globals.get("__name__")).partition(".")[0], frame.f_code)


def _is_users(package: str, code: CodeType) -> bool:
    return package not in _LIBRARIES and (
        package in user_packages or not _is_installed(code.co_filename)
    )


def is_library_class(kind: type) -> bool:
    package = package_of(kind)
    if (file := getattr(sys.modules.get(kind.__module__), "__file__", None)) is None:
        return package in sys.stdlib_module_names
    return package in _LIBRARIES or (package not in user_packages and _is_installed(file))


def is_library_module(module: ModuleType) -> bool:
    package, file = package_of(module), vars(module).get("__file__")
    if file is None:
        return package != "__main__"
    return package in _LIBRARIES or (package not in user_packages and _is_installed(file))


def takes_arrays(fn: object) -> bool:
    """Whether `fn` is from JAX, or from a library that is built on it and meant to be traced."""
    return package_of(fn) in FUNCTIONAL or (
        isinstance(fn, type) and package_of(type(fn)) in FUNCTIONAL
    )
