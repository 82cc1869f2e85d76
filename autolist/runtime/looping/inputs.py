"""Everything that a trace of a loop could depend on, where that is simple enough to list."""

from __future__ import annotations

import builtins
import copy
import dataclasses
import functools
import itertools
import sys
import weakref
from collections.abc import Callable
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import jax
import numpy as np

from autolist.backends import cache
from autolist.runtime.core import reach, trust
from autolist.runtime.core.rules import Trait
from autolist.runtime.core.symbolic import UNDEFINED
from autolist.runtime.heap import journal
from autolist.runtime.heap.journal import Variable
from autolist.runtime.looping import sources
from autolist.runtime.looping.request import Request

_MOST_VALUES = 300
_BY_VALUE = frozenset([int, bool, str, bytes, range, type(None)])
_OPERATORS = "autolist.runtime.operators"


class TooComplex(Exception):
    """The loop can reach something whose changes would go unnoticed."""


class _Same:
    """Equal for the very same object, which it does not keep alive."""

    def __init__(self, value: object) -> None:
        self.key, self.value = id(value), weakref.ref(value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and self.value() is other.value() is not None

    def __hash__(self) -> int:
        return self.key


_settings_seen = itertools.count()


@jax.jit
def _traced_once_for_each_setting() -> jax.Array:
    """Its shape is a key for JAX's settings, such as `jax_enable_x64`.

    `jit` traces again when one of them changes, and each trace takes the next number.
    """
    return jax.numpy.zeros((0, next(_settings_seen)))


@functools.lru_cache(maxsize=1024)
def _reaches_further(code: CodeType) -> bool:
    """Whether the code can get at values that its globals and cells do not show."""
    peeks = {"globals", "id", "hash", "__import__"}.intersection(reach.names_in(code))
    return bool(peeks or reach.names_used_by(code, "IMPORT_NAME"))


@functools.lru_cache(maxsize=1024)
def _mentioned(code: CodeType) -> tuple[str, ...]:
    return (*reach.names_in(code), *sorted(reach.strings_in(code)))


def _is_stateless(module: str) -> bool:
    return trust.has_trait(module.partition(".")[0], Trait.STATELESS)


def _is_provided(value: object) -> bool:
    return (package := trust.package_of(value)) == "builtins" or _is_stateless(package)


def _wraps_users(value: object) -> bool:
    inner = getattr(value, "__wrapped__", None)
    return inner is not None and not _is_provided(inner)


def _is_from_library(value: object) -> bool:
    """Not so `jax.jit(helper)`, which traces the user's function anew once its cache is cleared."""
    module = str(getattr(value, "__module__", ""))
    found = getattr(sys.modules.get(module), str(getattr(value, "__name__", "")), None)
    return found is value and _is_stateless(module)


class Reachable:
    """`key` is equal for two requests that can differ only in the values in `arrays`.

    `request` is a copy with `stand_in` applied to each of those.
    """

    def __init__(
        self, request: Request, stand_in: Callable[[Any], Any] = lambda array: array
    ) -> None:
        self.arrays: list[Any] = []
        self._stand_in, self._parts = stand_in, [request[1:], request.spec.has_else]
        self._copies: dict[int, tuple[int, Any, Any]] = {}
        #: The libraries that are in reach, and every name that the code might look up in them.
        self._modules: list[ModuleType] = []
        self._names: dict[str, None] = {}
        spec = request.spec
        body, test, source = (
            self._visit(part, True) for part in (spec.body, spec.test, spec.source)
        )
        self.request = request._replace(
            spec=dataclasses.replace(spec, body=body, test=test, source=source)
        )
        self._visit_members()
        # `jit` itself does not notice a change of the default generator.
        generator = jax.config.values["jax_default_prng_impl"]
        self.key = (*self._parts, generator, jax.eval_shape(_traced_once_for_each_setting).shape)
        del self._copies

    def _visit(self, value: Any, is_local: bool) -> Any:
        """Add `value` to the key, and give its copy.

        What a global holds is not copied, so its arrays must be the very same ones next time.
        """
        kind = type(value)
        if len(self._parts) > _MOST_VALUES:
            raise TooComplex
        if kind in _BY_VALUE or kind is float or value is UNDEFINED:
            self._parts.append((kind, value.hex() if kind is float else value))
            return value
        if id(value) in self._copies:
            number, _, twin = self._copies[id(value)]
            if twin is None or (not is_local and twin is not value):
                raise TooComplex
            self._parts.append(("again", number))
            return twin
        number = len(self._copies)
        self._copies[id(value)] = number, value, None
        self._parts.append(kind)
        if kind in (list, dict):
            self._parts.append(journal.is_entangled(value))
        twin = self._copy(value, is_local)
        twin = twin if is_local else value
        self._copies[id(value)] = number, value, twin
        return twin

    def _copy(self, value: Any, is_local: bool) -> object:
        kind, visit = type(value), functools.partial(self._visit, is_local=is_local)
        if isinstance(value, jax.Array):
            self._parts.append(jax.typeof(value) if is_local else _Same(value))
            self.arrays += [value] * is_local
            return self._stand_in(value) if is_local else value
        if kind in (tuple, list, dict):
            self._parts.append(len(value))
            return (
                {visit(key): visit(item) for key, item in value.items()}
                if kind is dict
                else kind(map(visit, value))
            )
        if kind is CellType:
            cell = Variable(CellType())
            cell.write(visit(Variable(value).read()))
            return cell.owner
        if kind is ModuleType and (_is_stateless(value.__name__) or value.__name__ == _OPERATORS):
            self._parts.append(value.__name__)
            self._modules += [] if value.__name__ == _OPERATORS else [value]
        elif isinstance(value, np.generic):
            self._parts.append((value.dtype, value.tobytes()))
        elif callable(value) and _is_from_library(value):
            self._parts.append(cache.Identity(value))
        elif kind is FunctionType and not vars(value) and not _reaches_further(value.__code__):
            return self._function(value, visit)
        elif kind is sources.ArrayRows:
            return sources.ArrayRows(visit(value.array))
        elif kind in (sources.Cursor, sources.Zip, sources.Range, sources.Reversed):
            twin = copy.copy(value)
            vars(twin).update(
                {name: visit(part) for name, part in vars(value).items() if name != "home"}
            )
            return twin
        else:
            raise TooComplex
        return value

    def _visit_members(self) -> None:
        """A test may have patched `jnp.sin` or `math.pi`."""
        for module in self._modules:  # It grows as submodules turn up.
            members = vars(module)
            for name in [name for name in self._names if name in members]:
                self._visit_member(members[name])

    def _visit_member(self, value: object) -> None:
        if callable(value) and _is_provided(value) and not _wraps_users(value):
            self._parts.append(cache.Identity(value))
        else:
            self._visit(value, is_local=False)

    def _function(self, fn: FunctionType, visit: Callable[[Any], Any]) -> FunctionType:
        self._parts.append(_Same(fn.__code__))
        closure = None if fn.__closure__ is None else tuple(map(visit, fn.__closure__))
        twin = FunctionType(
            fn.__code__, fn.__globals__, fn.__name__, visit(fn.__defaults__), closure
        )
        twin.__kwdefaults__ = visit(fn.__kwdefaults__)
        for name in reach.global_names(fn.__code__):
            if name in fn.__globals__:
                self._visit(fn.__globals__[name], is_local=False)
            else:
                self._visit_member(vars(builtins).get(name, UNDEFINED))
        self._names |= dict.fromkeys(_mentioned(fn.__code__))
        return twin if closure or fn.__defaults__ or fn.__kwdefaults__ else fn
