"""Checks autolist's results on a GPU, and times it there, with no network and no install.

    python scripts/gpu_check.py --out gpu-check.json

It needs only a Python with JAX, NumPy, llvmlite, gast and astunparse. The report is written again
after every result, so a run that is killed leaves what it had. The exit status is 0 if all that
could run passed, 1 if something failed or there is no GPU, and 3 if time ran out first.

This process never imports JAX: all the work is in children (`gpu_worker.py`), which it can stop.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import random
import subprocess
import sys
import threading
import time
from collections import Counter, deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from multiprocessing import Pipe
from pathlib import Path
from typing import TypeAlias

ROOT = Path(__file__).resolve().parent.parent

#: A `status`, and perhaps a `detail` or figures.
Result: TypeAlias = dict[str, object]

NOT_RUN = "not run"
#: The harness says "refused" only for a located refusal, in a case that allows one.
HARMLESS = frozenset(["ok", "refused", "skipped"])
#: Ends the name of a task that is done a second time, with the CUDA back end on.
ON_CUDA = "-cuda"
#: These come first, and have the device to themselves for this share of the time that is left.
TIMED_SHARES = {"ensembles": 0.2, "workloads": 0.45}
SHORT_WORKLOADS, SHORT_CHECKS = ("ema", "rnn_grad", "filter"), 12


class Worker:
    """A child process that does one task at a time, and is replaced if it crashes or hangs."""

    def __init__(self, options: argparse.Namespace) -> None:
        self._options = options
        self._process: subprocess.Popen[bytes] | None = None

    def _start(self) -> subprocess.Popen[bytes]:
        environment = os.environ | {
            "AUTOLIST_BACKEND": "native",  # Each task says for itself if it wants CUDA kernels.
            "JAX_DEFAULT_MATMUL_PRECISION": "highest",  # The oracle may be NumPy.
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # Several processes share the device.
            **({"JAX_PLATFORMS": "cpu"} if self._options.cpu else {}),
        }
        self._connection, theirs = Pipe()
        with theirs:
            worker = ROOT / "scripts" / "gpu_worker.py"
            return subprocess.Popen(
                [sys.executable, worker, str(theirs.fileno()), self._options.cases],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                env=environment,
                pass_fds=[theirs.fileno()],
            )

    def ask(self, task: str, arguments: Sequence[object], deadline: float) -> Result:
        process = self._process = self._process or self._start()
        left, patience = deadline - time.monotonic(), self._options.patience
        wait = max(0, min(left, patience))
        try:
            self._connection.send((task, arguments, wait))
            if self._connection.poll(wait):
                result: Result = self._connection.recv()
                if result["status"] == "error":
                    self.stop()  # After a fault on the device, all that follows would fail too.
                return result
        except (EOFError, OSError):
            self.stop()
            return {"status": "crashed", "detail": f"exit status {process.returncode}"}
        self.stop()
        if left < patience:
            return {"status": NOT_RUN, "detail": f"stopped after {wait:.0f} s, as time ran out"}
        return {"status": "hung", "detail": f"no answer in {patience:g} s"}

    def stop(self) -> None:
        if self._process is not None:
            self._process.kill()
            # A process that is stuck in the driver does not even die.
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(2)
            self._connection.close()
            self._process = None


class Report:
    """Every task is in it from the start, as not run."""

    def __init__(self, path: Path) -> None:
        self._path, self._lock, self._start = path, threading.Lock(), time.monotonic()
        self.sections: dict[str, dict[str, Result]] = {
            section: {} for section in ("setup", *TIMED_SHARES, "corpus")
        }

    def record(self, section: str, results: dict[str, Result]) -> None:
        with self._lock:
            self.sections[section] |= results
            whole = {"verdict": self.verdict(), "seconds": round(time.monotonic() - self._start)}
            text = json.dumps(whole | {"counts": self.counts()} | self.sections, indent=1)
            # By renaming, so that a kill never leaves half a file.
            draft = self._path.with_name(f"{self._path.name}.part")
            draft.write_text(f"{text}\n", encoding="ascii")
            draft.replace(self._path)
            for name, result in results.items():
                is_routine = section == "corpus" and result["status"] in ("ok", "refused")
                if not is_routine and result != {"status": NOT_RUN}:
                    print(f"{name}: {json.dumps(result)}", flush=True)

    def counts(self) -> dict[str, Counter[object]]:
        return {
            section: Counter(result["status"] for result in results.values())
            for section, results in self.sections.items()
        }

    def verdict(self) -> str:
        statuses = {status for counts in self.counts().values() for status in counts}
        if statuses - HARMLESS - {NOT_RUN}:
            return "failed"
        return "incomplete" if NOT_RUN in statuses else "passed"


def run_all(
    section: str,
    tasks: dict[str, Sequence[object]],
    jobs: int,
    deadline: float,
    report: Report,
    options: argparse.Namespace,
) -> None:
    pending = deque(tasks)

    def work() -> None:
        worker = Worker(options)
        try:
            while time.monotonic() < deadline:
                try:
                    name = pending.popleft()
                except IndexError:
                    return
                report.record(section, {name: worker.ask(section, tasks[name], deadline)})
        finally:
            worker.stop()

    with ThreadPoolExecutor(jobs) as pool:
        try:
            for running in [pool.submit(work) for _ in range(jobs)]:
                running.result()
        finally:
            pending.clear()  # So that Ctrl-C starts nothing more.


def on_both_back_ends(names: Sequence[str]) -> list[str]:
    """A `rolled` check only traces, so once will do."""
    twice = ([name] if name.endswith("-rolled") else [name, name + ON_CUDA] for name in names)
    return [name for pair in twice for name in pair]


def check(report: Report, options: argparse.Namespace) -> None:
    deadline = time.monotonic() + options.seconds
    report.record("setup", {"machine": {"status": NOT_RUN}})
    worker = Worker(options)
    try:
        machine = worker.ask("machine", [options.cpu], deadline)
        report.record("setup", {"tasks": {"status": NOT_RUN}, "machine": machine})
        if machine["status"] != "ok":
            return
        found = worker.ask("tasks", [], deadline)
    finally:
        worker.stop()
    ensembles, workloads, checks = (found.pop(x, []) for x in ("ensembles", "workloads", "checks"))
    skipped = found.pop("skipped", {})
    assert isinstance(ensembles, list) and isinstance(workloads, list)
    assert isinstance(checks, list) and isinstance(skipped, dict)

    # If time runs out, what did run is a fair sample, and the same one each time.
    random.Random(0).shuffle(checks)
    if options.short:
        workloads, checks = list(SHORT_WORKLOADS), checks[:SHORT_CHECKS]
    if not options.cpu:
        workloads, checks = on_both_back_ends(workloads), on_both_back_ends(checks)
    timed = {} if options.no_timing else {"ensembles": ensembles, "workloads": workloads}
    for section, names in timed.items():
        report.record(section, {name: {"status": NOT_RUN} for name in names})
    report.record("corpus", {name: {"status": NOT_RUN} for name in sorted(checks)} | skipped)
    report.record("setup", {"tasks": found})

    for section, names in timed.items():
        end = (now := time.monotonic()) + TIMED_SHARES[section] * (deadline - now)
        run_all(section, {name: [name, options.short] for name in names}, 1, end, report, options)
    run_all("corpus", {name: [name] for name in checks}, options.jobs, deadline, report, options)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--out", type=Path, default=Path("gpu-check.json"), help="where to write the report")
    add("--cpu", action="store_true", help="run on the CPU")
    add("--short", action="store_true", help="only a few checks, and a few small workloads")
    add("--no-timing", action="store_true", help="leave out the ensembles and the workloads")
    add("--seconds", type=float, default=450, help="when to stop everything (default: 450)")
    add("--patience", type=float, default=90, help="seconds after which one task has hung")
    add(
        "--jobs",
        type=int,
        default=max(1, min(8, (os.cpu_count() or 1) // 2)),
        help="processes for the corpus",
    )
    add("--cases", type=Path, default=ROOT / "tests/corpus/cases", help="the folder of cases")
    options = parser.parse_args()
    if min(options.jobs, options.seconds, options.patience) <= 0:
        parser.error("--jobs, --seconds and --patience must be positive")
    if options.out.exists() and not options.out.is_file() or not options.out.parent.is_dir():
        parser.error(f"--out must name an ordinary file in a folder that exists: {options.out}")
    if not any(options.cases.glob("*.py")):
        parser.error(f"there are no cases in {options.cases}")

    report = Report(options.out)
    with contextlib.suppress(KeyboardInterrupt):
        check(report, options)
    for section, counts in report.counts().items():
        print(f"{section}: {', '.join(f'{n} {status}' for status, n in counts.items()) or 'none'}")
    print(f"{report.verdict().capitalize()}. The report is in {options.out}.")
    return {"passed": 0, "failed": 1, "incomplete": 3}[report.verdict()]


if __name__ == "__main__":
    sys.exit(main())
