"""Times a heap, a dict and a recursion under `autolist.jit` and under Numba. Below 1 is faster.

python benchmarks/containers.py [names] [--worst 2]
"""

import argparse
import heapq
import math
import sys
from functools import partial

import numba
import numpy as np
import timing

import autolist


def dijkstra(neighbours, lengths):
    best = np.full(len(neighbours), np.inf)
    best[0] = 0.0
    frontier = [(0.0, 0)]
    while frontier:
        distance, node = heapq.heappop(frontier)
        if distance > best[node]:
            continue
        for k in range(neighbours.shape[1]):
            other, further = int(neighbours[node, k]), distance + float(lengths[node, k])
            if further < best[other]:
                best[other] = further
                heapq.heappush(frontier, (further, other))
    return best


def count_in_a_dict(keys):
    counts = {}
    for key in keys:
        if key in counts:
            counts[key] += 1
        else:
            counts[key] = 1
    return np.array([len(counts), max(counts.values()), counts[keys[0]]])


def with_recursion(compiled):
    """Numba can only call a function that it has compiled, so each gets its own definition."""

    @compiled
    def sort(a, spare, low, high):
        if high - low < 2:
            return
        middle = (low + high) // 2
        sort(a, spare, low, middle)
        sort(a, spare, middle, high)
        i, j = low, middle
        for k in range(low, high):
            if j >= high or (i < middle and a[i] <= a[j]):
                spare[k] = a[i]
                i += 1
            else:
                spare[k] = a[j]
                j += 1
        for k in range(low, high):
            a[k] = spare[k]

    def merge_sort(values):
        a = values.copy()
        sort(a, np.empty_like(a), 0, len(a))
        return a

    return merge_sort


def workloads(n, rng):
    """By name: the function for autolist, the one for Numba, and the arguments."""
    graph = rng.integers(0, n, (n, 4)), rng.random((n, 4))
    return {
        "dijkstra": (dijkstra, dijkstra, graph),
        "count_few_keys": (count_in_a_dict, count_in_a_dict, [1000 * rng.integers(0, 100, n)]),
        "count_many_keys": (count_in_a_dict, count_in_a_dict, [rng.integers(0, n // 2, n) ** 2]),
        "merge_sort": (with_recursion(lambda fn: fn), with_recursion(numba.njit), [rng.random(n)]),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help="run only these workloads")
    parser.add_argument("--seconds", type=float, default=0.5, help="timing budget a workload")
    parser.add_argument("--worst", type=float, default=math.inf, help="fail above this ratio")
    options = parser.parse_args()
    timing.start()
    print(f"Numba {numba.__version__}.")
    numba.njit(lambda x: x.sum())(np.ones(2))  # The first compilation also loads the compiler.
    timing.heading("workload", "items", "Numba, ms", "run time", "first call")
    ratios = []
    for n in 10_000, 100_000:
        for name, (ours, theirs, args) in workloads(n, np.random.default_rng(0)).items():
            if name in options.names or not options.names:
                calls = {
                    "Numba": partial(numba.njit(theirs), *args),
                    "autolist": partial(autolist.jit(ours, strict=True), *args),
                }
                rival, own = timing.race(calls, options.seconds).values()
                np.testing.assert_array_equal(own.result, rival.result, err_msg=name)
                ratios.append(own.steady / rival.steady)
                timing.row(name, n, 1e3 * rival.steady, ratios[-1], own.first / rival.first)
    print(f"\nautolist over Numba: worst {max(ratios):.2f}.")
    return int(max(ratios) > options.worst)


if __name__ == "__main__":
    sys.exit(main())
