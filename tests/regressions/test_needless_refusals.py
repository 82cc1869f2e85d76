"""Ordinary programs that were once refused, or left as Python loops."""

import collections
import itertools
import math
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import autolist
from tests.corpus.harness import equations
from tests.regressions.like_python import assert_like_python, cases, collector

STAGED, staged = collector()


@staged
def list_started_afresh_on_a_condition(xs):
    totals, run = [], []
    for x in xs:
        if x < 0:
            totals.append(sum(run))
            run = []
        else:
            run.append(x)
    return totals


@staged
def decorates_functions_in_the_body(xs):
    total = 0.0
    for x in xs:

        @autolist.convert(strict=True)
        def clipped(value, limit=x):
            return limit if value > limit else value

        if x > 0:
            total += clipped(total) + autolist.pure(abs)(x) + autolist.convert(lambda v: 2 * v)(x)
    return total


@staged
def sorted_by_a_traced_key(xs):
    points, order = [xs[0], xs[1], xs[2]], [0, 1, 2]
    for x in xs:
        points.sort(key=lambda point: point * point)
        order.sort(key=lambda i: abs(xs[i] - x))
        points[-1] = x * order[0]
    return points, order


@staged
def tuples_compared_in_a_while(xs):
    items, out, i = list(xs), [], 0
    while i < len(items):
        is_pair = i + 1 < len(items) and (items[i], items[i + 1]) == (xs[0], xs[1])
        out.append(items[i])
        i += 2 if is_pair else 1
    return out


@staged
def deque_of_a_filter(xs):
    queue = collections.deque(i for i in range(len(xs)) if xs[i] < 0)
    return queue.popleft(), len(queue)


@staged
def array_as_python_numbers(xs, ks):
    total = 0
    for x, (a, b) in zip(xs.tolist(), ks.reshape(-1, 2).tolist() * 2, strict=True):
        total += x * (a * 2**40 + b) / 2**40
    return total


@staged
def numpy_array_of_the_counter(xs):
    point = xs[:2]
    for i, x in enumerate(xs):
        cos, sin = math.cos(i / 7), math.sin(i / 7)
        point = np.array([[cos, -sin], [sin, cos]]).T @ point + x * np.mean([i, 2], axis=0)
    return point


@staged
def list_cut_back_on_a_condition(xs):
    recent, totals = [], []
    for x in xs:
        if x > 0:
            recent.append(x)
            recent = recent[-3:]
        totals.append(sum(recent))
    return totals, recent


@staged
def list_changed_under_its_enumerate(xs):
    bins = []
    for size in abs(xs) / 4:
        for k, used in enumerate(bins):
            if used + size <= 1:
                bins[k] += size
                break
        else:
            bins.append(size)
    return bins


@staged
def list_grown_under_its_zip(xs):
    queue = [x for x in xs if x < 0]
    pairs = zip(queue, range(9), strict=False)
    for x, i in pairs:
        if i % 2:
            queue.append(x + i)
    return queue


@staged
def buckets(xs, ks):
    groups, sizes = [[] for _ in range(3)], []
    first = groups[0]
    for x, k in zip(xs, ks, strict=True):
        groups[k % 3].append(x)
        if len(groups[-(k % 2)]) > 2:
            groups[-(k % 2)].pop()
        sizes.append(len(first))
    return groups, sizes


@staged
def dict_entry_picked_by_a_counter(xs):
    season = dict.fromkeys(range(1, 5), 0.0)
    for t, x in enumerate(xs):
        season[t % 4 + 1] += x
    return season


@staged
def inner_while_on_python_ints(xs):
    total, j, visited = 0.0, 0, []
    for i in range(12):
        k, bits = i, 0
        while k:
            bits += k & 1
            k >>= 1
        bit = 8
        while j & bit:
            j ^= bit
            bit >>= 1
        j ^= bit
        total += bits * xs[j % 12]
        visited.append(j)
    return total, visited, jnp.zeros(bits)


@staged
def inner_while_up_to_the_outer_index(xs):
    out = []
    for i in range(12):
        j, total = 0, 0.0
        while j < i:
            total += xs[j] * 0.9**j
            j += 1
        out.append(total)
    return jnp.cumsum(jnp.array(out))


