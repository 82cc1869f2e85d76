"""Why `autolist.jit` runs a function in Python. With `strict=True` each is an error."""

from autolist.causes.cause import Cause, Topic

_OR_SPLIT = "Do that outside the function, and pass the result in"

NO_NUMPY_RULE = Cause(
    Topic.JIT,
    "uses a NumPy function, method or option that has no compiled form",
    "{what} has no compiled form",
    "Write it with the functions that the manual lists, or do it outside the function",
)
UNREADABLE = Cause(
    Topic.JIT,
    "uses an object whose state cannot be listed, as a file",
    "this uses {what}, whose state compiled code cannot follow",
    _OR_SPLIT,
)
REACHES_TOO_FAR = Cause(
    Topic.JIT,
    "can reach more than 2,000 separate values, or imports or looks up globals as it runs",
    "this function {what}, so a change to what it reads could go unseen",
    "Pass it arrays in place of long lists of objects, and import at the top of the file",
)
RUNS_UNCONVERTED = Cause(
    Topic.JIT,
    "has a library run some of its code, as `__post_init__` is",
    "{what} runs code that is not converted, in which arrays would not follow NumPy",
    _OR_SPLIT,
    effect=True,
)
CHANGES_A_CONSTANT = Cause(
    Topic.JIT,
    "changes something that it reaches through a class or a module, as a method's globals are",
    "this function changes {what}, which it reaches through a class or a module",
    "Keep that in an argument, in an attribute of `self`, or in a global of the function's own",
)
UNFIT_RESULT = Cause(
    Topic.JIT,
    "returns or stores a function, an iterator, or a view of an argument of traced size",
    "compiled code cannot hand back {what}",
    "Return the data, or a `.copy()`, and make that in the caller",
)
OVERLAPPING_ARRAYS = Cause(
    Topic.JIT,
    "assigns into an array that is read-only, or that overlaps another one that it is given",
    "this function assigns into {array}, which {problem}",
    "Pass a `.copy()`, or pass the whole array and take the views inside",
)
RAISES_ON_FLOAT_ERRORS = Cause(
    Topic.JIT,
    "runs while `np.errstate` or `np.seterr` asks for an error or a call",
    "NumPy is set to act on floating-point errors, which compiled code does not notice",
    "Set them to 'warn' or 'ignore'",
)
LEFT_TO_NUMPY = Cause(
    Topic.JIT,
    "meets data for which only NumPy knows its answer: ties in an `argsort` that is not stable, a "
    "singular matrix, or a float that no int can hold",
    "this meets {what}, for which only NumPy itself knows the answer",
    "{remedy}",
)
DRAWS_WHILE_TRACED = Cause(
    Topic.JIT,
    "draws from a random generator of its caller's, under `jax.jit`, `grad` or `vmap`",
    "under a JAX transformation this function cannot move its caller's random generator on",
    "Make the generator inside the function, from a seed, or pass the random numbers in",
)
