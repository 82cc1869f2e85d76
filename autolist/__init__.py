"""Plain Python loops and lists, compiled by JAX."""

from autolist import list_ops
from autolist.api import convert, do_not_convert, pure, to_code
from autolist.errors import ConversionError, StagingWarning
from autolist.explain import explain
from autolist.runtime.dispatch.places import dynamic_list_append
from autolist.runtime.lists.as_tensor import as_tensor
from autolist.runtime.lists.tensor_array import TensorArray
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
    "list_ops",
    "pure",
    "to_code",
]
