"""The catalogue of refusals: each reason for which code cannot be staged, with its remedy.

Errors, warnings and `explain` quote these, and `make docs` writes `docs/refusals.md` from them.
"""

from __future__ import annotations

import enum
from typing import NamedTuple


class Topic(enum.Enum):
    LOOPS = "Loops"
    CONTAINERS = "Lists and other containers"
    ARRAYS = "Arrays"
    NUMBERS = "Numbers and text"
    TYPES = "Types and identity"
    EFFECTS = "Effects"
    EXCEPTIONS = "Exceptions"


class Cause(NamedTuple):
    topic: Topic
    #: For the manual: what the user's code does.
    code: str
    #: For the message, with a `{field}` for each detail.
    reason: str
    remedy: str
    #: An effect rules out every enclosing loop, not only the nearest.
    effect: bool = False

    def of(self, **details: object) -> Cause:
        return self._replace(reason=self.reason.format(**details))


UNBOUNDED_LIST = Cause(
    Topic.LOOPS,
    "appends in a `while` loop",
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
    "loops over a generator, a dict, a set or a list of objects; this only warns",
    "it {why}",
    "Stack the items into arrays and loop over those, or use `jax.tree.map`",
)
UNSETTLED_STATE = Cause(
    Topic.LOOPS,
    "nests a value deeper in each iteration",
    "the type of {state} does not settle from one iteration to the next",
    "Give it the same structure, shape and dtype in every iteration",
)
RESHAPED_STATE = Cause(
    Topic.LOOPS,
    "grows a dict or a bounded `deque` in every iteration",
    "{state} {change} in every iteration",
    "Use a list, or create all of it beforehand",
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
    "on a traced condition leaves a loop over a generator, or over an iterator with more than "
    "10,000 items left",
    "a loop over an iterator is left on a condition that depends on traced data",
    "Loop over a `range`, an array or a list",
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
    "passes a traced array to NumPy, other than to a ufunc",
    "{context}tracing raised {error}",
    "Use the matching function of `jax.numpy` in place of NumPy's",
)

OUTLIVING_LIST = Cause(
    Topic.CONTAINERS,
    "leaves a list of traced length in an argument, attribute or global",
    "a list whose length depends on traced data outlives the call, as an argument, attribute or "
    "global",
    "Build it in a local variable and return it",
)
NEEDS_EVERY_ELEMENT = Cause(
    Topic.CONTAINERS,
    "passes a list of traced length to a library, or makes a tuple of it",
    "this needs every element of {list} whose length is not known while tracing",
    "Use `len`, indexing, a `for` loop, `sum`, `min`, `max` or a reduction of `jnp.stack` on it, "
    "or return it",
)
SEES_PADDING = Cause(
    Topic.CONTAINERS,
    "passes the stack of a list of traced length to `cumsum` and the like",
    "this would see the padding of {array} whose length depends on traced data",
    "Reduce it (`sum`, `mean`, `max`, ...), index it, return it, or do this work on each element "
    "before appending or masking",
)
MIXED_ELEMENTS = Cause(
    Topic.CONTAINERS,
    "indexes a list of unlike things by a loop's counter",
    "the elements of this list differ in type ({types})",
    "Loop over the list itself",
)
MIXED_STACK = Cause(
    Topic.CONTAINERS,
    "stacks a list of unlike things",
    "the elements of this list differ in type ({types})",
    "Give them one shape and dtype",
)
CHANGES_A_COPY = Cause(
    Topic.CONTAINERS,
    "changes an element that two staged lists share, appends to an element, or changes one after "
    "its list was rearranged",
    "this changes {what} that staging had to copy while a list or another variable also held it",
    "Assign through the list, as in `rows[i][j] = x`, or store a copy where the second reference "
    "is made",
)
LIST_SUBCLASS = Cause(
    Topic.CONTAINERS,
    "grows a subclass of `list`",
    "{list} cannot grow in a staged loop",
    "Use a plain list",
)
BOUNDED_DEQUE = Cause(
    Topic.CONTAINERS,
    "appends to a `deque` with a `maxlen` on a traced condition",
    "the length of a bounded deque depends on traced data",
    "Use a list and `pop(0)`",
)
CHANGES_A_SET = Cause(
    Topic.CONTAINERS,
    "changes a set in a staged loop or branch",
    "a set is changed under traced control flow",
    "Use a list or a boolean array",
)
CONDITIONAL_KEY = Cause(
    Topic.CONTAINERS,
    "creates a key on a traced condition",
    "the keys of a dict depend on traced data",
    "Create every key beforehand",
)
CONDITIONAL_ATTRIBUTE = Cause(
    Topic.CONTAINERS,
    "creates an attribute or a global on a traced condition",
    "whether {place} exists depends on traced data",
    "Give it a value beforehand",
)
UNSORTABLE = Cause(
    Topic.CONTAINERS,
    "sorts by traced values that are not numbers or tuples of numbers",
    "traced values are sorted by a {type}",
    "Give a `key` that is a number or a tuple of numbers",
)
LIST_IN_REACH = Cause(
    Topic.CONTAINERS,
    "calls unconverted code that can reach a staged list",
    "code that is not converted can reach a list that a staged loop built",
    "Pass it `jnp.stack(the_list)` instead",
)
LIST_LOOKED_INTO = Cause(
    Topic.CONTAINERS,
    "applies a library's operator to a staged list",
    "code that is not converted looked inside a list that a staged loop built",
    "Pass it `jnp.stack(the_list)` instead",
)
ESCAPED_LIST = Cause(
    Topic.CONTAINERS,
    "keeps a copy of a loop's list where staging cannot see it",
    "a copy of a list from inside a staged loop is used after it",
    "Use the list itself",
)
UNEXPORTABLE = Cause(
    Topic.CONTAINERS,
    "exports a function that returns a list of unregistered objects",
    "an exported list cannot hold this {what}",
    "Use arrays, numbers, tuples, lists, dicts with strings for keys, or classes that are "
    "registered with `jax.export`",
)

