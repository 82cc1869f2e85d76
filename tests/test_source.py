"""Finding a function's source: files as people save them, edits, notebooks and lambdas."""

import ast
import functools
import importlib.util
import linecache
import os
import py_compile
import zipfile
import zipimport

import pytest

from autolist.conversion import generated_source
from autolist.errors import ConversionError
from tests.converters.plain_operators import convert

TEXT = '''\
import math
class Owner:
    def f(self, größe):
        text = """é
under-indented"""
# a comment in the margin
        if größe:
            return text, math.floor(größe)
f = Owner.f
'''

SAVED = {
    "plain": TEXT.encode(),
    "crlf": TEXT.replace("\n", "\r\n").encode(),
    "cr": TEXT.replace("\n", "\r").encode(),
    "tabs": TEXT.replace("    ", "\t").encode(),
    "bom": TEXT.encode("utf-8-sig"),
    "coding line": ("# coding: latin-1\n" + TEXT).encode("latin-1"),
    "form feed": ("\f\n# \u2028\n" + TEXT).encode(),
    "no last newline": TEXT.rstrip().encode(),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "module.py"


def load(path, data):
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    module = importlib.util.module_from_spec(importlib.util.spec_from_file_location("m", path))
    exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
    return module


@pytest.mark.parametrize("form", SAVED)
def test_files_as_people_save_them(path, form):
    f = load(path, SAVED[form]).f
    assert convert(f) is not f
    assert convert(f)(None, 1.5) == ("é\nunder-indented", 1)


def load_zipped(archive, files):
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as bundle:
        for name, data in files.items():
            bundle.writestr(name, data)
    spec = zipimport.zipimporter(str(archive)).find_spec("m")
    module = importlib.util.module_from_spec(spec)
    exec(spec.loader.get_code("m"), vars(module))
    return module


@pytest.mark.parametrize("name", ["m.py", "m/__init__.py"])
@pytest.mark.parametrize("form", SAVED)
def test_the_same_files_in_a_zip_archive(tmp_path, form, name):
    f = load_zipped(tmp_path / "bundle.zip", {name: SAVED[form]}).f
    assert convert(f) is not f
    assert convert(f)(None, 1.5) == ("é\nunder-indented", 1)
    line = linecache.getline(f.__code__.co_filename, f.__code__.co_firstlineno)
    assert line.strip() == "def f(self, größe):"


def test_a_zip_archive_with_bytecode(tmp_path, path):
    path.write_bytes(SAVED["coding line"])
    unchecked = py_compile.PycInvalidationMode.UNCHECKED_HASH
    py_compile.compile(path, tmp_path / "m.pyc", "elsewhere/m.py", invalidation_mode=unchecked)
    files = {"m.pyc": (tmp_path / "m.pyc").read_bytes()}
    with pytest.raises(ConversionError, match="Python kept no source for `f`"):
        convert(load_zipped(tmp_path / "bare.zip", files).f)
    f = load_zipped(tmp_path / "both.zip", files | {"m.py": path.read_bytes()}).f
    assert convert(f)(None, 1.5) == ("é\nunder-indented", 1)


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:50], lambda data: data[:34] + b"\xff" * len(data), None],
    ids=["emptied", "cut", "overwritten", "removed"],
)
def test_a_zip_archive_that_was_damaged_since(tmp_path, damage):
    archive = tmp_path / "bundle.zip"
    f = load_zipped(archive, {"m.py": TEXT}).f
    archive.write_bytes(damage(archive.read_bytes())) if damage else archive.unlink()
    with pytest.raises(ConversionError, match=r"m\.py:3: .*`f`"):
        convert(f)


@pytest.mark.parametrize(
    "data", [b"# coding: hex\n", b"# coding: undefined\n", b"# coding: no\n", b"\n\n\xff"]
)
def test_a_file_that_is_no_longer_text_is_refused(path, data):
    f = load(path, "def f(): return 1\n").f
    path.write_bytes(data)
    with pytest.raises(ConversionError, match=r"module\.py:1: .*`f`"):
        convert(f)


@pytest.mark.parametrize("edit", ["x + 1.0", "x + True", "x - 1", "y + 1", "x +", "x + 1\n\0"])
def test_an_edited_file_is_refused(path, edit):
    f = load(path, "def f(x):\n    return lambda: x + 1\n").f
    path.write_text(f"def f(x):\n    return lambda: {edit}\n")
    with pytest.raises(ConversionError, match=r"module\.py:1: .*`f`.* edited"):
        convert(f)


def test_an_edit_elsewhere_does_no_harm(path):
    f = load(path, "def f(x):\n    return x + 1\n").f
    path.write_text("def f(x):\n    return x  +  1  # Tidied.\nprint('more')\n")
    assert convert(f)(1) == 2


def test_a_reloaded_file_is_read_again(path):
    assert convert(load(path, "def f(): return 1\n").f)() == 1
    assert convert(load(path, "def f(): return 22\n").f)() == 22


def test_nested_functions_outlive_their_file(path):
    outer = convert(load(path, "def f():\n    return lambda x: x or 7, lambda x: x or 8\n").f)
    os.remove(path)
    linecache.clearcache()
    assert [convert(inner)(0) for inner in outer()] == [7, 8]


def test_no_source():
    namespace = {}
    exec("def f(): return 1", namespace)
    with pytest.raises(ConversionError, match=r"<string>:1: Python kept no source for `f`"):
        convert(namespace["f"])


def test_lambdas_on_one_line(path):
    module = load(path, "fs = [lambda: 1, lambda: 2, lambda: lambda: 3, lambda a=lambda: 4: a]\n")
    one, two, three, four = map(convert, module.fs)
    assert [one(), two(), convert(module.fs[2]())(), three()(), convert(four())()] == [
        1,
        2,
        3,
        3,
        4,
    ]


def test_decorators_and_wrapped_are_ignored():
    def doubled(fn):
        @functools.wraps(fn)
        def wrapper(x):
            return 2 * fn(x)

        return wrapper

    @doubled
    def f(x):
        return x or 5

    assert (convert(f)(0), convert(f.__wrapped__)(0)) == (10, 5)


def test_asserts_that_pytest_rewrote():
    def f(x):
        assert x > 0, "negative"
        return x

    assert "@pytest_ar" in f.__code__.co_names
    assert "al.assert_(al.compare(x, '>', 0)" in generated_source(f)
    assert convert(f)(1) == 1


def test_a_notebook_compiles_each_statement_alone(monkeypatch):
    text, namespace = "import math\nawait g()\ndef f(x):\n    return math.floor(x) or 2\n", {}
    monkeypatch.setitem(linecache.cache, "<cell>", (0, None, text.splitlines(True), "<cell>"))
    for statement in ast.parse(text).body[::2]:
        exec(compile(ast.Module([statement], []), "<cell>", "exec"), namespace)
    assert convert(namespace["f"])(0.5) == 2
