"""The corpus, with every loop that can be a CUDA kernel made one.

Each kernel must assemble for `sm_80` and `sm_90`, and give Python's answer with no race.
"""

from pathlib import Path

import harness
import jax
import pytest

from tests.cuda import emulation, forcing

PARTS = 24
CHECKS = [
    (case, check)
    for case in harness.load(Path(harness.__file__).parent / "cases")
    for check in case.checks
    if check != "rolled" and not case.unavailable  # `rolled` only traces.
]


@pytest.mark.parametrize("part", range(PARTS))
def test_corpus_holds_on_cuda_kernels(part, gpu):
    failures, on_kernels = [], 0
    for case, check in (checks := CHECKS[part::PARTS]):
        before = gpu.launches
        with forcing.everywhere():
            verdict, detail = harness.run_check(case, check, harness.Autolist())
        if (complaint := emulation.complaint()) or verdict not in ("ok", "refused"):
            failures.append(f"{case.name}-{check}: {verdict} {detail} {complaint}")
        on_kernels += gpu.launches > before
    jax.clear_caches()  # JAX keeps every executable, and a process may only map so many.
    assert not failures
    # The rest print, stay in Python, or have no loop left once they are rewritten for a GPU.
    assert on_kernels >= 0.4 * len(checks)
