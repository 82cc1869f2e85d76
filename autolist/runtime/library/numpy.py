"""NumPy, and SciPy's special functions: the calls that are known to have no effects.

A staged loop calls them once, while it is traced. `tests/faults/test_trusted_names.py` walks the
public names of these libraries, and checks what is said of each here.
"""

from __future__ import annotations

import functools
from types import BuiltinFunctionType, MethodType

import jax
import numpy as np

from autolist.runtime.core import reach, trust
from autolist.runtime.core.rules import Arguments, Effects, Function, Keywords, Library, Rule, Trait
from autolist.runtime.dispatch import foreign
from autolist.runtime.numeric import indexing, like_numpy

#: By module, the functions and classes. Any other but a ufunc or a scalar type may have effects.
_PURE = {
    "numpy": """all allclose amax amin angle any append arange argmax argmin argpartition
        argsort argwhere around array array_equal array_equiv array_split asanyarray asarray
        asarray_chkfinite ascontiguousarray asfortranarray astype atleast_1d atleast_2d
        atleast_3d average bartlett base_repr binary_repr bincount blackman block
        broadcast_arrays broadcast_shapes broadcast_to can_cast choose clip column_stack
        common_type compress concatenate convolve copy corrcoef correlate count_nonzero cov
        cross cumprod cumsum cumulative_prod cumulative_sum delete diag diag_indices
        diag_indices_from diagflat diagonal diff digitize dot dsplit dstack dtype ediff1d einsum
        empty empty_like expand_dims extract eye finfo fix flatnonzero flip fliplr flipud full
        full_like geomspace gradient hamming hanning histogram histogram2d histogram_bin_edges
        histogramdd hsplit hstack i0 identity iinfo imag indices inner insert interp intersect1d
        isclose iscomplex iscomplexobj isdtype isin isneginf isposinf isreal isrealobj isscalar
        issubdtype iterable ix_ kaiser kron lexsort linspace logspace matrix_transpose max mean
        median meshgrid min min_scalar_type moveaxis nan_to_num nanargmax nanargmin nancumprod
        nancumsum nanmax nanmean nanmedian nanmin nanpercentile nanprod nanquantile nanstd
        nansum nanvar ndim nonzero ones ones_like outer packbits pad partition percentile poly
        poly1d polyadd polyder polydiv polyfit polyint polymul polysub polyval prod
        promote_types ptp quantile ravel ravel_multi_index real real_if_close repeat reshape
        resize result_type roll rollaxis roots rot90 round searchsorted select setdiff1d
        setxor1d shape sinc size sort sort_complex split squeeze stack std sum swapaxes take
        take_along_axis tensordot tile trace transpose trapezoid tri tril tril_indices
        tril_indices_from trim_zeros triu triu_indices triu_indices_from union1d unique
        unique_all unique_counts unique_inverse unique_values unpackbits unravel_index unstack
        unwrap vander var vdot vsplit vstack where zeros zeros_like""",
    "numpy.linalg": """cholesky cond cross det diagonal eig eigh eigvals eigvalsh inv lstsq
        matmul matrix_norm matrix_power matrix_rank matrix_transpose multi_dot norm outer pinv
        qr slogdet solve svd svdvals tensordot tensorinv tensorsolve trace vecdot
        vector_norm""",
    "numpy.fft": """fft fft2 fftfreq fftn fftshift hfft ifft ifft2 ifftn ifftshift ihfft irfft
        irfft2 irfftn rfft rfft2 rfftfreq rfftn""",
    "numpy.lib.scimath": "arccos arcsin arctanh log log10 log2 logn power sqrt",
    "numpy.lib.stride_tricks": "sliding_window_view",
    "numpy.polynomial": "Polynomial Chebyshev Legendre Laguerre Hermite HermiteE",
    "numpy.polynomial.polynomial": "polyder polyfit polyint polyroots polyval polyvander",
    "numpy.polynomial.chebyshev": "chebfit chebgauss chebval",
    "numpy.polynomial.hermite": "hermgauss hermval",
    "numpy.polynomial.hermite_e": "hermegauss hermeval",
    "numpy.polynomial.laguerre": "laggauss lagval",
    "numpy.polynomial.legendre": "legfit leggauss legval",
}
_SPECIAL = """comb factorial factorial2 log_softmax logsumexp multigammaln perm polygamma sinc
    softmax zeta"""

