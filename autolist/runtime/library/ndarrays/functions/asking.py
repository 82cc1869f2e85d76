"""Questions about an array's shape and type."""

from __future__ import annotations

from autolist.runtime.library.ndarrays import operands
from autolist.runtime.library.ndarrays.operands import (
    as_array,
    dtype_of,
)
from autolist.runtime.library.ndarrays.table import rule


@rule("shape ndim size")
def _measure(name: str, a: object) -> object:
    return getattr(as_array(a), name)


@rule("isscalar")
def _is_scalar(name: str, element: object) -> bool:
    is_number = operands.is_array_like(element) and not isinstance(element, list | tuple)
    return is_number and not as_array(element).ndim and not operands.is_boxed(element)


@rule("iscomplexobj isrealobj")
def _is_complex(name: str, x: object) -> bool:
    return (dtype_of(x).kind == "c") == (name == "iscomplexobj")
