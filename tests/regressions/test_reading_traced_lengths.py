"""Ways to read a list whose length depends on the data, none of which may see its parts."""

import collections
import dataclasses
from typing import NamedTuple

import jax.numpy as jnp
import pytest

from tests.regressions.like_python import assert_like_python, cases, collector

STAGED, staged = collector()


@staged
def orders_lists_of_which_one_is_a_prefix(xs):
    none, some = [x for x in xs if x > 9], [x for x in xs if x > 2]
    first = [xs[0]]
    return [] < none, none <= [], first < first + none, none < some, some[:2] >= some, some > first


@staged
def takes_the_greatest_list(xs):
    none = [x for x in xs if x > 9]
    return max([(none, 1), ([], 2)])[1], min([([], 2), (none, 1)])[1]


@staged
def breaks_ties_with_tuples(xs, ks):
    best = (ks[0], (xs[0], 0))
    for i, (x, k) in enumerate(zip(xs, ks)):
        if (k, (-x, i)) > best:
            best = (k, (-x, i))
    return best


@staged
def splices_and_unpacks(xs):
    kept = [x for x in xs if x > 0]
    first, *middle, last = [xs[1], *kept, xs[5], *(2 * x for x in xs if x < 0)]
    (head, _), *pairs = [(x, -x) for x in kept]
    middle.append(first + last + head)
    return middle, pairs, kept, list(filter(None, [x for x in xs if x < 1]))


@staged
def slices_backwards(xs, ks):
    kept = [x for x in xs if x > 0]
    return kept[::-2], kept[-2::-1], kept[: ks[3] : -1], kept[20 : -ks[2] : -3], kept[-20::-1]


@staged
def reduces_the_stack(xs):
    kept = jnp.stack([jnp.stack([x, 3 - x]) for x in xs if x > 0])
    reductions = jnp.median, jnp.ptp, jnp.count_nonzero
    whole = [reduce(kept) for reduce in reductions]
    return whole, [reduce(kept, axis=0) for reduce in reductions], jnp.median(jnp.log(kept), 0)


@cases(STAGED)
def test_is_staged_and_gives_pythons_answer(fn, jit):
    assert_like_python(fn, jit, strict=True)


class Backwards(NamedTuple):
    value: object

    def __gt__(self, other):
        return self.value < other.value


def greatest_by_its_own_order(xs):
    return max(Backwards(x) for x in xs).value


def orders_deques(xs):
    return collections.deque() < collections.deque([x for x in xs if x > 9])


@pytest.mark.filterwarnings("ignore::autolist.StagingWarning")
@cases([greatest_by_its_own_order, orders_deques])
def test_other_orders_are_respected(fn, jit):
    assert_like_python(fn, jit, refused=jit and fn is orders_deques)


class Bag:
    def __init__(self, items):
        self.items = items

    def __add__(self, other):
        return len(self.items) + other

    def __neg__(self):
        return -len(self.items["kept"])


class Sack(NamedTuple):
    items: list

    def __neg__(self):
        return -len(self.items)


@dataclasses.dataclass(order=True)
class Ordered:
    items: list


COUNTED, counted = collector()


@counted
def stored_by_init(xs):
    return Bag([x for x in xs if x > 0]) + 1


@counted
def stored_in_a_record(xs):
    return -Sack([x for x in xs if x > 0])


@counted
def stored_by_a_dataclass(xs):
    return Ordered([]) < Ordered([x for x in xs if x > 9])


@counted
def grown_through_an_alias_inside_a_dict(xs):
    kept = []
    bag = Bag({"kept": kept})
    for x in xs:
        kept.append(x)
    return -bag


@pytest.mark.filterwarnings("ignore::autolist.StagingWarning")
@cases(COUNTED)
def test_operator_methods_find_real_elements(fn, jit):
    assert_like_python(fn, jit)
