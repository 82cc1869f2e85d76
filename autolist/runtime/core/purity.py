"""The library calls that are known to have no effects in Python.

A staged loop calls them once, while it is traced. `tests/faults/test_trusted_names.py` walks the
public names of these libraries, and checks what is said of each here.
"""

from __future__ import annotations

import dataclasses
import operator
import sys
from collections.abc import Mapping, Sequence
from types import BuiltinFunctionType, MethodType, ModuleType
from typing import Any

import jax
import numpy as np

from autolist.runtime.core import reach, trust

_POLYNOMIALS = "Polynomial Chebyshev Legendre Laguerre Hermite HermiteE"
_REAL_AND_COMPLEX = """acos acosh asin asinh atan atanh cos cosh exp isclose isfinite isinf isnan
    log log10 sin sinh sqrt tan tanh"""

#: By module, the functions and classes of Python and NumPy values. Any other may have effects.
ON_HOST = {
    module: frozenset(names.split())
    for module, names in {
        "math": f"""{_REAL_AND_COMPLEX} atan2 cbrt ceil comb copysign degrees dist erf erfc exp2
            expm1 fabs factorial floor fma fmod frexp fsum gamma gcd hypot isqrt lcm ldexp lgamma
            log1p log2 modf nextafter perm pow prod radians remainder sumprod trunc ulp""",
        "cmath": f"{_REAL_AND_COMPLEX} phase polar rect",
        "operator": """abs add and_ concat contains countOf eq floordiv ge getitem gt index indexOf
            inv invert is_ is_not le length_hint lshift lt matmul methodcaller mod mul ne neg not_
            or_ pos pow rshift sub truediv truth xor""",
        "fractions": "Fraction",
        "statistics": """NormalDist correlation covariance fmean geometric_mean harmonic_mean
            linear_regression mean median median_grouped median_high median_low mode multimode
            pstdev pvariance quantiles stdev variance""",
        "scipy.special": """comb factorial factorial2 log_softmax logsumexp multigammaln perm
            polygamma sinc softmax zeta""",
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
        "numpy.polynomial": _POLYNOMIALS,
        "numpy.polynomial.polynomial": "polyder polyfit polyint polyroots polyval polyvander",
        "numpy.polynomial.chebyshev": "chebfit chebgauss chebval",
        "numpy.polynomial.hermite": "hermgauss hermval",
        "numpy.polynomial.hermite_e": "hermegauss hermeval",
        "numpy.polynomial.laguerre": "laggauss lagval",
        "numpy.polynomial.legendre": "legfit leggauss legval",
    }.items()
}

#: The methods of those classes, and of NumPy's arrays, scalars and ufuncs.
METHODS = frozenset(
    """all any argmax argmin argpartition argsort astype choose clip compress conj conjugate copy
    cumprod cumsum diagonal dot flatten item max mean min nonzero prod ravel repeat reshape round
    searchsorted squeeze std sum swapaxes take tobytes tolist trace transpose var view
    as_integer_ratio bit_count is_integer limit_denominator accumulate outer reduce reduceat
    cdf inv_cdf overlap pdf quantiles zscore deriv integ roots""".split()
)

_MAY_WORK_IN_PLACE = (
    np.nan_to_num, np.median, np.percentile, np.quantile, np.nanmedian, np.nanpercentile,
    np.nanquantile,
)  # fmt: skip

#: JAX and the libraries built on it are written to be traced. These parts of them are not: they
#: print, use files, or read or change the state of the process.
_HOST_MODULES = frozenset(
    """array_serialization collect_profile compilation_cache distributed environment_info monitoring
    multihost_utils profiler public_test_util serialize_executable test_util _max_traces
    _announce_transform _serialisation _onnx""".split()
)
_HOST_NAMES = frozenset(
    """load save set_printoptions get_printoptions printoptions clear_cache clear_caches
    clear_backends live_arrays effects_barrier delete_buffer tree_pprint inspect_array_sharding
    visualize_array_sharding visualize_sharding print_saved_residuals
    inspect_dce store_dce set_mesh clear_trace_counter
    enable_asserts disable_asserts set_n_cpu_devices""".split()
)


def is_functional(fn: object) -> bool:
    """Whether `fn` comes from a library that takes arrays, and leaves Python's state alone."""
    module, name = trust.module_of(fn), trust.name_of(fn)
    owner = getattr(fn, "__self__", None)
    if isinstance(owner, jax.Array):
        return name != "delete"
    if trust.takes_arrays(fn):
        acts_on_host = (
            name in _HOST_NAMES
            or name.startswith(("register_", "unregister_"))
            or owner is jax.config
        )
        return not acts_on_host and _HOST_MODULES.isdisjoint(module.split("."))
    # These are Flax's functional interface, which makes all its state anew.
    if module.startswith("flax.") and name in ("apply", "init", "apply_gradients"):
        is_unbound = type(fn) is MethodType and getattr(owner, "scope", None) is None
        return is_unbound and dataclasses.is_dataclass(owner)
    return module.startswith("flax.struct")


def is_pure_on_host(fn: object) -> bool:
    """Whether `fn` is a function of Python or NumPy values with no effect."""
    if isinstance(fn, np.ufunc):  # One from `frompyfunc` calls Python, and takes only objects.
        return any("O" not in signature for signature in fn.types)
    if isinstance(fn, type) and issubclass(fn, np.generic):
        return True
    owner = fn.__self__ if isinstance(fn, MethodType | BuiltinFunctionType) else None
    if owner is None or isinstance(owner, ModuleType):
        is_getter = type(fn) in (operator.itemgetter, operator.attrgetter)
        is_instance = type(fn) is not operator.methodcaller and _is_listed(type(fn))
        return is_getter or is_instance or _is_listed(fn)
    is_value = isinstance(owner, np.ndarray | np.generic) or _is_listed(type(owner))
    is_known = is_value or isinstance(owner, np.ufunc) and is_pure_on_host(owner)
    return is_known and trust.name_of(fn) in METHODS


def _is_listed(fn: object) -> bool:
    name = getattr(fn, "__name__", None)
    return type(name) is str and any(
        name in names and getattr(sys.modules.get(module), name, None) is fn
        for module, names in ON_HOST.items()
    )


def writes_to_an_argument(fn: Any, args: Sequence[object], kwargs: Mapping[str, object]) -> bool:
    """For a function that is pure on the host unless it is told otherwise, as by `out=`."""
    if "out" in kwargs or isinstance(fn, np.ufunc):
        return "out" in kwargs or len(args) > fn.nin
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


def is_pure(fn: object) -> bool:
    return is_functional(fn) or is_pure_on_host(fn)


def may_keep_state(fn: object) -> object:
    """The library's mutable object that a call of `fn` could change, as Equinox's `GetKey` counts
    its calls, or else None."""
    owner = fn.__self__ if isinstance(fn, MethodType) else fn
    kind = type(owner)
    is_object = hasattr(owner, "__dict__") and not isinstance(owner, type | jax.Array)
    is_mutable = kind.__setattr__ is object.__setattr__ and not hasattr(kind, "lower")
    return owner if is_object and is_mutable and trust.takes_arrays(kind) else None
