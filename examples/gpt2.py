"""GPT-2 in plain JAX, decoding with `while`, `tokens.append` and `break` as one compiled loop.

Downloads distilbert/distilgpt2 (350 MB) from huggingface.co, and needs the `gpt2` extra.

    python examples/gpt2.py ["A prompt"]
"""

import statistics
import sys
import time

import jax
import jax.numpy as jnp

import autolist

MODEL = "distilbert/distilgpt2"
HEAD_SIZE, CONTEXT, END_OF_TEXT = 64, 128, 50256


def load():
    """The weights, as a tree of arrays, and the tokenizer."""
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file
    from tokenizers import Tokenizer

    weights = {}
    for name, array in load_file(hf_hub_download(MODEL, "model.safetensors")).items():
        *path, leaf = name.removeprefix("transformer.").split(".")
        node = weights
        for part in path:
            node = node.setdefault(part, {})
        node[leaf] = jnp.asarray(array)
    weights["h"] = [weights["h"][str(i)] for i in range(len(weights["h"]))]
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    # From version 1.0 of `tokenizers` on, only a compiled one encodes.
    return weights, tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


def linear(layer, x):
    return x @ layer["weight"] + layer["bias"]


def normalize(layer, x):
    return (x - x.mean()) / jnp.sqrt(x.var() + 1e-5) * layer["weight"] + layer["bias"]


def attend(layer, x, position, keys, values):
    query, key, value = linear(layer["c_attn"], x).reshape(3, -1, HEAD_SIZE)
    keys, values = keys.at[:, position].set(key), values.at[:, position].set(value)
    scores = jnp.einsum("hd,htd->ht", query, keys) / HEAD_SIZE**0.5
    shares = jax.nn.softmax(jnp.where(jnp.arange(CONTEXT) <= position, scores, -jnp.inf))
    mixed = jnp.einsum("ht,htd->hd", shares, values)
    return linear(layer["c_proj"], mixed.ravel()), (keys, values)


def predict(weights, token, position, caches):
    """The likeliest token after this one, and each block's keys and values with its own added."""
    x = weights["wte"]["weight"][token] + weights["wpe"]["weight"][position]
    updated = []
    for block, cache in zip(weights["h"], caches):
        attended, cache = attend(block["attn"], normalize(block["ln_1"], x), position, *cache)
        x += attended
        hidden = jax.nn.gelu(linear(block["mlp"]["c_fc"], normalize(block["ln_2"], x)))
        x += linear(block["mlp"]["c_proj"], hidden)
        updated.append(cache)
    return jnp.argmax(weights["wte"]["weight"] @ normalize(weights["ln_f"], x)), updated


def generate(weights, prompt, most, stop=END_OF_TEXT):
    """The prompt and up to `most` more tokens, chosen greedily."""
    if not 0 < len(prompt) <= CONTEXT - most:
        raise ValueError(f"the prompt must have from 1 to {CONTEXT - most} tokens")
    empty = jnp.zeros((weights["wte"]["weight"].shape[1] // HEAD_SIZE, CONTEXT, HEAD_SIZE))
    caches = [(empty, empty) for _ in weights["h"]]
    tokens, position = list(prompt), 0
    while len(tokens) < len(prompt) + most:
        token, caches = predict(weights, tokens[position], position, caches)
        position += 1
        if position == len(tokens):  # Until then it is reading the prompt.
            tokens.append(token)
            if token == stop:
                break
    return jnp.stack(tokens)


def seconds(fn, *args):
    """The time of the first call, and the median of later ones."""
    times = []
    for _ in range(4):
        start = time.perf_counter()
        jax.block_until_ready(fn(*args))
        times.append(time.perf_counter() - start)
    return times[0], statistics.median(times[1:])


def main(text="The river rose in the night, and"):
    weights, tokenizer = load()
    prompt = jnp.array(tokenizer.encode(text).ids)
    converted = autolist.convert(generate, strict=True, capacity=CONTEXT)
    runs = {
        "converted, called directly": converted,
        "converted, under jit": jax.jit(converted, static_argnums=2),
        "unconverted": generate,
    }
    print(f"{'':28}{'first call, s':>14}{'new tokens a second':>21}")
    for name, fn in runs.items():
        first, later = seconds(fn, weights, prompt, 40)
        tokens = [int(token) for token in fn(weights, prompt, 40)]
        print(f"{name:28}{first:14.1f}{(len(tokens) - len(prompt)) / later:21.1f}", flush=True)
    print(f"\n{tokenizer.decode(tokens)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
