"""Running a direct call's long loop in parts, as Python only sees Ctrl-C between two of them."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence

import numpy as np
from jax.extend import core

from autolist.ir import nodes, traversal
from autolist.ir.loop import Loop, Results
from autolist.runtime.core import avals

#: About how many numbers the first part computes. Going on needs a second compiled program, which
#: should only be made for a loop that takes longer than compiling does.
_FIRST_WORK = 2**30
#: An operation and a host callback cost about as much as this many numbers.
_OPERATION, _CALLBACK = 32, 2**17
#: A guess at the iterations of an inner `while`.
_INNER_TRIPS = 64
_SECONDS_A_PART = 0.25


def first_part(loop: Loop) -> int:
    """How many iterations to run before the first pause."""
    return max(_FIRST_WORK // max(_work(loop.eqns), _OPERATION), 1)


def _work(eqns: Sequence[core.JaxprEqn]) -> int:
    total = 0
    for eqn in eqns:
        if inner := traversal.bodies(eqn):
            total += _trips(eqn) * sum(_work(body.eqns) for body in inner)
        elif eqn.effects:
            total += _CALLBACK
        else:
            total += _OPERATION + max(map(avals.size, _touched(eqn)), default=0)
    return total


def _trips(eqn: core.JaxprEqn) -> int:
    """About how often the equation runs its bodies."""
    if (loop := nodes.loop_of(eqn)) is not None:
        return (loop.length or 0) if loop.is_fixed else _INNER_TRIPS
    name = eqn.primitive.name
    return eqn.params["length"] if name == "scan" else _INNER_TRIPS if name == "while" else 1


def _touched(eqn: core.JaxprEqn) -> Sequence[core.Var | core.Literal]:
    name = eqn.primitive.name
    if name == "dynamic_update_slice" or name.startswith("scatter"):
        return eqn.invars[1:]
    return eqn.outvars if name in ("dynamic_slice", "slice", "gather") else eqn.invars


def finish(
    results: Results,
    first: int,
    most: int,
    resume: Callable[[Results, int], Results],
    must_stop: Callable[[], bool],
) -> Results:
    """Go on from the results of the `first` iterations, until the loop ends or has run `most`.

    `resume` runs up to the iteration that it is given.
    """
    stop = size = first
    while stop < most and np.asarray(results.trips) == stop and np.asarray(results.go):
        if must_stop():
            break
        start, stop = time.perf_counter(), min(stop + size, most)
        results = resume(results, stop)
        results.trips.block_until_ready()
        size = max(int(size * min(_SECONDS_A_PART / (time.perf_counter() - start), 8)), 1)
    return results
