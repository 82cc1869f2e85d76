"""Giving a dict or a set a table for keys that depend on the data, and real entries afterwards."""

from __future__ import annotations

import functools
import gc
import zlib
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import TypeGuard, TypeVar, cast

import jax
import numpy as np
from jax import lax

from autolist import causes
from autolist.runtime.core import buffer, context, rules, table
from autolist.runtime.core.refusal import Refusal, named
from autolist.runtime.core.symbolic import Numeric, type_of
from autolist.runtime.core.table import END, REMOVED, Keyed, Table
from autolist.runtime.heap import births, journal
from autolist.runtime.heap.journal import NeedsTable
from autolist.runtime.numeric import indexing, numbers
from autolist.runtime.numeric.numbers import Number
from autolist.runtime.numeric.spans import Span
from autolist.runtime.values import containers
from autolist.runtime.values.choice import Choice, alternatives

T = TypeVar("T")
KINDS = (dict, defaultdict, Counter, OrderedDict, set, frozenset)
_VIEWS = {
    type(getattr(kind(), name)()): name
    for kind in (dict, OrderedDict)
    for name in ("keys", "values", "items")
}
_ITERATORS: set[type] = {type(iter(kind())) for kind in KINDS} | {
    type(order(getattr({}, name)())) for name in _VIEWS.values() for order in (iter, reversed)
}
#: To read one of so many keys, it is compared with them all.
FEW_KEYS = 64
#: The golden ratio as a fraction of 2**32, which spreads evenly spaced keys evenly.
_GOLDEN, _WORD = 0x9E3779B1, 2**32 - 1


def supplied(attempt: Callable[[], T]) -> T:
    """`attempt()`, which traces a block, again after each table that it turns out to need."""
    try:
        while True:
            try:
                return attempt()
            except NeedsTable as need:
                if context.session().is_cautious or type(need.container) not in KINDS:
                    raise Refusal(need.cause, need.where) from None
                put_in(need.container)
    finally:
        if context.session().tables and context.is_direct():
            _take_out_all()


def viewed(value: object) -> tuple[object, str]:
    """The dict behind a view such as `d.items()`, and what the view shows of it."""
    if (name := _VIEWS.get(type(value))) is None:
        return value, "keys"
    return gc.get_referents(value)[0], name


def is_staged(value: object) -> bool:
    """Whether `value` has a table, or is a view of a dict that has one."""
    session = context.here.session
    if session is None or not session.tables or not table.is_in(owner := viewed(value)[0]):
        return False
    if table.inside(owner) is None:
        raise looked_into(owner)
    return True


def call(container: object, name: str, *args: object) -> object:
    """A method of a container that has a table, or needs one. It runs as a polyfill."""
    return context.gate().call(getattr(container, name))(*args)


def items_of(value: object) -> object:
    """A generator of what a loop gets from a container that has a table, or from its view."""
    return context.gate().call(items_of)(*viewed(value), length(value))


def length(value: object) -> int | Number:
    own = of(cast(Keyed, viewed(value)[0]))
    return numbers.limited(containers.length(own.keys) - own.removed, Span(lo=0))


def looked_into(value: object) -> Refusal:
    what = named(value, f"a {type(value).__name__}")
    return Refusal(causes.NEEDS_EVERY_KEY.of(container=what))


def _parts(key: object) -> Iterator[object]:
    if isinstance(key, tuple):
        for part in key:
            yield from _parts(part)
    else:
        yield key


def is_traced(key: object) -> bool:
    return any(isinstance(part, Numeric | Choice | jax.core.Tracer) for part in _parts(key))


def is_needed(container: object, *keys: object) -> TypeGuard[Keyed]:
    """Whether using these keys on `container` takes a table."""
    if context.here.session is None or not isinstance(container, dict | set | frozenset):
        return False
    journal.require_real(keys)
    if type(container) not in KINDS:
        return False
    if is_staged(container):
        return True
    if not any(map(is_traced, keys)) or context.session().is_cautious:
        return False
    parts = list(_parts(keys))
    if all(map(numbers.is_static, parts)) and Choice not in map(type, parts):
        # Unrolling gives real keys, and only a dict with those can leave a JAX transformation.
        *_, outermost = context.regions()
        return outermost.journal is None or rules.current().arrays is not None
    return True


def note_iteration(value: object) -> None:
    """Call as Python may make an iterator over `value`."""
    if (session := context.here.session) is not None and type(owner := viewed(value)[0]) in KINDS:
        session.iterated.add(id(owner))


def _is_being_read(container: Keyed) -> bool:
    """Whether one of Python's iterators is over its real entries, which a table would replace."""
    if not container or id(container) not in context.session().iterated:
        return False
    return any(type(holder) in _ITERATORS for holder in gc.get_referrers(container))


