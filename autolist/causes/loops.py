"""Why a loop cannot be staged."""

from autolist.causes.cause import Cause, Topic

UNBOUNDED_LIST = Cause(
    Topic.LOOPS,
    "adds to a list, a dict, a set or an array in a `while` loop",
    "{list} grows in a loop whose number of iterations depends on traced data, so nothing bounds "
    "its length",
    "Pass `capacity=N` to `convert`, or loop over a fixed `range` and `break`",
)
UNBOUNDED_GRADIENT = Cause(
    Topic.LOOPS,
    "reverse-differentiates a `while` loop",
    "reverse-mode differentiation needs a bound on the iterations of this loop, and it has none",
    "Pass `capacity=N` to `convert`, or loop over a fixed `range` and `break`",
)
UNBOUNDED_REPEAT = Cause(
    Topic.LOOPS,
    "has `[x] * n` with a traced `n`",
    "nothing bounds the length of this repeated list",
    "Pass `capacity=N` to `convert`",
)
CAPACITY_TOO_LARGE = Cause(
    Topic.LOOPS,
    "passes a `capacity` that no machine has room for",
    "capacity={capacity} needs {size} bytes, which cannot be allocated",
    "Pass a smaller `capacity`",
)
ONE_BY_ONE = Cause(
    Topic.LOOPS,
    "loops over a dict with fixed keys, or an iterator from outside the call; this only warns",
    "it {why}",
    "Loop over an array, a list of like items or a generator that the converted function makes, "
    "or use `jax.tree.map`",
)
UNLIKE_ITEMS = Cause(
    Topic.LOOPS,
    "loops over a list of unlike things; this only warns",
    "it runs over {list} whose items differ in type, shape or structure",
    "Give the items one structure, shape and dtype, as by padding, or use `jax.tree.map`",
)
KEEPS_AN_ITEM = Cause(
    Topic.LOOPS,
    "loops over a list of objects and keeps one, as in `best = agent`; this only warns",
    "it runs over a list of objects, and keeps one of them in {place}",
    "Keep its index instead",
)
UNCONVERTED_GENERATOR = Cause(
    Topic.LOOPS,
    "uses a generator that yields inside a `try` or a `with`, is sent values, or returns one",
    "the generator `{name}` cannot be compiled, as {reason}",
    "Write it with plain `yield` statements, outside any `try` or `with`, or have it return a list",
)
UNSETTLED_STATE = Cause(
    Topic.LOOPS,
    "nests a value deeper in each iteration",
    "the type of {state} does not settle from one iteration to the next",
    "Give it the same structure, shape and dtype in every iteration",
)
CHANGES_ITS_LIST = Cause(
    Topic.LOOPS,
    "changes a list while running over its `reversed` or a strict `zip`",
    "the loop changes the list that it runs over",
    "Use a `while` loop with an index, or `pop`",
)
COUNTED_BY_OUTER_LOOP = Cause(
    Topic.LOOPS,
    "changes arrays or lists in an inner `while` that has no bound, and that the outer loop's "
    "Python numbers alone end",
    "the number of iterations follows from Python numbers of an enclosing loop",
    "Write it as a `for` over a `range`",
)
LEAVES_AN_ITERATOR = Cause(
    Topic.LOOPS,
    "on a traced condition leaves a loop over a library's iterator or a generator from outside the "
    "call, if its length is unknown or more than 10,000",
    "a loop over {iterator} is left on a condition that depends on traced data",
    "Take the items from a generator function of yours that the converted function calls, or loop "
    "over a `range`, an array or a list",
)
CANNOT_PAUSE = Cause(
    Topic.LOOPS,
    "makes a recursive call that the data decides inside a `try`, a `with` or a lambda",
    "the recursion of `{name}` cannot become a loop, as {reason}",
    "Make the recursive call by the function's own name, in a plain statement of that function",
)
ENDLESS_RECURSION = Cause(
    Topic.LOOPS,
    "has a recursion with no way out",
    "no path through `{name}` returns without calling it again",
    "Add the case that ends the recursion",
)
PASSES_A_PART = Cause(
    Topic.LOOPS,
    "passes parts of a large array down a recursion, under `autolist.jit`",
    "`{name}` is a part of a large array, which each compiled call would move whole",
    "Pass the whole array and two indices, as in `sort(a, low, high)`",
)
LONG_UNROLLING = Cause(
    Topic.LOOPS,
    "recurs for long over new lists or over a tree of objects, under `autolist.jit`",
    "each of the many calls of `{name}` would be compiled by itself",
    "Keep the data in arrays, and pass indices",
)
RAISES_IN_RECURSION = Cause(
    Topic.LOOPS,
    "raises deep in a recursion, in a direct call; Python then runs that part",
    "the recursion raises an exception",
    "Nothing has to change",
)
FOLDED = Cause(
    Topic.LOOPS,
    "has a long loop under `jax.ensure_compile_time_eval`",
    "nothing is staged under `jax.ensure_compile_time_eval`",
    "Move this out of the `with` block",
)
TRACING_FAILED = Cause(
    Topic.LOOPS,
    "raises an error that tracing may have caused",
    "{context}tracing raised {error}",
    "Keep shapes and other values that Python must know independent of traced data",
)
NUMPY_ON_A_TRACER = Cause(
    Topic.LOOPS,
    "passes a traced array to NumPy, other than to a ufunc or the like of `np.mean`",
    "{context}tracing raised {error}",
    "Use the matching function of `jax.numpy` in place of NumPy's",
)
