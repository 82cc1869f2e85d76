"""Taking a traced value apart into a program's outputs, and building it again in NumPy."""

from __future__ import annotations

import collections
import copy
import enum
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

import jax
import numpy as np

from autolist import causes
from autolist.jitting.inputs import CallInputs
from autolist.runtime.core import graph, nodes, provenance, table
from autolist.runtime.core.refusal import Refusal
from autolist.runtime.core.symbolic import Marker, StagedValue, Symbolic
from autolist.runtime.core.table import Table
from autolist.runtime.heap import journal, storage
from autolist.runtime.library.ndarrays import operands
from autolist.runtime.numeric import numbers
from autolist.runtime.numeric.numbers import Number
from autolist.runtime.values import containers, padded, tables
from autolist.runtime.values.addressed import Addressed
from autolist.runtime.values.choice import Choice
from autolist.runtime.values.composites import Constant, Either, Node, Rows, Run
from autolist.runtime.values.forms import Form, Leaf, Scalar
from autolist.runtime.values.padded import Bounded, PaddedArray
from autolist.runtime.values.segment import Segment
from autolist.runtime.values.text import Text

Column = np.ndarray[tuple[int, ...], np.dtype[np.generic]]
_IMMUTABLE = (
    int, float, complex, str, bytes, range, frozenset, type, type(None), type(...), np.generic,
    np.dtype, enum.Enum, Marker,
)  # fmt: skip


class Call(NamedTuple):
    """One run of a program."""

    inputs: CallInputs
    outputs: Sequence[Column]
    #: What has been built so far, so that two references to one object get one object.
    built: dict[int, object]


Builder = Callable[[Call], object]
#: Builds so many elements of a list, from an array for each leaf of their form.
RowBuilder = Callable[[Call, Sequence[Column], int], list[object]]


def _unfit(what: str) -> Refusal:
    return Refusal(causes.UNFIT_RESULT.of(what=what))


