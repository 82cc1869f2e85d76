"""Where the current thread is: in which converted call, and inside which traced code."""

from __future__ import annotations

import contextlib
import dataclasses
import sys
import threading
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TextIO

import jax
from jax.extend.core import get_opaque_trace_state

from autolist.runtime.core.recent import Recent

if TYPE_CHECKING:
    from autolist.errors import Location
    from autolist.facts import Continuation, Obstacle
    from autolist.runtime.core.rules import Registry
    from autolist.runtime.core.table import Keyed
    from autolist.runtime.heap.journal import Journal, Slot
    from autolist.runtime.numeric.numbers import Number
    from autolist.runtime.numeric.replay import Level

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

    def within(self, outer: Options) -> Options:
        """For a converted function that another one calls: what it leaves open is inherited."""
        return Options(
            outer.capacity if self.capacity is None else self.capacity,
            self.strict or outer.strict,
            self.checks and outer.checks,
            self.checkpoint or outer.checkpoint,
            self.optimize and outer.optimize,
        )


class Gate(NamedTuple):
    """The few calls from a lower layer to a higher one. Whoever begins a call provides them."""

    #: A function's converted twin.
    twin: Callable[[FunctionType], FunctionType]
    #: Its parts, between the places where it pauses. See `conversion.continuations_of`.
    continuations: Callable[[FunctionType, frozenset[str] | None], list[Continuation] | Obstacle]
    #: What to call in place of a function.
    call: Callable[[object], Callable[..., object]]
    #: What to call in place of a special method if it is the user's, and otherwise None.
    user_method: Callable[[object, str], Callable[..., object] | None]
    #: Gives real elements to the lists that unconverted code could reach from its arguments.
    expose: Callable[..., None]
    #: What is known of builtins and libraries.
    rules: Registry


class Reader(Protocol):
    array: jax.Array
    #: The `storage.Step` to the row that the loop is at.
    step: object
    #: Holds the array as a variable would, so that a loop that changes it has to carry it.
    holder: Slot


class Origin(NamedTuple):
    """`row` is a copy of `table[position]`, until the table has had more than `moves` changes."""

    row: object
    table: list[object]
    position: int | Number
    moves: int


