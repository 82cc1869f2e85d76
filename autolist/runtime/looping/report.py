"""What became of each loop, for `explain` and for the warning about loops that were not staged."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Callable

from autolist import causes
from autolist.errors import Location, StagingWarning
from autolist.runtime.core import context
from autolist.runtime.core.recent import Recent
from autolist.runtime.core.refusal import Refusal, blaming_generator, named, user_location
from autolist.runtime.core.symbolic import Aware
from autolist.runtime.looping import screening, sources
from autolist.runtime.looping.nesting import SHORT

_warned = Recent(4096)


@dataclasses.dataclass(frozen=True)
class Staged:
    """How a loop was compiled."""

    form: str
    #: Each piece of state by name, with its type or, for a list, the way it is kept.
    state: tuple[tuple[str, str], ...] = ()
    lists: tuple[tuple[str, str], ...] = ()
    #: Those made while its body was traced. `ir.history` has the later ones.
    rewrites: tuple[str, ...] = ()
    #: What runs it, and why. Only `explain` fills this in.
    backend: str = ""


@dataclasses.dataclass(frozen=True)
class Decision:
    outcome: Staged | str
    reason: str = ""
    is_worth_warning: bool = False


def staged(where: Location | None, how: Staged, peels: int) -> None:
    reason = (
        f"after {peels} iteration{'s' * (peels > 1)} in which the state's type changes"
        if peels
        else ""
    )
    context.session().decisions[where] = Decision(how, reason)
    context.session().loops_staged += 1


def plain(where: Location | None) -> None:
    context.session().decisions.setdefault(where, Decision("Python", "it touches no JAX value"))


def fused(where: Location | None, generator: str) -> None:
    reason = f"its body runs inside the generator `{generator}`, at each `yield`"
    context.session().decisions.setdefault(where, Decision("fused", reason))


def unstaged(where: Location | None, refusal: Refusal, trips: int) -> None:
    outcome = "Python" if context.is_direct() else "unrolled"
    reason = refusal.message
    if trips > SHORT or not is_decided(where):
        context.session().decisions[where] = Decision(outcome, reason, trips > SHORT)


def long_over(items: object, body: Callable[..., object], item: object) -> None:
    """Call as a loop that staging cannot even try turns out to be long."""
    if not is_decided(user_location()) and screening.reaches_jax(body, item):
        kind = "generator" if isinstance(items, Aware) else type(items).__name__
        what = "Python objects" if isinstance(items, sources.Source) else f"a {kind}"
        one_by_one(f"runs over {named(items, what)}, whose items are taken one by one", items)


def one_by_one(reason: str, items: object = None) -> None:
    """Note a long loop that stays in Python for this `reason`, with no try at staging it."""
    if not screening.is_jit_disabled():
        refusal = blaming_generator(items, causes.ONE_BY_ONE.of(why=reason))
        unstaged(user_location(), refusal, SHORT + 1)


def is_decided(where: Location | None) -> bool:
    known = context.session().decisions.get(where)
    return known is not None and known.is_worth_warning


def warn(decisions: dict[Location | None, Decision]) -> None:
    for where, decision in decisions.items():
        key = where, decision.outcome, context.here.options
        if decision.is_worth_warning and where is not None and not _warned.get(key):
            _warned.put(key, True)
            what = "runs in Python" if decision.outcome == "Python" else "is unrolled"
            warnings.warn_explicit(f"this loop {what}. {decision.reason}", StagingWarning, *where)
