"""Converted functions under threads, interruptions, many calls and impossible demands."""

import contextlib
import gc
import inspect
import sys
import threading
import types
import weakref
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import autolist
from autolist.backends import cache
from autolist.runtime.core.recent import Recent
from tests.converters.helpers import define

XS = np.array([1, -2, 3, 0.5, 4, -1, 2, -3, 0, 2.5, -0.5, 1.5], np.float32)
THREADS = 8


def peaks(xs, level):
    kept, total = [], 0.0
    for x in xs:
        total += x
        if total > level:
            kept.append(total)
    return kept


def halvings(x, tolerance):
    count = 0
    while x > tolerance:
        x, count = x / 2, count + 1
    return count


def every(xs, step):
    total = 0.0
    for i in range(len(xs)):
        if i % step == 0:
            total += xs[i]
    return total


def in_threads(work):
    """`work(0)` to `work(7)`, started together and switched between as often as possible."""
    barrier, interval = threading.Barrier(THREADS), sys.getswitchinterval()

    def start(index):
        barrier.wait()
        return work(index)

    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(THREADS) as pool:
            return list(pool.map(start, range(THREADS)))
    finally:
        sys.setswitchinterval(interval)


def test_threads_share_one_function_from_its_first_call():
    converted = autolist.convert(peaks)

    def work(index):
        xs = jnp.asarray(XS + index % 3)
        # Half of the threads trace while the others call directly.
        call = jax.jit(lambda xs: converted(xs, index)) if index % 2 else None
        return [np.asarray(call(xs) if call else converted(xs, index)).tolist() for _ in range(3)]

    assert in_threads(work) == [[peaks(XS + i % 3, i)] * 3 for i in range(THREADS)]


def test_threads_keep_their_own_options_and_errors():
    def countdown(n):
        out = []
        while n > 0:
            out.append(n)
            n -= 1
        return out

    def work(index):
        try:
            return len(jax.jit(autolist.convert(countdown, capacity=[None, 20][index % 2]))(index))
        except autolist.ConversionError as error:
            return "capacity" in str(error) and "refused"

    assert in_threads(work) == [i if i % 2 else "refused" for i in range(THREADS)]


def test_threads_change_only_their_own_objects():
    @autolist.convert
    def record(model, xs):
        for x in xs:
            model.total += x
            model.history.append(model.total)

    def work(index):
        model = types.SimpleNamespace(total=0.0, history=[])
        record(model, jnp.asarray(XS + index))
        return np.asarray(model.history).tolist()

    assert in_threads(work) == [np.cumsum(XS + i).tolist() for i in range(THREADS)]


def train(model, table, history, xs, hook):
    for x in xs:
        model.total += x
        table["steps"] += 1
        history.append(x)
        if x > 0:
            model.best = x
            hook(x)


def fresh_objects():
    return types.SimpleNamespace(total=0.0, best=0.0), {"steps": 0}, [7.0]


def failing_in_a_trace(error):
    @autolist.pure
    def hook(x):
        if error is not None and isinstance(x, jax.core.Tracer):
            raise error

    return hook


def assert_trains(converted):
    model, table, history = fresh_objects()
    converted(model, table, history, jnp.asarray(XS), failing_in_a_trace(None))
    assert (model.total, model.best, table) == (XS.sum(), 1.5, {"steps": 12})
    assert np.asarray(history).tolist() == [7.0, *XS]


@pytest.mark.parametrize("error", [KeyboardInterrupt, SystemExit])
@pytest.mark.parametrize("jit", [False, True])
def test_an_interrupted_trace_leaves_objects_as_they_were(error, jit):
    converted, objects = autolist.convert(train), fresh_objects()

    def call(xs):
        converted(*objects, xs, failing_in_a_trace(error))

    with pytest.raises(error):
        (jax.jit(call) if jit else call)(jnp.asarray(XS))
    assert objects == fresh_objects() and type(objects[2]) is list
    assert_trains(converted)


