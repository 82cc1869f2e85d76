"""The gate: every callee is classified before it runs.

It is overloaded, the user's own code to convert, known to have no effects, or unknown.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, MethodType, MethodWrapperType, ModuleType
from typing import Any

import jax

from autolist.errors import ConversionError
from autolist.runtime.branching import distribute
from autolist.runtime.core import context, nodes, trust
from autolist.runtime.core.context import here
from autolist.runtime.dispatch import boundary, foreign, generators, recursion
from autolist.runtime.dispatch.callbacks import Converted
from autolist.runtime.heap import births, journal
from autolist.runtime.looping import handover
from autolist.runtime.values import unseen_views
from autolist.runtime.values.choice import Choice, Method

Function = Callable[..., Any]


def call(fn: Any) -> Function:
    """What to call in place of `fn`."""
    if (session := here.session) is None:
        return fn
    registry = session.gate.rules
    if (overload := registry.overloads.get(id(fn))) is not None:
        return overload
    kind = type(fn)
    if kind is FunctionType:
        return _function(fn)
    if kind is MethodType or kind is BuiltinFunctionType or kind is MethodWrapperType:
        for find in () if type(fn.__self__) is ModuleType else registry.method_overloads:
            if (overload := find(fn, fn.__self__)) is not None:
                return overload
        if kind is MethodType and (
            isinstance(fn.__func__, Converted)
            or type(fn.__func__) is FunctionType
            and trust.is_user_code(fn.__func__)
        ):
            return MethodType(call(fn.__func__), fn.__self__)
    elif trust.is_marked(fn, trust.PURE):
        return foreign.vouched_for(fn)
    elif isinstance(fn, Converted):
        return _with_options(fn)
    elif isinstance(fn, functools.partial) and kind.__call__ is functools.partial.__call__:
        return functools.partial(call(fn.func), *fn.args, **fn.keywords)
    elif kind is Choice:
        return lambda *args, **kwargs: distribute.over(
            fn, lambda option: call(option)(*args, **kwargs)
        )
    elif kind is Method:
        return lambda *args, **kwargs: distribute.over(
            fn.choice, lambda option: call(getattr(option, fn.name))(*args, **kwargs)
        )
    elif isinstance(fn, type):
        return _constructor(fn)
    elif not callable(fn):
        return fn
    elif (
        type(method := kind.__call__) is FunctionType
        and trust.is_user_code(method)
        and not trust.is_marked(fn, trust.UNCONVERTED)
    ):
        return MethodType(call(method), fn)
    return foreign.wrapped(fn)


def gated(fn: object) -> Function:
    """`fn`, for a builtin to call back. It goes through the gate at each call."""
    return lambda *args: call(fn)(*args)


def _function(fn: FunctionType) -> Function:
    if fn.__dict__:
        if trust.is_marked(fn, trust.PURE):
            return foreign.vouched_for(fn)
        if trust.is_marked(fn, trust.UNCONVERTED):
            return foreign.unknown(fn)
    if not trust.is_user_code(fn) and not trust.is_polyfill(fn.__code__):
        return foreign.wrapped(fn)
    if boundary.is_generated(fn):
        return fn
    if _is_made_by_dataclass(fn):
        return _generated_by_dataclass(fn) if fn.__name__ == "__init__" else fn
    try:
        twin = context.gate().twin(fn)
    except ConversionError:
        return foreign.unknown(fn, f"`{fn.__qualname__}`, whose source is not available,")
    return chosen(fn, twin)


def is_convertible(fn: FunctionType | Converted) -> bool:
    """Whether calling the user's `fn` through the gate runs converted code."""
    if isinstance(fn, Converted) or boundary.is_generated(fn) or trust.is_marked(fn, trust.PURE):
        return True
    try:
        if trust.is_marked(fn, trust.UNCONVERTED):
            return False
        if fn.__code__.co_flags & inspect.CO_GENERATOR:
            return generators.maker(fn) is not None
        return context.gate().twin(fn) is not fn
    except ConversionError:
        return False


def chosen(fn: FunctionType, twin: FunctionType) -> Function:
    """What to call for the user's `fn`, which `twin` is converted from unless it is `fn` itself."""
    if twin is fn:
        is_generator = fn.__code__.co_flags & inspect.CO_GENERATOR
        return is_generator and generators.maker(fn) or foreign.unknown(fn)
    journal.watch(twin)
    if (recursive := recursion.entered(fn, twin)) is not None:
        return recursive
    is_often_called = context.is_direct() and handover.is_due(fn)
    return handover.either(fn, twin) if is_often_called and trust.is_user_code(fn) else twin


def _is_made_by_dataclass(fn: FunctionType) -> bool:
    names = ("__init__", "__setattr__", "__new__")
    return fn.__code__.co_filename == "<string>" and fn.__name__ in names


def _generated_by_dataclass(fn: FunctionType) -> Function:
    """It has no source, so the factories and the `__post_init__` that it calls are unconverted."""

    def run(instance: object, /, *args: object, **kwargs: object) -> None:
        births.stored(instance, *args, *kwargs.values())

        def make() -> object:
            fn(instance, *args, **kwargs)
            return instance

        given = *args, *kwargs.values(), *nodes.children(instance)
        foreign.making(type(instance), make, given)
        unseen_views.note(
            instance, [getattr(type(instance), "__post_init__", None)], (args, kwargs)
        )

    return run


def _with_options(converted: Converted) -> Function:
    def run(*args: object, **kwargs: object) -> jax.Array | None:
        outer = here.options
        here.options = outer if converted._options is None else converted._options.within(outer)
        try:
            return converted._resolve()(*args, **kwargs)
        finally:
            here.options = outer

    return run


def _constructor(cls: Any) -> Function:
    init, new = cls.__init__, cls.__new__
    is_ordinary = type(cls).__call__ is type.__call__
    if (
        is_ordinary
        and type(init) is FunctionType
        and trust.is_user_code(init)
        and type(new) is BuiltinFunctionType
        or is_ordinary
        and isinstance(init, Converted)
        and new is object.__new__
    ):

        def construct(*args: object, **kwargs: object) -> object:
            instance = births.new(new(cls) if new is object.__new__ else new(cls, *args, **kwargs))
            if (result := call(init)(instance, *args, **kwargs)) is not None:
                raise TypeError(f"__init__() should return None, not '{type(result).__name__}'")
            return instance

        return construct
    if issubclass(cls, BaseException) and type(init) is not FunctionType:
        return _making(cls) if type(new) is BuiltinFunctionType else cls
    is_record = (
        issubclass(cls, tuple)
        and type(new) is FunctionType
        and new.__code__.co_filename == "<string>"
    )
    if is_ordinary and is_record:
        return cls
    if is_ordinary and init is object.__init__ and new is object.__new__:
        return _making(cls)
    return foreign.wrapped(cls)


def _making(cls: type) -> Function:
    return lambda *args, **kwargs: births.new(cls(*args, **kwargs))
