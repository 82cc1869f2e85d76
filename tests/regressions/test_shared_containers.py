"""A container with two holders is seen by both, or changing it is refused."""

import collections

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import autolist
from tests.regressions.like_python import assert_like_python, cases, collector

pytestmark = pytest.mark.filterwarnings("ignore::autolist.StagingWarning")

SHARING, sharing = collector()


@sharing
def row_kept_from_an_earlier_iteration(xs):
    table, kept = [[0.0], [0.0]], []
    for i, x in enumerate(xs):
        table[i % 2][0] = x
        kept.append(table[i % 2])
    return kept[0]


@sharing
def shallow_copies_of_a_table(xs):
    table, history = [[0.0], [0.0]], []
    for i, x in enumerate(xs):
        table[i % 2][0] = x
        history.append(list(table))
    return history[0]


@sharing
def table_in_two_lists(xs, ks):
    table = [[x] for x in xs]
    other = table + []
    other.pop()
    table[ks[0]][0] = 50.0
    return other[2]


@sharing
def columns_are_not_extended_in_place(xs):
    first, second = zip(*[(x, 2 * x) for x in xs])
    both = first
    both += second
    return len(first)


@sharing
def numpy_array_changed_after_it_was_appended(xs):
    weights, history = np.ones(2, np.float32), []
    for x in xs:
        history.append((weights, x))
    weights[0] = 5
    return history[3]


@sharing
def table_extended_in_a_branch(xs):
    table, other = [[x] for x in xs], [[xs[1]]]
    if xs[0] > 0:
        other = table + [[xs[0]]]
    table[0][0] = 50.0
    return other[0]


@sharing
def table_repeated_in_a_branch(xs, ks):
    table = [{"value": x} for x in xs]
    other = table * 2 if xs[0] > 0 else []
    other[ks[0]]["value"] = 50.0
    return table[2]


@sharing
def table_extended_in_a_loop(xs, ks):
    table, other = [[x] for x in xs], []
    for x in xs:
        if x > 3.5:
            other = table + [[x]]
    table[ks[0]][0] = 50.0
    return other[2]


@sharing
def slice_of_a_table_changed_in_a_branch(xs):
    table = [[x] for x in xs]
    other = table[1:]
    if xs[0] < 0:
        other.pop(0)
    table[1][0] = 50.0
    return other[0]


@sharing
def second_list_emptied_in_a_branch(xs):
    table = [[x] for x in xs]
    other = table + []
    if xs[0] < 0:
        other.clear()
    table[0][0] = 50.0
    return other[0]


@sharing
def table_reversed_in_a_branch(xs):
    table, other = [[x] for x in xs], []
    if xs[0] > 0:
        other = table[::-1]
    table[0][0] = 50.0
    return other[-1]


@sharing
def two_lists_built_in_a_branch(xs):
    table, other = [], []
    if xs[0] > 0:
        table = [[x] for x in xs]
        other = table + []
    table[0][0] = 50.0
    return other[0]


@sharing
def rows_changed_after_sorting(xs):
    rows = [{"value": x} for x in xs]
    ordered = sorted(rows, key=lambda row: row["value"])
    rows[7]["value"] = 50.0
    return ordered[0]


@sharing
def rows_changed_after_filtering(xs):
    rows = [[x] for x in xs]
    large = [row for row in rows if row[0] > 2]
    rows[2][0] = 50.0
    return large[0]


@sharing
def numpy_view_at_a_traced_index(ks):
    table = np.zeros((6, 2))
    row = table[ks[0]]
    table[2, 0] = 4
    return row


@sharing
def numpy_rows_in_a_list(xs):
    table, rows, total = np.zeros((12, 2)), [], 0.0
    for row, x in zip(table, xs):
        rows.append(row)
        total += x
    rows[0][0] = 99
    return table[0]


#: What falls short of compiling, when called directly and under `jit`.
SHORTFALLS = {
    row_kept_from_an_earlier_iteration: ("unstaged", "unstaged"),
    shallow_copies_of_a_table: ("unstaged", "unstaged"),
    columns_are_not_extended_in_place: ("refused", "unstaged"),
    numpy_array_changed_after_it_was_appended: ("refused", "unstaged"),
    numpy_rows_in_a_list: ("refused", "unstaged"),
    numpy_view_at_a_traced_index: (None, "refused"),
    rows_changed_after_filtering: ("refused", "refused"),
    rows_changed_after_sorting: (None, "unstaged"),
    second_list_emptied_in_a_branch: (None, "refused"),
    table_extended_in_a_branch: (None, "refused"),
    table_extended_in_a_loop: ("refused", "refused"),
    table_in_two_lists: (None, "refused"),
    table_repeated_in_a_branch: (None, "refused"),
    table_reversed_in_a_branch: (None, "refused"),
    two_lists_built_in_a_branch: (None, "refused"),
}


@cases(SHARING)
def test_compiles_to_pythons_answer_but_for_the_known_shortfalls(fn, jit):
    shortfall = SHORTFALLS.get(fn, (None, None))[jit]
    assert_like_python(fn, jit, refused=shortfall == "refused", strict=shortfall is None)


def test_a_repeated_call_notices_a_new_holder():
    def restarted(xs, is_shared):
        totals = [0.0]
        kept = totals if is_shared else None
        for x in xs:
            totals[0] += x
            if x > 8:
                totals = [0.0]
        return kept

    converted, xs = autolist.convert(restarted), jnp.arange(12.0)
    assert [converted(xs, False) for _ in range(3)] == [None] * 3
    assert converted(xs, True) == restarted(xs, True)


def test_a_repeated_call_chooses_between_the_real_lists():
    @autolist.convert
    def chosen(xs):
        first, second = [1], [2]
        best = first
        for x in xs:
            if x > 3:
                best = second
        best.append(5)
        return second

    assert [chosen(jnp.arange(12.0)) for _ in range(4)] == [[2, 5]] * 4


def test_records_are_sorted_by_a_first_field_that_is_known():
    Entry = collections.namedtuple("Entry", "name value")

    def first(xs):
        return sorted([Entry("b", xs[0]), Entry("a", xs[1])])[0].value

    assert jax.jit(autolist.convert(first))(jnp.arange(2.0)) == 1
