"""Runs generated programs for as long as asked: `python -m tests.generator.fuzz --help`."""

import argparse
import collections
import faulthandler
import functools
import logging
import os
import random
import re
import signal
import sys

import jax

from tests.generator import nests, splices, topics, writer
from tests.generator.checks import FAULTS, MODES, Result, check
from tests.generator.shrink import shrink

#: Each kind of program, and how many inputs it is tried on.
WRITERS = {
    "loops": (writer.write, 3),
    "splices": (splices.write, 10),
    "rows": (functools.partial(splices.write, elements="rows"), 10),
    **{
        name: (functools.partial(nests.write, topic=topic), 4)
        for name, topic in topics.TOPICS.items()
    },
}
#: JAX keeps every executable, and a process may only map so many.
_PROGRAMS_BETWEEN_CLEARINGS = 400
#: Compiling takes most of the time, and these programs are too small to need a fast result.
_QUICK_COMPILES = "--xla_backend_optimization_level=0 --xla_cpu_parallel_codegen_split_count=1"


class OutOfPatience(BaseException):
    pass


def parse():
    parser = argparse.ArgumentParser(description="Compare generated programs with Python.")
    parser.add_argument("--programs", type=int, default=200)
    parser.add_argument("--writer", choices=WRITERS, default="loops", help="the kind of program")
    parser.add_argument("--seed", type=int, default=0, help="that of the first program")
    parser.add_argument("--size", type=int, default=4, help="about how many statements at most")
    parser.add_argument("--patience", type=float, default=20, help="CPU seconds for one program")
    parser.add_argument("--modes", default="direct,jit,rolled", help=f"of {','.join(MODES)}")
    parser.add_argument("--show", default=",".join([*FAULTS, "slow"]), help="the outcomes to print")
    parser.add_argument("--shrink", action="store_true", help="cut down what is printed")
    options = parser.parse_args()
    options.modes, options.show = options.modes.split(","), options.show.split(",")
    if unknown := set(options.modes) - set(MODES):
        parser.error(f"unknown modes: {', '.join(sorted(unknown))}")
    return options


def patiently(source, seed, modes, options):
    def give_up(*_):
        raise OutOfPatience

    signal.signal(signal.SIGPROF, give_up)
    # It repeats, as Python drops an exception that lands in a callback of the garbage collector.
    signal.setitimer(signal.ITIMER_PROF, options.patience, 1)
    try:
        return check(source, seed, modes, samples=WRITERS[options.writer][1])
    except OutOfPatience:
        return Result("slow")
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def shrunk(source, seed, result, options):
    def gist(result):
        words = re.sub(r"[\d.-]+", "", result.detail)
        return result.kind, words[: 6 if result.kind == "wrong" else 40]

    def again(text):
        return patiently(text, seed, [result.mode], options)

    source = shrink(source, lambda text: gist(again(text)) == gist(result))
    return source, again(source)


def main():
    options, counts = parse(), collections.Counter()
    faulthandler.enable()  # XLA can end the process without a word.
    os.environ.setdefault("XLA_FLAGS", _QUICK_COMPILES)
    jax.config.update("jax_disable_most_optimizations", True)
    # JAX logs a traceback for each error that a program is meant to raise.
    logging.getLogger("jax").setLevel(logging.CRITICAL)
    for seed in range(options.seed, options.seed + options.programs):
        source = WRITERS[options.writer][0](random.Random(seed), options.size)
        result = patiently(source, seed, options.modes, options)
        counts[result.kind] += 1
        if result.kind in options.show:
            if options.shrink and result.mode:
                source, result = shrunk(source, seed, result, options)
            print(f"--- seed {seed}: {result.kind} ({result.mode}) {result.detail}\n{source}")
        if counts.total() % _PROGRAMS_BETWEEN_CLEARINGS == 0:
            jax.clear_caches()
        if counts.total() % 10 == 0 or counts.total() == options.programs:
            tally = ", ".join(f"{count} {kind}" for kind, count in counts.most_common())
            print(f"=== {counts.total()} programs: {tally}", flush=True)
    return any(counts[kind] for kind in FAULTS)


if __name__ == "__main__":
    sys.exit(main())
