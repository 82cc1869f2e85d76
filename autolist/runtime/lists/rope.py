"""The operations of `list`, for lists that hold segments and indices that are symbolic."""

from __future__ import annotations

import itertools
import operator
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar, cast

import jax.numpy as jnp
import numpy as np

from autolist import causes
from autolist.runtime.branching.branches import merge
from autolist.runtime.core import context, faults, nodes
from autolist.runtime.core.context import here
from autolist.runtime.core.refusal import Refusal, name_of, named
from autolist.runtime.heap import journal
from autolist.runtime.heap.census import Census
from autolist.runtime.numeric import indexing, numbers
from autolist.runtime.numeric.arithmetic import maximum, minimum, where
from autolist.runtime.numeric.indexing import checked_index
from autolist.runtime.numeric.numbers import Number, span_of
from autolist.runtime.numeric.spans import INT32, Span
from autolist.runtime.values import addressed, containers, segment, sharing, unify
from autolist.runtime.values.choice import Choice, alternatives
from autolist.runtime.values.composites import Either
from autolist.runtime.values.containers import Parts, has_runs, install, new_list
from autolist.runtime.values.forms import Form, Policy
from autolist.runtime.values.segment import RUNS, Hidden, Segment, length_of, require_room

T = TypeVar("T")
#: A slice of at most this many elements is read out one by one.
_SHORT = 16


def note_lookback(container: Any, index: int) -> None:
    """Tell the loops being traced how many of the last elements to carry."""
    for region in context.regions():
        if region.level is not None:
            lookback = region.level.lookback
            lookback[id(container)] = max(lookback.get(id(container), 0), -index)


def get(container: Any, index: object) -> Any:
    if type(index) is int and index < 0:
        note_lookback(container, index)
    contents = with_rows_alike(container)
    position = checked_index(index, length_of(contents), "list index out of range")
    return taken_from(container, position, read(contents, position))


def with_rows_alike(table: list[T]) -> list[Any]:
    """Its contents, after any real lists in it that nothing else holds have joined its segment.

    A row that is read is then always a copy, and not a choice between that and a real list.
    """
    contents = containers.settled(table)
    if type(table) is not list or here.options.capacity is None or not context.is_staging():
        return contents
    rows = [part for part in contents if type(part) is list]
    runs = [part for part in contents if type(part) in RUNS]
    if not (rows and runs and all(type(run) is Segment for run in runs)):
        return contents
    is_alone = sharing.held_only_by(rows, census=Census(table))
    if journal.is_entangled(table) or not all(map(is_alone, rows)):
        return contents
    if any(journal.is_entangled(row) or any(map(nodes.is_mutable, row)) for row in rows):
        return contents
    install(table, [coalesced(contents, policy=unify.as_private)])
    return containers.settled(table)


def taken_from(table: object, position: int | Number, row: T) -> T:
    """Note where `row` is from, if it is a copy, so that a change to it can be made there too."""
    for copy in row._options if isinstance(row, Choice) else [row]:
        if type(table) in (list, deque) and journal.is_entangled(copy):
            moves = context.session().moves.setdefault(id(table), 0)
            context.region().origins[id(copy)] = context.Origin(
                copy, cast(list[object], table), position, moves
            )
    return row


def read(contents: Sequence[Any], position: int | Number) -> Any:
    """The element at a position that is in range."""
    candidates, offset = [], 0
    groups = segment.grouped(contents)
    for number, group in enumerate(groups, start=1):
        size = len(group) if type(group) is list else group.length
        within = number == len(groups) or position < offset + size
        if within is not False and span_of(size).hi:
            local = numbers.limited(position - offset, Span(0, span_of(size).hi - 1))
            candidates.append((within, _element(group, local)))
        if within is True:
            break
        offset = offset + size
    if not candidates:
        raise IndexError("list index out of range")
    result = candidates.pop()[1]
    for within, value in reversed(candidates):
        result = merge(within, value, result)
    return result


def _element(group: Any, index: Any) -> object:
    if type(group) is Hidden:
        return group.reach(index)
    if type(group) is list:
        if type(index) is int or len(group) == 1:
            return group[min(max(index, 0), len(group) - 1) if type(index) is int else 0]
        if index.is_static and (found := _look_up(group, index)) is not None:
            return found
        if _are_buckets(group) or addressed.keeps_objects(group):
            return Choice(index, group)
        group = segment.from_elements(group, _form_for_reading(group, index))
    value = group.element(index)
    if not group.form.is_mutable:
        return value
    if type(index) is int and _may_hand_out(group):
        return group.opened.setdefault(group.position(index), value)
    return borrowed(value)


