"""Each workload's peak memory beside hand-written `lax`, at its size and at ten times that.

It fails if autolist takes more than 1.5 times as much, plus 64 MiB.
"""

import sys
from functools import partial

import jax
import peaks
import timing
from workloads import WORKLOADS

import autolist


def direct_call(work, args):
    """The arguments, and what a call adds to them once it has been compiled."""
    if work.grad:
        return None
    call = partial(autolist.convert(work.plain), *args)
    jax.block_until_ready(call())
    growth = peaks.resident(call)
    held = sum(arg.nbytes for arg in args if not isinstance(arg, int)) / peaks.MIB
    return None if growth is None else held + growth


def main():
    timing.start()
    titles = "`lax`", "autolist", "direct call"
    timing.heading("peak, MiB", *titles, *(f"{title}, 10x" for title in titles))
    over = []
    for work in WORKLOADS:
        cells = []
        for times in 1, 10:
            args = jax.block_until_ready(work.args(times))
            theirs = peaks.compiled(work.jitted(work.by_hand, args), args)
            ours = peaks.compiled(work.converted(args), args), direct_call(work, args)
            cells += [theirs, *ours]
            if max(filter(None, ours)) > 1.5 * theirs + 64:
                over.append(f"{work.name} at {times}x")
        timing.row(work.name, *cells)
    print(f"\nOver 1.5 times `lax` plus 64 MiB: {', '.join(over) or 'none'}.")
    return int(bool(over))


if __name__ == "__main__":
    sys.exit(main())
