"""The oracle is the undecorated function, on a deep copy of the same arguments."""

import copy
import dataclasses
import warnings

import numpy as np

import autolist


def assert_same(got, expected, path="result"):
    """The same types, dtypes and shapes all the way down, and the same values but for rounding."""
    assert type(got) is type(expected), f"{path}: {got!r} is not like {expected!r}"
    if isinstance(expected, np.ndarray | np.generic | float | complex):
        a, b = np.asarray(got), np.asarray(expected)
        tolerance = 200 * np.finfo(b.dtype).eps if b.dtype.kind in "fc" else 0
        assert (a.shape, a.dtype) == (b.shape, b.dtype), path
        if tolerance:
            scale = np.abs(b[np.isfinite(b)]).max(initial=0)
            np.testing.assert_allclose(a, b, tolerance, tolerance * scale, err_msg=path)
        else:
            np.testing.assert_array_equal(a, b, err_msg=path)
        assert not isinstance(got, np.ndarray) or got.flags.writeable or not b.flags.writeable
    elif isinstance(expected, dict):
        assert list(got) == list(expected), path
        for key in expected:
            assert_same(got[key], expected[key], f"{path}[{key!r}]")
    elif isinstance(expected, list | tuple):
        assert len(got) == len(expected), path
        for i, pair in enumerate(zip(got, expected)):
            assert_same(*pair, f"{path}[{i}]")
    elif hasattr(expected, "__dict__") and not callable(expected):
        assert_same(vars(got), vars(expected), path)
    else:
        assert got == expected, path


@dataclasses.dataclass
class Raised:
    kind: type


def outcome(fn, args):
    args = copy.deepcopy(args)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = fn(*args)
        except Exception as error:
            if isinstance(error, autolist.ConversionError):
                raise
            result = Raised(type(error))
    ours = [str(x.message) for x in caught if x.category is autolist.StagingWarning]
    return (result, args), ours


def check(fn, *args, jitted=None):
    """`fn` must compile, and return, raise and change what it does in Python."""
    got, warned = outcome(jitted or autolist.jit(fn, strict=True), args)
    assert_same(got, outcome(fn, args)[0])
    assert warned == []
    return got[0]


def falls_back(fn, *args, because):
    got, warned = outcome(autolist.jit(fn), args)
    assert_same(got, outcome(fn, args)[0])
    assert len(warned) == 1 and because in warned[0] and ".py:" in warned[0], warned
