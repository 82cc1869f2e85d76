"""The libraries that are built on JAX. None of them is imported here."""

from __future__ import annotations

import dataclasses
from types import MethodType
from typing import cast

from autolist.runtime.core import trust
from autolist.runtime.core.rules import UNKNOWN, Effects, Library, Rule, Trait
from autolist.runtime.dispatch import calls
from autolist.runtime.library import jax, nnx

_EQUINOX_ON_HOST = frozenset(
    """_max_traces _announce_transform _serialisation _onnx
    tree_pprint inspect_dce store_dce""".split()
)
_CHEX_ON_HOST = frozenset(
    "clear_trace_counter enable_asserts disable_asserts set_n_cpu_devices".split()
)
_SOLVERS = "blackjax", "diffrax", "lineax", "optimistix"
_SOLVERS_ON_HOST = frozenset("_autocitation _progress_meter progress_bar progress_reader".split())


def _judge_equinox(fn: object, module: str) -> Rule:
    if not _EQUINOX_ON_HOST.isdisjoint([*module.split("."), trust.name_of(fn)]):
        return UNKNOWN
    rule = jax.judge(fn, module, calls_back=module.startswith("equinox"))
    if type(fn).__name__ == "BoundMethod":  # A method of the user's module.
        method = cast(MethodType, fn)
        return rule._replace(
            overload=lambda *args, **kwargs: calls.call(method.__func__)(
                method.__self__, *args, **kwargs
            )
        )
    return rule


def _judge_chex(fn: object, module: str) -> Rule:
    return UNKNOWN if trust.name_of(fn) in _CHEX_ON_HOST else jax.judge(fn, module)


def _judge_solver(fn: object, module: str) -> Rule:
    if (name := trust.name_of(fn)).endswith("ProgressMeter"):  # Their module is just `diffrax`.
        is_on_host = name != "NoProgressMeter"
    else:
        is_on_host = not _SOLVERS_ON_HOST.isdisjoint(module.split("."))
    return UNKNOWN if is_on_host else jax.judge(fn, module)


def _judge_flax(fn: object, module: str) -> Rule:
    """Most of Flax is not traceable: `make_rng` inside a `scan` would repeat its noise."""
    if module.startswith(nnx.MODULE):
        return nnx.judge(fn, module)
    is_functional = module.startswith(("flax.struct", "flax.linen.pooling"))
    if trust.name_of(fn) in ("apply", "init", "apply_gradients"):  # These make all state anew.
        owner = fn.__self__ if type(fn) is MethodType else None
        is_functional = dataclasses.is_dataclass(owner) and getattr(owner, "scope", None) is None
    # Its modules keep state, but only within a call of `apply` or `init`.
    is_harmless = module.startswith(("flax.linen", "flax.core"))
    return Rule(Effects.TRACEABLE if is_functional else Effects.UNKNOWN, is_harmless=is_harmless)


LIBRARIES = (
    Library(("optax",), (*jax.TRAITS, Trait.USES_JAX), judge=jax.judge),
    Library(
        ("equinox",), (*jax.TRAITS, Trait.USES_JAX, Trait.PLAIN_ATTRIBUTES), judge=_judge_equinox
    ),
    Library(("chex",), jax.TRAITS, judge=_judge_chex),
    Library(("einops", "ml_dtypes"), jax.TRAITS, judge=jax.judge),
    Library(
        ("flax",),
        (Trait.NEVER_CONVERTED, Trait.USES_JAX, Trait.HARMLESS, Trait.INERT_CLASSES),
        holder_modules=(nnx.MODULE,),
        judge=_judge_flax,
    ),
    Library(_SOLVERS, (*jax.TRAITS, Trait.USES_JAX), holder_modules=_SOLVERS, judge=_judge_solver),
)
