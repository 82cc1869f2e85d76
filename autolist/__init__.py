"""Plain Python loops and lists, compiled by JAX."""

import importlib as _importlib
import typing as _typing

# `jax.export` must know the lists before it reads a program that uses them.
from autolist import list_ops
from autolist.errors import ConversionError, StagingWarning
from autolist.runtime.explicit.tensor_array import TensorArray
from autolist.runtime.lists.as_tensor import as_tensor
from autolist.runtime.lists.tensor_list import TensorList

__all__ = [
    "ConversionError",
    "StagingWarning",
    "TensorArray",
    "TensorList",
    "as_tensor",
    "convert",
    "do_not_convert",
    "dynamic_list_append",
    "explain",
    "jit",
    "list_ops",
    "pure",
    "to_code",
]

if _typing.TYPE_CHECKING:
    from autolist.api import convert, do_not_convert, pure, to_code
    from autolist.inspection import explain
    from autolist.jitting.function import jit
    from autolist.runtime.dispatch.places import dynamic_list_append
else:
    _ELSEWHERE = {
        "explain": "inspection",
        "jit": "jitting.function",
        "dynamic_list_append": "runtime.dispatch.places",
    }

    def __getattr__(name):
        """The rest of the runtime is imported when it is first asked for."""
        if name not in __all__:
            raise AttributeError(f"module 'autolist' has no attribute {name!r}")
        module = _importlib.import_module("autolist.api")
        if name in _ELSEWHERE:
            module = _importlib.import_module(f"autolist.{_ELSEWHERE[name]}")
        value = globals()[name] = getattr(module, name)
        return value

    def __dir__():
        return sorted({*globals(), *__all__})
