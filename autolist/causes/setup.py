"""Why a function cannot be converted at all: its source, or a setting."""

from autolist.causes.cause import Cause, Topic

NO_SOURCE = Cause(
    Topic.SETUP,
    "is defined by `exec`, or where Python keeps no text of it",
    "Python kept no source for `{name}`",
    "Define it in a file or a notebook cell, or mark it with `autolist.do_not_convert`",
)
STALE_SOURCE = Cause(
    Topic.SETUP,
    "is in a file that has changed since it was imported",
    "the source of `{name}` is not the code that Python is running",
    "If the file was edited after it was imported, reload the module or restart Python",
)
NESTED_TOO_DEEPLY = Cause(
    Topic.SETUP,
    "is nested past what Python can compile once it is converted",
    "this code is nested too deeply to convert (the limit is {limit} levels, 10 of `try`, and "
    "about 1,000 within an expression)",
    "Move the inner part into a helper function",
)
BAD_CAPACITY = Cause(
    Topic.SETUP,
    "is converted with a `capacity` that is not a size",
    "capacity={capacity!r} {problem}",
    "Pass a whole number from 0 to {largest:,}",
)
BAD_ENVIRONMENT = Cause(
    Topic.SETUP,
    "runs with an `AUTOLIST_` environment variable that has no meaning",
    "{variable} must be {expected}, got {value!r}",
    "Correct it, or unset it",
)
EXPORTS_A_CHECK = Cause(
    Topic.SETUP,
    "has a run-time check, and goes to `jax.export`",
    "the run-time check for {kind} needs a host callback, which `jax.export` cannot store",
    "Pass `checks=False` to `convert`",
)
EXPORTS_A_PRINT = Cause(
    Topic.SETUP,
    "prints traced values, and goes to `jax.export`",
    "`print` needs a host callback, which `jax.export` cannot store",
    "Return the values instead",
)
NO_KERNELS = Cause(
    Topic.SETUP,
    "runs where llvmlite cannot compile (a warning: its loops run on XLA)",
    "loops run on XLA, and some of them far more slowly, as there are no native kernels: {problem}",
    "Install a working llvmlite, or set AUTOLIST_BACKEND=lax to choose XLA without this warning",
)
NO_CUDA = Cause(
    Topic.SETUP,
    "asks for CUDA kernels where they cannot run (a warning: its loops run on XLA)",
    "loops run on XLA, as there are no CUDA kernels: {problem}",
    "Install JAX for CUDA with its NVIDIA packages, or unset AUTOLIST_BACKEND",
)
