"""`autolist show`."""

import ast
import shlex
import subprocess
import sys

import pytest

from autolist import cli

TEXT = """\
import jax.numpy as jnp
from os import path, environ
raise SystemExit("the file was run")

def total(xs):
    return xs[0] * jnp.pi, path.sep, environ.data

class Model:
    def step(self):
        def inner(): return self.__gain
        return inner

class Other:
    def step(self): yield 1
"""


@pytest.fixture
def show(tmp_path, capsys):
    def run(suffix="", *options, text=TEXT):
        path = tmp_path / "model.py"
        if text is not None:
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
        status = cli.main(["show", f"{path}{suffix}", *options])
        out, err = capsys.readouterr()
        assert not (out if status else err)
        return status, out + err

    return run


def test_one_function(show):
    line = "return (al.item(xs, 0) * jnp.pi, path.sep, al.attr(environ, 'data'))"
    assert show(":total") == (0, f"def total(xs):\n    {line}\n")


@pytest.mark.parametrize("name", ["inner", "Model.step.inner", "Model.step.<locals>.inner"])
def test_nested_function(show, name):
    assert "al.attr(self, '_Model__gain')" in show(f":{name}")[1]


def test_whole_file(show):
    _, text = show()
    assert [node.name for node in ast.parse(text).body] == ["total", "step", "inner", "step"]
    assert "# Other.step, line 14\n# Runs as written: it is a generator." in text


def test_a_library_module_converts_to_valid_python(capsys):
    assert cli.main(["show", shlex.__file__]) == 0
    assert len(ast.parse(capsys.readouterr().out).body) > 10


def test_diff(show):
    lines = show(":total", "--diff")[1].splitlines()
    assert [line[:14] for line in lines[3:]] == [
        " def total(xs)",
        "-    return (x",
        "+    return (a",
    ]


def test_tree(show):
    assert show(":total", "--tree")[1].startswith("FunctionDef(\n  name='total',")


@pytest.mark.parametrize(
    ("suffix", "text", "message"),
    [
        ("", None, "cannot read"),
        (":totl", TEXT, "has no function `totl`. It has: total"),
        (":step", TEXT, "Choose from: Model.step, Other.step"),
        ("", "x = 1", "defines no functions"),
        ("", "def f():\n    break", "model.py:2: this is not valid Python"),
        ("", b"\n\n# \xff\n", "model.py"),
        ("", TEXT.encode("utf-16"), "model.py"),
    ],
)
def test_errors(show, suffix, text, message):
    status, output = show(suffix, text=text)
    assert status == 1
    assert message in output


def test_as_a_module(tmp_path):
    (tmp_path / "model.py").write_text(TEXT)
    command = [sys.executable, "-m", "autolist", "show", f"{tmp_path / 'model.py'}:total"]
    assert subprocess.check_output(command, text=True).startswith("def total(xs):")
