"""What pays on which kind of device."""

from __future__ import annotations

import dataclasses
import os
from typing import Literal

import jax

from autolist import causes
from autolist.errors import FinalError

TARGET_VARIABLE = "AUTOLIST_TARGET"
BACKEND_VARIABLE = "AUTOLIST_BACKEND"

#: JAX's names for the devices that have native kernels.
Platform = Literal["cpu", "cuda"]


@dataclasses.dataclass(frozen=True)
class Target:
    #: Whether each operation of each iteration is launched by itself, as on a GPU.
    launches_kernels: bool
    #: An iteration that computes more bytes than this keeps the device busy unaided.
    largest_row: int
    #: The most bytes that one vectorised value may take.
    largest_block: int
    unroll: int
    #: The device for which a nest may become a native kernel, if it may.
    native: Platform | None = None


CPU = Target(launches_kernels=False, largest_row=2**15, largest_block=2**23, unroll=1)
GPU = Target(launches_kernels=True, largest_row=2**20, largest_block=2**24, unroll=8)


def current() -> Target:
    name = os.environ.get(TARGET_VARIABLE) or ("cpu" if jax.default_backend() == "cpu" else "gpu")
    if name not in ("cpu", "gpu"):
        details = {"variable": TARGET_VARIABLE, "expected": "cpu or gpu"}
        raise FinalError(causes.BAD_ENVIRONMENT.of(value=name, **details).message())
    backend = os.environ.get(BACKEND_VARIABLE) or "native"
    if backend not in ("native", "lax", "cuda"):
        details = {"variable": BACKEND_VARIABLE, "expected": "native, lax or cuda"}
        raise FinalError(causes.BAD_ENVIRONMENT.of(value=backend, **details).message())
    if name == "gpu":  # CUDA kernels stay off unless asked for, until a real GPU has checked them.
        return dataclasses.replace(GPU, native="cuda" if backend == "cuda" else None)
    return dataclasses.replace(CPU, native=None if backend == "lax" else "cpu")