@staged
def product_and_pairwise(xs):
    total = 0.0
    for i, x, j in itertools.product(range(3, 0, -1), xs, range(2)):
        total = 0.9 * total + (i - j) * x
    for i, j in itertools.product(range(4), repeat=2):
        total = 0.9 * total + xs[i] * xs[3 * j]
    return total, [b - a for a, b in itertools.pairwise(xs)]


@staged
def walrus_in_a_filter(xs):
    return [y for x in xs if (y := 2 * x) > 0]


@staged
def walrus_as_a_running_total(xs):
    total = 0.0
    return [total := total + x for x in xs], total


@staged
def walrus_as_a_witness(xs):
    return found if any((found := x) > 3 for x in xs) else xs[0]


@staged
def walrus_in_nested_comprehensions(xs):
    x = 5
    return [[(y := x * k) for k in (1, 2)] + [y] for x in xs], x


@staged
def list_replaced_by_a_longer_one_on_a_condition(xs):
    kept = []
    for x in xs:
        if x > 0:
            kept = kept + [x]
    return kept


@staged
def snapshot_of_the_best_so_far(xs):
    path, best = [], []
    for x in xs:
        path.append(x)
        if x > 3:
            best = path.copy()
    return best


@staged
def table_of_lists(xs):
    table = [[0.0] * 12 for _ in range(12)]
    for i in range(1, 12):
        for j in range(1, 12):
            table[i][j] = max(table[i - 1][j], table[i][j - 1]) + xs[i] * xs[j]
    return table[-1][-1]


@staged
def first_match_of_a_generator(xs):
    return next((i for i, x in enumerate(xs) if x > 3), -1)


@staged
def position_of_the_largest_count(ks):
    counts = [0] * 6
    for k in ks:
        counts[k] += 1
    return counts.index(max(counts))


@staged
def loop_that_would_raise_but_never_runs(xs):
    x, empty = xs[0], []
    while x > 100:
        x = empty[5]
    return x


@staged
def lists_replaced_in_an_attribute_and_a_dict(xs):
    box, table = SimpleNamespace(window=[]), {"kept": [0.5], "dropped": 0}
    for x in xs:
        box.window.append(x)
        if len(box.window) > 3:
            box.window = box.window[1:]
        if x > 0:
            table["kept"] = table["kept"] + [x]
        else:
            table["dropped"] += 1
    return box.window, table


@staged
def list_reversed_or_filtered_on_a_condition(xs):
    items = []
    for x in xs:
        if x < -2:
            items = items[::-1]
        elif x < -1:
            items = [item for item in items if item > 1]
        else:
            items.append(x)
    return items


@staged
def list_stored_and_started_afresh(xs):
    groups, group = [], []
    for x in xs:
        if x < 0:
            groups.append(group)
            group = []
        else:
            group.append(x)
    return [sum(group) for group in groups], len(groups[1])


@staged
def loop_that_never_runs_leaves_an_alias(xs):
    kept = [xs[0]]
    table, x = {"items": kept}, xs[0]
    while x > 5:
        table["items"], x = [x], x - 1
    kept.append(xs[1])
    return table["items"]


@staged
def list_with_a_second_holder_is_not_refilled(xs):
    table = {"a": [xs[0]]}
    table["b"] = [table["a"]]
    if xs[0] > 0:
        table["a"] = [xs[1]]
    table["a"].append(xs[2])
    return table["b"][0]


@staged
def large_table_written_on_a_condition(xs):
    table = [[0.0] * 20 for _ in range(20)]
    for i, x in enumerate(xs):
        if x > 0:
            table[i][i] = x
    return table[2][2], table[1][1]


@staged
def table_written_in_a_while_loop(xs):
    seen, i = [[False] * 12 for _ in range(12)], 0
    while i < 12 and xs[i] > -3:
        seen[i][0] = True
        i += 1
    return seen[1][0], seen[9][0]


@staged
def run_lengths(xs):
    runs = []
    for sign in xs > 0:
        if runs and runs[-1][0] == sign:
            runs[-1][1] += 1
        else:
            runs.append([sign, 1])
    return [length for _, length in runs]


@staged
def distances_that_start_as_infinity_and_zero(xs):
    distances = [math.inf] * 13
    distances[0] = 0
    for i, x in enumerate(xs):
        distances[i + 1] = min(distances[i + 1], distances[i] + x)
    return distances[-1]


@staged
def two_windows_walked_backwards(xs):
    steps, changes, total = [], [], 0
    for x in xs:
        for step, change in zip(reversed(steps), reversed(changes)):
            total += step * change
        steps.append(x)
        changes.append(-x)
        if len(steps) > 4:
            steps.pop(0)
            changes.pop(0)
    return total


