"""Everything that a call can read: a key for its structure, and the arrays and numbers in it.

Arguments, and the globals and closures of plain functions, are *data*: a trace gets copies of them,
with stand-ins inside. What is reached through a class or a module cannot be swapped for a copy, so
it is *constant*, and all of its contents are in the key.
"""

from __future__ import annotations

import enum
import functools
import re
import types
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import NamedTuple, NoReturn, Protocol, cast

import jax
import numpy as np

from autolist import causes
from autolist.jitting import kinds
from autolist.runtime.core import nodes, reach, table, trust
from autolist.runtime.core.refusal import Refusal
from autolist.runtime.core.symbolic import UNDEFINED, Symbolic
from autolist.runtime.dispatch.callbacks import Converted
from autolist.runtime.heap.slots import Variable
from autolist.runtime.library.ndarrays import streams
from autolist.runtime.library.ndarrays.operands import DTYPES

Array = np.ndarray[tuple[int, ...], np.dtype[np.generic]] | np.generic | jax.Array
#: A long list of ints, or of floats, is one input.
Numeral = int | float | list[int] | list[float]

_MOST_VALUES = 2000
_LONG = 8
_INT32, _INT64 = range(-(2**31), 2**31), range(-(2**63), 2**63)
_BY_VALUE = frozenset([bool, str, bytes, type(None), type(...)])
_Dict = dict[str, object]
_DICTS = dict, defaultdict, Counter, OrderedDict
_BUILT_ON_JAX = kinds.FRAMEWORKS - {"jax", "jaxlib"}
#: With one of these, code may read a member whose name it computes.
_REFLECTIVE = frozenset(
    "getattr hasattr vars dir attrgetter methodcaller __dict__ __getattribute__".split()
)


class StandIns(Protocol):
    """What the copies hold in place of the inputs, each by its position."""

    def array(self, position: int) -> object: ...
    def number(self, position: int) -> object: ...
    def generator(self, kind: type, position: int) -> object: ...


class Unreadable(Symbolic):
    """Stands for an object whose state cannot be listed. It may only be passed along."""

    __slots__ = ("_kind",)

    def __init__(self, kind: type) -> None:
        self._kind = kind

    def _type_(self) -> type:
        return self._kind

    def _refuse_(self, *args: object, **options: object) -> NoReturn:
        raise Refusal(causes.UNREADABLE.of(what=f"a {self._kind.__name__}"))

    def __getattr__(self, name: str) -> object:
        if name == "__dict__" or name.startswith("__jax") or name == "aval":
            raise AttributeError(name)
        self._refuse_()

    __eq__ = __ne__ = __bool__ = __iter__ = __len__ = __array__ = _refuse_
    __getitem__ = __contains__ = __str__ = __format__ = __hash__ = _printable_ = _refuse_


class UnreadableCallable(Unreadable):
    __slots__ = ()
    __call__ = Unreadable._refuse_


class Start(NamedTuple):
    """Where the inputs from one argument or global begin."""

    name: str
    key: int
    arrays: int
    numbers: int


class _Code(NamedTuple):
    globals: tuple[str, ...]
    #: Whatever could name a member of a class or a module.
    names: tuple[str, ...]
    problem: str | None


@functools.lru_cache(maxsize=1024)
def facts_of(code: CodeType) -> _Code:
    words = re.findall(r"\w+", " ".join(sorted(reach.strings_in(code))))  # As in "{0.name}".
    names = (*reach.names_in(code), *words)
    peeks = {"globals", "id", "hash", "__import__"}.intersection(reach.global_names(code))
    problem = f"uses `{min(peeks)}`" if peeks else None
    if reach.has_instruction(code, "IMPORT_NAME"):
        problem = "imports as it runs"
    stored = reach.names_used_by(code, "STORE_GLOBAL", "DELETE_GLOBAL")
    return _Code(tuple(dict.fromkeys([*reach.global_names(code), *stored])), names, problem)


