"""What the rules say of new containers and of effects."""

import collections
import copy
import dataclasses
import itertools
import statistics
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from autolist import convert

OLD = [[0]]


class Bare:
    pass


@dataclasses.dataclass
class Record:
    items: list = dataclasses.field(default_factory=list)
    others: list = dataclasses.field(default_factory=lambda: [0])


@dataclasses.dataclass
class Shares:
    def __post_init__(self):
        self.items = self.shared

    shared = []


def held_by(owner):
    owner.items = []
    return owner.items


def in_table(table):
    table["key"] = []
    return table["key"]


MAKERS = {
    "split": lambda: "a b".split(),
    "fromkeys": lambda: in_table(dict.fromkeys("ab")),
    "union": lambda: [{1}.union({2}).add(3)],
    "tolist": lambda: np.eye(2).tolist()[0],
    "multimode": lambda: statistics.multimode([1, 1]),
    "copy": lambda: copy.copy(OLD),
    "deepcopy": lambda: copy.deepcopy(OLD)[0],
    "sum": lambda: sum(OLD, []),
    "map": lambda: next(map(list, OLD)),
    "deque": lambda: collections.deque(x for x in range(2)),
    "defaultdict": lambda: in_table(collections.defaultdict(int)),
    "namespace": lambda: held_by(types.SimpleNamespace()),
    "no __init__": lambda: held_by(Bare()),
    "exception": lambda: held_by(ValueError()),
    "built-in factory": lambda: Record().items,
    "own factory": lambda: Record().others,
    "replace": lambda: held_by(dataclasses.replace(Record())),
    "tree.map": lambda: jax.tree.map(abs, OLD)[0],
    "accumulate": lambda: list(itertools.accumulate([1, 2])),
}


def appending_to(make):
    def run(xs):
        total = 0
        for x in xs:
            made = make()
            made.append(x)
            total += made[-1] * len(made)
        return total

    return run


@pytest.mark.parametrize("name", MAKERS)
def test_what_a_call_makes_in_a_loop_is_new_each_time(name):
    run = appending_to(MAKERS[name])
    assert jax.jit(convert(run, strict=True))(jnp.arange(10)) == run(range(10))
    assert OLD == [[0]]


@pytest.mark.filterwarnings("ignore::autolist.StagingWarning")
def test_what_a_dataclass_only_fetches_is_not_new():
    run = appending_to(lambda: Shares().items)
    expected = run(range(10))
    Shares.shared.clear()
    assert convert(run)(jnp.arange(10)) == expected
    assert len(Shares.shared) == 10


def test_a_deques_method_is_not_taken_for_harmless():
    def run(xs):
        log = collections.deque()
        for x in xs:
            jax.tree.map(log.append, [x])
        return len(log)

    assert convert(run)(jnp.arange(10)) == 10