@staged
def objects_that_a_loop_made_are_changed(xs, ks):
    particles = [SimpleNamespace(x=x) for x in xs]
    for k in ks:
        particles[k].x += 1
    others = [SimpleNamespace(x=x) for x in xs[:9]]
    for x in xs:
        for other in others:
            other.x += x
    return [particle.x for particle in particles], others[3].x


@staged
def sorting_is_stable(xs, ks):
    kept, pairs = [x for x in xs if x > 0], list(zip(ks, xs))
    pairs.sort(key=lambda pair: pair[0], reverse=True)
    places = sorted(range(12), key=lambda i: ks[i])
    return sorted(kept), sorted(kept, reverse=True), sorted(zip(ks, xs)), pairs, places


@staged
def changes_in_the_middle_of_a_list(xs, ks):
    kept = [x for x in xs if x > 0]
    popped = kept.pop(ks[0])
    kept.insert(ks[3], xs[1])
    kept.remove(max(kept))
    return popped, kept, kept[1::2]


@staged
def insertion_sort(xs):
    ordered = []
    for x in xs:
        i = 0
        while i < len(ordered) and ordered[i] < x:
            i += 1
        ordered.insert(i, x)
    return ordered


def test_a_list_of_an_arrays_rows_does_not_grow_the_program():
    @autolist.convert
    def last_two(xs):
        items = list(xs)
        return items.pop() + items.pop()

    sizes = {equations(jax.make_jaxpr(last_two)(jnp.ones(n))) for n in (100, 1000)}
    assert len(sizes) == 1
    assert type(jax.jit(autolist.convert(lambda xs: list(xs)))(jnp.ones(20))) is list


def test_sorting_by_nan_is_an_error():
    with pytest.raises(Exception, match="a key to sort by is NaN"):
        jax.jit(autolist.convert(lambda xs: sorted(xs)))(jnp.array([1.0, jnp.nan, 0.0]))
        jax.effects_barrier()


def test_rows_are_swapped_through_lists_of_indices():
    @autolist.convert(strict=True)
    def rotated(rows):
        for k in range(11):
            rows[[k, k + 1]] = rows[[k + 1, k]]
        return rows

    assert rotated(jnp.arange(12)).tolist() == [*range(1, 12), 0]


def table_of_equal_rows(xs):
    table = [[0.0] * len(xs) for _ in range(len(xs))]
    for i in range(1, len(xs)):
        for j in range(1, len(xs)):
            table[i][j] = max(table[i - 1][j], table[i][j - 1]) + xs[i] * xs[j]
    return table[-1][-1]


@pytest.mark.parametrize("fn", [table_of_equal_rows, product_and_pairwise])
def test_program_does_not_grow_with_the_data(fn):
    traced = jax.make_jaxpr(autolist.convert(fn, strict=True))
    assert equations(traced(jnp.ones(40))) == equations(traced(jnp.ones(60)))


def test_list_that_is_cut_back_needs_no_capacity():
    xs = jnp.arange(40.0)
    _, recent = jax.jit(autolist.convert(list_cut_back_on_a_condition, strict=True))(xs)
    assert list(recent) == [37, 38, 39]


def test_power_of_the_counter_bounds_a_differentiated_loop():
    def doubling(x):
        total = 0.0
        for i in range(1, 10):
            total += sum(x / k for k in range(1, 2**i))
            if total > 20:
                break
        return total

    slope = jax.jit(jax.grad(autolist.convert(doubling, strict=True)))(1.0)
    np.testing.assert_allclose(slope, jax.grad(doubling)(1.0), rtol=1e-5)


@pytest.mark.parametrize("limit", [-1.0, 5.0, 99.0])
def test_array_that_may_have_been_returned_can_be_assigned_into(limit):
    def running_sums(a, limit):
        a = a.copy()
        if limit < 0:
            return a
        for i in range(1, len(a)):
            a[i] += a[i - 1]
            if a[i] > limit:
                return a
        a[0] = -1
        return a

    got = jax.jit(autolist.convert(running_sums, strict=True))(jnp.ones(12), limit)
    np.testing.assert_array_equal(got, running_sums(np.ones(12), limit))


@cases(STAGED)
def test_is_staged_and_gives_pythons_answer(fn, jit):
    assert_like_python(fn, jit, strict=True)
