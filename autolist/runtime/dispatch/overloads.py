"""What runs in place of Python's builtins."""

from __future__ import annotations

import collections
import dataclasses
import functools
import itertools
import operator
import types
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, cast

import jax
import jax.numpy as jnp

from autolist import causes
from autolist.runtime.branching import conditions, distribute
from autolist.runtime.core import births, context, provenance, storage
from autolist.runtime.core.growable import Growable
from autolist.runtime.core.refusal import Refusal
from autolist.runtime.core.symbolic import UNDEFINED
from autolist.runtime.dispatch import (
    access,
    attributes,
    calls,
    comparisons,
    comprehensions,
    escape,
    extremes,
    foreign,
    handlers,
    places,
    reductions,
    sorting,
    special,
    text,
    views,
)
from autolist.runtime.dispatch.comprehensions import Each, iterate, list_
from autolist.runtime.lists import stacking
from autolist.runtime.lists.stacking import Stack
from autolist.runtime.lists.tensor_list import TensorList
from autolist.runtime.looping import loops, screening, sources
from autolist.runtime.numeric import arithmetic, indexing, numbers
from autolist.runtime.numeric.numbers import Number, NumpyKind
from autolist.runtime.values import containers
from autolist.runtime.values.choice import Choice
from autolist.runtime.values.containers import contents
from autolist.runtime.values.text import Text

Function = Callable[..., Any]


def overloads(*originals: object, choices: bool = True) -> Callable[[Function], Function]:
    """Register a function that takes the original and then its arguments."""

    def register(fn: Function) -> Function:
        def run(original: Any, /, *args: object, **kwargs: object) -> Any:
            if choices and Choice in map(type, args):
                return distribute.apply(functools.partial(fn, original, **kwargs), *args)
            return fn(original, *args, **kwargs)

        for original in originals:
            calls.FUNCTIONS[id(original)] = functools.partial(run, original)
        return fn

    return register


@overloads(len)
def _len(_: object, value: object, /) -> Any:
    value = contents(value)
    if type(value) in (Stack, sources.Range) or isinstance(value, Growable):
        return sources.of(value).count  # type: ignore[union-attr]
    if type(value) is Number:
        return len(numbers.sample(value))
    if isinstance(value, jax.core.Tracer) and value.ndim:
        return indexing.as_size(value.shape[0])
    if not escape.is_calm() and (method := special.user_method(value, "__len__")):
        return method()
    return containers.length(value)


@overloads(range)
def _range(_: object, *args: Any) -> Any:
    args = tuple(indexing.as_size(special.as_index(arg)) for arg in args)
    if not any(map(indexing.is_symbolic, args)) or len(args) > 3:
        return range(*args)
    bounds = [indexing.as_index(arg) for arg in args]
    return sources.Range(*([0, *bounds] if len(args) == 1 else bounds), *[1] * (len(args) < 3))


@overloads(itertools.count)
def _count(_: object, start: Any = 0, step: Any = 1) -> Any:
    if not all(numbers.kind_of(value) is int for value in (start, step)):
        return screening.made_here(itertools.count(start, step))
    return sources.Cursor(sources.Range(start, None, step))


def _sources(iterables: tuple[Any, ...]) -> list[sources.Source] | None:
    """Sources for all of the iterables, if that gains anything over Python's iterators."""
    found = [source for source in map(sources.of, iterables) if source is not None]
    if len(found) < len(iterables) or not any(source.is_uniform for source in found):
        return None
    cursors = [
        cursor for source in found if isinstance(source, sources.Lazy) for cursor in source.cursors
    ]
    return found if len(set(cursors)) == len(cursors) else None


def _iterator(make: Function, *iterables: Any) -> Any:
    return screening.made_here(make(*map(_lazily, iterables)))


def _lazily(iterable: object) -> object:
    """For an iterator that may be advanced after an assignment into its array."""
    is_vector = isinstance(iterable, jax.Array) and iterable.ndim == 1
    return views.LiveElements(cast(jax.Array, iterable)) if is_vector else iterate(iterable)


@overloads(zip)
def _zip(_: object, *iterables: object, strict: bool = False) -> Any:
    if (found := _sources(iterables)) is None:
        return _iterator(functools.partial(zip, strict=strict), *iterables)
    return sources.Zip(*found, strict=strict)


@overloads(enumerate)
def _enumerate(_: object, iterable: object, start: Any = 0) -> Any:
    if (found := _sources((iterable,))) is None:
        if indexing.is_symbolic(start):
            return _iterator(
                zip, sources.Cursor(sources.Range(indexing.as_index(start), None, 1)), iterable
            )
        return _iterator(functools.partial(enumerate, start=start), iterable)
    return sources.Zip(sources.Range(indexing.as_index(start), None, 1), found[0])


@overloads(reversed)
def _reversed(_: object, sequence: Any, /) -> Any:
    found = None if isinstance(sequence, Iterator) else _sources((sequence,))
    if found is None and type(sequence) is list and context.is_staging():
        found = [sources.Listed(sequence)]  # It may be zipped with a list of unknown length.
    return (
        screening.made_here(reversed(sequence))
        if found is None
        else sources.Cursor(sources.Reversed(found[0]))
    )


