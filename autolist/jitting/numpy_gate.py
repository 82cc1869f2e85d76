"""The gate for `jit`, behind which NumPy's functions and arrays are traced."""

from autolist.api import GATE, RULES
from autolist.runtime.library.ndarrays.registry import following_numpy

NUMPY_GATE = GATE._replace(rules=following_numpy(RULES))
