"""Each array function of JAX gives on NaN-padded arrays what it gives on the true size.

All are checked for whether they refuse, and a sample for values and gradients. `ALL_FUNCTIONS=1`
checks all, and `SEED` gives other data and deals out the layouts anew.
"""

import os
import re
import zlib
from pathlib import Path

import pytest

from tests.runtime.shapes import calls, padding

FUNCTIONS = calls.functions()
SEED = int(os.environ.get("SEED", "0"))
ONE_IN = 1 if os.environ.get("ALL_FUNCTIONS") else 60
#: Each has a rule of its own for a derivative, or is another computation for a small size.
ALWAYS = "jnp.cov", "jnp.digitize", "jnp.linalg.det", "jnp.linalg.solve", "jnp.split"


def listed_as_refused():
    page = (Path(__file__).parents[3] / "docs/shapes.md").read_text("utf-8")
    rows = re.findall(r"^\| `(jnp|jnp\.linalg|jax\.nn)` \| (.*) \|$", page, re.M)
    return {f"{module}.{name}" for module, names in rows for name in re.findall(r"`(\w+)`", names)}


REFUSED = listed_as_refused()


def lot(name):
    return zlib.crc32(f"{name}{SEED}".encode())


def test_the_manual_lists_the_functions_that_refuse():
    refused = {name for name, (fn, call) in FUNCTIONS.items() if padding.is_refused(fn, call)}
    assert refused | {"jnp.linalg.matrix_rank"} == REFUSED & FUNCTIONS.keys()  # Newer JAX takes it.
    of_numpy = {name for name in FUNCTIONS if name.startswith("jnp.")}
    assert len(refused & of_numpy) <= len(of_numpy) / 10


SAMPLE = {name for name in FUNCTIONS if name not in REFUSED and lot(name) // 3 % ONE_IN == 0}


@pytest.mark.parametrize("name", sorted(SAMPLE.union(ALWAYS)))
def test_value_and_gradient_see_no_padding(name):
    layout = list(padding.LAYOUTS)[lot(name) % 3]
    padding.assert_sees_no_padding(*FUNCTIONS[name], layout, seed=lot(name))
