"""Turning a module's text into PTX, which the driver compiles for whichever GPU runs it."""

from __future__ import annotations

import functools
import importlib.util
import os
import shutil
import threading
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from llvmlite.binding import TargetMachine

#: The compute capability that the PTX is for. It runs on all later ones too.
CAPABILITY = 7, 5
_LIBDEVICE = "nvvm/libdevice/libdevice.10.bc"
_lock = threading.Lock()


@functools.cache
def libdevice() -> bytes:
    """NVIDIA's `exp`, `sin` and so on, which XLA uses too: from pip's packages or a toolkit."""
    packages = importlib.util.find_spec("nvidia")
    folders = packages and packages.submodule_search_locations or ()
    roots = [root for folder in folders for root in sorted(Path(folder).iterdir())]
    roots += [Path(os.environ[name]) for name in ("CUDA_HOME", "CUDA_PATH") if name in os.environ]
    roots += [Path(found).resolve().parent.parent for found in [shutil.which("ptxas")] if found]
    for root in *roots, Path("/usr/local/cuda"):
        if (root / _LIBDEVICE).is_file():
            return (root / _LIBDEVICE).read_bytes()
    raise OSError(f"{_LIBDEVICE} is neither among NVIDIA's Python packages nor under CUDA_HOME")


@functools.cache
def machine() -> TargetMachine:
    import llvmlite.binding as llvm

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple("nvptx64-nvidia-cuda")
    # Version 7.0 of PTX is known to every driver that JAX accepts.
    return target.create_target_machine(
        "sm_{}{}".format(*CAPABILITY), "+ptx70", codemodel="default"
    )


def compiled(text: str) -> str:
    import llvmlite.binding as llvm

    target = machine()
    head = f'target datalayout = "{target.target_data}"\ntarget triple = "{target.triple}"\n'
    with (
        _lock,
        llvm.create_context() as context,
        llvm.parse_assembly(head + text, context) as module,
    ):
        if "@__nv_" in text:
            library = llvm.parse_bitcode(libdevice(), context)
            library.triple, library.data_layout = module.triple, module.data_layout
            names = [x.name for x in library.functions if not x.is_declaration]
            module.link_in(library)
            for function in module.functions:  # So that those which are not called are dropped.
                if function.name in names:
                    function.linkage = "internal"
        module.verify()
        options = llvm.create_pipeline_tuning_options(speed_level=2)
        options.loop_vectorization = options.slp_vectorization = False
        passes = llvm.create_pass_builder(target, options)
        passes.getModulePassManager().run(module, passes)
        return str(target.emit_assembly(module))
