"""A loop over `tqdm(xs)` stays compiled, and its bar moves while it runs."""

import io
import itertools
import re
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from tqdm import auto, tqdm, trange

import autolist

XS = jnp.linspace(0, 1, 1003)


class Screen(io.StringIO):
    """Takes every update of a bar, as its count."""

    @property
    def options(self):
        return {"file": self, "mininterval": 0, "miniters": 1, "bar_format": "<{n}/{total}>"}

    def counts(self):
        jax.effects_barrier()
        return [int(n) for n in re.findall(r"<(\d+)/", self.getvalue())]


@pytest.fixture
def screen():
    return Screen()


def smooth(xs, bar):
    out = [xs[0]]
    for x in bar(xs):
        out.append(0.9 * out[-1] + 0.1 * x)
    return jnp.stack(out)


def until(xs, limit, bar):
    total = 0.0
    for x in bar(xs):
        total += x
        if total > limit:
            break
    return total


def with_bar(fn, screen, **options):
    options = screen.options | options
    return autolist.convert(lambda *args: fn(*args, lambda xs: tqdm(xs, **options)), strict=True)


def without_bar(fn):
    return autolist.convert(lambda *args: fn(*args, lambda xs: xs))


@pytest.mark.parametrize("wrap", [lambda fn: fn, jax.jit], ids=["direct", "jit"])
def test_each_call_shows_a_throttled_bar(screen, wrap):
    run = wrap(with_bar(smooth, screen))
    for _ in range(2):
        screen.seek(screen.truncate(0))
        np.testing.assert_allclose(run(XS), without_bar(smooth)(XS), rtol=1e-5)
        counts = screen.counts()
        assert counts == sorted(counts) and (counts[0], counts[-1]) == (0, 1003)
        assert 30 < len(counts) < 150


@pytest.mark.parametrize("wrap", [lambda fn: fn, jax.jit], ids=["direct", "jit"])
def test_break_leaves_the_bar_where_the_loop_stopped(screen, wrap):
    total = wrap(with_bar(until, screen))(XS, 100.0)
    trips = int(jnp.argmax(jnp.cumsum(XS) > 100)) + 1
    np.testing.assert_allclose(total, XS[:trips].sum(), rtol=1e-5)
    assert screen.counts()[-1] == trips and len(screen.counts()) > 20


def test_a_later_direct_call_is_not_compiled_again(screen, caplog):
    run = with_bar(smooth, screen)
    run(XS)
    with jax.log_compiles():
        run(XS)
    assert "Compiling" not in caplog.text


@pytest.mark.parametrize("fn, args", [(smooth, ()), (until, (100.0,))])
def test_grad(screen, fn, args):
    def gradient(run):
        return jax.grad(lambda xs: run(xs, *args).sum())(XS)

    expected = gradient(without_bar(fn))
    np.testing.assert_allclose(gradient(with_bar(fn, screen)), expected, rtol=1e-5)
    assert 20 < len(screen.counts()) < 250


def test_vmap_shows_one_bar_for_the_longest_example(screen):
    limits = jnp.array([1.0, 100.0, 20.0])
    totals = jax.vmap(with_bar(until, screen), (None, 0))(XS, limits)
    np.testing.assert_allclose(totals, [without_bar(until)(XS, x) for x in limits], rtol=1e-5)
    counts = screen.counts()
    assert counts == sorted(counts) and counts[-1] == jnp.argmax(jnp.cumsum(XS) > 100) + 1


def test_the_ways_to_write_it(screen):
    options = screen.options

    @autolist.convert(strict=True)
    def sums(xs):
        a = b = c = d = 0.0
        for i in trange(20, **options):
            a += xs[i]
        for i, x in enumerate(auto.tqdm(xs, "label", **options)):
            b += i * x
        for x, y in tqdm(zip(xs, xs), total=len(xs), **options):
            c += x * y
        doubled = [2 * x for x in tqdm(xs, **options)]
        with tqdm(doubled, **options) as bar:
            for x in bar:
                d += x
        return a, b, c, d

    expected = XS[:20].sum(), jnp.arange(1003) @ XS, XS @ XS, 2 * XS.sum()
    for run in (sums, jax.jit(sums)):
        screen.seek(screen.truncate(0))
        np.testing.assert_allclose(run(XS), expected, rtol=1e-4)
        ends = [a for a, b in itertools.pairwise([*screen.counts(), 0]) if b < a]
        assert ends == [20, 1003, 1003, 1003, 1003] and len(screen.counts()) < 600


def test_a_bar_inside_a_staged_loop_with_a_traced_count(screen):
    options = screen.options

    @jax.jit
    @autolist.convert(strict=True)
    def nested(x, n):
        for _ in range(10):
            for _ in trange(n, **options):
                x += 1
        return x

    assert nested(jnp.array(0), 70) == 700
    assert screen.counts()[-1] == 70 and screen.getvalue().count("<70/70>\n") == 10


def test_a_list_that_outgrows_its_room_does_not_rewind_the_bar(screen):
    options = screen.options

    @autolist.convert(strict=True)
    def grow(x):
        out = [x]
        for _ in tqdm(itertools.count(), **options):
            out.append(out[-1] + 1)
            if out[-1] >= 700:
                break
        return jnp.stack(out)

    np.testing.assert_array_equal(grow(jnp.array(0)), np.arange(701))
    assert screen.counts() == sorted(screen.counts()) and screen.counts()[-1] == 700


def test_a_loop_that_talks_to_its_bar_runs_in_python(screen):
    @autolist.convert
    def chatty(xs):
        total, bar = 0.0, tqdm(xs, **screen.options)
        for x in bar:
            total += x
            bar.set_postfix(total=total)
        return total, bar

    with pytest.warns(autolist.StagingWarning, match="set_postfix"):
        total, bar = chatty(jnp.ones(20))
    assert total == 20 and bar.n == 20 and bar.postfix == "total=20.0"


def test_other_uses_stay_tqdm(screen):
    @autolist.convert
    def plain():
        letters = [c for c in tqdm("abc", **screen.options)]
        pairs = dict(zip(tqdm(range(12), **screen.options), range(12)))
        return letters, len(pairs), sorted(tqdm(range(10), **screen.options))

    assert plain() == (["a", "b", "c"], 12, list(range(10)))
    assert {3, 12, 10} <= set(screen.counts())


def test_a_disabled_bar_stages_no_callback(screen):
    assert not jax.make_jaxpr(with_bar(smooth, screen, disable=True))(XS).effects


def test_tqdm_is_optional():
    check = "import autolist, sys; assert 'tqdm' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