def test_a_direct_call_gets_past_an_exception_that_only_tracing_causes():
    model, table, history = fresh_objects()
    with pytest.warns(autolist.StagingWarning, match="TypeError"):
        hook = failing_in_a_trace(TypeError("wants a real array"))
        autolist.convert(train)(model, table, history, jnp.asarray(XS), hook)
    assert (model.total, table, history) == (XS.sum(), {"steps": 12}, [7.0, *XS])


def test_a_refused_trace_leaves_objects_as_they_were():
    def grow(model, table, history, x):
        while x < 100:
            model.total += x
            table["steps"] += 1
            history.append(x)
            x = x + np.random.rand()

    objects = fresh_objects()
    with pytest.raises(autolist.ConversionError, match="test_robustness.py"):
        jax.jit(lambda x: autolist.convert(grow)(*objects, x))(1.0)
    assert objects == fresh_objects()
    assert_trains(autolist.convert(train))


@contextlib.contextmanager
def watching_calls(interrupt_at=None):
    """Counts the calls of autolist's own functions, and interrupts one as Ctrl-C would."""
    seen, folder = types.SimpleNamespace(count=0), autolist.__path__[0]

    def on_call(frame, *_):
        # Python ignores what is raised while it closes a generator.
        is_generator = frame.f_code.co_flags & inspect.CO_GENERATOR
        if frame.f_code.co_filename.startswith(folder) and not is_generator:
            seen.count += 1
            if seen.count == interrupt_at:
                raise KeyboardInterrupt

    previous = sys.gettrace()
    sys.settrace(on_call)
    try:
        yield seen
    finally:
        sys.settrace(previous)