@overloads(iter)
def _iter(_: object, *args: object) -> Any:
    if len(args) != 1:
        return foreign.unknown(iter)(*args)
    return args[0].__iter__() if isinstance(args[0], Iterator) else _iterator(iter, args[0])


@overloads(next)
def _next(_: object, iterator: Any, /, *default: Any) -> Any:
    if (
        type(iterator) is Each
        and len(default) <= 1
        and not context.is_direct()
        and iterator.generator is None
        and iterator.when
    ):
        return reductions.first(iterator, *default)
    screening.before_consuming(iterator)
    escape.expose(iterator)
    return next(iterator, *default)


@overloads(map, filter)
def _map(
    original: Callable[..., object],
    fn: Callable[..., object] | None,
    /,
    *iterables: Any,
    **options: object,
) -> Any:
    if fn is None and original is filter and not escape.is_calm():
        fn = bool
    if escape.is_calm() or fn is None or options or len(iterables) != 1:
        stays = fn is None or escape.is_calm() and not screening.reaches_jax(fn, *iterables)
        stays = stays and not any(fn is kind for kind in (list, dict, set, deque, sorted))
        if stays and fn is not None and id(fn) not in calls.FUNCTIONS:
            births.hand_over(fn, *iterables)
        callee = fn if stays else converted(fn)
        return _iterator(functools.partial(original, callee, **options), *iterables)
    return (
        Each(iterables[0], converted(fn))
        if original is map
        else Each(iterables[0], lambda x: x, converted(fn))
    )


def converted(fn: Any) -> Function:
    return lambda *args: calls.call(fn)(*args)


@overloads(list)
def _list(_: object, *args: object, **options: object) -> Any:
    return list_(args[0]) if len(args) == 1 and not options else births.new(list(*args, **options))


@overloads(
    tuple,
    set,
    frozenset,
    dict,
    deque,
    collections.OrderedDict,
    functools.reduce,
    itertools.chain,
    itertools.combinations,
    itertools.zip_longest,
    itertools.islice,
    itertools.repeat,
)
def _consumer(original: Callable[..., object], *args: object, **options: object) -> Any:
    if original is functools.reduce and args:
        return original(converted(args[0]), *map(iterate, args[1:2]), *args[2:], **options)
    if (
        original is deque
        and len(args) == 1
        and not options
        and (type(args[0]) is Each or containers.has_runs(contents(args[0])))
    ):
        queue: deque[Any] = births.new(deque())
        containers.install(queue, list_(args[0]))
        return queue
    if original is not itertools.repeat:
        is_lazy = original in (itertools.chain, itertools.zip_longest, itertools.islice)
        prepare = comprehensions.star if original is tuple else _lazily if is_lazy else iterate
        args = tuple(map(prepare, args))
    result = original(*args, **options)
    if isinstance(result, Iterator):
        return screening.made_here(result)
    return result if original in (tuple, frozenset) else births.new(result)


@overloads(itertools.product, itertools.pairwise)
def _tuples(original: Callable[..., object], *args: object, **options: object) -> Any:
    # Only what cannot change meanwhile, as Python takes its items early.
    found = [sources.of(arg) for arg in args if isinstance(arg, range | jax.Array)]
    parts = [source for source in found if source is not None]
    source: sources.Source | None = None
    if len(parts) == len(args) and original is itertools.product:
        repeat = options.get("repeat", 1)
        if options.keys() <= {"repeat"} and type(repeat) is int:
            source = sources.Product(parts * repeat)
    elif len(parts) == len(args) == 1 and not options:
        source = sources.Pairs(parts[0])
    if source is None or source.count <= loops.SHORT:
        return _consumer(original, *args, **options)
    return sources.Cursor(source)


@overloads(sum)
def _sum(_: object, *args: object, **options: object) -> object:
    return reductions.sum_(*args, **options)


@overloads(min, max)
def _extreme(original: Callable[..., object], *args: object, **options: object) -> object:
    if options.get("key") is not None:
        options["key"] = converted(options["key"])
    return extremes.extreme(original, *args, **options)


@overloads(sorted)
def sorted_(_: object, *args: object, **options: object) -> Any:
    if options.get("key") is not None:
        options["key"] = converted(options["key"])
    return births.new(sorting.sorted_(*args, **options))


@overloads(any, all)
def _quantifier(original: Callable[..., object], iterable: Any, /) -> bool | Number:
    return (reductions.any_ if original is any else reductions.all_)(iterable)


def python_number(array: jax.Array) -> Any:
    """`array.item()`."""
    if array.size != 1 or jnp.iscomplexobj(array):
        raise TypeError("only a real array with one element can become a Python number")
    kind = (
        bool if array.dtype == bool else int if jnp.issubdtype(array.dtype, jnp.integer) else float
    )
    return numbers.from_array(array.reshape(()) if array.ndim else array, kind)


