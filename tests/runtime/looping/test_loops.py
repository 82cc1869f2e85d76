"""What the planner makes of a loop, seen from outside."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import autolist

XS = jnp.asarray([1, -2, 3, 0.5, 4, -1, 2, -3, 0, 2.5, -0.5, 1.5] * 2, jnp.float32)


def table_of_lists(xs):
    table = [[0.0] * len(xs) for _ in xs]
    for i in range(1, len(xs)):
        for j in range(1, len(xs)):
            table[i][j] = max(table[i - 1][j], table[i][j - 1]) + xs[i] * xs[j]
    return jnp.array(table)


def window_at_a_traced_offset(xs):
    total, i = 0.0, jnp.argmin(xs[:3])
    while total < 9:
        total += xs[i : i + 2].sum()
        i += 1
    return total


def bounded_by_its_own_test(xs):
    i, out = 0, []
    while i < 20 and xs[i] < 3.5:
        out.append(xs[i])
        i += 1
    return out


def queue_that_grows_under_its_loop(xs):
    queue = [x for x in xs if x > 2]
    for value in queue:
        if value > 1:
            queue.append(value - 2)
    return queue


def elementwise_on_a_padded_stack(xs):
    kept = jnp.stack([x for x in xs if x > 0])
    return (jnp.log(kept) * 2 + kept**2).mean()


def searches(xs):
    kept = [x for x in xs if x > 0]
    return kept.index(max(kept)), kept.count(3), next(i for i, x in enumerate(xs) if x > 3)


def repeated_a_traced_number_of_times(xs):
    return [0.5] * sum(1 for x in xs if x > 0)


def items_of_arrays(xs):
    total = 0.0
    for x in xs:
        total += (x / 4).item()
    return total


@pytest.mark.parametrize("jit", [False, True], ids=["direct", "jit"])
@pytest.mark.parametrize(
    ("fn", "capacity"),
    [
        (table_of_lists, None),
        (window_at_a_traced_offset, None),
        (bounded_by_its_own_test, None),
        (queue_that_grows_under_its_loop, 64),
        (elementwise_on_a_padded_stack, None),
        (searches, None),
        (repeated_a_traced_number_of_times, None),
        (items_of_arrays, None),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_is_staged_and_gives_pythons_answer(fn, capacity, jit):
    converted = autolist.convert(fn, capacity=capacity, strict=True)
    got = (jax.jit(converted) if jit else converted)(XS)
    np.testing.assert_allclose(np.asarray(got, float), np.asarray(fn(XS), float), rtol=1e-5)


@pytest.mark.filterwarnings("ignore::autolist.StagingWarning")
def test_a_row_that_is_also_held_elsewhere_sees_the_write():
    def fill(xs):
        table = [[0.0] * 3 for _ in xs]
        third = table[2]
        for i, x in enumerate(xs):
            table[i][1] = x
        return third

    assert jax.jit(autolist.convert(fill))(XS) == [0.0, 3.0, 0.0]


def test_a_late_error_in_a_direct_call_leaves_pythons_state_and_prints_once(capsys):
    def run(xs, seen):
        for i, x in enumerate(xs):
            print(i)
            seen.append(x)
            if x == 0 and i > 12:
                raise ValueError(f"zero at {i}")

    seen = []
    with pytest.raises(ValueError, match="zero at 20"):
        autolist.convert(run)(XS, seen)
    assert seen == list(XS[:21])
    assert capsys.readouterr().out.split() == [str(i) for i in range(21)]


def test_what_plain_jit_can_do_with_a_built_list_is_not_lost():
    def shaped(xs):
        sizes, total = [], 0.0
        for i, x in enumerate(xs):
            sizes.append(i + 1)
            total += x
        return jnp.full(sizes[2], total)

    with pytest.warns(autolist.StagingWarning):
        got = jax.jit(autolist.convert(shaped))(XS)
    np.testing.assert_allclose(got, shaped(XS))


@pytest.mark.parametrize("wrap", [lambda fn: fn, jax.jit], ids=["direct", "jit"])
def test_a_while_test_that_prints_does_so_once_a_turn(wrap, capsys):
    def small(i, x):
        print(i)
        return x < 4

    def search(xs):
        i = 0
        while small(i, xs[i]):
            i += 1
        return i

    assert wrap(autolist.convert(search, strict=True))(XS) == 4
    jax.effects_barrier()
    assert capsys.readouterr().out.split() == list("01234")


def test_capacity_is_preferred_to_a_far_larger_limit_in_the_test():
    def halvings(x):
        out = []
        while len(out) < 10**9 and x > 1:
            x = x / 2
            out.append(x)
        return out

    result = jax.jit(autolist.convert(halvings, capacity=8))(jnp.float32(8))
    assert result == [4, 2, 1]
    assert len(result.padded()[1]) <= 9


def test_a_list_that_holds_one_segment_twice_is_read_in_the_right_place():
    def smallest(xs):
        return min([x for x in xs if x > 0] * 2)

    assert jax.jit(autolist.convert(smallest))(XS) == 0.5


def test_a_write_at_a_traced_index_into_an_empty_list_is_an_index_error():
    def write(k):
        items = []
        items[k] = 1.0

    with pytest.raises(IndexError, match="list assignment index out of range"):
        jax.jit(autolist.convert(write))(0)


def test_a_deep_nest_of_short_loops_is_not_unrolled_whole():
    def nest(xs):
        total = 0.0
        for a in range(2):
            for b in range(4):
                for c in range(2):
                    for d in range(4):
                        for e in range(2):
                            for f in range(6):
                                if b >= c:
                                    total += jnp.sin(xs[a + b + c + d + e + f])
        return total

    xs, converted = jnp.arange(20.0), autolist.convert(nest, strict=True)
    assert str(jax.make_jaxpr(converted)(xs)).count("= sin ") <= 64
    np.testing.assert_allclose(converted(xs), nest(xs), rtol=1e-4)


def test_a_list_from_a_nest_of_short_loops_stays_plain():
    def nest(xs):
        total, seen = xs[0], []
        for _ in range(3):
            for _ in range(3):
                for k in range(3):
                    for x in xs[:3]:
                        total += x
                    seen.append(k)
        return total + len(set(seen)), seen

    xs = jnp.arange(20.0)
    total, seen = jax.jit(autolist.convert(nest, strict=True))(xs)
    assert type(seen) is list and (total, seen) == nest(xs)
