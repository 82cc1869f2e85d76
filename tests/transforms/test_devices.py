"""More than one device. JAX fixes its devices when it starts, so these run in new processes."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import jax

from tests.transforms.oracle import assert_close
from tests.transforms.sharded_programs import XS, energy, recurrence, until_small

HERE = Path(__file__).parent


def start(*args, devices):
    env = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
    # A proxy would come between the two processes.
    env = {name: value for name, value in env.items() if not name.lower().endswith("_proxy")}
    return subprocess.Popen(
        [sys.executable, *args],
        cwd=HERE.parent.parent,
        env=env,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def outputs(*processes):
    try:
        texts = [process.communicate(timeout=300) for process in processes]
    finally:
        for process in processes:
            process.kill()
    for process, (out, err) in zip(processes, texts, strict=True):
        assert process.returncode == 0, out + err
    return [out for out, _ in texts]


def test_eight_simulated_devices():
    (out,) = outputs(start("-m", "pytest", "-q", str(HERE / "eight_devices.py"), devices=8))
    assert " passed" in out and "skipped" not in out


def test_two_processes_match_one_device():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    module = "tests.transforms.one_of_two_processes"
    printed = outputs(*(start("-m", module, address, rank, devices=1) for rank in "01"))
    for fn in recurrence, until_small:
        want = jax.value_and_grad(energy(fn))(0.75, XS)
        for out in printed:
            assert_close(json.loads(out.splitlines()[-1])[fn.__name__], want)
