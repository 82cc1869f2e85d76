"""Questions of type and identity that staged values cannot answer."""

from autolist.causes.cause import Cause, Topic

CHANGING_TYPE = Cause(
    Topic.TYPES,
    "gives a variable more dimensions, or a much larger shape, in each iteration",
    "{value} keeps changing its type or shape ({types}, ...)",
    "Give it one shape and dtype, for instance with a padded array or a list",
)
CHANGING_TEXT = Cause(
    Topic.TYPES,
    "builds a string from pieces that traced data chooses",
    "{value} may be any of too many strings ({types}, ...)",
    "Collect numbers or flags in a list, return it, and make the string after the call",
)
NEEDS_ONE_TYPE = Cause(
    Topic.TYPES,
    "needs in Python a value whose type depends on traced data",
    "Python needs {value} that, depending on traced data, is a different {types}",
    "Give it the same type and shape on every path, or do this for each of its values beforehand "
    "and choose between the results",
)
NOT_ONE_ARRAY = Cause(
    Topic.TYPES,
    "needs one array of such a value",
    "this value is {types}, depending on traced data",
    "Give it the same type and shape on every path",
)
TYPE_OF_PROMOTED = Cause(
    Topic.TYPES,
    "asks `isinstance` of a variable that starts as `0.0` and becomes an array",
    "the type of a value is asked for that is a Python number on some paths and an array on others",
    "Start it as an array, as in `jnp.zeros(())`",
)
INSPECTED_UNCONVERTED = Cause(
    Topic.TYPES,
    "leaves such a test to `__post_init__`, or to a comparison that `sorted` or `total_ordering` "
    "calls",
    "{code} runs unconverted, and may apply `is` or `isinstance` to a value whose type depends on "
    "traced data",
    "Do that test in an ordinary function or method, or keep a flag beside the value",
)
IDENTITY_OF_NUMBER = Cause(
    Topic.TYPES,
    "asks `is` of a traced number",
    "`is` is applied to a Python number that staging holds in an array",
    "Compare with `==`, or test its truth",
)
IDENTITY_OF_ARRAYS = Cause(
    Topic.TYPES,
    "asks `is` of arrays that a loop carries",
    "`is` is applied to arrays that a staged loop or branch had to copy",
    "Compare their indices or their values",
)
IDENTITY_OF_COPIES = Cause(
    Topic.TYPES,
    "asks `is` or `id` of the elements of a staged list, or has them as keys",
    "`is` is applied to a container that staging had to copy, or its identity is needed",
    "Compare the contents or the indices, or keep a flag",
)
CLASS_PATTERN = Cause(
    Topic.TYPES,
    "matches a class pattern against a traced value",
    "these patterns cannot be matched against a value that is not known while tracing",
    "Use `if`, or patterns that are plain values",
)
CYCLE = Cause(
    Topic.TYPES,
    "chooses by traced data between objects that refer back to themselves",
    "staging would have to copy a {kind} that refers back to itself",
    "Link by an index into a list instead",
)
