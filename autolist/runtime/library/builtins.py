"""What runs in place of Python's builtins. `itertools.py` and `tables.py` have the others."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from autolist import causes
from autolist.runtime.branching import conditions, distribute
from autolist.runtime.core import faults, provenance, rules
from autolist.runtime.core.refusal import Refusal
from autolist.runtime.core.rules import Function, Library, Trait
from autolist.runtime.core.symbolic import UNDEFINED, StagedValue, type_of
from autolist.runtime.dispatch import (
    attributes,
    calls,
    comprehensions,
    escape,
    foreign,
    handlers,
    places,
    reductions,
    special,
    text,
    views,
)
from autolist.runtime.dispatch.comprehensions import iterate, list_
from autolist.runtime.heap import births, journal, storage
from autolist.runtime.library import extremes, sorting
from autolist.runtime.library.overloading import Overloads
from autolist.runtime.library.polyfills import integers
from autolist.runtime.looping import sources
from autolist.runtime.looping.producers import Producer
from autolist.runtime.numeric import arithmetic, indexing, numbers
from autolist.runtime.numeric.numbers import Number
from autolist.runtime.values import containers, tables
from autolist.runtime.values.containers import contents

overloads = Overloads()


@overloads(len)
def _len(_: object, value: object, /) -> object:
    value = contents(value)
    if isinstance(value, StagedValue):
        return indexing.length_of(value)
    if tables.is_staged(value):
        return tables.length(value)
    if isinstance(value, jax.core.Tracer) and value.ndim:
        return indexing.as_size(value.shape[0])
    if not escape.is_calm() and (method := special.user_method(value, "__len__")):
        return method()
    return containers.length(value)


@overloads(range)
def _range(original: Function, *args: object) -> object:
    args = tuple(indexing.as_size(special.as_index(arg)) for arg in args)
    if not any(map(indexing.is_symbolic, args)) or len(args) > 3:
        return original(*args)
    bounds = [indexing.as_index(arg) for arg in args]
    return sources.Range(*([0, *bounds] if len(args) == 1 else bounds), *[1] * (len(args) < 3))


@overloads(list)
def _list(original: Function, *args: object, **options: object) -> object:
    return (
        list_(args[0]) if len(args) == 1 and not options else births.new(original(*args, **options))
    )


@overloads(tuple)
def _tuple(original: Function, *args: object, **options: object) -> object:
    return original(*map(comprehensions.star, args), **options)


@overloads(frozenset)
def _frozenset(original: Function, /, *args: object, **options: object) -> object:
    return original(*map(iterate, args), **options)


@overloads(sum)
def _sum(_: object, *args: object, **options: object) -> object:
    return reductions.sum_(*args, **options)


@overloads(min, max)
def _extreme(original: Function, *args: object, **options: object) -> object:
    if options.get("key") is not None:
        options["key"] = calls.gated(options["key"])
    return extremes.extreme(original, *args, **options)


@overloads(sorted)
def sorted_(
    _: object, iterable: object, /, *, key: object = None, reverse: object = False
) -> list[object]:
    gated = None if key is None else calls.gated(key)
    return births.new(sorting.sorted_(iterable, gated, bool(reverse)))


@overloads(any, all)
def _quantifier(original: Function, iterable: object, /) -> bool | Number:
    return (reductions.any_ if original is any else reductions.all_)(iterable)


def python_number(array: jax.Array) -> Number:
    """`array.item()`."""
    if array.ndim and rules.current().arrays:  # Versions of NumPy differ on this.
        raise Refusal(causes.NO_NUMPY_RULE.of(what="a Python number made of an array"))
    if array.size != 1 or jnp.iscomplexobj(array):
        raise TypeError("only a real array with one element can become a Python number")
    kind = (
        bool if array.dtype == bool else int if jnp.issubdtype(array.dtype, jnp.integer) else float
    )
    return numbers.from_array(array.reshape(()) if array.ndim else array, kind)


@overloads(int, float)
def _number(original: Function, *args: Any, **options: object) -> object:
    if len(args) != 1 or not indexing.is_symbolic(args[0]):
        return _by_special_method(original, *args, **options)
    value = args[0] if type(args[0]) is Number else python_number(args[0])
    return value if value.kind is original else arithmetic.apply(original, value)


@overloads(bool)
def _bool(_: object, value: object = False, /) -> object:
    return conditions.truth(value)


@overloads(print, choices=False)
def _print(_: object, *args: object, **options: Any) -> None:
    text.print_(*args, **options)


@overloads(str, repr, format, ascii, choices=False)
def _text(original: Callable[..., str], *args: object, **options: object) -> object:
    return original(*args, **options) if options else text.deferred(original, *args)


def _type_of(value: object) -> type:
    return types.GeneratorType if isinstance(value, Producer) else type_of(value)


def _promoted_type() -> Refusal:
    return Refusal(causes.TYPE_OF_PROMOTED)


@overloads(isinstance)
def _isinstance(_: object, value: object, kinds: type | tuple[type, ...], /) -> bool:
    answer = isinstance(value, kinds)
    if provenance.is_promoted(value) and {
        isinstance(number, kinds) for number in (0, 0.0, False)
    } != {answer}:
        raise _promoted_type()
    return answer or (_type_of(value) is not type(value) and issubclass(_type_of(value), kinds))


@overloads(type)
def _type(_: object, *args: object, **options: object) -> object:
    if len(args) != 1 or options:
        return foreign.unknown(type)(*args, **options)
    if provenance.is_promoted(args[0]):
        raise _promoted_type()
    return _type_of(args[0])


@overloads(getattr)
def _getattr(_: object, value: object, name: str, /, *default: object) -> object:
    if type(name) is not str or len(default) > 1:
        return getattr(value, name, *default)
    if not default:
        return attributes.attr(value, name)
    with handlers.falling_back(AttributeError, "a `getattr` or `hasattr`"):
        return attributes.attr(value, name)
    return default[0]


@overloads(setattr, delattr, choices=False)
def _setattr(original: Function, target: object, name: str, /, *value: object) -> None:
    if len(value) != (original is setattr) or type(name) is not str:
        original(target, name, *value)
    else:
        distribute.apply(lambda option: places.set_attribute(option, name, *value), target)


@overloads(
    issubclass,
    slice,
    ord,
    chr,
    object,
    bin,
    hex,
    oct,
    choices=False,
)
def _transparent(original: Function, /, *args: object, **options: object) -> object:
    return original(*args, **options)


@overloads(id, choices=False)
def _id(original: Function, value: object, /) -> object:
    if journal.is_copy(value):
        raise Refusal(causes.IDENTITY_OF_COPIES)
    return original(value)


@overloads(callable)
def _callable(_: object, value: object, /) -> bool:
    return callable(numbers.sample(value))


@overloads(hasattr)
def _hasattr(_: object, value: object, name: str, /) -> bool:
    if type(value) is Number or type(name) is not str:
        return hasattr(numbers.sample(value), name)
    if provenance.is_promoted(value) and hasattr(value, name) != hasattr(0.0, name):
        raise _promoted_type()
    return _getattr(getattr, value, name, UNDEFINED) is not UNDEFINED


@overloads(object.__getattribute__)
def _getattribute(_: object, value: object, name: str, /) -> object:
    return attributes.described(value, name)


@overloads(abs, round, divmod, hash, complex)
def _by_special_method(original: Function, /, *args: object, **options: object) -> object:
    name = f"__{original.__name__}__"
    if escape.is_calm() or not any(special.defines(x, name, *special.CALCULATING) for x in args):
        args = tuple(map(storage.latest, args))
        return views.distinct(original(*args, **options), *args)
    is_direct = original in (abs, round, int, float) and not options
    if is_direct and (method := special.user_method(args[0], name)):
        return method(*args[1:])
    names = name, f"__r{name[2:]}", "__index__", "__float__"
    return special.natively(lambda: original(*args, **options), args, names)


@overloads(pow)
def _pow(original: Function, base: object, exp: int | Number, mod: object = None) -> object:
    args = base, exp, mod
    if mod is None:
        return special.BINARY["**"](base, exp)
    if Number not in map(type, args):
        return _by_special_method(original, *args)
    if not all(numbers.kind_of(arg) in (bool, int) for arg in args):
        original(*map(numbers.sample, args))  # For Python's own error.
    if indexing.is_symbolic(exp) and not all(map(numbers.is_static, args)):
        faults.refuse_unless(exp >= 0, causes.MODULAR_POWER)
        return calls.call(integers.modular_power)(*args)
    return arithmetic.modular_power(*args)


for _builtin in tuple, frozenset, sum, min, max, sorted, any, all:
    _converted = overloads[id(_builtin)]
    overloads[id(_builtin)] = functools.partial(comprehensions.consuming, _builtin, _converted)

LIBRARY = Library(
    ("builtins",),
    (Trait.INERT_CLASSES, Trait.PLAIN_ATTRIBUTES),
    overloads=overloads,
    view_names=("iter",),
)
