"""Objects that are copied, and objects that point to each other."""

import copy
import dataclasses
import inspect
from typing import NamedTuple

import jax
import optax
import pytest

import autolist
from tests.regressions.like_python import assert_like_python, cases, collector

STAGED, staged = collector()


class Point(NamedTuple):
    x: object
    steps: int


@dataclasses.dataclass
class State:
    total: object
    table: dict
    link: object = None


@staged
def keeps_a_deep_copy_of_the_best(xs):
    state = State(0.0, {"last": Point(0.0, 0), "adam": optax.adam(0.1).init(xs)})
    best = copy.deepcopy(state)
    for i, x in enumerate(xs):
        state.total += x
        state.table["last"] = Point(x, i)
        if state.total > best.total:
            best = copy.deepcopy(state)
    return best.total, best.table, state.total


@staged
def a_shallow_copy_shares_what_it_holds(xs):
    state = State(0.0, {"count": 0.0})
    for x in xs:
        twin = copy.copy(state)
        twin.total = x
        twin.table["count"] += twin.total
    return state.total, state.table


@cases(STAGED)
def test_copies_of_objects_are_staged(fn, jit):
    assert_like_python(fn, jit, strict=True)


class Counted:
    def __init__(self):
        self.copies = []

    def __deepcopy__(self, memo):
        self.copies.append(len(self.copies))
        return self


def test_a_class_that_copies_itself_does_so_every_time():
    def copies(xs):
        counted, total = Counted(), 0.0
        for x in xs:
            copy.deepcopy([counted])
            total += x
        return total, counted.copies

    with pytest.warns(autolist.StagingWarning, match="deepcopy"):
        assert_like_python(copies, jit=False)
        assert_like_python(copies, jit=True)


def test_a_cycle_that_would_have_to_be_copied_is_refused():
    @autolist.convert
    def links(x):
        state = State(x, {})
        if x > 0:
            state.link = state
        return state

    line = inspect.getsourcelines(links)[1] + 3
    with pytest.raises(autolist.ConversionError, match=f"objects.py:{line}: .*refers back to"):
        jax.jit(links)(1.0)