def test_ctrl_c_anywhere_leaves_no_tracer_behind():
    converted, xs, hook = autolist.convert(train), jnp.asarray(XS), failing_in_a_trace(None)
    for _ in range(3):
        with watching_calls() as whole:
            converted(*fresh_objects(), xs, hook)
    interrupted = 0
    for point in range(1, whole.count, max(whole.count // 100, 1)):
        model, table, history = fresh_objects()
        try:
            with watching_calls(interrupt_at=point):
                converted(model, table, history, xs, hook)
        except KeyboardInterrupt:
            interrupted += 1
        for value in [model.total, model.best, table["steps"], *history]:
            assert isinstance(value, int | float | jax.Array), point
            assert not isinstance(value, jax.core.Tracer), point
        assert_trains(converted)
    assert interrupted > 50


@pytest.fixture
def compilations():
    events = []

    def listen(event, duration, **_):
        if event.endswith("backend_compile_duration"):
            events.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    jax.jit(lambda x: x + 1)(1)
    assert events, "JAX has renamed the event"
    yield events
    jax.monitoring.unregister_event_duration_listener(listen)


def shifted(i):
    return jax.device_put(np.roll(XS, i) + np.float32(i % 5))


CHANGING = {
    "arrays": (every, lambda i: (shifted(i), 2)),
    "python floats": (halvings, lambda i: (jax.device_put(np.float32(1e6)), 1 / (i + 2))),
    "trip counts": (halvings, lambda i: (jax.device_put(np.float32(2.0 ** (i % 90))), 0.3)),
    "python ints": (every, lambda i: (shifted(0), i + 2)),
    "list lengths": (peaks, lambda i: (shifted(i), 6.0)),
}


@pytest.mark.parametrize("what", CHANGING)
def test_changing_values_do_not_recompile(what, compilations):
    fn, arguments = CHANGING[what]
    converted = autolist.convert(fn)
    # A Python number is compiled in as a constant until it has been seen to change.
    for i in range(3):
        converted(*arguments(i))
    compilations.clear()
    results = {i: converted(*arguments(i)) for i in range(3, 60)}
    assert not compilations
    for i, result in results.items():
        np.testing.assert_array_equal(result, fn(*jax.device_get(arguments(i))))


@pytest.mark.parametrize("what", CHANGING)
def test_changing_values_do_not_grow_memory(what):
    fn, arguments = CHANGING[what]
    converted, calls = autolist.convert(fn), 200

    def alive_after(indices):
        for i in indices:
            converted(*arguments(i))
        gc.collect()
        return np.array([len(gc.get_objects()), len(jax.live_arrays())])

    before = alive_after(range(calls))
    growth = alive_after(range(calls, 2 * calls)) - before
    assert (growth < calls / 2).all(), growth


def test_arguments_are_not_kept_alive():
    class Model:
        def __init__(self):
            self.total = self.best = 0.0

    converted, model, xs = autolist.convert(train), Model(), jnp.asarray(XS)
    converted(model, {"steps": 0}, [], xs, failing_in_a_trace(None))
    references = [weakref.ref(model), weakref.ref(xs)]
    del model, xs
    gc.collect()
    assert [reference() for reference in references] == [None, None]


def test_the_least_recently_used_compiled_loops_are_dropped(monkeypatch, compilations):
    monkeypatch.setattr(cache, "_compiled", Recent(3))
    source = "def f(xs):\n    s = 0.0\n    for x in xs:\n        s = s / 2 + x\n    return s"
    converted = autolist.convert(define(source))
    inputs = [jax.device_put(np.zeros(size, np.float32)) for size in range(20, 26)]
    for xs in inputs:
        converted(xs)
    assert len(cache._compiled) == 3
    compilations.clear()
    converted(inputs[-1])
    assert not compilations


@pytest.mark.parametrize(
    ("capacity", "cause"),
    [
        (-1, "negative"),
        (2.5, "not an integer"),
        (8.0, "not an integer"),
        ("8", "not an integer"),
        (True, "not an integer"),
        (2**31, "too large"),
        (10**30, "too large"),
    ],
)
def test_a_bad_capacity_is_refused_at_once(capacity, cause):
    with pytest.raises(autolist.ConversionError, match=rf"test_robustness.py:\d+: .*{cause}"):
        autolist.convert(capacity=capacity)


def repeat(row, limit):
    rows, count = [], jnp.int32(0)
    while count != limit:
        rows.append(row + count)
        count += 2
    return rows


def test_a_capacity_that_no_memory_holds_is_refused_while_tracing():
    converted = autolist.convert(repeat, capacity=2**30)
    with pytest.raises(autolist.ConversionError, match=r"test_robustness.py:\d+: .*capacity"):
        jax.eval_shape(converted, jax.ShapeDtypeStruct((2**20,), np.float32), 10)


def test_a_numpy_integer_is_a_capacity():
    assert len(jax.jit(autolist.convert(repeat, capacity=np.int64(5)))(1.0, 10)) == 5


def test_an_endless_list_stops_at_the_memory_limit(monkeypatch):
    converted, row = autolist.convert(repeat), jnp.zeros(16)
    line = repeat.__code__.co_firstlineno + 2
    monkeypatch.setenv("AUTOLIST_MEMORY_LIMIT", "1000000")
    with pytest.raises(autolist.ConversionError, match=rf"\.py:{line}: .*AUTOLIST_MEMORY_LIMIT"):
        converted(row, -1)
    assert len(converted(row, 20)) == 10


def test_the_memory_limit_is_adjustable(monkeypatch):
    converted, row, count = autolist.convert(repeat), jnp.zeros(16), 5000
    monkeypatch.setenv("AUTOLIST_MEMORY_LIMIT", str(count * row.nbytes // 2))
    with pytest.raises(autolist.ConversionError, match="memory limit"):
        converted(row, 2 * count)
    monkeypatch.setenv("AUTOLIST_MEMORY_LIMIT", str(count * row.nbytes * 2))
    assert len(converted(row, 2 * count)) == count


@pytest.mark.parametrize("text", ["2GB", "-1", ""])
def test_a_malformed_memory_limit_is_reported(text, monkeypatch):
    monkeypatch.setenv("AUTOLIST_MEMORY_LIMIT", text)
    with pytest.raises(autolist.ConversionError, match="number of bytes"):
        autolist.convert(repeat)(jnp.zeros(16), 10_000)
