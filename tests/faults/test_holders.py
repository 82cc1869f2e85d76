"""Whoever holds a container sees what Python would show them: a caller, an operand, a library."""

import copy

import jax
import jax.numpy as jnp
import pytest

import autolist
from tests.faults.support import assert_same, both_ways, cases, staged
from tests.faults.test_observers import keeping_everything

XS = jnp.sin(jnp.arange(12.0))
KS = jnp.array([2, 0, 5, 1, 3, 3, 4, 0, 1, 5, 2, 4])


class Cell:
    def __init__(self, value):
        self.value, self.notes = value, [1.0]


class World:
    def __init__(self, rows=6):
        self.grid = [[float(i), 0.0] for i in range(rows)]
        self.records = [{"value": float(i)} for i in range(rows)]
        self.cells = [Cell(float(i)) for i in range(rows)]
        self.buffer = [0.5]

    def parts(self):
        return [*self.grid, *self.records, *(x.notes for x in self.cells), self.buffer]

    def flush(self, when):
        if when:
            self.buffer = [2.0]
        return [3.0]


def into_lists(world, xs, ks):
    for x, k in zip(xs, ks):
        world.grid[k][1] += x


def into_dicts(world, xs, ks):
    for x, k in zip(xs, ks):
        record = world.records[k]
        if x > 0:
            record["value"] *= x


def into_objects(world, xs, ks):
    for x, k in zip(xs, ks):
        world.cells[k].value += x * world.cells[k].notes[0]
    return [cell.value for cell in world.cells]


def twice(world, xs, ks):
    for x, k in zip(xs, ks):
        world.grid[k][0] += x
    world.grid[2][1] = 7.0
    for i in range(12):
        for j in range(12):
            world.grid[i % 6][j % 2] += xs[j]


def with_no_loop(world, xs, ks):
    row = world.grid[ks[0]]
    row[0] = xs[1]
    row[1] = xs[2]
    if xs[3] > 0:
        world.grid[ks[1]][0] = xs[4]


def through_another_table(world, xs, ks):
    mine = world.grid
    world.grid = []
    for x, k in zip(xs, ks):
        mine[k][1] += x


def replacing_a_list(world, xs, ks):
    for x in xs:
        world.buffer[0] += x
        if x < -0.9:
            world.buffer = [0.0]
    return world.buffer[0]


def replacing_a_growing_list(world, xs, ks):
    total = 0.0
    for x in xs:
        world.buffer.append(x)
        if x < -0.9:
            total += sum(world.buffer)
            world.buffer = []
    world.buffer.append(total)
    return len(world.buffer), sum(world.buffer)


def seen_by_the_caller(fn, xs, ks, rows=6):
    world = World(rows)
    kept = world.parts()
    return fn(world, xs, ks), kept, [x is y for x, y in zip(kept[:12], world.parts())]


@both_ways
@cases("fn", into_lists, into_dicts, into_objects, twice, with_no_loop, through_another_table)
def test_a_caller_that_kept_the_rows_sees_them_change(fn, way):
    got = way(lambda xs, ks: seen_by_the_caller(staged(fn), xs, ks))(XS, KS)
    assert_same(got, seen_by_the_caller(fn, XS, KS))


@cases("fn", replacing_a_list, replacing_a_growing_list)
def test_a_list_of_the_callers_is_left_as_it_was_when_it_was_replaced(fn):
    assert_same(seen_by_the_caller(staged(fn), XS, KS), seen_by_the_caller(fn, XS, KS))


def moved_and_changed(world, xs, ks):
    for x, k in zip(xs, ks):
        world.grid[k][1] += x
        world.grid.reverse()


def read_by_another_way(world, xs, ks):
    world.first, total = world.grid[0], 0.0
    for x, k in zip(xs, ks):
        world.grid[k][1] += x
        total += world.first[1]
    return total


def given_another_list(world, xs, ks):
    for x, k in zip(xs, ks):
        world.cells[k].notes = [x]


