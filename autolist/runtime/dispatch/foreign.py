"""Calling code that is not converted: a library's, or any that may have effects.

An unknown callee must run once each time Python would run it, so it ends any attempt at staging.
"""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Callable, Container, Iterator, Sequence
from types import FunctionType
from typing import Any, TypeVar

import jax
import numpy as np

from autolist import causes
from autolist.runtime.core import context, effects, interrupts, nodes, rules, streams, trust
from autolist.runtime.core.context import here
from autolist.runtime.core.refusal import Refusal, raised_at
from autolist.runtime.core.rules import Arguments, Callbacks, Effects, Keywords, Rule
from autolist.runtime.dispatch import callbacks, escape, padded_calls, views
from autolist.runtime.heap import births, references, storage
from autolist.runtime.looping import producers, screening
from autolist.runtime.numeric import numbers
from autolist.runtime.numeric.numbers import Number
from autolist.runtime.values import unseen_views, vetting

T = TypeVar("T")
_NO_CONTAINERS = float, int, np.ndarray, np.generic, Number
Function = Callable[..., Any]


def wrapped(fn: Function, rule: Rule | None = None) -> Function:
    """What to call in place of a library's `fn`, by its own rule unless another is given."""
    rule = rule or trust.rule_of(fn)
    if rule.overload is not None:
        return rule.overload
    if rule.effects is Effects.PURE_ON_HOST:
        return functools.partial(on_host, fn, rule)
    if rule.effects is Effects.TRACEABLE:
        return _traceable(fn, rule)
    return fn if rule.effects is Effects.READS_FRAME and escape.is_calm() else unknown(fn)


def vouched_for(fn: Function) -> Function:
    """What to call in place of a function that is marked `pure`."""
    rule = trust.rule_of(fn)
    view = rule.view or trust.rule_of(getattr(fn, "__wrapped__", None)).view
    return _traceable(fn, Rule(Effects.TRACEABLE, callbacks=rule.callbacks, view=view))


def _hand_over(*roots: object) -> None:
    """Make ready all that unconverted code can reach from `roots`."""
    escape.expose(*roots)
    if context.session().has_choices and not context.is_direct():
        vetting.Survey(*roots).require_uninspected()


def _traceable(fn: Function, rule: Rule) -> Function:
    is_pure = trust.is_marked(fn, trust.PURE)
    is_jitted = hasattr(type(fn), "lower")
    # As `jax.grad(f)` is, which runs the user's `f` unconverted, and only in a loop checks it.
    inner = getattr(fn, "__wrapped__", None) if type(fn) is FunctionType and not is_pure else None
    is_wrapper = type(inner) is FunctionType and trust.is_user_code(inner)

    def run(*args: object, **kwargs: object) -> object:
        callee, args, kwargs = views.up_to_date(fn, args, kwargs)
        if callee is not fn:
            return _traceable(callee, rule)(*args, **kwargs)
        if may_keep := (is_wrapper or rule.tracking is not None) and not context.is_staging():
            births.hand_over(fn, args, kwargs)
        result = run_as_it_is(*args, **kwargs)
        if may_keep:
            births.hand_over(result, args, kwargs)
        else:
            births.made_by(result, fn, args, kwargs)
        if isinstance(fn, type):  # An Equinox module's `__init__` runs unconverted.
            init = inspect.unwrap(fn.__init__)  # type: ignore[misc]
            unseen_views.note(result, [init], (args, kwargs))
        return result

    def run_as_it_is(*args: object, **kwargs: object) -> object:
        if rule.callbacks is not Callbacks.NONE:
            args, kwargs = callbacks.converted(rule.callbacks, args, kwargs)
        if escape.is_calm():
            return views.of_call(fn, rule, args, kwargs, fn(*args, **kwargs))
        callables = [fn, *(value for value in (*args, *kwargs.values()) if callable(value))]
        if is_pure or not (context.is_staging() or is_jitted):
            _hand_over(*callables)
        is_staging, hidden = context.is_staging(), []
        if is_staging or effects.may_be_tried_again():
            hidden = vetting.user_code_in(*callables, *vetting.holders_in((args, kwargs)))
        if is_staging:
            for value in args:
                screening.before_consuming(value)
        elif effects.may_be_tried_again():
            effects.note_call(fn, [*args, *kwargs.values()])
            if is_jitted and rule.tracking is not None:  # It does not show its program's effects.
                hidden += vetting.user_code_in(getattr(fn, "__wrapped__", None))
            vetting.make_undoable(callables, hidden)
        return _with_arrays(fn, rule, args, kwargs, hidden)

    return run


