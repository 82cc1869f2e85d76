"""The vocabulary in which `runtime/library` says what is known of builtins and libraries.

The lower layers know no library by name. They ask the `Registry` of the call in progress.
"""

from __future__ import annotations

import copy
import dataclasses
import enum
import sys
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, NamedTuple, Protocol

from autolist.runtime.core.context import here

if TYPE_CHECKING:
    from autolist.runtime.looping.sources import Source

Function = Callable[..., object]
Arguments = Sequence[object]
Keywords = Mapping[str, object]


class Effects(enum.Enum):
    #: It may do anything, so it must run each time that Python would run it.
    UNKNOWN = enum.auto()
    #: Unknown too, and it looks at its caller's frame, so nothing may stand between if possible.
    READS_FRAME = enum.auto()
    #: It has none in Python, and takes tracers.
    TRACEABLE = enum.auto()
    #: It has none, and takes Python's and NumPy's values only.
    PURE_ON_HOST = enum.auto()


class Callbacks(enum.Enum):
    """What a traceable function does with the functions among its arguments."""

    NONE = enum.auto()
    #: It calls them while it is traced, as `lax.scan` does.
    TRACED = enum.auto()
    #: The same, with its other arguments as they are, as `jax.tree.map` does.
    MAPPED = enum.auto()
    #: As `TRACED`, and the first argument is a function even if it looks like a pytree.
    TRANSFORMED = enum.auto()
    #: The compiled program calls them, as with `jax.debug.callback`.
    AT_RUN_TIME = enum.auto()


class Overlap(enum.Enum):
    """What a result would share with the first argument, if NumPy had computed it."""

    NOTHING = enum.auto()
    #: Nothing, unless there is nothing to do, as in `diff(a, 0)`.
    ALL_IF_IDLE = enum.auto()
    #: The same elements in the same order.
    ALL = enum.auto()
    #: The same, unless the elements are not in that order in memory.
    ALL_IF_CONTIGUOUS = enum.auto()
    #: Some of the elements, or all in another order.
    ELEMENTS = enum.auto()
    #: The same, but they cannot be assigned to.
    READ_ONLY = enum.auto()
    #: Any part of any argument.
    UNKNOWN = enum.auto()


class View(NamedTuple):
    shares: Overlap
    #: Whether NumPy may lay the result out in another order than C's.
    transposes: bool = False


class Rule(NamedTuple):
    """What is known of one callable."""

    effects: Effects = Effects.UNKNOWN
    #: What runs in its place. `Library.overloads` is quicker, for one that can be imported.
    overload: Function | None = None
    #: Whether the user's code may use it even where that runs unconverted in a staged loop.
    is_harmless: bool = False
    callbacks: Callbacks = Callbacks.NONE
    #: How its result relates to these arguments. None leaves the result as it is.
    view: Callable[[Arguments, Keywords], View] | None = None
    #: Whether it only stores Python's numbers, so that stand-ins for them need not become arrays.
    takes_numbers: bool = False
    #: For one that changes its library's objects in place. Given all that a call gets, it puts the
    #: changes in the journal, and gives the identities of the objects that it watches.
    tracking: Callable[[Arguments], AbstractContextManager[Container[int]]] | None = None

    # The rest are for what is pure on the host.

    #: Whether these arguments give it an effect after all, as `out=` does.
    writes: Callable[[Function, Arguments, Keywords], bool] | None = None
    #: Calls it with stand-ins for numbers among the arguments. The default is `foreign.on_numbers`.
    on_numbers: Callable[[Function, Arguments, Keywords], object] | None = None
    #: Whether its result may be an older object that its arguments do not hold.
    fetches: bool = False
    #: For a class: the methods of its instances that this rule holds for too.
    methods: frozenset[str] = frozenset()


UNKNOWN = Rule()


class Trait(enum.Enum):
    """What may be true of a whole package."""

    #: Its code is not the user's, even if it is not installed in the usual place.
    NEVER_CONVERTED = enum.auto()
    #: It is written to be traced.
    TAKES_ARRAYS = enum.auto()
    #: A loop that uses it is worth trying to stage.
    USES_JAX = enum.auto()
    #: Unconverted code in a staged loop may import it and hold its modules.
    HARMLESS = enum.auto()
    #: Such code may hold its classes, as their methods have no effects.
    INERT_CLASSES = enum.auto()
    #: Much of it has no rule though it could, so `pure` may be the remedy for a refusal.
    PARTLY_KNOWN = enum.auto()
    #: A trace that used it stays valid for as long as its members are the same objects.
    STATELESS = enum.auto()
    #: Its context managers only affect tracing, and swallow no exception.
    PLAIN_CONTEXTS = enum.auto()
    #: Its `__getattribute__` gives what a property gives, and does no more than bind methods.
    PLAIN_ATTRIBUTES = enum.auto()


