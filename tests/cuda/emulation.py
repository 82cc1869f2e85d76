"""The CUDA back end on a machine with no GPU.

All of it runs as it would on one, up to the driver. That is `stand_in.c`, which is handed the PTX,
and runs the same kernel compiled for the CPU.
"""

import contextlib
import ctypes
import functools
import importlib.metadata
import os
import re
import subprocess
import tempfile
from pathlib import Path
from unittest import mock

import jax
from jax.interpreters import mlir

from autolist.backends.codegen.scalar.code import BITS
from autolist.backends.cpu import handler, machine
from autolist.backends.cuda import compiler, driver, ptx
from autolist.backends.native import kernel

ARCHITECTURES = "sm_80", "sm_90"
_ACCESS = re.compile(
    r"(%t\d+) = getelementptr inbounds (.+), ptr (%m\d+|@c\d+), .+\n(?=(store )|%\w+ = load )"
)


def installed(package, file):
    return importlib.metadata.distribution(package).locate_file(f"nvidia/{file}")


@functools.cache
def _folder():
    return tempfile.TemporaryDirectory()


@functools.cache
def stand_in():
    import llvmlite.binding as llvm

    library = Path(_folder().name, "libcuda.so.1")
    headers = installed("nvidia-cuda-runtime-cu12", "cuda_runtime/include"), jax.ffi.include_dir()
    options = "-O1 -shared -fPIC -Wall -Werror -Wno-unused-function".split()
    source = Path(__file__).with_name("stand_in.c")
    includes = [f"-I{folder}" for folder in headers]
    subprocess.run(["cc", *options, *includes, source, "-lm", "-o", library], check=True)
    functions = ctypes.CDLL(str(library))
    for name in "stand_in_block", "stand_in_lane", "stand_in_access", "stand_in_execute":
        llvm.add_symbol(name, _address(getattr(functions, name)))
    return functions


def variable(name, type=ctypes.c_int):
    return type.in_dll(stand_in(), f"stand_in_{name}")


@contextlib.contextmanager
def setting(name, value, type=ctypes.c_int):
    found = variable(name, type)
    before, found.value = found.value, value
    try:
        yield
    finally:
        found.value = before


def complaint():
    """What the stand-in has first found fault with since the last call, if anything."""
    text = variable("complaint", ctypes.c_char * 200)
    found, text.value = text.value.decode(), b""
    return found


def _address(function):
    return ctypes.cast(function, ctypes.c_void_p).value


def assembled(code, architecture):
    """What `ptxas` reports of the registers and the memory that a kernel needs."""
    ptxas = installed("nvidia-cuda-nvcc-cu12", "cuda_nvcc/bin/ptxas")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.ptx").write_text(code)
        command = [ptxas, "--verbose", f"--gpu-name={architecture}", "kernel.ptx"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stderr


def for_the_cpu(text):
    """The kernel, with an emulated thread index, and reporting each access to XLA's memory."""
    given = re.findall(r"%m\d+", re.search(r"@body\(.*", text)[0])

    def reported(access):
        address, type, memory, is_store = access.groups()
        arguments = f"ptr {address}, i64 {BITS[type] // 8}, i32 {int(bool(is_store))}"
        return access[0] + f"call void @stand_in_access({arguments})\n" * (memory in given)

    text, count = _ACCESS.subn(reported, text)
    assert count == len(re.findall(r"^store | = load ", text, re.MULTILINE))
    for old, new in {
        "llvm.nvvm.read.ptx.sreg.ctaid.x": "stand_in_block",
        "llvm.nvvm.read.ptx.sreg.tid.x": "stand_in_lane",
        "ptx_kernel": "internal",
        "@__nv_": "@",
    }.items():
        text = text.replace(old, new)
    lines = [text, "declare void @stand_in_access(ptr, i64, i32)"]
    lines.append(f"define void {handler.NAME}(ptr %arguments) {{")
    for k in range(len(given)):
        lines.append(f"%entry{k} = getelementptr ptr, ptr %arguments, i64 {k}")
        lines += [f"%place{k} = load ptr, ptr %entry{k}", f"%p{k} = load ptr, ptr %place{k}"]
    pointers = ", ".join(f"ptr %p{k}" for k in range(len(given)))
    return "\n".join([*lines, f"call void @{compiler.ENTRY}({pointers})", "ret void }"])


class Device:
    """What has been launched since it was made."""

    def __init__(self):
        self._count, self._threads = variable("launches"), variable("threads", ctypes.c_long * 64)
        self._count.value = 0

    @property
    def launches(self):
        return self._count.value

    @property
    def threads(self):
        """For each of the first 64 launches, the threads that stored something."""
        return self._threads[: self.launches]


@contextlib.contextmanager
def emulated(architectures=ARCHITECTURES):
    """Each kernel that is compiled meanwhile must also assemble for these architectures."""
    compiled, registered = ptx.compiled, machine.registered

    def compiled_twice(text):
        code = compiled(text)
        for architecture in architectures:
            assembled(code, architecture)
        stand_in().stand_in_provide(code.encode(), machine.function(for_the_cpu(text)))
        return code

    def registered_for_the_cpu(text, platform="cpu", name=None):
        if platform == "CUDA":
            text = text.replace(f"ptr {handler.NAME}", "internal ptr @on_gpu")
            text += f"""
                declare ptr @stand_in_execute(ptr, ptr)
                define ptr {handler.NAME}(ptr %frame) {{
                  %error = call ptr @stand_in_execute(ptr %frame, ptr @on_gpu)
                  ret ptr %error
                }}"""
        return registered(text, "cpu", name)

    def lower_as(platform):
        rule = functools.partial(kernel.lower_for, platform)
        mlir.register_lowering(kernel.KERNEL, rule, platform="cpu")

    with (
        mock.patch.dict(os.environ, AUTOLIST_BACKEND="cuda", AUTOLIST_TARGET="gpu"),
        mock.patch.object(driver, "FILE", stand_in()._name),
        mock.patch.object(ptx, "compiled", compiled_twice),
        mock.patch.object(machine, "registered", registered_for_the_cpu),
    ):
        lower_as("cuda")
        try:
            yield Device()
        finally:
            lower_as("cpu")
    assert not complaint()
