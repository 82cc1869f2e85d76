"""A call of each array function of `jax.numpy`, its `linalg` and `jax.nn`, as source.

`f` is the function. With `n` the traced size, the arrays are:

    x, y   n floats        k, j   n small ints      b   n flags        u   n bytes
    m      n by 3          s      n by n, positive definite            t   n by 2 by 2
"""

import jax
import jax.numpy as jnp
import numpy as np

MODULES = {"jnp": jnp, "jnp.linalg": jnp.linalg, "jax.nn": jax.nn}

#: These take no array, or only ask for its type.
_OTHERS = """bartlett blackman hamming hanning kaiser broadcast_shapes can_cast diag_indices finfo
    iinfo from_dlpack frombuffer fromfile fromfunction fromiter frompyfunc fromstring
    get_printoptions set_printoptions printoptions indices isdtype issubdtype load save savez
    mask_indices promote_types tril_indices triu_indices vectorize array_repr array_str
    get_scaled_dot_general_config"""

#: Any other function is called as `f(x)`, or if it takes two arrays, as `f(x, y)`.
_CALLS = {
    "f(k, j)": """bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift
        left_shift right_shift gcd lcm isin intersect1d union1d setdiff1d setxor1d ix_""",
    "f(k)": """bitwise_count bitwise_invert bitwise_not invert bincount trim_zeros flatnonzero
        nonzero unique_values unique_counts unique_inverse unique_all""",
    "f(k, True, True, True), f(x.round()), f(m.round(), axis=0)": "unique",
    "f(m > 0.5)": "argwhere",
    "f(b)": "packbits all any",
    "f(u)": "unpackbits",
    "f(x, k)": "ldexp take",
    "f(x, k, 0)": "take_along_axis",
    "f(x, k[:1] * 0, 2.0, inplace=False)": "put",
    "f(x, k[:1] * 0, 2.0, 0, inplace=False)": "put_along_axis",
    "f(x, b, y, inplace=False)": "place",
    "f(s, 2.0, inplace=False)": "fill_diagonal",
    "f(x, k[:1] * 0), f(x, slice(1, 3))": "delete",
    "f(x, 1, 5.0), f(x, k, y), f(m, 1, 2.0, axis=0), f(m, 1, x, axis=1)": "insert",
    "f(x, 2), f(x, k), f(y, len(x))": "repeat",
    "f(x, 2), f(m, (2, 2)), f(jnp.ones(2), len(x))": "tile",
    "f(x, 2), f(m, -1, 0)": "roll",
    "f(x, 2), f(m, (1, len(x))), f(x, 1, 'edge')": "pad",
    "f(x, 1)": "partition argpartition top_k expand_dims round around",
    "f(x, 5)": "resize",
    "f(x, 0.3)": "quantile nanquantile percentile nanpercentile",
    "f(x, 0.3, 0.7)": "clip",
    "f(x, int)": "astype",
    "f(k, 4)": "one_hot",
    "f(b, x)": "compress extract",
    "f(b, x, y), f(b)": "where",
    "f([b, ~b], [x, y])": "select",
    "f(k % 2, [x, y], mode='clip')": "choose",
    "f(x, [b], [jnp.sin, 2.0])": "piecewise",
    "f([x, y])": "stack vstack hstack dstack column_stack block",
    "f([x, jnp.ones(2), y[1:]])": "concatenate concat",
    "f([k, j])": "lexsort",
    "f([m.T, s, m])": "multi_dot",
    "f(jnp.sort(x), y), f(jnp.arange(9.0) / 9, x)": "searchsorted",
    "f(y, jnp.sort(x))": "digitize",
    "f(y, jnp.sort(x), y), f(x, jnp.arange(3.0), jnp.arange(3.0) ** 2)": "interp",
    "f(x, y[:2]), f(x[:2], y, 'same'), f(x, y[:2], 'same'), f(x, y, 'valid')": "convolve correlate",
    "f(x, y), f(x, x[:2]), f(x, x[: len(x) // 2 * 2])": "array_equal",
    "f(x, y), f(x, x), f(x[:1], x)": "array_equiv",
    "f(x, y, 1)": "polyfit",
    "f(jnp.arange(3.0), x)": "polyval",
    "f(x, 3)": "vander",
    "f(m)": """transpose matrix_transpose fliplr flipud rot90 tril triu trace diagonal ravel
        matrix_rank svdvals matrix_norm tril_indices_from triu_indices_from""",
    "f(m, 2)": "histogramdd",
    "f(m, 1)": "rollaxis",
    "f(m, axis=1)": "unstack",
    "f(m, (1, 0))": "permute_dims",
    "f(m, 0, 1)": "swapaxes moveaxis",
    "f(m, -1), f(m, (3, -1)), f(m, (len(m), 3, 1)), f(s, (1, -1))": "reshape",
    "f(x, (2, len(x)))": "broadcast_to",
    "f(m, m[::-1])": "cross",
    "f(m, 3, 1), f(m, [1])": "split array_split",
    "f(m, 3)": "hsplit",
    "f(m, [1])": "vsplit",
    "f(t, 2)": "dsplit",
    "f(m.T)": "cov corrcoef",
    "f(t.reshape(-1, 4))": "glu",
    "f(m.T, x)": "matvec",
    "f(x, m)": "vecmat",
    "f(m, m)": "tensordot",
    "f('ij,i->j', m, x)": "einsum",
    "f('ij,i->j', m, x)[0]": "einsum_path",
    "f(jnp.sum, 0, m)": "apply_along_axis",
    "f(jnp.sum, m, [0])": "apply_over_axes",
    "f((k, j), (4, 4), mode='clip')": "ravel_multi_index",
    "f(k, (2, 2))": "unravel_index",
    "f(len(x))": "zeros ones empty eye identity tri arange",
    "f(len(x), 2.0)": "full",
    "f(x, 2.0)": "full_like",
    "f(1.0, 2.0, len(x)), f(x, y, 3)": "linspace logspace geomspace",
    "f(s)": "cholesky det slogdet inv cond eigh eig eigvals eigvalsh qr svd diag_indices_from",
    "f(s), f(jnp.vstack([m, jnp.eye(3)]))": "pinv",
    "f(x).sum(), f(x[:, None], 1)": "squeeze",
    "f(s, ind=1)": "tensorinv",
    "f(s, 3)": "matrix_power",
    "f(s, x)": "solve tensorsolve",
    "f(m, x)[0], f(m.T, jnp.ones(3))[0]": "lstsq",
    "f(t[None], t[None], t[None])": "dot_product_attention",
    "f(x + 1)": "arccosh acosh",
    "f(x), f(m, axis=0), f(m, axis=1)": """sum mean std max min argmax argmin prod cumsum cumprod
        sort argsort median flip diff softmax logsumexp norm nanmean nanmax""",
    "f(x, weights=y)": "average histogram",
}
_OF_TWO = """allclose isclose append dot vdot inner outer kron matmul vecdot trapezoid meshgrid
    broadcast_arrays histogram2d polyadd polysub polymul polydiv"""


def _call(name, fn):
    listed = (call for call, names in _CALLS.items() if name in names.split())
    twin = getattr(jnp, name, None) is fn and getattr(np, name, None)
    takes_two = name in _OF_TWO.split() or getattr(twin, "nin", 1) == 2
    return next(listed, "f(x, y)" if takes_two else "f(x)")


def functions():
    """By its full name, each function and a call of it."""
    found = {}
    for prefix, module in MODULES.items():
        for name, fn in vars(module).items():
            is_function = callable(fn) and not isinstance(fn, type) and not name.startswith("_")
            if is_function and name not in _OTHERS.split() and not name.startswith("scaled_"):
                found[f"{prefix}.{name}"] = fn, _call(name, fn)
    return dict(sorted(found.items()))
