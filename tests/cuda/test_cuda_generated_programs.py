"""Generated programs as CUDA kernels. `make fuzz ARGS="--modes cuda"` runs more."""

import itertools
import random

from tests.cuda import emulation
from tests.generator.checks import FAULTS, check
from tests.generator.fuzz import WRITERS


def test_generated_programs_match_python():
    on_kernels = 0
    for writer, seed in itertools.product(["loops", "arrays", "shapes", "containers"], range(4)):
        result = check(WRITERS[writer][0](random.Random(seed), 2), seed, ["cuda"])
        assert result.kind not in FAULTS, (writer, seed, result)
        on_kernels += result.kind == "staged" and emulation.variable("launches").value > 0
    assert on_kernels >= 8
