"""`autolist show` and `autolist explain`."""

import ast
import os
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
        assert len(err.splitlines()) == status
        return status, out + err

    return run


def test_one_function(show):
    line = "return (al.mul(al.item(xs, 0), jnp.pi), path.sep, al.attr(environ, 'data'))"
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
        ("", "", "defines no functions"),
        ("", "def f(): pass\0", "null bytes"),
        ("", "# coding: hex\n" + TEXT, "not a text encoding"),
        ("", "# coding: rot13\n" + TEXT, "not a text encoding"),
        ("", "# coding: undefined\n" + TEXT, "cannot read this file"),
        ("", "# coding: unheard-of\n" + TEXT, "unknown encoding"),
        ("", "# coding: ascii\n# é\n" + TEXT, "can't decode"),
        ("", "\ufeff# coding: latin-1\n" + TEXT, "encoding problem"),
        ("", "# coding: unicode_escape\nx = '\\ud800'", "cannot read this file"),
        pytest.param("", "x = " + "(" * 500, "not valid Python", id="brackets"),
        pytest.param("", "x = " + "-" * 50_000 + "1", "model.py", id="deep"),
        pytest.param("", "def f(): return 0x" + "f" * 5000, "cannot show", id="huge integer"),
        pytest.param("x" * 5000 + ":f", TEXT, "cannot read", id="long name"),
        ("\0", TEXT, "model.py\\x00"),
        ("\nmore", TEXT, "model.py\\nmore"),
        (":a\u2028b", TEXT, "has no function `a\\u2028b`"),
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


@pytest.mark.parametrize("encoding", ["utf-8-sig", "latin-1", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_files_as_people_save_them(show, encoding, newline):
    text = f"# coding: {encoding.removesuffix('-sig')}\n\f\ndef f():\n    return 'é'\n"
    saved = text.replace("\n", newline).encode(encoding)
    assert show(text=saved) == (0, "# f, line 3\ndef f():\n    return 'é'\n")


def test_a_long_elif_chain_outside_the_function(show):
    text = "def f(): return 1\nif x: pass\n" + "elif x: pass\n" * 1100
    assert show(":f", text=text) == (0, "def f():\n    return 1\n")


def test_a_directory(tmp_path, capsys):
    assert cli.main(["show", str(tmp_path)]) == 1
    assert capsys.readouterr().err.startswith(f"autolist: cannot read {tmp_path}: ")


def test_ctrl_c(monkeypatch, capsys):
    def interrupt(*args):
        raise KeyboardInterrupt

    monkeypatch.setattr(ast, "parse", interrupt)
    status = cli.main(["show", __file__])
    monkeypatch.undo()
    assert (status, capsys.readouterr().err) == (130, "autolist: interrupted\n")


def test_no_standard_output(show, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", None)
        assert show() == (1, "autolist: cannot write the output: it is closed\n")


def complaint(tmp_path, stdout, **environment):
    """The one line of a whole process that fails, so that what it says as it exits counts too."""
    (tmp_path / "model.py").write_text("def f(größe): return größe", encoding="utf-8")
    done = subprocess.run(
        [sys.executable, "-m", "autolist", "show", tmp_path / "model.py"],
        stdout=stdout,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | environment,
    )
    assert done.returncode == 1 and not done.stdout
    (line,) = done.stderr.splitlines()
    return line


def test_a_terminal_without_accents(tmp_path):
    line = complaint(tmp_path, subprocess.PIPE, PYTHONIOENCODING="ascii")
    assert "ascii, has no '\\xf6'. Set PYTHONIOENCODING=utf-8" in line


def test_a_closed_pipe(tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as pipe:
        assert "cannot write the output" in complaint(tmp_path, pipe, PYTHONUNBUFFERED="")


SCALED = """\
import jax.numpy as jnp

def scaled(w, xs, start):
    total = start
    for x in xs:
        total += (jnp.exp(w) * x).sum()
    return total

def endless(x):
    path = [x]
    while path[-1] > 1:
        path.append(path[-1] / 2)
    return path

if __name__ == "__main__":
    raise SystemExit("run as a script")
"""
ARGS = "float32[3]", "float32[20]", "0.5"


@pytest.fixture
def explain(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (path := tmp_path / "explained_model.py").write_text(SCALED)

    def run(suffix, *rest):
        status = cli.main(["explain", f"{path}{suffix}", *rest])
        out, err = capsys.readouterr()
        assert len(err.splitlines()) == status
        return status, out + err

    yield run
    sys.modules.pop(path.stem, None)


def test_explain_prints_the_table_or_the_ir(explain):
    status, table = explain(":scaled", *ARGS)
    assert status == 0 and "for x in xs:" in table and "carries total" in table
    (_, before), (_, after) = (explain(":scaled", *ARGS, "--ir", *x) for x in (["trace"], []))
    assert before.index("loop 20 times") < before.index("exp(")
    assert after.index("[exp](") < after.index("loop 20 times")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([""], "name a file and a function"),
        ([":scald"], "has no function `scald`"),
        ([":scaled", "floats[3]"], "`floats[3]` is neither"),
        ([":scaled", "exit()"], "`exit()` is neither"),
        ([":scaled", *ARGS, "--ir", "hosit"], "Choose from: trace, "),
        ([":scaled", "--ir"], "missing 3 required"),
        ([":endless", "float32[]", "--ir"], "capacity"),
    ],
)
def test_explain_says_what_is_wrong(explain, arguments, message):
    status, text = explain(*arguments)
    assert status == 1 and message in text
