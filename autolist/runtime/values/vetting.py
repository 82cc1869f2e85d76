"""Looking for effects in the user's code where it must run unconverted, as in `jax.grad(f)`.

Only its bytecode and what it refers to can be looked at. Changes to containers are found by
comparing them before and after.
"""

from __future__ import annotations

import builtins
import contextlib
import enum
import functools
import inspect
import random
import sys
from collections import deque
from collections.abc import Callable, Collection, Container, Iterable, Iterator
from types import (
    BuiltinFunctionType,
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any, TypeGuard, TypeVar

import jax
import numpy as np

from autolist import causes
from autolist.runtime.core import context, effects, graph, nodes, reach, rules, trust
from autolist.runtime.core.refusal import Refusal, blaming_generator, named
from autolist.runtime.core.rules import Effects, Trait
from autolist.runtime.core.symbolic import Symbolic
from autolist.runtime.heap import births, journal
from autolist.runtime.values import choice
from autolist.runtime.values.search import everything_in

_MUTATORS = frozenset(
    """append appendleft extend insert pop popleft popitem remove clear update setdefault add
    discard sort reverse""".split()
)
_IMPURE_BUILTINS = frozenset("print next open input setattr delattr exec eval breakpoint".split())
_VALUES = (bytes, complex, np.generic, np.dtype, range, frozenset, slice, enum.Enum, Symbolic)
#: Methods that Python calls without their name appearing in the code.
_IMPLICIT = ("__call__", "__getitem__", "__iter__", "__next__", "__post_init__", "setup")
#: A NumPy array of more bytes than this is not copied to see whether it changes.
_LARGEST_COMPARED = 2**20
_ITEM_STORES = ("STORE_SUBSCR", "STORE_SLICE", "DELETE_SUBSCR")

T = TypeVar("T")


def _is_checked_elsewhere(value: object) -> bool:
    """Converted code checks itself, and `jit` runs Python only once anyway."""
    kind = type(value)
    is_jitted = hasattr(kind, "lower") and hasattr(kind, "trace") or kind.__name__ == "_JitWrapper"
    return is_jitted or trust.package_of(value) == "autolist" or trust.is_marked(value, trust.PURE)


def _is_users(value: object) -> TypeGuard[FunctionType]:
    return type(value) is FunctionType and trust.is_user_code(value)


def _is_harmless_library(value: object) -> bool:
    rule = trust.rule_of(value)
    is_pure = rule.effects is Effects.PURE_ON_HOST and callable(value)
    return is_pure or rule.is_harmless or rule.effects is Effects.TRACEABLE


def _is_harmless_member(value: object) -> bool:
    """For what a module holds. A class may only be there for `isinstance`."""
    if not isinstance(value, ModuleType):
        return not callable(value) or value is np.ndarray or _is_harmless_library(value)
    if trust.has_trait(trust.package_of(value), Trait.HARMLESS):
        return True
    return value.__name__ in rules.current().listed_modules or value is builtins


def _is_judged_by_name(module: ModuleType) -> bool:
    registry = rules.current()
    is_listed = trust.package_of(module) in registry.listed_modules
    return is_listed or trust.takes_arrays(module) or registry.has_holders(module.__name__)


def may_keep_state(fn: object) -> object:
    """The library's mutable object that a call of `fn` could change, as Equinox's `GetKey` counts
    its calls, or else None."""
    owner = fn.__self__ if isinstance(fn, MethodType) else fn
    kind = type(owner)
    is_object = hasattr(owner, "__dict__") and not isinstance(owner, type | jax.Array)
    is_mutable = kind.__setattr__ is object.__setattr__ and not hasattr(kind, "lower")
    return owner if is_object and is_mutable and trust.takes_arrays(kind) else None


def _wrapped(value: object) -> list[Any]:
    """What a callable passes its call on to."""
    if type(value) is FunctionType:
        return reach.closure_of(value)
    if isinstance(value, functools.partial):
        return [value.func, *value.args, *value.keywords.values()]
    if type(value) is MethodType:
        return [value.__func__, value.__self__]
    if isinstance(value, tuple | list):
        return list(value)
    return list((value if isinstance(value, dict) else _fields(value)).values())


def _fields(value: object) -> dict[str, object]:
    """Its `__dict__`, and never another object's by way of a `__getattr__`."""
    return getattr(value, "__dict__", {}) if type(value).__dictoffset__ else {}


def _is_holder(value: object) -> bool:
    """Whether it is a library's object that may run the user's code, as `ODETerm(f)` may."""
    return not nodes.is_atomic(value) and trust.holder_base(type(value)) is not None


def holders_in(value: object) -> list[object]:
    return list(filter(_is_holder, everything_in(value)))


def _acts_on_host(value: object) -> bool:
    """Whether it is an object of such a library that has effects, as a progress meter has."""
    base = trust.holder_base(type(value))
    return base is not None and not _is_harmless_library(base)


def _overridden(kind: type) -> set[str]:
    """The names of the user's methods that a library calls in place of its own."""
    if trust.holder_base(kind) is None:
        return set()
    inherited = [vars(base) for base in kind.__mro__ if trust.is_library_class(base)]
    return {
        name
        for base in kind.__mro__
        if not trust.is_library_class(base)
        for name, member in vars(base).items()
        if hasattr(type(member), "__get__") and not name.startswith("__")
        if any(name in space for space in inherited)
    }


def user_code_in(*roots: object) -> list[Any]:
    """The user's callables that a library may run unconverted, if it is given these."""
    return [code for value in graph.reachable(roots, _passed_on_to) for code in _runs(value)]


def _is_opaque(value: object) -> bool:
    return nodes.is_atomic(value) or _is_checked_elsewhere(value)


def _runs(value: object) -> list[object]:
    if isinstance(value, type):
        return [value] if trust.holder_base(value) and not trust.is_library_class(value) else []
    if _is_opaque(value):
        return []
    if _is_users_callable(value) or _acts_on_host(value) or _overridden(type(value)):
        return [value]
    if _is_holder(value):
        return list(filter(is_foreign, _fields(value).values()))
    inner = getattr(value, "__wrapped__", None) if type(value) is FunctionType else None
    # As in `jax.vmap(np.random.rand)`.
    return [inner] if is_foreign(inner) and not trust.takes_arrays(inner) else []


def _passed_on_to(value: object) -> list[object]:
    if _is_opaque(value) or _runs(value) and not _is_holder(value):
        return []
    parts = _wrapped(value)
    return [x for x in parts if callable(x) or isinstance(x, tuple | list | dict) or _is_holder(x)]


def is_foreign(value: object) -> bool:
    """Whether it is a library's function that may have effects."""
    is_routine = isinstance(value, FunctionType | MethodType | BuiltinFunctionType)
    is_known = _is_checked_elsewhere(value) or _is_users_callable(value)
    return is_routine and not is_known and not _is_harmless_library(value)


def _is_users_callable(value: object) -> bool:
    inner = value.func if isinstance(value, functools.partial) else value
    if type(inner) is MethodType:
        inner = inner.__func__
    # Flax wraps the methods of the user's modules.
    method = inspect.unwrap(type(value).__call__) if callable(value) else None
    return _is_users(inner) or _is_users(method)


class _Numbers(journal.Slot):
    """The contents of a NumPy array."""

    def read(self) -> np.ndarray:
        return self.owner.copy()

    def write(self, value: object) -> None:
        self.owner[...] = value

    def unchanged(self, old: np.ndarray, new: np.ndarray) -> bool:
        return bool(old.tobytes() == new.tobytes())


class Survey:
    """Everything that some unconverted code can reach."""

    def __init__(self, *roots: object, implicit: Iterable[str] = ()) -> None:
        """`implicit` has further methods that may be called without being named."""
        #: Why it may have effects that cannot be seen afterwards, if it may.
        self.suspect: str | None = None
        self._names: set[str] = {*_IMPLICIT, *implicit}
        self._code: list[CodeType] = []
        self._seen: dict[int, Any] = {}
        self._objects: list[Any] = []
        self._containers: list[Any] = []
        pending = list(roots)
        while pending:
            self._seen.update((id(x), x) for x in graph.reachable(pending, self._unseen_beyond))
            # Of an object, only what the code names is in reach, and more code may have turned up.
            members = [member for owner in self._objects for member in self._members(owner)]
            pending = [member for member in members if id(member) not in self._seen]
        self._judge_names()

    def _unseen_beyond(self, value: object) -> list[object]:
        return [x for x in self._beyond(value) if id(x) not in self._seen]

    def _beyond(self, value: object) -> list[Any]:
        kind = type(value)
        if nodes.is_atomic(value) or isinstance(value, _VALUES):
            if isinstance(value, type) and not trust.is_library_class(value):
                self._objects.append(value)
                self._names.add("__init__")
            return []
        if callable(value) and _is_checked_elsewhere(value):
            return []
        if _acts_on_host(value):
            self.suspect = f"it uses a {kind.__name__}"
            return []
        self._names |= _overridden(kind)
        if _is_users(value):
            self._read(value)
            self._containers.append(vars(value))
            return reach.from_function(value)
        if kind in (property, classmethod, staticmethod, functools.cached_property):
            return [getattr(value, name, None) for name in ("fget", "__func__", "func")]
        is_method = type(value) is MethodType and _is_users(value.__func__)
        if is_method or isinstance(value, functools.partial):
            return _wrapped(value)
        if callable(value) and trust.is_library_class(kind) and _is_harmless_library(value):
            self._containers += filter(None, [may_keep_state(value)])
            return [*user_code_in(value), *(nodes.children(value) if _is_holder(value) else ())]
        found = nodes.split(value)
        if found is not None:
            is_users = not trust.is_library_class(kind)
            if is_users:
                self._objects.append(value)
            if not nodes.is_immutable(value):
                self._containers.append(value)
            return [] if is_users and found[0].family == "object" else list(found[1])
        if kind is not MemberDescriptorType and not _is_harmless_library(value):
            self.suspect = f"it uses `{getattr(value, '__qualname__', kind.__name__)}`"
        return []

    def _members(self, owner: object) -> list[Any]:
        kind = owner if isinstance(owner, type) else type(owner)
        spaces: list[Any] = [
            vars(base) for base in kind.__mro__ if not trust.is_library_class(base)
        ]
        spaces += [] if owner is kind else [getattr(owner, "__dict__", {})]
        return [
            value
            for space in spaces
            for name, value in space.items()
            if name in self._names
            and type(value).__name__ not in ("_tuplegetter", "getset_descriptor")
        ]

    def _read(self, fn: FunctionType) -> None:
        code = fn.__code__
        self._code.append(code)
        self._names.update(reach.names_in(code), reach.strings_in(code))
        closure = {name: journal.Variable(cell).read() for name, cell in journal.cells(fn).items()}
        for name, attribute in reach.attributes_read(code):
            self._read_from(closure.get(name, fn.__globals__.get(name)), attribute, code)
        for module in reach.names_used_by(code, "IMPORT_NAME"):
            if not trust.has_trait(module.partition(".")[0], Trait.HARMLESS):
                self.suspect = f"it imports `{module}`"
        builtin = _IMPURE_BUILTINS.intersection(reach.global_names(code)) - fn.__globals__.keys()
        outer = set(code.co_freevars).intersection(reach.names_used_by(code, "STORE_DEREF"))
        if names := [*builtin, *outer, *reach.names_used_by(code, "STORE_GLOBAL")]:
            self.suspect = f"`{fn.__qualname__}` uses `{names[0]}`"

    def _read_from(self, module: object, name: str, code: CodeType) -> None:
        """Judge `module.name`, and what the code goes on to read from it, as `np.linalg.norm`."""
        if not isinstance(module, ModuleType) or not _is_judged_by_name(module):
            return
        value = vars(module).get(name)
        inner = [second for first, second in reach.attributes_read(code) if first == name]
        if isinstance(value, ModuleType) and inner:
            for attribute in inner:
                self._read_from(value, attribute, code)
        elif value is None and name not in vars(module) or not _is_harmless_member(value):
            self.suspect = f"it uses `{module.__name__}.{name}`"
        elif isinstance(value, type):
            self._seen[id(value)] = value

    def _judge_names(self) -> None:
        """Modules and NumPy's arrays are harmless or not by what is done with them."""
        stores = any(reach.has_instruction(code, *_ITEM_STORES) for code in self._code)
        for value in self._seen.values():
            if isinstance(value, ModuleType):
                if not _is_harmless_member(value):
                    self.suspect = f"it uses `{value.__name__}`"
            elif isinstance(value, type) and self._may_act_through(value):
                self.suspect = f"it uses `{value.__qualname__}`"
            elif isinstance(value, np.ndarray) and value.flags.writeable:
                if value.nbytes <= _LARGEST_COMPARED:
                    self._containers.append(value)
                elif stores or self._names & {"out", "fill", "sort"}:
                    self.suspect = "it may assign to a NumPy array"

    def _may_act_through(self, kind: type) -> bool:
        """Whether it is a library's class, as `datetime` is, whose methods may have effects."""
        if trust.holder_base(kind) is kind:
            return not _is_harmless_library(kind)
        is_inert = trust.has_trait(trust.package_of(kind), Trait.INERT_CLASSES)
        is_array = issubclass(kind, np.ndarray | np.generic)
        if is_array or not trust.is_library_class(kind) or is_inert:
            return False
        unknown = self._names - trust.rule_of(kind).methods
        named = (name for name in unknown if not name.startswith("_"))
        return any(callable(getattr(kind, name, None)) for name in named)

    @property
    def seems_pure(self) -> bool:
        """Whether nothing in the code suggests an effect, or a change to an object."""
        if self.suspect is not None or self._names & _MUTATORS:
            return False
        stores = (*_ITEM_STORES, "STORE_ATTR", "DELETE_ATTR")
        return not any(reach.has_instruction(code, *stores) for code in self._code)

    def make_undoable(self) -> None:
        """Before the code runs in a traced call that may be tried again."""
        if self.suspect is not None or not self._names.isdisjoint(effects.STAGED):
            births.lose_track()
        effects.save_refs(self._seen.values())
        journal.note_all(self._slots())

    def require_uninspected(self) -> None:
        asking = [code for code in self._code if reach.inspects(code)]
        if asking and any(map(choice.is_of_several_sorts, self._seen.values())):
            raise choice.inspected(f"`{asking[0].co_qualname}`")

    def run(self, what: str, call: Callable[[], T], tracked: Container[int] = ()) -> T:
        """`call()`, or a refusal if it has effects but on the objects that are `tracked`."""
        if self.suspect is not None:
            raise may_have_effects(f"{what} ({self.suspect})")
        if rules.current().arrays and self._code:
            raise Refusal(causes.RUNS_UNCONVERTED.of(what=what))
        self.require_uninspected()
        with _unchanged(self._slots(tracked), what):
            return call()

    @property
    def reached(self) -> list[object]:
        return list(self._seen.values())

    def _slots(self, tracked: Container[int] = ()) -> list[journal.Slot]:
        slots: list[journal.Slot] = []
        for owner in (*self._containers, *self._objects):
            if isinstance(owner, type):
                slots += [journal.Attribute(owner, x) for x in vars(owner) if x in self._names]
            elif id(owner) not in tracked:
                slots += _slots_of(owner)
        return slots


def _slots_of(owner: object) -> list[journal.Slot]:
    if isinstance(owner, list | deque | dict | set):
        return [journal.slot_of(owner)]
    if isinstance(owner, np.ndarray):
        return [_Numbers(owner)] if owner.nbytes <= _LARGEST_COMPARED else []
    if may_keep_state(owner) is not None:  # It may add attributes, to cache in.
        return [journal.Entry(owner, name) for name in vars(owner)]
    return [journal.Mapping(vars(owner))] if type(owner).__dictoffset__ else []


def make_undoable(callables: Iterable[object], hidden: list[object]) -> None:
    """Before a library runs these, and the user's `hidden` code behind them, outside any loop."""
    for owner in filter(None, map(may_keep_state, callables)):
        journal.note_all(_slots_of(owner))
    if hidden:
        Survey(*hidden).make_undoable()


def leaving_alone(values: Iterable[object], what: str, call: Callable[[], T]) -> T:
    """`call()`, or a refusal if it changes one of `values`."""
    owners = (x for x in values if not isinstance(x, jax.Array | Symbolic | type | ModuleType))
    with _unchanged([slot for owner in owners for slot in _slots_of(owner)], what):
        return call()


def guarding(containers: Iterable[object], what: str) -> contextlib.AbstractContextManager[None]:
    """Around code that may change these: staged, that is refused, and else it can be undone."""
    slots = [slot for owner in containers for slot in _slots_of(owner)]
    if context.is_staging():
        return _unchanged(slots, what)
    journal.note_all(slots)
    return contextlib.nullcontext()


@contextlib.contextmanager
def _unchanged(slots: list[journal.Slot], what: str) -> Iterator[None]:
    before = [(slot, slot.read()) for slot in slots]
    try:
        yield
    finally:
        changed = [(slot, old) for slot, old in before if not slot.unchanged(old, slot.read())]
        for slot, old in changed:
            slot.write(old)
    if changed:
        raise may_have_effects(f"{what} (it changes {changed[0][0].label})")


def may_have_effects(what: str, callee: object = None) -> Refusal:
    if _is_random(callee):
        return Refusal(causes.DRAWS.of(what=what))
    cause = causes.PERHAPS_PURE if _may_be_pure(callee) else causes.EFFECT
    return blaming_generator(callee, cause.of(what=what))


def _is_random(fn: object) -> bool:
    """The functions of `random` and `np.random` are methods of a generator too."""
    owner = fn.__self__ if inspect.ismethod(fn) or inspect.isbuiltin(fn) else None
    return isinstance(owner, random.Random | np.random.RandomState | np.random.Generator)


def _may_be_pure(fn: object) -> bool:
    """Whether to suggest `pure`, which for `heappush` or `time` would give a wrong answer."""
    if _is_users(fn):
        return Survey(fn).seems_pure
    # A method is there to use its object's state. And what we know of, we have judged.
    owner = getattr(fn, "__self__", None)
    is_function = inspect.isroutine(fn) and (owner is None or isinstance(owner, ModuleType))
    registry = rules.current()
    known = {*sys.stdlib_module_names, *registry.libraries} - registry.having[Trait.PARTLY_KNOWN]
    return is_function and trust.package_of(fn) not in known


def require_repeatable(iterable: object) -> None:
    """Refuse an iterable whose own code may give other items, or do something, each time."""
    kind = type(iterable)
    method = getattr(kind, "__iter__", None) or getattr(kind, "__getitem__", None)
    if type(method) is not FunctionType:
        return
    if trust.takes_arrays(method) or trust.package_of(method) == "autolist":
        return
    if trust.is_user_code(method):
        is_repeatable = Survey(iterable).seems_pure
    else:
        is_repeatable = isinstance(iterable, Collection | enum.EnumMeta)
    if not is_repeatable:
        raise Refusal(causes.EFFECT_OF_ITERABLE.of(iterable=named(iterable, f"a {kind.__name__}")))
