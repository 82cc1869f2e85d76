"""An assignment into an array is seen through every alias and view, as in NumPy."""

import contextlib
import dataclasses
import functools
import itertools
import operator
import warnings
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import autolist
from tests.faults.support import assert_same, both_ways, cases, staged

XS = np.linspace(-1.0, 2.0, 20, dtype=np.float32)


def check(fn, way):
    """`fn(xp, xs)` compiles, and gives what it does with NumPy."""
    expected = fn(np, XS.copy())
    converted = staged(fn)
    run = way(lambda xs: converted(jnp, xs))
    for _ in range(3):  # From its third run on, a direct call may skip the trace.
        assert_same(run(jnp.asarray(XS)), expected)


VIEWS = {
    "T": lambda xp, a: a.T,
    "mT": lambda xp, a: a.mT,
    "a row": lambda xp, a: a[1],
    "a column": lambda xp, a: a[:, 1],
    "a block": lambda xp, a: a[1:, ::-2],
    "a new axis": lambda xp, a: a[None, 1],
    "a view of a view": lambda xp, a: a.T[1][::-1],
    "reshape": lambda xp, a: a.reshape(2, 6),
    "ravel": lambda xp, a: a[1:].ravel(),
    "flipud": lambda xp, a: xp.flipud(a),
    "rot90": lambda xp, a: xp.rot90(a, 3),
    "matrix_transpose": lambda xp, a: xp.matrix_transpose(a),
    "swapaxes": lambda xp, a: a.swapaxes(0, 1),
    "atleast_3d": lambda xp, a: xp.atleast_3d(a),
    "asarray": lambda xp, a: xp.asarray(a),
    "split": lambda xp, a: xp.split(a, 2, axis=1)[0],
    "array with no copy": lambda xp, a: xp.array(a, copy=False),
    "astype with no copy": lambda xp, a: a.astype(a.dtype, copy=False),
    "getitem": lambda xp, a: operator.getitem(a, 1),
    "a shape that changes later": lambda xp, a: (a.reshape(s := [2, 6]), s.reverse())[0],
    "map": lambda xp, a: next(map(lambda i: a[i], [1])),
    "list": lambda xp, a: list(a)[1],
}
COPIES = {
    "copy": lambda xp, a: a.copy(),
    "array": lambda xp, a: xp.array(a),
    "astype": lambda xp, a: a.astype(a.dtype),
    "flatten": lambda xp, a: a[1].flatten(),
    "asarray with a copy": lambda xp, a: xp.asarray(a, copy=True),
    "plus": lambda xp, a: +a,
    "power": lambda xp, a: a**1,
    "concatenate": lambda xp, a: xp.concatenate([a]),
    "roll": lambda xp, a: xp.roll(a, 0),
    "tile": lambda xp, a: xp.tile(a, 1),
    "sum of no axis": lambda xp, a: a.sum(axis=()),
    "rows by a list": lambda xp, a: a[[0, 1, 2]],
}


@both_ways
@pytest.mark.parametrize("take", (VIEWS | COPIES).values(), ids=VIEWS | COPIES)
def test_an_array_and_what_was_taken_from_it_are_both_written(take, way):
    def run(xp, xs):
        a = xs[:12].reshape(3, 4).copy()
        taken, total = take(xp, a), 0.0
        a[1, 1] = 7.0
        taken[(0,) * taken.ndim] = 9.0
        for i, x in enumerate(xs):
            total += taken.sum() - 2 * a.sum()
            if x > 0:
                a[1, i % 4] += x
            else:
                taken[(-1,) * taken.ndim] -= x
        return a, taken, total

    check(run, way)


def calls_of(name):
    """Ways to call a function or method on an array so that it may have nothing to do."""
    for extra in [(), (0,), (1,), (-1,), (0, 0), ((),), (np.float32,), ((2, 2),), (2,)]:
        yield lambda xp, a, extra=extra: getattr(xp, name)(a, *extra)
        yield lambda xp, a, extra=extra: getattr(a, name)(*extra)
    yield lambda xp, a: getattr(xp, name)([a])
    yield lambda xp, a: getattr(xp, name)(a, a)


def first_array(result, kind):
    result = result[0] if isinstance(result, list | tuple) and result else result
    return result if isinstance(result, kind) and result.ndim and result.size else None


