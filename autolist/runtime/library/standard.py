"""The parts of the standard library that need only a few lines each."""

from __future__ import annotations

import collections
import dataclasses
import functools
import types
from collections import deque
from typing import Any

from autolist.runtime.core.rules import Effects, Function, Library, Rule, Trait
from autolist.runtime.dispatch import foreign
from autolist.runtime.dispatch.comprehensions import extend, iterate
from autolist.runtime.heap import births
from autolist.runtime.library.overloading import Overloads
from autolist.runtime.looping.producers import Producer
from autolist.runtime.values import containers

overloads = Overloads({id(functools.partial): functools.partial})


@overloads(types.SimpleNamespace, collections.defaultdict, choices=False)
def _container(original: Function, /, *args: object, **options: object) -> object:
    return births.new(original(*args, **options))


@overloads(deque)
def _deque(original: Function, /, *args: object, **options: object) -> object:
    if args:
        if isinstance(args[0], Producer) or containers.has_runs(containers.contents(args[0])):
            extend(queue := births.new(deque[object]((), *args[1:], **options)), args[0])  # type: ignore[call-overload]
            return queue
    return births.new(original(*map(iterate, args), **options))


@overloads(dataclasses.replace)
def _replace(original: Function, instance: Any, /, **changes: object) -> object:
    fields = dataclasses.fields(instance) if dataclasses.is_dataclass(instance) else ()
    given = instance, *changes.values(), *(getattr(instance, x.name, None) for x in fields)
    return births.new(foreign.making(type(instance), lambda: original(instance, **changes), given))


_HARMLESS, _READS_FRAME = Rule(is_harmless=True), Rule(Effects.READS_FRAME)
_DESCRIBES = Rule(Effects.READS_FRAME, is_harmless=True)


def _judge_helper(fn: object, module: str) -> Rule | None:
    if fn is collections.namedtuple:
        return _DESCRIBES
    if module == "functools":  # What `total_ordering` adds only calls the other comparisons.
        return _HARMLESS if "_from_" in getattr(fn, "__qualname__", "") else None
    is_bound = isinstance(getattr(fn, "__self__", None), deque | dict)  # As `queue.append` is.
    return _HARMLESS if callable(fn) and module != "collections.abc" and not is_bound else None


_STATISTICS = """NormalDist correlation covariance fmean geometric_mean harmonic_mean
    linear_regression mean median median_grouped median_high median_low mode multimode pstdev
    pvariance quantiles stdev variance"""
_METHODS = """as_integer_ratio conjugate is_integer limit_denominator
    cdf inv_cdf overlap pdf quantiles zscore"""
_PURE = Rule(Effects.PURE_ON_HOST, methods=frozenset(_METHODS.split()))
_TRAITS = Trait.HARMLESS, Trait.INERT_CLASSES

LIBRARIES = (
    Library(
        ("collections", "functools", "_functools"),
        _TRAITS,
        overloads=overloads,
        judge=_judge_helper,
    ),
    Library(("dataclasses",), _TRAITS, judge=lambda fn, module: _HARMLESS),
    Library(("typing", "inspect"), _TRAITS, judge=lambda fn, module: _DESCRIBES),
    Library(("abc", "numbers"), (Trait.INERT_CLASSES,)),
    Library(("enum",), (Trait.INERT_CLASSES,), judge=lambda fn, module: _READS_FRAME),
    Library(
        ("warnings", "_warnings", "logging", "traceback", "sys", "pdb"),
        judge=lambda fn, module: _READS_FRAME,
    ),
    Library(
        ("fractions", "statistics"),
        listed=(("fractions", "Fraction", _PURE), ("statistics", _STATISTICS, _PURE)),
    ),
)
