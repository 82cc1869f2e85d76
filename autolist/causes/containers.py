"""What cannot be done with a list, a dict or a set that staging has met."""

from autolist.causes.cause import Cause, Topic

OUTLIVING_LIST = Cause(
    Topic.CONTAINERS,
    "leaves a list of traced length in an argument, attribute or global",
    "{list} whose length depends on traced data outlives the call, as an argument, attribute or "
    "global",
    "Build it in a local variable and return it",
)
KEPT_BY_A_CALLEE = Cause(
    Topic.CONTAINERS,
    "passes a list to a function that is not converted, and then gives it a traced length",
    "this call may keep {list}, whose length later depends on traced data",
    "Pass it a copy, or mark the function with `autolist.pure` if it keeps and changes nothing",
)
NEEDS_EVERY_ELEMENT = Cause(
    Topic.CONTAINERS,
    "passes a list of traced length to a library, or makes a tuple of it",
    "this needs every element of {list} whose length is not known while tracing",
    "Use `len`, indexing, a `for` loop, `sum`, `min`, `max` or a reduction of `jnp.stack` on it, "
    "or return it",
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
    "changes an element of a long list that another list shares, appends to such an element, or "
    "changes one after its list was rearranged",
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
TRACED_KEYS = Cause(
    Topic.CONTAINERS,
    "changes a subclass of `dict` or `set` in a way that traced data decides",
    "the keys of {container} depend on traced data",
    "Use a plain `dict`, `defaultdict`, `Counter` or `set`",
)
CONDITIONAL_KEY = Cause(
    Topic.CONTAINERS,
    "adds a string key on a traced condition, to a dict whose values are of several types",
    "the keys of a dict depend on traced data",
    "Create every key beforehand",
)
NEEDS_EVERY_KEY = Cause(
    Topic.CONTAINERS,
    "prints a dict or a set whose keys are traced, or passes it to a library",
    "this needs every key of {container} whose keys depend on traced data",
    "Use `len`, `in`, its items or a `for` loop, or make a list of it",
)
OUTLIVING_KEYS = Cause(
    Topic.CONTAINERS,
    "returns a dict or a set whose keys are traced from a JAX transformation",
    "{container} whose keys depend on traced data outlives the call, and JAX has no such value",
    "Make it in the function, and return a list of its items, such as `list(counts.items())`",
)
UNFIT_KEY = Cause(
    Topic.CONTAINERS,
    "has a traced float for a key",
    "{key} depends on traced data, and is not an int or a tuple of ints",
    "Round it to an int, as in `round(100 * x)`",
)
ARRAY_AS_A_KEY = Cause(
    Topic.CONTAINERS,
    "has a JAX array for a key",
    "{array} is used as a key, and JAX's arrays have no hash",
    "Make it a Python int, with `int(...)`",
)
CONDITIONAL_ATTRIBUTE = Cause(
    Topic.CONTAINERS,
    "creates an attribute or a global on a traced condition",
    "whether {place} exists depends on traced data",
    "Give it a value beforehand",
)
UNSORTABLE = Cause(
    Topic.CONTAINERS,
    "sorts by traced arrays of several elements, or by tuples that hold some",
    "traced values are sorted by a {type}",
    "Give a `key` that is a number or a tuple of numbers",
)
NESTED_TABLES = Cause(
    Topic.CONTAINERS,
    "picks a set or a `Counter` from a `defaultdict` by a traced key",
    "traced data decides which of the sets or counters in {container} this is",
    "Use one set or `Counter` of pairs, as in `pairs.add((key, item))`, or a `defaultdict(list)`",
)
KEYED_WHILE_READ = Cause(
    Topic.CONTAINERS,
    "first changes a dict or a set by a traced key inside a loop over it",
    "{container} is changed by a traced key while Python is iterating over it",
    "Loop over a copy, as in `for key in list(d)`",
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
