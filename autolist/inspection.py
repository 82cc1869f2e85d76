"""`explain`: runs a function, directly and traced, and collects what became of each loop."""

from __future__ import annotations

import contextlib
import copy
import functools
import inspect
from collections.abc import Callable
from typing import Any

import jax

from autolist import api
from autolist.errors import ConversionError, Location
from autolist.explanation import Explanation, Trial
from autolist.outline import Decisions, Outline, is_array
from autolist.runtime.core import context, reach
from autolist.runtime.core.context import Options, Session
from autolist.runtime.core.refusal import Abandon
from autolist.runtime.dispatch import boundary

_DIRECT, _TRACED = "Called directly", "Under jit, with only the arrays traced"


def explain(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Explanation:
    """What becomes of each loop and list of `fn` for these arguments, and why.

    It calls `fn` once, on a copy of the arguments, and traces it as `jax.jit` would unless that
    would repeat an effect. Given `jax.jit(fn)`, it only traces. A refusal is shown, not raised.
    """
    from autolist import conversion, source

    only_traced = hasattr(type(fn), "lower") and hasattr(fn, "__wrapped__")
    fn = fn.__wrapped__ if only_traced else fn  # type: ignore[attr-defined]
    original = api.original(fn)
    start = Location(original.__code__.co_filename, original.__code__.co_firstlineno)
    try:
        tree = conversion.tree_of(original)
        generated = conversion.generated_source(original)
    except ConversionError as error:
        return Explanation(original.__qualname__, start, "", "", (Trial(_DIRECT, (), str(error)),))
    lines = source.text_of(original).split("\n")
    outline = Outline(tree, start.filename, _bound(fn, args, kwargs))
    runs = [
        _traced(
            outline, Session(api.GATE) if only_traced else _Rehearsal(api.GATE), fn, args, kwargs
        )
    ]
    if not only_traced:
        runs.insert(0, _direct(outline, fn, args, kwargs))
    text = "\n".join(lines[start.line - 1 : tree.end_lineno])
    return Explanation(original.__qualname__, start, text, generated, tuple(runs))


class _Effect(Abandon):
    """The trace got as far as something that could not be undone."""


class _Rehearsal(Session):
    """A call that stops just before its first effect."""

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "irreversible" and value:
            raise _Effect
        super().__setattr__(name, value)


def _observed(session: Session, seen: Decisions, call: Callable[[], Any], undo: bool) -> None:
    def watched() -> None:
        journal = context.region().journal
        try:
            call()
        finally:
            seen.update(session.decisions)
            if undo and journal is not None:
                journal.undo()
        session.decisions.clear()  # The table takes the place of the warning.

    boundary.run(lambda: watched, Options(), (), {}, session)


def _call(fn: Any, args: Any, kwargs: Any) -> Any:
    """`fn` as a call of its own, so that its result is checked as any other's would be."""
    return api.convert(fn)(*args, **kwargs)


def _direct(outline: Outline, fn: Any, args: Any, kwargs: Any) -> Trial:
    seen: Decisions = {}
    call = functools.partial(_call, *_copied(fn, args, kwargs))
    try:
        _observed(Session(api.GATE), seen, call, undo=False)
    except ConversionError as error:
        return Trial(_DIRECT, outline.rows(seen, "Python", complete=False), f"Refused: {error}")
    return Trial(_DIRECT, outline.rows(seen, "Python"))


def _traced(outline: Outline, session: Session, fn: Any, args: Any, kwargs: Any) -> Trial:
    seen: Decisions = {}
    fn, args, kwargs = _copied(fn, args, kwargs)
    structure: Any
    leaves, structure = jax.tree.flatten((args, kwargs))
    arrays = {i: x for i, x in enumerate(leaves) if is_array(x)}

    def trace(tracers: dict[int, Any]) -> None:
        values = structure.unflatten([tracers.get(i, leaf) for i, leaf in enumerate(leaves)])
        _observed(session, seen, functools.partial(_call, fn, *values), undo=True)

    try:
        jax.eval_shape(trace, arrays)
    except _Effect:
        note = (
            "Not traced, as that could repeat an effect. `explain(jax.jit(fn), ...)` only traces."
        )
        return Trial(_TRACED, (), note)
    except Exception as error:
        what = "Refused" if isinstance(error, ConversionError) else type(error).__name__
        return Trial(_TRACED, outline.rows(seen, "unrolled", complete=False), f"{what}: {error}")
    return Trial(_TRACED, outline.rows(seen, "unrolled"))


def _copied(fn: Any, args: Any, kwargs: Any) -> tuple[Any, Any, Any]:
    """Copies that alias each other as the originals do. JAX's arrays never change, so they stay."""
    memo = {id(x): x for x in jax.tree.leaves((args, list(kwargs.values()))) if _is_fixed(x)}

    def copied(value: Any) -> Any:
        before = dict(memo)
        try:
            return copy.deepcopy(value, memo)
        except (TypeError, copy.Error):  # A file or a generator, say.
            memo.clear()
            memo.update(before)
            return value

    return copied(fn), tuple(map(copied, args)), {k: copied(v) for k, v in kwargs.items()}


def _is_fixed(value: Any) -> bool:
    return isinstance(value, jax.Array) or inspect.ismodule(value)


def _bound(fn: Any, args: Any, kwargs: Any) -> dict[str, Any]:
    with contextlib.suppress(TypeError, ValueError):
        bound = reach.signature_of(fn).bind(*args, **kwargs)
        bound.apply_defaults()
        return bound.arguments
    return {}
