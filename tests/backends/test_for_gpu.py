"""What can be shown of the GPU's path without a GPU."""

import re
from pathlib import Path

import harness
import jax
import pytest

import autolist
from benchmarks.workloads import WORKLOADS

HOST_TRANSFERS = re.compile(r"callback|stablehlo\.(send|recv|infeed|outfeed)|host_compute")


def for_cuda(jitted, *args):
    return jitted.trace(*args).lower(lowering_platforms=("cuda",)).as_text()


def lowered(work, size):
    static = {}

    def arrays():
        args = work.make(size)
        static.update({i: arg for i, arg in enumerate(args) if isinstance(arg, int)})
        return args

    args = [static.get(i, shape) for i, shape in enumerate(jax.eval_shape(arrays))]
    return for_cuda(work.converted(args, checks=False), *args)


@pytest.mark.parametrize("work", WORKLOADS, ids=lambda work: work.name)
def test_workload_stays_on_the_device_and_does_not_grow(work, for_gpu):
    # A parallel scan grows as the logarithm of its length, until it is cut into chunks.
    long, longer = lowered(work, 2**23), lowered(work, 2**25)
    assert not HOST_TRANSFERS.search(long)
    assert longer.count("\n") == long.count("\n")
    assert len(longer) < 1.05 * len(long)


def test_check_counts_as_a_host_transfer():
    def checked(x):
        assert x > 0

    # JAX lowers a callback only for a device that is present.
    assert HOST_TRANSFERS.search(jax.jit(autolist.convert(checked)).lower(1.0).as_text())


CASES = harness.load(Path(harness.__file__).parent / "cases")
# `AUTOLIST_TARGET=gpu make test ARGS=tests/corpus` runs them all.
SAMPLE = {
    "jit": ["convex_hull", "bouncing_ball", "thomas_algorithm", "pid_with_actuator_delay"],
    "direct": ["runge_kutta"],
    "grad": ["runge_kutta"],
    "vmap": ["runge_kutta"],
}


@pytest.mark.parametrize(("name", "check"), [(n, check) for check in SAMPLE for n in SAMPLE[check]])
def test_corpus_sample_holds(name, check, for_gpu):
    case = next(case for case in CASES if case.fn.__name__ == name)
    assert harness.run_check(case, check, harness.Autolist()) == ("ok", "")
