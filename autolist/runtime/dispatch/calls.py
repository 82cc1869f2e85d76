"""The gate: every callee is classified before it runs.

It is overloaded, the user's own code to convert, known to have no effects, or unknown. An unknown
callee must run once for each time Python would run it, so it ends any attempt at staging.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, MethodType, MethodWrapperType
from typing import Any

import jax

from autolist.errors import ConversionError
from autolist.runtime.dispatch import boundary, escape, trust
from autolist.runtime.dispatch.comprehensions import Each
from autolist.runtime.dispatch.text import Text
from autolist.runtime.staging import (
    arithmetic,
    context,
    distribute,
    journal,
    numbers,
    provenance,
    screening,
)
from autolist.runtime.staging.choice import Choice
from autolist.runtime.staging.context import Options, here
from autolist.runtime.staging.numbers import Number
from autolist.runtime.staging.refusal import Refusal
from autolist.runtime.staging.symbolic import Aware

Function = Callable[..., Any]

#: What runs in place of a function, by the function's identity.
FUNCTIONS: dict[int, Function] = {}
#: Each gives what runs in place of a bound method, or None if it is not its concern.
METHODS: list[Callable[[Any, Any], Function | None]] = []
#: The same for the callables of a package that we do not import, by its name.
PACKAGES: dict[str, Callable[[Any], Function | None]] = {}

#: These look at their caller's frame, so nothing may stand between.
_FRAME_READERS = frozenset(
    ["warnings", "_warnings", "logging", "inspect", "traceback", "sys", "typing", "enum", "pdb"]
)
_VIEWS = frozenset(
    "reshape ravel transpose squeeze swapaxes moveaxis expand_dims view flip diagonal".split()
)


class Conversion:
    """How to get a function's converted twin. `autolist.api` fills this in."""

    twin: Callable[[FunctionType], FunctionType]


class Converted(Aware):
    """A callable that runs converted, for callers that are not."""

    def __init__(self, fn: Function, options: Options | None) -> None:
        functools.update_wrapper(self, fn, updated=())
        self._fn, self._options = fn, options

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return boundary.run(self._resolve, self._options or here.options, args, kwargs)

    def _resolve(self) -> Function:
        return call(self._fn)

    # Equal wrappers let `jax.jit` and `lax.scan` find their earlier traces.
    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and (other._fn, other._options) == (
            self._fn,
            self._options,
        )

    def __hash__(self) -> int:
        return hash(self._fn) if type(self._fn) in (FunctionType, MethodType) else id(self._fn)


def call(fn: Any) -> Any:
    """What to call in place of `fn`."""
    if (overload := FUNCTIONS.get(id(fn))) is not None:
        return overload if here.session is not None else fn
    if here.session is None:
        return fn
    kind = type(fn)
    if kind is FunctionType:
        return _function(fn)
    if kind is MethodType or kind is BuiltinFunctionType or kind is MethodWrapperType:
        for find in METHODS:
            if (overload := find(fn, fn.__self__)) is not None:
                return overload
        if kind is MethodType and (
            isinstance(fn.__func__, Converted)
            or type(fn.__func__) is FunctionType
            and trust.is_user_code(fn.__func__)
        ):
            return MethodType(call(fn.__func__), fn.__self__)
    elif trust.is_marked(fn, trust.PURE):
        return _library(fn)
    elif isinstance(fn, Converted):
        return _with_options(fn)
    elif isinstance(fn, functools.partial) and kind.__call__ is functools.partial.__call__:
        return functools.partial(call(fn.func), *fn.args, **fn.keywords)
    elif kind is Choice:
        return lambda *args, **kwargs: distribute.over(
            fn, lambda option: call(option)(*args, **kwargs)
        )
    elif kind is distribute.Method:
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
    elif kind.__module__.startswith("equinox") and kind.__name__ == "BoundMethod":
        return MethodType(call(fn.__func__), fn.__self__)
    return foreign(fn)


