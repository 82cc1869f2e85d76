"""Finding who would see an array change, had NumPy changed it in place, and updating them."""

from __future__ import annotations

import functools
import gc
import itertools
import operator
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import (
    FrameType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import NamedTuple, cast

import jax

from autolist import causes, facts
from autolist.runtime.core import context, graph, nodes, provenance, reach, trust
from autolist.runtime.core.context import Region
from autolist.runtime.core.refusal import NeedsAddresses, variables_of
from autolist.runtime.core.symbolic import Symbolic
from autolist.runtime.core.table import Table
from autolist.runtime.heap import census, journal, storage
from autolist.runtime.heap.journal import Attribute, Entry, Items, Mapping, Slot, Variable
from autolist.runtime.values.jumps import Jump
from autolist.runtime.values.segment import Segment


class UncertainAlias(NeedsAddresses):
    def __init__(self, holder: str) -> None:
        super().__init__(causes.UNCERTAIN_ALIAS.of(holder=holder))


class WritesSharedArray(NeedsAddresses):
    def __init__(self) -> None:
        super().__init__(causes.UNCERTAIN_ALIAS.of(holder="what an earlier iteration stored"))


class Follows:
    """Something of ours that catches up with its arrays by itself, or says where they are."""

    def _holds_(self) -> Sequence[object]:
        return ()

    def _runs_(self) -> Sequence[object]:
        """Whatever else leads to places that it changes, for `looping/paths.py`."""
        return ()


class Reference(NamedTuple):
    """A value, and how it was reached."""

    value: object
    #: The variable that it is under.
    name: str
    #: The nearest place above it that can be assigned, with only immutable values between.
    slot: Slot | None = None
    #: False if converted code will not read it again, though the code around that may.
    is_live: bool = True
    #: Whether it is inside something that is not ours to change, such as a library's object.
    is_sealed: bool = False

    @property
    def label(self) -> str:
        return self.name if " " in self.name else f"`{self.name}`"


def _from_frames(at_entry_of: Callable[..., object] | None) -> Iterator[Reference]:
    """What the converted calls in progress can get at."""
    frame: FrameType | None = sys._getframe()
    is_sealed, lines = False, census.Lines()
    entered = at_entry_of and facts.lookup(at_entry_of.__code__)
    extra = frozenset() if entered is None else entered.read_on_entry
    # What a library's own trace makes, as that of `jax.grad` does, must not be left outside it.
    borders = {region.first_frame for region in context.regions()}
    while frame is not None:
        is_sealed |= id(frame) in borders
        if (known := facts.lookup(frame.f_code)) is not None:
            line = lines.of(frame, known)
            if known.is_function:
                live = known.live_across.get(line, known.variables) | extra
                yield from _from_frame(frame, known, live, is_sealed)
                extra = frozenset()
        frame = frame.f_back


def _from_frame(
    frame: FrameType, known: facts.Facts, live: frozenset[str], is_sealed: bool
) -> Iterator[Reference]:
    variables = variables_of(frame)
    cells = journal.cells(variables.pop(facts.CELLS, None))
    slots: list[Slot] = [Variable(cell, name) for name, cell in cells.items()]
    scope = frame.f_globals
    slots += [Entry(scope, name) for name in reach.global_names(frame.f_code) if name in scope]
    for slot in slots:
        if slot.name in live or slot.name not in known.variables:
            place = None if is_sealed else slot
            yield Reference(slot.read(), slot.name, place, slot.name in live, is_sealed)
    for name, value in variables.items():
        # Code that follows a jump runs only where that was not taken.
        is_ours = type(value) is Jump or type(value) is FunctionType
        if name not in cells and not is_ours:
            yield Reference(value, name)


def _from_callers() -> Iterator[Reference]:
    for value in context.session().iterating:
        if isinstance(value, Follows):
            yield Reference(value, "a paused call")
    for region in context.regions():
        if region.arguments:
            callee, args, named = region.arguments
            for value in (callee, *args, *named):
                yield Reference(value, "an argument", is_live=False)
        if region.first_frame is not None:
            return


def _is_users(kind: type) -> bool:
    is_heap_type = kind.__flags__ & nodes.HEAP_TYPE
    return bool(is_heap_type) and (
        kind.__module__ == "builtins" or not trust.is_library_class(kind)
    )


def _slots_in(value: object) -> list[Slot] | None:
    """The places in a mutable object that we may assign. None for any other object."""
    kind = type(value)
    if type(value) is FunctionType:
        if facts.lookup(value.__code__) or reach.is_library(value):
            return []
        scope, cells = value.__globals__, journal.cells(value)
        names = (name for name in reach.global_names(value.__code__) if name in scope)
        defaults = (Attribute(value, name) for name in ("__defaults__", "__kwdefaults__"))
        return [*map(Variable, cells.values(), cells), *(Entry(scope, x) for x in names), *defaults]
    if issubclass(kind, type):
        return _data_of(value, Attribute) if _is_users(cast(type, value)) else []
    if issubclass(kind, ModuleType):
        return [] if trust.is_library_module(cast(ModuleType, value)) else _data_of(value, Entry)
    slots: list[Slot] = []
    if issubclass(kind, list | deque | dict):
        slots.append(journal.slot_of(value))
    elif not (kind in (SimpleNamespace, Table) or _is_users(kind) and not issubclass(kind, tuple)):
        return None
    if kind.__dictoffset__:
        slots += [Entry(value, name) for name in object.__getattribute__(value, "__dict__")]
    for base in kind.__mro__ if _is_users(kind) else ():
        members = (x for x in vars(base).values() if type(x) is MemberDescriptorType)
        slots += [Attribute(value, x.__name__) for x in members if _is_users(base)]
    return slots


def _data_of(namespace: object, place: type[Entry]) -> list[Slot]:
    held = jax.Array | list | dict | tuple
    return [place(namespace, name) for name, x in vars(namespace).items() if isinstance(x, held)]


def _is_rebuilt(value: object) -> bool:
    """Whether an updated copy can take its place."""
    return value._follows_writes_ if isinstance(value, Symbolic) else nodes.is_immutable(value)


def _parts(value: object) -> Sequence[object]:
    return value._parts_() if isinstance(value, Symbolic) else nodes.children(value)


def _beyond(reference: Reference, skipped: object) -> list[Reference]:
    value, name, slot, is_live, is_sealed = reference

    def under(place: Slot | None, parts: Iterable[object], seal: bool = False) -> list[Reference]:
        # What the collector does not track, such as a tuple of numbers, can hold no array.
        tracked = filter(gc.is_tracked, parts)
        return [Reference(part, name, place, is_live, is_sealed or seal) for part in tracked]

    if type(value) is Segment:
        return [] if slot is not None and slot.owner is skipped else under(None, value.data)
    if isinstance(value, Follows):
        return under(None, value._holds_())
    if _is_rebuilt(value):
        return under(slot, _parts(value))
    if type(value) is MethodType or type(value) is functools.partial:
        return under(None, gc.get_referents(value))
    if (slots := _slots_in(value)) is not None:
        is_fixed = is_sealed or journal.is_entangled(value)
        inside = (
            under(None if is_fixed else place, place.contents(place.read())) for place in slots
        )
        return [*itertools.chain(*inside), *under(None, [type(value)])]
    if not is_live or nodes.is_atomic(value) or isinstance(value, Region):
        return []
    return under(None, gc.get_referents(value), seal=True)


def holders(
    array: jax.Array,
    at_entry_of: Callable[..., object] | None = None,
    skipped: object = None,
    also: Sequence[Reference] = (),
    whole_segments: bool = False,
) -> list[Reference]:
    """Each reference to an array that shares memory with `array`, or may.

    The staged elements of the list `skipped` do not count. With `whole_segments`, a segment
    stands for its own arrays, and is given whether or not they are related.
    """
    memory, own = provenance.memory(array), storage.link(array).storage
    roots = [*also, *_from_frames(at_entry_of), *_from_callers()]
    # An object counts as it is first reached, so the live variables go first.
    live, dead, sealed = deque[Reference](), deque[Reference](), deque[Reference]()
    found: dict[object, Reference] = {}
    seen: dict[object, object] = {}

    def put(references: Iterable[Reference]) -> None:
        for x in references:
            (sealed if x.is_sealed else live if x.is_live else dead).append(x)

    put(roots)
    while pending := live or dead or sealed:
        value, _, slot, *_ = reference = pending.popleft()
        if isinstance(value, jax.Array):
            link = storage.known_link(value)
            is_related = link and link.storage is own or memory & provenance.known_memory(value)
            if is_related and _counts(reference):
                # A variable may be reached twice. A container may hold the array twice.
                is_variable = isinstance(slot, Variable | Entry) and slot.read() is value
                found.setdefault(slot.key if slot and is_variable else object(), reference)
            continue
        if whole_segments and type(value) is Segment and not value.opened:
            found[id(value), slot and slot.key] = reference
            continue
        key = (id(value), slot and slot.key) if _is_rebuilt(value) else id(value)
        if key not in seen:
            seen[key] = value
            put(_beyond(reference, skipped))
    return list(found.values())


def _counts(reference: Reference) -> bool:
    """False for an array that only unconverted code holds, and that so cannot change."""
    value, _, slot, is_live, _ = reference
    if is_live or slot is None:
        return is_live
    # Under `jit`, `a = ZEROS` and `a[0] = x` must not leave a tracer in the global.
    is_variable = type(slot) is Variable or type(slot.owner) in (dict, FunctionType) and slot.name
    *_, outermost = context.regions()
    return not is_variable or outermost.journal is None or isinstance(value, jax.core.Tracer)


def _is_exact(array: jax.Array, reference: Reference) -> bool:
    link = storage.known_link(reference.value)
    is_sure = link is not None and link.storage is storage.link(array).storage
    return is_sure and reference.slot is not None


def are_exact(array: jax.Array, references: Sequence[Reference]) -> bool:
    """Whether a write to `array` can be shown to all of these."""
    return all(_is_exact(array, reference) for reference in references)


def require_exact(array: jax.Array, references: Sequence[Reference]) -> None:
    for reference in references:
        if not _is_exact(array, reference):
            raise UncertainAlias(reference.label)


def refresh(references: Sequence[Reference], segments: dict[int, Segment]) -> None:
    """Give each holder the latest version of its array, or the segment that replaces its own."""

    def visit(value: object) -> object:
        if id(value) in segments:
            return segments[id(value)]
        if isinstance(value, Symbolic) and value._follows_writes_:
            return graph.Inside(value._parts_(), functools.partial(_with_parts, value))
        if _is_rebuilt(value):
            return nodes.inside(value, nodes.Layout.build)
        return storage.latest(value) if id(value) in stale else value

    stale, rewrite = {id(x.value) for x in references}, graph.Rewrite(visit)
    for slot in {x.slot.key: x.slot for x in references if x.slot is not None}.values():
        new = list(map(rewrite, slot.contents(slot.read())))
        if type(slot) is Mapping:
            journal.assign(slot, dict(zip(slot.read(), new, strict=True)))
        else:
            journal.assign(slot, new if type(slot) is Items else new[0])


def _with_parts(value: Symbolic, parts: list[object]) -> Symbolic:
    return value if all(map(operator.is_, parts, value._parts_())) else value._with_parts_(parts)