class CallInputs:
    """Two calls with an equal `key` differ only in the values of `arrays` and `numbers`."""

    def __init__(
        self,
        fn: object,
        args: tuple[object, ...],
        kwargs: dict[str, object],
        stand_ins: StandIns | None = None,
        fixed: Iterable[int] = (),
    ) -> None:
        #: The identities of the objects that are constants, however they are reached.
        self.fixed, self._stand_ins = set(fixed), stand_ins
        self._list(fn, args, kwargs)
        # A copy would not be the same object as the constant, as in `if other is self`.
        while both := (self._seen.keys() & self.constants.keys()) - self._cells - self.fixed:
            self.fixed |= cast(set[int], both)
            self._list(fn, args, kwargs)
        self.key = tuple(self.parts)

    def with_values(self, arrays: list[Array], numbers: list[Numeral]) -> CallInputs:
        """Those of another call that has the same key and the same objects."""
        other = object.__new__(CallInputs)
        other.__dict__ = {**self.__dict__, "arrays": arrays, "numbers": numbers}
        return other

    def may_name(self, names: frozenset[str]) -> bool:
        """Whether any code that the call can reach mentions one of these."""
        return not self._names.keys().isdisjoint(names)

    def _list(self, fn: object, args: tuple[object, ...], kwargs: dict[str, object]) -> None:
        self.parts: list[object] = []
        self.arrays: list[Array] = []
        self.numbers: list[Numeral] = []
        #: The data that has an identity, in the order in which it was met, and its copies.
        self.objects: list[object] = []
        self.copies: list[object] = []
        #: The random generators, each with its stand-in. Its state is two of the arrays.
        self.generators: list[tuple[streams.Generator, object]] = []
        #: By identity. A global is there by the identity of its namespace and its name.
        self.constants: dict[object, object] = {}
        self.constant_arrays: list[Array] = []
        self.starts: list[Start] = []
        self.uses_jax = False
        #: Whether it reaches a framework beside JAX itself, or an object whose state is unlisted.
        self.has_hidden_state = False
        self.problem: causes.Cause | None = None
        self._count, self._cells = 0, set[int]()
        #: Where in the key each constant first is.
        self._places: dict[int, int] = {}
        self._seen: dict[object, tuple[int, object]] = {}
        self._names: dict[str, None] = {}
        self._namespaces: list[ModuleType | type] = []
        try:
            self.args = [self._named(i, value) for i, value in enumerate(args)]
            self.kwargs = {name: self._named(name, value) for name, value in kwargs.items()}
            self.fn = self._data(fn)
            self._members()
        except (RecursionError, _TooMany):
            self._cannot(f"can reach more than {_MOST_VALUES:,} values, or deeply nested ones")

    def _cannot(self, what: str) -> None:
        self.problem = self.problem or causes.REACHES_TOO_FAR.of(what=what)

    def _named(self, name: int | str, value: object) -> object:
        self.starts.append(Start(str(name), len(self.parts), len(self.arrays), len(self.numbers)))
        self.parts.append(name)
        return self._data(value)

    def _data(self, value: object) -> object:
        """Lists `value`. Gives its copy if there are stand-ins."""
        self._count += 1
        if self._count > _MOST_VALUES:
            raise _TooMany
        kind: type = type(value)
        if kind is float or kind is int and value in _INT64:
            self.parts.append(float if kind is float else value in _INT32)
            return self._number(cast(Numeral, value))
        if kind in _BY_VALUE or kind in kinds.BY_TEXT or id(value) in self.fixed:
            return self._constant(value)
        if (seen := self._seen.get(id(value))) is not None:
            self.parts.append(seen[0])
            return seen[1]
        if kind is np.ndarray or isinstance(value, np.generic | jax.Array):
            return self._array(cast(Array, value))
        if kind is FunctionType and kinds.is_plain(cast(FunctionType, value)):
            return self._function(cast(FunctionType, value))
        if isinstance(value, ModuleType | type | enum.Enum | np.dtype | frozenset):
            return self._constant(value)
        self.parts.append(kind)
        return self._compound(value)

    def _number(self, value: Numeral) -> object:
        self.numbers.append(value)
        return self._stand_ins and self._stand_ins.number(len(self.numbers) - 1)

    def _array(self, value: Array) -> object:
        is_numpys = type(value) is np.ndarray
        if value.dtype not in DTYPES and not isinstance(value, jax.Array):
            return self._constant(value) if not is_numpys else self._unreadable(value)
        if is_numpys and not value.ndim:
            return self._unreadable(value)
        is_contiguous = not isinstance(value, np.ndarray) or value.flags.c_contiguous
        self.parts.append((value.shape, value.dtype, is_contiguous))
        self.arrays.append(value)
        copy = self._stand_ins and self._stand_ins.array(len(self.arrays) - 1)
        if value.ndim:
            self._seen[id(value)] = len(self.parts), copy
        return copy

    def _remember(self, value: object, copy: object, key: object = None) -> None:
        self._seen[key or id(value)] = len(self.parts), copy
        self.objects.append(value)
        self.copies.append(copy)

    def _unreadable(self, value: object) -> object:
        self.parts.append(type(value))
        copy = (UnreadableCallable if callable(value) else Unreadable)(type(value))
        self._remember(value, copy)
        return copy

    def _generator(self, value: streams.Generator) -> object:
        if id(value) not in self._seen:
            if any(streams.share_state(value, other) for other, _ in self.generators):
                self._cannot("reaches two random generators that share their state")
            self.arrays += streams.saved(value)
            copy = self._stand_ins and self._stand_ins.generator(type(value), len(self.arrays) - 2)
            self.generators.append((value, copy))
            self._remember(value, copy)
        self.parts.append((type(value), self._seen[id(value)][0]))
        return self._seen[id(value)][1]

    def _compound(self, value: object) -> object:
        if type(value) is tuple:
            self.parts.append(len(value))
            place, items = len(self.parts), tuple([self._data(item) for item in value])
            if value:
                self._seen[id(value)] = place, items
            return items
        if type(value) is list or type(value) is deque:
            return self._sequence(value)
        if type(value) in _DICTS and all(map(kinds.is_simple_key, cast(_Dict, value))):
            factory = self._data(value.default_factory) if type(value) is defaultdict else None
            self._remember(value, entries := table.empty_like(type(value), factory))
            return self._entries(cast(_Dict, value), cast(_Dict, entries))
        if type(value) is set and all(map(kinds.is_simple_key, value)):
            if list(members := value.copy()) != list(value):
                return self._constant(value)
            self.parts.append(repr(list(value)))
            self._remember(value, members)
            return members
        if streams.is_generator(value):
            return self._generator(cast(streams.Generator, value))
        if kinds.draws(value):
            return self._constant(value)
        if type(value) is MethodType and kinds.is_users(value.__func__):
            return self._made(MethodType, value.__func__, value.__self__)
        if type(value) is functools.partial:
            parts = value.func, value.args, value.keywords
            return self._made(lambda fn, args, named: functools.partial(fn, *args, **named), *parts)
        if isinstance(value, Converted):
            return self._made(lambda fn: Converted(fn, value._options, value._gate), value._fn)
        kind: type = type(value)
        is_users = kind is types.SimpleNamespace or not trust.is_library_class(kind)
        if is_users and kinds.is_record(value):
            self._constant(kind)
            return nodes.Layout("record", kind).build([self._data(item) for item in value])
        if is_users and (kind is types.SimpleNamespace or nodes.is_plain_class(kind)):
            self._constant(kind)
            self._remember(value, copy := nodes.Layout("object", kind, ()).build([]))
            self._entries(vars(value), vars(copy))
            return copy
        self.uses_jax |= trust.package_of(value) in kinds.FRAMEWORKS
        if callable(value) and kinds.has_no_state(value):
            return self._constant(value)
        return self._unreadable(value)

    def _made(self, make: Callable[..., object], *parts: object) -> object:
        copies = [self._data(part) for part in parts]
        return self._stand_ins and make(*copies)

    def _sequence(self, value: list[object] | deque[object]) -> object:
        copy = [] if isinstance(value, list) else deque[object](maxlen=value.maxlen)
        self._remember(value, copy)
        item_types = set(map(type, value)) if len(value) > _LONG else None
        self.parts.append((len(value), getattr(value, "maxlen", None)))
        ints = cast(list[int], value)
        is_whole = item_types == {int} and min(ints) in _INT64 and max(ints) in _INT64
        if type(value) is list and (is_whole or item_types == {float}):
            self.parts.append(list[int] if is_whole else list[float])
            copy.extend(cast(list[object], self._number(ints) or ()))
        else:
            copy.extend([self._data(item) for item in value])
        return copy

    def _entries(self, entries: Mapping[str, object], copy: dict[str, object]) -> object:
        self.parts.append(repr(list(entries)))
        for key, item in entries.items():
            copy[key] = self._data(item)
        return copy

    def _function(self, fn: FunctionType) -> object:
        code, scope = self._code(fn), fn.__globals__
        if (seen := self._seen.get((id(scope), "globals"))) is None:
            self._remember(scope, dict(scope) if self._stand_ins else {}, (id(scope), "globals"))
            seen = self._seen[id(scope), "globals"]
        own = cast(dict[str, object], seen[1])
        cells = [(cell, id(cell) in self._seen) for cell in fn.__closure__ or ()]
        for cell, is_known in cells:
            if not is_known:
                self._cells.add(id(cell))
                self._remember(cell, CellType())
        closure = tuple(cast(CellType, self._seen[id(cell)][1]) for cell, _ in cells)
        copy = FunctionType(fn.__code__, own, fn.__name__, None, closure) if self._stand_ins else fn
        self.parts += [seen[0], *[self._seen[id(cell)][0] for cell, _ in cells]]
        self._remember(fn, copy)
        for (cell, is_known), name, new in zip(cells, fn.__code__.co_freevars, closure):
            if not is_known and (held := Variable(cell).read()) is not UNDEFINED:
                new.cell_contents = self._named(name, held)
        for name in code.globals:
            if name not in scope:
                self.parts.append(None)
            elif (id(scope), name, "") not in self._seen:
                self._seen[id(scope), name, ""] = 0, None
                own[name] = self._named(name, scope[name])
        defaults = self._data(fn.__defaults__), self._data(fn.__kwdefaults__)
        if self._stand_ins:
            copy.__defaults__ = cast(tuple[object, ...], defaults[0])
            copy.__kwdefaults__ = cast(dict[str, object], defaults[1])
            copy.__qualname__ = fn.__qualname__
        return copy

    def _code(self, fn: FunctionType) -> _Code:
        code = facts_of(fn.__code__)
        self.parts.append((id(fn.__code__), fn.__name__))
        self.constants[id(fn.__code__)] = fn.__code__
        self._names |= dict.fromkeys(code.names)
        if code.problem is not None:
            self._cannot(code.problem)
        return code

    def _constant(self, value: object) -> object:
        kind: type = type(value)
        if kind in _BY_VALUE or isinstance(value, np.dtype):
            self.parts.append((kind, value))
        elif kind in kinds.BY_TEXT or isinstance(value, np.generic):
            self.parts.append((kind, hex(value) if type(value) is int else repr(value)))
        else:
            place = self._places.setdefault(id(value), len(self.parts))
            self.parts.append(place if kind is tuple else id(value))
            if place == len(self.parts) - 1:
                self.constants[id(value)] = value
                self._inside(value)
        return value

    def _inside(self, value: object) -> None:
        """List the contents of a constant. A program keeps it alive, so its identity is its own."""
        self._count += 1
        if self._count > _MOST_VALUES:
            raise _TooMany
        if isinstance(value, ModuleType | type):
            self.uses_jax |= (package := trust.package_of(value)) in kinds.FRAMEWORKS
            self.has_hidden_state |= package in _BUILT_ON_JAX
            self.parts.append(value.__name__)
            bases = (*value.__mro__, *type(value).__mro__) if isinstance(value, type) else ()
            users = [base for base in bases if not kinds.is_library_class(base)]
            self._namespaces += [value] if isinstance(value, ModuleType) else users
        elif type(value) is FunctionType and kinds.is_users(value):
            self._of_function(value)
        elif type(value) is FunctionType and kinds.is_made_for_a_class(value):
            for defaults in value.__defaults__, value.__kwdefaults__:
                self.parts.append(id(defaults))
                self.constants[id(defaults)] = defaults
        elif kinds.draws(value):  # As `np.random.rand`, a method of a hidden generator, does.
            self._generator(cast(streams.Generator, cast(MethodType, value).__self__))
        elif type(value) is np.ndarray and value.ndim and not value.dtype.hasobject:
            self.parts.append((value.shape, value.dtype, value.tobytes()))
            self.constant_arrays.append(value)
        elif (parts := kinds.parts_of(value)) is not None:
            self.parts.append(len(parts))
            for part in parts:
                self._constant(part)
        elif isinstance(value, jax.Array) or trust.package_of(value) in kinds.FRAMEWORKS:
            self.uses_jax = True
            self.has_hidden_state |= not isinstance(value, jax.Array)
        elif not isinstance(value, _INERT) and not (callable(value) and kinds.has_no_state(value)):
            self._cannot(f"reaches a {type(value).__name__} through a class or a module")

    def _of_function(self, fn: FunctionType) -> None:
        scope = fn.__globals__
        for name in self._code(fn).globals:
            self.constants[id(scope), name] = scope
            self.parts.append(name in scope)
            self._constant(scope.get(name))
        for cell in fn.__closure__ or ():
            self.constants[id(cell)] = cell
            self._constant(None if (held := Variable(cell).read()) is UNDEFINED else held)
        self._constant(fn.__defaults__)
        self._constant(fn.__kwdefaults__)
        for name, attribute in vars(fn).items():
            if not name.startswith("__autolist"):
                self.parts.append(name)
                self._constant(attribute)

    def _members(self) -> None:
        """Only the members that some code names are in reach, and more code may turn up."""
        done: set[tuple[int, str]] = set()
        while fresh := [
            (owner, name)
            for owner in self._namespaces
            for name in self._named_in(owner)
            if (id(owner), name) not in done
        ]:
            for owner, name in fresh:
                done.add((id(owner), name))
                self.parts.append(name)
                member, scope = vars(owner)[name], vars(owner)
                if isinstance(owner, ModuleType) and kinds.is_fixed(owner, member):
                    self.parts.append(id(member))
                    self.constants[id(member)] = member
                else:
                    self.constants[id(scope), name] = owner
                    self._constant(member)

    def _named_in(self, owner: ModuleType | type) -> Iterable[str]:
        members, is_open = vars(owner), not _REFLECTIVE.isdisjoint(self._names)
        if isinstance(owner, ModuleType) and kinds.is_library_module(owner):
            if is_open and owner.__name__.partition(".")[0] not in kinds.STATELESS:
                self._cannot(f"may read any member of `{owner.__name__}`")
            return [name for name in self._names if name in members]
        return [
            name
            for name, member in members.items()
            if name in self._names
            or (kinds.is_special(name, member) if name[:2] == "__" else is_open)
        ]


class _TooMany(Exception):
    pass


#: The descriptors of slots, of built-in attributes and of a named tuple's fields have no state.
_INERT = types.MemberDescriptorType, types.GetSetDescriptorType, type(Start.name)
