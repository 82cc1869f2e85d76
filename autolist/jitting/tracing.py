"""Running a function once on stand-ins."""

from __future__ import annotations

import contextlib
import functools
import inspect
import types
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, cast

import jax
import numpy as np
from jax import lax

from autolist import causes
from autolist.errors import Location
from autolist.jitting.inputs import CallInputs
from autolist.runtime.core import context
from autolist.runtime.core.context import Options, Region, Session, here
from autolist.runtime.core.refusal import Refusal
from autolist.runtime.core.rules import Function
from autolist.runtime.dispatch import calls
from autolist.runtime.heap import births, storage
from autolist.runtime.heap.journal import Journal, Slot
from autolist.runtime.library.ndarrays.streams import RandomStream
from autolist.runtime.numeric import numbers
from autolist.runtime.numeric.spans import INT32, INT64
from autolist.runtime.values import containers
from autolist.runtime.values.forms import Scalar
from autolist.runtime.values.segment import Segment

#: The one behind `np.random.rand` and its like.
_GLOBAL_GENERATOR = cast(types.MethodType, np.random.rand).__self__
_METHODS = types.MethodType, types.BuiltinMethodType


class Invocation(NamedTuple):
    fn: Callable[..., object]
    args: tuple[object, ...]
    kwargs: dict[str, object]

    @property
    def where(self) -> Location | None:
        fn = getattr(self.fn, "__func__", None) or getattr(self.fn, "func", self.fn)
        code = getattr(fn, "__code__", None)
        return None if code is None else Location(code.co_filename, code.co_firstlineno)

    def name_of(self, inputs: CallInputs, place: int, field: str) -> str:
        """The argument or global from which this place in a field of `inputs` comes."""
        earlier = [start.name for start in inputs.starts if getattr(start, field) <= place]
        name = earlier[-1] if earlier else "0"
        if not name.isdigit():
            return f"`{name}`"
        with contextlib.suppress(TypeError, ValueError, IndexError):
            return f"`{list(inspect.signature(self.fn).parameters)[int(name)]}`"
        return f"argument {int(name) + 1}"


@contextlib.contextmanager
def apart(session: Session | None = None, options: Options | None = None) -> Iterator[None]:
    """Leave the converted call in progress, if there is one, and come back to it."""
    before = here.session, here.region, here.options, here.naturals
    here.session, here.region, here.options, here.naturals = session, None, options or Options(), ()
    try:
        yield
    finally:
        here.session, here.region, here.options, here.naturals = before


@contextlib.contextmanager
def as_one_block(session: Session, options: Options) -> Iterator[tuple[Region, Journal]]:
    """Trace a whole call as a staged block, which refuses every effect, and undo its changes."""
    journal = Journal()
    with apart(session, options), Region(journal, staged=True, is_call=True) as region:
        try:
            yield region, journal
        finally:
            journal.undo()


@contextlib.contextmanager
def numpy_settings() -> Iterator[None]:
    with (
        jax.enable_x64(True),
        jax.default_matmul_precision("highest"),
        jax.numpy_dtype_promotion("standard"),
        jax.numpy_rank_promotion("allow"),
    ):
        yield


def ignores_float_errors() -> bool:
    """Whether NumPy goes on after an overflow or a division by zero, as compiled code does."""
    return {"ignore", "warn"}.issuperset(np.geterr().values())


def _call_method(owner: object, name: str, /, *args: object, **options: object) -> object:
    return getattr(owner, name)(*args, **options)


class Copies:
    """The function and its arguments, with tracers for the arrays and for some of the numbers."""

    def __init__(
        self,
        call: Invocation,
        real: CallInputs,
        arrays: Sequence[jax.Array],
        traced: dict[int, jax.Array],
    ) -> None:
        self._real, self._traced = real, traced
        self._first = list(map(self.own, arrays))
        #: Holds each array as the caller would, so that it gets the new array after every write.
        self._holder = types.SimpleNamespace(**{f"a{i}": x for i, x in enumerate(self._first)})
        self.inputs = CallInputs(*call, stand_ins=self, fixed=real.fixed)
        if self.inputs.key != real.key:
            raise Refusal(causes.DISTURBED.of(container="an argument or a global"))
        has_gaps = (isinstance(x, np.ndarray) and not x.flags.c_contiguous for x in real.arrays)
        context.session().has_transposed |= any(has_gaps)

    @staticmethod
    def own(array: jax.Array) -> jax.Array:
        """A tracer of its own, as JAX may give one for two equal arguments."""
        return lax.convert_element_type(lax.copy_p.bind(array), array.dtype)

    def array(self, position: int) -> jax.Array:
        return self._first[position]

    def number(self, position: int) -> object:
        value, array = self._real.numbers[position], self._traced.get(position)
        if array is None:
            return list(value) if isinstance(value, list) else value
        if isinstance(value, list):
            form, size = Scalar(type(value[0]), INT64, is_literal=False), len(value)
            return [containers.announced(Segment(form, (array,), size, 0, size))]
        span = INT32 if type(value) is int and value in INT32 else INT64
        number = numbers.from_array(array, type(value), span)
        number.atom.given = frozenset([position])
        return number

    def generator(self, kind: type, position: int) -> RandomStream:
        return RandomStream(kind, *self._first[position : position + 2])

    def run(self) -> object:
        inputs, session = self.inputs, context.session()
        held = self._holder, *inputs.copies, *(stream._state for stream in self.streams)
        session.gate = session.gate._replace(rules=session.gate.rules.but(self._global_draws()))
        context.region().arguments = inputs.fn, (*inputs.args, *held), inputs.kwargs.values()
        return calls.call(inputs.fn)(*inputs.args, **inputs.kwargs)

    @property
    def streams(self) -> list[RandomStream]:
        return [cast(RandomStream, stream) for _, stream in self.inputs.generators]

    def _global_draws(self) -> dict[int, Function]:
        """What runs in place of `np.random.rand`, and of any other method that was bound before."""
        streams = {id(real): stream for real, stream in self.inputs.generators}
        methods = [x for x in self.inputs.constants.values() if type(x) in _METHODS]
        found: dict[int, Function] = {
            id(method): functools.partial(
                _call_method, streams[id(method.__self__)], method.__name__
            )
            for method in cast(list[types.MethodType], methods)
            if id(method.__self__) in streams
        }
        if (hidden := streams.get(id(_GLOBAL_GENERATOR))) is not None:
            found[id(np.random.seed)] = functools.partial(_call_method, hidden, "seed")
        return found

    def arrays(self) -> list[jax.Array]:
        """The input arrays as the function has left them."""
        return [storage.latest(array) for array in vars(self._holder).values()]

    def has_drawn(self, journal: Journal, stream: RandomStream) -> bool:
        return any(slot.owner is stream._state for slot, _ in journal.entries.values())

    def written(self) -> list[int]:
        return [i for i, (old, new) in enumerate(zip(self._first, self.arrays())) if old is not new]

    def changes(self, journal: Journal) -> list[tuple[int, Slot]]:
        """The places that the function has changed, each with the position of its owner."""
        places = {id(copy): i for i, copy in enumerate(self.inputs.copies)}
        own, found = {id(self._holder), *(id(stream._state) for stream in self.streams)}, []
        for slot, old in list(journal.entries.values()):
            owner = id(slot.owner)
            if owner in own or slot.unchanged(old, slot.read()):
                continue
            if owner in places:
                found.append((places[owner], slot))
            elif owner not in journal.born and not births.is_private(slot.owner):
                raise Refusal(causes.CHANGES_A_CONSTANT.of(what=slot.label))
        return found
