"""How each number and array of a loop's state gets from one iteration to the next.

Every plan starts as the most hopeful guess, and is weakened until a trace of the body confirms it.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from autolist.ir.program import Tracing
from autolist.runtime.core import avals, context, provenance
from autolist.runtime.core.refusal import user_location
from autolist.runtime.core.symbolic import ANYTHING, Symbolic
from autolist.runtime.heap import addresses, storage
from autolist.runtime.numeric import numbers
from autolist.runtime.numeric.numbers import Atom, Number, span_of
from autolist.runtime.numeric.replay import Level
from autolist.runtime.numeric.spans import ANY, INT64, ZERO, Span
from autolist.runtime.values.forms import Leaf, Scalar
from autolist.runtime.values.padded import Length


@dataclasses.dataclass
class Iteration:
    """The iteration being traced."""

    tracing: Tracing
    level: Level
    index: int | Number
    #: The most iterations there can be.
    most: int
    #: Whether the number of iterations depends on the data, which leaves nothing to replay.
    is_dynamic: bool
    #: The mesh axes over which the number of iterations differs, inside `shard_map`.
    varying: frozenset[Any] = frozenset()
    #: The storages that are carried whole, each for all of its holders.
    storages: set[storage.Storage] = dataclasses.field(default_factory=set)
    #: The sizes that are carried, each for all the arrays that are as long.
    lengths: list[Carried] = dataclasses.field(default_factory=list)


@dataclasses.dataclass
class Plan:
    """What the traces so far have shown of one leaf."""

    #: Whether an iteration changes it. If not, nothing is carried.
    varies: bool = False
    #: For a number: whether no traced data goes into it, so that the host can replay it.
    static: bool = True
    #: For an int: what one iteration adds, and the values that it takes.
    step: Span = ZERO
    total: Span | None = None
    revisions: int = 0
    #: For an array: whether something else may hold its memory.
    shared: bool = False
    #: Instead, while addresses are followed: the memory that earlier iterations leave here.
    memory: frozenset[int] = frozenset()
    #: For an array: whether it is only assigned into, and so stays the same view of one storage.
    in_place: bool = False
    #: For an int: what is known of it from elsewhere, as of a list's length.
    limit: Span = ANY
    #: For a size: those with the same tag that start equal are taken to stay equal.
    tag: object = None
    #: The mesh axes that it comes to vary over, inside `shard_map`.
    varying: frozenset[Any] = frozenset()

    @property
    def counts(self) -> bool:
        """For an int: whether each iteration adds the same, so that the index gives its value."""
        return self.step.lo == self.step.hi

    def learn(self, leaf: Leaf, before: Any, after: Any) -> bool:
        """Take in what one trace did, and tell whether that contradicts the plan."""
        if after is ANYTHING or numbers.same(before, after):
            if not (self.varies and getattr(leaf, "kind", None) is int):
                return False
            after = before
        was = dataclasses.replace(self)
        self.in_place = (self.in_place or not self.varies) and storage.is_same_view(before, after)
        self.varies = True
        if isinstance(leaf, Scalar):
            self.static &= numbers.is_static(after)
            if leaf.kind is int:
                self._learn_range(before, after, first=not was.varies)
                if self.counts and was.counts:
                    was.static = self.static
        return self != was

    def _learn_range(self, before: int | Number, after: int | Number, first: bool) -> None:
        reached = span_of(after)
        if before is ANYTHING:
            self.step, self.total = ANY, reached
            return
        gap = numbers.difference(after, before)
        step = span_of(gap)
        if first:
            self.step, self.total = step, None
        elif not step <= self.step:
            builds_on_it = numbers.terms_of(before).keys().isdisjoint(numbers.terms_of(gap))
            self.step = (
                ANY
                if not builds_on_it
                else self.step.widened(step)
                if self.revisions
                else self.step | step
            )
            self.revisions += 1
            self.total = None
        # `total` only has to bound the directions in which `step` does not.
        needed = Span(
            reached.lo if self.step.lo < -(2**30) else ANY.lo,
            reached.hi if self.step.hi > 2**30 else ANY.hi,
        )
        if self.total is None:
            self.total = needed
        elif not reached <= self.total | (span_of(before) & self.total):
            self.total = self.total.widened(reached)


class Carried:
    """One leaf of the state, in one trace."""

    def __init__(self, leaf: Leaf, plan: Plan, initial: Any, iteration: Iteration) -> None:
        self.leaf, self.plan, self.initial, self.iteration = leaf, plan, initial, iteration
        #: The body's input, if the device carries it.
        self.placeholder: jax.Array | None = None
        #: The atom, if the host replays it.
        self.atom: Atom | None = None
        #: For a size: the earlier one that is carried in its place.
        self.leader: Carried | None = None
        self.after: Any = None
        self.before = self._input()

    @property
    def start(self) -> Any:
        if self.initial is not ANYTHING:
            return self.initial
        return self.leaf.blank() if isinstance(self.leaf, Scalar) else self.leaf.to_array(ANYTHING)

    @property
    def is_int(self) -> bool:
        return getattr(self.leaf, "kind", None) is int

    @property
    def _base(self) -> int | Number:
        """What an int is measured from. Keeping a symbolic start outside the carry lets an
        enclosing loop see how much this one adds."""
        relative = self.is_int and isinstance(self.initial, Symbolic) and self.plan.step != ANY
        return self.initial if relative else 0

    def span(self, trips: int) -> Span:
        """The values that an int can have after at most `trips` iterations."""
        start = span_of(self.start)
        reached = (start + self.plan.step * Span(0, max(trips, 0))) & (
            start | (self.plan.total or ANY)
        )
        return reached & self.plan.limit

    def _offset_span(self, trips: int) -> Span:
        if not self.is_int:
            return ANY
        if type(self._base) is int:
            return self.span(trips)
        return self.plan.step * Span(0, max(trips, 0)) & self.span(trips) + span_of(
            self._base
        ) * Span(-1, -1)

    def _value(self, offset: int | Number, trips: int) -> object:
        if not self.is_int:
            return offset
        return numbers.limited(
            numbers.difference(offset, numbers.difference(0, self._base)),
            self.span(trips) & (ANY if self.atom else INT64),
        )

    def _input(self) -> object:
        plan, iteration = self.plan, self.iteration
        if not plan.varies:
            return self.initial
        if self.is_in_place:
            # The first of a storage's holders carries its root, and the others follow.
            if (own := storage.link(self.initial).storage) not in iteration.storages:
                iteration.storages.add(own)
                storage.publish(own, self._array_input(self._root()), self._root())
            return storage.latest(self.initial)
        if not isinstance(self.leaf, Scalar):
            return self._array_input(self.start)
        if self.is_int and plan.counts:
            return self.start + plan.step.lo * iteration.index
        kind, span = self.leaf.kind, self._offset_span(iteration.most - 1)
        if plan.static and numbers.is_static(self.start) and not iteration.is_dynamic:
            self.atom = Atom(kind, span, level=iteration.level)
            return self._value(Number.of(self.atom), iteration.most - 1)
        if type(self.leaf) is Length:
            self.leader = next(filter(self._may_follow, iteration.lengths), None)
            if self.leader is not None:
                return self.leader.before
            iteration.lengths.append(self)
        self.dtype = numbers.storage_dtype(kind, self._offset_span(iteration.most))
        self.placeholder = self._like(self._stored(self.start))
        return self._value(numbers.from_array(self.placeholder, kind, span), iteration.most - 1)

    def _may_follow(self, other: Carried) -> bool:
        """After `x, v = x[alive], v[alive]`, the next `x + v` should need no check and no move."""
        return other.plan.tag is self.plan.tag and numbers.same(other.initial, self.initial)

    @property
    def is_in_place(self) -> bool:
        return self.plan.in_place and isinstance(self.initial, jax.Array)

    def _root(self) -> jax.Array:
        return storage.root_of(storage.latest(self.initial))

    def _array_input(self, like: jax.Array) -> jax.Array:
        self.placeholder = array = self._like(like)
        if addresses.are_followed():
            return provenance.share(array, self.plan.memory | provenance.memory(like))
        shared = [provenance.SHARED] * self.plan.shared
        # In `for row in a:` a write to `row` must find `a`, even if the body may rebind that.
        for reader in context.session().readers if shared else ():
            shared += provenance.memory(like) & provenance.memory(reader.array)
        provenance.share(array, [*provenance.memory(array), *shared])
        return array

    def _like(self, value: object) -> jax.Array:
        axes = self.plan.varying | self.iteration.varying
        return self.iteration.tracing.like(avals.varying(value, axes))

    def offset(self, value: Any) -> Any:
        return numbers.difference(value, self._base) if self.is_int else value

    def _stored(self, value: object) -> jax.Array:
        return numbers.as_stored(self.offset(value), self.dtype)

    def output(self) -> object:
        """The array that the body passes on."""
        if self.is_in_place:
            self.after = self._root()
        if self.after is ANYTHING:
            return self.placeholder
        return self._stored(self.after) if isinstance(self.leaf, Scalar) else self.after

    def first(self) -> jax.Array:
        """The array that the loop starts from."""
        if self.is_in_place:
            return self._root()
        return self._stored(self.start) if isinstance(self.leaf, Scalar) else self.start

    def final(self, result: Any, trips: int | Number) -> object:
        """The value after the loop. `result` is from the device or the host, if either had it."""
        if not self.plan.varies:
            return self.initial
        if self.is_int and self.plan.counts:
            return self.start + self.plan.step.lo * trips
        if self.is_in_place:
            if self.placeholder is not None:
                own, root = storage.link(self.initial).storage, self._root()
                own.written_at = own.written_at or user_location()
                storage.publish(own, provenance.share(result, provenance.memory(root)), root)
            return storage.latest(self.initial)
        if not isinstance(self.leaf, Scalar):
            return result
        span = self._offset_span(self.iteration.most)
        if self.atom is None:
            result = numbers.from_array(result, self.leaf.kind, span)
        elif self.is_int and (terms := numbers.terms_of(result)):
            next(iter(terms)).span = span
        return self._value(result, self.iteration.most)


def part_lengths(carried: Sequence[Carried]) -> bool:
    """Give another tag to each size that has not ended as its leader has. Tells if any did."""
    strays: list[Carried] = []
    for item in carried:
        if item.leader is not None and not numbers.same(item.after, item.leader.after):
            alike = (x for x in strays if x.leader is item.leader)
            twin = next((x for x in alike if numbers.same(x.after, item.after)), None)
            item.plan.tag = object() if twin is None else twin.plan.tag
            strays.append(item)
    return bool(strays)


def index_dtype(most: int) -> np.dtype[Any]:
    return np.dtype(np.int32 if most < 2**31 else np.int64)
