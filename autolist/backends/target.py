"""What pays on which kind of device."""

from __future__ import annotations

import dataclasses
import os

import jax

from autolist import causes
from autolist.errors import FinalError

TARGET_VARIABLE = "AUTOLIST_TARGET"
BACKEND_VARIABLE = "AUTOLIST_BACKEND"


@dataclasses.dataclass(frozen=True)
class Target:
    #: Whether each operation of each iteration is launched by itself, as on a GPU.
    launches_kernels: bool
    #: An iteration that computes more bytes than this keeps the device busy unaided.
    largest_row: int
    #: The most bytes that one vectorised value may take.
    largest_block: int
    unroll: int
    #: Whether a nest may become a native kernel.
    is_native: bool = False


CPU = Target(launches_kernels=False, largest_row=2**15, largest_block=2**23, unroll=1)
GPU = Target(launches_kernels=True, largest_row=2**20, largest_block=2**24, unroll=8)


def current() -> Target:
    name = os.environ.get(TARGET_VARIABLE) or ("cpu" if jax.default_backend() == "cpu" else "gpu")
    if name not in ("cpu", "gpu"):
        details = {"variable": TARGET_VARIABLE, "expected": "cpu or gpu"}
        raise FinalError(causes.BAD_ENVIRONMENT.of(value=name, **details).message())
    backend = os.environ.get(BACKEND_VARIABLE) or "native"
    if backend not in ("native", "lax"):
        details = {"variable": BACKEND_VARIABLE, "expected": "native or lax"}
        raise FinalError(causes.BAD_ENVIRONMENT.of(value=backend, **details).message())
    return GPU if name == "gpu" else dataclasses.replace(CPU, is_native=backend == "native")
