"""Walks the public names of the libraries that staging trusts, and looks for effects in each."""

import builtins
import contextlib
import copy
import dis
import fractions
import importlib
import inspect
import io
import operator
import pickle
import pkgutil
import random
import re
import statistics
import types
import warnings

import numpy as np
import pytest

from autolist.api import RULES
from autolist.runtime.core import trust
from autolist.runtime.core.rules import Effects, Trait
from tests.library.support import library

MATRIX, VECTOR = np.array([[2.0, 1.0], [1.0, 3.0]]), np.array([3.0, np.nan, 1.0, 2.0])
#: A function is called with each of these, and must take at least one.
ARGUMENTS = [
    *[(), (0.5,), (2,), (2, 1), (3, 2, 1), ([3, 1, 2],), ([3, 1, 2], 1), ([3, 1, 2], [1, 2, 4])],
    *[(VECTOR,), (VECTOR, 1), (VECTOR, VECTOR), (VECTOR, VECTOR, VECTOR), (VECTOR, 0, 1)],
    *[(MATRIX,), (MATRIX, 1), (MATRIX, MATRIX), ([MATRIX, MATRIX],), (np.ones((2, 2, 2)), 1)],
    *[(float,), (int,), (float, float), (np.dtype(int), "integral"), (VECTOR, float), ("mean",)],
    *[("i->", VECTOR), ([1, 2], [2, 1], 1), ([0], [[1]]), ([True], [1]), (np.uint8([1]),)],
    *[((0, 1), (2, 2)), (np.eye(4).reshape(2, 2, 2, 2),), (MATRIX, [0], 0), (VECTOR, [0])],
    *[(MATRIX, np.array([[0, 1]]), 0), (statistics.NormalDist(),), (np.ones(3), np.ones(3))],
    *[(0, 1), (-1,), (MATRIX, 0, 1), ([0, 1, 2],)],
]


def is_pure_on_host(fn):
    return trust.rule_of(fn, RULES).effects is Effects.PURE_ON_HOST


def is_traceable(fn):
    return trust.rule_of(fn, RULES).effects is Effects.TRACEABLE


def observed(fn, args):
    """The result, and all that the call changed or printed."""
    args = copy.deepcopy(args)

    def state():
        settings = np.geterr(), np.get_printoptions(), random.getstate(), np.random.get_state()
        return pickle.dumps((args, settings)), repr(getattr(fn, "__self__", None))

    before = state()
    with contextlib.redirect_stdout(io.StringIO()) as printed, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        result = fn(*args)
    return repr(result), state() != before or bool(printed.getvalue())


def verdict(fn):
    """Whether any call had an effect, or None if no arguments suited it."""
    verdicts, writes = [], trust.rule_of(fn, RULES).writes
    for args in ARGUMENTS:
        if writes and writes(fn, args, {}):
            continue
        with contextlib.suppress(Exception):
            (first, changed), (second, _) = observed(fn, args), observed(fn, args)
            is_arbitrary = getattr(fn, "__name__", "").startswith("empty") or " at 0x" in first
            verdicts.append(changed or (first != second and not is_arbitrary))
    return any(verdicts) if verdicts else None


def public(owner):
    members = {}
    for name in [name for name in dir(owner) if not name.startswith("_")]:
        # Some names are deprecated, and some attributes only exist for other shapes.
        with warnings.catch_warnings(), contextlib.suppress(AttributeError, ValueError):
            warnings.simplefilter("ignore")
            members[name] = getattr(owner, name)
    return {name: value for name, value in members.items() if callable(value)}


OWNERS = {
    "array": np.array([[2, 0], [1, 1]]),
    "ufunc": np.add,
    "fraction": fractions.Fraction(1, 3),
    "distribution": statistics.NormalDist(),
    "polynomial": np.polynomial.Polynomial([1, 2, 3]),
}


ON_HOST = {
    module
    for each in RULES.members
    for module, _, rule in each.listed
    if rule.effects is Effects.PURE_ON_HOST
}


@pytest.mark.parametrize("name", [*sorted(ON_HOST), *OWNERS])
def test_what_is_trusted_on_the_host_has_no_effect(name):
    owner = OWNERS[name] if name in OWNERS else importlib.import_module(name)
    # A ufunc is compiled arithmetic, and some of SciPy's take minutes on nonsense.
    trusted = {
        key: fn
        for key, fn in public(owner).items()
        if is_pure_on_host(fn) and not isinstance(fn, np.ufunc)
        if not (isinstance(fn, type) and issubclass(fn, np.generic))
    }
    assert trusted
    doubtful = [key for key, fn in trusted.items() if verdict(fn) is not False]
    assert doubtful == (["searchsorted"] if name == "array" else [])  # That one needs a vector.