def _function(fn: FunctionType) -> Function:
    if fn.__dict__:
        if trust.is_marked(fn, trust.PURE):
            return _library(fn)
        if trust.is_marked(fn, trust.UNCONVERTED):
            return unknown(fn)
    if not trust.is_user_code(fn):
        return foreign(fn)
    if boundary.is_generated(fn):
        return fn
    if fn.__code__.co_filename == "<string>" and fn.__name__ in (
        "__init__",
        "__setattr__",
        "__new__",
    ):
        return _generated_by_dataclass(fn)
    try:
        twin = Conversion.twin(fn)
    except ConversionError:
        return unknown(fn, f"`{fn.__qualname__}`, whose source is not available,")
    return entered(twin) if twin is not fn else unknown(fn)


def entered(twin: FunctionType) -> FunctionType:
    journal.watch(twin)
    return twin


def _generated_by_dataclass(fn: FunctionType) -> Function:
    def run(instance: Any, /, *args: Any, **kwargs: Any) -> Any:
        hooked = (
            hasattr(instance, "__post_init__")
            and not escape.is_calm()
            and trust.hidden_effect(instance.__post_init__)
        )
        return (unknown(fn) if hooked else fn)(instance, *args, **kwargs)

    return run


def _with_options(converted: Converted) -> Function:
    def run(*args: Any, **kwargs: Any) -> Any:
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

        def construct(*args: Any, **kwargs: Any) -> Any:
            instance = new(cls) if new is object.__new__ else new(cls, *args, **kwargs)
            if (result := call(init)(instance, *args, **kwargs)) is not None:
                raise TypeError(f"__init__() should return None, not '{type(result).__name__}'")
            return instance

        return construct
    if issubclass(cls, BaseException) and type(init) is not FunctionType:
        return lambda *args, **kwargs: cls(*map(outlined, args), **kwargs)
    is_record = (
        issubclass(cls, tuple)
        and type(new) is FunctionType
        and new.__code__.co_filename == "<string>"
    )
    if is_ordinary and (is_record or (init is object.__init__ and new is object.__new__)):
        return cls
    return foreign(cls)


def outlined(value: Any) -> Any:
    """A value for the message of an exception that is being staged."""
    if escape.is_calm() or not escape.is_unknown(value):
        return value
    if context.is_direct():
        escape.expose(value)
        return value
    return value.outline() if type(value) is Text else "<traced>"


def foreign(fn: Any) -> Function:
    package = trust.package_of(fn)
    if package in PACKAGES and (overload := PACKAGES[package](fn)) is not None:
        return overload
    if package == "autolist" and not trust.module_of(fn).startswith(
        ("autolist.runtime.lists", "autolist.list_ops")
    ):
        return fn if trust.module_of(fn) != "autolist.api" else unknown(fn)
    if package == "autolist" or trust.is_functional(fn):
        return _library(fn)
    if trust.is_pure_on_host(fn):
        return _on_host(fn)
    if (
        package in _FRAME_READERS or getattr(fn, "__name__", None) == "namedtuple"
    ) and escape.is_calm():
        return fn
    return unknown(fn)


def _as_callback(value: Any) -> Any:
    """The user's functions run converted when a library calls them back."""
    if type(value) is Each:
        return value.plain()
    inner = value.func if type(value) is functools.partial else value
    inner = inner.__func__ if type(inner) is MethodType else inner
    if (
        type(inner) is FunctionType
        and trust.is_user_code(inner)
        and not trust.is_marked(inner, trust.UNCONVERTED)
    ):
        return _callbacks.get(value)
    return value


class _Callbacks:
    """The same wrapper each time for a function, because JAX's caches only hold keys weakly."""

    _ATTRIBUTE = "__autolist_callback__"

    def get(self, fn: Any) -> Converted:
        if type(fn) is not FunctionType or fn.__closure__:
            return Converted(fn, None)
        wrapper = vars(fn).get(self._ATTRIBUTE)
        if wrapper is None or wrapper._fn is not fn:
            wrapper = vars(fn)[self._ATTRIBUTE] = Converted(fn, None)
        return wrapper


_callbacks = _Callbacks()


