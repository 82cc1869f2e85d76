"""A long loop that has no use for JAX goes on as it was written, and does what Python does."""

import collections
import contextvars
import heapq
import traceback
import weakref

import jax.numpy as jnp
import numpy as np
import pytest

import autolist
from autolist.runtime.looping import handover
from tests.regressions.like_python import collector

N, COUNT = 1000, 0
HANDED_OVER, handed_over = collector()
KEPT, kept = collector()


@handed_over
def jumps_and_else(n):
    total = 0
    for i in range(3, 5 * n, 2):
        if i % 7 == 0:
            continue
        if i > 3 * n:
            break
        total += i
    else:
        total = -1
    for j in range(n):
        total += j
    else:
        total *= 2
    return total, i, j


@handed_over
def returns_from_inside(n):
    for i in range(n):
        for j in range(3):
            try:
                if i * j > n:
                    return i, j
            finally:
                j = None
    return None


@handed_over
def the_test_has_an_effect(n):
    todo, seen = list(range(n)), []
    while (item := todo.pop()) > 5:
        seen.append(item)
    return todo, seen, item


@handed_over
def the_list_grows(n):
    items = [0] * 10
    for item in items:
        if len(items) < n:
            items.append(item + 1)
    return items


@handed_over
def an_iterator_is_used_afterwards(n):
    pairs, total = enumerate(zip(range(n), np.arange(n + 5.0)), 1), 0
    for i, (a, b) in pairs:
        total += i * a * b
        if a == n - 10:
            break
    return total, list(pairs)


@handed_over
def over_a_generator_and_a_dict(n):
    counts, heap = collections.Counter(), []
    for word in (str(i % 300) for i in range(n)):
        counts[word] += 1
    for word, count in counts.items():
        heapq.heappush(heap, (-count, word))
    return heap


@handed_over
def short_loops_add_up(n):
    table = [[0] * 100 for _ in range(100)]
    for i in range(1, 100):
        for j in range(1, 100):
            table[i][j] = (table[i - 1][j] + table[i][j - 1] + i) % n
    return table


@handed_over
def globals_and_closures(n):
    global COUNT
    COUNT = total = 0

    def add(x):
        nonlocal total
        total += x

    for i in range(n):
        COUNT += 1
        add(i)
    return COUNT, total


class Tally:
    __sum = 0

    def add(self, x):
        self.__sum += x
        return self.__sum


class Doubled(Tally):
    __calls = 0

    def add(self, n):
        for i in range(n):
            self.__calls += 1
            last = super().add(2 * i)
        return last, self.__calls


@handed_over
def private_names_and_super(n):
    return Doubled().add(n)


@handed_over
def a_staged_loop_follows(n):
    rows = []
    for i in range(n):
        rows.append([float(i)])
    total = []
    for x in jnp.arange(20.0):
        total.append(x * rows[-1][0])
    return np.asarray(jnp.stack(total)).tolist()


@kept
def defines_a_function(n):
    for i in range(n):
        last = sorted([1, 2], key=lambda x, i=i: x * (i - 500))
    return last


class Late:
    def made(self):
        return jnp.ones(2)


@kept
def jax_is_behind_a_class(n):
    holders, total = [None] * 50 + [Late()] + [None] * 50, 0
    for i in range(n):
        if i == n - 1:
            total = holders[50].made().sum()
    return int(total)


@pytest.fixture
def handovers(monkeypatch):
    found, rest_of = [], handover.rest_of

    def noted(*args):
        found.append(rest := rest_of(*args))
        return rest

    monkeypatch.setattr(handover, "rest_of", noted)
    return found


@pytest.mark.parametrize("fn", [*HANDED_OVER, *KEPT])
def test_it_does_what_python_does(fn, handovers):
    assert autolist.convert(fn)(N) == fn(N)
    assert handovers and any(handovers) == (fn in HANDED_OVER)


def test_a_late_write_to_a_jax_array_is_still_converted(handovers):
    def late(n):
        boxes = [[None] for _ in range(40)] + [[jnp.zeros(2)]] + [[None] for _ in range(40)]
        for i in range(n):
            if i == n - 1:
                boxes[40][0][1] = 3
        return boxes[40][0]

    assert autolist.convert(late)(N).tolist() == [0, 3]
    assert handovers and not any(handovers)


def imported():
    import jax.numpy

    return jax.numpy.zeros(2)


def with_an_attribute():
    return with_an_attribute.array


