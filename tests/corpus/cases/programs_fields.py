"""Twenty programs from twenty fields, written without looking at what autolist supports."""

import bisect
import heapq
import itertools
import math
from collections import Counter, defaultdict, deque
from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from harness import case, floats, ints


def uniform(*shape, low=0.0, high=1.0, seed=0):
    return np.random.default_rng(seed).uniform(low, high, shape).astype(np.float32)


# Bioinformatics
@case(lambda n: (ints(n, high=4, seed=1), 3, 4), capacity=256, rolled=True)
def minimizer_sketch(bases, k, window):
    def encode(kmer):
        code = 0
        for base in kmer:
            code = code * 4 + int(base)
        return code

    canonical = []
    for i in range(len(bases) - k + 1):
        kmer = bases[i : i + k]
        canonical.append(min(encode(kmer), encode(3 - kmer[::-1])))

    positions = []
    for start in range(len(canonical) - window + 1):
        best = min(range(start, start + window), key=lambda i: canonical[i])
        if not positions or positions[-1] != best:
            positions.append(best)

    counts = Counter(canonical[p] for p in positions)
    return len(positions) / len(canonical), len(counts), max(counts.values())


# Finance
@dataclass
class Lot:
    shares: int
    price: float


@case(
    lambda n: (ints(n, low=-40, high=60, seed=2), uniform(n, low=80, high=120, seed=3)),
    capacity=256,
    rolled=True,
)
def fifo_capital_gains(orders, prices):
    lots = deque()
    realized = 0.0
    for quantity, price in zip(orders, prices):
        if quantity > 0:
            lots.append(Lot(int(quantity), float(price)))
            continue
        to_sell = -int(quantity)
        while to_sell and lots:
            oldest = lots[0]
            sold = min(to_sell, oldest.shares)
            realized += sold * (price - oldest.price)
            oldest.shares -= sold
            to_sell -= sold
            if oldest.shares == 0:
                lots.popleft()
    unrealized = sum(lot.shares * (prices[-1] - lot.price) for lot in lots)
    return realized, unrealized


# Queueing
@case(
    lambda n: (uniform(n, high=2, seed=4), uniform(n, low=1, high=8, seed=5), 3, 2.5),
    capacity=256,
    rolled=True,
)
def call_centre_abandonment(gaps, talk_times, agents, patience):
    free_at = [0.0] * agents
    waits = []
    abandoned = 0
    for arrival, talk in zip(itertools.accumulate(gaps), talk_times):
        wait = max(0.0, free_at[0] - arrival)
        if wait > patience:
            abandoned += 1
            continue
        heapq.heapreplace(free_at, arrival + wait + talk)
        waits.append(wait)
    waits.sort()
    p90 = waits[math.ceil(0.9 * len(waits)) - 1]
    return sum(waits) / len(waits), p90, abandoned / len(gaps)


# Compilers
@case(lambda n: (ints(n, 4, high=4, seed=6), 4), capacity=256, rolled=True)
def local_value_numbering(block, n_registers):
    ADD, MUL, COPY = 0, 2, 3
    value_of = {register: register for register in range(n_registers)}
    available = {}
    next_value = n_registers
    redundant = 0
    for op, dest, left, right in block.tolist():
        if op == COPY:
            value_of[dest] = value_of[left]
            continue
        a, b = value_of[left], value_of[right]
        if op in (ADD, MUL) and a > b:
            a, b = b, a
        key = (op, a, b)
        if key in available:
            redundant += 1
        else:
            available[key] = next_value
            next_value += 1
        value_of[dest] = available[key]
    return redundant, [value_of[register] for register in range(n_registers)]


# Games. Under `jit` the score, which may be `-inf` or an int, comes back as a float.
@case(lambda n: (ints(81, low=-50, high=50, seed=7), 3, 4), capacity=128, jit="skip")
def negamax_best_move(leaf_scores, branching, depth):
    visited = 0

    def search(node, remaining, alpha, beta):
        nonlocal visited
        visited += 1
        if remaining == 0:
            return leaf_scores[node]
        best = -math.inf
        for move in range(branching):
            score = -search(node * branching + move, remaining - 1, -beta, -alpha)
            best = max(best, score)
            alpha = max(alpha, score)
            if alpha >= beta:
                break
        return best

    scores = [-search(move, depth - 1, -math.inf, math.inf) for move in range(branching)]
    return scores.index(max(scores)), max(scores), visited


# Chemistry
COVALENT_RADIUS = {1: 0.31, 6: 0.76, 7: 0.71, 8: 0.66}
ATOMIC_MASS = {1: 1.008, 6: 12.011, 7: 14.007, 8: 15.999}