def _library(fn: Any) -> Function:
    def run(*args: Any, **kwargs: Any) -> Any:
        if (
            not isinstance(fn, type)
            and trust.package_of(fn) in ("jax", "equinox")
            and not hasattr(type(fn), "lower")
        ):
            args, kwargs = (
                tuple(map(_as_callback, args)),
                {name: _as_callback(value) for name, value in kwargs.items()},
            )
        if escape.is_calm():
            return _noting_views(fn, args, fn(*args, **kwargs))
        callables = [
            fn,
            *(
                value
                for value in (*args, *kwargs.values())
                if callable(value) and not isinstance(value, Converted)
            ),
        ]
        if context.is_staging():
            for value in args:
                screening.before_consuming(value)
            for candidate in callables:
                if (name := trust.hidden_effect(candidate)) is not None:
                    raise _may_have_effects(f"`{name}`, which a library calls unconverted,")
        if trust.is_marked(fn, trust.PURE) or not (
            context.is_staging() or hasattr(type(fn), "lower")
        ):
            escape.expose(*callables)
        return escape.with_plain_values(
            (args, kwargs),
            lambda plain: _noting_views(fn, plain[0], fn(*plain[0], **plain[1])),
            numbers=not hasattr(fn, "takes_numbers"),
        )

    return run


def _noting_views(fn: Any, args: tuple[Any, ...], result: Any) -> Any:
    name = trust.name_of(fn)
    if name in _VIEWS or name == "astype":
        base = getattr(fn, "__self__", None) if type(fn) is MethodType or not args else args[0]
        if isinstance(base, jax.Array):
            # NumPy's `astype` always copies.
            return (
                provenance.view(result, base)
                if name != "astype"
                else result.copy()
                if result is base and base.ndim
                else result
            )
    return result


def _on_host(fn: Any) -> Function:
    is_math = trust.module_of(fn) in ("math", "cmath")
    is_operator = trust.module_of(fn).endswith("operator")

    def run(*args: Any, **kwargs: Any) -> Any:
        if escape.is_calm():
            return fn(*args, **kwargs)
        if (
            "out" in kwargs
            or len(args) > getattr(fn, "nin", len(args))
            or any(callable(arg) and not isinstance(arg, type) for arg in args)
        ):
            return unknown(fn)(*args, **kwargs)
        for value in args:
            screening.before_consuming(value)
        return escape.with_plain_values((args, kwargs), lambda plain: apply(*plain), numbers=False)

    def apply(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if is_math:
            args = tuple(
                numbers.from_array(arg.reshape(()), float)
                if isinstance(arg, jax.core.Tracer) and arg.size == 1
                else arg
                for arg in args
            )
        if Number not in map(type, args) or is_operator:
            return fn(*args, **kwargs)
        if is_math and not kwargs:
            return arithmetic.apply(fn, *args)
        if not all(map(numbers.is_static, args)):
            raise Refusal(
                f"`{fn.__name__}` is applied to a number that depends on traced data",
                "Use the matching function of `jax.numpy`",
            )
        return arithmetic.on_host(functools.partial(fn, **kwargs), args)

    return run


def _may_have_effects(what: str) -> Refusal:
    return Refusal(
        f"{what} may have effects, which must happen exactly as often as in Python",
        "Move it out of the loop or branch, or wrap the function in `autolist.pure` if it has none",
        effect=True,
    )


def unknown(fn: Any, what: str | None = None) -> Function:
    """A callee that may do anything."""

    def run(*args: Any, **kwargs: Any) -> Any:
        if Each in map(type, args):
            args = tuple(arg.plain() if type(arg) is Each else arg for arg in args)
        if escape.is_calm():
            return fn(*args, **kwargs)
        if context.is_staging():
            raise _may_have_effects(what or f"`{getattr(fn, '__qualname__', type(fn).__name__)}`")
        context.session().irreversible = True
        escape.expose(fn, args, kwargs)
        if context.is_direct():
            return fn(*args, **kwargs)
        return escape.with_plain_values((args, kwargs), lambda plain: fn(*plain[0], **plain[1]))

    return run
