"""Flax's NNX in staged loops and branches."""

import copy
import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import autolist
from tests.library.support import (
    assert_close,
    assert_left_to_python,
    assert_staged,
    floats,
    library,
    staged,
)

nnx = library("flax.nnx")
XS = floats(10, 4, 2)
SGD = optax.sgd(0.1, momentum=0.5)


class Count(nnx.Variable):
    pass


class Net(nnx.Module):
    def __init__(self, rngs):
        self.linear = nnx.Linear(2, 2, rngs=rngs)
        self.norm = nnx.BatchNorm(2, momentum=0.8, rngs=rngs)
        self.dropout = nnx.Dropout(0.3, rngs=rngs)
        self.activation = nnx.relu
        self.calls = Count(jnp.array(0))

    def __call__(self, x):
        self.calls[...] += 1
        return self.activation(self.dropout(self.norm(self.linear(x))))


def fresh(seed=0):
    model = Net(nnx.Rngs(seed))
    return model, nnx.Optimizer(model, SGD, wrt=nnx.Param)


def loss_of(model, x):
    return jnp.mean((model(x) - x) ** 2)


@nnx.jit
def train_step(model, optimizer, x):
    loss, grads = nnx.value_and_grad(loss_of)(model, x)
    optimizer.update(model, grads)
    return loss


def trains_with_a_jitted_step(xs):
    model, optimizer = fresh()
    losses = [train_step(model, optimizer, x) for x in xs]
    return jnp.array(losses), nnx.state(model), nnx.state(optimizer)


def trains_with_no_jit(xs):
    model, optimizer = fresh()
    metrics = nnx.MultiMetric(loss=nnx.metrics.Average("loss"), x=nnx.metrics.Welford("x"))
    for x in xs:
        loss, grads = nnx.value_and_grad(lambda model, x=x: loss_of(model, x))(model)
        optimizer.update(model, grads)
        metrics.update(loss=loss, x=x)
    return metrics.compute(), nnx.state(model)


def trains_with_a_cached_partial(xs):
    model, optimizer = fresh()
    step = nnx.cached_partial(train_step, model, optimizer)
    for x in xs:
        step(x)
    return nnx.state(model)


def trains_on_some_batches(xs):
    model, optimizer = fresh()
    for x in xs:
        if x.sum() > 0:
            train_step(model, optimizer, x)
    return nnx.state(model), optimizer.step[...]


def validates_and_stops_early(xs):
    model, optimizer = fresh()
    best, lowest, stale = nnx.clone(model), jnp.inf, 0
    for x in xs:
        model.train()
        train_step(model, optimizer, x)
        model.eval()
        if (loss := loss_of(model, xs[0])) < lowest:
            best, lowest, stale = copy.deepcopy(model), loss, 0
        elif (stale := stale + 1) == 2:
            break
    return best(xs[1]), model(xs[1]), model.calls[...]


def restores_the_best_state(xs):
    model, optimizer = fresh()
    best, lowest = nnx.state(nnx.clone(model)), jnp.inf
    for x in xs:
        if (loss := train_step(model, optimizer, x)) < lowest:
            best, lowest = jax.tree.map(jnp.copy, nnx.state(model)), loss
    nnx.update(model, best)
    return nnx.state(model)


def splits_and_merges(xs):
    graphdef, state = nnx.split(fresh())
    for x in xs:
        model, optimizer = nnx.merge(graphdef, state)
        train_step(model, optimizer, x)
        state = nnx.state((model, optimizer))
    return state


def differentiates_a_state(xs):
    graphdef, params, rest = nnx.split(Net(nnx.Rngs(0)), nnx.Param, ...)
    momentum = SGD.init(params)

    def loss(params, rest, x):
        model = nnx.merge(graphdef, params, rest, copy=True)
        return loss_of(model, x), nnx.state(model, nnx.Not(nnx.Param))

    for x in xs:
        grads, rest = jax.grad(loss, has_aux=True)(params, rest, x)
        updates, momentum = SGD.update(grads, momentum)
        params = optax.apply_updates(params, updates)
    return params, rest


def updates_by_hand(xs):
    model = nnx.Linear(2, 2, rngs=nnx.Rngs(0))
    average = nnx.clone(model)
    for i, x in enumerate(xs):
        grads = nnx.grad(loss_of)(model, x)
        params = jax.tree.map(lambda p, g: p - 0.1 * g, nnx.state(model, nnx.Param), grads)
        nnx.update(model, params)
        average.kernel[...] += (model.kernel - average.kernel) / (i + 1)
        average.bias[i % 2] = x[0, 0]
    return nnx.state(model), nnx.state(average)


def draws_new_noise(xs):
    rngs, draws = nnx.Rngs(0, noise=1), []
    for i, x in enumerate(xs):
        noise = rngs.normal(()) + rngs.noise.uniform() + jax.random.normal(rngs.params())
        draws.append(x.sum() + noise + nnx.Rngs(i).normal())
    return jnp.stack(draws), rngs()


class Memory(nnx.Module):
    def __init__(self):
        self.last, self.steps = jnp.zeros(2), nnx.Variable(0)
        self.layers = nnx.List([nnx.Linear(2, 2, rngs=nnx.Rngs(i)) for i in range(2)])

    def __call__(self, x):
        for layer in self.layers:
            x = layer(x)
        self.last = jnp.tanh(self.last + x.mean(0))
        self.steps.set_value(self.steps.get_value() + 1)
        return self.last


def keeps_an_array_and_an_int(xs):
    memory = Memory()
    outputs = [memory(x) for x in xs]
    return jnp.stack(outputs), memory.last, memory.steps.get_value()