class Packer:
    def __init__(self, inputs: CallInputs, given: Sequence[jax.Array], values: object) -> None:
        """`given` has the input arrays as they end up, and `values` all that will be packed."""
        self.arrays: list[jax.Array] = []
        self._constants, self._constant_arrays = inputs.constants, inputs.constant_arrays
        self._places = {id(copy): i for i, copy in enumerate(inputs.copies)}
        self._given = {storage.link(x).storage: i for i, x in enumerate(given) if x.ndim}
        self._memory = frozenset().union(*map(provenance.memory, given))
        self._builders: dict[object, tuple[object, Builder]] = {}
        found = graph.reachable([values], _parts)
        links = [storage.link(x) for x in found if isinstance(x, jax.Array) and x.ndim]
        self._views = collections.Counter(x for x, _ in {(x.storage, x.steps) for x in links})

    def output(self, array: jax.Array) -> int:
        self.arrays.append(array)
        return len(self.arrays) - 1

    def may_hold_an_input(self, value: object) -> bool:
        def parts(part: object) -> Sequence[object]:
            return part._parts_() if isinstance(part, Symbolic) else _parts(part)

        arrays = (x for x in graph.reachable([value], parts) if isinstance(x, jax.Array) and x.ndim)
        copies = (x for x in arrays if storage.link(x).storage not in self._given)
        return any(provenance.memory(x) & self._memory for x in copies)

    def pack(self, value: object) -> Builder:
        if id(value) in self._places:
            place = self._places[id(value)]
            return lambda call: call.inputs.objects[place]
        if isinstance(value, jax.Array):
            return self._array(storage.latest(value))
        if type(value) is Number:
            return self._number(value)
        if type(value) is Choice:
            tag, options = self.pack(value._tag), list(map(self.pack, value._options))
            return lambda call: options[cast(int, tag(call))](call)
        if type(value) is Text:
            render, args = value.render, self.pack(value.args)
            return lambda call: render(*cast(Sequence[object], args(call)))
        if type(value) is slice:
            ends = self.pack((value.start, value.stop, value.step))
            return lambda call: slice(*cast(Sequence[object], ends(call)))
        if isinstance(value, _IMMUTABLE) or id(value) in self._constants:
            return lambda call: value
        return self._once(id(value), value, functools.partial(self._new, value))

    def _once(self, key: object, value: object, make: Callable[[], Builder]) -> Builder:
        if key not in self._builders:
            build = make()

            def once(call: Call) -> object:
                if id(build) not in call.built:
                    call.built[id(build)] = build(call)
                return call.built[id(build)]

            self._builders[key] = value, once
        return self._builders[key][1]

    def _number(self, number: Number) -> Builder:
        place, is_python = self.output(number.array()), number.kind in numbers.PYTHON_KINDS
        if is_python:
            return lambda call: call.outputs[place].item()
        return lambda call: call.outputs[place].copy()[()]

    def _array(self, array: jax.Array) -> Builder:
        if not array.ndim and not operands.is_boxed(array):
            place = self.output(array)
            return lambda call: call.outputs[place][()]
        link = storage.link(array)
        return self._once((link.storage, link.steps), array, lambda: self._view(array))

    def _view(self, array: jax.Array) -> Builder:
        own, _, root, steps = storage.link(array)
        if own in self._given and not steps:
            position = self._given[own]
            return lambda call: call.inputs.arrays[position]
        # A view is only rebuilt as one if an argument or another result shares its memory.
        is_shared = own in self._given or self._views[own] > 1
        if root is None or not steps or not array.size or not is_shared:
            place = self.output(array)
            return lambda call: _own(call.outputs[place])
        whole = self._array(root)
        if any(step.key is None for step in steps):
            strided = _as_strides(root, steps)
            return lambda call: strided(cast(Column, whole(call)))
        keys = [self.pack(step.key) for step in steps]
        return lambda call: functools.reduce(
            lambda base, key: base[cast(slice, key(call))], keys, cast(Column, whole(call))
        )

    def _new(self, value: object) -> Builder:
        if type(value) is PaddedArray:
            return self._padded(value)
        if type(value) is np.ndarray and not value.dtype.hasobject:
            if any(np.may_share_memory(value, other) for other in self._constant_arrays):
                raise _unfit("a view of an array that belongs to a class or a module")
            return lambda call: copy.copy(value)
        if type(value) is set and all(isinstance(item, _IMMUTABLE) for item in value):
            return lambda call: set(value)
        if (own := table.inside(value)) is not None:
            return self._table(value, own)
        found = None if isinstance(value, StagedValue) else nodes.split(value)
        if found is None or found[0].family == "pytree" and not nodes.is_plain_class(found[0].kind):
            raise _unfit(f"a {type(value).__name__}")
        layout, children = found
        if layout.family == "dict" and any(id(key) in self._places for key in layout.detail[0]):
            raise _unfit("a dict whose keys are objects")
        items = self.items(children)
        return lambda call: layout.build(items(call))

    def entries(self, own: Table) -> Callable[[Call], dict[object, object]]:
        columns = [self.items(own.keys), self.items(own.values), self.items(own.links)]
        return lambda call: tables.entries(*(column(call) for column in columns))

    def _table(self, container: object, own: Table) -> Builder:
        kind, factory = type(container), getattr(container, "default_factory", None)
        entries = self.entries(own)

        def build(call: Call) -> object:
            journal.slot_of(made := table.empty_like(kind, factory)).write(entries(call))
            return made

        return build

    def _padded(self, array: PaddedArray) -> Builder:
        if storage.link(padded.data_of(array)).storage in self._given:
            raise _unfit("a view of an argument whose size depends on the data")
        place, sizes = self.output(padded.at_front(array)), self.pack(array.shape)
        return lambda call: call.outputs[place][
            tuple(map(slice, cast(Sequence[int], sizes(call))))
        ].copy()

    def items(self, parts: Sequence[object]) -> Callable[[Call], list[object]]:
        """For the contents of a container, some of which may stand for many elements."""
        parts = containers.settled(parts)
        builders = [
            (True, self._segment(part)) if type(part) is Segment else (False, self.pack(part))
            for part in parts
        ]

        def build(call: Call) -> list[object]:
            items: list[object] = []
            for is_many, builder in builders:
                items += cast(list[object], builder(call)) if is_many else [builder(call)]
            return items

        return build

    def _segment(self, run: Segment) -> Builder:
        places, ends = list(map(self.output, run.data)), self.pack((run.start, run.length))
        rows = self._rows(run.form)

        def build(call: Call) -> object:
            start, length = cast(tuple[int, int], ends(call))
            return rows(call, [_ring(call.outputs[x], start, length) for x in places], length)

        return build

    @functools.singledispatchmethod
    def _rows(self, form: Form) -> RowBuilder:
        raise _unfit("this list")

    @_rows.register
    def _(self, form: Leaf) -> RowBuilder:
        if isinstance(form, Scalar) and form.kind in numbers.PYTHON_KINDS:
            return lambda call, columns, count: columns[0].tolist()
        return lambda call, columns, count: list(columns[0].copy())

    @_rows.register
    def _(self, form: Addressed) -> RowBuilder:
        return self._rows(form.array)

    @_rows.register
    def _(self, form: Constant) -> RowBuilder:
        value = self.pack(form.value)
        return lambda call, columns, count: [value(call)] * count

    @_rows.register
    def _(self, form: Bounded) -> RowBuilder:
        def element(data: Column, *sizes: np.generic) -> Column:
            ends = dict(zip(sorted(form.varying), sizes))
            return data[tuple(slice(ends.get(axis)) for axis in range(data.ndim))].copy()

        return lambda call, columns, count: list(map(element, *columns))

    @_rows.register
    def _(self, form: Node) -> RowBuilder:
        if form.aliased or issubclass(form.layout.kind, Symbolic):
            raise _unfit("a list that holds one object in several places, or formatted strings")
        children = self._side_by_side(form.children)

        def build(call: Call, columns: Sequence[Column], count: int) -> list[object]:
            rows = zip(*children(call, columns, count)) if form.children else [()] * count
            return [form.layout.build(row) for row in rows]

        return build

    @_rows.register
    def _(self, form: Either) -> RowBuilder:
        options = self._side_by_side(form.options)

        def build(call: Call, columns: Sequence[Column], count: int) -> list[object]:
            built = options(call, columns[1:], count)
            return [built[tag][row] for row, tag in enumerate(columns[0].tolist())]

        return build

    @_rows.register
    def _(self, form: Run) -> RowBuilder:
        if form.aliased:
            raise _unfit("a list that holds one list in several places")
        content: Rows = form.content
        inner = self._rows(content.element)

        def one(call: Call, row: Sequence[Column]) -> object:
            start, length = content.fixed or map(int, row[:2])
            data = [_ring(x, start, length) for x in (row if content.fixed else row[2:])]
            return form.layout.build(inner(call, data, length))

        return lambda call, columns, count: [
            one(call, [x[i] for x in columns]) for i in range(count)
        ]

    def _side_by_side(
        self, forms: Sequence[Form]
    ) -> Callable[[Call, Sequence[Column], int], list[list[object]]]:
        builders = [(self._rows(form), len(form.leaves)) for form in forms]

        def build(call: Call, columns: Sequence[Column], count: int) -> list[list[object]]:
            rest = iter(columns)
            return [rows(call, [next(rest) for _ in range(n)], count) for rows, n in builders]

        return build