#: The methods of those classes, and of arrays, scalars and ufuncs.
_METHODS = frozenset(
    """all any argmax argmin argpartition argsort astype choose clip compress conj conjugate copy
    cumprod cumsum diagonal dot flatten item max mean min nonzero prod ravel repeat reshape round
    searchsorted squeeze std sum swapaxes take tobytes tolist trace transpose var view
    as_integer_ratio bit_count is_integer accumulate outer reduce reduceat
    deriv integ roots __call__""".split()
)

_VALUES = np.ndarray, np.generic
_MAY_WORK_IN_PLACE = (
    np.nan_to_num, np.median, np.percentile, np.quantile, np.nanmedian, np.nanpercentile,
    np.nanquantile,
)  # fmt: skip


def _writes(fn: Function, args: Arguments, kwargs: Keywords) -> bool:
    """Whether the call assigns into an argument, as it does with `out=`."""
    if "out" in kwargs:
        return True
    if isinstance(fn, np.ufunc):
        return len(args) > fn.nin
    if any(fn is known for known in _MAY_WORK_IN_PLACE):
        given = dict(zip(reach.signature_of(fn).parameters, args), **kwargs)
        if given.get("overwrite_input", False) is not False or given.get("copy", True) is not True:
            return True
    if not any(isinstance(arg, np.ndarray) for arg in args[1:]):
        return bool(args) and trust.name_of(fn) in ("conj", "conjugate")  # They take only `out`.
    try:
        return reach.signature_of(fn).bind_partial(*args).arguments.get("out") is not None
    except (TypeError, ValueError):
        is_method = isinstance(getattr(fn, "__self__", None), np.ndarray)
        return fn is not np.where and len(args) + is_method > 2


def _on_numbers(fn: Function, args: Arguments, kwargs: Keywords) -> object:
    if like_numpy.has_twin(fn) and not kwargs and any(map(indexing.is_symbolic, args)):
        operands = [like_numpy.of(x) if isinstance(x, jax.Array) else x for x in args]
        return like_numpy.call(fn, operands)
    return foreign.on_numbers(fn, args, kwargs)


_RULE = Rule(Effects.PURE_ON_HOST, writes=_writes, on_numbers=_on_numbers, methods=_METHODS)


def _is_compiled(fn: object) -> bool:
    """A ufunc from `frompyfunc` calls Python, and takes only objects."""
    return isinstance(fn, np.ufunc) and (fn.ntypes > 1 or any("O" not in x for x in fn.types))


def _judge(fn: object, module: str) -> Rule | None:
    if _is_compiled(fn) or isinstance(fn, type) and issubclass(fn, np.generic):
        return _RULE
    owner = fn.__self__ if isinstance(fn, (MethodType, BuiltinFunctionType)) else None
    is_known = isinstance(owner, _VALUES) or _is_compiled(owner)
    return _RULE if is_known and trust.name_of(fn) in _METHODS else None


# Judging a ufunc takes longer than most of them run.
_UFUNCS: dict[int, Function] = {
    id(fn): functools.partial(foreign.on_host, fn, _RULE)
    for fn in filter(_is_compiled, vars(np).values())
}

LIBRARY = Library(
    ("numpy",),
    (Trait.NEVER_CONVERTED, Trait.STATELESS),
    overloads=_UFUNCS,
    listed=tuple((module, names, _RULE) for module, names in _PURE.items()),
    judge=_judge,
    classes=_VALUES,
)
SCIPY = Library(
    ("scipy",),
    (Trait.NEVER_CONVERTED, Trait.PARTLY_KNOWN),
    listed=(("scipy.special", _SPECIAL, _RULE),),
)
