"""`for x in tqdm(xs)`: the loop is staged over `xs`, and tells the bar now and then how far it is.

In a direct call the bar is the user's own. Under a trace the user gets a disabled one, and each
run of the compiled program shows a new one. tqdm itself is never imported here.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any, Protocol, TypeGuard, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from autolist import causes
from autolist.backends.lax.pacing import PARTS
from autolist.errors import Location
from autolist.facts import Exit
from autolist.runtime.core import context, trust
from autolist.runtime.core.context import here
from autolist.runtime.core.refusal import Refusal, user_location
from autolist.runtime.core.rules import Library, Rule
from autolist.runtime.core.symbolic import Symbolic
from autolist.runtime.dispatch import calls, comprehensions, escape, foreign
from autolist.runtime.looping import sources
from autolist.runtime.numeric import numbers
from autolist.runtime.numeric.numbers import Number
from autolist.runtime.values.jumps import Jump

_RANGES = frozenset(["trange", "tnrange", "tarange"])


class _Bar(Protocol):
    """What is used here of a tqdm bar."""

    n: int
    last_print_n: int
    initial: int
    disable: bool
    iterable: object

    def update(self, n: int) -> object: ...
    def close(self) -> None: ...


@dataclasses.dataclass(frozen=True)
class _Site:
    """Names a loop's bar, the same way in every trace, and says how to make one at run time."""

    where: Location | None
    cls: Callable[..., _Bar] | None = None
    options: tuple[tuple[str, Any], ...] = ()


#: The bars of the loops that are running.
_bars: dict[_Site, _Bar] = {}


def _open(site: _Site, total: jax.Array) -> None:
    _close(site)  # An earlier run may have ended in an error.
    assert site.cls is not None
    _bars[site] = site.cls(**{"total": int(total) if total >= 0 else None, **dict(site.options)})


def _move(site: _Site, done: int | jax.Array) -> None:
    bar = _bars.get(site)
    # A loop that outgrew its lists starts again, and a gradient may recompute it.
    if bar is not None and not bar.disable and (step := bar.initial + int(done) - bar.n) > 0:
        bar.update(step)


def _close(site: _Site, _: ArrayLike | None = None) -> None:
    if (bar := _bars.pop(site, None)) is not None:
        bar.close()