@case(
    lambda n: (
        np.array([1, 6, 7, 8], np.int32)[ints(n, high=4, seed=8)],
        uniform(n, 3, high=5, seed=9),
    ),
    capacity=256,
    rolled=True,
)
def molecular_fragments(numbers, coordinates, tolerance=1.2):
    radii = [COVALENT_RADIUS[int(z)] for z in numbers]
    parent = list(range(len(numbers)))

    def find(atom):
        while parent[atom] != atom:
            parent[atom] = parent[parent[atom]]
            atom = parent[atom]
        return atom

    bonds = 0
    for i, j in itertools.combinations(range(len(numbers)), 2):
        if jnp.linalg.norm(coordinates[i] - coordinates[j]) < tolerance * (radii[i] + radii[j]):
            bonds += 1
            parent[find(i)] = find(j)

    masses = defaultdict(float)
    for atom, z in enumerate(numbers):
        masses[find(atom)] += ATOMIC_MASS[int(z)]
    rings = bonds - len(numbers) + len(masses)
    return len(masses), rings, max(masses.values())


# Networking
class TokenBucket:
    def __init__(self, rate, burst):
        self.rate, self.burst = rate, burst
        self.tokens, self.last = burst, 0.0

    def admit(self, now, size):
        self.tokens = min(self.burst, self.tokens + (now - self.last) * self.rate)
        self.last = now
        if size > self.tokens:
            return False
        self.tokens -= size
        return True


@case(
    lambda n: (
        np.cumsum(uniform(n, high=0.2, seed=10)),
        ints(n, high=4, seed=11),
        ints(n, low=64, high=1500, seed=12),
    ),
    capacity=256,
    rolled=True,
)
def per_flow_policer(times, flows, sizes, rate=1000.0, burst=2000.0):
    buckets = {}
    verdicts = []
    dropped_bytes = 0
    for now, flow, size in zip(times, flows, sizes):
        flow = int(flow)
        if flow not in buckets:
            buckets[flow] = TokenBucket(rate, burst)
        admitted = buckets[flow].admit(now, size)
        verdicts.append(admitted)
        if not admitted:
            dropped_bytes += size
    return jnp.array(verdicts), dropped_bytes


# Music
MAJOR_PROFILE = [6.35, 2.23, 3.48, 2.33, 4.38, 4.09, 2.52, 5.19, 2.39, 3.66, 2.29, 2.88]
MINOR_PROFILE = [6.33, 2.68, 3.52, 5.38, 2.60, 3.53, 2.54, 4.75, 3.98, 2.69, 3.34, 3.17]


@case(
    lambda n: (ints(n, low=55, high=80, seed=13), uniform(n, low=0.25, high=2, seed=14)),
    capacity=256,
    rolled=True,
)
def krumhansl_key(pitches, durations):
    chroma = [0.0] * 12
    for pitch, duration in zip(pitches, durations):
        chroma[pitch % 12] += duration
    chroma = jnp.array(chroma)

    candidates = []
    for mode, profile in enumerate((MAJOR_PROFILE, MINOR_PROFILE)):
        for tonic in range(12):
            r = jnp.corrcoef(chroma, jnp.roll(jnp.array(profile), tonic))[0, 1]
            candidates.append((float(r), tonic, mode))
    (best, tonic, mode), (runner_up, _, _) = sorted(candidates, reverse=True)[:2]
    leaps = sum(abs(b - a) > 4 for a, b in itertools.pairwise(pitches))
    return tonic, mode, best - runner_up, leaps


# Geometry
@case(lambda n: (np.cumsum(floats(n, 2, seed=15), axis=0), 0.8), capacity=64)
def douglas_peucker_length(points, epsilon):
    def offset(p, a, b):
        (dx, dy), (px, py) = b - a, p - a
        return abs(dx * py - dy * px) / math.hypot(dx, dy)

    def simplify(first, last):
        farthest, distance = None, 0.0
        for i in range(first + 1, last):
            d = offset(points[i], points[first], points[last])
            if d > distance:
                farthest, distance = i, d
        if distance <= epsilon:
            return [first, last]
        return simplify(first, farthest)[:-1] + simplify(farthest, last)

    kept = simplify(0, len(points) - 1)
    length = sum(jnp.linalg.norm(points[j] - points[i]) for i, j in zip(kept, kept[1:]))
    return len(kept), length


# Cryptography
@case(lambda n: (ints(n, low=1, high=1019, seed=16), 2, 1019), capacity=256, rolled=True)
def baby_step_giant_step(public_keys, generator, prime):
    m = math.isqrt(prime - 1) + 1
    baby = {pow(generator, j, prime): j for j in range(m)}
    stride = pow(generator, -m, prime)

    def discrete_log(target):
        for i in range(m):
            if target in baby:
                return i * m + baby[target]
            target = target * stride % prime
        return -1

    secrets = [discrete_log(int(key)) for key in public_keys]
    verified = all(pow(generator, x, prime) == int(y) for x, y in zip(secrets, public_keys))
    return secrets, verified