CHANGING_SLICE = Cause(
    Topic.ARRAYS,
    "slices a width that changes, as in `x[:i]`",
    "the length of this slice is not the same in every iteration or for all data",
    "Slice a fixed width that stays inside the array, as in `x[i:i + 4]`, or use a mask",
)
UNCERTAIN_ALIAS = Cause(
    Topic.ARRAYS,
    "assigns into an array that another name holds only for some data, or that a staged list, a "
    "generator or a library holds",
    "{holder} holds this array or a view of it in a way that staging cannot follow, so assigning "
    "in place could not change it too",
    "Use `.copy()` where the second reference is made, or write `a = a.at[i].set(x)` and return it",
)
STORED_ARRAY = Cause(
    Topic.ARRAYS,
    "appends an array to a list, and assigns into it in the next iteration",
    "this array was stored or aliased by an earlier iteration, and assigning to it in place would "
    "change that too",
    "Use `.copy()` where the second reference is made, or write `a = a.at[i].set(x)` and return it",
)
ROWS_AHEAD = Cause(
    Topic.ARRAYS,
    "assigns into what may be the array that a loop runs over",
    "this may assign to rows of an array that a loop over it has yet to reach",
    "Loop over `range(len(a))` and read `a[i]`",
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

NEEDS_A_NUMBER = Cause(
    Topic.NUMBERS,
    "uses a traced number as a shape, a dict key or text",
    "Python needs the value of {number} that {origin}",
    "Use it in arithmetic, comparisons, indices, `jax.numpy` and `print`, not as a shape, key or "
    "text",
)
NEEDS_A_STRING = Cause(
    Topic.NUMBERS,
    "asks a formatted string what only its traced parts can tell",
    "Python needs {string} that is formatted from values which are not known while tracing",
    "Only `print` it, or keep the values in a list and format them afterwards",
)
HOST_FUNCTION = Cause(
    Topic.NUMBERS,
    "passes a traced number to `statistics`, or to NumPy other than to a ufunc",
    "`{name}` is applied to a number that depends on traced data",
    "Use the matching function of `jax.numpy`",
)
NO_DEVICE_FUNCTION = Cause(
    Topic.NUMBERS,
    "passes a traced number to a function of `math` that XLA has no exact form of",
    "`{name}` cannot take a Python number that depends on traced data",
    "Use the matching function of `jax.numpy`",
)
NO_DEVICE_UFUNC = Cause(
    Topic.NUMBERS,
    "does the same with one of NumPy's",
    "this cannot take a Python or NumPy number that depends on traced data",
    "Use the matching function of `jax.numpy`",
)
MODULAR_POWER = Cause(
    Topic.NUMBERS,
    "has `pow(a, b, m)` with a traced `b`",
    "`pow` with a modulus needs a constant exponent of 0 or more to take traced data",
    "Square and multiply in a loop",
)
INT_TOO_WIDE = Cause(
    Topic.NUMBERS,
    "mixes a big int with a traced one",
    "an int of more than 64 bits meets one that depends on traced data",
    "Keep both within 63 bits and a sign, or use `np.uint64` for arithmetic that wraps",
)
INT_DOES_NOT_FIT = Cause(
    Topic.NUMBERS,
    "makes an array of a NumPy int beyond 32 bits",
    "an integer does not fit {dtype}",
    "Use a Python int, or turn on JAX's 64-bit mode",
)
FAILS_ON_HOST = Cause(
    Topic.NUMBERS,
    "divides by a counter that reaches 0",
    "an index, a division or an assertion on Python numbers fails in some iteration",
    "Guard it with `if`",
)
RAISES_ON_HOST = Cause(
    Topic.NUMBERS,
    "overflows, or leaves a function's domain, in arithmetic on a counter",
    "arithmetic on Python numbers raises {kind} in some iteration: {error}",
    "Keep ints that meet arrays within 32 bits, and guard what can fail with `if`",
)
OBJECT_OF_A_NUMBER = Cause(
    Topic.NUMBERS,
    "makes a `Fraction` or a complex number of a counter",
    "a {kind} is made from a number that changes with the iteration",
    "Compute it before the loop",
)
ESCAPED_NUMBER = Cause(
    Topic.NUMBERS,
    "keeps a loop's counter where staging cannot see it",
    "a Python number from inside a staged loop is used after that loop",
    "Pass it out through a variable or a list",
)
PRINTS_A_KEY = Cause(
    Topic.NUMBERS,
    "prints a PRNG key in a staged loop",
    "a PRNG key is printed from staged code",
    "Print `jax.random.key_data(key)`",
)

CHANGING_TYPE = Cause(
    Topic.TYPES,
    "changes a variable's shape in each iteration, as with `jnp.append`",
    "a value keeps changing its type or shape ({types}, ...)",
    "Give it one shape and dtype, for instance with a padded array or a list",
)
NEEDS_ONE_TYPE = Cause(
    Topic.TYPES,
    "needs in Python a value whose type depends on traced data",
    "Python needs {value} that, depending on traced data, is a different {types}",
    "Give it the same type and shape on every path",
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
    "asks `is` of the elements of a staged list",
    "`is` is applied to a container that staging had to copy",
    "Compare the contents, or keep a flag",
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

EFFECT = Cause(
    Topic.EFFECTS,
    "calls a function that may have effects: `np.random`, a logger, a file",
    "{what} may have effects, which must happen exactly as often as in Python",
    "Move it out of the loop or branch",
    effect=True,
)
PERHAPS_PURE = Cause(
    Topic.EFFECTS,
    "calls a function of a library that autolist does not know",
    "{what} may have effects, which must happen exactly as often as in Python",
    "Move it out of the loop or branch. If it only computes a result from its arguments, and "
    "changes, prints and draws nothing, wrap it in `autolist.pure`",
    effect=True,
)
EFFECT_OF_ITERABLE = Cause(
    Topic.EFFECTS,
    "runs over an object whose `__iter__` may have effects",
    "running over {iterable} may have effects, which must happen each time",
    "Put its items in a list or an array beforehand",
    effect=True,
)
ADVANCES_ITERATOR = Cause(
    Topic.EFFECTS,
    "calls `next` in the body",
    "{iterator} is advanced, which must happen once for each iteration",
    "Put its items in a list or an array beforehand",
    effect=True,
)
ADVANCES_ROWS = Cause(
    Topic.EFFECTS,
    "advances an earlier `zip` or `enumerate` of arrays in the body",
    "an iterator is advanced under traced control flow",
    "Index a list or an array instead",
    effect=True,
)
SPENT_GENERATOR = Cause(
    Topic.EFFECTS,
    "uses a generator expression after `next` has searched it",
    "a generator is used again after `next` searched it under a transformation",
    "Use a `for` loop with `break`",
)
READS_PROGRESS = Cause(
    Topic.EFFECTS,
    "reads a progress bar's `n`",
    "a progress bar's `{name}` is read, which a compiled loop does not keep up to date",
    "Count with `enumerate`",
    effect=True,
)
CLOSES_THE_FILE = Cause(
    Topic.EFFECTS,
    "closes the caller's file after printing to it, under a transformation",
    "this prints when the compiled program runs, and the file is closed before that",
    "Close it outside the converted function, or open it inside",
)
REPEATS_CALLBACKS = Cause(
    Topic.EFFECTS,
    "calls `jax.debug.print` in a directly called loop that may have to run again",
    "the loop has callbacks of its own, which would repeat if it had to be run again",
    "Use `print`, or call it under `jax.jit`",
)
DISTURBED = Cause(
    Topic.EFFECTS,
    "changes a list or dict that another thread changes all the time",
    "another thread keeps changing {container} while this is traced",
    "Collect the results in a local variable, and hand them over afterwards",
)

CATCHES_TRACED = Cause(
    Topic.EXCEPTIONS,
    "catches an exception that depends on traced data, with `except` or `with`",
    "whether this raises {kind} depends on traced data, and {catcher} around it would catch that",
    "Test the condition with `if` instead of catching the exception",
)
ALWAYS_RAISES = Cause(
    Topic.EXCEPTIONS,
    "raises on every traced path, with different kinds of exception",
    "every traced path raises: here {error}, unless the data raises {kind} at {where} first",
    "Fix this error, or put it under the condition that it is meant for",
)
