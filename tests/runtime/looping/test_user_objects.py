"""Methods that Python calls by itself must not see the inside of a staged list."""

import jax
import jax.numpy as jnp
import pytest

import autolist

XS = jnp.asarray([1, -2, 3, 0.5, 4, -1, 2, -3, 0, 2.5, -0.5, 1.5], jnp.float32)


class Pile:
    def __init__(self):
        self.items = []

    def __len__(self):
        return len(self.items)

    def __iter__(self):
        yield from self.items


class Tally:
    def __init__(self):
        self.items = []

    def __mul__(self, factor):
        return len(self.items) * factor


def truth_by_length(xs):
    pile, total = Pile(), 0.0
    for x in xs:
        while pile and pile.items[-1] < x:
            total += pile.items.pop()
        pile.items.append(x)
    return total


def own_iterator(xs):
    pile, count = Pile(), 0
    for x in xs:
        pile.items.append(x)
    for _ in pile:
        count += 1
    return count


def operator_method(xs):
    tally = Tally()
    for x in xs:
        tally.items.append(x)
    return tally * 2


def generator_made_earlier(xs):
    out = []

    def sizes():
        yield len(out)

    later = sizes()
    for x in xs:
        out.append(x)
    return sum(later)


@pytest.mark.filterwarnings("ignore::autolist.StagingWarning")
@pytest.mark.parametrize("wrap", [lambda fn: fn, jax.jit], ids=["direct", "jit"])
@pytest.mark.parametrize(
    "fn", [truth_by_length, own_iterator, operator_method, generator_made_earlier]
)
def test_gives_pythons_answer(fn, wrap):
    assert wrap(autolist.convert(fn))(XS) == fn(XS)
