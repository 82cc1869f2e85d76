"""A kind of staged value is one class, and the operators know no more of it than the protocol."""

import dataclasses
import operator

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import autolist
from autolist import causes
from autolist.runtime.core.refusal import Refusal
from autolist.runtime.core.symbolic import Operand
from autolist.runtime.numeric import indexing, numbers


@dataclasses.dataclass(frozen=True, eq=False)
class Backwards(Operand):
    """Stands for `list(data[::-1])`. Nothing in `autolist` has heard of it."""

    data: jax.Array

    def _refuse_(self, *args, **options):
        raise Refusal(causes.NEEDS_EVERY_ELEMENT.of(list="a backwards list"))

    def _type_(self):
        return list

    def _truth_(self):
        return len(self.data) > 0

    def _length_(self):
        return len(self.data)

    def _row(self, key):
        index = indexing.checked_index(key, len(self.data), "list index out of range")
        return numbers.array_of(len(self.data) - 1 - index, np.int32)

    def _item_(self, key):
        return self.data[self._row(key)]

    def _with_item_(self, key, item):
        return Backwards(self.data.at[self._row(key)].set(item))

    def _elements_(self):
        return self

    def _operate_(self, op, *operands):
        if op is not operator.add or not all(type(x) is Backwards for x in operands):
            return NotImplemented
        return Backwards(jnp.concatenate([x.data for x in reversed(operands)]))

    def _plain_(self):
        return list(self.data[::-1])


def as_list(data):
    return list(data[::-1])


def reads(make, xs):
    items = make(xs)
    return items[0] - items[-2] if items else xs[0]


def iterates(make, xs):
    total = 0.0
    for i, item in enumerate(make(xs)):
        total = total / 2 + i * item
    return total


def unpacks(make, xs):
    first, *_, last = make(xs)
    return first, last


def is_the_state_of_a_loop(make, xs):
    items = make(xs)
    for i in range(1, 12):
        if items[i - 1] > 4:
            items[i] = items[i - 1] - items[i]
    return items


def is_one_of_a_choice(make, xs):
    found = None
    for x in xs:
        if x > 9:
            found = make(xs * x)
    return xs[0] if found is None else found[1]


def goes_to_a_library(make, xs):
    return jnp.stack(make(xs) + make(-xs))


@pytest.mark.parametrize(
    "program",
    [reads, iterates, unpacks, is_the_state_of_a_loop, is_one_of_a_choice, goes_to_a_library],
)
def test_a_new_kind_works_in_converted_code(program):
    xs = jnp.arange(12.0)
    staged = jax.jit(autolist.convert(program, strict=True), static_argnums=0)(Backwards, xs)
    np.testing.assert_allclose(staged, program(as_list, xs), rtol=1e-6)


def test_what_a_kind_does_not_answer_is_refused():
    def deletes(xs):
        items = Backwards(xs)
        del items[0]

    with pytest.raises(autolist.ConversionError, match=r"test_protocol.py:\d+: .*a backwards list"):
        jax.jit(autolist.convert(deletes))(jnp.arange(3.0))


class Probe:
    """Its operators get their operands as they are, and run unconverted."""

    @autolist.do_not_convert
    def __matmul__(self, value):
        return [kind for kind in (str, range, int) if isinstance(value, kind)]

    @autolist.do_not_convert
    def __add__(self, values):
        return abs(1 - values[0]) + (values[0] < 0) * values[0].size

    @autolist.do_not_convert
    def __mul__(self, shapes):
        return shapes[0].length + shapes[0]._length + shapes[0].item


@pytest.mark.parametrize(
    ("kind", "make"),
    [(str, lambda n: f"{n}"), (range, lambda n: range(n)), (int, lambda n: int(n))],
)
def test_unconverted_code_sees_the_type_that_a_stand_in_stands_for(kind, make):
    def asks(n):
        return (Probe() @ make(n)) == [kind]

    assert jax.jit(autolist.convert(asks))(3)


def test_a_choice_has_only_the_attributes_of_its_options():
    class Shape:
        def __init__(self, size):
            self.length = self._length = self.item = size

    first, second = Shape(1.0), Shape(2.0)

    def measures(x):
        return Probe() * [first if x > 0 else second]

    staged = jax.jit(autolist.convert(measures))
    assert (staged(1.0), staged(-1.0)) == (3.0, 6.0)


def test_unconverted_code_can_compute_with_a_choice():
    def computes(x):
        values = [jnp.full(2, x) if x > 0 else jnp.full(3, x)]
        return (Probe() + values).sum()

    staged = jax.jit(autolist.convert(computes))
    assert (staged(2.0), staged(-1.0)) == (computes(2.0), computes(-1.0))


def test_a_traced_range_is_true_and_printed_as_a_range(capsys):
    def report(n):
        if range(2, n):
            print(range(2, n))

    staged = jax.jit(autolist.convert(report))
    staged(2), staged(5)
    jax.effects_barrier()
    assert capsys.readouterr().out == "range(2, 5)\n"


def test_a_traced_range_is_not_quietly_unequal_to_another():
    with pytest.raises(autolist.ConversionError, match="Python needs the value of a number"):
        jax.jit(autolist.convert(lambda n: range(n) == range(3)))(3)


def test_adding_one_of_two_lists_in_place_is_seen_by_an_alias():
    ones, twos = [1.0], [2.0]

    def extends(x):
        items = alias = [x]
        items += ones if x > 0 else twos
        return alias[-1]

    staged = jax.jit(autolist.convert(extends))
    assert (staged(1.0), staged(-1.0)) == (1.0, 2.0)
