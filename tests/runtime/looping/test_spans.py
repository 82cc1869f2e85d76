import operator

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autolist.runtime.numeric.spans import Span


@st.composite
def members(draw):
    lo, value, hi = sorted(draw(st.lists(st.integers(-40, 40), min_size=3, max_size=3)))
    return Span(lo, hi), value


@pytest.mark.parametrize(
    ("on_spans", "on_values"),
    [
        (operator.add, operator.add),
        (operator.mul, operator.mul),
        (Span.floordiv, operator.floordiv),
        (Span.mod, operator.mod),
    ],
)
@settings(derandomize=True, deadline=None, max_examples=200)
@given(members(), members().filter(lambda member: member[1] != 0))
def test_the_result_is_within_the_span(on_spans, on_values, a, b):
    assert on_values(a[1], b[1]) in on_spans(a[0], b[0])


def test_widening_opens_only_the_end_that_was_passed():
    assert Span(0, 5).widened(Span(2, 9)) == Span(lo=0)
