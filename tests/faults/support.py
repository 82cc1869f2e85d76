"""What the tests of silent faults share."""

import os
import subprocess
import sys
import textwrap
import threading

import jax
import numpy as np
import pytest

from autolist import convert

#: Seconds after which a wait counts as a hang.
PATIENCE = 20
IMPORTS = "import itertools, os, signal, threading\nimport autolist, jax, numpy as np\n"

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and pipes")


def direct(fn):
    return fn


both_ways = pytest.mark.parametrize("way", [direct, jax.jit], ids=["direct", "jit"])


def cases(name, *functions):
    return pytest.mark.parametrize(name, functions, ids=lambda fn: fn.__name__)


def assert_same(got, expected):
    """Floats may differ by rounding; anything else must be equal."""
    for a, b in zip(jax.tree.leaves(got), jax.tree.leaves(expected), strict=True):
        if np.asarray(b).dtype.kind == "f":
            np.testing.assert_allclose(a, b, rtol=1e-4, equal_nan=False)
        else:
            np.testing.assert_array_equal(a, b)


def jitted(fn):
    return jax.jit(convert(fn))


def assert_close(got, expected):
    np.testing.assert_allclose(np.asarray(got), np.asarray(expected), rtol=1e-5)


def run_script(folder, text):
    """What a script prints after its first line, which starts the clock for a hang."""
    path = folder / "script.py"
    path.write_text(IMPORTS + textwrap.dedent(text))
    with subprocess.Popen([sys.executable, "-u", path], stdout=subprocess.PIPE, text=True) as child:
        watchdog = threading.Timer(15 * PATIENCE, child.kill)
        watchdog.start()
        try:
            assert child.stdout.readline() == "ready\n"
            child.wait(PATIENCE)
        except subprocess.TimeoutExpired:
            pytest.fail(f"still running after {PATIENCE} seconds", pytrace=False)
        finally:
            watchdog.cancel()
            child.kill()
        return child.stdout.read().split()


def staged(fn, **options):
    """Converted, and an error unless its loops compile."""
    return convert(fn, strict=True, **options)