def runs_the_users_modules_in_a_sequence(xs):
    rngs = nnx.Rngs(0)
    pool = functools.partial(nnx.avg_pool, window_shape=(2,))
    model = nnx.Sequential(Net(rngs), nnx.tanh, Net(rngs), pool)
    return jnp.stack([model(x) for x in xs]), nnx.state(model)


def makes_a_model_each_time(xs):
    losses = []
    for seed, x in enumerate(xs):
        model, optimizer = fresh(seed)
        train_step(model, optimizer, x)
        losses.append(train_step(model, optimizer, x))
    return jnp.stack(losses)


def differentiates_a_recurrent_loop(xs):
    rngs = nnx.Rngs(0)
    model = nnx.Dict(cell=nnx.GRUCell(2, 2, rngs=rngs), dropout=nnx.Dropout(0.5, rngs=rngs))

    def loss(model):
        h = jnp.zeros((4, 2))
        for x in xs:
            h, _ = model["cell"](h, model["dropout"](x))
        return h.sum()

    return nnx.grad(loss)(model), model["dropout"](xs[0])


@pytest.mark.parametrize(
    "fn",
    [
        trains_with_a_jitted_step,
        trains_with_no_jit,
        trains_with_a_cached_partial,
        trains_on_some_batches,
        validates_and_stops_early,
        restores_the_best_state,
        splits_and_merges,
        differentiates_a_state,
        updates_by_hand,
        draws_new_noise,
        keeps_an_array_and_an_int,
        runs_the_users_modules_in_a_sequence,
        makes_a_model_each_time,
        differentiates_a_recurrent_loop,
    ],
)
def test_a_loop_is_staged(fn):
    assert_staged(fn, XS)


def test_under_grad_and_vmap():
    def total(xs):
        model = Net(nnx.Rngs(0))
        return sum([model(x).sum() for x in xs]) + model.norm.mean[...].sum()

    assert_close(jax.grad(staged(total))(XS), jax.grad(total)(XS))
    assert_close(jax.vmap(staged(total))(jnp.stack([XS, -XS])), jnp.stack([total(XS), total(-XS)]))


def train(model, optimizer, xs):
    for x in xs:
        train_step(model, optimizer, x)


@pytest.mark.parametrize("wrap", [staged, lambda fn: nnx.jit(staged(fn))])
def test_the_caller_sees_the_updates(wrap):
    ours, theirs, converted = fresh(), fresh(), wrap(train)
    kernel = ours[0].linear.kernel
    for _ in range(2):
        converted(*ours, XS)
        train(*theirs, XS)
    assert ours[0].linear.kernel is kernel
    assert_close(train_step(*ours, XS[0]), train_step(*theirs, XS[0]))
    assert_close(nnx.state(ours), nnx.state(theirs))


def test_an_error_leaves_the_model_as_python_would():
    def stops(model, xs):
        for i, x in enumerate(xs):
            assert model(x).sum() + 100 * (i - 6) < 50

    ours, theirs = Net(nnx.Rngs(0)), Net(nnx.Rngs(0))
    for fn, model in (staged(stops), ours), (stops, theirs):
        with pytest.raises(AssertionError):
            fn(model, XS)
    assert_close(nnx.state(ours), nnx.state(theirs))


def test_a_model_from_outside_the_users_jit_still_cannot_change():
    model = Net(nnx.Rngs(0))

    def run(xs):
        return jnp.stack([model(x) for x in xs])

    with pytest.raises(Exception, match="different trace level"):
        jax.jit(autolist.convert(run))(XS)
    assert model.calls[...] == 0


class Counting(nnx.Module):
    def __init__(self):
        self.calls = 0

    def __call__(self, x):
        self.calls += 1
        return x * self.calls


class Sowing(nnx.Module):
    def __call__(self, x):
        self.sow(nnx.Intermediate, "seen", x)
        return x * len(self.seen)


class Noisy(nnx.Module):
    def __init__(self):
        self.generator = np.random.default_rng(0)

    def __call__(self, x):
        return x + self.generator.normal()


class Listing(nnx.Module):
    def __init__(self):
        self.counts = nnx.Variable(np.zeros(1))

    def __call__(self, x):
        self.counts[0] += 1
        return x * self.counts[0]


@pytest.mark.filterwarnings("ignore:.*sow")
@pytest.mark.parametrize(
    "kind, message",
    [
        (Counting, "`calls` of a Counting"),
        (Sowing, "type"),
        (Noisy, "may have effects"),
        (Listing, "may have effects"),
    ],
)
@pytest.mark.parametrize("is_converted", [True, False])
def test_what_cannot_be_carried_is_left_to_python(kind, message, is_converted):
    def make():
        model = kind() if is_converted else nnx.Sequential(kind())
        return lambda: jnp.stack([model(x) for x in floats(20)])

    assert_left_to_python(make, message)


def test_a_model_that_another_library_calls_is_vetted():
    def make():
        model = nnx.Sequential(Listing())
        slope = jax.grad(model)
        return lambda: jnp.stack([slope(x) for x in floats(10)])

    assert_left_to_python(make, "may have effects")


def test_the_users_metric_is_vetted():
    def make():
        seen = []

        class Logged(nnx.metrics.Average):
            def update(self, **values):
                seen.append(1)
                super().update(**values)

        def run():
            metrics = nnx.MultiMetric(mean=Logged())
            for x in XS:
                metrics.update(values=x)
            return metrics.compute(), len(seen)

        return run

    assert_left_to_python(make, "may have effects")
