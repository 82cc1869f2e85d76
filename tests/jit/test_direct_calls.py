"""A direct call of `convert` that repeats becomes one program, and still does what it did."""

import collections
import dataclasses
import enum
import functools
import pickle

import cloudpickle
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import autolist
from autolist.runtime.dispatch import boundary
from tests.regressions.like_python import collector

XS, CALLS = jnp.arange(1.0, 21.0), 70
REPLAYED, replayed = collector()
CONVERTED, converted = collector()
Pair = collections.namedtuple("Pair", "first second")
RATE, WEIGHTS, LOG = 0.5, jnp.ones(20), []


@pytest.fixture
def runs(monkeypatch):
    """Gets an entry for each call that runs converted."""
    found, run = [], boundary.run
    monkeypatch.setattr(boundary, "run", lambda *args: found.append(1) or run(*args))
    return found


def warmed(fn, *args):
    fn = autolist.convert(fn)
    for _ in range(CALLS):
        fn(*args)
    return fn


def described(value):
    if isinstance(value, jax.Array):
        return jax.typeof(value), np.asarray(value).tolist()
    if isinstance(value, dict):
        return dict, described(list(value.items()))
    if isinstance(value, tuple | list | autolist.TensorList):
        return type(value), list(map(described, value))
    return type(value), value


def outcome(fn, *args):
    try:
        return described(fn(*args))
    except (AssertionError, ValueError) as error:
        return type(error), str(error)


@replayed
def average(xs):
    level, out = 0.0, []
    for x in xs:
        level = RATE * level + x
        out.append(level)
    return jnp.stack(out)


@replayed
def gives_a_list_in_containers(xs):
    out = []
    for x, w in zip(xs, WEIGHTS):
        out.append(x * w)
    return {"z": out, "a": Pair(out[-1] + 1, [None, "text", 2.5])}


@replayed
def counts_until_done(xs):
    x, total, steps = xs[-1], 0, 0
    while x > 1:
        x, total, steps = x / 2, total + x, steps + 1
    return total, steps


@replayed
def stops_early(xs):
    for i, x in enumerate(xs):  # noqa: B007
        if x > 5:
            break
    return i, x * 2


@replayed
def may_raise(xs):
    total = 0.0
    for x in xs:
        assert x > 0, "not positive"
        total += x
    return total


@replayed
def writes_to_its_argument(xs):
    for i in range(1, len(xs)):
        xs[i] += xs[i - 1]
    return xs


@replayed
def differentiates(xs):
    return jax.grad(lambda xs: average(xs)[-1])(average(xs))


@converted
def decides_between_loops(xs):
    level = average(xs)[-1]
    return level if level > 0 else 0


@converted
def takes_a_maximum(xs):
    return max(average(xs)[-1], 0)


@converted
def picks_from_a_list(xs):
    return [0, xs[1]][(average(xs)[-1] > 0).astype(int)]


@converted
def picks_by_a_count(xs):
    return [0, xs[1], 2][counts_until_done(xs)[1] % 2]


@converted
def sorts(xs):
    return sorted([average(xs)[-1], 0, 1])[-1]


@converted
def checks_unless_traced(xs):
    level = average(xs)[-1]
    assert isinstance(level, jax.core.Tracer) or level > 0
    return level


@replayed
def sums_a_list_that_may_be_empty(xs):
    return jnp.array([x.astype(int) for x in xs if x > 3]).sum()


@converted
def gives_its_argument(xs):
    return average(xs), xs


@converted
def gives_one_array_twice(xs):
    return [average(xs)] * 2


@converted
def gives_a_float(xs):
    return float(average(xs)[-1])


@replayed
def filters(xs):
    return jnp.stack([x for x in xs if x > 3])


@replayed
def grows_a_list_with_no_bound(xs):
    path = [xs[-1]]
    while path[-1] > 1:
        path.append(path[-1] - 0.125)
    return jnp.stack(path), len(path)