# Logistics
@case(
    lambda n: (floats(n, 2, seed=17, scale=10), ints(n, low=1, high=10, seed=18), 25),
    capacity=256,
    rolled=True,
)
def sweep_vehicle_routes(customers, demands, truck_capacity):
    order = sorted(
        range(len(customers)), key=lambda c: math.atan2(customers[c, 1], customers[c, 0])
    )
    routes, load = [[]], 0
    for c in order:
        if load + demands[c] > truck_capacity:
            routes.append([])
            load = 0
        routes[-1].append(c)
        load += demands[c]

    def route_length(route):
        depot = jnp.zeros(2)
        stops = [depot] + [customers[c] for c in route] + [depot]
        return sum(jnp.linalg.norm(b - a) for a, b in zip(stops, stops[1:]))

    lengths = [route_length(route) for route in routes]
    return len(routes), sum(lengths), max(lengths)


# Epidemiology
@case(
    lambda n: (ints(3 * n, 2, high=n, seed=19), uniform(3 * n, seed=20), n, 0.6),
    capacity=1280,
    rolled=True,
)
def outbreak_generations(contacts, draws, population, transmissibility):
    neighbours = defaultdict(list)
    for (a, b), draw in zip(contacts, draws):
        if draw < transmissibility:
            neighbours[int(a)].append(int(b))
            neighbours[int(b)].append(int(a))

    infected = {0}
    current = [0]
    incidence = []
    while current:
        incidence.append(len(current))
        following = []
        for person in current:
            for contact in neighbours[person]:
                if contact not in infected:
                    infected.add(contact)
                    following.append(contact)
        current = following
    peak = max(incidence)
    return len(infected) / population, len(incidence), peak, incidence.index(peak)


# Ecology
@case(lambda n: (ints(n, high=16, seed=21),), capacity=256, rolled=True)
def species_richness_survey(sightings):
    abundance = Counter()
    accumulation = []
    for species in sightings:
        abundance[int(species)] += 1
        accumulation.append(len(abundance))

    total = sum(abundance.values())
    shannon = -sum(c / total * math.log(c / total) for c in abundance.values())
    frequencies = Counter(abundance.values())
    singletons, doubletons = frequencies[1], frequencies[2]
    chao1 = len(abundance) + singletons * (singletons - 1) / (2 * (doubletons + 1))
    dominance = abundance.most_common(1)[0][1] / total
    return jnp.array(accumulation), shannon, chao1, dominance


# Control
@case(
    lambda n: (uniform(n, low=0.5, high=2, seed=22), floats(n, seed=23, scale=0.05), 3),
    capacity=256,
    rolled=True,
)
def smith_predictor_loop(setpoints, disturbances, delay, kp=1.5, ki=0.4, limit=2.0):
    a, b = math.exp(-0.2), 1 - math.exp(-0.2)
    in_transit = deque([0.0] * delay)
    model_history = deque([0.0] * (delay + 1), maxlen=delay + 1)
    y = model = integral = 0.0
    outputs = []
    for setpoint, disturbance in zip(setpoints, disturbances):
        error = setpoint - (y + model - model_history[0])
        demand = kp * error + ki * integral
        u = max(-limit, min(limit, demand))
        if abs(demand) < limit:
            integral += error
        in_transit.append(u)
        y = a * y + b * in_transit.popleft() + disturbance
        model = a * model + b * u
        model_history.append(model)
        outputs.append(y)
    outputs = jnp.array(outputs)
    return outputs, jnp.abs(setpoints - outputs).sum()


# Image processing
@case(lambda n: (uniform(n, 8, seed=24), 0.35, 0.8), capacity=2048, rolled=True, oracle="numpy")
def canny_hysteresis(magnitude, low, high):
    height, width = magnitude.shape

    def neighbours(y, x):
        for dy, dx in itertools.product((-1, 0, 1), repeat=2):
            if (dy or dx) and 0 <= y + dy < height and 0 <= x + dx < width:
                yield y + dy, x + dx

    edges = magnitude >= high
    stack = [(y, x) for y in range(height) for x in range(width) if edges[y, x]]
    while stack:
        y, x = stack.pop()
        for ny, nx in neighbours(y, x):
            if not edges[ny, nx] and magnitude[ny, nx] >= low:
                edges[ny, nx] = True
                stack.append((ny, nx))
    return edges, jnp.sum(edges)


