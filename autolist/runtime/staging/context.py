"""Where the current thread is: in which converted call, and inside which traced code."""

from __future__ import annotations

import dataclasses
import threading
import weakref
from collections import Counter
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import TYPE_CHECKING, Any

import jax
from jax.extend.core import get_opaque_trace_state

if TYPE_CHECKING:
    from autolist.runtime.staging.journal import Journal
    from autolist.runtime.staging.numbers import Number
    from autolist.runtime.staging.replay import Level

with jax.core.eval_context():
    _UNTRACED = get_opaque_trace_state()


@dataclasses.dataclass(frozen=True)
class Options:
    """The arguments of `convert`."""

    capacity: int | None = None
    strict: bool = False
    checks: bool = True
    checkpoint: bool = False
    optimize: bool = True


class Session:
    """What lasts for one outermost call of a converted function."""

    def __init__(self, convert: Callable[[FunctionType], FunctionType]) -> None:
        self.convert = convert
        #: Segments that sit in plain lists. While there are none, every list is just a list.
        self.segments: weakref.WeakSet[Any] | None = None
        #: Long lists known to hold no segment, so that each is scanned once.
        self.plain_lists: dict[int, Any] = {}
        #: Run-time errors that staged code may report; a fault's code is its position plus one.
        self.faults: dict[Any, int] = {}
        #: What `array_facts` knows of arrays, by identity.
        self.arrays: dict[int, Any] = {}
        #: What became of each loop, by location.
        self.decisions: dict[Any, Any] = {}
        #: How often staging a loop was a waste of time, by location.
        self.setbacks: Counter[Any] = Counter()
        #: The trip counts of the enclosing short loops that are being unrolled, multiplied.
        self.unrolled = 1
        #: Set for a second attempt at the call, with every loop that can unroll unrolled.
        self.prefer_unrolling = False
        #: Whether anything has happened that the journal cannot undo.
        self.irreversible = False
        #: Lines printed so far, and how many of the next were printed by an abandoned run.
        self.printed = 0
        self.already_printed = 0


class Region:
    """A stretch of execution under one JAX trace: a call, a branch or a loop body."""

    def __init__(
        self,
        journal: Journal | None,
        *,
        staged: bool,
        predicate: Number | None = None,
        level: Level | None = None,
        is_call: bool = False,
    ) -> None:
        self.parent = here.region
        self.trace = get_opaque_trace_state()
        self.journal = journal
        #: Whether this code stands for zero or many executions, so that effects are forbidden.
        self.staged = staged
        self.predicate = predicate
        self.level = level
        self.is_call = is_call
        #: The first run-time error so far: its code, or 0, and the numbers in its message.
        self.fault: tuple[Any, ...] = ()
        #: For each `try` that is open here, a function that gives the types it catches.
        self.handlers: list[Callable[[], Any]] = []
        #: Containers that exist as several copies where Python would have one object.
        self.entangled: dict[int, Any] = {}
        #: Arrays made here by writing into another array.
        self.writes: dict[int, Any] = {}
        #: Plain lists that were given a segment here.
        self.homes: dict[int, Any] = {}

    def __enter__(self) -> Region:
        here.region = self
        return self

    def __exit__(self, *exception: object) -> None:
        here.region = self.parent


class _Here(threading.local):
    session: Session | None = None
    region: Region | None = None
    options: Options = Options()


here = _Here()


def session() -> Session:
    assert here.session is not None, "generated code ran outside a converted call"
    return here.session


def region() -> Region:
    assert here.region is not None, "generated code ran outside a converted call"
    return here.region


def regions() -> Iterator[Region]:
    """The open regions, innermost first."""
    current = here.region
    while current is not None:
        yield current
        current = current.parent


def is_staging() -> bool:
    return here.region is not None and here.region.staged


def is_direct() -> bool:
    """Whether JAX operations run at once, under no transformation."""
    return bool(get_opaque_trace_state() == _UNTRACED)


def is_current(candidate: Region) -> bool:
    """False inside a trace that a library opened within `candidate`."""
    return bool(get_opaque_trace_state() == candidate.trace)
