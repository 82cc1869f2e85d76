"""Peak memory, in MiB: as XLA plans it, and as the operating system sees it."""

import ctypes
import gc
import re
from pathlib import Path

import jax

MIB = 2**20


def compiled(jitted, args, temporary_only=False):
    plan = jitted.lower(*args).compile().memory_analysis()
    outside = plan.argument_size_in_bytes + plan.output_size_in_bytes - plan.alias_size_in_bytes
    return (plan.temp_size_in_bytes + (0 if temporary_only else outside)) / MIB


def resident(call):
    """How far the process grows during the call. None except on a CPU under Linux."""
    reset = Path("/proc/self/clear_refs")
    if jax.default_backend() != "cpu" or not reset.exists():
        return None
    before = held()
    reset.write_text("5")  # Starts this process's high-water mark again.
    jax.block_until_ready(call())
    return _status("VmHWM") - before


def held():
    """The memory that this process holds now. NaN except under Linux."""
    if not Path("/proc/self/status").exists():
        return float("nan")
    gc.collect()
    # Freed pages that the allocator kept would be used again without any growth.
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
    return _status("VmRSS")


def _status(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024