# Text compression. `groupby` cannot compare traced keys.
@case(lambda n: (ints(n, high=4, seed=25), 4), capacity=256, jit="exact-or-refuse")
def block_sorting_cost(text, alphabet_size):
    symbols = text.tolist()
    rotations = sorted(range(len(symbols)), key=lambda i: symbols[i:] + symbols[:i])
    last_column = [symbols[i - 1] for i in rotations]

    table = list(range(alphabet_size))
    ranks = []
    for symbol in last_column:
        rank = table.index(symbol)
        ranks.append(rank)
        table.insert(0, table.pop(rank))

    bits = 0
    for _, run in itertools.groupby(ranks):
        bits += (alphabet_size - 1).bit_length() + 2 * len(list(run)).bit_length() - 1
    return ranks, rotations.index(0), bits


# Scheduling
class Booking(NamedTuple):
    start: int
    end: int
    fee: float


@case(
    lambda n: (
        ints(n, high=3 * n, seed=26),
        ints(n, low=1, high=12, seed=27),
        uniform(n, low=10, high=100, seed=28),
    ),
    capacity=256,
    rolled=True,
)
def most_profitable_bookings(starts, lengths, fees):
    bookings = [Booking(int(s), int(s + d), float(f)) for s, d, f in zip(starts, lengths, fees)]
    bookings.sort(key=lambda booking: booking.end)
    ends = [booking.end for booking in bookings]
    best = [0.0]
    for booking in bookings:
        compatible = bisect.bisect_right(ends, booking.start)
        best.append(max(best[-1], best[compatible] + booking.fee))

    accepted = []
    i = len(bookings)
    while i > 0:
        if best[i] > best[i - 1]:
            accepted.append(bookings[i - 1])
            i = bisect.bisect_right(ends, accepted[-1].start)
        else:
            i -= 1
    return best[-1], len(accepted), sum(end - start for start, end, _ in accepted)


# Astronomy
@case(
    lambda n: (uniform(n, high=100, seed=29), floats(n, seed=30, scale=20), 17.3, 0.4, 1.1, 35.0),
    capacity=256,
    rolled=True,
)
def radial_velocity_residuals(times, observed, period, eccentricity, omega, amplitude):
    def eccentric_anomaly(mean):
        anomaly = mean if eccentricity < 0.8 else math.pi
        for _ in range(30):
            step = (anomaly - eccentricity * math.sin(anomaly) - mean) / (
                1 - eccentricity * math.cos(anomaly)
            )
            anomaly -= step
            if abs(step) < 1e-5:
                return anomaly
        raise RuntimeError("Kepler's equation did not converge")

    model = []
    for t in times:
        half = eccentric_anomaly(math.tau * (t / period % 1.0)) / 2
        true_anomaly = 2 * math.atan2(
            math.sqrt(1 + eccentricity) * math.sin(half),
            math.sqrt(1 - eccentricity) * math.cos(half),
        )
        model.append(amplitude * (math.cos(true_anomaly + omega) + eccentricity * math.cos(omega)))
    residuals = observed - jnp.array(model)
    return residuals - residuals.mean(), residuals.std()


# Recommender systems. A set cannot be picked by a traced key.
@case(
    lambda n: (ints(2 * n, high=8, seed=31), ints(2 * n, high=16, seed=32), 0, 3),
    capacity=512,
    jit="exact-or-refuse",
)
def shared_basket_suggestions(users, items, target, k):
    baskets = defaultdict(set)
    for user, item in zip(users.tolist(), items.tolist()):
        baskets[user].add(item)

    owned = baskets[target]
    scores = Counter()
    for user, basket in baskets.items():
        overlap = len(owned & basket)
        if user == target or not overlap:
            continue
        for item in basket - owned:
            scores[item] += overlap
    top = sorted(scores.items(), key=lambda pair: (-pair[1], pair[0]))[:k]
    return [item for item, _ in top], [score for _, score in top]


# Reinforcement learning
@case(
    lambda n: (
        ints(6, 3, high=6, seed=33),
        floats(6, 3, seed=34),
        uniform(n, seed=35),
        uniform(n, 4, seed=36),
    ),
    capacity=256,
    rolled=True,
    oracle="numpy",
)
def dyna_q_planning(transitions, rewards, explore, replay, alpha=0.5, gamma=0.9, epsilon=0.4):
    n_states, n_actions = rewards.shape
    q = jnp.zeros((n_states, n_actions))
    model = {}

    def update(s, a, reward, s_next):
        q[s, a] += alpha * (reward + gamma * jnp.max(q[s_next]) - q[s, a])

    state = 0
    for coin, picks in zip(explore, replay):
        action = int(coin / epsilon * n_actions) if coin < epsilon else int(jnp.argmax(q[state]))
        reward, next_state = rewards[state, action], int(transitions[state, action])
        update(state, action, reward, next_state)
        model[state, action] = (reward, next_state)
        seen = list(model)
        for pick in picks:
            s, a = seen[int(pick * len(seen))]
            update(s, a, *model[s, a])
        state = next_state
    return q, len(model)
