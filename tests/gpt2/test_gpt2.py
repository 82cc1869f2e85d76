"""The example decoder chooses the same tokens as `transformers`, on the real weights."""

import runpy
from pathlib import Path

import jax
import jax.numpy as jnp
import pytest
import torch
import transformers

import autolist

gpt2 = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "gpt2.py"))
generate = autolist.convert(gpt2["generate"], strict=True, capacity=gpt2["CONTEXT"])
PROMPTS = ["The river rose in the night, and", "Alan Turing was a", "To bake good bread, first"]


@pytest.fixture(scope="module")
def model():
    return gpt2["load"]()


@pytest.fixture(scope="module")
def reference():
    return transformers.AutoModelForCausalLM.from_pretrained(gpt2["MODEL"])


@pytest.mark.parametrize("text", PROMPTS)
def test_forty_greedy_tokens(model, reference, text):
    weights, tokenizer = model
    ids = tokenizer.encode(text).ids
    (expected,) = reference.generate(torch.tensor([ids]), max_new_tokens=40, do_sample=False)
    assert len(expected) == len(ids) + 40
    for run in (generate, jax.jit(generate, static_argnums=2)):
        assert [int(token) for token in run(weights, jnp.array(ids), 40)] == expected.tolist()


def test_it_is_one_compiled_loop(model):
    for fn in (generate, jax.jit(generate)):
        run = autolist.explain(fn, model[0], jnp.array([1, 2, 3]), 2).runs[0]
        assert not run.problem
        assert [row.became for row in run.rows if row.state] == ["while_loop"]
