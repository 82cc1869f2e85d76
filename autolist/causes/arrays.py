"""Assignments that staged arrays cannot follow."""

from autolist.causes.cause import Cause, Topic

UNCERTAIN_ALIAS = Cause(
    Topic.ARRAYS,
    "assigns into an array that a generator or a library holds, or, in a direct call, into one "
    "that an earlier loop gave a second name for some data",
    "{holder} holds this array or a view of it in a way that staging cannot follow, so assigning "
    "in place could not change it too",
    "Use `.copy()` where the second reference is made, or write `a = a.at[i].set(x)` and return it",
)
OUTDATED_ARRAY = Cause(
    Topic.ARRAYS,
    "uses an array that no variable held while it was assigned into",
    "this uses an array from before the assignment into it at {where}",
    "Keep the array in a variable, or take a `.copy()` before the assignment",
)
WRITES_A_COPY = Cause(
    Topic.ARRAYS,
    "assigns through a copy, as in `a[rows][0] = x`",
    "this assigns into a copy of a part of an array",
    "Use one index, as in `a[i, j] = x`",
)
WRITES_A_TEMPORARY = Cause(
    Topic.ARRAYS,
    "assigns into a new array, as in `a.copy()[0] = x`",
    "this changes an array or list that no variable holds, so the change would be lost",
    "Assign it to a variable first",
)
SETS_A_SHAPE = Cause(
    Topic.ARRAYS,
    "sets the `shape` of an array that has a second name, or whose elements are not consecutive",
    "this sets the shape of an array that may have another name, or whose elements may not be "
    "consecutive",
    "Write `a = a.reshape(...)`",
)
WRITES_NUMPY = Cause(
    Topic.ARRAYS,
    "assigns into a NumPy array in a staged loop or branch",
    "traced code cannot change {array} in place",
    "Make it a JAX array, as with `jnp.zeros` or `jnp.array`",
    effect=True,
)
WRITES_VIEWED_NUMPY = Cause(
    Topic.ARRAYS,
    "changes a NumPy array after a staged loop has taken a view of it",
    "this changes {array} after staging copied a view of it, or one that may be such a view",
    "Change a `.copy()` of it",
)
INDEXES_OBJECTS = Cause(
    Topic.ARRAYS,
    "indexes a NumPy array of strings or objects by a loop's counter",
    "a NumPy array of {dtype} is indexed by a number that is not known yet",
    "Use an array of numbers, or look the items up after the loop",
)
