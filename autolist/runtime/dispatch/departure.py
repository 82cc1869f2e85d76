"""Leaving converted code. No stand-in may outlive a call."""

from __future__ import annotations

import functools
import gc
from collections import deque
from collections.abc import Callable, Sequence
from types import CellType, FunctionType
from typing import Any

import jax

from autolist import causes
from autolist.errors import ConversionError
from autolist.runtime.branching import distribute
from autolist.runtime.branching.branches import merge
from autolist.runtime.core import context, faults, graph, journal, nodes, ownership, storage
from autolist.runtime.core.context import Region, Session
from autolist.runtime.core.journal import Items, Mapping, Variable
from autolist.runtime.core.refusal import Refusal
from autolist.runtime.core.symbolic import Symbolic
from autolist.runtime.dispatch import tracebacks
from autolist.runtime.lists import rope
from autolist.runtime.lists.stacking import Stack, as_one_array
from autolist.runtime.lists.tensor_list import TensorList
from autolist.runtime.numeric.numbers import Number
from autolist.runtime.values import containers, segment, unify
from autolist.runtime.values.choice import Choice, alternatives
from autolist.runtime.values.composites import Either
from autolist.runtime.values.forms import Tensor
from autolist.runtime.values.segment import Segment
from autolist.runtime.values.text import Text

_LONGEST_FOR_LIBRARY = 1024
#: The slots whose value is a copy of a container's contents.
_COPIED = (Items, Mapping)


class Departure:
    """Replaces the stand-ins in a call's result, and in whatever else the call leaves behind."""

    def __init__(
        self, region: Region, held: list[Any], is_callback: bool, ending: Sequence[Any] = ()
    ) -> None:
        """`held` has the result. What only it and those in `ending` hold is the call's own."""
        self.is_callback, self.ending = is_callback, ending
        self.region, self.held = region, held
        self.entries = {} if region.journal is None else region.journal.entries
        context.session().plain_lists.clear()
        self.own = self._ownership()
        if any(
            key not in self.own and not _is_quick_to_fill(home)
            for key, home in region.homes.items()
        ):
            gc.collect()  # Garbage in a cycle may be all that holds it.
            self.own = self._ownership()

    def _ownership(self) -> set[int]:
        region, journal = self.region, self.region.journal
        roots = [self.held, self.entries, region.homes, region.entangled, region.iterators]
        region.origins.clear()
        born = {} if journal is None else journal.born
        own = ownership.exclusive(*roots, *self.ending, born)
        if not born or region.parent is not None:
            return own
        # What the call made is its own, whoever is watching, unless something older now holds it.
        made = ownership.exclusive(*roots, *self.ending, born=born)
        stored = [slot.read() for slot, _ in self.entries.values() if id(slot.owner) not in made]
        return own | made - set(map(id, graph.reachable(stored, _held_by)))

    def finish(self) -> None:
        self.value: Callable[[object], Any] = graph.Rewrite(self._visit)
        try:
            self._replace_everywhere()
        finally:
            del self.value  # It refers back to this object, and holds the user's lists.

    def _replace_everywhere(self) -> None:
        self.held[0] = self.value(self.held[0])
        region = self.region
        for key, home in list(region.homes.items()):
            if key not in self.own and containers.has_runs(home):
                self._fill(home)
        if region.parent is None:
            for slot, old in list(self.entries.values()):
                if id(slot.owner) not in self.own and not slot.unchanged(old, new := slot.read()):
                    if type(slot) is Variable and type(new) is Choice:
                        continue  # It refuses by itself, should a closure ever read it.
                    slot.write(self._contents(new) if type(slot) in _COPIED else self.value(new))
        region.homes.clear()
        region.entangled.clear()

    def _contents(self, copy: list[object] | dict[object, object]) -> object:
        if isinstance(copy, dict):
            return {key: self.value(item) for key, item in copy.items()}
        return list(map(self.value, copy))

    def _fill(self, container: Any) -> None:
        if type(containers.length(container)) is not int:
            raise Refusal(causes.OUTLIVING_LIST, self.region.where)
        rope.realize(container)

    def _visit(self, value: Any) -> object:
        kind = type(value)
        if isinstance(value, jax.Array):
            return storage.latest(value)
        if kind is Number:
            return value.weak()
        if kind is Choice:
            try:
                decided = self._decided(value)
            except Refusal as refusal:
                refusal.where = value._where or refusal.where
                raise
            return self.value(decided)
        if kind is Stack:
            return TensorList._of([value.run])
        if kind is Segment:
            return value.converted(unify.by_value(value.form)) if not context.is_direct() else value
        if isinstance(value, Symbolic):
            return value.plain()
        if kind is TensorList and "_flat" in vars(value):
            return value
        if kind in (list, deque) and containers.has_runs(value):
            is_built = not all(type(p) is not Segment or p.is_listed and p.is_known for p in value)
            # A library may hold the result against a real list, as `lax.scan` does its carry.
            size = containers.length(value)
            is_built &= not (
                self.is_callback and type(size) is int and size <= _LONGEST_FOR_LIBRARY
            )
            if kind is list and is_built and (id(value) in self.own or context.is_staging()):
                return TensorList._of(map(self.value, containers.settled(value)))
            self._fill(value)
        if kind is FunctionType and id(value) in self.own:
            self.value(value.__closure__)
        elif kind is CellType and id(value) in self.own:
            Variable(value).write(self.value(Variable(value).read()))
        elif (
            id(value) in self.own
            or id(value) in self.region.entangled
            or nodes.is_immutable(value)
            or kind in (list, dict)
        ):
            return nodes.inside(value, functools.partial(self._refilled, value))
        return value

    def _refilled(self, value: object, layout: nodes.Layout, children: list[object]) -> object:
        self.own.add(id(result := nodes.refill(value, layout, children)))
        journal.changed_unseen(result)
        return result

    def _decided(self, choice: Choice) -> object:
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
            distribute.refuse(choice)
        result = choice._options[main]
        for tag, option in options:
            pair = forms[main], forms[tag]
            if isinstance(unify.join(*pair), Either) and unify.as_one_array(pair) is None:
                message = (
                    f"for this data a result is {unify.summary(forms[tag])}, but a traced "
                    f"function must always return {unify.summary(forms[main])}. Give it the same "
                    "type and shape on every path"
                )
                faults.require(
                    choice._tag != tag,
                    ConversionError,
                    message.replace("{", "{{").replace("}", "}}"),
                )
            elif tag != main:
                result = merge(
                    choice._tag == tag, option, result, unify.as_private, unify.as_private
                )
        parts = graph.reachable([result], nodes.children)
        self.own.update(id(part) for part in parts if nodes.split(part) is not None)
        return result


