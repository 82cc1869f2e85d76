"""`convert` on every kind of callable, its options, and what its errors and warnings look like."""

import copy
import functools
import inspect
import pickle
import subprocess
import sys
import traceback
import warnings

import cloudpickle
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import autolist

XS = jnp.arange(20.0)


def plain_total(xs, scale=1.0):
    """Needs conversion under `jit`."""
    total = 0.0
    for x in xs:
        if x > 9:
            total += scale * x
    return total


def passing_through(fn):
    @functools.wraps(fn)
    def wrapper(*args, **kwargs):
        return fn(*args, **kwargs)

    return wrapper


@autolist.convert
def decorated(xs):
    return plain_total(xs)


@passing_through
@autolist.convert(capacity=5)
def under_a_decorator(xs):
    return plain_total(xs)


@autolist.convert
@passing_through
def over_a_decorator(xs):
    return plain_total(xs)


@jax.jit
@autolist.convert
def under_jit(xs):
    return plain_total(xs)


class Model:
    scale = 1.0

    @autolist.convert
    def method(self, xs):
        return plain_total(xs, self.scale)

    @classmethod
    @autolist.convert
    def inside_classmethod(cls, xs):
        return plain_total(xs, cls.scale)

    @autolist.convert
    @classmethod
    def outside_classmethod(cls, xs):
        return plain_total(xs, cls.scale)

    @staticmethod
    @autolist.convert
    def inside_staticmethod(xs):
        return plain_total(xs)

    @autolist.convert
    @staticmethod
    def outside_staticmethod(xs):
        return plain_total(xs)

    def __call__(self, xs):
        return plain_total(xs, self.scale)


CALLABLES = {
    "function": autolist.convert(plain_total),
    "decorated": decorated,
    "twice": autolist.convert(decorated),
    "under a decorator": under_a_decorator,
    "over a decorator": over_a_decorator,
    "under jit": under_jit,
    "partial outside": functools.partial(autolist.convert(plain_total), scale=1.0),
    "partial inside": autolist.convert(functools.partial(plain_total, scale=1.0)),
    "method": Model().method,
    "bound method": autolist.convert(Model().__call__),
    "instance": autolist.convert(Model()),
    "inside classmethod": Model.inside_classmethod,
    "outside classmethod": Model().outside_classmethod,
    "inside staticmethod": Model().inside_staticmethod,
    "outside staticmethod": Model().outside_staticmethod,
    "lambda": autolist.convert(lambda xs: sum([x for x in xs if x > 9])),
}


@pytest.mark.parametrize("kind", CALLABLES)
def test_every_kind_of_callable_stages_and_pickles(kind):
    fn = CALLABLES[kind]
    assert fn(XS) == 145
    assert "scan" in str(jax.make_jaxpr(fn)(XS))
    assert "al." in autolist.to_code(fn)
    for library in (cloudpickle,) if kind in ("lambda", "under jit") else (cloudpickle, pickle):
        assert jax.jit(pickle.loads(library.dumps(fn)))(XS) == 145


def test_a_named_function_pickles_and_copies_as_itself():
    assert pickle.loads(pickle.dumps(decorated)) is decorated
    assert copy.deepcopy(decorated) is decorated


def test_name_doc_and_signature_are_kept():
    fn = autolist.convert(plain_total)
    assert (fn.__name__, fn.__doc__) == ("plain_total", plain_total.__doc__)
    assert inspect.signature(fn) == inspect.signature(plain_total)
    assert list(inspect.signature(Model().method).parameters) == ["xs"]


@pytest.mark.parametrize("capacity", [-1, 2.5, True, 2**40])
def test_a_bad_capacity_is_refused_at_its_line(capacity):
    with pytest.raises(autolist.ConversionError, match=r"test_api.py:\d+: capacity="):
        autolist.convert(capacity=capacity)


@pytest.mark.parametrize("decorator", [autolist.convert, autolist.pure, autolist.do_not_convert])
def test_only_callables_are_taken(decorator):
    with pytest.raises(TypeError, match="got int"):
        decorator(3)


