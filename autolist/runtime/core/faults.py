"""Errors that only show at run time.

Staged code carries the code of its first error, and the call checks it once, outside every branch.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from autolist import causes
from autolist.errors import ConversionError, Location
from autolist.runtime.core import avals, buffer, context, exporting
from autolist.runtime.core.context import here
from autolist.runtime.core.refusal import user_location
from autolist.runtime.core.symbolic import Numeric

T = TypeVar("T")


class CapacityExceeded(ConversionError):
    """A list, or a loop being differentiated, outgrew the room that was set aside for it."""


class Fault(NamedTuple):
    kind: type[BaseException]
    message: str
    where: Location | None

    def error(self, values: Sequence[Any]) -> Exception:
        place = f" at {self.where}" if self.where else ""
        return RuntimeError(f"{self.kind.__name__}{place}: {self.message.format(*values)}")


def checks_enabled() -> bool:
    return here.options.checks


def _traced(value: object) -> Any:
    """The array behind a symbolic Python number, and anything else as it is."""
    return value.array() if isinstance(value, Numeric) else value


def require(ok: object, kind: type[BaseException], message: str, *values: object) -> None:
    """Raise `kind` unless `ok`: now if that is known, and otherwise when the program runs."""
    if ok is True or (not checks_enabled() and is_unknown(ok)):
        return
    if isinstance(ok, Numeric) and ok.is_checked_on_host():
        return
    ok = _traced(ok)
    if not isinstance(ok, jax.core.Tracer):
        if ok:
            return
        raise kind(message.format(*("?" if is_unknown(value) else value for value in values)))
    numbers = [jnp.asarray(_traced(value)).astype(np.int32) for value in values]
    fault = Fault(kind, message, user_location())
    if here.region is not None and context.is_current(here.region):
        record((lax.select(ok, np.int32(0), np.int32(code_of(fault))), *numbers))
    else:
        failed = ~ok if (alive := reached()) is None else ~ok & alive
        check((failed.astype(np.int32), *numbers), [fault])


def refuse_unless(
    ok: object, cause: causes.Cause, kind: type[ConversionError] = ConversionError
) -> None:
    """`require`, for a limit of compiled code, where Python itself would raise nothing."""
    require(ok, kind, verbatim(cause.message()))


def verbatim(text: str) -> str:
    """`text` as a fault's message, which is a template for `str.format`."""
    return text.replace("{", "{{").replace("}", "}}")


def is_unknown(value: object) -> bool:
    return isinstance(value, jax.core.Tracer | Numeric)


def code_of(fault: Fault) -> int:
    """Number a fault, unless the user means to catch it, which compiled code cannot do."""
    # A limit of compiled code is nothing that Python would raise, so no handler is meant for it.
    for region in context.regions() if fault.kind is not ConversionError else ():
        for handler in region.handlers:
            handler(fault)
    known = context.session().faults
    return known.setdefault(fault, len(known) + 1)


def first(earlier: tuple[Any, ...], later: tuple[Any, ...]) -> tuple[Any, ...]:
    """The first of two faults to happen. Each is `(code, *numbers)`, or `()` if it cannot."""
    if not earlier or not later:
        return earlier or later
    healthy = earlier[0] == 0
    code = lax.select(healthy, later[0], earlier[0])
    if len(later) == 1:
        return code, *earlier[1:]
    # The numbers for the message only change at a fault, so a kernel need not compute them before.
    is_first = lax.bitwise_and(healthy, lax.ne(later[0], np.int32(0)))
    pairs = zip(later[1:], padded(earlier, len(later))[1:], strict=False)
    return code, *(lax.select(is_first, new, old) for new, old in pairs), *earlier[len(later) :]


def padded(fault: tuple[Any, ...], width: int) -> tuple[Any, ...]:
    return (*fault, *[np.int32(0)] * (width - len(fault)))


def record(fault: tuple[Any, ...]) -> None:
    region = context.region()
    region.fault = first(region.fault, fault)


def reached() -> jax.Array | None:
    """Whether Python would get here: a traced flag, or None if it surely would."""
    flags = []
    for region in context.regions():
        if region.predicate is not None:
            flags.append(region.predicate.array())
        if region.fault:
            flags.append(region.fault[0] == 0)
    return functools.reduce(jnp.logical_and, flags) if flags else None


def check(fault: tuple[Any, ...], table: Sequence[Fault]) -> None:
    """Stage the host callback that raises `table[code - 1]` if the code is not 0."""

    def report(code: jax.Array, *values: jax.Array) -> None:
        if code:
            raise table[int(code) - 1].error([int(value) for value in values])

    code, *values = fault
    _once_for_a_batch(report)(_for_host(code, table[0]), *values)


def _for_host(flag: jax.Array, fault: Fault) -> jax.Array:
    cause = causes.EXPORTS_A_CHECK.of(kind=fault.kind.__name__)
    return exporting.for_host(flag, cause, fault.where)


def checked(values: T, failed: jax.Array, fault: Fault) -> T:
    """`values`, which cannot be used without raising `fault` if `failed`.

    For a fault that only spoils these values. Unlike `check` it is no effect, and a program with an
    effect takes about half a millisecond longer to start.
    """

    def report(failed: jax.Array) -> np.ndarray:
        if np.any(failed):
            raise fault.error([])
        return np.ones(np.shape(failed), bool)

    def ask() -> jax.Array:
        answer = jax.ShapeDtypeStruct((), bool)
        return jax.pure_callback(report, answer, failed, vmap_method="expand_dims")

    ok = lax.cond(_for_host(failed, fault), ask, lambda: jnp.asarray(True))

    def passed(value: jax.Array) -> jax.Array:
        aval = jax.typeof(value)
        with buffer.precision(aval.dtype):
            return lax.select(ok, value, avals.blank(aval))

    return jax.tree.map(passed, values)


def _once_for_a_batch(report: Callable[..., None]) -> Callable[..., Any]:
    @jax.custom_batching.custom_vmap
    def once(*fault: jax.Array) -> tuple[()]:
        # The branch spares healthy calls the trip to the host.
        lax.cond(fault[0] != 0, lambda: jax.debug.callback(report, *fault), lambda: None)
        return ()

    @once.def_vmap
    def first_example(size: int, batched: Sequence[bool], *fault: jax.Array) -> tuple[Any, Any]:
        if size:
            at = lax.argmax(fault[0] != 0, 0, np.int32) if batched[0] else 0
            once(*(part[at] if many else part for part, many in zip(fault, batched, strict=True)))
        return (), ()

    return once