class Session:
    """What lasts for one outermost call of a converted function."""

    def __init__(self, gate: Gate) -> None:
        self.gate = gate
        #: Segments that sit in plain lists. While there are none, every list is just a list.
        self.segments: weakref.WeakValueDictionary[int, Any] | None = None
        #: Long lists known to hold no segment, so that each is scanned once.
        self.plain_lists: dict[int, Any] = {}
        #: The identities of the objects that only converted code can hold: see `births`.
        self.private: set[int] = set()
        #: Those of the segments that a new list was made with, and that may so be in two.
        self.spread: set[int] = set()
        #: Those of the dicts and sets over which Python has made an iterator.
        self.iterated: set[int] = set()
        #: By identity, long containers that have escaped. They can hold nothing private any more,
        #: so a loop that passes one to a library need not scan it each time.
        self.escaped = Recent(4)
        #: The variables that other code can read, each as a function that gives a holder of it.
        self.exposed: dict[object, Callable[[], object]] = {}
        #: By identity, recent lists that escaped as an argument: each, its name, and the line.
        self.passed = Recent(64)
        #: What the `for` loops in progress run over, and their bodies.
        self.iterating: tuple[object, ...] = ()
        #: How often the holders of an object have been looked for.
        self.censuses = 0
        #: By identity, each table whose rows are on loan, with the rows: see `loans`.
        self.loans: dict[int, tuple[list[object], list[object]]] = {}
        #: The identities of the mutable containers in those rows.
        self.lent: set[int] = set()
        #: Whether `loans.repaid_afterwards` is open, and will write borrowed rows back.
        self.may_borrow = False
        #: The identities of the lists whose elements staged code has moved or replaced.
        self.rearranged: set[int] = set()
        #: Run-time errors that staged code may report; a fault's code is its position plus one.
        self.faults: dict[Any, int] = {}
        #: By identity, the `provenance.Provenance` of arrays.
        self.arrays: dict[int, Any] = {}
        #: What became of each loop, by location.
        self.decisions: dict[Any, Any] = {}
        #: How often staging a loop was a waste of time, by location.
        self.setbacks: Counter[Any] = Counter()
        #: The trip counts of the enclosing short loops that are being unrolled, multiplied.
        self.unrolled = 1
        #: By a body or a function: its runs in Python, and how many to wait for: see `handover`.
        self.waits: dict[CodeType | None, tuple[int, int]] = {}
        #: How many iterations and calls have run converted, in Python.
        self.steps = 0
        #: The bodies of the loops that hold more short loops than can be unrolled, each True
        #: unless it has turned out that it cannot be staged itself.
        self.crowded: dict[CodeType, bool] = {}
        #: For a second attempt at the call, with every loop unrolled: why the first failed.
        self.unroll_because: Any = None
        #: How often a generator, a recursion, a list of objects or a dict's keys have been staged,
        #: which Python may have got through as well. A cautious second attempt does without.
        self.optional_stagings = 0
        self.is_cautious = False
        #: What `recursion` has learnt of each function, and the recursive calls in progress.
        self.recursions: dict[object, object] = {}
        self.recursing: tuple[object, ...] = ()
        #: By identity, each dict and set that has had a table, and whether it got that in a trace.
        self.tables: dict[int, tuple[Keyed, bool]] = {}
        #: By identity, the lists that have a bound of their own, each with that bound.
        self.bounds: dict[int, tuple[object, int]] = {}
        #: Whether traced data has decided a branch or a loop, which plain `jax.jit` cannot do.
        self.is_data_dependent = False
        #: Whether, outside its loops, it stands in for Python's looking at a value: `note_look`.
        self.looks_at_data = False
        #: Whether this trace is to stand for later direct calls: see `jitting.replays`.
        self.is_replay = False
        #: Whether a refusal sends the whole call to Python, as in a plain call of `autolist.jit`.
        self.falls_back = False
        #: Whether a value's type has come to depend on traced data.
        self.has_choices = False
        #: How many loops have been staged.
        self.loops_staged = 0
        #: Whether anything has happened that the journal cannot undo.
        self.irreversible = False
        #: The kinds of literal that become operands, so that a direct call need not recompile.
        #: Empty unless a direct call is staging a loop, so it also serves as the test for that.
        self.lifted: tuple[Any, ...] = ()
        #: Whether the loop being run directly, or one inside it, has a list with no bound.
        self.guessed_capacity = False
        #: The most room that such a loop has been given.
        self.largest_capacity = 0
        #: What the `for` loops in progress take the rows of arrays from.
        self.readers: tuple[Reader, ...] = ()
        #: Keeps alive what an operand may have to catch up with, as in `return a, step(a)`.
        self.last_written = Recent(4)
        #: The memory of arrays that a staged list has in more than one place.
        self.stored_twice: set[int] = set()
        #: Whether NumPy may have laid some array out in another order than C's.
        self.has_transposed = False
        #: The function that was called, for errors that arise as it returns.
        self.where: Any = None
        #: Its code, while its result is being handed back.
        self.returning: CodeType | None = None
        #: The layouts of mutable elements that two lists share, each True if one has copies.
        self.shared_rows: dict[Any, bool] = {}
        #: For each list that rows were read from, by identity: how often it was rearranged.
        self.moves: dict[int, int] = {}
        #: NumPy arrays that staged code took views of, and the copies that stand for such views.
        self.numpy_bases: dict[int, Any] = {}
        self.numpy_copies: dict[int, Any] = {}
        #: Whether arrays take their addresses along, and the number that each allocation has there.
        self.follows_addresses = False
        self.blocks: dict[int, int] = {}
        #: Whether a loop should leave it to the call to start again, with addresses.
        self.may_restart = False
        #: By identity, the traced scalars that NumPy would have as arrays of no dimensions.
        self.boxed: dict[int, object] = {}
        #: How many item assignments to arrays have run.
        self.array_writes = 0
        #: Lines printed so far, and how many of the next were printed by an abandoned run.
        self.printed = 0
        self.already_printed = 0
        #: By this a compiled `print` finds the session: see `streams.caller`.
        self.number: int | None = None
        #: What a compiled loop's `print` raised, until Python gets to the same line.
        self.print_error: BaseException | None = None
        #: Whether the compiled loop that is running has got to that line.
        self.has_lost_lines = False
        self.stdout = sys.stdout
        #: By identity: the streams that the call opened, and the others that it prints to.
        self.own_streams: dict[int, object] = {}
        self.print_targets: dict[int, tuple[TextIO, Location | None]] = {}
        #: By identity, the Refs that may have been written, and what they held before.
        self.refs: dict[int, tuple[jax.Ref, jax.Array]] = {}

    @contextlib.contextmanager
    def as_part_of_a_loop(self) -> Iterator[None]:
        """A direct call stages its loops too, so what they decide is no `note_look`."""
        before = self.looks_at_data
        try:
            yield
        finally:
            self.looks_at_data = before

    @contextlib.contextmanager
    def forgetting_on_failure(self) -> Iterator[None]:
        """The copies that an abandoned trace made are gone, and stand in nobody's way."""
        before = dict(self.shared_rows), dict(self.numpy_bases), dict(self.numpy_copies)
        loans = dict(self.loans), set(self.lent)
        try:
            yield
        except BaseException:
            self.shared_rows, self.numpy_bases, self.numpy_copies = before
            self.loans, self.lent = loans
            raise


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
        #: For a side of a branch: the condition under which it runs.
        self.predicate = predicate
        #: For a loop's body: its numbers that do not depend on the data.
        self.level = level
        self.is_call = is_call
        #: For a loop's body: the first `provenance` token that is made in it, and its counter.
        self.iteration: tuple[int, jax.Array] | None = None
        #: For a call: the callee and its arguments, which its caller holds too.
        self.arguments: tuple[object, Iterable[object], Iterable[object]] | None = None
        #: For a call in a trace that a library opened: the identity of the frame that made it.
        self.first_frame: int | None = None
        #: Where the last list was given a segment here.
        self.where: Any = None
        #: The first run-time error so far: its code, or 0, and the numbers in its message.
        self.fault: tuple[Any, ...] = ()
        #: For each `try` and `with` that is open here, a function that is told of every run-time
        #: error under it, and refuses those that it would catch.
        self.handlers: list[Callable[[Any], None]] = []
        #: Containers that exist as several copies where Python would have one object.
        #: Each is under its identity. One that is itself a copy is under `("copy", identity)` too.
        self.entangled: dict[Any, Any] = {}
        #: By its identity, where each copy of a list's element that was read here is from.
        self.origins: dict[int, Origin] = {}
        #: Arrays made here by writing into another array.
        self.writes: dict[int, Any] = {}
        #: Arrays that a loop or a branch here made from another, in place.
        self.reworked: dict[int, Any] = {}
        #: What `numbers.remembered` and `memo.shared` have computed here, to be traced only once.
        self.numbers: dict[Any, Any] = {}
        #: Iterators made here, which can be used up without that being an effect.
        self.iterators: dict[int, Any] = {}
        #: The lists that hold a segment and that are not private, to be filled as the call ends.
        self.homes: dict[int, Any] = {}

    def __enter__(self) -> Region:
        here.region = self
        return self

    def __exit__(self, *exception: object) -> None:
        here.region = self.parent
        self.iterators, self.origins, self.arguments = {}, {}, None


