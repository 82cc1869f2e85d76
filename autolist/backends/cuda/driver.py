"""The few calls of the CUDA driver that Python makes. Their signatures are those of `cuda.h`.

A kernel is loaded as a *library*, which belongs to no context. The driver puts it on a device when
it is first launched on one of that device's streams.
"""

from __future__ import annotations

import ctypes
from ctypes import POINTER, byref, c_char_p, c_int, c_uint, c_void_p

from autolist.backends.cuda.ptx import CAPABILITY

FILE = "libcuda.so.1"
#: `CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR` and `_MINOR`.
_CAPABILITY_ATTRIBUTES = 75, 76
_NO_OPTIONS = None, None, 0
_OPTIONS = c_void_p, c_void_p, c_uint
_SIGNATURES = {
    "cuInit": (c_uint,),
    "cuGetErrorName": (c_int, POINTER(c_char_p)),
    "cuDeviceGetCount": (POINTER(c_int),),
    "cuDeviceGet": (POINTER(c_int), c_int),
    "cuDeviceGetAttribute": (POINTER(c_int), c_int, c_int),
    "cuLibraryLoadData": (POINTER(c_void_p), c_char_p, *_OPTIONS, *_OPTIONS),
    "cuLibraryGetKernel": (POINTER(c_void_p), c_void_p, c_char_p),
}


class Driver:
    """Raises `OSError` if there is none, or if a GPU is too old."""

    def __init__(self) -> None:
        self._functions = ctypes.CDLL(FILE)
        for name, types in _SIGNATURES.items():
            if not hasattr(self._functions, name):
                raise OSError(f"the driver has no `{name}`, so it is older than CUDA 12")
            getattr(self._functions, name).argtypes = types
        self._call("cuInit", 0)
        for ordinal in range(self._number("cuDeviceGetCount")):
            device = self._number("cuDeviceGet", ordinal)
            found = [
                self._number("cuDeviceGetAttribute", x, device) for x in _CAPABILITY_ATTRIBUTES
            ]
            if tuple(found) < CAPABILITY:
                message = "GPU {} has compute capability {}.{}, and they need {}.{}"
                raise OSError(message.format(ordinal, *found, *CAPABILITY))
        #: The handle of each kernel, by its PTX. The driver may read that until it is unloaded.
        self._kernels: dict[bytes, int] = {}

    def _call(self, name: str, *args: object) -> None:
        if status := getattr(self._functions, name)(*args):
            self._functions.cuGetErrorName(status, byref(words := c_char_p()))
            raise OSError(f"`{name}` failed with {words.value.decode() if words.value else status}")

    def _number(self, name: str, *args: int) -> int:
        self._call(name, byref(number := c_int()), *args)
        return number.value

    def address(self, name: str) -> int:
        """That of a function of the driver's, for machine code to call."""
        return ctypes.cast(getattr(self._functions, name), c_void_p).value or 0

    def kernel(self, ptx: str, entry: str) -> int:
        """A `CUkernel`, which lasts as long as the process: XLA cannot forget a handler."""
        if (code := ptx.encode()) not in self._kernels:
            library, kernel = c_void_p(), c_void_p()
            self._call("cuLibraryLoadData", byref(library), code, *_NO_OPTIONS, *_NO_OPTIONS)
            self._call("cuLibraryGetKernel", byref(kernel), library, entry.encode())
            self._kernels[code] = kernel.value or 0
        return self._kernels[code]
