"""Turning a module's text into machine code for this processor, and giving that to XLA."""

from __future__ import annotations

import ctypes
import functools
import hashlib
import platform
import re
import sys
import threading
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import jax

from autolist import causes
from autolist.backends.codegen.arrays.arithmetic import LIBRARY
from autolist.backends.codegen.scalar.text import SHARE
from autolist.backends.cpu import handler, threads
from autolist.errors import StagingWarning

if TYPE_CHECKING:
    from llvmlite.binding import TargetMachine

_PROCESSORS = "x86_64", "aarch64", "arm64"
#: What LLVM may call besides, in place of an instruction that the processor lacks.
_SUPPORT = "pow fmod floor ceil rint round sqrt fma".split()
#: LLVM 22 shortens AVX-512's `vpmov*2m` and `kmov` to a `vmovmsk`, which may then read the wrong
#: register (llvm-project issue 191304). Code that may have one is compiled again without the two
#: extensions that have `vpmov*2m`. These are its bytes, after a VEX prefix of either length.
_MOVMSK = re.compile(rb"(?:\xc5|\xc4.)[\x78\x79\x7c\x7d\xf8\xf9\xfc\xfd][\x50\xd7]", re.DOTALL)
_NO_SIGN_MASKS = "-avx512dq,-avx512bw"
_lock = threading.Lock()


class _Machine:
    def __init__(self) -> None:
        if sys.platform not in ("linux", "darwin") or platform.machine() not in _PROCESSORS:
            raise OSError(f"{sys.platform} on {platform.machine()} is not supported")
        import llvmlite.binding as llvm

        self.llvm = llvm
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        _require_known_interface()
        process = ctypes.CDLL(None)
        functions = [name + width for name in (*LIBRARY, *_SUPPORT) for width in ("", "f")]
        for name in *functions, *threads.SYMBOLS:  # LLVM ends the process if it misses one.
            if not hasattr(process, name):
                raise OSError(f"the C library has no `{name}`")
        llvm.check_jit_execution()
        # The engine owns its target machine, and all code for as long as the process lives: XLA
        # has no way to forget a handler.
        target = functools.partial(
            llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine,
            cpu=llvm.get_host_cpu_name(),
            jit=True,
        )
        features = llvm.get_host_cpu_features().flatten()
        self.target = target(features=features)
        is_affected = llvm.llvm_version_info[0] >= 22 and "+avx512vl" in features
        self.without_sign_masks = is_affected and target(features=f"{features},{_NO_SIGN_MASKS}")
        self.engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), self.target)
        self.names: set[str] = set()

    def load(self, name: str, text: str, platform: str | None) -> None:
        if SHARE in text and SHARE not in self.names:
            self._add(threads.text())
            self.names.add(SHARE)
        self._add(text.replace(handler.NAME, f"@{name}"))
        if platform is not None:
            function = ctypes.cast(self.engine.get_function_address(name), ctypes.CFUNCTYPE(None))
            jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(function), platform=platform)
        self.names.add(name)

    def _add(self, text: str) -> None:
        code = self._compiled(text, self.target)
        if self.without_sign_masks and _MOVMSK.search(code):
            code = self._compiled(text, self.without_sign_masks)
        self.engine.add_object_file(self.llvm.ObjectFileRef.from_data(code))
        self.engine.finalize_object()

    def _compiled(self, text: str, target: TargetMachine) -> bytes:
        llvm = self.llvm
        head = f'target datalayout = "{target.target_data}"\ntarget triple = "{target.triple}"\n'
        with llvm.create_context() as context, llvm.parse_assembly(head + text, context) as module:
            module.verify()
            options = llvm.create_pipeline_tuning_options(speed_level=2)
            options.loop_vectorization = options.slp_vectorization = True
            passes = llvm.create_pass_builder(target, options)
            passes.getModulePassManager().run(module, passes)
            return bytes(target.emit_object(module))


def _require_known_interface() -> None:
    """XLA accepts handlers of older versions for a year or more, and says in its header which."""
    folder = Path(jax.ffi.include_dir(), "xla", "ffi", "api")
    found = re.findall(
        r"define XLA_FFI_API_M(?:AJ|IN)OR (\d+)", (folder / "c_api.h").read_text("utf-8")
    )
    version = tuple(map(int, found))
    if version[:1] != handler.VERSION[:1] or version < handler.VERSION:
        raise OSError(f"version {'.'.join(found)} of XLA's interface is not known")


@functools.cache
def _started() -> _Machine | str:
    try:
        return _Machine()
    except (ImportError, OSError, RuntimeError, AttributeError) as error:
        problem = " ".join(str(error).split())
    warnings.warn(causes.NO_KERNELS.of(problem=problem).message(), StagingWarning, stacklevel=1)
    return problem


def problem() -> str | None:
    """Why no kernel can run in this process, if none can. The first call warns of it."""
    with _lock:
        return found if isinstance(found := _started(), str) else None


def name_for(text: str) -> str:
    """A hash, so that a program from JAX's persistent cache finds the right kernel."""
    return f"autolist_{hashlib.sha256(text.encode()).hexdigest()[:32]}"


def registered(text: str, platform: str = "cpu", name: str | None = None) -> str:
    """The name under which XLA can call this module, in its programs for `platform`."""
    _loaded(name := name or name_for(text), text, platform)
    return name


def function(text: str) -> Callable[[bytes], None]:
    """The entry of a module that Python is to call. Other threads can run meanwhile."""
    return ctypes.CFUNCTYPE(None, ctypes.c_char_p)(_loaded(name_for(text), text, None))


def _loaded(name: str, text: str, platform: str | None) -> int:
    """The address of its entry."""
    with _lock:
        machine = _started()
        assert isinstance(machine, _Machine)
        if name not in machine.names:
            machine.load(name, text, platform)
        return int(machine.engine.get_function_address(name))
