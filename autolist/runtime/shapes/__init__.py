"""Operations on arrays whose size is traced: `x[:i]`, `x[mask]`, `arange(n)`, the stack of a list.

A function is traced with symbolic dimensions (`lifting`), and its jaxpr is run on the padded data
(`interpreter`) by one rule for each of JAX's primitives (`primitives`).

The operators of a `PaddedArray` need the whole package, so the class is completed here.
"""

from autolist.runtime.shapes import methods, subscripts
from autolist.runtime.values.padded import PaddedArray

PaddedArray._operate_ = methods.operate  # type: ignore[method-assign, assignment]
PaddedArray._item_ = subscripts.read  # type: ignore[method-assign, assignment]
PaddedArray.__getattr__ = methods.attribute  # type: ignore[method-assign]
