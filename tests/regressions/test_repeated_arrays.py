"""A staged list copies each array. Where Python has one array twice, a write shows in both."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import autolist
from tests.regressions.like_python import collector

pytestmark = pytest.mark.filterwarnings("ignore::autolist.StagingWarning")
XS = np.full(12, 3, np.float32)
xp = jnp
REPEATED, repeated = collector()
#: These have no array twice, and must not be taken for such.
DISTINCT, distinct = collector()


@repeated
def appended_under_an_if(xs):
    v = xp.array(xs[:3])
    saved = [v]
    if xs[0] >= 2:
        saved.append(v)
    saved[-1][1] = 9
    return saved[0]


@repeated
def the_last_appended_again(xs):
    saved = [xp.array(xs[:3])]
    for x in xs:
        if x >= 2:
            saved.append(saved[-1])
    saved[-1][1] = 9
    return saved[0]


@repeated
def from_outside_under_an_if(xs):
    v = xp.array(xs[:3])
    saved = []
    for x in xs:
        if x >= 2:
            saved.append(v)
    saved[-1][1] = 9
    return saved[0]


@repeated
def state_that_may_stay(xs):
    saved = []
    v = xs[:3] * 1
    for x in xs:
        if x < 0:
            v = v * 2
        saved.append(v)
    saved[-1][1] = 9
    return saved[0]


@repeated
def assigned_from_its_own_list(xs):
    saved = [xs[:3] * x for x in xs]
    saved[int(xs[0])] = saved[0]
    saved[3][1] = 99
    return saved[0]


@repeated
def appended_from_its_own_list(xs):
    saved = [xs[:3] * x for x in xs if x > 0]
    saved.append(saved[0])
    saved[0][1] = 99
    return saved[-1]


@repeated
def joined_with_a_slice_of_itself(xs):
    saved = [xs[:3] * x for x in xs if x > 0]
    saved = saved + saved[:2]
    saved[0][1] = 99
    return saved[-2]


@repeated
def twice_in_one_iteration(xs):
    saved = []
    for x in xs:
        v = xs[:3] * x
        saved.append(v)
        if x > 0:
            saved.append(v)
    saved[-1][1] = 99
    return saved[-2]


@repeated
def beside_its_view(xs):
    saved = []
    for x in xs:
        v = xs[:3] * x
        if x > 0:
            saved.append(v)
            saved.append(v[::-1])
    saved[-1][0] = 99
    return saved[-2]


@repeated
def assigned_in_a_loop(xs):
    saved = [xs[:3] * x for x in xs]
    for x in xs:
        saved[1] = saved[0]
        saved[int(x) - 2][1] += 1
    return saved[0]


@repeated
def appended_and_changed_in_a_loop(xs):
    saved = [xs[:3] * 1]
    for _ in xs:
        saved.append(saved[-1])
        saved[-1][1] += 1
    return saved[0]


@repeated
def changed_through_the_second(xs):
    saved = [xs[:3] * x for x in xs if x > 0]
    saved.append(saved[0])
    saved[-1][1] = 99
    return saved[0]


@repeated
def one_element_of_another_list(xs):
    saved = [xs[:3] * x for x in xs if x > 0]
    more = [saved[0] for x in xs if x > 0]
    more[-1][1] = 99
    return more[0]


@repeated
def inserted(xs):
    saved = [xs[:3] * x for x in xs if x > 0]
    saved.insert(int(xs[0]), saved[0])
    saved[0][1] = 99
    return saved[3]


@repeated
def the_state_before_the_loop(xs):
    y = xs[:3] * 1
    first = y
    out = []
    for x in xs:
        out.append(y)
        y = y * x
    out[0][1] = 7
    return first


@repeated
def state_that_swaps(xs):
    a, b = xs[:3] * 1, xs[:3] * 2
    out = []
    for _ in xs:
        out.append(a)
        a, b = b, a
    out[0][1] = 7
    return out[2]


@repeated
def in_a_nest(xs):
    v = xs[:3] * 1
    out = []
    for x in xs:
        for y in xs[:9]:
            if y > x - 1:
                out.append(v)
    out[0][1] = 5
    return out[-1]


@repeated
def rows_taken_many_times(xs):
    m = xs.reshape(12, 1) * xp.ones(2)
    out = []
    for _ in xs:
        for r in m:
            out.append(r)
    out[0][1] = 5
    return out[12]


@distinct
def several_writes(xs):
    rows = [xs[:3] * x for x in xs]
    rows[0][1] = 1
    rows[0][2] = 2
    rows[5][0] = 3
    rows[int(xs[0])][0] = 4
    rows[-1][1] = 5
    return xp.stack(rows)


@distinct
def writes_in_a_loop(xs):
    rows = [xp.zeros(3) for _ in range(12)]
    for i, x in enumerate(xs):
        rows[i][int(x) % 3] = x
        rows[int(x)][1] += rows[i][0]
    rows[2][2] = 8
    return xp.stack(rows)


@distinct
def made_from_the_last(xs):
    out = [xs[:3] * 1]
    for x in xs:
        out.append(out[-1] * x / 2)
        out[-1][0] = 1
    out[3][1] = 2
    out[4][1] = 3
    return xp.stack(out)


@distinct
def made_under_an_if(xs):
    out = []
    for x in xs:
        if x > 0:
            out.append(xs[:3] * x)
    out[-1][0] = 1
    out[0][1] = 2
    return out[0] + out[-1]


@distinct
def new_state_each_time(xs):
    y = xs[:3] * 1
    out = []
    for x in xs:
        y = y * x / 2
        out.append(y)
    out[1][0] = 1
    out[2][0] = 1
    return xp.stack(out)


@distinct
def in_dicts(xs):
    out = [{"a": xs[:3] * x, "b": xs[:2] + x} for x in xs]
    for i, x in enumerate(xs):
        out[i]["a"][1] = x
        out[i]["b"][0] += 1
    return out[3]["a"][1] + out[4]["b"]


def in_numpy(fn, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(fn.__globals__, "xp", np)
        return fn(XS.copy())


@pytest.mark.parametrize("fn", REPEATED + DISTINCT)
def test_under_jit_it_is_as_in_numpy(fn, monkeypatch):
    np.testing.assert_allclose(jax.jit(autolist.convert(fn))(XS), in_numpy(fn, monkeypatch))


@pytest.mark.parametrize("fn", REPEATED + DISTINCT)
def test_a_direct_call_is_as_in_numpy_or_refused(fn, monkeypatch):
    converted, want = autolist.convert(fn), in_numpy(fn, monkeypatch)
    # Once a loop has run, it is too late to follow addresses through it.
    is_exact = fn in (
        *DISTINCT,
        appended_under_an_if,
        assigned_in_a_loop,
        appended_and_changed_in_a_loop,
    )
    for _ in range(4):  # From the third call on, a loop is not traced again.
        if is_exact:
            np.testing.assert_allclose(converted(jnp.array(XS)), want)
        else:
            with pytest.raises(
                autolist.ConversionError, match="where the second reference is made"
            ):
                converted(jnp.array(XS))
