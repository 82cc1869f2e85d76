"""The demo finds the published maximum-likelihood variances."""

import runpy
from pathlib import Path

import numpy as np

import autolist


def test_fit_finds_the_known_variances():
    nile = runpy.run_path(str(Path(__file__).parent.parent / "examples" / "nile.py"))
    variances = nile["fit"](autolist.convert(nile["kalman_filter"]), nile["load_flows"]())
    np.testing.assert_allclose(variances, [15_099, 1_469], rtol=0.01)
