"""Staging a loop in a call under no transformation: compile it, run it, and look at the result.

A list with no bound gets a guessed capacity, and the loop runs again if that was too small.
"""

from __future__ import annotations

import dataclasses

import numpy as np

from autolist.runtime.core import context, interrupts
from autolist.runtime.core.context import here
from autolist.runtime.core.recent import Recent
from autolist.runtime.core.refusal import Abandon
from autolist.runtime.looping import reuse, shortcuts
from autolist.runtime.looping.assembly import Ending
from autolist.runtime.looping.job import FIRST_CAPACITY, History, Job, Resize
from autolist.runtime.looping.planning import Planner
from autolist.runtime.looping.request import Request

#: A loop is compiled for so many trip counts, and then once for all the others of a like size.
_MOST_EXACT_LENGTHS = 2

_histories = Recent(1024)


def stage(request: Request) -> Ending:
    options, session = here.options, context.session()
    key = request.spec.where, session.follows_addresses
    if (history := _histories.get(key)) is None:
        _histories.put(key, history := History())
    capacity = history.capacity or min(options.capacity or FIRST_CAPACITY, 2**16)
    # Ints make better code as constants, until they turn out to change between calls.
    session.lifted = (np.number,) if history.compilations > 1 else (np.inexact,)
    try:
        while True:
            here.options = dataclasses.replace(options, capacity=capacity, checks=True)
            session.guessed_capacity = False
            session.largest_capacity = max(session.largest_capacity, capacity)
            try:
                if session.follows_addresses:  # Only a trace gives new arrays new addresses.
                    return _prepare(request, history).run(history)
                return shortcuts.job_for(request, history, _prepare).run(history)
            except Resize as resize:
                capacity = history.capacity = resize.capacity
    finally:
        here.options, session.lifted = options, ()


def _prepare(request: Request, history: History) -> Job:
    """A known trip count makes better code, until it turns out to change between calls."""
    job = _planned(request, history)
    arrays = [*job.assembly.consts, *(row.array for row in job.planner.trace.rows)]
    shapes = tuple(np.shape(array) for array in arrays if np.ndim(array))
    lengths = history.lengths.get(shapes, frozenset()) | {job.planner.bound}
    if len(lengths) > _MOST_EXACT_LENGTHS and job.planner.bound is not None:
        return _planned(request._replace(is_general=True), history)
    history.lengths.put(shapes, lengths - {None})
    return job


def _planned(request: Request, history: History) -> Job:
    # An old plan saves tracing. It is only trusted if it leads to the very same program.
    for memory, _ in history.plans[:2]:
        planner = Planner(request, is_direct=True)
        try:
            if reuse.recall(planner, memory, exactly=True):
                planner.settle()
                job = Job(planner)
                if any(
                    job.key == key and known.kinds == memory.kinds for known, key in history.plans
                ):
                    return job
        except (Abandon, Exception) as error:
            interrupts.let_through(error)
            break
    planner = Planner(request, is_direct=True)
    planner.settle()
    job = Job(planner)
    others = [entry for entry in history.plans if entry[1] != job.key]
    history.plans = ((reuse.remembered(planner), job.key), *others[:15])
    return job
