"""Each rule against NumPy, on dtypes and values that a seed draws.

`AUTOLIST_RULE_DRAWS=20 pytest tests/jit/test_rules.py` is a longer run.
"""

import os
import re
import runpy
import zlib
from pathlib import Path

import numpy as np
import pytest

import autolist
from autolist.jitting import function  # noqa: F401  It registers the rules.
from autolist.runtime.library.ndarrays import table, ufuncs
from tests.jit.support import Raised, assert_same, outcome

DRAWS = int(os.environ.get("AUTOLIST_RULE_DRAWS", "1"))
DTYPES = "bool int8 uint8 int32 uint32 int64 float32 float64 complex128".split()
#: `a` and `b` are 3 by 3, `v` and `w` have 3 elements, `s` is a NumPy scalar and `n` is 2.
UFUNCS = [
    f"np.{x.__name__}({'a' if x.nin == 1 else 'a, w'})"
    for x in sorted(ufuncs.UFUNCS, key=lambda x: x.__name__)
]
OPERATORS = """a + w; a - s; a * 2; a * 2.5; a / w; a // w; a % w; a // 2; a % 3; 7 // a; a ** 2
    a ** n; a ** 0.5; 2 ** a; a @ w; a << n; a & w; a | 1; a ^ w; -a; ~a; abs(a); +a; a < w
    a == s; a >= n; a != 0.5; (a > 0) * np.inf; a * 1j; a + [1, 2, 3]; s * n; s / n; n - a
    divmod(a, n); sum(v); sum([s, w[0], 1]); round(s); round(s, 1); max(v); min(s, w[0])
    float(s); int(s); bool(s); s in w; a[n]; a[:, n]; a[[0, 2]]; a[::-1, None]; a[a > 0]
    a[np.array([0, -1]), n]; a[n + 1]; a[..., -4]"""
METHODS = """a.T; a.real; a.imag; a.sum(0); a.mean(); a.astype(w.dtype); a.astype(int); a.copy()
    a.flatten(); a.reshape(-1, 1); a.transpose(1, 0); a.tolist(); s.item(); a.dot(w)
    a.clip(0, n); (a.shape, a.size, a.ndim, a.itemsize, a.dtype); isinstance(s, float); type(a)
    type(s); np.add.outer(v, w); np.add.reduce(a); np.maximum.accumulate(v)
    np.multiply.accumulate(a, 1)"""
FUNCTIONS = """np.zeros(n); np.ones((n, 2), a.dtype); np.empty(n).shape; np.ndarray((n,)).dtype
    np.full(n, s); np.zeros_like(a); np.ones_like(a, int); np.empty_like(a).dtype
    np.eye(n, 3, 1); np.full_like(a, s); np.identity(n); np.arange(n, 7); np.arange(0, n, 0.3)
    np.linspace(s, 5, 7); np.linspace(0, n, 3, False); np.array([s, 1, w[0]]); np.array([v, w])
    np.array(s); np.copy(a); np.asarray(a, float); np.asanyarray(s); np.ascontiguousarray(a.T)
    np.ravel(a); np.meshgrid(v, w); np.mgrid[0:n, 0:3]; np.bool_(s); np.int8(n); np.int16(n)
    np.int32(s); np.int64(s); np.uint8(n); np.uint16(n); np.uint32(n); np.uint64(n)
    np.float16(s); np.float32(a); np.float64(n); np.complex64(s); np.complex128(a); np.shape(a)
    np.ndim(s); np.size(a); np.isscalar(s); np.iscomplexobj(a); np.isrealobj(a)
    np.reshape(a, (1, 9)); np.transpose(a); np.flip(a, 0); np.expand_dims(v, 0)
    np.squeeze(a[:1]); np.swapaxes(a, 0, 1); np.moveaxis(a, 0, 1); np.fliplr(a); np.flipud(a)
    np.atleast_1d(s); np.atleast_2d(v); np.real(a); np.imag(a); np.diag(v, 1); np.tril(a)
    np.triu(a, 1); np.diagonal(a, 1); np.roll(a, n, 1); np.tile(v, n); np.repeat(a, n, 0)
    np.pad(a, 1); np.pad(v, n, "wrap"); np.take(a, [0, 8]); np.take(a, [n, 3], 0)
    np.concatenate([v, w]); np.stack([v, w], 1); np.hstack((a, b)); np.vstack([a, w])
    np.column_stack([v, w]); np.append(a, n); np.where(a, w, 0); np.where(a > 0, 1, 2.5)
    np.where(a > 0); np.clip(a, 0, w); np.clip(a, None, 1.5); np.round(a); np.around(a, 1)
    np.nan_to_num(a); np.angle(a); np.sinc(a); np.isclose(a, w); np.allclose(a, a)
    np.array_equal(v, w); np.diff(a, axis=0); np.interp(v, [0, 1, 4], w); np.sum(a)
    np.sum(a, 1, keepdims=True); np.prod(a, 0); np.nansum(a); np.cumsum(a); np.cumprod(v)
    np.trace(a); np.max(a); np.min(a, 0); np.amax(v, initial=1); np.amin(v); np.ptp(a); np.any(a, 1)
    np.all(a); np.nanmax(a); np.nanmin(a); np.argmax(a); np.argmin(a, 1); np.count_nonzero(a, 0)
    np.mean(a, 0); np.nanmean(a); np.median(a); np.std(a, ddof=1); np.var(a, 1); np.cov(a)
    np.sort(a, 0); np.argsort(a, kind="stable"); np.argsort(np.arange(3) * -n)
    np.searchsorted([0, 1, n], a, "right"); np.nonzero(a); np.flatnonzero(a); np.argwhere(a)
    np.unique(a, return_counts=True); np.bincount(np.arange(3) * n, minlength=7)
    np.histogram(a, 4, (-3, 3)); np.dot(a, w); np.dot(a, n); np.inner(v, w); np.outer(v, w)
    np.vdot(v, w); np.kron(a, w); np.cross(v, w); np.tensordot(a, b); np.einsum("ij,j->i", a, w)
    np.convolve(v, w, "same"); np.linalg.norm(a); np.linalg.norm(a, 1, 0)
    np.linalg.det(a + 20 * np.eye(3)); np.linalg.solve(a + 20 * np.eye(3), w)
    np.linalg.inv(a + 20 * np.eye(3)); np.linalg.cholesky(a + 50 * np.eye(3)); np.fft.fft(v)
    np.fft.ifft(a, 4); np.fft.rfft(a); np.fft.irfft(a); np.fft.fft2(a); np.fft.ifft2(a)
    np.fft.fftn(a); np.fft.ifftn(a); np.fft.fftshift(a); np.fft.ifftshift(v); np.split(v, 3)[1]
    np.array_split(v, n)[0]; np.copyto(a, w); np.add(a, b, out=a); np.add.at(v, [0, 0], s)
    a.fill(s); a.sort()"""
