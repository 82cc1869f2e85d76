"""Refusals about lists and other containers."""

import collections

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import autolist
from tests.refusals.support import positives, refused


def halvings(x):
    out = [x]
    while out[-1] > 0.1:
        out.append(out[-1] / 2)
    return out


@refused("`out` grows in a loop.*capacity=N", fixed_options={"capacity": 20})
def test_unbounded_list(xs, fixed):
    return jnp.stack(halvings(xs[4]))


@refused("loop over a fixed `range` and `break`")
def test_unbounded_list_with_a_range(xs, fixed):
    if not fixed:
        return sum(halvings(xs[4]))
    out = [xs[4]]
    for _ in range(20):
        if not out[-1] > 0.1:
            break
        out.append(out[-1] / 2)
    return sum(out)


@refused("cannot be allocated. Pass a smaller", {"capacity": 2**31 - 2}, {"capacity": 20})
def test_huge_capacity(xs, fixed):
    out = [jnp.ones(1000) * xs[4]]
    while out[-1][0] > 0.1:
        out.append(out[-1] / 2)
    return out[-1]


@refused("needs every element of a list \\(`kept`\\).*`max`")
def test_every_element(xs, fixed):
    kept = positives(xs)
    return max(kept) if fixed else max(tuple(kept))


@refused("outlives the call.*local variable")
def test_list_in_an_attribute(xs, fixed):
    out = [] if fixed else KEPT
    out.clear()
    for x in xs:
        if x > 0:
            out.append(x)
    return out


KEPT = []


@autolist.do_not_convert
def counted(items):
    return len(items)


@refused("this call may keep a list \\(`out`\\).*Pass it a copy")
def test_list_that_a_callee_may_have_kept(xs, fixed):
    out = [xs[0]]
    count = counted(list(out) if fixed else out)
    for x in xs:
        if x > 0:
            out.append(x)
    return count + sum(out)


@refused("changes the list that it runs over.*`while`")
def test_list_changed_by_its_loop(xs, fixed):
    queue, i = [x for x in xs], 0
    if fixed:
        while i < len(queue):
            queue[0] = queue[0] + queue[-1 - i]
            i += 1
    else:
        for x in reversed(queue):
            queue[0] = queue[0] + x
    return queue[0]


@refused("differ in type.*one shape and dtype")
def test_mixed_elements(xs, fixed):
    out = []
    for x in xs:
        if x > 0:
            out.append(x if x > -5 else jnp.zeros(() if fixed else 2))
    return jnp.stack(out)


@refused("differ in type.*Loop over the list itself")
def test_mixed_layers(xs, fixed):
    layers, total = [xs[:n] for n in range(1, 3)] * 6, 0.0
    if fixed:
        for layer in layers:
            total += layer.sum()
    else:
        for i in range(len(layers)):
            total += layers[i].sum()
    return total


@refused("not converted looked inside a list.*`jnp.stack")
def test_list_in_unconverted_code(xs, fixed):
    items = positives(xs)
    return (np.ones(1) * (jnp.stack(items)[0, None] if fixed else items))[0]


class History(list):
    pass


@refused("History \\(`out`\\) cannot grow.*plain list")
def test_list_subclass(xs, fixed):
    out = [] if fixed else History()
    for x in xs:
        if x > 0:
            out.append(x)
    return sum(out)


@refused("keys of a dict.*beforehand")
def test_dict_keys(xs, fixed):
    found = {"name": "a", "count": 1} | ({"last": 0.0} if fixed else {})
    if xs[0] > 0:
        found["last"] = xs[0]
    return found["last"]


class Tally(dict):
    pass


@refused("keys of a Tally \\(`found`\\) depend on traced data.*plain `dict`")
def test_dict_subclass(xs, fixed):
    found = {} if fixed else Tally()
    if xs[0] > 0:
        found[1] = xs[0]
    return len(found)


@refused("every key of a dict \\(`last`\\).*make a list of it")
def test_every_key(xs, fixed):
    last = {int(x): x for x in xs}
    return sum(list(last.values()) if fixed else jax.tree.leaves(last))