def _are_buckets(values: list[Any]) -> bool:
    """A few lists that are filled one by one, as by `groups[k].append(x)`, stay themselves."""
    if len(values) > _SHORT or any(type(value) is not list for value in values):
        return False
    return any(span_of(containers.length(value)).lo == 0 for value in values)


def _may_hand_out(run: Segment) -> bool:
    """Whether a mutable element can become a real object, which then stands in for its row."""
    if not run.is_known or context.is_staging() or sharing.has_copies(run.form):
        return False
    return not sharing.are_copies_held(run)


def _look_up(values: list[Any], index: Number) -> Number | None:
    """Python numbers at a static index stay static."""
    kind = type(values[0])
    if kind not in numbers.PYTHON_KINDS or any(type(value) is not kind for value in values):
        return None
    return numbers.looked_up(values, index)


def _form_for_reading(values: list[Any], index: Number) -> Form:
    distinct = len(set(map(id, values))) > 1
    form = unify.element_form(values, unify.as_copies if distinct else unify.by_identity)
    for part in form.walk() if index.is_static else ():
        options = [option for option in part.parts if option.leaves]
        if isinstance(part, Either) and len(options) > 1 and not unify.as_one_array(options):
            raise Refusal(causes.MIXED_ELEMENTS.of(types=unify.summary(part)))
    return form


def borrowed(value: object) -> Any:
    """Mark a copy of an element, so that changing it is refused and not lost."""
    if type(value) is Choice:
        for _, option in alternatives(value):
            borrowed(option)
    elif (found := nodes.split(value)) is not None:
        if not nodes.is_immutable(value):
            journal.entangle(value, is_copy=True)
        for child in found[1]:
            borrowed(child)
    return value


def coalesced(contents: Sequence[Any], *also: object, policy: Policy | None = None) -> Segment:
    """The whole list as one segment, whose form can hold the values `also` too."""
    if len(contents) == 1 and type(contents[0]) is Segment and not also:
        return contents[0]
    plain = {id(part) for part in contents if type(part) not in RUNS}
    are_copied = len(plain) + len(also) > 1 and not addressed.keeps_objects([*contents, *also])
    form = unify.element_form(
        [*contents, *also], policy or (unify.as_copies if are_copied else unify.by_identity)
    )
    total = length_of(contents)
    largest = max(
        (part for part in contents if type(part) is Segment),
        key=operator.attrgetter("rows"),
        default=None,
    )
    rows = segment.rows_needed(contents)
    if largest is not None and largest.capped and context.is_staging():
        require_room(total < largest.rows, largest.rows - 1, name_of(contents))
        rows = largest.rows
    elif largest is not None and (
        type(total) is not int or (context.is_staging() and largest.rows <= 2 * rows)
    ):
        rows = max(rows, largest.rows)  # Any other size would copy the whole of a loop's buffer.
    return segment.packed(contents, form, rows)


def _cut_at(contents: list[Any], position: int | Number) -> tuple[list[Any], list[Any]] | None:
    """The parts before and from `position`, if it is clear which part that falls in."""
    offset: Any = 0
    for i, part in enumerate(contents):
        local = position - offset
        if type(local) is int and local == 0:
            return contents[:i], contents[i:]
        size = part.length if type(part) in RUNS else 1
        if (
            type(part) is Segment
            and (local <= size) is True
            and (local >= 0) is True
            and (local < size) is not False
        ):
            head, tail = part.part(0, local), part.part(local, size - local)
            return [*contents[:i], head], [tail, *contents[i + 1 :]]
        offset = offset + size
    return (contents, []) if numbers.same(position, offset) else None


def _between(
    contents: list[Any], start: int | Number, stop: int | Number
) -> tuple[list[Any], list[Any], list[Any]] | None:
    if (outer := _cut_at(contents, stop)) and (inner := _cut_at(outer[0], start)):
        return *inner, outer[1]
    return None


def put(container: Any, index: Any, value: object) -> None:
    size = length_of(containers.settled(container))
    put_at(container, checked_index(index, size, "list assignment index out of range"), value)


