"""Dicts and sets whose keys depend on the data, and deques that drop their oldest."""

import copy
import dataclasses
import heapq
from collections import Counter, OrderedDict, defaultdict, deque

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import autolist
from tests.runtime.dispatch.support import Programs, assert_staged, floats, ints

programs = Programs()
ALL = "direct jit numpy"


def keys(n=40):
    return (1000 * ints(n, 13) - 4000,)


@programs(keys, ALL + " rolled")
def counts_in_order(ks):
    counts = {7: 5}
    for k in ks:
        counts[int(k)] = counts.get(int(k), 0) + 1
    return list(counts.items()), len(counts), 7 in counts, 8 in counts


@programs(keys, "direct numpy")
def returns_real_containers(ks):
    counts, seen, tally = defaultdict(int), set(), Counter()
    for k in ks:
        counts[int(k)] += 1
        seen.add(int(k) % 7)
        tally[int(k) // 2000, int(k) % 3] += 2
    kinds = [type(x).__name__ for x in (counts, seen, tally)]
    return counts, list(counts), sorted(seen), tally, kinds, counts[-1]


@programs(lambda: (ints(40), {3: 1}, {100}), "direct numpy")
def changes_its_arguments(ks, counts, seen):
    for k in ks:
        counts[int(k)] = counts.setdefault(int(k), 0) + 1
        seen.add(int(k))


@programs(keys, "numpy")
def counts_numpy_scalars(ks):
    tally = Counter(ks)
    return tally.most_common(3), tally.total(), len(set(ks)), {k: i for i, k in enumerate(ks)}


@programs(keys, "jit")
def counts_with_a_counter(ks):
    tally = Counter(int(k) for k in ks)
    tally.update(int(k) + 1 for k in ks[:10])
    return tally.most_common(3), tally[5], max(tally, key=tally.get)


@programs(lambda n=60: (ints(n, 12),), ALL + " vmap")
def removes_keys(ks):
    window, trace = {}, 0
    for i, k in enumerate(ks):
        if int(k) in window:
            trace = (3 * trace + window.pop(int(k))) % 1009
        else:
            window[int(k)] = i
        if len(window) > 7:
            trace += window.popitem()[1]
    for key, value in window.items():
        trace = (5 * trace + key * value) % 1009
    return trace


@programs(lambda: (ints(300, 40),), "jit numpy", capacity=24)
def slides_within_its_capacity(ks):
    inside, low, high, longest = set(), 0, 0, 0
    while high < len(ks):
        if int(ks[high]) in inside or len(inside) == 8:
            inside.remove(int(ks[low]))
            low += 1
        else:
            inside.add(int(ks[high]))
            high += 1
        longest = max(longest, high - low)
    return longest


@programs(lambda: (ints(30), ints(30, 20, seed=1)), "jit numpy")
def combines_sets(a, b):
    first, second = {int(x) for x in a}, {int(x) for x in b}
    both, either = first & second, first | second
    first -= both
    sizes = [len(x) for x in (both, either, first, second - both, first ^ second)]
    return sizes, sorted(either), both <= second, first.isdisjoint(second), first == second


@programs(lambda: (ints(30, 3), floats(30, 2)), ALL + " grad")
def sums_arrays_by_key(ks, rows):
    sums = {}
    for k, row in zip(ks, rows):
        key = (int(k), bool(row[0] > 0))
        sums[key] = sums[key] + row if key in sums else row
    for key in sums:
        sums[key] = sums[key] * 2
    return sum(x @ x for x in sums.values())


SQUARES = {k * k: float(k) for k in range(200)}
CELLS = {(0, 1), (2, 3), (4, 4)}


@programs(lambda: (ints(30, 17),), ALL)
def reads_constant_tables(ks):
    return sum(SQUARES.get(int(k), -1.0) + ((int(k) % 5, 4) in CELLS) for k in ks)


@programs(lambda: (ints(30),), ALL)
def misses_a_key(ks):
    known = {int(k): 1 for k in ks[:3]}
    return sum(known[int(k)] for k in ks)


@programs(lambda: (ints(30),), "jit numpy")
def grows_while_it_is_read(ks):
    known = {int(k): 1 for k in ks}
    for key in known:
        known[key + 100] = 2
    return len(known)


@programs(lambda: (floats(),), ALL)
def counts_by_name(xs):
    moves = defaultdict(int)
    for x in xs:
        moves["up" if x > 0 else "down"] += 1
    return moves["up"], len(moves)


@programs(lambda: (ints(60, 20).reshape(20, 3),), ALL, capacity=64)
def searches_level_by_level(neighbours):
    frontier, distance, steps = {0}, {0: 0}, 0
    while frontier:
        steps, following = steps + 1, set()
        for node in frontier:
            for other in neighbours[node]:
                if int(other) not in distance:
                    distance[int(other)] = steps
                    following.add(int(other))
        frontier = following
    return sorted(distance.items())


@programs(lambda: (ints(40, 9),), ALL)
def evicts_the_oldest(ks):
    cache, hits = OrderedDict(), 0
    for k in ks:
        if int(k) in cache:
            hits += 1
            cache.move_to_end(int(k))
        else:
            cache[int(k)] = hits
        if len(cache) > 4:
            cache.popitem(last=False)
    return hits, list(cache)


@programs(lambda n=40: (floats(n),), ALL + " rolled grad")
def keeps_a_long_window(xs):
    window, means = deque(maxlen=12), []
    for x in xs:
        window.append(x)
        means.append(sum(window) / len(window) + window[0])
    return means, len(window)


@programs(lambda n=40: (floats(n),), ALL + " vmap")
def pushes_out_at_both_ends(xs):
    recent, last, total = deque([xs[0]], 4), deque(maxlen=1), 0.0
    for x in xs:
        if x > 0.3:
            recent.appendleft(x)
            last.append(x)
        elif x < -1 and len(recent) > 1:
            total += recent.pop()
        else:
            recent.extend([x, -x])
        total = total / 2 + recent[-1]
    return total, recent[0], len(recent), last[0]


@programs(lambda n=24: (ints(2 * n, 6).reshape(n, 2),), "jit rolled vmap", capacity=100)
def groups_by_key(pairs):
    groups, runs = defaultdict(list), [[]]
    for key, value in pairs:
        groups[int(key)].append(int(value))
        if key > 3:
            runs.append([])
        runs[-1].append(int(value))
    digest = sum(k * len(group) + group[-1] for k, group in groups.items())
    return digest, sum(i * sum(run) for i, run in enumerate(runs))


@programs(lambda n=24: (ints(n),), "jit rolled")
def cuts_a_list_back(ks):
    kept = []
    for k in ks:
        kept.append(k)
        if k > 6:
            del kept[int(k) - 3 :]
    return sum(kept), len(kept)


@dataclasses.dataclass(order=True)
class Job:
    due: float
    number: int
    size: float = dataclasses.field(compare=False)


@programs(lambda: (floats(),), ALL, capacity=32)
def orders_records(xs):
    heap = []
    for i, x in enumerate(xs):
        heapq.heappush(heap, Job(x // 1, i, x))
    by_pairs = sorted(((job.due, -job.number), job.size) for job in heap)
    first = heapq.heappop(heap)
    smallest = heapq.nsmallest(3, xs), heapq.nlargest(2, heap, key=lambda job: job.size)[1].number
    return first.number, sorted(heap)[3].number, by_pairs[2][1], smallest


@programs.each
def test_container_is_staged(fn, args, mode, capacity):
    assert_staged(fn, args, mode, capacity)


def tally(ks):
    counts = {}
    for k in ks:
        counts[int(k)] = 1
    return counts


@pytest.mark.parametrize(
    "use",
    [
        lambda counts: counts,
        lambda counts: print(counts),
        lambda counts: len({**counts}),
        lambda counts: len(counts | {1: 2}),
        lambda counts: jax.tree.leaves(counts),
        lambda counts: len(jax.tree.map(abs, counts)),
        lambda counts: len(counts.keys() & {1}),
        lambda counts: len(copy.copy(counts)),
    ],
)
def test_the_table_is_never_seen(use):
    with pytest.raises(autolist.ConversionError, match=r"test_tables.py:\d+"):
        jax.jit(autolist.convert(lambda ks: use(tally(ks))))(jnp.asarray(ints()))


def test_keys_that_a_counter_decides_still_leave_jit():
    def fn(xs):
        history = {}
        for i, x in enumerate(xs):
            history[i] = x
        return history

    with pytest.warns(autolist.StagingWarning):
        assert jax.jit(autolist.convert(fn))(jnp.arange(12.0)) == dict(enumerate(range(12)))


def test_an_abandoned_loop_leaves_the_dict_as_it_was():
    def fn(ks, counts):
        for k in ks:
            counts[int(k)] = np.random.default_rng(0).random()

    counts = {1: 2.0}
    with pytest.raises(autolist.ConversionError):
        jax.jit(lambda ks: autolist.convert(fn)(ks, counts))(jnp.asarray(ints(9)))
    assert counts == {1: 2.0}