class Box:
    pass


@refused("exists depends on traced data. Give it a value")
def test_missing_attribute(xs, fixed):
    box = Box()
    if fixed:
        box.value = 0.0
    if xs[0] > 0:
        box.value = xs[0]
    return box.value


@refused("list \\(`row`\\) that staging had to copy.*store a copy")
def test_shared_row(xs, fixed):
    row, rows = [xs[0]], []
    for x in xs:
        row = [x]
        rows.append(row.copy() if fixed else row)
    row[0] = 0.0
    return rows[0][0]


@refused("`is` is applied to a container.*Compare the contents")
def test_container_identity(xs, fixed):
    rows = []
    for x in xs:
        row = [x]
        rows.append(row)
    return rows[-1] == row if fixed else rows[-1] is row


def test_the_memory_limit_can_be_raised(monkeypatch):
    @autolist.convert
    def count_up(x):
        out = [x]
        while out[-1] < 3000:
            out.append(out[-1] + 1)
        return len(out)

    monkeypatch.setenv("AUTOLIST_MEMORY_LIMIT", "4000")
    with pytest.raises(autolist.ConversionError, match="raise AUTOLIST_MEMORY_LIMIT"):
        count_up(jnp.array(1))
    monkeypatch.setenv("AUTOLIST_MEMORY_LIMIT", "4000000")
    assert count_up(jnp.array(1)) == 3000


@refused("staging had to copy.*Assign through the list")
def test_row_changed_after_its_long_list(xs, fixed):
    rows = [[0.0, 0.0] for _ in range(13)]
    for i, x in enumerate(xs):
        if fixed:
            rows[i][0] = x
            rows.reverse()
        else:
            row = rows[i]
            rows.reverse()
            row[0] = x
    return rows[4][0]


@refused("not converted can reach a list.*`jnp.stack")
def test_list_within_reach_of_unconverted_code(xs, fixed):
    out, total = [], 0.0
    mean_so_far = autolist.pure(lambda: sum(out) / len(out))
    for x in xs:
        out.append(x)
        total += jnp.stack(out).mean() if fixed else mean_so_far()
    return total


@refused("nothing bounds the length of this repeated.*capacity=N", fixed_options={"capacity": 20})
def test_repetition_without_a_bound(xs, fixed):
    return sum([xs[0]] * int(xs[4]))


@refused("sorted by a.*Give a `key`")
def test_sorting_by_arrays(xs, fixed):
    pairs = [(x, xs) for x in xs + jnp.arange(12) / 100]
    return sorted(pairs, key=(lambda pair: pair[0]) if fixed else None)[0][0]


@refused("sets or counters in.*`baskets`.*set or `Counter` of pairs")
def test_sets_by_a_traced_key(xs, fixed):
    baskets, pairs = collections.defaultdict(set), set()
    for x in xs:
        if fixed:
            pairs.add((int(x > 0), int(x)))
        else:
            baskets[int(x > 0)].add(int(x))
    return len(pairs) + sum(map(len, baskets.values()))


@refused("`values` keeps a generator.*before the loop")
def test_generator_made_for_a_later_iteration(xs, fixed):
    def from_on(start):
        while True:
            yield start
            start = start + 1

    values, state, total = from_on(xs[0]), xs[0], 0.0
    for x in xs:
        if fixed:
            total, state = total + state, x
        else:
            total, values = total + next(values), from_on(x)
    return total


@refused("`counts`.*while Python is iterating.*Loop over a copy")
def test_traced_key_in_a_loop_over_the_dict(xs, fixed):
    counts = dict.fromkeys(range(4), 0)
    for key in list(counts) if fixed else counts:
        counts[int(xs[key : key + 2].argmax())] += 1
    return counts[0]


class Batches:
    served = 0

    def __iter__(self):
        self.served += 1
        return iter([1.0, 2.0])


@refused("running over a Batches \\(`batches`\\).*in a list")
def test_iterable_with_an_effect(xs, fixed):
    total, batches = 0.0, list(Batches()) if fixed else Batches()
    for x in xs:
        for batch in batches:
            total += x * batch
    return total
