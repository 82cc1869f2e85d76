"""Does the tasks that `gpu_check.py` sends, with the corpus's harness and the benchmark's code.

Each task imports what it needs, so that a missing or broken package is reported as its result.
"""

from __future__ import annotations

import dataclasses
import faulthandler
import functools
import importlib
import importlib.metadata
import os
import platform
import sys
from collections.abc import Callable, Mapping
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING
from unittest import mock

from gpu_check import ON_CUDA, ROOT, Result

if TYPE_CHECKING:
    from timing import Timing

#: A workload shrinks until a call of its hand-written version takes about this many seconds.
LONGEST_CALL = 0.1


def machine(cpu_is_wanted: bool) -> Result:
    import jax
    import jaxlib

    importlib.import_module("autolist")
    device = jax.devices()[0]
    found: Result = {
        "status": "ok",
        "device": device.device_kind,
        "platform": device.platform,
        "jax": jax.__version__,
        "jaxlib": jaxlib.__version__,
        "llvmlite": importlib.metadata.version("llvmlite"),
        "python": platform.python_version(),
        "matmul_precision": jax.config.values["jax_default_matmul_precision"],
    }
    if device.platform != "gpu" and not cpu_is_wanted:
        found |= {"status": "error", "detail": "JAX found no GPU. Pass --cpu to run without one"}
    return found


def tasks(cases: Path) -> Result:
    import harness
    from ensembles import ENSEMBLES
    from workloads import WORKLOADS

    checks, skipped = [], {}
    for path in sorted(cases.glob("*.py")):
        try:
            importlib.import_module(path.stem)
        except ImportError as error:
            skipped[path.stem] = {"status": "skipped", "detail": harness.describe(error)}
            continue
        own = [case for case in harness.CASES if case.fn.__module__ == path.stem]
        checks += [f"{case.name}-{check}" for case in own for check in case.checks]
    return {
        "status": "ok",
        "ensembles": [each.name for each in ENSEMBLES],
        "workloads": [work.name for work in WORKLOADS],
        "checks": checks,
        "skipped": skipped,
    }


def with_cuda_kernels(task: Callable[[], Result]) -> Result:
    """Also says how many it made. Such a task must not pass on XLA for want of a driver."""
    import jax

    from autolist.backends.cuda import launcher

    if jax.default_backend() != "cpu" and (problem := launcher.problem()):
        raise OSError(problem)
    with (
        mock.patch.dict(os.environ, AUTOLIST_BACKEND="cuda"),
        mock.patch.object(launcher, "registered", wraps=launcher.registered) as registered,
    ):
        return task() | {"cuda_kernels": registered.call_count}


def corpus(name: str) -> Result:
    import forcing
    import harness

    if name.endswith(ON_CUDA):
        with forcing.everywhere():
            return with_cuda_kernels(lambda: corpus(name.removesuffix(ON_CUDA)))

    case_name, _, check = name.rpartition("-")
    importlib.import_module(case_name.partition(".")[0])
    (case,) = [case for case in harness.CASES if case.name == case_name]
    if case.unavailable:
        return {"status": "skipped", "detail": case.unavailable}
    status, detail = harness.run_check(case, check, harness.Autolist())
    return {"status": status, "detail": detail} if detail else {"status": status}


@functools.cache
def warm_up() -> None:
    import timing

    timing.start()


def ensemble(name: str, is_short: bool) -> Result:
    return with_cuda_kernels(lambda: timed_ensemble(name, is_short))


def timed_ensemble(name: str, is_short: bool) -> Result:
    import run_ensembles
    from ensembles import ENSEMBLES

    (found,) = [each for each in ENSEMBLES if each.name == name]
    size, seconds = (256, 0.1) if is_short else (found.size, 1.0)
    try:
        times = run_ensembles.measure(found, size, seconds)
    except AssertionError as error:
        return {"status": "wrong", "size": size, "detail": str(error)}
    result: Result = {"status": "ok", "size": size}
    try:
        times |= run_ensembles.measure_numba(found, size, seconds / 2, times["lax"].result)
    except Exception as error:  # That says nothing of autolist, whose times are worth keeping.
        result["numba_failed"] = f"{type(error).__name__}: {error}"
    for rival in times.keys() - {"jit"}:
        result[f"jit_over_{rival}"] = round(times["jit"].steady / times[rival].steady, 4)
    return result | in_milliseconds(times)


def in_milliseconds(times: Mapping[str, Timing]) -> Result:
    return {
        "ms": {how: round(1e3 * time.steady, 4) for how, time in times.items()},
        "first_call_ms": {how: round(1e3 * time.first) for how, time in times.items()},
    }


def workload(name: str, is_short: bool) -> Result:
    import run
    import timing
    from workloads import WORKLOADS

    if name.endswith(ON_CUDA):
        return with_cuda_kernels(lambda: workload(name.removesuffix(ON_CUDA), is_short))
    warm_up()
    (full,) = [work for work in WORKLOADS if work.name == name]
    work = dataclasses.replace(full, size=full.size // 100)
    if not is_short:
        # A GPU launches kernels for each step of a scalar loop, so the full size can take minutes.
        args = work.args()
        call = functools.partial(work.jitted(work.by_hand, args), *args)
        seconds = timing.race({"lax": call}, 0, rounds=3)["lax"].steady
        factor = max([1, *(n for n in (10, 100) if n * seconds <= LONGEST_CALL)])
        work = dataclasses.replace(full, size=full.size * factor // 100)
    try:
        times = run.measure(work, {}, 0.1 if is_short else 1.0)
    except AssertionError as error:
        return {"status": "wrong", "size": work.size, "detail": " ".join(str(error).split())}
    return {
        "status": "ok",
        "size": work.size,
        "full_size": full.size,
        "jit_over_lax": round(run.ratio(times, "jit"), 3),
    } | in_milliseconds(times)


def serve(connection: Connection, cases: Path) -> None:
    folders = ROOT, ROOT / "benchmarks", ROOT / "tests/corpus", ROOT / "tests/cuda", cases
    sys.path[:0] = map(str, folders)
    faulthandler.enable()
    handlers: dict[str, Callable[..., Result]] = {
        "machine": machine,
        "tasks": functools.partial(tasks, cases),
        "ensembles": ensemble,
        "workloads": workload,
        "corpus": corpus,
    }
    while True:
        try:
            task, arguments, seconds = connection.recv()
        except EOFError:
            return
        # If the parent has been killed, nothing else would end a task that hangs.
        faulthandler.dump_traceback_later(seconds + 5, exit=True)
        try:
            result = handlers[task](*arguments)
        except Exception as error:
            result = {"status": "error", "detail": f"{type(error).__name__}: {error}"}
        faulthandler.cancel_dump_traceback_later()
        connection.send(result)


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])), Path(sys.argv[2]))
