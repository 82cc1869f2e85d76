"""Copies must not pass for other objects, and lazy things must do their work when Python does."""

import collections
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import autolist
from tests.regressions.like_python import DATA, assert_like_python, cases, collector
from tests.runtime.dispatch.support import assert_staged

pytestmark = pytest.mark.filterwarnings("ignore::autolist.StagingWarning")
EXACT, exact = collector()
#: These are right in a direct call, and refused under `jit`.
DIRECT, direct = collector()


class Body:
    def __init__(self, mass):
        self.mass = mass


@exact
def skips_itself(xs):
    bodies, total = [Body(x) for x in xs], 0.0
    for a in bodies:
        for b in bodies:
            if a != b:
                total += a.mass * b.mass
    return total


@exact
def skips_some(xs):
    bodies, total = [Body(x) for x in xs], 0.0
    listed, hashed = bodies[2:4], {bodies[5]: 100}
    for body in bodies:
        if body not in listed:
            total += body.mass * hashed.get(body, 1) * bodies.count(body)
    return total


@exact
def goes_on_after_a_search(xs):
    doubled = (2 * x for x in xs)
    signs = map(lambda x: x < 3.5, xs)
    return any(x > 5 for x in doubled), sum(doubled), all(signs), sum(signs)


@exact
def searches_twice(xs):
    large = filter(lambda x: x > 2, xs)
    return next(large) + 10 * next(large)


@exact
def goes_on_after_a_break(xs):
    values = (x for x in xs)
    for value in (v + 1 for v in values):
        if value > 4:
            break
    return sum(values)


@exact
def reads_one_expression_twice_over(xs):
    values = (x for x in xs)
    return sum(10 * a + next(values, 0.0) for a in values)


@exact
def extends_to_the_left(xs):
    long, short = collections.deque([xs[0]]), collections.deque(maxlen=4)
    for queue in long, short:
        queue.extendleft([x for x in xs if x > 0])
    return list(long), list(short)


@direct
def doubles_a_bounded_deque(xs):
    recent = collections.deque(maxlen=4)
    for x in xs:
        if x > 0:
            recent.append(x)
    return list(recent + recent), list(recent * 2)


@direct
def counts_into_the_dict_that_it_reads(ks):
    counts = dict.fromkeys(range(10), 0)
    for key in counts:
        counts[int(ks[key])] += 1
    return list(counts.values())


@exact
def spreads_before_it_recurs(ks):
    seen = {"first": 0}

    def add(first, second):
        return first + second

    def down(n):
        seen["first"] += 1
        return n and add(**seen, second=down(n - 1))

    return down(6 * int(ks[2]))


@exact
def sends_through_a_delegation(xs):
    def accumulator():
        total = 0.0
        while True:
            total += yield total

    def outer():
        yield from accumulator()

    adder = outer()
    next(adder)
    return adder.send(xs[0]), adder.send(xs[2])


@exact
def closes_through_a_delegation(xs):
    inner = (x for x in xs)

    def outer():
        yield from inner

    values = outer()
    first = next(values)
    values.close()
    return first, next(inner, -1.0)


@exact
def delegates_midway(xs):
    def both(items):
        yield 1.0
        yield from positives(items)

    def positives(items):
        for item in items:
            if item > 0:
                yield item

    return sum(a * b for a, b in zip(positives(xs[:9]), both(xs[:4])))


@exact
def an_iterator_is_read_once(ks):
    return len({int(k) for k in ks[:2]}.symmetric_difference(iter([2, 3, 4])))


@exact
def the_value_for_every_key_is_not_read_at_all(xs):
    return dict.fromkeys("ab", xs.reshape(3, 4))["a"] * 2


@cases(EXACT)
def test_it_is_as_in_python(fn, jit):
    assert_like_python(fn, jit)


@cases(DIRECT)
def test_it_is_as_in_python_or_refused(fn, jit):
    assert_like_python(fn, jit, refused=jit)


@pytest.mark.parametrize(
    "pairs",
    [
        itertools.pairwise,
        lambda xs: itertools.product(xs, xs),
        lambda xs: itertools.combinations(xs, 2),
        lambda xs: zip(range(30), itertools.cycle(xs)),
    ],
    ids=["pairwise", "product", "combinations", "cycle"],
)
def test_itertools_takes_an_element_when_python_does(pairs):
    def fn(xs):
        total, i = 0.0, 0
        for a, b in pairs(xs):
            i += 1
            total += a * b
            xs[i % len(xs)] = a + 1
        return total

    assert_staged(fn, lambda: (np.array(DATA["xs"]),), "numpy", None)


def test_keys_that_change_in_a_loop_over_them_raise():
    def fn(ks):
        last = collections.OrderedDict((int(k), 0) for k in ks)
        for key in last:
            last.move_to_end(key)
        return len(last)

    with pytest.raises(Exception, match="RuntimeError.*changed during iteration"):
        jax.block_until_ready(jax.jit(autolist.convert(fn))(jnp.asarray(DATA["ks"])))


@pytest.mark.parametrize("capacity", [None, 4])
def test_a_recursion_that_no_data_steers_needs_no_capacity(capacity):
    def fn(xs):
        seen = []

        def nested(i):
            if i == len(xs):
                return 0.0
            seen.append(xs[i])
            return xs[i] * jnp.sin(nested(i + 1))

        return nested(0) + sum(seen)

    assert_staged(fn, lambda: (np.linspace(0.5, 2, 30, dtype=np.float32),), "grad", capacity)


def test_a_library_result_of_a_choice_can_be_state():
    def fn(xs):
        params = {"w": xs[0], "b": xs[1]}  # JAX gives these back in another order.
        for x in xs:
            slopes = jax.grad(lambda p, x: (p["w"] * x + p["b"]) ** 2)(params, x)
            if x > 3.5:
                break
            params = jax.tree.map(lambda p, g: p - 0.01 * g, params, slopes)
        return params["w"], params["b"]

    assert_staged(fn, lambda: (np.float32(DATA["xs"]),), "jit", None)


@pytest.mark.parametrize("leaves", [False, True])
def test_a_deque_that_grows_in_a_loop_over_it_raises_at_the_next_item(leaves):
    def fn(xs):
        queue, total = collections.deque(), 0.0
        for x in xs:
            queue.append(x)
        for x in queue:
            total += x
            if x > 15 and len(queue) < 23:
                queue.append(0 * x)
                if leaves:
                    break
        return total + len(queue)

    if leaves:
        assert autolist.convert(fn)(jnp.arange(20.0)) == fn(jnp.arange(20.0))
    else:
        with pytest.raises(RuntimeError, match="deque mutated during iteration"):
            autolist.convert(fn)(jnp.arange(20.0))
