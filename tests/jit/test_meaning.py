"""NumPy programs compile as they are, and return, raise and change what they do in Python."""

import collections
import dataclasses
import math

import numpy as np
import pytest

import autolist
from tests.jit.support import check, falls_back

XS = np.sin(np.arange(20.0) * 3)
GRID = np.arange(24.0).reshape(4, 6)


def relax(u, sweeps):
    for _ in range(sweeps):
        u[1:-1] = 0.5 * (u[:-2] + u[2:])
    return np.abs(np.diff(u)).max()


def in_place_through_names(u, steps):
    start, middle = u, u[5:15]
    for step in range(steps):
        u += 0.1
        middle *= 0.9
        u[step % 20] -= 1
    return start is u


def rows_in_place(m, _):
    for row in np.concatenate([m] * 3):
        row /= 2
    for row in m:
        row /= row.sum() + 1
    m.T[0] += 1
    return m


def swapping(u, steps):
    v = np.zeros_like(u)
    for _ in range(steps):
        v[1:] = u[:-1] + 1
        u, v = v, u
    return u.copy()


def appending(xs, steps):
    path, hits = [xs[:2].copy()], []
    for i in range(steps):
        path.append(path[-1] * 0.9 + xs[i % 20])
        if path[-1][0] > 0:
            hits.append((i, float(path[-1][1]), xs[i % 20]))
    return path, hits, np.array(path).sum(axis=0), np.mean([hit[1] for hit in hits])


def appending_one_array(xs, steps):
    state, seen = xs[:3].copy(), []
    for _ in range(steps):
        state += 1
        seen.append(state)
    return np.array(seen)


def narrow_dtypes(xs, steps):
    small, total = (xs * 100).astype(np.int8), np.float32(0)
    for i in range(steps):
        small += 50
        total += small[i] / np.float32(3)
    return small, total, small / 2, small * xs.astype(np.float32), small.sum()


def masks(xs, steps):
    for i in range(steps):
        xs[xs > 0.5] -= 0.1 * xs[:i].sum() ** 2
    return xs[xs < 0], np.where(xs > 0)[0]


def best_so_far(xs, _):
    best, where = None, -1
    for i, x in enumerate(xs):
        if x > 0 and (best is None or x > best):
            best, where = x, i
    return best, where, {"label": f"{where} of {len(xs)}"}


def int_or_float(xs, steps):
    out = np.zeros(20, np.float32)
    for i in range(steps):
        out[i] = i * 1000 if xs[i] > 0 else xs[i]
    return out


def python_numbers(xs, steps):
    count, t = 0, 0.0
    while t < steps / 4:
        t += 0.25 + math.fabs(xs[count % 20])
        count += 1
    return count, t, count > 3, 2**40 + steps