@overloads(int, float)
def _number(original: Callable[..., object], *args: Any, **options: object) -> Any:
    if len(args) != 1 or not indexing.is_symbolic(args[0]):
        return _by_special_method(original, *args, **options)
    value = args[0] if type(args[0]) is Number else python_number(args[0])
    return value if value.kind is original else arithmetic.apply(original, value)


@overloads(bool)
def _bool(_: object, value: object = False, /) -> Any:
    return conditions.truth(value)


@overloads(print, choices=False)
def _print(_: object, *args: Any, **options: Any) -> None:
    text.print_(*args, **options)


@overloads(str, repr, format, ascii, choices=False)
def _text(original: Any, *args: object, **options: object) -> Any:
    return original(*args, **options) if options else text.deferred(original, *args)


def _type_of(value: object) -> Any:
    if type(value) is Number:
        return type(numbers.sample(value)) if isinstance(value.kind, NumpyKind) else value.kind
    if type(value) is TensorList and value._declared is None:
        return list
    return {Stack: jax.Array, Text: str, sources.Range: range, Each: types.GeneratorType}.get(
        type(value), type(value)
    )


def _promoted_type() -> Refusal:
    return Refusal(causes.TYPE_OF_PROMOTED)


@overloads(isinstance)
def _isinstance(_: object, value: object, kinds: Any, /) -> bool:
    answer = isinstance(value, kinds)
    if provenance.is_promoted(value) and {
        isinstance(number, kinds) for number in (0, 0.0, False)
    } != {answer}:
        raise _promoted_type()
    return answer or (_type_of(value) is not type(value) and issubclass(_type_of(value), kinds))


@overloads(type)
def _type(_: object, *args: object, **options: object) -> Any:
    if len(args) != 1 or options:
        return foreign.unknown(type)(*args, **options)
    if provenance.is_promoted(args[0]):
        raise _promoted_type()
    return _type_of(args[0])


@overloads(getattr)
def _getattr(_: object, value: object, name: str, /, *default: Any) -> Any:
    if type(name) is not str or len(default) > 1:
        return getattr(value, name, *default)
    if not default:
        return attributes.attr(value, name)
    with handlers.falling_back(AttributeError, "a `getattr` or `hasattr`"):
        return attributes.attr(value, name)
    return default[0]


@overloads(setattr, delattr, choices=False)
def _setattr(original: Callable[..., object], target: Any, name: str, /, *value: object) -> None:
    if len(value) != (original is setattr) or type(name) is not str:
        original(target, name, *value)
    else:
        distribute.apply(lambda option: places.set_attribute(option, name, *value), target)


@overloads(
    issubclass,
    callable,
    slice,
    id,
    ord,
    chr,
    object,
    bin,
    hex,
    oct,
    functools.partial,
    operator.itemgetter,
    operator.attrgetter,
    choices=False,
)
def _transparent(original: Callable[..., object], /, *args: object, **options: object) -> Any:
    if original is callable and type(args[0] if args else None) in (Choice, Number):
        return distribute.apply(lambda value: callable(numbers.sample(value)), *args)
    return original(*args, **options)


@overloads(types.SimpleNamespace, collections.defaultdict, choices=False)
def _container(original: Callable[..., object], /, *args: object, **options: object) -> object:
    return births.new(original(*args, **options))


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


def _comparison(symbol: str) -> Function:
    return lambda a, b, /: comparisons.compare(a, symbol, b)


calls.FUNCTIONS |= {
    **{id(op.native): special.BINARY[symbol] for symbol, op in special.ARITHMETIC.items()},
    **{id(op.native): _comparison(symbol) for symbol, op in special.COMPARISONS.items()},
    id(operator.getitem): lambda value, key, /: access.item(value, key),
    **{id(getattr(operator, stem)): apply for stem, apply in special.UNARY.items()},
}


@overloads(operator.index)
def _index(original: Function, value: object, /) -> object:
    return foreign.wrapped(original)(special.as_index(value))


@overloads(pow)
def _pow(original: Callable[..., object], base: Any, exp: int | Number, mod: Any = None) -> Any:
    args = base, exp, mod
    if mod is None:
        return special.BINARY["**"](base, exp)
    if Number not in map(type, args):
        return _by_special_method(original, *args)
    if not all(numbers.kind_of(arg) in (bool, int) for arg in args):
        original(*map(numbers.sample, args))  # For Python's own error.
    return arithmetic.modular_power(*args)


@overloads(dataclasses.replace)
def _replace(original: Any, instance: Any, /, **changes: Any) -> Any:
    fields = dataclasses.fields(instance) if dataclasses.is_dataclass(instance) else ()
    given = instance, *changes.values(), *(getattr(instance, x.name, None) for x in fields)
    return births.new(foreign.making(type(instance), lambda: original(instance, **changes), given))


def unzip(zipper: Any, rows: Any) -> Any:
    """`zipper(*rows)`, where `zipper` is what the name `zip` holds."""
    if zipper is zip and context.here.session is not None and containers.has_runs(contents(rows)):
        return screening.made_here(iter(stacking.columns(contents(rows))))
    return calls.call(zipper)(*comprehensions.star(rows))