def put_at(container: Any, position: int | Number, value: object) -> None:
    sharing.look_for_holders(container)
    contents = containers.settled(container)
    found = _between(contents, position, position + 1)
    # Cutting a segment would change the list's layout from one iteration to the next.
    may_cut = type(position) is int and not context.is_staging() and type(container) is not deque
    if found and (RUNS.isdisjoint(map(type, found[1])) or may_cut):
        install(container, [*found[0], value, *found[2]])
    else:
        install(container, [coalesced(contents, value).with_element(position, value)])


def pop(container: Any, index: object = -1) -> Any:
    sharing.look_for_holders(container)
    contents = containers.settled(container)
    size, index = length_of(contents), indexing.as_index(index)
    if type(index) is int and index in (0, -1):
        faults.require(size > 0, IndexError, "pop from empty list")
        end: Any = contents[index] if contents else None
        if type(end) in RUNS:
            if type(end) is Hidden or (len(contents) > 1 and span_of(end.length).lo == 0):
                end = coalesced(contents)
                contents = [end]
            value = _element(end, 0 if index == 0 else numbers.limited(end.length - 1, Span(lo=0)))
            contents[index] = end.part(int(index == 0), end.length - 1)
        else:
            value = contents.pop(index)
        install(container, contents)
        return value
    position = checked_index(index, size, "pop index out of range")
    value = read(contents, position)
    if found := _between(contents, position, position + 1):
        install(container, found[0] + found[2])
    else:
        at = numbers.array_of(position, np.int32)
        install(container, [coalesced(contents).picked(lambda i: i + (i >= at), size - 1)])
    return value


def pop_own(container: list[Any]) -> Any:
    """`pop`, for a list of ours. No other list shares its elements, so they may be changed."""
    contents = containers.settled(container)
    if type(contents[-1]) in RUNS:
        whole = coalesced(contents)
        last = numbers.limited(whole.length - 1, Span(lo=0))
        value, contents = whole.element(last), [whole.part(0, last)]
    else:
        value = contents.pop()
    install(container, contents)
    return value


def push_out(queue: deque[object], value: object, at_left: bool) -> None:
    """`append` or `appendleft`, for a deque that drops from the other end if it is full."""
    sharing.look_for_holders(queue)
    most, whole = queue.maxlen or 0, coalesced(containers.settled(queue))
    kept = minimum(whole.length, most - 1)
    rest = whole.part(0 if at_left else whole.length - kept, kept)
    parts = [value, rest] if at_left else [rest, value]
    install(queue, parts if most > 1 else [value])


def insert(container: Any, index: Any, value: object) -> None:
    sharing.look_for_holders(container)
    contents = containers.settled(container)
    position = _clamped(indexing.as_index(index), length_of(contents))
    if found := _cut_at(contents, position):
        install(container, [*found[0], value, *found[1]])
        return
    whole = coalesced([*contents, value])
    at, last = (numbers.array_of(n, np.int32) for n in (position, length_of(contents)))
    install(
        container, [whole.picked(lambda i: jnp.where(i == at, last, i - (i > at)), whole.length)]
    )


def _clamped(index: int | Number, size: int | Number) -> int | Number:
    return where(index < 0, maximum(index + size, 0), minimum(index, size))


def _bounds(key: slice, size: int | Number) -> tuple[Any, Any]:
    start = 0 if key.start is None else _clamped(indexing.as_index(key.start), size)
    return start, size if key.stop is None else _clamped(indexing.as_index(key.stop), size)


def splice(container: Any, key: slice, new: Sequence[Any]) -> None:
    """`container[key] = new`, for a slice with no step."""
    sharing.look_for_holders(container)
    contents = containers.settled(container)
    size = length_of(contents)
    start, stop = _bounds(key, size)
    if key.stop is None:
        start = numbers.limited(size - _as_one_count(size - start), span_of(start))
    else:
        stop = maximum(start, stop)
        stop = numbers.limited(start + _as_one_count(stop - start), span_of(stop))
    if found := _between(contents, start, stop) if contents else ([], [], []):
        front, _, back = found
    else:
        whole = coalesced(contents)
        front, back = [whole.part(0, start)], [whole.part(stop, size - stop)]
    install(container, [*front, *new, *back])


def _as_one_count(count: int | Number) -> int | Number:
    """The same, as a term that is not negative, so a loop can tell that the list gets no longer."""
    if numbers.is_static(count) or len(numbers.terms_of(count)) == 1:
        return count
    span = span_of(count) & Span(0, INT32.hi)
    return cast(Number, numbers.from_array(numbers.array_of(count, np.int32), int, span))


