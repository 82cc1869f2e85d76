"""Which code is the user's, which a library's, and what rule holds for that."""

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
from autolist.runtime.core import rules
from autolist.runtime.core.rules import Library, Registry, Rule, Trait

#: Attributes that `pure` and `do_not_convert` set, each to a callable that gives what was marked.
#: So a wrapper that copies the attribute, as `functools.wraps` does, does not count as marked.
PURE, UNCONVERTED = "__autolist_pure__", "__autolist_unconverted__"

OWN_FOLDER = os.path.join(os.path.dirname(facts.__file__), "")
_POLYFILLS = os.path.join(OWN_FOLDER, "runtime", "library", "polyfills", "")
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
    return not _is_installed(filename) and not filename.startswith(OWN_FOLDER)


def is_polyfill(code: CodeType) -> bool:
    """Whether this is code of ours that is converted like the user's, or was generated from it."""
    return code.co_filename.startswith(_POLYFILLS)


def is_user_code(fn: FunctionType) -> bool:
    return _is_users(package_of(fn), fn.__code__.co_filename)


def is_user_frame(frame: FrameType) -> bool:
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return _is_users(package, frame.f_code.co_filename)


def _is_users(package: str, filename: str) -> bool:
    return (package in user_packages or not _is_installed(filename)) and not is_library(package)


def is_library(package: str) -> bool:
    """Whether its code is never the user's, wherever it is installed."""
    return package == "autolist" or has_trait(package, Trait.NEVER_CONVERTED)


def is_library_class(kind: type) -> bool:
    package = package_of(kind)
    file = getattr(sys.modules.get(kind.__module__), "__file__", None)
    return package in sys.stdlib_module_names if file is None else not _is_users(package, file)


def is_library_module(module: ModuleType) -> bool:
    package, file = package_of(module), vars(module).get("__file__")
    return package != "__main__" if file is None else not _is_users(package, file)


def has_trait(package: str, trait: Trait) -> bool:
    return package in rules.current().having[trait]


def takes_arrays(fn: object) -> bool:
    """Whether `fn` is from JAX, or from a library that is built on it and meant to be traced."""
    packages = rules.current().having[Trait.TAKES_ARRAYS]
    return package_of(fn) in packages or isinstance(fn, type) and package_of(type(fn)) in packages


def rule_of(fn: object, registry: Registry | None = None) -> Rule:
    """What is known of something that is not the user's code."""
    registry = registry or rules.current()
    if (rule := registry.listed(fn)) is not None:
        return rule
    module = module_of(fn)
    library = registry.libraries.get(module.partition(".")[0])
    if library and library.judge and (rule := library.judge(fn, module)) is not None:
        return rule
    owner = getattr(fn, "__self__", None)
    is_bound = owner is not None and not isinstance(owner, ModuleType)
    rule = registry.listed(type(owner if is_bound else fn))
    if rule is not None and (name_of(fn) if is_bound else "__call__") in rule.methods:
        return rule
    for library in _inherited_from(fn, owner, registry):
        if library.judge and (rule := library.judge(fn, module)) is not None:
            return rule
    return _rule_of_base(fn, owner, registry) or rules.UNKNOWN


def holder_base(kind: type, registry: Registry | None = None) -> type | None:
    """The nearest of a class and its bases that is from one of `Library.holder_modules`."""
    registry = registry or rules.current()
    return next((base for base in kind.__mro__ if registry.has_holders(base.__module__)), None)


def _rule_of_base(fn: object, owner: object, registry: Registry) -> Rule | None:
    """For a subclass of a library's class, its instances, and what they inherit."""
    is_mixed_in = type(fn) is MethodType and module_of(fn) == "collections.abc"
    kind = fn if isinstance(fn, type) else type(owner if is_mixed_in else fn)
    if (base := holder_base(kind, registry)) is None:
        return None
    package = package_of(base)
    if type(fn) is kind and package_of(kind.__call__) != package:
        return None
    judge = registry.libraries[package].judge
    return None if judge is None else judge(fn, base.__module__)


def _inherited_from(fn: object, owner: object, registry: Registry) -> list[Library]:
    """The libraries behind a method or a class, as Equinox is behind the user's `Module`."""
    if not isinstance(fn, type):
        return [each for each in registry.with_classes if isinstance(owner, each.classes)]
    if (package := package_of(type(fn))) in registry.having[Trait.TAKES_ARRAYS]:
        return [registry.libraries[package]]
    return [each for each in registry.with_classes if issubclass(fn, each.classes)]