@pytest.mark.parametrize("fn", [*REPLAYED, *CONVERTED])
def test_it_gives_what_a_first_call_gives(fn, runs):
    often = warmed(fn, XS)
    runs.clear()
    often(XS + 1)
    assert bool(runs) == (fn in CONVERTED)
    for xs in XS, 3 * XS, -XS, XS / 64, XS[:12], XS.astype(int):
        assert outcome(often, xs) == outcome(autolist.convert(fn), xs)


def test_what_has_changed_is_seen(monkeypatch, runs):
    def scaled(state, scale):
        return average(state["xs"] * WEIGHTS)[-1] * scale

    often = warmed(scaled, {"xs": XS}, 2)
    runs.clear()
    monkeypatch.setitem(globals(), "WEIGHTS", 2 * WEIGHTS)
    assert often({"xs": XS}, 2) == scaled({"xs": XS}, 2) and not runs
    assert often({"xs": XS}, 3) == scaled({"xs": XS}, 3)
    monkeypatch.setitem(globals(), "RATE", 0.25)
    assert often({"xs": XS}, 2) == scaled({"xs": XS}, 2)


def test_settings_and_weak_types_are_seen():
    def ones(x):
        for _ in range(20):
            x = x * 1
        return x, jnp.ones(2), x * jnp.float16(1)

    often = warmed(ones, jnp.float32(1))
    assert often(jnp.asarray(1.0))[2].dtype == jnp.float16
    with jax.enable_x64(True):
        assert often(jnp.float32(1))[1].dtype == jnp.float64


class Mode(enum.Enum):
    FAST = 1

    def scale(self):
        return self._scale


@dataclasses.dataclass
class Settings:
    scale: float = 1.0


def test_state_in_unusual_places_is_seen(monkeypatch):
    def scaled(xs, a, b):
        return average(xs)[0] * Mode.FAST.scale() * Settings().scale * (1 if a is b else 2)

    monkeypatch.setattr(Mode.FAST, "_scale", 1, raising=False)
    often = warmed(scaled, XS, a := XS[0], b := XS[1])
    assert (often(XS, a, b), often(XS, a, a)) == (2, 1)
    monkeypatch.setattr(Mode.FAST, "_scale", 3)
    assert often(XS, a, b) == 6
    monkeypatch.undo()
    monkeypatch.setattr(Mode.FAST, "_scale", 1, raising=False)
    monkeypatch.setattr(Settings.__init__, "__defaults__", (5.0,))
    assert often(XS, a, b) == 10


def test_a_check_for_nans_sees_each_operation():
    often = warmed(lambda xs: average(xs)[0] + jnp.nan_to_num(jnp.log(xs))[0], XS)
    with jax.debug_nans(True), pytest.raises(FloatingPointError):
        often(-XS)


class Model:
    def __init__(self):
        self.total = jnp.zeros(())

    def add(self, xs):
        self.total += average(xs)[0]


def appends(xs):
    LOG.append(len(LOG))
    return average(xs)


def prints(xs):
    print("once")
    return average(xs)


def test_effects_happen_in_every_call(capsys, monkeypatch):
    monkeypatch.setitem(globals(), "LOG", [])
    warmed(Model.add, model := Model(), XS), warmed(appends, XS), warmed(prints, XS)
    assert model.total == len(LOG) == capsys.readouterr().out.count("once") == CALLS
    draws = warmed(lambda xs: average(xs)[0] + np.random.rand(), XS)
    assert draws(XS) != draws(XS)


def test_a_loop_that_runs_for_long_is_left_to_a_call_that_can_be_interrupted(runs, monkeypatch):
    def countdown(x):
        while x > 0:
            x -= 1
        return x

    monkeypatch.setattr("autolist.runtime.looping.pausing._FIRST_WORK", 2**13)
    often = warmed(countdown, jnp.float32(20))
    runs.clear()
    assert often(jnp.float32(30)) == 0 and not runs
    assert often(jnp.float32(3000)) == 0 and runs


def test_it_is_still_pickled_and_transformed():
    often = warmed(average, XS)
    wrapper = functools.wraps(often)(lambda xs: often(xs))
    for loaded in pickle.loads(cloudpickle.dumps(often)), wrapper, jax.jit(often):
        np.testing.assert_array_equal(loaded(XS), average(XS))
