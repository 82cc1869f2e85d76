"""What grows with the data: compilations, memory, and the bounds of lists."""

import itertools
import math
import sys

import jax
import jax.numpy as jnp
import pytest

from autolist import convert
from autolist.runtime.heap import references
from tests.faults.support import assert_close, assert_same, cases, run_script, staged
from tests.transforms.conftest import quick_compiles  # noqa: F401

XS = jnp.arange(20.0)


def compilations(call, values):
    """How many programs XLA compiles for these calls, after a few to warm up."""
    events = []

    def listen(event, duration, **details):
        events.append(event)

    for value in values[:3]:
        call(value)
    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        for value in values[3:]:
            call(value)
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
    return events.count("/jax/core/compile/backend_compile_duration")


def test_direct_calls_do_not_compile_for_each_trip_count():
    @convert
    def settle(x, steps):
        for _ in range(steps):
            x = jnp.cos(x)
        return x

    start = jnp.ones(3)
    assert compilations(lambda steps: settle(start, steps), range(40, 63)) <= 6


def test_direct_calls_do_not_compile_for_each_length_of_a_result():
    @convert
    def total_above(xs, threshold):
        return sum([x for x in xs if x > threshold])

    xs, thresholds = jnp.arange(101.0), list(jnp.arange(23.0))
    assert compilations(lambda threshold: total_above(xs, threshold), thresholds) <= 6


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_iterating_a_returned_list_needs_little_more_memory_than_an_array(tmp_path):
    script = """
        def peak():
            with open("/proc/self/status") as status:
                return int(status.read().split("VmHWM:")[1].split()[0]) // 1024

        @autolist.convert
        def doubled(xs):
            return [2 * x for x in xs]

        xs = jax.numpy.ones(100_000)
        growth = []
        for items in (xs, doubled(xs)):
            before = peak()
            for item in items:
                pass
            growth.append(peak() - before)
        print("ready")
        print(*growth)
    """
    array_mib, list_mib = map(int, run_script(tmp_path, script))
    assert list_mib < array_mib + 20


def appending(x, steps):
    path = [x]
    for _ in range(steps):
        path.append(jnp.cos(path[-1]))
    return path[-1], len(path)


def with_a_clock(x, steps):
    t = 0.0
    while t < steps / 10:
        x, t = x + math.sin(t), t + 0.1
    return x, t


def until_settled(x, steps):
    kept = []
    for i in range(steps):
        if x[0] > 0.1 * i:
            kept.append(x)
        if x[0] > 1e6:
            break
        x = x * 1.01
    return kept[-1], i


def every_third(x, steps):
    kept = []
    for i in range(2 * steps):
        x = x * 1.01
        if i % 3 == 0:
            kept.append(x)
    return kept[-1], len(kept)


@cases("fn", appending, with_a_clock, until_settled, every_third)
def test_one_program_serves_many_trip_counts(fn):
    converted, x, results = staged(fn), jnp.ones(3), {}
    assert compilations(lambda n: results.update({n: converted(x, n)}), range(44, 63)) <= 6
    for steps, result in results.items():
        assert_same(result, fn(x, steps))
    assert_same(converted(x, 64), fn(x, 64))


@pytest.mark.parametrize(
    "use",
    [lambda kept: max(kept), lambda kept: [float(x) for x in kept], lambda kept: kept[-1]],
    ids=["max", "iteration", "last"],
)
def test_using_a_result_does_not_compile_for_each_length(use):
    def above(xs, threshold):
        return use([x for x in xs if x > threshold])

    converted, xs = convert(above), jnp.arange(101.0)
    assert compilations(lambda limit: converted(xs, limit), list(jnp.arange(23.0))) <= 6
    assert_close(converted(xs, 50.0), above(xs, 50.0))


def test_iteration_follows_a_ring_around_its_end():
    def queue(xs):
        items = []
        for x in xs:
            items.append(x)
            if x % 3 == 0:
                items.pop(0)
        return items

    xs = jnp.arange(1.0, 200.0)
    items = staged(queue)(xs)
    assert list(items) == queue(xs) and list(reversed(items)) == queue(xs)[::-1]


# Bounds that are inferred


def paths(xs):
    beams = [(0.0, [0])]
    for x in xs:
        options = []
        for score, tokens in beams:
            for token in range(2):
                options.append((score + jnp.sin(x * token + score), tokens + [token]))
        beams = sorted(options, key=lambda option: option[0])[:2]
    return sum(beams[0][1]), len(beams[0][1])


def rebuilt_in_an_inner_loop(xs):
    items = []
    for x in xs[:10]:
        for y in xs[:9]:
            items = items + [x * y]
    return sum(items), len(items)


def extended_afterwards(xs):
    items = []
    for x in xs:
        items = items + [x] if x > 3 else items
    for x in xs:
        items.append(x)
    return sum(items), len(items)


def doubling(xs):
    items = [xs[1]]
    for x in xs[:9]:
        items = items + items if x > 0 else items
    return sum(items), len(items)


@pytest.mark.parametrize(
    ("fn", "capacity"),
    [(paths, None), (rebuilt_in_an_inner_loop, None), (extended_afterwards, None), (doubling, 600)],
)
def test_an_inferred_bound_is_large_enough(fn, capacity):
    assert_same(jax.jit(staged(fn, checks=False, capacity=capacity))(XS), fn(XS))


def test_handing_a_value_over_does_not_walk_the_library_or_the_same_long_list(monkeypatch):
    double = convert(lambda x: 2 * x)

    @convert
    def total(numbers):
        result = 0
        for _, group in itertools.groupby(numbers):
            for x in map(double, group):
                result += x
        return result

    numbers, walked = list(range(100)), []
    held_by = references.held_by
    monkeypatch.setattr(references, "held_by", lambda x: walked.append(x) or held_by(x))
    assert total(numbers) == 9900
    assert sum(x is numbers for x in walked) == 1
    assert len(walked) < 50 * len(numbers)


@pytest.mark.filterwarnings("error::autolist.StagingWarning")
def test_two_long_lists_that_are_handed_over_in_turn_are_each_walked_once(monkeypatch):
    @convert
    def total(lefts, rights):
        result = 0
        for _, group in itertools.groupby(zip(lefts, rights)):
            for x in map(math.fsum, group):
                result += x
        return result

    lefts, rights, walked = list(range(100)), [50] * 100, []
    held_by = references.held_by
    monkeypatch.setattr(references, "held_by", lambda x: walked.append(x) or held_by(x))
    assert total(lefts, rights) == 9950
    assert [sum(x is numbers for x in walked) for numbers in (lefts, rights)] == [1, 1]
