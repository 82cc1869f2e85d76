"""What cannot be done with a number or a string whose value is not known while tracing."""

from autolist.causes.cause import Cause, Topic

NEEDS_A_NUMBER = Cause(
    Topic.NUMBERS,
    'uses a traced number where Python needs its value, as in `"-" * n`',
    "Python needs the value of {number} that {origin}",
    "Use it in arithmetic, comparisons, indices, `jax.numpy` and `print`, or return it and use it "
    "after the call",
)
NEEDS_A_STRING = Cause(
    Topic.NUMBERS,
    "asks a formatted string what only its traced parts can tell",
    "Python needs {string} that is formatted from values which are not known while tracing",
    "Only `print` it, or return the values and format them after the call",
)
HOST_FUNCTION = Cause(
    Topic.NUMBERS,
    "passes a traced number to `statistics`, or to NumPy but for ufuncs and the like of `np.mean`",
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
    "has `pow(a, b, m)` with a negative `b`",
    "`pow` with a modulus needs an exponent of 0 or more to take traced data",
    "If `m` is prime, write `pow(a, b % (m - 1), m)`",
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
