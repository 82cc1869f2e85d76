"""The user's operator methods, properties and descriptors run as often as in Python."""

import dataclasses
import functools
import operator

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import autolist
from tests.faults.support import assert_same, both_ways, cases, staged

XS = jnp.linspace(-1.0, 2.0, 20)


class Counted:
    def __get__(self, instance, owner):
        return instance.count(3.0)

    def __set__(self, instance, value):
        instance.count(value)


class Base:
    @property
    def inherited(self):
        return self.count(4.0)


class Tally(Base):
    """Each of its methods counts its own use."""

    described = Counted()

    def __init__(self):
        self.uses = 0

    def count(self, result):
        self.uses += 1
        return result * self.uses

    def __add__(self, other):
        return self.count(other)

    __radd__ = __rmul__ = __matmul__ = __pow__ = __rsub__ = __or__ = __add__

    def __neg__(self):
        return self.count(-1.0)

    __abs__ = __float__ = __invert__ = __neg__

    def __index__(self):
        return self.count(0) + 1

    def __gt__(self, other):
        return self.count(1) > other

    def __eq__(self, other):
        return self.count(1) == other

    def __contains__(self, item):
        return self.count(0.1) > item

    def __getattr__(self, name):
        if name != "missing":
            raise AttributeError(name)
        return self.count(2.0)

    @property
    def shape(self):
        return self.count(5.0)

    @property
    def function(self):
        self.count(0)
        return jnp.sin

    @property
    def inherited(self):
        return super().inherited + 1


USES = {
    "left": lambda t, x: t + x,
    "reflected": lambda t, x: x + t,
    "after a Python number": lambda t, x: 2.0 - t,
    "before a list's turn": lambda t, x: len([1] * Sized(t)),
    "matmul and power": lambda t, x: (t @ x) + t**2,
    "unary": lambda t, x: -t + ~t,
    "builtins": lambda t, x: abs(t) + float(t) + pow(t, 2),
    "operator module": lambda t, x: operator.add(t, x) + operator.neg(t),
    "sum": lambda t, x: sum([t], x),
    "against a literal": lambda t, x: 1.0 * (t > 7),
    "mirrored": lambda t, x: 1.0 * (7 < t),
    "unequal by way of equal": lambda t, x: 1.0 * (t != 5),
    "in": lambda t, x: 1.0 * (x in t),
    "__getattr__": lambda t, x: t.missing,
    "hasattr": lambda t, x: 1.0 * hasattr(t, "missing") + hasattr(t, "other"),
    "shape": lambda t, x: t.shape,
    "a property that is called": lambda t, x: t.function(x),
    "a descriptor": lambda t, x: t.described,
    "a descriptor that is set": lambda t, x: setattr(t, "described", x) or 0.0,
    "an index": lambda t, x: len([1, 2, 3][:t]) + len(range(t)) + (5, 6)[t],
    "after a list's +=": lambda t, x: appended_to(Sized(t)),
    "declined for some data": lambda t, x: 1.0 * (Picky(x) == Base()) + 2 * (Picky(x) != Base()),
    "static": lambda t, x: Picky(x) - t,
    "through super": lambda t, x: t.inherited,
}


class Sized:
    def __init__(self, tally):
        self.tally = tally

    def __rmul__(self, items):
        self.tally.count(0)
        return items + items

    __radd__ = __rmul__


def appended_to(operand):
    items = [1]
    items += operand
    return len(items)


class Picky:
    def __init__(self, x):
        self.x = x

    def __eq__(self, other):
        return NotImplemented if self.x > 0 else True

    @staticmethod
    def __sub__(other):
        return other.count(1.0)


@both_ways
@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_a_special_method_runs_once_an_iteration(use, way):
    def run(xs):
        tally, total = Tally(), 0.0
        for x in xs:
            total += use(tally, x)
        return total, tally.uses

    assert_same(way(staged(run))(XS), run(XS))


