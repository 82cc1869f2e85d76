"""Leaving converted code. No stand-in may outlive a call."""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Iterable
from types import CellType, FunctionType
from typing import Any, cast

import jax

from autolist import causes
from autolist.errors import Location
from autolist.runtime.branching.branches import merge
from autolist.runtime.core import context, faults, graph, nodes, quoting, reach
from autolist.runtime.core.context import Region
from autolist.runtime.core.refusal import Refusal, name_in_call, named, user_location
from autolist.runtime.core.symbolic import Symbolic, stands_for
from autolist.runtime.heap import births, journal, storage
from autolist.runtime.heap.census import Census
from autolist.runtime.heap.journal import Items, Mapping, Variable
from autolist.runtime.lists import rope
from autolist.runtime.lists.stacking import as_one_array
from autolist.runtime.lists.tensor_list import TensorList
from autolist.runtime.values import containers, segment, tables, unify
from autolist.runtime.values.choice import Choice, alternatives
from autolist.runtime.values.composites import Either
from autolist.runtime.values.forms import Form, Tensor
from autolist.runtime.values.segment import Segment

#: A callback gives a library a real list of up to so many elements, and else a `TensorList`.
_LONGEST_FOR_LIBRARY = 1024
#: The slots whose value is a copy of a container's contents.
_COPIED = (Items, Mapping)


