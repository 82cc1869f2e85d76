"""The function that XLA calls on the host, in LLVM's text. It puts the launches on XLA's stream.

It waits for nothing and allocates nothing. The structures and offsets are those of
`xla/ffi/api/c_api.h`, on a 64-bit machine.
"""

from __future__ import annotations

import functools
import threading
import warnings

from autolist import causes
from autolist.backends.cpu import handler, machine
from autolist.backends.cuda import compiler, ptx
from autolist.backends.cuda.driver import Driver
from autolist.errors import StagingWarning

#: In a call frame, the table of XLA's functions and the context of this call.
_API, _CONTEXT = 16, 24
#: In that table.
_ERROR_CREATE, _STREAM_GET = 48, 80
_INTERNAL_ERROR = 13
_FAILURE = "autolist could not launch a CUDA kernel (%s). Unset AUTOLIST_BACKEND to use XLA alone"
_UNKNOWN = "an unknown error"
_ROOM = 256
_lock = threading.Lock()


@functools.cache
def _started() -> Driver | str:
    try:
        driver = Driver()
        ptx.libdevice()
        ptx.machine()
        return driver
    except (OSError, RuntimeError) as error:
        problem = " ".join(str(error).split())
    warnings.warn(causes.NO_CUDA.of(problem=problem).message(), StagingWarning, stacklevel=1)
    return problem


def problem() -> str | None:
    """Why no CUDA kernel can run in this process, if none can. The first call warns of it."""
    with _lock:
        return machine.problem() or (found if isinstance(found := _started(), str) else None)


def registered(schedule: compiler.Schedule) -> str:
    """The name under which XLA can call these launches."""
    with _lock:
        driver = _started()
        assert isinstance(driver, Driver)
        kernels = [_kernel(driver, launch.text) for launch in schedule.launches]
    # The handler's own text has addresses in it, which differ from one process to the next.
    name = machine.name_for(repr(schedule))
    return machine.registered(_text(driver, schedule, kernels), "CUDA", name)


@functools.lru_cache(256)
def _kernel(driver: Driver, text: str) -> int:
    return driver.kernel(ptx.compiled(text), compiler.ENTRY)


def _at(address: int) -> str:
    return f"inttoptr (i64 {address} to ptr)"


def _text(driver: Driver, schedule: compiler.Schedule, kernels: list[int]) -> str:
    most = max([1, *(len(launch.pointers) for launch in schedule.launches)])
    lines = []
    for n, (launch, kernel) in enumerate(zip(schedule.launches, kernels, strict=True)):
        # The driver takes the address of each argument, and has copied them all when it returns.
        for k, pointer in enumerate(launch.pointers):
            lines += [
                f"%data{n}.{k} = {handler.address(pointer)}",
                f"call void @pass(ptr %values, ptr %arguments, i64 {k}, ptr %data{n}.{k})",
            ]
        grid = f"i32 {-(-launch.threads // compiler.BLOCK)}, i32 1, i32 1"
        lines += [
            f"%status{n} = call i32 {_at(driver.address('cuLaunchKernel'))}(ptr {_at(kernel)},",
            f"  {grid}, i32 {compiler.BLOCK}, i32 1, i32 1, i32 0,",
            "  ptr %stream, ptr %arguments, ptr null)",
            f"%has_failed{n} = icmp ne i32 %status{n}, 0",
            f"br i1 %has_failed{n}, label %failed{n}, label %launched{n}",
            f"failed{n}:",
            f"%error{n} = call ptr @error(ptr %api, i32 %status{n})",
            f"ret ptr %error{n}",
            f"launched{n}:",
        ]
    launches = "\n".join(lines)
    return f"""
@failure = private constant [{len(_FAILURE) + 1} x i8] c"{_FAILURE}\\00"
@unknown = private constant [{len(_UNKNOWN) + 1} x i8] c"{_UNKNOWN}\\00"
declare i32 @snprintf(ptr, i64, ptr, ...)

; Each starts with its size up to the end of its last field, and a list of extensions.
%StreamGet = type {{i64, ptr, ptr, ptr}}
%ErrorCreate = type {{i64, ptr, ptr, i32}}

define internal void @pass(ptr %values, ptr %arguments, i64 %k, ptr %data) alwaysinline {{
  %value = getelementptr ptr, ptr %values, i64 %k
  %argument = getelementptr ptr, ptr %arguments, i64 %k
  store ptr %data, ptr %value
  store ptr %value, ptr %argument
  ret void
}}

define internal ptr @error(ptr %api, i32 %status) noinline {{
  %place = alloca ptr
  %message = alloca [{_ROOM} x i8]
  %request = alloca %ErrorCreate
  store ptr null, ptr %place
  call i32 {_at(driver.address("cuGetErrorName"))}(i32 %status, ptr %place)
  %found = load ptr, ptr %place
  %is_unknown = icmp eq ptr %found, null
  %name = select i1 %is_unknown, ptr @unknown, ptr %found
  call i32 (ptr, i64, ptr, ...) @snprintf(ptr %message, i64 {_ROOM}, ptr @failure, ptr %name)
  %filled = insertvalue %ErrorCreate {{i64 28, ptr null, ptr null, i32 {_INTERNAL_ERROR}}},
    ptr %message, 2
  store %ErrorCreate %filled, ptr %request
  %create = call ptr @follow(ptr %api, i64 {_ERROR_CREATE})
  %error = call ptr %create(ptr %request)
  ret ptr %error
}}
{handler.PROLOGUE}
  %values = alloca [{most} x ptr]
  %arguments = alloca [{most} x ptr]
  %request = alloca %StreamGet
  %api = call ptr @follow(ptr %frame, i64 {_API})
  %context = call ptr @follow(ptr %frame, i64 {_CONTEXT})
  %filled = insertvalue %StreamGet {{i64 32, ptr null, ptr null, ptr null}}, ptr %context, 2
  store %StreamGet %filled, ptr %request
  %get = call ptr @follow(ptr %api, i64 {_STREAM_GET})
  %refusal = call ptr %get(ptr %request)
  %is_refused = icmp ne ptr %refusal, null
  br i1 %is_refused, label %refused, label %launch
refused:
  ret ptr %refusal
launch:
  %stream = call ptr @follow(ptr %request, i64 24)
{launches}
  ret ptr null
}}"""
