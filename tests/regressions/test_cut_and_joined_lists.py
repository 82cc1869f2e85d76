"""Lists that are cut and joined at traced places keep each element where Python has it."""

import gc

import jax
import jax.numpy as jnp
import pytest

import autolist
from tests.regressions.like_python import assert_like_python, cases, collector

EXACT, exact = collector()
COPIED, copied = collector()


@exact
def slid_on_a_branch_not_taken(xs):
    items = [xs[1]]
    for x in xs:
        items.append(2 * x)
    if xs[1] > 0:
        items.append(xs[4])
        items.pop(0)
    return items


@exact
def rotated_by_nothing(xs, ks):
    items, k = [xs[0], xs[1], xs[2]], 3 if ks[1] > 0 else 0
    return items[k:] + items[:k]


@exact
def partitioned_and_joined(xs):
    low, high = [xs[0]], []
    for x in xs[:3]:
        if x < 2 and x != 1:
            low.append(x)
        else:
            high.append(x)
    return low + high, high + low


@exact
def one_element_from_either_of_two_lists(xs):
    out = []
    for x in xs:
        up, down = [], []
        if x > 0:
            up.append(x)
        else:
            down.append(-2 * x)
        out += up + down
    return out


@exact
def unpacked_after_a_rotation(xs, ks):
    items, k = [xs[0], xs[1], xs[2]], 2 if ks[0] > 0 else 0
    return tuple(items[k:] + items[:k])


@exact
def empty_list_sliced(ks):
    return [][ks[0] :], [][: ks[0]]


@exact
def strided_from_a_traced_start(xs, ks):
    return list(xs)[ks[0] % 3 :: 2]


@exact
def slices_assigned_and_deleted(xs, ks):
    items, k = [x for x in xs if x > 0], int(ks[0])
    items[:k] = items[:k][::-1]
    items[k + 3 : 1] = [xs[1], xs[5]]
    del items[-k:-1]
    return items


@exact
def history_trimmed_with_del(xs):
    recent = []
    for x in xs:
        if x > 0:
            recent.insert(0, x)
        del recent[3:]
    return recent


@exact
def new_row_stored_on_a_branch(xs):
    rows = [[x, 3.0] for x in xs[:3] if x > 0]
    if rows:
        rows[0] = [xs[5], 4.0]
    return rows


@exact
def rows_deleted_beside_one_that_is_held(xs, ks):
    rows = [[x, 1.0] for x in xs]
    first = rows[0]
    del rows[1 : 3 if ks[0] > 0 else 0]
    return rows, first[0]


@exact
def rows_read_after_a_traced_slice(xs, ks):
    rows = [[x, 1.0] for x in xs]
    front = rows[1 : ks[2]]
    return rows[::-1] + front


@exact
def new_rows_stored_at_traced_places(xs, ks):
    rows = [[x, 1.0] for x in xs]
    for k in ks:
        rows[k] = [2 * xs[k], 2.0]
        rows.insert(k + 1, [xs[k], 3.0])
        rows.pop()
    return rows


@copied
def row_read_before_its_cell_changes(xs, ks):
    rows = [[x, 1.0] for x in xs]
    row = rows[ks[1]]
    rows[0][0] += 5
    return row


@copied
def row_given_to_another_list_on_a_branch(xs, ks):
    other, rows = [[x, 1.0] for x in xs if x > 0], [[x, 1.0] for x in xs]
    if xs[0] > 0:
        other.append(rows[0])
    rows[ks[1]][0] += 5
    return other


@copied
def rows_that_another_list_has_copied(xs, ks):
    other, rows = [[x, 1.0] for x in xs if x > 0], [[xs[0], 1.0], [xs[1], 1.0]]
    other += rows
    other.pop(ks[0])
    rows[ks[1]][0] += 5
    return other


@copied
def row_changed_through_a_second_list(xs):
    rows, other = [[x, 1.0] for x in xs if x > 0], [[x, 2.0] for x in xs if x > 0]
    other.append(rows[-1])
    other[-1][0] += 5
    return rows


@copied
def cell_of_a_queue_that_holds_a_real_row(xs, ks):
    rows = [[x, 1.0] for x in xs if x > 0]
    rows.append([xs[5], 4.0])
    rows.pop(0)
    rows[ks[0]][0] += 20
    return rows


@copied
def row_that_may_be_a_real_one(xs, ks):
    rows, spare = [[xs[0]], [xs[1]], [xs[2]]], [xs[3]]
    if ks[0] > 2:
        rows.append(spare)
    else:
        rows[ks[1]][0] += 10
    for _ in xs:
        row = rows[0]
        row[0] += 40
    return rows


@exact
def row_changed_after_the_loop_that_staged_its_table(xs, ks):
    grid = [[0.0] * 3 for _ in range(4)]
    for _ in xs:
        grid[ks[3] % 4][ks[3] % 3] = 0.25
    grid[1][0] = 2.0
    return grid


@cases(EXACT)
def test_is_staged_with_pythons_result(fn, jit):
    assert_like_python(fn, jit, strict=True)


@pytest.mark.filterwarnings("ignore::autolist.StagingWarning")
@cases(COPIED)
def test_a_change_to_a_row_is_seen_or_refused(fn, jit):
    seen = (
        row_read_before_its_cell_changes,
        rows_that_another_list_has_copied,
        row_that_may_be_a_real_one,
    )
    assert_like_python(fn, jit, refused=jit and fn not in seen)


def test_every_row_of_a_returned_list_is_among_its_leaves():
    @autolist.convert
    def capped(xs):
        rows, top = [], [xs[0] - 5]
        for x in xs:
            rows.append([x] if x < 8 else top)
        return rows

    doubled = jax.tree.map(lambda leaf: 2 * leaf, capped(jnp.arange(10.0)))
    assert [row[0] for row in doubled] == [*range(0, 16, 2), -10, -10]


def test_a_list_rebuilt_on_a_branch_does_not_wait_for_the_garbage_collector():
    def renumbered(xs):
        source, places = [x for x in xs], []
        for _ in xs:
            if xs[0] > 2:
                if places:
                    source.append(places.pop())
            else:
                places = [i for i, _ in enumerate(source)]
            del places[5:]
        return places

    gc.disable()
    try:
        assert_like_python(renumbered, jit=True, strict=True)
    finally:
        gc.enable()