@pytest.mark.filterwarnings("ignore:Explicitly requested dtype")
def test_what_numpy_would_return_as_a_view_is_one_and_nothing_else_is():
    def sees_a_write(call, xp, a):
        result = call(xp, a)
        result = result[0] if isinstance(result, list | tuple) else result
        before = result.copy()
        a[...] = a + 1
        return (result != before).any()

    names = {name for name in (*dir(jnp), *dir(jax.Array)) if not name.startswith("_")}
    names -= {"save", "savez", "load", "set_printoptions", "printoptions", "fromfile", "empty_like"}
    names -= {"nan_to_num"}  # NumPy's works in place if its second argument is false.
    converted, judged, wrong = autolist.convert(sees_a_write), 0, set()
    for name in sorted(names):
        for call in calls_of(name):
            a = np.array([[1, 2], [3, 4]], np.float32)
            try:
                with warnings.catch_warnings(action="ignore"):
                    result = first_array(call(np, a), np.ndarray)
                is_view = result is not None and np.shares_memory(result, a)
                # Only a view, or an operand that JAX hands back, can go wrong.
                tracing = functools.partial(hands_back, call)
                if result is None or not (jax.eval_shape(tracing, a).shape or is_view):
                    continue
            except Exception:
                continue
            try:
                seen = jax.jit(functools.partial(converted, call, jnp))(a)
            except autolist.ConversionError:
                continue
            judged += 1
            wrong |= {name} if seen != is_view else set()
    assert sorted(wrong) == [] and judged > 60


def hands_back(call, a):
    return jnp.zeros((1,) * (first_array(call(jnp, a), jax.Array) is a))


class Agent:
    def __init__(self, xp):
        self.q = xp.zeros((3, 2))

    def learn(self, s, reward):
        q = self.q
        q[s, 1] += reward - 0.5 * q[s].max()

    @property
    def table(self):
        return self.q


def through_a_method(xp, xs):
    agent = Agent(xp)
    for i, x in enumerate(xs):
        agent.learn(i % 3, x)
    return agent.q


def through_a_name_from_before_the_loop(xp, xs):
    agent = Agent(xp)
    q, total = agent.q, 0.0
    for i, x in enumerate(xs):
        q[i % 3, 0] += x
        total += abs(agent.q).sum()
    return agent.q, total


def through_a_property(xp, xs):
    agent = Agent(xp)
    for x in xs:
        agent.table[1, 0] += x
    return agent.q


def through_a_row(xp, xs):
    rows = xp.zeros((20, 10))
    for i in range(20):
        row = rows[i]
        for j in range(10):
            if xs[j] < xs[i]:
                row[j] = xs[i] + rows[i, j - 1]
    return rows


def through_the_rows_of_a_loop(xp, xs):
    rows = xp.ones((20, 3))
    for row, x in zip(rows, xs):
        row[1] = x + rows.sum()
    return rows


def ahead_of_a_loop(xp, xs):
    a = xs.copy()
    for i, x in enumerate(a):
        a[(i + 1) % 20] += x
    return a


def swap(v, i, j):
    v[i], v[j] = v[j], v[i]


def in_a_helper(xp, xs):
    a = xp.sin(9 * xs)
    for _ in range(10):
        for i in range(19):
            if a[i] > a[i + 1]:
                swap(a, i, i + 1)
    return a


def unpacked(xp, xs):
    state = xp.zeros((2, 3))
    position, velocity = state
    for x in xs:
        velocity[0] += x
        position[:] = position + velocity
    return state


def two_halves(xp, xs):
    a = xs.copy()
    left, right = a[:12], a[8:]
    for i in range(12):
        left[i] += right[i]
    return left, right


class Pair(NamedTuple):
    first: object
    second: object


@dataclasses.dataclass(frozen=True)
class Frozen:
    data: object


class Slotted:
    __slots__ = ("data",)


def in_every_container(xp, xs):
    a, slotted = xs.copy(), Slotted()
    held = [a, {"a": a}, Pair((a,), 1), Frozen(a), slotted, lambda: a]
    slotted.data = a
    for i, x in enumerate(xs):
        held[2].first[0][i] = 2 * x
    return held[0], held[1]["a"], held[2].first, held[3].data, slotted.data, held[5]()


