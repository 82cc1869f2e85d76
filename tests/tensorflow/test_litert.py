"""The reference functions become TensorFlow Lite models that give Python's answer."""

import numpy as np
import pytest

from examples.lite_model import run_model, to_model
from tests.runtime.lists.support import set_row


@pytest.mark.parametrize("dtype", ["float32", "int32"])
@pytest.mark.parametrize(("count", "shape", "index"), [(4, (), 3), (5, (5,), 0), (6, (3, 3), 2)])
def test_the_reference_function_runs_in_litert(dtype, count, shape, index):
    values = np.random.default_rng(0).uniform(-100, 100, (count + 1, *shape)).astype(dtype)
    rows, row = values[:-1], values[-1, ...]
    want = rows.copy()
    want[index] = row
    model = to_model(lambda rows, row: set_row(index, rows, row), rows, row)
    np.testing.assert_array_equal(run_model(model, rows, row), want, strict=True)