def adds_in_place(xs):
    tally = Tally()
    for x in xs:
        result = tally
        result += x
    return result, tally.uses


def adds_a_counter(xs):
    tally, total = Tally(), xs[0]
    for i in range(20):
        total += i + tally
    return total, tally.uses


class Watched:
    def __init__(self):
        self.reads, self.value = 0, 2.0

    def __getattribute__(self, name):
        if name == "value":
            self.reads += 1
        return super().__getattribute__(name)


def reads_through_getattribute(xs):
    watched, total = Watched(), 0.0
    for x in xs:
        total += watched.value * x
    return total, watched.reads


class Series:
    def __init__(self):
        self.terms = []

    def __mul__(self, factor):
        return len(self.terms) * factor if self.terms else 0.0


def reads_a_staged_list(xs):
    series, total = Series(), 0.0
    for x in xs:
        if x > 0:
            series.terms.append(x)
        total += series * x
    return total


class Best:
    value = None

    def __or__(self, x):
        return x if self.value is None or x > self.value else self.value


def asks_for_none(xs):
    best = Best()
    best.value = None
    for x in xs:
        if x > 0.5:
            best.value = best | x
    return best | 0.0


def repeats_in_place(xs):
    total = 0.0
    for i, x in enumerate(xs):
        row = alias = [x]
        row *= i % 3
        total += len(alias) * x
    return total


@both_ways
@cases(
    "fn", adds_in_place, adds_a_counter, reads_through_getattribute, reads_a_staged_list,
    asks_for_none, repeats_in_place,
)  # fmt: skip
def test_it_is_staged_with_the_loop(fn, way):
    assert_same(way(staged(fn))(XS), fn(XS))


@functools.total_ordering
class Ranked:
    compared = 0

    def __init__(self, rank):
        self.rank = rank

    def __lt__(self, other):
        Ranked.compared += 1
        return self.rank < other.rank

    def __str__(self):
        Ranked.compared += 1
        return "rank"


@both_ways
@pytest.mark.parametrize(
    "use",
    [
        lambda a, b: sorted([a, b])[0].rank,
        lambda a, b: a >= b,
        lambda a, b: [a] < [b],
        min,
        "{}{}".format,
    ],
    ids=["sorted", "total_ordering", "lists", "min", "format"],
)
@pytest.mark.filterwarnings("ignore::autolist.StagingWarning")
def test_a_method_that_python_itself_calls_is_not_run_once_for_a_whole_loop(use, way):
    def run(xs):
        Ranked.compared, total = 0, 0.0
        for x in xs:
            use(Ranked(1), Ranked(2))
            total += x
        return total, Ranked.compared

    assert_same(way(autolist.convert(run))(XS), run(XS))


@dataclasses.dataclass(order=True)
class Version:
    major: int


@both_ways
def test_the_comparisons_that_dataclass_writes_are_staged(way):
    def run(xs):
        total = 0.0
        for x in xs:
            total += x * (Version(1) < Version(2)) + (Version(1) == Version(1))
        return total

    assert_same(way(staged(run))(XS), run(XS))


class Parent:
    def __add__(self, other):
        return 1.0

    def __radd__(self, other):
        return NotImplemented


class Child(Parent):
    def __radd__(self, other):
        return 2.0


def test_a_subclass_gets_the_first_turn_and_a_declined_operator_is_pythons_error():
    assert jax.jit(autolist.convert(lambda x: x + (Parent() + Child())))(0.0) == 2.0
    with pytest.raises(
        TypeError, match=r"unsupported operand type\(s\) for \+: 'int' and 'Parent'"
    ):
        jax.jit(autolist.convert(lambda x: 1 + Parent()))(0.0)


def test_jax_names_the_users_line_for_an_operation():
    jaxpr = jax.make_jaxpr(autolist.convert(lambda x: x * x))(np.float32(1))
    summary = jax.extend.source_info_util.summarize(jaxpr.eqns[0].source_info)
    assert "test_special_methods.py" in summary
