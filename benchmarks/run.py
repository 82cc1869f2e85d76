"""Times each workload against hand-written `lax`, checks its result, and draws the chart.

python benchmarks/run.py [names] [--chart docs/benchmark.png] [--worst 1.15] [--mean 0.55]
"""

import argparse
import importlib
import importlib.util
import math
import statistics
import sys
from functools import partial

import jax
import timing
from workloads import WORKLOADS

import autolist

RIVALS = {"TensorFlow": "tensorflow", "Numba": "numba"}


def installed_rivals():
    found = {}
    for title, package in RIVALS.items():
        if importlib.util.find_spec(package):
            found[title] = importlib.import_module(f"rival_{package}")
            print(f"{title} {sys.modules[package].__version__}.")
    return found


def measure(work, rivals, seconds):
    args = jax.block_until_ready(work.args())
    calls = {
        "lax": partial(work.jitted(work.by_hand, args), *args),
        "jit": partial(work.converted(args), *args),
    }
    if not work.grad:
        calls["direct"] = partial(autolist.convert(work.plain), *args)
    times = timing.race(calls, seconds)
    # Rivals run apart, as their idle threads would spin through the others' turns.
    for title, module in rivals.items():
        if call := module.call_for(work, args):
            times |= timing.race({title: call}, seconds / 2, rounds=1)
    want = work.view(times["lax"].result)
    for name in times.keys() - {"lax"}:
        got = times[name].result
        timing.check(work.view(got) if name == "TensorFlow" else got, want, f"{work.name}: {name}")
    return {name: time._replace(result=None) for name, time in times.items()}


def ratio(times, name, field="steady"):
    return getattr(times[name], field) / getattr(times["lax"], field) if name in times else None


def draw(results, names, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 6), layout="constrained")
    axes, height = figure.subplots(), 0.8 / len(names)
    colours = {"jit": "#0b62b5", "TensorFlow": "#e8a04a", "Numba": "#a5adb5"}
    for k, name in enumerate(names):
        speed = {i: 1 / r for i, times in enumerate(results.values()) if (r := ratio(times, name))}
        bars = axes.barh(
            [i - 0.4 + (k + 0.5) * height for i in speed],
            [value - 1 for value in speed.values()],
            height,
            left=1,
            color=colours[name],
            label="autolist" if name == "jit" else name,
        )
        labels = [f"{value:.0f}" if value >= 10 else f"{value:.2g}" for value in speed.values()]
        axes.bar_label(bars, labels, padding=2, fontsize=7)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_yticks(range(len(results)), list(results))
    axes.set(xscale="log", xlabel="times as fast as hand-written lax")
    axes.set_title(f"JAX {jax.__version__} on {jax.devices()[0].device_kind}")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.use_sticky_edges = False
    axes.margins(0.08, 0.02)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="upper right", frameon=False)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help="run only these workloads")
    parser.add_argument("--seconds", type=float, default=1.0, help="timing budget a workload")
    parser.add_argument("--worst", type=float, default=math.inf, help="fail above this ratio")
    parser.add_argument("--mean", type=float, default=math.inf, help="same, geometric mean")
    parser.add_argument("--chart", help="where to save the chart")
    parser.add_argument("--no-rivals", action="store_true", help="skip TensorFlow and Numba")
    options = parser.parse_args()
    if unknown := set(options.names) - {work.name for work in WORKLOADS}:
        parser.error(f"no such workload: {', '.join(sorted(unknown))}")

    timing.start()
    rivals = {} if options.no_rivals else installed_rivals()
    results, names = {}, ["jit", *rivals]
    timing.heading("run time", "`lax`, ms", "autolist", *rivals, "direct call, extra ms")
    for work in WORKLOADS:
        if work.name in options.names or not options.names:
            results[work.name] = times = measure(work, rivals, options.seconds)
            extra = None if work.grad else 1e3 * (times["direct"].steady - times["jit"].steady)
            ratios = [ratio(times, name) for name in names]
            timing.row(work.name, 1e3 * times["lax"].steady, *ratios, extra)
    ours = [ratio(times, "jit") for times in results.values()]
    mean, worst = statistics.geometric_mean(ours), max(ours)
    print(f"\nautolist over `lax`: geometric mean {mean:.2f}, worst {worst:.2f}.")

    timing.heading("first call", "`lax`, ms", "autolist", *rivals, "direct call")
    for name, times in results.items():
        ratios = [ratio(times, other, "first") for other in (*names, "direct")]
        timing.row(name, 1e3 * times["lax"].first, *ratios)
    if options.chart:
        draw(results, names, options.chart)
    return int(mean > options.mean or worst > options.worst)


if __name__ == "__main__":
    sys.exit(main())