@cases("fn", moved_and_changed, read_by_another_way, given_another_list)
def test_a_few_rows_stay_themselves_however_they_are_reached(fn):
    assert_same(seen_by_the_caller(staged(fn), XS, KS), seen_by_the_caller(fn, XS, KS))


@cases("fn", moved_and_changed, read_by_another_way, given_another_list)
def test_many_rows_that_cannot_be_written_back_are_changed_in_python(fn):
    with pytest.warns(autolist.StagingWarning):
        got = seen_by_the_caller(autolist.convert(fn), XS, KS, rows=13)
    assert_same(got, seen_by_the_caller(fn, XS, KS, rows=13))


def an_operand(xs):
    world = World()
    return world.buffer + world.flush(xs[1] > 0)


def an_argument(xs):
    world = World()
    return (lambda old, _: old[0])(world.buffer, world.flush(xs[1] > 0))


def a_result_of_a_call(xs):
    world = World()
    return (lambda: world.buffer)(), world.flush(xs[1] > 0)


def poke(grid, xs):
    for i in range(12):
        grid[i % 6][0] += xs[i]
    return 0.0


def a_row_as_an_operand(xs):
    grid = World().grid
    return grid[1], poke(grid, xs)


def a_loop_over_it(xs):
    items, total = [1.0, 2.0], 0.0
    for item in items:
        if xs[1] > 0:
            items = [5.0, 6.0]
        total += item
    return total


def the_other_side(xs):
    table, best = [[x] for x in xs], [0.0]
    table.append([9.0])
    if xs[1] > 0:
        best = table[-1]
        table.pop(0)
    best[0] += 1
    return best[0]


KEPT = []


@autolist.do_not_convert
def keep(value):
    KEPT[:] = [value]


@autolist.do_not_convert
def kept():
    return copy.copy(KEPT[0])


def unconverted_code(xs):
    items = [1.0]
    keep({"items": items}["items"])
    if xs[1] > 0:
        items = [2.0]
    return kept(), items[0]


def remember(value):
    global LAST
    LAST = value


def recall():
    return LAST


def a_global_of_a_helper(xs):
    items = [1.0]
    remember(items)
    if xs[1] > 0:
        items = [2.0]
    return recall(), items[0]


@cases(
    "fn", an_operand, an_argument, a_result_of_a_call, a_row_as_an_operand, a_loop_over_it,
    the_other_side, unconverted_code, a_global_of_a_helper,
)  # fmt: skip
def test_a_holder_that_is_no_variable(fn):
    assert_same(jax.jit(staged(fn))(XS), fn(XS))


def restarted(xs, ks):
    rows, recent = [[0.0, 0.0] for _ in range(6)], []
    for x, k in zip(xs, ks):
        rows[k][0] += x
        recent.append(jax.tree.map(jnp.abs, {"x": x})["x"])
        if x < -0.9:
            recent = []
    return rows[3], sum(recent)


def test_a_trace_function_that_keeps_the_variables_leaves_the_program_as_it_is():
    def traced():
        return str(jax.make_jaxpr(staged(restarted, capacity=20))(XS, KS))

    with keeping_everything(__file__) as history:
        watched = traced()
    assert history and watched == traced()
    assert_same(jax.jit(staged(restarted, capacity=20))(XS, KS), restarted(XS, KS))


def returns_one_of_several_lists(xs):
    kept, negative = [x for x in xs if x < 0], [x for x in xs[:10] if x < 0]
    for x in xs:
        for _ in range(2):
            if x < 2:
                return kept
            kept = [*negative, x][:12]
    return kept


def test_a_list_that_a_pending_return_may_hold_is_not_refilled():
    xs = jnp.array([3.0, 2, 1, -1, -1, -3, -3, -3, -2, 3, 2, 4])
    # Refilling it in place would let this compile, and return the list from before the loop.
    with pytest.raises(autolist.ConversionError, match="keeps changing its type"):
        jax.jit(autolist.convert(returns_one_of_several_lists))(xs)
