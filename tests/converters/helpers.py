"""Defines functions from text, and compares them with their converted twins."""

import copy
import itertools
import linecache
import textwrap

from autolist.conversion import generated_source
from tests.converters import plain_operators

_numbers = itertools.count()


def define(text, **names):
    """The function `f` in `text`, whose source is kept as a notebook keeps a cell's."""
    text, filename = textwrap.dedent(text).lstrip("\n"), f"<cell {next(_numbers)}>"
    linecache.cache[filename] = len(text), None, text.splitlines(keepends=True), filename
    namespace = {"__name__": "cell", **names}
    exec(compile(text, filename, "exec", dont_inherit=True), namespace)
    return namespace["f"]


def body(text, parameters="xs, n"):
    """A function with these statements; its first one is on line 2."""
    statements = textwrap.indent(textwrap.dedent(text).strip("\n"), "    ")
    return f"def f({parameters}):\n{statements}\n"


def generated(text, **names):
    return generated_source(define(body(text), **names))


def outcome(fn, *args):
    """The result or the type of exception, and what became of the arguments."""
    args = copy.deepcopy(args)
    try:
        return fn(*args), args
    except NameError:  # In a comprehension, the exact type depends on Python's version.
        return NameError, args
    except Exception as error:
        return type(error), args


def assert_same(text, *args, **names):
    """Converted, `f` does what it does in Python, even if dead variables are forgotten."""
    expected = outcome(define(text, **names), *args)
    compile(generated_source(define(text, **names)), "generated", "exec")
    for plain_operators.forgetful in (True, False):
        original = define(text, **names)
        twin = plain_operators.convert(original)
        assert twin is not original
        assert outcome(twin, *args) == expected, text
    return expected[0]
