"""Every library that has rules. A new file's `LIBRARY` goes in this list.

The first rule that claims a method gets it, so `tables` must come before `methods`.
"""

from __future__ import annotations

from autolist.runtime.library import (
    builtins,
    copy,
    ecosystem,
    itertools,
    jax,
    math,
    methods,
    numpy,
    numpyro,
    operator,
    own,
    shapes,
    stacks,
    standard,
    summaries,
    tables,
    tqdm,
    ufuncs,
)
from autolist.runtime.library.polyfills import arrays, bisect, folds, heapq

LIBRARIES = (
    builtins.LIBRARY,
    tables.LIBRARY,
    methods.LIBRARY,
    copy.LIBRARY,
    itertools.LIBRARY,
    math.LIBRARY,
    operator.LIBRARY,
    *standard.LIBRARIES,
    bisect.LIBRARY,
    folds.LIBRARY,
    heapq.LIBRARY,
    numpy.LIBRARY,
    numpy.SCIPY,
    jax.LIBRARY,
    ufuncs.LIBRARY,
    shapes.LIBRARY,
    arrays.LIBRARY,
    stacks.LIBRARY,
    summaries.LIBRARY,
    *ecosystem.LIBRARIES,
    numpyro.LIBRARY,
    tqdm.LIBRARY,
    own.LIBRARY,
)
