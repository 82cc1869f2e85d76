"""Taking the arrays that one side of a branch made into the trace around it."""

from __future__ import annotations

import dataclasses
from typing import Any, TypeVar, cast

import jax

from autolist.backends import driver
from autolist.ir import nodes, traversal
from autolist.ir.program import Program, Traced, opaque
from autolist.passes import cells, forwarding, speculation
from autolist.runtime.core import avals, context, effects, provenance, updates
from autolist.runtime.core.context import Region, here
from autolist.runtime.core.symbolic import ANYTHING
from autolist.runtime.heap import addresses, storage
from autolist.runtime.heap.journal import Journal
from autolist.runtime.heap.storage import Address, Storage, Version
from autolist.runtime.numeric.numbers import Number
from autolist.runtime.values import forms, unify

T = TypeVar("T")


class Crossing:
    region: Region

    def __init__(self, test: Number, first: Crossing | None, when: bool) -> None:
        """`first` is for the other side, if that has been traced already."""
        self.test, self.when = test, when
        #: By the identity of a large array: what this side has made of it in place, if it has run.
        self.reworked: dict[int, jax.Array] = {}
        self._after_first = {} if first is None else first.reworked
        self.exported: dict[int, Any] = {}
        self.moved: dict[int, Any] = {}
        self.start = storage.now()
        #: The storages that the side wrote to, and that something holds afterwards.
        self.written: dict[Storage, Version] = {}
        #: Arrays that are only followed to see whether they are from outside.
        self.probes: dict[int, jax.Array] = {}
        self.outside: set[int] = set()
        self.taken_anew: dict[int, jax.Array] = {}
        #: By identity, each array that leaves with its address.
        self.addresses: dict[int, tuple[jax.Array, Address]] = {}

    def export(self, array: jax.Array) -> jax.Array:
        """Note that `array` is needed outside."""
        unify.require_unboxed(array)
        link = storage.known_link(array)
        if link is not None and (version := self.keep(link.storage)) is not None:
            # Outside, it is taken anew from the version that the two sides merge to.
            if link.version == version.number and all(x.made < self.start for x in link.steps):
                self.taken_anew[id(array)] = array
                return array
        if id(array) not in self.addresses and addresses.is_known(array):
            self.addresses[id(array)] = array, jax.tree.map(self._export, addresses.of(array))
        return self._export(array)

    def keep(self, own: Storage) -> Version | None:
        """Note that a storage is needed outside. Gives its last version, if the side wrote one."""
        version = cast("Version | None", cast(Journal, self.region.journal).versions.get(own))
        if version is not None and own not in self.written:
            self.written[own] = version
            jax.tree.map(self._export, (version.root(), own.address))
            self.probes[id(version.entry)] = cast(jax.Array, version.entry)
        return version

    def _export(self, array: T) -> T:
        if id(array) in self.region.writes:
            # The write is redone outside, where it can be made conditional in place.
            jax.tree.map(self._export, self.region.writes[id(array)][1])
        elif isinstance(array, jax.core.Tracer):
            self.exported[id(array)] = array
        return array

    def outputs(self) -> list[jax.Array]:
        return [*self.exported.values(), *self.probes.values()]

    def roots(self) -> dict[Storage, tuple[object, jax.Array]]:
        """For each storage that was written: its root before the side, if it had one, and after."""
        for own in self.written:
            own.address = jax.tree.map(self._move, own.address)
        return {
            own: (entry if self._is_outside(entry) else ANYTHING, self._move(root()))
            for own, (_, root, entry) in self.written.items()
        }

    def _is_outside(self, array: object) -> bool:
        return id(array) in self.outside or not isinstance(array, jax.core.Tracer)

    def run(self, test: Number, traced: Traced) -> None:
        """Add the traced side to the outer trace. `test` holds where this side runs."""
        self.outside = outside = {id(value) for value in traced.captured.values()}
        needed = traced.program.outputs[: len(self.exported)]
        traced = dataclasses.replace(
            traced, program=Program([], traced.program.eqns, needed).pruned()
        )
        if here.options.optimize:
            lighter = forwarding.reads_forwarded(cells.read_directly(traced.program))
            traced = dataclasses.replace(traced, program=lighter)
        inline = here.options.optimize and speculation.is_cheap(traced.program)
        program, args = traced.closed([], () if inline else context.session().lifted)
        # Where this side runs, the other has left its arrays as they were. Going on from those
        # makes one array of the two results, with no copy and no choice between them.
        args = [self._after_first.get(id(arg), arg) for arg in args]
        pairs = zip(self.exported.values(), program.outputs, strict=True)
        inner = [(array, atom) for array, atom in pairs if id(array) not in outside]
        if not inner and not program.eqns:
            return
        program = Program(program.inputs, program.eqns, [atom for _, atom in inner])
        if any(eqn.effects for eqn in program.eqns):
            effects.note(traversal.operations(program.eqns), args)
        bases = {}
        if inline or not program.eqns:
            results = speculation.always(test.array(), program, opaque(args))
        else:
            bases = self._bases([array for array, _ in inner], outside)
            flag = test.array()
            body, passed = speculation.reads_first(flag, program, opaque(args))
            results = driver.stage(lambda: nodes.bind_branch(flag, body, passed, bases))
        if inline and program.eqns:
            context.note("cheap branches run without a jump")
        taken = set(outside)
        for k, ((array, _), result) in enumerate(zip(inner, results, strict=True)):
            if id(result) in taken and result.ndim:
                # The optimiser has made one array of what are two in Python.
                result = result.copy()
            taken.add(id(result))
            result = provenance.inherit(forms.Tensor.of(array).coerce(result), array)
            self.moved[id(array)] = result
            if k in bases:
                updates.note(updates.Rework(result, bases[k], self.test.array(), self.when))
                self.reworked.setdefault(id(bases[k]), result)

    def _bases(self, arrays: list[Any], outside: set[int]) -> dict[int, Any]:
        """By position, what the large results were made from. Giving that back if the side does
        not run saves selecting between two whole arrays."""
        bases = {k: updates.origin(array, self.region) for k, array in enumerate(arrays)}
        return {
            k: self._after_first.get(id(base), base)
            for k, base in bases.items()
            if here.options.optimize
            and id(base) in outside
            and avals.estimated_size(base.shape) >= avals.LARGE
            and jax.typeof(base) == jax.typeof(arrays[k])
        }

    def move(self, array: jax.Array) -> jax.Array:
        if id(array) in self.taken_anew:
            return array
        moved = self._move(array)
        if id(array) in self.addresses:
            addresses.attach(moved, jax.tree.map(self._move, self.addresses[id(array)][1]))
        return moved

    def _move(self, array: Any) -> jax.Array:
        if id(array) in self.region.writes and id(array) not in self.moved:
            redone = updates.perform(jax.tree.map(self._move, self.region.writes[id(array)][1]))
            self.moved[id(array)] = provenance.inherit(redone, array)
        return self.moved.get(id(array), array)
