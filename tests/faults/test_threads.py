"""What another thread writes while a loop or a branch is traced is not lost."""

import contextlib
import threading

import jax
import jax.numpy as jnp
import pytest

import autolist
from tests.faults.support import PATIENCE, assert_same, staged

XS = jnp.arange(20.0)


@contextlib.contextmanager
def meanwhile(action, at_call=0):
    """Gives a function that waits, in one of its calls, while another thread runs `action`."""
    start, done, calls = threading.Event(), threading.Event(), iter(range(10**6))
    thread = threading.Thread(target=lambda: (start.wait(), action(), done.set()))

    @autolist.pure
    def pause():
        if next(calls) == at_call:
            start.set()
            done.wait(PATIENCE)

    thread.start()
    try:
        yield pause
    finally:
        start.set()
        thread.join()


@pytest.mark.parametrize("at_call", [0, 1, 2, 3])
def test_an_append_to_a_list_that_the_loop_appends_to(at_call):
    def record(xs, log, pause):
        for x in xs:
            pause()
            log.append(x)
            pause()
            log.append(2 * x)

    log = [jnp.float32(-2)]
    with meanwhile(lambda: log.append(jnp.float32(-1)), at_call) as pause:
        staged(record)(XS, log, pause)
    values = list(map(float, log))
    values.remove(-1)
    assert values == [-2, *(k * x for x in range(20) for k in (1, 2))]


@pytest.mark.parametrize("at_call", [0, 1])
def test_changes_to_other_keys_of_a_dict(at_call):
    def accumulate(xs, stats, pause):
        for x in xs:
            stats["total"] += x
            pause()

    def other():
        stats.update(requests=1, state="busy")
        del stats["old"]

    stats = {"total": 0.0, "state": "idle", "old": None}
    with meanwhile(other, at_call) as pause:
        staged(accumulate)(XS, stats, pause)
    assert stats == {"total": 190.0, "state": "busy", "requests": 1}


def test_a_variable_that_the_loop_only_reads():
    mode = "slow"

    def switch():
        nonlocal mode
        mode = "fast"

    def total(xs, pause):
        result = 0.0
        for x in xs:
            result += x * len(mode)
            pause()
        return result

    with meanwhile(switch) as pause:
        assert staged(total)(XS, pause) == 4 * 190
    assert mode == "fast"


@pytest.mark.parametrize("at_call", [0, 1])
def test_a_change_while_either_side_of_a_branch_is_traced(at_call):
    table = {}

    def run(x):
        table["y"] = x
        if x > 0:
            table["y"] = 2 * x
            pause()
        else:
            pause()
        return table.pop("y")

    with meanwhile(lambda: table.update(other=1), at_call) as pause:
        assert_same(jax.jit(staged(run))(3.0), 6.0)
    assert table == {"other": 1}
