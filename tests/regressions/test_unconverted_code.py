"""Code that runs unconverted sees real values, and its effects happen as often as in Python."""

import collections
import dataclasses
import functools
import numbers
import random

import equinox as eqx
import flax.linen as nn
import jax
import numpy as np
import optax
import pytest

import autolist
from tests.regressions.like_python import assert_like_python, cases, collector

WITH_EFFECTS, with_effects = collector()
STAGED, staged = collector()


class Loader:
    def __init__(self):
        self.rng = np.random.default_rng(0)

    def __iter__(self):
        yield self.rng.normal()


class Dataset:
    def __init__(self):
        self.rng = np.random.default_rng(0)

    def __getitem__(self, index):
        return [self.rng.normal()][index]


@with_effects
def iterables_that_draw(xs):
    totals = []
    for batches in (Loader(), Dataset()):
        total = 0.0
        for x in xs:
            for batch in batches:
                total += x * batch
        totals.append(total)
    return totals


class Model:
    def __init__(self):
        self.calls, self.scales, self.unrelated = 0, [1.0, 2.0], np.random.default_rng(0)

    def __call__(self, w):
        self.calls += 1
        return w * w

    def counted(self, w):
        return self(w)

    def loss(self, w, factors):
        terms = []
        for factor in factors:
            terms.append(factor * w * self.scales[1])
        return sum(terms)


MODEL = Model()
COUNTED_SLOPE, SLOPE = jax.grad(MODEL.counted), jax.grad(MODEL.loss)
NOISY_SLOPE = jax.grad(lambda w, rng: (w - rng.normal()) ** 2)


@with_effects
def generator_passed_to_a_gradient(xs):
    rng = np.random.default_rng(0)
    return [NOISY_SLOPE(x, rng) for x in xs]


@with_effects
def gradient_of_a_method_that_counts(xs):
    MODEL.calls = 0
    return [COUNTED_SLOPE(x) for x in xs], MODEL.calls


@staged
def gradient_of_a_method_that_only_reads(xs):
    return [SLOPE(x, [x, 1.0, i]) for i, x in enumerate(xs)]


def counting(w, stats):
    stats["calls"] += 1
    return w * w


@staged
def gradients_made_in_the_loop_may_count(xs):
    model, stats = Model(), {"calls": 0}
    slopes = [jax.grad(model)(x) + jax.grad(counting)(x, stats) for x in xs]
    return slopes, model.calls, stats


@dataclasses.dataclass
class Noisy:
    noise: float = dataclasses.field(default_factory=np.random.normal)


@dataclasses.dataclass
class Jittered:
    value: object

    def __post_init__(self):
        self.value += self.noise()

    def noise(self):
        return np.random.normal()


@with_effects
def factories_that_draw(xs):
    np.random.seed(0)
    made = [x + Noisy().noise for x in xs] + [Jittered(x).value for x in xs]
    return made + [x + collections.defaultdict(np.random.normal)["a"] for x in xs]


@dataclasses.dataclass
class Doubled:
    value: object
    notes: list = dataclasses.field(default_factory=list)

    def __post_init__(self):
        self.twice = 2 * self.value


@staged
def dataclass_that_only_computes(xs):
    return [dataclasses.replace(Doubled(x), value=x + 1).twice for x in xs]


@with_effects
def output_array_passed_by_position(xs):
    sums, total = np.ones(3), 0.0
    for x in xs:
        np.cumsum(sums, 0, None, sums)
        total += x * sums[2]
    return total


@staged
def callee_changes_a_list_that_holds_a_count(xs):
    items = [sum(1 for x in xs if x > 0), 1, 2]
    np.random.default_rng(0).shuffle(items)
    return items


class History:
    def __init__(self, xs):
        self.items = []
        for x in xs:
            self.items.append(x)

    @functools.cached_property
    def cached(self):
        return len(self.items)

    @property
    def size(self):
        return len(self.items)


class Delegating(History):
    def __getattr__(self, name):
        if name != "count":
            raise AttributeError(name)
        return len(self.items)


@staged
def attributes_that_count_a_staged_list(xs):
    sizes = Delegating(xs).size, Delegating(xs).count
    return History(xs).cached, getattr(History(xs), "size", None), *sizes


@staged
def map_made_before_the_loop(xs):
    items = []
    lengths = map(len, [items])
    for x in xs:
        items.append(x)
    return list(lengths)


@staged
def string_formatted_before_its_object_changes(xs):
    box = Doubled(0)
    for x in xs:
        message = f"{box}"
        box.value += 1
        print(message, x)