class Departure:
    """Replaces the stand-ins in a call's result, and in whatever else the call leaves behind."""

    def __init__(self, region: Region, is_callback: bool) -> None:
        self.region, self.is_callback = region, is_callback
        self.value = graph.Rewrite(self._visit)
        self._callers = Census()
        self._callee, self._args, _ = region.arguments or (None, (), ())

    def _is_own(self, value: object) -> bool:
        """Whether only the call that is ending holds `value`."""
        if type(value) is CellType and not births.is_private(value):
            return self.region.parent is None or not self._callers.seen(value)
        if self.region.parent is None:
            return births.is_private(value)
        return self._callers.is_unheld(value)

    def finish(self, result: object) -> object:
        region = self.region
        context.session().plain_lists.clear()
        if region.parent is None:
            births.hand_over()
        for container, _ in context.session().tables.values() if region.parent is None else ():
            if not births.is_private(container):
                self._visit(container)
        result = self._returned(result)
        for home in list(region.homes.values()):
            if containers.has_runs(home):
                self._fill(home)
        if region.parent is None and region.journal is not None:
            for slot, old in list(region.journal.entries.values()):
                if not births.is_private(slot.owner) and not slot.unchanged(
                    old, new := slot.read()
                ):
                    if type(slot) is Variable and type(new) is Choice:
                        continue  # It refuses by itself, should a closure ever read it.
                    slot.write(self._contents(new) if type(slot) in _COPIED else self.value(new))
        region.homes.clear()
        region.entangled.clear()
        return result

    def _returned(self, result: object) -> object:
        """The function's frame has ended, so a refusal has to be told where the `return` is."""
        session = context.session()
        if self.region.parent is None and not self.is_callback:
            session.returning = getattr(self._callee, "__code__", None)
        try:
            return self.value(result)
        finally:
            session.returning = None

    def _named(self, value: object) -> tuple[str, Location | None]:
        """For a container that cannot leave: what to call it, and the line to blame."""
        what = f"a {type(value).__name__}"
        if name := name_in_call(value, self._callee, self._args):
            return named(value, what, name), self.region.where
        return named(value, what), None if context.session().returning else self.region.where

    def _contents(self, copy: list[object] | dict[object, object]) -> object:
        if isinstance(copy, dict):
            return {key: self.value(item) for key, item in copy.items()}
        return list(map(self.value, copy))

    def _fill(self, container: Any) -> None:
        if type(containers.length(container)) is not int:
            if passed := context.session().passed.get(id(container)):
                _, what, where = passed
                raise Refusal(causes.KEPT_BY_A_CALLEE.of(list=what), where)
            what, where = self._named(container)
            raise Refusal(causes.OUTLIVING_LIST.of(list=what), where)
        rope.realize(container)

    def _visit(self, value: Any) -> object:
        kind = type(value)
        if isinstance(value, jax.Array):
            return storage.latest(value)
        if isinstance(value, Symbolic):
            return value._result_(self)
        if tables.is_staged(value):
            what, where = self._named(value)
            raise Refusal(causes.OUTLIVING_KEYS.of(container=what), where)
        if kind is TensorList and "_flat" in vars(value):
            return value
        if kind in (list, deque) and containers.has_runs(value):
            is_built = not all(type(p) is not Segment or p.is_listed and p.is_known for p in value)
            # A library may hold the result against a real list, as `lax.scan` does its carry.
            size = containers.length(value)
            is_built &= not (
                self.is_callback and type(size) is int and size <= _LONGEST_FOR_LIBRARY
            )
            if kind is list and is_built and (context.is_staging() or self._is_own(value)):
                return TensorList._of(map(self.value, containers.settled(value)))
            self._fill(value)
        if kind is FunctionType and not reach.is_library(value):
            self.value(value.__closure__)
        elif kind is CellType and self._is_own(value):
            if (new := self.value(old := Variable(value).read())) is not old:
                Variable(value).write(new)
        elif (
            kind in (list, dict)
            or nodes.is_immutable(value)
            or id(value) in self.region.entangled
            or self._is_own(value)
        ):
            return nodes.inside(value, functools.partial(self._refilled, value))
        return value

    def _refilled(self, value: object, layout: nodes.Layout, children: list[object]) -> object:
        journal.changed_unseen(result := nodes.refill(value, layout, children))
        return result

    def tensor_list(self, parts: Iterable[object]) -> TensorList:
        return TensorList._of(parts)

    def by_value(self, form: Form) -> Form:
        return unify.by_value(form)

    def decided(self, choice: Choice) -> object:
        return self.value(self._as_one(choice))

    def _as_one(self, choice: Choice) -> object:
        """A result has one structure. Others that the data may call for are run-time errors."""
        options = alternatives(choice)
        forms = {tag: unify.describe(option, unify.as_private) for tag, option in options}
        if unify.as_one_array(list(forms.values())) is not None:
            return as_one_array(choice)
        main = max(
            forms,
            key=lambda tag: sum(
                1 + isinstance(leaf, Tensor) * (1 + len(leaf.stored.shape))
                for leaf in forms[tag].leaves
            ),
        )
        if (
            not forms[main].leaves
            and len({type(option) for _, option in options} - {list, dict, tuple}) > 0
        ):
            choice._refuse_()
        result = choice._options[main]
        for tag, option in options:
            pair = forms[main], forms[tag]
            if isinstance(unify.join(*pair), Either) and unify.as_one_array(pair) is None:
                rare, usual = unify.summary(forms[tag]), unify.summary(forms[main])
                cause = causes.RESULT_OF_ANOTHER_TYPE.of(rare=rare, usual=usual)
                faults.refuse_unless(choice._tag != tag, quoting.with_quote(cause, user_location()))
            elif tag != main:
                result = merge(
                    choice._tag == tag, option, result, unify.as_private, unify.as_private
                )
        for part in filter(nodes.is_mutable, graph.reachable([result], nodes.plain_children)):
            births.new(part)
        return result


def with_exception(region: Region, error: BaseException) -> None:
    """Leave a call by `error`, whose arguments and attributes take the place of a result."""
    object.__setattr__(error, "args", tuple(map(_readable, error.args)))
    finished = Departure(region, is_callback=True).finish((error.args, vars(error)))
    object.__setattr__(error, "args", cast(tuple[object, ...], finished)[0])


def _readable(argument: object) -> Any:
    """A message that is formatted from unknown values must not get in its exception's way."""
    return argument._outline_() if stands_for(argument, str) else argument


def fill_strays(region: Region, result: object) -> None:
    """Fill the lists that still hold a segment: behind an object that cannot be taken apart, as
    an iterator, or because the call was abandoned."""
    births.hand_over(result)
    for home in region.homes.values() if context.is_direct() else ():
        runs = [part for part in home if type(part) is Segment]
        is_traced = any(isinstance(x, jax.core.Tracer) for run in runs for x in run.data)
        if runs and not is_traced and type(segment.length_of(home)) is int:
            rope.realize(home)
    region.homes.clear()
