"""Random operation sequences give what they give on a plain Python list."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from autolist import TensorArray, list_ops
from tests.runtime.lists import sequences
from tests.runtime.lists.sequences import MAXIMUM, generate, play, valid
from tests.runtime.lists.support import F32, eager, fails, jit_arguments


def list_machines(maximum):
    return sequences.ListModel(maximum), sequences.ListCalls(maximum, list_ops, F32)


def array_machines(dynamic, **options):
    return sequences.ArrayModel(dynamic), sequences.ArrayCalls(dynamic, TensorArray, F32, **options)


BOUNDED = {
    "list with a maximum": list_machines(MAXIMUM),
    "fixed TensorArray": array_machines(False),
    "TensorArray with a capacity": array_machines(True, capacity=MAXIMUM),
}
ALL = BOUNDED | {"list": list_machines(None), "dynamic TensorArray": array_machines(True)}


def agree(got, want):
    assert len(got) == len(want)
    for a, b in zip(got, want):
        assert np.shape(np.asarray(a)) == np.shape(b)
        np.testing.assert_allclose(np.asarray(a), b, rtol=1e-5, atol=1e-6)


def check_step_by_step(model, machine, steps, run):
    rows, state = model.start(), machine.start()
    for step in steps:

        def apply(state, index, value, name=step.name):
            return machine.apply(state, name, index, value)

        if step.error:
            with fails(Exception, "list|TensorArray"):
                run(apply, state, step.index, step.value)
            continue
        rows, want = model.apply(rows, step.name, step.index, step.value)
        state, got = run(apply, state, step.index, step.value)
        assert len(state) == len(rows)
        if want is not None:
            agree([got], [want])


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("kind", ALL)
def test_eagerly(kind, seed):
    model, machine = ALL[kind]
    check_step_by_step(model, machine, generate(model, seed, 50), eager)


@pytest.mark.parametrize("kind", BOUNDED)
def test_each_step_under_jit_with_everything_traced(kind):
    model, machine = ALL[kind]
    check_step_by_step(model, machine, generate(model, 0, 16), jit_arguments)


@pytest.mark.parametrize(("seed", "kind"), list(enumerate(ALL)))
def test_whole_sequence_and_its_gradient_under_jit(kind, seed):
    model, machine = ALL[kind]
    steps = valid(generate(model, seed, 40))
    values = [step.value for step in steps]

    def results_and_gradient(machine, values):
        def loss(values):
            results = play(machine, steps, values)
            return sequences.loss(results, jnp), results

        return jax.tree.leaves(jax.grad(loss, has_aux=True)(values))

    got = jax.jit(lambda values: results_and_gradient(machine, values))(values)
    agree(got, results_and_gradient(model, values))


@pytest.mark.parametrize("kind", BOUNDED)
def test_whole_sequence_under_jit_with_traced_indices(kind):
    model, machine = ALL[kind]
    steps = valid(generate(model, 3, 25))
    got = jit_arguments(lambda xs: play(machine, steps, indices=xs), [s.index for s in steps])
    agree(got, play(model, steps))