class ArrayRules(Protocol):
    """What Python's own syntax does to a traced array, where that is not what JAX does."""

    def holds_for(self, value: object) -> bool:
        """Whether `value` is a traced array."""

    def operate(self, op: Function, *operands: object) -> object:
        """`op(*operands)`, or `NotImplemented` to leave it to the other operand."""

    def augment(self, target: object, op: Function, operand: object, in_place: bool) -> object:
        """`target += operand` and its like. Without `in_place`, the caller stores the result."""

    def subscript(self, array: object, key: object) -> object:
        """The key to use in place of `key`."""

    def content(self, array: object, key: object, value: object) -> object:
        """What to store in `array` in place of `value`."""

    def attribute(self, array: object, name: str) -> object:
        """`array.name`."""

    def printable(self, array: object) -> object:
        """What is formatted in its place."""


@dataclasses.dataclass(frozen=True)
class Library:
    """The rules in one file of `runtime/library`."""

    packages: tuple[str, ...] = ()
    traits: tuple[Trait, ...] = ()
    #: The modules, with their submodules, whose objects may run the user's code: what they hold,
    #: as `ODETerm(f)` does, and the methods that a subclass overrides.
    holder_modules: tuple[str, ...] = ()
    #: What runs in place of a function, by the function's identity.
    overloads: Mapping[int, Function] = dataclasses.field(default_factory=dict)
    #: Each gives what runs in place of a method that is bound to an owner, or None.
    method_overloads: tuple[Callable[[Function, object], Function | None], ...] = ()
    #: A module, names in it, and their rule. The module need not be imported, or even installed.
    listed: tuple[tuple[str, str, Rule], ...] = ()
    #: The rule for anything else from its packages, given the name of the module too.
    judge: Callable[[object, str], Rule | None] | None = None
    #: It judges these classes' subclasses and methods too, wherever they are from.
    classes: tuple[type, ...] = ()
    #: Gives the source for one of its iterables, and None for anything else.
    source: Callable[[object], Source | None] | None = None
    #: By the name of an attribute that it changes as a loop runs: what to call before a read.
    moving: Mapping[str, Callable[[object, str], None]] = dataclasses.field(default_factory=dict)
    #: In source that runs unconverted, calls and attributes of these names are taken for views.
    view_names: tuple[str, ...] = ()


class Registry:
    """The rules of all libraries, indexed. `trust.rule_of` finds the one for a callable."""

    def __init__(self, *libraries: Library) -> None:
        #: None where traced arrays are JAX's, as under `convert`.
        self.arrays: ArrayRules | None = None
        #: The registry for code of ours that is written for JAX's arrays.
        self.for_jax = self
        self.members = libraries
        self.libraries = {name: each for each in libraries for name in each.packages}
        self.overloads = {key: fn for each in libraries for key, fn in each.overloads.items()}
        assert len(self.libraries) == sum(len(each.packages) for each in libraries)
        assert len(self.overloads) == sum(len(each.overloads) for each in libraries)
        self.method_overloads = [find for each in libraries for find in each.method_overloads]
        self.with_classes = [each for each in libraries if each.classes]
        self._holders = tuple(f"{name}." for each in libraries for name in each.holder_modules)
        self.moving = {name: fn for each in libraries for name, fn in each.moving.items()}
        self.view_names = frozenset(name for each in libraries for name in each.view_names)
        #: The names of the packages that have each trait.
        self.having = {
            trait: frozenset(name for name, each in self.libraries.items() if trait in each.traits)
            for trait in Trait
        }
        self._sources = [each.source for each in libraries if each.source is not None]
        self.listed_modules: set[str] = set()
        self._by_name: dict[str, list[tuple[str, Rule]]] = {}
        for library in libraries:
            self._list(library.listed)

    def but(self, overloads: Mapping[int, Function]) -> Registry:
        """A copy in which these take the place of the same functions' own."""
        other = copy.copy(self)
        other.overloads = self.overloads | dict(overloads)
        return other

    def _list(self, listed: Iterable[tuple[str, str, Rule]]) -> None:
        for module, names, rule in listed:
            self.listed_modules.add(module)
            for name in names.split():
                self._by_name.setdefault(name, []).append((module, rule))

    def listed(self, fn: object) -> Rule | None:
        if type(name := getattr(fn, "__name__", None)) is str:
            for module, rule in self._by_name.get(name, ()):
                if getattr(sys.modules.get(module), name, None) is fn:
                    return rule
        return None

    def has_holders(self, module: str) -> bool:
        """Whether a module is among the `holder_modules` of a library."""
        return f"{module}.".startswith(self._holders)

    def source_of(self, iterable: object) -> Source | None:
        """The source for a library's iterable, if it has one."""
        return next((x for find in self._sources if (x := find(iterable)) is not None), None)


_EMPTY = Registry()


def for_array(value: object) -> ArrayRules | None:
    """The rules for `value`, if it is a traced array that does not follow JAX."""
    session = here.session
    if session is None or (arrays := session.gate.rules.arrays) is None:
        return None
    return arrays if arrays.holds_for(value) else None


def current() -> Registry:
    """That of the converted call in progress. Outside any, nothing is known."""
    session = here.session
    return _EMPTY if session is None else session.gate.rules