@pytest.mark.parametrize(
    "fn",
    [np.random.rand, np.copyto, np.info, random.shuffle, statistics.NormalDist().samples]
    + [VECTOR.copy().sort],
)
def test_the_walk_notices_an_effect(fn):
    assert verdict(fn) and not is_pure_on_host(fn)


@pytest.mark.parametrize("name", ["numpy.random", "numpy.ma", "numpy.testing", "random", "time"])
def test_nothing_else_is_trusted(name):
    members = public(importlib.import_module(name))
    own = [fn for fn in members.values() if not isinstance(fn, np.ufunc | type)]
    trusted = [fn for fn in own if is_pure_on_host(fn) or is_traceable(fn)]
    assert own and all(getattr(np, fn.__name__) is fn for fn in trusted)


# JAX and the libraries on it are too large to call, so their code is read.

VERBS = re.compile(
    r"^(register|unregister|clear|reset|save|load|dump|start|stop|enable|disable|initialize|"
    r"shutdown|record|visualize|inspect)(_|$)|(print|serialise_leaves)$"
)
PLACES = {"file", "filename", "fname", "path_or_file", "log_dir", "directory"}
#: These only look as if they had effects in Python.
READ = {
    *["enable_checks", "enable_custom_prng", "enable_x64"],  # They last for one `with` block.
    "print",  # JAX stages it.
    "stop_gradient",
    *["initialize", "record_nbytes", "reset_window_buffer"],  # BlackJAX's only return a value.
    "clear_non_graph_nodes",  # It returns a copy.
    "get_backend",  # It prints only while einops itself is being debugged.
}


def looks_effectful(name, fn):
    fn = inspect.unwrap(fn.__call__ if inspect.isclass(fn) else fn)
    if VERBS.search(name):
        return True
    if not isinstance(fn, types.FunctionType):
        return False
    code = fn.__code__
    steps = {(step.opname, step.argval) for step in dis.get_instructions(code) if step.arg}
    return (
        bool(PLACES.intersection(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]))
        or any(opname == "STORE_GLOBAL" for opname, _ in steps)
        or any(
            ("LOAD_GLOBAL", name) in steps and fn.__globals__.get(name, builtin) is builtin
            for name, builtin in vars(builtins).items()
            if name in ("print", "open", "input")
        )
    )


def public_modules(package):
    yield package
    for found in pkgutil.iter_modules(getattr(package, "__path__", ())):
        # Kernels for other hardware, bridges to other frameworks, and programs to run.
        skipped = "pallas mosaic jax2tf tools collect_profile tests conftest lib mlir extend"
        if not found.name.startswith("_") and found.name not in skipped.split():
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")
                    module = importlib.import_module(f"{package.__name__}.{found.name}")
            except ImportError:  # It needs a package that is not installed.
                continue
            yield from public_modules(module)


@pytest.mark.parametrize(
    "name", sorted(RULES.having[Trait.TAKES_ARRAYS] - {"jaxlib"} | {"flax.nnx"})
)
def test_what_is_trusted_to_take_arrays_looks_harmless(name):
    trusted = {
        f"{module.__name__}.{key}": (key, fn)
        for module in public_modules(library(name))
        for key, fn in public(module).items()
        if is_traceable(fn)
    }
    suspects = {path for path, (key, fn) in trusted.items() if looks_effectful(key, fn)}
    assert trusted and sorted(path for path in suspects if trusted[path][0] not in READ) == []


def test_the_reading_notices_an_effect():
    import equinox
    import jax

    for fn in jax.numpy.load, jax.print_environment_info, equinox.tree_serialise_leaves:
        assert looks_effectful("f", fn) and not is_traceable(fn)


@pytest.mark.parametrize(
    "module, names",
    [
        ("flax.nnx", "display tabulate set_graph_mode register_data_type bridge.ToNNX"),
        ("numpyro", "sample param plate prng_key handlers.seed infer.MCMC infer.SVI set_platform"),
        ("numpyro.distributions", "Distribution.set_default_validate_args biject_to.register"),
        ("numpyro", "enable_validation validation_enabled"),
        ("diffrax", "TextProgressMeter TqdmProgressMeter citation"),
        ("blackjax", "progress_bar"),
    ],
)
def test_what_prints_or_keeps_state_is_not_trusted(module, names):
    members = {name: operator.attrgetter(name)(library(module)) for name in names.split()}
    assert [name for name, fn in members.items() if is_traceable(fn)] == []