def made_by_the_first_iteration(xp, xs):
    a, b, total = xs.copy(), xs * 2, 0.0
    for x in xs:
        a[0] += x
        total += b[0]
        b = a
    return total, b


def broken_by_the_first_iteration(xp, xs):
    a = first = xs.copy()
    for x in xs:
        a[0] += x
        a = a * 0.5
    return a, first


def bump(v):
    v[0] += 1
    return v[0]


def evaluated_before_the_write(xp, xs):
    agent, a = Agent(xp), xs.copy()
    return a + bump(a), xp.maximum(a, bump(a)), agent.q[0] * bump(agent.q[0]), (a, bump(a))


def a_receiver_and_a_keyword(xp, xs):
    a = xs + 2
    return a.dot(a * bump(a)), xp.average(xs, weights=a, axis=bump(a).ndim)


def the_absolute_value_of_unsigned_ints(xp, xs):
    a = xp.zeros(3, xp.uint8)
    b = abs(a)
    b[0] = 1
    return a


def in_a_default_argument(xp, xs):
    def running(x, total=xp.zeros(1)):  # noqa: B008
        total[0] += x
        return total[0]

    return sum(running(x) for x in xs)


def ahead_of_an_iterator(xp, xs):
    a = xs[:3].copy()
    for i, x in enumerate(itertools.chain(a, a)):
        a[(i + 1) % 3] += x
    return a


@dataclasses.dataclass
class Body:
    position: object


def in_an_element_of_a_list(xp, xs):
    bodies = [Body(xp.zeros(2) + x) for x in xs]
    for i, x in enumerate(xs):
        body = bodies[i]
        body.position[0] += x
    return bodies[3].position


