"""The outermost loop or branch is compiled with all that is in it, and JAX never meets a node."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import checkify
from jax.extend import core

import autolist
from autolist.backends import cache
from autolist.ir import history, nodes, printer, traversal, verifier
from autolist.ir.program import Program
from autolist.passes import pipeline
from tests.faults.support import assert_same, staged
from tests.transforms.conftest import quick_compiles, verified  # noqa: F401

W, ROWS = jnp.array([0.1, 0.2, 0.3]), jnp.linspace(0.0, 1.0, 180).reshape(9, 20)


def nested(w, rows):
    out = []
    for row in rows:
        total = jnp.float32(0)
        for x in row:
            total += (jnp.exp(w) * x).sum()
        if total > 9:
            while total > 9:
                total /= 2
        out.append(total)
    return jnp.stack(out)


def stages(fn, *args, **options):
    """The one nest that is left when `fn` has been traced, after each pass."""
    with history.recording(record := history.Recording()):
        jax.eval_shape(staged(fn, **options), *args)
    (nest,) = record.nests.values()
    return nest


def shape(program):
    """The nodes, and where the exponential is among them."""
    found = []
    for eqn in program.eqns:
        if nodes.is_node(eqn):
            found.append(("if" if eqn.primitive is nodes.BRANCH else "loop", *shape(body(eqn))))
        elif any(inner.primitive.name == "exp" for inner in traversal.every_equation([eqn])):
            found.append("exp")
    return found


def body(node):
    return node.params["body"]


@pytest.fixture(scope="module")
def nest():
    return stages(nested, W, ROWS)


def test_the_passes_see_the_whole_nest(nest):
    assert tuple(nest) == pipeline.STAGES
    assert shape(nest["trace"]) == [("loop", ("loop", "exp"), ("if", ("loop",)))]
    assert shape(nest["hoist"]) == ["exp", ("loop", ("loop",), ("if", ("loop",)))]
    assert_same(jax.jit(staged(nested))(W, ROWS), nested(W, ROWS))


def test_an_inner_loop_keeps_its_own_options():
    @autolist.convert(optimize=False)
    def inner(w, row):
        return sum((jnp.exp(w) * x).sum() for x in row)

    def outer(w, rows):
        return jnp.stack([inner(w, row) for row in rows])

    assert shape(stages(outer, W, ROWS)["sink"]) == [("loop", ("loop", "exp"))]


def test_the_printer():
    def until(xs, total):
        out = [total]
        for x in reversed(xs):
            total = total + x
            out.append(total)
            if total > 3:
                break
        return total, out

    text = printer.show(stages(until, ROWS[0], W[0])["trace"])
    assert text.replace(f":{until.__code__.co_firstlineno + 2}", "") == EXPECTED


EXPECTED = """\
program(v0: f32[20], v1: f32[], v2: f32[1]):
  v3: f32[], v4: f32[21], v5: i32[], v6: bool[] = loop at most 20 times:  # test_nests.py
    row v7: f32[] in v0[19::-1]
    carry v8: f32[] = v1
    v9: f32[] = add(v8, v7)
    v10: bool[] = gt(v9, 3.0)
    v11: bool[] = not(v10)
    next v9
    emit v9 after v2
    while v11
  return v3, v4, v5, v6"""


def horner(w, row):
    total = jnp.float32(0)
    for x in row:
        total = total * w[0] + jnp.sin(x * w[1])
    return total


def checked(fn):
    def run(w, row):
        error, value = checkify.checkify(fn)(w, row)
        return value

    return autolist.pure(run)


AROUND = {
    "vmap": lambda fn: lambda w, row: jax.vmap(fn, (0, None))(jnp.stack([w, w / 2]), row).sum(),
    "grad": lambda fn: lambda w, row: jax.grad(fn)(w, row).sum(),
    "jit": jax.jit,
    "checkpoint": jax.checkpoint,
    "checkify": checked,
    "cond": lambda fn: lambda w, row: jax.lax.cond(row[0] > 0.5, fn, lambda *_: 0.0, w, row),
}


@pytest.mark.parametrize("name", AROUND)
def test_a_transformation_inside_a_body_may_hold_a_loop(name):
    def outer(inner, w):
        total = 0.0
        for row in ROWS:
            total += inner(w, row)
        return total

    def by_hand(w, row):
        return jnp.polyval(jnp.sin(row * w[1]), w[0])

    ours, theirs = AROUND[name](staged(horner)), AROUND[name](by_hand)
    got = jax.jit(jax.value_and_grad(lambda w: staged(outer)(ours, w)))(W)
    assert_same(got, jax.jit(jax.value_and_grad(lambda w: outer(theirs, w)))(W))


def test_nests_that_differ_only_in_an_inner_loop_are_compiled_apart():
    def total(rows, count, start):
        result = jnp.float32(0)
        for row in rows:
            for i in range(start, start + count):
                result = result / 2 + row[i]
            for _ in range(count):
                result = jnp.cos(result)
        return result

    def key(*args):
        return cache.Fingerprint(stages(lambda rows: total(rows, *args), ROWS)["trace"])

    assert key(10, 0) == key(10, 0)
    assert len({key(10, 0), key(11, 0), key(10, 1)}) == 3


def with_inner_loop(nest, change):
    """The nest, with its first inner loop's equation changed."""
    (outer,) = filter(nodes.is_node, nest["trace"].eqns)
    inner = next(filter(nodes.is_node, body(outer).eqns))
    eqns = [change(eqn) if eqn is inner else eqn for eqn in body(outer).eqns]
    changed = nodes.with_body(outer, dataclasses.replace(body(outer), eqns=eqns))
    eqns = [changed if eqn is outer else eqn for eqn in nest["trace"].eqns]
    return dataclasses.replace(nest["trace"], eqns=eqns)


def in_body(**changes):
    def change(node):
        new = {name: make(getattr(body(node), name)) for name, make in changes.items()}
        return nodes.with_body(node, dataclasses.replace(body(node), **new))

    return change


AN_INT = core.Literal(np.int32(0), jax.typeof(np.int32(0)))
DAMAGE = {
    "reads an unset value": in_body(eqns=lambda eqns: eqns[::-1]),
    "a second time": in_body(eqns=lambda eqns: [*eqns, eqns[-1]]),
    "an output is never set": in_body(eqns=lambda eqns: eqns[:-1]),
    "next carry": in_body(outputs=lambda outputs: [AN_INT]),
    "operands of exp": in_body(eqns=lambda eqns: [eqns[0].replace(invars=[AN_INT]), *eqns[1:]]),
    "constants": lambda node: node.replace(invars=[AN_INT, *node.invars[1:]]),
    "effects": lambda node: node.replace(effects={nodes.BodyEffect()}),
}


@pytest.mark.parametrize("problem", DAMAGE)
def test_the_verifier_finds_damage_deep_in_a_nest(nest, problem):
    verifier.verify(with_inner_loop(nest, lambda node: node))
    with pytest.raises(verifier.InvalidProgram, match=problem):
        verifier.verify(with_inner_loop(nest, DAMAGE[problem]))


def test_the_faulty_pass_is_named(nest, monkeypatch):
    def backwards(loop):
        return Program(loop.inputs.flat(), loop.eqns[::-1], loop.outputs.flat())

    monkeypatch.setattr(pipeline, "PASSES", [pipeline.LoopPass("backwards", backwards)])
    with pytest.raises(verifier.InvalidProgram, match="^after backwards: "):
        pipeline.optimised(nest["trace"])
