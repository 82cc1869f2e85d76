"""NumPy's summaries of lists whose elements are traced."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import autolist
from tests.library.support import assert_close, assert_staged, floats

XS = floats(12)
NAMES = """all any argmax argmin average count_nonzero max mean median min nanmax nanmean nanmedian
    nanmin nanstd nansum nanvar prod ptp std sum var""".split()


def assert_as_in_numpy(fn, *args):
    expected, actual = fn(*args), jax.jit(autolist.convert(fn, strict=True))(*args)
    assert_close(actual[0], expected[0])
    assert actual[1] == expected[1]


def summaries(values):
    """The results, and a mark of their dtypes that `jit` does not narrow."""
    results = [getattr(np, name)(values) for name in NAMES]
    results += [np.percentile(values, 30), np.quantile(values, [0.2, 0.9]), np.std(values, ddof=1)]
    return results, {" ".join(result.dtype.name for result in results): None}


@pytest.mark.filterwarnings("ignore:.*runs over a list")  # That of the names.
@pytest.mark.parametrize(
    "fn",
    [
        lambda xs: summaries([xs[0], xs[1], 2 * xs[2]]),
        lambda xs: summaries([2 * x for x in xs]),
        lambda xs: summaries([x for x in xs if x > -0.3]),
        lambda xs: summaries([float(x) for x in xs if x > -0.3]),
        lambda xs: summaries([(3 * x).astype(int) for x in xs]),
        lambda xs: summaries([0.5] + [x for x in xs if x > 0] + [xs[0]]),
    ],
    ids=["display", "built", "traced length", "python floats", "ints", "mixed"],
)
def test_values_and_dtypes(fn):
    assert_as_in_numpy(fn, XS)


def test_axes_weights_and_arrays():
    def run(xs):
        rows, pairs, flags, sizes = [], [], [], []
        for i, x in enumerate(xs):
            rows.append(jnp.stack([x, x * x]))
            if x > 0:
                pairs.append((x, i))
                sizes.append(i + 1)
            flags.append(x > 0)
        return (
            np.mean(rows, axis=0),
            np.max(rows, 1, keepdims=True),
            np.mean(pairs, axis=0),
            np.average(pairs, axis=0, weights=sizes),
            np.mean(flags),
            np.cumsum(flags),
            np.array(rows).mean(axis=0),
            np.median(xs),
        )

    assert_staged(run, XS)


def test_in_a_loop():
    def run(xs):
        history, seen = [], []
        for x in xs:
            losses = [x * y for y in xs]
            seen.append(x)
            history.append(float(np.mean(losses)) + np.std(seen))
            if len(history) > 3 and np.mean(history[-3:]) < -5:
                break
        return np.max(history)

    assert_staged(run, XS)


def test_a_list_that_turns_out_empty():
    def summary(fn):
        return jax.jit(autolist.convert(lambda xs: fn([x for x in xs if x > 9])))(XS)

    assert np.isnan(summary(np.mean)) and summary(np.sum) == 0
    with pytest.raises(Exception, match="ValueError"):
        jax.block_until_ready(summary(np.max))
