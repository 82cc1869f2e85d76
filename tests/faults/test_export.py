"""`jax.export`, with lists, run-time checks and symbolic shapes."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import pytest
from jax import export

from autolist import ConversionError, convert
from tests.corpus.harness import compare
from tests.faults.support import assert_close, cases, jitted, run_script, staged
from tests.transforms.conftest import quick_compiles  # noqa: F401

XS = jnp.arange(20.0)


def exported(fn, *args):
    pytest.importorskip("flatbuffers")
    return jax.export.deserialize(jax.export.export(fn)(*args).serialize()).call


def test_a_function_that_returns_a_list_can_be_exported():
    def doubled(xs):
        out = []
        for x in xs:
            out.append(2 * x)
        return out

    assert_close(exported(jitted(doubled), XS)(XS), exported(jax.jit(doubled), XS)(XS))


class Record(NamedTuple):
    step: int
    value: jax.Array


export.register_namedtuple_serialization(Record, serialized_name="tests.Record")


def positives(xs):
    return [x for x in xs if x > 3]


def rows(xs):
    return [{"pair": (i, [x, 0.5 * i]), "name": "row", "none": None} for i, x in enumerate(xs)]


def records(xs):
    return [Record(i, x) for i, x in enumerate(xs) if x > 3]


@cases("fn", positives, rows, records)
def test_an_exported_list_keeps_its_elements(fn):
    compare(fn(XS), list(exported(jax.jit(staged(fn)), XS)(XS)), 1e-6)


def test_an_exported_function_takes_a_list():
    items = jitted(positives)(XS)
    assert exported(jitted(lambda items: sum(items)), items)(items) == sum(positives(XS))


def test_an_exported_list_opens_in_a_process_that_only_imports_autolist(tmp_path):
    (tmp_path / "saved").write_bytes(export.export(jitted(positives))(XS).serialize())
    script = f"""
        saved = bytearray(open({str(tmp_path / "saved")!r}, "rb").read())
        result = jax.export.deserialize(saved).call(np.arange(20, dtype="float32"))
        print("ready")
        print(len(result))
    """
    assert run_script(tmp_path, script) == ["16"]


def asserting(xs):
    result = 0.0
    for x in xs:
        assert x >= 0
        result += x
    return result


def with_a_capacity(xs):
    path = [xs[9]]
    while path[-1] > 1:
        path.append(path[-1] / 2)
    return path[-1]


@cases("fn", asserting, with_a_capacity)
def test_export_with_a_run_time_check_names_the_option_that_helps(fn):
    with pytest.raises(ConversionError, match=r"test_export.py:\d+: .*`checks=False`"):
        exported(jax.jit(convert(fn, capacity=9)), XS)
    assert exported(jax.jit(convert(fn, capacity=9, checks=False)), XS)(XS) == fn(XS)


def test_export_of_a_print_names_its_line():
    def report(xs):
        print(xs[0])

    with pytest.raises(ConversionError, match=r"test_export.py:\d+: `print`"):
        exported(jitted(report), XS)


def largest(xs):
    return xs[jnp.argmax(xs)]


def sometimes_sine(ys):
    for x in XS:
        if x > 12:
            ys = jnp.sin(ys)
    return ys


def over_its_length(xs):
    total = 0.0
    for i in range(xs.shape[0]):
        total += xs[i] * xs[-1 - i]
    for i, x in enumerate(xs):
        total += i * x / len(xs)
    return total


def until_small(ys):
    while ys.max() > 1:
        ys = ys / 2
    return ys


def stacked(ys):
    return jnp.stack([ys * x for x in XS])


@cases("fn", largest, sometimes_sine, over_its_length, until_small, stacked)
def test_an_array_may_have_a_symbolic_length(fn):
    spec = jax.ShapeDtypeStruct(export.symbolic_shape("n"), jnp.float32)
    call = exported(jax.jit(staged(fn, checks=False)), spec)
    for xs in XS, XS[:13]:
        assert_close(call(xs), fn(xs))


def test_a_decision_on_a_symbolic_length_is_refused_with_its_line():
    spec = jax.ShapeDtypeStruct(export.symbolic_shape("n"), jnp.float32)
    with pytest.raises(ConversionError, match=r"test_export.py:\d+"):
        exported(jitted(lambda xs: xs if xs.shape[0] > 4 else -xs), spec)
