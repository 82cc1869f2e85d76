"""Putting what a call of NNX changes in the journal, so that it is staged like any assignment.

    for x, y in batches:
        train_step(model, optimizer, x, y)    # The value of each variable is the loop's state.

NNX lets an object change only under the trace in which it was made. The traces of loops and
branches are ours and not the user's, so for the length of a call its objects are moved into them.
Flax has no public way to do that, or to undo a change. All its private names are in this file.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import sys
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from types import FunctionType, MethodType
from typing import Protocol, cast

import jax
import numpy as np

from autolist import causes
from autolist.runtime.core import context, effects, graph, nodes, reach, trust
from autolist.runtime.core.refusal import Refusal
from autolist.runtime.core.symbolic import UNDEFINED, Symbolic
from autolist.runtime.dispatch.callbacks import Converted
from autolist.runtime.heap import births, journal, slots
from autolist.runtime.numeric.numbers import PYTHON_KINDS
from autolist.runtime.values import vetting

MODULE = "flax.nnx"
_VALUE, _METADATA, _TRACE, _BOOKKEEPING = (
    "_raw_value",
    "_var_metadata",
    "_trace_state",
    "_pytree__state",
)
#: The identities of the trace states that a call in progress has moved.
_moved: set[int] = set()


class _TraceState(Protocol):
    _jax_trace: object


@functools.cache
def is_supported() -> bool:
    """Whether this version of Flax keeps its state where we look for it."""
    nnx = sys.modules[MODULE]
    return (
        {_VALUE, _METADATA, _TRACE} == set(getattr(nnx.Variable, "__slots__", ()))
        and hasattr(nnx, "Pytree")
        and hasattr(getattr(nnx.Module(), _BOOKKEEPING, None), "trace_state")
        and hasattr(nnx.tracers.TraceState, "_jax_trace")
    )


def is_variable(value: object) -> bool:
    return issubclass(type(value), sys.modules[MODULE].Variable)


def is_node(value: object) -> bool:
    """Whether it is a module, an optimiser, a metric or the like."""
    kind = getattr(sys.modules.get(MODULE), "Pytree", None)
    return kind is not None and issubclass(type(value), kind)


def _is_same(a: object, b: object) -> bool:
    """`nnx.jit` builds a module's containers anew, and takes plain values from an earlier call."""
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, jax.Array | np.ndarray | Symbolic) or is_variable(a) or is_node(a):
        return False
    ours, theirs = nodes.split(a), nodes.split(b)
    if ours is None or theirs is None or ours[0].family == "object":
        return (a == b) is True
    is_alike = ours[0] == theirs[0] and len(ours[1]) == len(theirs[1])
    return is_alike and all(map(_is_same, ours[1], theirs[1]))


class _Fixed(nodes.Opaque):
    """A value that NNX must know while it traces, and that so cannot be carried as a number.

    A body that ends with `model.eval()` thus has a first iteration of another type. That one is
    peeled, and the others leave the flag as they found it.
    """

    def __init__(self, value: object) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Fixed) and _is_same(self.value, other.value)

    def __hash__(self) -> int:
        return hash(type(self.value))


def _known(slot: slots.Slot, value: object) -> object:
    value = value.value if isinstance(value, _Fixed) else value
    parts = graph.reachable([value], lambda x: x if isinstance(x, tuple) else ())
    if any(isinstance(part, Symbolic) for part in parts):
        raise Refusal(causes.CHANGES_A_SETTING.of(setting=slot.label))
    return value


class _Value(slots.Attribute):
    __slots__ = ()

    @property
    def label(self) -> str:
        return f"an NNX {type(self.owner).__name__}"


class _Metadata(slots.Attribute):
    __slots__ = ()

    @property
    def label(self) -> str:
        return f"the metadata of an NNX {type(self.owner).__name__}"

    def read(self) -> _Fixed:
        return _Fixed(self.owner.get_metadata())

    def write(self, value: object) -> None:
        super().write(dict(cast(Mapping[str, object], _known(self, value))))

    def unchanged(self, old: object, new: object) -> bool:
        return old == new


class _Field(slots.Entry):
    """An attribute of a module."""

    __slots__ = ()

    @property
    def label(self) -> str:
        return f"`{self.name}` of a {type(self.owner).__name__}"

    def read(self) -> object:
        value = super().read()
        is_number = type(value) in PYTHON_KINDS or isinstance(value, np.generic)
        return _Fixed(value) if is_number else value

    def write(self, value: object) -> None:
        super().write(_known(self, value))

    def unchanged(self, old: object, new: object) -> bool:
        return old is new or isinstance(old, _Fixed) and old == new


