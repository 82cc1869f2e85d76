"""Arrays whose shape depends on the data or on a loop's counter."""

from autolist.causes.cause import Cause, Topic

SEES_PADDING = Cause(
    Topic.SHAPES,
    "hands an array of traced size to NumPy, to `print` or to other code that needs its shape",
    "this would see the padding of {array} whose length depends on traced data",
    "Use `jax.numpy` on it, reduce it (`sum`, `mean`, `max`, ...), index it, or return it",
)
NEEDS_A_SHAPE = Cause(
    Topic.SHAPES,
    "passes an array of traced size to a function that needs a fixed one, such as `fft`",
    "{function} cannot take an array whose length depends on traced data, as {why}",
    "Give it an array of fixed size, such as `jnp.where(mask, x, 0)` in place of `x[mask]`",
)
UNBOUNDED_SIZE = Cause(
    Topic.SHAPES,
    "makes an array of a size that only the data limits, as in `jnp.arange(n)`",
    "the size of this array depends on traced data, and nothing limits it",
    "Pass `capacity` to `convert`, or limit the size, as in `min(int(n), 100)`",
)
LOOSE_BOUND = Cause(
    Topic.SHAPES,
    "makes an array whose largest possible shape would not fit in memory",
    "this array may be as large as {shape}, and room for that would have to be set aside",
    "Lower `capacity`, or give the array a fixed shape",
)
RAGGED_LIST = Cause(
    Topic.SHAPES,
    "collects arrays whose size follows a loop's counter, as in `out.append(x[:i])`",
    "the arrays in {value} differ in length from one iteration to the next",
    "Reduce each one before appending it, or write it into a row of one array",
)
RAGGED_RESULT = Cause(
    Topic.SHAPES,
    "returns an array of traced size, other than one with a traced number of rows",
    "an array whose length changes cannot be returned from here",
    "Reduce it, write it into an array of fixed size, or make the axis that varies its first",
)
CHANGING_SLICE = Cause(
    Topic.SHAPES,
    "slices a NumPy array to a width that changes, as in `table[:i]`",
    "the length of this slice of a NumPy array is not the same in every iteration or for all data",
    "Make it a JAX array, as with `jnp.asarray`",
)
SLICE_PAST_AN_END = Cause(
    Topic.RUN_TIME,
    "slices a fixed width from a place that the data gives, as in `x[k:k + 4]`, past an end",
    "this slice reaches past an end of its array, so its length would change",
    "Pad the array, or write `x[k:min(k + 4, len(x))]`",
)
ARRAY_FULL = Cause(
    Topic.RUN_TIME,
    "makes or grows an array past `capacity`",
    "an array of length {0} has outgrown capacity={1}",
    "Pass a larger `capacity` to `convert`",
)