def _is_due(done: jax.Array, total: jax.Array) -> jax.Array:
    """The throttle for a report that `pacing` leaves in the body, as in a loop's derivative."""
    part = jnp.where(total < 0, 2**30, total // PARTS)
    shift = 31 - lax.clz(jnp.maximum(jnp.minimum(part, done >> 1), 1))
    return done & ((1 << shift) - 1) == 0


# Compiled once for each bar, so that a loop with one traces the same every time.
@functools.partial(jax.jit, static_argnums=(0, 1))
def staged_progress(
    event: Callable[..., None], site: _Site, value: jax.Array, due: jax.Array
) -> None:
    """Stage `event(site, value)`, if `due`. `pacing` knows this function by its name."""

    @jax.custom_batching.custom_vmap
    def send(value: object, due: jax.Array) -> tuple[()]:
        def callback() -> None:
            ordered = jax.typeof(value).sharding.mesh.size <= 1
            jax.debug.callback(functools.partial(event, site), value, ordered=ordered)

        lax.cond(due, callback, lambda: None)
        return ()

    @send.def_vmap
    def longest_example(
        size: int, batched: object, value: jax.Array, due: jax.Array
    ) -> tuple[object, object]:
        send(jnp.max(value, initial=-1), jnp.any(due))
        return (), ()

    send(value, due)


def _int32(number: object) -> jax.Array:
    if number is None or type(number) is int and number >= 2**31:
        number = -1
    return numbers.array_of(number, np.int32)


class _Meter(sources.Source):
    """An endless source whose items are nothing, but which reports each one that is taken."""

    count = None

    def __init__(self, site: _Site, total: int | Number | None) -> None:
        self.site, self.total = site, total

    def item(self, index: int | Number, read: sources.Reader) -> None:
        if type(index) is Number:
            done = _int32(index)
            staged_progress(_move, self.site, done, _is_due(done, _int32(self.total)))
        elif context.is_direct() or index <= PARTS:
            self.send(_move, index)

    def send(self, event: Callable[..., None], value: object) -> None:
        if context.is_direct():
            event(self.site, value)
        else:
            staged_progress(event, self.site, _int32(value), np.True_)


class _Needle(sources.Cursor):
    """The meter's position, and the life of its bar."""

    source: _Meter

    minds_jumps = True

    def __init__(self, meter: _Meter, bar: _Bar | None) -> None:
        super().__init__(meter)
        self.bar = bar
        #: Whether the last item that was taken has not had its full iteration.
        self.is_midway: bool | Number = False

    @property
    def done(self) -> int | Number:
        """What tqdm counts."""
        return numbers.linear((1, self.position), (-1, self.is_midway))

    def begin(self) -> None:
        self.is_midway = True
        if self.bar is None:
            self.source.send(_open, self.source.total)
        else:
            _bars[self.source.site] = self.bar

    def advance(self, count: int | Number) -> None:
        super().advance(count)
        if type(count) is Number:  # Only the trace that ran the loop can use its trip count.
            self.source.send(_move, self.position)

    def end(self, completed: bool, jump: Jump | None = None) -> None:
        is_shown = self.bar is not None and not self.bar.disable
        if self.bar is not None:
            self.begin()  # A recursive call may have taken the site.
        self.is_midway = not completed or (jump is not None and jump.kind != int(Exit.NEXT))
        if self.bar is None and not completed:
            return
        if completed and type(self.position) is int:
            self.source.send(_move, self.position)
        self.source.send(_close, 0)
        if self.bar is not None and is_shown and completed and type(self.done) is int:
            self.bar.n = self.bar.initial + self.done


class Progress(sources.Zip):
    """A source with a bar."""

    def __init__(self, source: sources.Source, site: _Site, bar: _Bar | None) -> None:
        self.needle = _Needle(_Meter(site, source.count), bar)
        super().__init__(source, self.needle, strict=getattr(source, "strict", False))

    def item(self, index: int | Number, read: sources.Reader) -> object:
        return super().item(index, read)[0]

    def __next__(self) -> object:
        """For Python's own iteration, as in `dict(zip(tqdm(keys), values))`."""
        if type(self.needle.position) is int and self.needle.position == 0:
            self.needle.begin()
        try:
            return next(zip(*self.parts))[0]
        except StopIteration:
            self.needle.end(completed=True)
            raise

    def exhausted(self) -> None:
        self.parts[0].exhausted()


class _Items:
    """What a bar made by converted code runs over. tqdm must not look at the real thing."""

    def __init__(self, iterable: object, site: _Site | None) -> None:
        self.iterable, self.site = iterable, site
        #: Under a trace, that of the loop over it.
        self.needle: _Needle | None = None

    def __iter__(self) -> Iterator[Any]:
        return iter(comprehensions.iterate(self.iterable))

    def __reversed__(self) -> Iterator[Any]:
        return reversed(list(self))


def _is_bar(cls: type) -> bool:
    return trust.package_of(cls) == "tqdm" and hasattr(cls, "format_meter")


def _is_instance(value: object) -> TypeGuard[_Bar]:
    return _is_bar(type(value))


def _source_of(bar: object) -> sources.Source | None:
    if not _is_instance(bar) or here.session is None:
        return None
    items = getattr(bar, "iterable", None)
    iterable, site = (items.iterable, items.site) if type(items) is _Items else (items, None)
    source = sources.of(iterable)
    if source is None or not source.is_uniform:
        return None
    if site is not None:
        progress = Progress(source, site, None)
        cast(_Items, bar.iterable).needle = progress.needle
        return progress
    if bar.disable or not context.is_direct():
        return source
    return Progress(source, _Site(user_location()), bar)


def _is_constant(value: object) -> bool:
    return not escape.is_unknown(value) and type(value).__hash__ is not None


def _make(
    cls: Callable[..., _Bar], iterable: object = None, *args: object, **options: object
) -> object:
    """What `tqdm(iterable, ...)` gives in converted code."""
    source = sources.of(iterable)
    names = ("desc", "total", "leave", "file")
    if source is None or not source.is_uniform or len(args) > len(names):
        return foreign.unknown(cls)(iterable, *args, **options)
    options = dict(zip(names, args), **options)
    if isinstance(options.get("total"), Symbolic | jax.core.Tracer | None):
        options.pop("total", None)
    known = {"total": source.count} if type(source.count) is int else {}
    if context.is_direct():
        bar, site = cls(**known | options), None
    elif all(map(_is_constant, options.values())):
        bar = cls(**known | options | {"disable": True})
        site = _Site(user_location(), cls, tuple(options.items()))
    else:
        return foreign.unknown(cls)(iterable, **options)
    bar.iterable = _Items(iterable, None if options.get("disable") else site)
    return bar


def _overload(fn: object) -> Callable[..., Any] | None:
    if isinstance(fn, type) and _is_bar(fn):
        return functools.partial(_make, fn)
    if type(fn) is FunctionType and fn.__name__ in _RANGES and "tqdm" in fn.__globals__:
        cls = fn.__globals__["tqdm"]
        return lambda *args, **options: _make(cls, calls.call(range)(*args), **options)
    is_ours = type(getattr(getattr(fn, "__self__", None), "iterable", None)) is _Items
    is_closing = getattr(fn, "__name__", None) in ("__enter__", "__exit__", "close")
    if is_ours and is_closing and callable(fn) and not context.is_staging():
        return fn  # As unknown callees, they would have a staged list made into a plain one.
    return None


def _before_reading(bar: object, name: str) -> None:
    """A staged loop only tells its bar now and then how far it is."""
    if not _is_instance(bar):
        return
    needle = getattr(getattr(bar, "iterable", None), "needle", None)
    if context.is_staging() or (needle is not None and type(needle.done) is not int):
        raise Refusal(causes.READS_PROGRESS.of(name=name))
    if needle is not None:
        bar.n = bar.last_print_n = getattr(bar, "initial", 0) + needle.done


LIBRARY = Library(
    ("tqdm",),
    judge=lambda fn, module: Rule(overload=_overload(fn)),
    source=_source_of,
    moving=dict.fromkeys(["n", "last_print_n", "last_print_t", "format_dict"], _before_reading),
)
