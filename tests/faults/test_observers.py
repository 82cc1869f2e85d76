"""A debugger or a profiler, which holds on to variables, changes nothing that is compiled."""

import contextlib
import dataclasses
import io
import pdb
import sys

import jax
import jax.numpy as jnp
import numpy as np

from tests.faults.support import assert_same, cases, staged

XS = jnp.linspace(-1.0, 1.0, 20)


@contextlib.contextmanager
def keeping_everything(filename=__file__):
    """Traces a file's code, and keeps each frame and all that its variables ever held."""
    history = []

    def watch(frame, event, arg):
        if frame.f_code.co_filename == filename:
            history.append((frame, dict(frame.f_locals), arg))
            return watch

    before = sys.gettrace()
    sys.settrace(watch)
    try:
        yield history
    finally:
        sys.settrace(before)


def positives(xs, count):
    kept = []
    for x in xs:
        if x > 0:
            kept.append(x)
    return kept


def scratch_containers(xs, count):
    result = 0.0
    for i in range(count):
        pair, table = [xs[i]], dict(x=xs[i])
        pair.append(result)
        table["y"] = 1.0
        longer = pair[:1] + [x for x in pair]
        longer.pop()
        result = sum(longer) + pair[1] + table["y"]
    return result


@dataclasses.dataclass
class Point:
    x: object


def moved(point, by):
    if by > 0:
        step = by
    else:
        step = -2 * by
    point = Point(point.x)
    point.x += step
    return point


def objects_from_a_helper(xs, count):
    point = Point(0.0)
    for i in range(count):
        point = moved(point, xs[i])
    return point.x


def rebuilt_under_a_branch(xs, count):
    total = 0.0
    for i in range(count):
        if xs[i] > 0:
            row = [xs[i]]
        else:
            row = [2 * xs[i]]
        row.append(total)
        total = row[0] + row[1]
    return total


@cases("fn", positives, scratch_containers, objects_from_a_helper, rebuilt_under_a_branch)
def test_a_trace_function_that_keeps_the_variables(fn):
    with keeping_everything() as history:
        got = jax.jit(staged(fn))(XS, 15)
    assert history
    assert_same(np.asarray(got), np.asarray(fn(XS, 15)))


def test_a_breakpoint():
    output, before = io.StringIO(), sys.gettrace()
    debugger = pdb.Pdb(stdin=io.StringIO("c\n" * 100), stdout=output, nosigint=True, readrc=False)
    debugger.set_break(debugger.canonic(__file__), positives.__code__.co_firstlineno + 4)
    try:
        got = debugger.runcall(jax.jit(staged(lambda xs: positives(xs, 0))), XS)
    finally:
        debugger.clear_all_breaks()
        sys.settrace(before)
    assert "kept.append(x)" in output.getvalue()
    assert_same(np.asarray(got), XS[10:])
