"""Converted code in a real notebook kernel, prompt, debugger, coverage run and type checker."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from jupyter_client import KernelManager

ROOT = Path(__file__).parent.parent
ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT), "NO_COLOR": "1"}

PROGRAM = """\
import jax, jax.numpy as jnp
import autolist

@autolist.convert
def total(xs):
    result = 0.0
    for x in xs:
        if x > 9:
            result += x
        if x > 100:
            break
    if len(xs) == 0:
        result = None
    return result

"""


@pytest.fixture
def python(tmp_path):
    def run(*args, typed=""):
        done = subprocess.run(
            [sys.executable, *args],
            input=typed,
            cwd=tmp_path,
            env=ENVIRONMENT,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        return done.stdout

    return run


@pytest.fixture
def cell(tmp_path):
    """Runs a cell in an IPython kernel, and gives its result or error."""
    manager = KernelManager(transport="ipc", ip=str(tmp_path / "k"))
    manager.kernel_spec.argv[0] = sys.executable
    manager.start_kernel(env=ENVIRONMENT | {"IPYTHONDIR": str(tmp_path)})
    client = manager.client()
    client.start_channels()

    def run(code):
        shown = {}

        def collect(message):
            if message["msg_type"] in ("execute_result", "error"):
                shown.update(message["content"].get("data", message["content"]))

        client.execute_interactive(code, output_hook=collect, timeout=120)
        return shown

    try:
        client.wait_for_ready(timeout=120)
        yield run
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def test_a_notebook(cell):
    call = "float(jax.jit(total)(jnp.arange(20.0)))"
    assert cell(PROGRAM + call)["text/plain"] == "145.0"
    cell("old = total")
    assert cell("%time pass\n" + PROGRAM.replace("> 9", "> 17") + call)["text/plain"] == "37.0"
    assert cell("float(old(jnp.arange(20.0)))")["text/plain"] == "145.0"

    cell("@autolist.convert\ndef run(xs):\n    return sum([step(x) for x in xs])")
    for factor in (1, 2):
        cell(f"def step(x):\n    return {factor} * x if x > 9 else 0.0")
        assert cell("float(run(jnp.arange(20.0)))")["text/plain"] == str(145.0 * factor)

    shown = cell("autolist.explain(total, jnp.arange(20.0))")
    assert "while_loop" in shown["text/plain"]
    assert "for x in xs" in shown["text/html"] and "al.for_" in shown["text/html"]

    error = cell("total(['text'])")
    lines = re.sub(r"\x1b\[[\d;]*m", "", "\n".join(error["traceback"]))
    assert error["ename"] == "TypeError" and re.search(r"-> +\d+ +if x > 17:", lines), lines


def test_the_prompt_and_exec_work_or_say_why_not(python):
    typed = PROGRAM + "print('total', jax.jit(total)(jnp.arange(20.0)))\n"
    typed += "exec('def made(x): return x')\nautolist.convert(made)(1)\n"
    output = python("-i", typed=typed)
    # From 3.13 on, Python keeps what is typed at its prompt.
    expected = "total 145.0" if sys.version_info >= (3, 13) else "Python kept no source for `total`"
    assert expected in output
    assert "Python kept no source for `made`. Define it in a file or a notebook cell" in output


SENDER = """
import pickle, cloudpickle

class Scaler:
    def apply(self, x):
        return 2 * x if x > 0 else x

@autolist.convert(capacity=30)
def count_down(x, depth):
    path = [x]
    while path[-1] > 0:
        path.append(path[-1] - 1)
    return Scaler().apply(total(jnp.ones(20) * sum(path))) if depth == 0 else count_down(x, 0)

assert pickle.loads(pickle.dumps(count_down)) is count_down
with open("sent", "wb") as file:
    cloudpickle.dump(count_down, file)
"""
RECEIVER = """
import pickle, jax
with open("sent", "rb") as file:
    fn = pickle.load(file)
print(fn.__qualname__, jax.jit(fn, static_argnums=1)(4.0, 1))
"""


def test_cloudpickle_sends_a_script_function_with_its_source(python, tmp_path):
    (tmp_path / "sender.py").write_text(PROGRAM + SENDER)
    assert python("sender.py") == ""
    (tmp_path / "sender.py").unlink()
    assert python("-c", RECEIVER) == "count_down 400.0\n"


def test_pdb_stops_inside_a_loop(python, tmp_path):
    script = PROGRAM + "with jax.disable_jit():\n    total(jnp.arange(20.0))\n"
    (tmp_path / "script.py").write_text(script + "total(jnp.arange(20.0))\n")
    commands = [
        "tbreak 9, x == 12",
        "continue",
        "p 'values', float(x), float(result)",
        "tbreak 18",
        "continue",
        "tbreak 8",
        "continue",
        "p 'staged', isinstance(x, jax.core.Tracer)",
        "quit",
    ]
    output = python("-m", "pdb", "script.py", typed="\n".join(commands) + "\n")
    assert "script.py(9)total()\n-> result += x" in output
    assert "('values', 12.0, 21.0)" in output and "('staged', True)" in output


def test_coverage_counts_the_users_lines(python, tmp_path):
    (tmp_path / "script.py").write_text(PROGRAM + "total(jnp.arange(20.0))\n")
    assert python("-m", "coverage", "run", "--include=script.py", "script.py") == ""
    python("-m", "coverage", "json", "-q")
    (report,) = json.loads((tmp_path / "coverage.json").read_text())["files"].values()
    assert report["missing_lines"] == [13]


TYPED = """\
import autolist

@autolist.convert
def bare(x: int, *, name: str = "") -> list[int]: return [x]

@autolist.convert(capacity=3)
@autolist.pure
def with_options(x: int, *, name: str = "") -> list[int]: return [x]

reveal_type(bare)
reveal_type(with_options)
bare("text")
"""


def test_mypy_sees_the_original_signature(python, tmp_path):
    (tmp_path / "script.py").write_text(TYPED)
    skipped = "jax.*,numpy.*,autolist.runtime.*"  # Reading these would take most of a minute.
    (tmp_path / "mypy.ini").write_text(
        f"[mypy]\nmypy_path = {ROOT}\nfollow_imports = silent\n"
        f"[mypy-{skipped}]\nfollow_imports = skip\nfollow_imports_for_stubs = True\n"
    )
    output = python("-m", "mypy", "script.py").replace("builtins.", "")
    assert output.count('"def (x: int, *, name: str =) -> list[int]"') == 2
    assert 'Argument 1 to "bare" has incompatible type "str"' in output
