"""Limits that only the data runs into, so that the compiled program checks for them."""

from autolist.causes.cause import Cause, Topic

IMMUTABLE_LIST_FULL = Cause(
    Topic.RUN_TIME,
    "grows a `TensorArray` or a `list_ops` list past its room, while its length is traced",
    "The list has room for {1} elements, but needs {0}",
    "Give it a larger max_num_elements or capacity",
)
LIST_FULL = Cause(
    Topic.RUN_TIME,
    "grows a list past `capacity`",
    "{list} has outgrown capacity={capacity}",
    "Pass a larger `capacity` to `convert`",
)
RECURSION_TOO_DEEP = Cause(
    Topic.RUN_TIME,
    "has more than `capacity` recursive calls waiting for a result",
    "the recursion of `{name}` is deeper than capacity={capacity}",
    "Pass a larger `capacity` to `convert`",
)
TENSOR_LIST_FULL = Cause(
    Topic.RUN_TIME,
    "grows a `TensorList` past the capacity that it was made with",
    "this TensorList is full: capacity={capacity}",
    "Make it with a larger one",
)
GRADIENT_OUT_OF_ROOM = Cause(
    Topic.RUN_TIME,
    "differentiates a loop that runs for more than `capacity` iterations",
    "this loop is being differentiated and ran past capacity={capacity} iterations",
    "Pass a larger `capacity` to `convert`",
)
OUT_OF_MEMORY = Cause(
    Topic.RUN_TIME,
    "grows a list past the memory limit, in a direct call",
    "a list in this loop has passed {elements:,} elements, and more would exceed the memory limit "
    "of {limit:,} bytes",
    "Check that the loop ends, or raise AUTOLIST_MEMORY_LIMIT",
)
RESULT_OF_ANOTHER_TYPE = Cause(
    Topic.RUN_TIME,
    "returns a value of another type or shape for some data",
    "for this data a result is {rare}, but a traced function must always return {usual}",
    "Give it the same type and shape on every path",
)
UNSET_VARIABLE = Cause(
    Topic.RUN_TIME,
    "reads a variable that is set only for some data, which is Python's `UnboundLocalError`",
    "{error}",
    "Give it a value before the loop or the `if` that sets it",
)
SORTS_NAN = Cause(
    Topic.RUN_TIME,
    "sorts by a key that is NaN",
    "a key to sort by is NaN",
    "Filter those out first",
)
ROUNDED_INT = Cause(
    Topic.RUN_TIME,
    "mixes floats with an int that is too large for them",
    "a value that is an int for some data and a float for other data must become one array of "
    "floats here, which would round this int",
    "Start it as an int, such as `jnp.iinfo(jnp.int32).max` in place of infinity",
)
NEGATIVE_POWER = Cause(
    Topic.RUN_TIME,
    "raises an int to a power that the data makes negative",
    "an int to a negative power that depends on traced data",
    "Make the base a float",
)
COMPLEX_POWER = Cause(
    Topic.RUN_TIME,
    "raises a number that the data makes negative to a fractional power",
    "a negative number to a fractional power is complex",
    "Use `jnp.power` of a complex base",
)
SUBNORMAL = Cause(
    Topic.RUN_TIME,
    "computes a float that is too small for compiled code",
    "a Python or NumPy float that depends on traced data is below {tiny:.1e} but not 0, and "
    "compiled code would take it for 0",
    "Work with logarithms, rescale it, or call the function without `jit`",
)