def _with_arrays(
    fn: Function, rule: Rule, args: Arguments, kwargs: Keywords, hidden: list[object]
) -> object:
    """Call a library, giving it arrays for symbolic numbers if it needs them.

    `hidden` is the user's code that it may run unconverted.
    """

    is_pure = trust.is_marked(fn, trust.PURE)

    def vetted(callee: Function, args: Arguments, kwargs: Keywords) -> object:
        if rule.tracking is None:
            return watched_call(callee, args, kwargs, ())
        with rule.tracking([fn, *args, *kwargs.values()]) as tracked:
            return watched_call(callee, args, kwargs, tracked)

    def watched_call(
        callee: Function, args: Arguments, kwargs: Keywords, tracked: Container[int]
    ) -> object:
        call = functools.partial(callee, *args, **kwargs)
        if not context.is_staging():
            result = call()
            if rule.tracking is None:
                effects.note_jitted(fn, args, kwargs)
            return result
        if hidden:
            what = f"{_quoted(hidden[0])}, which a library calls unconverted,"
            return vetting.Survey(*hidden, args, kwargs).run(what, call, tracked)
        # `pure` is the user's word, but a change to an argument is easy to see.
        watched = list(escape.everything_in((args, kwargs))) if is_pure else []
        watched += filter(None, map(vetting.may_keep_state, (fn, *filter(callable, args))))
        return vetting.leaving_alone(watched, _quoted(fn), call) if watched else call()

    def on_plain(args: Arguments, kwargs: Keywords) -> object:
        if rule.callbacks is Callbacks.MAPPED or not padded_calls.is_needed(args, kwargs):
            return views.of_call(fn, rule, args, kwargs, vetted(fn, args, kwargs))
        if (converted := padded_calls.in_place_of_jit(fn)) is not None:
            return converted(*args, **kwargs)
        return vetted(padded_calls.lifted(fn, rule), args, kwargs)

    region = context.region()

    def on_one_option(plain: tuple[Arguments, Keywords]) -> object:
        """A choice among the arguments gives a branch, which must know what was made in it."""
        result = on_plain(*plain)
        return result if context.region() is region else births.made_by(result, fn, plain)

    def attempt(numbers: bool) -> object:
        return escape.with_plain_values(
            (args, kwargs), on_one_option, numbers=numbers, arrays=False
        )

    if rule.takes_numbers or getattr(fn, "takes_numbers", None) is True:
        return attempt(numbers=False)
    # The user's own code would do Python's arithmetic on them, which an array cannot imitate.
    has_numbers = any(type(part) is Number for part in escape.everything_in((args, kwargs)))
    passes_them_on = is_pure or rule.callbacks is Callbacks.MAPPED
    if not has_numbers or not (passes_them_on or callbacks.wraps_user_code(fn)):
        return attempt(numbers=True)
    try:
        return attempt(numbers=False)
    except (Exception, Refusal) as error:
        interrupts.let_through(error)
        # If converted code ran, it may have changed things.
        if raised_at(error) is not None or getattr(error, "effect", False):
            raise
    if is_pure and not kwargs and all(numbers.kind_of(x) and numbers.is_static(x) for x in args):
        try:
            return numbers.on_host(fn, args)
        except (Exception, Refusal) as error:
            interrupts.let_through(error)
    return attempt(numbers=True)


def _quoted(fn: object) -> str:
    return f"`{getattr(fn, '__qualname__', type(fn).__name__)}`"