def copies_of(data):
    for i in range(data.shape[0] // 10):
        part = data[10 * i : 10 * i + 10]
        yield part.copy()


def in_the_copies_that_a_generator_makes(xp, xs):
    total = 0.0
    for batch in copies_of(xs):
        batch[0] = 7.0
        total += batch.sum()
    return total, xs


def left_early(xp, xs):
    a = xs.copy()
    alias = a
    for i, x in enumerate(xs):
        if x > 1.5:
            alias[0] = -5.0
            break
        if x < 0:
            continue
        a[i] = 2 * alias[i - 1]
    alias[1] = 3.0
    return a


def is_one_array(xp, xs):
    a = xs.copy()
    b = a
    for x in xs:
        a[0] += x
    return a is b, b


@both_ways
@cases(
    "fn", through_a_method, through_a_name_from_before_the_loop, through_a_property, through_a_row,
    through_the_rows_of_a_loop, ahead_of_a_loop, in_a_helper, unpacked, two_halves,
    in_every_container, made_by_the_first_iteration, broken_by_the_first_iteration,
    evaluated_before_the_write, left_early, is_one_array, a_receiver_and_a_keyword,
    the_absolute_value_of_unsigned_ints, in_a_default_argument, ahead_of_an_iterator,
    in_an_element_of_a_list, in_the_copies_that_a_generator_makes,
)  # fmt: skip
def test_a_write_reaches_every_holder(fn, way):
    check(fn, way)


def test_gradients_go_through_a_view():
    def loss(xs):
        return (through_a_row(jnp, xs) ** 2).sum()

    def by_hand(xs):
        total = 0.0
        for i in range(20):
            before = 0.0
            for j in range(10):
                before = jnp.where(xs[j] < xs[i], xs[i] + before, 0.0)
                total += before**2
        return total

    assert_same(jax.jit(jax.grad(staged(loss)))(XS), jax.grad(by_hand)(XS))


def test_an_object_of_the_caller_sees_a_write_through_a_second_name():
    def learn(agent, rewards):
        q = agent.q
        for reward in rewards:
            q[1, 0] += reward

    agent = Agent(jnp)
    staged(learn)(agent, jnp.ones(20))
    assert agent.q[1, 0] == 20


ZEROS = jnp.zeros(3)


def test_a_second_name_for_a_global_leaves_no_tracer_in_it():
    def fill(x):
        a = ZEROS
        a[0] = x
        return a

    assert_same(jax.jit(staged(fill))(2.0), np.array([2.0, 0, 0]))
    assert_same(ZEROS, np.zeros(3))


START = jnp.zeros(3)


def first_of_start():
    return START[0]


def test_a_global_sees_a_write_through_a_second_name(monkeypatch):
    def run():
        a = START
        a[0] = 1.0
        return first_of_start()

    monkeypatch.setitem(globals(), "START", jnp.zeros(3))
    assert autolist.convert(run)() == START[0] == 1


def test_two_stacks_of_one_list_are_two_arrays():
    def run(xp, xs):
        out = [2 * x for x in xs]
        a, b = xp.stack(out), xp.stack(out)
        a[0] = 5.0
        return a, b

    check(run, jax.jit)


def fills(a):
    for i in range(len(a)):
        a[i] = i


def fills_a_row_sometimes(a):
    part = a[1:]
    if a[0] == 0:
        part[0] = 1.0


@both_ways
@cases("fn", fills, fills_a_row_sometimes)
def test_a_write_to_an_argument_that_nothing_can_see_warns(fn, way):
    for _ in range(3):
        with pytest.warns(autolist.StagingWarning, match="Return the array") as caught:
            way(autolist.convert(fn))(jnp.zeros(20))
        assert caught[0].filename == __file__


def test_a_write_to_an_argument_that_is_kept_does_not_warn():
    def keep(agent, a):
        agent.q = a
        a[0] = 1.0

    with warnings.catch_warnings(action="error"):
        autolist.convert(keep)(agent := Agent(jnp), jnp.zeros(2))
    assert agent.q[0] == 1


def test_a_write_inside_a_transformation_is_not_shown_outside_it():
    def loss(w, a):
        a[0] = w
        return a.sum()

    def run(a):
        return jax.grad(loss)(2.0, a), a

    with pytest.raises(autolist.ConversionError, match="`a` holds this array"):
        autolist.convert(run)(jnp.zeros(2))


def rows_of(m):
    for i in range(len(m)):
        yield m[i]


def guarded_rows_of(m):
    with contextlib.nullcontext():  # This leaves it unconverted.
        for i in range(len(m)):
            yield m[i]


def from_a_generator(xs, rows=guarded_rows_of):
    m = jnp.zeros((2, 2))
    for row, x in zip(rows(m), xs):
        row[0] = x
    return m


def test_a_converted_generator_yields_views():
    got = jax.jit(staged(lambda xs: from_a_generator(xs, rows_of)))(XS)
    np.testing.assert_array_equal(got, [[XS[0], 0], [XS[1], 0]])


@dataclasses.dataclass
class WithRow:
    m: object

    def __post_init__(self):
        self.row = self.m[0]


def from_post_init(xs):
    held = WithRow(jnp.zeros((2, 2)))
    held.m[0, 0] = 1.0
    return held.row


def by_keyword(xs):
    flipped = jnp.flip(m=xs)
    flipped[0] = 9.0
    return xs


def in_two_lists(xs):
    p, q = [], []
    for x in xs:
        p.append(a := jnp.zeros(2) + x)
        q.append(a)
    p[0][0] = 5.0
    return q[0]


def twice_in_one_list(xs):
    p = []
    for x in xs:
        p += [jnp.zeros(2) + x] * 2
    p[0][0] = 5.0
    return p[1]


def repeated_and_indexed_by_data(xs):
    p = [jnp.zeros(2)] * 4
    p[(xs[0] > 0).astype(int)][0] = 5.0
    return p[3]


@pytest.mark.parametrize(
    "fn, expected",
    [
        (in_two_lists, [5, XS[0]]),
        (twice_in_one_list, [5, XS[0]]),
        (repeated_and_indexed_by_data, [5, 0]),
    ],
)
def test_an_array_that_lists_hold_twice_changes_in_both_places(fn, expected):
    np.testing.assert_array_equal(jax.jit(staged(fn))(XS), np.float32(expected))


@cases("fn", from_a_generator, from_post_init, by_keyword)
def test_a_write_that_cannot_be_followed_is_refused_and_not_lost(fn):
    with pytest.raises(autolist.ConversionError, match=r"test_views.py:\d+: .* holds this array"):
        jax.jit(staged(fn))(XS)
