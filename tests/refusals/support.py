"""Each refusal that a user can meet is tested with the rewrite that its message proposes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import autolist

XS = np.array([1, -2, 3, 0.5, 4, -1, 2, -3, 0, 2.5, -0.5, 1.5], np.float32)


def refused(message, options=None, fixed_options=None, jit=True):
    """Makes a test of `fn(xs, fixed)`, which must be refused as first written.

    With `fixed` it must compile, and give what Python and NumPy give for the first version.
    """

    def as_test(fn):
        def run(fixed, options):
            converted = autolist.convert(fn, strict=True, **options or {})
            return (jax.jit(converted, static_argnums=1) if jit else converted)(
                jnp.array(XS), fixed
            )

        def test():
            with pytest.raises(autolist.ConversionError, match=rf"test_\w+.py:\d+: .*({message})"):
                run(False, options)
            expected = fn(XS.copy(), False)
            np.testing.assert_allclose(np.asarray(run(True, fixed_options)), expected, rtol=1e-5)

        return test

    return as_test


def positives(xs):
    return [x for x in xs if x > 0]