def test_disable_jit_runs_the_loop_in_python():
    seen = []

    @autolist.convert(strict=True)
    def watched(xs):
        for x in xs:
            seen.append(isinstance(x, jax.core.Tracer))
        return plain_total(xs)

    with jax.disable_jit():
        assert jax.jit(watched)(XS) == 145
    assert seen == [False] * 20


def test_a_loop_that_is_not_staged_warns_once_and_strict_raises():
    def noisy(xs):
        for x in xs:
            x += np.random.normal()
        return x

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            autolist.convert(noisy)(XS)
    (warning,) = caught
    assert warning.category is autolist.StagingWarning and "normal" in str(warning.message)
    assert (warning.filename, warning.lineno) == (__file__, noisy.__code__.co_firstlineno + 1)
    with pytest.raises(autolist.ConversionError, match="normal` may have effects"):
        autolist.convert(noisy, strict=True)(XS)


def test_pure_lets_a_loop_with_an_unknown_callee_stage():
    double = eval("lambda x: 2 * x")  # It has no source to convert.

    @autolist.convert(strict=True)
    def total(xs, fn):
        return sum([fn(x) for x in xs])

    with pytest.raises(autolist.ConversionError, match="autolist.pure"):
        total(XS, double)
    assert total(XS, autolist.pure(double)) == 380
    assert total(XS, pickle.loads(cloudpickle.dumps(double))) == 380
    with pytest.raises(autolist.ConversionError, match="autolist.pure"):
        total(XS, functools.wraps(double)(eval("lambda x: x")))


def test_do_not_convert_leaves_a_helper_alone():
    def magnitude(x):
        return x if x > 0 else -x

    assert jax.jit(autolist.convert(lambda x: magnitude(x)))(-2.0) == 2
    autolist.do_not_convert(magnitude)
    assert autolist.convert(lambda x: magnitude(x))(jnp.array(-2.0)) == 2
    with pytest.raises(autolist.ConversionError, match="TracerBoolConversionError"):
        jax.jit(autolist.convert(lambda x: magnitude(x)))(-2.0)


def element(items, i):
    return items[i]


@autolist.convert
def overruns(xs):
    out = []
    for i in range(30):
        if i >= 0:
            out.append(element(xs, i) * jnp.ones(()))
    return out


def frames_of(fn, *args):
    with pytest.raises((IndexError, autolist.ConversionError)) as caught:
        fn(*args)
    return traceback.extract_tb(caught.tb)[1:]


def test_a_traceback_has_one_frame_for_each_of_the_users_calls(monkeypatch):
    monkeypatch.delenv("AUTOLIST_TRACEBACK", raising=False)
    frames = frames_of(overruns, [1.0] * 20)
    assert [(frame.name, frame.line) for frame in frames] == [
        ("overruns", "out.append(element(xs, i) * jnp.ones(()))"),
        ("element", "return items[i]"),
    ]
    refused = frames_of(
        autolist.convert(lambda xs: [np.random.rand() for x in xs], strict=True), XS
    )
    assert refused[0].filename == refused[-1].filename == __file__
    assert not any(frame.filename.startswith(autolist.__path__[0]) for frame in refused)
    monkeypatch.setenv("AUTOLIST_TRACEBACK", "full")
    assert len(frames_of(overruns, [1.0] * 20)) > 8


def test_import_loads_neither_the_transpiler_nor_another_package():
    script = """
import sys, jax
before = set(sys.modules)
import autolist
print(*sorted(set(sys.modules) - before))
"""
    output = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    packages = {name.partition(".")[0] for name in output} - sys.stdlib_module_names
    assert packages <= {"autolist", "jax"} and not {"autolist.api", "gast"} & set(output)


def test_a_converted_function_has_the_annotations_of_the_original():
    def scaled(x: float) -> float:
        return 2 * x

    assert autolist.convert(scaled).__annotations__ == {"x": float, "return": float}
