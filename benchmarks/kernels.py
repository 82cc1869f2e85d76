"""Loops as Numba's users write them. `versus_numba.py` gives the same source to both compilers."""

import numpy as np


def total(xs):
    s = 0.0
    for x in xs:
        s += x * x
    return s


def backtest(prices, fast, slow):
    cash, held, entry, trades = 1000.0, 0.0, 0.0, 0
    equity = np.zeros(len(prices))
    for t in range(len(prices)):
        price = prices[t]
        if held == 0.0:
            if fast[t] > slow[t]:
                held, entry, cash = cash / price, price, 0.0
                trades += 1
        elif price < 0.99 * entry:
            cash, held = held * price * 0.9999, 0.0
        elif price > 1.02 * entry or fast[t] < slow[t]:
            cash, held = held * price, 0.0
        equity[t] = cash + held * price
    return equity, trades


def union_find(left, right, sizes):
    parent = np.arange(len(sizes))
    components = len(sizes)
    for e in range(len(left)):
        a, b = left[e], right[e]
        while parent[a] != a:
            parent[a] = parent[parent[a]]
            a = parent[a]
        while parent[b] != b:
            parent[b] = parent[parent[b]]
            b = parent[b]
        if a != b:
            parent[a] = b
            components -= 1
    return components


def warehouse(demand, delay):
    stock, due, lost = 40.0, -1, 0.0
    orders, level = np.zeros(7, np.int64), np.zeros(len(demand))
    for day in range(len(demand)):
        if day == due:
            stock, due = stock + 60.0, -1
        if demand[day] <= stock:
            stock -= demand[day]
        else:
            stock, lost = 0.0, lost + demand[day] - stock
        if stock < 20.0 and due < 0:
            due = day + delay[day]
            orders[day % 7] += 1
        level[day] = stock
    return level, orders, lost


def topological_order(successors):
    waiting = np.zeros(len(successors), np.int64)
    for node in range(len(successors)):
        for other in successors[node]:
            if other > node:
                waiting[other] += 1
    ready, top = np.zeros(len(successors), np.int64), 0
    for node in range(len(successors)):
        if waiting[node] == 0:
            ready[top] = node
            top += 1
    rank, count = np.zeros(len(successors), np.int64), 0
    while top > 0:
        top -= 1
        node = ready[top]
        rank[node] = count
        count += 1
        for other in successors[node]:
            if other > node:
                waiting[other] -= 1
                if waiting[other] == 0:
                    ready[top] = other
                    top += 1
    return rank


def stencil(u):
    v = np.zeros_like(u)
    for i in range(1, u.shape[0] - 1):
        for j in range(1, u.shape[1] - 1):
            v[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])
    return v


def histogram(xs):
    counts = np.zeros(64, np.int64)
    for x in xs:
        if -4.0 <= x < 4.0:
            counts[int((x + 4.0) * 8.0)] += 1
    return counts


def insertion_sort(xs):
    a = xs.copy()
    for i in range(1, len(a)):
        key, j = a[i], i - 1
        while j >= 0 and a[j] > key:
            a[j + 1] = a[j]
            j -= 1
        a[j + 1] = key
    return a


def sparse_product(starts, columns, values, x):
    y = np.zeros(len(starts) - 1)
    for row in range(len(y)):
        s = 0.0
        for k in range(starts[row], starts[row + 1]):
            s += values[k] * x[columns[k]]
        y[row] = s
    return y


def matrix_product(a, b):
    c = np.zeros((a.shape[0], b.shape[1]))
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            for k in range(a.shape[1]):
                c[i, j] += a[i, k] * b[k, j]
    return c


def edit_distance(s, t):
    d = np.zeros((len(s) + 1, len(t) + 1), np.int64)
    for i in range(len(s) + 1):
        d[i, 0] = i
    for j in range(len(t) + 1):
        d[0, j] = j
    for i in range(1, len(s) + 1):
        for j in range(1, len(t) + 1):
            cost = 0 if s[i - 1] == t[j - 1] else 1
            d[i, j] = min(d[i - 1, j] + 1, d[i, j - 1] + 1, d[i - 1, j - 1] + cost)
    return d[-1, -1]


