"""JAX: what has effects, what calls back, and which results would be views in NumPy.

`tests/faults/test_trusted_names.py` reads the code behind its public names for effects.
"""

from __future__ import annotations

import functools
from types import MethodType

import jax

from autolist.runtime.core import trust
from autolist.runtime.core.rules import (
    UNKNOWN,
    Arguments,
    Callbacks,
    Effects,
    Keywords,
    Library,
    Overlap,
    Rule,
    Trait,
    View,
)

#: JAX and the libraries built on it are written to be traced. These modules and names are not: they
#: print, use files, or read or change the state of the process.
_HOST_MODULES = frozenset(
    """array_serialization collect_profile compilation_cache distributed environment_info monitoring
    multihost_utils profiler public_test_util serialize_executable test_util""".split()
)
_HOST_NAMES = frozenset(
    """load save set_printoptions get_printoptions printoptions clear_cache clear_caches
    clear_backends live_arrays effects_barrier delete_buffer inspect_array_sharding
    visualize_array_sharding visualize_sharding print_saved_residuals set_mesh""".split()
)
_TRANSFORMATIONS = frozenset("grad value_and_grad jacfwd jacrev hessian vmap jvp vjp".split())

_COPY = View(Overlap.NOTHING)
_VIEWS = {
    name: view
    for view, names in {
        View(Overlap.ALL): "squeeze expand_dims atleast_1d atleast_2d atleast_3d asarray",
        View(Overlap.ALL_IF_CONTIGUOUS): "reshape ravel",
        View(Overlap.ALL_IF_IDLE): "conj conjugate diff nan_to_num polyder polyint",
        View(Overlap.ELEMENTS, transposes=True): """transpose permute_dims matrix_transpose swapaxes
            moveaxis rollaxis rot90""",
        View(Overlap.ELEMENTS): "flip fliplr flipud split array_split hsplit vsplit dsplit unstack",
        View(Overlap.READ_ONLY): "diagonal diag broadcast_to",
        View(Overlap.UNKNOWN): "view real imag trim_zeros broadcast_arrays",
        View(Overlap.UNKNOWN, transposes=True): "einsum",
    }.items()
    for name in names.split()
}
#: These only say where or when an array is computed.
_PASS_ON = frozenset(["block_until_ready", "device_put"])


def _view(name: str, is_like_numpy: bool, operands: Arguments, kwargs: Keywords) -> View:
    if name in ("array", "asarray", "astype", "reshape") and "copy" in kwargs:
        name = "array" if kwargs["copy"] else "reshape" if name == "reshape" else "asarray"
    view = _VIEWS.get(name, _COPY)
    if view.shares in (Overlap.NOTHING, Overlap.ALL_IF_IDLE):
        return view
    has_several = sum(isinstance(x, jax.Array) for x in operands) > 1
    if name == "diag" and getattr(operands[0], "ndim", 0) != 2 or name == "einsum" and has_several:
        return view._replace(shares=Overlap.NOTHING)
    # A further array, as where to split at, may be an argument of what only picks elements.
    only_picks = view == View(Overlap.ELEMENTS)
    is_followed = is_like_numpy and (only_picks or not has_several)
    return view if is_followed else view._replace(shares=Overlap.UNKNOWN)


def _callbacks(fn: object, name: str) -> Callbacks:
    if hasattr(type(fn), "lower") or isinstance(fn, type):  # A jitted function takes only data.
        return Callbacks.NONE
    if fn is jax.tree.map or fn is jax.tree_util.tree_map:
        return Callbacks.MAPPED
    if "callback" in name:
        return Callbacks.AT_RUN_TIME
    return Callbacks.TRANSFORMED if name in _TRANSFORMATIONS else Callbacks.TRACED


def judge(fn: object, module: str, calls_back: bool = False) -> Rule:
    """The rule for something from JAX, or from a library that is written to be traced as it is."""
    name, owner = trust.name_of(fn), getattr(fn, "__self__", None)
    if is_arrays := isinstance(owner, jax.Array):
        acts_on_host = name == "delete"
    else:
        acts_on_host = (
            name in _HOST_NAMES
            or name.startswith(("register_", "unregister_"))
            or owner is jax.config
            or not _HOST_MODULES.isdisjoint(module.split("."))
        )
    if acts_on_host:
        return UNKNOWN
    calls_back = calls_back or module.partition(".")[0] == "jax"
    callbacks = _callbacks(fn, name) if calls_back else Callbacks.NONE
    # A wrapper, such as `jit` makes, passes for what it wraps.
    claimed = str(getattr(fn, "__module__", ""))
    is_method = is_arrays and type(fn) is MethodType
    is_jaxs = claimed.partition(".")[0] == "jax" and "tree" not in claimed
    if not (is_method or is_jaxs) or name in _PASS_ON:
        return Rule(Effects.TRACEABLE, callbacks=callbacks)
    if isinstance(fn, type):  # As `jnp.float32` is.
        return Rule(Effects.TRACEABLE, view=lambda operands, kwargs: View(Overlap.ALL_IF_IDLE))
    view = functools.partial(_view, name, is_method or "numpy" in claimed)
    return Rule(Effects.TRACEABLE, callbacks=callbacks, view=view)


#: Those of any library that is written to be traced.
TRAITS = Trait.NEVER_CONVERTED, Trait.TAKES_ARRAYS, Trait.HARMLESS, Trait.INERT_CLASSES

LIBRARY = Library(
    ("jax", "jaxlib"),
    (*TRAITS, Trait.USES_JAX, Trait.STATELESS, Trait.PLAIN_CONTEXTS),
    judge=judge,
    classes=(jax.Array,),
    view_names=tuple("T mT reshape ravel transpose swapaxes flip split squeeze".split()),
)
