"""Effects and exceptions that compiled code cannot reproduce."""

from autolist.causes.cause import Cause, Topic

EFFECT = Cause(
    Topic.EFFECTS,
    "calls a function that may have effects: a clock, a logger, a file",
    "{what} may have effects, which must happen exactly as often as in Python",
    "Move it out of the loop or branch",
    effect=True,
)
DRAWS = Cause(
    Topic.EFFECTS,
    "draws from `random` or `np.random`",
    "{what} may have effects: it draws new numbers at each call, and a trace calls it only once",
    "Use `jax.random` with a key that you split for each draw, or draw the numbers before the "
    "call and pass them in as an array",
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
CHANGES_A_SETTING = Cause(
    Topic.EFFECTS,
    "leaves a plain attribute of a Flax NNX module changed, as `model.eval()` does",
    "{setting} would depend on the iteration or the data, and NNX needs to know it while tracing",
    "Keep it in an `nnx.Variable`, or set it back before the loop's body or the branch ends",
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
    "calls `next` in the body, on a library's iterator or a generator from outside the call",
    "{iterator} is advanced, which must happen once for each iteration",
    "Take the items from a generator function of yours that the converted function calls, or put "
    "them in an array beforehand and index that",
    effect=True,
)
ADVANCES_ROWS = Cause(
    Topic.EFFECTS,
    "advances an earlier `zip` or `enumerate` of arrays in the body",
    "{iterator} is advanced under traced control flow",
    "Make it where it is used, or index the arrays instead",
    effect=True,
)
SPENT_GENERATOR = Cause(
    Topic.EFFECTS,
    "uses a generator expression while a staged loop reads it, or after one has left it",
    "a generator is used again after a staged loop began to read it",
    "Use one `for` loop with `break`, or make a list of it first",
)
CARRIED_GENERATOR = Cause(
    Topic.EFFECTS,
    "makes a generator in one iteration, and reads it in a later one",
    "{place} keeps a generator that an iteration made for a later one",
    "Make the generator before the loop, or keep its state in a variable",
)
SENDS_TO_A_DELEGATE = Cause(
    Topic.EFFECTS,
    "calls `send` or `throw` on a generator that has a `yield from`",
    "{generator} is staged, and cannot pass this on through its `yield from`",
    "Call it on the inner generator, or mark the outer one with `do_not_convert`",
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