def _held_by(value: object) -> Sequence[object]:
    if type(value) is FunctionType:
        return [value.__closure__, value.__defaults__, value.__kwdefaults__, vars(value)]
    return () if ownership.is_atomic(value) or type(value) is Region else gc.get_referents(value)


def with_exception(region: Region, error: BaseException) -> None:
    """Leave a call by `error`, whose arguments and attributes take the place of a result."""
    object.__setattr__(error, "args", tuple(map(_readable, error.args)))
    held = [(error.args, vars(error))]
    Departure(region, held, True, [error, *tracebacks.frames_kept_by(error)]).finish()
    object.__setattr__(error, "args", held[0][0])


def _readable(argument: object) -> Any:
    """A message that is formatted from unknown values must not get in its exception's way."""
    return argument.outline() if type(argument) is Text else argument


def _is_quick_to_fill(container: Any) -> bool:
    size = segment.length_of(container)
    return type(size) is int and size < 10_000 and context.is_direct()


def refill_strays(session: Session) -> None:
    """Find the plain lists that still hold a segment, such as a copy stored in an attribute."""
    session.plain_lists.clear()
    # One that holds tracers is garbage from a trace, which has yet to be collected.
    strays = [
        run
        for run in (session.segments or {}).values()
        if type(run) is Segment and not any(isinstance(x, jax.core.Tracer) for x in run.data)
    ]
    for holder in gc.get_referrers(*strays) if strays else ():
        if (
            holder is not strays
            and type(holder) in (list, deque)
            and type(segment.length_of(holder)) is int
        ):
            if context.is_direct():
                rope.realize(holder)
