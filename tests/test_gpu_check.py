"""`scripts/gpu_check.py` reports what goes wrong. `make gpu-on-cpu` runs it on the real corpus."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parent.parent / "scripts" / "gpu_check.py"

pytestmark = pytest.mark.skipif(os.name != "posix", reason="JAX uses GPUs only under Linux")

HEADER = """\
import itertools, os, signal
from harness import case
direct = case(lambda n: (n,), jit="skip")
"""
RIGHT = "@direct\ndef right(n): return n\n"


@pytest.fixture
def check(tmp_path):
    def run(cases, *options):
        (tmp_path / "mine.py").write_text(HEADER + cases)
        out = tmp_path / "report.json"
        command = [sys.executable, SCRIPT, "--out", out, "--cases", tmp_path, "--no-timing"]
        environment = os.environ | {"JAX_PLATFORMS": "cpu"}
        done = subprocess.run([*command, *options], env=environment, stdout=subprocess.DEVNULL)
        report = json.loads(out.read_text())
        statuses = {name: result["status"] for name, result in report["corpus"].items()}
        return done.returncode, report, statuses

    return run


def test_it_fails_without_a_gpu(check):
    status, report, statuses = check(RIGHT)
    assert (status, report["verdict"], statuses) == (1, "failed", {})
    assert "no GPU" in report["setup"]["machine"]["detail"]


def test_a_wrong_result_a_crash_and_a_missing_package_are_each_reported(check, tmp_path):
    (tmp_path / "needy.py").write_text("import a_package_that_is_not_installed\n")
    cases = "calls = itertools.count()\n@direct\ndef wrong(n): return next(calls)\n"
    cases += "@direct\ndef crash(n): os._exit(7)\n"
    status, report, statuses = check(RIGHT + cases, "--cpu", "--jobs", "1")
    assert (status, report["verdict"]) == (1, "failed")
    assert statuses == {
        "mine.right-direct": "ok",
        "mine.wrong-direct": "wrong",
        "mine.crash-direct": "crashed",
        "needy": "skipped",
    }
    assert report["corpus"]["mine.crash-direct"]["detail"] == "exit status 7"


def test_running_out_of_time_is_not_passing(check):
    status, report, _ = check(RIGHT, "--cpu", "--seconds", "0.001")
    assert (status, report["verdict"]) == (3, "incomplete")


def test_no_answer_is_a_hang(check):
    status, report, _ = check(RIGHT, "--cpu", "--patience", "0.001")
    assert (status, report["setup"]["machine"]["status"]) == (1, "hung")


def test_a_killed_run_leaves_its_report(check):
    cases = "@direct\ndef kills(n):\n    os.kill(os.getppid(), signal.SIGKILL)\n    os._exit(0)\n"
    status, report, statuses = check(cases, "--cpu")
    assert status < 0
    assert (report["verdict"], statuses) == ("incomplete", {"mine.kills-direct": "not run"})
    assert report["setup"]["machine"]["matmul_precision"] == "highest"