def sized_by_a_number(xs, n):
    table = np.zeros((n, n // 2))
    for i in range(n):
        table[i, : n // 2] = xs[i]
    with np.errstate(divide="ignore"):
        return table, 1 / table[0, 0]


def out_of_range(xs, steps):
    for i in range(steps * 3):
        xs[0] += xs[i]


def raising(xs, steps):
    for i in range(steps):
        xs[i] = 0
        if xs[i + 1] < -0.9:
            raise ValueError(f"at {i}")


def unsafe_cast(xs, _):
    counts = np.zeros(20, int)
    counts += xs


def singular(xs, _):
    return np.linalg.inv(np.outer(xs[:2] * 0, xs[:2]))


@pytest.mark.parametrize(
    "fn",
    [
        relax, in_place_through_names, swapping, appending, appending_one_array, narrow_dtypes,
        masks, best_so_far, python_numbers, sized_by_a_number, out_of_range, raising, unsafe_cast,
        int_or_float,
    ],
)  # fmt: skip
def test_program(fn):
    jitted = autolist.jit(fn, strict=True)
    check(fn, XS, 13, jitted=jitted)
    check(fn, -XS, 10, jitted=jitted)


def test_rows_are_views():
    check(rows_in_place, GRID, 0)


def test_numpy_raises_its_own_error_for_a_singular_matrix():
    with pytest.raises(np.linalg.LinAlgError):
        autolist.jit(singular)(XS, 0)


def test_a_list_grows_past_its_first_room():
    check(appending, XS, 3000)


def test_a_capacity_that_the_user_gave_is_a_limit():
    with pytest.raises(autolist.ConversionError, match=r"test_meaning.py:\d+: .*capacity=20"):
        autolist.jit(appending, capacity=20)(XS, 30)


def test_an_unchecked_list_is_never_cut_short():
    check(appending, XS, 300, jitted=autolist.jit(appending, checks=False, strict=True))


@pytest.mark.parametrize("view", [np.s_[::2], np.s_[::-1], np.s_[3:9]])
def test_an_argument_that_is_a_view_changes_its_base(view):
    ours, theirs = XS.copy(), XS.copy()
    autolist.jit(relax, strict=True)(ours[view], 9)
    relax(theirs[view], 9)
    np.testing.assert_allclose(ours, theirs)


def shifted(a, b):
    for i in range(len(a)):
        a[i] = b[i] + 1


def test_one_array_may_be_two_arguments():
    check(shifted, XS, XS)


def test_arguments_that_overlap_in_part_run_in_python():
    xs, jitted = np.zeros(21), autolist.jit(shifted)
    jitted(np.zeros(20), np.zeros(20))
    with pytest.warns(autolist.StagingWarning, match="`a`, which overlaps another"):
        jitted(xs[1:], xs[:-1])
    np.testing.assert_array_equal(xs, np.arange(21))


def test_columns_of_one_matrix_do_not_overlap():
    m = np.zeros((20, 2))
    autolist.jit(shifted, strict=True)(m[:, 0], m[:, 1])
    np.testing.assert_array_equal(m, [[1, 0]] * 20)


def test_a_read_only_argument_raises_as_in_numpy():
    with pytest.raises(ValueError, match="read-only"):
        autolist.jit(relax)(np.broadcast_to(1.0, 20), 3)


def through_ravel(m):
    m.ravel()[0] = 99.0


@pytest.mark.filterwarnings("ignore::autolist.StagingWarning")
@pytest.mark.parametrize("view", [np.s_[:], np.s_[:, ::2], np.s_[:, 0]])
def test_ravel_copies_where_numpy_does(view):
    ours, theirs = GRID.copy(), GRID.copy()
    autolist.jit(through_ravel)(ours[view])
    through_ravel(theirs[view])
    np.testing.assert_array_equal(ours, theirs)


def views(m):
    own = m + 1
    return m, m[m[0].argmax() - 3], m.reshape(2, 12)[:, ::-5], m.T[1:], own, own, own[1]


def test_results_share_memory_as_in_numpy():
    m = GRID.copy()
    results = autolist.jit(views, strict=True)(m)
    expected = views(theirs := GRID.copy())
    assert results[0] is m and results[4] is results[5]
    for arrays in (m, results[4]), (theirs, expected[4]):
        for array in arrays:
            array *= -2
    for got, want in zip(results, expected):
        np.testing.assert_array_equal(got, want)


@dataclasses.dataclass
class Body:
    position: np.ndarray
    speed: float
    trail: list
    steps: int = 0
    DRAG = 0.9

    @property
    def energy(self):
        return self.speed**2 / 2

    def move(self, dt):
        self.position += self.speed * dt
        self.speed *= self.DRAG
        self.steps += 1
        self.trail.append(self.energy)


Settings = collections.namedtuple("Settings", "dt steps")


def simulate(body, settings, log):
    for _ in range(settings.steps):
        body.move(settings.dt)
    log["last"] = body.position[0]
    return body


def test_objects_change_and_keep_their_identity():
    jitted = autolist.jit(simulate, strict=True)
    check(simulate, Body(XS[:3], 2.0, []), Settings(0.1, 30), {}, jitted=jitted)
    body = Body(position := np.zeros(3), 1.0, trail := [])
    assert jitted(body, Settings(0.5, 12), {}) is body
    assert (
        body.position is position and body.trail is trail and len(trail) == 12 and position[0] > 3
    )


def running_total(values):
    for i in range(1, len(values)):
        values[i] += values[i - 1]
    return max(values)


def test_a_long_list_of_numbers_is_data():
    check(running_total, XS.tolist())
    check(running_total, list(range(-5, 30)))


def draws(xs):
    rng = np.random.default_rng(0)
    return sum(rng.gamma(2.0) * x for x in xs)


def unstable_ties(xs):
    return np.argsort(np.round(xs))


def no_rule(xs):
    xs[0] = 5
    return np.linalg.eigvals(np.outer(xs[:2], xs[:2])).max()


def elements(xs):
    for i in range(len(xs)):
        if (yield xs[i] / xs[0]):  # Using what is sent leaves it unconverted.
            return


def by_a_generator(xs):
    return list(elements(xs.astype(np.int32) + 1))


def changing_shape(xs):
    for _ in range(500):
        xs = xs[None] if xs.ndim < 20 else xs.ravel()
    return xs


def huge_ints(xs):
    total = 1
    for x in xs:
        total *= int(x * 1000) + 2000
    return total


def catches(xs):
    try:
        return xs + xs[:3]
    except TypeError:
        return "JAX's error"
    except ValueError:
        return "NumPy's error"


@pytest.mark.parametrize(
    "fn, because",
    [
        (draws, "`gamma`"),
        (unstable_ties, "ties in `argsort`"),
        (no_rule, "`eigvals` of traced values has no compiled form"),
        (by_a_generator, "`elements`"),
        (huge_ints, "64"),
        (changing_shape, "keeps changing its type or shape"),
        (catches, "broadcast"),
    ],
)
def test_what_cannot_be_compiled_runs_in_python(fn, because):
    falls_back(fn, XS, because=because)


def test_strict_refuses_and_changes_nothing():
    xs = XS.copy()
    with pytest.raises(autolist.ConversionError, match=r"test_meaning.py:\d+: .*`eigvals`"):
        autolist.jit(no_rule, strict=True)(xs)
    np.testing.assert_array_equal(xs, XS)


def chatty(xs, steps):
    kept = []
    for i in range(steps):
        kept.append(xs[i // 20])
        if i % 100 == 0:
            print(f"step {i}: {xs[0]:.3f}", xs[:2], [xs[1]])
    return len(kept)


@pytest.mark.parametrize("steps", [150, 350, 500])
def test_each_line_is_printed_once(steps, capsys):
    """With 350 steps the list outgrows its room, and with 500 an index is out of range."""
    check(chatty, XS, steps)
    lines = capsys.readouterr().out.splitlines()
    assert lines and lines[: len(lines) // 2] == lines[len(lines) // 2 :]


def binned(xs):
    counts = np.zeros(5, int)
    for x in xs:
        counts[int(x / 49)] += 1
    return (
        counts,
        (xs / 49).astype(int),
        (xs / xs.max() == 1).sum(),
        np.mean(xs[:1].repeat(49)) == 49,
    )


def test_a_quotient_is_not_a_product_with_the_reciprocal():
    check(binned, np.array([49.0, 98.0, 147.0, 196.0] * 3))


class Particle:
    def __init__(self, x):
        self.x = x


def drift(particles, rows, steps):
    for _ in range(steps):
        for i in range(len(particles)):
            particles[i].x += 1
    rows[steps % 2][0] = 9.0


def test_objects_in_a_list_are_changed_and_not_replaced():
    particles, rows = [Particle(float(i)) for i in range(20)], [[0.0], [1.0]]
    kept = [*particles, *rows]
    autolist.jit(drift, strict=True)(particles, rows, 3)
    assert all(a is b for a, b in zip([*particles, *rows], kept))
    assert ([p.x for p in particles], rows) == (list(range(3, 23)), [[0.0], [9.0]])


def extend(path, holder, steps):
    for _ in range(steps):
        path.append(path[-1] * 2)
    if steps > 50:
        holder.x = holder.x * 2


def test_an_array_that_stays_in_its_place_is_still_the_callers():
    path, holder = [first := np.ones(2)], Particle(second := np.ones(2))
    autolist.jit(extend, strict=True)(path, holder, 10)
    assert path[0] is first and holder.x is second and path[-1][0] == 1024


class Table:
    VALUES = np.arange(20.0)

    def bump(self, xs):
        chosen = self.VALUES if xs[1] > 0 else xs * 2
        chosen += 1


def test_a_write_that_may_reach_a_constant_runs_in_python(monkeypatch):
    monkeypatch.setattr(Table, "VALUES", np.zeros(20))
    with pytest.warns(autolist.StagingWarning):
        autolist.jit(Table().bump)(XS)
    assert Table.VALUES.sum() == 20


def no_dimensions(xs):
    x = np.array(xs[0]) if xs[1] > 0 else np.array(xs[1])
    other = x
    x += 1
    return other


def test_an_array_of_no_dimensions_is_not_taken_for_a_scalar():
    falls_back(no_dimensions, XS, because="no dimensions")
