"""What compiles again, what a later call sees, and how `jit` composes."""

import concurrent.futures
import copy
import io
import pickle
import warnings

import cloudpickle
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import autolist
from autolist.jitting import runners, specialising
from tests.jit.support import check
from tests.jit.test_meaning import XS, relax, sized_by_a_number

RATE, TABLE, CALLS = 0.5, np.arange(3.0), 0


@pytest.fixture
def compilations(monkeypatch):
    made, traced = [], specialising.traced
    monkeypatch.setattr(specialising, "traced", lambda *args: made.append(1) or traced(*args))
    return made


def test_a_new_trip_count_compiles_nothing(compilations):
    jitted = autolist.jit(relax, strict=True)
    for sweeps in 0, 3, 100:
        check(relax, XS * sweeps, sweeps, jitted=jitted)
    assert len(compilations) == 1


def filled(n, steps, value):
    out = np.zeros(n // 2 + 1)
    for _ in range(steps):
        out += value
    return out


def test_only_the_number_that_a_shape_needs_is_compiled_in(compilations):
    jitted = autolist.jit(filled, strict=True)
    for args in (4, 10, 0.5), (4, 20, -1.5), (6, 10, 0.5), (4, 1, 0.0):
        check(filled, *args, jitted=jitted)
    assert len(compilations) == 2


def test_a_function_that_keeps_compiling_names_the_argument():
    by_value, by_shape = autolist.jit(filled), autolist.jit(lambda scale, xs: scale * xs)
    with pytest.warns(autolist.StagingWarning, match="the value of `n`"):
        for n in range(8):
            by_value(n, 1, 1.0)
    with pytest.warns(autolist.StagingWarning, match="shape or contents of `xs`"):
        for n in range(8):
            by_shape(2, np.zeros(n))


def scaled(x):
    return x * RATE + TABLE


def counted(xs):
    global CALLS
    CALLS += 1
    TABLE[0] += xs.sum()
    return scaled(xs)


def test_globals_are_read_and_written_at_each_call(monkeypatch, compilations):
    monkeypatch.setitem(globals(), "TABLE", np.zeros(3))
    monkeypatch.setitem(globals(), "CALLS", 0)
    jitted = autolist.jit(counted, strict=True)
    np.testing.assert_array_equal(jitted(np.ones(3)), [3.5, 0.5, 0.5])
    monkeypatch.setitem(globals(), "RATE", 2.0)
    TABLE[1] = 10
    np.testing.assert_array_equal(jitted(np.ones(3)), [8, 12, 2])
    assert (CALLS, len(compilations)) == (2, 1)
    monkeypatch.setitem(globals(), "scaled", lambda x: -x)
    np.testing.assert_array_equal(jitted(np.ones(3)), [-1] * 3)


def test_a_closure_is_read_and_written_at_each_call():
    total, step = 0.0, 1

    @autolist.jit(strict=True)
    def add(xs):
        nonlocal total
        for x in xs:
            total += step * x

    add(np.ones(10))
    step = 3
    add(np.ones(10))
    assert total == 40 and type(total) is np.float64


class Model:
    SHIFT = [1.0]

    def __init__(self):
        self.weights, self.log = np.ones(3), io.StringIO()  # An object that is only passed along.
        self.rng = np.random.default_rng(0)

    def helper(self, x):
        return x * RATE + self.SHIFT[0] + TABLE

    @autolist.jit(strict=True)
    def predict(self, x):
        return self.helper(self.weights * x)

    @autolist.jit
    def noisy(self, x):
        return x + self.rng.gamma(2.0)


def test_what_a_class_holds_or_reaches_is_seen_by_the_next_call(monkeypatch):
    model = Model()
    monkeypatch.setitem(globals(), "TABLE", np.zeros(3))
    monkeypatch.setattr(Model, "SHIFT", [1.0])
    assert model.predict(2.0)[0] == 2
    model.weights[0] = 2
    assert model.predict(2.0)[0] == 3
    Model.SHIFT[0] = 5.0
    assert model.predict(2.0)[0] == 7
    TABLE[0] = 1
    assert model.predict(2.0)[0] == 8
    monkeypatch.setitem(globals(), "RATE", 1.0)
    assert model.predict(2.0)[0] == 10


def test_what_runs_in_python_warns_once():
    model, expected = Model(), np.random.default_rng(0).gamma(2.0, size=3)
    with pytest.warns(autolist.StagingWarning, match=r"test_calls.py:\d+: .*`gamma`") as caught:
        assert [model.noisy(0.0) for _ in range(3)] == list(expected)
    assert len(caught) == 1


def test_float_errors_that_numpy_is_told_to_raise_are_raised():
    jitted = autolist.jit(lambda xs: 1 / xs)
    assert jitted(np.zeros(1)) == np.inf
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        jitted(np.zeros(1))


def test_the_settings_of_jax_are_untouched():
    before = jnp.zeros(1).dtype
    assert autolist.jit(sized_by_a_number, strict=True)(XS, 4)[0].dtype == np.float64
    assert jnp.zeros(1).dtype == before == np.float32


def with_jax(xs):
    out, alias = [], xs
    xs += 1
    for x in xs:
        out.append(jnp.sin(x) + xs[100])
    return out, alias


def test_arrays_of_jax_follow_jax():
    (out, alias), (expected, _) = (fn(jnp.ones(12)) for fn in (autolist.jit(with_jax), with_jax))
    assert type(out) is list and alias[0] == 1
    np.testing.assert_allclose(out, expected, rtol=1e-6)


@autolist.jit(strict=True)
def doubled(xs):
    xs *= 2


def test_jitted_functions_call_each_other():
    def twice(xs):
        for _ in range(10):
            doubled(xs[:2])

    for wrap in autolist.jit(strict=True), autolist.convert:
        wrap(twice)(xs := np.ones(3))
        np.testing.assert_array_equal(xs, [1024, 1024, 1])


def test_threads_compile_and_call_at_once():
    jitted, arrays = autolist.jit(relax, strict=True), [XS * i for i in range(8)]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        got = list(pool.map(jitted, copy.deepcopy(arrays), range(8)))
    np.testing.assert_allclose(got, list(map(relax, arrays, range(8))))


def test_it_is_pickled():
    assert pickle.loads(pickle.dumps(doubled)) is doubled
    loaded = pickle.loads(cloudpickle.dumps(autolist.jit(relax, strict=True)))
    assert repr(loaded).startswith("<jitted")
    check(relax, XS, 9, jitted=loaded)


def heat(u, rate):
    u = u.copy()
    for _ in range(30):
        u[1:-1] += rate * (u[:-2] - 2 * u[1:-1] + u[2:])
    return np.sum(u**3)


def seidel(u, rate):
    m = np.outer(u[:10], u[10:])
    for i in range(1, 10):
        for j in range(1, 10):
            m[i, j] = rate * np.tanh(m[i - 1, j] + m[i, j - 1]) + m[i, j] / 2
    return m.sum()


def triangular(u, rate):
    m, x = np.outer(u[:10], u[10:]) + 3 * np.eye(10), np.zeros(10)
    for i in range(10):
        x[i] = (rate - m[i, :i] @ x[:i]) / m[i, i]
    return np.linalg.norm(x)


def until_it_lands(u, rate):
    state, path = u[1:3] + 2, []
    for _ in range(100):
        state += np.array([state[1], -4.0]) * rate
        path.append(state[0])
        if state[0] < 0:
            break
    return np.mean(path)


PROGRAMS = pytest.mark.parametrize("fn", [heat, seidel, triangular, until_it_lands])


@PROGRAMS
@pytest.mark.parametrize("is_wide", [True, False])
def test_gradient(fn, is_wide):
    h = 1e-6
    by_u = [(fn(XS + step, 0.2) - fn(XS - step, 0.2)) / (2 * h) for step in h * np.eye(20)]
    by_rate = (fn(XS, 0.2 + h) - fn(XS, 0.2 - h)) / (2 * h)
    with jax.enable_x64(is_wide), warnings.catch_warnings():
        warnings.simplefilter("error")
        got = jax.jit(jax.grad(autolist.jit(fn, strict=True), (0, 1)))(XS, 0.2)
    np.testing.assert_allclose(np.append(*got), [*by_u, by_rate], atol=1e-6 if is_wide else 1e-3)


@PROGRAMS
def test_vmap(fn):
    rates, jitted = np.float32([0.05, 0.2, 0.3]), autolist.jit(fn, strict=True)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        got = jax.vmap(jax.jit(jitted), (None, 0))(XS, rates)
    assert got.dtype == np.float32
    np.testing.assert_allclose(got, [fn(XS, rate) for rate in rates], rtol=1e-4)


def test_a_change_that_a_transformation_cannot_pass_on_warns():
    scratch = np.zeros(20)

    def fill(x, out):
        out[:] = x
        return out.sum()

    with pytest.warns(autolist.StagingWarning, match="do not reach its caller"):
        assert jax.grad(autolist.jit(fill))(1.0, scratch) == 20
    assert not scratch.any()


FOUND = False


def search(xs):
    global FOUND
    for x in xs:
        if x > 10:
            FOUND = True


def test_a_global_that_is_only_assigned_keeps_its_value(monkeypatch):
    monkeypatch.setitem(globals(), "FOUND", False)
    jitted = autolist.jit(search, strict=True)
    for xs in XS, XS + 20, XS:
        jitted(xs)
    assert FOUND is True


class Member:
    ALL = []

    def __init__(self, x):
        self.x = x

    def others(self):
        return sum(other.x for other in Member.ALL if other is not self)


def test_an_argument_that_a_class_holds_too_is_one_object(monkeypatch):
    monkeypatch.setattr(Member, "ALL", [Member(1.0), Member(10.0)])
    assert list(map(autolist.jit(Member.others, strict=True), Member.ALL)) == [10, 1]


class Options:
    FAST, SLOW = (1, 2), (3, 4)
    mode, size = FAST, 1


def helper():
    return helper.factor


def reading(x, name):
    is_fast = Options.FAST[0] + Options.SLOW[0] and Options.mode[0]
    return x * helper() + is_fast, hasattr(Options, name), "{.size}".format(Options)  # noqa: UP032


@pytest.mark.parametrize(
    "owner, name, value",
    [
        (helper, "factor", 3),
        (Options, "mode", Options.SLOW),
        (Options, "new", 0),
        (Options, "size", 2),
    ],
)
def test_a_changed_attribute_is_seen_however_it_is_read(owner, name, value, monkeypatch):
    monkeypatch.setattr(helper, "factor", 2, raising=False)
    jitted = autolist.jit(reading, strict=True)
    before = jitted(1.0, "new")
    monkeypatch.setattr(owner, name, value, raising=False)
    assert jitted(1.0, "new") == reading(1.0, "new") != before


@pytest.mark.parametrize("layout", [lambda a: a, lambda a: a[1:], lambda a: a.T, lambda a: a[::2]])
def test_a_large_argument_is_read_and_changed_wherever_it_lies(layout):
    def scale(a):
        before = a.copy()
        a *= 2
        return before

    ours, theirs = (np.arange(1201.0 * 1001).reshape(1201, 1001) for _ in range(2))
    before = autolist.jit(scale, strict=True)(layout(ours))
    np.testing.assert_array_equal(before, scale(layout(theirs)))
    np.testing.assert_array_equal(ours, theirs)
    handed = runners._readable_in_place(layout(ours))
    assert handed.ctypes.data % 64 == 0 and handed.flags.c_contiguous


def test_a_batch_that_may_raise_is_lowered_in_32_bits():
    def picked(values, places):
        total = 0.0
        for i in range(len(values)):
            if values[i] > 0.3:
                total += values[places[i]]
        return total

    batched = jax.jit(jax.vmap(autolist.jit(picked), (0, None)))
    np.testing.assert_array_equal(batched(np.ones((2, 20), np.float32), np.arange(20)), [20, 20])
