"""Fails, with the reason, unless JAX runs on a GPU."""

import sys

import jax

try:
    print(f"JAX {jax.__version__} on {jax.devices('gpu')[0].device_kind}")
except RuntimeError as error:
    sys.exit(f"`make gpu` needs a GPU, and JAX found none: {error}")
