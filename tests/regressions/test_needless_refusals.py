"""Ordinary programs that were once refused, or left as Python loops."""

from tests.regressions.like_python import assert_like_python, cases, collector

STAGED, staged = collector()


@staged
def list_started_afresh_on_a_condition(xs):
    totals, run = [], []
    for x in xs:
        if x < 0:
            totals.append(sum(run))
            run = []
        else:
            run.append(x)
    return totals


@staged
def list_replaced_by_a_longer_one_on_a_condition(xs):
    kept = []
    for x in xs:
        if x > 0:
            kept = kept + [x]
    return kept


@staged
def snapshot_of_the_best_so_far(xs):
    path, best = [], []
    for x in xs:
        path.append(x)
        if x > 3:
            best = path.copy()
    return best


@staged
def table_of_lists(xs):
    table = [[0.0] * 12 for _ in range(12)]
    for i in range(1, 12):
        for j in range(1, 12):
            table[i][j] = max(table[i - 1][j], table[i][j - 1]) + xs[i] * xs[j]
    return table[-1][-1]


@staged
def first_match_of_a_generator(xs):
    return next((i for i, x in enumerate(xs) if x > 3), -1)


@staged
def position_of_the_largest_count(ks):
    counts = [0] * 6
    for k in ks:
        counts[k] += 1
    return counts.index(max(counts))


@staged
def loop_that_would_raise_but_never_runs(xs):
    x, empty = xs[0], []
    while x > 100:
        x = empty[5]
    return x


@cases(STAGED)
def test_is_staged_and_gives_pythons_answer(fn, jit):
    assert_like_python(fn, jit, strict=True)