EXPRESSIONS = UFUNCS + [
    x.strip() for x in re.split("[;\n]", f"{OPERATORS};{METHODS};{FUNCTIONS}") if x.strip()
]


def draw(rng, dtype, shape, is_wild):
    values = rng.uniform(-4, 4, shape) * (rng.random(shape) > 0.15)
    if dtype == "complex128":
        return values + 1j * rng.uniform(-2, 2, shape)
    if dtype.startswith("float") and is_wild:
        odd = rng.choice([np.nan, np.inf, -np.inf, 0.5, 1, 2.5], shape)
        values = np.where(rng.random(shape) < 0.3, odd, values)
    return (np.abs(values) if dtype.startswith("u") else values).astype(dtype)


def arguments(rng, first, second, is_wild):
    a, b = (draw(rng, dtype, (3, 3), is_wild) for dtype in (first, second))
    v, w = (draw(rng, dtype, 3, is_wild) for dtype in (first, second))
    return a, b, v, w, draw(rng, first, 1, False)[0], 2


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_rule(expression, tmp_path):
    path = tmp_path / "rule.py"
    path.write_text(f"import numpy as np\ndef fn(a, b, v, w, s, n):\n    return {expression}\n")
    fn = runpy.run_path(str(path))["fn"]
    jitted, rng = autolist.jit(fn), np.random.default_rng(zlib.crc32(expression.encode()))
    # It must compile for plain doubles, or for ints if it takes no doubles.
    plain = arguments(rng, "float64", "float64", False)
    if isinstance(raised := outcome(fn, plain)[0][0], Raised) and raised.kind is TypeError:
        plain = arguments(rng, "int64", "int64", False)
    got, warned = outcome(jitted, plain)
    assert_same(got, outcome(fn, plain)[0])
    assert warned == []
    for _ in range(DRAWS):
        dtypes = list(map(str, rng.choice(DTYPES, 2)))
        for is_wild in False, True:
            args = arguments(rng, *dtypes, is_wild)
            assert_same(outcome(jitted, args)[0], outcome(fn, args)[0], f"{dtypes}, {args}")


def test_every_rule_is_tried():
    tried = {name for x in EXPRESSIONS for name in re.findall(r"np\.([\w.]+)", x)}
    assert len(table.NAMES) > 100 and set(table.NAMES) - tried == set()


def test_the_manual_names_every_function():
    page = (Path(__file__).parents[2] / "docs" / "numpy.md").read_text()
    assert {name.rpartition(".")[2] for name in table.NAMES} <= set(re.findall(r"\w+", page))
