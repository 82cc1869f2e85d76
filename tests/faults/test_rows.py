"""An element of a list is changed through a variable or a method, and the loop still compiles."""

import dataclasses

import jax.numpy as jnp
import pytest

import autolist
from tests.faults.support import assert_same, both_ways, cases, staged

XS = jnp.sin(jnp.arange(12.0))
KS = jnp.array([2, 0, 5, 1, 3, 3, 4, 0, 1, 5, 2, 4])


def through_a_variable(xs, ks):
    rows = [[0.0, 0.0] for _ in range(12)]
    for i, x in enumerate(xs):
        row = rows[i]
        row[0] = x
        row[1] += row[0] + rows[i][0]
    return rows[4], rows[-1]


def beside_the_row_before(xs, ks):
    table = [[xs[0] * 0] * 10 for _ in range(12)]
    for i in range(12):
        before, row = table[i - 1], table[i]
        for j in range(10):
            if xs[j] > xs[i]:
                row[j] = before[j] + row[j - 1] + 1
            else:
                row[j] = before[j - 1] * 0.5
    return jnp.array(table[5]), jnp.array(table[-1])


def two_names_that_may_be_one_row(xs, ks):
    rows, total = [{"v": xs[0]} for _ in range(6)], 0.0
    for i, k in enumerate(ks):
        mine, theirs = rows[i % 6], rows[k]
        mine["v"] += xs[i]
        total += theirs["v"]
        rows[k]["v"] *= 2
        total += mine["v"]
    return total, rows[3]["v"]


@dataclasses.dataclass
class Particle:
    position: object
    velocity: object

    def push(self, force):
        self.velocity += force
        if self.velocity > 0:
            self.position += self.velocity


def through_a_method(xs, ks):
    particles = [Particle(x, 0 * x) for x in xs[:6]]
    for x, k in zip(xs, ks):
        particles[k].push(x)
    return [(p.position, p.velocity) for p in (particles[0], particles[3])]


def in_a_loop_over_the_list(xs, ks):
    particles = [Particle(x, 0 * x) for x in xs]
    for x in xs:
        for particle in particles:
            particle.push(x)
    return particles[2].position, particles[-1].velocity


def in_two_tables(xs, ks):
    first, second = [[x] for x in xs], [[2 * x] for x in xs]
    for i, k in enumerate(ks):
        a, b = first[i], second[k]
        a[0] += b[0]
        b[0] -= a[0]
    return first[5], second[5]


def reversed_in_place(xs, ks):
    rows, total = [[x, x + 1] for x in xs], 0.0
    for i in range(12):
        mine, theirs = rows[i], rows[i]
        mine[::-1] = mine
        total += theirs[0]
    return total


def after_one_row_was_read(xs, ks):
    particles = [Particle(x, x) for x in xs]
    first = particles[2].position
    particles[ks[0]].position += 2
    return first, [particles[i].position for i in range(3)]


def given_a_new_list(xs, ks):
    rows = [{"recent": [x]} for x in xs]
    for k, x in zip(ks, xs):
        rows[k]["recent"] = [2 * x]
    return rows[3]


@both_ways
@cases(
    "fn", after_one_row_was_read,
    reversed_in_place, given_a_new_list, through_a_variable, beside_the_row_before,
    two_names_that_may_be_one_row, through_a_method, in_a_loop_over_the_list, in_two_tables,
)  # fmt: skip
def test_the_list_and_every_name_see_the_change(fn, way):
    for _ in range(3):
        assert_same(way(staged(fn))(XS, KS), fn(XS, KS))


def after_the_rows_have_moved(xs, ks):
    rows = [[x] for x in xs]
    for x in xs:
        row = rows[3]
        rows.reverse()
        row[0] += x
    return rows[3], rows[8]


def moved_later_in_the_loop(xs, ks):
    rows = [[x] for x in xs]
    for k in ks:
        row = rows[k]
        for x in xs:
            row[0] += x
            rows.append(rows.pop(0))
        rows.reverse()
    return rows[3], rows[8]


def holding_a_list_that_changes(xs, ks):
    rows = [[[x]] for x in xs]
    for k, x in zip(ks, xs):
        row, cell = rows[k], [x]
        row[0] = cell
        cell[0] += 1
    return rows[3]


def in_a_table_of_tables(xs, ks):
    cube = [[[x] for x in xs] for _ in range(12)]
    for i in range(12):
        cube[i][i][0] += 1
    return cube[4][4]


def holding_a_list_from_before_the_loop(xs, ks):
    shared, particles = [xs[0]], [Particle(x, [x]) for x in xs]
    for i in range(12):
        particles[i].velocity = shared
    shared[0] = 9.0
    return particles[3].velocity


def through_its_dict(xs, ks):
    particles = [Particle(x, x) for x in xs]
    for i, x in enumerate(xs):
        particles[i].__dict__["velocity"] = 2 * x
    return particles[7].velocity


@both_ways
@cases(
    "fn", after_the_rows_have_moved, moved_later_in_the_loop, holding_a_list_that_changes,
    in_a_table_of_tables, holding_a_list_from_before_the_loop, through_its_dict,
)  # fmt: skip
@pytest.mark.filterwarnings("ignore::autolist.StagingWarning")
def test_what_cannot_be_followed_runs_unstaged(fn, way):
    ks = KS.tolist()
    assert_same(way(autolist.convert(lambda xs: fn(xs, ks)))(XS), fn(XS, ks))