def mandelbrot(xs, ys):
    steps = np.zeros((len(ys), len(xs)), np.int64)
    for i in range(len(ys)):
        for j in range(len(xs)):
            x, y, n = 0.0, 0.0, 0
            while n < 60 and x * x + y * y < 4.0:
                x, y = x * x - y * y + xs[j], 2.0 * x * y + ys[i]
                n += 1
            steps[i, j] = n
    return steps.sum()


def pendulum(state, forces):
    path = np.zeros((len(forces), 2))
    for t in range(len(forces)):
        slope = np.array([state[1], forces[t] - np.sin(state[0]) - 0.5 * state[1]])
        state = state + 0.01 * slope
        path[t] = state
    return path


def pair_energy(points):
    energy = 0.0
    for i in range(len(points)):
        for j in range(i):
            d = points[i] - points[j]
            energy += 1.0 / np.sqrt(np.sum(d * d) + 0.01)
    return energy


def kalman(transition, observations):
    mean, cov, score = np.zeros(4), np.eye(4), 0.0
    for y in observations:
        mean, cov = transition @ mean, transition @ cov @ transition.T + 0.1 * np.eye(4)
        error, variance = y - mean[0], cov[0, 0] + 1.0
        gain = cov[:, 0] / variance
        mean, cov = mean + gain * error, cov - np.outer(gain, gain) * variance
        score += error * error / variance + np.log(variance)
    return score


def peaks(xs):
    found = []
    for i in range(1, len(xs) - 1):
        if xs[i - 1] < xs[i] and xs[i] > xs[i + 1] and xs[i] > 1.0:
            found.append(i)
    return np.array(found)


def knapsack(weights, values, room):
    best = np.zeros(len(room))
    for item in range(len(weights)):
        for size in range(len(room) - 1, weights[item] - 1, -1):
            best[size] = max(best[size], best[size - weights[item]] + values[item])
    return best[-1]


def shortest_paths(lengths):
    d = lengths.copy()
    for k in range(len(d)):
        for i in range(len(d)):
            for j in range(len(d)):
                if d[i, k] + d[k, j] < d[i, j]:
                    d[i, j] = d[i, k] + d[k, j]
    return d


def binary_search(table, queries):
    places = np.zeros(len(queries), np.int64)
    for q in range(len(queries)):
        lo, hi = 0, len(table)
        while lo < hi:
            middle = (lo + hi) // 2
            if table[middle] < queries[q]:
                lo = middle + 1
            else:
                hi = middle
        places[q] = lo
    return places


def sieve(marks):
    is_prime, count = marks.copy(), 0
    for n in range(2, len(marks)):
        if is_prime[n]:
            count += 1
            for multiple in range(2 * n, len(marks), n):
                is_prime[multiple] = False
    return count


def tridiagonal(lower, diagonal, upper, rhs):
    c, x = np.zeros(len(rhs)), np.zeros(len(rhs))
    c[0], x[0] = upper[0] / diagonal[0], rhs[0] / diagonal[0]
    for i in range(1, len(rhs)):
        pivot = diagonal[i] - lower[i] * c[i - 1]
        c[i] = upper[i] / pivot
        x[i] = (rhs[i] - lower[i] * x[i - 1]) / pivot
    for i in range(len(rhs) - 2, -1, -1):
        x[i] -= c[i] * x[i + 1]
    return x


def nearest_centre(points, centres):
    labels = np.zeros(len(points), np.int64)
    for i in range(len(points)):
        least = np.inf
        for k in range(len(centres)):
            distance = 0.0
            for axis in range(points.shape[1]):
                distance += (points[i, axis] - centres[k, axis]) ** 2
            if distance < least:
                least, labels[i] = distance, k
    return labels


