"""Recursion that the data ends, or that is long, becomes one loop."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import autolist
from tests.corpus.harness import equations
from tests.runtime.dispatch.support import Programs, assert_staged, floats, ints

programs = Programs()
ALL = "direct jit numpy"


def number(n):
    return lambda: (np.int32(n),)


@programs(lambda: (np.int32(1071), np.int32(462)), "jit numpy vmap")
def gcd(a, b):
    return a if b == 0 else gcd(b, a % b)


@programs(number(13), ALL + " vmap")
def fibonacci(n):
    if n < 2:
        return n
    return fibonacci(n - 1) + fibonacci(n - 2)


@programs(lambda: (np.int32(2), np.int32(3)), "jit numpy")
def ackermann(m, n):
    if m == 0:
        return n + 1
    return ackermann(m - 1, 1) if n == 0 else ackermann(m - 1, ackermann(m, n - 1))


@programs(number(41), ALL)
def is_even(n):
    return True if n == 0 else is_odd(n - 1)


def is_odd(n):
    return False if n == 0 else is_even(n - 1)


@programs(number(9), "jit numpy")
def female(n):
    return 1 if n == 0 else n - male(female(n - 1))


def male(n):
    return 0 if n == 0 else n - female(male(n - 1))


@programs(lambda: (np.float32(7.0),), "jit grad")
def square_root(x, guess=1.0):
    return guess if abs(guess * guess - x) < 1e-4 else square_root(x, (guess + x / guess) / 2)


@programs(lambda: (floats(6), np.int32(5), np.float32(0.4)), "jit grad vmap", capacity=64)
def horner(coefficients, degree, x):
    if degree < 0:
        return 0.0
    return coefficients[degree] + x * horner(coefficients, x=x, degree=degree - 1)


def merge_sort(a, spare, low, high):
    if high - low < 2:
        return
    middle = (low + high) // 2
    merge_sort(a, spare, low, middle)
    merge_sort(a, spare, middle, high)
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


@programs(lambda: (floats(300),), "numpy")
def sorts_by_merging(a):
    merge_sort(a, np.empty_like(a), 0, len(a))


def quicksort(a, low, high):
    if low < high:
        store = low
        for i in range(low, high):
            if a[i] < a[high]:
                a[i], a[store] = a[store], a[i]
                store += 1
        a[high], a[store] = a[store], a[high]
        quicksort(a, low, store - 1)
        quicksort(a, store + 1, high)
    return a


@programs(lambda: (floats(40),), "numpy")
def sorts_in_place(a):
    return quicksort(a, 0, len(a) - 1)


@programs(lambda: (floats(20),), "jit")
def sorts_a_list(xs):
    return quicksort(list(xs), 0, len(xs) - 1)


def sorted_by_halves(a):
    if len(a) < 2:
        return a.copy()
    left, right = sorted_by_halves(a[: len(a) // 2]), sorted_by_halves(a[len(a) // 2 :])
    merged, i, j = np.empty_like(a), 0, 0
    for k in range(len(a)):
        if j >= len(right) or (i < len(left) and left[i] <= right[j]):
            merged[k] = left[i]
            i += 1
        else:
            merged[k] = right[j]
            j += 1
    return merged


@programs(lambda: (floats(200),), "numpy")
def sorts_slices(a):
    return sorted_by_halves(a)


def graph():
    return (ints(60, 20).reshape(20, 3),)


@programs(graph, ALL, capacity=64)
def depth_first_order(neighbours):
    seen, order = [False] * len(neighbours), []

    def visit(node):
        seen[node] = True
        for other in neighbours[node]:
            if seen[other]:
                continue
            visit(other)
        order.append(int(node))

    visit(0)
    return order


@programs(graph, "jit numpy", capacity=64)
def reachable(neighbours):
    def visit(node, seen):
        seen.add(node)
        return 1 + sum(visit(int(x), seen) for x in neighbours[node] if int(x) not in seen)

    return visit(0, set())


@programs(lambda: (ints(36, 4).reshape(6, 6),), "numpy")
def flood_fill(grid):
    def fill(row, column):
        if not (0 <= row < 6 and 0 <= column < 6) or grid[row, column] <= 0:
            return 0
        grid[row, column] = -1
        area = 1
        for down, right in ((0, 1), (1, 0), (0, -1), (-1, 0)):
            area += fill(row + down, column + right)
        return area

    return fill(0, 0)


@programs(number(6), "numpy")
def queens(size):
    columns, found = np.zeros(8, np.int64), 0

    def place(row):
        nonlocal found
        if row == size:
            found += 1
            return
        for column in range(size):
            for earlier in range(row):
                if abs(columns[earlier] - column) in (0, row - earlier):
                    break
            else:
                columns[row] = column
                place(row + 1)

    place(0)
    return found


@programs(lambda: (ints(10) + 1, np.int32(23)), "jit numpy", capacity=32)
def subset_sum(weights, target):
    chosen = []

    def search(start, rest):
        if rest == 0:
            return True
        for i, weight in enumerate(weights):
            if i >= start and weight <= rest:
                chosen.append(i)
                if search(i + 1, rest - weight):
                    return True
                chosen.pop()
        return False

    return search(0, target), len(chosen), chosen[-1]


class Tree:
    def __init__(self, children, values):
        self.children, self.values, self.visits = children, values, 0

    def best(self, node, is_max):
        self.visits += 1
        if self.children[node, 0] < 0:
            return self.values[node]
        if is_max:
            return max(self.best(child, False) for child in self.children[node])
        return min([self.best(child, True) for child in self.children[node]])


def tree():
    children = np.full((15, 2), -1, np.int32)
    children[:7] = np.arange(1, 15).reshape(7, 2)
    return children, floats(15)


@programs(tree, "jit numpy grad", capacity=64)
def minimax(children, values):
    game = Tree(children, values)
    return game.best(0, True), game.visits


@programs(number(30), "jit numpy", capacity=64)
def memoised(n):
    memo = {}

    def ways(k):
        if k < 2:
            return 1
        if k not in memo:
            memo[k] = ways(k - 1) + ways(k - 2)
        return memo[k]

    return ways(int(n))


@programs(number(3), "jit numpy")
def hanoi(disks, start="a", spare="b", goal="c"):
    if disks > 0:
        hanoi(disks - 1, start, goal, spare)
        print(disks, start, goal)
        hanoi(disks - 1, spare, start, goal)


@programs(lambda: (ints(16, 16) % np.maximum(np.arange(16), 1), ints(16, 16, seed=1)), "numpy")
def compresses_paths(parent, queries):
    def find(x):
        if parent[x] != x:
            parent[x] = find(parent[x])
        return parent[x]

    return [find(x) for x in queries]


@programs(number(12), "jit numpy")
def raises_deep_down(n):
    if n == 3:
        raise ValueError("three")
    return 1 + raises_deep_down(n - 1) if n else 0


@programs(number(5), "jit numpy")
def sets_a_variable_only_sometimes(n):
    if n <= 0:
        return 0
    if n % 2:
        odd = n
    rest = sets_a_variable_only_sometimes(n - 1)
    return rest + odd if n % 2 else rest


@programs(number(7), "jit numpy", capacity=32)
def returns_a_list(n):
    if n == 0:
        return []
    digits = returns_a_list(n - 1)
    digits.append(n * n)
    return digits


def pairwise_sum(xs, low, high):
    if high - low == 1:
        return xs[low]
    middle = (low + high) // 2
    return pairwise_sum(xs, low, middle) + pairwise_sum(xs, middle, high)


@programs(lambda n=100: (floats(8 * n),), "direct jit rolled")
def long_but_static(xs):
    return pairwise_sum(xs, 0, len(xs))


@programs(lambda n=24: (ints(n, 5),), "jit rolled")
def defines_one_in_a_loop(ks):
    total = 0
    for k in ks:

        def triangle(n):
            return n and n + triangle(n - 1)

        total += triangle(int(k))
    return total


@programs(lambda: (ints(24, 500),), "direct jit")
def takes_modular_powers(ks):
    return [pow(3, int(k), 1019) for k in ks]


def halved_list(items):
    if len(items) < 2:
        return items[0]
    return halved_list(items[: len(items) // 2]) - halved_list(items[len(items) // 2 :])


@pytest.mark.parametrize(
    ("fn", "message"),
    [
        (sorted_by_halves, "`a` is a part of a large array"),
        (lambda a: halved_list(list(a)), "many calls of `halved_list`"),
    ],
)
def test_jit_leaves_to_python_what_it_would_make_slower(fn, message):
    with pytest.warns(autolist.StagingWarning, match=message):
        np.testing.assert_array_equal(autolist.jit(fn)(floats(3000)), fn(floats(3000)))


@programs.each
def test_recursion_is_staged(fn, args, mode, capacity):
    assert_staged(fn, args, mode, capacity)


def endless_by_tail_calls(n):
    return 0 if n < 0 else endless_by_tail_calls(n + 1)


def endless(n):
    return 0 if n < 0 else 1 + endless(n + 1)


@pytest.mark.parametrize("fn", [endless, endless_by_tail_calls])
def test_endless_recursion_is_an_error(fn):
    with pytest.raises(Exception, match=r"RecursionError at .*test_recursion.py"):
        jax.block_until_ready(jax.jit(autolist.convert(fn))(0))
    with pytest.raises(RecursionError):
        autolist.jit(fn)(0)
    with pytest.raises(RecursionError):
        autolist.convert(fn)(jnp.int32(0))


def test_capacity_bounds_the_stack_but_not_tail_calls():
    assert jax.jit(autolist.convert(is_even, capacity=4))(100)
    deep = jax.jit(autolist.convert(horner, capacity=4))
    assert deep(jnp.ones(9), 3, 1.0) == 4
    with pytest.raises(Exception, match=r"test_recursion.py:\d+.*deeper than capacity=4"):
        jax.block_until_ready(deep(jnp.ones(9), 8, 1.0))


def test_a_short_recursion_keeps_its_numbers_static():
    def size(depth):
        return 1 if depth == 0 else 2 * size(depth - 1)

    def halves(x, depth):
        return x if depth == 0 else jnp.concatenate([halves(x, depth - 1)] * 2)

    def fn(x):
        return halves(x, 3) + jnp.ones(size(3) * len(x))

    jaxpr = jax.make_jaxpr(autolist.convert(fn))(jnp.ones(2))
    assert jaxpr.out_avals[0].shape == (16,) and equations(jaxpr) < 12


def test_a_call_that_cannot_pause_is_refused_with_its_line():
    def guarded(n):
        if n <= 0:
            return 0
        try:
            return 1 + guarded(n - 1)
        finally:
            n = 0

    with pytest.raises(autolist.ConversionError, match=r"test_recursion.py:\d+.*`guarded`.*`try`"):
        jax.jit(autolist.convert(guarded))(3)