@staged
def callbacks_return_real_lists(xs):
    def step(carry, x):
        return [carry[i] + x for i in range(10)], None

    chosen = jax.lax.cond(xs[0] > 0, lambda: [x * 2 for x in xs], lambda: list(xs))
    return jax.lax.scan(step, [0.0] * 10, xs)[0], chosen


def noisy_schedule(step):
    return np.random.rand()


class NoisyLayer(nn.Module):
    @nn.compact
    def __call__(self, x):
        return x + np.random.rand()


@with_effects
def noise_deep_inside_a_library(xs):
    np.random.seed(0)
    optimiser = optax.chain(optax.clip(1.0), optax.adamw(noisy_schedule))
    state = optimiser.init(xs[0])
    steps = [optimiser.update(x, state, x)[0] for x in xs]
    return steps + [NoisyLayer().apply({}, x) for x in xs]


COUNTS = np.zeros(1)


@jax.grad
def adds_in_place(w):
    np.add(COUNTS, 1, out=COUNTS)
    return w


@jax.grad
def imports_its_noise(w):
    from random import random as draw

    return w * draw()


@with_effects
def hidden_effects_of_gradients(xs):
    COUNTS.fill(0)
    random.seed(0)
    return [adds_in_place(x) for x in xs], [imports_its_noise(x) for x in xs], COUNTS[0]


@eqx.filter_value_and_grad
def network_loss(network, x):
    return network(x[None]).sum() * np.pi + jax.random.normal(jax.random.key(0))


@staged
def prebuilt_gradient_of_a_network(xs):
    network = eqx.nn.MLP(1, 1, 2, 1, key=jax.random.key(0))
    return [network_loss(network, x)[0] for x in xs]


class Polynomial:
    def __init__(self, terms):
        self.terms = terms

    def __add__(self, other):
        if isinstance(other, float | numbers.Integral):
            return Polynomial(self.terms.at[0].set(self.terms[0] + other))
        return Polynomial(self.terms + other)


@staged
def operator_that_asks_for_a_python_number(xs):
    total = Polynomial(xs)
    for i in range(12):
        total = total + i * 0.5 + i + xs[i]
    return total.terms


class Normed:
    def __init__(self, vector):
        self.vector = vector

    @functools.cached_property
    def norm(self):
        return (self.vector**2).sum()


@staged
def cached_property_first_read_in_a_loop(xs):
    normed, total = Normed(xs), 0.0
    for x in xs:
        total += x / normed.norm
    return total, normed.norm


@dataclasses.dataclass
class Record:
    best: object = None


@staged
def optional_field_of_a_dataclass(xs):
    record, count = Record(), 0
    for x in xs:
        if x > 3:
            record = Record(x)
        count += record.best is None
    return count


INSPECTING, inspecting = collector()


class Limit:
    def __init__(self, top=None):
        self.top = top

    def __gt__(self, other):
        return self.top is not None


@inspecting
def operator_that_tests_for_none(xs):
    limit, count = Limit(), 0
    for x in xs:
        if x > 3:
            limit.top = x
        count += limit > 0
    return count


@inspecting
def operator_of_a_replaced_object_that_tests_for_none(xs):
    best, count = None, 0
    for x in xs:
        if x > 3:
            best = x
        count += Limit(best) > 0
    return count


@dataclasses.dataclass
class Step:
    best: object

    def __post_init__(self):
        self.bonus = 0.0 if self.best is None else 1.0


@inspecting
def post_init_that_tests_for_none(xs):
    best, total = None, 0.0
    for x in xs:
        if x > 3:
            best = x
        total += Step(best).bonus
    return total


@inspecting
def gradient_that_tests_for_none(xs):
    record, w = Record(), xs[0]
    slope = jax.grad(autolist.do_not_convert(lambda w: w * w if record.best is None else 3 * w * w))
    for x in xs:
        if x > 3:
            record.best = x
        w = w - 0.05 * slope(w)
    return w


@pytest.mark.filterwarnings("ignore::autolist.StagingWarning")
@cases(INSPECTING)
def test_stand_in_is_never_taken_for_a_value(fn, jit):
    assert_like_python(
        fn, jit, refused=jit and fn in (gradient_that_tests_for_none, post_init_that_tests_for_none)
    )


@cases(STAGED)
def test_is_staged_and_gives_pythons_answer(fn, jit):
    assert_like_python(fn, jit, strict=True)


@pytest.mark.filterwarnings("ignore::autolist.StagingWarning")
@cases(WITH_EFFECTS)
def test_effects_happen_in_every_iteration(fn, jit):
    assert_like_python(fn, jit)
