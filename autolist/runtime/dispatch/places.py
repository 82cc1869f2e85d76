"""Stores: `a[i] = x`, `a.b = x`, `del` and `append`."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from types import FunctionType, MemberDescriptorType, ModuleType, SimpleNamespace
from typing import Any

import jax

from autolist import causes
from autolist.runtime.branching import distribute
from autolist.runtime.core import context, effects, nodes, provenance, rules, trust
from autolist.runtime.core.context import here
from autolist.runtime.core.refusal import Refusal
from autolist.runtime.core.symbolic import UNDEFINED, StagedValue, Symbolic, stands_for
from autolist.runtime.dispatch import (
    access,
    arrays,
    assignment,
    attributes,
    calls,
    comprehensions,
    escape,
    foreign,
    special,
)
from autolist.runtime.dispatch.augmented import (
    IN_PLACE_METHODS,
    augmented_array,
    before_numpy_change,
    inplace,
)
from autolist.runtime.heap import addresses, births, journal, storage
from autolist.runtime.lists import rope, rows
from autolist.runtime.numeric import indexing, numbers
from autolist.runtime.values import aliases, containers, padded, segment, tables
from autolist.runtime.values.aliases import Reference
from autolist.runtime.values.choice import Choice, options_of

_DELETE: object = object()
_FEW_KEYS = 32


class _Step:
    """A value, and where it was found, so that an immutable one can be replaced there."""

    __slots__ = ("is_item", "key", "parent", "value")

    def __init__(self, value: Any, parent: _Step | None, key: Any, is_item: bool = False) -> None:
        #: With no parent, `key` is the lambda that reads the variable, or None for a temporary.
        self.value, self.parent, self.key, self.is_item = value, parent, key, is_item

    @property
    def variable(self) -> journal.Slot:
        if self.key.__closure__:
            return journal.Variable(self.key.__closure__[0], self.key.__code__.co_freevars[0])
        return journal.Entry(self.key.__globals__, self.key.__code__.co_names[0])

    def replace(self, value: object) -> None:
        if self.parent is not None:
            (_set_item if self.is_item else _set_attribute)(self.parent, self.key, value)
        elif self.key is None:
            raise _unheld()
        else:
            journal.assign(self.variable, value)

    def references(self) -> list[Reference]:
        """Where to start the search for those who hold this array, beside the live variables.

            box.rows[0][i] = x    # `box` may not be read again, and `rows` may be a property.

        The result has the variable and each container on the way, so the array is always found.
        """
        if self.parent is not None:
            *outer, nearest = self.parent.references()
            return [*outer, nearest, Reference(self.parent.value, nearest.name, is_live=False)]
        if self.key is None:
            return [Reference(self.value, "a result", is_live=False)]
        slot = self.variable
        # Only a variable that is the array itself is live. A dead container may also hold it in
        # places that cannot be updated, and those must not cause a refusal.
        return [Reference(slot.read(), slot.name, slot, isinstance(self.value, jax.Array))]

    def holding(self, value: object) -> _Step:
        return self if value is self.value else _Step(value, self.parent, self.key, self.is_item)


def _unheld() -> Refusal:
    return Refusal(causes.WRITES_A_TEMPORARY)


class Place:
    """Stands for a value on the left of an assignment, and does what Python asks of it."""

    __slots__ = ("step",)

    def __getattribute__(self, name: str) -> Place:
        step = _step(self)
        return _place(_Step(attributes.attr(step.value, name), step, name))

    def __getitem__(self, key: object) -> Place:
        step = _step(self)
        return _place(_Step(access.item(step.value, key), step, key, True))

    def __setattr__(self, name: str, value: object) -> None:
        _set_attribute(_step(self), name, value)

    def __setitem__(self, key: object, value: object) -> None:
        _set_item(_step(self), key, value)

    def __delattr__(self, name: str) -> None:
        _set_attribute(_step(self), name, _DELETE)

    def __delitem__(self, key: object) -> None:
        _set_item(_step(self), key, _DELETE)


_step: Callable[[Place], _Step] = vars(Place)["step"].__get__
_set_step = vars(Place)["step"].__set__


def _place(step: _Step) -> Place:
    place = Place()
    _set_step(place, step)
    return place


def _augmented(symbol: str) -> Callable[[Place, Any], Any]:
    def apply(place: Place, operand: object) -> object:
        step = _step(place)
        if step.is_item and step.parent is not None and rules.for_array(step.parent.value):
            if own := rules.for_array(step.value):  # `a[i] += x` stores the result in any case.
                return augmented_array(own, step.value, symbol, operand, in_place=False)
        return inplace(step.value, symbol, operand)

    return apply


for _symbol, _name in IN_PLACE_METHODS.items():
    setattr(Place, _name, _augmented(_symbol))


def at(variable: FunctionType) -> Place:
    try:
        value = variable()
    except NameError:
        if not variable.__closure__:
            raise
        value = UNDEFINED
    if value is UNDEFINED or isinstance(value, Symbolic) and variable.__closure__:
        value = access.bound(variable)  # It may have no value, or only for some data.
    return _place(_Step(value, None, variable))


def on(value: object) -> Place:
    return _place(_Step(value, None, None))


def _set_item(step: _Step, key: object, value: object) -> None:
    _set_item_of(step.value, key, value, step)


@distribute.on(0, 1)
def _set_item_of(target: Any, key: Any, value: object, step: _Step) -> None:
    kind, step = type(target), step.holding(target)
    if value is not _DELETE and (own := rules.for_array(target)):
        key, value = own.subscript(target, key), own.content(target, key, value)
    if kind is dict and value is not _DELETE and (keys := _possible_keys(target, key)):
        _set_item(step, Choice(key - keys.start, keys), value)
    elif tables.is_needed(target, key):
        method = "__delitem__" if value is _DELETE else "__setitem__"
        tables.call(target, method, key, *([] if value is _DELETE else [value]))
    elif kind in (list, dict) and _written_through(step, _set_item, key, value):
        return
    elif kind is dict or (kind is list and type(key) is int and not containers.has_runs(target)):
        journal.change(target, _python_set_item, target, key, value)
    elif isinstance(target, jax.Array) and value is not _DELETE:
        distribute.apply(_assign_in_array, step, key, value)
    elif stands_for(target, jax.Array) and value is not _DELETE:
        distribute.apply(_assign_in_padded, step, key, value)
    elif isinstance(target, jax.Ref) and value is not _DELETE:
        effects.save_refs([target])
        escape.with_plain_values((key, value), lambda plain: target.__setitem__(*plain))
    elif isinstance(target, StagedValue):
        if value is _DELETE:
            changed = _stored_in(target, target._without_item_, key)
        else:
            changed = _stored_in(target, target._with_item_, key, value)
        if changed is not target:
            step.replace(changed)
    elif type(
        setter := getattr(kind, "__delitem__" if value is _DELETE else "__setitem__", None)
    ) is FunctionType and (trust.is_user_code(setter) or trust.rule_of(setter).tracking):
        calls.call(setter.__get__(target))(key, *([] if value is _DELETE else [value]))
    elif isinstance(target, list | deque):
        _assign_in_list(target, key, value)
    elif isinstance(target, dict):
        journal.change(target, _python_set_item, target, key, value)
    else:
        before_numpy_change(target, key, value)
        foreign.unknown(_python_set_item, f"assigning to an item of a {kind.__name__}")(
            target, key, value
        )


def _stored_in(target: StagedValue, store: Callable[..., object], *args: object) -> object:
    if target._stores_plain_values_ and here.session is not None:
        return escape.with_plain_values(args, lambda plain: store(*plain))
    return store(*args)


def _possible_keys(table: dict[Any, Any], key: object) -> range | None:
    """The few values that a symbolic int can take, as in `table[i % 4]`, if all are keys."""
    if not stands_for(key, int) or (span := numbers.span_of(key)).hi - span.lo >= _FEW_KEYS:
        return None
    keys = range(span.lo, span.hi + 1)
    return keys if all(known in table for known in keys) else None


def _written_through(step: _Step, store: Callable[..., None], key: object, value: object) -> bool:
    """`row[j] = x` or `row.name = x`, where `row` had to be read from its list as a copy."""
    return journal.is_entangled(step.value) and rows.change_everywhere(
        step.value, lambda row: store(_Step(row, None, None), key, value), type(key) is not slice
    )


def _python_set_item(target: Any, key: object, value: object) -> None:
    if value is _DELETE:
        del target[key]
    else:
        target[key] = value


def _assign_in_list(target: list[object] | deque[object], key: object, value: object) -> None:
    if type(key) is not slice and (containers.has_runs(target) or indexing.is_symbolic(key)):
        rope.pop(target, key) if value is _DELETE else rope.put(target, key, value)
        return
    if type(key) is slice and key == slice(None) and type(target) is list:
        containers.install(target, [] if value is _DELETE else comprehensions.list_(value))
        return
    if type(key) is slice and key.step is None and type(target) is list:
        if indexing.has_symbolic(key) or _must_stay_staged(target) or _must_stay_staged(value):
            rope.splice(target, key, [] if value is _DELETE else comprehensions.list_(value))
            return
    if containers.has_runs(target):
        rope.realize(target)
    value = comprehensions.iterate(value) if type(key) is slice else value
    journal.change(target, _python_set_item, target, key, value)


def _must_stay_staged(value: object) -> bool:
    parts = containers.contents(value)
    return containers.has_runs(parts) and (
        context.is_staging() or type(containers.length(parts)) is not int
    )


def _assign_in_array(step: _Step, key: object, value: object) -> None:
    array, parent = storage.latest(step.value), step.parent
    if parent is not None and stands_for(parent.value, jax.Array) and step.is_item:
        _assign_in_padded(step, key, value)
    elif parent is not None and isinstance(parent.value, jax.Array) and step.is_item:
        if not arrays.is_basic(step.key):
            raise Refusal(causes.WRITES_A_COPY)
        if (joined := assignment.as_one_key(step.key, key)) is not None:
            _assign_in_array(parent, joined, value)
        else:
            step.replace(arrays.written(array, key, storage.latest(value)))
    elif parent is not None and _gives_copies(parent.value, step.key, array):
        _assign_in_copy(step, array, key, value)
    else:
        holders = assignment.holders_of(array, step.references())
        if not holders:
            raise _unheld()
        assignment.assign(array, key, value, holders)


def _assign_in_padded(step: _Step, key: object, value: object) -> None:
    """An array of traced size is a view of its data, which is what its holders share."""
    new, parent = arrays.written(step.value, key, storage.latest(value)), step.parent
    if parent is not None and step.is_item and padded.is_array(parent.value):
        if not arrays.is_basic(step.key):
            raise Refusal(causes.WRITES_A_COPY)
        step.replace(new)
    elif parent is not None and _gives_copies(parent.value, step.key, step.value.data):
        raise Refusal(causes.UNCERTAIN_ALIAS.of(holder="a staged list"))
    else:
        _assign_in_array(step.holding(padded.data_of(step.value)), ..., padded.data_of(new))


def _gives_copies(container: object, key: object, array: jax.Array) -> bool:
    """Whether what is read from it has to be put back, as the container holds another object."""
    if journal.origin_of(container) is not None:
        return True
    if isinstance(container, list | deque | dict):
        is_copy = containers.has_runs(container) or indexing.is_symbolic(key)
        return is_copy and not addresses.is_known(array)
    is_searched = isinstance(container, tuple | jax.Array | SimpleNamespace | ModuleType | type)
    return not is_searched and trust.is_library_class(type(container))


def _assign_in_copy(step: _Step, array: jax.Array, key: object, value: object) -> None:
    assert step.parent is not None
    origin = journal.origin_of(step.parent.value)
    table = containers.contents(step.parent.value) if origin is None else origin.table
    if isinstance(table, list | deque):
        segment.note_overlaps(list(table))
    if provenance.is_stored_twice(array) or addresses.are_followed():
        raise aliases.UncertainAlias("another element of the list")
    step.replace(new := arrays.written(array, key, storage.latest(value)))
    try:
        holders = assignment.holders_of(array, (), skipped=table)
    except Refusal:
        step.replace(array)
        raise
    if holders:
        provenance.share(new, provenance.memory(array))
        assignment.assign(array, key, value, holders)
        step.replace(storage.latest(array))
    context.session().array_writes += 1


def _set_attribute(step: _Step, name: str, value: object) -> None:
    _set_attribute_of(step.value, name, value, step)


@distribute.on(0)
def _set_attribute_of(target: object, name: str, value: object, step: _Step) -> None:
    step = step.holding(target)
    if name == "shape" and isinstance(target, jax.Array) and step.parent is None and step.key:
        view = attributes.method(array := storage.latest(target), "reshape")(value)
        assignment.require_one_name(array, view, step.references())
        step.replace(view)
    elif not _written_through(step, _set_attribute, name, value):
        set_attribute(target, name, value)


def set_attribute(target: object, name: str, value: object = _DELETE) -> None:
    if rules.for_array(target):
        raise Refusal(causes.NO_NUMPY_RULE.of(what=f"setting `{name}` on an array"))
    kind = type(target)
    arguments = (name,) if value is _DELETE else (name, value)
    builtin: Callable[..., None] = delattr if value is _DELETE else setattr
    hook = kind.__delattr__ if value is _DELETE else kind.__setattr__
    descriptor = special.lookup(kind, name)
    births.stored(target, value)
    if here.session is None:
        builtin(target, *arguments)
    elif type(hook) is FunctionType:
        calls.call(hook)(target, *arguments)
    elif (setter := _setter(descriptor, value is _DELETE)) is not None:
        setter(target, *arguments[1:])
    elif type(descriptor) is MemberDescriptorType or (
        isinstance(target, type) and not hasattr(descriptor, "__set__")
    ):
        journal.before_change(journal.Attribute(target, name))
        builtin(target, *arguments)
    elif (
        hasattr(descriptor, "__set__")
        or not hasattr(target, "__dict__")
        or not (isinstance(target, ModuleType) or hook in _PLAIN_HOOKS)
    ):
        foreign.unknown(builtin, f"setting `{name}` on a {kind.__name__}")(target, *arguments)
    else:
        journal.before_change(journal.Entry(target, name))
        builtin(target, *arguments)


def _setter(descriptor: object, deletes: bool) -> Callable[..., object] | None:
    if type(descriptor) is property:
        fn = descriptor.fdel if deletes else descriptor.fset
        return fn and calls.call(fn)
    return special.user_method(descriptor, "__delete__" if deletes else "__set__")


_PLAIN_HOOKS = [
    getattr(kind, name)
    for kind in (object, SimpleNamespace, list, dict, BaseException)
    for name in ("__setattr__", "__delattr__")
]


def dynamic_list_append(target: Any, element: object) -> object:
    """Append `element` to `target`, and return the list to go on with.

    That is a new list for a `TensorArray` or a `list_ops` list, and `target` itself for anything
    else that has an `append`.
    """
    kind = type(target)
    if kind is list:
        rows.append(target, element)
    elif kind is Place:
        step = _step(target)
        if (result := dynamic_list_append(step.value, element)) is not step.value:
            step.replace(result)
    elif any(map(nodes.is_immutable, options_of(target))):
        return _appended(target, element)
    else:
        _append(target, element)
    return target


@distribute.on(0)
def _appended(target: object, element: object) -> object:
    if isinstance(target, StagedValue):
        return _stored_in(target, target._appended_, element)
    _append(target, element)
    return target


@distribute.on(0)
def _append(target: Any, element: object) -> None:
    """For a list that changes in place. With no result, there is nothing for a branch to merge."""
    if type(target) is list:
        rows.append(target, element)
    else:
        calls.call(target.append)(element)