def sliced(container: Any, key: slice) -> list[Any]:
    sharing.note_rows(container)
    contents = containers.settled(container)
    step = 1 if key.step is None else operator.index(key.step)
    size = length_of(contents)
    if step == -1 and key.start is None and key.stop is None:
        return new_list(backwards(contents))
    is_unknown = type(size) is not int or indexing.has_symbolic(key)
    if step < 0 and is_unknown:
        start, stop = (i if i is None else -1 - indexing.as_index(i) for i in (key.start, key.stop))
        return sliced(new_list(backwards(contents)), slice(start, stop, -step))
    if step > 1 and is_unknown:
        every = sliced(container, slice(key.start, key.stop))
        count = (length_of(every) + step - 1) // step
        return every and new_list([coalesced(every).picked(lambda i: i * step, count)])
    if step != 1:
        return expanded(container)[key]
    start, stop = _bounds(key, size)
    count = maximum(stop - start, 0) if contents else 0
    if key.stop is None and type(key.start) is int and key.start < 0:
        count = numbers.limited(count, Span(0, -key.start))
    if type(count) is int and count <= _SHORT:
        return [read(contents, start + i) for i in range(count)]
    if (
        type(start) is int
        and (start <= stop) is True
        and (found := _between(contents, start, stop))
    ):
        return new_list(found[1])
    run = coalesced(contents).part(start, count)
    if not run.is_known:
        # Which of the rows it shares is not known, so none of them may become a real object.
        sharing.note_rows([run], are_copies=True)
    return new_list([run])


def backwards(contents: Sequence[Any]) -> list[Any]:
    if any(type(part) is Hidden for part in contents):
        contents = [coalesced(contents)]
    if not context.is_staging() and any(
        type(part) is Segment and part.form.is_mutable and part.is_known for part in contents
    ):
        contents = expanded(contents)
    return [part.reversed() if type(part) is Segment else part for part in reversed(contents)]


def expanded(container: Any) -> list[Any]:
    """The real elements, which needs a length that is known."""
    result, contents = [], containers.settled(container)
    is_uneven = any(type(part) is Segment and type(part.length) is not int for part in contents)
    if is_uneven and type(length_of(contents)) is int:
        return list(map(borrowed, coalesced(contents).elements()))
    for part in contents:
        if type(part) not in RUNS:
            result.append(part)
        elif type(part) is Hidden or type(part.length) is not int:
            raise Refusal(causes.NEEDS_EVERY_ELEMENT.of(list=named(container, "a list")))
        elif not part.form.is_mutable:
            result += part.elements()
        elif not _may_hand_out(part):
            result += map(borrowed, part.elements())
        else:
            result += (
                part.opened.setdefault(part.position(i), item)
                for i, item in enumerate(part.elements())
            )
    return result


def one_by_one(container: Parts) -> Iterator[object]:
    """The same, but each made only when it is asked for, unless it must keep its identity."""
    contents = containers.settled(container)
    runs = [part for part in contents if type(part) in RUNS]
    if not all(type(run) is Segment and run.is_known and not run.form.is_mutable for run in runs):
        return iter(expanded(container))
    return itertools.chain.from_iterable(
        part.one_by_one() if type(part) is Segment else [part] for part in contents
    )


def realize(container: Any) -> None:
    """Replace the segments by their elements, in place."""
    install(container, expanded(container))


def realize_if_bounded(*operands: object) -> None:
    """Python's `+` and `*` would hold a segment against `maxlen` as if it were one element."""
    if any(getattr(x, "maxlen", None) is not None for x in operands if type(x) is deque):
        for operand in filter(has_runs, operands):
            realize(operand)


def iterate(container: Any) -> Iterator[Any]:
    if type(container) is Parts:
        return one_by_one(container)
    if context.is_staging():
        return iter(expanded(container))
    realize(container)
    return iter(container)


def repeated(elements: list[Any], times: Number) -> list[Any]:
    """`elements * times`."""
    count = maximum(indexing.as_index(times), 0)
    rows = span_of(count).hi
    if rows >= 2**30:
        if (rows := here.options.capacity) is None:
            raise Refusal(causes.UNBOUNDED_REPEAT)
        require_room(count * len(elements) <= rows, rows)
    if len(elements) != 1 or has_runs(elements):
        return elements * operator.index(times)
    form = unify.describe(elements[0], unify.by_identity)
    return new_list([segment.from_elements(elements * (rows + 1), form).part(0, count)])