def on_host(fn: Function, rule: Rule, /, *args: object, **kwargs: object) -> object:
    """Call a function that is pure on the host."""
    if here.session is not None and here.session.array_writes:
        _, args, kwargs = views.up_to_date(fn, args, kwargs)
    given = (*args, *kwargs.values())
    if escape.is_calm():
        args = tuple(map(producers.unwrapped, args))
        result = fn(*args, **kwargs)
    elif (rule.writes is not None and rule.writes(fn, args, kwargs)) or any(
        callable(arg) and not isinstance(arg, type) for arg in given
    ):
        return unknown(fn)(*args, **kwargs)
    else:
        for value in given:
            screening.before_consuming(value)
        apply = rule.on_numbers or on_numbers
        result = escape.with_plain_values((args, kwargs), lambda x: apply(fn, *x), numbers=False)
    if rule.fetches or isinstance(result, _NO_CONTAINERS):
        return result
    given += (getattr(fn, "__self__", None),)
    holds_unseen = any(isinstance(x, np.ndarray) and x.dtype.hasobject for x in given)
    return result if holds_unseen else births.made_by(result, *given)


def on_numbers(fn: Function, args: Arguments, kwargs: Keywords) -> object:
    """`Rule.on_numbers` for a function that only takes numbers that no data decides."""
    if Number not in map(type, args):
        try:
            return fn(*args, **kwargs)
        except Refusal:  # There may be numbers deeper down, as in `np.array([i, 1])`.
            kinds = set(map(type, escape.everything_in((args, kwargs))))
            if Number not in kinds or any(issubclass(kind, Iterator) for kind in kinds):
                raise
    leaves, structure = jax.tree.flatten((args, kwargs))
    if not all(map(numbers.is_static, leaves)):
        raise Refusal(causes.HOST_FUNCTION.of(name=fn.__name__))

    def replayed(*values: object) -> object:
        args, kwargs = jax.tree.unflatten(structure, values)
        return fn(*args, **kwargs)

    return numbers.on_host(replayed, leaves)


def unknown(fn: Function, what: str | None = None) -> Function:
    """A callee that may do anything.

    It may also keep its arguments, so a list that it has been given is no longer private: from
    then on that list is treated like the caller's, and cannot leave with a traced length.
    """

    def run(*args: object, **kwargs: object) -> object:
        args = tuple(map(storage.latest, args))
        args = tuple(map(producers.unwrapped, args))
        if not context.is_staging():
            births.note_arguments(*args, *kwargs.values())
            births.hand_over(fn, args, kwargs)
        births.hand_over(result := call(*args, **kwargs), args, kwargs)
        # If the user's own function has kept what it returns, that can be found from it.
        if type(fn) is FunctionType and not context.is_direct() and trust.is_user_code(fn):
            births.made_by(result, fn, args, kwargs)
        return unseen_views.note(result, [fn], (args, kwargs))

    def call(*args: object, **kwargs: object) -> object:
        if escape.is_calm():
            return fn(*args, **kwargs)
        if context.is_staging() or rules.current().arrays:
            raise vetting.may_have_effects(what or _quoted(fn), fn)
        births.lose_track()
        _hand_over(fn, args, kwargs)
        if context.is_direct():
            return fn(*args, **kwargs)
        # In place, as it may change its arguments or keep them.
        args, kwargs = escape.made_plain((args, kwargs))
        return streams.note_opened(fn(*args, **kwargs))

    return run


def making(cls: type, make: Callable[[], T], given: Sequence[object]) -> T:
    """`make()`, which initialises a dataclass from the `given` values and returns it."""
    fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    callees: list[object] = [x.default_factory for x in fields if callable(x.default_factory)]
    if hasattr(cls, "__post_init__"):
        callees += [cls, cls.__post_init__, *given]
    if all(type(callee) is type and callee.__module__ == "builtins" for callee in callees):
        instance = make()
        for field in (x for x in fields if x.default_factory in (list, dict, set)):
            if not any(getattr(instance, field.name, None) is value for value in given):
                births.new(getattr(instance, field.name, None))
        return instance
    _hand_over(*callees)
    if context.is_staging() or rules.current().arrays:
        survey = vetting.Survey(*callees)
        instance = survey.run(f"making a {cls.__name__}", make)
        held = nodes.children(instance) or [getattr(instance, x.name, None) for x in fields]
        births.made_by(tuple(held), cls.__init__, *given, *survey.reached)  # type: ignore[misc]
        return instance
    if not escape.is_calm():
        births.lose_track()
    births.hand_over(*callees)
    births.hand_over(instance := make())
    return births.made_by(instance, *callees, *given, *references.class_data(cls))