@contextlib.contextmanager
def with_options(**changes: bool | int | None) -> Iterator[None]:
    options = here.options
    here.options = dataclasses.replace(options, **changes)  # type: ignore[arg-type]
    try:
        yield
    finally:
        here.options = options


def leniently() -> contextlib.AbstractContextManager[None]:
    """Around the loops of a generator, or of a set or dict comprehension, which only ever warn."""
    return with_options(strict=False)


class Decorated:
    """What `convert` or `jit` has made of a function."""

    def _as_written_(self) -> object | None:
        """The function, if calling that does the same wherever JAX is out of reach."""
        return None


class Bookkeeping:
    """What a converted function keeps from one call to the next."""


#: A walk of the user's objects stops at these. They lead to all the library rules and to JAX's
#: state, which would make every walk long, and plain Python seem to use JAX.
INTERNALS = (Gate, Region, Session, Bookkeeping)


class _Here(threading.local):
    session: Session | None = None
    region: Region | None = None
    options: Options = Options()
    #: Ints that the enclosing conditions say are not negative.
    naturals: tuple[Any, ...] = ()
    #: The identity of a container that staging itself is bringing up to date.
    in_step: int | None = None
    #: Whether code is running as written, as it can reach nothing of JAX's: see `handover`.
    is_handed_over = False


here = _Here()


def session() -> Session:
    assert here.session is not None, "generated code ran outside a converted call"
    return here.session


def gate() -> Gate:
    return session().gate


def region() -> Region:
    assert here.region is not None, "generated code ran outside a converted call"
    return here.region


def regions() -> Iterator[Region]:
    """The open regions, innermost first."""
    current = here.region
    while current is not None:
        yield current
        current = current.parent


def regions_of_one_trace() -> Iterator[Region]:
    """The open regions, innermost first, that Python would run under one and the same trace.

    Those of loops and branches have traces of our own. A call may have one that the user opened.
    """
    for each in regions() if here.region is not None and is_current(here.region) else ():
        yield each
        if each.is_call and each.parent is not None and each.parent.trace != each.trace:
            return


def level() -> Level | None:
    """That of the innermost loop being traced."""
    return next((region.level for region in regions() if region.level is not None), None)


def note(rewrite: str) -> None:
    """Record a rewrite for the innermost loop being traced."""
    if (innermost := level()) is not None:
        innermost.notes.add(rewrite)


def note_look() -> None:
    """Call where a trace makes one value of several, or a number of an array.

    A direct call would pick by the data instead, and so might get another type.
    """
    if here.session is not None:
        here.session.looks_at_data = True


def note_exception() -> None:
    for open_region in regions():
        if open_region.level is not None:
            open_region.level.saw_exception = True


def is_replay() -> bool:
    return here.session is not None and here.session.is_replay


def is_staging() -> bool:
    return here.region is not None and here.region.staged


def staged_region() -> Region | None:
    """The innermost region, if it is staged and no library has opened a trace inside it."""
    current = here.region
    return current if current is not None and current.staged and is_current(current) else None


def is_in_a_block() -> bool:
    """Whether a loop or a branch is being staged, and not only a whole call, as under `jit`."""
    return any(region.staged and not region.is_call for region in regions())


def is_direct() -> bool:
    """Whether JAX operations run at once, under no transformation."""
    return bool(get_opaque_trace_state() == _UNTRACED)


def is_current(candidate: Region) -> bool:
    """False inside a trace that a library opened within `candidate`."""
    return bool(get_opaque_trace_state() == candidate.trace)
