"""JAX's own effects, in a traced call that may be undone and tried again.

What the first attempt traced stays in the caller's program. Its writes to a Ref can be taken back,
by writing the old value after them. Any other effect rules out a second attempt.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

import jax
from jax.extend import core

from autolist.runtime.core import context, trust
from autolist.runtime.core.context import here

#: The names of the functions by which a program gets an effect, besides those of Refs.
STAGED = frozenset(
    "print debug_print callback debug_callback io_callback breakpoint check debug_check".split()
)

ON_REFS = frozenset(["get", "swap", "addupdate", "new_ref", "empty_ref", "freeze", "free_ref"])


def may_be_tried_again() -> bool:
    is_ruled_out = here.session is None or here.session.irreversible
    return not (is_ruled_out or context.is_direct() or context.is_staging())


def save_refs(values: Iterable[object]) -> None:
    """Call before tracing anything that may write to the Refs among `values`."""
    for ref in values:
        if isinstance(ref, jax.Ref) and may_be_tried_again():
            session, region = context.session(), context.region()
            if region.parent is not None or not context.is_current(region):
                session.irreversible = True  # The old value would not outlast this trace.
            elif id(ref) not in session.refs:
                session.refs[id(ref)] = ref, ref[...]


def restore_refs() -> None:
    saved, context.session().refs = context.session().refs, {}
    for ref, value in saved.values():
        ref[...] = value


def note(eqns: Sequence[core.JaxprEqn], operands: Iterable[object]) -> None:
    """Call before these equations join the caller's program."""
    save_refs(operands)
    if may_be_tried_again() and any(_is_lasting(eqn, ON_REFS) for eqn in eqns):
        context.session().irreversible = True


def note_call(fn: object, args: Iterable[object]) -> None:
    """Call before a library's callable runs."""
    save_refs([getattr(fn, "__self__", None), *args])
    if trust.name_of(fn) in STAGED:
        context.session().irreversible = True


def note_jitted(fn: object, args: Sequence[object], kwargs: Mapping[str, object]) -> None:
    """Call after a library's callable has run. It may be the user's jitted helper."""
    inner = getattr(fn, "__wrapped__", None)
    if hasattr(type(fn), "trace") and not trust.takes_arrays(inner) and may_be_tried_again():
        eqns = fn.trace(*args, **kwargs).jaxpr.eqns  # type: ignore[attr-defined]
        if any(_is_lasting(eqn, frozenset()) for eqn in eqns):
            context.session().irreversible = True


def _is_lasting(eqn: core.JaxprEqn, harmless: frozenset[str]) -> bool:
    # A second bar does no harm, and a run-time check only fails where Python would.
    is_ours = (
        eqn.params.get("name") == "staged_progress" or eqn.primitive.name == "custom_vmap_call"
    )
    if not eqn.effects or is_ours or eqn.primitive.name in harmless:
        return False
    inner = [part for jaxpr in core.jaxprs_in_params(eqn.params) for part in jaxpr.eqns]
    return not inner or any(_is_lasting(part, harmless) for part in inner)