def hash_table(keys):
    slots, distinct = np.full(65536, -1), 0
    for key in keys:
        place = key * 40503 % 65536
        while slots[place] != -1 and slots[place] != key:
            place = (place + 1) % 65536
        if slots[place] == -1:
            slots[place] = key
            distinct += 1
    return distinct


def ising(spins, rows, columns, chances):
    s, n = spins.copy(), len(spins)
    for t in range(len(rows)):
        i, j = rows[t], columns[t]
        around = s[(i + 1) % n, j] + s[i - 1, j] + s[i, (j + 1) % n] + s[i, j - 1]
        if chances[t] < np.exp(-0.8 * s[i, j] * around):
            s[i, j] = -s[i, j]
    return s


def viterbi(moves, emissions):
    score = emissions[0].copy()
    came_from = np.zeros(emissions.shape, np.int64)
    for t in range(1, len(emissions)):
        after = np.zeros(len(score))
        for state in range(len(score)):
            options = score + moves[:, state]
            came_from[t, state] = np.argmax(options)
            after[state] = options.max() + emissions[t, state]
        score = after
    return score, came_from


def merge(a, b):
    out, i, j = np.zeros(len(a) + len(b)), 0, 0
    for k in range(len(out)):
        if j == len(b) or (i < len(a) and a[i] <= b[j]):
            out[k] = a[i]
            i += 1
        else:
            out[k] = b[j]
            j += 1
    return out


def arguments(rng):
    """Each kernel with its arguments."""
    normal, integers = rng.standard_normal, rng.integers
    prices = 100 * np.exp(np.cumsum(0.002 * normal(200_000)))
    fast, slow = (np.convolve(prices, np.ones(n) / n)[: len(prices)] for n in (10, 40))
    starts = np.concatenate([[0], np.cumsum(integers(1, 30, 20_000))])
    entries = starts[-1]
    return {
        total: [normal(2_000_000)],
        backtest: [prices, fast, slow],
        union_find: [*integers(0, 20_000, (2, 40_000)), np.ones(20_000)],
        warehouse: [10 * rng.random(200_000), integers(1, 6, 200_000)],
        topological_order: [integers(0, 10_000, (10_000, 4))],
        stencil: [normal((700, 700))],
        histogram: [normal(1_000_000)],
        insertion_sort: [normal(2_000)],
        sparse_product: [starts, integers(0, 20_000, entries), normal(entries), normal(20_000)],
        matrix_product: [normal((150, 150)), normal((150, 150))],
        edit_distance: [integers(0, 4, 700), integers(0, 4, 700)],
        mandelbrot: [np.linspace(-2, 0.6, 250), np.linspace(-1.2, 1.2, 250)],
        pendulum: [np.array([1.0, 0.0]), 0.1 * normal(50_000)],
        pair_energy: [normal((400, 3))],
        kalman: [0.9 * np.eye(4) + 0.05 * normal((4, 4)), normal(5_000)],
        peaks: [normal(500_000)],
        knapsack: [integers(1, 100, 400), rng.random(400), np.zeros(5_000)],
        shortest_paths: [rng.random((130, 130))],
        binary_search: [np.sort(normal(10_000)), normal(30_000)],
        sieve: [np.ones(500_000, bool)],
        tridiagonal: [rng.random(200_000), 3 + rng.random(200_000), *rng.random((2, 200_000))],
        nearest_centre: [normal((10_000, 6)), normal((30, 6))],
        hash_table: [integers(0, 40_000, 300_000) ** 2],
        ising: [integers(0, 2, (64, 64)) * 2 - 1, *integers(0, 64, (2, 10**5)), rng.random(10**5)],
        viterbi: [normal((20, 20)), normal((2_000, 20))],
        merge: [np.sort(normal(200_000)), np.sort(normal(200_000))],
    }
