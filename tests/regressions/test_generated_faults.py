"""Programs that once gave a wrong answer or crashed, each cut down to its cause."""

import gc

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import autolist
from tests.regressions.like_python import DATA, assert_like_python, cases, collector

EXACT, exact = collector()
EXACT_OR_REFUSED, exact_or_refused = collector()


@exact
def counts_the_items_of_one_iterable_or_another(xs):
    counts = []
    for x in xs[0], xs[1]:
        count = 0
        for _ in range(2) if x > 0 else (1, "a", None):
            count += 1
        for _ in "ab" if x > 0 else {1: 2}:
            if count % 2 == 0:
                break
        else:
            count += 10
        counts.append(count)
    return counts


@exact
def a_message_that_is_never_made_assigns_nothing(xs):
    count = 0
    assert xs[0] > 0, (count := count + 1)
    return count


@exact
def enumerate_resumed_after_break(xs):
    pairs = enumerate(xs)
    for i, _ in pairs:
        if i == 9:
            break
    return [i for i, _ in pairs]


@exact_or_refused
def list_shrinks_while_iterated(xs):
    items, total = list(xs) * 2, 0.0
    for item in items:
        total += item
        if item > 0:
            items.pop()
    return total


@exact_or_refused
def int_that_may_have_become_a_float_is_asked_its_type(xs):
    total = 0
    for x in xs:
        if x > 100:
            total += 0.5
    return isinstance(total, int)


@exact_or_refused
def int_that_may_have_become_a_float_is_printed(xs):
    total = 0
    for x in xs:
        if x > 2:
            total += 0.5
        print(total)


@exact
def ints_and_floats_alternate_in_a_list(xs):
    items = []
    for i, x in enumerate(xs):
        items.append(i)
        items.append(x)
    return xs[items[4]]


@exact
def one_row_appended_many_times(xs):
    row, rows = [0.0], []
    for x in xs:
        row[0] = x
        rows.append(row)
    return rows


@exact_or_refused
def placeholders_overwritten_on_a_condition(xs):
    slots = [None] * 12
    for i, x in enumerate(xs):
        if x > 0:
            slots[i] = x
    return sum(slot for slot in slots if slot is not None)


@exact
def dicts_appended_on_a_condition(xs):
    rows = [{"x": xs[0]}]
    for x in xs:
        if x > 0:
            rows.append({"x": x})
    return rows


@exact
def python_floats_added_at_both_ends(xs):
    items = []
    for x in xs:
        if x < -1:
            if xs[4] > 0:
                items.insert(0, 1.0)
                items.append(1.0)
    return items


@exact
def early_return_of_a_list_that_is_then_replaced(xs):
    count, items = 0, []
    for x in xs:
        if x > 3:
            return count, items
        items = []
    return count, items


@exact
def zip_resumed_after_traced_break(xs):
    pairs = zip(xs, xs)
    for x, _ in pairs:
        if x > 3:
            break
    return [x for x, _ in pairs]


@exact_or_refused
def numpy_int64_counted_on_a_condition(xs):
    count = np.int64(2**40)
    for x in xs:
        if x > 0:
            count = count + 1
    return count % 1000


@exact
def python_float_start_is_read_before_it_is_replaced(xs):
    previous, out = 0.1, []
    for x in xs.astype(jnp.bfloat16):
        out.append(previous * xs[0])
        previous = x
    return out[0]


@cases(EXACT)
def test_gives_pythons_answer(fn, jit):
    assert_like_python(fn, jit)


@cases(EXACT_OR_REFUSED)
def test_gives_pythons_answer_staged_or_not(fn, jit):
    assert_like_python(fn, jit)


def test_array_written_while_iterated():
    def running_sums(xs):
        sums, total = xs.copy(), 0.0
        for i, x in enumerate(sums):
            if i < 11:
                sums[i + 1] += x
            total += x
        return total

    try:
        result = autolist.convert(running_sums)(jnp.asarray(DATA["xs"]))
    except autolist.ConversionError as error:
        assert "`sums`" in str(error)
    else:
        assert result == running_sums(np.asarray(DATA["xs"]))


@pytest.mark.parametrize(("start", "slope", "offset"), [(1, 3, -2), (1e30, 1e-3, 0)])
def test_a_parallel_scan_keeps_the_accuracy_of_the_loop(start, slope, offset, monkeypatch):
    def iterate(x):
        for _ in range(20):
            x = slope * x + offset
        return x

    monkeypatch.setenv("AUTOLIST_TARGET", "gpu")
    x = jnp.float32(start)
    np.testing.assert_allclose(autolist.convert(iterate)(x), iterate(x), rtol=1e-5)


def test_more_pops_than_a_list_could_ever_hold():
    def drain(xs):
        items, last = [1.0], 0.0
        for x in xs:
            if x > 2:
                items.append(x)
            else:
                for _ in xs[:10]:
                    last = items.pop()
        return last

    with pytest.raises(Exception, match="IndexError.*pop from empty list"):
        jax.block_until_ready(jax.jit(autolist.convert(drain))(jnp.arange(18.0)))


def test_short_chain_that_starts_from_a_constant():
    def chain(xs):
        u = jnp.zeros(3)
        for i in range(11, 0, -1):
            if xs[0] > xs[i] and xs[0] > xs[4]:
                continue
            u = u % 4
        return u

    assert_like_python(chain, jit=True)


def test_garbage_from_a_trace_is_not_refilled():
    def drained(xs, ks):
        items = list(xs)
        for _ in xs:
            j = ks[1]
            while j < 3:
                j += 1
                if items:
                    items.remove(max(items))
                if items:
                    items.append(xs[4])
        return items

    gc.disable()
    try:
        assert_like_python(drained, jit=False)
    finally:
        gc.enable()


def test_pops_that_could_only_go_on_past_an_error():
    def emptied(xs):
        empty, items = [], [xs[0]] * 4
        for x in xs:
            if x > 2:
                items.pop()
            else:
                empty[0] = x
        items.append(xs[4])
        return items

    with pytest.raises(Exception, match="IndexError at .*test_generated_faults.py"):
        jax.jit(autolist.convert(emptied))(jnp.arange(12.0))
        jax.effects_barrier()


def test_a_result_that_is_a_python_float_or_a_numpy_int_beside_a_none_that_was_ruled_out():
    def chosen(xs, ks):
        best = None
        for i, x in enumerate(xs):
            if x > 2:
                best = np.arange(12)[ks[i]]
        return 9.0 if best is None else best

    assert_like_python(chosen, jit=True)


@pytest.mark.parametrize("count", [1, 2, 3, 9])
def test_a_write_reaches_an_array_that_a_branch_has_appended_several_times(count):
    def appended(xs):
        row = xs[:3] + 0
        saved = [row * 3]
        for x in xs:
            if x <= 0:
                saved.extend([row] * count)
        row[0] = 77
        return saved[-1][0]

    xs = np.float32(DATA["xs"])
    assert autolist.jit(appended, strict=True)(xs) == appended(xs) == 77
    assert jax.jit(autolist.convert(appended))(xs) == 77