def of(container: Keyed) -> Table:
    """A table to read the container through."""
    return table.inside(container) or _from_entries(container)


def put_in(container: Keyed) -> Table:
    """The container's own table, through which it can be changed."""
    if (found := table.inside(container)) is not None:
        return found
    record = context.region().journal
    if context.is_in_a_block() and not (record and id(container) in record.born):
        raise NeedsTable(container)
    if isinstance(container, dict) and str in map(type, container):
        # Such a dict is a record, whose ints must not become floats by sharing a list with some.
        if len({(type_of(x), getattr(x, "dtype", None)) for x in container.values()}) > 1:
            raise Refusal(causes.CONDITIONAL_KEY)
    if _is_being_read(container):
        raise Refusal(causes.KEYED_WHILE_READ.of(container=named(container, "a dict or a set")))
    made = _from_entries(container)
    journal.assign(journal.slot_of(container), table.contents_for(container, made))
    context.session().optional_stagings += 1
    return made


def _from_entries(container: Keyed) -> Table:
    made, count = births.new(Table()), len(container)
    made.keys += container
    made.values += container.values() if isinstance(container, dict) else [None] * count
    made.mask = (1 << max(count.bit_length() - 1, 0)) - 1
    made.heads += [END] * count
    for entry, key in enumerate(made.keys):
        bucket = hash_of(key) & made.mask
        made.links.append(made.heads[bucket])
        made.heads[bucket] = entry
    for column in made.keys, made.values, made.links, made.heads:
        births.new(column)
    return made


def entries(
    keys: Sequence[object], values: Sequence[object], links: Sequence[object]
) -> dict[object, object]:
    """From a table's lists, with real elements."""
    return {key: value for key, value, link in zip(keys, values, links) if link != REMOVED}


def _take_out_all() -> None:
    session = context.session()
    found = [
        (x, table.inside(x)) for x, is_in_a_trace in session.tables.values() if not is_in_a_trace
    ]
    session.tables.clear()
    for container, own in found:
        if own is not None:
            columns: list[Sequence[object]] = [own.keys, own.values, own.links]
            real = entries(*map(containers.elements, columns))
            journal.slot_of(container).write(real)
            births.stored(container, *real.values())


def hash_of(key: object) -> int:
    """An int below 2**31, symbolic if the key is, and the same for equal keys in either case."""
    mixed = _mixed([key])
    if isinstance(mixed, int):
        return mixed >> 1
    halved = lax.shift_right_logical(mixed, np.uint32(1))
    return cast(int, numbers.from_array(buffer.cast(halved, np.int32), int, Span(0, 2**31 - 1)))


def _mixed(parts: Sequence[object]) -> int | jax.Array:
    return functools.reduce(_mix, map(_word, parts), cast(int | jax.Array, 0))


def _mix(state: int | jax.Array, word: int | jax.Array) -> int | jax.Array:
    if isinstance(state, int) and isinstance(word, int):
        product = (state ^ word) * _GOLDEN & _WORD
        return product ^ product >> 15
    first, second = (np.uint32(x) if isinstance(x, int) else x for x in (state, word))
    spread = lax.mul(lax.bitwise_xor(first, second), np.uint32(_GOLDEN))
    return lax.bitwise_xor(spread, lax.shift_right_logical(spread, np.uint32(15)))


def _word(key: object) -> int | jax.Array:
    """32 bits of one part of a key. An int's high half is added to its low half."""
    if isinstance(key, jax.Array) and not rules.for_array(key):
        raise Refusal(causes.ARRAY_AS_A_KEY.of(array=named(key, "an array")))
    if type(key) is Choice:
        (_, first), *others = alternatives(key)
        word = _word(first)
        for tag, option in others:
            words = (np.uint32(x) if isinstance(x, int) else x for x in (_word(option), word))
            word = lax.select(numbers.array_of(key._tag == tag, bool), *words)
        return word
    if isinstance(key, tuple):
        return _mixed(key)
    if not indexing.is_symbolic(key):
        if isinstance(key, str):
            return zlib.crc32(key.encode(errors="replace"))  # `hash` differs between processes.
        is_whole = isinstance(key, int | float | np.number | np.bool_) and cast(float, key) % 1 == 0
        whole = int(cast(int, key)) if is_whole else hash(key)
        return whole + (whole >> 32) & _WORD
    if not (indexing.is_integer(key) or type_of(key) is bool):
        raise Refusal(causes.UNFIT_KEY.of(key=named(key, "a key")))
    with jax.enable_x64(True):
        wide = numbers.array_of(indexing.as_index(key), np.int64)
        folded = lax.add(wide, lax.shift_right_arithmetic(wide, np.int64(32)))
        return cast(jax.Array, buffer.cast(folded, np.uint32))
