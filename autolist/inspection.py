"""`explain`: runs a function, directly and traced, and collects what became of each loop."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import jax

from autolist import api, conversion, source
from autolist.errors import ConversionError, Location
from autolist.explanation import Explanation, Trial
from autolist.ir import history, printer
from autolist.outline import Decisions, Outline, is_array
from autolist.passes import pipeline
from autolist.runtime.core import context, reach
from autolist.runtime.core.context import Options, Session
from autolist.runtime.core.refusal import Abandon
from autolist.runtime.dispatch import boundary
from autolist.runtime.looping import report

T = TypeVar("T")
Function = Callable[..., object]
Args = tuple[object, ...]
Keywords = dict[str, object]

_DIRECT, _TRACED = "Called directly", "Under jit, with only the arrays traced"


def explain(fn: Callable[..., Any], /, *args: object, **kwargs: object) -> Explanation:
    """What becomes of each loop and list of `fn` for these arguments, and why.

    It calls `fn` once, on a copy of the arguments, and traces it as `jax.jit` would unless that
    would repeat an effect. Given `jax.jit(fn)`, it only traces. A refusal is shown, not raised.
    """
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
    session = Session(api.GATE) if only_traced else _Rehearsal(api.GATE)
    runs = [_traced(outline, session, fn, args, kwargs)]
    if not only_traced:
        runs.insert(0, _direct(outline, fn, args, kwargs))
    text = "\n".join(lines[start.line - 1 : tree.end_lineno])
    return Explanation(original.__qualname__, start, text, generated, tuple(runs))


class _Effect(Abandon):
    """The trace got as far as something that could not be undone."""


class _Rehearsal(Session):
    """A call that stops just before its first effect."""

    def __setattr__(self, name: str, value: object) -> None:
        if name == "irreversible" and value:
            raise _Effect
        super().__setattr__(name, value)


class _Findings:
    """What one run decided for each loop, and what its nests went through."""

    def __init__(self, outline: Outline, title: str, unstaged: str) -> None:
        self.outline, self.title, self.unstaged = outline, title, unstaged
        self.decisions: Decisions = {}
        self.record = history.Recording()

    def observe(self, session: Session, call: Callable[[], object], undo: bool) -> None:
        def watched() -> None:
            journal = context.region().journal
            try:
                call()
            finally:
                self.decisions.update(session.decisions)
                if undo and journal is not None:
                    journal.undo()
            session.decisions.clear()  # The table takes the place of the warning.

        with history.recording(self.record):
            boundary.run(lambda: watched, Options(), (), {}, session)

    def trial(self, problem: str = "") -> Trial:
        decisions, nests = dict(self.decisions), []
        for where, decision in self.decisions.items():
            if isinstance(how := decision.outcome, report.Staged):
                rewrites = tuple(sorted({*how.rewrites, *self.record.notes.get(where, ())}))
                backend = self.record.backends.get(where, "")
                how = dataclasses.replace(how, rewrites=rewrites, backend=backend)
                decisions[where] = dataclasses.replace(decision, outcome=how)
                nests += [self.record.nests[where]] if where in self.record.nests else []
        show = functools.cache(printer.show)  # Most passes leave most programs alone.
        stages = tuple(
            (name, "\n".join(show(nest[name]) for nest in nests if name in nest))
            for name in pipeline.STAGES
        )
        rows = self.outline.rows(decisions, self.unstaged, complete=not problem)
        return Trial(self.title, rows, problem, stages)


def _call(fn: Function, args: Args, kwargs: Keywords) -> object:
    """`fn` as a call of its own, so that its result is checked as any other's would be."""
    return api.convert(fn)(*args, **kwargs)


def _direct(outline: Outline, fn: Function, args: Args, kwargs: Keywords) -> Trial:
    found = _Findings(outline, _DIRECT, "Python")
    call = functools.partial(_call, *_copied(fn, args, kwargs))
    try:
        found.observe(Session(api.GATE), call, undo=False)
    except ConversionError as error:
        return found.trial(f"Refused: {error}")
    return found.trial()


def _traced(
    outline: Outline, session: Session, fn: Function, args: Args, kwargs: Keywords
) -> Trial:
    found = _Findings(outline, _TRACED, "unrolled")
    fn, args, kwargs = _copied(fn, args, kwargs)
    leaves, structure = jax.tree.flatten((args, kwargs))
    arrays = {i: x for i, x in enumerate(leaves) if is_array(x)}

    def trace(tracers: dict[int, Any]) -> None:
        values = jax.tree.unflatten(
            structure, [tracers.get(i, leaf) for i, leaf in enumerate(leaves)]
        )
        found.observe(session, functools.partial(_call, fn, *values), undo=True)

    try:
        jax.eval_shape(trace, arrays)
    except _Effect:
        note = (
            "Not traced, as that could repeat an effect. `explain(jax.jit(fn), ...)` only traces."
        )
        return Trial(_TRACED, (), note)
    except Exception as error:
        what = "Refused" if isinstance(error, ConversionError) else type(error).__name__
        return found.trial(f"{what}: {error}")
    return found.trial()


def _copied(fn: Function, args: Args, kwargs: Keywords) -> tuple[Function, Args, Keywords]:
    """Copies that alias each other as the originals do. JAX's arrays never change, so they stay."""
    memo = {id(x): x for x in jax.tree.leaves((args, list(kwargs.values()))) if _is_fixed(x)}

    def copied(value: T) -> T:
        before = dict(memo)
        try:
            return copy.deepcopy(value, memo)
        except (TypeError, copy.Error):  # A file or a generator, say.
            memo.clear()
            memo.update(before)
            return value

    return copied(fn), tuple(map(copied, args)), {k: copied(v) for k, v in kwargs.items()}


def _is_fixed(value: object) -> bool:
    return isinstance(value, jax.Array) or inspect.ismodule(value)


def _bound(fn: Function, args: Args, kwargs: Keywords) -> dict[str, Any]:
    with contextlib.suppress(TypeError, ValueError):
        bound = reach.signature_of(fn).bind(*args, **kwargs)
        bound.apply_defaults()
        return bound.arguments
    return {}
