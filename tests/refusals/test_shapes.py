"""What an array of traced size cannot do, and the rewrites that the messages propose."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import autolist
from tests.refusals.support import XS, refused


@refused("would see the padding")
def test_numpy_on_a_selection(xs, fixed):
    return (jnp if fixed else np).median(xs[xs > 0])


@refused("`fft` cannot take an array whose length depends on traced data")
def test_function_that_needs_a_fixed_length(xs, fixed):
    return jnp.fft.fft(jnp.where(xs > 0, xs, 0) if fixed else xs[xs > 0])[0].real


@refused("nothing limits it")
def test_size_with_no_bound(xs, fixed):
    count = int(xs.max())
    return jnp.arange(min(count, 100) if fixed else count).sum()


@refused("room for that", options={"capacity": 2**12}, fixed_options={"capacity": 8})
def test_bound_that_would_not_fit_in_memory(xs, fixed):
    count = int(xs.max())
    return jnp.ones((count, count, count)).sum()


@refused("differ in length from one iteration to the next")
def test_list_of_growing_prefixes(xs, fixed):
    prefixes = [xs[:i].sum() if fixed else xs[:i] for i in range(len(xs))]
    return sum(prefix.sum() for prefix in prefixes)


def test_result_with_a_traced_number_of_columns():
    def columns(xs, turned):
        chosen = jnp.outer(xs, xs[::-1])[:, xs > 0]
        return chosen.T if turned else chosen

    compiled = jax.jit(autolist.convert(columns), static_argnums=1)
    with pytest.raises(autolist.ConversionError, match=r"test_shapes.py:\d+: .*varies its first"):
        compiled(XS, False)
    np.testing.assert_array_equal(np.asarray(compiled(XS, True)).T, columns(XS, False))


@refused("slice of a NumPy array")
def test_numpy_table_cut_at_a_counter(xs, fixed):
    table = jnp.asarray(XS) if fixed else XS
    return sum(x * table[:i].sum() for i, x in enumerate(xs))
