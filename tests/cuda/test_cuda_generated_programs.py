"""Generated programs as CUDA kernels. `make fuzz ARGS="--modes cuda"` runs more."""

import random

import pytest

from tests.cuda import emulation
from tests.generator.checks import FAULTS, check
from tests.generator.fuzz import WRITERS


@pytest.mark.parametrize("writer", ["loops", "arrays", "shapes", "containers"])
def test_generated_programs_match_python(writer):
    kinds, launched = [], 0
    for seed in range(5):
        result = check(WRITERS[writer][0](random.Random(seed), 2), seed, ["cuda"])
        assert result.kind not in FAULTS, (seed, result)
        kinds.append(result.kind)
        launched += emulation.variable("launches").value > 0
    assert kinds.count("staged") >= 3 and launched >= 3
