"""Which operations on dicts and sets go to `polyfills/tables.py`, as they need a table."""

from __future__ import annotations

import functools
import inspect
from collections import Counter, OrderedDict
from collections.abc import Mapping

import jax

from autolist import causes
from autolist.runtime.branching import distribute
from autolist.runtime.core import context, rules
from autolist.runtime.core.refusal import Refusal, named
from autolist.runtime.core.rules import Arguments, Function, Keywords, Library
from autolist.runtime.dispatch import calls, comprehensions, escape, foreign
from autolist.runtime.dispatch.comprehensions import iterate
from autolist.runtime.heap import births, journal
from autolist.runtime.library.overloading import Overloads
from autolist.runtime.library.polyfills import tables as polyfills
from autolist.runtime.looping import sources
from autolist.runtime.looping.producers import Producer
from autolist.runtime.numeric import indexing
from autolist.runtime.values import containers, padded, tables

overloads = Overloads()


def _named(**names: str) -> dict[str, Function]:
    """By the name of each method, its polyfill. In `names`, each polyfill lists its methods."""
    return {name: getattr(polyfills, fn) for fn, text in names.items() for name in text.split()}


_COMMON = _named(contains="__contains__", clear="clear", copy="copy", equals="__eq__")
_OF_DICTS = _COMMON | _named(
    getitem="__getitem__", setitem="__setitem__", delitem="__delitem__", get="get", pop="pop",
    setdefault="setdefault", popitem="popitem", update="update __ior__",
    move_to_end="move_to_end",
)  # fmt: skip
_OF_COUNTERS = _OF_DICTS | _named(
    count="update", subtract="subtract", total="total", most_common="most_common"
)
del _OF_COUNTERS["__eq__"], _OF_COUNTERS["__ior__"]
_OF_SETS = _COMMON | _named(
    add="add", discard="discard", delitem="remove", pop_member="pop", add_all="update __ior__",
    discard_all="difference_update __isub__", keep_all="intersection_update __iand__",
    union="union __or__", intersection="intersection __and__", difference="difference __sub__",
    symmetric_difference="symmetric_difference __xor__", issubset="issubset __le__",
    issuperset="issuperset __ge__", isdisjoint="isdisjoint",
)  # fmt: skip
#: The methods whose first argument is a key. The others take iterables, or nothing.
_KEYED = frozenset(
    """__contains__ __getitem__ __setitem__ __delitem__ get pop setdefault move_to_end add discard
    remove""".split()
)


def _may_have_traced_keys(iterable: object) -> bool:
    """Whether to take its items in a loop of ours, and not to leave them to Python."""
    if isinstance(iterable, Producer) and comprehensions.could_stage(iterable):
        return True
    if escape.is_calm() or tables.is_staged(iterable):
        return tables.is_staged(iterable)
    if isinstance(iterable, jax.Array) or padded.is_padded(iterable):
        return rules.current().arrays is not None  # JAX's own have no hash.
    if isinstance(iterable, Producer | sources.Source):
        return True
    if containers.has_runs(inner := containers.contents(iterable)):
        return not context.is_direct()
    return isinstance(inner, list | tuple) and any(
        tables.is_traced(item[:1] if isinstance(item, tuple) and _is_pair(item) else item)
        for item in inner
    )


def _is_pair(item: tuple[object, ...]) -> bool:
    """Whether its second part can only be a value, as it could be no part of a key."""
    return len(item) == 2 and not (indexing.is_integer(item[1]) or isinstance(item[1], tuple))


def _is_usual(polyfill: Function, owner: object, args: Arguments, options: Keywords) -> bool:
    """Whether the polyfill does with these arguments all that Python would."""
    try:
        inspect.signature(polyfill).bind(owner, *args, **options)
    except TypeError:
        return False
    if polyfill is polyfills.popitem:
        return type(owner) is OrderedDict or not (args or options)
    if polyfill in (polyfills.update, polyfills.count, polyfills.subtract):
        is_mapping_like = hasattr(args[0], "keys") and not isinstance(args[0], Mapping)
        return not (options or args[1:] or args[0] is None or is_mapping_like)
    return True


def _method(method: Function, owner: object) -> Function | None:
    if type(owner) not in tables.KINDS or escape.is_calm():
        return None
    name = method.__name__
    known = _OF_COUNTERS if type(owner) is Counter else _OF_DICTS
    polyfill = (known if isinstance(owner, dict) else _OF_SETS).get(name)

    def run(*args: object, **options: object) -> object:
        if name in _KEYED:
            is_needed = tables.is_needed(owner, *args[:1])
        else:
            is_needed = tables.is_staged(owner) or any(map(_may_have_traced_keys, args))
            # These only count, and would otherwise be taken to have effects.
            is_needed |= type(owner) is Counter and name in ("update", "subtract", "most_common")
        if not is_needed or name in ("keys", "values", "items"):
            return _natively(method, owner)(*args, **options)
        if getattr(owner, "default_factory", None) in (set, Counter) and name == "__getitem__":
            raise Refusal(causes.NESTED_TABLES.of(container=named(owner, "a defaultdict")))
        if polyfill is None or not _is_usual(polyfill, owner, args, options):
            if tables.is_staged(owner) or any(map(tables.is_staged, args)):
                raise tables.looked_into(owner)
            return _natively(method, owner)(*args, **options)
        return calls.call(polyfill)(owner, *args, **options)

    def with_one_key(*args: object, **options: object) -> object:
        if name not in _KEYED or tables.is_staged(owner):
            return run(*args, **options)
        return distribute.apply(lambda *key: run(*key, *args[1:], **options), *args[:1])

    return with_one_key


def _natively(method: Function, owner: object) -> Function:
    others = (
        find(method, owner) for find in rules.current().method_overloads if find is not _method
    )
    return next(filter(None, others), None) or foreign.wrapped(method)


def _filled(kind: type, *args: object, **options: object) -> object:
    """`kind(*args, **options)`, for a set or a dict of some kind."""
    if len(args) != 1 or options or not _may_have_traced_keys(args[0]):
        made = births.new(kind(*map(iterate, args), **options))
        if context.region().entangled or context.is_staging():
            journal.require_real(tuple(made))
        return made
    if type(args[0]) is kind:
        return calls.call(polyfills.copy)(args[0])
    made = births.new(kind())
    fillers: dict[type, Function] = {set: polyfills.add_all, Counter: polyfills.count}
    with context.leniently():
        calls.call(fillers.get(kind, polyfills.update))(made, args[0])
    return made


overloads(set, dict, Counter, OrderedDict)(_filled)
for _kind in set, dict:
    overloads[id(_kind)] = functools.partial(comprehensions.consuming, _kind, overloads[id(_kind)])
overloads[id(tables.items_of)] = lambda *args: calls.call(polyfills.entries)(*args)

LIBRARY = Library(overloads=overloads, method_overloads=(_method,))