@pytest.mark.parametrize(
    "way", ["import", "attribute", "object array", "context", "proxy", "metaclass"]
)
def test_an_array_is_found_however_the_loop_gets_it(way, monkeypatch):
    monkeypatch.setattr(with_an_attribute, "array", jnp.zeros(2), raising=False)
    objects = np.empty(1, object)
    objects[0] = jnp.zeros(2)
    (variable := contextvars.ContextVar("array")).set(jnp.zeros(2))
    proxy = weakref.proxy(with_an_attribute)
    kind = type("Meta", (type,), {"array": jnp.zeros(2)})("Kind", (), {})
    get = {
        "import": imported,
        "attribute": with_an_attribute,
        "object array": lambda: objects[0],
        "context": lambda: variable.get(),
        "proxy": lambda: proxy.array,
        "metaclass": lambda: kind.array,
    }[way]

    def late(n):
        for i in range(n):
            if i == n - 1:
                a = get().copy()
                a[1] = 3
        return a

    assert autolist.convert(late)(N).tolist() == [0, 3]


def test_an_exception_has_its_line_and_leaves_the_variables(handovers):
    def failing(n, out):
        try:
            for i in range(n):
                out.append(1 / (i - 900))
        finally:
            out.append(i)

    out = []
    with pytest.raises(ZeroDivisionError) as caught:
        autolist.convert(failing)(N, out)
    last = traceback.extract_tb(caught.value.__traceback__)[-1]
    assert (last.name, last.line) == ("failing", "out.append(1 / (i - 900))")
    assert any(handovers) and len(out) == 901 and out[-1] == 900


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


@autolist.convert
def decorated(n):
    return n if n < 2 else decorated(n - 1) + decorated(n - 2)


@pytest.mark.parametrize("fn", [fibonacci, decorated])
def test_a_deep_recursion_goes_on_as_written(fn, monkeypatch):
    converted, is_due = [], handover.is_due
    monkeypatch.setattr(handover, "is_due", lambda body: converted.append(body) or is_due(body))
    assert autolist.convert(lambda n: fn(n))(22) == fibonacci(22)
    assert 256 < len(converted) < 1000


def doubled(items):
    items[0] = items[0] * 2
    return [x + 1 for x in items], traceback.extract_stack()[-2].filename


def test_a_function_that_is_called_often_runs_as_written_until_it_meets_jax():
    often = autolist.convert(doubled)
    results, callers = zip(*(often(list(range(20))) for _ in range(6)))
    assert results == (list(range(1, 21)),) * 6
    assert callers[0].endswith("boundary.py") and callers[-1].endswith("handover.py")
    assert often(jnp.ones(3))[0] == [3, 2, 2]
    with pytest.raises(IndexError) as caught:
        often([])
    assert traceback.extract_tb(caught.value.__traceback__)[1].line == "items[0] = items[0] * 2"


def test_a_helper_that_is_called_often_is_converted_again_for_an_array():
    def helper(items):
        items[0] = 3
        return items

    def many(n):
        rows = [helper([i]) for i in range(n)]
        return rows[-1], helper(jnp.zeros(2)).tolist()

    assert autolist.convert(many)(N) == ([3], [3, 0])


COMPREHENSIONS, comprehension = collector()


@comprehension
def with_clauses(n):
    offset, pairs = 3, enumerate(range(5, n))
    first = [(i, y + offset) for i, x in pairs if x % 7 if i for y in range(x % 3)]
    return first, list(pairs), [[i * j for j in range(3)] for i in range(n)]


@comprehension
def in_builtins(n):
    words = dict((str(i), i) for i in range(n))  # noqa: C402
    found = sum((value for value in words.values()), 5), max((w for w in words), key=len)
    return found, sorted((-i for i in range(n)), reverse=True), tuple(x for x in np.arange(n))


@comprehension
def leaves_the_rest_of_an_iterator(n):
    pairs, rest = zip(range(n), range(n)), iter(range(n))
    return any(a + b > 600 for a, b in pairs), next(pairs), all(x < 300 for x in rest), next(rest)


@comprehension
def raises_what_its_element_raises(n):
    short = iter(range(300))
    try:
        return [next(short) for _ in range(n)]
    except StopIteration:
        return "stopped"


@comprehension
def shares_names(n):
    x, k = 7, 9
    nested = {k: sum(k * i for i in range(n)) for k in (1, 2)}
    return nested, [[x for x in (i, k)] + [x] for i in range(n)], [x + i for i in range(n)]


@comprehension
def makes_a_table_for_a_staged_loop(n):
    table = [[0.0, 1.0] for _ in range(n)]
    for i, x in enumerate(jnp.arange(20.0)):
        table[i + 1][0] = table[i][0] + x
    return float(table[20][0])


@pytest.mark.parametrize("fn", COMPREHENSIONS)
def test_a_long_comprehension_runs_as_written(fn, monkeypatch):
    found, original = [], handover.comprehension
    monkeypatch.setattr(
        handover, "comprehension", lambda *args: found.append(original(*args)) or found[-1]
    )
    assert autolist.convert(fn, strict=True)(N) == fn(N)
    assert any(found)


def test_a_long_comprehension_that_reaches_an_array_stays_converted():
    def written(array, i):
        array[0] = i
        return array

    def many(n):
        rows = [[0]] * n + [jnp.zeros(1)]
        return [written(row, 3) for row in rows][-1]

    assert autolist.convert(many)(N).tolist() == [3]