def _slots_of(owner: object) -> list[slots.Slot]:
    if is_variable(owner):
        return [_Value(owner, _VALUE), _Metadata(owner, _METADATA)]
    return [_Field(owner, name) for name in vars(owner)]


def _in_reach_of(value: object) -> Sequence[object]:
    """What code that is given `value` can get at, but for JAX's caches and our own objects."""
    kind = type(value)
    if isinstance(value, Converted):
        return [value.__wrapped__]  # type: ignore[attr-defined]
    if nodes.is_atomic(value) or trust.package_of(kind) in ("autolist", "jaxlib"):
        return ()
    if isinstance(value, FunctionType):
        is_users = trust.is_user_code(value)
        return reach.from_function(value) if is_users else reach.closure_of(value)
    if is_variable(value):
        return [getattr(value, _VALUE)]
    if not is_node(value):
        return gc.get_referents(value)
    own = (base for base in kind.__mro__ if not trust.is_library_class(base))
    return [*vars(value).values(), *(member for base in own for member in vars(base).values())]


def _trace_state(owner: object) -> _TraceState:
    holder = owner if is_variable(owner) else vars(owner)[_BOOKKEEPING]
    return cast(_TraceState, getattr(holder, _TRACE))


@contextlib.contextmanager
def _in_this_trace(owners: Iterable[object]) -> Iterator[None]:
    """Let those objects be changed here that Python could change here."""
    regions = list(context.regions_of_one_trace())
    moved: list[tuple[_TraceState, object]] = []
    try:
        for owner in owners:
            state = _trace_state(owner)
            home = next((x for x in reversed(regions) if x.trace == state._jax_trace), None)
            if home is None:
                continue
            if id(state) not in _moved:
                _note_birth(owner, home)
            if home.trace != regions[0].trace:
                moved.append((state, state._jax_trace))
                _moved.add(id(state))
                state._jax_trace = regions[0].trace
        yield
    finally:
        for state, trace in moved:
            state._jax_trace = trace
            _moved.discard(id(state))


def _note_birth(owner: object, home: context.Region) -> None:
    """The copy of a model that `nnx.grad` gives its function is no state of the loop around it."""
    if home.staged and home.parent is not None and home.journal is not None:
        home.journal.born[id(owner)] = owner


def _record(before: Mapping[object, tuple[slots.Slot, object]], owners: Sequence[object]) -> None:
    """Take back what the call changed, and make those changes again by way of the journal."""
    after = {slot.key: slot for owner in owners for slot in _slots_of(owner)}
    changes = []
    for key, slot in ({key: slot for key, (slot, _) in before.items()} | after).items():
        old, new = before[key][1] if key in before else UNDEFINED, slot.read()
        if not slot.unchanged(old, new):
            slot.write(old)
            is_idle = type(slot) is _Field and (slot.name == _BOOKKEEPING or _is_same(old, new))
            changes += [] if is_idle else [(slot, new)]
    births.made_by(tuple(new for _, new in changes), *owners)
    for slot, new in changes:
        journal.assign(slot, new)


@contextlib.contextmanager
def tracking(given: Sequence[object]) -> Iterator[Container[int]]:
    """`Rule.tracking` for NNX."""
    reached = list(graph.reachable(given, _in_reach_of))
    owners = [x for x in reached if is_variable(x) or is_node(x) and _BOOKKEEPING in vars(x)]
    if any(type(x).__name__ == "HijaxVariable" for x in reached):  # JAX itself changes these.
        if context.is_staging():
            raise vetting.may_have_effects("a call that is given a hijax variable")
        births.lose_track()
    effects.save_refs(reached)
    before = {slot.key: (slot, slot.read()) for owner in owners for slot in _slots_of(owner)}
    # Converted code may run meanwhile, and must not be the first to note a slot that has changed.
    journal.note_all(slot for slot, _ in before.values())
    with _in_this_trace(owners), vetting.guarding(_containers(given, owners), "a call of NNX"):
        try:
            yield set(map(id, owners))
        finally:
            _record(before, owners)


def _containers(given: Sequence[object], owners: Iterable[object]) -> list[object]:
    """What NNX may assign into without a check: a `State`, or a list that a variable holds."""

    def parts(value: object) -> Sequence[object]:
        is_state = isinstance(value, sys.modules[MODULE].State)
        if is_state:
            return [value.raw_mapping]  # type: ignore[attr-defined]
        return () if is_variable(value) or is_node(value) else nodes.plain_children(value)

    roots = [x.__self__ if type(x) is MethodType else x for x in given]
    roots += [getattr(owner, _VALUE) for owner in owners if is_variable(owner)]
    return [x for x in graph.reachable(roots, parts) if isinstance(x, list | dict | np.ndarray)]
