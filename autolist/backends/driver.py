"""From a loop or a branch to code in the caller's trace."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar, cast

import jax
from jax import Array

from autolist.backends.native import backend
from autolist.ir.program import Program, Tracing, is_our_trace
from autolist.passes import pipeline

T = TypeVar("T")


def stage(build: Callable[[], T]) -> T:
    """The arrays that `build` gives. It binds a node.

    In the body of another loop or branch the node stays, as a part of that nest. In any other
    trace it is the root of a nest, and is compiled now. That includes a trace that the user opens
    inside a body, so `jax.vmap(helper)` or `jax.grad(helper)` there never meets a node.
    """
    if is_our_trace():
        return build()
    trees = []

    def flat() -> list[Array]:
        leaves, tree = jax.tree.flatten(build())
        trees.append(tree)
        return leaves

    program, args = Tracing().run(flat).closed([])
    return cast(T, jax.tree.unflatten(trees[0], run(program, args)))


def run(program: Program, args: Sequence[Array]) -> list[Array]:
    """`program(*args)`, for a program that may have nodes."""
    return backend.run(pipeline.optimised(program), args)