def with_old_arrays(old: object, new: object, inputs: CallInputs) -> object:
    """The new contents of a place, with the caller's arrays wherever those are still the same.

    if x > 0:
        self.u = self.u * 2    # Otherwise `self.u` stays the array that the caller gave.
    """
    given = set(map(id, inputs.arrays))

    def kept(old: object, new: object) -> object:
        if id(old) not in given or id(new) in given or type(new) is not np.ndarray:
            return new
        old = cast(Column, old)
        is_same = old.dtype == new.dtype and np.array_equal(old, new, equal_nan=True)
        return old if is_same else new

    if type(old) is list and type(new) is list and id(old) not in map(id, inputs.objects):
        return [*map(kept, old, new), *new[len(old) :]]
    if type(old) is dict and type(new) is dict and id(old) not in map(id, inputs.objects):
        return {key: kept(old.get(key), item) for key, item in new.items()}
    return kept(old, new)


def _as_strides(root: jax.Array, steps: Sequence[storage.Step]) -> Callable[[Column], Column]:
    """Finds a view's start and strides, by taking the same view of an `arange`."""
    if any(step.made for step in steps):
        raise _unfit("a transposed or reshaped view that starts where the data says")
    with jax.core.eval_context():
        numbered = jax.numpy.asarray(np.arange(root.size).reshape(root.shape))
        places = np.asarray(functools.reduce(lambda x, step: step.read(x), steps, numbered))
    corner = places[(slice(2),) * places.ndim]
    nexts = [np.moveaxis(corner, axis, 0)[-1].flat[0] for axis in range(places.ndim)]
    first, *ends = np.transpose(np.unravel_index([places.flat[0], *nexts], root.shape))
    shape, moves = places.shape, np.subtract(ends, first)
    is_writable = all(step.write is not None or step.key is not None for step in steps)
    start = tuple(slice(index, None) for index in first)
    return lambda base: np.lib.stride_tricks.as_strided(
        base[start], shape, moves @ base.strides, writeable=is_writable
    )


def _own(output: Column) -> Column:
    """What XLA gives is read-only."""
    return output if output.flags.writeable else output.copy()


def _ring(data: Column, start: int, length: int) -> Column:
    if 0 <= start <= start + length <= len(data):
        return data[start : start + length]
    return data.take(np.arange(start, start + length), axis=0, mode="wrap")


def _parts(value: object) -> Sequence[object]:
    return value._parts_() if type(value) is Choice else nodes.plain_children(value)
