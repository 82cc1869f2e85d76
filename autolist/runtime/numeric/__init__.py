"""Python and NumPy numbers whose values are not known while tracing.

The whole package is one kind of value. Its modules make `Number`s, and a `Number`'s operators call
them, so the class is completed here: before any module outside can import it.
"""

from autolist.runtime.numeric import indexing, methods
from autolist.runtime.numeric.numbers import Number

Number._operate_ = methods.operate  # type: ignore[method-assign, assignment]
Number._item_ = indexing.numpy_subscript  # type: ignore[method-assign, assignment]
Number.__getattr__ = methods.attribute  # type: ignore[method-assign]
